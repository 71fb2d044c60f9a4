"""A column file as a source of rows. Columns are mapped into memory, not copied or parsed."""

import mmap
import os
import sys
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from regressd.solver.base.errors import InvalidRequest, Notice, shorten
from regressd.solver.data.table import Column, Table

from ..storage.errors import StorageUnavailable
from .column_types import ColumnType, Contents
from .joined import join
from .layout import Array, Footer, StoredColumn, dtype_of, read_footer
from .partitions import Partitioned

# Every mapping holds a file descriptor, which the many short columns of a wide partition would use up.
SHORTEST_MAPPING = 2**20


class ColumnFile:
    """One segment of a file: one partition if it is within `max_mapped_bytes`, else several of a quarter of that.

    A file read `alone` stays open, so a fit under way outlives the dataset's deletion. Among others, it is opened
    for each read, as a year of daily datasets would use up the file descriptors.
    """

    def __init__(self, path: Path, max_mapped_bytes: int, alone: bool = True, segment: Footer | None = None) -> None:
        self._path, self._max_mapped_bytes, self._segment = path, max_mapped_bytes, segment
        file = self._open()
        close = weakref.finalize(self, file.close)
        self._footer = footer = segment or read_footer(file)
        self.names, self.n_rows = list(footer.values), footer.rows
        self.notices: list[Notice] = list(footer.notices)
        self._levels: dict[int, list[str]] = {}
        widths = (reading.array.width for reading in footer.values.values() if reading.array)
        size = 8 * self.n_rows * sum(widths) if segment else os.fstat(file.fileno()).st_size
        fits = size <= max_mapped_bytes
        self.partition_rows = self.n_rows if fits else max(self.n_rows * max_mapped_bytes // (4 * size), 1)
        self._file = file if alone and not footer.more else None
        self._whole = _map(file, 0, size) if self._file and fits else None
        if self._file is None:
            close()

    def __reduce__(self) -> tuple[type["ColumnFile"], tuple[Path, int, bool, Footer | None]]:
        """A cluster's worker opens the file for itself."""
        return ColumnFile, (self._path, self._max_mapped_bytes, self._file is not None, self._segment)

    def _open(self) -> BinaryIO:
        try:
            return self._path.open("rb")
        except FileNotFoundError:
            raise StorageUnavailable(
                "The dataset has just been deleted, or its file is not on this machine. Servers that share a database, "
                "and a cluster's workers, must share REGRESSD_DATA_DIR too, at the same path."
            ) from None

    def partitioned(self, dataset_id: str, most_rows: int = sys.maxsize) -> Partitioned:
        """All the file's segments."""
        if more := self._footer.more:
            segments = [replace(self._footer, more=[]), *more]
            files = [ColumnFile(self._path, self._max_mapped_bytes, False, segment) for segment in segments]
            parts = [file.partitioned(f"partition {number}", most_rows) for number, file in enumerate(files, 1)]
            return join(dataset_id, parts)
        step = min(self.partition_rows, most_rows)
        spans = [_Span(self, start, min(step, self.n_rows - start)) for start in range(0, self.n_rows, step)]
        return Partitioned(dataset_id, self.names, spans, self.notices)

    def contents(self) -> Contents:
        def column_type(reading: StoredColumn) -> ColumnType:
            if (array := reading.array) is None or array.empty:
                return ColumnType(failure=reading.failure)
            shape = (array.width,) if array.kind == "matrix" else ()
            return ColumnType(array.kind, shape, order=self._levels_of(array) if array.ordered else None)

        footer = self._footer
        return Contents({name: column_type(it) for name, it in footer.values.items()}, footer.codes, footer.origin)

    def partition(self, start: int, stop: int) -> Table:
        footer = self._footer

        def read(name: str) -> Column:
            return self._column(footer.values[name], start, stop)

        def read_text(name: str) -> Column:
            if name in footer.texts:
                return self._column(footer.texts[name], start, stop)
            if (column := read(name)).kind == "matrix":
                detail = f"Column {shorten(name)!r} holds lists, where one label a row is needed."
                raise InvalidRequest(detail, column=name, field="dataset")
            return column.as_text()

        def has_codes(name: str) -> bool:
            self._report(footer.codes.get(name, ()))
            return name in footer.codes

        return Table(
            self.names,
            stop - start,
            read,
            read_text,
            has_codes=has_codes,
            notices=self.notices,
            first_row=start,
            origin=footer.origin,
        )

    def _report(self, notices: Sequence[Notice]) -> None:
        self.notices += [notice for notice in notices if notice not in self.notices]

    def _column(self, reading: StoredColumn, start: int, stop: int) -> Column:
        if reading.failure:
            raise reading.failure.error()
        self._report(reading.notices)
        array = reading.array
        assert array is not None
        if array.kind == "matrix":
            return Column("matrix", self._matrix(array, start, stop))
        cells = self._cells(array, start, stop)
        if array.n_starts and len(cells) < self.n_rows:
            return self._with_own_levels(array, cells)
        return Column(array.kind, cells, self._levels_of(array) if array.kind == "text" else (), array.ordered)

    def _cells(self, array: Array, start: int, stop: int) -> NDArray[Any]:
        content = self._bytes(array.position(start), array.position(stop) - array.position(start))
        return np.frombuffer(content, dtype_of(array.kind))

    def _matrix(self, array: Array, start: int, stop: int) -> NDArray[Any]:
        rows = self.n_rows
        if stop - start == rows:
            return self._cells(array, 0, array.width * rows).reshape(array.width, rows).T
        return np.stack([self._cells(array, k * rows + start, k * rows + stop) for k in range(array.width)]).T

    def _levels_of(self, array: Array) -> list[str]:
        if array.offset in self._levels:
            return self._levels[array.offset]
        levels: list[str] = orjson.loads(self._bytes(array.position(self.n_rows), array.levels_size))
        if self._file:  # Among other files, each would hold its levels to the end.
            self._levels[array.offset] = levels
        return levels

    def _with_own_levels(self, array: Array, codes: NDArray[Any]) -> Column:
        """For identifiers, whose whole list may be far larger than a partition."""
        content = self._bytes(array.position(self.n_rows), array.levels_size + 8 * array.n_starts)
        starts = np.frombuffer(content, "<i8", offset=array.levels_size)
        present, places = np.unique(np.append(codes, -1), return_inverse=True)
        spans = zip(starts[present[1:]].tolist(), starts[present[1:] + 1].tolist(), strict=True)
        levels = [orjson.loads(content[start : following - 1]) for start, following in spans]
        return Column("text", (places[:-1] - 1).astype(np.int32), levels)

    def _bytes(self, offset: int, size: int) -> bytes | memoryview:
        if self._whole:
            return self._whole[offset : offset + size]
        with nullcontext(self._file) if self._file else self._open() as file:
            return _map(file, offset, size) if size >= SHORTEST_MAPPING else os.pread(file.fileno(), size, offset)


def _map(file: BinaryIO, offset: int, size: int) -> memoryview:
    slack = offset % mmap.ALLOCATIONGRANULARITY
    return memoryview(mmap.mmap(file.fileno(), slack + size, access=mmap.ACCESS_READ, offset=offset - slack))[slack:]


class _Span(NamedTuple):
    file: ColumnFile
    first_row: int
    n_rows: int

    def contents(self) -> Contents:
        return self.file.contents()

    def load(self, names: Sequence[str]) -> Table:
        return self.file.partition(self.first_row, self.first_row + self.n_rows)
