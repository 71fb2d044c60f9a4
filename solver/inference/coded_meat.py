"""The meats of `sandwich.py` from scores that stay on codes. Only their sums are whitened."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from ..base.arrays import Indices, Matrix, Vector
from ..data.block import Block
from ..linalg.bartlett import lagged_products, smoothed
from ..model.level_covariance import CHUNK_NUMBERS, Meat

LEAST_PIVOT = 1e-8  # Of its diagonal entry. A meat with a smaller one has lost half of its digits.


class CodedMeat:
    """Row i's whitened score is `scores[i]` times its `columns`, times `root`.

    A meat's root is None where squaring has cost it digits, which the QR of whitened scores would keep.
    """

    def __init__(self, block: Block, columns: Any, scores: Vector, root: Matrix) -> None:
        unit = float(np.abs(scores).max()) or 1.0  # The meat's own squares must not overflow.
        self.block, self._columns, self._scores, self._root = block, columns, scores / unit, root * unit

    @property
    def size(self) -> float:
        """About the length of all the whitened scores (Hutchinson, 1989)."""
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self._root.shape[1])
        return float(np.linalg.norm(self._scores * (self._columns @ (self._root @ signs))))

    def root_by_rows(self) -> Matrix | None:
        return self.root_by_cells(np.arange(len(self.block)), len(self.block))

    def root_by_cells(self, cells: Indices, count: int) -> Matrix | None:
        adder = self._adder(cells, count)
        if count <= len(self._root):
            return np.asarray((self._sums(adder) @ self._root).T)
        return self._root_of(self._products(adder))

    def root_in_series(self, order: Indices, series: Indices, lags: int) -> Matrix | None:
        """`series` is in that `order`. Empty rows between them keep them apart."""
        places = np.empty(len(order), int)
        places[order] = np.arange(len(order)) + lags * series
        return self._root_of(self._products(self._adder(places, int(places.max()) + 1), lags))

    def signed(self, subsets: Iterable[tuple[Indices, int, float]]) -> Matrix:
        """The whitened meat of `cluster_cells`."""
        meat = sum(sign * self._products(self._adder(cells, count)) for cells, count, sign in subsets)
        return np.asarray(self._root.T @ meat @ self._root)

    def _adder(self, cells: Indices, count: int) -> Any:
        """It takes columns to each cell's sum of them times the scores."""
        return sparse.csc_array((self._scores, cells, np.arange(len(cells) + 1)), (count, len(cells))).tocsr()

    def _sums(self, adder: Any) -> Any:
        if sparse.issparse(self._columns):
            return adder @ self._columns
        return self._in_chunks(lambda part: self._columns.T @ adder[part].toarray().T, adder.shape[0]).T

    def _products(self, adder: Any, lags: int = 0) -> Matrix:
        """Those of the sums, under Bartlett's kernel if there are `lags`."""
        columns, width = self._columns, len(self._root)
        if sparse.issparse(columns) or adder.shape[0] <= width:
            sums = sparse.csr_array(self._sums(adder))
            meat = Meat(lagged_products(sums, lags)) if lags else Meat(sparse.eye_array(sums.shape[0]), sums)
            return meat.dense()

        def of(part: slice) -> Matrix:
            sums = adder @ (columns @ np.eye(part.stop - part.start, width, part.start).T)
            return np.asarray(columns.T @ (adder.T @ (smoothed(sums, lags) if lags else sums)))

        return self._in_chunks(of, width)

    def _in_chunks(self, columns_of: Callable[[slice], Matrix], count: int) -> Matrix:
        step = max(CHUNK_NUMBERS // len(self.block), 2)
        return np.hstack([columns_of(slice(first, min(first + step, count))) for first in range(0, count, step)])

    def _root_of(self, meat: Matrix) -> Matrix | None:
        used = np.flatnonzero(self._root.any(axis=1) & (meat.diagonal() != 0))
        triangle, failed = lapack.dpotrf(meat[np.ix_(used, used)])
        is_sound = not failed and (triangle.diagonal() ** 2 > LEAST_PIVOT * meat.diagonal()[used]).all()
        return blas.dtrmm(1.0, triangle, self._root[used]).T if is_sound else None
