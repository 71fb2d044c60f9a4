"""Weighted means, with the sums of squares and products about them, in a form that sets of rows can add up.

Chan, Golub and LeVeque (1983), "Algorithms for computing the sample variance". Sums are taken about an anchor near
the data and corrected to the mean, and sets are merged by their pairwise update. Nothing is ever subtracted from a
total, so an outlying set costs the others no digits, and a constant column has a variance of exactly 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel
from .products import EQUAL_WEIGHTS, gram


@dataclass(slots=True)
class Moments:
    """Of one quantity, or of an array of them. `squares` are the weighted sums of squares about the means.

    A mean is held in two parts, `anchor` + `excess`, so that it keeps its digits where it dwarfs the spread.
    """

    weight: Any
    anchor: Any
    excess: Any
    squares: Any

    @staticmethod
    def from_sums(weight: Any, anchor: Any, total: Any, squares: Any) -> "Moments":
        """From the weighted sums of (value - anchor) and of its square."""
        excess = total / (weight + (weight == 0))
        centred = squares - total * excess
        return Moments(weight, anchor, excess, centred * (centred > 0) + 0.0)

    @staticmethod
    def of(values: Vector, w: Vector) -> "Moments":
        weight, sums = _centre(np.array([values], float), w)
        return Moments.from_sums(weight, *sums[:, 0].tolist())

    @property
    def means(self) -> Any:
        return self.anchor + self.excess

    @property
    def spreads(self) -> Vector:
        """The population's standard deviations."""
        return np.asarray(np.sqrt(self.squares / self.weight))

    def about_mean(self, weight: float) -> float:
        """The sum of squares, under weights that are scaled to add up to `weight`."""
        squares: float = self.squares * (weight / self.weight)
        return squares

    def about_zero(self, weight: float) -> float:
        mean: float = self.means
        return self.about_mean(weight) + weight * mean * mean

    def __add__(self, other: "Moments") -> "Moments":
        weight, excess, between = self._pooled(other)
        return Moments(weight, self.anchor, excess, self.squares + other.squares + between * between)

    def _pooled(self, other: "Moments") -> tuple[Any, Any, Any]:
        """The joint weight and excess, and the row whose products are what centring the two apart left out."""
        weight, gap = self.weight + other.weight, (other.anchor - self.anchor) + (other.excess - self.excess)
        share = other.weight / weight
        return weight, self.excess + share * gap, (share * self.weight) ** 0.5 * gap


@dataclass(slots=True)
class Scatter(Moments):
    """With the centred products of every pair of columns: all that least squares needs of tall data."""

    products: Matrix

    @staticmethod
    def from_gram(sums: Matrix, anchor: Any = 0.0) -> "Scatter":
        """From the products of columns less their `anchor`, of which the first is ones. They may be stacked."""
        weight, totals = sums[..., 0, :1], sums[..., 0, :]
        excess = totals / (weight + (weight == 0))
        products = sums - totals[..., :, None] * excess[..., None, :]
        return Scatter(weight, anchor, excess, products.diagonal(0, -2, -1), products)

    def about(self, origin: Any) -> Matrix:
        """The products of the columns less `origin`."""
        gap = (self.anchor - origin) + self.excess
        return np.asarray(self.products + (self.weight * gap)[..., :, None] * gap[..., None, :])

    def merged(self, other: "Scatter") -> "Scatter":
        weight, excess, between = self._pooled(other)
        products = blas.dger(1.0, between, between, a=(self.products + other.products).T, overwrite_a=True).T
        return Scatter(weight, self.anchor, excess, products.diagonal(), products)

    def among(self, columns: Indices) -> Matrix:
        return np.array(self.products[as_slice(columns)][:, as_slice(columns)], order="C")

    def times(self, vectors: Matrix) -> Matrix:
        return vectors @ self.products


@dataclass(slots=True)
class Deviations(Moments):
    """With the centred columns themselves, times the roots of the weights, one to a row: for wide data."""

    columns: Matrix

    @staticmethod
    def centring(columns: Matrix, w: Vector = EQUAL_WEIGHTS) -> "Deviations":
        """Overwrites `columns`."""
        weight, (anchor, total, squares) = _centre(columns, w)
        return Deviations(weight, anchor, total / weight, squares, columns)

    def scatter(self) -> Scatter:
        return Scatter(self.weight, self.anchor, self.excess, self.squares, gram(self.columns.T))

    def among(self, columns: Indices) -> Matrix:
        return gram(self.columns[columns].T)

    def times(self, vectors: Matrix) -> Matrix:
        used = np.flatnonzero(vectors.any(axis=0))
        return (vectors[:, used] @ self.columns[used]) @ self.columns.T


def as_slice(columns: Indices) -> Indices | slice:
    """Consecutive columns as a slice, which indexes without a copy."""
    return slice(columns[0], columns[-1] + 1) if len(columns) and (np.diff(columns) == 1).all() else columns


@kernel("Tuple((f8, f8[:, ::1]))(f8[:, ::1], V)", reorder=True)
def _centre(columns: Matrix, w: Vector) -> tuple[float, Matrix]:
    """Centre and weigh the columns in place. Returns the weight, and rows of the anchors, totals and squares."""
    sums, roots = np.empty((3, len(columns))), np.sqrt(w)
    weight = 0.0 if w.size else float(columns.shape[1])
    for each in w:  # With w.sum(), loading this kernel would import much more of numba.
        weight += each
    for j in range(len(columns)):
        column, total, squares = columns[j], 0.0, 0.0
        first = column[0]
        for i in range(column.size):
            total += (column[i] - first) * w[i] if w.size else column[i] - first
        anchor, total = first + total / weight, 0.0
        for i in range(column.size):
            column[i] = (column[i] - anchor) * roots[i] if w.size else column[i] - anchor
            total += column[i] * roots[i] if w.size else column[i]
            squares += column[i] * column[i]
        sums[0, j], sums[1, j], sums[2, j] = anchor, total, squares
    return weight, sums
