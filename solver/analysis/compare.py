"""Several models side by side, on the rows that all of them can use."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import Mask, Vector
from ..base.errors import Interrupted, InvalidRequest, Notice, RegressdError, TooFewRows, counted, listing
from ..base.run import require_memory, require_within
from ..base.threads import serial_blas
from ..data.block import Block
from ..data.derived import with_columns
from ..data.frames import Data, as_source
from ..data.rows import Rows
from ..data.table import Column, Source, Table
from ..design.outline import Outline
from ..design.weighting import Weighting
from ..estimators.choose import estimator_for, fitted_to
from ..estimators.estimator import QUESTION_FIELDS, Estimator
from ..estimators.spec import FitSpec
from ..inference.notices import fit_notices
from ..inference.std_errors import infer
from ..inference.validation import out_of_fold, validation_metrics
from ..losses.classes import ClassLoss
from ..losses.families import BinomialFamily, NegativeBinomialFamily, PoissonFamily
from ..losses.likelihood import Likelihood
from ..losses.loss import Eta, Loss
from ..model.model import Model
from ..model.request import PredictionOptions
from ..model.tables import Estimate, estimates_of, wald_columns
from .nesting import Fitted, by_position, nested_tests

SAME_LOSS = 1e-8  # Losses that agree to this share in every row differ only by rounding, which is no evidence.
_COMMON = "\0common"
_UNUSED = QUESTION_FIELDS | {"by", "validate", "interval", "interval_method", "untransform", "times", "level"}
_IN_SAMPLE = Notice(
    "in_sample",
    "The differences in loss are on the rows that the models were fitted to, which flatters the larger model. "
    "Set validate to compare them on rows held out.",
)
_SAVED = Notice(
    "in_sample",
    "A saved model is not refitted in the folds. If it was fitted to these rows, the differences in loss flatter it.",
)
_OUT_OF_RANGE = Notice(
    "not_estimable",
    "A difference in loss is null, because the first model's loss is undefined at some of the other's predictions, as "
    "Poisson's is below 0. Put the other model first.",
)
_NOT_ALIKE = Notice(
    "incomparable_likelihoods",
    "Some of these likelihoods are chances and others densities, so their AIC and BIC do not compare. "
    "Judge by the differences in loss, with validate.",
)


@dataclass
class _Entry:
    """One model on the common rows. `rows` and `eta` give its predictions: out of fold, if those were asked for."""

    model: Model
    report: dict[str, Any]
    rows: Rows
    eta: Eta
    fitted: Fitted | None = None


@serial_blas
def compare(
    data: Data,
    models: Sequence[Mapping[str, Any] | Model],
    *,
    validate: int | str | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> dict[str, Any]:
    """The reply of /v1/compare. A model is the fields of a fit, or a fitted `Model`, which is scored as it stands."""
    source, _ = as_source(data), PredictionOptions(level=level)
    if len(models) < 2:
        raise InvalidRequest("A comparison needs two models or more.", field="models")
    require_within("max_compared_models", len(models), "The number of models")
    require_memory(4 * source.n_rows, "the rows that the models have in common")
    given = [_naming_model(k, partial(_candidate, model, validate, seed)) for k, model in enumerate(models)]
    outlines = [_naming_model(k, partial(_outline, each, source)) for k, each in enumerate(given)]
    given, frequency = _by_maximum_likelihood(given, outlines), _check_alike(given, outlines)
    common = np.ones(source.n_rows, bool)
    for k, each in enumerate(given):
        common &= _naming_model(k, partial(_usable, each, source))
    while True:  # Leaving rows out can make new singletons among absorbed effects.
        if not common.any():
            raise TooFewRows("No row can be used by all the models.", field="models")
        shared = with_columns(source, {_COMMON: partial(_slice_of, common)}, ())
        entries = [_naming_model(k, partial(_entry, each, shared, frequency)) for k, each in enumerate(given)]
        used = [_marked(entry.fitted.fit.problem.rows, source.n_rows) for entry in entries if entry.fitted]
        if (narrower := np.logical_and.reduce([common, *used])).sum() == common.sum():
            break
        common = narrower
    tests, warnings = nested_tests([entry.fitted for entry in entries])
    differences = _differences(entries, source.n_rows, level)
    warnings += [_OUT_OF_RANGE] * any(math.isnan(row.estimate) for row in differences)
    warnings += [_IN_SAMPLE] * bool(differences and validate is None and any(entry.fitted for entry in entries))
    warnings += [_SAVED] * bool(differences and validate is not None and not all(entry.fitted for entry in entries))
    warnings += [_NOT_ALIKE] * (len({_is_discrete(entry.model.loss) for entry in entries if entry.fitted}) > 1)
    if left_out := source.n_rows - int(common.sum()):
        detail = f"Left out {counted(left_out)} that some model cannot use or has outside its subset."
        warnings.insert(0, Notice("rows_dropped", detail))
    return {
        "n": entries[0].report["metrics"]["n"],
        "level": level,
        "models": [entry.report for entry in entries],
        "tests": [test.to_dict() for test in tests],
        "differences": [row.to_dict() for row in differences],
        "warnings": [notice.to_dict() for notice in (*source.notices, *warnings)],
    }


def _naming_model(k: int, work: "partial[Any]") -> Any:
    try:
        return work()
    except Interrupted:
        raise
    except RegressdError as error:
        raise type(error)(f"In model {k + 1}: " + error.detail, **error.facts | {"model": k + 1}) from error


def _candidate(model: Mapping[str, Any] | Model, validate: int | str | None, seed: int) -> Estimator | Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, Mapping):
        raise InvalidRequest("A model with groups cannot be compared. Use evaluate.", field="models")
    spec = FitSpec.of(**{"seed": seed, **model})
    for name in [name for name in spec.given if name in _UNUSED or name in spec.include][:1]:
        raise InvalidRequest(f"{name} has no effect on one model of a comparison. Leave it out.", field="models")
    return estimator_for(replace(spec, validate=validate))


def _by_maximum_likelihood(given: list[Estimator | Model], outlines: Sequence[Outline]) -> list[Estimator | Model]:
    """REML's criterion depends on the fixed terms, so it compares only models that have the same ones."""
    fitted = {k: each for k, each in enumerate(given) if isinstance(each, Estimator)}
    mixed = {k: each for k, each in fitted.items() if "reml" in each.fields and each.spec.reml}
    fixed = {(frozenset(map(frozenset, outlines[k].terms)), outlines[k].intercept, outlines[k].offset) for k in mixed}
    if len(mixed) == len(fitted) and len(fixed) < 2:
        return given
    by_likelihood = {k: replace(each, spec=replace(each.spec, reml=False)) for k, each in mixed.items()}
    return [by_likelihood.get(k, each) for k, each in enumerate(given)]


