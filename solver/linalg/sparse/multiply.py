"""Products of a symmetric sparse matrix, or of a Schur complement that is never formed, with four vectors."""

from itertools import pairwise

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.compiled import kernel
from ...base.threads import map_in_threads
from ..row_products import TASK_ENTRIES
from .lanes import axpy, empty_sides, load, store, zeros
from .pattern import Codes, Pattern

MOST_TASKS = 4


def multiply(pattern: Pattern, diagonal: Vector, entries: Vector, x: Matrix, count: int = 0) -> Matrix:
    """By the Schur complement of the first `count` rows, which must not touch each other. x is one group of `Sides`.

    x and the result have the matrix's full size, and their first `count` rows mean nothing.
    """
    result, low = empty_sides(len(x)), pattern.lowest_column
    # Each task adds up its own share of the columns. Their number follows from the pattern, and so does the rounding.
    tasks = int(np.clip(len(entries) // max(TASK_ENTRIES, 4 * (len(x) - low)), 1, MOST_TASKS))
    cuts = pattern.starts.searchsorted((np.arange(tasks) * len(entries) // tasks).astype(np.uint32)).tolist()

    def share(rows: tuple[int, int]) -> Matrix:
        sums = empty_sides(len(x) - low)
        _multiply(pattern.starts, pattern.columns, diagonal, entries, count, *rows, x, result, sums)
        return sums

    for sums in list(map_in_threads(share, list(pairwise([*cuts, len(x)])))):
        result[max(low, count) :] += sums[max(count - low, 0) :]
    return result


@kernel("void(u4[::1], u4[::1], V, V, i8, i8, i8, M, f8[:, ::1], f8[:, ::1])")
def _multiply(
    starts: Codes,
    columns: Codes,
    diagonal: Vector,
    entries: Vector,
    count: int,
    begin: int,
    end: int,
    x: Matrix,
    own: Matrix,
    mirrored: Matrix,
) -> None:
    """These rows' entries go to `own`, and their mirror images to `mirrored`, which has only the last columns."""
    low, mirrored[:] = np.uint32(len(x) - len(mirrored)), 0.0
    for j in range(np.uint32(begin), np.uint32(end)):
        total, first, last = zeros(), starts[j], starts[j + np.uint32(1)]
        for p in range(first, last):
            total = axpy(entries[p], load(x, columns[p]), total)
        if j < count:
            multiple = axpy(-1 / diagonal[j], total, zeros())
        else:
            multiple = load(x, j)
            store(own, j, axpy(diagonal[j], multiple, total))
        for p in range(first, last):
            store(mirrored, columns[p] - low, axpy(entries[p], multiple, load(mirrored, columns[p] - low)))
