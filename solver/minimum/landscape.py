"""A written function as the global search explores it."""

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..optimize.nonlinear.draws import Probes, Space
from ..optimize.nonlinear.global_search import Candidates
from .function import WrittenFunction

BATCHES = 4


class FunctionLandscape:
    """`hints` are the starting values that the caller gave, and NaN for the others."""

    def __init__(self, objective: WrittenFunction, hints: Vector, rng: np.random.Generator) -> None:
        self.objective, self.hints, self.rng = objective, hints, rng
        self.space = Space(objective.graph, objective.root, objective.variables, objective.lower, objective.upper)
        self.groups = [np.ones(len(hints), bool)]

    def draw(self, count: int) -> Matrix:
        """Points that the expression's constants suggest, points of every size, and points all over the bounds."""
        rng, objective = self.rng, self.objective
        blank = np.zeros((count // (3 * BATCHES), len(self.hints)))
        suggested = np.concatenate([self.space.draw(blank, self.groups[0], Probes({}), rng) for _ in range(BATCHES)])
        centres = np.where(np.isnan(self.hints) | (rng.random((len(suggested), 1)) < 0.5), 0.0, self.hints)
        scattered = centres + self._offsets(len(suggested))
        positive = rng.random(len(suggested)) < 0.2  # Roots and logarithms may need every variable so.
        scattered[positive] = np.abs(scattered[positive])
        share = rng.random(suggested.shape)
        within = objective.lower * (1 - share) + objective.upper * share
        within = np.where(np.isfinite(within), within, suggested + self._offsets(len(suggested)))
        return self._folded(np.concatenate([suggested, scattered, within]))

    def redraw(self, count: int, point: Vector, group: Mask) -> Matrix:
        """Hops of every length, in some variables or all, and the end of a scan along each variable in turn."""
        rng, fresh = self.rng, self.draw(count)
        reach = np.abs(fresh - point) * 10 ** rng.uniform(-3, 0, (len(fresh), 1))
        hops = np.where(
            rng.random((len(fresh), 1)) < 0.5, reach * rng.standard_normal(fresh.shape), self._offsets(len(fresh))
        )
        chosen = rng.random(fresh.shape) < rng.random((len(fresh), 1))
        chosen[np.arange(len(fresh)), rng.integers(len(point), size=len(fresh))] = True
        scanned, stride = point, 1 + len(point) // 16
        for place in rng.permutation(len(point)).tolist():
            values = np.concatenate(
                [scanned[place : place + 1], fresh[::stride, place], scanned[place] + hops[::stride, place]]
            )
            line = self.objective.along(scanned, place, values)
            scanned = line[self.objective.values(line).argmin()]
        return np.vstack([scanned, self._folded(point + hops * chosen)])

    def exchanges(self, point: Vector) -> Matrix:
        return np.zeros((0, len(point)))

    def screen(self, points: Matrix) -> tuple[Matrix, Vector]:
        return points, self.objective.rated(points).costs

    def descend(self, points: Matrix) -> Candidates:
        """Nearest the hints, or zero, first, as the first of equal minima is the one that stays."""
        ends = self.objective.descend(points, 100 + 10 * len(self.hints))
        return self.objective.rated(
            ends[np.argsort(np.abs(ends - np.nan_to_num(self.hints)).sum(axis=1), kind="stable")]
        )

    def is_in_doubt(self, point: Vector) -> bool:
        return len(point) <= 20

    def _offsets(self, count: int) -> Matrix:
        """Mostly of moderate and like sizes, and sometimes each of any size."""
        rng, shape = self.rng, (count, len(self.hints))
        powers = np.where(rng.random((count, 1)) < 0.8, rng.normal(0.5, 1.2, (count, 1)), rng.uniform(-12, 12, shape))
        return np.asarray(10**powers * rng.standard_normal(shape))

    def _folded(self, points: Matrix) -> Matrix:
        """Points outside the bounds are mirrored into them, or else put on them."""
        return self.objective.clipped(2 * self.objective.clipped(points) - points)
