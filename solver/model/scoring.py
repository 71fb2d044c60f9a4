"""One partition's predictions, for a single model and for one that has a member for each group."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import Interrupted, NotFinite, Notice, RegressdError, RowText, relocated
from ..base.run import checkpoint
from ..data.block import Block
from ..data.rows import Rows
from ..data.table import Table
from ..design.columns import without_bad_cells
from ..design.faults import Faults
from ..design.lags import note_spoiled
from ..design.reader import Reading
from .findings import Findings
from .prediction import Outputs, Prediction
from .request import PredictionOptions, ScoringOptions

if TYPE_CHECKING:
    from .model import Model
    from .scorer import Scorer


class Part(NamedTuple):
    """The `rows` of a partition that one model serves, as a table of their own. `prefix` names their `group`."""

    rows: Indices | None
    table: Table
    model: "Model"
    group: int | None = None
    prefix: str = ""

    def places(self, index: Indices) -> Indices:
        """In the partition, from those of a block."""
        return index - self.table.first_row if self.rows is None else self.rows[index]

    def located(self, error: RegressdError, first_row: int) -> RegressdError:
        if (rows := self.rows) is None:
            return error
        detail = relocated(error.detail, lambda row: first_row + int(rows[row]))
        return type(error)(self.prefix + detail, **error.facts)


class Scored(NamedTuple):
    prediction: Prediction
    errors: Mapping[int, RegressdError]
    findings: Findings


@dataclass(frozen=True)
class Scoring:
    """`lenient` is for the training rows themselves, of which those left out are no fault and none is new.

    With `response`, the rows must also hold a response that the model can take.
    """

    scorer: "Scorer"
    options: ScoringOptions
    lenient: bool = False
    response: bool = False

    @property
    def gives_rows(self) -> bool:
        """Metrics alone need no memory for each row."""
        return not self.response or bool(self.options.keep) or "contributions" in self.options.include

    def reading(self, model: "Model", faults: Faults | None = None) -> Reading:
        reading, options = model.reading(self.response, self.lenient), self.options
        precision = model.precision if options.interval == "prediction" and model.precision.fields else None
        return replace(reading, precision=precision, faults=faults, average=options.unknown_levels == "average")

    def __call__(self, table: Table) -> Scored:
        scorer, options, faults = self.scorer, self.options, Faults(listed=not self.options.strict)
        table = self.readable(table, faults)
        unreadable, findings = np.array(list(faults.errors), int) - table.first_row, Findings(table.n_rows)
        parts = []
        for part in scorer.parts(table, faults):
            checkpoint()
            parts.append((part.rows, self._part(part, table.first_row, faults, findings)))
        prediction = scorer.assembled(table.n_rows, parts, options)
        if len(unreadable):  # A term may have filled the gap that was left in such a cell's place.
            prediction.blank(unreadable)
        errors = {} if self.lenient else faults.errors
        findings.skipped = int(np.isnan(prediction.predictions).sum())
        findings.faulty = sum(error.code != "missing_values" for error in errors.values())
        findings.gaps, findings.averaged = frozenset(faults.gaps), sum(faults.averaged, Counter())
        if options.untransform or "contributions" in options.include:
            prediction = scorer.explained(prediction, table, options)
        if not self.lenient and (training := scorer.training) is not None:
            for name, (count, value) in training.outside(scorer.watch, table).items():
                findings.outside[name], findings.farthest = count, {**findings.farthest, name: frozenset([value])}
            if "drift" in options.include:
                known, columns = training.profile.distributions, scorer.watch.columns(table)
                findings.bins = {name: known[name].counts(column) for name, column in columns if name in known}
        return Scored(prediction if self.gives_rows else Prediction(np.empty(0)), errors, findings)

    def readable(self, table: Table, faults: Faults) -> Table:
        design = self.scorer.design
        names = design.outline.used if self.response else design.outline.inputs
        keys = {name: self.scorer.inputs[name] for name in self.scorer.key_columns}
        # A random slope's column is carried beside the design's.
        carried, inputs = self.scorer.first.reading(response=False).carried, self.scorer.first.inputs
        keys |= {name: inputs[name] for name, as_labels in carried.items() if name in inputs and not as_labels}
        table = without_bad_cells(table, {name: design.kinds[name] for name in names} | keys, faults)
        note_spoiled(table, faults)
        return table

    def _part(self, part: Part, first_row: int, faults: Faults, findings: Findings) -> Prediction:
        model, options, own = part.model, self.options, faults if part.rows is None else Faults(faults.listed)
        if options.interval is not None and part.group is not None and model.uncertainty is None:
            options, findings.bare = replace(options, interval=None), findings.bare | {part.group}
        try:
            rows = model.rows(part.table, self.reading(model, own))
            prediction, unsupported = predicted(model, part.table, rows, options, own)
        except Interrupted:
            raise
        except RegressdError as error:
            raise part.located(error, first_row) from None
        findings.own |= {Notice(notice.code, part.prefix + notice.detail) for notice in prediction.warnings}
        findings.unsupported += Counter({part.group: unsupported})
        if part.rows is not None:
            errors, places = list(own.errors.values()), part.rows[np.array(list(own.errors), int)]
            faults.add(first_row + places, lambda k: part.located(errors[k], first_row))
            faults.gaps |= own.gaps
            faults.averaged += own.averaged
        return prediction


def predicted(
    model: "Model", table: Table, rows: Rows, options: PredictionOptions, faults: Faults
) -> tuple[Prediction, int]:
    """`rows` are those of `table` under the model's design. Also counts those that the fit says nothing about."""
    explain = isinstance(options, ScoringOptions) and "contributions" in options.include
    parts = rows.collect(partial(_of_block, model, options, explain))
    found = model.blank_outputs(table.n_rows, options)
    terms = {term: np.full(table.n_rows, np.nan) for term in model.terms} if explain else {}
    for index, outputs, values, _ in parts:
        _place(index - table.first_row, [(found, outputs), (terms, values)])
    prediction = model.prediction(found, [])
    prediction.more |= {"contributions": {"terms": terms}} if explain else {}
    for index, outputs, _, _ in parts:
        if not math.isfinite(outputs["predictions"].sum()):
            _note_overflow(index[~np.isfinite(outputs["predictions"])], table.first_row, prediction, faults)
    return prediction, sum(count for *_, count in parts)


def _place(places: Indices, pairs: Iterable[tuple[Outputs, Mapping[str, Matrix]]]) -> None:
    for whole, part in pairs:
        for name, values in part.items():
            whole[name][places] = values


def _note_overflow(index: Indices, first_row: int, prediction: Prediction, faults: Faults) -> None:
    after = " is not finite. Its inputs lie outside the model's range."
    faults.add(index, lambda place: NotFinite(RowText("The prediction for row ", index[place], after)))
    prediction.blank(index - first_row)


def _of_block(
    model: "Model", options: PredictionOptions, explain: bool, block: Block
) -> tuple[Indices, Outputs, Mapping[str, Vector], int]:
    with np.errstate(all="ignore"):
        outputs, terms = model.outputs(block, options), model.term_values(block) if explain else {}
    unsupported = model.unsupported(block)
    return block.index, outputs, terms, 0 if unsupported is None else int(unsupported.sum())
