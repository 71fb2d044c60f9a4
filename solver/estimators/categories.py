"""Which requests with large categories are fitted on codes, and by which estimator."""

from dataclasses import replace

import numpy as np

from ..base.errors import NotConverged, Separation, TooFewRows, Unbounded
from ..base.run import current_run, require_memory
from ..data.passes import block_height
from ..design.design import INTERCEPT
from ..design.layout import Layout
from ..linalg.sparse.design import numbers_needed
from ..losses.custom import Custom
from ..losses.huber import Huber
from ..losses.likelihood import Likelihood
from ..losses.quantile import Pinball
from ..optimize.sparse.aliasing import is_idle
from ..optimize.sparse.convex import is_bowl
from ..optimize.sparse.within import finite
from .any_loss import AnyLoss
from .bounded_categories import BoundedCategories, BoundedRobust, bounds_a_dependency
from .coded import LevelSolution, is_served
from .estimator import USUAL_FIELDS, Estimator
from .fit import Fit
from .least_squares import LeastSquares
from .level_fits import LargeCategories, LargePenalised
from .penalised import Penalised
from .problem import Problem
from .robust_categories import RobustCategories

# A request with any other field takes the general path.
SERVED = USUAL_FIELDS | {"diagnostics", "sigma", "untransform", "penalty", "path", "bounds"}
ROW_NUMBERS, ROBUST_ROW_NUMBERS = 10, 35  # The vectors of work that a fit holds.
WIDEST_BY_QR = 4_000  # Columns, past which the general path takes minutes.
# Variance inflations. Past the first, among the levels, a slope, a sandwich or a robust loss loses digits. Past the
# second, a robust loss under bounds, whose columns cannot be whitened, stops short.
INFLATED, INFLATED_UNDER_BOUNDS = 1e5, 1e8


def fitted_on_codes(general: Estimator, problem: Problem) -> tuple[Estimator, Fit] | None:
    """None leaves the fit to the `general` estimator, as also where its QR keeps digits that the sparse solve loses."""
    if (found := _on_codes(general, problem)) is None:
        return None
    (estimator, problem), is_narrow = found, problem.rows.width <= WIDEST_BY_QR
    # Where terms have no estimates without their bounds, it takes the general path to tell which the bounds give.
    is_bounded = isinstance(estimator, BoundedCategories)
    try:
        fit = estimator.fitted(problem)
    except (NotConverged, Separation, TooFewRows, Unbounded) as error:
        if is_bounded or (is_narrow and isinstance(error, NotConverged)):
            return None
        raise
    is_passed_on = (is_bounded and bounds_a_dependency(fit)) or (is_narrow and not _keeps_digits(fit))
    return None if is_passed_on else (estimator, fit)


def _keeps_digits(fit: Fit) -> bool:
    """It does not where levels nearly repeat others, as year:store does store:arm, or only light rows link them."""
    solution, block, spec = fit.solution, fit.problem.rows.whole(), fit.spec
    assert isinstance(solution, LevelSolution)
    first, null = solution.found.first, solution.null
    diagonal = finite(first.factorisation.matrix.diagonal)
    squares, is_robust = np.append(first.norms**2, diagonal), not is_served(fit.loss)
    if is_robust and spec.bounds and (first.variances() * squares).max() > INFLATED_UNDER_BOUNDS:
        return False
    has_slopes = any(own.has_values for own in solution.arrangement.sets)
    has_sandwich = spec.cluster or spec.error_kind not in (None, "classical", "bootstrap")
    if spec.penalty or not (has_slopes or has_sandwich or is_robust):
        return True
    if has_slopes and null is not None and not is_idle(block, null):
        return False
    return bool((first.factorisation.exactly().inverse().diagonal * diagonal).max() <= INFLATED)


def _on_codes(estimator: Estimator, problem: Problem) -> tuple[Estimator, Problem] | None:
    """The same model for the sparse solve, if that serves the request and its rows fit in memory."""
    rows, n, kind = problem.rows, problem.source.n_rows, _kind_for(estimator, problem.design.layout)
    count = sum(term.parts for term in problem.design.layout.coded)
    work = ROW_NUMBERS if is_served(estimator.spec.loss) else ROBUST_ROW_NUMBERS
    numbers = n * (3 * rows.dense_width + 3 * count + work) + numbers_needed(n, count)
    if kind is None or 8 * numbers > current_run().limits.max_memory_bytes:
        width = problem.rows.width
        require_memory(4 * width * min(n, block_height(width)), f"the columns of {width:,} terms")
        return None
    require_memory(numbers, "the rows, with their levels as codes")
    rows = rows.joined(rows.whole())
    if isinstance(loss := estimator.spec.loss, Custom) and not is_bowl(loss.meaning, rows):
        return None
    return kind(estimator.spec), replace(problem, rows=rows, whole=rows)


def _kind_for(estimator: Estimator, layout: Layout) -> type[Estimator] | None:
    spec, loss, penalty = estimator.spec, estimator.spec.loss, estimator.spec.penalty
    # The profile of least squares is Wald's parabola, and takes no refits.
    served = SERVED | {"interval_method"} if type(estimator) is LeastSquares else SERVED
    if type(estimator) not in (LeastSquares, AnyLoss, Penalised) or not served.issuperset(spec.given):
        return None
    # A cost that may have several minima needs the general path's search.
    is_convex = is_served(loss) and not (isinstance(loss, Likelihood) and loss.link not in loss.family.convex)
    if not (is_convex or isinstance(loss, Huber | Pinball | Custom)):
        return None
    if spec.bounds and isinstance(loss, Likelihood) and loss.edges:
        return None
    if spec.bounds and penalty is None:
        is_about_design = {"anova", "diagnostics"} & {*spec.include}  # They need more than the terms that stay free.
        # The fit without bounds mixes the slopes of a level, so that a bound would no longer be on one of them.
        if is_about_design or any(term.numbers for term in layout.coded):
            return None
        return BoundedCategories if is_convex else BoundedRobust
    if penalty is None:
        return LargeCategories if is_convex else RobustCategories
    # The general path tells whether bounds settle unpenalised terms that are redundant or separate the rows.
    has_loose_bounds = spec.bounds and (penalty.exclude or INTERCEPT in spec.bounds)
    return None if 0 in penalty.given or has_loose_bounds else LargePenalised
