"""Signs that a function has no minimum: a pole, an endless fall, or a floor that it only approaches."""

import numpy as np

from solver.arrays import EPSILON, Matrix, Vector
from solver.errors import Unbounded, listing
from solver.minimum.objective import Objective, label_of

HUGE, BOTTOMLESS = 1e90, -1e250
_FACTORS = np.array([2.0, 30.0])
_INWARD = 0.5 ** (np.arange(1, 241) / 2)


def lower_outward(objective: Objective, point: Vector) -> Vector | None:
    """A lower point with one variable much farther from zero, if there is one.

    Raises `Unbounded` if the function has no minimum, and only rounding stopped the descent here.
    """
    (value,), (noise,) = objective.with_noise(point[None])
    _refuse_runaway(objective, point, value)
    _refuse_pole(objective, point)
    open_ended = np.flatnonzero(
        np.where(point > 0, objective.upper == np.inf, objective.lower == -np.inf) & (point != 0)
    )
    if len(open_ended):
        places = np.repeat(open_ended, len(_FACTORS))
        farther = _profile(objective, point, places, point[places] * np.tile(_FACTORS, len(open_ended)))
        values, errors = objective.with_noise(farther)
        if (values + errors).min() < value - noise:
            return np.asarray(farther[(values + errors).argmin()])
        level = ((values <= value + noise + errors) & (values < np.inf)).reshape(len(open_ended), -1)
        for place, outer in zip(
            open_ended[level.all(axis=1)], farther[:: len(_FACTORS)][level.all(axis=1)], strict=True
        ):
            if _fades_in(objective, point, place) or _ends_a_slope(objective, point, outer - point):
                raise _never_reached(objective, value, [place])
    for place, direction in enumerate(np.diag(np.abs(point) + 1)):
        for sign, bound in ((-1, objective.lower[place]), (1, objective.upper[place])):
            if np.isinf(bound) and _ends_a_slope(objective, point, sign * direction):
                raise _never_reached(objective, value, [place])
    return None


def _profile(objective: Objective, point: Vector, places: Matrix, values: Vector) -> Matrix:
    """The best points that have the variable at each of `places` held at the matching value."""
    held = np.arange(len(point)) == places[:, None]
    starts = objective.clipped(np.where(held, values[:, None], point))
    return objective.descend(starts, 100 + 2 * len(point), held)


@np.errstate(all="ignore")
def _fades_in(objective: Objective, point: Vector, place: int) -> bool:
    """Whether the level floor around the point is where a long slope sinks below rounding."""
    (value,), (noise,) = objective.with_noise(point[None])
    values, errors = objective.with_noise(
        _profile(objective, point, np.full(len(_INWARD), place), point[place] * _INWARD)
    )
    rises = values[(values > value + noise + errors) & (values < np.inf)] - value
    return len(rises) > 8 and bool(
        (rises[1] < 1e-6 * rises[-1] and rises[1] < 1e-3 * rises[8]) or rises[8] < 1e4 * (noise + errors[0])
    )


@np.errstate(all="ignore")
def _ends_a_slope(objective: Objective, point: Vector, direction: Vector) -> bool:
    """Whether the function is level from here on, but higher behind. Without kinks, that is only rounding."""
    if objective.has_kinks:
        return False
    steps = np.concatenate([[0.0], 10.0 ** np.arange(-3, 7), -np.geomspace(1e-3, 1e6, 400)])
    line = point + steps[:, None] * direction
    values, noise = objective.with_noise(objective.clipped(line))
    higher = values > values[0] + 4 * (noise + noise[0])
    level = ~higher & (values < np.inf) & (noise <= 1e3 * noise[0] + 1e-300)
    inside = (objective.clipped(line) == line).all(axis=1)
    return bool((level & inside)[steps > 0].all() and (higher & inside)[steps < 0].any())


def _refuse_runaway(objective: Objective, point: Vector, value: float) -> None:
    open_ended = np.isinf(np.where(point > 0, objective.upper, objective.lower))
    if (open_ended & (np.abs(point) > HUGE)).any() or value < BOTTOMLESS:
        raise endless_fall(objective, point)


def endless_fall(objective: Objective, point: Vector) -> Unbounded:
    return _no_minimum(objective, point, f"it keeps falling, and has reached {objective.values(point[None])[0]:.6g}")


@np.errstate(all="ignore")
def _refuse_pole(objective: Objective, point: Vector) -> None:
    """Beside a pole, each tenfold step closer lowers the value by no less than the one before."""
    for place, here in enumerate(point):
        distances = abs(here) * EPSILON * np.array([0, 1, 16, 256, 4096])
        for sign in (1, -1):
            line = objective.along(point, place, np.append(here + sign * distances, 0.0 if abs(here) < 1e-90 else here))
            values, slopes = objective.raw_values(line), objective.with_gradients(line)[1][:, place]
            near, far = values[3] - values[2], values[4] - values[3]
            steep = near > 0.9 * far > 1e-6 * abs(values[4]) and sign * slopes[2] > 0
            if (
                steep
                or values[-1] == -np.inf
                or (values[1] == -np.inf and values[0] < objective.values(2 * line[:1] - line[4:5])[0] - 1)
            ):
                raise _no_minimum(objective, point, "it falls without limit beside a pole")


def _no_minimum(objective: Objective, point: Vector, reason: str) -> Unbounded:
    place = ", ".join(f"{name} = {value:.6g}" for name, value in list(objective.named(point).items())[:6])
    return Unbounded(f"The expression has no minimum: {reason} at {place}. Give bounds.", field="expression")


def _never_reached(objective: Objective, value: float, places: list[int]) -> Unbounded:
    names = listing(label_of(objective.variables[place]) for place in places)
    floor = 0.0 if abs(value) < 1e-25 else value
    detail = f"The expression has no minimum: it approaches {floor:.6g} as {names} runs off, but never gets there."
    return Unbounded(f"{detail} Give bounds.", field="expression")
