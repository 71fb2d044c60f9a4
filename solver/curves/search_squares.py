"""The search for a curve's least-squares optima, on ever larger samples of the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solver.arrays import Indices, Matrix, Vector
from solver.block import Block
from solver.curves.descend_squares import finish
from solver.curves.landscape import CurveLandscape
from solver.curves.optimum import CLEARLY, Optimum
from solver.curves.rivals import rivals_of
from solver.curves.samples import averaged, spread_sample
from solver.curves.squares import FEW_ROWS, Squares, candidates_of
from solver.methods.nonlinear.global_search import Candidates, Effort, search
from solver.run import report_progress

SAMPLE_ROWS = (250, 2_000)
CELLS = (350, 2_500)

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

    def rivals(self, end: Optimum | None) -> Matrix | None:
        """The points that a quick look sets against an optimum, or None if it is in too much doubt for that."""
        if end is None or not (end.converged and end.is_isolated):
            return None
        landscape = self.landscape(SAMPLE_ROWS[0])
        return None if landscape.leaves_room(end.point) else rivals_of(end.point, landscape, self.squares.rows.count)

    def confirms(self, end: Optimum | None) -> bool:
        """Whether an optimum looks right, and no rival proves lower on more rows."""
        if end is None or (rivals := self.rivals(end)) is None:
            return False
        if not len(rivals):
            return True
        found = self.landscape(SAMPLE_ROWS[self.squares.rows.count <= FEW_ROWS]).descend(np.vstack([end.point, rivals]))
        return bool(found.costs.min() >= found.costs[0] * (1 - CLEARLY) - found.blur[0])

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


def rival_optima(explorer: Explorer, local: Optimum | None) -> list[Optimum]:
    """The optima on all rows that the search leads to, until no other could be lower. `local` is the start's."""
    squares, count = explorer.squares, explorer.squares.rows.count
    if not squares.curve.nonlinear.any():
        return [finish(squares, np.zeros(len(explorer.hints)))]
    if explorer.confirms(local):
        return []
    known = np.reshape([] if local is None or local.cost == np.inf else local.point, (-1, len(explorer.hints)))
    finalists = explorer.finalists(known)
    report_progress("refining", 0.7)
    if count > 1.5 * SAMPLE_ROWS[1] and len(finalists.costs):
        points = np.concatenate([finalists.points, *_from_averages(explorer, finalists.points)])
        finalists = candidates_of(squares.descend(points, 1e-4, 5)[0]).distinct()
    optima, to_beat = [], np.inf
    for point, cost in zip(finalists.points, finalists.costs, strict=True):
        if cost > to_beat:
            break
        optima.append(finish(squares, point))
        if optima[-1].converged and optima[-1].is_isolated:
            to_beat = min(to_beat, cost * (1 + min(1e-3, 1 / count)))
        elif optima[-1].converged:
            to_beat = min(to_beat, cost * (1 + 10 / count))
    return optima


def _from_averages(explorer: Explorer, known: Matrix) -> list[Matrix]:
    """More candidates, if the best of those `known` leaves room for doubt."""
    inputs = explorer.squares.curve.inputs
    if not inputs or not explorer.landscape(len(explorer.pool)).leaves_room(known[0]):
        return []
    grids = (averaged(explorer.squares.rows, explorer.pool, inputs, cells) for cells in CELLS)
    return [replace(explorer, pool=grid).finalists(known, SECOND_LOOK).points[:2] for grid in grids]
