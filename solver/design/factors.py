"""The parts that a term multiplies together: numbers, matrices, bases and categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..data.table import Column, Label, spell
from ..expression.evaluate import evaluate
from ..expression.nodes import Name, Node, Number, is_call
from ..linalg.double_double import powers
from .bases.basis import Basis
from .bases.polynomials import Powers

Values: TypeAlias = Callable[[Name], Vector]
UNKNOWN = -2
OTHER, MISSING_LEVEL = "(other)", "(missing)"
HIGHEST_EXACT_POWER = 32


@dataclass(frozen=True)
class Numeric:
    """One column of numbers: the value of `node`."""

    text: str
    node: Node

    def names(self) -> list[str]:
        return [self.text]

    def columns(self, values: Values) -> Matrix:
        return np.atleast_2d(evaluate(self.node, values))

    @cached_property
    def integer_power(self) -> tuple[Node, int] | None:
        node = self.node
        while is_call(node, "I"):
            node = node.arguments[0]
        if is_call(node, "^"):
            base, exponent = node.arguments
            if isinstance(exponent, Number) and exponent.value in range(2, HIGHEST_EXACT_POWER + 1):
                return base, int(exponent.value)
        return None


@dataclass(frozen=True)
class MatrixColumns:
    name: str
    width: int

    def names(self) -> list[str]:
        return [f"{self.name}[{k}]" for k in range(self.width)]

    def columns(self, values: Values) -> Matrix:
        return values(Name(self.name)).T


@dataclass(frozen=True)
class Expansion:
    """A basis applied to the value of `node`."""

    node: Node
    basis: Basis

    def names(self) -> list[str]:
        return self.basis.names()

    def columns(self, values: Values) -> Matrix:
        return self.basis.columns(evaluate(self.node, values))


@dataclass(frozen=True)
class Category:
    """One indicator for each of the `levels`, less the first `skipped`. The first is the baseline.

    `sizes` are the levels' numbers of training rows, which a model of format 1 lacks. A gap counts as the level
    `filler`, if there is one. In a category that is `pooled`, any label that is not a level counts as OTHER.
    """

    text: str
    node: Node
    levels: Sequence[Label]
    skipped: int = 0
    sizes: Sequence[float] | None = None
    filler: str | None = None
    pooled: bool = False

    def names(self) -> list[str]:
        return [f"{self.text}[{spell(level)}]" for level in self.levels[self.skipped :]]

    @property
    def key(self) -> tuple[str, str]:
        """The same for categories whose codes are, which C(g) and C(g, "b") are not."""
        return self.text, spell(self.levels[0])

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _sorted(self) -> tuple[Vector, Indices]:
        """Numeric levels, and the order that sorts them."""
        levels = np.array(self.levels, dtype=float)
        return levels, np.argsort(levels, kind="stable")

    def codes(self, column: Column) -> Indices:
        """Each row's position among the levels: -1 where it is missing, and UNKNOWN for a new level."""
        text = column.as_text() if isinstance(self.levels[0], str) else column
        if text.kind == "text":
            new = self._positions.get(OTHER, UNKNOWN) if self.pooled else UNKNOWN
            positions = [self._positions.get(level, new) for level in text.levels]
            gap = -1 if self.filler is None else self._positions.get(self.filler, new)
            return np.array([*positions, gap], np.int32)[text.values]  # type: ignore[no-any-return]
        levels, order = self._sorted
        if len(levels) == 2:  # As for every logistic response. A search would mispredict a branch in each row.
            nearest = (column.values == levels[1]).astype(np.intp)
        else:
            nearest = order[np.searchsorted(levels, column.values, sorter=order).clip(max=len(levels) - 1)]
        known = levels[nearest] == column.values
        return nearest if known.all() else np.where(known, nearest, np.where(column.missing(), -1, UNKNOWN))

    def averaged(self, codes: Indices, sizes: Matrix | None = None) -> Matrix:
        """The indicators of these rows, with the training levels' shares in place of a new level's.

        `sizes` stand in for the category's own, with a column for each row.
        """
        sizes = np.array(self.sizes)[:, None] if sizes is None else sizes
        indicators = np.arange(len(self.levels))[:, None] == codes
        return np.asarray(np.where(codes == UNKNOWN, sizes / sizes.sum(axis=0), indicators))[self.skipped :]


Factor: TypeAlias = Numeric | MatrixColumns | Expansion | Category


def width_of(factor: Factor) -> int:
    if isinstance(factor, Category):
        return len(factor.levels) - factor.skipped
    if isinstance(factor, Numeric):
        return 1
    return factor.basis.width if isinstance(factor, Expansion) else factor.width


def has_exact_powers(factor: Factor) -> bool:
    if isinstance(factor, Expansion):
        return isinstance(factor.basis, Powers)
    return isinstance(factor, Numeric) and factor.integer_power is not None


def exact_powers(factor: Factor, values: Values) -> tuple[Matrix, Matrix]:
    """Integer powers with their low parts. Rounding them would cost a polynomial fit half of its digits."""
    if isinstance(factor, Expansion):
        return powers(evaluate(factor.node, values), factor.basis.size)
    assert isinstance(factor, Numeric) and factor.integer_power is not None
    base, exponent = factor.integer_power
    high, low = powers(evaluate(base, values), exponent)
    return high[-1:], low[-1:]
