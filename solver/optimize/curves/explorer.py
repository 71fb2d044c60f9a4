"""The global search on ever larger samples of the rows, and the small tables that stand in for tall data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...data.block import Block, join_blocks
from ...data.rows import Rows
from ...data.sampling import including, including_heavy
from ...expression.nodes import Name
from ..nonlinear.global_search import Candidates, SearchEffort, search
from .landscape import CurveLandscape
from .optimum import SIGNIFICANT_F
from .squares import Squares

POOL_ROWS = 8_000
SMALL_SAMPLE, LARGE_SAMPLE = 250, 2_000  # Rows.

THOROUGH = SearchEffort(draws=1_200, descents=24, patience=2, patience_in_doubt=5, most_rounds=24)
SECOND_LOOK = SearchEffort(draws=450, descents=8, patience=1, patience_in_doubt=3, most_rounds=10)
CONTENDING = 3.0  # A minimum within this factor of the lowest on a sample may be the lowest on all rows.


@dataclass(frozen=True)
class Explorer:
    """`pool` stands in for the rows of `squares`. `hints` are the starting values given, and NaN for the others."""

    squares: Squares
    pool: Block
    hints: Vector
    rng: np.random.Generator

    @classmethod
    def of(cls, squares: Squares, hints: Vector, seed: int) -> "Explorer":
        """The pool is all the rows, or about `POOL_ROWS` of them at random.

        The extreme and the heaviest rows are in every sample, as one of them can rule out a curve that suits the rest.
        """
        rows, extremes = squares.rows, partial(_extreme_rows, squares.curve.inputs)
        if (share := POOL_ROWS / rows.count) > 0.8:
            pool = rows.whole()
        else:
            parts = rows.collect(lambda block: (_thinned(share, seed, block), extremes(block)))
            sample, outermost = map(join_blocks, zip(*parts, strict=True))
            pool = including(including_heavy(sample, rows), extremes(outermost), rows.count)
        return cls(squares, pool, hints, np.random.default_rng(seed))

    def landscape(self, size: int, most_steps: int = 25) -> CurveLandscape:
        """On about `size` rows of the pool, spread evenly along the first input."""
        sample, size = self.pool, max(size, 8 * len(self.hints))
        if len(sample) > 1.5 * size:
            # The steps are uneven, so that a wave has no aliases.
            sample = sample.take(self._order[_one_per_stretch(len(sample), size, self.rng)])
            sample = including(including_heavy(sample, Rows.of(self.pool)), self._extremes, len(self.pool))
        sampled = len(self.pool) / self.squares.rows.count
        return CurveLandscape(self.squares.on(sample), sample, self.pool, sampled, self.hints, self.rng, most_steps)

    @cached_property
    def _order(self) -> Indices:
        inputs = self.squares.curve.inputs
        return np.argsort(self.pool.value_of(inputs[0]) if inputs else self.pool.y)

    @cached_property
    def _extremes(self) -> Block:
        return _extreme_rows(self.squares.curve.inputs, self.pool)

    def head_start(self, start: Vector) -> Vector:
        """For tall data, the pool's optimum from `start`, if the pool is enough to show that it is better."""
        if len(self.pool) == self.squares.rows.count:
            return start
        # The pool's optimum is about this far from that of all the rows, so a closer descent would gain nothing.
        squares, tolerance = self.squares.on(self.pool), len(self.pool) ** -0.5
        found, before = squares.descend(start[None], tolerance, 30)[0], squares.project(start[None])[1]
        beyond_chance = found.squares[0] * (1 + SIGNIFICANT_F * len(start) / len(self.pool)) < before[0]
        return found.points[0] if beyond_chance else start

    def finalists(self, known: Matrix, effort: SearchEffort = THOROUGH) -> Candidates:
        """The best local minima on the pool, lowest first. The `known` points compete too."""
        landscape = self.landscape(SMALL_SAMPLE)
        elite = search(landscape, effort, self.rng, landscape.descend(known))
        if len(landscape.sample) < len(self.pool):
            landscape = self.landscape(LARGE_SAMPLE)
            elite = landscape.descend(np.concatenate([known, elite.points])).distinct()
            if not len(elite.costs) or landscape.is_in_doubt(elite.points[0]):
                elite = search(landscape, SECOND_LOOK, self.rng, elite)
        contenders = elite.points[elite.costs <= CONTENDING * elite.costs.min(initial=np.inf)]
        return self.landscape(len(self.pool), most_steps=40).descend(contenders).distinct()


def _extreme_rows(inputs: Sequence[Name], block: Block) -> Block:
    """Those in which the response and each input are least and greatest."""
    ends = {end for key in (block.y, *map(block.value_of, inputs)) for end in (key.argmin(), key.argmax())}
    return block.take(np.array(sorted(ends)))


def _thinned(share: float, seed: int, block: Block) -> Block:
    rng = np.random.default_rng([seed, block.index[0]])
    return block.take(_one_per_stretch(len(block), int(share * len(block) + rng.random()), rng))


def _one_per_stretch(length: int, count: int, rng: np.random.Generator) -> Indices:
    return ((np.arange(count) + rng.random(count)) * length / max(count, 1)).astype(int)


def averaged(rows: Rows, pool: Block, inputs: Sequence[Name], cells: int) -> Block:
    """One of the pool's rows for each cell of a grid over the inputs, with the mean response of all rows there.

    Unlike a sample, this keeps a signal that is faint beside the noise.
    """
    cuts = np.linspace(0, 1, int(cells ** (1 / len(inputs))) + 1)[1:-1]
    edges = {name: np.unique(np.quantile(pool.value_of(name), cuts)) for name in inputs}
    weights, totals = rows.reduce(partial(_cell_sums, edges))
    order = np.argsort(pool.value_of(inputs[0]), kind="stable")
    order = order[np.argsort(_cells(edges, pool)[order], kind="stable")]
    found, first, counts = np.unique(_cells(edges, pool)[order], return_index=True, return_counts=True)
    middle = pool.take(order[first + counts // 2])
    return replace(middle, y=totals[found] / weights[found], w=weights[found] / weights[found].mean())


def _cells(edges: dict[Name, Vector], block: Block) -> Indices:
    cells = np.zeros(len(block), int)
    for name, cuts in edges.items():
        cells = cells * (len(cuts) + 1) + np.searchsorted(cuts, block.value_of(name))
    return cells


def _cell_sums(edges: dict[Name, Vector], block: Block) -> tuple[Vector, Vector]:
    cells, count = _cells(edges, block), int(np.prod([len(cuts) + 1 for cuts in edges.values()]))
    weights = block.weighted(np.ones(len(block)))
    return np.bincount(cells, weights, count).astype(float), np.bincount(cells, weights * block.y, count).astype(float)
