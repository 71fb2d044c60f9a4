"""Large categories that are written as terms, as in y ~ x + store: the same model, fitted on codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..base.errors import NotConverged, Notice, TooFewRows, listing
from ..base.run import checkpoint, require_memory
from ..data.block import Block
from ..data.folds import Folds
from ..data.rows import Rows
from ..losses.loss import Loss
from ..model.model import Model
from ..model.sparse import SparseModel
from ..model.uncertainty import Uncertainty
from ..optimize.dependencies import conditioning_notices, redundancy_notice
from ..optimize.newton.minimise import ZERO_SCALE
from ..optimize.penalties.plan import Plan
from ..optimize.penalties.selection import Route
from ..optimize.solution import Solution, Tuning
from ..optimize.sparse.aliasing import INVOLVED, completed, entry_sizes, last_of_dependencies, null_vector
from ..optimize.sparse.arrangement import Arrangement, level_sets
from ..optimize.sparse.degrees import is_invertible
from ..optimize.sparse.lasso import LassoRoute
from ..optimize.sparse.newton import SparseFit, fit_coded
from ..optimize.sparse.ridge import RidgeRoute
from ..optimize.sparse.robust import fit_robust
from ..optimize.sparse.separation import Recession
from ..optimize.sparse.within import Within, finite
from . import coded as shared
from .estimator import Estimator
from .fit import Deviance, Fit, Influence
from .level_errors import with_levels
from .penalised import Penalised
from .problem import Problem
from .theta import estimating_theta

WIDEST_BY_QR = 4_000  # Columns, past which the general path takes minutes.
INFLATED = 1e5  # A sandwich's rounding error grows with the square of this variance inflation among the levels.
UNMOVED = 1e-11  # A true dependency moves no row by more than this share of its largest term.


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


def _without_aliased(problem: Problem, own: Arrangement, within: Within) -> tuple[Arrangement, Within]:
    block, free = problem.rows.whole(), np.ones(len(own.places), bool)
    while len(within.aliased):
        free[last_of_dependencies(own, within)] = False
        own = _arranged(problem, block, free)
        within = Within(own.coded, block.w, own.penalty, np.zeros(len(block)), exact=True)
    return own, within


def needs_columns(problem: Problem) -> bool:
    """Whether slopes nearly repeat other coded terms, as year:store does store:arm, in a design that QR can take.

    The sparse solve would lose digits there, or take a column for redundant. A level's own intercept does no harm.
    """
    layout, block = problem.design.layout, problem.rows.whole()
    with_slopes = sum(bool(term.numbers) for term in layout.coded)
    if (
        not with_slopes
        or block.width > WIDEST_BY_QR
        or (len(level_sets(layout)) == 1 and with_slopes < len(layout.coded))
    ):
        return False
    own = _arranged(problem, block, np.ones(block.width, bool))
    try:
        own, within = _without_aliased(problem, own, Within(own.coded, block.w, own.penalty, block.y, exact=True))
        null, shares = null_vector(block, own, within)
    except NotConverged:
        return True
    factorisation = within.factorisation
    inflation = factorisation.inverse().diagonal * finite(factorisation.matrix.diagonal)
    return bool(inflation.max() > INFLATED or np.abs(block.times(null)).max() > UNMOVED * shares.max())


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
        own = _arranged(problem, block, np.ones(len(names), bool))
        if (width := np.count_nonzero(~own.held)) > problem.rows.count:
            raise TooFewRows(
                f"{width:,} coefficients cannot be estimated from {problem.rows.count:,} rows. "
                'Merge rare levels, or use the penalty "ridge".',
                field="data",
            )
        found = _fitted(problem, loss, own, own.penalty)
        if len(found.first.aliased):
            own = _without_aliased(problem, own, found.first)[0]
            found = _fitted(problem, loss, own, own.penalty)
        unestimated, null, warnings = np.flatnonzero(own.held[own.places]).tolist(), None, []
        if unestimated:
            null, shares = null_vector(block, own, found.first)
            warnings.append(_redundancy_notice(problem, unestimated, shares > INVOLVED))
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
    if not every:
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
        if problem.design.intercept and len(term.factors) == 1 and not (term.spans_constant or weights[-1]):
            coefficients[0] += mean  # The baseline is one of those levels.
            coefficients[columns] -= mean
    return coefficients


class LargePenalised(_OnCodes, Penalised):
    def _plan(self, problem: Problem) -> Plan:
        """The sparse solve finds the redundant terms itself."""
        return self._plan_as_written(problem)

    def route(self, problem: Problem, plan: Plan, folds: Folds | None) -> Route:
        loss, arrange = self.spec.loss, partial(_arranged, problem)
        route = (RidgeRoute if plan.is_ridge and shared.is_served(loss) else LassoRoute)(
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
        columns = solution.arrangement.columns[solution.found.first.redundant].tolist()
        if not (redundant := [j for j in columns if not plan.penalised[j]]):
            return solution
        names = listing(plan.names[j] for j in redundant)
        notice = Notice(
            "redundant_terms", f"These unpenalised terms follow from others: {names}. Their estimates are null."
        )
        return replace(solution, unestimated=redundant, warnings=[*solution.warnings, notice])
