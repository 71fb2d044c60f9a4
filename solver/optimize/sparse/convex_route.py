"""The route of every penalty on large categories but ridge under the squared loss or a likelihood."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.errors import NotConverged, Notice, listing
from ...losses.likelihood import Likelihood
from ...losses.squared import Squared
from ..newton.minimise import ZERO_SCALE
from ..penalties.any_loss_route import MARGIN
from ..penalties.ties import TIED
from ..regulariser import Regulariser
from ..solution import Solution
from .arrangement import Arrangement
from .convex import Minimiser
from .degrees import hat_trace, is_invertible
from .newton import SparseFit
from .route import CodedRoute
from .sums import Sums
from .within import Within

PATH_STEP = 1e-3  # In units: a step this short ends a fit on the path. It is still taken.


class ConvexRoute(CodedRoute):
    def _limits(self, own: Arrangement) -> Regulariser:
        """The penalty per unit of strength, for the sum over these rows."""
        unit = self._regulariser_on(own).scaled(own.coded.block.weight)
        return Regulariser(*map(own.from_design, (unit.l1, unit.l2, unit.lower, unit.upper)))

    def _minimiser(self, own: Arrangement) -> Minimiser:
        limits = self._limits(own)
        held = limits.penalised | limits.bounded
        if isinstance(self._loss, Likelihood) and ((~held).sum() > own.intercept or not np.ptp(own.coded.block.y)):
            self._fit(own, np.where(held, np.inf, 0.0))  # It refuses unpenalised terms that separate the rows.
        return Minimiser(own, self._loss, limits)

    @cached_property
    def _whole(self) -> Minimiser:
        return self._minimiser(self._all)

    @cached_property
    def _at_rest(self) -> SparseFit:
        limits = self._limits(self._all)
        return self._whole.minimum(limits.pinned(limits.penalised).scaled(0.0))

    def _is_at_rest(self, strength: float) -> bool:
        """At the least strength that keeps every term at rest, kinks allow other minima too."""
        return 0 < self.null.l1_top <= strength * MARGIN

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        own, path = self._training(fold), []
        limits, b = self._limits(own), None if start is None else own.from_design(start)
        if isinstance(self._loss, Squared) and not (limits.bounded & limits.movable).any() and not limits.rest.any():
            first = limits.clipped(self._at_rest.coefficients if b is None else b)
            path = list(Sums(own.coded, own.constant).lasso_path(limits, strengths * MARGIN, first))
        if len(path) < len(strengths):
            shared = self._whole if fold is None else self._minimiser(own)
        for strength in strengths[len(path) :]:
            if fold is None and self._is_at_rest(strength):
                path.append(self._at_rest.coefficients)
            else:
                path.append(shared.minimum(limits.scaled(strength), path[-1] if path else b, PATH_STEP).coefficients)
        return own.to_design(np.array(path).T).T

    def solution(self, strength: float, start: Vector | None) -> Solution:
        shared, own = self._whole, self._all
        limits = self._limits(own).scaled(strength)
        if start is not None and self._is_at_rest(strength):
            limits = limits.pinned(limits.penalised)
        found = shared.minimum(limits, None if start is None else own.from_design(start))
        free, warnings = limits.free(found.coefficients), []
        degrees = float(min(free.sum(), len(own.coded.block)))
        if limits.l2[free].any() and shared.kinks is None:
            trace = hat_trace(self._curved(found, np.where(free, 2 * limits.l2, np.inf)))
            degrees, warnings = trace.value, trace.warnings
        elif self._plan.l1_share == 1 and free[limits.penalised].any() and is_invertible(own.coded):
            slopes = np.abs(own.coded.transposed_times(found.scores)) * (1 + isinstance(self._loss, Squared))
            tied = limits.movable & (found.coefficients == 0) & (np.abs(slopes - limits.l1) < TIED * limits.l1)
            if warnings := self._tie_notices(free | tied):
                degrees = float(free.sum() - len(self._aliased(free)))
        warnings += [ZERO_SCALE] * found.collapsed
        return replace(self._finish(own, found, degrees), root=None, warnings=warnings)

    def _aliased(self, among: Mask) -> Indices:
        coded = self._all.coded
        try:
            return Within(coded, coded.block.w, np.where(among, 0.0, np.inf), np.zeros(len(coded.block))).aliased
        except NotConverged:  # They only nearly repeat each other, as a level's slope on a timestamp does its mean.
            return np.zeros(0, int)

    def _tie_notices(self, tied: Mask) -> list[Notice]:
        """The minimum is not unique if the terms that are in the fit, or about to enter it, repeat each other."""
        aliased = self._aliased(tied)
        names = [self._plan.names[j] for j in self._all.columns[aliased].tolist() if self._plan.penalised[j]]
        detail = (
            f"These terms follow from others in the fit, so other coefficients fit equally well: {listing(names)}. "
            "elastic_net would share the effect."
        )
        return [Notice("redundant_terms", detail)] if names else []
