"""The columns of many-level categories, held as one position per row instead of a row of zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.run import require_memory
from .products import gram, times, transposed_times

AVERAGE = -2


@dataclass(slots=True)
class Indicators:
    """Category k puts a 1 in design column `cells[k, i]` of row i, or nowhere if that is -1.

    The other columns are a matrix `x`, and stand at `places` in a design of `width` columns.
    In rows to predict, a new level's cell may be AVERAGE. It then has `averages[k]` in place of the 1: the first of
    the category's columns, and a share for each of them.
    """

    cells: Indices
    places: Indices
    width: int
    averages: Mapping[int, tuple[int, Vector]] = field(default_factory=dict)

    def times(self, x: Matrix, coefficients: Vector) -> Vector:
        result = times(x, coefficients[self.places])
        _add_chosen(result, np.ascontiguousarray(self.cells), coefficients)
        for k, (place, shares) in self.averages.items():
            result[self.cells[k] == AVERAGE] += shares @ coefficients[place : place + len(shares)]
        return result

    def take(self, rows: Indices | slice) -> "Indicators":
        return replace(self, cells=self.cells[:, rows])

    @staticmethod
    def joined(parts: Sequence["Indicators"]) -> "Indicators":
        averages = {k: shares for part in parts for k, shares in part.averages.items()}
        return replace(parts[0], cells=np.hstack([part.cells for part in parts]), averages=averages)

    def with_column(self) -> "Indicators":
        """For a design with one more column, which comes last in it and in `x`."""
        return replace(self, places=np.append(self.places, self.width), width=self.width + 1)

    def squared(self) -> "Indicators":
        """For the squares of the design's entries."""
        return self

    def sparse(self, x: Matrix) -> Any:
        """The whole design, as scipy's sparse matrix."""
        from scipy.sparse import csr_array

        columns = np.vstack([np.broadcast_to(self.places[:, None], x.T.shape), np.maximum(self.cells, 0)])
        values = np.vstack([x.T, self.cells >= 0])
        return csr_array(
            (values.T.ravel(), columns.T.ravel(), np.arange(len(x) + 1) * len(values)), (len(x), self.width)
        )

    def narrowed(self, columns: Indices) -> tuple["Indicators", Mask]:
        """For a design of only these `columns`, with those of `x` that it keeps."""
        renumbered = np.full(self.width + 1, -1)
        renumbered[columns] = np.arange(len(columns))
        places = renumbered[self.places]
        return Indicators(renumbered[self.cells], places[places >= 0], len(columns)), places >= 0

    def dense(self, x: Matrix) -> Matrix:
        """The whole design."""
        require_memory(len(x) * self.width, "the columns of every level")
        result = np.zeros((self.width + 1, len(x)))
        result[self.places], result[np.maximum(self.cells, -1), np.arange(len(x))] = x.T, 1.0
        for k, (place, shares) in self.averages.items():
            result[place : place + len(shares), self.cells[k] == AVERAGE] = shares[:, None]
        return result[:-1].T

    def transposed_times(self, x: Matrix, values: Vector) -> Vector:
        result = np.zeros(self.width + 1)
        for cells in self.cells:
            result += np.bincount(cells + 1, values, len(result))
        result[self.places + 1] = transposed_times(x, values)
        return result[1:]

    def cross_products(self, x: Matrix, weights: Vector | None, values: Vector) -> tuple[Matrix, Vector]:
        result = np.zeros((self.width, self.width))
        result[np.ix_(self.places, self.places)] = gram(x, weights)
        columns, cells = np.ascontiguousarray(x.T), np.ascontiguousarray(self.cells)
        _add_indicators(result, columns, self.places, cells, np.ones(len(x)) if weights is None else weights)
        return result, self.transposed_times(x, values)


@kernel("void(f8[::1], i8[:, ::1], S)")
def _add_chosen(result: Vector, cells: Indices, coefficients: Vector) -> None:
    for own in cells:
        for i in range(len(result)):
            result[i] += coefficients[own[i]] if own[i] >= 0 else 0.0


@kernel("void(f8[:, ::1], M, i8[::1], i8[:, ::1], V)")
def _add_indicators(result: Matrix, columns: Matrix, places: Indices, cells: Indices, w: Vector) -> None:
    sums = np.zeros(len(result) + 1)
    for k in range(len(cells)):
        for j in range(len(columns)):
            sums[:] = 0.0
            for i in range(w.size):
                sums[cells[k, i] + 1] += w[i] * columns[j, i]
            for cell in range(len(result)):
                result[places[j], cell] += sums[cell + 1]
                result[cell, places[j]] += sums[cell + 1]
        for other in range(len(cells)):
            for i in range(w.size):
                if cells[k, i] >= 0 and cells[other, i] >= 0:
                    result[cells[k, i], cells[other, i]] += w[i]
