"""Each group's rows as a source of their own, and the way back to the rows of the whole table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from ..base.arrays import Indices, Mask
from ..base.run import current_run, require_memory
from ..data.block import join_columns
from ..data.table import Column, Source, Table
from .keys import Membership, rows_by_group

T = TypeVar("T")
# From a row's position in a part of a table to its position in the whole.
Renumber: TypeAlias = Callable[[int], int]


def _table_of(names: Sequence[str], columns: Mapping[str, Column], rows: Indices, first_row: int = 0) -> Table:
    return Table(names, len(rows), lambda name: columns[name].take(rows), first_row=first_row)


@dataclass(frozen=True)
class Members:
    """What the fits need of a source, without its data. Columns mapped to True in `read` are read as labels."""

    membership: Membership
    read: Mapping[str, bool]

    def columns(self, table: Table) -> dict[str, Column]:
        return {name: table.labels(name) if labels else table.column(name) for name, labels in self.read.items()}

    def each(self, source: Source, wanted: Mask) -> Iterator[tuple[int, Source, Renumber]]:
        """The `wanted` groups. From partitions they are fetched many at a time, but a large one stays where it is."""
        if isinstance(source, Table):
            codes = self.membership.codes(source)
            yield from _split(source.names, self.columns(source), codes, _among(codes, wanted), None)
            return
        sizes, head = self.membership.sizes, self.columns(source.head())
        width = 2 + sum(column.values.shape[1] if column.kind == "matrix" else 1 for column in head.values())
        most_rows = current_run().limits.max_memory_bytes // (8 * 32 * width)
        for group in np.flatnonzero(wanted & (sizes > most_rows)).tolist():
            selection = _Selection(source, self, group)
            yield group, selection, selection.renumber
        small = wanted & (sizes <= most_rows)
        loads = np.cumsum(sizes * small) // max(most_rows, 1)
        for load in np.unique(loads[small]):
            chosen = small & (loads == load)
            require_memory(2 * width * sizes[chosen].sum(), "the rows of the groups being fitted")
            labels, positions, parts = zip(*source.map(partial(self._fetch, chosen), list(self.read)), strict=True)
            columns = {name: join_columns([part[name] for part in parts]) for name in self.read}
            codes = np.concatenate(labels)
            yield from _split(source.names, columns, codes, codes >= 0, np.concatenate(positions))

    def _fetch(self, chosen: Mask, table: Table) -> tuple[Indices, Indices, dict[str, Column]]:
        codes = self.membership.codes(table)
        rows = np.flatnonzero(_among(codes, chosen))
        columns = {name: column.take(rows) for name, column in self.columns(table).items()}
        return codes[rows], rows + table.first_row, columns

    def rows_of(self, group: int, table: Table) -> Indices:
        return np.flatnonzero(self.membership.codes(table) == group)


def _among(codes: Indices, chosen: Mask) -> Mask:
    return np.asarray((codes >= 0) & chosen.take(codes, mode="clip"))


def _split(
    names: Sequence[str], columns: Mapping[str, Column], codes: Indices, chosen: Mask, positions: Indices | None
) -> Iterator[tuple[int, Source, Renumber]]:
    for group, rows in rows_by_group(codes, chosen).items():
        yield group, _table_of(names, columns, rows), (rows if positions is None else positions[rows]).item


class _Selection(Source):
    """One group's rows, picked out of each partition on every pass."""

    def __init__(self, source: Source, members: Members, group: int) -> None:
        self._source, self._members, self._group = source, members, group
        self.names, self.n_rows = source.names, 0
        self._starts: dict[int, int] = {}
        for first_row, count in self._ask(lambda table, rows: (table.first_row, len(rows))):
            self._starts[first_row] = self.n_rows
            self.n_rows += count

    def _ask(self, question: Callable[[Table, Indices], T]) -> Iterable[T]:
        members, group = self._members, self._group
        by = list(members.membership.grouping.kinds)
        return self._source.map(lambda table: question(table, members.rows_of(group, table)), by)

    def _picker(self) -> Callable[[Table], Table]:
        members, group, starts, names = self._members, self._group, self._starts, self.names
        return lambda table: _table_of(
            names, members.columns(table), members.rows_of(group, table), starts[table.first_row]
        )

    def head(self) -> Table:
        return self._picker()(self._source.head())

    def map(self, function: Callable[[Table], T], names: Sequence[str]) -> Iterable[T]:
        pick = self._picker()
        return self._source.map(lambda table: function(pick(table)), list(self._members.read))

    def reduce(self, function: Callable[[Table], T], combine: Callable[[T, T], T], names: Sequence[str]) -> T:
        pick = self._picker()
        return self._source.reduce(lambda table: function(pick(table)), combine, list(self._members.read))

    def renumber(self, position: int) -> int:
        starts = self._starts

        def find(table: Table, rows: Indices) -> int:
            place = position - starts[table.first_row]
            return table.first_row + int(rows[place]) if 0 <= place < len(rows) else 0

        return max(self._ask(find))
