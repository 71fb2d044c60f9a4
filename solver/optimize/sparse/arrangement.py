"""A design's coded terms as the blocks of the sparse solve, and the way between the two sets of coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...data.block import Block
from ...design.layout import Layout
from ...linalg.indicators import Indicators
from ...linalg.sparse import CellMatrix, LevelBlock, SparseDesign
from ..factorisation import ROUNDING_ALLOWANCE
from .within import Coded, Within

DEPENDENT = 1e-11  # A level's column of which its earlier ones leave less than this share has no digits of its own.


class LevelSet(NamedTuple):
    """The terms that have the same categories, as store and x:store do, and so are one block.

    `term` is the first of them, and `parts` are their rows in `Indicators.cells`. `columns` has the design's for
    each level and part, or -1.
    """

    term: int
    parts: list[int]
    columns: Indices
    has_values: bool

    def block(self, indicators: Indicators) -> LevelBlock:
        assert indicators.levels is not None
        values = indicators.values[self.parts].T if self.has_values and indicators.values is not None else None
        return LevelBlock(indicators.levels[self.term], len(self.columns), values)


def level_sets(layout: Layout) -> list[LevelSet]:
    owners = [k for k, term in enumerate(layout.coded) for _ in range(term.parts)]
    columns = [table.ravel() for term in layout.coded for table in term.columns]
    members: dict[tuple[Any, ...], list[int]] = {}
    for part, k in enumerate(owners):
        members.setdefault(tuple(category.key for category in layout.coded[k].categories), []).append(part)
    return [
        LevelSet(
            owners[parts[0]],
            parts,
            np.column_stack([columns[part] for part in parts]),
            any(layout.coded[owners[part]].numbers for part in parts),
        )
        for parts in members.values()
    ]


def basis_of(sets: Sequence[LevelSet], design: SparseDesign, width: int, triangles: Sequence[Matrix] = ()) -> Any:
    """The sparse matrix that takes the levels' coefficients to those of a design of `width` columns."""
    pieces = []
    for k, (own, places) in enumerate(zip(sets, design.split(np.arange(float(design.size))), strict=True)):
        triangle = triangles[k] if triangles else np.eye(len(own.parts))
        entries, rows, columns = np.broadcast_arrays(triangle, own.columns[:, :, None], places[:, None])
        kept = (entries != 0) & (rows >= 0)
        pieces.append((entries[kept], rows[kept], columns[kept]))
    entries, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
    return csr_array((entries, (rows, columns.astype(int))), (width, design.size))


def upper_triangle(matrix: CellMatrix) -> Any:
    """Its entries off the diagonal, each once. They are a copy, as scipy sorts them in place."""
    size, pattern = matrix.design.size, matrix.design.pattern
    return csr_array((matrix.values[size:], pattern.columns.astype(int), pattern.starts), (size, size), copy=True)


def level_forms(basis: Any, matrix: CellMatrix) -> Vector:
    """The diagonal of basis·matrix·basisᵀ."""
    return np.asarray(basis**2 @ matrix.diagonal + 2 * ((basis @ upper_triangle(matrix)) * basis).sum(axis=1))


def orthonormal(block: LevelBlock, w: Vector | None, free: Mask, rounding: Matrix) -> tuple[LevelBlock, Matrix]:
    """Each level's columns made orthogonal and of size 1, with the triangle by which that multiplies them.

    The normal equations of a slope on a year, or of its square, would otherwise lose most of their digits. This is
    Gram-Schmidt, done twice (Giraud, Langou and Rozložník, 2005). A column that is not `free`, or that its level's
    earlier ones determine, becomes 0.
    """

    def sums(column: Vector) -> Vector:
        return np.asarray(np.bincount(block.codes, column if w is None else w * column, block.levels), float)

    weights = sums(np.ones(len(block.codes)))
    if block.values is None:
        return block, np.where(free & (weights[:, None] > 0), 1.0, 0.0)[:, :, None]
    values, triangle = block.values.T.copy(), np.tile(np.eye(block.q), (block.levels, 1, 1))
    for j, column in enumerate(values):
        floors = DEPENDENT**2 * sums(column**2) + (ROUNDING_ALLOWANCE * rounding[:, j]) ** 2 * weights
        for i in [*range(j)] * 2:
            shares = sums(values[i] * column) / np.where(weights > 0, weights, 1.0)
            column -= shares[block.codes] * values[i]
            triangle[:, :, j] -= shares[:, None] * triangle[:, :, i]
        squares = sums(column**2)
        scales = np.sqrt(weights / np.where(free[:, j] & (squares > floors), squares, np.inf))
        column *= scales[block.codes]
        triangle[:, :, j] *= scales[:, None]
    return replace(block, values=values.T), triangle


