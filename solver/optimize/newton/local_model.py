"""The model of a loss about a point: a quadratic, plus hinges where the loss has kinks."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...base.arrays import EPSILON, Matrix, Vector
from ...base.compiled import kernel
from ...data.block import Block
from ...data.passes import CACHED_NUMBERS
from ...data.rows import Rows
from ...losses.loss import Loss
from ...losses.shape import Kinks, Shape
from ..kinks.hinges import Hinges, stacked
from ..tolerances import SUM_ROUNDING


class Local(NamedTuple):
    """A quadratic model of the cost about one point.

    `slope_size` sums the sizes of the rows' slopes, and `noise` is the rounding in `cost`. `reach` is the size of eta.
    With `hinges`, the gradient is what they leave over. It may have entries past the coefficients' own, for
    further variables that start at 0. A model that was not asked to be `curved` has an empty `hessian`.
    """

    cost: float
    gradient: Vector
    hessian: Matrix
    slope_size: float
    noise: float
    reach: float
    hinges: Hinges | None = None

    def plus(self, other: "Local") -> "Local":
        """For models without hinges."""
        return Local(
            self.cost + other.cost,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            self.slope_size + other.slope_size,
            self.noise + other.noise,
            max(self.reach, other.reach),
        )

    @property
    def finite(self) -> bool:
        return math.isfinite(self.cost + self.slope_size + self.hessian.sum())


def in_few_blocks(rows: Rows) -> Rows:
    """For passes in which each block gives a Hessian, where that is larger than a block of codes itself."""
    if rows.held is None or not rows.is_sparse or rows.width**2 < 2 * CACHED_NUMBERS:
        return rows
    return replace(rows, held=rows.whole().slices())


def smooth_local(loss: Loss, point: Vector, curved: bool, block: Block) -> Local:
    with np.errstate(all="ignore"):
        values, slopes, curvatures = loss.expansion(block, eta := block.linear(point))
        return summed(block, eta, values, slopes, curvatures if curved else None)


def summed(block: Block, eta: Vector, values: Vector, slopes: Vector, curvatures: Vector | None) -> Local:
    values, slopes = block.weighted(values), block.weighted(slopes)
    cost, size, slope_size, leverage, reach = _sizes(*map(np.ascontiguousarray, (values, slopes, eta)))
    if curvatures is None:
        hessian, gradient = np.zeros(0), block.transposed_times(slopes)
    else:
        hessian, gradient = block.cross_products(block.weighted(curvatures), slopes)
    return Local(cost, gradient, hessian, slope_size, SUM_ROUNDING * (size + leverage), reach)


@kernel("UniTuple(f8, 5)(V, V, V)", reorder=True)
def _sizes(values: Vector, slopes: Vector, eta: Vector) -> tuple[float, float, float, float, float]:
    cost = size = slope_size = leverage = reach = 0.0
    for i in range(values.size):
        cost, size, slope_size = cost + values[i], size + abs(values[i]), slope_size + abs(slopes[i])
        leverage, reach = leverage + abs(slopes[i] * eta[i]), reach + abs(eta[i])
    return cost, size, slope_size, leverage, reach / values.size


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
            gradient = gradient + block.transposed_times(hinges.jumps * (clear <= places))
            parts.append(hinges if jumps.all() else hinges.take(np.flatnonzero(jumps)))
    hinges = stacked(parts, block.width)
    slope_size = local.slope_size + float(hinges.jumps.sum()) / 2
    hessian = np.zeros((block.width, block.width)) if shape.straight else local.hessian
    noise = local.noise + EPSILON * slope_size * local.reach
    return Local(local.cost, gradient, hessian, slope_size, noise, local.reach, hinges)


def _felt_jumps(loss: Loss, block: Block, places: Vector, jumps: Vector, eta: Vector, slopes: Vector) -> Vector:
    """Seen from afar, a cusp such as that of sqrt(abs(r)) is only as sharp as the slopes at that distance."""
    across = np.sign(places - eta) * (loss.derivatives(block, 2 * places - eta)[0] - slopes)
    return np.maximum(np.fmin(jumps, across), 0.0)
