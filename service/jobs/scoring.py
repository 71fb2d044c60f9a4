"""Scoring a table with a stored model, a partition at a time, into the tables of a new dataset."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from regressd import solver
from regressd.solver.base.errors import Interrupted, Notice, RegressdError, counted
from regressd.solver.base.run import report_progress
from regressd.solver.data.cells.cells import encode
from regressd.solver.data.table import Column, Source, Table, spell
from regressd.solver.model.findings import Findings
from regressd.solver.model.request import ScoringOptions

from ..datasets.partitions import ANY_STAGE
from ..models.export import AnyModel
from ..models.predictions import IDLE_LEVEL, typed_columns

PARTITION_ROWS = 100_000  # Their kept labels and errors are Python objects, and take tens of megabytes.
_COUNTING = re.compile(r"(.*)In ([\d,]+) rows? to predict(.*)", re.DOTALL)


class Predictor:
    """`findings` and `notices` speak of the whole source once its `tables` have been read."""

    def __init__(self, model: AnyModel, source: Source, options: Mapping[str, Any]) -> None:
        self.model, self.source, self.options = model, source, options
        self.findings = Findings()
        self.notices: list[Notice] = []
        self._counts = Counter[tuple[str, str, str]]()

    def tables(self) -> Iterator[Table]:
        """After a partition that is refused, the others are still read, so that the error counts every bad row."""
        model, options = self.model, ScoringOptions.of(**self.options)
        report_progress("scoring", 0)
        source = model.with_lags(self.source) if model.series else self.source
        names = [found for name in (*model.needs, *options.keep) if (found := self.source.find(name))]
        first, bad_rows = None, 0
        for outcome in source.map(partial(_scored, model, self.options), names):
            if isinstance(outcome, RegressdError):
                first, bad_rows = first or outcome, bad_rows + outcome.facts["bad_rows"]
            elif first is None:
                columns, findings = outcome
                yield Table.of(columns)
                self._add(findings)
                report_progress(ANY_STAGE, self.findings.rows / source.n_rows)
        if first is not None:
            count = f"In all, {bad_rows:,} of {counted(source.n_rows)} cannot"
            detail = re.sub(r"In all, [\d,]+ of [\d,]+ rows? cannot", count, first.detail)
            raise type(first)(detail, **first.facts | {"bad_rows": bad_rows})
        self.notices += [*self.source.notices, *model.notices(self.findings)]
        for (code, before, after), rows in self._counts.items():
            self.notices.append(Notice(code, f"{before}In {counted(rows)} to predict{after}"))
        if "level" in self.options and options.interval is None:
            self.notices.append(IDLE_LEVEL)

    def _add(self, findings: Findings) -> None:
        """A model's own warning may count a partition's rows. Those counts are added up, to give it just once."""
        counting = {notice: match for notice in findings.own if (match := _COUNTING.fullmatch(notice.detail))}
        for notice, match in counting.items():
            self._counts[notice.code, match[1], match[3]] += int(match[2].replace(",", ""))
        self.findings += replace(findings, own=findings.own.difference(counting))

    def summary(self) -> dict[str, Any]:
        findings, has_drift = self.findings, "drift" in ScoringOptions.of(**self.options).include
        counts = {"rows": findings.rows, "null_rows": findings.skipped}
        warnings = [notice.to_dict() for notice in self.notices]
        return counts | ({"drift": self.model.drift(findings)} if has_drift else {}) | {"warnings": warnings}


def _scored(
    model: AnyModel, options: Mapping[str, Any], table: Table
) -> tuple[dict[str, Column], Findings] | RegressdError:
    """The columns of a file of predictions, or else the refusal of some bad rows."""
    try:
        prediction = model.predict(table, **options)
    except RegressdError as error:
        if isinstance(error, Interrupted) or "bad_rows" not in error.facts:
            raise
        return error
    reply = prediction.to_dict()
    for entry in prediction.row_errors or ():
        entry["row"] -= table.first_row
    _complete(reply, model, len(options.get("times", ())))
    columns = {
        name: Column("text", *encode(values)) if isinstance(values, list) else Column("number", values)
        for name, values in typed_columns(reply).items()
    }
    assert prediction.findings is not None
    return columns, prediction.findings


def _complete(reply: dict[str, Any], model: AnyModel, times: int) -> None:
    """Every partition needs the same columns, whichever of a model's groups it has rows of."""
    count = len(reply["predictions"])
    if times:
        reply.setdefault("survival", np.full((count, times), np.nan))
    if model.design.classes is not None and model.design.positive is None:
        members = [model] if isinstance(model, solver.Model) else model.models.values()
        labels = (spell(x) for member in members if member.design.classes for x in member.design.classes.levels)
        reply["probabilities"] = dict.fromkeys(labels, np.full(count, np.nan)) | reply.get("probabilities", {})
