"""A source made of partitions that any process can load for itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from regressd.solver.base.errors import Notice
from regressd.solver.base.run import report_progress
from regressd.solver.data.table import Source, Table

from .column_types import Contents

T = TypeVar("T")

# Progress under this name is an estimate for the whole of the work, and leaves the stage as it was.
ANY_STAGE = ""


class Partition(Protocol):
    """Says where some rows are, and holds none of them."""

    @property
    def first_row(self) -> int: ...

    @property
    def n_rows(self) -> int: ...

    def contents(self) -> Contents:
        """What is known of the whole dataset that it belongs to."""

    def load(self, names: Sequence[str]) -> Table:
        """`names` are about to be used, and may be read together. Other columns are read when asked for."""


class Partitioned(Source):
    """Each pass loads one partition at a time and lets it go, so memory does not grow with the rows."""

    def __init__(
        self, dataset_id: str, names: Sequence[str], partitions: Sequence[Partition], notices: Sequence[Notice]
    ) -> None:
        self.id, self.names, self.partitions = dataset_id, names, partitions
        self.n_rows, self._visits = sum(partition.n_rows for partition in partitions), 0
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
        for partition in self.partitions:
            yield self._visit(function, partition.load(names))

    def _visit(self, function: Callable[[Table], T], table: Table) -> T:
        result = function(table)
        self._visited(1, table.notices)
        return result

    def _visited(self, count: int, notices: Sequence[Notice]) -> None:
        """Nothing says how many passes a method will make, so the progress always allows for two more."""
        self.notices += distinct_notices(notices, self.notices)
        self._visits += count
        report_progress(ANY_STAGE, self._visits / (self._visits + 2 * len(self.partitions)))


def distinct_notices(notices: Iterable[Notice], known: Iterable[Notice] = ()) -> list[Notice]:
    """One for each code and column, as every partition would repeat it with an example of its own."""
    told, fresh = set(map(_subject, known)), dict[tuple[str, ...], Notice]()
    for notice in notices:
        fresh.setdefault(_subject(notice), notice)
    return [notice for subject, notice in fresh.items() if subject not in told]


def _subject(notice: Notice) -> tuple[str, ...]:
    """The code, and the first name that the detail quotes."""
    return notice.code, *notice.detail.split("'")[1:2]
