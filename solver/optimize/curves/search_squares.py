"""The optima of a curve's sum of squares on all rows, from those that a search finds on samples."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Matrix
from ...base.run import report_progress
from ..nonlinear.global_search import promising
from .descend_squares import finish
from .explorer import LARGE_SAMPLE, SECOND_LOOK, SMALL_SAMPLE, THOROUGH, Explorer, averaged
from .landscape import ROUGH_TOLERANCE
from .optimum import CONVERGED, SIGNIFICANT_F, CurveDescent
from .quick_look import is_unbeaten
from .squares import candidates_of

CELLS = (350, 2_500)  # Of the grids over which all rows are averaged.
NEAR_TIE = 1e-3  # A rough cost that is higher by this share may yet win once its descent is finished.


def rival_optima(explorer: Explorer, local: CurveDescent | None) -> list[CurveDescent]:
    """The optima on all rows that the search leads to, until no other could be lower. `local` is the start's."""
    squares, count = explorer.squares, explorer.squares.rows.count
    if not (squares.curve.nonlinear & (squares.lower < squares.upper)).any():
        return [finish(squares, np.zeros(len(explorer.hints)))] if local is None else []
    if local is not None and is_unbeaten(explorer, local):
        return []
    known = np.reshape([] if local is None or local.cost == np.inf else local.point, (-1, len(explorer.hints)))
    finalists = explorer.finalists(known)
    report_progress("refining", 0.7)
    if count > 1.5 * LARGE_SAMPLE and len(finalists.costs):
        points = np.concatenate([finalists.points, *_from_averages(explorer, finalists.points)])
        finalists = candidates_of(squares.descend(points, ROUGH_TOLERANCE, 5)[0]).distinct()
    optima, to_beat = [], np.inf
    for point, cost in zip(finalists.points, finalists.costs, strict=True):
        if cost > to_beat:
            break
        optima.append(finish(squares, point))
        if optima[-1].converged and optima[-1].is_isolated:
            to_beat = min(to_beat, cost * (1 + min(NEAR_TIE, 1 / count)))
        elif optima[-1].converged:
            to_beat = min(to_beat, cost * (1 + SIGNIFICANT_F / count))
    if not any(end.converged and end.is_isolated for end in optima):
        optima += [finish(squares, point) for point in _stationary_points(explorer)[:3]]
    return optima


def _from_averages(explorer: Explorer, known: Matrix) -> list[Matrix]:
    """More candidates, if the best of those `known` leaves room for doubt."""
    inputs = explorer.squares.curve.inputs
    if not inputs or not explorer.landscape(len(explorer.pool)).is_in_doubt(known[0]):
        return []
    grids = (averaged(explorer.squares.rows, explorer.pool, inputs, cells) for cells in CELLS)
    return [replace(explorer, pool=grid).finalists(known, SECOND_LOOK).points[:2] for grid in grids]


def _stationary_points(explorer: Explorer) -> Matrix:
    """Where descents come to rest, lowest first. A slope with no minimum may crowd these out of a search."""
    landscape = explorer.landscape(SMALL_SAMPLE)
    starts = promising(landscape, landscape.draw(THOROUGH.draws), 2 * THOROUGH.descents)
    found = landscape.squares.descend(starts, CONVERGED, 60)[0]
    at_rest = np.abs(found.triangles[:, :-1, -1]).max(axis=1) < ROUGH_TOLERANCE * np.sqrt(found.squares)
    isolated = found.triangles.diagonal(axis1=1, axis2=2)[:, :-1].all(axis=1)
    return candidates_of(found).take(at_rest & isolated).distinct().points
