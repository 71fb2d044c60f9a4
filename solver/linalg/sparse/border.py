"""The last few columns of a pattern, where they are a small category's, such as the years of a panel.

Nearly every row has entries there, so the Schur complement fills them in whole, and they are eliminated as dense.
"""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.compiled import kernel
from .lanes import LANES, axpy, empty_sides, load, store
from .pattern import Codes, Pattern

WIDEST_BORDER = 32


class Border(NamedTuple):
    """The rows to eliminate list their entries in the last `width` columns after the others, from their `ends` on.

    `pairs` counts the products of their other entries.
    """

    width: int
    ends: Codes
    pairs: float

    @classmethod
    def of(cls, pattern: Pattern, count: int, width: int) -> "Border":
        return cls(width, *_ends(pattern.starts[: count + 1], pattern.columns, pattern.size - width))

    def eliminate(self, filled: Pattern, factor: Vector) -> None:
        """Finish the complement in `factor`. An entry within the border stands on both sides, half on each."""
        if self.width:
            groups = -(-self.width // LANES)
            lost, own = empty_sides((filled.size - len(self.ends)) * groups), empty_sides(groups)
            _eliminate(filled.starts, self.ends, filled.columns, filled.size - self.width, factor, lost, own)


@kernel("Tuple((u4[::1], f8))(u4[::1], u4[::1], i8)")
def _ends(starts: Codes, columns: Codes, edge: int) -> tuple[Codes, float]:
    ends, pairs = starts[1:].copy(), 0.0
    for g in range(len(ends)):
        first, end = starts[g], ends[g]
        while end > first and columns[end - np.uint32(1)] >= edge:
            end = np.uint32(end - 1)
        ends[g], pairs = end, pairs + float(end - first) ** 2 / 2
    return ends, pairs


@kernel("void(u4[::1], u4[::1], u4[::1], i8, f8[::1], f8[:, ::1], f8[:, ::1])")
def _eliminate(
    starts: Codes, ends: Codes, columns: Codes, edge: int, factor: Vector, lost: Matrix, own: Matrix
) -> None:
    size, count, groups = len(starts) - 1, np.uint64(len(ends)), np.uint64(len(own))
    entries, multipliers, lost[:] = factor[size:], own.ravel(), 0.0
    for g in range(len(ends)):
        multipliers[:], inverse = 0.0, 1 / factor[g]
        for p in range(ends[g], starts[g + 1]):
            multipliers[columns[p] - np.uint32(edge)] = entries[p] * inverse
        for k in range(groups):
            multiple = load(own, k)
            for p in range(starts[g], starts[g + 1]):
                place = (columns[p] - count) * groups + k
                store(lost, place, axpy(entries[p], multiple, load(lost, place)))
    for j, row in enumerate(lost.reshape(size - len(ends), own.size), len(ends)):
        if j >= edge:
            factor[j] -= row[j - edge]
        for p in range(starts[j], starts[j + 1]):
            if columns[p] >= edge:
                entries[p] -= row[columns[p] - edge] * (0.5 if j >= edge else 1.0)
