"""Where a symmetric sparse matrix has entries.

Its values are one vector: first the diagonal, then the entries of the pattern, row by row.
Indices are unsigned, which spares the kernels numba's test for negative ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Vector
from ...base.compiled import kernel

Codes: TypeAlias = NDArray[np.uint32]


@dataclass(frozen=True)
class Pattern:
    """Row j has the `columns[starts[j]:starts[j + 1]]`, in any order.

    An entry stands for itself and its mirror image, and the diagonal is not listed.
    """

    starts: Codes
    columns: Codes

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lowest_column(self) -> int:
        return int(self.columns.min(initial=self.size))

    def rows(self) -> Codes:
        return np.repeat(np.arange(self.size, dtype=np.uint32), np.diff(self.starts))

    def tail_values(self, values: Vector, count: int) -> Vector:
        return np.concatenate([values[count : self.size], values[self.size + self.starts[count] :]])


def merged(rows: Codes, columns: Codes, size: int) -> tuple[Pattern, Codes]:
    """The pattern of these entries, in order of first appearance within each row, and the place of each in it."""
    starts, distinct, places = _merge_by_row(rows, 0, size, columns[None], 0, size)
    return Pattern(starts, distinct), places[0]


def merge_cells(rows: Codes, first: int, last: int, columns: Codes, low: int, high: int) -> tuple[Codes, ...]:
    """Merge equal pairs (rows[i], columns[k, i]), where rows lie in range(first, last) and columns in (low, high).

    Gives the starts and columns of those rows of a pattern, and each pair's place in it.
    """
    is_crowded = (last - first) * (high - low) <= columns.size
    return (_merge_by_table if is_crowded else _merge_by_row)(rows, first, last, columns, low, high)


_MERGE = "Tuple((u4[::1], u4[::1], u4[:, ::1]))(u4[::1], i8, i8, u4[:, ::1], i8, i8)"


@kernel(_MERGE)
def _merge_by_table(rows: Codes, first: int, last: int, columns: Codes, low: int, high: int) -> tuple[Codes, ...]:
    """With a place for every possible pair, which spares sorting the rows."""
    height, width = last - first, high - low
    table, places = np.zeros(height * width, np.uint32), np.empty(columns.shape, np.uint32)
    for k in range(len(columns)):
        column, place = columns[k], places[k]
        for i in range(len(rows)):
            place[i] = (rows[i] - first) * width + (column[i] - low)
            table[place[i]] = 1
    starts, distinct, count = np.zeros(height + 1, np.uint32), np.empty(len(table) + 1, np.uint32), 0
    for j in range(height):
        for k in range(width):
            distinct[count], is_used, table[j * width + k] = low + k, table[j * width + k], count
            count += is_used
        starts[j + 1] = count
    for place in places:
        for i in range(len(place)):
            place[i] = table[place[i]]
    return starts, distinct[:count], places


@kernel(_MERGE)
def _merge_by_row(rows: Codes, first: int, last: int, columns: Codes, low: int, high: int) -> tuple[Codes, ...]:
    depth, n = columns.shape
    height, base, offset = last - first, np.uint32(first), np.uint32(low)
    ends, in_order = np.zeros(height + 1, np.uint32), True
    for i in range(1, n):
        in_order &= rows[i - 1] <= rows[i]
    order = np.empty(0 if in_order else n, np.uint32)
    if in_order:
        for i in range(n):
            ends[rows[i] - base] = i + 1
    else:
        for i in range(n):
            ends[rows[i] - base + np.uint32(1)] += 1
        for j in range(height):
            ends[j + 1] += ends[j]
        for i in range(n):
            order[ends[rows[i] - base]] = i
            ends[rows[i] - base] += 1
    starts, distinct = np.zeros(height + 1, np.uint32), np.empty(depth * n + 1, np.uint32)
    places, latest = np.empty((depth, n), np.uint32), np.zeros(high - low, np.uint32)
    count, begin = np.uint32(0), np.uint32(0)
    # The scattered loads and stores get loops of their own, in which many can wait for memory at once.
    ordered = columns if in_order else np.empty_like(columns)
    for k in range(depth):
        for i in range(len(order)):
            ordered[k, i] = columns[k, order[i]]
    found = places if in_order else ordered
    for j in range(height):
        start, end = count, max(begin, ends[j])
        for k in range(depth):
            column, place = ordered[k], found[k]
            for row in range(begin, end):
                # `latest` holds one more than the place at which each column was last put.
                seen = latest[column[row] - offset]
                distinct[count] = column[row]
                count = np.uint32(count + (seen <= start))
                seen = count if seen <= start else seen
                latest[column[row] - offset], place[row] = seen, seen - 1
        starts[j + 1], begin = count, end
    for k in range(depth):
        for i in range(len(order)):
            places[k, order[i]] = found[k, i]
    return starts, distinct[:count], places
