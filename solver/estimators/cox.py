"""Cox regression, as R's `coxph` gives it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import InvalidRequest, Notice, TooFewRows, shorten
from ..base.run import require_memory
from ..data.block import Block
from ..data.gaps import with_missing_codes
from ..data.rows import Rows, add
from ..data.sampling import without_design
from ..data.table import Source, Table
from ..design.design import Design
from ..design.outline import Outline, outline_of
from ..expression.nodes import Call, Name, Number
from ..losses.cox import Survival
from ..losses.risk_sets import Hazards, RiskSets
from ..model.baselines import SlotErrors, baselines_of
from ..model.cox import CoxModel, cox_form, keys_of, survival_metrics
from ..model.joint import Arranged
from ..model.metrics import Metrics
from ..model.model import Model
from ..model.tables import Estimate
from ..optimize.joint.cox import CoxLikelihood
from ..optimize.joint.likelihood import JointLikelihood
from ..optimize.solution import Solution
from .fit import Deviance, Fit, Influence, Whitened, whitened
from .joint import Joint, JointSolution, maximum_of
from .problem import Problem
from .proportional_hazards import hazard_notices, hazard_tests
from .survival_formula import SurvivalFormula, survival_formula


@dataclass(frozen=True)
class CoxFit(Joint):
    """A hazard has no mean to average, so there are no margins or means."""

    noun = "Cox regression"
    fields = Joint.fields - {"margins", "means"} | {"times", "diagnostics", "residuals"}
    own_sections = frozenset({"diagnostics", "residuals"})

    def __post_init__(self) -> None:
        if self.spec.loss.kind not in ("squared", "cox"):
            detail = f"Surv() asks for Cox regression, which does not go with the {self.spec.loss.kind} loss."
            raise InvalidRequest(f"{detail} Leave loss out.", field="loss")
        if not isinstance(self.spec.loss, Survival):
            object.__setattr__(self, "spec", replace(self.spec, loss=self._parsed.loss))

    def settled(self, source: Source) -> Self:
        """As in R, a column of events whose only values are 1 and 2 has 2 for the event."""
        if self.loss.event is None or (name := source.find(self.loss.event)) is None:
            return self

        def codes(table: Table) -> tuple[int, int]:
            if (column := table.column(name)).kind != "number":
                return 0, 1
            twos = int((column.values == 2).sum())
            return twos, int(((column.values != 1) & ~column.missing()).sum()) - twos

        twos, others = with_missing_codes(source, self.spec.missing_codes).reduce(codes, add, [name])
        if others or not twos:
            return self
        event = str(Call("==", (Name(name), Number(2))))
        return replace(self, spec=replace(self.spec, loss=replace(self.loss, event=event)))

    @cached_property
    def _parsed(self) -> SurvivalFormula:
        return survival_formula(self.spec.formula)

    @property
    def loss(self) -> Survival:
        assert isinstance(self.spec.loss, Survival)
        return self.spec.loss

    @property
    def formula(self) -> str:
        return self._parsed.plain

    @property
    def numbers(self) -> dict[str, str]:
        return super().numbers | dict.fromkeys(self.loss.columns, "formula")

    @property
    def labels(self) -> dict[str, str]:
        return super().labels | dict.fromkeys(self.loss.groups, "formula")

    def check(self) -> None:
        super().check()
        if self.spec.penalty and not self.is_tuned:
            raise InvalidRequest('Firth\'s penalty is for two classes. With Surv(), use "ridge".', field="penalty")
        if self.is_tuned and "diagnostics" in self.spec.include:
            detail = "The test of proportional hazards needs an unpenalised fit. Leave out diagnostics or the penalty."
            raise InvalidRequest(detail, field="include")

    def outline(self, source: Source) -> Outline:
        named = (
            dict.fromkeys(self._parsed.reserved, "formula") | self.labels | self.numbers | self.spec.weighting.fields
        )
        outline = outline_of(self.formula, source.names, [source.resolve(name, field) for name, field in named.items()])
        if not outline.intercept:
            detail = "In Cox regression the baseline hazard takes the intercept's place, so leave out the 0 or -1."
            raise InvalidRequest(detail, field="formula")
        return outline

    def form(self, design: Design) -> Arranged:
        return cox_form(design)

    def likelihood(self, problem: Problem, rows: Rows) -> JointLikelihood:
        return CoxLikelihood(rows, self.loss)

    def solve(self, problem: Problem) -> Solution:
        loss = self.loss
        problem.rows.collect(loss.check)
        if not problem.rows.reduce(lambda block: float(loss.events_in(block).sum())):
            raise TooFewRows("Every row is censored, so there are no events to learn hazards from.", field="formula")
        return super().solve(problem)

    def own_columns(self, design: Design) -> list[int]:
        """The strata's own, which `x*strata(g)` leaves in the design so that its interactions are coded as in R."""
        return [j for term in self._parsed.margins for j in design.spans.get(term, ())]

    def _sets(self, problem: Problem, solution: Solution) -> tuple[Block, RiskSets]:
        """All the rows, without their design, and their risk sets under weights of mean 1."""
        if isinstance(solution, JointSolution) and solution.tuning is None:
            likelihood = _likelihood_of(solution)
            return likelihood.block, likelihood.sets
        block = without_design(problem.rows, lambda block: block.y)
        return block, self.loss.risk_sets(block)

    def model(self, problem: Problem, solution: Solution) -> Model:
        rows, head = problem.rows, problem.source.head()
        offsets = rows.reduce(lambda block: 0.0 if block.offset is None else float(block.weighted(block.offset).sum()))
        model = CoxModel(
            **self.common_fields(problem, solution),
            formula=self.spec.formula,
            centre=rows.means(),
            level=offsets / rows.count,
            strata={name: head.labels(name).kind for name in self.loss.groups},
        )
        block, sets = self._sets(problem, solution)
        (keys, places), hazards = keys_of(self.loss, block), sets.hazards(_etas(model, rows)[sets.order])
        np.maximum.at(ends := np.full(len(keys), -np.inf), places, block.y)
        has_errors = isinstance(solution, JointSolution) and solution.tuning is None
        errors = _slot_errors(rows, solution, hazards, model.centre) if has_errors else None
        return replace(model, baselines=baselines_of(keys, ends, sets, hazards, errors))

    def influence(self, fit: Fit) -> Influence | None:
        if not fit.has_theory:
            return None
        found, likelihood = maximum_of(fit), _likelihood_of(fit.solution)
        root = np.asarray(np.linalg.solve(found.basis[moving := found.moving[1:] - 1], fit.root[moving]), float)
        rows = replace(Rows.of(likelihood.block), mass=fit.problem.rows.mass).counted(as_given=True)
        of = partial(Whitened.of_scores, shares=likelihood.score_residuals(found.descent.point))
        whiten, coded = partial(whitened, of, root), fit.coded_scores(of, root)
        return Influence(rows, fit.root, whiten, math.inf, fit.solution.rank, coded=coded)

    def metrics(self, fit: Fit) -> Metrics:
        block, sets = self._sets(fit.problem, fit.solution)
        sets = sets.weighted(fit.problem.rows.mass)
        metrics = {"n": fit.n} | survival_metrics(sets, _etas(fit.model, fit.problem.rows)[sets.order])
        null = 2 * sets.hazards(np.zeros(len(sets.order)) if block.offset is None else block.offset[sets.order]).cost
        return self.likelihood_metrics(fit, metrics, Deviance(null, 0), metrics["n_events"])

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        (rows, sections, warnings), include = super().sections(fit, coefficients), self.spec.include
        idle = self.own_columns(fit.model.design)
        rows = [row for j, row in enumerate(rows, 1) if j not in idle]
        if self.loss.event != (written := self._parsed.loss.event):
            detail = f"{shorten(str(written))} holds 1 and 2, so as in R, 2 is the event and 1 is censored."
            warnings = [*warnings, Notice("event_coding", f"{detail} To choose, write {self.loss.event} or == 1.")]
        if "residuals" in include:
            sections["residuals"] = self._martingale_residuals(fit)
        if {"diagnostics", "notable_rows"} & {*include} and not self.is_tuned:
            spans, mass = fit.model.design.spans, fit.problem.rows.mass
            tests = hazard_tests(maximum_of(fit), spans, mass, self.loss) if fit.has_theory else []
            sections["diagnostics"] = {"proportional_hazards": [test.to_dict() for test in tests]}
            warnings = warnings + hazard_notices(tests)
        return rows, sections, warnings

    def _martingale_residuals(self, fit: Fit) -> Vector:
        """Each fitted row's event less the number that it could expect."""
        (block, sets), count = self._sets(fit.problem, fit.solution), fit.problem.source.n_rows
        require_memory(3 * count, "the residuals")
        hazards, residuals = sets.hazards(_etas(fit.model, fit.problem.rows)[sets.order]), np.full(count, np.nan)
        expected = hazards.risks / sets.weights * sets.exposures(sets.slot_weights / hazards.totals)
        residuals[block.index] = 0.0
        residuals[block.index[sets.order]] = sets.events - expected
        return residuals


