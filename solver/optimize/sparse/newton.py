"""Least squares and likelihoods on coded rows. Newton's steps are iteratively reweighted least squares.

The cost here is Σ w·loss + ½·Σ penalty·b², with half the squared residual as the squared loss.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...base.arrays import EPSILON, Vector
from ...base.errors import NotConverged
from ...base.run import checkpoint
from ...base.threads import map_in_threads
from ...data.block import Block
from ...data.table import Column
from ...losses.families import BinomialFamily, PoissonFamily
from ...losses.likelihood import Likelihood
from ...losses.loss import Loss
from .separation import PERSISTENT, refuse_recession
from .within import Coded, Within, finite

START = "\0start"  # An entry of `Block.columns`.
MOST_STEPS, MOST_HALVINGS = 100, 40
PATIENCE = 8  # Steps, after which most fits have converged, and the others are examined for separation.
LOCAL = 0.01  # A step whose typical move is below this share of its largest is examined sooner.
SHORT_STEP = 1e-7  # The most that the last step moves any row, in units. It leaves an error of about its square.
NEAR = 1e-2  # Steps longer than this are solved loosely, as the next one mends what they miss.
DEEPEST_FALL = -0.9  # Of a level's mean in one step. At -1 its effect would be infinite.
LOOSE = 1e7  # Times the sparse solve's tolerance.
SAMPLED_ROWS = 1_000  # Their mean is near enough to the response's for sums about it to keep their digits.
ILL_CONDITIONED = 30  # Past this, the normal equations of the dense columns lose digits that refinement restores.
CLOSE_FIT = 1e-3  # Residuals below this share of the response's spread need refinement for their own digits.
UNEQUAL = 1e5  # The ratio of weights past which the normal equations say too little of the lightest rows.
EXACT_FIT = 1e-11  # Residuals below this share of the response's spread are the solve's own error.


@dataclass(frozen=True)
class SparseFit:
    """`within` is under each row's weight times its Fisher information, and `scores` are its weighted slopes.

    `first` is under the starting weights, and tells which columns are redundant. `optimality` is the last step's
    length beside that of the residuals. Huber's `loss` comes back with its delta, and `collapsed` if its scale is 0.
    """

    coefficients: Vector
    eta: Vector
    scores: Vector
    within: Within
    first: Within
    cost: float
    iterations: int
    optimality: float
    loss: Loss | None = None
    collapsed: bool = False


def fit_coded(coded: Coded, loss: Loss, penalty: Vector, constant: Vector | None, exact: bool = False) -> SparseFit:
    """`constant` gives the coefficients that add 1 to every row and cost no penalty, if there are such.

    With `exact`, the last factorisation is one that has an inverse.
    """
    if isinstance(loss, Likelihood):
        loss.check(coded.block)
        start, first = start_of(coded, loss, penalty, constant)
        if _has_unequal_weights(coded.block):
            first.factorisation.require_every_row()
        penalty = penalty.copy()
        penalty[first.redundant] = np.inf
        return replace(descend(coded, loss, penalty, start, exact), first=first)
    return _least_squares(coded, penalty, constant, exact)


def _has_unequal_weights(block: Block) -> bool:
    return block.w is not None and block.w.max() > UNEQUAL * block.w.min()


def _least_squares(coded: Coded, penalty: Vector, constant: Vector | None, exact: bool) -> SparseFit:
    block, ridge = coded.block, finite(penalty)
    anchor = 0.0 if constant is None else float(block.target[:: len(block) // SAMPLED_ROWS + 1].mean())
    pulls = block.weighted(target := block.target - anchor)
    within = Within(coded, block.w, penalty, pulls, exact=exact)
    coefficients, iterations, size = within.step, 1, float(pulls @ target)
    misses = np.subtract(within.moves, target, out=target)  # A fresh array of this length costs as much as a pass.
    squares = float((scores := block.weighted(misses)) @ misses)
    if is_unequal := _has_unequal_weights(block):
        within.factorisation.require_every_row()
    is_ill_conditioned = within.factor is not None and within.factor.sensitivity > ILL_CONDITIONED
    if is_unequal or is_ill_conditioned or squares < CLOSE_FIT**2 * size:
        step, moves = within.solve(-scores, -ridge * coefficients)
        coefficients, misses, iterations = coefficients + step, misses + moves, 2
        squares = float((scores := block.weighted(misses)) @ misses)
    if squares <= EXACT_FIT**2 * size:
        misses[:] = scores[:] = squares = 0.0
    optimality = _optimality(within, scores, ridge * coefficients, squares)
    cost = (squares + float(ridge * coefficients @ coefficients)) / 2
    coefficients = coefficients if constant is None else coefficients + anchor * constant
    return SparseFit(coefficients, block.y + misses, scores, within, within, cost, iterations, optimality)


def _optimality(within: Within, scores: Vector, penalties: Vector, squares: float) -> float:
    """The step that the dense coefficients have left. The sparse solve has checked the levels'."""
    p = within.coded.width
    step = (scores @ within.columns + penalties[:p] - penalties[p:] @ within.coupling) @ within.root
    return math.sqrt(step @ step / squares) if squares else 0.0


