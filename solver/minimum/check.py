"""How near a point is to a minimum, kinks included.

At a minimum, some average of the gradients all around it is zero (Burke, Lewis and Overton, 2005, "A
robust gradient sampling algorithm for nonsmooth, nonconvex optimization").
"""

import numpy as np

from solver.arrays import Mask, Matrix, Vector
from solver.minimum.objective import Objective

RADII = (1e-15, 1e-13, 1e-11, 1e-9, 1e-7)
BALANCED = 1e-7
_STEPS = 10.0 ** np.arange(-150, 50, 0.5)


@np.errstate(all="ignore")
def optimality(objective: Objective, point: Vector, rng: np.random.Generator) -> float:
    """The least relative distance within which the gradients cancel, or infinity."""
    if not objective.with_gradients(point[None])[1].any():
        return 0.0
    unseen = np.array([_unseen_step(objective, point, place) for place in range(len(point))])
    for radius in RADII:
        reach = np.maximum(radius * np.abs(point), unseen * (radius / RADII[0]) ** 0.25)
        if (free := _unwalled(objective, point, reach)) is None:
            continue
        offsets = rng.uniform(-1, 1, (20 + 4 * len(point), len(point))) * reach * free
        values, gradients = objective.with_gradients(
            objective.clipped(point + np.vstack([offsets, -offsets, 0 * reach]))
        )
        usable = (values < np.inf) & np.isfinite(gradients[:, free]).all(axis=1)
        if not free.any() or (usable.any() and _imbalance(gradients[usable][:, free]) <= BALANCED):
            return radius
    return np.inf


def _unseen_step(objective: Objective, point: Vector, place: int) -> float:
    """The least change in one variable that shows in the value."""
    (value,), (noise,) = objective.with_noise(point[None])
    line = objective.along(point, place, point[place] + np.stack([_STEPS, -_STEPS], axis=1).ravel())
    shows = np.abs(objective.values(line) - value) > 4 * noise
    return float(_STEPS[shows.argmax() // 2])


def _unwalled(objective: Objective, point: Vector, reach: Vector) -> Mask | None:
    """The variables that no bound, jump or edge of the domain holds. None at a wall that lies across the axes."""
    downhill = -np.sign(np.nan_to_num(objective.with_gradients(point[None])[1][0])) * reach
    walled = _blocked(objective, point, downhill)
    for place in np.flatnonzero(walled & (objective.lower < point) & (point < objective.upper)):
        others = walled & (np.arange(len(point)) != place)
        if not _blocked(objective, objective.clipped(point - 1e3 * downhill * others), downhill)[place]:
            return None
    return ~walled


def _blocked(objective: Objective, point: Vector, steps: Vector) -> Mask:
    """Whether each variable's step is barred, or raises the value by far more than any slope explains."""
    moved = point + np.diag(steps)
    values, gradients = objective.with_gradients(np.vstack([moved, point]))
    explained = np.abs(steps) * (np.abs(gradients[-1]) + np.abs(gradients.diagonal()))
    jumps = values[:-1] - values[-1] > 1e3 * (explained + objective.with_noise(point[None])[1])
    return np.asarray(jumps | (values[:-1] == np.inf) | (objective.clipped(moved) != moved).any(axis=1))


def _imbalance(gradients: Matrix) -> float:
    """The length of the shortest average of the gradients, with each variable's largest scaled to 1."""
    from scipy.optimize import nnls

    scaled = gradients / np.maximum(np.abs(gradients).max(axis=0), 1e-300)
    system = np.vstack([scaled.T, np.ones(len(scaled))])
    return float(nnls(system, np.eye(len(system))[-1], maxiter=100 * len(scaled))[1])
