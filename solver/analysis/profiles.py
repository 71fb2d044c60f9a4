"""What one pass over a column tells, in a form that partitions can add up."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import NotFinite, RegressdError, shorten
from ..data.table import Column, Table

QUARTILES = np.array([0.25, 0.5, 0.75])
MOST_COUNTED_LABELS = 100_000


class Variable(NamedTuple):
    """A column, or one `place` in a matrix column."""

    column: str
    place: int | None = None

    def __str__(self) -> str:
        return self.column if self.place is None else f"{self.column}[{self.place}]"


def values_of(table: Table, variable: Variable) -> Vector:
    values = table.column(variable.column).values
    return values if variable.place is None else values[:, variable.place]


@dataclass(frozen=True)
class Numbers:
    """`middle` is near the mean. `quartiles` are known only while the profile is of one partition."""

    count: int = 0
    least: float = math.nan
    greatest: float = math.nan
    middle: float = math.nan
    quartiles: Vector | None = None

    def __add__(self, other: "Numbers") -> "Numbers":
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        least, greatest = min(self.least, other.least), max(self.greatest, other.greatest)
        middle = self.middle * (self.count / count) + other.middle * (other.count / count)
        return Numbers(count, least, greatest, min(max(middle, least), greatest))


@dataclass(frozen=True)
class Labels:
    """`frequencies` is None where there are too many labels to count."""

    count: int
    frequencies: Counter[str] | None

    def __add__(self, other: "Labels") -> "Labels":
        if self.frequencies is None or other.frequencies is None:
            return Labels(self.count + other.count, None)
        both = self.frequencies + other.frequencies
        return Labels(self.count + other.count, both if len(both) <= MOST_COUNTED_LABELS else None)


def profile_of(table: Table, variable: Variable) -> Numbers | Labels | RegressdError:
    if (column := table.column(variable.column)).kind == "text":
        return _labels(column)
    values = values_of(table, variable)
    ordered = np.sort(values)
    if not (count := int(np.searchsorted(ordered, math.nan))):
        return Numbers()
    ordered = ordered[:count]
    least, greatest = float(ordered[0]), float(ordered[-1])
    if math.isinf(least) or math.isinf(greatest):
        row = table.first_row + int(np.argmax(np.isinf(values))) + 1
        detail = f"Column {shorten(str(variable))!r} is infinite in row {row}. Correct or remove that row."
        return NotFinite(detail, column=variable.column, row=row)
    quartiles = interpolated(count, ordered[neighbours(count)])
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(ordered.mean())
    middle = min(max(mean, least), greatest) if math.isfinite(mean) else float(quartiles[1])
    return Numbers(count, least, greatest, middle, quartiles)


def neighbours(count: int) -> Indices:
    """The ranks, from 0, just below and just above each quartile: two rows."""
    places = (count - 1) * QUARTILES
    return np.array([np.floor(places), np.ceil(places)], dtype=np.int64)


def interpolated(count: int, ends: Matrix) -> Vector:
    """Quartiles from the values at their `neighbours`: type 7 of Hyndman and Fan (1996), R's and numpy's default."""
    shares = (count - 1) * QUARTILES % 1
    return np.asarray(np.where(ends[0] == ends[1], ends[0], (1 - shares) * ends[0] + shares * ends[1]))


def _labels(column: Column) -> Labels:
    counts = np.bincount(column.values[column.values >= 0])
    used = np.flatnonzero(counts).tolist()
    if len(used) > MOST_COUNTED_LABELS:
        return Labels(int(counts.sum()), None)
    return Labels(int(counts.sum()), Counter({column.levels[code]: int(counts[code]) for code in used}))
