"""Ridge on large categories, under the squared loss or a likelihood: the route that chooses λ and fits at it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.errors import NotConverged
from ...base.run import checkpoint
from ...data.block import Block
from ...data.folds import Folds
from ...linalg.moments import Moments
from ...linalg.sparse.factorisation import ALIASED
from ...losses.loss import Loss
from ...losses.squared import Squared
from ..penalties.grid import NullFit
from ..penalties.plan import Plan
from ..regulariser import Regulariser
from ..solution import Solution
from .arrangement import Arrangement
from .degrees import hat_trace
from .newton import MOST_STEPS, SparseFit, point_at, searched, starting_at, step_from
from .sums import Sums
from .within import Coded

PATH_STEP = 3e-3  # A step this short ends a fit on the path. It is still taken, and leaves an error of its square.
PATH_SLACK = 1e5  # Times the sparse solve's tolerance: the held-out losses need no more digits.
REMEMBERED, LONGEST_GAP = 4, 0.5  # The points from which a path is continued, and their spacing in log λ.

# The checked fit under a penalty in the coefficients' order.
Fitter = Callable[[Arrangement, Vector], SparseFit]


def moments_in(arrangement: Arrangement) -> Moments:
    """Of the design's columns and then the target, as `Plan` reads them."""
    block, p = arrangement.coded.block, arrangement.coded.width
    w, weight = block.weighted(np.ones(len(block))), block.weight
    dense = [Moments.of(values, w) for values in (*block.dense.T, block.target)]
    means = arrangement.sums / weight
    about_zero = np.append(np.zeros(p), arrangement.coded.design.gram(block.w).diagonal)
    squares = about_zero - arrangement.sums * means
    squares[squares < ALIASED * about_zero] = 0.0  # The column is constant but for the rounding of its sums.
    means[:p], squares[:p] = [each.means for each in dense[:p]], [each.squares for each in dense[:p]]
    means, squares = (
        np.append(arrangement.to_design(a), b) for a, b in ((means, dense[p].means), (squares, dense[p].squares))
    )
    return Moments(weight, means, np.zeros(len(means)), squares)


class RidgeRoute:
    """`arrange` lays out any block of the rows, and `finish` makes a solution of the fit to all of them."""

    def __init__(
        self,
        whole: Block,
        arrange: Callable[[Block], Arrangement],
        plan: Plan,
        folds: Folds | None,
        loss: Loss,
        fit: Fitter,
        finish: Callable[[Arrangement, SparseFit, float], Solution],
    ) -> None:
        self._arrange, self._plan, self._loss, self._fit, self._finish = arrange, plan, loss, fit, finish
        self._all, self._folds = arrange(whole), folds
        self.moments = moments_in(self._all)
        self.regulariser = plan.regulariser(self.moments)
        self._fold_of = np.zeros(len(whole), int) if folds is None else folds.of(whole)
        self.weights = np.bincount(self._fold_of, whole.w).astype(float)[: 1 if folds is None else len(folds)]

    def _regulariser_on(self, own: Arrangement) -> Regulariser:
        return self.regulariser if own is self._all else self._plan.regulariser(moments_in(own))

    def _penalty(self, arrangement: Arrangement) -> Vector:
        """Per unit of strength, for the loss as it stands. It is infinite where a coefficient is held at 0."""
        regulariser = self._regulariser_on(arrangement)
        unit = np.where(regulariser.movable, 2 * arrangement.coded.block.weight * regulariser.l2, np.inf)
        return arrangement.from_design(unit, np.inf)

    def _training(self, fold: int | None) -> Arrangement:
        if fold is None or self._folds is None:
            return self._all
        return self._arrange(self._all.coded.block.take(self._folds.trains(fold, self._fold_of)))

    @cached_property
    def _at_rest(self) -> SparseFit:
        held = self.regulariser.penalised | ~self.regulariser.movable
        return self._fit(self._all, self._all.from_design(np.where(held, np.inf, 0.0), np.inf))

    @cached_property
    def null(self) -> NullFit:
        whole, block, found = self._all, self._all.coded.block, self._at_rest
        is_squared = isinstance(self._loss, Squared)
        gradient = whole.to_design(whole.coded.transposed_times(found.scores)) * (1 + is_squared) / block.weight
        sizes = self._plan.sizes(self.moments)
        scale = float(sizes[-1]) if is_squared else self._loss.unit(block, found.eta)
        return NullFit(self.regulariser, whole.to_design(found.coefficients), gradient, sizes[:-1], scale)

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        own, loss = self._training(fold), self._loss
        coded, unit = own.coded, self._penalty(own)
        found = Sums(coded, own.constant).ridge_path(unit / 2, strengths) if isinstance(loss, Squared) else None
        if found is not None:
            return own.to_design(found.T).T
        first = own.from_design(self.null.coefficients if start is None else start) * np.isfinite(unit)
        path = np.empty((len(strengths), len(unit)))
        for k, strength in enumerate(strengths):
            starts = [_continued(path[:k], np.log(strengths[: k + 1])), path[k - 1]] if k else [first]
            path[k] = self._minimum(coded, strength * unit, starts)
        return own.to_design(path.T).T

    def _minimum(self, coded: Coded, penalty: Vector, starts: list[Vector]) -> Vector:
        """By Newton's method, from the first of the `starts` at which the loss is finite."""
        for start in starts:
            if (point := point_at(coded.block, self._loss, start, coded.eta(start))).value < math.inf:
                break
        for _ in range(MOST_STEPS):
            checkpoint()
            within = step_from(coded, self._loss, penalty, point, PATH_SLACK)
            if isinstance(self._loss, Squared) or np.abs(within.moves).max() < PATH_STEP * self.null.scale:
                return np.asarray(point.coefficients + within.step)
            point = searched(coded.block, self._loss, point, within) or point
        raise NotConverged("A fit on the path did not settle. Give larger values of lambda.", field="penalty")

    def errors(self, fold: int, path: Matrix) -> Vector:
        block = self._all.coded.block.take(self._fold_of == fold)
        if isinstance(self._loss, Squared):
            own = self._arrange(block)
            errors = Sums(own.coded, own.constant).squared_errors(np.array(list(map(own.from_design, path))))
            if errors is not None:
                return errors / block.weight
        loss = self._at_rest.loss or self._loss  # With one delta for Huber's, so that all strengths are scored alike.
        with np.errstate(all="ignore"):
            return np.array([loss.cost_in(block, block.linear(coefficients)) for coefficients in path])

    def solution(self, strength: float, start: Vector | None) -> Solution:
        whole = self._all
        penalty = strength * self._penalty(whole) / (1 + isinstance(self._loss, Squared))
        if start is not None:
            block = whole.coded.block
            whole = replace(whole, coded=replace(whole.coded, block=starting_at(block, block.linear(start))))
        found = self._fit(whole, penalty)
        degrees = hat_trace(found.within)
        return replace(self._finish(whole, found, degrees.value), root=None, warnings=degrees.warnings)


def _continued(path: Matrix, logs: Vector) -> Vector:
    """The polynomial through the path's last few points, at the last of the `logs` of the strengths.

    One Newton step from there is mostly enough. Unless the strengths fall in short, even steps it is the last point.
    """
    known, gaps = logs[:-1][-REMEMBERED:] - logs[-1], -np.diff(logs[-REMEMBERED - 1 :])
    if not gaps.max() < min(LONGEST_GAP, 2 * gaps.min()):
        return np.asarray(path[-1])
    return np.asarray(np.linalg.solve(np.vander(known / gaps[-1]), path[-REMEMBERED:])[-1])
