"""A loss on rows with its penalty and bounds: what a descent minimises."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...losses.loss import Loss
from ...losses.shape import Kinks, Shape
from ..regulariser import Regulariser
from .local_model import Local, kinked_local, smooth_local
from .separation import separating_direction
from .whole_model import WholeModel


@dataclass(frozen=True)
class LossObjective:
    """n·C as a function of a point. `scales` are the columns' typical sizes, and `sample` is some of the rows."""

    rows: Rows
    loss: Loss
    regulariser: Regulariser
    scales: Vector
    sample: Block
    shape: Shape
    _foreseen: dict[bytes, Local] = field(default_factory=dict, init=False, repr=False)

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

    @cached_property
    def _whole_model(self) -> WholeModel | None:
        return None if self.loss.whole is None else WholeModel(self.loss.whole, self.block, self.sample)

    def on(self, block: Block) -> "LossObjective":
        """The same cost C on some of the rows."""
        regulariser = self.regulariser.scaled(len(block) / self.rows.count)
        return replace(self, rows=Rows.of(block, self.rows.intercept), regulariser=regulariser)

    @property
    def needs_hessian(self) -> bool:
        return self.loss.is_canonical and not self.regulariser.has_penalty

    def recession_direction(self, point: Vector, among: Indices | None = None) -> Vector | None:
        return separating_direction(self.rows, self.loss, self.regulariser, self.scales, self.sample, point, among)

    def unit(self, point: Vector) -> float:
        return self.loss.unit(self.sample, self.sample.linear(point))

    def cost(self, point: Vector) -> float:
        mean = self.loss.cost(self.rows, partial(Block.linear, coefficients=point))
        return mean * self.rows.count + float(self.regulariser.cost(point))

    def costs_on(self, block: Block, points: Matrix) -> Vector:
        """C at each row of `points`, as far as `block` tells it. Infinite where it is undefined."""
        with np.errstate(all="ignore"):
            eta = block.times(points) + (0.0 if block.offset is None else block.offset)
            costs = self.loss.cost_in(block, eta) + self.regulariser.cost(points) / self.rows.count
        return np.where(np.isnan(costs), np.inf, costs)

    def first_local(self, start: Vector) -> Local:
        """The model at a start that is being checked. It is kept for the descent, which then needs no pass for it."""
        found = self.local(start)
        self._foreseen.clear()
        self._foreseen[start.tobytes()] = found
        return found

    def local(self, point: Vector, hessian: Matrix | None = None) -> Local:
        """The model of the loss alone, without the regulariser. A smooth one can make do with a nearby `hessian`."""
        if known := self._foreseen.pop(point.tobytes(), None):
            return known
        if self._whole_model is not None:
            return self._whole_model.at(point)
        if self.kinks is not None:
            return kinked_local(self.loss, self.block, self.kinks, self.block.linear(point), self.shape)
        found = self.rows.reduce(partial(smooth_local, self.loss, point, hessian is None), Local.plus)
        return found if hessian is None else found._replace(hessian=hessian)
