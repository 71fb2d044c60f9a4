"""Numbers a column's distinct values, in time linear in its rows."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ..base.arrays import Indices, Vector
from ..base.compiled import kernel
from .table import Column

SPARSEST = 2  # Places for each row, up to which whole numbers are looked up directly.
GOLDEN = 0x9E3779B97F4A7C15  # Knuth's multiplicative hash: 2⁶⁴ over the golden ratio.


class Numbered(NamedTuple):
    """Each row's code, and each code's first row and number of rows. Codes follow the order of first appearance."""

    codes: Indices
    firsts: Indices
    sizes: Indices

    @property
    def levels(self) -> int:
        return len(self.firsts)


def numbered(columns: Sequence[Column]) -> Numbered:
    """The distinct combinations of these columns' values. The arrays may be shared, and must not be changed."""
    found = _of_column(columns[0])
    for column in columns[1:]:
        other = _of_column(column)
        found = _numbering(Column("number", found.codes * float(other.levels) + other.codes))
    return found


def _of_column(column: Column) -> Numbered:
    if "numbered" not in column.known:
        column.known["numbered"] = _numbering(column)
    return cast(Numbered, column.known["numbered"])


def _numbering(column: Column) -> Numbered:
    numbers = np.ascontiguousarray(column.values, float)
    if 0 <= (span := column.highest - column.lowest) <= SPARSEST * len(numbers):
        found = Numbered(*_number_whole(numbers, column.lowest, int(span) + 1))
        if len(found.codes) == len(numbers):
            return found
    return Numbered(*_number_any((numbers + 0.0).view(np.int64)))  # Adding 0 turns -0 into 0.


@kernel("Tuple((i4[::1], i8[::1], i8[::1]))(V, f8, i8)")
def _number_whole(values: Vector, low: float, span: int) -> tuple[Indices, Indices, Indices]:
    """By a table with a place for each whole number in their range. It stops at the first fraction."""
    codes, table, count = np.empty(len(values), np.int32), np.zeros(span, np.uint32), 0
    firsts, sizes = np.empty(span, np.int64), np.empty(span, np.int64)
    for i in range(len(values)):
        slot = np.uint32(np.int64(values[i] - low))
        if np.float64(slot) + low != values[i]:
            return codes[:0], firsts[:0], sizes[:0]
        if not table[slot]:
            firsts[count], sizes[count], table[slot] = i, 0, count + 1
            count += 1
        codes[i] = code = table[slot] - np.uint32(1)
        sizes[code] += 1
    return codes, firsts[:count].copy(), sizes[:count].copy()


@kernel("Tuple((i4[::1], i8[::1], i8[::1]))(i8[::1])")
def _number_any(keys: Indices) -> tuple[Indices, Indices, Indices]:
    """By open addressing, in a table that is rebuilt when a quarter full."""
    codes, firsts, distinct = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64), np.empty_like(keys)
    count, done, bits = 0, 0, 8
    while done < len(keys):
        table, shift, mask = np.zeros(1 << bits, np.uint32), np.uint64(64 - bits), np.uint64((1 << bits) - 1)
        for code in range(count):
            slot = _hashed(distinct[code]) >> shift
            while table[slot]:
                slot = (slot + np.uint64(1)) & mask
            table[slot] = code + 1
        while done < len(keys) and 4 * count < len(table):
            key = keys[done]
            slot = _hashed(key) >> shift
            while table[slot] and distinct[table[slot] - np.uint32(1)] != key:
                slot = (slot + np.uint64(1)) & mask
            if not table[slot]:
                distinct[count], firsts[count], table[slot] = key, done, count + 1
                count += 1
            codes[done] = table[slot] - 1
            done += 1
        bits += 3
    sizes = np.zeros(count, np.int64)
    for i in range(len(codes)):
        sizes[np.uint32(codes[i])] += 1
    return codes, firsts[:count].copy(), sizes


@kernel()
def _hashed(key: int) -> np.uint64:
    """A whole number's double varies only in its high bits, so they are folded into the low ones."""
    bits = np.uint64(key)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(GOLDEN)
