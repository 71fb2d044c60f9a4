"""The search for a curve's best parameters, on ever larger samples of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solver.arrays import Indices, Matrix, Vector
from solver.block import Block
from solver.curves.labelling import relabelled
from solver.curves.landscape import CurveLandscape
from solver.curves.samples import spread_sample
from solver.curves.squares import FEW_ROWS, Squares
from solver.methods.nonlinear.global_search import Candidates, Effort, search

SAMPLE_ROWS = (250, 2_000)

QUICK = Effort(draws=1_200, descents=24, patience=1, patience_in_doubt=1, most_rounds=1)
GLANCE = Effort(draws=150, descents=5, patience=1, patience_in_doubt=1, most_rounds=1)
THOROUGH = Effort(draws=1_200, descents=24, patience=2, patience_in_doubt=5, most_rounds=24)
SECOND_LOOK = Effort(draws=450, descents=8, patience=1, patience_in_doubt=3, most_rounds=10)


@dataclass(frozen=True)
class Explorer:
    """`hints` are the starting values that the caller gave, and NaN for the others."""

    squares: Squares
    pool: Block
    hints: Vector
    rng: np.random.Generator

    def landscape(self, size: int) -> CurveLandscape:
        """On about `size` rows of the pool, spread evenly along the first input."""
        sample = spread_sample(self.pool, self._order, max(size, 8 * len(self.hints)), self.rng)
        sampled = len(self.pool) / self.squares.rows.count
        return CurveLandscape(self.squares, sample, self.pool, sampled, self.hints, self.rng)

    @cached_property
    def _order(self) -> Indices:
        inputs = self.squares.curve.inputs
        return np.argsort(self.pool.value_of(inputs[0]) if inputs else self.pool.y)

    def head_start(self, start: Vector) -> Vector:
        """For tall data, the pool's optimum from `start`, if the pool is enough to show that it is better."""
        if len(self.pool) == self.squares.rows.count:
            return start
        squares = self.squares.on(self.pool)
        found, before = squares.descend(start[None], 1e-3, 30)[0], squares.project(start[None])[1]
        beyond_chance = found.squares[0] * (1 + 10 * len(start) / len(self.pool)) < before[0]
        return found.points[0] if beyond_chance else start

    def labelled(self, point: Vector) -> Vector:
        return relabelled(self.squares, self.landscape(SAMPLE_ROWS[0]).sample, point, self.hints)

    def confirms(self, point: Vector) -> bool:
        """Whether a local optimum looks right, and a quick search finds nothing lower."""
        landscape = self.landscape(SAMPLE_ROWS[0])
        if landscape.leaves_room(point):
            return False
        # Few rows can hide a wrong valley from the test above, but they also make a longer search cheap.
        tall = self.squares.rows.count > FEW_ROWS
        landscape.most_steps = 6 if tall else 20
        found = search(landscape, GLANCE if tall else QUICK, self.rng, _nothing(len(point)))
        if not len(found.costs) or found.costs[0] >= landscape.screen(point[None])[1][0] * (1 - 1e-4):
            return True
        own = landscape.descend(point[None])
        return bool(found.costs[0] >= own.costs[0] * (1 - 1e-4) - own.blur[0])

    def finalists(self, known: Matrix, effort: Effort = THOROUGH) -> Candidates:
        """The best local minima on the pool, lowest first. The `known` points compete too."""
        landscape = self.landscape(SAMPLE_ROWS[0])
        elite = search(landscape, effort, self.rng, landscape.descend(known))
        if len(landscape.sample) < len(self.pool):
            landscape = self.landscape(SAMPLE_ROWS[1])
            elite = landscape.descend(np.concatenate([known, elite.points])).distinct()
            if not len(elite.costs) or landscape.leaves_room(elite.points[0]):
                elite = search(landscape, SECOND_LOOK, self.rng, elite)
        contenders = elite.points[elite.costs <= 3 * elite.costs.min(initial=np.inf)]
        landscape = self.landscape(len(self.pool))
        landscape.most_steps = 40
        return landscape.descend(contenders).distinct()


def _nothing(width: int) -> Candidates:
    return Candidates(np.zeros((0, width)), np.zeros(0), np.zeros(0))
