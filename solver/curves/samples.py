"""Small tables that stand in for tall data during a search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from solver.arrays import Indices, Vector
from solver.block import Block, join_blocks
from solver.expression.nodes import Name
from solver.rows import Rows

POOL_ROWS = 8_000


def pool_of(rows: Rows, seed: int) -> Block:
    """All the rows, or about `POOL_ROWS` of them at random."""
    share = POOL_ROWS / rows.count
    return rows.whole() if share > 0.8 else join_blocks(rows.collect(partial(_thinned, share, seed)))


def _thinned(share: float, seed: int, block: Block) -> Block:
    rng = np.random.default_rng([seed, block.index[0]])
    return block.take(_one_per_stretch(len(block), int(share * len(block) + rng.random()), rng))


def spread_sample(pool: Block, order: Indices, size: int, rng: np.random.Generator) -> Block:
    """About `size` rows from all along the `order`, but at uneven steps, at which a wave has no aliases."""
    return pool if len(pool) <= 1.5 * size else pool.take(order[_one_per_stretch(len(pool), size, rng)])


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
