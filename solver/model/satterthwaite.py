"""Degrees of freedom that allow for the variances having been estimated, as in R's lmerTest.

Satterthwaite (1946), "An approximate distribution of estimates of variance components", and for several functions
at once Fai and Cornelius (1996), "Approximate F-tests of multiple degree of freedom hypotheses".
"""

import math
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Matrix, Vector
from ..design.form import Form
from .uncertainty import Uncertainty

MOST_DF = 1e9  # Where a variance does not depend on any estimate. It keeps every test a t or an F test.
SAME_DF = 1e-4  # Degrees of freedom come from a differenced Hessian, so those that agree to this share are equal.


@dataclass(frozen=True, kw_only=True)
class Satterthwaite(Uncertainty):
    """The variance parameters err along independent directions. One standard error along the kth changes the
    covariance by root·`changes[k]`·rootᵀ, and sigma² by the share `sigma_changes[k]` of itself.
    """

    changes: Matrix
    sigma_changes: Vector

    def variance_changes(self, roots: Matrix) -> Matrix:
        """Of the functions that have these rows of a root: a row for each direction, and a column for each function."""
        return np.array([np.einsum("ij,ij->i", roots @ change, roots) for change in self.changes])

    def _dfs(self, roots: Matrix) -> Vector:
        lengths = np.linalg.norm(roots, axis=1, keepdims=True)
        return matched_df(np.ones(len(roots)), self.variance_changes(roots / np.where(lengths > 0, lengths, 1.0)))

    def dfs(self, gradients: Matrix) -> Vector:
        return self._dfs(self.root_of(gradients))

    def coefficient_dfs(self, form: Form) -> Vector:
        return self._dfs(form.reported(self.root))

    def joint_df(self, gradients: Matrix) -> float:
        """That of the F distribution whose mean is the mean of independent t statistics' squares."""
        dfs = self._dfs(np.linalg.svd(self.root_of(gradients), full_matrices=False).Vh)
        if len(dfs) == 1 or math.isclose(dfs.min(), dfs.max(), rel_tol=SAME_DF):
            return float(dfs.mean())
        if dfs.min() <= 2:
            return 2.0
        mean = float(np.sum(dfs / (dfs - 2)))
        return 2 * mean / (mean - len(dfs))


def matched_df(variances: Vector, changes: Matrix) -> Vector:
    """That of the chi-square distribution with the same relative spread as each estimated variance."""
    with np.errstate(all="ignore"):
        return np.asarray(np.fmin(2 / np.square(changes / variances).sum(axis=0), MOST_DF))
