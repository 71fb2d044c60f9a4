"""Minima on a curved edge of the function's domain, such as the circle where `sqrt(1 - x^2 - y^2)` ends.

A descent cannot follow such an edge, as nearly every step along it leaves the domain. So the argument
of the root becomes a slack variable, for which the edge is a plain bound, and a penalty on the absolute
difference ties the two together. A steep enough penalty leaves the minimum where it was (Han and
Mangasarian, 1979, "Exact penalty functions in nonlinear programming").
"""

from functools import reduce

import numpy as np

from ..base.arrays import EPSILON, Mask, Matrix, Vector
from ..expression.evaluate import evaluate
from ..expression.nodes import Call, Name, Node, Number, rewrite, walk
from .function import WrittenFunction
from .polish import polished

# The closed range in which a function's first argument must lie. A power has one unless its exponent is whole.
DOMAINS = {"sqrt": (0.0, np.inf), "^": (0.0, np.inf), "asin": (-1.0, 1.0), "acos": (-1.0, 1.0)}
STEEPNESS = (10.0, 1e3, 1e6)  # Times the least that the slopes at one point call for.
TOUCHING = 1e-7  # A descent stops within this relative distance of an edge.
SAME_VALUE = 64 * EPSILON  # Values that agree to this share differ only by rounding.
HOPS = 64
_NUDGES = np.append(0.0, np.geomspace(1e-16, TOUCHING, 2_000))


class Edges:
    """The calls whose domain ends along a surface. Where the argument has one variable, descents cope unaided."""

    def __init__(self, objective: WrittenFunction) -> None:
        self.objective = objective
        self.calls = list(
            dict.fromkeys(part for part in walk(objective.node) if isinstance(part, Call) and _ends(part))
        )
        self.low, self.high = np.reshape([DOMAINS[call.function] for call in self.calls], (-1, 2)).T

    def arguments(self, points: Matrix) -> Matrix:
        value_of = dict(zip(self.objective.variables, points.T, strict=True)).__getitem__
        return np.reshape([evaluate(call.arguments[0], value_of) for call in self.calls], (-1, len(points))).T

    def touched(self, point: Vector) -> Mask:
        around = self.arguments(point + TOUCHING * np.vstack([np.diag(point), -np.diag(point)]))
        return np.asarray(((around < self.low) | (around > self.high)).any(axis=0))


def _ends(call: Call) -> bool:
    if call.function not in DOMAINS:
        return False
    argument, exponent = call.arguments[0], call.arguments[-1]
    whole_power = call.function == "^" and isinstance(exponent, Number) and exponent.value % 1 == 0
    return not whole_power and len({part for part in walk(argument) if isinstance(part, Name)}) > 1


class Relaxed:
    """`objective` has the original's variables, and then a slack variable for each edge."""

    def __init__(self, edges: Edges, point: Vector, steepness: float) -> None:
        self.edges, self.original = edges, edges.objective
        self.slacks = [Name(str(call.arguments[0]), place) for place, call in enumerate(edges.calls)]
        self.lower, self.upper = np.append(self.original.lower, edges.low), np.append(self.original.upper, edges.high)
        loose = self._with_slacks(self.original.node)
        slope, penalties = self._slope(loose, point), []
        for slack, call in zip(self.slacks, edges.calls, strict=True):
            argument = self._with_slacks(call.arguments[0])
            weight = Number(steepness * slope / self._slope(argument, point))
            penalties.append(Call("*", (weight, Call("abs", (Call("-", (argument, slack)),)))))
        self.objective = self._objective(reduce(lambda *terms: Call("+", terms), penalties, loose))

    def _objective(self, node: Node) -> WrittenFunction:
        return WrittenFunction(node, [*self.original.variables, *self.slacks], self.lower, self.upper)

    def _with_slacks(self, node: Node) -> Node:
        for slack, call in zip(self.slacks, self.edges.calls, strict=True):  # Outer calls first, while they match.
            node = _replaced(node, call, Call(call.function, (slack, *call.arguments[1:])))
        return node

    def _slope(self, node: Node, point: Vector) -> float:
        """The length of the gradient in the original variables, or 1 where it has none."""
        gradient = self._objective(node).with_gradients(self._held_on_edges(point)[0][None])[1][0, : len(point)]
        return float(np.linalg.norm(gradient[np.isfinite(gradient)])) or 1.0

    def _held_on_edges(self, point: Vector) -> tuple[Vector, Vector, Vector]:
        """The point with its slack variables, and bounds that keep it on the edges that it touches."""
        edges = self.edges
        values, touched = edges.arguments(point[None])[0], edges.touched(point)
        nearer_end = np.where(values - edges.low < edges.high - values, edges.low, edges.high)
        start = np.append(point, np.where(touched, nearer_end, values))
        held = np.append(np.zeros(len(point), bool), touched)
        return start, np.where(held, start, self.lower), np.where(held, start, self.upper)

    def lowest_from(self, point: Vector, rng: np.random.Generator) -> Vector:
        """First along the edges that the point touches, from many places on them, and then free to leave them."""
        start, lower, upper = self._held_on_edges(point)
        on_edges = self.objective.within(lower, upper)
        sizes = np.where(rng.random((HOPS, 1)) < 0.5, np.abs(start), np.abs(point).max())
        hops = sizes * 10 ** rng.uniform(-1, 0.3, (HOPS, 1)) * rng.standard_normal(sizes.shape)
        ends = on_edges.descend(np.vstack([start, start * (rng.random((HOPS, 1)) < 0.5) + hops]), 200 + 20 * len(start))
        # Far outside the domain the function may fall faster than the penalty grows.
        inside = self.original.values(np.array([self.landed(end, rng) for end in ends])) < np.inf
        best = on_edges.rated(np.vstack([start, ends[inside]])).distinct().points
        return polished(self.objective, polished(on_edges, best[0] if len(best) else start))

    def landed(self, relaxed_point: Vector, rng: np.random.Generator) -> Vector:
        """The nearest point that rounding leaves inside the domain, and as close to the edge as any."""
        point = relaxed_point[: len(self.original.variables)]
        nudges = _NUDGES[:, None] * rng.uniform(-1, 1, (len(_NUDGES), len(point)))
        inner = (self.original.lower < point) & (point < self.original.upper)
        around = self.original.clipped(point * (1 + nudges * inner))
        values = self.original.values(around)
        return np.asarray(around[np.argmax(values <= values.min() + SAME_VALUE * abs(values.min()))])


def _replaced(node: Node, old: Node, new: Node) -> Node:
    return rewrite(node, lambda part: new if part == old else part)
