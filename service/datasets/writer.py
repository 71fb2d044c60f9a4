"""Writing a table to a column file. Only one column is in memory at a time."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from regressd.solver.base.errors import Notice, TooFewRows
from regressd.solver.base.run import checkpoint
from regressd.solver.data.table import Column, Table

from ..storage.files import flush
from .layout import COLUMN_ERRORS, Array, ColumnFailure, Footer, StoredColumn, dtype_of, encode_footer

ALIGNMENT = 64
SHORT_LIST, LONG_LIST = 200, 5_000
LONG_LIST = 20_000  # A partition reads only its own levels from a longer list.


def write_columns(tables: Iterable[Table], path: Path, notices: Iterable[Notice] = ()) -> Footer:
    """Each table that has rows becomes a segment. The file is on the disk, under its name, when this returns."""
    with path.open("xb") as file:
        segments = [_write_segment(table, file) for table in tables if table.names and table.n_rows]
        if not segments:
            raise TooFewRows("The table has no rows, so there is nothing to store.", field="data")
        footer = replace(segments[0], notices=[*segments[0].notices, *notices], more=segments[1:])
        file.write(encode_footer(footer))
    flush(path)
    flush(path.parent)
    return footer


def _write_segment(table: Table, file: BinaryIO) -> Footer:
    footer = Footer(table.n_rows, {}, {}, list(table.notices))
    labels = dict(table.origin.labels) if table.origin else {}

    def read(name: str) -> Column:
        """Text is kept as it was written, since a request may want a bare NA as a label."""
        column = table.column(name)
        if not table.origin or column.kind != "text":
            return column
        if not table.origin.gaps_among(name, [*column.levels, "NA"]):
            labels[name] = sorted({*labels.get(name, ()), "NA"})  # No partition could tell for itself.
        return table.written(name)

    for name in table.names:
        checkpoint()
        reading = footer.values[name] = _copy(table, read, name, file)
        known = len(table.notices)
        if reading.failure or _may_be_labels(table, name):
            if not reading.failure and table.has_codes(name):
                footer.codes[name] = list(table.notices[known:])
            footer.texts[name] = _copy(table, table.written, name, file)
        table.forget()
    if origin := table.origin:
        rows = range(table.first_row, table.first_row + table.n_rows)
        set_aside = {row - rows.start: cells for row, cells in origin.set_aside.items() if row in rows}
        footer.origin = replace(origin, set_aside=set_aside, labels=labels)
    return footer


def _copy(table: Table, read: Callable[[str], Column], name: str, file: BinaryIO) -> StoredColumn:
    known = len(table.notices)
    try:
        column = read(name)
    except COLUMN_ERRORS as error:
        return StoredColumn(failure=ColumnFailure(error.code, error.detail, error.facts))
    file.write(bytes(-file.tell() % ALIGNMENT))
    array = Array(column.kind, file.tell(), column.values.shape[1] if column.kind == "matrix" else 1)
    file.write(np.ascontiguousarray(column.values.T, dtype_of(column.kind)).data)
    array.ordered, array.empty = column.ordered, not column.complete and bool(column.missing().all())
    if column.kind == "text":
        array.levels_size = file.write(orjson.dumps(list(column.levels), default=str))
        if len(column.levels) > LONG_LIST and not column.ordered:
            sizes = np.fromiter((len(orjson.dumps(str(level))) + 1 for level in column.levels), np.int64)
            array.n_starts = file.write(np.cumsum(np.append(1, sizes), dtype="<i8").data) // 8
    return StoredColumn(array, notices=list(table.notices[known:]))


def _may_be_labels(table: Table, name: str) -> bool:
    """Whether its spelling, as in 007 or 1.10, is worth keeping. That of measurements would triple the file."""
    if (column := table.column(name)).kind in ("text", "matrix"):
        return False
    most = LONG_LIST
    sample = column.values[: 4 * most]
    distinct = np.unique(sample[~np.isnan(sample)])
    if np.any(distinct != np.round(distinct)):
        is_short = len(distinct) <= max(SHORT_LIST, len(sample) // 10)
        return len(distinct) <= most and (is_short or table.has_codes(name))
    # Codes and long identifiers merge as numbers, however many of them there are.
    return len(distinct) <= most or column.has_long_numbers() or table.has_codes(name)
