"""Whether a cost has no minimum because it falls for ever along some direction.

For the logistic loss that is separation, complete or quasi-complete (Albert and Anderson, 1984). Large
coefficients prove nothing, so it is decided by a linear programme (Konis, 2007, "Linear programming
algorithms for detecting separated data in binary logistic regression models"), whose rows are added as
they are found to matter.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...base.arrays import TINY, Indices, Matrix, Vector
from ...base.errors import NotConverged, RegressdError, listing
from ...base.run import checkpoint
from ...data.block import Block
from ...data.rows import Rows
from ...losses.loss import Loss
from ..regulariser import Regulariser
from .objective import Objective

STILL = 1e-9  # A move this small beside the row's own size is rounding.
MOST_ROUNDS = 200
BLOCK_NUMBERS = 2**20  # Of the rows that one block adds to the programme in a round.
SAME_LOSS = 1e-9  # The share by which rounding may change a loss that has levelled off.
DISTANCES = (2.0, 1e2, 1e5, 1e9)  # Along a ray, in steps.
FAR = 1e15  # A linear predictor at which any loss that levels off has done so.
MAGNIFIED = 1e3  # The linear programme would drop entries below its own tolerance.
MOVES, MOST_TRIED = 1e-8, 12  # A term with less of a share in a direction is in it by rounding.
LEAST_GAIN = 1e-6  # The linear programme's own tolerance can gain less than this.


def falls_along(objective: Objective, point: Vector, direction: Vector, noise: float) -> bool:
    """Whether the cost falls all the way along a ray, without coming to a floor."""
    costs = [objective.cost(point)]
    for distance in DISTANCES:
        there = point + distance * direction
        if np.abs((objective.regulariser.clipped(there) - there) / distance).max() > STILL * np.abs(direction).max():
            return False
        costs.append(objective.cost(objective.regulariser.clipped(there)))
        if costs[-1] == -math.inf:
            return True
        if not costs[-1] <= min(costs) + noise:
            return False
    return costs[-1] < costs[2] - noise - SAME_LOSS * abs(costs[2]) or (
        objective.shape.saturating and costs[-1] < costs[0] - noise
    )


def _sides(loss: Loss, point: Vector, block: Block) -> tuple[Vector, Vector]:
    """1 in each row that can go up for ever at no cost, and likewise down; otherwise 0."""
    eta = block.linear(point)
    far = FAR * np.maximum(np.abs(block.y), 1.0)
    here, up, down = loss.value(block, np.array([eta, far, -far]))
    ceiling = here + SAME_LOSS * np.abs(here)
    return 1.0 * (up <= ceiling), 1.0 * (down <= ceiling)


def _row_sizes(block: Block, scales: Vector) -> Vector:
    if block.indicators is None:
        return np.asarray(np.abs(block.dense / scales).max(axis=1, initial=TINY))
    starts, places, values = block.compressed()
    return np.maximum(np.maximum.reduceat(np.abs(np.append(values / scales[places], 0.0)), starts[:-1]), TINY)


def _free_moves(loss: Loss, point: Vector, scales: Vector, block: Block) -> Vector:
    up, down = _sides(loss, point, block)
    return block.transposed_times(np.where(up != down, (up - down) / _row_sizes(block, scales), 0.0))


def _violated_rows(loss: Loss, point: Vector, scales: Vector, direction: Vector, block: Block) -> Matrix:
    """The rows that `direction` moves furthest the wrong way, each signed so that its move is positive."""
    (up, down), moves = _sides(loss, point, block), block.times(direction) / _row_sizes(block, scales)
    chosen = furthest(np.maximum(moves * (1 - up), -moves * (1 - down)), len(direction))
    return block.take(chosen).x * np.sign(moves[chosen, None])


def furthest(rises: Vector, width: int, numbers: float = BLOCK_NUMBERS) -> Indices:
    """The places of `rises` that are more than rounding: enough for a round of the programme, within some `numbers`.

    They are the largest, and others from all through the rest. The largest alone may lie in a few levels of many.
    """
    places, most = np.flatnonzero(rises > STILL), int(min(50 + 4 * width, 50 + numbers / width))
    places = places[np.argsort(-rises[places], kind="stable")]
    ranks = np.append(np.arange(most // 4), np.linspace(most // 4, len(places) - 1, most - most // 4).astype(int))
    return places if len(places) <= most else places[ranks]


def _worst(direction: Vector, scales: Vector, *parts: Matrix) -> Matrix:
    """Distinct rows that rise, each with a largest entry of 1 once it is divided by `scales`."""
    rows = np.vstack(parts)
    rows /= np.abs(rows / scales).max(axis=1, keepdims=True, initial=TINY)
    distinct = np.unique(rows @ (np.random.default_rng(0).random(len(scales)) / scales), return_index=True)[1]
    return np.asarray(rows[distinct[furthest((rows @ direction)[distinct], len(direction), math.inf)]])


def separating_direction(
    rows: Rows, loss: Loss, limits: Regulariser, scales: Vector, sample: Block, point: Vector, among: Indices | None
) -> Vector | None:
    """A direction in which no row's loss rises and some row's falls. It moves only the coefficients `among`."""
    # Medians, as one wild value must not make all the others in its column look like zero.
    sizes = np.zeros(len(scales))
    sizes[sample.dense_places] = np.ma.median(np.ma.masked_equal(np.abs(sample.dense), 0.0), axis=0).filled(0.0)
    scales = np.where(sizes > 0, sizes, scales) if limits.basis is None else scales

    def objections(direction: Vector) -> Matrix:
        return rows.reduce(partial(_violated_rows, loss, point, scales, direction), partial(_worst, direction, scales))

    return feasible_direction(rows.reduce(partial(_free_moves, loss, point, scales)), objections, limits, scales, among)


def feasible_direction(
    gain: Vector, objections: Callable[[Vector], Matrix], limits: Regulariser, scales: Vector, among: Indices | None
) -> Vector | None:
    """A direction with some `gain` and no `objections`: rows that it would move up, though they must not rise."""
    from scipy import sparse
    from scipy.optimize import linprog

    if not gain.any():
        return None
    held = limits.penalised | (among is not None and ~np.isin(np.arange(len(gain)), among))
    no_rise, no_fall = held | (limits.upper < np.inf), held | (limits.lower > -np.inf)
    box, walls = np.column_stack([no_fall - 1.0, 1.0 - no_rise]), np.zeros((0, len(gain)))
    if limits.basis is not None:
        axes = limits.basis / np.abs(limits.basis).max(axis=1, keepdims=True)
        box, walls = np.array([-1.0, 1.0]), np.vstack([axes[no_rise], -axes[no_fall]])
    options = {"primal_feasibility_tolerance": STILL / 10, "dual_feasibility_tolerance": STILL / 10}
    for _ in range(MOST_ROUNDS):
        checkpoint()
        solve = partial(linprog, -gain / scales, A_ub=MAGNIFIED * walls, b_ub=np.zeros(walls.shape[0]), bounds=box)
        # Far rows can defeat the tight tolerances. Its own are safe too, as every direction is checked on the rows.
        if (found := solve(options=options)).x is None and (found := solve()).x is None:
            break
        if -found.fun < LEAST_GAIN:
            return None
        if not len(wrong := _worst(direction := np.asarray(found.x / scales), scales, objections(direction))):
            return direction
        walls = sparse.vstack([sparse.csr_array(part) for part in (walls, wrong / scales)])
    if among is not None:  # It only narrows down the terms of a separation that is already proven.
        return None
    raise NotConverged(
        "The cost is nearly flat in some direction, and the search could not tell whether the terms separate the "
        "outcomes, which would make their estimates infinite. Merge rare levels, or add a ridge penalty.",
        last_iterate={},
    )


def no_minimum(
    loss: Loss, sizes: Vector, recedes: Callable[[list[int]], bool] | None, names: Sequence[str], intercept: bool
) -> RegressdError:
    """The error, naming as few terms as are enough to cause it. `sizes` are their shares of the direction.

    Where that can be decided, `recedes` says whether some terms alone have such a direction.
    """
    ranked = np.argsort(-sizes, kind="stable")[: max(int((sizes > MOVES * sizes.max()).sum()), 1)].tolist()
    terms, constant = [j for j in ranked if j or not intercept] or ranked, [0] * intercept
    if recedes and intercept and recedes(constant):
        terms = constant
    if recedes and len(terms) > 1:
        terms = [j for j in terms[:MOST_TRIED] if recedes([j, *constant])] or terms
        if not recedes(terms[:1] + constant):
            for j in terms[: -MOST_TRIED - 1 : -1]:
                terms = rest if (rest := [k for k in terms if k != j]) and recedes(rest + constant) else terms
    culprits = [names[j] for j in sorted(terms)]
    error = loss.no_minimum(listing(culprits))
    error.facts |= {"field": "loss", "terms": culprits}
    return error
