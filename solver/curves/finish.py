"""From a point near a least-squares optimum to the optimum itself, on all rows, with a check."""

import numpy as np

from solver.arrays import Vector
from solver.curves.kinks import Pinned, across_rows
from solver.curves.optimum import CHECKED, Optimum, idle_parameters
from solver.curves.squares import FEW_ROWS, Squares, candidates_of
from solver.methods.levenberg_marquardt import Linearised
from solver.methods.triangles import step_from

MOST_STEPS = 300
MOST_CROSSINGS = 30


def finish(squares: Squares, start: Vector) -> Optimum:
    best = _descend(squares, start)
    for _ in range(MOST_CROSSINGS if squares.curve.kinks and best.cost < np.inf else 0):
        others = np.clip(across_rows(squares.curve, squares.rows, best.point), squares.lower, squares.upper)
        if not len(others):
            break
        others, costs = squares.project(others)
        found = squares.descend(others[np.argsort(costs, kind="stable")[:8]], CHECKED, 8)[0]
        if not found.squares.min() / squares.rows.count < best.cost * (1 - 1e-12):
            break
        other = _descend(squares, found.points[found.squares.argmin()])
        if not other.cost < best.cost:
            break
        best = other
    return best


def _descend(squares: Squares, start: Vector) -> Optimum:
    tolerance = 1e-12 if squares.rows.most_rows <= FEW_ROWS else 1e-7
    found, steps = squares.descend(start[None], tolerance, MOST_STEPS, first_damping=1e-4)
    optimality, idle = _optimality(squares, found), np.zeros(len(start), bool)
    for _ in range(1 + 2 * len(squares.curve.kinks)):
        if optimality <= CHECKED or found.squares[0] == np.inf:
            break
        # Gauss-Newton cannot settle on a kink, nor where a slope fades away. Hold those, and finish the rest.
        idle = idle_parameters(found)
        held = Pinned.at(squares, found.points[0]).holding(found.points[0], idle)
        if not (held.pins or idle.any()):
            break
        rest, more = held.descend(found.points, tolerance, MOST_STEPS, first_damping=1e-18 if held.pins else 1e-4)
        found, freed = squares.descend(rest.points, tolerance, MOST_STEPS, first_damping=1e-4)
        steps += more + freed
        if found.squares[0] >= rest.squares[0] * (1 - 1e-10):
            optimality = _optimality(held, rest)
        else:
            optimality, idle = _optimality(squares, found), np.zeros(len(start), bool)
    if squares.rows.most_rows > FEW_ROWS and optimality <= tolerance and not squares.curve.kinks and not idle.any():
        # A step this short changes nothing else that is reported, so it is not worth a pass to look again.
        found.points = step_from(found.triangles, found.points, squares.lower, squares.upper)[0]
    count, (_, costs, blur) = squares.rows.count, candidates_of(found)
    blurred = blur[0] + costs[0] - found.squares[0] if costs[0] < np.inf else 0.0
    return Optimum(
        found.points[0], found.squares[0] / count, blurred / count, count, optimality, steps, found.triangles[0], idle
    )


def _optimality(squares: Squares, found: Linearised) -> float:
    return float(found.optimality(squares.lower, squares.upper)[0])
