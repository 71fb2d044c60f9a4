"""Samples that stand in for tall data, and the checks on all rows that keep a sample from hiding one that matters."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...base.arrays import Matrix, Vector
from ...data.block import Block, join_blocks
from ...data.rows import Rows
from ...data.sampling import extreme_rows, including, including_heavy, sample_of, top_rows
from ...losses.custom import Custom
from ...losses.loss import Loss
from ...losses.shape import Shape, remembered, spread_of
from ...losses.whole import WholeCost
from ...losses.written import Written
from .loss_objective import LossObjective

SAMPLED_ROWS = 1_000
ADDED_ROWS, MOST_REFITS = 50, 4
MISREPRESENTED = 2.0  # All rows' mean slope over the sample's. Chance alone leaves it near 1.
SCREENED_VALUES, FEWEST_RUNGS, MOST_RUNGS = 200_000, 4, 60  # The effort of the screen for convexity.
CHORD_ROUNDING = 1e-9  # The share of a loss's value that an expression may lose to rounding.


def pilot_of(rows: Rows, warm: bool) -> Block:
    """The rows for a rough first fit, which saves most of the passes over tall data."""
    if warm:
        return sample_of(rows, SAMPLED_ROWS)
    width = max(rows.width, 1)
    size = max(50 * width, min(int((rows.count * width) ** (2 / 3) / 2), 2_000_000 // width), 2_000)
    return sample_of(rows, size if rows.count > 3 * size else rows.count)


def fit_on_sample(objective: LossObjective, sample: Block, fit: Callable[[LossObjective], Matrix]) -> Matrix:
    """The points, best first, that `fit` finds on the sample.

    While the best is far worse on all rows than on the sample, the costliest rows join it and it is fitted again.
    """
    rows, loss = objective.rows, objective.loss
    sample = including_heavy(sample, rows)
    for _ in range(MOST_REFITS):
        points = fit(part := objective.on(sample))
        if len(sample) == rows.count or loss.needs_scale or _represents(part, objective, points[0]):
            break
        costliest = top_rows(rows, partial(_row_costs, loss, points[0]), ADDED_ROWS)
        sample = including(sample, costliest, rows.count)
    return points


def _represents(part: LossObjective, objective: LossObjective, point: Vector) -> bool:
    whole = objective.first_local(point)
    if not whole.finite or objective.shape.straight:  # A straight loss has bounded slopes, so no row can dominate.
        return whole.finite
    sampled = part.local(point, whole.hessian)  # Its own Hessian is not needed.
    return whole.slope_size / objective.rows.count <= MISREPRESENTED * sampled.slope_size / part.rows.count


def _row_costs(loss: Loss, point: Vector, block: Block) -> Vector:
    eta = block.linear(point)
    return block.weighted(np.abs(loss.value(block, eta) if loss.per_row else block.y - eta))


def varies_by_row(loss: Loss, sample: Block) -> bool:
    """Whether a loss is written so that it may have another shape in each row."""
    return isinstance(loss, Custom | Written | WholeCost) and bool(sample.columns or not loss.of_residuals)


def shape_on(loss: Loss, sample: Block, rows: Rows) -> Shape:
    """The loss's shape on all the rows, of which a sample alone could miss the few that are not convex."""
    shape = loss.shape(sample)
    return _checked_shape(loss, sample, rows) if shape.convex and varies_by_row(loss, sample) else shape


@remembered
def _checked_shape(loss: Loss, sample: Block, rows: Rows) -> Shape:
    shape, suspects = loss.shape(sample), suspect_rows(loss, sample, rows)
    shapes = [shape, *(loss.shape(suspects.take(np.array([k]))) for k in range(len(suspects)))]
    return shape._replace(convex=all(each.convex for each in shapes), rough=any(each.rough for each in shapes))


def suspect_rows(loss: Loss, sample: Block, rows: Rows) -> Block:
    """The rows with an extreme value, and those in which a coarse screen of all rows finds the loss not convex."""
    rungs = int(np.clip(SCREENED_VALUES / rows.count, FEWEST_RUNGS, MOST_RUNGS))
    ladder = spread_of(sample.y) * np.geomspace(0.3 / rungs, 8 * rungs, rungs)
    per_row = [loss] if loss.whole is None else [] if loss.whole.nested else [a.inner for a in loss.whole.aggregates]
    dents = partial(_dents, per_row, np.concatenate([-ladder[::-1], [0.0], ladder])[:, None])
    dented = top_rows(rows, dents, ADDED_ROWS // 5)
    with np.errstate(all="ignore"):
        found = join_blocks([dented.take(dents(dented) > 0), extreme_rows(rows, _response_and_columns)])
    return found.take(np.unique(found.index, return_index=True)[1])


def _response_and_columns(block: Block) -> list[Vector]:
    return [block.y, *(column.values for column in block.columns.values() if column.values.ndim == 1)]


def _dents(losses: Sequence[Loss], offsets: Matrix, block: Block) -> Vector:
    """The most by which each row's loss rises above a chord, at y plus the `offsets`. It is 0 for a convex one."""
    deepest, shares = np.zeros(len(block)), (offsets[1:-1] - offsets[:-2]) / (offsets[2:] - offsets[:-2])
    for loss in losses:
        values = loss.value(block, block.y + offsets)
        chords = values[:-2] + shares * (values[2:] - values[:-2])
        deepest = np.fmax(deepest, np.fmax.reduce(values[1:-1] - chords - CHORD_ROUNDING * np.abs(chords)))
    return deepest
