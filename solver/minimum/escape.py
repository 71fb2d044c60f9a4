"""Signs that a function has no minimum: a pole, an endless fall, or a floor that it only approaches."""

import numpy as np

from solver.arrays import EPSILON, Indices, Matrix, Vector
from solver.errors import Unbounded, shorten
from solver.minimum.objective import Objective, label_of

HUGE, TINY, BOTTOMLESS = 1e90, 1e-30, -1e250
_FARTHER = np.array([2.0, 30.0])
_ALONG = np.concatenate([[0.0], 10.0 ** np.arange(-3, 7), -np.geomspace(1e-3, 1e6, 400)])


@np.errstate(all="ignore")
def lower_outward(objective: Objective, point: Vector) -> Vector | None:
    """A lower point with one variable much farther from zero, if there is one.

    Raises `Unbounded` if the function has no minimum, and only rounding stopped the descent here.
    """
    (value,), (noise,) = objective.with_noise(point[None])
    open_ended = np.flatnonzero(np.isinf(np.where(point > 0, objective.upper, objective.lower)) & (point != 0))
    if value < BOTTOMLESS or (np.abs(point[open_ended]) > HUGE).any():
        raise endless_fall(objective, point)
    for place in range(len(point)):
        if _beside_a_pole(objective, point, place):
            raise _no_minimum(f"it falls without limit beside a pole at {_place(objective, point)}")
    for place in open_ended.tolist():
        # A wave of growing amplitude outruns the digits of its angle, so rounding is no excuse this far out.
        line = objective.along(point, place, point[place] * np.geomspace(2, 30, 200))
        if abs(point[place]) > 1e10 and (values := objective.values(line)).min() < 2 * value < 0:
            return np.asarray(line[values.argmin()])
    places = np.repeat(open_ended, len(_FARTHER))
    farther = _profile(objective, point, places, np.outer(point[open_ended], _FARTHER).ravel())
    values, errors = objective.with_noise(farther)
    if (values + errors).min(initial=np.inf) < value - noise:
        return np.asarray(farther[(values + errors).argmin()])
    level = ((values <= value + noise + errors) & (values < np.inf)).reshape(-1, len(_FARTHER)).all(axis=1)
    for place, outer in zip(open_ended[level], farther[:: len(_FARTHER)][level], strict=True):
        if _ends_a_slope(objective, point, outer - point) or _fades_in(objective, point, place):
            raise _never_reached(objective, value, place)
    for place, direction in enumerate(np.diag(np.abs(point) + 1)):
        if _ends_a_slope(objective, point, direction) or _ends_a_slope(objective, point, -direction):
            raise _never_reached(objective, value, place)
    return None


def _profile(objective: Objective, point: Vector, places: Indices, values: Vector) -> Matrix:
    """The best points that have the variable at each of `places` held at the matching value."""
    held = np.arange(len(point)) == places[:, None]
    return objective.descend(objective.clipped(np.where(held, values[:, None], point)), 100 + 2 * len(point), held)


def _fades_in(objective: Objective, point: Vector, place: int) -> bool:
    """Whether the level floor around the point is where a long slope sinks below rounding.

    On the way back to zero, the values then leave the floor by degrees, where a true floor has an edge.
    """
    (value,), (noise,) = objective.with_noise(point[None])
    inward = point[place] * 0.5 ** np.arange(0.5, 20 + max(np.log2(abs(point[place])), 0), 0.5)
    values, errors = objective.with_noise(_profile(objective, point, np.full(len(inward), place), inward))
    risen = (values > value + noise + errors) & (values < np.inf)
    rises = values[risen] - value
    if len(rises) <= 8:
        return False
    return bool(rises[1] < 1e-6 * rises[8] or rises[8] < 1e4 * (noise + errors[risen][8]))


def _ends_a_slope(objective: Objective, point: Vector, direction: Vector) -> bool:
    """Whether the function is level from here on, but higher behind. Without kinks, only rounding can do that."""
    line = point + _ALONG[:, None] * direction
    inside = (objective.clipped(line) == line).all(axis=1)
    if objective.kinks or not inside[_ALONG > 0].all() or objective.values(line[:4]).max() == np.inf:
        return False
    values, noise = objective.with_noise(line)
    higher = values > values[0] + 4 * (noise + noise[0])
    level = ~higher & (values < np.inf) & (noise <= 1e3 * noise[0] + 1e-300)
    return bool(level[_ALONG > 0].all() and (higher & inside).any())


def _beside_a_pole(objective: Objective, point: Vector, place: int) -> bool:
    """Toward a pole, each step that cuts the distance by a factor lowers the value no less than the one before."""
    here = point[place]
    approaches = [here * (1 + sign * EPSILON * np.array([4096, 256, 16])) for sign in (1, -1)]
    for approach in [*approaches, *[here * np.array([1e6, 1e3, 1])] * bool(abs(here) < TINY)]:
        values, noise = objective.with_noise(objective.along(point, place, approach))
        first, second = values[:-1] - values[1:]
        if second > 0.9 * first > 1e-6 * abs(values[0]) + 4 * noise[0]:
            return True
    return False


def endless_fall(objective: Objective, point: Vector) -> Unbounded:
    return _no_minimum(f"it is still falling at {_place(objective, point)}")


def _never_reached(objective: Objective, value: float, place: int) -> Unbounded:
    floor, name = 0.0 if abs(value) < TINY else value, shorten(label_of(objective.variables[place]))
    return _no_minimum(f"it approaches {floor:.6g} as {name} runs off, but never gets there")


def _place(objective: Objective, point: Vector) -> str:
    return shorten(", ".join(f"{name} = {value:.6g}" for name, value in objective.named(point).items()), 200)


def _no_minimum(reason: str) -> Unbounded:
    return Unbounded(f"The expression has no minimum: {reason}. Give bounds.", field="expression")
