"""What multinomial, ordinal, Cox and Firth fits share: the maximum, its tests and profiles, and the penalties."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from ..base.arrays import Matrix, Vector
from ..base.errors import NotConverged, Notice, listing
from ..base.run import require_within
from ..data.folds import Folds
from ..data.rows import Rows
from ..design.design import Design
from ..linalg.triangles import cholesky_pair
from ..model.joint import Arranged
from ..model.metrics import Metrics, information_criteria, ratio
from ..model.tables import Estimate
from ..model.uncertainty import Uncertainty
from ..optimize.dependencies import conditioning_notices
from ..optimize.joint.constrained import Constrained
from ..optimize.joint.likelihood import JointLikelihood
from ..optimize.joint.maximise import JointModel, Maximum, maximise
from ..optimize.joint.route import JointRoute
from ..optimize.newton.chords import Chords
from ..optimize.penalties.plan import Plan
from ..optimize.penalties.selection import Route
from ..optimize.solution import Solution, Tuning
from .estimator import USUAL_FIELDS, Estimator
from .fit import Deviance, Fit
from .penalised import Penalised, penalty_sections
from .problem import Problem


@dataclass(frozen=True, kw_only=True)
class JointSolution(Solution):
    maximum: Maximum

    @cached_property
    def own_root(self) -> Matrix | None:
        """That of the inverse Hessian, in the search's coordinates."""
        assert self.maximum.descent.hessian is not None
        return None if (pair := cholesky_pair(self.maximum.descent.hessian)) is None else pair[1]


