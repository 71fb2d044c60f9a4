"""Bartlett's kernel K: two rows that are k places apart have the weight 1 − k/(lags + 1), or 0 past `lags`."""

from typing import Any

import numpy as np
from scipy import sparse

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel
from ..base.run import require_memory

WIDEST_DENSE = 3_000  # Columns up to which their products are added up in a dense matrix.


def smoothed(columns: Matrix, lags: int) -> Matrix:
    """K·columns, as a moving sum of moving sums."""
    sums = np.pad(columns.T, [(0, 0), (lags + 2, lags)])
    for _ in range(2):
        running = np.cumsum(sums, axis=1)
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
    return np.asarray(sums.T / (lags + 1))


def lagged_products(rows: Any, lags: int) -> Any:
    """Sᵀ·K·S for the sparse `rows` S. It is dense unless they are wide."""
    (n, width), weights = rows.shape, 1 - np.arange(lags + 1) / (lags + 1)
    weights[0] /= 2  # The result is a half and its transpose.
    if width > WIDEST_DENSE:
        require_memory(10 * rows.nnz * (lags + 1), "Newey-West errors")
        band = sparse.diags_array(weights.tolist(), offsets=range(lags + 1), shape=(n, n), format="csr")
        half = rows.T.tocsr() @ (band @ rows)
    else:
        require_memory(2 * width**2, "Newey-West errors")
        entries, half = rows.tocoo(), np.zeros((width, width))
        _add_pairs(entries.row.astype(np.uint32), entries.col.astype(np.uint32), entries.data, weights, half)
    return half + half.T


@kernel("void(u4[::1], u4[::1], V, V, f8[:, ::1])")
def _add_pairs(rows: Indices, columns: Indices, values: Vector, weights: Vector, sums: Matrix) -> None:
    """Pairs each entry with those of its own row and the next few. The entries come row by row."""
    first = last = 0
    for p in range(len(rows)):
        while rows[first] < rows[p]:
            first += 1
        while last < len(rows) and rows[last] < rows[p] + len(weights):
            last += 1
        own, row, value = sums[columns[p]], rows[p], values[p]
        for q in range(np.uint32(first), np.uint32(last)):
            own[columns[q]] += value * values[q] * weights[rows[q] - row]
