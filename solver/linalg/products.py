"""Products with a block's design, for the shapes at which BLAS is slow.

On tall, narrow blocks BLAS spends most of its time packing them, and numpy keeps the GIL while it
computes a product with few entries. Every `x` here is a column-major matrix.
"""

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel

WIDEST_FOR_KERNEL = 128
RUN = 512  # Rows of four columns that stay in the first-level cache while the other columns pass by.
EQUAL_WEIGHTS = _NO_VALUES = np.zeros(0)  # Kernels take an empty array in place of None.


def times(x: Matrix, coefficients: Vector) -> Vector:
    """x·coefficients. Each row's result is the same whichever rows accompany it."""
    return _combine(np.ascontiguousarray(x.T), coefficients)


def transposed_times(x: Matrix, values: Vector) -> Vector:
    """xᵀ·values."""
    return _dots(np.ascontiguousarray(x.T), np.ascontiguousarray(values))


def gram(x: Matrix, weights: Vector | None = None) -> Matrix:
    """xᵀ·diag(weights)·x. Weights may be negative."""
    return cross_products(x, weights, _NO_VALUES)[0]


def cross_products(x: Matrix, weights: Vector | None, values: Vector) -> tuple[Matrix, Vector]:
    """`gram` and `transposed_times`, for one reading of a narrow x."""
    columns, w = np.ascontiguousarray(x.T), EQUAL_WEIGHTS if weights is None else np.ascontiguousarray(weights)
    if len(columns) <= WIDEST_FOR_KERNEL:
        return _tiled_products(columns, w, np.ascontiguousarray(values))
    return _wide_gram(columns, w), transposed_times(x, values)


def _wide_gram(columns: Matrix, w: Vector) -> Matrix:
    with np.errstate(over="ignore", invalid="ignore"):
        if w.min(initial=0.0) < 0:
            return (columns * w) @ columns.T
        scaled = columns * np.sqrt(w) if w.size else columns
        return scaled @ scaled.T


@kernel("f8[::1](i8[::1], i8[::1], V, M)")
def sparse_forms(starts: Indices, places: Indices, values: Vector, matrix: Matrix) -> Vector:
    """xᵀ·matrix·x for each row x of a matrix in compressed sparse rows."""
    result = np.zeros(len(starts) - 1)
    for i in range(result.size):
        for a in range(starts[i], starts[i + 1]):
            for b in range(starts[i], starts[i + 1]):
                result[i] += values[a] * matrix[places[a], places[b]] * values[b]
    return result


@kernel("f8[::1](M, S)")
def _combine(columns: Matrix, coefficients: Vector) -> Vector:
    """Four columns at a time, as memory serves several streams faster than one."""
    result, used = np.zeros(columns.shape[1]), coefficients.nonzero()[0]
    for k in range(0, len(used) - 3, 4):
        a, p = columns[used[k]], coefficients[used[k]]
        b, q = columns[used[k + 1]], coefficients[used[k + 1]]
        c, r = columns[used[k + 2]], coefficients[used[k + 2]]
        d, s = columns[used[k + 3]], coefficients[used[k + 3]]
        for i in range(result.size):
            result[i] = result[i] + p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for j in used[len(used) // 4 * 4 :]:
        a, p = columns[j], coefficients[j]
        for i in range(result.size):
            result[i] += p * a[i]
    return result


@kernel("f8[::1](M, V)", reorder=True)
def _dots(columns: Matrix, values: Vector) -> Vector:
    result = np.empty(len(columns))
    for j in range(len(columns)):
        column, total = columns[j], 0.0
        for i in range(values.size):
            total += column[i] * values[i]
        result[j] = total
    return result


@kernel("Tuple((f8[:, ::1], f8[::1]))(M, V, V)", reorder=True)
def _tiled_products(columns: Matrix, w: Vector, values: Vector) -> tuple[Matrix, Vector]:
    """Sixteen dot products at a time, so that each value loaded is used four times.

    Forcing 512-bit vectors gains 5% on tall data, but lowers the clock and so slows a small fit by 20%.
    """
    width, last = len(columns), len(columns) - 1
    tiles, dots, room = np.zeros((width + 3, width + 3)), np.zeros(width), np.empty(4 * RUN + 8)
    weighted = room[-room.ctypes.data % 64 // 8 :][: 4 * RUN].reshape(4, RUN)
    for start in range(0, columns.shape[1], RUN):
        height = min(RUN, columns.shape[1] - start)
        for i in range(0, width, 4):
            a, b = columns[i, start:], columns[min(i + 1, last), start:]
            c, d = columns[min(i + 2, last), start:], columns[min(i + 3, last), start:]
            if w.size:
                factors = w[start:]
                for k, column in enumerate((a, b, c, d)):
                    product = weighted[k]
                    for r in range(height):
                        product[r] = factors[r] * column[r]
                a, b, c, d = weighted[0], weighted[1], weighted[2], weighted[3]
            for j in range(i, width, 4):
                e, f = columns[j, start:], columns[min(j + 1, last), start:]
                g, h = columns[min(j + 2, last), start:], columns[min(j + 3, last), start:]
                ae = af = ag = ah = be = bf = bg = bh = ce = cf = cg = ch = de = df = dg = dh = 0.0
                for r in range(height):
                    ae, af, ag, ah = ae + a[r] * e[r], af + a[r] * f[r], ag + a[r] * g[r], ah + a[r] * h[r]
                    be, bf, bg, bh = be + b[r] * e[r], bf + b[r] * f[r], bg + b[r] * g[r], bh + b[r] * h[r]
                    ce, cf, cg, ch = ce + c[r] * e[r], cf + c[r] * f[r], cg + c[r] * g[r], ch + c[r] * h[r]
                    de, df, dg, dh = de + d[r] * e[r], df + d[r] * f[r], dg + d[r] * g[r], dh + d[r] * h[r]
                for k, total in enumerate((ae, af, ag, ah, be, bf, bg, bh, ce, cf, cg, ch, de, df, dg, dh)):
                    tiles[i + k // 4, j + k % 4] += total
        factors = values[start:]
        for j in range(width if values.size else 0):
            column, total = columns[j, start:], 0.0
            for r in range(height):
                total += column[r] * factors[r]
            dots[j] += total
    result = np.empty((width, width))
    for i in range(width):
        for j in range(i, width):
            result[i, j] = result[j, i] = tiles[i, j]
    return result, dots
