"""A curve whose groups have some parameters in common: one joint fit, which each group then reports its part of."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..analysis.extras import extras
from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import TooFewRows
from ..data.rows import Rows, add, no_rows
from ..data.table import Source, Table, spell
from ..estimators.curve import CurveFit
from ..estimators.estimator import QUESTION_FIELDS, Estimator
from ..estimators.fit import Fit
from ..estimators.problem import Problem
from ..estimators.request import Bounds
from ..estimators.spec import FitSpec
from ..estimators.theta import estimating_theta
from ..inference.questions import answers
from ..losses.loss import Loss
from ..model.model import Model
from ..model.result import FitResult
from ..model.uncertainty import Uncertainty
from ..optimize.curves.joint import JointCurve, JointProblem, descend_jointly
from ..optimize.curves.joint_search import JointFit, JointSearch
from ..optimize.solution import Solution
from .keys import Membership, rows_by_group


@dataclass(frozen=True)
class _SharedCurveModel(Model):
    """Serves inference only. What is saved is a plain model for each group."""

    joint: JointCurve = field(kw_only=True)

    @cached_property
    def form(self) -> JointCurve:
        return self.joint


class _GroupsProblem(Problem):
    def bounds(self, given: Bounds) -> tuple[Vector, Vector]:
        """A parameter's bounds hold in every group."""
        form = self.form
        assert isinstance(form, JointCurve)
        lower, upper = Problem.bounds(replace(self, form=form.curve), given)
        return form.spread(lower), form.spread(upper)


@dataclass(frozen=True)
class _SharedCurveFit(CurveFit):
    """All groups' parameters as the coefficients of one model, so that every kind of standard error serves them."""

    fields = CurveFit.fields - {"diagnostics"}

    pooled: Problem
    found: JointFit

    def pose(self, source: Source) -> Problem:
        form = self.found.form
        rows = self.pooled.rows.subset(lambda block: form.codes[block.index] >= 0)
        whole = self.pooled
        return _GroupsProblem(source, whole.reading, whole.design, form, rows, whole.rows, whole.offered)

    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        solution = self._descend(problem, self.spec.loss, self.found.solution.coefficients)
        iterations = solution.iterations + self.found.solution.iterations
        return replace(solution, iterations=iterations, warnings=[*solution.warnings, *self.found.notices])

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        loss = fit.loss if self.spec.loss.needs_theta else self.spec.loss
        return self._descend(fit.problem.on(rows), loss, fit.solution.coefficients)

    def _descend(self, problem: Problem, loss: Loss, start: Vector) -> Solution:
        posed = JointProblem(self.found.form, problem.rows.whole(), loss, *problem.bounds(self.spec.bounds))
        solution = descend_jointly(posed, start)
        if _undetermined(solution, posed) > _undetermined(self.found.solution, posed):
            # Those parameters would keep their values from all the rows, so a fold or resample would look too good.
            raise TooFewRows("These rows leave some group too few to determine its own parameters.", field="by")
        return solution

    def model(self, problem: Problem, solution: Solution) -> Model:
        return _SharedCurveModel(**self.common_fields(problem, solution), joint=self.found.form)

    def profile(self, fit: Fit, j: int) -> None:
        return None


