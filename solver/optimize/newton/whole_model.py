"""The local model of a whole cost, by the chain rule through its aggregates.

A maximum is a further variable that must stay above every row's tangents. A median is the maximum over
the lower half of the rows, as in the concentration steps of Rousseeuw and Van Driessen (2006).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Mask, Matrix, Vector
from ...data.block import Block
from ...data.medians import middle_pair
from ...expression.nodes import names_in
from ...losses.shape import Kinks, Shape
from ...losses.whole import Aggregate, WholeCost
from ..kinks.hinges import Hinges, stacked
from ..tolerances import SUM_ROUNDING
from .local_model import Local, kinked_local, summed

TOUCHES = 1e-12  # The share by which rounding may lift a tangent above the value that it touches.


@dataclass(frozen=True)
class WholeModel:
    """`block` holds all the rows. The cost has been simplified, so it has means where it had sums."""

    cost: WholeCost
    block: Block
    sample: Block

    @cached_property
    def _known(self) -> list[tuple[Kinks | None, Shape]]:
        """An aggregate within another moves the kinks, which are then left to the line search."""
        if self.cost.nested:
            return [(None, Shape(convex=False))] * len(self.cost.aggregates)
        return [(part.inner.kinks(self.block), part.inner.shape(self.sample)) for part in self.cost.aggregates]

    def at(self, point: Vector) -> Local:
        with np.errstate(all="ignore"):
            return self._at(self.block.linear(point), len(point))

    def _at(self, eta: Vector, width: int) -> Local:
        count, parts = len(eta), self.cost.aggregates
        block, values = self.cost.evaluated(self.block, eta)
        cost = count * float(self.cost.cost_in(self.block, eta))
        factors, curvatures = self.cost.outer_derivatives(values)
        gradient, hessian, slopes = np.zeros(width), np.zeros((width, width)), np.zeros((len(parts), width))
        slope_size, noise, hinges, ceilings = 0.0, SUM_ROUNDING / 2 * abs(cost), list[Hinges](), list[float]()
        for k in reversed(range(len(parts))):
            part, (kinks, shape), factor = parts[k], self._known[k], factors[k]
            expansion = part.inner.expansion(block, eta)
            for j, inner in enumerate(parts[:k]):
                if inner.name.name in names_in(part.inner.node):
                    shares = _shares(part, block, expansion[0])
                    factors[j] += factor * (shares @ part.inner.slope_by(inner.name, block, eta))
            if part.function == "mean":
                local = summed(block, eta, *expansion)
                slopes[k] = local.gradient
                if kinks is not None and factor > 0:
                    local = kinked_local(part.inner, block, kinks, eta, shape)
                    assert local.hinges is not None
                    hinges.append(local.hinges._replace(jumps=factor * local.hinges.jumps))
                gradient, hessian = gradient + factor * local.gradient, hessian + factor * local.hessian
                slope_size, noise = slope_size + abs(factor) * local.slope_size, noise + abs(factor) * local.noise
            elif factor and np.isfinite(cost):
                for tangents, price in _ceilings(part, block, eta, kinks, np.sign(factor), len(ceilings)):
                    hinges.append(tangents)
                    ceilings.append(count * abs(factor) * price)
        reach, extra = float(np.abs(eta).mean()), len(ceilings)
        hessian += slopes.T @ np.nan_to_num(curvatures, posinf=0.0, neginf=0.0) @ slopes / count
        noise += SUM_ROUNDING * sum(ceilings) * float(np.abs(eta).max())
        gradient, hessian = np.concatenate([gradient, ceilings]), np.pad(hessian, (0, extra))
        all_hinges = stacked(hinges, width + extra) if hinges else None
        return Local(cost, gradient, hessian, slope_size + sum(ceilings), noise, reach, all_hinges)


def _levels(part: Aggregate, values: Vector, weights: Vector | None, sign: float) -> list[float]:
    """The order statistics of sign·values whose mean is sign times the aggregate."""
    if part.function == "max":
        return [sign * float(values.max())]
    return sorted({float(level) for level in middle_pair(sign * values, weights)})


def _shares(part: Aggregate, block: Block, values: Vector) -> Vector:
    """The aggregate's derivative by each row's value."""
    if part.function == "mean":
        return block.weighted(np.full(len(block), 1 / len(block)))
    chosen = np.isin(values, _levels(part, values, block.w, 1.0))
    return np.asarray(chosen / chosen.sum())


def _ceilings(
    part: Aggregate, block: Block, eta: Vector, kinks: Kinks | None, sign: float, before: int
) -> Iterator[tuple[Hinges, float]]:
    """For each order statistic, the hard hinges that hold a new variable above it, and that variable's price."""
    values = part.inner.value(block, eta)
    levels, touches = _levels(part, values, block.w, sign), [eta, 2 * block.y - eta]
    if kinks is not None:
        touches += [places + side * kinks.widths for places in kinks.places for side in (-1, 1)]
    slopes, heights, usable = _tangents(part, block, eta, np.array(touches), sign)
    for k, level in enumerate(levels):
        kinds, rows = np.nonzero(usable & (sign * values <= level))
        steepness = (
            float(np.abs(slopes[0, sign * values == level]).max())
            or float(np.abs(slopes[kinds, rows]).max(initial=0.0))
            or 1.0
        )
        x = np.zeros((len(rows), block.width + before + k + 1), order="F")
        x[:, : block.width], x[:, -1] = block.take(rows).x * (-slopes[kinds, rows] / steepness)[:, None], 1.0
        yield Hinges(x, (heights[kinds, rows] - level) / steepness, np.full(len(rows), np.inf)), steepness / len(levels)


def _tangents(part: Aggregate, block: Block, eta: Vector, touches: Matrix, sign: float) -> tuple[Matrix, Matrix, Mask]:
    """Each tangent's slope and height at `eta`, and whether it lies below the row's value and is no repeat."""
    values, slopes, _ = (sign * found for found in part.inner.expansion(block, touches))
    heights = values + slopes * (eta - touches)
    usable = np.isfinite(heights) & (heights <= values[0] + TOUCHES * np.abs(values[0]))
    for k in range(1, len(touches)):
        usable[k] &= (slopes[k] != slopes[:k]).all(axis=0)
    return slopes, np.minimum(heights, values[0]), usable
