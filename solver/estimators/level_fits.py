"""Large categories that are written as terms, as in y ~ x + store: the same model, fitted on codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..base.errors import Notice, TooFewRows, listing
from ..base.run import checkpoint, require_memory
from ..data.block import Block
from ..data.folds import Folds
from ..data.rows import Rows
from ..design.coded import spans_constant
from ..losses.loss import Loss
from ..model.model import Model
from ..model.sparse import SparseModel
from ..model.uncertainty import Uncertainty
from ..optimize.dependencies import conditioning_notices, redundancy_notice
from ..optimize.newton.minimise import ZERO_SCALE
from ..optimize.penalties.plan import Plan
from ..optimize.penalties.selection import Route
from ..optimize.solution import Solution, Tuning
from ..optimize.sparse.aliasing import completed, entry_sizes, involved_in, last_of_dependencies, null_vector
from ..optimize.sparse.arrangement import Arrangement
from ..optimize.sparse.convex import fit_robust
from ..optimize.sparse.convex_route import ConvexRoute
from ..optimize.sparse.degrees import is_invertible
from ..optimize.sparse.newton import SparseFit, fit_coded
from ..optimize.sparse.ridge_route import RidgeRoute
from ..optimize.sparse.separation import Recession
from ..optimize.sparse.within import Within
from . import coded as shared
from .estimator import Estimator
from .fit import Deviance, Fit, Influence
from .level_errors import with_levels
from .penalised import Penalised
from .problem import Problem
from .theta import estimating_theta


def _arranged(problem: Problem, block: Block, free: Mask | None = None) -> Arrangement:
    return Arrangement.of(problem.design.layout, block, problem.rows.rounding, problem.design.intercept, free)


def _fitted(problem: Problem, loss: Loss, own: Arrangement, penalty: Vector, with_inverse: bool = True) -> SparseFit:
    exact = with_inverse and is_invertible(own.coded)
    if not shared.is_served(loss):
        return fit_robust(own, loss, penalty, exact)
    try:
        return fit_coded(own.coded, loss, penalty, own.constant, exact)
    except Recession as recession:
        moving = np.flatnonzero(recession.moving(own.coded)[own.places]).tolist()
        raise loss.no_minimum(listing(problem.design.names[j] for j in moving)) from None


def _without_aliased(problem: Problem, free: Mask) -> tuple[Arrangement, Within]:
    """The `free` columns, less each that follows from those before it, and their equations."""
    block, free = problem.rows.whole(), free.copy()
    while True:
        own = _arranged(problem, block, free)
        within = Within(own.coded, block.w, own.penalty, np.zeros(len(block)), exact=True)
        if not len(within.aliased):
            return own, within
        free[last_of_dependencies(own, within)] = False


def _solution(
    loss: Loss, own: Arrangement, found: SparseFit, rank: float, null: Vector | None = None
) -> shared.LevelSolution:
    return shared.LevelSolution(
        coefficients=own.reported(found.coefficients),
        rank=rank,
        root=None if found.collapsed else own.reported(found.within.whole_root),
        arrangement=own,
        null=null,
        **shared.common_facts(found, loss),
    )


class _OnCodes(Estimator):
    def model(self, problem: Problem, solution: Solution) -> Model:
        assert isinstance(solution, shared.LevelSolution)
        fields = self.common_fields(problem, solution)
        if solution.unestimated and solution.tuning is None and problem.rows is not problem.whole:
            fields["coefficients"] = _averaged(problem, solution)
        return SparseModel(**fields, null=solution.null)

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        if self.spec.error_kind == "bootstrap":
            require_memory(3 * len(fit.solution.coefficients) ** 2, "the bootstrap of every level")
        return super().refit(fit, shared.started(fit, rows))


class LargeCategories(_OnCodes):
    noun = "large categories"

    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        block, names, loss = problem.rows.whole(), problem.design.names, self.spec.loss
        own = _arranged(problem, block, every := np.ones(len(names), bool))
        if (width := np.count_nonzero(~own.held)) > problem.rows.count:
            raise TooFewRows(
                f"{width:,} coefficients cannot be estimated from {problem.rows.count:,} rows. "
                'Merge rare levels, or use the penalty "ridge".',
                field="data",
            )
        found = _fitted(problem, loss, own, own.penalty)
        if len(found.first.aliased):
            own = _without_aliased(problem, every)[0]
            found = _fitted(problem, loss, own, own.penalty)
        unestimated, null, warnings = np.flatnonzero(own.held[own.places]).tolist(), None, []
        if unestimated:
            null = null_vector(block, own, found.first, unestimated)
            warnings.append(_redundancy_notice(problem, unestimated, involved_in(block, null)))
        solution = _solution(loss, own, found, len(names) - len(unestimated), null)
        warnings += [ZERO_SCALE] * found.collapsed
        if (factor := found.first.factor) is not None:
            dense = [names[j] for j in own.columns[: own.coded.width].tolist()]
            warnings += conditioning_notices(replace(factor, redundancy=None), dense, {})
        return replace(solution, unestimated=unestimated, warnings=warnings)

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        assert isinstance(fit.solution, shared.LevelSolution)
        if not columns:
            return Deviance(2 * fit.solution.found.cost * fit.scale, fit.solution.rank)
        free = np.ones(len(fit.solution.coefficients), bool)
        free[list(columns)] = False
        own = _arranged(fit.problem, fit.problem.rows.whole(), free)
        found = fit_coded(own.coded, fit.loss, own.penalty, own.constant)
        return Deviance(2 * found.cost * fit.scale, int(np.count_nonzero(~own.held)) - len(found.first.aliased))

    def classical(self, fit: Fit) -> Uncertainty | None:
        if (plain := shared.classical_uncertainty(fit)) is None:
            return None
        return with_levels(fit, plain, fit.dispersion)

    def influence(self, fit: Fit) -> Influence | None:
        return shared.influence_of(fit, shared.Whitener.of(fit), fit.solution.rank) if fit.has_theory else None


def _redundancy_notice(problem: Problem, unestimated: list[int], involved: Mask) -> Notice:
    involved[unestimated] = False
    partners = [term for term, span in problem.design.spans.items() if involved[span.start : span.stop].any()]
    names = listing(problem.design.names[j] for j in unestimated)
    detail = f"These terms are constant or follow from others, to within rounding: {names}. Their estimates are null."
    return redundancy_notice(detail, partners)


def idle_directions(fit: Fit, every: bool) -> tuple[Matrix, Vector] | None:
    """Those of `Delta`, if the fit has a coefficient for each level: `every` one, or else a random blend of them."""
    solution, block = fit.solution, fit.problem.rows.whole()
    if not isinstance(solution, shared.LevelSolution) or solution.null is None:
        return None
    if not every or solution.tuning is not None:  # A penalised fit's equations are not those of the dependencies.
        return solution.null[:, None], entry_sizes(block)
    columns = np.array(solution.unestimated)
    require_memory(4 * len(columns) * block.width, "the dependencies among the terms")
    directions = np.zeros((len(columns), block.width))
    directions[np.arange(len(columns)), columns] = 1.0
    for k in np.flatnonzero(block.squares()[columns]):  # An empty cell's column is a direction by itself.
        checkpoint()
        directions[k] = completed(directions[k], block, solution.arrangement, solution.found.first)
    return directions.T, entry_sizes(block)


def _averaged(problem: Problem, solution: Solution) -> Vector:
    """The coefficients with each level that the rows lack, as a fold may, given its term's mean effect."""
    block, coefficients = problem.rows.whole(), solution.coefficients.copy()
    assert block.indicators is not None
    parts = [(term, table[table >= 0]) for term in problem.design.layout.coded for table in term.columns]
    for (term, columns), cells in zip(parts, block.indicators.cells, strict=True):
        weights = np.bincount(cells, block.w, block.width + 1)
        mean = weights[columns] @ coefficients[columns] / block.weight
        coefficients[columns[weights[columns] == 0]] = mean
        if problem.design.intercept and len(term.factors) == 1 and not (spans_constant(term.factors) or weights[-1]):
            coefficients[0] += mean  # The baseline is one of those levels.
            coefficients[columns] -= mean
    return coefficients


class LargePenalised(_OnCodes, Penalised):
    def _plan(self, problem: Problem) -> Plan:
        plan = self._plan_as_written(problem)
        if plan.loose.sum() <= plan.free_intercept:
            return plan
        own = _without_aliased(problem, plan.loose)[0]
        return plan.without(np.flatnonzero(own.held[own.places] & plan.loose))

    def route(self, problem: Problem, plan: Plan, folds: Folds | None) -> Route:
        loss, arrange = self.spec.loss, partial(_arranged, problem)
        route = (RidgeRoute if plan.is_ridge and shared.is_served(loss) else ConvexRoute)(
            problem.rows.whole(),
            arrange,
            plan,
            folds,
            loss,
            partial(_fitted, problem, loss, with_inverse=False),
            partial(_solution, loss),
        )
        self._check_lambda(route.regulariser)
        return route

    def _at(self, tuning: Tuning, problem: Problem, plan: Plan, route: Route | None, start: Vector | None) -> Solution:
        solution = super()._at(tuning, problem, plan, route, start)
        assert isinstance(solution, shared.LevelSolution)
        if not plan.redundant:
            return solution
        null = null_vector(problem.rows.whole(), *_without_aliased(problem, plan.loose), plan.redundant)
        return replace(solution, null=null)
