"""Fits each group as if it stood alone. A group that fails carries its error, and spoils no other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..analysis.diagnostics import ROW_LISTS
from ..base.arrays import Mask, Vector
from ..base.errors import (
    FormulaSyntax,
    Interrupted,
    InvalidRequest,
    MissingValues,
    NotANumber,
    Notice,
    RegressdError,
    RowText,
    TooFewRows,
    listing,
    relocated,
)
from ..base.progress import counting
from ..base.run import report_progress
from ..data.frames import Data
from ..data.rows import add, no_rows
from ..data.table import Source, Table
from ..design.weighting import Weighting
from ..estimators.estimator import Estimator
from ..estimators.spec import FitSpec
from ..inference.notices import dropped_notice, table_notices
from ..model.model import Model
from ..model.prediction import Prediction
from ..model.request import Interval
from ..model.result import PER_ROW_SECTIONS, FitResult
from ..model.summary import summarise
from .batch import fit_batch, is_supported
from .entries import entries_of, stack_of
from .keys import Groups, Membership, find_groups, keys_in
from .members import Members, Renumber
from .model import GroupedModel

FitOne = Callable[[Estimator, Source], FitResult]


@dataclass(frozen=True)
class GroupedResult:
    """`groups` are as in the reply: sorted by `key`, each with a fit result or an `error`.

    `sections` describe the joint fit, where the groups share parameters.
    """

    formula: str
    by: Sequence[str]
    groups: Sequence[Mapping[str, Any]]
    fitted: GroupedModel | None
    warnings: Sequence[Notice] = ()
    prediction: Prediction | None = None
    residuals: Vector | None = None
    sections: Mapping[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> GroupedModel:
        if self.fitted is None:
            raise TooFewRows(
                f"No group could be fitted, so there is no model. The first says: {self.groups[0]['error']['detail']}",
                field="by",
            )
        return self.fitted

    @property
    def predictions(self) -> Vector | None:
        return None if self.prediction is None else self.prediction.predictions

    def predict(self, data: Data, interval: Interval | None = None, level: float = 0.95, **more: Any) -> Prediction:
        return self.model.predict(data, interval, level, **more)

    def to_dict(self, per_row: bool = True) -> dict[str, Any]:
        """The HTTP reply, with arrays for bulk numbers and NaN for null."""
        return {
            "formula": self.formula,
            "by": self.by,
            **self.sections,
            "groups": self.groups if per_row else list(map(_without_rows, self.groups)),
            **(self.prediction.per_row() if per_row and self.prediction else {}),
            **({"residuals": self.residuals} if per_row and self.residuals is not None else {}),
            "warnings": [notice.to_dict() for notice in self.warnings],
        }

    def __str__(self) -> str:
        return summarise(self.to_dict())


def _without_rows(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    if entry.keys().isdisjoint(PER_ROW_SECTIONS):
        return entry
    return {name: part for name, part in entry.items() if name not in PER_ROW_SECTIONS}


def fit_groups(estimator: Estimator, source: Source, new_rows: Source | None, fit_one: FitOne) -> GroupedResult:
    """`new_rows` is `source` itself to predict the training rows."""
    spec, outline, reading = estimator.spec, estimator.outline(source), estimator.reading
    membership = find_groups(source, spec.by, Weighting(subset=spec.subset))
    grouping = membership.grouping
    keyless, offered = _keyless(source, membership, spec)
    if not grouping.keys:
        raise no_rows(grouping.kinds if keyless else ())
    read = {name: name in outline.labels for name in outline.used}
    for name, as_labels in (*reading.carried.items(), *dict.fromkeys(reading.weighting.fields, False).items()):
        read[source.resolve(name)] = read.get(source.resolve(name), True) and as_labels
    members, keys = Members(membership, read), [dict(zip(grouping.kinds, key, strict=True)) for key in grouping.keys]

    entries: dict[int, Mapping[str, Any]] = {}
    pending, stack = np.ones(len(keys), bool), None
    if is_supported(estimator) and (batch := fit_batch(source, outline, reading, members)) and len(batch.groups):
        stack, done, pending[batch.groups] = stack_of(batch, spec), batch.groups.tolist(), False
        entries |= zip(done, entries_of(batch, stack, spec, [keys[group] for group in done]), strict=True)
    include: Any = [part for part in spec.include if part != "residuals"]
    singly = replace(estimator, spec=replace(spec, include=include))
    shared = None
    if spec.shared:
        from .shared import SharedFit  # Only curves need to load the searches.

        shared, keyless = SharedFit(singly, source, membership, fit_one), 0  # The joint fit counts those rows.
    fit_group = shared.group if shared else lambda _group, rows: fit_one(singly, rows)
    models, failures = _fit_singly(source, fit_group, members, pending, keys, entries)
    alike = len(failures) == len(keys) and len({error.detail for error in failures.values()}) == 1
    if alike and isinstance(failures[0], InvalidRequest | FormulaSyntax | NotANumber):
        raise failures[0]  # The fault lies in the request or in a whole column, and in no group.

    _require_one_positive_class(models.values())
    model = GroupedModel(grouping, models, stack) if models or stack else None
    model = model and model.knowing(source, reading, estimator.series(source), spec.time)
    warnings = [*table_notices(source, outline, spec, {}), *_notices(grouping, keyless, offered, list(failures))]
    result = GroupedResult(spec.formula, list(grouping.kinds), [entries[k] for k in range(len(keys))], model, warnings)
    if shared:
        result = replace(result, warnings=[*warnings, *shared.result.warnings], sections=shared.sections())
    return _with_rows(result, source, spec, new_rows)


def _require_one_positive_class(models: Iterable[Model]) -> None:
    """Otherwise one list of predictions would hold the probabilities of different labels."""
    designs = (model.design for model in models)
    labels = dict.fromkeys(
        design.classes.levels[design.positive] for design in designs if design.classes and design.positive is not None
    )
    if len(labels) > 1:
        raise InvalidRequest(
            f"The groups hold different classes, and would give the probabilities of {listing(labels)}. "
            "Correct the labels, or choose one as the loss's 'positive'.",
            field="loss",
        )


def _keyless(source: Source, membership: Membership, spec: FitSpec) -> tuple[int, int]:
    """How many observations miss a part of their key, and how many there are in all."""
    kinds, counting = membership.grouping.kinds, Weighting(frequency=spec.frequency, subset=spec.subset)
    if not counting.fields and membership.sizes.sum() == source.n_rows:
        return 0, source.n_rows

    def count(table: Table) -> tuple[int, int]:
        counts = np.nan_to_num(counting.of(table), nan=1.0) if counting.fields else np.ones(table.n_rows)
        if table.origin:
            counts[np.isin(table.first_row + np.arange(table.n_rows), list(table.origin.set_aside))] = 0
        gaps = (keys_in(kinds, table)[0] < 0) & (counts > 0)
        if spec.missing == "error" and gaps.any():
            after = f' misses a value in {listing(kinds)}, so it has no group. Fill it in, or set missing to "drop".'
            raise MissingValues(RowText("Row ", table.first_row + np.argmax(gaps), after), field="missing")
        return int(counts[gaps].sum()), int(counts.sum())

    keyless, offered = source.reduce(count, add, [*kinds, *counting.fields])
    return keyless, offered


def _fit_singly(
    source: Source,
    fit_group: Callable[[int, Source], FitResult],
    members: Members,
    pending: Mask,
    keys: Sequence[Mapping[str, Any]],
    entries: dict[int, Mapping[str, Any]],
) -> tuple[dict[int, Model], dict[int, RegressdError]]:
    """Adds to `entries`."""
    models: dict[int, Model] = {}
    failures: dict[int, RegressdError] = {}
    if not pending.any():
        return models, failures
    with counting("fitting groups", int(pending.sum())) as advance:
        for group, rows, renumber in members.each(source, pending):
            try:
                result = fit_group(group, rows)
            except Interrupted:
                raise
            except RegressdError as error:
                failures[group] = type(error)(relocated(error.detail, renumber), **error.facts)
                entries[group] = {"key": keys[group], "error": failures[group].to_dict()}
            else:
                models[group], entries[group] = result.model, {"key": keys[group], **_entry(result, renumber)}
            advance()
    return dict(sorted(models.items())), dict(sorted(failures.items()))


def _entry(result: FitResult, renumber: Renumber) -> dict[str, Any]:
    """The reply of a group's own fit, with rows numbered as in the whole table."""
    entry = result.to_dict()
    del entry["formula"]
    for warning in entry["warnings"]:
        warning["detail"] = relocated(warning["detail"], renumber)
    for name in ROW_LISTS if "diagnostics" in entry else ():
        entry["diagnostics"][name] = [
            row | {"row": renumber(row["row"] - 1) + 1} for row in entry["diagnostics"].get(name, ())
        ]
    return entry


