"""The last digits of a minimum, which comparing values alone cannot give."""

import numpy as np

from ..base.arrays import EPSILON, Matrix, Vector
from .function import WrittenFunction

MOST_ROUNDS = 12
MOST_NEWTON_STEPS = 120  # Enough for the slow approach to a minimum as flat as that of x^4.
_HOPS = np.concatenate([sign * 0.5 ** np.arange(53) for sign in (1, -1)])
NEAR_BOUND = 1e-7  # A descent stops within this relative distance of a corner.
RANK_TOLERANCE = 100 * EPSILON  # A smaller share of the largest singular value is rounding.
LAST_DIGITS = 8 * EPSILON  # A relative move this short is within the rounding of the point.


def polished(objective: WrittenFunction, point: Vector) -> Vector:
    for _ in range(MOST_ROUNDS):
        (before,), (noise,) = objective.with_noise(point[None])
        point = objective.descend(point[None], 500 + 50 * len(point))[0]
        point = _newton(objective, point, point)
        # Where kinks meet a bound, a descent ends just short of the corner.
        if (cornered := _on_near_bounds(objective, point)).tolist() != point.tolist():
            point = _newton(objective, point, cornered)
        point = _snapped(objective, point)
        if not objective.values(point[None])[0] < before - noise:
            break
    return point


def _on_near_bounds(objective: WrittenFunction, point: Vector) -> Vector:
    near = NEAR_BOUND * np.abs(point).max()
    nearer = np.where(point - objective.lower < objective.upper - point, objective.lower, objective.upper)
    return np.where(np.abs(point - nearer) < near, nearer, point)


def _newton(objective: WrittenFunction, start: Vector, first: Vector) -> Vector:
    """Newton's steps from `first`, while they shrink. The end counts unless it is clearly higher than `start`."""
    (value,), (noise,) = objective.with_noise(start[None])
    point, last, previous, kinks = first, start, np.inf, objective.kinks_at(start)
    for _ in range(MOST_NEWTON_STEPS):
        step, size = _newton_step(objective, point, kinks)
        if not size < previous:
            break
        last, previous, point = point, size, objective.clipped(point + step)
        if not kinks and not objective.values(point[None])[0] <= value + 4 * noise:
            break
    return last if objective.values(last[None])[0] <= value + 4 * noise else start


def _newton_step(objective: WrittenFunction, point: Vector, kinks: list[int]) -> tuple[Vector, float]:
    """The step that stays on the `kinks` and within the active bounds, and its size in units of curvature."""
    _, gradient, hessian = objective.expansion(objective.root, point)
    free = (objective.lower < point) & (point < objective.upper) & np.isfinite(gradient)
    constraints = [objective.expansion(kink, point) for kink in kinks]
    gaps = np.array([each[0] for each in constraints])
    normals = np.reshape([each[1] for each in constraints], (-1, len(point)))
    multipliers = _solved(normals[:, free].T, -gradient[free])
    hessian = hessian + sum(multiplier * each[2] for multiplier, each in zip(multipliers, constraints, strict=True))
    units = np.sqrt(np.abs(hessian.diagonal()[free]))
    units[units == 0] = 1.0
    scaled, normals = hessian[free][:, free] / units / units[:, None], normals[:, free] / units
    system = np.block([[scaled, normals.T], [normals, np.zeros((len(constraints), len(constraints)))]])
    residual = np.concatenate([gradient[free] / units + multipliers @ normals, gaps])
    step, solution = np.zeros(len(point)), _solved(system, -residual)[: len(units)]
    step[free] = solution / units
    return step, float(solution @ solution)


def _solved(matrix: Matrix, target: Vector) -> Vector:
    if not (np.isfinite(matrix).all() and np.isfinite(target).all()):
        return np.full(matrix.shape[1], np.nan)
    return np.asarray(np.linalg.lstsq(matrix, target, rcond=RANK_TOLERANCE)[0])


def _snapped(objective: WrittenFunction, point: Vector) -> Vector:
    """Each variable in turn moved to a lower value nearby, or to a round number or bound that is as good.

    A cusp, as of `sqrt(abs(x))`, and the edge of a function's domain are reached only by landing on them.
    """
    for place in range(len(point)):
        here = point[place]
        round_numbers = [0.0, *(float(f"{here:.{digits}g}") for digits in range(1, 15))]
        tidy = np.array([*round_numbers, objective.lower[place], objective.upper[place], here])
        line = objective.along(point, place, np.concatenate([tidy, here + (abs(here) or 1.0) * _HOPS]))
        (values, noise), slopes = objective.with_noise(line), np.abs(objective.with_gradients(line)[1][:, place])
        own = len(tidy) - 1
        close = np.abs(line[:, place] - here) <= LAST_DIGITS * abs(here)
        as_good = (values <= values[own] + np.fmin(noise, noise[own])) & (close | ~(slopes > slopes[own]))
        lowest = int(np.argmin(values + noise))
        point = line[lowest if values[lowest] + noise[lowest] < values[own] - noise[own] else int(as_good.argmax())]
    return point
