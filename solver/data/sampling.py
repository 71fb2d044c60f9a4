"""Samples of the rows that do not depend on how the data is partitioned.

A sample can miss the few rows that decide a fit. `top_rows` finds them, and `including` adds them to it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.run import require_memory
from .block import Block, join_blocks
from .rows import Rows

LEAST_STRETCH = 1e-12  # Keeps weights positive where a few rows hold all the weight but for rounding.
NEARLY_ALL = 0.999999  # A share of 1 would overflow the 64 bits that it is compared in.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel("b1[::1](i8[::1], f8, i8)")
def _is_drawn(index: Indices, share: float, run_bits: int) -> Mask:
    """Runs of 2**run_bits rows. Multiples of the golden ratio spread evenly, and fall in step with no period."""
    drawn, limit = np.empty(index.size, np.bool_), np.uint64(min(share, NEARLY_ALL) * 2.0**64)
    for i in range(index.size):
        drawn[i] = np.uint64(index[i] >> run_bits) * _GOLDEN <= limit
    return drawn


def sample_of(rows: Rows, size: int) -> Block:
    """About `size` rows, or all, with weights of mean 1. They are the same however the rows are split."""
    if (share := size / rows.count) >= 1:
        return rows.whole()
    run_bits = 3 if size > 500 + 200 * rows.width else 0  # Neighbouring rows are fetched from memory together.
    block = join_blocks(rows.reduce(lambda block: [block.take(_is_drawn(block.index, share, run_bits))]))
    return _rescaled(block) if len(block) > size // 8 else sample_of(rows, 8 * size)


def thinned(block: Block, size: int) -> Block:
    return block if len(block) <= size else _rescaled(block.take(np.linspace(0, len(block) - 1, size).astype(int)))


def top_rows(rows: Rows, scores: Callable[[Block], Matrix], count: int) -> Block:
    """The `count` rows that score highest by each of the vectors that `scores` gives. NaN counts as highest."""

    def top_of(*parts: Block) -> Block:
        block = join_blocks(parts)
        with np.errstate(all="ignore"):
            table = np.atleast_2d(scores(block))
        kept = min(count, len(block))
        return block.take(np.unique(table.argmax(axis=1) if kept == 1 else np.argpartition(table, -kept)[:, -kept:]))

    return rows.reduce(top_of, top_of)


def extreme_rows(rows: Rows, keys: Callable[[Block], list[Vector]]) -> Block:
    """The rows in which each of the `keys` is least and greatest."""
    return top_rows(rows, lambda block: np.array([signed for key in keys(block) for signed in (key, -key)]), 1)


def including(sample: Block, certain: Block, count: int) -> Block:
    """A sample from `count` rows, joined by the `certain` ones (Horvitz and Thompson, 1952).

    Those stand for themselves alone, and the sample's other rows share the rest of the total weight.
    """
    drawn = sample.take(~np.isin(sample.index, certain.index))
    own, others = (block.weighted(np.ones(len(block))) for block in (certain, drawn))
    if len(drawn):
        others = others * max((count - own.sum()) / others.sum(), LEAST_STRETCH)
    return _rescaled(join_blocks([replace(drawn, w=others), replace(certain, w=own)]))


def including_heavy(sample: Block, rows: Rows) -> Block:
    """The sample with every row that weighs more than all those that a sampled row stands for."""
    if len(sample) == rows.count or sample.w is None:
        return sample
    limit = rows.count / len(sample)  # The weights have mean 1, so fewer rows than the sample has can pass this.
    heavy = join_blocks(rows.collect(lambda block: block.take(block.weighted(np.ones(len(block))) > limit)))
    return including(sample, heavy, rows.count) if len(heavy) else sample


def without_design(rows: Rows, values: Callable[[Block], Vector]) -> Block:
    """All the rows, with `values` as their only term."""
    require_memory(10 * rows.most_rows, "a number for each row")
    return join_blocks(rows.reduce(lambda block: [block.with_design(values(block)[:, None], None)]))


def _rescaled(block: Block) -> Block:
    return block if block.w is None else replace(block, w=block.w / block.w.mean())


def sampled_values(rows: Rows, values: Callable[[Block], Vector], size: int) -> Vector:
    share = size / rows.count
    return np.concatenate(rows.collect(lambda block: values(block)[_is_drawn(block.index, share, 0)]))
