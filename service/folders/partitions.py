"""A source made of partitions that any process can load for itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from solver.errors import Notice
from solver.run import checkpoint
from solver.table import Source, Table

T = TypeVar("T")


class Partition(Protocol):
    """Says where some rows are, and holds none of them."""

    @property
    def first_row(self) -> int: ...

    @property
    def n_rows(self) -> int: ...

    def load(self, names: Sequence[str]) -> Table:
        """`names` are about to be used, and may be read together. Other columns are read when asked for."""


class Partitioned(Source):
    """Each pass loads one partition at a time and lets it go, so memory does not grow with the rows."""

    def __init__(
        self, names: Sequence[str], n_rows: int, partitions: Sequence[Partition], notices: Sequence[Notice]
    ) -> None:
        self.names, self.n_rows, self.partitions = names, n_rows, partitions
        self.notices: list[Notice] = list(notices)

    def head(self) -> Table:
        return self.partitions[0].load(())

    def simplest(self) -> Source:
        """A lone partition as a plain table, on which every method takes its fastest path."""
        if len(self.partitions) > 1:
            return self
        table = self.head()
        if isinstance(table.notices, list):  # Its reader goes on adding to this very list.
            table.notices[:0] = [notice for notice in self.notices if notice not in table.notices]
        return table

    def map(self, function: Callable[[Table], T], names: Sequence[str]) -> Iterator[T]:
        for result, notices in self._visit(function, names):
            # Each partition would repeat a column's notice with an example of its own.
            told = {_subject(notice) for notice in self.notices}
            self.notices += [notice for notice in notices if _subject(notice) not in told]
            yield result

    def _visit(self, function: Callable[[Table], T], names: Sequence[str]) -> Iterable[tuple[T, Sequence[Notice]]]:
        for partition in self.partitions:
            checkpoint()
            yield visit(function, partition.load(names))


def visit(function: Callable[[Table], T], table: Table) -> tuple[T, Sequence[Notice]]:
    return function(table), table.notices


def _subject(notice: Notice) -> tuple[str, ...]:
    """The code, and the first name that the detail quotes."""
    return notice.code, *notice.detail.split("'")[1:2]
