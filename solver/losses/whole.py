"""A cost that is a function of means, sums, medians and maxima over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeGuard

import numpy as np

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..data.medians import middle_pair
from ..data.rows import Rows
from ..data.sampling import without_design
from ..data.table import Column
from ..expression.graph import Graph
from ..expression.nodes import Call, Name, Node, Number, names_in, rewrite, walk
from ..expression.program import Program
from .loss import Eta, Loss
from .shape import DENT, Shape, probes, remembered, spread_of
from .written import YHAT, Written, moves

AGGREGATES = ("mean", "sum", "median", "max")
LEVEL = 1e-12  # A cost that changes by less than this share has neither risen nor fallen.
_MISSES = np.geomspace(1e-6, 1e3, 60)  # In spreads of y: how far off the fits are that probe convexity.


def is_aggregate(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in AGGREGATES and len(node.arguments) == 1


class Aggregate(NamedTuple):
    """Later expressions know its value by `name`."""

    name: Name
    function: str
    inner: Written

    def of(self, values: Matrix, weights: Vector | None) -> Matrix:
        if self.function == "max":
            return np.asarray(values.max(axis=-1))
        if self.function == "median":
            low, high = middle_pair(values, weights)
            return np.where(np.isnan(values).any(axis=-1), np.nan, (low + high) / 2)
        mean = np.asarray(np.average(values, axis=-1, weights=weights))
        return mean * values.shape[-1] if self.function == "sum" else mean


def loss_for(node: Node) -> Loss:
    """An expression that still has a value for each row, such as r^2/mean(y^2), is averaged."""
    if not any(map(is_aggregate, walk(node))):
        return Written("custom", node)
    if names_in(rewrite(node, lambda part: Number(1.0) if is_aggregate(part) else part)):
        node = Call("mean", (node,))
    return WholeCost("custom", node)


@dataclass(frozen=True)
class WholeCost(Loss):
    node: Node = YHAT

    @cached_property
    def _split(self) -> tuple[Sequence[Aggregate], Node]:
        found: dict[Node, Aggregate] = {}

        def named(part: Node) -> Node:
            if not is_aggregate(part):
                return part
            name = Name(f"\0{len(found)}")  # No column is called that.
            return found.setdefault(part, Aggregate(name, part.function, Written("custom", part.arguments[0]))).name

        outer = rewrite(self.node, named)
        return list(found.values()), outer

    @property
    def aggregates(self) -> Sequence[Aggregate]:
        """Each after those that it is made of."""
        return self._split[0]

    @cached_property
    def nested(self) -> bool:
        return any(name.startswith("\0") for part in self.aggregates for name in names_in(part.inner.node))

    @cached_property
    def _outer(self) -> tuple[Program, Program, bool]:
        """Programs for the cost and for its derivatives by the aggregates, and whether it has kinks in them."""
        graph, names = Graph(), [part.name for part in self.aggregates]
        cost = graph.add(self._split[1])
        slopes = [graph.derivative(cost, name) for name in names]
        curvatures = [graph.derivative(slope, name) for slope in slopes for name in names]
        return graph.program([cost]), graph.program(slopes + curvatures), bool(graph.kinks(cost, names))

    @property
    def whole(self) -> "WholeCost":
        return self

    @property
    def of_residuals(self) -> bool:
        return Written("custom", self.node).of_residuals

    def value(self, block: Block, eta: Matrix) -> Matrix:
        raise TypeError("A whole cost has no value for each row.")

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        raise TypeError("A whole cost has no derivatives for each row.")

    def unit(self, block: Block, eta: Vector) -> float:
        return Written("custom", self.node).unit(block, eta)

    def evaluated(self, block: Block, eta: Matrix) -> tuple[Block, dict[Name, Matrix]]:
        """The aggregates' values, and the block with a column for each."""
        values = {}
        with np.errstate(all="ignore"):
            for part in self.aggregates:
                values[part.name] = part.of(part.inner.value(block, eta), block.w)
                column = Column("number", np.broadcast_to(values[part.name][..., None], eta.shape))
                block = replace(block, columns={**block.columns, part.name.name: column})
        return block, values

    def outer_derivatives(self, values: dict[Name, Matrix]) -> tuple[Vector, Matrix]:
        found, count = np.array(self._outer[1](values.__getitem__), dtype=float), len(values)
        return found[:count], found[count:].reshape(count, count)

    def cost_in(self, block: Block, eta: Matrix) -> Vector:
        return np.full(eta.shape[:-1], self._outer[0](self.evaluated(block, eta)[1].__getitem__)[0])

    def cost(self, rows: Rows, eta: Eta) -> float:
        block = without_design(rows, eta)
        return float(self.cost_in(block, block.x[:, 0]))

    @remembered
    def shape(self, sample: Block) -> Shape:
        if self.nested:
            kinked = any(part.function in ("median", "max") or part.inner.may_have_kinks for part in self.aggregates)
            return Shape(convex=False, rough=kinked or self._outer[2])
        shapes = [part.inner.shape(sample) for part in self.aggregates]
        convex = all(part.function != "median" for part in self.aggregates) and all(shape.convex for shape in shapes)
        straight = all(shape.straight for shape in shapes) and not self._outer[1].inputs
        rough = self._outer[2] or any(shape.rough for shape in shapes)
        return Shape(convex and self._passes_chords(sample), straight and not rough, rough)

    def _passes_chords(self, sample: Block) -> bool:
        """Whether the cost lies below its chords, between fits that are off by all sorts of amounts."""
        random = np.random.default_rng(0)
        sizes = spread_of(sample.y) * _MISSES[:, None]
        errors = random.normal(size=(2, len(sizes), len(sample))) + random.normal(size=(2, len(sizes), 1))
        first, second = sample.y + sizes * errors[0], sample.y + sizes * errors[1]
        for other in (second, first + 4 * (first - sample.y)):
            ends, middle = self.cost_in(sample, np.array([first, other])), self.cost_in(sample, (first + other) / 2)
            with np.errstate(all="ignore"):
                if (middle > ends.mean(axis=0) + DENT * np.abs(ends).sum(axis=0)).any():
                    return False
        return True

    @remembered
    def simplified(self, sample: Block, rows: Rows, penalised: bool) -> Loss:
        """Aggregates of the data alone become numbers. Without a penalty, a rising function of one is dropped."""

        def settled(part: Node) -> Node:
            if is_aggregate(part) and not moves(part):
                return Number(WholeCost("custom", part).cost(rows, lambda block: block.y))
            if is_aggregate(part) and part.function == "sum":
                return Call("*", (Number(rows.count), Call("mean", part.arguments)))
            return part

        cost = WholeCost("custom", rewrite(self.node, settled))
        if len(cost.aggregates) > 1:
            return cost
        _, function, inner = cost.aggregates[0]
        if penalised:
            is_mean = function == "mean" and not cost._outer[1].inputs
            factor = Number(float(cost._outer[1](lambda _: 0.0)[0]))
            return Written("custom", Call("*", (factor, inner.node))) if is_mean else cost
        if not (trend := cost._trend(sample)) or (trend < 0 and function == "max"):
            return cost
        node = inner.node if trend > 0 else Call("negate", (inner.node,))
        return Written("custom", node) if function == "mean" else WholeCost("custom", Call(function, (node,)))

    def _trend(self, sample: Block) -> int:
        """1 if the cost rises with its one aggregate over all the values that this can take, -1 if it falls."""
        block, eta = probes(sample)
        values = self.aggregates[0].inner.value(block, eta).ravel()
        reached = np.unique(values[np.isfinite(values)])
        costs = np.zeros(len(reached)) + self._outer[0](lambda _: reached)[0]
        costs = costs[np.isfinite(costs)]
        changes, rounding = np.diff(costs), LEVEL * np.abs(costs[1:])
        return int((changes > rounding).any()) - int((changes < -rounding).any())