def _notices(grouping: Groups, keyless: int, n_rows: int, failed: Sequence[int]) -> list[Notice]:
    notices = [dropped_notice(keyless, n_rows - keyless, grouping.kinds)] if keyless else []
    if failed:
        first = "; ".join(grouping.named(grouping.keys[group]) for group in failed[:5]) + "; …" * (len(failed) > 5)
        detail = f"{len(failed):,} of {len(grouping.keys):,} groups could not be fitted, and carry an error: {first}."
        notices.append(Notice("groups_failed", detail))
    return notices


def _with_rows(result: GroupedResult, source: Source, spec: FitSpec, new_rows: Source | None) -> GroupedResult:
    """Adds the predictions and residuals that were asked for."""
    model = result.fitted
    if "residuals" in spec.include:
        result = replace(result, residuals=model.residuals(source) if model else np.full(source.n_rows, np.nan))
    if new_rows is None:
        return result
    if model is None:
        return replace(result, prediction=Prediction(np.full(new_rows.n_rows, np.nan)))
    report_progress("predicting", 0.0)
    prediction = model.predict(new_rows, lenient=new_rows is source, **spec.prediction_options)
    # A row that was left out of the fit has had its warning, and needs no second one for its prediction.
    repeated = "missing_inputs" if new_rows is source else None
    more = [notice for notice in prediction.warnings if notice not in result.warnings and notice.code != repeated]
    return replace(result, prediction=prediction, warnings=[*result.warnings, *more])
