"""A convex quadratic plus hinges: the one programme to which every cost with kinks is reduced.

A row of quantile regression is a hinge, and so is an L1 term. A bound is a hinge of infinite slope.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import EPSILON, Indices, Mask, Matrix, Vector
from ...base.compiled import kernel
from ...linalg.products import gram, times, transposed_times

GAP_ROUNDING = 32 * EPSILON  # Of the numbers that a gap is the difference of.
RIDGES = (1e-15, 1e-12, 1e-8)  # Shares of the diagonal to add, in turn, until Cholesky's method succeeds.


class Hinges(NamedTuple):
    """After a step d, hinge i costs `jumps[i]`·max(`gaps[i]` - `x[i]`·d, 0). `x` is column-major."""

    x: Matrix
    gaps: Vector
    jumps: Vector

    def take(self, rows: Indices) -> "Hinges":
        return Hinges(np.take(self.x.T, rows, axis=1).T, self.gaps[rows], self.jumps[rows])


def stacked(parts: Sequence[Hinges], width: int) -> Hinges:
    """Parts with fewer than `width` columns are padded with zeros."""
    parts = [part for part in parts if len(part.gaps)] or parts[:1]
    if len(parts) == 1 and parts[0].x.shape[1] == width:
        return parts[0]
    gaps, jumps = np.concatenate([part.gaps for part in parts]), np.concatenate([part.jumps for part in parts])
    x, first = np.zeros((len(gaps), width), order="F"), 0
    for part in parts:
        x[first : first + len(part.x), : part.x.shape[1]] = part.x
        first += len(part.x)
    return Hinges(x, gaps, jumps)


def relief(gaps: Vector, jumps: Vector, falls: Vector) -> float:
    """What hinges gain as their gaps fall. Moves are compared rather than costs, which an outlier would swamp."""
    gained = np.where(gaps > 0, np.minimum(falls, gaps), np.minimum(falls - gaps, 0.0))
    return float((np.where(jumps < np.inf, jumps, 0.0) * gained).sum())


@kernel("f8[::1](M, V)")
def _row_sizes(columns: Matrix, scales: Vector) -> Vector:
    sizes = np.zeros(columns.shape[1])
    for j in range(len(columns)):
        column, factor = columns[j], 1 / (scales[j] * scales[j])
        for i in range(sizes.size):
            sizes[i] += factor * column[i] * column[i]
    return np.sqrt(sizes / len(columns))


def _factor(matrix: Matrix) -> Matrix:
    diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0)
    for share in RIDGES:
        triangle, failed = lapack.dpotrf(matrix + np.diag(share * diagonal))
        if not failed:
            break
    return np.asarray(triangle)


@dataclass(frozen=True)
class Programme:
    """Minimise gradient·d + d·hessian·d/2 + the hinges. The hessian may be singular, or zero.

    `scales` are the columns' typical sizes. In the units of the gaps, `unit` is a change that matters, and
    `reach` is the size of the numbers that the gaps are differences of.
    """

    hessian: Matrix
    gradient: Vector
    hinges: Hinges
    scales: Vector
    unit: float
    reach: float

    @cached_property
    def row_sizes(self) -> Vector:
        """About 1 for a row of ordinary leverage."""
        return _row_sizes(np.ascontiguousarray(self.hinges.x.T), self.scales)

    @property
    def dual_scale(self) -> float:
        """A multiplier of the size that could balance the gradient."""
        return float(np.abs(self.gradient / self.scales).max()) or 1.0

    @cached_property
    def is_curved(self) -> bool:
        return bool(self.hessian.any())

    def balance(
        self, step: Vector, weights: Vector, duals: Vector, triangle: Matrix | None
    ) -> tuple[Vector, Vector, Matrix]:
        x = self.hinges.x
        triangle = _factor(self.hessian + gram(x, weights)) if triangle is None else triangle
        move = lapack.dpotrs(triangle, transposed_times(x, duals) - self.gradient - self.hessian @ step)[0]
        return move, duals - weights * times(x, move), triangle

    def gaps_after(self, step: Vector) -> Vector:
        return self.hinges.gaps - times(self.hinges.x, step)

    def moved(self, step: Vector, gaps: Vector) -> "Programme":
        """The same programme as seen from the end of `step`, where the gaps are `gaps`."""
        gradient, reach = self.gradient + self.hessian @ step, self.reach + float(self.scales @ np.abs(step))
        return replace(self, gradient=gradient, hinges=self.hinges._replace(gaps=gaps), reach=reach)

    def rounding(self, step: Vector) -> Vector:
        """How far from 0 rounding can leave the gap of a hinge that `step` lands on."""
        size = self.reach + self.unit + float(self.scales @ np.abs(step))
        return GAP_ROUNDING * size * np.maximum(self.row_sizes, 1.0)

    def decrease(self, step: Vector) -> float:
        """How much `step` lowers the cost."""
        relieved = relief(self.hinges.gaps, self.hinges.jumps, times(self.hinges.x, step))
        return relieved - float(step @ (self.gradient + self.hessian @ step / 2))


class HingeMinimum(NamedTuple):
    """The `step` to a programme's minimum. `tied` marks the hinges on which it sits."""

    step: Vector
    tied: Mask
    iterations: int
