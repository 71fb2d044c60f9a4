"""Firth's logistic regression, as R's `logistf` gives it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, special

from ..base.arrays import Vector
from ..base.errors import InvalidRequest, Notice, Separation, listing
from ..data.rows import Rows
from ..design.design import Design
from ..losses.likelihood import Likelihood, is_binomial
from ..model.joint import Arranged
from ..model.metrics import Metrics
from ..model.tables import Estimate
from ..optimize.joint.constrained import Constrained
from ..optimize.joint.firth import FirthLikelihood
from ..optimize.joint.likelihood import CoefficientLayout, JointLikelihood
from ..optimize.newton.chords import Chords
from ..optimize.solution import ESTIMABLE, Solution
from .any_loss import solve_any_loss
from .estimator import USUAL_FIELDS
from .fit import Deviance, Fit
from .goodness import fit_metrics
from .joint import Joint, JointSolution, maximum_of
from .problem import Problem


class Firth(Joint):
    """Every test compares penalised likelihoods, with the penalty of the full design (Heinze and Schemper, 2002)."""

    noun = "Firth's penalty"
    fields = USUAL_FIELDS | {"interval_method", "penalty", "diagnostics"}
    interval_method = "profile"
    takes_joint_loss = False

    def check(self) -> None:
        loss = self.spec.loss
        if not (is_binomial(loss) and loss.is_canonical and loss.kind != "quasibinomial"):
            detail = (
                'Firth\'s penalty is for the "logistic" or "binomial" loss with the logit link. Otherwise use "ridge".'
            )
            raise InvalidRequest(detail, field="penalty")
        super().check()

    def form(self, design: Design) -> Arranged:
        return Arranged(design, CoefficientLayout(), design.names)

    def likelihood(self, problem: Problem, rows: Rows) -> JointLikelihood:
        assert isinstance(self.spec.loss, Likelihood)
        return FirthLikelihood(rows, self.spec.loss, problem.rows.mass)

    def maximised(self, problem: Problem, start: Vector | None = None) -> Solution:
        problem.rows.collect(self.spec.loss.check)
        solution = super().maximised(problem, start)
        assert isinstance(solution, JointSolution)
        found, rows = solution.maximum, problem.rows
        likelihood = found.objective.likelihood
        assert isinstance(likelihood, FirthLikelihood)
        # The penalty was taken in the search's coordinates, and under weights of mean 1.
        volume = np.linalg.slogdet(found.basis[found.moving])[1] - len(found.moving) * math.log(rows.mass) / 2
        root = found.root_of(likelihood.augmented_information(found.descent.point))
        return replace(solution, root=root, objective=solution.objective + volume / rows.mass / rows.count)

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        """The others span what they can without these columns, redundant ones included."""
        found, mass, width = maximum_of(fit), fit.problem.rows.mass, fit.problem.rows.width
        if not len(columns):
            return Deviance(2 * mass * found.descent.cost, len(found.moving))
        spans = np.eye(width)[found.moving]
        if (redundancy := fit.solution.redundancy) is not None:
            spans[:, redundancy.columns] = redundancy.combinations
        others = np.delete(spans, list(columns), axis=1)
        contrasts = linalg.null_space(others.T, ESTIMABLE).T if others.size else np.eye(len(spans))
        if not len(contrasts):
            return Deviance(2 * mass * found.descent.cost, len(spans))
        start = found.objective.likelihood.start() if others.shape[1] < 2 else None
        cost = Constrained(found, contrasts @ found.basis[found.moving], start).cost(np.zeros(len(contrasts)))
        return Deviance(2 * mass * cost, len(spans) - len(contrasts))

    def metrics(self, fit: Fit) -> Metrics:
        """The likelihood ratio is the penalised one. The other metrics are of the likelihood alone."""
        rows = fit.problem.rows
        full, null = (self.deviance_without(fit, range(rows.intercept, end)) for end in (0, rows.width))
        assert full is not None and null is not None
        statistic = max(null.value - full.value, 0.0) if full.rank > null.rank else math.nan
        p_value = float(special.chdtrc(full.rank - null.rank, statistic))
        return fit_metrics(fit) | {"lr_statistic": statistic, "lr_p_value": p_value}

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        # A sandwich has a resolution, and so has the bootstrap.
        is_classical = fit.model.uncertainty is None or fit.model.uncertainty.resolution is None
        if is_classical and self.spec.interval_method != "wald":
            coefficients = [self._by_ratio(fit, j, row) for j, row in enumerate(coefficients)]
        return coefficients, {"penalty": {"kind": "firth"}}, [] if is_classical else self._separation(fit)

    def _by_ratio(self, fit: Fit, j: int, row: Estimate) -> Estimate:
        """The test that goes with a profile interval: the signed root of the likelihood ratio."""
        if math.isnan(row.estimate) or (profile := self.profile(fit, j)) is None:
            return row
        at_zero = profile.near(0.0) if isinstance(profile, Chords) else profile(0.0)
        rise = max(at_zero - 2 * fit.problem.rows.mass * maximum_of(fit).descent.cost, 0.0)
        return row._replace(statistic=math.copysign(rise**0.5, row.estimate), p_value=float(special.chdtrc(1, rise)))

    def _separation(self, fit: Fit) -> list[Notice]:
        try:
            solve_any_loss(fit.problem, fit.loss, {}, self.spec.seed)
        except Separation as error:
            detail = (
                f"The classes are separated by {listing(error.facts['terms'])}. Robust and bootstrap standard errors "
                'are far too small for such terms, as their rows never err. Use std_errors "classical".'
            )
            return [Notice("separation", detail)]
        return []
