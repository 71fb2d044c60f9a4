"""A curve: an expression in parameters and columns, with its exact derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..expression.graph import Graph
from ..expression.nodes import Name, Node
from ..expression.program import Program


@dataclass(frozen=True)
class Curve:
    node: Node
    names: tuple[str, ...]

    def eta(self, block: Block, coefficients: Vector, low: Vector | None = None) -> Vector:
        return np.asarray(outputs_on(_programs(self)[0], self.names, coefficients, block)[0])

    def jacobian(self, block: Block, coefficients: Vector) -> Matrix:
        return outputs_on(_programs(self)[1], self.names, coefficients, block).T

    def reported(self, coefficients: Matrix, low: Vector | None = None) -> Matrix:
        return coefficients.copy()

    def working(self, reported: Matrix) -> Matrix:
        return reported.copy()


@lru_cache(maxsize=32)
def _programs(curve: Curve) -> tuple[Program, Program]:
    """Those of the value and of the Jacobian. Building them takes a tenth of the time of a tall fit."""
    graph = Graph()
    root = graph.add(curve.node)
    return graph.program([root]), graph.program([graph.derivative(root, Name(name)) for name in curve.names])


def values_at(names: Sequence[str], values: Any, column: Callable[[Name], Any]) -> Callable[[Name], Any]:
    """What each name stands for: one of `values` for the parameters `names`, and otherwise a column."""
    given = dict(zip(names, values, strict=True))
    return lambda name: given[name.name] if name.name in given else column(name)


def outputs_on(program: Program, names: Sequence[str], point: Vector, block: Block) -> Matrix:
    """A row for each of the program's outputs, and a column for each row of the block."""
    table = np.empty((len(program.outputs), len(block)))
    for j, output in enumerate(program(values_at(names, point, block.value_of))):
        table[j] = output
    return table
