"""Named columns, and the sources that hand them out one partition at a time."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Indices, Mask
from ..base.errors import InvalidRequest, NotANumber, Notice, UnknownColumn, shorten, suggestion
from ..base.pairwise import pairwise
from .origin import TextOrigin

T = TypeVar("T")
Kind: TypeAlias = Literal["number", "boolean", "date", "text", "matrix"]
Label: TypeAlias = str | bool | int | float


@dataclass(slots=True)
class Column:
    """Text is integer codes into `levels` (distinct, in any order), with -1 for missing.

    Every other kind is float64 with NaN for missing: booleans as 0 and 1, dates as days since
    1970-01-01, and a matrix as a two-dimensional array with one row per table row. With `ordered`,
    the levels stand in an order that the data declared, which sets a category's baseline.
    """

    kind: Kind
    values: NDArray[Any]
    levels: Sequence[str] = ()
    ordered: bool = False
    known: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)  # Each costs a pass.

    def take(self, rows: slice | Indices | Mask) -> "Column":
        if isinstance(rows, slice) and rows == slice(0, len(self.values)):
            return self
        return Column(self.kind, self.values[rows], self.levels, self.ordered)

    def without(self, labels: Collection[str]) -> "Column":
        """Text with gaps in place of these labels."""
        if not labels or all(kept := [level not in labels for level in self.levels]):
            return self
        codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
        return Column("text", codes[self.values], list(compress(self.levels, kept)), self.ordered)

    def missing(self) -> Mask:
        if self.kind == "text":
            return self.values < 0
        absent = np.isnan(self.values)
        return np.asarray(absent.any(axis=1)) if self.kind == "matrix" else absent

    @property
    def lowest(self) -> float:
        """NaN if a number is missing."""
        if "lowest" not in self.known:
            self.known["lowest"] = float(self.values.min()) if self.values.size else math.inf
        return float(self.known["lowest"])

    @property
    def highest(self) -> float:
        if "highest" not in self.known:
            self.known["highest"] = float(self.values.max()) if self.values.size else -math.inf
        return float(self.known["highest"])

    @property
    def complete(self) -> bool:
        """Whether no value is missing. It is far quicker than `missing`."""
        return self.lowest >= 0 if self.kind == "text" else not math.isnan(self.lowest)

    def has_long_numbers(self) -> bool:
        """Whether identifiers that differ only in their last digits could be one and the same double."""
        if self.kind != "number":
            return False
        present = self if self.complete else self.take(~self.missing())
        return max(present.highest, -present.lowest) >= 2.0**53

    def label(self, value: float) -> Label:
        """One of `values` as the caller would write it."""
        if self.kind == "text":
            return self.levels[int(value)]
        if self.kind == "boolean":
            return bool(value)
        if self.kind == "date" and abs(value) < 1e6:
            moment = np.datetime64(round(value * 86_400_000), "ms")
            return str(np.datetime_as_string(moment, unit="auto"))
        return int(value) if float(value).is_integer() and abs(value) < 2**63 else float(value)

    def as_text(self) -> "Column":
        if self.kind == "text":
            return self
        present = ~self.missing()
        distinct, found = np.unique(self.values[present], return_inverse=True)
        codes = np.full(len(self.values), -1, np.int32)
        codes[present] = found
        return Column("text", codes, [spell(self.label(value)) for value in distinct])


def spell(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


class Source(ABC):
    """Rows in one or more partitions. This is all that a fit knows of where its data lives.

    `notices` tell what a reader left out; reading a column may add to them.
    """

    names: Sequence[str]
    n_rows: int
    notices: Sequence[Notice] = ()

    @abstractmethod
    def head(self) -> "Table":
        """The first partition. Its columns have the same kinds as every other's."""

    @abstractmethod
    def map(self, function: Callable[["Table"], T], names: Sequence[str]) -> Iterable[T]:
        """`function` of each partition, in order. It reads only `names`, and may run on another machine."""

    def reduce(self, function: Callable[["Table"], T], combine: Callable[[T, T], T], names: Sequence[str]) -> T:
        """`map`, combined in a fixed order. A cluster does most of the combining where the partitions are."""
        return pairwise(combine, self.map(function, names))

    def through(self, change: Callable[["Table"], "Table"], reads: Sequence[str] = ()) -> "Source":
        """The same rows, with `change` made to each partition as it is read. It `reads` these further columns."""
        return _Changed(self, change, reads)

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def find(self, name: str) -> str | None:
        """The column so named or, failing that, the only one that differs from it in letter case."""
        if name in self._name_set:
            return name
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def resolve(self, name: str, field: str = "formula") -> str:
        if (found := self.find(name)) is not None:
            return found
        hint = suggestion(name, self.names, "columns")
        if field not in ("formula", "data", "loss") and re.search(r"[,~+*/^(]", name):
            several = field in ("by", "columns")
            hint += f" {field} takes " + ('names, as in ["a", "b"]' if several else "one name") + ", and no arithmetic."
        elif field == "loss" and "+" in name:
            hint += ' To add up trials, list the columns, as in ["a", "b"].'
        raise UnknownColumn(f"The data has no column {shorten(name)!r}. {hint}", column=name, field=field)


