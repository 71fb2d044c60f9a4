"""The route of every penalty on large categories but ridge under the squared loss or a likelihood."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...base.arrays import EPSILON, Indices, Mask, Matrix, Vector
from ...base.errors import Notice, listing
from ...losses.likelihood import Likelihood
from ..newton.minimise import ZERO_SCALE
from ..penalties.any_loss_route import MARGIN
from ..penalties.grid import NullFit
from ..penalties.ties import TIED
from ..regulariser import Regulariser
from ..solution import Solution
from .arrangement import Arrangement
from .degrees import hat_trace, is_invertible
from .newton import SparseFit
from .ridge import RidgeRoute
from .robust import Minimiser
from .within import Within

PATH_STEP = 1e-3  # In units: a step this short ends a fit on the path. It is still taken.


class LassoRoute(RidgeRoute):
    def _prepared(self, own: Arrangement) -> tuple[Minimiser, Regulariser]:
        """With the penalty per unit of strength, for the sum over these rows."""
        unit = self._regulariser_on(own).scaled(own.coded.block.weight)
        limits = Regulariser(*map(own.from_design, (unit.l1, unit.l2, unit.lower, unit.upper)))
        held = limits.penalised | limits.bounded
        if isinstance(self._loss, Likelihood) and ((~held).sum() > own.intercept or not np.ptp(own.coded.block.y)):
            self._fit(own, np.where(held, np.inf, 0.0))  # It refuses unpenalised terms that separate the rows.
        return Minimiser(own, self._loss, limits), limits

    @cached_property
    def _whole(self) -> tuple[Minimiser, Regulariser]:
        return self._prepared(self._all)

    @cached_property
    def _at_rest(self) -> SparseFit:
        shared, limits = self._whole
        return shared.minimum(limits.pinned(limits.penalised).scaled(0.0))

    @cached_property
    def null(self) -> NullFit:
        own, found, moments = self._all, self._at_rest, self.moments
        gradient = own.to_design(own.coded.transposed_times(found.scores)) * MARGIN / own.coded.block.weight
        sizes = np.hypot(moments.spreads, moments.means * (not self._plan.free_intercept))[:-1]
        scale = self._loss.unit(own.coded.block, found.eta)
        return NullFit(self.regulariser, own.to_design(found.coefficients), gradient, sizes, scale)

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        shared, limits = self._whole
        if fold is not None and self._folds is not None:
            training = self._all.coded.block.take(self._folds.trains(fold, self._fold_of))
            shared, limits = self._prepared(self._arrange(training))
        b, path = None if start is None else shared.own.from_design(start), []
        for strength in strengths:
            is_at_rest = fold is None and 0 < self.null.l1_top <= strength
            b = (self._at_rest if is_at_rest else shared.minimum(limits.scaled(strength), b, PATH_STEP)).coefficients
            path.append(shared.own.to_design(b))
        return np.array(path)

    def errors(self, fold: int, path: Matrix) -> Vector:
        """Huber's delta is that of the fit at rest, so that all the strengths are scored alike."""
        block, loss = self._all.coded.block.take(self._fold_of == fold), self._at_rest.loss or self._loss
        with np.errstate(all="ignore"):
            return np.array([loss.cost_in(block, block.linear(coefficients)) for coefficients in path])

    def solution(self, strength: float, start: Vector | None) -> Solution:
        (shared, unit), own = self._whole, self._all
        limits = unit.scaled(strength).pinned(shared.redundant)
        if start is not None and 0 < self.null.l1_top <= strength:  # At that strength, kinks allow other minima too.
            limits = limits.pinned(limits.penalised)
        found = shared.minimum(limits, None if start is None else own.from_design(start))
        free, warnings = limits.free(found.coefficients), []
        degrees = float(min(free.sum(), len(own.coded.block)))
        if limits.l2[free].any() and shared.kinks is None:
            block = own.coded.block
            weights = block.weighted((found.loss or self._loss).derivatives(block, found.eta)[1] + EPSILON)
            trace = hat_trace(Within(own.coded, weights, np.where(free, 2 * limits.l2, np.inf), 0 * weights))
            degrees, warnings = trace.value, trace.warnings
        elif self._plan.l1_share == 1 and free[limits.penalised].any() and is_invertible(own.coded):
            slopes = np.abs(own.coded.transposed_times(found.scores))
            tied = limits.movable & (found.coefficients == 0) & (np.abs(slopes - limits.l1) < TIED * limits.l1)
            if warnings := self._tie_notices(free | tied):
                degrees = float(free.sum() - len(self._aliased(free)))
        warnings += [ZERO_SCALE] * found.collapsed
        return replace(self._finish(own, found, degrees), root=None, warnings=warnings)

    def _aliased(self, among: Mask) -> Indices:
        coded = self._all.coded
        return Within(coded, coded.block.w, np.where(among, 0.0, np.inf), np.zeros(len(coded.block))).aliased

    def _tie_notices(self, tied: Mask) -> list[Notice]:
        """The minimum is not unique if the terms that are in the fit, or about to enter it, repeat each other."""
        aliased = self._aliased(tied)
        names = [self._plan.names[j] for j in self._all.columns[aliased].tolist() if self._plan.penalised[j]]
        detail = (
            f"These terms follow from others in the fit, so other coefficients fit equally well: {listing(names)}. "
            "elastic_net would share the effect."
        )
        return [Notice("redundant_terms", detail)] if names else []
