"""A fit from end to end: table, estimator, solution, model, then inference and metrics."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .base.errors import InvalidRequest, Notice
from .base.run import report_progress
from .base.threads import serial_blas
from .data.frames import Data, as_source
from .data.table import Source
from .estimators.choose import estimator_for, fitted_to
from .estimators.estimator import QUESTION_FIELDS, Estimator
from .estimators.fit import Fit
from .estimators.spec import FitSpec
from .inference.coefficients import coefficient_table, with_ratios
from .inference.notices import fit_notices, table_notices
from .inference.profile import unreliable_intervals, with_profiles
from .inference.std_errors import infer
from .inference.wald import wald_test
from .model.document import checking, load_single
from .model.metrics import Metrics
from .model.model import Model
from .model.prediction import Prediction
from .model.request import PredictionOptions
from .model.result import FitResult
from .model.tables import Estimate

if TYPE_CHECKING:
    from .groups.fit import GroupedResult
    from .groups.model import GroupedModel


@serial_blas
def fit(
    data: Data, formula: str = "y ~ .", *, predict: Data | bool = False, **options: Any
) -> "FitResult | GroupedResult":
    """Fit `formula` to a mapping of columns or a data frame. The options are a fit request's fields.

    `predict` is a table of new rows, or True for those of `data`.
    """
    estimator = estimator_for(spec := FitSpec.of(formula=formula, **options))
    for name in ("interval", "times", "untransform") if predict is False else ():
        if getattr(spec, name):
            raise InvalidRequest(f"{name} needs predictions: set predict to true or to a table.", field=name)
    report_progress("reading", 0.0)
    estimator = estimator.settled(source := as_source(data))
    source = estimator.prepared(source)
    new_rows = source if predict is True else None if predict is False else as_source(predict)
    if spec.by:
        from .groups.fit import fit_groups

        return fit_groups(estimator, source, new_rows, fit_source)
    return fit_source(estimator, source, new_rows)


def load_model(document: Mapping[str, Any]) -> "Model | GroupedModel":
    """The model that `to_dict` described."""
    with checking(document):
        if "by" not in document:
            return load_single(document)
        from .groups.model import GroupedModel

        return GroupedModel.from_dict(document)


def fit_source(estimator: Estimator, source: Source, new_rows: Source | None = None) -> FitResult:
    """One model for all of a prepared `source`. `new_rows` is `source` itself to predict the training rows."""
    estimator, found = fitted_to(estimator, source)
    spec = estimator.spec
    report_progress("inference", 0.0)
    metrics = {"n": 0, "n_dropped": found.problem.n_dropped} | estimator.metrics(found)
    inference = infer(estimator, found)
    found.model = replace(found.model, uncertainty=inference.uncertainty)
    coefficients, warnings = coefficient_table(found)
    warnings = [*fit_notices(estimator, found, inference), *found.solution.warnings, *inference.warnings, *warnings]
    coefficients, method, findings = _intervals(estimator, found, coefficients, inference.is_classical)
    warnings += findings
    if not inference.is_classical:
        metrics |= _robust_tests(found, metrics)
    if found.loss.link_function.ratios and not spec.parameters:
        coefficients = with_ratios(coefficients)
    coefficients, sections, findings = estimator.sections(found, coefficients)
    facts = {"std_errors": inference.facts} if inference.facts else {}
    parts = [(facts | _settings(found) | method | sections, findings)]
    if estimator.has_instruments:
        from .inference.instruments import instrument_tests

        parts.append(instrument_tests(estimator, found))
    if not QUESTION_FIELDS.isdisjoint(spec.given):
        from .inference.questions import answers

        parts.append(answers(estimator, found, inference.is_classical))
    if spec.validate is not None or set(spec.include) - {"path"}:
        from .analysis.extras import extras

        parts.append(extras(estimator, found))
    sections = {name: section for part, _ in parts for name, section in part.items()}
    warnings += [notice for _, findings in parts for notice in findings]
    if not spec.by:
        spreads, plain = found.solution.spreads, found.problem.design.layout.plain
        spans = {name: slice(place, place + (found.model.widths.get(name) or 1)) for name, place in plain.items()}
        deviations = {} if spreads is None else {name: spreads[span] for name, span in spans.items()}
        warnings = table_notices(source, found.problem.design.outline, spec, deviations) + warnings
        problem = found.problem
        found.model = found.model.knowing(problem.source, problem.reading, estimator.series(source), spec.time)
    prediction = None if new_rows is None else _predict(found, new_rows, posted=new_rows is source)
    if prediction is not None:
        # That a dropped row has no prediction goes without saying.
        repeated = "missing_inputs" if new_rows is source and (metrics["n_dropped"] or spec.subset) else None
        warnings += [notice for notice in prediction.warnings if notice not in warnings and notice.code != repeated]
    return FitResult(
        spec.formula, found.model, coefficients, metrics, _solver_facts(found), warnings, prediction, sections
    )


def _intervals(
    estimator: Estimator, found: Fit, rows: list[Estimate], is_classical: bool
) -> tuple[list[Estimate], dict[str, str], list[Notice]]:
    """The coefficients with the intervals that were asked for, and the name of the method unless it is Wald's."""
    spec = found.spec
    if not is_classical:
        if spec.interval_method == "profile":
            detail = (
                'These weights cannot be counts, so there is no likelihood. Set std_errors to "classical" if they are.'
            )
            raise InvalidRequest(detail, field="interval_method")
        if spec.error_kind == "bootstrap":
            return rows, {"interval_method": "percentile"}, []
    elif (spec.interval_method or estimator.interval_method) == "profile":
        rows, warnings = with_profiles(estimator, found, rows)
        return rows, {"interval_method": "profile"}, warnings
    return rows, {}, unreliable_intervals(estimator, found, rows) if spec.parameters else []


