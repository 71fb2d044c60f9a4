"""Rows that a likelihood fits ever better as some coefficients run off (Correia, Guimarães and Zylkin 2021).

Large coefficients prove nothing. When Newton's steps stay long, the way that they have come is corrected so as not
to move any row that it does not help. If something is left of it, that is a direction of recession, and so a proof.
"""

import numpy as np

from ...base.arrays import Mask, Vector
from ...data.block import Block
from ...losses.families import BinomialFamily
from ...losses.likelihood import Likelihood
from ...losses.loss import Loss
from .within import Coded, Within

PERSISTENT = 0.02  # A step that moves no row this far is converging. Those of a receding probit shrink, but slowly.
SLIGHT = 0.01  # A row that has gone less far, in units or beside the farthest, is taken to stand still.
MOST_ROUNDS = 8
STILL = 1e-7  # Of the largest move: what the sparse solve's tolerance leaves.


class Recession(Exception):
    """The cost falls for ever as the coefficients go in this `direction`, which moves these `rows` by up to 1.

    `eta` is where the rows had got to.
    """

    def __init__(self, direction: Vector, rows: Mask, eta: Vector) -> None:
        self.direction, self.rows, self.eta = direction, rows, eta

    def moving(self, coded: Coded) -> Mask:
        """The coefficients that run off."""
        sizes = np.append(
            [max(column.max(), -column.min()) for column in coded.block.dense.T], np.ones(coded.design.size)
        )
        return np.asarray(np.abs(self.direction) * sizes > 10 * STILL)


def free_sides(loss: Loss, block: Block) -> Vector | None:
    """-1 for a row whose loss falls for ever as its linear predictor does, 1 as it rises, and otherwise 0."""
    y = block.y
    if not (isinstance(loss, Likelihood) and loss.shape(block).saturating):
        return None
    may_rise = isinstance(loss.family, BinomialFamily) and loss.link != "log"
    return np.asarray((may_rise & (y == 1)).view(np.int8) - (y == 0), float)


def refuse_recession(coded: Coded, loss: Likelihood, penalty: Vector, travelled: Vector, eta: Vector) -> None:
    """Raises `Recession` if the way that the coefficients have lately `travelled` leads to a proof."""
    if (sides := free_sides(loss, coded.block)) is None:
        return
    direction, held = np.where(penalty > 0, 0.0, travelled), np.where(penalty > 0, np.inf, 0.0)
    moves = coded.times(direction)
    still, reach = np.zeros(len(sides), bool), float((sides * moves).max())
    for _ in range(MOST_ROUNDS if reach > PERSISTENT else 0):
        still |= sides * moves < SLIGHT * min(reach, 1.0)
        correction = Within(coded, still.astype(float), held, still * moves)
        direction, moves = direction - correction.step, moves - correction.moves
        if (largest := float((sides * moves).max())) < SLIGHT * min(reach, 1.0):
            return
        if (np.abs(moves) * (sides * moves <= 0)).max() < STILL * largest:
            raise Recession(direction / largest, np.abs(moves) > 100 * STILL * largest, eta)
