"""Which requests with large categories are fitted on codes, and by which estimator."""

from dataclasses import replace

from ..base.run import current_run, require_memory
from ..data.passes import block_height
from ..design.design import INTERCEPT
from ..linalg.sparse.design import numbers_needed
from ..losses.custom import Custom
from ..losses.huber import Huber
from ..losses.likelihood import Likelihood
from ..losses.quantile import Pinball
from ..optimize.sparse.robust import is_bowl
from .any_loss import AnyLoss
from .bounded_categories import BoundedCategories, BoundedRobust, starts_unbounded
from .coded import is_served
from .estimator import USUAL_FIELDS, Estimator
from .least_squares import LeastSquares
from .level_fits import LargeCategories, LargePenalised
from .penalised import Penalised
from .problem import Problem
from .robust_categories import RobustCategories

# A request with any other field takes the general path.
SERVED = USUAL_FIELDS | {"diagnostics", "sigma", "untransform", "penalty", "path", "bounds"}
ROW_NUMBERS, ROBUST_ROW_NUMBERS = 10, 35  # The vectors of work that a fit holds.


def on_codes(estimator: Estimator, problem: Problem) -> tuple[Estimator, Problem] | None:
    """The same model for the sparse solve, if that serves the request and its rows fit in memory."""
    rows, n, kind = problem.rows, problem.source.n_rows, _kind_for(estimator)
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
    problem = replace(problem, rows=rows, whole=rows)
    if issubclass(kind, BoundedCategories) and not starts_unbounded(estimator.spec, problem):
        return None
    return kind(estimator.spec), problem


def _kind_for(estimator: Estimator) -> type[Estimator] | None:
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
        return None if is_about_design else BoundedCategories if is_convex else BoundedRobust
    if penalty is None:
        return LargeCategories if is_convex else RobustCategories
    # The general path tells whether bounds settle unpenalised terms that are redundant or separate the rows.
    has_loose_bounds = spec.bounds and (penalty.exclude or INTERCEPT in spec.bounds)
    return None if 0 in penalty.given or has_loose_bounds else LargePenalised
