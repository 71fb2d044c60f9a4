"""A loss summed over rows, and its model about a point: a quadratic, plus hinges where the loss has kinks."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from solver.arrays import EPSILON, Matrix, Vector
from solver.block import Block
from solver.compiled import kernel
from solver.losses.loss import Loss
from solver.losses.shape import Kinks, Shape
from solver.methods.hinges import Hinges, stacked
from solver.methods.restraints import Restraints
from solver.products import gram, transposed_times
from solver.rows import Rows


class Local(NamedTuple):
    """`pull` sums the sizes of the rows' slopes, and `noise` is the rounding in `cost`. `reach` is the size of eta.

    With `hinges`, the gradient is what they leave over. It may have entries past the coefficients' own, for
    further variables that start at 0.
    """

    cost: float
    gradient: Vector
    hessian: Matrix
    pull: float
    noise: float
    reach: float
    hinges: Hinges | None = None

    def plus(self, other: "Local") -> "Local":
        """For models without hinges."""
        sums = [first + second for first, second in zip(self[:5], other[:5], strict=True)]  # type: ignore[operator]
        return Local(*sums, max(self.reach, other.reach))  # type: ignore[call-arg, arg-type]

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost + self.pull) and np.isfinite(self.hessian).all())


@dataclass(frozen=True)
class Objective:
    """n·C as a function of a point. `scales` are the columns' typical sizes, and `sample` is some of the rows."""

    rows: Rows
    loss: Loss
    restraints: Restraints
    scales: Vector
    sample: Block
    shape: Shape

    @cached_property
    def block(self) -> Block:
        return self.rows.whole(f"this {self.loss.kind} loss, whose method holds all rows at once")

    @cached_property
    def kinks(self) -> Kinks | None:
        loss = self.loss
        if not loss.may_have_kinks:
            return None
        kinked = self.rows.is_local or any(self.rows.collect(lambda block: loss.kinks(block) is not None))
        return loss.kinks(self.block) if kinked else None

    def on(self, block: Block) -> "Objective":
        """The same cost C on some of the rows."""
        restraints = self.restraints.scaled(len(block) / self.rows.count)
        return replace(self, rows=Rows.of(block, self.rows.intercept), restraints=restraints)

    def unit(self, point: Vector) -> float:
        return self.loss.unit(self.sample, self.sample.linear(point))

    def cost(self, point: Vector) -> float:
        return self.loss.cost(self.rows, partial(Block.linear, coefficients=point)) * self.rows.count + float(
            self.restraints.cost(point)
        )

    def costs_on(self, block: Block, points: Matrix) -> Vector:
        """C at each row of `points`, as far as `block` tells it. Infinite where it is undefined."""
        with np.errstate(all="ignore"):
            eta = points @ block.x.T + (0.0 if block.offset is None else block.offset)
            costs = self.loss.cost_in(block, eta) + self.restraints.cost(points) / self.rows.count
        return np.where(np.isnan(costs), np.inf, costs)

    def local(self, point: Vector) -> Local:
        """The model of the loss alone, without the restraints."""
        if (whole := self.loss.whole) is not None:
            from solver.methods.whole_model import whole_local

            return whole_local(whole, self.block, point, self.rows.count)
        if self.kinks is not None:
            return kinked_local(self.loss, self.block, self.kinks, self.block.linear(point), self.shape)
        return self.rows.reduce(partial(_smooth_local, self.loss, point), Local.plus)


def _smooth_local(loss: Loss, point: Vector, block: Block) -> Local:
    with np.errstate(all="ignore"):
        eta = block.linear(point)
        return summed(block, eta, *loss.expansion(block, eta))


def summed(block: Block, eta: Vector, values: Vector, slopes: Vector, curvatures: Vector | None) -> Local:
    values, slopes, width = block.weighted(values), block.weighted(slopes), block.x.shape[1]
    cost, size, pull, leverage, reach = _sizes(*map(np.ascontiguousarray, (values, slopes, eta)))
    hessian = np.zeros((width, width)) if curvatures is None else gram(block.x, block.weighted(curvatures))
    return Local(cost, transposed_times(block.x, slopes), hessian, pull, 8 * EPSILON * (size + leverage), reach)


@kernel("UniTuple(f8, 5)(V, V, V)", reorder=True)
def _sizes(values: Vector, slopes: Vector, eta: Vector) -> tuple[float, float, float, float, float]:
    cost = size = pull = leverage = reach = 0.0
    for i in range(values.size):
        cost, size, pull = cost + values[i], size + abs(values[i]), pull + abs(slopes[i])
        leverage, reach = leverage + abs(slopes[i] * eta[i]), reach + abs(eta[i])
    return cost, size, pull, leverage, reach / values.size


def kinked_local(loss: Loss, block: Block, kinks: Kinks, eta: Vector, shape: Shape) -> Local:
    with np.errstate(all="ignore"):
        # A row on a kink is given the slope and curvature of its left side.
        clear = eta
        for places in kinks.places if kinks.widths.any() else ():
            clear = np.where(np.abs(eta - places) < kinks.widths, places - kinks.widths, clear)
        slopes, curvatures = loss.derivatives(block, clear)
        local = summed(block, eta, loss.value(block, eta), slopes, None if shape.straight else curvatures)
        gradient, parts = local.gradient, []
        for places, jumps in zip(kinks.places, kinks.jumps, strict=True):
            if not shape.convex:
                jumps = _felt_jumps(loss, block, places, jumps, clear, slopes)
            hinges = Hinges(block.x, places - eta, block.weighted(jumps))
            gradient = gradient + transposed_times(block.x, hinges.jumps * (clear <= places))
            parts.append(hinges if jumps.all() else hinges.take(np.flatnonzero(jumps)))
    hinges = stacked(parts, block.x.shape[1])
    pull = local.pull + float(hinges.jumps.sum()) / 2
    return local._replace(gradient=gradient, hinges=hinges, pull=pull, noise=local.noise + EPSILON * pull * local.reach)


def _felt_jumps(loss: Loss, block: Block, places: Vector, jumps: Vector, eta: Vector, slopes: Vector) -> Vector:
    """Seen from afar, a cusp such as that of sqrt(abs(r)) is only as sharp as the slopes at that distance."""
    across = np.sign(places - eta) * (loss.derivatives(block, 2 * places - eta)[0] - slopes)
    return np.maximum(np.fmin(jumps, across), 0.0)
