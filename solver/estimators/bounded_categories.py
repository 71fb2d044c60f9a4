"""Bounds beside large categories, without a penalty. A fit without them tells which terms have estimates."""

from dataclasses import replace

import numpy as np

from ..losses.likelihood import Likelihood
from ..losses.squared import Squared
from ..optimize.newton.minimise import ZERO_SCALE
from ..optimize.regulariser import Regulariser
from ..optimize.solution import Solution
from ..optimize.sparse.aliasing import involved_in
from ..optimize.sparse.convex import Minimiser
from ..optimize.sparse.degrees import is_invertible
from ..optimize.sparse.within import Within
from . import coded as shared
from .fit import Fit
from .level_fits import LargeCategories
from .problem import Problem
from .robust_categories import RobustCategories
from .theta import estimating_theta


def bounds_a_dependency(fit: Fit) -> bool:
    """Whether a term with bounds is among those that follow from each other. One that was left out may be needed."""
    assert isinstance(fit.solution, shared.LevelSolution)
    if (null := fit.solution.null) is None:
        return False
    bounded = Regulariser.within(*fit.problem.bounds(fit.spec.bounds)).bounded
    return bool(involved_in(fit.problem.rows.whole(), null)[bounded].any())


class BoundedCategories(LargeCategories):
    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        spec, loss = self.spec, self.spec.loss
        # Least squares stands in for a robust loss, as the same terms have estimates under both.
        start = LargeCategories(spec if shared.is_served(loss) else replace(spec, loss=Squared())).solve(problem)
        assert isinstance(start, shared.LevelSolution)
        own, block = start.arrangement, start.arrangement.coded.block
        limits = Regulariser.within(*map(own.from_design, problem.bounds(spec.bounds))).pinned(own.held)
        if shared.is_served(loss) and limits.free(start.found.coefficients)[~own.held].all():
            return start
        minimiser = Minimiser(own, loss, limits)
        first = start.found.coefficients if minimiser.kinks is None else None
        found = minimiser.on_ties(minimiser.minimum(limits, first), limits)
        free = limits.free(found.coefficients)
        weights = block.weighted(loss.scores(block, found.eta)[1]) if isinstance(loss, Likelihood) else block.w
        within = Within(own.coded, weights, np.where(free, 0.0, np.inf), 0 * found.eta, exact=is_invertible(own.coded))
        return replace(
            start,
            coefficients=own.to_design(found.coefficients),
            rank=int(free.sum()),
            root=None if found.collapsed else own.to_design(within.whole_root),
            fixed=np.flatnonzero(~(free | own.held)[own.places]).tolist(),
            warnings=[*start.warnings] + [ZERO_SCALE] * found.collapsed,
            **shared.common_facts(replace(found, within=within, first=within), loss),
        )


class BoundedRobust(BoundedCategories, RobustCategories):
    pass
