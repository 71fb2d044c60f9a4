"""Blocks of indicator columns, held as codes, and the matrices whose entries are their cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.errors import TooLarge
from ...base.run import require_memory
from ...base.threads import map_in_threads
from ..indicators import as_sparse
from ..row_products import ONES, TASK_ENTRIES, as_factor, as_rows, gather, scatter
from .border import WIDEST_BORDER
from .lanes import interleaved, separated
from .multiply import multiply
from .pattern import Codes, Pattern, merge_cells
from .plan import Effort, EliminationPlan, make_plan


@dataclass(frozen=True)
class LevelBlock:
    """Row i has a 1 in the column of level `codes[i]`, or else `values[i]` in that level's q columns."""

    codes: Indices
    levels: int
    values: Matrix | None = None

    @property
    def q(self) -> int:
        return 1 if self.values is None else self.values.shape[1]


def numbers_needed(rows: int, parts: int) -> float:
    """The memory of a design, in doubles: each row has a place of half that size for each pair of parts."""
    return rows * parts * (parts + 3) / 4


class SparseDesign:
    """The matrix Z. A vector of its coefficients has `size` entries, which `split` and `join` sort by block.

    A *part* is one of a block's q columns, for all its levels. Each row has one entry in each part.
    A *cell* is a pair of columns that some row has both of, and so an entry of ZᵀZ.
    """

    def __init__(self, blocks: Sequence[LevelBlock]) -> None:
        self.blocks, self.n = list(blocks), len(blocks[0].codes)
        order = sorted(range(len(blocks)), key=lambda b: -blocks[b].levels * blocks[b].q)
        parts = [(b, j) for b in order for j in range(blocks[b].q)]
        require_memory(numbers_needed(self.n, len(parts)), "the cells of the levels")
        if self.n * len(parts) ** 2 >= 2**32:
            raise TooLarge(f"{self.n:,} rows of {len(parts)} categories have more cells than can be numbered.")
        self.largest = blocks[order[0]]
        self._parts = [[parts.index((b, j)) for j in range(block.q)] for b, block in enumerate(blocks)]
        self._offsets = np.cumsum([0] + [blocks[b].levels for b, _ in parts]).tolist()
        self.size: int = self._offsets[-1]
        self._columns = np.empty((len(parts), self.n), np.uint32)
        self._values = np.ones((len(parts), self.n if any(block.values is not None for block in blocks) else 0))
        for a, (b, j) in enumerate(parts):
            np.add(blocks[b].codes, self._offsets[a], out=self._columns[a].view(np.int32), casting="unsafe")
            if (values := blocks[b].values) is not None:
                self._values[a] = values[:, j]
        starts, columns, self._places = zip(*map_in_threads(self._merge, range(len(parts))), strict=True)
        self._firsts = np.cumsum([0] + [len(each) for each in columns]).tolist()
        ends = [each[1:] + np.uint32(first) for each, first in zip(starts, self._firsts, strict=False)]
        self.pattern = Pattern(np.concatenate([np.zeros(1, np.uint32), *ends]), np.concatenate(columns))
        self.effort = Effort.QUICK  # To begin with. What fell short under some weights is not tried under others.
        self._plans: dict[Effort, EliminationPlan] = {}
        self._cells: dict[tuple[int, int], Indices] = {}

    def _merge(self, a: int) -> tuple[Codes, ...]:
        first, last = self._offsets[a : a + 2]
        if last == self.size:
            return np.zeros(last - first + 1, np.uint32), np.zeros(0, np.uint32), self._columns[:0]
        return merge_cells(self._columns[a], first, last, self._columns[a + 1 :], last, self.size)

    def plan(self, effort: Effort) -> EliminationPlan:
        if effort not in self._plans:
            levels, q = self.largest.levels, self.largest.q
            last = max(self.size - start for start in self._offsets[q:] if self.size - start <= WIDEST_BORDER)
            self._plans[effort] = make_plan(self.pattern, levels, q, last, effort)
        return self._plans[effort]

    def split(self, coefficients: Matrix) -> list[Matrix]:
        """A view of each block's coefficients, with the shape (levels, q), or (levels, q, k) for k columns."""
        spans = [coefficients[self._offsets[parts[0]] : self._offsets[parts[-1] + 1]] for parts in self._parts]
        return [
            span.reshape(block.q, block.levels, *span.shape[1:]).swapaxes(0, 1)
            for span, block in zip(spans, self.blocks, strict=True)
        ]

    def join(self, pieces: Sequence[Matrix]) -> Matrix:
        """The reverse of `split`."""
        whole = np.empty((self.size, *pieces[0].shape[2:]))
        for view, piece in zip(self.split(whole), pieces, strict=True):
            view[...] = piece
        return whole

    def times(self, coefficients: Matrix) -> Matrix:
        """Z·coefficients, for a vector or a matrix."""
        effects = as_rows(coefficients)
        result = np.empty((len(effects), self.n))
        self._gather([(own, result[:0], ONES, row) for own, row in zip(effects, result, strict=True)])
        return result.T.reshape(self.n, *coefficients.shape[1:])

    def beside(self, x: Matrix, beta: Vector, coefficients: Vector) -> Vector:
        """x·beta + Z·coefficients."""
        result = np.empty(self.n)
        self._gather([(np.ascontiguousarray(coefficients), as_rows(x), np.ascontiguousarray(beta), result)])
        return result

    def residuals(self, x: Matrix, coefficients: Matrix) -> Matrix:
        """x − Z·coefficients."""
        columns, effects = as_rows(x), as_rows(-coefficients)
        result = np.empty(columns.shape)
        self._gather([(effects[k], columns[k : k + 1], ONES, result[k]) for k in range(len(columns))])
        return result.T.reshape(x.shape)

    def _gather(self, jobs: Sequence[tuple[Vector, Matrix, Vector, Vector]]) -> None:
        def run(start: int) -> None:
            for effects, x, beta, result in jobs:
                gather(self._columns, self._values, effects, x, beta, start, min(start + TASK_ENTRIES, self.n), result)

        list(map_in_threads(run, range(0, self.n, TASK_ENTRIES)))

    def transposed_times(self, x: Matrix, weights: Vector | None = None) -> Matrix:
        """ZᵀWx, for a vector or a matrix."""
        columns = as_rows(x)
        sums = np.empty((len(columns), self.size))
        list(map_in_threads(lambda k: self.sum_into(sums[k], columns[k], weights), range(len(columns))))
        return sums.T.reshape(self.size, *x.shape[1:])

    def sum_into(self, sums: Vector, x: Vector, weights: Vector | None) -> None:
        """Put ZᵀWx in `sums`."""
        sums[:] = 0.0
        scatter(self._columns, self._values, as_factor(weights), np.ascontiguousarray(x), sums)

    def rows(self, factors: Vector) -> Any:
        """diag(factors)·Z, as scipy's sparse matrix."""
        return as_sparse(self._columns, self._values * factors if self._values.size else factors, self.size)

    def gram(self, weights: Vector | None = None) -> "CellMatrix":
        """ZᵀWZ."""
        values = np.zeros(self.size + len(self.pattern.columns))
        w = as_factor(weights)

        def add(a: int) -> None:
            if a < 0:
                scatter(self._columns, self._values**2, w, ONES, values)
            else:
                scatter(
                    self._places[a], self._values[a + 1 :], w, self._values[a], values[self.size + self._firsts[a] :]
                )

        list(map_in_threads(add, range(-1, len(self._columns) - 1)))
        return CellMatrix(self, values)

    def places(self, a: int, b: int, rows: Indices | slice) -> Indices:
        """Where a `CellMatrix` keeps the entry that each of these rows has for parts a and b."""
        a, b = min(a, b), max(a, b)
        found: Indices = self._columns[a, rows] if a == b else self._places[a][b - a - 1, rows]
        return found.astype(np.intp) + (0 if a == b else self.size + self._firsts[a])

    def cell_places(self, a: int, b: int) -> Indices:
        """The same for blocks a and b, as (cells, q, q'). A block's own cells are its levels that have rows."""
        if (a, b) not in self._cells:
            examples = np.full(self.size + len(self.pattern.columns), -1)
            examples[self.places(self._parts[a][0], self._parts[b][0], slice(None))] = np.arange(self.n)
            rows = examples[examples >= 0]
            places = np.array([[self.places(i, j, rows) for j in self._parts[b]] for i in self._parts[a]])
            self._cells[a, b] = np.ascontiguousarray(places.transpose(2, 0, 1))
        return self._cells[a, b]

    def row_forms(self, values: Vector) -> Vector:
        forms = np.zeros(self.n)
        for a, b in combinations_with_replacement(range(len(self._columns)), 2):
            entries = values[self.places(a, b, slice(None))] * (1 if a == b else 2)
            forms += entries * self._values[a] * self._values[b] if self._values.size else entries
        return forms