class Table(Source):
    """One partition, whose columns are read on first use so that an unused one never causes an error.

    `read(name)` gives a column or raises. `read_text(name)` gives its cells as they were written, for
    use as labels whatever they look like. `has_codes(name)` says that values would spoil a column's labels,
    as with 007 beside 7, or 2022Q1. `first_row` counts the source's rows before this partition.
    A reader that already holds a lone row's numbers gives them as `lone_numbers`, which spares making columns.
    A text file or a sheet gives its `origin`, by which a bare NA among labels is a gap.
    """

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        read: Callable[[str], Column],
        read_text: Callable[[str], Column] | None = None,
        *,
        has_codes: Callable[[str], bool] = lambda _: False,
        notices: Sequence[Notice] = (),
        first_row: int = 0,
        lone_numbers: Mapping[str, float] | None = None,
        origin: TextOrigin | None = None,
    ) -> None:
        self.names, self.n_rows, self.notices, self.first_row = names, n_rows, notices, first_row
        self._read, self._read_text, self._name_set = read, read_text, frozenset(names)
        self.has_codes, self.lone_numbers, self.origin = has_codes, lone_numbers or {}, origin
        self._columns: dict[str, Column] = {}
        self._texts: dict[str, Column] = {}
        self._labels: dict[str, Column] = {}

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Table":
        lengths = {name: len(column.values) for name, column in columns.items()}
        return cls(list(columns), common_length(lengths), columns.__getitem__)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._with_gaps(name, self._read(self.resolve(name)))
        return self._columns[name]

    def text(self, name: str) -> Column:
        if name not in self._texts:
            self._texts[name] = self._with_gaps(name, self.written(name))
        return self._texts[name]

    def written(self, name: str) -> Column:
        """As `text`, but only an empty cell is missing."""
        return self._read_text(self.resolve(name)) if self._read_text else self.column(name).as_text()

    def _with_gaps(self, name: str, column: Column) -> Column:
        return column.without(self.origin.gaps_among(self.resolve(name), column.levels)) if self.origin else column

    def set_aside(self, name: str) -> dict[int, str]:
        """What this column held in the rows of totals and notes, by row of this partition."""
        rows = self.origin.set_aside.items() if self.origin else ()
        places = ((row - self.first_row, cells.get(name)) for row, cells in rows)
        return {place: cell for place, cell in places if cell and 0 <= place < self.n_rows}

    def labels(self, name: str) -> Column:
        """A column whose values only tell rows apart, so that text among its numbers is no fault."""
        if name not in self._labels:
            self._labels[name] = self._read_labels(name)
        return self._labels[name]

    def _read_labels(self, name: str) -> Column:
        try:
            column = self.column(name)
        except NotANumber:
            return self.text(name)
        if column.kind not in ("number", "date"):
            return column
        return self.text(name) if self.has_codes(self.resolve(name)) or column.has_long_numbers() else column

    def read_so_far(self) -> list[NDArray[Any]]:
        return [column.values for column in self._columns.values()]

    def forget(self) -> None:
        """Let go of the columns read so far."""
        self._columns, self._texts, self._labels = {}, {}, {}

    def take(self, rows: Indices) -> "Table":
        return Table(
            self.names,
            len(rows),
            lambda name: self.column(name).take(rows),
            lambda name: self.text(name).take(rows),
            has_codes=self.has_codes,
        )

    def through(self, change: Callable[["Table"], "Table"], reads: Sequence[str] = ()) -> "Table":
        return change(self)

    def head(self) -> "Table":
        return self

    def map(self, function: Callable[["Table"], T], names: Sequence[str]) -> Iterable[T]:
        return [function(self)]


class _Changed(Source):
    def __init__(self, source: Source, change: Callable[[Table], Table], reads: Sequence[str]) -> None:
        self._source, self._change, self._reads = source, change, reads
        self._head = change(source.head())
        self.names, self.n_rows, self.notices = self._head.names, source.n_rows, source.notices

    def _stored(self, names: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys([*names, *self._reads]) if name in self._source.names]

    def head(self) -> Table:
        return self._head

    def map(self, function: Callable[[Table], T], names: Sequence[str]) -> Iterable[T]:
        change = self._change
        return self._source.map(lambda table: function(change(table)), self._stored(names))

    def reduce(self, function: Callable[[Table], T], combine: Callable[[T, T], T], names: Sequence[str]) -> T:
        change = self._change
        return self._source.reduce(lambda table: function(change(table)), combine, self._stored(names))


def common_length(lengths: Mapping[str, int]) -> int:
    """The number of rows, given each column's length."""
    first, expected = next(iter(lengths.items()), ("", 0))
    for name, length in lengths.items():
        if length != expected:
            raise InvalidRequest(
                f"Column {shorten(name)!r} has {length:,} values but {shorten(first)!r} has {expected:,}. "
                "Give every column one value per row, with null for a missing one.",
                field="data",
            )
    return expected
