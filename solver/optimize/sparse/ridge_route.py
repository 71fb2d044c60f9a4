"""Ridge on large categories, under the squared loss or a likelihood: the route that chooses λ and fits at it."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.errors import NotConverged
from ...base.run import checkpoint
from ...losses.likelihood import Likelihood
from ...losses.squared import Squared
from ..solution import Solution
from .arrangement import Arrangement
from .degrees import hat_trace
from .newton import MOST_STEPS, SparseFit, point_at, searched, starting_at, step_from
from .route import CodedRoute
from .sums import Sums
from .within import Coded

PATH_STEP = 3e-3  # A step this short ends a fit on the path. It is still taken, and leaves an error of its square.
PATH_SLACK = 1e5  # Times the sparse solve's tolerance: the held-out losses need no more digits.
REMEMBERED, LONGEST_GAP = 4, 0.5  # The points from which a path is continued, and their spacing in log λ.


class RidgeRoute(CodedRoute):
    def _penalty(self, arrangement: Arrangement) -> Vector:
        """Per unit of strength, for the loss as it stands. It is infinite where a coefficient is held at 0."""
        regulariser = self._regulariser_on(arrangement)
        unit = np.where(regulariser.movable, 2 * arrangement.coded.block.weight * regulariser.l2, np.inf)
        return arrangement.from_design(unit, np.inf)

    @cached_property
    def _at_rest(self) -> SparseFit:
        held = self.regulariser.penalised | ~self.regulariser.movable
        return self._fit(self._all, self._all.from_design(np.where(held, np.inf, 0.0), np.inf))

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

    def solution(self, strength: float, start: Vector | None) -> Solution:
        whole = self._all
        penalty = strength * self._penalty(whole) / (1 + isinstance(self._loss, Squared))
        if start is not None:
            block = whole.coded.block
            whole = replace(whole, coded=replace(whole.coded, block=starting_at(block, block.linear(start))))
        found = self._fit(whole, penalty)
        is_fisher = isinstance(self._loss, Likelihood) and not self._loss.is_canonical
        degrees = hat_trace(self._curved(found, found.within.penalty) if is_fisher else found.within)
        return replace(self._finish(whole, found, degrees.value), root=None, warnings=degrees.warnings)


def _continued(path: Matrix, logs: Vector) -> Vector:
    """The polynomial through the path's last few points, at the last of the `logs` of the strengths.

    One Newton step from there is mostly enough. Unless the strengths fall in short, even steps it is the last point.
    """
    known, gaps = logs[:-1][-REMEMBERED:] - logs[-1], -np.diff(logs[-REMEMBERED - 1 :])
    if not gaps.max() < min(LONGEST_GAP, 2 * gaps.min()):
        return np.asarray(path[-1])
    return np.asarray(np.linalg.solve(np.vander(known / gaps[-1]), path[-REMEMBERED:])[-1])
