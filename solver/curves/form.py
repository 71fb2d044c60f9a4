"""A curve: an expression in parameters and columns, with its exact derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from solver.arrays import Mask, Matrix, Vector
from solver.block import Block
from solver.curves.structure import linear_parameters, wave_angles
from solver.expression.graph import Graph
from solver.expression.nodes import Name, Node
from solver.expression.program import Program


@dataclass(frozen=True)
class Curve:
    node: Node
    names: tuple[str, ...]

    @cached_property
    def _programs(self) -> tuple[Program, Program]:
        graph = Graph()
        root = graph.add(self.node)
        return graph.program([root]), graph.program([graph.derivative(root, Name(name)) for name in self.names])

    def eta(self, block: Block, coefficients: Vector, low: Vector | None = None) -> Vector:
        return np.asarray(outputs_on(self._programs[0], self.names, coefficients, block)[0])

    def jacobian(self, block: Block, coefficients: Vector) -> Matrix:
        return outputs_on(self._programs[1], self.names, coefficients, block).T

    def reported(self, coefficients: Matrix, low: Vector | None = None) -> Matrix:
        return coefficients.copy()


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


@dataclass(frozen=True)
class Separated:
    """A curve as the search sees it, with the `n_linear` parameters that enter linearly first in `names`.

    `basis` gives their columns and then the curve where they are all zero. `slopes` gives the derivative by
    every parameter and then the curve. Each of `kinks` does the same for an expression that is zero where
    the curve bends or jumps, and each of `angles` for the argument of a wave. Fits share one of these, so
    nothing is ever added to `graph`.
    """

    graph: Graph
    root: int
    names: tuple[str, ...]
    n_linear: int
    value: Program
    basis: Program
    slopes: Program
    kinks: Sequence[Program]
    angles: Sequence[Program]

    @property
    def parameters(self) -> list[Name]:
        return [Name(name) for name in self.names]

    @property
    def inputs(self) -> list[Name]:
        return [name for _, name in self.value.inputs if name.name not in self.names]

    @property
    def nonlinear(self) -> Mask:
        return np.arange(len(self.names)) >= self.n_linear

    def values(self, point: Vector, block: Block) -> Vector:
        return np.asarray(outputs_on(self.value, self.names, point, block)[0])


@lru_cache(maxsize=32)
def separated(curve: Curve) -> Separated:
    graph = Graph()
    root = graph.add(curve.node)
    linear = {name.name for name in linear_parameters(graph, root, [Name(name) for name in curve.names])}
    names = tuple(sorted(curve.names, key=lambda name: name not in linear))
    parameters = [Name(name) for name in names]

    def with_slopes(vertex: int) -> Program:
        return graph.program([*(graph.derivative(vertex, name) for name in parameters), vertex])

    columns = [graph.derivative(root, name) for name in parameters[: len(linear)]]
    basis = graph.program([*columns, _without(graph, root, linear)])
    kinks = [with_slopes(kink) for kink in graph.kinks(root, parameters)]
    angles = [with_slopes(angle) for angle in wave_angles(graph, root, parameters)]
    return Separated(graph, root, names, len(linear), graph.program([root]), basis, with_slopes(root), kinks, angles)


def _without(graph: Graph, root: int, linear: set[str]) -> int:
    """The expression with the `linear` parameters at zero, and so without the terms that they multiply."""
    left: dict[int, int] = {}
    for vertex in graph.parts([root]):
        function, arguments, leaf = graph.vertices[vertex]
        inner = [left[argument] for argument in arguments]
        vanishes = graph.zero in (inner if function == "*" else inner[:1] if function == "/" else ())
        if vanishes or (isinstance(leaf, Name) and leaf.name in linear):
            left[vertex] = graph.zero
        else:
            left[vertex] = graph.call(function, *inner) if function else vertex
    return left[root]
