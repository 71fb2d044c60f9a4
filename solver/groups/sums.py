"""The passes of least squares, for every group at once. Each row adds to its own group's sums, where it lies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.run import checkpoint
from ..base.threads import map_in_threads
from ..data.passes import block_height
from ..data.table import Source, Table
from ..data.totals import Totals
from ..design.design import Design
from ..design.reader import BlockReader, Reading
from ..linalg.double_double import accumulate, add_product, two_sum
from ..linalg.moments import Moments, Scatter
from .keys import Membership

T = TypeVar("T")
Merge: TypeAlias = Callable[[T, T], T]
# A block as the kernels take it: the groups, the design's high and low parts, y, the offset and the weights.
Arrays: TypeAlias = tuple[Indices, Matrix, Matrix, Vector, Vector, Vector]

MOST_RUNS = 4  # Each run of a partition's rows has sums of its own, so more runs cost more to merge.
ROWS_PER_GROUP_AND_RUN = 40
WEIGHT, SQUARES, ABSOLUTES, LOG_ERRORS, LOG_WEIGHTS, Y, Y_SQUARES, TARGET, TARGET_SQUARES = range(N_TOTALS := 9)

_BLOCK = "Tuple((i4[::1], M, M, V, V, V))"
_NO_VALUES, _NO_COLUMNS = np.zeros(0), np.zeros((0, 0))


class Products(NamedTuple):
    """For each group: its rows, its first row, and the weighted products of the terms and the target.

    `anchors` holds that row's terms, target and y. With an intercept, the products are taken about it.
    """

    counts: Indices
    anchors: Matrix
    sums: Matrix

    def merged(self, other: "Products", intercept: bool) -> "Products":
        anchors = np.where(self.counts[:, None] > 0, self.anchors, other.anchors)
        moved = Scatter.from_gram(other.sums, other.anchors[:, :-1]).about(anchors[:, :-1]) if intercept else other.sums
        return Products(self.counts + other.counts, anchors, self.sums + moved)


class Gradients(NamedTuple):
    """For each group: the residuals' products with the terms, in two parts, and the totals behind the metrics."""

    high: Matrix
    low: Matrix
    totals: Matrix

    def merged(self, other: "Gradients") -> "Gradients":
        low = self.low + other.low
        accumulate(self.high.reshape(-1), low.reshape(-1), other.high.reshape(-1))
        return Gradients(self.high, low, self.totals + other.totals)


def totals_in(sums: Matrix, anchors: Matrix) -> Any:
    """A `Totals` with an array over the groups in place of each number, from `Gradients.totals`."""
    weight, squares, absolutes, log_errors, log_weights, *_ = columns = sums.T
    y = Moments.from_sums(weight, anchors[:, -1], columns[Y], columns[Y_SQUARES])
    target = Moments.from_sums(weight, anchors[:, -2], columns[TARGET], columns[TARGET_SQUARES])
    return Totals(weight, squares, absolutes, log_errors, log_weights, y, target)


@dataclass(frozen=True)
class Passes:
    """It holds no data, so its work can travel to the partitions. `design` is not shifted."""

    design: Design
    reading: Reading
    membership: Membership
    names: Sequence[str]

    def products(self, source: Source) -> Products:
        count, intercept = len(self.membership.sizes), self.design.intercept
        merge: Merge[Products] = partial(Products.merged, intercept=intercept)
        return self._run(source, partial(self._products, np.zeros((count, 0, 0)), None), merge, None)

    def whitened_products(self, source: Source, chosen: Mask, anchors: Matrix, roots: Matrix) -> Matrix:
        """The `chosen` groups' products again, of the terms times their triangular `roots`."""
        merge: Merge[Products] = partial(Products.merged, intercept=False)
        return self._run(source, partial(self._products, roots, anchors), merge, chosen).sums[:, :-1, :-1]

    def gradients(self, source: Source, chosen: Mask, anchors: Matrix, high: Matrix, low: Matrix) -> Gradients:
        def of(blocks: Iterator[Arrays]) -> Gradients:
            found = Gradients(np.zeros(high.shape), np.zeros(high.shape), np.zeros((len(high), N_TOTALS)))
            for arrays in blocks:
                _add_gradients(arrays, anchors, high, low, *found)
            return found

        return self._run(source, of, Gradients.merged, chosen)

    def _products(self, roots: Matrix, anchors: Matrix | None, blocks: Iterator[Arrays]) -> Products:
        count, width = len(roots), len(self.design.names)
        counts, sums = np.zeros(count, np.int64), np.zeros((count, width + 1, width + 1))
        anchors = np.zeros((count, width + 2)) if anchors is None else anchors.copy()
        for arrays in blocks:
            _add_products(arrays, self.design.intercept, roots, counts, anchors, sums)
        return Products(counts, anchors, sums + np.tril(sums, -1).swapaxes(1, 2))

    def _run(self, source: Source, of: Callable[[Iterator[Arrays]], T], merge: Merge[T], chosen: Mask | None) -> T:
        return source.reduce(partial(self._visit, of, merge, chosen), merge, self.names)

    def _visit(self, of: Callable[[Iterator[Arrays]], T], merge: Merge[T], chosen: Mask | None, table: Table) -> T:
        codes, reader = self.membership.codes(table), BlockReader(self.design, self.reading, table)
        if chosen is not None and not chosen.all():
            codes = np.where(chosen.take(codes, mode="clip"), codes, -1)
        worth = table.n_rows // max(ROWS_PER_GROUP_AND_RUN * len(self.membership.sizes), 50_000)
        edges = np.linspace(0, table.n_rows, min(max(worth, 1), MOST_RUNS) + 1).astype(int).tolist()
        runs = [self._blocks(reader, codes, start, stop) for start, stop in pairwise(edges)]
        with np.errstate(all="ignore"):
            return reduce(merge, map_in_threads(of, runs))

    def _blocks(self, reader: BlockReader, codes: Indices, first: int, last: int) -> Iterator[Arrays]:
        width, exact = len(self.design.names), bool(self.design.layout.exact_columns.any())
        height = block_height(width)
        scratch = np.empty(min(height, last - first) * width)
        for start in range(first, last, height):
            checkpoint()
            block = reader.read(start, stop := min(start + height, last), scratch, exact)
            yield (
                codes[start:stop] if len(block) == stop - start else codes[block.index - reader.first_row],
                np.ascontiguousarray(block.x.T),
                _NO_COLUMNS if block.dense_low is None else np.ascontiguousarray(block.dense_low.T),
                block.y,
                _NO_VALUES if block.offset is None else block.offset,
                _NO_VALUES if block.w is None else block.w,
            )


