"""A dataset as Parquet or CSV, in pieces that are made as they are sent."""

import io
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from regressd.solver.data.gaps import as_sent
from regressd.solver.data.table import Column

from ..spreadsheet import as_text_cell
from .partitions import Partitioned

_CELLS_AT_ONCE = 2**20


def stream_rows(dataset: Partitioned, *, as_csv: bool) -> Iterator[bytes]:
    """The first piece is made at once, so that a dataset which cannot be read gets an error and not half a file."""
    pieces = _pieces(dataset, as_csv)
    return chain([next(pieces)], pieces)


def _pieces(dataset: Partitioned, as_csv: bool) -> Iterator[bytes]:
    sink, batches = io.BytesIO(), _batches(dataset, as_csv)
    first = next(batches)
    with (pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter)(sink, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write(batch)
            yield sink.getvalue()
            sink.truncate(sink.seek(0))  # pyarrow counts its own position in the file.
    yield sink.getvalue()


def _batches(dataset: Partitioned, as_csv: bool) -> Iterator[pa.Table]:
    as_written: dict[str, bool] = {}
    for partition in dataset.partitions:
        table = as_sent(partition.load(dataset.names), None, {}).head()
        # Codes, long identifiers and numbers with stray text go as they were written, in every partition alike.
        as_written = as_written or {name: table.labels(name).kind == "text" for name in dataset.names}
        columns = {name: table.text(name) if written else table.column(name) for name, written in as_written.items()}
        step = _CELLS_AT_ONCE // sum(column.values[0].size for column in columns.values()) + 1
        for start in range(0, table.n_rows, step):
            some = {name: column.take(slice(start, start + step)) for name, column in columns.items()}
            yield _for_csv(some) if as_csv else pa.table({name: _array(column) for name, column in some.items()})


def _array(column: Column) -> pa.Array:
    if column.kind == "matrix":
        return pa.FixedSizeListArray.from_arrays(
            pa.array(column.values.ravel(), from_pandas=True), column.values.shape[1]
        )
    missing = column.missing()
    if column.kind == "text" and column.ordered:
        codes = pa.array(column.values, pa.int32(), missing)
        return pa.DictionaryArray.from_arrays(codes, pa.array(column.levels, pa.string()), ordered=True)
    if column.kind == "text":
        return _spelled(column)
    if column.kind == "date":
        # Days as doubles are only good to about a microsecond, so milliseconds are the unit that is exact.
        return pa.array(
            np.rint(np.nan_to_num(column.values) * 86_400_000).astype(np.int64), pa.timestamp("ms"), missing
        )
    return pa.array(column.values != 0 if column.kind == "boolean" else column.values, mask=missing)


def _spelled(text: Column, spell: Callable[[str], str] = str) -> pa.Array:
    """Only the levels in these rows are looked at, as identifiers have millions."""
    present, codes = np.unique(text.values, return_inverse=True)
    return pa.array([spell(text.levels[code]) if code >= 0 else None for code in present.tolist()], pa.string()).take(
        codes
    )


def _for_csv(columns: dict[str, Column]) -> pa.Table:
    names, arrays = [], []
    for name, column in columns.items():
        if column.kind == "matrix":
            names += [f"{name}[{place}]" for place in range(column.values.shape[1])]
            arrays += [_array(Column("number", values)) for values in column.values.T]
        else:
            names.append(name)
            arrays.append(
                _spelled(column.as_text(), as_text_cell) if column.kind in ("text", "date") else _array(column)
            )
    if len(arrays) == 1:  # A lone empty cell is quoted, because readers skip an empty line and would lose the row.
        arrays = [arrays[0].cast(pa.string()).fill_null("")]
    return pa.table(arrays, list(map(as_text_cell, names)))