class Joint(Estimator):
    """A subclass gives the `form` of its coefficients and its `likelihood`."""

    fields = USUAL_FIELDS - {"residuals"} | {"interval_method", "penalty", "path"}
    takes_joint_loss = True

    @abstractmethod
    def form(self, design: Design) -> Arranged: ...

    @abstractmethod
    def likelihood(self, problem: Problem, rows: Rows) -> JointLikelihood:
        """On the problem's rows or some of them, in any coordinates."""

    @property
    def weights_as_given(self) -> bool:
        return True

    @property
    def is_tuned(self) -> bool:
        """Whether there is a ridge or lasso penalty."""
        return self.spec.penalty is not None and self.spec.penalty.kind != "firth"

    def check(self) -> None:
        super().check()
        if self.is_tuned:
            Tuner(self.spec, self).check()

    def joint_model(self, problem: Problem) -> JointModel:
        form = self.form(problem.design)
        require_within("max_terms", len(form.names), "The number of coefficients, over all the classes,")
        terms, loss = problem.design.names, self.spec.loss
        return JointModel(lambda rows: self.likelihood(problem, rows), form.arrangement, loss, terms, form.names)

    def penalised_model(self, problem: Problem) -> JointModel:
        """It may have further coefficients in front, which `unpenalised` takes out."""
        return self.joint_model(problem)

    def unpenalised(self, problem: Problem, coefficients: Vector) -> Vector:
        """From the coefficients of the `penalised_model`, on the last axis, to those of the form."""
        return coefficients

    def own_columns(self, design: Design) -> list[int]:
        """Columns that the estimator added to the design itself, and that it expects to have no estimate."""
        return []

    def solve(self, problem: Problem) -> Solution:
        return Tuner(self.spec, self).solve(problem) if self.is_tuned else self.maximised(problem)

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        if fit.solution.tuning is None:
            return self.maximised(fit.problem.on(rows), fit.solution.coefficients)
        assert self.spec.penalty is not None
        penalty = self.spec.penalty.at(fit.solution.tuning.lambda_)
        return replace(self, spec=replace(self.spec, penalty=penalty, include=())).solve(fit.problem.on(rows))

    def maximised(self, problem: Problem, start: Vector | None = None) -> Solution:
        problem.require_enough_rows()
        model, rows, design = self.joint_model(problem), problem.rows, problem.design
        try:
            found = maximise(model, rows, start=start)
            assert found.descent.hessian is not None
            if (root := found.root_of(found.descent.hessian)) is None:
                raise NotConverged(
                    f"The {model.loss.kind} likelihood is flat where its search ended, as when the terms all but "
                    "predict the outcomes. Remove some terms, merge rare levels, or add a ridge penalty.",
                    last_iterate=dict(zip(model.names, found.coefficients.tolist(), strict=True)),
                )
        except NotConverged as error:
            if len(working := np.array(list(error.facts["last_iterate"].values()))):
                reported = self.form(design).reported(working).tolist()
                error.facts["last_iterate"] = dict(zip(model.names, reported, strict=True))
            raise
        end, factor, notices, redundancy = found.descent, found.factor, [], None
        assert factor is not None
        if is_whole := len(factor.root) == rows.width:
            notices, redundancy = conditioning_notices(factor, design.names, design.spans), factor.redundancy
        elif len(places := np.setdiff1d(np.arange(rows.width), [*found.moving, *self.own_columns(design)])):
            idle = listing(design.names[j] for j in places)
            detail = f"These terms follow from earlier ones, or are the same in all rows at risk together: {idle}."
            notices = [Notice("redundant_terms", f"{detail} Their estimates are null.")]
        return JointSolution(
            found.coefficients,
            model.loss,
            "newton",
            end.iterations,
            end.cost / rows.count,
            end.optimality,
            len(end.point),
            root,
            unestimated=np.flatnonzero(~np.isin(model.arrangement.columns(rows.width), found.moving)).tolist(),
            redundancy=redundancy,
            spreads=factor.spreads(rows) if is_whole else None,
            facts={"rank": len(end.point), "condition_number": factor.condition},
            warnings=notices,
            maximum=found,
        )

    def classical(self, fit: Fit) -> Uncertainty | None:
        return Uncertainty(fit.root, math.inf) if fit.has_theory else None

    def places(self, fit: Fit, columns: Sequence[int]) -> list[int]:
        return self.form(fit.problem.design).places(columns)

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        found, rows = maximum_of(fit), fit.problem.rows
        if columns:
            found = maximise(self.joint_model(fit.problem), rows, without=columns)
        return Deviance(2 * rows.mass * found.descent.cost, len(found.descent.point))

    def profile(self, fit: Fit, j: int) -> Callable[[float], float] | None:
        found, mass = maximum_of(fit), fit.problem.rows.mass
        contrast = fit.model.form.reported(found.basis)[j]

        def refits() -> Callable[[float], float]:
            held = Constrained(found, contrast[None])
            return cache(lambda value: 2 * mass * held.cost(np.array([value])))

        assert isinstance(fit.solution, JointSolution)
        if (root := fit.solution.own_root) is None:
            return refits()
        local = partial(found.objective.likelihood.local, curved=False)
        return Chords(refits, local, found.descent.point, found.descent.cost, root, contrast, 2 * mass)

    def likelihood_metrics(self, fit: Fit, metrics: Metrics, null: Deviance, observations: float) -> Metrics:
        """`metrics` with those that follow from their deviance. `observations` is the n of the BIC."""
        deviance, rank = metrics["deviance"], fit.solution.rank
        statistic = max(null.value - deviance, 0.0) if rank > null.rank and not self.is_tuned else math.nan
        return metrics | {
            "df_residual": fit.df_residual,
            **information_criteria(-deviance / 2, rank, observations),
            "null_deviance": null.value,
            "pseudo_r2": 1 - ratio(deviance, null.value),
            "lr_statistic": statistic,
            "lr_p_value": float(special.chdtrc(rank - null.rank, statistic)),
        }

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        if (tuning := fit.solution.tuning) is None or self.spec.penalty is None:
            return coefficients, {}, []
        sections = penalty_sections(fit, self.spec.penalty)
        if tuning.path is not None and "path" in sections["penalty"]:
            slopes = self.places(fit, range(fit.problem.rows.intercept, fit.problem.rows.width))
            sections["penalty"]["path"]["nonzero"] = np.count_nonzero(tuning.path[:, slopes], axis=1)
        return coefficients, sections, []


def maximum_of(fit: Fit) -> Maximum:
    assert isinstance(fit.solution, JointSolution)
    return fit.solution.maximum


@dataclass(frozen=True)
class Tuner(Penalised):
    """The choice of λ, as for any loss, on the route of a joint likelihood."""

    fields = Penalised.fields | {"times"}
    takes_joint_loss = True

    joint: Joint

    def route(self, problem: Problem, plan: Plan, folds: Folds | None) -> Route:
        model = self.joint.penalised_model(problem)
        further = len(model.names) - len(self.joint.form(problem.design).names)
        return JointRoute(problem.rows, plan, folds, model, anchored=further > 0)

    def _at(self, tuning: Tuning, problem: Problem, plan: Plan, route: Route | None, start: Vector | None) -> Solution:
        joint = self.joint
        tuning = tuning if tuning.path is None else replace(tuning, path=joint.unpenalised(problem, tuning.path))
        if route is None or tuning.lambda_ == 0:
            return replace(joint.maximised(problem), tuning=tuning, root=None)
        found = super()._at(tuning, problem, plan, route, start)
        unestimated = joint.form(problem.design).places(found.unestimated)
        return replace(found, coefficients=joint.unpenalised(problem, found.coefficients), unestimated=unestimated)
