"""Penalised fits under any loss, by the methods that minimise it without a penalty."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.errors import InvalidRequest
from ...data.block import Block
from ...data.folds import Folds
from ...data.narrowing import on_columns
from ...data.rows import Rows
from ...data.sampling import sample_of
from ...linalg.products import WIDEST_FOR_KERNEL
from ...losses.loss import Loss
from ..newton.minimise import minimise, slopes_at
from ..newton.pilot import SAMPLED_ROWS, shape_on
from ..regulariser import Regulariser
from ..solution import Solution
from .grid import NullFit
from .moments import deviations_of, moments_of, scatter_of
from .newton_path import newton_path
from .paths import mean_gradients, mean_losses
from .plan import Plan
from .ridge import effective_degrees
from .rotation import Rotation
from .screening import screened_path
from .squared_cost import SquaredCost
from .ties import tie_notices

MOST_DOUBLINGS = 20
MARGIN = 1 + 1e-8  # Keeps the strongest penalty clear of the point at which the first term enters.
NEARLY_ACTIVE = 0.99  # A gradient that is this share of its L1 term may pass it in the final steps.
LEAST_CURVATURE = 1e-200  # Weights must be positive.


class AnyLossRoute:
    def __init__(self, rows: Rows, plan: Plan, folds: Folds | None, method: str, loss: Loss, seed: int) -> None:
        self._rows, self._plan, self._folds = rows, plan, folds
        self._loss, self._seed = loss, seed
        self.moments = moments_of(self._rows)
        self._regulariser = regulariser = plan.regulariser(self.moments)
        at_rest, sample = self._at_rest(self._rows, regulariser), sample_of(self._rows, SAMPLED_ROWS)
        unit = at_rest.loss.unit(sample, sample.linear(at_rest.coefficients))
        self._smooth = _is_smooth(at_rest.loss, sample, self._rows)
        if method == "coordinate_descent" and not self._smooth:
            detail = f'Coordinate descent needs a smooth, convex loss, unlike this {self._loss.kind} one. Use "auto".'
            raise InvalidRequest(detail, field="method")
        self._scoring, self._is_ridge = at_rest.loss, plan.is_ridge
        is_wide = self._rows.width > min(WIDEST_FOR_KERNEL, self._rows.count)
        self._is_screened = plan.l1_share > 0 and self._smooth and is_wide
        gradient = slopes_at(self._rows, at_rest.loss, at_rest.coefficients) * MARGIN / self._rows.count
        sizes = plan.sizes(self.moments)[:-1]
        self.null = self._checked(NullFit(regulariser, at_rest.coefficients, gradient, sizes, unit))
        self.weights = np.ones(1) if folds is None else self._rows.reduce(partial(_fold_weights, folds))

    def _at_rest(self, rows: Rows, regulariser: Regulariser) -> Solution:
        regulariser = regulariser.pinned(regulariser.penalised).scaled(0.0)
        columns = np.flatnonzero(regulariser.movable | (regulariser.rest != 0))
        return self._minimum(rows, regulariser, columns=columns if len(columns) else np.zeros(1, int))

    def _checked(self, null: NullFit) -> NullFit:
        """At a kink the gradient is one of many, and may understate the strength that keeps every term at rest."""
        for _ in range(MOST_DOUBLINGS if null.l1_top and not self._smooth and self._folds is not None else 0):
            found = self._minimum(self._rows, null.regulariser.scaled(null.l1_top), null.coefficients).coefficients
            if (found == null.coefficients)[null.regulariser.penalised].all():
                break
            null = replace(null, gradient=null.gradient * 2)
        return null

    def _minimum(
        self, rows: Rows, regulariser: Regulariser, start: Vector | None = None, columns: Indices | None = None
    ) -> Solution:
        """For `regulariser` at its strength, with all but `columns` at 0."""
        columns = np.arange(rows.width) if columns is None else columns
        own = regulariser.on(columns).scaled(rows.count)
        names, first = [self._plan.names[j] for j in columns], None if start is None else own.clipped(start[columns])
        found = minimise(on_columns(rows, columns), self._loss, names, own, first, self._seed)
        coefficients = np.zeros(rows.width)
        coefficients[columns] = found.coefficients
        return replace(found, coefficients=coefficients)

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        rows, regulariser = self._rows, self._regulariser
        if fold is not None and self._folds is not None:
            rows = self._folds.training(rows, fold)
            regulariser = self._plan.regulariser(moments_of(rows))
        if start is None and fold is not None and not self._smooth:
            # The start may decide which minimum is found, and the fit to all rows has seen the held-out ones.
            start = self._at_rest(rows, regulariser).coefficients
        start = regulariser.clipped(self.null.coefficients if start is None else start)
        if rotation := self._rotation(rows, regulariser):
            return rotation.back(self._follow(rotation.rows, rotation.regulariser, strengths, rotation.forth(start)))
        if not self._is_screened:
            return self._follow(rows, regulariser, strengths, start)

        def on_working_set(columns: Indices, batch: Vector, origin: Vector) -> Matrix:
            return self._follow(on_columns(rows, columns), regulariser.on(columns), batch, origin)

        return screened_path(regulariser, strengths, start, on_working_set, partial(mean_gradients, rows, self._loss))

    def _rotation(self, rows: Rows, regulariser: Regulariser) -> Rotation | None:
        return Rotation(rows, regulariser) if self._is_ridge and rows.count < regulariser.penalised.sum() else None

    def _follow(self, rows: Rows, regulariser: Regulariser, strengths: Vector, start: Vector) -> Matrix:
        def safeguarded(strength: float, origin: Vector) -> Vector:
            return self._minimum(rows, regulariser.scaled(strength), origin).coefficients

        if self._smooth:
            return newton_path(rows, self._loss, regulariser, strengths, start, safeguarded)
        return np.array([start := safeguarded(strength, start) for strength in strengths])

    def errors(self, fold: int, path: Matrix) -> Vector:
        assert self._folds is not None
        return mean_losses(self._folds.held_out(self._rows, fold), self._scoring, path)

    def solution(self, strength: float, start: Vector | None) -> Solution:
        rows, regulariser = self._rows, self._regulariser.scaled(strength)
        if rotation := self._rotation(rows, self._regulariser):
            start = start if start is None else rotation.forth(start)
            found = self._best(rotation.rows, rotation.regulariser.scaled(strength), start)
            found = replace(found, coefficients=rotation.back(found.coefficients[None])[0])
        elif self._is_screened:
            start = self.path(None, self.null.approach(strength), None)[-1] if start is None else start
            slopes = np.abs(mean_gradients(rows, self._loss, start[None])[0])
            columns = np.flatnonzero((start != 0) | (slopes >= NEARLY_ACTIVE * regulariser.l1))
            found = self._minimum(rows, regulariser, start, columns)
        else:
            found = self._best(rows, regulariser, start)
        warnings = list(found.warnings)
        if self._plan.l1_share == 1:
            gradient = slopes_at(rows, found.loss, found.coefficients) / rows.count
            warnings += tie_notices(rows, self._plan, regulariser, found.coefficients, gradient)
        parts = found.coefficients, found.loss, found.method, found.iterations, found.objective, found.optimality
        facts = {} if found.proven else {"optimum": "best_found"}
        return Solution(*parts, self._degrees(found, regulariser), facts=facts, warnings=warnings)

    def _best(self, rows: Rows, regulariser: Regulariser, start: Vector | None) -> Solution:
        """A warm start finds only the nearest minimum, so a cost that may have several is searched as well."""
        found = self._minimum(rows, regulariser, start)
        if found.proven or start is None:
            return found
        return min(found, self._minimum(rows, regulariser), key=lambda minimum: minimum.objective)

    def _degrees(self, found: Solution, regulariser: Regulariser) -> float:
        """Those of the weighted least squares that matches the loss's curvature; without one, the free count."""
        free, loss, at = regulariser.free(found.coefficients), found.loss, found.coefficients
        if not (self._smooth and regulariser.l2[free].any()):
            return float(min(free.sum(), self._rows.count))

        def curved(block: Block) -> Block:
            halves = block.weighted(loss.derivatives(block, block.linear(at))[1]) / 2
            return replace(block, w=np.maximum(halves, LEAST_CURVATURE))

        rows = self._rows.transformed(curved)
        moments = deviations_of(rows.whole()) if rows.count < rows.width else scatter_of(rows)
        cost = SquaredCost(moments, self._plan)
        regulariser = self._plan.without_intercept(regulariser.scaled(rows.count / moments.weight))
        return effective_degrees(cost, regulariser, at) + self._plan.free_intercept


def _is_smooth(loss: Loss, sample: Block, rows: Rows) -> bool:
    if not loss.per_row:
        return False
    shape = shape_on(loss, sample, rows)
    return shape.convex and not (shape.straight or shape.rough) and loss.kinks(sample) is None


def _fold_weights(folds: Folds, block: Block) -> Vector:
    return np.bincount(folds.of(block), block.w, len(folds)).astype(float)[: len(folds)]
