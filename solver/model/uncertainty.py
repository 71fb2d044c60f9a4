"""The coefficients' covariance, and the errors of any function of them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ..base.arrays import Matrix, Vector
from ..design.form import Form
from ..linalg.triangles import row_lengths

SKETCHED = 4  # Random columns that stand for a resolution's root.


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is root·rootᵀ, in working coordinates; as a root it keeps digits that it would lose.

    - `df` is that of the t distribution to use, or infinite for the normal.
    - `sigma` is the standard deviation of a new row of weight 1 about its prediction, where the model has one.
    - `resolution` is a root too. An error below the one that it gives is rounding, and counts as undefined.
    - `draws` are the bootstrap's coefficients less the fit's own, one column for each resample.
    - `slopes` is the statistic and p-value of the test of all the terms, where it is known without their gradients.

    `gradients` have a row for each function. A model whose covariance has more structure overrides the methods.
    """

    root: Matrix
    df: float
    sigma: float | None = None
    resolution: Matrix | None = None
    draws: Matrix | None = None
    slopes: tuple[float, float] | None = None

    def root_of(self, gradients: Matrix) -> Matrix:
        """A root of the functions' covariance."""
        return gradients @ self.root

    def covariance(self, form: Form) -> Matrix:
        """That of the coefficients as they are reported."""
        root = self.root_of(form.reported(np.eye(len(form.names))))
        return root @ root.T

    def errors(self, gradients: Matrix) -> Vector:
        return _resolved(self.root_of(gradients), None if self.resolution is None else gradients @ self.resolution)

    def coefficient_errors(self, form: Form) -> Vector:
        return _resolved(form.reported(self.root), None if self.resolution is None else form.reported(self.resolution))

    def dfs(self, gradients: Matrix) -> Vector | float:
        """The degrees of freedom of each function's t test."""
        return self.df

    def coefficient_dfs(self, form: Form) -> Vector | float:
        return self.df

    def joint_df(self, gradients: Matrix) -> float:
        """The denominator's degrees of freedom in an F test of all the functions at once."""
        return self.df


def sketch(width: int) -> Matrix:
    """A root times these few random columns keeps its errors' order of magnitude, as a resolution must."""
    return np.random.default_rng(0).standard_normal((width, SKETCHED)) / math.sqrt(SKETCHED)


def _resolved(root: Matrix, resolution: Matrix | None) -> Vector:
    errors = row_lengths(root)
    return errors if resolution is None else np.where(errors > row_lengths(resolution), errors, np.nan)


def critical_values(level: float, df: Vector | float) -> Vector | float:
    """How many standard errors wide each half of an interval is."""
    if isinstance(df, int | float):
        return _quantile_above((1 - level) / 2, df)
    distinct, places = np.unique(df, return_inverse=True)
    return np.array([_quantile_above((1 - level) / 2, each) for each in distinct.tolist()])[places].reshape(df.shape)


@lru_cache(maxsize=1024)
def _quantile_above(tail: float, df: float) -> float:
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def p_values(statistics: Vector, df: Vector | float) -> Vector:
    """Two-sided."""
    lower_tail = -np.abs(statistics)
    return np.asarray(2 * (special.ndtr(lower_tail) if np.isinf(df).all() else special.stdtr(df, lower_tail)))
