"""A run of rows, as the methods see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..expression.nodes import Name
from ..linalg import products
from ..linalg.indicators import Indicators
from .table import Column

# Entries of `Block.columns` that no table has: a row's frequency, a copy's place once rows are repeated, and the
# weight of a row to predict.
FREQUENCY, POSITION, PRECISION = "\0frequency", "\0position", "\0precision"
RUN_NUMBERS = 2**19  # Shorter runs of a block lose more time in Python than they gain from the cache.
FEW_NUMBERS = 2**15  # In `Block.x`.


@dataclass(slots=True)
class Block:
    """Complete, finite rows of positive weight. Never write to its arrays, nor keep `dense`: it is reused.

    - The design is in working coordinates: each column less its `Design.shift`, and first a column of ones if there
      is an intercept. Large categories are codes in `indicators`, and the other columns are `dense`, column-major.
      `dense_low`, where present, is what they rounded off. `times` and the other products never expand the codes.
    - `w` is weight times frequency, scaled to mean 1, or None if all are equal. `offset` is None without one.
    - `index` holds each row's position in the source, from 0.
    - `columns` holds what the request names besides terms: a curve's inputs, folds, clusters and so on.
    - `gaps` names the columns whose missing values cost this block rows.
    """

    dense: Matrix
    y: Vector
    index: Indices
    w: Vector | None = None
    offset: Vector | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    dense_low: Matrix | None = None
    gaps: frozenset[str] = frozenset()
    indicators: Indicators | None = None
    _last_linear: tuple[bytes, Vector] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def width(self) -> int:
        return self.dense.shape[1] if self.indicators is None else self.indicators.width

    @property
    def dense_places(self) -> Indices:
        return np.arange(self.width) if self.indicators is None else self.indicators.places

    @property
    def x(self) -> Matrix:
        """The whole design. Any codes are expanded afresh, to a column for each level."""
        return self.dense if self.indicators is None else self.indicators.dense(self.dense)

    @property
    def _is_cheap_to_expand(self) -> bool:
        """Whether one product with `x` is quicker than a call on the codes for each of several vectors."""
        return self.indicators is None or len(self) * self.width <= FEW_NUMBERS

    @property
    def weight(self) -> float:
        return len(self) if self.w is None else float(self.w.sum())

    @property
    def counts(self) -> Vector | None:
        """How many observations each row stands for, if not one."""
        return self.columns[FREQUENCY].values if FREQUENCY in self.columns else None

    @property
    def n(self) -> int:
        return len(self) if (counts := self.counts) is None else int(counts.sum())

    def per_observation(self, values: Vector) -> Vector:
        """A row's total, such as its weight, shared out among the observations that it stands for."""
        return values if (counts := self.counts) is None else values / counts

    @property
    def target(self) -> Vector:
        """What the terms are to explain under least squares: y less the offset."""
        return self.y if self.offset is None else self.y - self.offset

    def linear(self, coefficients: Vector) -> Vector:
        """Read-only, as the last answer is kept: a step's checks, and then each metric, all ask for the same."""
        key, last = coefficients.tobytes(), self._last_linear
        if last is not None and last[0] == key:
            return last[1]
        eta = self.times(coefficients)
        if self.offset is not None:
            eta += self.offset
        eta.setflags(write=False)
        self._last_linear = key, eta
        return eta

    def times(self, coefficients: Matrix) -> Matrix:
        """x·coefficients. Here and in `transposed_times`, each row of a matrix gives a row of the result."""
        if coefficients.ndim == 1:
            return (self.indicators or products).times(self.dense, coefficients)
        if self._is_cheap_to_expand:
            return coefficients @ self.x.T
        return np.reshape([self.times(row) for row in coefficients], (-1, len(self)))

    def transposed_times(self, values: Matrix) -> Matrix:
        if values.ndim == 1:
            return (self.indicators or products).transposed_times(self.dense, values)
        if self._is_cheap_to_expand:
            return values @ self.x
        return np.reshape([self.transposed_times(row) for row in values], (-1, self.width))

    def cross_products(self, weights: Vector | None, values: Vector) -> tuple[Matrix, Vector]:
        """xᵀ·diag(weights)·x and xᵀ·values."""
        return (self.indicators or products).cross_products(self.dense, weights, values)

    def gram(self, weights: Vector | None) -> Matrix:
        if self.indicators is None:
            return products.gram(self.dense, weights)
        return self.cross_products(weights, np.zeros(len(self)))[0]

    def squares(self, weights: Vector | None = None) -> Vector:
        """Each column's sum of squares."""
        if self.indicators is None and weights is None:
            return np.asarray(np.einsum("ij,ij->j", self.dense, self.dense))
        squared = replace(self, dense=self.dense**2, indicators=self.indicators and self.indicators.squared())
        return squared.transposed_times(np.ones(len(self)) if weights is None else weights)

    def compressed(self) -> tuple[Indices, Indices, Vector]:
        """A design with codes in compressed sparse rows: each row's start, and the entries' columns and values."""
        assert self.indicators is not None
        found = self.indicators.sparse(self.dense)
        return found.indptr.astype(np.int64), found.indices.astype(np.int64), found.data

    def weighted(self, values: Vector) -> Vector:
        return values if self.w is None else self.w * values

    def value_of(self, name: Name) -> Vector:
        return numbers_of(self.columns[name.name], name)

    def take(self, rows: Indices | Mask | slice) -> "Block":
        """A slice copies nothing."""
        chosen: Any = rows if isinstance(rows, slice) or rows.dtype != bool else np.flatnonzero(rows)

        def of(array: Any) -> Any:
            if array is None:
                return None
            return array[chosen] if isinstance(chosen, slice) else array.T.take(chosen, axis=-1).T

        columns = {name: column.take(chosen) for name, column in self.columns.items()}
        indicators = self.indicators and self.indicators.take(chosen)
        x, y, index, w, offset, low = map(of, (self.dense, self.y, self.index, self.w, self.offset, self.dense_low))
        return Block(x, y, index, w, offset, columns, low, self.gaps, indicators)

    def runs(self) -> list[slice]:
        """Runs of rows to share out among threads."""
        height = max(RUN_NUMBERS // (self.dense.shape[1] + 4), 1_000)
        return [slice(start, start + height) for start in range(0, len(self), height)]

    def slices(self) -> list["Block"]:
        return list(map(self.take, self.runs()))

    def with_design(self, x: Matrix, offset: Vector | None) -> "Block":
        """The same rows under another design, such as a curve's Jacobian or a subset of the terms."""
        return replace(self, dense=np.asfortranarray(x), offset=offset, dense_low=None, indicators=None)

    def with_dense(self, dense: Matrix) -> "Block":
        """The same rows and codes, with other values in the `dense` columns."""
        return replace(self, dense=np.asfortranarray(dense), dense_low=None)

    def without_codes(self) -> "Block":
        """The same rows with only the `dense` columns as their design."""
        return replace(self, indicators=None)

    def on_columns(self, columns: Indices) -> "Block":
        indicators, kept = (None, columns) if self.indicators is None else self.indicators.narrowed(columns)
        low = None if self.dense_low is None else self.dense_low.T[kept].T
        is_coded = indicators is not None and len(indicators.places) < len(columns)
        return replace(self, dense=self.dense.T[kept].T, dense_low=low, indicators=indicators if is_coded else None)


def numbers_of(column: Column, name: Name) -> Vector:
    """What a name in an expression stands for, given its column."""
    if name.label is not None:
        text, label = column.as_text(), name.label.lower() if column.kind == "boolean" else name.label
        code = text.levels.index(label) if label in text.levels else -2
        return np.asarray(text.values == code, dtype=float)
    return column.values if name.index is None else column.values[:, name.index]


def join_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]

    def joined(part: str) -> Matrix | None:
        arrays = [getattr(block, part) for block in blocks]
        return None if arrays[0] is None else np.concatenate([array.T for array in arrays], axis=-1).T

    x = np.concatenate([block.dense.T for block in blocks], axis=1).T
    y, index = (np.concatenate([block.y for block in blocks]), np.concatenate([block.index for block in blocks]))
    columns = {name: join_columns([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    indicators = blocks[0].indicators and Indicators.joined([block.indicators for block in blocks if block.indicators])
    gaps = frozenset[str]().union(*(block.gaps for block in blocks))
    return Block(x, y, index, joined("w"), joined("offset"), columns, joined("dense_low"), gaps, indicators)


def join_columns(parts: Sequence[Column]) -> Column:
    """One column from several, whose text may be coded differently."""
    if len({part.kind for part in parts}) > 1:  # Long identifiers are text only in the partitions that hold them.
        parts = [part.as_text() for part in parts]
    first = parts[0]
    if all(part.levels is first.levels for part in parts):
        return Column(first.kind, np.concatenate([part.values for part in parts]), first.levels, first.ordered)
    codes: dict[str, int] = {}
    recodings = {
        id(levels): np.array([*(codes.setdefault(level, len(codes)) for level in levels), -1], np.int32)
        for levels in {id(part.levels): part.levels for part in parts}.values()
    }
    values = [recodings[id(part.levels)][part.values] if part.kind == "text" else part.values for part in parts]
    return Column(first.kind, np.concatenate(values), list(codes), first.ordered)
