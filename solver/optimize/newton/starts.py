"""Points to descend from."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import Matrix, Vector
from ...data.block import Block
from ...losses.likelihood import Likelihood
from ...losses.loss import Loss
from ...losses.shape import Kinks, Shape
from .loss_objective import LossObjective
from .newton import newton

SHARP = 10.0  # A bend this many times narrower than the residuals acts as a corner.
RIDGE = 1e-12  # Lets a start exist where columns repeat each other.


def plain_starts(objective: LossObjective, block: Block) -> Matrix:
    """Least-squares fits to what eta might be, whatever the loss makes of it: one to a row, the cheapest first."""
    y, loss, limits, scales = block.y, objective.loss, objective.regulariser, objective.scales
    with np.errstate(all="ignore"):
        shapes, levels = loss.guesses(y, float(block.weighted(y).sum()) / block.weight)
    targets = np.empty((len(shapes) + len(levels), len(y)))
    targets[: len(shapes)], targets[len(shapes) :].T[:] = shapes, levels
    if block.offset is not None:
        targets[: len(shapes)] -= block.offset
        targets[len(shapes) :] -= block.offset.mean()
    targets = targets[np.isfinite(targets.sum(axis=1))]
    squares = block.gram(block.w) + np.diag(RIDGE * len(y) * scales**2)
    fits = lapack.dposv(squares, block.transposed_times(block.weighted(targets)).T)[1].T
    fits += lapack.dposv(squares, block.transposed_times(block.weighted(targets - block.times(fits))).T)[1].T
    points = limits.clipped(np.vstack([np.where(np.isfinite(fits), fits, 0.0), np.zeros(len(scales))]))
    return points[np.argsort(objective.costs_on(block, points), kind="stable")]


@dataclass(frozen=True)
class _Corner(Loss):
    """How `smooth` looks from `distance` away: two straight lines that meet where eta is y."""

    smooth: Loss
    distance: float

    def slopes(self, block: Block) -> tuple[Vector, Vector]:
        left, right = (self.smooth.derivatives(block, block.y + side * self.distance)[0] for side in (-1, 1))
        return left, right

    def value(self, block: Block, eta: Matrix) -> Matrix:
        return self.derivatives(block, eta)[0] * (eta - block.y)

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        return np.where(eta <= block.y, *self.slopes(block)), np.zeros(eta.shape)

    @property
    def may_have_kinks(self) -> bool:
        return True

    def kinks(self, block: Block) -> Kinks:
        left, right = self.slopes(block)
        return Kinks(block.y[None], np.maximum(right - left, 0.0)[None], np.zeros(len(block)))


def past_corners(objective: LossObjective, start: Vector) -> Vector:
    """A better start for a smooth loss whose bend is so narrow that hardly any residual lies in it.

    Such a loss has no curvature to guide Newton's method, but is all but a quantile loss, which is solved exactly.
    """
    sample, loss, rows = objective.sample, objective.loss, objective.rows
    if (
        isinstance(loss, Likelihood)
        or not (loss.per_row and objective.shape.convex and rows.is_local)
        or objective.kinks
    ):
        return start
    curvatures, peaks = (loss.derivatives(sample, eta)[1] for eta in (sample.linear(start), sample.y))
    in_bend = np.count_nonzero(curvatures > peaks / 2) - rows.width  # A fit to a sample passes through some of it.
    if in_bend / len(sample) * rows.count >= min(20 * rows.width, rows.count / 2):
        return start
    corner = _Corner("corner", loss, float(np.abs(sample.y - sample.linear(start)).mean()))
    with np.errstate(all="ignore"):
        left, right = corner.slopes(sample)
        sharpness = float(peaks.sum() * 2 * corner.distance / (right - left).sum())
    if not (sharpness > max(SHARP, rows.count / (20 * rows.width)) and (left <= 0).all() and (right >= 0).all()):
        return start
    found = newton(replace(objective, loss=corner, shape=Shape(straight=True)), start).point
    return min(found, start, key=objective.cost)
