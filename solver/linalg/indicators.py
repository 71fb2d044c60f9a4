"""Columns that are nearly all zeros, such as a large category's, held as the places of each row's few entries.

The sparse solve keeps its levels in the same way, and uses the same kernels, those of `row_products`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.run import require_memory
from .products import cross_products, times, transposed_times
from .row_products import ONES, as_factor, gather, scatter


@dataclass(slots=True)
class Indicators:
    """Row i has `values[k, i]`, or else 1, in column `cells[k, i]` of a design of `width` columns.

    The other columns are a matrix `x`, and stand at `places`. A baseline's cell is `width`, which is no column.
    In rows to predict, a new level has a cell past that. It stands for a row of the sparse matrix `averages`,
    which has a share for each of the design's columns. `levels`, for the sparse solve, tells the baselines apart
    too: for each term, it numbers each row's combination of levels.
    """

    cells: Indices
    places: Indices
    width: int
    values: Matrix | None = None
    averages: Any = None
    levels: Indices | None = None

    def take(self, rows: Indices | slice) -> "Indicators":
        arrays: dict[str, Any] = {name: array[:, rows] for name, array in self._by_row.items()}
        return replace(self, **arrays)

    @staticmethod
    def joined(parts: Sequence["Indicators"]) -> "Indicators":
        arrays: dict[str, Any] = {name: np.hstack([part._by_row[name] for part in parts]) for name in parts[0]._by_row}
        averages = next((part.averages for part in parts if part.averages is not None), None)
        return replace(parts[0], **arrays, averages=averages)

    @property
    def _by_row(self) -> dict[str, Any]:
        return {name: array for name in ("cells", "values", "levels") if (array := getattr(self, name)) is not None}

    def with_column(self) -> "Indicators":
        """For training rows with one more column, which comes last in the design and in `x`."""
        cells = self.cells + (self.cells == self.width)
        return Indicators(cells, np.append(self.places, self.width), self.width + 1, self.values)

    def narrowed(self, columns: Indices) -> tuple["Indicators", Mask]:
        """For training rows with only these `columns`. Also marks those of `x` that remain."""
        renumbered = np.full(self.width + 1, len(columns), np.uint32)
        renumbered[columns] = np.arange(len(columns))
        places = renumbered[self.places].astype(int)
        kept = places < len(columns)
        return Indicators(renumbered[self.cells], places[kept], len(columns), self.values), kept

    def squared(self) -> "Indicators":
        """For the squares of the design's entries."""
        return self if self.values is None else replace(self, values=self.values**2)

    @property
    def _entries(self) -> tuple[Indices, Matrix]:
        """As the kernels take them."""
        values = np.zeros((len(self.cells), 0)) if self.values is None else np.ascontiguousarray(self.values)
        return np.ascontiguousarray(self.cells), values

    @property
    def _cell_count(self) -> int:
        return self.width + 1 + (0 if self.averages is None else int(self.averages.shape[0]))

    def _by_cell(self, coefficients: Vector) -> Vector:
        return np.concatenate([coefficients, [0.0], [] if self.averages is None else self.averages @ coefficients])

    def summands(self, x: Matrix, coefficients: Vector) -> Matrix:
        """The products that `times` adds up in each row."""
        coded = self._by_cell(coefficients)[self.cells] * (1.0 if self.values is None else self.values)
        return np.hstack([x * coefficients[self.places], coded.T])

    def times(self, x: Matrix, coefficients: Vector) -> Vector:
        result = times(x, coefficients[self.places])
        by_cell = np.ascontiguousarray(coefficients) if self.averages is None else self._by_cell(coefficients)
        gather(*self._entries, by_cell, result[None], ONES, 0, len(result), result)
        return result

    def transposed_times(self, x: Matrix, values: Vector) -> Vector:
        sums = self._sums(self._entries, ONES, values)
        sums[self.places] = transposed_times(x, values)
        return sums

    def _sums(self, entries: tuple[Indices, Matrix], w: Vector, column: Vector) -> Vector:
        sums = np.zeros(self._cell_count)
        scatter(*entries, w, np.ascontiguousarray(column), sums)
        return sums[: self.width] + (0.0 if self.averages is None else sums[self.width + 1 :] @ self.averages)

    def cross_products(self, x: Matrix, weights: Vector | None, values: Vector) -> tuple[Matrix, Vector]:
        """Of training rows."""
        width, entries, w = self.width, self._entries, as_factor(weights)
        result, sums = np.zeros((width, width)), self._sums(entries, ONES, values)
        result.flat[:: width + 1] = self._sums((entries[0], entries[1] ** 2), w, ONES)
        for place, column in zip(self.places, x.T, strict=True):
            result[place] = result[:, place] = self._sums(entries, w, column)
        result[np.ix_(self.places, self.places)], sums[self.places] = cross_products(x, weights, values)
        for a, b in permutations(range(len(self.cells)), 2):
            both = np.maximum(self.cells[a], self.cells[b]) < width
            products = both * (1.0 if weights is None else weights)
            products *= 1.0 if self.values is None else self.values[a] * self.values[b]
            np.add.at(result.ravel(), (self.cells[a] * np.int64(width) + self.cells[b]) * both, products)
        return result, sums

    def by_cell(self) -> Any:
        """A sparse matrix with a column for each cell that there could be."""
        return as_sparse(self.cells, 1.0 if self.values is None else self.values, self._cell_count)

    def sparse(self, x: Matrix) -> Any:
        """The whole design, as scipy's sparse matrix."""
        is_column, places = self.cells < self.width, np.broadcast_to(self.places[:, None], x.T.shape)
        values: Any = np.vstack([x.T, is_column if self.values is None else is_column * self.values])
        result = as_sparse(np.vstack([places, self.cells * is_column]), values, self.width)
        result.eliminate_zeros()
        return result if self.averages is None else result + self.by_cell()[:, self.width + 1 :] @ self.averages

    def dense(self, x: Matrix) -> Matrix:
        """The whole design."""
        require_memory(len(x) * self.width, "the columns of every level")
        result = np.zeros((self.width + 1, len(x)))
        result[self.places] = x.T
        result[np.minimum(self.cells, self.width), np.arange(len(x))] = 1.0 if self.values is None else self.values
        if self.averages is not None:
            result[:-1] += (self.by_cell()[:, self.width + 1 :] @ self.averages).T.toarray()
        return result[:-1].T


def side_by_side(parts: Sequence[Any]) -> Any:
    """Matrices with the same rows, as one. It is sparse if any of them is."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.vstack([part.T for part in parts]).T
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")


def as_sparse(cells: Indices, values: Matrix | float, width: int) -> Any:
    """The matrix whose row i has `values[:, i]` in the columns `cells[:, i]`."""
    from scipy.sparse import csr_array  # Most fits never need it, and it is slow to import.

    starts, entries = np.arange(cells.shape[1] + 1) * len(cells), np.broadcast_to(values, cells.shape).T.flatten()
    return csr_array((entries, cells.T.ravel().astype(np.intp), starts), (cells.shape[1], width))