@dataclass(frozen=True)
class Arrangement:
    """`columns` has the design's column for each coefficient of `coded`, or -1 for a baseline.

    Where there are `triangles`, `coded` has each level's columns times its triangle, in its block too. Its
    coefficients then differ from the `reported` ones by more than their order, and `held` marks those that stay 0.
    """

    coded: Coded
    columns: Indices
    intercept: bool
    sets: Sequence[LevelSet]
    triangles: Sequence[Matrix]
    held: Mask

    @classmethod
    def of(
        cls, layout: Layout, block: Block, rounding: Vector | None, intercept: bool, free: Mask | None = None
    ) -> "Arrangement":
        """`rounding` is that of the whole design. A fit without a penalty marks the columns that are `free`."""
        indicators = block.indicators
        assert indicators is not None
        sets, places, triangles = level_sets(layout), indicators.places, []
        rounding = np.zeros(indicators.width) if rounding is None else rounding
        blocks = [own.block(indicators) for own in sets]
        if free is not None:
            values = None if indicators.values is None else indicators.values.copy()
            for k, own in enumerate(sets):
                usable = free[own.columns] & (own.columns >= 0)
                blocks[k], triangle = orthonormal(blocks[k], block.w, usable, rounding[own.columns])
                triangles.append(triangle)
                if values is not None and (changed := blocks[k].values) is not None:
                    values[own.parts] = changed.T
            block = replace(block, indicators=replace(indicators, values=values))
        design = SparseDesign(blocks)
        columns = np.append(places, design.join([own.columns.astype(float) for own in sets]).astype(int))
        held = columns < 0
        if free is not None:
            held = np.append(~free[places], design.join([np.diagonal(each, 0, 1, 2) for each in triangles]) == 0)
        return cls(Coded(block, design, rounding[places]), columns, intercept, sets, triangles, held)

    @cached_property
    def places(self) -> Indices:
        """The coefficient of `coded` for each of the design's columns."""
        return np.argsort(self.columns)[np.count_nonzero(self.columns < 0) :]

    def to_design(self, values: Matrix) -> Matrix:
        return values[self.places]

    def from_design(self, values: Vector, baselines: float = 0.0) -> Vector:
        return np.where(self.columns < 0, baselines, values[self.columns])

    @cached_property
    def basis(self) -> Any:
        return basis_of(self.sets, self.coded.design, len(self.places), self.triangles)

    def reported(self, coefficients: Matrix) -> Matrix:
        """The design's coefficients from those of `coded`, for a vector or for each column of a matrix."""
        width = self.coded.width
        result: Matrix = self.basis @ coefficients[width:]
        result[self.columns[:width]] = coefficients[:width]
        return result

    def variances(self, within: Within) -> Vector:
        """The diagonal of the inverse of the design's own matrix, under the weights of `within`."""
        levels = level_forms(self.basis, within.factorisation.exactly().inverse())
        return np.asarray(levels + np.square(self.reported(within.whole_root)).sum(axis=1))

    @property
    def penalty(self) -> Vector:
        return np.where(self.held, np.inf, 0.0)

    @property
    def constant(self) -> Vector | None:
        return np.eye(1, self.coded.size)[0] if self.intercept else None

    @cached_property
    def sums(self) -> Vector:
        """Each coefficient's column, summed under the weights."""
        block = self.coded.block
        return self.coded.transposed_times(block.weighted(np.ones(len(block))))