class Point(NamedTuple):
    """`value` is the loss's weighted sum, with its derivatives by each row's `eta`."""

    coefficients: Vector
    eta: Vector
    value: float
    slopes: Vector
    curvatures: Vector
    within: Within | None = None  # Of the step that led here.

    def cost(self, ridge: Vector) -> float:
        return self.value + float(ridge * self.coefficients @ self.coefficients) / 2


def point_at(block: Block, loss: Loss, coefficients: Vector, eta: Vector, within: Within | None = None) -> Point:
    slopes, curvatures = np.empty((2, len(eta)))

    def expand(rows: slice) -> float:
        part = block.take(rows)
        with np.errstate(all="ignore"):
            values, slopes[rows], curvatures[rows] = map(part.weighted, loss.expansion(part, eta[rows]))
            return float(values.sum())

    value = sum(map_in_threads(expand, block.runs()))
    return Point(coefficients, eta, value if math.isfinite(value) else math.inf, slopes, curvatures, within)


def starting_at(block: Block, eta: Vector) -> Block:
    """The same rows, with the linear predictors from which to climb."""
    return replace(block, columns={**block.columns, START: Column("number", eta)})


def start_of(coded: Coded, loss: Likelihood, penalty: Vector, constant: Vector | None) -> tuple[Point, Within]:
    """One step from means near the responses, as R's `glm` takes, or as much of it as beats a constant."""
    block, linkfun = coded.block, loss.link_function.linkfun
    offset = np.zeros(len(block)) if block.offset is None else block.offset
    mean = float(block.weighted(block.y).sum()) / block.weight
    with np.errstate(all="ignore"):
        if START in block.columns:
            guess = block.columns[START].values
        elif isinstance(loss.family, BinomialFamily):
            guess = linkfun((block.y + 0.5) / 2)
        else:
            guess = linkfun(np.maximum(block.y, 0.0) + (block.y <= 0) * (0.2 * min(mean or 1.0, 1.0)))
        level = float(linkfun(np.float64(mean))) - float(offset.mean())
    level = level if constant is not None and math.isfinite(level) else 0.0
    flat = point_at(block, loss, np.zeros(coded.size) if constant is None else level * constant, offset + level)
    information, pulls = np.empty((2, len(block)))

    def expand(rows: slice) -> None:
        part = block.take(rows)
        slopes, information[rows] = map(part.weighted, loss.scores(part, guess[rows]))
        pulls[rows] = information[rows] * (guess[rows] - flat.eta[rows]) - slopes

    list(map_in_threads(expand, block.runs()))
    # It takes two columns without a penalty to make one redundant, and only telling that needs every digit.
    within = Within(coded, information, penalty, pulls, slack=LOOSE if np.count_nonzero(penalty == 0) < 2 else 1.0)
    return searched(block, loss, flat, within, halvings=6) or flat, within


def searched(block: Block, loss: Loss, point: Point, within: Within, halvings: int = MOST_HALVINGS) -> Point | None:
    """The first of the step, its half and so on at which the cost is no higher."""
    ridge, noise = within.ridge, 1e3 * EPSILON * (point.value + block.weight)
    for share in 0.5 ** np.arange(halvings):
        there = (
            point.coefficients + share * within.step,
            point.eta + (within.moves if share == 1 else share * within.moves),
        )
        if (trial := point_at(block, loss, *there, within)).cost(ridge) <= point.cost(ridge) + noise < math.inf:
            return trial
        if trial.value < point.value == math.inf:
            return trial
    return None


