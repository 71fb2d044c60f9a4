"""Exact quantiles of columns that are spread over partitions, with no rows travelling.

Each wanted rank lies in a bracket of values. A pass cuts every bracket into slices and counts the values in each;
the slice that holds the rank, trimmed to the values in it, is the next bracket. Slices are even in the doubles' bit
patterns, so seven passes are enough for any data, and four for most.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..base.arrays import Indices, Vector
from ..data.table import Source, Table
from .profiles import Numbers, Variable, interpolated, neighbours, values_of

SLICES = 1024
_MAGNITUDE = 2**63 - 1


class _Slices(NamedTuple):
    """For each slice of a bracket: how many values it holds, and the least and greatest of them."""

    counts: Indices
    least: Vector
    greatest: Vector

    def merged(self, other: "_Slices") -> "_Slices":
        least, greatest = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return _Slices(self.counts + other.counts, least, greatest)


def quartiles_of(source: Source, numbers: Mapping[Variable, Numbers]) -> list[Vector]:
    """Those that the profiles lack, as their columns span partitions, are found in further passes."""
    # For each rank sought: its rank within its bracket, and the bracket's ends.
    searches = {
        (variable, rank): (rank, profile.least, profile.greatest)
        for variable, profile in numbers.items()
        if profile.quartiles is None
        for rank in neighbours(profile.count).flat
    }
    names = list(dict.fromkeys(variable.column for variable, _ in searches))
    while brackets := list({(key, low, high): 0 for (key, _), (_, low, high) in searches.items() if low < high}):
        totals = dict(zip(brackets, source.reduce(partial(_count_slices, brackets), _merged, names), strict=True))
        for target, (rank, low, high) in searches.items():
            if low < high:
                slices = totals[target[0], low, high]
                k = int(np.searchsorted(slices.counts.cumsum(), rank, "right"))
                searches[target] = rank - int(slices.counts[:k].sum()), slices.least[k], slices.greatest[k]

    def found(variable: Variable, count: int) -> Vector:
        return interpolated(count, np.array([[searches[variable, k][1] for k in row] for row in neighbours(count)]))

    return [found(name, own.count) if own.quartiles is None else own.quartiles for name, own in numbers.items()]


def _merged(first: list[_Slices], second: list[_Slices]) -> list[_Slices]:
    return list(map(_Slices.merged, first, second))


def _count_slices(brackets: list[tuple[Variable, float, float]], table: Table) -> list[_Slices]:
    found = []
    for key, low, high in brackets:
        values = values_of(table, key)
        inside = np.sort(values[(values >= low) & (values <= high)])
        edges = np.concatenate([[0], np.searchsorted(inside, _cuts(low, high), "right")])
        counts, padded = np.diff(edges), np.append(inside, 0.0)
        least, greatest = padded[edges[:-1]], padded[edges[1:] - 1]
        found.append(_Slices(counts, np.where(counts, least, np.inf), np.where(counts, greatest, -np.inf)))
    return found


def _cuts(low: float, high: float) -> Vector:
    """The upper end of each slice."""
    first, last = _reflected(np.array([low, high]).view(np.int64)).tolist()
    cuts = np.array([first + (last - first) * k // SLICES for k in range(1, SLICES + 1)], np.int64)
    return _reflected(cuts).view(np.float64)


def _reflected(bits: Indices) -> Indices:
    """Turns doubles' bit patterns into integers of the same order, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)
