"""An unpenalised fit under any loss, within any bounds."""

from dataclasses import replace

import numpy as np

from ..base.arrays import Vector
from ..base.errors import InvalidRequest, NotConverged, Notice
from ..data.rows import Rows
from ..losses.likelihood import Likelihood
from ..losses.loss import Loss
from ..optimize.dependencies import conditioning_notices
from ..optimize.newton.minimise import minimise
from ..optimize.regulariser import Regulariser
from ..optimize.solution import Solution
from .estimator import Estimator
from .fit import Fit
from .problem import Problem
from .request import Bounds
from .theta import estimating_theta

_NOT_UNIQUE = Notice(
    "redundant_terms",
    "Some terms follow from others, and the bounds keep them all in the fit. Other coefficients fit equally well.",
)


class AnyLoss(Estimator):
    noun = "an unpenalised linear model"

    def check(self) -> None:
        super().check()
        spec = self.spec
        if spec.method not in ("auto", "minimize"):
            need = "a penalty" if spec.method == "coordinate_descent" else "the squared loss and no bounds"
            raise InvalidRequest(f'The method "{spec.method}" needs {need}. Use "auto" or "minimize".', field="method")

    @estimating_theta
    def solve(self, problem: Problem) -> Solution:
        return solve_any_loss(problem, self.spec.loss, self.spec.bounds, self.spec.seed)

    def refit(self, fit: Fit, rows: Rows) -> Solution:
        """A likelihood is climbed from the fit's own coefficients."""
        spec, loss = self.spec, self.spec.loss
        if not isinstance(loss, Likelihood) or loss.needs_theta:
            return super().refit(fit, rows)
        return solve_any_loss(fit.problem.on(rows), loss, spec.bounds, spec.seed, fit.solution.coefficients)


def solve_any_loss(problem: Problem, loss: Loss, bounds: Bounds, seed: int, start: Vector | None = None) -> Solution:
    form, rows = problem.form, problem.rows
    if not bounds:
        problem.require_enough_rows()
    lower, upper = problem.bounds(bounds)
    try:
        if isinstance(loss, Likelihood) and loss.link == "inverse" and loss.strata is not None:
            # The same rows are separated under the log link, where the search can tell.
            minimise(rows, replace(loss, link="log"), form.names, Regulariser.within(-upper, -lower))
        found = minimise(rows, loss, form.names, Regulariser.within(lower, upper), start, seed)
    except NotConverged as error:
        if len(working := np.array(list(error.facts["last_iterate"].values()))):
            _refuse_edges(rows, loss, working)
            error.facts["last_iterate"] = dict(zip(form.names, form.reported(working).tolist(), strict=True))
        raise
    _refuse_edges(rows, loss, found.coefficients)
    factor, unpinned = found.factor, [name for j, name in enumerate(form.names) if lower[j] < upper[j]]
    dropped = factor is None or factor.redundancy is None or bool(found.unestimated)
    terms = problem.design.spans if len(unpinned) == rows.width else {}
    notices = [_NOT_UNIQUE] if not dropped else [] if factor is None else conditioning_notices(factor, unpinned, terms)
    return replace(
        found,
        redundancy=factor.redundancy if factor is not None and len(unpinned) == rows.width else None,
        needs_low=factor is not None and factor.needs_low,
        spreads=factor.spreads(rows) if factor is not None and len(unpinned) == rows.width else None,
        warnings=[*notices, *found.warnings],
    )


def _refuse_edges(rows: Rows, loss: Loss, coefficients: Vector) -> None:
    if isinstance(loss, Likelihood) and loss.edges:
        rows.collect(lambda block: loss.refuse_edges(block, block.linear(coefficients)))
