"""The covariance of a model with large categories, held in a size that follows its cells and not their square.

With A the levels' own matrix ZᵀWZ, it is C + F·Bᵀ + B·Fᵀ. The classical C is a multiple of A⁻¹, and a sandwich's
is A⁻¹·M·A⁻¹. F and B have a column for each dense term, and carry all that those terms add.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array, issparse

from ..base.arrays import Indices, Matrix, Vector
from ..base.run import checkpoint, require_memory
from ..data.codes import numbered
from ..data.table import Column
from ..design.form import Form
from ..design.layout import Layout
from ..linalg import sparse
from ..linalg.triangles import row_lengths
from ..optimize.sparse.arrangement import level_columns
from .document import numbers_in
from .uncertainty import Uncertainty

CHUNK_NUMBERS = 2**21  # Of the columns of C that are held at once.
LONG_ROW = 0.1  # A sparse row with this share of its entries is multiplied faster as a dense one.
CANCELLED = 1e-12  # A variance below this share of its parts is their rounding.


@dataclass(frozen=True)
class Meat:
    """The matrix Sᵀ·K·S, with S the clusters' `sums` and K a diagonal `kernel`. Without sums it is any `kernel`."""

    kernel: Any
    sums: Any = None

    def times(self, columns: Matrix) -> Matrix:
        return np.asarray(
            self.kernel @ columns if self.sums is None else self.sums.T @ (self.kernel @ (self.sums @ columns))
        )

    def dense(self) -> Matrix:
        if self.sums is None:
            return np.asarray(self.kernel.toarray() if issparse(self.kernel) else self.kernel)
        weights, is_long = self.kernel.diagonal(), np.diff(self.sums.indptr) > LONG_ROW * self.sums.shape[1]
        long, short = self.sums[is_long].toarray(), self.sums[~is_long]
        total = (long.T * weights[is_long]) @ long
        total += (short.T @ short.multiply(weights[~is_long, None])).toarray()
        return np.asarray(total)

    def diagonal(self) -> Vector:
        if self.sums is None:
            return np.asarray(self.kernel.diagonal())
        return np.asarray((self.kernel @ self.sums).multiply(self.sums).sum(axis=0))


