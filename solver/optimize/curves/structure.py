"""What the shape of an expression says about its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...base.arrays import Mask, Matrix, Vector
from ...data.block import Block
from ...design.curve import Curve, outputs_on
from ...expression.graph import Graph
from ...expression.nodes import Name
from ...expression.program import Program
from ..nonlinear.draws import WAVES

_NONLINEAR = 2


@dataclass(frozen=True)
class SeparableCurve:
    """A curve as the search sees it, with the `n_linear` parameters that enter linearly first in `names`.

    `basis` gives their columns and then the curve where they are all zero. `slopes` gives the derivative by
    every parameter and then the curve. Each of `kinks` does the same for an expression that is zero where
    the curve bends or jumps, and each of `angles` for the argument of a wave. `singular` gives the parts that
    can make a pole where they are 0. `written` has the names in the caller's order. Fits share one of these, so
    nothing is ever added to `graph`.
    """

    graph: Graph
    root: int
    written: tuple[str, ...]
    names: tuple[str, ...]
    n_linear: int
    value: Program
    basis: Program
    slopes: Program
    kinks: Sequence[Program]
    angles: Sequence[Program]
    singular: Program

    @cached_property
    def parameters(self) -> list[Name]:
        return [Name(name) for name in self.names]

    @cached_property
    def inputs(self) -> list[Name]:
        return [name for _, name in self.value.inputs if name.name not in self.names]

    @cached_property
    def nonlinear(self) -> Mask:
        return np.arange(len(self.names)) >= self.n_linear

    @cached_property
    def components(self) -> list[list[int]]:
        """The nonlinear parameters of each term and factor, such as one peak's place and width, in written order."""
        found = _components(self.graph, self.root, self.parameters[self.n_linear :])
        return [[self.names.index(name.name) for name in names] for names in found]

    @cached_property
    def peaks(self) -> list[list[int]]:
        """The components that have a place along an input, as m is in `x - m`. That parameter comes first in each."""
        graph, inputs = self.graph, frozenset(self.inputs)
        differences = (graph.vertices[vertex] for vertex in graph.parts([self.root]))
        operands = [vertex.arguments for vertex in differences if vertex.function == "-"]
        pairs = [order for pair in operands for order in (pair, pair[::-1])]
        leaves = {graph.vertices[b].leaf for a, b in pairs if frozenset() < graph.names[a] <= inputs}
        places = {j for j, name in enumerate(self.parameters) if name in leaves}
        found = [sorted(group, key=lambda j: j not in places) for group in self.components]
        single = [group for group in found if len(places.intersection(group)) == 1]
        return list({group[0]: group for group in sorted(single, key=len)}.values())

    def from_written(self, values: Vector) -> Vector:
        return values[[self.written.index(name) for name in self.names]]

    def to_written(self, values: Matrix | Mask) -> Matrix:
        """Along the first axis."""
        return np.asarray(values[[self.names.index(name) for name in self.written]])

    def values(self, point: Vector, block: Block) -> Vector:
        return np.asarray(outputs_on(self.value, self.names, point, block)[0])


@lru_cache(maxsize=32)
def separable(curve: Curve) -> SeparableCurve:
    graph = Graph()
    root = graph.add(curve.node)
    linear = {name.name for name in _linear_parameters(graph, root, [Name(name) for name in curve.names])}
    names = tuple(sorted(curve.names, key=lambda name: name not in linear))
    parameters = [Name(name) for name in names]

    def with_slopes(vertex: int) -> Program:
        return graph.program([*(graph.derivative(vertex, name) for name in parameters), vertex])

    columns = [graph.derivative(root, name) for name in parameters[: len(linear)]]
    basis = graph.program([*columns, _without(graph, root, linear)])
    kinks = [with_slopes(kink) for kink in graph.kinks(root, parameters)]
    angles = [with_slopes(angle) for angle in _wave_angles(graph, root, parameters)]
    singular = graph.program(_singular_at_zero(graph, root, parameters))
    programs = graph.program([root]), basis, with_slopes(root)
    return SeparableCurve(graph, root, curve.names, names, len(linear), *programs, kinks, angles, singular)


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


def _linear_parameters(graph: Graph, root: int, parameters: Sequence[Name]) -> list[Name]:
    """A large set of parameters in which the expression is affine, all at once."""
    parts = graph.parts([root])
    # Of two that multiply each other, the outer one scales more of the curve.
    candidates = [name for name in parameters if _is_affine(graph, parts, {name})]
    candidates.sort(key=lambda name: len(graph.parts([root], through=name)))
    if _is_affine(graph, parts, set(candidates)):
        return candidates
    choices = []
    for order in (candidates, candidates[::-1]):
        chosen: list[Name] = []
        for name in order:
            if _is_affine(graph, parts, {*chosen, name}):
                chosen.append(name)
        choices.append(chosen)
    return max(choices, key=len)


def _is_affine(graph: Graph, parts: Sequence[int], names: set[Name]) -> bool:
    degrees: dict[int, int] = {}
    for vertex in parts:
        function, arguments, leaf = graph.vertices[vertex]
        inner = [degrees[argument] for argument in arguments]
        if not any(inner):
            degrees[vertex] = int(leaf in names)
        elif function == "*":
            degrees[vertex] = sum(inner)
        elif (
            function in ("+", "-", "negate")
            or (function, inner[-1]) == ("/", 0)
            or (function, inner[0]) == ("where", 0)
        ):
            degrees[vertex] = max(inner)
        else:
            degrees[vertex] = _NONLINEAR
    return degrees[parts[-1]] < _NONLINEAR


def _components(graph: Graph, root: int, nonlinear: Sequence[Name]) -> list[list[Name]]:
    found, pending, seen = [], [(root, True)], {root}
    while pending:
        vertex, in_sum = pending.pop()
        function, arguments, _ = graph.vertices[vertex]
        if function in ("+", "-", "*", "/", "negate", "where", "min", "max"):
            pending += [(argument, function in ("+", "-")) for argument in reversed(arguments) if argument not in seen]
            seen.update(arguments)
        partial_sum = in_sum and function in ("+", "-")
        if not partial_sum and (names := _in_written_order(graph, vertex, nonlinear)) and names not in found:
            found.append(names)
    return found


def _in_written_order(graph: Graph, root: int, among: Sequence[Name]) -> list[Name]:
    leaves = (graph.vertices[vertex].leaf for vertex in graph.parts([root]))
    return [leaf for leaf in leaves if isinstance(leaf, Name) and leaf in among]


def _singular_at_zero(graph: Graph, root: int, parameters: Sequence[Name]) -> list[int]:
    """The base of each fitted power, and each logarithm's argument or divisor that the data alone decides."""
    found = []
    for function, arguments, _ in (graph.vertices[vertex] for vertex in graph.parts([root])):
        is_fitted = bool(arguments) and not graph.names[arguments[-1]].isdisjoint(parameters)
        if function == "^" and is_fitted:
            found.append(arguments[0])
        elif function in ("/", "log", "log2", "log10") and graph.names[arguments[-1]] and not is_fitted:
            found.append(arguments[-1])
    return found


def _wave_angles(graph: Graph, root: int, parameters: Sequence[Name]) -> list[int]:
    """The arguments of sines and cosines that depend on the parameters."""
    angles = (angle for vertex in graph.parts([root]) for wave in WAVES for angle in graph.operands(vertex, wave))
    return [angle for angle in dict.fromkeys(angles) if not graph.names[angle].isdisjoint(parameters)]
