"""Weighted least squares on levels and a few dense columns, by the theorem of Frisch, Waugh and Lovell.

The levels are projected out of the dense columns, and what remains of those is factorised as any design is.
Unless the levels leave little of them, the products of what remains follow from sums, with no pass over the rows.
Throughout this package a vector of coefficients has the dense columns' first, and then the levels'.
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.threads import map_in_threads
from ...data.block import Block
from ...data.rows import Rows
from ...linalg.products import cross_products, transposed_times
from ...linalg.row_products import lengths_of
from ...linalg.sparse import Factorisation, SparseDesign
from ...linalg.triangles import cholesky_pair
from ..factorisation import ROUNDING_ALLOWANCE, Factor, cholesky_qr2, factorise

ABSORBED = 1e-8  # A column of which the levels leave less than this share is theirs, to the sparse solve's accuracy.
CANCELLED = 100  # A column's length over that of what is left of it. Below this, subtracted sums keep 12 digits.


@dataclass(frozen=True)
class Coded:
    """All the rows: `block.dense` has the dense columns, and `design` the levels. `rounding` is as in `Rows`."""

    block: Block
    design: SparseDesign
    rounding: Vector

    @property
    def width(self) -> int:
        """The number of dense columns."""
        return len(self.block.dense.T)

    @property
    def size(self) -> int:
        return self.width + self.design.size

    def times(self, coefficients: Vector) -> Vector:
        return self.design.beside(self.block.dense, coefficients[: self.width], coefficients[self.width :])

    def eta(self, coefficients: Vector) -> Vector:
        return self.times(coefficients) + (0.0 if self.block.offset is None else self.block.offset)

    def transposed_times(self, values: Vector) -> Vector:
        return np.concatenate([transposed_times(self.block.dense, values), self.design.transposed_times(values)])


def finite(penalty: Vector) -> Vector:
    """A coefficient that is held at 0 adds nothing to the cost."""
    return np.where(np.isinf(penalty), 0.0, penalty)


def rows_of(matrix: Matrix) -> Block:
    return Block(np.asfortranarray(matrix), np.zeros(len(matrix)), np.arange(len(matrix)))


def factor_of(blocks: list[Block], noise: Vector) -> Factor:
    """A column is redundant if the earlier ones leave no more of its length than its `noise`."""
    rounding = noise / ROUNDING_ALLOWANCE / math.sqrt(sum(map(len, blocks)))
    rows = Rows(len(noise), False, held=blocks, rounding=rounding)
    return cholesky_qr2(rows, factorise(rows))


class Within:
    """The normal equations under some `weights`, with the `penalty` added to their diagonal, and their solution.

    An infinite penalty holds a coefficient at 0. `step` solves the equations for the right side Dᵀ·pulls + extra,
    D being the whole design, and `moves` is D·step. `columns` are the dense ones less the levels times `coupling`.

    The `coupling` of a fit `before`, under nearby weights, shortens the iterations. `slack` loosens their tolerance.
    """

    def __init__(
        self,
        coded: Coded,
        weights: Vector | None,
        penalty: Vector,
        pulls: Vector,
        extra: Vector | None = None,
        *,
        before: "Within | None" = None,
        slack: float = 1.0,
        exact: bool = False,
    ) -> None:
        self.coded, self.weights, self.penalty = coded, weights, penalty
        self.ridge, design, p = finite(penalty), coded.design, coded.width
        self._x = x = coded.block.dense * ~held if (held := np.isinf(penalty[:p])).any() else coded.block.dense
        sides, extra = np.empty((design.size, p + 1), order="F"), np.zeros(coded.size) if extra is None else extra
        # The factorisation is mostly serial, so the other threads find the sums meanwhile.
        tasks: list[Callable[[], Any]] = [
            partial(self._factorised, exact),
            partial(cross_products, x, weights, pulls),
            partial(self._side_of, pulls, sides[:, p]),
            *(partial(design.sum_into, sides[:, j], x[:, j], weights) for j in range(p)),
        ]
        self.factorisation: Factorisation
        self.factorisation, (squares, products), size, *_ = map_in_threads(call, tasks)
        self.norms: Vector = np.sqrt(squares.diagonal())
        sides[:, p] += extra[p:]
        self._side = sides[:, p]
        start = None if before is None else before.coupling
        found, explained = self.factorisation.eliminate(sides, np.append(self.norms, size), slack, start)
        self.coupling: Matrix = found[:, :p]
        pair = cholesky_pair(squares + np.diag(self.ridge[:p]) - explained[:p, :p])
        if pair is not None and (self.norms @ np.abs(pair[1])).max(initial=0.0) < CANCELLED:
            self.factor = factor_of([rows_of(pair[0])], self.noise) if p else None
            dense = self.root @ ((products + extra[:p] - explained[:p, p]) @ self.root)
            self.step = np.concatenate([dense, found[:, p] - self.coupling @ dense])
            self.moves = coded.times(self.step)
        else:
            self.factor = self._factor()
            self.step, self.moves = self._completed(found[:, p], pulls, extra)

    @cached_property
    def columns(self) -> Matrix:
        return self.coded.design.residuals(self._x, self.coupling)

    @property
    def lone_steps(self) -> Vector:
        """Each level's step if nothing else moved."""
        return self._side * self.factorisation.reciprocals

    @property
    def root(self) -> Matrix:
        return np.zeros((0, 0)) if self.factor is None else self.factor.root

    def _factorised(self, exact: bool) -> Factorisation:
        design, penalty = self.coded.design, self.penalty[self.coded.width :]
        gram = design.gram(self.weights)
        return Factorisation(gram.plus_diagonal(penalty) if penalty.any() else gram, exact)

    @cached_property
    def _weight(self) -> float:
        return self.coded.design.n if self.weights is None else float(self.weights.sum())

    @property
    def redundant(self) -> Indices:
        """The dense columns that the levels and the earlier ones determine, or that are held."""
        redundancy = None if self.factor is None else self.factor.redundancy
        return np.zeros(0, int) if redundancy is None else redundancy.columns

    @property
    def sizes(self) -> Vector:
        """The typical size of each column's entries, or 1 if they are all 0."""
        sizes = np.append(self.norms / math.sqrt(len(self.coded.block)), np.ones(self.coded.design.size))
        return np.where(sizes > 0, sizes, 1.0)

    @property
    def aliased(self) -> Indices:
        """The coefficients that the others determine, in the sparse solve's own order, less those that are held."""
        found = np.append(self.redundant, self.coded.width + np.flatnonzero(self.factorisation.exactly().aliased))
        return np.extract(np.isfinite(self.penalty[found]), found)

    def is_flatter_than(self, other: "Within") -> bool:
        """Whether these weights leave some coefficient undetermined that the other's determine."""
        ours, theirs = (each.factorisation.exactly().rank - len(each.redundant) for each in (self, other))
        return ours < theirs

    def _side_of(self, pulls: Vector, side: Vector) -> float:
        """Fill in the levels' `side`, and give its scale."""
        self.coded.design.sum_into(side, pulls, None)
        return float(lengths_of(pulls, None)[0]) * math.sqrt(len(pulls) / self._weight) if self._weight else 0.0

    def _factor(self) -> Factor:
        """A penalty adds rows to the columns: its root times the coefficients that each of them stands for."""
        block, p = self.coded.block, self.coded.width
        blocks = Block(self.columns, block.y, block.index, self.weights).slices()
        if self.ridge.any():
            blocks.append(rows_of(np.sqrt(self.ridge)[:, None] * np.vstack([np.eye(p), self.coupling])))
        return factor_of(blocks, self.noise)

    @property
    def noise(self) -> Vector:
        """The length of the error in each of the `columns`."""
        return ABSORBED * self.norms + ROUNDING_ALLOWANCE * self.coded.rounding * math.sqrt(self._weight)

    def _completed(self, levels: Vector, pulls: Vector, extra: Vector | None) -> tuple[Vector, Vector]:
        """The whole solution, from that for the levels alone."""
        design, p = self.coded.design, self.coded.width
        side = transposed_times(self.columns, pulls)
        if extra is not None:
            side += extra[:p] - extra[p:] @ self.coupling
        dense = self.root @ (side @ self.root)
        moves = design.beside(self.columns, dense, levels)
        return np.concatenate([dense, levels - self.coupling @ dense]), moves

    def solve(self, pulls: Vector, extra: Vector | None = None) -> tuple[Vector, Vector]:
        """`step` and `moves` for another right side."""
        size = self._side_of(pulls, side := np.empty(self.coded.design.size))
        side += 0.0 if extra is None else extra[self.coded.width :]
        levels = self.factorisation.solve(side, np.array([size]))
        return self._completed(levels, pulls, extra)

    def weighted(self, values: Vector) -> Vector:
        return values if self.weights is None else self.weights * values

    @property
    def whole_root(self) -> Matrix:
        """F, where the inverse of the whole matrix is F·Fᵀ plus that of the levels' own."""
        return np.vstack([self.root, -self.coupling @ self.root])

    def narrowed(self, places: Indices, block: Block, factor: Factor) -> "Within":
        """With only the dense columns at these `places`, whose `block` and `factor` are known. It has no penalty."""
        coded, found = self.coded, copy(self)
        found.coded = Coded(block, coded.design, coded.rounding[places])
        vars(found).pop("columns", None)
        found._x, found.coupling = block.dense, self.coupling[:, places]
        found.penalty = found.ridge = np.zeros(found.coded.size)
        found.norms, found.factor = self.norms[places], factor
        return found

    def variances(self) -> Vector:
        """The diagonal of the whole matrix's inverse."""
        levels = self.factorisation.exactly().inverse().diagonal
        return np.asarray(np.append(np.zeros(self.coded.width), levels) + np.square(self.whole_root).sum(axis=1))

    def null_vector(self, seed: int = 0) -> Vector:
        """Random coefficients that change no row. Any other row that they change is not estimable."""
        p, generator = self.coded.width, np.random.default_rng(seed)
        vector = np.concatenate([np.zeros(p), self.factorisation.null_vectors(1, seed)[:, 0]])
        if self.factor is not None and (redundancy := self.factor.redundancy) is not None:
            scales = np.where(redundancy.scales > 0, redundancy.scales, 1.0)
            free = np.isfinite(self.penalty[redundancy.columns])
            vector[redundancy.columns] = drawn = free * generator.standard_normal(len(scales)) / scales
            vector[self.factor.kept] = -redundancy.combinations @ drawn
            vector[p:] -= self.coupling @ vector[:p]
        return vector
