"""The search for a curve's least-squares optima."""

import numpy as np

from solver.curves.finish import finish
from solver.curves.optimum import Optimum
from solver.curves.search import Explorer
from solver.run import report_progress


def rival_optima(explorer: Explorer, local: Optimum | None) -> list[Optimum]:
    """The optima on all rows that the search leads to, until no other could be lower. `local` is the start's."""
    if local is not None and local.converged and local.is_isolated and explorer.confirms(local.point):
        return []
    known = [] if local is None or local.cost == np.inf else [local.point]
    finalists = explorer.finalists(np.reshape(known, (-1, len(explorer.hints))))
    report_progress("refining", 0.8)
    # A sample may rank close rivals wrongly.
    margin = 1 + (1e-3 if len(explorer.pool) == explorer.squares.rows.count else 3 / np.sqrt(len(explorer.pool)))
    optima, to_beat = [], np.inf
    for point, cost in zip(finalists.points, finalists.costs, strict=True):
        if cost > to_beat:
            break
        optima.append(finish(explorer.squares, point))
        if optima[-1].converged:
            to_beat = min(to_beat, cost * margin)
    return optima