def _robust_tests(found: Fit, metrics: Metrics) -> Metrics:
    """The test of all the slopes, under the fit's own standard errors. A likelihood ratio would ignore them."""
    uncertainty, solution, first = found.model.uncertainty, found.solution, int(found.problem.rows.intercept)
    changed: Metrics = {name: math.nan for name in ("f_statistic", "f_p_value", "lr_p_value") if name in metrics}
    if uncertainty is None or math.isnan(metrics.get("f_statistic", math.nan)):
        return changed
    left_out = () if solution.redundancy is None else solution.redundancy.columns
    tested = np.setdiff1d(np.arange(first, len(solution.coefficients)), [*solution.unestimated, *left_out])
    if uncertainty.slopes is not None:
        return changed | dict(zip(("f_statistic", "f_p_value"), uncertainty.slopes, strict=True))
    if len(tested) > uncertainty.root.shape[1]:  # As with fewer clusters or resamples than terms.
        return changed
    test = wald_test("", solution.coefficients[tested], np.eye(len(solution.coefficients))[tested], uncertainty)
    return changed | {"f_statistic": test.statistic, "f_p_value": test.p_value}


def _predict(found: Fit, source: Source, posted: bool) -> Prediction:
    report_progress("predicting", 0.0)
    model, rows, options = found.model, found.problem.rows, found.spec.prediction_options
    if posted and rows.held is not None and rows.count == source.n_rows and options["interval"] != "prediction":
        model.check(asked := PredictionOptions(**options))
        return model.predict_rows(source, model.in_full(rows), asked)
    return model.predict(source, lenient=posted, **options)


def _solver_facts(found: Fit) -> dict[str, Any]:
    solution = found.solution
    return {
        "method": solution.method,
        "iterations": solution.iterations,
        "objective": solution.objective,
        "optimality": solution.optimality,
        **solution.facts,
    }


def _settings(found: Fit) -> dict[str, Any]:
    """What every sign depends on is said even if it was not asked."""
    design, loss = found.model.design, found.loss.to_dict()
    if design.classes is not None and design.positive is not None:
        loss["positive"] = design.classes.levels[design.positive]
    return {"loss": loss, "level": found.spec.level, **({"baselines": design.baselines} if design.baselines else {})}
