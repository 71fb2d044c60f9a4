"""Profile-likelihood intervals (Bates and Watts, 1988, "Nonlinear Regression Analysis and Its Applications", ch. 6).

An end is where the deviance, minimised over the other coefficients, has risen by the square of the critical value.
"""

import math
from collections.abc import Callable

import numpy as np

from ..base.errors import Interrupted, InvalidRequest, Notice, RegressdError, TooLarge, listing
from ..base.progress import counting
from ..data.sampling import sample_of
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..losses.squared import Squared
from ..model.tables import Estimate
from ..model.uncertainty import critical_values
from ..optimize.newton.chords import Chords

MOST_STEPS = 60
FURTHEST = 1e9  # In Wald half-widths. A profile that has not risen enough by here never will.
LEVEL = 1e-7  # The rise, over a doubling of the distance, of a profile that has levelled off.
OVERSHOOT = 1.05  # Each step aims this far past the end of a parabola, and at most doubles the distance.
END_TOLERANCE = 1e-9  # In Wald half-widths.
SCREENED_ROWS = 200
NEARLY_LINEAR = 0.1  # A curve that strays this little from its tangent, across the Wald interval, has a parabola.
FAR = 1.5  # The profile's interval is far from Wald's if its height at a Wald end is off by this factor.

Height = Callable[[float], float]


def _df(estimator: Estimator, fit: Fit) -> float:
    """As in R's confint, only least squares allows for its estimated variance."""
    return estimator.test_df(fit) if isinstance(fit.loss, Squared) else math.inf


def _critical(estimator: Estimator, fit: Fit) -> float:
    return float(critical_values(fit.spec.level, _df(estimator, fit)))


def _height(profile: Height, fit: Fit, j: int, critical: float) -> Height:
    """From a value of coefficient j to the root of the rise in scaled deviance, over the critical value."""
    least = profile(float(fit.estimates[j]))

    def height(value: float) -> float:
        try:
            return math.sqrt(max(profile(value) - least, 0.0) / fit.dispersion) / critical
        except (Interrupted, TooLarge):
            raise
        except RegressdError:  # The value lies outside the model's domain.
            return math.inf

    return height


def with_profiles(estimator: Estimator, fit: Fit, rows: list[Estimate]) -> tuple[list[Estimate], list[Notice]]:
    is_linear = fit.model.is_plain or fit.solution.on_codes
    if isinstance(fit.loss, Squared) and is_linear and not (fit.spec.parameters or fit.spec.bounds):
        return rows, []  # The profile is Wald's parabola.
    lower, upper = (
        fit.problem.bounds(fit.spec.bounds) if fit.spec.bounds else np.full((2, len(rows)), [[-np.inf], [np.inf]])
    )
    found, open_ended, critical = list(rows), [], _critical(estimator, fit)
    with counting("profiling", len(rows)) as advance:
        for j, row in enumerate(rows):
            if row.std_error > 0 and not fit.is_perfect:
                if (profile := estimator.profile(fit, j)) is None:
                    detail = f"A profile needs a likelihood, which the {fit.loss.kind} loss lacks here."
                    raise InvalidRequest(f'{detail} Use std_errors "bootstrap".', field="interval_method")
                ends = []
                for side, wald_end, bound in ((-1.0, row.lower, lower[j]), (1.0, row.upper, upper[j])):
                    end = profile.end(critical**2 * fit.dispersion, side) if isinstance(profile, Chords) else None
                    walk = row.estimate, wald_end, bound, bool(fit.spec.parameters)
                    ends.append(end or _end(_height(profile, fit, j, critical), *walk))
                found[j] = row._replace(lower=ends[0], upper=ends[1])
                open_ended += [row.term] * math.isnan(sum(ends))
            advance()
    detail = (
        f"The data sets no limit to {listing(open_ended)} on one side or both, as far as the model can be fitted. "
        "That end of the interval is null."
    )
    return found, [Notice("open_interval", detail)] if open_ended else []


def _end(height: Height, estimate: float, wald_end: float, bound: float, has_cliffs: bool) -> float:
    """Walks outward until the profile is high enough, in steps short enough for each fit to start from the last.

    A curve's domain may end at a cliff. Elsewhere a cliff is a refit that failed, and says nothing of the end.
    """
    from scipy.optimize import brentq

    def excess(distance: float) -> float:
        if (found := height(estimate + distance * half)) >= 1:
            beyond.append(found)
        return min(found, 4.0) - 1

    half, beyond = wald_end - estimate, list[float]()
    limit, inside, reached, distance = min((bound - estimate) / half, FURTHEST), 0.0, 0.0, 0.5
    for _ in range(MOST_STEPS):
        distance = min(distance, limit)
        if (here := height(estimate + distance * half)) >= 1:
            found = brentq(excess, inside, distance, xtol=END_TOLERANCE)
            return estimate + float(found) * half if has_cliffs or beyond[-1] < math.inf else math.nan
        if distance == limit or (distance > 100 and abs(here - reached) < LEVEL):
            break
        inside, reached, distance = distance, here, distance * (OVERSHOOT / max(here, OVERSHOOT / 2))
        distance = max(distance, 1.5 * inside) if inside > 2 else distance
    return bound if distance == limit < FURTHEST else math.nan


def unreliable_intervals(estimator: Estimator, fit: Fit, rows: list[Estimate]) -> list[Notice]:
    """For a curve. Only a parameter along which the curve bends is profiled, and only at its classical Wald ends.

    A bend spoils robust intervals just as much, although no profile can replace them.
    """
    model, is_robust = fit.model, bool(fit.spec.cluster) or fit.spec.error_kind not in (None, "classical")
    uncertainty = estimator.classical(fit) if is_robust else fit.model.uncertainty
    if uncertainty is None or fit.is_perfect:
        return []
    halves = uncertainty.coefficient_errors(model.form) * (critical := _critical(estimator, fit))
    sample, covariance, names = sample_of(fit.problem.rows, SCREENED_ROWS), uncertainty.root @ uncertainty.root.T, []
    eta, jacobian, (lower, upper) = model.eta(sample), model.jacobian(sample), fit.problem.bounds(fit.spec.bounds)
    for j, row in enumerate(rows):
        if not row.std_error > 0:
            continue
        step = covariance[j] * (halves[j] / covariance[j, j])
        tangent = jacobian @ step
        strays = (model.form.eta(sample, model.coefficients + side * step) - eta - side * tangent for side in (-1, 1))
        with np.errstate(all="ignore"):
            if all(np.linalg.norm(stray) < NEARLY_LINEAR * np.linalg.norm(tangent) for stray in strays):
                continue
        height = None if (profile := estimator.profile(fit, j)) is None else _height(profile, fit, j, critical)
        ends = (end for end in (row.estimate - halves[j], row.estimate + halves[j]) if lower[j] <= end <= upper[j])
        if height is not None and not all(1 / FAR < height(end) < FAR for end in ends):
            names.append(row.term)
    remedy = 'std_errors to "bootstrap"' if is_robust else 'interval_method to "profile"'
    detail = (
        f"The curve is far from linear in {listing(names)} across the intervals given, so their ends and p-values "
        f"mislead. Set {remedy}."
    )
    return [Notice("interval_unreliable", detail)] if names else []