def _likelihood_of(solution: Solution) -> CoxLikelihood:
    assert isinstance(solution, JointSolution) and isinstance(solution.maximum.objective.likelihood, CoxLikelihood)
    return solution.maximum.objective.likelihood


def _slot_errors(rows: Rows, solution: Solution, hazards: Hazards, centre: Vector) -> SlotErrors:
    """The likelihood has coordinates of its own, whose origin one row gives away."""
    assert isinstance(solution, JointSolution)
    likelihood, basis, moving = _likelihood_of(solution), solution.maximum.basis, solution.maximum.moving[1:] - 1
    change = np.zeros(basis.T.shape)
    change[:, moving] = np.linalg.inv(basis[moving])
    place = likelihood.block.index[likelihood.sets.order[0]]
    first = rows.reduce(lambda block: block.take(block.index == place).x.sum(axis=0))
    # Whole weights count events, as in R. Others only say how much each one matters.
    weights = rows.mass * likelihood.sets.slot_weights
    given = rows.mass * likelihood.sets.weights
    variances = 1 / weights if np.allclose(given, given.round(), atol=0) else np.ones(len(weights))
    shift = (first - centre)[1:] - likelihood.terms.take(slice(1)).x[0] @ change
    return SlotErrors(variances, (means for _, means in likelihood.columns(hazards)), change, shift)


def _etas(model: Model, rows: Rows) -> Matrix:
    return np.concatenate(rows.collect(model.eta))