def _check_alike(given: Sequence[Estimator | Model], outlines: Sequence[Outline]) -> str | None:
    """The frequency that they share."""
    responses = dict.fromkeys(re.sub(r"^[IC]?\((.*)\)$", r"\1", str(outline.response)) for outline in outlines)
    if len(responses) > 1:
        raise InvalidRequest(
            f"The models' responses are on different scales: {listing(responses)}. Their likelihoods and losses do "
            "not compare. Give them one left side, with a link in place of a transformation.",
            field="models",
        )
    if len(frequencies := {each.spec.frequency for each in given if isinstance(each, Estimator)}) > 1:
        raise InvalidRequest("The models must share one frequency, or they count different rows.", field="models")
    return next(iter(frequencies), None)


def _outline(each: Estimator | Model, source: Source) -> Outline:
    return each.design.outline if isinstance(each, Model) else each.outline(each.prepared(source))


def _usable(each: Estimator | Model, source: Source) -> Mask:
    if isinstance(each, Model):
        return _marked(each.rows(each.prepared(source, True), each.reading(True, lenient=True)), source.n_rows)
    return _marked(each.pose(each.prepared(source)).rows, source.n_rows)


def _marked(rows: Rows, count: int) -> Mask:
    marks = np.zeros(count, bool)
    for index in rows.collect(lambda block: block.index):
        marks[index] = True
    return marks


def _slice_of(marks: Mask, table: Table) -> Column:
    return Column("boolean", marks[table.first_row : table.first_row + table.n_rows].astype(float))


