"""Penalised least squares. Tall data is read once for all folds and strengths; wide data is held whole."""

from functools import partial

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.errors import NotConverged, Singular
from ...base.run import current_run, require_memory
from ...base.threads import CORES
from ...data.folds import Folds
from ...data.rows import Rows
from ...linalg.moments import Deviations
from ...losses.squared import Squared
from ..factorisation import CHOLESKY_REACH
from ..solution import Solution
from .grid import NullFit
from .moments import FoldScatters, deviations_in
from .paths import mean_losses
from .plan import Plan
from .ridge import RidgeCost
from .squared_cost import SquaredCost, with_target
from .squared_finish import by_descent, by_factor, by_spectrum

WIDEST_FOR_QR = 2_000  # Its time grows as the cube of the width.
WORTH_COUNTING = 20  # With this many rows for each term, too few are likely to be left out for the data to be wide.
CANCELLED = 1e-7  # A sum of squares this small beside its terms is taken from the rows instead.


class SquaredRoute:
    def __init__(self, rows: Rows, plan: Plan, folds: Folds | None, method: str) -> None:
        self._rows, self._folds, self._method = rows, folds, method
        closed = plan.is_ridge and self._method != "coordinate_descent"
        if not closed and plan.factor is not None and plan.factor.sensitivity > CHOLESKY_REACH:
            raise Singular(
                "The terms that the penalty excludes are too nearly dependent for coordinate descent. Exclude fewer, "
                "or use legendre or spline for high powers.",
                field="penalty",
            )
        self._data = _HeldRows(rows, folds) if _is_better_held(rows, folds) else FoldScatters(rows, folds)
        self._cost_of = partial(RidgeCost if closed else SquaredCost, plan=plan)
        self._whole = self._cost_of(self._data.training(None))
        self.moments, self.weights = self._whole.moments, self._data.weights[: len(folds or [None])]
        regulariser = self._whole.regulariser
        at_rest = self._whole.descend(np.zeros(1), regulariser.rest, regulariser.pinned(regulariser.penalised))
        sizes = self._whole.sizes
        self.null = NullFit(regulariser, at_rest[0], self._whole.gradients(at_rest)[0], sizes[:-1], float(sizes[-1]))

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        cost = self._whole if fold is None else self._cost_of(self._data.training(fold))
        return cost.path(strengths, cost.regulariser.rest if start is None else start)

    def errors(self, fold: int, path: Matrix) -> Vector:
        if isinstance(self._data, FoldScatters):
            part, vectors = self._data.parts[fold], with_target(path)
            errors = (part.times(vectors) * vectors).sum(axis=1) / part.weight + np.square(vectors @ part.means)
            if (errors > CANCELLED * np.square(np.abs(vectors) @ part.spreads)).all():
                return np.asarray(errors)
        assert self._folds is not None
        return mean_losses(self._folds.held_out(self._rows, fold), Squared(), path)

    def solution(self, strength: float, start: Vector | None) -> Solution:
        cost, regulariser = self._whole, self._whole.regulariser.scaled(strength)
        if not isinstance(cost, RidgeCost):
            start = self.path(None, self.null.approach(strength), None)[-1] if start is None else start
            return by_descent(self._rows, cost, regulariser, start)
        if not cost.is_wide or self._method == "qr":
            return by_factor(self._rows, cost, regulariser, self._method)
        try:
            return by_spectrum(self._rows, cost, strength, self._method)
        except NotConverged:
            if self._method != "auto" or cost.width > WIDEST_FOR_QR:
                raise
        return by_factor(self._rows, cost, regulariser, "qr")  # It does not mind columns of unlike sizes.


def _is_better_held(rows: Rows, folds: Folds | None) -> bool:
    """Whether the rows take less room than their products would."""
    if rows.most_rows < WORTH_COUNTING * rows.width and rows.count < rows.width:
        return True
    products = 8 * FoldScatters.room(rows, folds)
    return products > current_run().limits.max_memory_bytes / 2 and products > 8 * 3 * CORES * rows.count * rows.width


class _HeldRows:
    def __init__(self, rows: Rows, folds: Folds | None) -> None:
        self._block = block = rows.whole("a penalised fit to more terms than rows")
        require_memory((2 + 2 * CORES) * len(block) * rows.width, "the folds of a fit to more terms than rows")
        self._folds, self._codes = folds, np.zeros(len(block), int) if folds is None else folds.of(block)
        self.weights = np.bincount(self._codes, block.w).astype(float)

    def training(self, fold: int | None) -> Deviations:
        used = self._codes >= 0 if fold is None or self._folds is None else self._folds.trains(fold, self._codes)
        return deviations_in([(self._block, np.flatnonzero(used))])
