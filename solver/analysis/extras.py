"""The parts of a result that only some requests ask for."""

from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..base.errors import Notice
from ..base.run import require_memory
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..inference.validation import validate
from .diagnostics import diagnose


def extras(estimator: Estimator, fit: Fit) -> tuple[dict[str, Any], list[Notice]]:
    include, sections, warnings = fit.spec.include, dict[str, Any](), list[Notice]()
    if fit.spec.validate is not None:
        sections["validation"], warnings = validate(estimator, fit)
    if "residuals" in set(include) - estimator.own_sections:
        sections["residuals"] = _residuals(fit)
    if "covariance" in include:
        sections["covariance"] = _covariance(fit)
        if sections["covariance"] is None:
            detail = (
                'This fit has no standard errors, so it has no covariance. std_errors "bootstrap" serves any model.'
            )
            warnings.append(Notice("no_covariance", detail))
    # "notable_rows" asks for diagnostics wherever the model has them, as a summary for people does.
    if "diagnostics" in estimator.fields - estimator.own_sections and {"diagnostics", "notable_rows"} & {*include}:
        sections["diagnostics"], findings = diagnose(estimator, fit)
        warnings += findings
    return sections, warnings


def _residuals(fit: Fit) -> Vector:
    """y less the prediction, for every row that has both."""
    source, model = fit.problem.source, fit.model
    require_memory(3 * source.n_rows, "the residuals")
    residuals, rows = np.full(source.n_rows, np.nan), model.rows(source, model.reading(response=True, lenient=True))
    with np.errstate(all="ignore"):
        for index, values in rows.collect(lambda block: (block.index, block.y - model.mean(block))):
            residuals[index] = values
    return residuals


def _covariance(fit: Fit) -> dict[str, Any] | None:
    form, uncertainty = fit.model.form, fit.model.uncertainty
    if uncertainty is None:
        return None
    require_memory(6 * len(form.names) ** 2, "the covariance")
    covariance = uncertainty.covariance(form)
    unresolved = np.flatnonzero(np.isnan(uncertainty.coefficient_errors(form))).tolist()
    absent = [*fit.solution.unestimated, *fit.solution.fixed, *unresolved]
    covariance[absent] = covariance[:, absent] = np.nan
    return {"terms": list(form.names), "values": covariance}
