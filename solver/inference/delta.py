"""The delta method: every question about a fit is a function of the coefficients, with its gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..base.errors import Notice, listing
from ..design.form import Linear
from ..estimators.fit import Fit
from ..model.joint import Arranged
from ..model.tables import Estimate, JointTest, estimates_of
from .coefficients import cluster_effects, estimate_columns
from .wald import wald_test

# A function is estimable if its gradient is this near to a right angle with every direction that changes no fit.
ESTIMABLE = 1e-7
UNSEEN = 0.1  # A test is withheld if clustered errors are blind to more than this share of its variance.
CHUNK = 256  # Columns of the identity matrix that are held at once.


class Functions(NamedTuple):
    """Values at the estimates, each with a row of `gradients` by the working coefficients."""

    names: Sequence[str]
    values: Vector
    gradients: Matrix

    @classmethod
    def stacked(cls, parts: Sequence["Functions"]) -> "Functions":
        names = [name for part in parts for name in part.names]
        return cls(
            names, np.concatenate([part.values for part in parts]), np.vstack([part.gradients for part in parts])
        )


@dataclass
class Delta:
    """Answers questions about one fit, and gathers the `warnings` that they raise."""

    fit: Fit
    warnings: list[Notice] = field(default_factory=list)

    def working(self, places: Sequence[int]) -> Matrix:
        """The gradients of the reported coefficients at `places`."""
        form, count = self.fit.model.form, len(self.fit.solution.coefficients)
        if type(form) is Linear:  # An `Arranged` form has a map of its own.
            return form.gradients(places)
        chunks = (np.eye(count, min(CHUNK, count - start), -start) for start in range(0, count, CHUNK))
        return np.hstack([form.reported(chunk)[list(places)] for chunk in chunks])

    def estimates(self, functions: Functions, deviations: Matrix | None = None) -> list[Estimate]:
        """`deviations` are the values in each resample less the fit's own, where the gradients cannot give them."""
        return estimates_of(functions.names, self.columns(functions, deviations)[0])

    def columns(self, functions: Functions, deviations: Matrix | None = None) -> tuple[Matrix, Vector | float]:
        """The numbers of `estimates`, with their degrees of freedom."""
        fit, uncertainty, gradients = self.fit, self.fit.model.uncertainty, np.nan_to_num(functions.gradients)
        errors = np.full(len(gradients), math.nan)
        if uncertainty is not None:
            errors = np.where(self._has_errors(functions), uncertainty.errors(gradients), np.nan)
            if deviations is None and uncertainty.draws is not None:
                deviations = gradients @ uncertainty.draws
        dfs = math.inf if uncertainty is None else uncertainty.dfs(gradients)
        columns = estimate_columns(fit, functions.values, errors, dfs, deviations)
        columns[2:, self._rests_on_clusters(gradients)] = math.nan
        columns[:, ~self._estimable(functions)] = math.nan
        return columns, dfs

    def test(self, term: str, values: Vector, gradients: Matrix) -> JointTest:
        """That all the `values` are 0."""
        functions, uncertainty = Functions([term] * len(values), values, gradients), self.fit.model.uncertainty
        usable = self._estimable(functions).all() and self._has_errors(functions).all() and not self.fit.is_perfect
        if uncertainty is None or not usable or self._rests_on_clusters(gradients).any():
            return JointTest(term, math.nan, len(values), math.nan, math.nan)
        test = wald_test(term, values, gradients, uncertainty)
        if math.isnan(test.statistic) and len(values):
            detail = (
                f"The test of {listing([term])} is null: some part of it has no variance, as with too few clusters."
            )
            self.warnings.append(Notice("no_sampling_variation", detail))
        return test

    def _rests_on_clusters(self, gradients: Matrix) -> Mask:
        """Whether much of each function's classical variance comes from the clusters' own means."""
        if not (own := cluster_effects(self.fit)):
            return np.zeros(len(gradients), bool)
        if not self.fit.model.is_plain:  # Its root may leave out the levels' part.
            return np.asarray(gradients[:, own].any(axis=1))
        whole, within = (gradients @ self.fit.root).T, np.delete(self.fit.root, own, axis=0).T
        between = whole - within @ np.linalg.lstsq(within, whole)[0]
        return np.asarray(np.square(between).sum(axis=0) > UNSEEN * np.square(whole).sum(axis=0))

    def _has_errors(self, functions: Functions) -> Mask:
        """Not where a gradient is undefined, or leans on a coefficient that has no standard error of its own."""
        held = functions.gradients[:, list(self.fit.solution.fixed)]
        found = np.isfinite(functions.gradients).all(axis=1) & ~held.any(axis=1)
        if self.fit.model.uncertainty is not None and not found.all():
            names = listing(dict.fromkeys(np.array(functions.names)[~found].tolist()))
            detail = (
                f"There is no standard error for {names}: it rests on a coefficient that has none, or has no slope."
            )
            self.warnings.append(Notice("not_estimable", detail))
        return np.asarray(found)

    def _estimable(self, functions: Functions) -> Mask:
        """Whether each function would be the same whichever redundant term had been left out."""
        gradients = np.nan_to_num(functions.gradients)
        directions, sizes = self._on_levels(every=False) or self.null_space
        lengths = np.outer(np.linalg.norm(gradients / sizes, axis=1), np.linalg.norm(directions.T * sizes, axis=1))
        found = ~(np.abs(gradients @ directions) > ESTIMABLE * lengths).any(axis=1)
        if not found.all():
            names = listing(dict.fromkeys(np.array(functions.names)[~found].tolist()))
            detail = f"The data cannot estimate {names}, which rests on a redundant term or an empty cell. It is null."
            self.warnings.append(Notice("not_estimable", detail))
        return np.asarray(found)

    def _on_levels(self, every: bool) -> tuple[Matrix, Vector] | None:
        if not (self.fit.solution.on_codes and self.fit.solution.unestimated):
            return None
        from ..estimators.level_fits import idle_directions

        return idle_directions(self.fit, every)

    @cached_property
    def null_space(self) -> tuple[Matrix, Vector]:
        """A column for each way in which the coefficients can move and change no fitted value, and their scales."""
        if (found := self._on_levels(every=True)) is not None:
            return found
        solution, rows = self.fit.solution, self.fit.problem.rows
        count, redundancy = len(solution.coefficients), solution.redundancy
        arrangement = form.arrangement if isinstance(form := self.fit.model.form, Arranged) else None
        if redundancy is None or (rows.width != count and arrangement is None):
            directions = np.zeros((count, len(solution.unestimated)))
            directions[list(solution.unestimated), np.arange(len(solution.unestimated))] = 1.0
            return directions, np.ones(count)
        directions = np.zeros((rows.width, len(redundancy.columns)))
        directions[np.delete(np.arange(rows.width), redundancy.columns)] = -redundancy.combinations
        directions[redundancy.columns, np.arange(len(redundancy.columns))] = 1.0
        sizes = rows.scales()
        if arrangement is not None:
            directions, sizes = arrangement.lifted(directions), sizes[arrangement.columns(rows.width)]
        return directions, sizes
