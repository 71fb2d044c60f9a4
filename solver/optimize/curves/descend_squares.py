"""From a point near a least-squares optimum to the optimum itself, on all rows, with a check."""

import numpy as np

from ...base.arrays import Vector
from ..nonlinear.global_search import SAME_COST
from ..nonlinear.levenberg_marquardt import Linearised
from ..nonlinear.triangles import step_into
from .breaks import Pinned, across_rows
from .optimum import CONVERGED, CurveDescent, idle_parameters
from .squares import COLD, FEW_ROWS, HOT, UNDAMPED, WARM, Squares

MOST_STEPS = 300
MOST_CROSSINGS = 30
NO_GAIN = 1e-12  # A fall in the cost by this share is rounding.
TOLERANCE, TALL_TOLERANCE = 1e-12, 1e-7  # On tall data, a last step that is not checked gives the other digits.
EXACT_FIT = 1e-10  # Residuals this far below the response are rounding, whatever the parameters.
LINEAR_STEP = 1e-4  # A curve is as good as linear over a change of this share in a parameter.


def finish(squares: Squares, start: Vector) -> CurveDescent:
    """The optimum that `start` leads to, with any break moved across rows for as long as that lowers the cost."""
    best = _descend(squares, start)
    for _ in range(MOST_CROSSINGS if squares.curve.kinks and best.cost < np.inf else 0):
        others = np.clip(across_rows(squares.curve, squares.rows, best.point), squares.lower, squares.upper)
        if not len(others):
            break
        others, costs = squares.project(others)
        found = squares.descend(others[np.argsort(costs, kind="stable")[:8]], CONVERGED, 8)[0]
        if not found.squares.min() / squares.rows.count < best.cost * (1 - NO_GAIN):
            break
        other = _descend(squares, found.points[found.squares.argmin()])
        if not other.cost < best.cost:
            break
        best = other
    return best


def _descend(squares: Squares, start: Vector) -> CurveDescent:
    # Tall data has had a head start on a sample, and so begins with little damping.
    tall = squares.rows.most_rows > FEW_ROWS
    tolerance = TALL_TOLERANCE if tall else TOLERANCE
    found, steps = squares.descend(start[None], tolerance, MOST_STEPS, first_damping=HOT if tall else COLD)
    optimality, (idle, at_edge) = found.optimality(squares.lower, squares.upper), np.zeros((2, len(start)), bool)
    for _ in range(1 + 2 * len(squares.curve.kinks)):
        if optimality <= CONVERGED or found.squares[0] == np.inf:
            break
        # Gauss-Newton cannot converge on a kink, a vanishing slope or the domain's edge, so those are held.
        idle = idle_parameters(found)
        at_edge = squares.at_edge(found.points[0])
        held = Pinned.at(squares, found.points[0]).holding(found.points[0], idle | at_edge)
        if not (held.pins or idle.any() or at_edge.any()):
            break
        rest, more = held.descend(found.points, tolerance, MOST_STEPS, first_damping=UNDAMPED if held.pins else WARM)
        found, freed = squares.descend(rest.points, tolerance, MOST_STEPS, first_damping=WARM)
        steps += more + freed
        if found.squares[0] >= rest.squares[0] * (1 - 100 * NO_GAIN):
            optimality = rest.optimality(held.lower, held.upper)
        else:
            optimality = found.optimality(squares.lower, squares.upper)
            idle, at_edge = np.zeros((2, len(start)), bool)
    if tall and optimality <= tolerance and not (squares.curve.kinks or idle.any() or at_edge.any()):
        _take_last_step(squares, found)
    count, least = squares.rows.count, float(found.squares[0])
    # Huge parameters have huge rounding errors, which must not excuse a poor fit.
    excusable = least / 100 + (EXACT_FIT * squares.response_length) ** 2
    noise = min(SAME_COST * least + float(found.rounding[0]), excusable) if least < np.inf else 0.0
    descent = found.points[0], least / count, steps, optimality, optimality <= CONVERGED
    triangle = found.triangles[0]
    return CurveDescent(*descent, noise=noise / count, count=count, triangle=triangle, idle=idle, at_edge=at_edge)


def _take_last_step(squares: Squares, found: Linearised) -> None:
    """A step this short changes nothing else that is reported, so no pass over the rows is made to check it."""
    point, (moved, undamped) = found.points[0], np.zeros((2, len(squares.lower)))
    step_into(moved, found.triangles[0], point, undamped, squares.lower, squares.upper)
    if (np.abs(moved - point) <= LINEAR_STEP * np.abs(point))[squares.curve.nonlinear].all():
        point[:] = moved
