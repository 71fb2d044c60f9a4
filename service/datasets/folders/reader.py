"""A registered folder as partitions of rows."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from regressd.solver.data.block import join_columns
from regressd.solver.data.cells.cells import Cells
from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.table import Column, Table

from ...formats.arrow import ArrowColumn, categories, is_text
from ...formats.unpack import BATCH_CELLS, check
from ..column_types import ColumnType, Contents
from ..partitions import distinct_notices
from .listing import File
from .places import opened

_TALL_GROUP = 2**16


class Piece(NamedTuple):
    file: File
    start: int
    stop: int

    def read(self, names: Sequence[str], interpreter: Interpreter) -> dict[str, ArrowColumn]:
        with opened(self.file.listed) as parquet:
            schema = parquet.schema_arrow
            fields = dict(zip(schema.names, categories(schema), strict=True))
            wanted = [name for name in names if name in fields]
            stored = self._rows(parquet, wanted) if wanted else {}
        return {
            name: ArrowColumn(name, stored[name], fields[name], interpreter)
            if name in fields
            else ArrowColumn(name, self._key(name), None, interpreter)
            for name in names
        }

    def _rows(self, parquet: ParquetFile, names: list[str]) -> pa.Table:
        sizes = (parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
        spans = enumerate(pairwise(accumulate(sizes, initial=0)))
        groups = {group: first for group, (first, last) in spans if first < self.stop and last > self.start}
        at, batches = min(groups.values()), []
        for batch in parquet.iter_batches(BATCH_CELLS // len(names) + 1, list(groups), names):
            if at + len(batch) > self.start:
                check(batch)
                batches.append(batch[max(self.start - at, 0) : self.stop - at])
            if (at := at + len(batch)) >= self.stop:
                break
        return pa.Table.from_batches(batches)

    def _key(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([pa.repeat(self.file.keys[name], self.stop - self.start)])


@dataclass(frozen=True)
class FolderPartition:
    """Consecutive rows of one or more files. `alone` says that they are the whole dataset."""

    pieces: Sequence[Piece]
    columns: Mapping[str, ColumnType]
    first_row: int
    alone: bool

    @property
    def n_rows(self) -> int:
        return sum(piece.stop - piece.start for piece in self.pieces)

    def contents(self) -> Contents:
        return Contents(self.columns, {name for name, column in self.columns.items() if column.twins})

    def interpreter(self) -> Interpreter:
        """A number written as text might read one way here and another elsewhere, so no decimal mark is preferred."""
        return Interpreter("." if self.alone else None, field_name="dataset", first_row=self.first_row)

    def load(self, names: Sequence[str]) -> Table:
        interpreter = self.interpreter()
        fetched = self.fetch([name for name in names if not self.columns[name].failure], interpreter)

        def parts(name: str, as_labels: bool) -> list[ArrowColumn]:
            self.columns[name].require_usable(as_labels=as_labels)
            return fetched.pop(name, None) or self.fetch([name], interpreter)[name]

        def read_text(name: str) -> Column:
            text = join_columns([part.labels() for part in parts(name, as_labels=True)])
            return self.columns[name].in_order(text)

        def read(name: str) -> Column:
            wanted = self.columns[name]
            if wanted.kind == "text":
                interpreter.notices += distinct_notices(wanted.notices, interpreter.notices)
                return read_text(name)
            found = parts(name, as_labels=False)
            if wanted.kind:  # The kind that was registered holds, even for numbers that pandas marks as categories.
                found = [replace(part, category=None) for part in found]
            return wanted.conformed(name, values_of(found), self.first_row)

        def has_codes(name: str) -> bool:
            return interpreter.has_codes(name, self.columns[name].twins)

        every, notices = list(self.columns), interpreter.notices
        return Table(
            every, self.n_rows, read, read_text, has_codes=has_codes, notices=notices, first_row=self.first_row
        )

    def fetch(self, names: Sequence[str], interpreter: Interpreter) -> dict[str, list[ArrowColumn]]:
        found = [piece.read(names, interpreter) for piece in self.pieces] if names else []
        return {name: [columns[name] for columns in found] for name in names}


def values_of(parts: Sequence[ArrowColumn]) -> Column:
    """One column from several files, whose types are of one family. Text is typed as a whole."""
    first = next((part for part in parts if part.array.null_count < len(part.array)), parts[0])
    if first.category:
        return join_columns([part.labels() for part in parts])
    if is_text(first.array.type):
        return first.interpreter.column(first.name, Cells.of_text(join_columns([part.labels() for part in parts])))
    typical = first.values()
    if len(parts) == 1:
        return typical
    wanted, row = ColumnType(typical.kind, typical.values.shape[1:]), first.interpreter.first_row
    each = (typical if part is first else wanted.conformed(first.name, part.values(), row) for part in parts)
    return Column(typical.kind, np.concatenate([column.values for column in each]))


def partitions_of(
    files: Sequence[File], columns: Mapping[str, ColumnType], max_mapped_bytes: int, most_rows: int = sys.maxsize
) -> list[FolderPartition]:
    """As with an uploaded dataset: one partition within `max_mapped_bytes`, else several of a quarter of that."""
    n_rows = sum(file.rows for file in files)
    # The size on disk stands in for what the columns' count cannot tell: long labels, and matrices.
    row_bytes = max(8 * len(columns), sum(file.listed.size for file in files) // n_rows)
    alone = n_rows * row_bytes <= max_mapped_bytes
    partitions, first_row = [], 0
    rows = n_rows if alone else max(max_mapped_bytes // (4 * row_bytes), 1)
    for pieces in _grouped(files, min(rows, most_rows)):
        partitions.append(FolderPartition(pieces, columns, first_row, alone and n_rows <= most_rows))
        first_row += partitions[-1].n_rows
    return partitions


def _grouped(files: Sequence[File], most_rows: int) -> Iterator[list[Piece]]:
    """Short files and row groups are joined, and long ones are cut evenly."""
    group: list[Piece] = []
    rows = 0
    for file in files:
        for first, last in pairwise(accumulate(file.groups or [file.rows], initial=0)):
            size = last - first
            # Each piece of a row group is decoded from the group's start, so a tall one stays whole if it nearly fits.
            count = 1 if _TALL_GROUP < size <= 2 * most_rows else -(-size // most_rows)
            for start, stop in pairwise(first + size * k // max(count, 1) for k in range(count + 1)):
                if group and rows + stop - start > most_rows:
                    yield group
                    group, rows = [], 0
                rows += stop - start
                group.append(Piece(file, group.pop().start if group and group[-1].file is file else start, stop))
    yield group
