"""Fixed effects that are absorbed, as in y ~ x | firm + year. The conventions are those of R's fixest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..base.errors import FormulaSyntax, InvalidRequest, Notice, Separation, listing
from ..base.run import require_memory
from ..data.block import Block
from ..data.rows import Rows
from ..data.table import Source
from ..design.form import Linear
from ..design.groupings import grouping_terms, key_of
from ..design.reader import Reading
from ..expression.nodes import Node, bar_parts, is_column, names_in
from ..expression.parser import parse_formula
from ..linalg import sparse
from ..losses.likelihood import Likelihood
from ..losses.squared import Squared
from ..model.absorbed import AbsorbedModel, NullVector, no_intervals, without_intercept
from ..model.metrics import Metrics, ratio
from ..model.model import Model
from ..model.tables import Estimate, JointTest
from ..model.uncertainty import Uncertainty
from ..optimize.dependencies import conditioning_notices
from ..optimize.solution import Solution
from ..optimize.sparse.newton import SparseFit, fit_coded, starting_at
from ..optimize.sparse.separation import Recession, free_sides
from ..optimize.sparse.within import Coded, Within
from . import coded as shared
from .absorbed_problem import AbsorbedProblem
from .estimator import USUAL_FIELDS, Estimator
from .fit import Deviance, Fit, Influence
from .goodness import fit_metrics
from .problem import Problem
from .pruning import pruning_notices, uninformative
from .theta import estimating_theta

SAMPLED_ROWS = 20_000  # Effects that are not nested in the clusters usually show it in these.
AS_TERMS = "Write them as terms, as in y ~ x + C(firm)."
_LOCAL = Notice(
    "best_found", "The cost is not convex under this link, so this optimum is not proven to be the global one."
)


class Absorbed(Estimator):
    noun = "absorbed effects"
    fields = USUAL_FIELDS - {"means"} | {"effects", "diagnostics", "sigma", "untransform"}

    @cached_property
    def parts(self) -> list[Node]:
        """The formula's right side, cut at its bars."""
        return bar_parts(parse_formula(self.spec.formula).right)

    @cached_property
    def terms(self) -> list[tuple[Node, ...]]:
        return grouping_terms(self.parts[1])

    def check(self) -> None:
        super().check()
        spec = self.spec
        if len(self.parts) > 2 + (parse_formula(spec.formula).instruments is not None):
            detail = "The formula has too many bars. The longest form is y ~ x | firm + year | d ~ z."
            raise FormulaSyntax(detail, field="formula")
        if not shared.is_served(spec.loss):
            detail = f"Absorbed effects need the squared loss or a likelihood such as poisson, not {spec.loss.kind}."
            raise InvalidRequest(f"{detail} {AS_TERMS}", field="loss")
        if spec.interval is not None:
            raise no_intervals()
        if spec.margins and spec.loss.link_function.name != "identity":
            detail = "Under a link, margins depend on the absorbed effects, which have no standard errors."
            raise InvalidRequest(f"{detail} {AS_TERMS}", field="margins")

    @property
    def formula(self) -> str:
        return f"{parse_formula(self.spec.formula).response} ~ {self.parts[0]}"

    @property
    def labels(self) -> dict[str, str]:
        return super().labels | {key_of(node): "formula" for term in self.terms for node in term if is_column(node)}

    @property
    def numbers(self) -> dict[str, str]:
        nodes = (node for term in self.terms for node in term)
        return super().numbers | {key_of(node): "formula" for node in nodes if not is_column(node)}

    @property
    def many_passes(self) -> bool:
        return False  # The rows are held all the same, but as one block.

    def pose(self, source: Source) -> Problem:
        plain = super().pose(source)
        names = [name for term in self.terms for node in term for name in names_in(node)]
        require_memory(source.n_rows * (3 * plain.rows.width + 3 * len(names) + 10), "the rows, to absorb effects")
        block, first, design = plain.rows.whole(), int(plain.design.intercept), without_intercept(plain.design)
        if isinstance(self.spec.loss, Likelihood):
            self.spec.loss.check(block)
        rounding = None if plain.rows.rounding is None else plain.rows.rounding[first:]
        rows = replace(plain.rows, intercept=False, rounding=rounding)
        kinds = {source.resolve(name): source.head().labels(name).kind for name in names}
        parts = source, plain.reading, design, Linear(design), rows, rows, plain.offered
        problem = AbsorbedProblem(*parts, grouped_by=kinds, had_intercept=bool(first))
        return problem.pruned(block.with_design(block.x[:, first:], block.offset), self.terms, self.spec.loss)

    def fitted(self, problem: Problem, solution: Solution | None = None) -> Fit:
        """Rows that turn out to be fitted perfectly leave the problem too, so that nothing counts them."""
        assert isinstance(problem, AbsorbedProblem)
        while solution is None:
            try:
                solution = self._solve(problem)
            except Recession as recession:
                whole, rows = starting_at(problem.rows.whole(), recession.eta), recession.rows
                problem = problem.less(whole, np.zeros_like(rows), rows)
                problem = problem.pruned(whole.take(~rows), self.terms, self.spec.loss)
        return super().fitted(problem, solution)

    def solve(self, problem: Problem) -> Solution:
        """A fold or a resample may have rows of its own that the effects fit perfectly."""
        assert isinstance(problem, AbsorbedProblem)
        block = problem.rows.whole()
        while len(block):
            if (sides := free_sides(self.spec.loss, block)) is not None:
                perfect = uninformative(problem.codes(block), block.counts, sides, singletons=False)[1]
                if not len(block := block.take(~perfect) if perfect.any() else block):
                    break
            try:
                return self._solve(problem.on(problem.rows.joined(block)))
            except Recession as recession:
                block = starting_at(block, recession.eta).take(~recession.rows)
        raise Separation("The absorbed effects fit all these rows perfectly, so the estimates are infinite.")

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        return self.solve(fit.problem.on(shared.started(fit, rows)))

    @estimating_theta
    def _solve(self, problem: Problem) -> Solution:
        """Raises `Recession` where the effects alone set some rows apart."""
        assert isinstance(problem, AbsorbedProblem)
        coded, loss = problem.coded(problem.rows.whole(), problem.rows.rounding), self.spec.loss
        try:
            found = fit_coded(coded, loss, np.zeros(coded.size), constant_of(coded))
        except Recession as recession:
            if not len(moving := np.flatnonzero(recession.moving(coded)[: coded.width])):
                raise
            terms = listing(problem.design.names[j] for j in moving.tolist())
            raise Separation(
                f"With the absorbed effects, {terms} can fit some rows perfectly, so the estimate is infinite. "
                "Remove the term, or merge its level."
            ) from None
        return shared.SparseSolution(**self.solution_fields(problem, found))

    def solution_fields(self, problem: Problem, found: SparseFit) -> dict[str, Any]:
        first, design = found.first, problem.design
        notices = [] if first.factor is None else conditioning_notices(first.factor, design.names, design.spans)
        if not self.spec.loss.shape(first.coded.block).convex:
            notices.append(_LOCAL)
        causes = "from earlier ones", "from the absorbed effects and earlier terms"
        return shared.common_facts(found, self.spec.loss) | {
            "coefficients": found.coefficients[: first.coded.width],
            "rank": _rank(first),
            "root": found.within.root,
            "unestimated": first.redundant.tolist(),
            "warnings": [replace(notice, detail=notice.detail.replace(*causes)) for notice in notices],
        }

    def model(self, problem: Problem, solution: Solution) -> Model:
        assert isinstance(problem, AbsorbedProblem) and isinstance(solution, shared.SparseSolution)
        first = solution.found.first
        design, block, p = first.coded.design, first.coded.block, first.coded.width
        weights = first.factorisation.matrix.diagonal
        if first.weights is not block.w:
            weights = design.transposed_times(block.weighted(np.ones(len(block))))

        def by_term(vector: Vector) -> list[Vector]:
            """Each level's entry, and then their mean."""
            pairs = zip(design.split(vector[p:]), design.split(weights), strict=True)
            return [np.append(values, values.T @ w / w.sum()) for values, w in pairs]

        def null_parts() -> list[Vector]:
            vector = first.null_vector()
            return [vector[:p], *by_term(vector)]

        effects = by_term(solution.found.coefficients)
        for values, w in zip(effects, design.split(weights), strict=True):
            values[:-1][w[:, 0] == 0] = values[-1]  # A level that a fold lacks.
        return AbsorbedModel(
            **self.common_fields(problem, solution),
            groupings=problem.groupings,
            grouped_by=problem.grouped_by,
            level_effects=effects,
            null=NullVector(null_parts if problem.rows is problem.whole else null_parts()),  # Folds keep no rows.
            had_intercept=problem.had_intercept,
        )

    def own_rows(self, fit: Fit, source: Source, reading: Reading) -> Rows:
        used = np.zeros(source.n_rows, bool)
        used[fit.problem.rows.whole().index] = True
        return fit.model.rows(source, replace(reading, average=True)).subset(lambda block: used[block.index])

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        deviance, first = shared.refitted_without(fit, list(columns), constant_of(shared.found_in(fit).first.coded))
        return Deviance(deviance, _rank(first))

    def classical(self, fit: Fit) -> Uncertainty | None:
        return shared.classical_uncertainty(fit)

    def whitener(self, fit: Fit) -> shared.Whitener:
        return shared.Whitener.of(fit)

    def influence(self, fit: Fit) -> Influence | None:
        """As in fixest, effects that are nested in the clusters cost no degrees of freedom."""
        if not fit.has_theory:
            return None
        coded, spec = shared.found_in(fit).within.coded, self.spec
        terms = zip(self.terms, coded.design.blocks, strict=True)
        nested = [
            levels for term, levels in terms if any(_is_nested(term, levels, coded.block, c) for c in spec.cluster)
        ]
        if spec.cluster and spec.error_kind in ("hc2", "hc3") and len(nested) < len(self.terms):
            raise InvalidRequest(
                f'With cluster, "{spec.error_kind}" needs every absorbed term to be nested in the clusters. '
                'Write the others as terms, as in y ~ x + C(year) | firm, or use "hc1".',
                field="std_errors",
            )
        return shared.influence_of(fit, self.whitener(fit), fit.solution.rank - sum(each.levels - 1 for each in nested))

    def metrics(self, fit: Fit) -> Metrics:
        problem, found = fit.problem, shared.found_in(fit)
        assert isinstance(problem, AbsorbedProblem)
        metrics = fit_metrics(fit, has_mean=True)
        metrics["n_dropped"] = problem.n_dropped + problem.singletons + problem.perfect
        if not isinstance(fit.loss, Squared):
            return metrics
        coefficients, factor, squares = fit.solution.coefficients, found.first.factor, fit.totals.squares
        gain = 0.0 if factor is None else fit.scale * float(np.square(factor.triangle @ coefficients).sum())
        tested = len(coefficients) - len(fit.solution.unestimated)
        test = JointTest.of("", ratio(gain, ratio(squares, fit.df_residual)), tested, fit.df_residual)
        f_test = {} if self.spec.sigma else {"f_statistic": test.statistic, "f_p_value": test.p_value}
        return metrics | f_test | {"r2_within": 1 - ratio(squares, squares + self.explained(fit, gain))}

    def explained(self, fit: Fit, gain: float) -> float:
        """By how much the terms lower the sum of squares that the effects leave. `gain` is their part's squares."""
        return gain

    def sections(self, fit: Fit, coefficients: list[Estimate]) -> tuple[list[Estimate], dict[str, Any], list[Notice]]:
        problem, model = fit.problem, fit.model
        assert isinstance(problem, AbsorbedProblem) and isinstance(model, AbsorbedModel)
        sections: dict[str, Any] = {"absorbed": [{"term": each.term, "levels": len(each)} for each in model.groupings]}
        if "effects" in self.spec.include:
            sections["effects"] = [row.to_dict() for row in model.listed_effects()]
        terms = [grouping.term for grouping in model.groupings]
        notices = pruning_notices(terms, problem.singletons, problem.perfect)
        notices += [] if parse_formula(self.spec.formula).instruments else _mistaken_bar(model)
        return coefficients, sections, notices


