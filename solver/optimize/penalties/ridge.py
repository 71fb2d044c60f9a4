"""Ridge regression in closed form: one decomposition serves every strength.

Hastie, Tibshirani and Friedman (2009), "The Elements of Statistical Learning", section 3.4.1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np

from ...base.arrays import EPSILON, Indices, Matrix, Vector
from ...linalg.moments import as_slice
from ...linalg.triangles import cholesky_pair
from ..factorisation import CHOLESKY_REACH
from ..regulariser import Regulariser
from .squared_cost import SquaredCost

NORMAL_REACH = 1e10  # The condition number of the penalised normal equations that still leaves six digits.
EIGENVALUE_NOISE = 64 * EPSILON  # An eigenvalue below this share of the largest is rounding.

# Eigenvalues, the factors of the eigenvectors, and the least eigenvalue that rounding could have spoilt.
Decomposition: TypeAlias = tuple[Vector, list[Matrix], float]
Decomposer: TypeAlias = Callable[[Matrix, int], Decomposition]


@dataclass(frozen=True)
class RidgeSpectrum:
    """The hessian's eigenvalues on the penalised columns, in the penalty's units, with the others projected out.

    The eigenvectors are the product of `basis`, which for wide data is never formed. `coupling` regresses the
    `penalised` columns on the `free` ones, which have no penalty, and `inverse` inverts the hessian of those.
    """

    penalised: Indices
    free: Indices
    scales: Vector
    coupling: Matrix
    inverse: Matrix
    values: Vector
    basis: list[Matrix]
    condition_floor: float

    def reaches(self, strength: float) -> bool:
        return bool(self.values.max(initial=0.0) <= NORMAL_REACH * (self.condition_floor + strength))

    def degrees(self, strength: float) -> float:
        return len(self.free) + float((self.values / (self.values + strength)).sum())

    def steps(self, gradient: Vector, strengths: Vector, in_span: bool = False) -> Matrix:
        """Newton's step at each strength. `in_span` says that the gradient is a combination of the data's rows."""
        descent = (gradient[self.free] @ self.coupling - gradient[self.penalised]) / self.scales
        along = reduce(np.matmul, self.basis, descent)
        scaled = self._combine(along / (self.values + strengths[:, None]))
        if not in_span and len(self.values) < len(descent):
            scaled += (descent - self._combine(along)) / strengths[:, None]
        steps = np.zeros((len(strengths), len(gradient)))
        scaled /= self.scales
        steps[:, as_slice(self.penalised)] = scaled
        steps[:, self.free] = -gradient[self.free] @ self.inverse - scaled @ self.coupling.T
        return steps

    def _combine(self, amounts: Matrix) -> Matrix:
        return reduce(np.matmul, [factor.T for factor in reversed(self.basis)], amounts)


def ridge_columns(regulariser: Regulariser) -> tuple[Indices, Indices, Vector]:
    """The movable columns with an L2 term, those without, and the root of the former's curvature."""
    penalised, free = (np.flatnonzero(regulariser.movable & own) for own in (regulariser.l2 > 0, regulariser.l2 == 0))
    return penalised, free, np.sqrt(2 * regulariser.l2[penalised])


def spectrum_of(cost: SquaredCost, regulariser: Regulariser) -> RidgeSpectrum:
    """From the smaller of the two Gram matrices, which is quick but squares the condition number."""
    if cost.is_wide:
        return _spectrum_from_root(cost, regulariser, _by_row_products)
    penalised, free, scales = ridge_columns(regulariser)
    hessian, split = cost.hessian(np.append(free, penalised)), len(free)
    units = np.outer(cost.sizes[free], cost.sizes[free])
    inverse = np.linalg.pinv(hessian[:split, :split] / units, hermitian=True) / units
    coupling = inverse @ hessian[:split, split:]
    reduced = hessian[split:, split:] - hessian[split:, :split] @ coupling
    values, vectors = np.linalg.eigh(reduced / np.outer(scales, scales))
    values = np.maximum(values, 0.0)
    return RidgeSpectrum(penalised, free, scales, coupling, inverse, values, [vectors], values.min(initial=math.inf))