class SharedFit:
    """`result` is the joint fit, whose first coefficients are the shared ones."""

    def __init__(
        self,
        estimator: Estimator,
        source: Source,
        membership: Membership,
        fit_one: Callable[[Estimator, Source], FitResult],
    ) -> None:
        assert isinstance(estimator, CurveFit)
        spec, grouping = estimator.spec, membership.grouping
        self.estimator, self.pooled = estimator, estimator.pose(source)
        self.block = self.pooled.rows.whole("shared parameters, whose fit holds all rows at once")
        codes = np.concatenate(list(source.map(membership.codes, list(grouping.kinds))))
        self.members = rows_by_group(codes[self.block.index], codes[self.block.index] >= 0)

        def label(group: int) -> str:
            return ", ".join(map(spell, grouping.keys[group]))

        is_shared = np.isin(spec.parameters, spec.shared)
        search = JointSearch(estimator.posed(self.pooled), self.block, self.members, is_shared, codes, label, spec.seed)
        self.found = search.best(spec.start)
        plain = FitSpec()
        without_questions = {name: getattr(plain, name) for name in QUESTION_FIELDS - {"anova"}}
        joint = _SharedCurveFit(replace(spec, include=(), **without_questions), self.pooled, self.found)
        self.result = fit_one(joint, source)

    def sections(self) -> dict[str, Any]:
        """The parts of the reply that belong to all groups together."""
        reply = self.result.to_dict()
        whole = {name: part for name, part in reply.items() if name not in ("formula", "coefficients", "warnings")}
        return {"shared": reply["coefficients"][: len(self.estimator.spec.shared)], **whole}

    def group(self, group: int, source: Source) -> FitResult:
        """One group's part of the joint fit. `source` holds its rows."""
        if group not in self.found.groups:
            error = self.found.failures.get(group) or no_rows(self.pooled.rows.census.gaps - {*self.estimator.spec.by})
            # As plain text, since any row that it names is already numbered as in the whole table.
            raise type(error)("".join(error.detail), **error.facts)
        joint, spec, found = self.result, self.estimator.spec, self.found
        places, names = found.form.places[found.groups.index(group)], spec.parameters
        coefficients = [joint.coefficients[j]._replace(term=name) for j, name in zip(places, names, strict=True)]
        rows = self.pooled.rows.holding(self.block, self.members[group])
        problem = replace(self.pooled, source=source, rows=rows, whole=rows, offered=_offered(source, spec))
        fixed = np.isin(places, found.solution.fixed)
        # A shared parameter uses each group's degrees of freedom in proportion to its rows.
        rank = np.where(np.isin(names, spec.shared), rows.n / joint.metrics["n"], 1.0)[~fixed].sum()
        solution = replace(
            found.solution,
            coefficients=joint.model.coefficients[places],
            loss=joint.model.loss,
            rank=float(rank),
            root=None,
            fixed=np.flatnonzero(fixed).tolist(),
        )
        estimator = replace(
            self.estimator, spec=replace(spec, validate=None, include=["covariance"] * ("covariance" in spec.include))
        )
        fit = estimator.fitted(problem, solution)
        fit.model = replace(
            fit.model, uncertainty=joint.model.uncertainty and _part_of(joint.model.uncertainty, places)
        )
        metrics = {"n": 0, "n_dropped": problem.n_dropped} | estimator.metrics(fit)
        sections = {name: part for name, part in joint.sections.items() if name != "validation"}
        answered, warnings = answers(estimator, fit, is_classical=False)
        included, more = extras(estimator, fit)
        sections |= answered | included
        return FitResult(spec.formula, fit.model, coefficients, metrics, joint.solver, warnings + more, None, sections)


def _undetermined(solution: Solution, problem: JointProblem) -> int:
    """How many coefficients lack a standard error for another reason than a bound."""
    inside = (problem.lower < solution.coefficients) & (solution.coefficients < problem.upper)
    return int(inside[list(solution.fixed)].sum())


def _offered(source: Source, spec: FitSpec) -> int:
    """The observations that were not left out on purpose."""
    weighting = spec.weighting

    def count(table: Table) -> int:
        counts = 1 if spec.frequency is None else np.nan_to_num(table.column(spec.frequency).values, nan=1)
        return int(np.sum((weighting.of(table) != 0) * counts))

    return source.reduce(count, add, list(weighting.fields)) if weighting.fields else source.n_rows


def _part_of(uncertainty: Uncertainty, places: Indices) -> Uncertainty:
    """That of some coefficients alone, with roots that are no wider than they are tall."""

    def narrowed(root: Matrix) -> Matrix:
        return np.linalg.qr(root[places].T).R.T

    resolution, draws = uncertainty.resolution, uncertainty.draws
    return replace(
        uncertainty,
        root=narrowed(uncertainty.root),
        resolution=None if resolution is None else narrowed(resolution),
        draws=None if draws is None else draws[places],
    )
