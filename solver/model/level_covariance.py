"""The covariance of a model with large categories, held in a size that follows its cells and not their square.

With A the levels' own matrix ZᵀWZ, it is C + F·Bᵀ + B·Fᵀ. The classical C is a multiple of A⁻¹, and a sandwich's
is A⁻¹·M·A⁻¹. F and B have a column for each dense term, and carry all that those terms add.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import coo_array, csr_array, diags_array, issparse

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.run import checkpoint, require_memory
from ..data.codes import numbered
from ..data.table import Column
from ..design.form import Form
from ..design.layout import Layout
from ..linalg import sparse
from ..linalg.indicators import Indicators
from ..linalg.triangles import row_lengths
from ..optimize.sparse.aliasing import linked_sets
from ..optimize.sparse.arrangement import basis_of, level_forms, level_sets, upper_triangle
from .document import numbers_in
from .level_storage import fewest_rows, packed, packed_matrix, principal_rows, unpacked, unpacked_matrix
from .uncertainty import Uncertainty

CHUNK_NUMBERS = 2**21  # Of the columns of C that are held at once.
LONG_ROW = 0.1  # A sparse row with this share of its entries is multiplied faster as a dense one.
FEW_SOLVES = 16  # Up to here, solving for each column costs less than finding which are linked.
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

    def to_dict(self) -> dict[str, Any]:
        sums = {} if self.sums is None else {"sums": packed_matrix(self.sums)}
        return {"kernel": packed_matrix(self.kernel, symmetric=True), **sums}

    def within(self, labels: Indices) -> "Meat":
        """Without the entries between columns whose labels differ. With sums, the kernel must be diagonal."""
        entries = coo_array(self.kernel if self.sums is None else self.sums)
        if self.sums is None:
            kept = labels[entries.row] == labels[entries.col]
            return Meat(csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), entries.shape))
        parts = numbered([Column("number", entries.row), Column("number", labels[entries.col])])
        kernel = diags_array(self.kernel.diagonal()[entries.row[parts.firsts]], format="csr")
        return Meat(kernel, csr_array((entries.data, (parts.codes, entries.col)), (parts.levels, len(labels))))


@dataclass(frozen=True)
class LevelCovariance:
    """C. `basis` takes the sparse columns' coefficients to the design's. Some are `held` at 0, as baselines are.

    C is `scale` times the inverse or, with a `meat`, times the sandwich.
    """

    design: sparse.SparseDesign
    weights: Vector | None
    basis: Any
    held: Mask
    scale: float = 1.0
    meat: Meat | None = None
    known: sparse.Factorisation | None = None

    @cached_property
    def factorisation(self) -> sparse.Factorisation:
        if self.known is not None:
            return self.known.exactly()
        gram = self.design.gram(self.weights)
        gram.diagonal[self.held] = np.inf
        return sparse.Factorisation(gram, exact=True)

    def times(self, columns: Matrix) -> Matrix:
        solved = self.factorisation.solve(columns)
        return self.scale * (solved if self.meat is None else self.factorisation.solve(self.meat.times(solved)))

    def matrix(self) -> Any:
        """C itself: a sparse matrix if it is diagonal, and otherwise a dense one."""
        size, is_diagonal = self.design.size, not len(self.design.pattern.columns)
        if is_diagonal and self.meat is None:
            return diags_array(self.scale * self.factorisation.inverse().diagonal, format="csr")
        require_memory(2 * size**2, "the covariance of the levels")
        if is_diagonal and self.meat is not None:
            inverse = self.factorisation.inverse().diagonal
            return self.meat.dense() * np.outer(inverse, self.scale * inverse)
        matrix, step = np.empty((size, size)), max(CHUNK_NUMBERS // size, 1)
        for first in range(0, size, step):
            checkpoint()
            matrix[first : first + step] = self.times(np.eye(min(step, size - first), size, first).T).T
        return matrix

    def own(self, gradients: Matrix) -> Matrix:
        """The levels' part of each gradient, as a column."""
        return np.asarray((gradients @ self.basis).T)

    def variances(self, gradients: Matrix) -> Vector:
        require_memory(6 * gradients.size, "the standard errors")
        own = self.own(gradients)
        return np.asarray(np.einsum("jk,jk->k", own, self.times(own)))

    @cached_property
    def diagonal(self) -> Vector:
        """In the order of the design's columns."""
        if self.meat is None:
            return self.scale * level_forms(self.basis, self.factorisation.inverse())
        if len(self.design.pattern.columns):
            return self._forms(self.basis)
        return np.asarray(
            self.basis**2 @ (self.scale * self.factorisation.inverse().diagonal ** 2 * self.meat.diagonal())
        )

    def row_forms(self, rows: Indicators) -> Vector:
        """zᵀCz for the coded columns z of each row."""
        if len(rows.cells) == 1 and rows.averages is None:
            return rows.squared().times(np.zeros((rows.cells.size, len(rows.places))), self.diagonal)
        by_cell = rows.by_cell()
        known = by_cell[:, : rows.width] @ self.basis
        if rows.averages is None:
            return self._forms(known)
        # The average of a category's levels is solved for once, however many rows take it.
        used = np.unique(rows.cells[rows.cells > rows.width]).astype(int)
        require_memory(6 * len(used) * (self.design.size + known.shape[0]), "the intervals of new levels")
        new, averages = by_cell[:, used], rows.averages[used - rows.width - 1] @ self.basis
        solved = self.times(averages.T.toarray())
        return np.asarray(self._forms(known) + (new * (2 * known @ solved + new @ (averages @ solved))).sum(axis=1))

    def _forms(self, gradients: Any) -> Vector:
        """The diagonal of G·C·Gᵀ for a sparse G.

        Where nothing links two sets of columns, as with each store's own intercept and slope, one solve serves a
        column of each (Curtis, Powell and Reid, 1974).
        """
        gradients = csr_array(gradients * ~self.held)
        gradients.eliminate_zeros()
        needed, rows = np.unique(gradients.indices), gradients.tocoo().row
        apart, turns = self, np.zeros(self.design.size, int)
        turns[needed] = np.arange(len(needed))
        if len(needed) > FEW_SOLVES:
            links = upper_triangle(self.factorisation.matrix) != 0
            labels = linked_sets(links + ((gradients != 0).T @ (gradients != 0)), ~self.held)
            apart = replace(self, meat=self.meat and self.meat.within(labels), known=self.factorisation)
            needed = needed[np.argsort(labels[needed], kind="stable")]
            turns[needed] = np.arange(len(needed)) - np.searchsorted(labels[needed], labels[needed])
        forms, step = np.zeros(gradients.shape[0]), max(CHUNK_NUMBERS // self.design.size, 1)
        chunks, count = turns[gradients.indices] // step, turns.max() + 1
        for chunk, first in enumerate(range(0, count, step)):
            checkpoint()
            units, chosen = (
                np.zeros((min(step, count - first), self.design.size)),
                needed[turns[needed] // step == chunk],
            )
            units[turns[chosen] - first, chosen] = 1.0
            entries = np.flatnonzero(chunks == chunk)
            others = gradients[rows[entries]].tocoo()  # Each entry meets all those of its row.
            entries = entries[others.row]
            covariances = apart.times(units.T)[others.col, turns[gradients.indices[entries]] - first]
            forms += np.bincount(rows[entries], gradients.data[entries] * covariances * others.data, len(forms))
        return forms

    def to_dict(self) -> dict[str, Any]:
        """Rows that have the same levels are merged, so a model of one category keeps a few numbers for each level."""
        blocks, slopes = self.design.blocks, {}
        codes = np.array([block.codes for block in blocks])
        if all(block.values is None for block in blocks):
            codes, weights = fewest_rows(codes, self.weights)
        else:
            values = np.hstack([np.ones((self.design.n, 1)) if each.values is None else each.values for each in blocks])
            codes, weights, values = principal_rows(codes, self.weights, values)
            slopes = {"values": packed(values), "basis": packed_matrix(self.basis)}
        return {
            "codes": packed(codes),
            "weights": packed(weights),
            "held": np.flatnonzero(self.held).tolist(),
            "scale": self.scale,
            "meat": self.meat and self.meat.to_dict(),
            **slopes,
        }

    @classmethod
    def from_dict(cls, part: Mapping[str, Any], layout: Layout) -> "LevelCovariance":
        weights, sets, width = unpacked(part, "weights", -1), level_sets(layout), layout.places[-1]
        codes = unpacked(part, "codes", len(sets), len(weights)).astype(int)
        levels, ends = [len(own.columns) for own in sets], np.cumsum([len(own.parts) for own in sets])
        if not len(weights) or codes.min() < 0 or (codes.max(axis=1) >= levels).any():
            raise ValueError("the cells must be among the levels, and have weights")
        has_values = any(own.has_values for own in sets)
        values = [np.hsplit(unpacked(part, "values", len(weights), ends[-1]), ends[:-1])] if has_values else []
        design = sparse.SparseDesign(list(map(sparse.LevelBlock, codes, levels, *values)))
        basis, held = (
            unpacked_matrix(part["basis"]) if has_values else basis_of(sets, design, width),
            np.zeros(design.size, bool),
        )
        if len(sets) < 3 and weights.min() < 0:  # With more, `fewest_rows` may subtract some rows.
            raise ValueError("the cells' weights must not be negative")
        held[numbers_in(part, "held", -1).astype(int)] = True
        meat = part["meat"] and Meat(**{name: unpacked_matrix(matrix) for name, matrix in part["meat"].items()})
        if basis.shape != (width, design.size) or (meat and len(meat.times(np.zeros(design.size))) != design.size):
            raise ValueError("the meat and the basis must match the levels")
        return cls(design, weights, basis, held, float(numbers_in(part, "scale")), meat or None)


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
        return self.mapped(self.levels.diagonal, form.reported)

    def covariance(self, form: Form) -> Matrix:
        root, partner = form.reported(self.root), form.reported(self.partner)
        covariance, basis = np.hstack([root, partner]) @ np.hstack([partner, root]).T, self.levels.basis
        levels = basis @ (basis @ self.levels.matrix()).T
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
