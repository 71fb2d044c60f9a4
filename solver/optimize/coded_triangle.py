"""R in X = QR for a design with many levels, without a column for each.

The levels' own products are sums of weights, which lose few digits, so a pivoted Cholesky factor serves for them
(Higham, 1990, "Analysis of the Cholesky decomposition of a semi-definite matrix"). The other columns take part
through their fits on the levels, and through the QR factor of what those fits leave.
"""

from functools import partial

import numpy as np
from scipy import linalg

from ..base.arrays import Matrix
from ..data.block import Block
from ..data.rows import Rows
from ..linalg.triangles import stack_triangles, triangle_of

LEAST_PIVOT = 1e-11  # Of a level's weight. One row in ten billion still ties it to the others by more.
LEVEL_NOISE = 1e-11  # The share of a level's length that may be wrong in the triangle.


def coded_triangle(rows: Rows, squares: Matrix, anchor: float) -> Matrix:
    """`squares` is XᵀWX. The triangle has a last column for the target less `anchor`."""
    others = np.append(rows.dense_places, rows.width)
    levels = np.setdiff1d(np.flatnonzero(squares.diagonal()), others)
    norms = np.sqrt(squares.diagonal()[levels])
    factor, order, rank, _ = linalg.lapack.dpstrf(squares[np.ix_(levels, levels)] / np.outer(norms, norms), LEAST_PIVOT)
    levels, factor = levels[order - 1], np.triu(factor[:rank]) * norms[order - 1]
    leading, fits = levels[:rank], np.zeros((len(others), rows.width))
    for _ in range(2):  # The second round restores the digits that the first lost.
        products = rows.reduce(partial(_products, fits, anchor))[:, leading]
        fits[:, leading] += linalg.cho_solve((factor[:, :rank], False), products.T, check_finite=False).T
    rest = rows.reduce(partial(_triangle, fits, anchor), stack_triangles)
    stacked = np.zeros((rank + len(rest), rows.width + 1), order="F")
    stacked[:rank, levels], stacked[:, others] = factor, np.vstack([factor[:, :rank] @ fits[:, leading].T, rest])
    return triangle_of(stacked)


def _residuals(fits: Matrix, anchor: float, block: Block) -> Matrix:
    return np.vstack([block.dense.T, block.target - anchor]) - block.times(fits)


def _products(fits: Matrix, anchor: float, block: Block) -> Matrix:
    return block.transposed_times(block.weighted(_residuals(fits, anchor, block)))


def _triangle(fits: Matrix, anchor: float, block: Block) -> Matrix:
    return triangle_of((_residuals(fits, anchor, block) * (1.0 if block.w is None else np.sqrt(block.w))).T)
