"""The search for a curve's best parameters, on ever larger samples of the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from solver.arrays import Matrix, Vector
from solver.block import Block, join_blocks
from solver.curves.labelling import relabelled
from solver.curves.landscape import CurveLandscape
from solver.curves.squares import Squares
from solver.methods.global_search import Candidates, Effort, search
from solver.rows import Rows

POOL_ROWS = 8_000
SAMPLE_ROWS = (250, 2_000)

QUICK = Effort(draws=200, descents=6, patience=1, patience_in_doubt=1, most_rounds=1)
THOROUGH = Effort(draws=1_200, descents=24, patience=2, patience_in_doubt=5, most_rounds=24)
SECOND_LOOK = Effort(draws=450, descents=8, patience=1, patience_in_doubt=3, most_rounds=10)


def pool_of(rows: Rows, seed: int) -> Block:
    """All the rows, or about `POOL_ROWS` of them at random."""
    share = POOL_ROWS / rows.count
    return rows.whole() if share > 0.8 else join_blocks(rows.collect(partial(_thinned, share, seed)))


def _thinned(share: float, seed: int, block: Block) -> Block:
    rng = np.random.default_rng([seed, block.index[0]])
    count = int(share * len(block) + rng.random())
    return block.take(((np.arange(count) + rng.random(count)) * len(block) / max(count, 1)).astype(int))


@dataclass(frozen=True)
class Explorer:
    """`hints` are the starting values that the caller gave, and NaN for the others."""

    squares: Squares
    pool: Block
    hints: Vector
    rng: np.random.Generator

    def landscape(self, size: int) -> CurveLandscape:
        """On about `size` rows of the pool, spread evenly along the first input."""
        pool, inputs = self.pool, self.squares.curve.inputs
        size = max(size, 8 * len(self.hints))
        sample = pool
        if len(pool) > 1.5 * size:
            order = np.argsort(pool.value_of(inputs[0]) if inputs else pool.y, kind="stable")
            sample = pool.take(order[((np.arange(size) + self.rng.random(size)) * len(pool) / size).astype(int)])
        return CurveLandscape(self.squares, sample, pool, len(pool) / self.squares.rows.count, self.hints, self.rng)

    def labelled(self, point: Vector) -> Vector:
        return relabelled(self.squares, self.landscape(SAMPLE_ROWS[0]).sample, point, self.hints)

    def confirms(self, point: Vector) -> bool:
        """Whether a local optimum looks right, and a quick search finds nothing lower."""
        landscape = self.landscape(SAMPLE_ROWS[0])
        if landscape.leaves_room(point):
            return False
        landscape.most_steps = 8
        found = search(landscape, QUICK, self.rng, _nothing(len(point)))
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
