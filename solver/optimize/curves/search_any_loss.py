"""The search under a loss other than squared, on the working problems of iteratively reweighted least squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...base.arrays import Indices, Vector
from ...data.block import Block
from ...losses.loss import Loss
from ..newton.pilot import shape_on
from .descend_any_loss import CurveCost
from .explorer import LARGE_SAMPLE, SECOND_LOOK, THOROUGH, Explorer
from .landscape import ROUGH_TOLERANCE
from .optimum import CurveDescent
from .quick_look import rivals_of

WINDOW = 7
REWEIGHTINGS = 6
START_TOLERANCE = 1e-3  # Enough for a point that only starts another descent.
FINALISTS = 3
NEAR_TIE = 0.02  # A cost on the sample that is higher by this share may yet be the lowest on all rows.
LEAST_CURVATURE = 1e-6  # Of the largest. It keeps a flat row's working response within reach.
NO_WEIGHT = 1e-30  # Weights must be positive.


def rival_optima(explorer: Explorer, costs: CurveCost, local: CurveDescent | None) -> list[CurveDescent]:
    """The best optima on all rows that searches on working problems lead to. `local` is the start's."""
    pool, curve, loss = explorer.pool, explorer.squares.curve, costs.loss
    if local is not None and _has_no_rival(explorer, local):
        return []
    sample = explorer.landscape(LARGE_SAMPLE).sample
    rough = replace(costs, squares=explorer.squares.on(sample))
    ends = [] if local is None or local.cost == np.inf else [rough.descend(local.point, 0)]
    for turn in range(4):
        ends = comparable(rough, ends)
        best = min(ends, key=lambda end: end.cost, default=None)
        if turn < 2 or best is None:
            working = _first_working_problem(pool, loss, [pool.value_of(name) for name in curve.inputs] if turn else [])
        else:
            working = _working_problem(pool, best.loss, curve.values(best.point, pool))
        known = np.reshape([end.point for end in ends], (-1, len(explorer.hints)))
        finalists = replace(explorer, pool=working).finalists(known, SECOND_LOOK if turn else THOROUGH)
        for point in finalists.points[:FINALISTS]:
            ends.append(rough.descend(_reweighted(rough, sample, point), 10, tolerance=ROUGH_TOLERANCE))
        if turn == 2 and best and not any(end.is_clearly_below(best) for end in comparable(rough, ends)):
            break
    optima: list[CurveDescent] = []
    ranked = sorted(comparable(rough, ends), key=lambda end: end.cost)
    for end, before in zip(ranked, [None, *ranked], strict=False):
        close = end.cost - ranked[0].cost <= NEAR_TIE * abs(end.cost)
        if (any(found.converged for found in optima) and not close) or len(optima) > FINALISTS:
            break
        if before is None or before.is_clearly_below(end):
            optima.append(costs.finish(end.point))
    return optima


def _has_no_rival(explorer: Explorer, local: CurveDescent) -> bool:
    """Whether the working problem at an optimum has no other minimum near its cost.

    That says nothing of a loss that is not convex or has kinks, as such a loss has minima of its own.
    """
    pool, loss, rows = explorer.pool, local.loss, explorer.squares.rows
    if not (local.converged and loss.per_row and shape_on(loss, pool, rows).convex) or loss.kinks(pool):
        return False
    working = _working_problem(pool, loss, explorer.squares.curve.values(local.point, pool))
    rivals = rivals_of(replace(explorer, pool=working), local)
    return rivals is not None and not len(rivals)


def comparable(costs: CurveCost, ends: list[CurveDescent]) -> list[CurveDescent]:
    """The finite ends, with their costs on one scale where each has estimated its own."""
    ends = [end for end in ends if end.cost < np.inf]
    if not ends or not costs.loss.needs_scale:
        return ends
    common = min(ends, key=lambda end: end.cost).loss
    return [replace(end, cost=costs.cost(end.point, common)) for end in ends]


def _reweighted(costs: CurveCost, sample: Block, point: Vector) -> Vector:
    """Iteratively reweighted least squares, which is cheap and follows curved valleys well."""
    curve = costs.squares.curve
    loss = costs.loss.at_scale(costs.loss.unit(sample, curve.values(point, sample)))
    for _ in range(REWEIGHTINGS):
        working = _working_problem(sample, loss, curve.values(point, sample))
        moved = costs.squares.on(working).descend(point[None], START_TOLERANCE, 5)[0].points[0]
        if not costs.cost(moved, loss) < costs.cost(point, loss):
            break
        point, loss = moved, costs.loss.at_scale(costs.loss.unit(sample, curve.values(moved, sample)))
    return point


@np.errstate(all="ignore")
def _first_working_problem(block: Block, loss: Loss, inputs: list[Vector]) -> Block:
    """Plain least squares or, given `inputs`, with little weight on rows that are unlike their neighbours."""
    y = block.y
    orders = [np.argsort(column, kind="stable") for column in inputs]
    if not np.array_equal(loss.link_function.linkfun(y), y):
        level = _smoothed(y, orders[0], np.mean) if orders else y
        return _working_problem(block, loss, loss.link_function.linkfun(0.9 * level + 0.1 * y.mean()))
    if not orders:
        return block
    gaps = np.min([np.abs(np.subtract(y, _smoothed(y, order, np.median))) for order in orders], axis=0)
    jitter = min(np.median(np.abs(np.diff(y[order]))) for order in orders)
    return _weighted(block, y, _cauchy(gaps, jitter + 0.02 * np.median(np.abs(y - np.median(y)))) ** 2)


def _smoothed(y: Vector, order: Indices, average: Callable[..., Vector]) -> Vector:
    smooth = np.empty(len(y))
    smooth[order] = average(sliding_window_view(np.pad(y[order], WINDOW // 2, "reflect"), WINDOW), axis=1)
    return smooth


@np.errstate(all="ignore")
def _working_problem(block: Block, loss: Loss, eta: Vector) -> Block:
    """The least-squares problem that has the loss's slopes at `eta`."""
    residuals, unit = block.y - eta, loss.unit(block, eta)
    if not loss.per_row:
        return _weighted(block, block.y, _cauchy(residuals, unit))
    slopes, curvatures = loss.derivatives(block, eta)
    if np.array_equal(loss.link_function.linkinv(eta), eta) and not (slopes * residuals > 0).any():
        # A kink would give the rows on it infinite weight.
        spaced = np.where(residuals < 0, -1, 1) * np.maximum(np.abs(residuals), 0.1 * unit)
        return _weighted(block, block.y, -loss.derivatives(block, block.y - spaced)[0] / spaced)
    curvatures = np.maximum(curvatures, np.maximum(np.abs(slopes) / 10, LEAST_CURVATURE * np.abs(curvatures).max()))
    return _weighted(block, eta - slopes / curvatures, curvatures)


def _cauchy(residuals: Vector, scale: float) -> Vector:
    return np.asarray(1 / (1 + np.square(residuals / (3 * scale))))


def _weighted(block: Block, response: Vector, factors: Vector) -> Block:
    """Rows whose working response is undefined get next to no weight."""
    usable = np.isfinite(response) & np.isfinite(factors) & (factors > 0)
    if not usable.any():
        return block
    weights = block.weighted(np.where(usable, factors / factors[usable].max(), NO_WEIGHT))
    return replace(block, y=np.where(usable, response, block.y), w=weights / weights.mean())
