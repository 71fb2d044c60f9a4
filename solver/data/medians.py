"""Weighted medians, in memory that does not grow past a bound."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..base.arrays import Matrix, Vector
from .block import Block
from .rows import Rows
from .sampling import sampled_values

MOST_SORTED = 4_000_000
HALFWAY = 1e-12  # A running weight within this share of the half has reached it exactly, but for rounding.
MARGIN = 1e-9  # The share by which a bracket must clear the half, as its weights were summed in another order.


def middle_pair(values: Matrix, weights: Vector | None) -> tuple[Matrix, Matrix]:
    """The two values, along the last axis, that the weighted median lies midway between. Often they are one."""
    if weights is None:
        count = values.shape[-1]
        split = np.partition(values, count // 2)
        return split[..., : (count + 1) // 2].max(axis=-1), split[..., count // 2]
    return _pair_at(values, weights, float(weights.sum()) / 2)


def middle(values: Vector, weights: Vector | None = None) -> float:
    """The median. On few values numpy's own takes several times as long."""
    low, high = middle_pair(values, weights)
    return float(low / 2 + high / 2)


def _pair_at(values: Matrix, weights: Vector, level: float) -> tuple[Matrix, Matrix]:
    order = np.argsort(values)
    ordered, reached = np.take_along_axis(values, order, -1), np.cumsum(weights[order], axis=-1)
    places = ((reached < level * factor).sum(axis=-1, keepdims=True) for factor in (1 - HALFWAY, 1 + HALFWAY))
    low, high = (np.take_along_axis(ordered, np.minimum(place, len(weights) - 1), -1)[..., 0] for place in places)
    return low, high


def median(rows: Rows, values: Callable[[Block], Vector]) -> float:
    """The weighted median. A row of weight 2 counts as two rows."""
    if rows.most_rows <= MOST_SORTED:
        parts = rows.reduce(lambda block: [(values(block), block.w)])
        joined = np.concatenate([part for part, _ in parts])
        if parts[0][1] is not None:
            return middle(joined, np.concatenate([w for _, w in parts if w is not None]))
        joined.partition(half := len(joined) // 2)  # In place, as a copy would take as long.
        return float(joined[: (len(joined) + 1) // 2].max() / 2 + joined[half] / 2)
    # Floyd and Rivest (1975): a sample brackets the median, and only what lies between is sorted.
    sample, reach = sampled_values(rows, values, MOST_SORTED // 8), 2 / math.sqrt(MOST_SORTED // 8)
    while True:
        low, high = np.quantile(sample, [0.5 - reach, 0.5 + reach]) if reach < 0.5 else (-math.inf, math.inf)
        below, total, found = rows.reduce(partial(_between, values, low, high))
        inside, weights = np.concatenate(found, axis=1)
        if below < total / 2 * (1 - MARGIN) and below + weights.sum() > total / 2 * (1 + MARGIN):
            return float(np.mean(_pair_at(inside, weights, total / 2 - below)))
        reach *= 4


def _between(
    values: Callable[[Block], Vector], low: float, high: float, block: Block
) -> tuple[float, float, list[Matrix]]:
    found, weights = values(block), block.weighted(np.ones(len(block)))
    inside = (low <= found) & (found <= high)
    distinct, places = np.unique(found[inside], return_inverse=True)
    tally = np.array([distinct, np.bincount(places, weights[inside])])
    return float(weights[found < low].sum()), float(weights.sum()), [tally]


def counted_quantiles(values: Vector, counts: Vector | None, levels: Vector) -> Vector:
    """`np.quantile` of the values, each repeated by its count. Without counts, it is three times as fast as that."""
    if counts is None:
        ordered, places = np.sort(values), levels * (len(values) - 1)
        low, high = (ordered[rounded(places).astype(int)] for rounded in (np.floor, np.ceil))
    else:
        ends = np.cumsum(counts[order := np.argsort(values)])
        places = levels * (ends[-1] - 1)
        low, high = (values[order[ends.searchsorted(rounded(places), "right")]] for rounded in (np.floor, np.ceil))
    return np.asarray(low + (places % 1) * (high - low))
