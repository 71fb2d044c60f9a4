"""Rows in memory whose passes stay on the calling thread."""

import functools
from collections.abc import Callable
from typing import TypeVar

from solver.block import Block
from solver.rows import Rows, add

T = TypeVar("T")

MOST_ROWS = 500_000


class SerialRows(Rows):
    """An expression is many short array operations, on which threads do little but hand the GIL back and forth."""

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        if self.held is None or self.steps:
            return super().reduce(function, combine)
        return functools.reduce(combine, map(function, self.held))

    def collect(self, function: Callable[[Block], T]) -> list[T]:
        return super().collect(function) if self.held is None or self.steps else list(map(function, self.held))

    @property
    def count(self) -> int:
        return super().count if self.held is None or self.steps else sum(map(len, self.held))


def serial(rows: Rows) -> Rows:
    """The same rows, on one thread if they are held and not so many that threads pay."""
    if rows.held is None or rows.steps or rows.count > MOST_ROWS:
        return rows
    return SerialRows(rows.width, rows.intercept, held=[block for block in rows.held if len(block)])
