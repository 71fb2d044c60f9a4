"""R in X = QR for a design with many levels, without a column for each.

The levels' own products are sums of weights, which lose few digits, so a pivoted Cholesky factor serves for them
(Higham, 1990, "Analysis of the Cholesky decomposition of a semi-definite matrix"). The other columns take part
through their fits on the levels, and through the QR factor of what those fits leave. So does a level's slope that
the levels nearly determine, as they do one on a timestamp.
"""

from functools import partial

import numpy as np
from scipy import linalg

from ..base.arrays import Matrix
from ..data.block import Block
from ..data.rows import Rows
from ..linalg.triangles import stack_triangles, triangle_of

LEAST_PIVOT = 1e-11  # Of a level's weight. One row in ten billion still ties it to the others by more.
LEAST_SLOPE_PIVOT = 1e-6  # Slopes may be nearly dependent without being so, which their products cannot tell.
LEVEL_NOISE = 1e-11  # The share of a level's length that may be wrong in the triangle.


def coded_triangle(rows: Rows, squares: Matrix, anchor: float) -> Matrix:
    """`squares` is XᵀWX. The triangle has a last column for the target less `anchor`."""
    others, has_slopes = np.append(rows.dense_places, rows.width), rows.has_slopes
    levels = np.setdiff1d(np.flatnonzero(squares.diagonal()), others)
    norms, least = np.sqrt(squares.diagonal()[levels]), LEAST_SLOPE_PIVOT if has_slopes else LEAST_PIVOT
    factor, order, rank, _ = linalg.lapack.dpstrf(squares[np.ix_(levels, levels)] / np.outer(norms, norms), least)
    levels, factor = levels[order - 1], np.triu(factor[:rank]) * norms[order - 1]
    leading, others = levels[:rank], np.append(levels[rank:], others) if has_slopes else others
    # Each row combines the design's columns into what the leading levels leave of one of the others.
    mixes = (others[:, None] == np.arange(rows.width)).astype(float)
    for _ in range(2):  # The second round restores the digits that the first lost.
        products = rows.reduce(partial(_products, mixes, anchor))[:, leading]
        mixes[:, leading] -= linalg.cho_solve((factor[:, :rank], False), products.T, check_finite=False).T
    rest = rows.reduce(partial(_triangle, mixes, anchor), stack_triangles)
    stacked = np.zeros((rank + len(rest), rows.width + 1), order="F")
    stacked[:rank, levels] = factor
    stacked[:, others] = np.vstack([factor[:, :rank] @ -mixes[:, leading].T, rest])
    return triangle_of(stacked)


def _residuals(mixes: Matrix, anchor: float, block: Block) -> Matrix:
    residuals = block.times(mixes)
    residuals[-1] += block.target - anchor
    return residuals


def _products(mixes: Matrix, anchor: float, block: Block) -> Matrix:
    return block.transposed_times(block.weighted(_residuals(mixes, anchor, block)))


def _triangle(mixes: Matrix, anchor: float, block: Block) -> Matrix:
    return triangle_of((_residuals(mixes, anchor, block) * (1.0 if block.w is None else np.sqrt(block.w))).T)
