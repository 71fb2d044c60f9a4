"""Least squares."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from .loss import Loss
from .shape import Shape


@dataclass(frozen=True)
class Squared(Loss):
    """The squared residual."""

    kind: Literal["squared"] = "squared"
    of_residuals = True

    def value(self, block: Block, eta: Matrix) -> Matrix:
        return np.square(block.y - eta)

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        return 2 * (eta - block.y), np.full(eta.shape, 2.0)

    def shape(self, sample: Block) -> Shape:
        return Shape()