@kernel(f"void({_BLOCK}, b1, f8[:, :, ::1], i8[::1], f8[:, ::1], f8[:, :, ::1])")
def _add_products(
    block: Arrays, intercept: bool, roots: Matrix, counts: Indices, anchors: Matrix, sums: Matrix
) -> None:
    """Fills the lower triangles of `sums`. Without `roots`, a group's first row becomes its anchor."""
    codes, columns, lows, y, offset, w = block
    width, whiten = len(columns), roots.size > 0
    row = np.empty(width + 1)
    for i in range(len(codes)):
        g = codes[i]
        if g < 0:
            continue
        target = y[i] - offset[i] if offset.size else y[i]
        if counts[g] == 0 and not whiten:
            for j in range(1, width if intercept else 0):
                anchors[g, j] = columns[j, i]
            anchors[g, width], anchors[g, width + 1] = target, y[i]
        counts[g] += 1
        for j in range(width):
            row[j] = (columns[j, i] - anchors[g, j]) + (lows[j, i] if lows.size else 0.0)
        row[width] = target - anchors[g, width] if intercept else target
        for j in range(width - 1 if whiten else -1, -1, -1):
            total = 0.0
            for k in range(j + 1):
                total += row[k] * roots[g, k, j]
            row[j] = total
        for j in range(width + 1):
            weighted = row[j] * w[i] if w.size else row[j]
            for k in range(j + 1):
                sums[g, j, k] += weighted * row[k]


@kernel(f"void({_BLOCK}, M, M, M, f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def _add_gradients(
    block: Arrays, anchors: Matrix, at: Matrix, at_low: Matrix, high: Matrix, low: Matrix, totals: Matrix
) -> None:
    """Adds to the last three, at the coefficients `at` + `at_low`."""
    codes, columns, lows, y, offset, w = block
    width = len(columns)
    row, row_low = np.empty(width), np.empty(width)
    for i in range(len(codes)):
        g = codes[i]
        if g < 0:
            continue
        target, r_low = two_sum(y[i], -offset[i]) if offset.size else (y[i], 0.0)
        r = target
        for j in range(width):
            row[j], lost = two_sum(columns[j, i], -anchors[g, j])
            row_low[j] = lost + lows[j, i] if lows.size else lost
            r, r_low = add_product(r, r_low, row[j], row_low[j], -at[g, j], -at_low[g, j])
        r, r_low = two_sum(r, r_low)
        share = w[i] if w.size else 1.0
        weighted, weighted_low = add_product(0.0, 0.0, r, r_low, share, 0.0) if w.size else (r, r_low)
        for j in range(width):
            high[g, j], low[g, j] = add_product(high[g, j], low[g, j], row[j], row_low[j], weighted, weighted_low)
        y_excess, target_excess = y[i] - anchors[g, width + 1], target - anchors[g, width]
        totals[g, WEIGHT] += share
        totals[g, SQUARES] += weighted * r
        totals[g, ABSOLUTES] += abs(weighted)
        totals[g, Y] += share * y_excess
        totals[g, Y_SQUARES] += share * y_excess * y_excess
        totals[g, TARGET] += share * target_excess
        totals[g, TARGET_SQUARES] += share * target_excess * target_excess
        if w.size:
            totals[g, LOG_WEIGHTS] += np.log(share)
        if totals[g, LOG_ERRORS] >= 0:
            defined = y[i] > -1 and y[i] - r > -1
            totals[g, LOG_ERRORS] += share * np.log1p(r / (1 + (y[i] - r))) ** 2 if defined else np.nan
