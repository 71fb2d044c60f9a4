"""Least squares on the training rows of every fold, from one pass over the data."""

from collections.abc import Iterator

import numpy as np

from ..base.run import current_run
from ..data.folds import Folds
from ..data.rows import Rows
from ..linalg.moments import Scatter
from ..losses.squared import Squared
from .factorisation import WELL_CONDITIONED, factor_of_scatter
from .penalties.moments import FoldScatters
from .penalties.squared_finish import LITTLE_LEFT
from .solution import Solution


def solve_folds(rows: Rows, folds: Folds) -> Iterator[Solution]:
    """By the normal equations alone. It stops at a fold that needs refinement, for the full method to go on."""
    if rows.is_sparse or 8 * FoldScatters.room(rows, folds) > current_run().limits.max_memory_bytes / 4:
        return
    scatters = FoldScatters(rows, folds)
    for fold in range(len(folds)):
        if (solution := _solved(rows, scatters.training(fold))) is None:
            return
        yield solution


def _solved(rows: Rows, scatter: Scatter) -> Solution | None:
    factor = factor_of_scatter(rows, scatter, np.arange(rows.width))
    if factor is None or factor.sensitivity > WELL_CONDITIONED:
        return None
    multiples = np.append(factor.start, -1.0)
    squares = scatter.times(multiples) @ multiples + scatter.weight * (scatter.means @ multiples) ** 2
    size = scatter.squares[-1] + (0 if rows.intercept else scatter.weight * scatter.means[-1] ** 2)
    if not squares > LITTLE_LEFT * size:
        return None
    return Solution(factor.start, Squared(), factor.route, 0, squares / scatter.weight, np.nan, rows.width)
