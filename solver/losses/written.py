"""A loss for each row, given as an expression in `y`, `yhat`, `r` and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..expression.graph import Graph
from ..expression.nodes import Call, Name, Node, Number, names_in, walk
from ..expression.program import Program
from .breakpoints import Switch, breakpoints, has_steps, kinks_at
from .loss import Loss
from .shape import Kinks, Shape, probes, remembered

YHAT = Name("yhat")
LEAST_UNIT = 1e-6  # Of a typical residual. It stands in while all the predictions are still 0.
MOVING, RESERVED = frozenset({"yhat", "r"}), frozenset({"y", "yhat", "r"})


def moves(node: Node) -> bool:
    """Whether the expression depends on the prediction."""
    return not MOVING.isdisjoint(names_in(node))


def run(program: Program, block: Block, eta: Matrix) -> list[Matrix]:
    """The program's outputs, each in the shape of `eta`."""

    def value_of(name: Name) -> Any:
        return eta if name == YHAT else block.y if name.name == "y" else block.value_of(name)

    return [out if np.shape(out) == eta.shape else np.zeros(eta.shape) + out for out in program(value_of)]


@dataclass(frozen=True)
class Written(Loss):
    node: Node = YHAT

    @cached_property
    def _graph(self) -> tuple[Graph, list[int]]:
        graph = Graph()
        value = graph.add(self.node, {"r": graph.rule("y - yhat")})
        slope = graph.derivative(value, YHAT)
        return graph, [value, slope, graph.derivative(slope, YHAT)]

    @cached_property
    def _programs(self) -> tuple[Program, Program, Program]:
        graph, outputs = self._graph
        return graph.program(outputs[:1]), graph.program(outputs[1:]), graph.program(outputs)

    @cached_property
    def _switches(self) -> Sequence[Switch]:
        graph, outputs = self._graph
        found = []
        for vertex in graph.kinks(outputs[0], [YHAT]):
            slope = graph.derivative(vertex, YHAT)
            straight = graph.derivative(slope, YHAT) == graph.zero
            nested = bool(graph.kinks(vertex, [YHAT]))
            found.append(Switch(partial(run, graph.program([vertex, slope])), straight, nested))
        return found

    @cached_property
    def _has_root(self) -> bool:
        """A root can make a kink without any switch, as in sqrt(r^2)."""

        def is_root(call: Call) -> bool:
            power = call.arguments[-1]
            whole_power = isinstance(power, Number) and float(power.value).is_integer()
            return call.function == "sqrt" or (call.function == "^" and not whole_power)

        return any(isinstance(part, Call) and is_root(part) and moves(part.arguments[0]) for part in walk(self.node))

    @property
    def of_residuals(self) -> bool:
        return {"y", "yhat"}.isdisjoint(names_in(self.node))

    def value(self, block: Block, eta: Matrix) -> Matrix:
        return run(self._programs[0], block, eta)[0]

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        slope, curvature = run(self._programs[1], block, eta)
        return slope, _usable(curvature)

    def expansion(self, block: Block, eta: Vector) -> tuple[Vector, Vector, Vector]:
        value, slope, curvature = run(self._programs[2], block, eta)
        return value, slope, _usable(curvature)

    def slope_by(self, name: Name, block: Block, eta: Vector) -> Vector:
        graph, outputs = self._graph
        return run(graph.program([graph.derivative(outputs[0], name)]), block, eta)[0]

    def unit(self, block: Block, eta: Vector) -> float:
        """The expression may hold a link of its own, which leaves `eta` far smaller than any residual."""
        residual = super().unit(block, eta)
        return residual if self.of_residuals else min(residual, max(float(np.abs(eta).max()), LEAST_UNIT * residual))

    @property
    def may_have_kinks(self) -> bool:
        return bool(self._switches) or self._has_root

    def kinks(self, block: Block) -> Kinks | None:
        if not self.may_have_kinks:
            return None
        return kinks_at(breakpoints(self._switches, block, self._has_root), block, self.derivatives)

    @remembered
    def shape(self, sample: Block) -> Shape:
        shape, (graph, outputs) = super().shape(sample), self._graph
        if not self._switches:
            return shape
        block = probes(sample)[0]
        rough = has_steps(breakpoints(self._switches, block, self._has_root), block, self.expansion)
        straight = outputs[2] == graph.zero
        return Shape(shape.convex and not rough, straight, rough, shape.saturating and not self._reaches_floor(sample))

    def _reaches_floor(self, sample: Block) -> bool:
        """Whether every row that levels off is already level just past its outermost breakpoint."""
        block, eta = probes(sample)
        places, slopes = breakpoints(self._switches, block, self._has_root), self.derivatives(block, eta)[0]
        last, first = np.fmax.reduce(places, initial=-np.inf), np.fmin.reduce(places, initial=np.inf)
        beyond = ((eta > last) & (slopes[-1] == 0)) | ((eta < first) & (slopes[0] == 0))
        return bool((beyond & (slopes != 0)).sum() <= 0.01 * beyond.sum())

    def has_smooth_slope(self, sample: Block) -> bool:
        """Whether the slope is free of jumps, up or down."""
        flipped = Written("custom", Call("negate", (self.node,)))
        return not (self.may_have_kinks and (self.kinks(sample) or flipped.kinks(sample) or self.shape(sample).rough))


def _usable(curvature: Vector) -> Vector:
    """A curvature that is undefined at a single point, as that of abs(r)^1.5 is at 0, counts as none."""
    return curvature if np.isfinite(curvature).all() else np.where(np.isfinite(curvature), curvature, 0.0)
