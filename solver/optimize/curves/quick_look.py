"""A quick look for optima that might beat the one that a start led to, which mostly spares the full search.

If a fit explains most of the response and leaves no pattern, a better one must draw nearly the same
curve, and so is low on a sample too. The look cannot be skipped, however small the standard errors:
distant parameters may draw curves that differ by no more than the noise.
"""

import numpy as np

from ...base.arrays import Matrix, Vector
from ..nonlinear.global_search import SearchEffort, search
from .explorer import CONTENDING, LARGE_SAMPLE, SMALL_SAMPLE, Explorer
from .landscape import CurveLandscape
from .optimum import CLEARLY, CurveDescent
from .squares import FEW_ROWS

GLANCE = SearchEffort(draws=150, descents=5)
QUICK = SearchEffort(draws=400, descents=16)
CAREFUL = SearchEffort(draws=1_200, descents=24)
PLATEAU, NEARLY_LOWEST = 1.2, 0.8  # A scan must rise above, and stay above, these multiples of the fit's cost.
LEAST_DIP = 1e-3  # The share by which a scan must fall again to show another valley.
# A scan multiplies the parameter by these: steps of every size away from it, and every size of either sign.
_OFFSETS = np.outer([-1, 1], np.geomspace(1e-4, 1e3, 26)).ravel()
_FACTORS = np.sort(np.concatenate([[1.0], 1 + _OFFSETS, np.outer([-1, 1], np.geomspace(1e-3, 0.7, 9)).ravel()]))
_OWN = int(np.searchsorted(_FACTORS, 1.0))


def is_unbeaten(explorer: Explorer, end: CurveDescent) -> bool:
    """Whether a least-squares optimum looks right, and no rival proves lower on more rows."""
    if (rivals := rivals_of(explorer, end)) is None:
        return False
    if not len(rivals):
        return True
    landscape = explorer.landscape(SMALL_SAMPLE if explorer.squares.rows.count > FEW_ROWS else LARGE_SAMPLE)
    own, found = landscape.descend(end.point[None]), landscape.descend(rivals)
    return bool(found.costs.min() >= own.costs[0] * (1 - CLEARLY) - own.resolution[0])


def rivals_of(explorer: Explorer, end: CurveDescent) -> Matrix | None:
    """The other local minima that come near an optimum's cost on a sample, or None if it needs the full search."""
    # Few rows can hide a wrong valley from the test for a pattern, so they get the longer look.
    tall = explorer.squares.rows.count > FEW_ROWS
    landscape, point = explorer.landscape(SMALL_SAMPLE, most_steps=6 if tall else 20), end.point
    if not (end.converged and end.is_isolated):
        return None
    # A small sample shows a pattern by chance now and then. A real one shows all the better in a larger sample.
    if landscape.is_in_doubt(point) and explorer.landscape(LARGE_SAMPLE).is_in_doubt(point):
        return None
    curve = landscape.curve
    n_searched = len(point) - curve.n_linear
    if n_searched == 1 and not (curve.angles or curve.kinks) and _has_one_valley(point, landscape):
        return np.zeros((0, len(point)))
    own = landscape.descend(point[None])
    found = search(landscape, GLANCE if tall else QUICK if n_searched <= 2 else CAREFUL, landscape.rng, own)
    near = found.costs < CONTENDING * own.costs[0]
    return np.asarray(found.points[near & (found.points != own.points).any(axis=1)])


def _has_one_valley(point: Vector, landscape: CurveLandscape) -> bool:
    """Whether a scan of the only nonlinear parameter, near and far, meets no other dip of any depth."""
    squares = landscape.squares
    line = np.repeat(point[None], len(_FACTORS), axis=0)
    bounds = squares.lower[-1], squares.upper[-1]
    line[:, -1] = (point[-1] * _FACTORS).clip(*bounds)
    costs = squares.project(line)[1]
    own, lowest = costs[_OWN], int(costs.argmin())
    deep = max(CONTENDING * own, landscape.spread / 2)
    for side, end in ((costs[lowest:], line[-1, -1]), (costs[lowest::-1], line[0, -1])):
        ridge = np.maximum.accumulate(side)
        # If the cost hardly rises on one side, the point is on a plateau, and a valley may lie beyond the scan.
        on_plateau = ridge[-1] < PLATEAU * own and end not in bounds
        if on_plateau or (side < np.minimum((1 - LEAST_DIP) * ridge, deep)).any():
            return False
    return bool(point[-1] and costs[lowest] > NEARLY_LOWEST * own)