def _entry(each: Estimator | Model, source: Source, frequency: str | None) -> _Entry:
    if isinstance(each, Model):
        reading = replace(each.reading(True), weighting=Weighting(frequency=frequency, subset=_COMMON))
        rows = each.rows(each.prepared(source, True), reading)
        return _Entry(
            each, {"formula": each.design.outline.formula, "metrics": each.metrics(rows, each.eta)}, rows, each.eta
        )
    # The common rows lie within the model's own subset, whose column must still be kept out of a formula's dot.
    own = each.spec.subset and source.find(each.spec.subset)
    source = with_columns(source, {own: lambda table: table.column(_COMMON)}, ()) if own else source
    estimator = replace(each, spec=replace(each.spec, subset=own or _COMMON)).settled(source)
    estimator, fit = fitted_to(estimator, estimator.prepared(source))
    metrics, inference = estimator.metrics(fit), infer(estimator, fit)
    fit.model = replace(fit.model, uncertainty=inference.uncertainty)
    report: dict[str, Any] = {"formula": fit.spec.formula, "loss": fit.loss.to_dict(), "metrics": metrics}
    warnings = [*fit_notices(estimator, fit, inference), *fit.solution.warnings, *inference.warnings]
    entry = _Entry(fit.model, report, fit.rows, fit.model.eta, Fitted(estimator, fit, metrics, inference.is_classical))
    if fit.spec.validate is not None:
        held_out = out_of_fold(estimator, fit, fit.spec.validate)
        report["validation"], warnings = validation_metrics(fit, held_out), warnings + held_out.warnings
        entry.rows, entry.eta = held_out.rows, held_out.eta
    report["warnings"] = [notice.to_dict() for notice in warnings]
    return entry


def _is_discrete(loss: Loss) -> bool:
    counts = BinomialFamily, PoissonFamily, NegativeBinomialFamily
    return loss.classes is not None or (isinstance(loss, Likelihood) and isinstance(loss.family, counts))


def _differences(entries: Sequence[_Entry], count: int, level: float) -> list[Estimate]:
    """Each model's mean loss less the first's, row by row, with all scored by the first's loss and weights."""
    first, rows = entries[0], []
    if not first.model.loss.per_row:
        return []
    base = first.rows.whole("the paired differences")
    for k, entry in enumerate(entries[1:], 2):
        if (entry.model.design.positive is None) != (first.model.design.positive is None):
            continue
        own, scored = (_scored(first.model, each, base, count) for each in (first, entry))
        part = base.take(kept := np.flatnonzero(_marked(entry.rows, count)[base.index]))
        scored = np.where(np.isfinite(scored), scored - own, np.nan)
        weights = part.weighted(np.ones(len(part))) / part.weight
        mean = float(weights @ scored[kept])
        units, clusters = _influences(part, weights * (scored[kept] - mean), first.fitted)
        differs = np.abs(scored[kept]).max() > SAME_LOSS * np.abs(own).max()
        error = math.sqrt(units * clusters / (clusters - 1)) if clusters > 1 and differs else math.nan
        rows += estimates_of(
            [f"{k} - 1"], wald_columns(np.array([mean]), np.array([error]), max(clusters - 1, 1), level)
        )
    return rows


def _scored(first: Model, entry: _Entry, base: Block, count: int) -> Vector:
    """The first model's loss in each row of `base` at this entry's predictions. NaN where it has none."""
    eta, own, wanted = entry.eta, entry.model.loss.link_function, first.loss.link_function
    # Models of several classes have linear predictors that do not compare, but all have the same loss.
    loss = entry.model.loss if isinstance(entry.model.loss, ClassLoss) else None
    found = by_position(entry.rows, lambda block: loss.value(block, eta(block)) if loss else eta(block), count)
    if loss is not None:
        return found[base.index]
    with np.errstate(all="ignore"):
        found = found[base.index] if own is wanted else wanted.linkfun(own.linkinv(found[base.index]))
        if entry.model.design.positive != first.design.positive and first.design.classes and entry.model.design.classes:
            found = wanted.linkfun(1 - wanted.linkinv(found))
        return np.asarray(first.loss.value(base, found))


def _influences(block: Block, shares: Vector, fitted: Fitted | None) -> tuple[float, int]:
    """The sum of the squared shares of the mean, by observation or by the first model's clusters, and their number."""
    if fitted is None or not fitted.fit.spec.cluster:
        return float(block.per_observation(np.square(shares)).sum()), block.n
    sums = np.bincount(np.unique(block.columns[fitted.fit.spec.cluster[0]].values, return_inverse=True)[1], shares)
    return float(sums @ sums), len(sums)
