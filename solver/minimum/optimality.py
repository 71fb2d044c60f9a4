"""How near a point is to a minimum, kinks included.

At a minimum, some average of the gradients all around it is zero (Burke, Lewis and Overton, 2005, "A
robust gradient sampling algorithm for nonsmooth, nonconvex optimization").
"""

import numpy as np

from ..base.arrays import TINY, Mask, Matrix, Vector
from .function import WrittenFunction

RADII = (1e-15, 1e-13, 1e-11, 1e-9, 1e-7)
BALANCED = 1e-7  # The share of the gradients that may be left uncancelled.
WELL_BEYOND = 1e3  # A factor that neither rounding nor curvature makes up over a distance this short.
_STEPS = 10.0 ** np.arange(-150, 50, 0.5)


def optimality(objective: WrittenFunction, point: Vector, rng: np.random.Generator) -> float:
    """The least relative distance within which the gradients cancel, or infinity."""
    if not objective.with_gradients(point[None])[1].any():
        return 0.0
    visible = np.array([_least_visible_step(objective, point, place) for place in range(len(point))])
    for radius in RADII:
        reach = np.maximum(radius * np.abs(point), visible * (radius / RADII[0]) ** 0.25)
        if not (free := _free_variables(objective, point, reach)).any():
            return radius
        offsets = rng.uniform(-1, 1, (20 + 4 * len(point), len(point))) * reach * free
        around = objective.clipped(point + np.vstack([offsets, -offsets, 0 * reach]))
        gradients, barred = _sampled_gradients(objective, point, around)
        usable = gradients[~barred & np.isfinite(gradients[:, free]).all(axis=1)][:, free]
        if len(usable) and _shortest_combination(usable, _active_normals(objective, point, reach)[:, free]) <= BALANCED:
            return radius
    return np.inf


def _least_visible_step(objective: WrittenFunction, point: Vector, place: int) -> float:
    """The least change in one variable that shows in the value."""
    (value,), (noise,) = objective.with_noise(point[None])
    line = objective.along(point, place, point[place] + np.stack([_STEPS, -_STEPS], axis=1).ravel())
    shows = np.abs(objective.values(line) - value) > 4 * noise
    return float(_STEPS[shows.argmax() // 2])


def _free_variables(objective: WrittenFunction, point: Vector, reach: Vector) -> Mask:
    """The variables that are not held by a bound, or by a jump or an edge of the domain along their own axis."""
    downhill = -np.sign(np.nan_to_num(objective.with_gradients(point[None])[1][0])) * reach
    blocked = _sampled_gradients(objective, point, point + np.diag(downhill))[1]
    backed = objective.clipped(point - WELL_BEYOND * downhill * blocked * (1 - np.eye(len(point))))
    still = [_sampled_gradients(objective, back, back + np.diag(downhill)[[j]])[1][0] for j, back in enumerate(backed)]
    return np.asarray(~(blocked & still))


def _active_normals(objective: WrittenFunction, point: Vector, reach: Vector) -> Matrix:
    """The directions that lead straight out of the bounds, or into a jump up."""
    axes = np.eye(len(point))
    normals = [*-axes[point - reach <= objective.lower], *axes[point + reach >= objective.upper]]
    for kink in objective.kinks_at(point):
        normal = objective.expansion(kink, point)[1]
        for inward in (normal, -normal):
            beyond = objective.clipped(point + np.sign(inward) * reach)
            if normal.any() and np.isfinite(normal).all() and _sampled_gradients(objective, point, beyond[None])[1][0]:
                normals.append(inward)
    return np.reshape(normals, (-1, len(point)))


def _sampled_gradients(objective: WrittenFunction, point: Vector, around: Matrix) -> tuple[Matrix, Mask]:
    """The gradients `around`, and where the bounds or the domain end, or the value is far above any slope's reach."""
    values, gradients = objective.with_gradients(np.vstack([around, point]))
    explained = np.nansum(np.abs(around - point) * (np.abs(gradients[-1]) + np.abs(gradients[:-1])), axis=1)
    jumps = values[:-1] - values[-1] > WELL_BEYOND * (explained + objective.with_noise(point[None])[1])
    return gradients[:-1], jumps | (values[:-1] == np.inf) | (objective.clipped(around) != around).any(axis=1)


def _shortest_combination(gradients: Matrix, normals: Matrix) -> float:
    """The length of the shortest average of the gradients, with each variable's largest scaled to 1.

    Any positive multiple of an active constraint's normal may be added, as in the Karush-Kuhn-Tucker conditions.
    """
    from scipy.optimize import nnls

    sizes = np.abs(gradients).max(axis=0)
    scaled = np.vstack([gradients, normals]) / np.where(sizes > TINY, sizes, 1.0)
    scaled[len(gradients) :] /= np.abs(scaled[len(gradients) :]).max(axis=1, keepdims=True, initial=TINY)
    system = np.vstack([scaled.T, np.arange(len(scaled)) < len(gradients)])
    return float(nnls(system, np.eye(len(system))[-1], maxiter=100 * len(scaled))[1])