def _by_row_products(root: Matrix, rank: int) -> Decomposition:
    values, vectors = np.linalg.eigh(root.T @ root)
    floor = max(values[-rank], 0.0) if rank > 0 else math.inf
    kept = values > EIGENVALUE_NOISE * values[-1]
    return values[kept], [root, vectors[:, kept] / np.sqrt(values[kept])], floor


def _by_svd(root: Matrix, _rank: int) -> Decomposition:
    vectors, singular_values, _ = np.linalg.svd(root, full_matrices=False)
    kept = singular_values > EPSILON * singular_values.max(initial=0.0)
    return singular_values[kept] ** 2, [vectors[:, kept]], math.inf


def _spectrum_from_root(cost: SquaredCost, regulariser: Regulariser, decompose: Decomposer) -> RidgeSpectrum:
    penalised, free, scales = ridge_columns(regulariser)
    root, others = cost.root(penalised, scales), cost.root(free, np.ones(len(free)))
    lengths = np.linalg.norm(others, axis=1)[:, None]
    pinv = np.linalg.pinv(others / lengths).T / lengths
    coupling = pinv @ root.T
    if len(free):
        root -= coupling.T @ others
    # Centring and each unpenalised column take one dimension from the rows.
    rank = min(len(penalised), root.shape[1] - 1 - len(free))
    return RidgeSpectrum(penalised, free, scales, coupling * scales, pinv @ pinv.T, *decompose(root, rank))


class RidgeCost(SquaredCost):
    """Without L1 terms or bounds, so that the path has a closed form."""

    @cached_property
    def spectrum(self) -> RidgeSpectrum:
        return spectrum_of(self, self.regulariser)

    @cached_property
    def svd(self) -> RidgeSpectrum:
        """For wide data, where `spectrum` does not reach."""
        return _spectrum_from_root(self, self.regulariser, _by_svd)

    def path(self, strengths: Vector, start: Vector) -> Matrix:
        if not (reaches := self.spectrum.reaches(strengths[-1])) and not self.is_wide:
            return super().path(strengths, start)  # Its Cholesky factors do not mind columns of unlike sizes.
        spectrum = self.spectrum if reaches else self.svd
        return self.completed(spectrum.steps(self.gradient_at_zero, strengths, in_span=True))


def inverse_root(cost: SquaredCost, regulariser: Regulariser) -> Matrix | None:
    """Of the penalised hessian of the movable columns, at their strength. None if Cholesky loses too many digits."""
    columns = np.flatnonzero(regulariser.movable)
    pair = None if cost.is_wide else cholesky_pair(cost.hessian(columns) + np.diag(2 * regulariser.l2[columns]))
    if pair is None:
        return None
    triangle, root = pair
    return root if np.linalg.norm(np.linalg.norm(triangle, axis=0)[:, None] * root) < CHOLESKY_REACH else None


def hat_trace(root: Matrix, ridge: Vector) -> float:
    """The effective degrees of freedom, where root·rootᵀ inverts XᵀWX + diag(ridge)."""
    return float(root.shape[1] - ridge @ np.square(root).sum(axis=1))


def effective_degrees(cost: SquaredCost, regulariser: Regulariser, coefficients: Vector) -> float:
    """The trace of the hat matrix of the free coefficients, for `regulariser` at its strength.

    Zou, Hastie and Tibshirani (2007), "On the degrees of freedom of the lasso".
    """
    free = regulariser.free(coefficients)
    if not regulariser.l2[free].any():
        return float(free.sum())
    regulariser = regulariser.pinned(~free)
    if (root := inverse_root(cost, regulariser)) is None:
        return spectrum_of(cost, regulariser).degrees(1.0)
    return hat_trace(root, 2 * regulariser.l2[free])
