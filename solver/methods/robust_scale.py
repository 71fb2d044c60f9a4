"""A loss whose scale is that of its own residuals: the fixed point that R's `rlm` iterates towards."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from solver.arrays import EPSILON, Vector
from solver.losses.loss import Loss
from solver.losses.shape import spread_of
from solver.methods.newton import Descent
from solver.methods.objective import Objective
from solver.ranks import median

NORMAL_MAD = 0.6745
MOST_ROUNDS = 200


def robust_scale(objective: Objective, point: Vector) -> float:
    return median(objective.rows, lambda block: np.abs(block.y - block.linear(point))) / NORMAL_MAD


def least_scale(objective: Objective, point: Vector) -> float:
    """Stands in for a scale of zero, which leaves nothing to minimise. The fit is the limit as the scale shrinks."""
    rounding = 64 * EPSILON * float(objective.scales @ np.abs(point) + np.median(np.abs(objective.sample.y)))
    return max(1e-13 * spread_of(objective.sample.y), rounding)


def at_own_scale(
    objective: Objective, start: Vector, descend: Callable[[Objective, Vector], Descent], tolerance: float
) -> tuple[Descent, Loss, bool]:
    """The fit, its loss, and whether the scale has collapsed. Secant steps speed the iteration up."""
    point, iterations = start, 0
    scale = robust_scale(objective, start) or objective.unit(start)
    below, above, before = 0.0, math.inf, (math.nan, math.nan)
    for _ in range(MOST_ROUNDS):
        loss = objective.loss.at_scale(scale)
        found = descend(replace(objective, loss=loss), point)
        point, iterations = found.point, iterations + found.iterations
        excess, least = robust_scale(objective, point) - scale, least_scale(objective, point)
        collapsed = scale <= 2 * least and excess <= least
        if not found.converged or collapsed or min(abs(excess), above - below) <= tolerance * scale + least / 64:
            optimality = max(found.optimality, 0.0 if collapsed else abs(excess) / scale)
            return replace(found, iterations=iterations, optimality=optimality), loss, collapsed
        below, above = (scale, above) if excess > 0 else (below, scale)
        slope, before = (excess - before[1]) / (scale - before[0] or math.nan), (scale, excess)
        if slope < 0:
            guess = min(max(scale - excess / slope, scale / 100), scale * 100)
        else:
            guess = scale + excess if math.isnan(slope) else scale * (2 if excess > 0 else 0.5)
        scale = max(guess if below < guess < above else (below + above) / 2 if below else above / 100, least)
    return replace(found, converged=False), loss, False
