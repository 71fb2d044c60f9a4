"""The warnings that any fit may need."""

from collections.abc import Iterable, Mapping

from ..base.arrays import Vector
from ..base.errors import Notice, listing
from ..data.gaps import suspect_missing_codes
from ..data.table import Source
from ..design.outline import Outline
from ..design.unknown_names import unmatched_labels
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..estimators.goodness import is_overdispersed, overdispersion_notice
from ..estimators.spec import FitSpec
from ..losses.joint import JointLoss
from .std_errors import Inference


def dropped_notice(dropped: int, kept: int, gaps: Iterable[str]) -> Notice:
    detail = f"Left out {dropped:,} of {dropped + kept:,} rows for missing values in {listing(sorted(gaps))}."
    return Notice("rows_dropped", detail)


def table_notices(source: Source, outline: Outline, spec: FitSpec, deviations: Mapping[str, Vector]) -> list[Notice]:
    """Those about the table as a whole. `deviations` are those of any columns that the fit has measured."""
    suspects = suspect_missing_codes(source, [*outline.used, *spec.weighting.fields], deviations)
    return [*source.notices, *suspects, *unmatched_labels(source, outline.label_comparisons)]


def fit_notices(estimator: Estimator, fit: Fit, inference: Inference) -> list[Notice]:
    notices, problem, design = [], fit.problem, fit.model.design
    if problem.n_dropped:
        notices.append(dropped_notice(problem.n_dropped, problem.whole.n, problem.whole.census.gaps))
    is_judged_by_spread = estimator.splits_deviance and design.classes is None and not isinstance(fit.loss, JointLoss)
    varies = not is_judged_by_spread or fit.totals.y.about_mean(fit.totals.weight)
    if not varies:
        detail = f"{design.outline.response} is the same in every row, so R² and the tests are undefined."
        notices.append(Notice("constant_response", detail))
    if fit.df_residual <= 0 and not (fit.has_known_scale and inference.uncertainty):
        detail = "There are no more rows than coefficients, so nothing is left to estimate the standard errors from."
        notices.append(Notice("no_residual_df", detail))
    elif varies and fit.is_perfect:
        notices.append(Notice("perfect_fit", "The residuals are within rounding of zero, so the tests are undefined."))
    if inference.uncertainty and inference.is_classical and is_overdispersed(fit):
        notices.append(overdispersion_notice(fit, estimator.overdispersion_remedy()))
    return notices
