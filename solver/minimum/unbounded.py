"""Signs that a function has no minimum: a pole, a fall without limit, or a floor that it only approaches."""

import numpy as np

from ..base.arrays import EPSILON, TINY, Indices, Matrix, Vector
from ..base.errors import Unbounded, shorten
from .function import WrittenFunction, label_of
from .polish import polished

# A descent that passes these has run off, or underflowed: for a variable's size, and for the function's value.
HUGE, NEAR_ZERO, BOTTOMLESS = 1e90, 1e-30, -1e250
STRETCHES = 72  # Looked at beyond the point, over all variables.
_ALONG = np.concatenate([[0.0], 10.0 ** np.arange(-3, 7), -np.geomspace(1e-3, 1e6, 400)])
NOTICEABLE = 1e-6  # A change by less than this share is not taken as a sign of a pole or a floor.
NO_PHASE = 1e10  # This far from zero, a wave's angle has no digits left.
BARELY_RESOLVED = 1e4  # In rounding errors. The last step onto a floor that is only approached is no higher.
NOISIER = 1e3  # Where the rounding error has grown by this factor, it could hide a rise.


def lower_outward(objective: WrittenFunction, point: Vector) -> Vector | None:
    """A lower point with one variable much farther from zero, if there is one.

    Raises `Unbounded` if the function has no minimum, and only rounding stopped the descent here.
    """
    (value,), (noise,) = _with_errors(objective, point[None])
    open_ended = np.flatnonzero(np.isinf(np.where(point > 0, objective.upper, objective.lower)) & (point != 0))
    if value < BOTTOMLESS or (np.abs(point[open_ended]) > HUGE).any():
        raise still_falling(objective, point)
    for place in range(len(point)):
        if _beside_a_pole(objective, point, place):
            raise _no_minimum(f"it falls without limit beside a pole at {_place(objective, point)}")
        if _beside_a_gap_at_zero(objective, point, place):
            raise _never_reached(objective, value, place, "nears 0")
    for place in open_ended.tolist():
        # Where a wave has lost its phase, a value twice as low counts whatever its rounding.
        line = objective.along(point, place, point[place] * np.geomspace(2, 30, 200))
        if abs(point[place]) > NO_PHASE and (values := objective.values(line)).min() < 2 * value < 0:
            return np.asarray(line[values.argmin()])
    count = max(2, STRETCHES // len(point))
    places, factors = np.repeat(open_ended, count), np.geomspace(2, 30 * 1.15**count, count)
    farther = _lowest_in(objective, point, places, np.outer(point[open_ended], factors).ravel())[0]
    values, errors = _with_errors(objective, farther)
    if (values + errors).min(initial=np.inf) < value - noise:
        return np.asarray(farther[(values + errors).argmin()])
    level = ((values <= value + noise + errors) & (values < np.inf)).reshape(-1, count)
    for place, as_low, outer in zip(open_ended.tolist(), level, farther.reshape(-1, count, len(point)), strict=True):
        if as_low.sum() >= 2 and (
            _ends_a_slope(objective, point, outer[0] - point) or _is_asymptote(objective, point, place)
        ):
            raise _never_reached(objective, value, place)
    for place, direction in enumerate(np.diag(np.abs(point) + 1)):
        if _ends_a_slope(objective, point, direction) or _ends_a_slope(objective, point, -direction):
            raise _never_reached(objective, value, place)
    return None


def _with_errors(objective: WrittenFunction, points: Matrix) -> tuple[Vector, Vector]:
    """The values, and how far rounding may have raised them: that of the point too, which counts far from zero."""
    (values, noise), gradients = objective.with_noise(points), objective.with_gradients(points)[1]
    return values, noise + EPSILON * np.nan_to_num(np.abs(gradients * points), posinf=0.0).sum(axis=1)


def _lowest_in(
    objective: WrittenFunction, point: Vector, places: Indices, values: Vector
) -> tuple[Matrix, Matrix, Matrix]:
    """The best points that have the variable at each of `places` within a stretch, and the bounds that say so.

    A stretch begins at the matching value and is half as long, which lets a wave sink into a trough.
    """
    chosen, turns = np.arange(len(point)) == places[:, None], 100 + 2 * len(point)

    def bounds(width: float) -> tuple[Matrix, Matrix]:
        low, high = np.sort([values, width * values], axis=0)[:, :, None]
        return objective.clipped(np.where(chosen, low, -np.inf)), objective.clipped(np.where(chosen, high, np.inf))

    # The other variables move first with this one held, or the descent would return it to the stretch's near end.
    adapted = objective.descend(np.where(chosen, 1.2 * values[:, None], point), turns, bounds(1.0))
    return objective.descend(adapted, turns, bounds(1.5)), *bounds(1.5)


def _is_asymptote(objective: WrittenFunction, point: Vector, place: int) -> bool:
    """Whether the level floor around the point is where a long slope, or a wave's troughs, sink below rounding.

    On the way out from zero, the lowest value so far then nears the floor by degrees. A true floor has an edge.
    """
    (value,), (noise,) = _with_errors(objective, point[None])
    outward = point[place] * 0.5 ** np.arange(0.75, 20 + max(np.log2(abs(point[place])), 0), 0.25)[::-1]
    ends, lower, upper = _lowest_in(objective, point, np.full(len(outward), place), outward)
    values, errors = _with_errors(objective, ends)
    rises, resolution = values - value, noise + errors
    record = values < np.minimum.accumulate(np.append(np.inf, values[:-1] - errors[:-1]))
    steps = np.flatnonzero(record & np.logical_and.accumulate(rises > resolution))[::-1]
    # The last stretch may have ended just short of a true floor by chance.
    if len(steps) and abs(ends[steps[0], place]) == abs(1.5 * outward[steps[0]]):
        steps = steps[2:]
    if len(steps) < 3:
        return False
    if rises[steps[0]] > max(NOTICEABLE * rises[steps[:16][-1]], BARELY_RESOLVED * resolution[steps[0]]):
        return False
    # The last stretch may also be higher only because its descent was cut short.
    last = polished(objective.within(lower[steps[0]], upper[steps[0]]), ends[steps[0]])
    (lowest,), (error,) = _with_errors(objective, last[None])
    return bool(lowest - value > noise + error)


def _ends_a_slope(objective: WrittenFunction, point: Vector, direction: Vector) -> bool:
    """Whether the function is level from here on, but higher behind. Without kinks, only rounding can do that."""
    line = point + _ALONG[:, None] * direction
    inside = (objective.clipped(line) == line).all(axis=1)
    if objective.kinks or not inside[_ALONG > 0].all() or objective.values(line[:4]).max() == np.inf:
        return False
    values, noise = objective.with_noise(line)
    higher = values > values[0] + 4 * (noise + noise[0])
    level = ~higher & (values < np.inf) & (noise <= NOISIER * noise[0] + TINY)
    return bool(level[_ALONG > 0].all() and (higher & inside).any())


def _beside_a_pole(objective: WrittenFunction, point: Vector, place: int) -> bool:
    """Toward a pole, each step that cuts the distance by a factor lowers the value no less than the one before."""
    here = point[place]
    approaches = [here * (1 + sign * EPSILON * np.array([4096, 256, 16])) for sign in (1, -1)]
    for approach in [*approaches, *[here * np.array([1e6, 1e3, 1])] * bool(abs(here) < NEAR_ZERO)]:
        values, noise = objective.with_noise(objective.along(point, place, approach))
        first, second = values[:-1] - values[1:]
        if second > 0.9 * first > NOTICEABLE * abs(values[0]) + 4 * noise[0]:
            return True
    return False


def _beside_a_gap_at_zero(objective: WrittenFunction, point: Vector, place: int) -> bool:
    """Whether only underflow kept the variable from zero, where the function jumps up or has no value."""
    if not 0 < abs(here := point[place]) < TINY**0.5:
        return False
    (own, nearer, at_zero), noise = objective.with_noise(objective.along(point, place, here * np.array([1, 0.75, 0])))
    return bool(nearer <= own and at_zero > own + 4 * noise[0] + NEAR_ZERO)


def still_falling(objective: WrittenFunction, point: Vector) -> Unbounded:
    return _no_minimum(f"it is still falling at {_place(objective, point)}")


def _never_reached(objective: WrittenFunction, value: float, place: int, how: str = "runs off") -> Unbounded:
    floor, name = 0.0 if abs(value) < NEAR_ZERO else value, shorten(label_of(objective.variables[place]))
    return _no_minimum(f"it approaches {floor:.6g} as {name} {how}, but never gets there")


def _place(objective: WrittenFunction, point: Vector) -> str:
    return shorten(", ".join(f"{name} = {value:.6g}" for name, value in objective.named(point).items()), 200)


def _no_minimum(reason: str) -> Unbounded:
    return Unbounded(f"The expression has no minimum: {reason}. Give bounds.", field="expression")
