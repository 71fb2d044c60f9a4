"""Refits with some coefficients removed or held, for the likelihood ratios and profiles of a plain model."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from ..base.arrays import Vector
from ..base.errors import NotConverged, NotFinite, Separation
from ..data.block import Block
from ..data.narrowing import on_columns
from ..design.curve import Curve
from ..design.form import Linear
from ..losses.likelihood import Likelihood
from ..losses.squared import Squared
from ..optimize.newton.chords import Chords
from ..optimize.newton.local_model import Local, in_few_blocks, smooth_local
from ..optimize.newton.minimise import minimise
from ..optimize.regulariser import Regulariser
from .fit import Deviance, Fit

MOST_HALVINGS = 8  # Of a step along a profile, where the refit at its end fails.


def _deviance(fit: Fit, mean_cost: float) -> float:
    return mean_cost * fit.totals.weight * (1 if isinstance(fit.loss, Squared) else 2)


def without(fit: Fit, columns: Sequence[int]) -> Deviance | None:
    """Least squares needs no refit, as its Wald tests are exact."""
    if not (fit.model.is_plain and isinstance(fit.loss, Likelihood)) or fit.spec.bounds:
        return None
    if not columns:
        return Deviance(_deviance(fit, fit.solution.objective), fit.solution.rank)
    kept = np.delete(np.arange(fit.problem.rows.width), columns)
    names = [fit.model.form.names[j] for j in kept.tolist()]
    found = minimise(on_columns(fit.problem.rows, kept), fit.loss, names, Regulariser.none(len(kept)))
    return Deviance(_deviance(fit, found.objective), len(kept) - len(found.unestimated))


def profile(fit: Fit, j: int) -> Callable[[float], float] | None:
    model, rows, uncertainty = fit.model, fit.problem.rows, fit.model.uncertainty
    if not (model.is_plain and isinstance(fit.loss, Likelihood | Squared)):
        return None
    is_smooth = isinstance(fit.loss, Likelihood) and not fit.spec.bounds
    if not (is_smooth and isinstance(model.form, Linear) and uncertainty is not None and fit.whitens_late):
        return _refits(fit, j)
    scale, rows = _deviance(fit, 1 / rows.count), in_few_blocks(rows)
    return Chords(
        partial(_refits, fit, j),
        lambda point: rows.reduce(partial(smooth_local, fit.loss, point, False), Local.plus),
        fit.solution.coefficients,
        fit.solution.objective * rows.count,
        uncertainty.root * math.sqrt(scale / 2 / fit.dispersion),
        model.form.gradients([j])[0],
        scale,
    )


def _refits(fit: Fit, j: int) -> Callable[[float], float]:
    """Each starts from the nearest value so far on the way out, and so stays in the optimum's own valley."""
    estimate, solved = float(fit.estimates[j]), {float(fit.estimates[j]): fit.estimates}
    lower, upper = fit.problem.bounds(fit.spec.bounds)
    lower[list(fit.solution.unestimated)] = upper[list(fit.solution.unestimated)] = 0.0

    def nearest_to(value: float) -> float:
        passed = (other for other in solved if min(value, estimate) <= other <= max(value, estimate))
        return min(passed, key=lambda other: abs(other - value))

    def refit(value: float) -> float:
        start = solved[nearest := nearest_to(value)].copy()
        if not fit.spec.parameters:  # The others must follow, or the start may be far off or outside the loss's domain.
            course = _tangent(fit, j) if nearest == estimate else (start - fit.estimates) / (nearest - estimate)
            start = np.clip(start + (value - nearest) * course, lower, upper)
        start[j] = lower[j] = upper[j] = value
        solved[value], cost = (_curve_at if fit.spec.parameters else _line_at)(fit, j, start, lower, upper)
        return cost

    def approach(value: float, halvings: int) -> float:
        try:
            return refit(value)
        except (NotConverged, NotFinite, Separation):
            if fit.spec.parameters or not halvings:
                raise
        approach((nearest_to(value) + value) / 2, halvings - 1)
        return approach(value, halvings - 1)

    @cache  # A second search may round otherwise, and so undo the bracket about a root.
    def deviance(value: float) -> float:
        return _deviance(fit, fit.solution.objective if value == estimate else approach(value, MOST_HALVINGS))

    return deviance


def _tangent(fit: Fit, j: int) -> Vector:
    """How the coefficients move along the profile of the j-th, at the optimum."""
    assert fit.model.uncertainty is not None
    root = fit.model.form.reported(fit.model.uncertainty.root)
    return np.asarray(root @ root[j] / (root[j] @ root[j]))


def _line_at(fit: Fit, j: int, start: Vector, lower: Vector, upper: Vector) -> tuple[Vector, float]:
    rows, form, shift = fit.problem.rows, fit.model.form, fit.model.design.shift
    if j == 0 and shift.any():  # The reported intercept is a coefficient only of the columns as they were written.
        found = minimise(
            rows.transformed(partial(_unshifted, shift)), fit.loss, form.names, Regulariser.within(lower, upper), start
        )
        return found.coefficients, found.objective
    found = minimise(rows, fit.loss, form.names, Regulariser.within(lower, upper), form.working(start))
    return form.reported(found.coefficients), found.objective


def _unshifted(shift: Vector, block: Block) -> Block:
    return block.with_dense(block.dense + shift[block.dense_places])


def _curve_at(fit: Fit, _j: int, start: Vector, lower: Vector, upper: Vector) -> tuple[Vector, float]:
    from ..optimize.curves.solve import CurveProblem, refit_curve  # A linear fit need not load the searches.

    form, rows = fit.model.form, fit.problem.rows
    assert isinstance(form, Curve)
    try:
        found = refit_curve(CurveProblem(form, rows, fit.loss, lower, upper), start)
    except NotConverged as error:  # Other parameters are running off, and the cost is as near its limit as it gets.
        last = np.array([error.facts["last_iterate"][name] for name in form.names])
        if not np.isfinite(cost := fit.loss.cost(rows, partial(form.eta, coefficients=last))):
            raise NotFinite("The curve is not finite there.") from None
        return start, cost
    return found.coefficients, found.objective
