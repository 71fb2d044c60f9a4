"""A loss whose scale is that of its own residuals: the fixed point that R's `rlm` iterates towards."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import Matrix, Vector
from ...base.run import checkpoint
from ...data.block import Block
from ...data.medians import median, middle
from ...data.rows import Rows
from ...losses.loss import Loss
from ...losses.shape import spread_of
from ..tolerances import FIT_ROUNDING
from .loss_objective import LossObjective
from .newton import Descent

NORMAL_MAD = 0.6745
MOST_ROUNDS = 200
LEAST_SCALE = 1e-13  # Of the response's spread. A smaller scale is rounding.
COLLAPSING = 1e-8  # A scale this far below the mean residual is on its way to 0.
NEAR_ENOUGH = 1e-3  # In scales: a round that moves the residuals less has picked its fixed point.


def robust_scale(rows: Rows, point: Vector) -> float:
    return median(rows, lambda block: np.abs(block.y - block.linear(point))) / NORMAL_MAD


def _least_scale(objective: LossObjective) -> Callable[[Vector], float]:
    """Stands in for a scale of zero, which leaves nothing to minimise. The fit is the limit as the scale shrinks."""
    size, spread = middle(np.abs(objective.sample.y)), spread_of(objective.sample.y)
    return lambda point: max(LEAST_SCALE * spread, FIT_ROUNDING * (float(objective.scales @ np.abs(point)) + size))


def reweighted_start(objective: LossObjective, block: Block) -> Vector:
    """Where `rlm`'s own iteration leads from least squares. Among several fixed points, that picks R's."""
    weights, previous = block.weighted(np.ones(len(block))), np.zeros(len(block))
    point, residuals = np.zeros(block.width), block.target
    for _ in range(60):
        checkpoint()
        # As a correction, so that each round also restores digits that the normal equations lost.
        _, step, failed = lapack.dposv(*block.cross_products(weights, weights * residuals))
        point = point + step
        residuals = block.target - block.times(point)
        scale = middle(np.abs(residuals), block.w) / NORMAL_MAD
        collapsing = not scale > COLLAPSING * np.abs(residuals).mean()
        if failed or collapsing or np.abs(residuals - previous).max() < NEAR_ENOUGH * scale:
            break
        slopes = objective.loss.at_scale(scale).slope(block, block.y - residuals)
        weights, previous = block.weighted(np.where(slopes != 0, np.abs(slopes / residuals), 1.0)), residuals
    return np.asarray(np.nan_to_num(point) * (not failed))


def at_own_scale(
    objective: LossObjective,
    start: Vector,
    descend: Callable[[LossObjective, Vector, float, Matrix | None], Descent],
    tolerance: float,
) -> tuple[Descent, Loss, bool]:
    """The fit, its loss, and whether the scale has collapsed.

    `excess` is the scale of a fit's residuals less the scale that it was fitted at. `mismatch` is relative.
    """
    point, iterations, rows = start, 0, objective.rows
    hessian, least_scale = None, _least_scale(objective)
    scale = max(robust_scale(rows, start) or objective.unit(start), least_scale(start))
    secant, mismatch = _Secant(), 1.0
    for _ in range(MOST_ROUNDS):
        loss = objective.loss.at_scale(scale)
        # A fit need be no more exact than the scale that it is for.
        loose = min(max(mismatch, tolerance), 0.1) * scale / objective.unit(point) / 2
        found = descend(replace(objective, loss=loss), point, loose, None if mismatch > 0.01 else hessian)
        point, hessian, iterations = found.point, found.hessian, iterations + found.iterations
        excess, least = robust_scale(rows, point) - scale, least_scale(point)
        collapsed, mismatch = scale <= 2 * least and excess <= least, abs(excess) / scale
        is_fixed = min(abs(excess), secant.above - secant.below) <= tolerance / 10 * scale + least / 64
        if not found.converged or collapsed or (is_fixed and min(found.optimality, loose) <= 10 * tolerance):
            optimality = max(found.optimality, 0.0 if collapsed else mismatch)
            return replace(found, iterations=iterations, optimality=optimality), loss, collapsed
        sign_is_sure = loose <= tolerance or found.optimality < mismatch / 10
        scale = max(secant.next_scale(scale, excess, sign_is_sure), least)
    return replace(found, converged=False), loss, False


@dataclass
class _Secant:
    """Seeks the scale whose excess is 0 by secant steps, and by bisection where they leave its bracket.

    There may be several such scales, and a long step down could pass the nearest. So a step divides the scale by at
    most `steepest_fall`, which grows only while the secant keeps asking for more.
    """

    steepest_fall: float = 2.0
    below: float = 0.0
    above: float = math.inf
    last_scale: float = math.nan
    last_excess: float = math.nan

    def next_scale(self, scale: float, excess: float, sign_is_sure: bool) -> float:
        if sign_is_sure:
            self.below, self.above = (scale, self.above) if excess > 0 else (self.below, scale)
        slope = (excess - self.last_excess) / (scale - self.last_scale or math.nan)
        self.last_scale, self.last_excess = scale, excess
        if slope < 0:
            guess = min(max(scale - excess / slope, scale / self.steepest_fall), scale * 100)
            held_back = guess > scale - excess / slope
            self.steepest_fall = min(1.5 * self.steepest_fall, 100) if held_back else 2.0
        else:
            guess = scale + excess * (1 if math.isnan(slope) else 4)
        if self.below < guess < self.above:
            return guess
        return (self.below + self.above) / 2 if self.below else self.above / 100
