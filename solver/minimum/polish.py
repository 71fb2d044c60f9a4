"""The last digits of a minimum, which comparing values alone cannot give."""

import numpy as np

from solver.arrays import EPSILON, Vector
from solver.minimum.objective import Objective

MOST_ROUNDS = 12
MOST_NEWTON_STEPS = 120  # Enough for the slow approach to a minimum as flat as that of x^4.
_HOPS = np.concatenate([sign * 0.5 ** np.arange(53) for sign in (1, -1)])


def polished(objective: Objective, point: Vector) -> Vector:
    for _ in range(MOST_ROUNDS):
        (before,), (noise,) = objective.with_noise(point[None])
        point = objective.descend(point[None], 500 + 50 * len(point))[0]
        point = _tidied(objective, _newton(objective, point))
        if not objective.values(point[None])[0] < before - noise:
            break
    return point


@np.errstate(all="ignore")
def _newton(objective: Objective, point: Vector) -> Vector:
    """Newton's steps, for as long as they shrink and the value does not rise by more than its rounding."""
    (value,), (noise,) = objective.with_noise(point[None])
    settled, previous = point, np.inf
    for _ in range(MOST_NEWTON_STEPS):
        gradient, hessian = objective.with_gradients(point[None])[1][0], objective.hessian(point)
        free = (objective.lower < point) & (point < objective.upper) & (hessian.diagonal() > 0)
        units = np.sqrt(hessian.diagonal()[free])
        scaled, pull = hessian[free][:, free] / units / units[:, None], gradient[free] / units
        if not (np.isfinite(scaled).all() and np.isfinite(pull).all()):
            return point
        step = np.linalg.lstsq(scaled, pull, rcond=100 * EPSILON)[0]
        if not (size := abs(step @ pull)) < previous:
            break
        settled, previous, point = point, size, point.copy()
        point[free] -= step / units
        point = objective.clipped(point)
        if not objective.values(point[None])[0] <= value + 2 * noise:
            break
    return settled


@np.errstate(all="ignore")
def _tidied(objective: Objective, point: Vector) -> Vector:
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
        close = np.abs(line[:, place] - here) <= 8 * EPSILON * abs(here)
        as_good = (values <= values[own] + np.fmin(noise, noise[own])) & (close | ~(slopes > slopes[own]))
        lowest = int(np.argmin(values + noise))
        point = line[lowest if values[lowest] + noise[lowest] < values[own] - noise[own] else int(as_good.argmax())]
    return point
