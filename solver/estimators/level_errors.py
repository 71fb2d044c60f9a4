"""The covariance of a fit with a coefficient for each level: the inverse of its Hessian, or a sandwich about it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Matrix, Vector
from ..linalg.bartlett import lagged_products, smoothed
from ..model.level_covariance import LevelCovariance, LevelUncertainty, Meat
from ..model.uncertainty import Uncertainty
from .coded import LevelSolution
from .fit import Fit

MERGED = 30  # The meat is multiplied out unless that takes this many times the entries of its sums.


def level_covariance(fit: Fit, scale: float, meat: Meat | None = None) -> LevelCovariance:
    """From the levels' matrix under the weights of mean 1."""
    assert isinstance(fit.solution, LevelSolution)
    within = fit.solution.found.within
    basis, held = fit.solution.arrangement.basis, np.isinf(within.penalty[within.coded.width :])
    return LevelCovariance(within.coded.design, within.weights, basis, held, scale, meat, within.factorisation)


def with_levels(fit: Fit, plain: Uncertainty, dispersion: float) -> LevelUncertainty:
    """`plain` has the dense terms' part of the inverse Hessian, times the `dispersion`."""
    return LevelUncertainty(**vars(plain), partner=plain.root / 2, levels=level_covariance(fit, dispersion / fit.scale))


class Sandwich(NamedTuple):
    """For scores over their `unit`, the meat is [[levels, cross], [crossᵀ, corner]]."""

    uncertainty: LevelUncertainty
    unit: float
    levels: Meat
    cross: Matrix
    corner: Matrix


def sandwich_on_levels(fit: Fit, scores: Vector, kernel: Any, df: float, adder: Any = None, lags: int = 0) -> Sandwich:
    """The meat is Sᵀ·K·S. S has the rows' scores, or their sums by the `adder`, and K is the diagonal `kernel`.

    With `lags`, the kernel is a multiple of the identity, and K is that multiple of Bartlett's.
    """
    assert isinstance(fit.solution, LevelSolution)
    within, own = fit.solution.found.within, fit.solution.arrangement
    unit = float(np.abs(scores).max()) or 1.0  # The meat's own squares must not overflow.
    scores = scores / unit
    levels = within.coded.design.rows(scores / fit.scale)
    dense = within.columns @ (within.root / math.sqrt(fit.scale)) * scores[:, None]
    if adder is not None:
        levels, dense = adder @ levels, adder @ dense
    lengths = np.diff(levels.indptr).astype(float)
    if lags:
        meat = Meat(lagged_products(levels * np.sqrt(kernel.data[0]), lags))
    elif adder is None or lengths @ lengths <= MERGED * levels.nnz:
        meat = Meat(levels.T.tocsr() @ (kernel @ levels))
    else:
        meat = Meat(kernel, levels)
    covariance, weighed = level_covariance(fit, unit**2, meat), kernel @ (smoothed(dense, lags) if lags else dense)
    cross, corner = levels.T @ weighed, dense.T @ weighed
    solved = np.vstack([np.zeros((within.coded.width, cross.shape[1])), covariance.factorisation.solve(cross)])
    partner = unit * (own.reported(solved) + fit.root @ corner / 2)
    found = LevelUncertainty(root=fit.root * unit, df=df, partner=partner, levels=covariance)
    return Sandwich(found, unit, meat, cross, corner)
