"""A written function of bounded variables, evaluated at many points at once."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from ..base.arrays import EPSILON, Matrix, Vector
from ..base.run import checkpoint
from ..expression.graph import Graph
from ..expression.nodes import Call, Name, Node, Number, is_call, names_in, rewrite
from ..expression.program import Program
from ..optimize.nonlinear.bfgs import bfgs
from ..optimize.nonlinear.global_search import Candidates
from ..optimize.tolerances import NUDGE

MOST_ROUNDING = 1e-10  # Of a value. More rounding than this does not make two minima tie.


class WrittenFunction:
    """Points are rows. Values are infinite where the function is undefined or overflows."""

    def __init__(self, node: Node, variables: Sequence[Name], lower: Vector, upper: Vector) -> None:
        self.graph = graph = Graph()
        self.node, self.root = node, graph.add(rewrite(node, _real_power))
        self.variables, self.lower, self.upper = variables, lower, upper
        slopes = [graph.derivative(self.root, name) for name in variables]
        self._value = graph.program([self.root])
        self._with_gradient = graph.program([self.root, *slopes])
        self._with_rounding = graph.program([self.root, graph.rounding(self.root)])
        self.kinks = graph.kinks(self.root, variables)
        self._kinks = graph.program(self.kinks)
        self._expansions: dict[int, Program] = {}
        self.turns = 0

    def _outputs(self, program: Program, points: Matrix) -> Matrix:
        checkpoint()
        columns = dict(zip(self.variables, np.ascontiguousarray(points.T), strict=True))
        table = np.empty((len(program.outputs), len(points)))
        for j, output in enumerate(program(columns.__getitem__)):
            table[j] = output
        table[:, ~np.isfinite(points).all(axis=1)] = np.nan
        return table

    def values(self, points: Matrix) -> Vector:
        return _defined(self._outputs(self._value, points)[0])

    def with_gradients(self, points: Matrix) -> tuple[Vector, Matrix]:
        table = self._outputs(self._with_gradient, points)
        return _defined(table[0]), table[1:].T

    def with_noise(self, points: Matrix) -> tuple[Vector, Vector]:
        """The values, and bounds on their rounding errors."""
        values, rounding = self._outputs(self._with_rounding, points)
        return _defined(values), EPSILON * np.where(np.isfinite(rounding), rounding, np.abs(_defined(values)))

    def rated(self, points: Matrix) -> Candidates:
        """The rounding is added to each value, so that huge terms that cancel cannot give the lowest one by luck."""
        values, noise = self.with_noise(points)
        return Candidates(points, values + noise, 8 * np.minimum(noise, MOST_ROUNDING * np.abs(values)))

    def expansion(self, vertex: int, point: Vector) -> tuple[float, Vector, Matrix]:
        """The value, gradient and Hessian of the function (`root`) or of one of its `kinks`."""
        graph, width = self.graph, len(point)
        rows, columns = np.tril_indices(width)
        if vertex not in self._expansions:
            first = [graph.derivative(vertex, name) for name in self.variables]
            second = [graph.derivative(first[i], self.variables[j]) for i in range(width) for j in range(i + 1)]
            self._expansions[vertex] = graph.program([vertex, *first, *second])
        found, hessian = self._outputs(self._expansions[vertex], point[None])[:, 0], np.zeros((width, width))
        hessian[rows, columns] = hessian[columns, rows] = found[1 + width :]
        return found[0], found[1 : 1 + width], hessian

    def kinks_at(self, point: Vector) -> list[int]:
        """The kinks whose sign the last few digits of the point decide."""
        nudged = point + np.vstack([NUDGE * np.diag(point), -NUDGE * np.diag(point)])
        values = self._outputs(self._kinks, nudged)
        return [kink for kink, around in zip(self.kinks, values, strict=True) if around.min() <= 0 <= around.max()]

    def descend(self, starts: Matrix, most_turns: int, bounds: tuple[Matrix, Matrix] | None = None) -> Matrix:
        """`bounds` are narrower ones, with a row for each start."""
        ends, turns = bfgs(self.with_gradients, starts, bounds or (self.lower, self.upper), most_turns)
        self.turns += turns
        return ends

    def within(self, lower: Vector, upper: Vector) -> "WrittenFunction":
        narrowed = copy(self)
        narrowed.lower, narrowed.upper = lower, upper
        return narrowed

    def clipped(self, points: Matrix) -> Matrix:
        return np.clip(points, self.lower, self.upper)

    def along(self, point: Vector, place: int, values: Vector) -> Matrix:
        """Copies of the point with one variable at each of `values`, as far as its bounds allow."""
        points = np.tile(point, (len(values), 1))
        points[:, place] = values
        return self.clipped(points)

    def named(self, point: Vector) -> dict[str, float]:
        return {label_of(name): float(value) + 0.0 for name, value in zip(self.variables, point, strict=True)}


def _real_power(node: Node) -> Node:
    """A variable power of a negative number exists only at isolated points, which are left undefined."""
    if is_call(node, "^") and names_in(node.arguments[1]):
        return Call("+", (node, Call("*", (Number(0), Call("sqrt", node.arguments[:1])))))
    return node


def label_of(name: Name) -> str:
    return name.name if name.index is None else f"{name.name}[{name.index}]"


def _defined(values: Vector) -> Vector:
    return np.where(np.isfinite(values), values, np.inf)