def _mistaken_bar(model: AbsorbedModel) -> list[Notice]:
    """R's ivreg lists instruments after its bar. A measurement there, or a term on both sides, suggests that habit."""
    odd = [
        grouping.term
        for grouping in model.groupings
        if grouping.term in model.design.spans
        or any(key.kind == "number" and (key.values != np.rint(key.values)).any() for key in grouping.keys.values())
    ]
    detail = (
        f"What follows the bar is absorbed, with an intercept for each value of {listing(odd)}. It is no instrument, "
        "as it would be in R's ivreg. To instrument d by z, write y ~ x | d ~ z."
    )
    return [Notice("absorbed_not_instrument", detail)] if odd else []


def constant_of(coded: Coded) -> Vector:
    """The first term's effects carry the intercept."""
    constant = np.zeros(coded.size)
    coded.design.split(constant[coded.width :])[0][:] = 1.0
    return constant


def _rank(within: Within) -> int:
    """The effects are counted as in fixest: all the levels, less one for each term after the first."""
    effects = int(np.count_nonzero(within.factorisation.matrix.diagonal)) - len(within.coded.design.blocks) + 1
    return within.coded.width - len(within.redundant) + effects


def _is_nested(term: Sequence[Node], levels: sparse.LevelBlock, block: Block, cluster: str) -> bool:
    """Whether each level lies in one cluster."""

    def holds(count: int) -> bool:
        codes, clusters = levels.codes[:count], block.columns[cluster].values[:count]
        of_level = np.empty(levels.levels, clusters.dtype)
        of_level[codes] = clusters
        return bool((of_level[codes] == clusters).all())

    return cluster in map(key_of, term) or (holds(SAMPLED_ROWS) and holds(len(block)))
