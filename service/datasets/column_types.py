"""How the columns of several files or datasets are matched, and given one type."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regressd.solver.base.errors import NotANumber, Notice, shorten
from regressd.solver.data.origin import TextOrigin
from regressd.solver.data.table import Column, Kind

from ..formats import UnreadableFile
from .layout import ColumnFailure


@dataclass
class ColumnType:
    """What every partition must give for a column, or why it cannot be used. It has no kind until a value is seen.

    The rest is what no partition could see for itself: the `twins` of `find_codes`, the declared `order` of the
    levels, and the `notices` about them.
    """

    kind: Kind | None = None
    shape: tuple[int, ...] = ()
    failure: ColumnFailure | None = None
    twins: tuple[str, ...] = ()
    order: list[str] | None = None
    notices: list[Notice] = field(default_factory=list)

    def require_usable(self, *, as_labels: bool) -> None:
        """Stray text among numbers does not keep a column from serving as labels."""
        if self.failure and not (as_labels and self.failure.code == NotANumber.code):
            raise self.failure.error()

    def conformed(self, name: str, column: Column, first_row: int) -> Column:
        if self.kind is None or (self.kind, self.shape) == (column.kind, column.values.shape[1:]):
            return column
        if (missing := column.missing()).all():
            return Column(self.kind, np.full((len(missing), *self.shape), np.nan))
        row = first_row + int(missing.argmin()) + 1
        detail = f"Column {shorten(name)!r} changes its type or width by row {row}. Give it one kind of value."
        raise NotANumber(detail, field="dataset", column=name, row=row)

    def in_order(self, text: Column) -> Column:
        if self.order is None:
            return Column("text", text.values, text.levels)
        places = {level: place for place, level in enumerate(self.order)}
        codes = np.array([*(places.get(level, -1) for level in text.levels), -1], np.int32)
        return Column("text", codes[text.values], self.order, ordered=True)


class Contents(NamedTuple):
    """What is known of a dataset without reading its rows. `codes` are the columns that `Table.has_codes` picks."""

    columns: Mapping[str, ColumnType]
    codes: Collection[str]
    origin: TextOrigin | None = None


class Agreement:
    """Compares the columns of several `parts`. One that they disagree on fails when it is used, and not before."""

    def __init__(self, parts: str, code_for_types: str) -> None:
        self.failures: dict[str, ColumnFailure | None] = {}
        self.families: dict[str, tuple[str, str]] = {}
        self._parts, self._code_for_types, self._first = parts, code_for_types, ""

    def add(self, part: str, families: Mapping[str, str | None]) -> None:
        """A family, such as "a number", names types that can be joined. It is None for a column without values."""
        self._first = self._first or part
        for name in self.failures.keys() - families.keys():
            self._fail(name, UnreadableFile.code, f"is not in {shorten(part)!r}")
        for name, family in families.items():
            if name not in self.failures and part != self._first:
                self._fail(name, UnreadableFile.code, f"is not in {shorten(self._first)!r}")
            self.failures.setdefault(name, None)
            if family and (known := self.families.setdefault(name, (family, part)))[0] != family:
                problem = f"is {known[0]} in {shorten(known[1])!r} but {family} in {shorten(part)!r}"
                self._fail(name, self._code_for_types, problem)

    def _fail(self, name: str, code: str, problem: str) -> None:
        advice = f"Write it alike in all the {self._parts}, or leave it out of the request."
        # The first failure is kept, unless it would let the column serve as labels and this one would not.
        if not (known := self.failures.get(name)) or known.code == NotANumber.code != code:
            self.failures[name] = ColumnFailure(code, f"Column {shorten(name)!r} {problem}. {advice}", {"column": name})


def joined_order(name: str, orders: Sequence[Sequence[str] | None], notices: list[Notice]) -> list[str] | None:
    """An order of all the levels that agrees with each of `orders`. A part often lists only the levels it holds."""
    if not (declared := [order for order in orders if order is not None]):
        return None
    labels = sorted(set[str]().union(*declared))
    longest = max(declared, key=len)
    candidates = [list(longest), labels]
    with suppress(ValueError):
        candidates.insert(1, sorted(labels, key=float))
    for candidate in candidates if len(declared) == len(orders) else ():
        places = {label: place for place, label in enumerate(candidate)}
        if len(places) == len(labels) and all(places[a] < places[b] for order in declared for a, b in pairwise(order)):
            return candidate
    detail = f"Column {shorten(name)!r} has no one order of levels in all its parts, so they were sorted."
    notices.append(Notice("level_order_lost", f"{detail} Declare them all, alike, in every part."))
    return None
