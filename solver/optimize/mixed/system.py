"""The penalised normal equations H = LᵀMᵀWML + P, where P is 1 for each spherical effect.

A vector has the sparse effects, then the penalised dense ones, then the free ones. Matrices hold vectors as rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import cast

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import Matrix, Vector
from ...linalg.sparse import Bordered, CellMatrix, Factorisation
from .components import Root, times_l


@dataclass(frozen=True)
class Gram:
    """MᵀWM: `cells` is ZᵀWZ, or None without random effects, `cross` is XᵀWZ and `corner` is XᵀWX."""

    cells: CellMatrix | None
    cross: Matrix
    corner: Matrix

    @property
    def size(self) -> int:
        """The number of sparse effects."""
        return int(self.cross.shape[1])

    def times(self, x: Matrix) -> Matrix:
        if self.cells is None:
            return x @ self.corner
        if not x.size:
            return x
        sparse, dense = x[..., : self.size], x[..., self.size :]
        by_sparse = dense @ self.cross + self.cells.times(sparse.T).T
        return np.concatenate([by_sparse, sparse @ self.cross.T + dense @ self.corner], axis=-1)

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Matrix]:
        """The cells of each pair of random terms."""
        if self.cells is None:
            return {}
        terms = range(len(self.cells.design.blocks))
        return {pair: self.cells.cells(*pair) for pair in combinations_with_replacement(terms, 2)}


class _NoGroups:
    """The factorisation of a matrix without rows."""

    log_determinant = 0.0

    def solve(self, right: Matrix) -> Matrix:
        return right


class System:
    """The random terms' `roots` come first. The likelihood integrates over the sparse effects and the first
    `integrated` dense ones, so determinants and traces are those of that part of H.
    """

    def __init__(self, gram: Gram, roots: Sequence[Root], integrated: int) -> None:
        self.gram, self.roots, self.integrated = gram, roots, integrated
        self.terms = roots[: 0 if gram.cells is None else len(gram.cells.design.blocks)]
        self.penalised = max(root.component.span.stop for root in roots)
        self.scales, curves = np.ones(len(gram.corner)), np.arange(self.penalised - gram.size)
        for root in roots[len(self.terms) :]:
            self.scales[root.component.span.start - gram.size : root.component.span.stop - gram.size] = root.factor[0]
        corner = gram.corner * self.scales * self.scales[:, None]
        corner[curves, curves] += 1.0
        self.factor = cast(Factorisation, _NoGroups())
        if gram.cells is not None:
            scaled = gram.cells.scaled([root.factor for root in self.terms])
            self.factor = Factorisation(scaled.plus([1.0] * len(self.terms)), exact=True)
        cross = times_l(gram.cross * self.scales[:, None], self.terms, transposed=True)
        self.bordered = Bordered(self.factor, cross.T, corner)

    def solve(self, side: Matrix) -> Matrix:
        """For a vector, or for each column of a matrix."""
        return np.concatenate(self.bordered.solve(side[: self.gram.size], side[self.gram.size :]))

    def step(self, slopes: Vector, spherical: Vector) -> Vector:
        """Newton's, from the loss's `slopes` by the effects."""
        gradient = times_l(slopes, self.roots, transposed=True)
        gradient[: self.penalised] += spherical[: self.penalised]
        return -self.solve(gradient)

    def penalty(self, spherical: Vector) -> float:
        return float(spherical[: self.penalised] @ spherical[: self.penalised]) / 2

    @cached_property
    def dense_root(self) -> Matrix:
        """Upper triangular: times its transpose, it is the dense block of H⁻¹. So is its start, for H's start."""
        complement = self.bordered.complement
        return np.asarray(lapack.dtrtri(lapack.dpotrf(complement)[0])[0]) if len(complement) else complement

    @property
    def log_determinant(self) -> float:
        return self.factor.log_determinant - 2 * float(np.log(self.dense_root.diagonal()[: self.integrated]).sum())

    @cached_property
    def sparse_inverse(self) -> CellMatrix:
        """A⁻¹, where A is H's sparse block."""
        return self.factor.inverse()

    def loadings(self, dense_root: Matrix) -> Matrix:
        """The rows of K in H⁻¹ = A⁻¹ + KᵀK: how all the spherical effects move with each column of `dense_root`."""
        return np.hstack([-dense_root.T @ self.bordered.coupling.T, dense_root.T])

    @cached_property
    def integrated_loadings(self) -> Matrix:
        return self.loadings(self.dense_root[:, : self.integrated])

    def traces(self) -> list[Matrix]:
        """The derivatives of half the log-determinant by each root's factor: MᵀWML·H⁻¹, summed over the levels."""
        loadings = self.integrated_loadings
        images = self.gram.times(times_l(loadings, self.roots))
        parts = [root.component for root in self.roots]
        found = [(part.of(images) @ part.of(loadings).swapaxes(1, 2)).sum(axis=0) for part in parts]
        for (a, b), cells in self.gram.pairs.items():
            sums = cells.reshape(len(cells), -1).T @ self.sparse_inverse.cells(a, b).reshape(len(cells), -1)
            sums = sums.reshape(2 * cells.shape[1:])
            found[a] += np.einsum("ijkl,jl->ik", sums, self.roots[b].factor)
            if a != b:
                found[b] += np.einsum("ijkl,ik->jl", sums, self.roots[a].factor)
        return found