@dataclass(frozen=True)
class CellMatrix:
    """A symmetric matrix with the pattern of ZᵀZ. `values` has the diagonal, and then each other cell once."""

    design: SparseDesign
    values: Vector
    penalised: Mask | bool = False

    @property
    def diagonal(self) -> Vector:
        return self.values[: self.design.size]

    def cells(self, a: int, b: int) -> Matrix:
        """The entries between blocks a and b, as (cells, q, q'), with the cells in one order for every matrix."""
        return self.values[self.design.cell_places(a, b)]

    def scaled(self, factors: Sequence[Matrix]) -> "CellMatrix":
        """ΛᵀAΛ, where Λ has each block's q × q factor at every level."""
        values = np.zeros(len(self.values))
        for a, b in combinations_with_replacement(range(len(factors)), 2):
            places = self.design.cell_places(a, b)
            flat = places.reshape(len(places), -1)
            values[flat] = self.values[flat] @ np.kron(factors[a], factors[b])
        return CellMatrix(self.design, values)

    def plus(self, penalties: Sequence[float | Vector | Matrix]) -> "CellMatrix":
        """With each block's penalty added: a number, a vector with one for each level, or a q × q matrix.

        An infinite penalty holds a level at 0, as a baseline is.
        """
        values, added = self.values.copy(), np.zeros(self.design.size)
        for b, (view, given) in enumerate(zip(self.design.split(added), penalties, strict=True)):
            penalty = np.asarray(given, float)
            view[...] = np.diag(penalty) if penalty.ndim == 2 else penalty.reshape(-1, 1)
            if penalty.ndim == 2:
                values[self.design.cell_places(b, b)] += penalty - np.diag(np.diag(penalty))
        return CellMatrix(self.design, values, self.penalised).plus_diagonal(added)

    def plus_diagonal(self, penalties: Vector) -> "CellMatrix":
        """With a penalty for each column."""
        values = self.values.copy()
        values[: len(penalties)] += penalties
        return CellMatrix(self.design, values, self.penalised | (penalties > 0))

    def times(self, x: Matrix) -> Matrix:
        """A·x, for a vector or a matrix."""
        rows, entries = as_rows(x), self.values[self.design.size :]
        for group in (sides := interleaved(rows)):
            group[:] = multiply(self.design.pattern, self.diagonal, entries, group)
        return separated(sides, len(rows)).T.reshape(x.shape)

    def row_forms(self) -> Vector:
        """zᵀAz for each row z of the design."""
        return self.design.row_forms(self.values)
