"""The passes over rows whose few entries are held as their places and values. An empty factor stands for ones."""

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel
from ..base.threads import map_in_threads

ONES = np.zeros(0)
TASK_ENTRIES = 2**18  # Entries that repay the waking of a thread.


def as_rows(x: Matrix) -> Matrix:
    """A vector, or each column of a matrix, as a contiguous row."""
    return np.ascontiguousarray(np.atleast_2d(x.T), dtype=float)


def as_factor(weights: Vector | None) -> Vector:
    return ONES if weights is None else np.ascontiguousarray(weights)


def lengths_of(x: Matrix, weights: Vector | None) -> Vector:
    """The weighted length of a vector, or of each column of a matrix."""
    return np.sqrt([_squares(row, as_factor(weights)) for row in as_rows(x)])


def sums_by(codes: Indices, levels: int, x: Matrix, factors: Vector | None = None) -> Matrix:
    """For each level, the sum of its rows of x times their `factors`."""
    places, columns, w = np.ascontiguousarray(codes, np.int32).view(np.uint32)[None], as_rows(x), as_factor(factors)
    sums = np.zeros((len(columns), levels))
    run = map_in_threads if len(codes) > TASK_ENTRIES else map
    list(run(lambda k: scatter(places, ONES[None], w, columns[k], sums[k]), range(len(columns))))
    return sums.T


@kernel("f8(V, V)", reorder=True)
def _squares(x: Vector, w: Vector) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i] * (w[i] if w.size else 1.0)
    return total


@kernel("void(u4[:, ::1], M, V, V, f8[::1])")
def scatter(places: Indices, values: Matrix, w: Vector, x: Vector, sums: Vector) -> None:
    """Add values·w·x at each row's places."""
    for a in range(len(places)):
        own, v = places[a], values[a]
        if v.size:
            for i in range(len(own)):
                sums[own[i]] += v[i] * (w[i] if w.size else 1.0) * (x[i] if x.size else 1.0)
        elif w.size and x.size:
            for i in range(len(own)):
                sums[own[i]] += w[i] * x[i]
        else:
            v = w if w.size else x
            for i in range(len(own)):
                sums[own[i]] += v[i] if v.size else 1.0


@kernel("void(u4[:, ::1], M, V, M, V, i8, i8, f8[::1])")
def gather(
    columns: Indices, values: Matrix, effects: Vector, x: Matrix, beta: Vector, begin: int, end: int, result: Vector
) -> None:
    """These rows of xᵀ·beta + Z·effects. A column past the last effect has 0.

    Where beta is `ONES`, x is one row, and may be the `result`.
    """
    out, count = result[begin:end], np.uint32(len(effects))
    left = x[0][begin:end] if len(x) > len(beta) else out
    if not len(x):
        out[:] = 0.0
    for j in range(len(beta)):
        dense, factor = x[j][begin:end], beta[j]
        for i in range(len(out)):
            out[i] = factor * dense[i] + (out[i] if j else 0.0)
    for a in range(len(columns)):
        own, v = columns[a][begin:end], values[a][begin:end]
        for i in range(len(v)):
            out[i] = left[i] + (effects[own[i]] if own[i] < count else 0.0) * v[i]
        for i in range(0 if v.size else len(own)):
            out[i] = left[i] + (effects[own[i]] if own[i] < count else 0.0)
        left = out
