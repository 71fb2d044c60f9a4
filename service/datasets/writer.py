"""Writing a source to a column file, one column of one partition at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from service.datasets.layout import (
    CODES,
    COLUMN_ERRORS,
    Array,
    Dictionary,
    Failure,
    Footer,
    Reading,
    encode_footer,
)
from service.storage.files import flush
from solver.errors import InvalidRequest, shorten
from solver.run import checkpoint, current_run
from solver.table import Column, Source, Table

ALIGNMENT = 64
# A column of identifiers starts a new dictionary past this size, so that memory does not grow with the rows.
DICTIONARY_LABELS = 65_536
SHORT_LIST = 200


def write_columns(source: Source, path: Path) -> Footer:
    """The file is on the disk, under its name, when this returns."""
    notices = list(source.notices)
    with path.open("xb") as file:
        space = _Space(file, source.n_rows)
        values = _copy(source, source.names, Table.column, space)
        labels = [name for name, writer in values.items() if writer.reading.failure or writer.may_be_labels]
        texts = _copy(source, labels, Table.text, space)
        footer = Footer(source.n_rows, _readings(values), _readings(texts), notices)
        space.append(encode_footer(footer))
    flush(path)
    flush(path.parent)
    return footer


class _Space:
    """Hands out stretches of a file. The row count is known, so a column's is set aside whole."""

    def __init__(self, file: BinaryIO, rows: int) -> None:
        self._file, self.rows, self._end = file, rows, 0

    def reserve(self, size: int) -> int:
        offset = self._end + -self._end % ALIGNMENT
        self._end = offset + size
        return offset

    def write(self, offset: int, content: bytes | memoryview) -> None:
        self._file.seek(offset)
        self._file.write(content)

    def append(self, content: bytes) -> int:
        offset = self.reserve(len(content))
        self.write(offset, content)
        return offset


class _ColumnWriter:
    def __init__(self, name: str, space: _Space) -> None:
        self.reading = Reading()
        self.may_be_labels = False
        self._name, self._space = name, space
        self._rows = self._dictionary_start = 0
        self._codes: dict[str, int] = {}

    def add(self, column: Column) -> None:
        array = self.reading.array or self._start(column)
        if (column.kind, _width(column)) != (array.kind, array.width):
            raise InvalidRequest(
                f"Column {shorten(self._name)!r} changes its type or width after row {self._rows:,}. "
                "Give it one kind of value.",
                column=self._name,
            )
        values = self._recode(column) if column.kind == "text" else column.values
        for k, vector in enumerate(values.reshape(len(values), array.width).T):
            content = np.ascontiguousarray(vector, array.dtype).data
            self._space.write(array.position(k * self._space.rows + self._rows), content)
        self._rows += len(values)
        if len(self._codes) > DICTIONARY_LABELS:
            self.end_dictionary()

    def _start(self, column: Column) -> Array:
        array = self.reading.array = Array(column.kind, 0, _width(column))
        array.offset = self._space.reserve(self._space.rows * array.width * array.dtype.itemsize)
        self.may_be_labels = _may_be_labels(column)
        return array

    def _recode(self, column: Column) -> NDArray[np.int32]:
        known = self._codes
        codes = [known.setdefault(level, len(known)) for level in column.levels]
        return np.array([*codes, -1], CODES)[column.values]

    def end_dictionary(self) -> None:
        array = self.reading.array
        if array is not None and array.kind == "text" and self._rows > self._dictionary_start:
            content = msgspec.json.encode(list(self._codes))
            offset = self._space.append(content)
            array.dictionaries.append(Dictionary(self._dictionary_start, offset, len(content)))
            self._codes, self._dictionary_start = {}, self._rows


def _width(column: Column) -> int:
    return int(column.values.shape[1]) if column.kind == "matrix" else 1


def _may_be_labels(column: Column) -> bool:
    """Whether its spelling, as in 007 or 1.10, is worth keeping. That of measurements would triple the file."""
    if column.kind in ("text", "matrix"):
        return column.kind == "text"
    most = current_run().limits.max_levels
    sample = column.values[: 4 * most]
    distinct = np.unique(sample[~np.isnan(sample)])
    if np.any(np.abs(column.values) >= 2**53) and np.all(distinct == np.round(distinct)):
        return True  # Long identifiers lose digits as numbers.
    if np.any(distinct != np.round(distinct)):
        most = min(most, max(SHORT_LIST, len(sample) // 2))
    return len(distinct) <= most


def _copy(
    source: Source, names: Sequence[str], read: Callable[[Table, str], Column], space: _Space
) -> dict[str, _ColumnWriter]:
    writers = {name: _ColumnWriter(name, space) for name in names}

    def copy_partition(table: Table) -> None:
        for name, writer in writers.items():
            checkpoint()
            reading, known = writer.reading, len(table.notices)
            if reading.failure:
                continue
            try:
                writer.add(read(table, name))
            except COLUMN_ERRORS as error:
                reading.array, reading.failure = None, Failure(error.code, error.detail, error.facts)
            reading.notices += [notice for notice in table.notices[known:] if notice not in reading.notices]
            table.forget()

    if names:
        list(source.map(copy_partition, names))
    for writer in writers.values():
        writer.end_dictionary()
    return writers


def _readings(writers: dict[str, _ColumnWriter]) -> dict[str, Reading]:
    return {name: writer.reading for name, writer in writers.items()}
