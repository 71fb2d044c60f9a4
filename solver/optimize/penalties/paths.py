"""The model's values, losses and gradients at every point of a path, in one pass over the rows.

A path is a matrix with a row of coefficients for each strength.
"""

from functools import partial

import numpy as np

from ...base.arrays import Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...design.weighting import SMALLEST
from ...losses.loss import Loss
from ..newton.robust_scale import robust_scale


def _total_losses(loss: Loss, path: Matrix, block: Block) -> Vector:
    with np.errstate(all="ignore"):
        return np.asarray(block.weighted(loss.value(block, _etas(path, block))).sum(axis=1))


def mean_losses(rows: Rows, loss: Loss, path: Matrix) -> Vector:
    if loss.per_row:
        return rows.reduce(partial(_total_losses, loss, path)) / rows.count
    block = rows.whole("a cost that is no mean over rows")
    with np.errstate(all="ignore"):
        return loss.cost_in(block, _etas(path, block))


def mean_gradients(rows: Rows, loss: Loss, path: Matrix) -> Matrix:
    if loss.needs_scale:
        return np.vstack([mean_gradients(rows, scaled_at(rows, loss, at), at[None]) for at in path])
    return rows.reduce(partial(_gradients, loss, path)) / rows.count


def scaled_at(rows: Rows, loss: Loss, at: Vector) -> Loss:
    """With the scale of the residuals `at` these coefficients, if the loss needs one."""
    return loss.at_scale(max(robust_scale(rows, at), SMALLEST)) if loss.needs_scale else loss


def _gradients(loss: Loss, path: Matrix, block: Block) -> Matrix:
    with np.errstate(all="ignore"):
        return block.transposed_times(block.weighted(loss.slope(block, _etas(path, block))))


def _etas(path: Matrix, block: Block) -> Matrix:
    if block.width > len(block) and 3 * len(used := np.flatnonzero(path.any(axis=0))) < block.width:
        path, block = path[:, used], block.on_columns(used)  # A lasso uses few of wide data's columns.
    eta = block.times(path)
    return eta if block.offset is None else eta + block.offset
