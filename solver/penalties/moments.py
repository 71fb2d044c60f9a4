"""The means and centred products of the design's columns and, as a last column, the target.

Each set of rows is centred on its own means, and sets are merged by adding (Chan, Golub and LeVeque, 1983,
"Algorithms for computing the sample variance"). Nothing is ever subtracted from a total, so an outlying fold
costs the others no digits, and a column that is constant in the training rows has a variance of exactly 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from solver.arrays import Indices, Matrix, Vector
from solver.block import Block
from solver.compiled import kernel
from solver.products import gram

_EQUAL = np.zeros(0)


@dataclass(frozen=True)
class Moments:
    """`squares` are the weighted sums of squares about the `means`."""

    weight: float
    means: Vector
    squares: Vector

    @property
    def spreads(self) -> Vector:
        """The population's standard deviations."""
        return np.sqrt(self.squares / self.weight)

    def __add__(self, other: "Moments") -> "Moments":
        return _pooled([self, other])[0]


def _pooled(parts: Sequence[Moments]) -> tuple[Moments, Matrix]:
    """The moments of all the parts' rows, and one row for each part whose products are what centring it hid."""
    weights, origin = np.array([part.weight for part in parts]), parts[0].means
    gaps = np.array([part.means for part in parts]) - origin
    shift = weights @ gaps / weights.sum()
    between = (gaps - shift) * np.sqrt(weights)[:, None]
    squares = sum(part.squares for part in parts) + np.square(between).sum(axis=0)
    return Moments(float(weights.sum()), origin + shift, squares), between


@dataclass(frozen=True)
class Scatter(Moments):
    """With the products of every pair of columns: all that least squares needs of tall data."""

    products: Matrix

    @classmethod
    def merged(cls, parts: Sequence["Scatter"]) -> "Scatter":
        if len(parts) == 1:
            return parts[0]
        whole, between = _pooled(parts)
        products = between.T @ between
        for part in parts:
            products += part.products
        return cls(whole.weight, whole.means, whole.squares, products)

    @classmethod
    def stacked(cls, parts: Sequence["Deviations"]) -> "Scatter":
        whole, between = _pooled(parts)
        columns = np.hstack([*(part.columns for part in parts), between.T])
        return cls(whole.weight, whole.means, whole.squares, gram(columns.T))

    def among(self, columns: Indices) -> Matrix:
        return self.products.take(columns, axis=0).take(columns, axis=1)

    def times(self, vectors: Matrix) -> Matrix:
        return vectors @ self.products


@dataclass(frozen=True)
class Deviations(Moments):
    """With the centred columns themselves, times the roots of the weights, one to a row: for wide data."""

    columns: Matrix

    @classmethod
    def of(cls, block: Block, members: Indices | None = None) -> Self:
        members = np.arange(len(block)) if members is None else members
        w = _EQUAL if block.w is None else block.w[members]
        columns = np.empty((block.x.shape[1] + 1, len(members)))
        means, squares = _centre(np.ascontiguousarray(block.x.T), np.ascontiguousarray(block.target), members, w, columns)
        return cls(float(w.sum()) if w.size else len(members), means, squares, columns)

    def moments(self) -> Moments:
        return Moments(self.weight, self.means, self.squares)

    def scatter(self) -> Scatter:
        return Scatter(self.weight, self.means, self.squares, gram(self.columns.T))

    def among(self, columns: Indices) -> Matrix:
        return gram(self.columns[columns].T)

    def times(self, vectors: Matrix) -> Matrix:
        used = np.flatnonzero(vectors.any(axis=0))
        return (vectors[:, used] @ self.columns[used]) @ self.columns.T


def moments_of(block: Block) -> Moments:
    return Deviations.of(block).moments()


@kernel("UniTuple(f8[::1], 2)(M, V, i8[::1], V, f8[:, ::1])", reorder=True)
def _centre(columns: Matrix, target: Vector, members: Indices, w: Vector, out: Matrix) -> tuple[Vector, Vector]:
    means, squares, roots = np.empty(len(out)), np.empty(len(out)), np.sqrt(w)
    weight = w.sum() if w.size else float(members.size)
    for j in range(len(out)):
        source, centred = columns[j] if j < len(columns) else target, out[j]
        first, total, size = source[members[0]], 0.0, 0.0
        for i in range(members.size):
            centred[i] = source[np.uint64(members[i])] - first
        for i in range(members.size):
            total += centred[i] * w[i] if w.size else centred[i]
        excess = total / weight
        for i in range(members.size):
            centred[i] = (centred[i] - excess) * roots[i] if w.size else centred[i] - excess
            size += centred[i] * centred[i]
        means[j], squares[j] = first + excess, size
    return means, squares