@dataclass(frozen=True)
class LevelCovariance:
    """C. `columns` are the design's for the sparse ones, and -1 for those that are held at 0, as baselines are.

    C is `scale` times the inverse or, with a `meat`, times the sandwich.
    """

    design: sparse.SparseDesign
    weights: Vector | None
    columns: Indices
    scale: float = 1.0
    meat: Meat | None = None
    known: sparse.Factorisation | None = None

    @cached_property
    def factorisation(self) -> sparse.Factorisation:
        if self.known is not None:
            return self.known.exactly()
        held = [piece[:, 0] for piece in self.design.split(np.where(self.columns < 0, np.inf, 0.0))]
        return sparse.Factorisation(self.design.gram(self.weights).plus(held), exact=True)

    def times(self, columns: Matrix) -> Matrix:
        solved = self.factorisation.solve(columns)
        return self.scale * (solved if self.meat is None else self.factorisation.solve(self.meat.times(solved)))

    def matrix(self) -> Any:
        """C itself: a sparse matrix if it is diagonal, and otherwise a dense one."""
        size, is_diagonal = self.design.size, not len(self.design.pattern.columns)
        if is_diagonal and self.meat is None:
            return diags_array(self.diagonal, format="csr")
        require_memory(2 * size**2, "the covariance of the levels")
        if is_diagonal and self.meat is not None:
            inverse = self.factorisation.inverse().diagonal
            return self.meat.dense() * np.outer(inverse, self.scale * inverse)
        matrix = np.empty((size, size))
        for chosen, units in self._units(np.arange(size)):
            matrix[chosen] = self.times(units).T
        return matrix

    def own(self, gradients: Matrix) -> Matrix:
        """The levels' part of each gradient, as a column."""
        return np.asarray((gradients[:, self.columns] * (self.columns >= 0)).T)

    def variances(self, gradients: Matrix) -> Vector:
        require_memory(6 * gradients.size, "the standard errors")
        own = self.own(gradients)
        return np.asarray(np.einsum("jk,jk->k", own, self.times(own)))

    def _units(self, places: Indices) -> Iterator[tuple[Indices, Matrix]]:
        """Those columns of the identity matrix, a few at a time."""
        step = max(CHUNK_NUMBERS // self.design.size, 1)
        for chosen in np.split(places, range(step, len(places), step)):
            checkpoint()
            units = np.zeros((len(chosen), self.design.size))
            units[np.arange(len(chosen)), chosen] = 1.0
            yield chosen, units.T

    @cached_property
    def diagonal(self) -> Vector:
        if self.meat is None or len(self.design.blocks) == 1:
            inverse = self.factorisation.inverse().diagonal
            return self.scale * (inverse if self.meat is None else inverse**2 * self.meat.diagonal())
        solved = (self.factorisation.solve(units) for _, units in self._units(np.arange(self.design.size)))
        return np.asarray(
            self.scale * np.concatenate([np.einsum("jk,jk->k", each, self.meat.times(each)) for each in solved])
        )

    def row_forms(self, places: Indices) -> Vector:
        """zᵀCz for rows that have a 1 at the sparse columns `places[:, i]`."""
        if len(places) == 1:
            return np.asarray(self.diagonal[places[0]])
        forms, position = np.zeros(places.shape[1]), np.zeros(self.design.size, int)
        for chosen, units in self._units(np.unique(places)):
            columns, position[chosen] = self.times(units), np.arange(len(chosen))
            for own in places:
                rows = np.flatnonzero((own >= chosen[0]) & (own <= chosen[-1]))
                forms[rows] += columns[places[:, rows], position[own[rows]]].sum(axis=0)
        return forms

    def to_dict(self) -> dict[str, Any]:
        """Rows that have the same levels are merged, so a model of one category keeps a weight for each level."""
        cells = numbered([Column("number", block.codes) for block in self.design.blocks])
        return {
            "codes": [block.codes[cells.firsts].tolist() for block in self.design.blocks],
            "weights": np.bincount(cells.codes, self.weights).tolist(),
            "held": np.flatnonzero(self.columns < 0).tolist(),
            "scale": self.scale,
            "meat": self.meat and {name: _plain(part) for name, part in vars(self.meat).items() if part is not None},
        }

    @classmethod
    def from_dict(cls, part: Mapping[str, Any], layout: Layout) -> "LevelCovariance":
        weights = numbers_in(part, "weights", -1)
        codes = numbers_in(part, "codes", len(layout.many_levelled), len(weights)).astype(int)
        levels = [len(category.levels) for category, _ in layout.many_levelled]
        if not len(weights) or weights.min() < 0 or codes.min() < 0 or (codes.max(axis=1) >= levels).any():
            raise ValueError("the cells must be among the levels, and have weights")
        design = sparse.SparseDesign(list(map(sparse.LevelBlock, codes, levels)))
        columns = level_columns(layout, design)
        columns[numbers_in(part, "held", -1).astype(int)] = -1
        meat = part["meat"] and Meat(**{name: _matrix(matrix) for name, matrix in part["meat"].items()})
        if meat and len(meat.times(np.zeros(design.size))) != design.size:
            raise ValueError("the meat must match the levels")
        return cls(design, weights, columns, float(numbers_in(part, "scale")), meat or None)


def _plain(matrix: Any) -> dict[str, Any]:
    matrix = csr_array(matrix)
    parts = {"starts": matrix.indptr, "columns": matrix.indices, "values": matrix.data}
    return {"width": matrix.shape[1], **{name: part.tolist() for name, part in parts.items()}}


def _matrix(part: Mapping[str, Any]) -> Any:
    starts, columns = (numbers_in(part, name, -1).astype(int) for name in ("starts", "columns"))
    matrix = csr_array((numbers_in(part, "values", -1), columns, starts), shape=(len(starts) - 1, part["width"]))
    matrix.check_format(full_check=True)
    return matrix


@dataclass(frozen=True, kw_only=True)
class LevelUncertainty(Uncertainty):
    """`root` is F and `partner` is B."""

    partner: Matrix
    levels: LevelCovariance

    def combined(self, variances: Vector, first: Matrix, second: Matrix, least: Matrix | None) -> Vector:
        """The errors of functions with these `variances` under C, and these products with F, B and the resolution."""
        units = np.maximum(row_lengths(first), np.sqrt(np.abs(variances)))  # An error may be too large to square.
        units = np.where(units > 0, units, 1.0)
        variances, products = variances / units / units, 2 * (first / units[:, None]) * (second / units[:, None])
        total = variances + products.sum(axis=1)
        floor = CANCELLED * (np.abs(variances) + np.abs(products).sum(axis=1))
        floor += 0.0 if least is None else np.square(row_lengths(least) / units)
        return np.asarray(units * np.sqrt(np.where((total > floor) | ((total == 0) & (least is None)), total, np.nan)))

    def mapped(self, variances: Vector, linear: Any) -> Vector:
        """`linear` takes a matrix with a row for each coefficient to one with a row for each function."""
        least = None if self.resolution is None else linear(self.resolution)
        return self.combined(variances, linear(self.root), linear(self.partner), least)

    def errors(self, gradients: Matrix) -> Vector:
        return self.mapped(self.levels.variances(gradients), gradients.__matmul__)

    def coefficient_errors(self, form: Form) -> Vector:
        variances = np.zeros(len(self.root) + 1)
        variances[self.levels.columns] = self.levels.diagonal
        return self.mapped(variances[:-1], form.reported)

    def covariance(self, form: Form) -> Matrix:
        root, partner = form.reported(self.root), form.reported(self.partner)
        covariance, columns = np.hstack([root, partner]) @ np.hstack([partner, root]).T, self.levels.columns
        free = np.flatnonzero(columns >= 0)
        placing = csr_array((np.ones(len(free)), (columns[free], free)), (len(root), len(columns)))
        levels = placing @ (placing @ self.levels.matrix()).T
        covariance += levels.toarray() if issparse(levels) else levels
        return np.asarray((covariance + covariance.T) / 2)

    def root_of(self, gradients: Matrix) -> Matrix:
        require_memory(6 * len(gradients) * (len(gradients) + len(self.root)), "the covariance")
        own, half = self.levels.own(gradients), (gradients @ self.root) @ (gradients @ self.partner).T
        covariance = csr_array(own.T) @ self.levels.times(own) + half + half.T
        sizes = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
        scaled = covariance / np.outer(*[np.where(sizes > 0, sizes, math.inf)] * 2)
        lower, order, rank, _ = lapack.dpstrf(scaled, tol=CANCELLED, lower=True)
        return np.asarray(sizes[:, None] * np.tril(lower)[np.argsort(order), :rank])
