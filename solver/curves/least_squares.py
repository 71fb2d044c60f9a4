"""The search for a curve's least-squares optima."""

from dataclasses import replace

import numpy as np

from solver.arrays import Matrix
from solver.curves.finish import finish
from solver.curves.optimum import Optimum
from solver.curves.samples import averaged
from solver.curves.search import SAMPLE_ROWS, SECOND_LOOK, Explorer
from solver.curves.squares import candidates_of
from solver.run import report_progress

CELLS = (350, 2_500)


def rival_optima(explorer: Explorer, local: Optimum | None) -> list[Optimum]:
    """The optima on all rows that the search leads to, until no other could be lower. `local` is the start's."""
    squares, count = explorer.squares, explorer.squares.rows.count
    if not squares.curve.nonlinear.any():
        return [finish(squares, np.zeros(len(explorer.hints)))]
    if local is not None and local.converged and local.is_isolated and explorer.confirms(local.point):
        return []
    known = np.reshape([] if local is None or local.cost == np.inf else local.point, (-1, len(explorer.hints)))
    finalists = explorer.finalists(known)
    report_progress("refining", 0.7)
    if count > 1.5 * SAMPLE_ROWS[1] and len(finalists.costs):
        points = np.concatenate([finalists.points, *_from_averages(explorer, finalists.points)])
        finalists = candidates_of(squares.descend(points, 1e-4, 5)[0]).distinct()
    optima, to_beat = [], np.inf
    for point, cost in zip(finalists.points, finalists.costs, strict=True):
        if cost > to_beat:
            break
        optima.append(finish(squares, point))
        if optima[-1].converged and optima[-1].is_isolated:
            to_beat = min(to_beat, cost * (1 + min(1e-3, 1 / count)))
        elif optima[-1].converged:
            to_beat = min(to_beat, cost * (1 + 10 / count))
    return optima


def _from_averages(explorer: Explorer, known: Matrix) -> list[Matrix]:
    """More candidates, if the best of those `known` leaves room for doubt."""
    inputs = explorer.squares.curve.inputs
    if not inputs or not explorer.landscape(len(explorer.pool)).leaves_room(known[0]):
        return []
    grids = (averaged(explorer.squares.rows, explorer.pool, inputs, cells) for cells in CELLS)
    return [replace(explorer, pool=grid).finalists(known, SECOND_LOOK).points[:2] for grid in grids]
