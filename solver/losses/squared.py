"""Least squares."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from solver.arrays import Vector
from solver.block import Block
from solver.losses.loss import Loss


@dataclass(frozen=True)
class Squared(Loss):
    """The squared residual."""

    kind: Literal["squared"] = "squared"

    def value(self, block: Block, eta: Vector) -> Vector:
        return np.square(block.y - eta)

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        return 2 * (eta - block.y), np.full(len(eta), 2.0)