def step_from(coded: Coded, loss: Loss, penalty: Vector, point: Point, slack: float, exact: bool = False) -> Within:
    """Newton's step or, where some row curves the wrong way, that of Fisher's scoring."""
    weights, ridge = point.curvatures, finite(penalty)
    if isinstance(loss, Likelihood) and not loss.is_canonical and not weights.min() > 0:
        weights = _information(coded.block, loss, point.eta)
    extra = -ridge * point.coefficients if ridge.any() else None
    return Within(coded, weights, penalty, -point.slopes, extra, before=point.within, slack=slack, exact=exact)


def descend(coded: Coded, loss: Likelihood, penalty: Vector, point: Point, exact: bool = False) -> SparseFit:
    block, passed = coded.block, [point.coefficients]
    length = float(np.abs(point.eta - block.columns[START].values).max()) if START in block.columns else math.inf
    for iteration in range(1, MOST_STEPS + 1):
        checkpoint()
        if point.value == math.inf:
            break
        slack, last = LOOSE if length > NEAR else 1.0, exact and length**2 < SHORT_STEP
        within = step_from(coded, loss, penalty, point, slack, last)
        length = max(within.moves.max(), -within.moves.min()) / loss.unit(block, point.eta)
        if length <= SHORT_STEP and slack == 1:
            return _finished(coded, loss, point, within, iteration, exact, is_current=last == exact)
        if length > PERSISTENT and iteration % 2 == 0 and iteration > 2:
            is_local = np.abs(within.moves).mean() < LOCAL * length
            if is_local or iteration >= PATIENCE:
                travelled = point.coefficients + within.step - passed[iteration * 3 // 4]
                refuse_recession(coded, loss, penalty, travelled, point.eta)
        passed.append(point.coefficients)
        if isinstance(loss.family, PoissonFamily) and loss.is_canonical and length > NEAR:
            _scale_proportionally(within)
        if (trial := searched(block, loss, point, within)) is None:
            break
        point = trial
    raise NotConverged(
        f"The fit did not settle under the {loss.link} link. Some levels' means may lie at the edge of their range. "
        f'Merge rare levels, or use the link "{loss.family.canonical or "log"}".'
    )


def _scale_proportionally(within: Within) -> None:
    """Under Poisson's log link, a level whose Newton step is m has its exact minimum at log(1 + m).

    That is the step of iterative proportional fitting (Deming and Stephan 1940). The largest block's levels have
    the fewest rows and start furthest off, so giving it to them saves a third of the steps. It stays downhill.
    """
    design, p = within.coded.design, within.coded.width
    if design.largest.values is None:
        own, extra = slice(design.largest.levels), np.zeros(design.size)
        steps = np.maximum(within.lone_steps[own] * (within.penalty[p:][own] == 0), DEEPEST_FALL)
        extra[own] = np.log1p(steps) - steps
        within.step[p:] += extra
        within.moves = design.residuals(within.moves, -extra)


def _information(block: Block, loss: Likelihood, eta: Vector) -> Vector:
    with np.errstate(all="ignore"):
        return block.weighted(loss.scores(block, eta)[1])


def _finished(
    coded: Coded, loss: Likelihood, point: Point, within: Within, iterations: int, exact: bool, is_current: bool
) -> SparseFit:
    """The last step is taken on the quadratic model, which is exact to rounding over so short a way."""
    eta, scores = point.eta + within.moves, point.slopes + point.curvatures * within.moves
    coefficients, ridge = point.coefficients + within.step, within.ridge
    gain = float(within.weighted(within.moves) @ within.moves)
    if not (loss.is_canonical and is_current):
        information = _information(coded.block, loss, eta)
        within = Within(coded, information, within.penalty, np.zeros(len(eta)), before=within, exact=exact)
    optimality = math.sqrt(gain / (2 * point.value)) if point.value > 0 else 0.0
    return SparseFit(coefficients, eta, scores, within, within, point.cost(ridge), iterations + 1, optimality)
