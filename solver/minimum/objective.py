"""A written function of bounded variables, evaluated at many points at once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from solver.arrays import EPSILON, Matrix, Vector
from solver.expression.graph import Graph
from solver.expression.nodes import Name, Node
from solver.expression.program import Program
from solver.methods.descent import descend
from solver.methods.global_search import Candidates
from solver.run import checkpoint


class Objective:
    """Points are rows. Values are infinite where the function is undefined or overflows."""

    def __init__(self, node: Node, variables: Sequence[Name], lower: Vector, upper: Vector) -> None:
        self.graph = graph = Graph()
        self.root, self.variables, self.lower, self.upper = graph.add(node), variables, lower, upper
        self._slopes = [graph.derivative(self.root, name) for name in variables]
        self._value = graph.program([self.root])
        self._with_gradient = graph.program([self.root, *self._slopes])
        self._with_rounding = graph.program([self.root, graph.rounding(self.root)])
        self.has_kinks = bool(graph.kinks(self.root, variables))
        self.turns = 0

    def _outputs(self, program: Program, points: Matrix) -> Matrix:
        checkpoint()
        columns = dict(zip(self.variables, np.ascontiguousarray(points.T), strict=True))
        table = np.empty((len(program.outputs), len(points)))
        for j, output in enumerate(program(columns.__getitem__)):
            table[j] = output
        return table

    def raw_values(self, points: Matrix) -> Vector:
        return np.asarray(self._outputs(self._value, points)[0])

    def values(self, points: Matrix) -> Vector:
        return _defined(self.raw_values(points))

    def with_gradients(self, points: Matrix) -> tuple[Vector, Matrix]:
        table = self._outputs(self._with_gradient, points)
        return _defined(np.where(np.isfinite(points).all(axis=1), table[0], np.nan)), table[1:].T

    def with_noise(self, points: Matrix) -> tuple[Vector, Vector]:
        """The values, and bounds on their rounding errors."""
        values, rounding = self._outputs(self._with_rounding, points)
        return _defined(values), EPSILON * np.where(np.isfinite(rounding), rounding, np.abs(_defined(values)))

    @np.errstate(all="ignore")
    def rated(self, points: Matrix) -> Candidates:
        """Counting a point's rounding against it keeps huge terms that cancel from winning by luck."""
        values, noise = self.with_noise(points)
        return Candidates(points, values + noise, 8 * np.minimum(noise, 1e-10 * np.abs(values)))

    @cached_property
    def _second(self) -> Program:
        pairs = ((slope, name) for j, slope in enumerate(self._slopes) for name in self.variables[: j + 1])
        return self.graph.program([self.graph.derivative(slope, name) for slope, name in pairs])

    def hessian(self, point: Vector) -> Matrix:
        hessian, (rows, columns) = np.zeros((len(point), len(point))), np.tril_indices(len(point))
        hessian[rows, columns] = hessian[columns, rows] = self._outputs(self._second, point[None])[:, 0]
        return hessian

    def descend(self, starts: Matrix, most_turns: int, held: Matrix | None = None) -> Matrix:
        """`held` marks, for each start, variables that stay as they are."""
        bounds = self.lower, self.upper
        if held is not None:
            bounds = np.where(held, starts, self.lower), np.where(held, starts, self.upper)
        ends, turns = descend(self.with_gradients, starts, bounds, most_turns)
        self.turns += turns
        return ends

    def clipped(self, points: Matrix) -> Matrix:
        return np.clip(points, self.lower, self.upper)

    def along(self, point: Vector, place: int, values: Vector) -> Matrix:
        """Copies of the point with one variable at each of `values`, as far as its bounds allow."""
        points = np.tile(point, (len(values), 1))
        points[:, place] = values
        return self.clipped(points)

    def named(self, point: Vector) -> dict[str, float]:
        return {label_of(name): float(value) + 0.0 for name, value in zip(self.variables, point, strict=True)}


def label_of(name: Name) -> str:
    return name.name if name.index is None else f"{name.name}[{name.index}]"


def _defined(values: Vector) -> Vector:
    return np.where(np.isfinite(values), values, np.inf)
