"""Which requests with large categories are fitted on codes, and by which estimator."""

from dataclasses import replace

from ..base.run import current_run, require_memory
from ..data.passes import block_height
from ..linalg.sparse.design import numbers_needed
from ..losses.custom import Custom
from ..losses.huber import Huber
from ..losses.likelihood import Likelihood
from ..losses.quantile import Pinball
from ..optimize.sparse.robust import is_bowl
from .any_loss import AnyLoss
from .coded import is_served
from .estimator import USUAL_FIELDS, Estimator
from .least_squares import LeastSquares
from .level_fits import LargeCategories, LargePenalised
from .penalised import Penalised
from .problem import Problem
from .robust_categories import RobustCategories

SERVED = USUAL_FIELDS | {"diagnostics", "sigma", "untransform", "penalty", "path"}  # Others take the general path.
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
    return kind(estimator.spec), replace(problem, rows=rows, whole=rows)


def _kind_for(estimator: Estimator) -> type[Estimator] | None:
    spec, loss, penalty = estimator.spec, estimator.spec.loss, estimator.spec.penalty
    if type(estimator) not in (LeastSquares, AnyLoss, Penalised) or not SERVED.issuperset(spec.given):
        return None
    # A cost that may have several minima needs the general path's search.
    is_convex = is_served(loss) and not (isinstance(loss, Likelihood) and loss.link not in loss.family.convex)
    if not (is_convex or isinstance(loss, Huber | Pinball | Custom)):
        return None
    if penalty is None:
        return LargeCategories if is_convex else RobustCategories
    return None if 0 in penalty.given else LargePenalised
