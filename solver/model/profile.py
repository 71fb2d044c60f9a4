"""What a model knows of its training rows: a few numbers for each column and term, and none of the rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..base.arrays import Mask, Matrix, Vector
from ..base.errors import InvalidRequest
from ..base.threads import serial_blas
from ..data.block import join_columns
from ..data.table import Column, Source, Table
from ..design.columns import read_column
from ..design.design import Design
from ..design.reader import Reading
from ..design.training import fitted_rows
from ..expression.nodes import Name
from .distribution import Distribution, limits_of, rounded_up

SAMPLED_ROWS, SAMPLED_NUMBERS = 20_000, 2**22  # The first puts the noise in a stability index near 0.0005.
GLANCED_ROWS = 1_000
STAMPED_NUMBERS, LEAST_STAMPED_ROWS = 2**13, 4

Ranges = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Watch:
    """The columns that a profile describes: a design's inputs, and further `labels` such as a group's key."""

    design: Design
    labels: Sequence[str] = ()

    @cached_property
    def ranged(self) -> list[str]:
        kinds, trending = self.design.inputs.items(), self.design.outline.trending
        return [name for name, kind in kinds if name in trending and kind not in ("text", "boolean")]

    def read(self, table: Table, name: str) -> Column:
        kind = self.design.kinds[name]
        column = read_column(table, name, kind, self.design.widths.get(name, 0))
        return Column(kind, column.values, column.levels)  # New rows may give a boolean or a date as its number.

    def parts(self, name: str) -> list[str]:
        """The names of a matrix's columns, or else the column's own."""
        return [str(Name(name, k)) for k in range(self.design.widths.get(name, 0))] or [name]

    def columns(self, table: Table) -> Iterator[tuple[str, Column]]:
        for name in self.design.inputs:
            if (column := self.read(table, name)).kind != "matrix":
                yield name, column.as_text() if name in self.design.outline.labels else column
            elif table.n_rows:
                yield from zip(self.parts(name), (Column("number", part) for part in column.values.T), strict=True)
        for name in self.labels:
            if name not in self.design.kinds:
                yield name, table.labels(name).as_text()

    def ranges(self, table: Table, chosen: Mask | None = None) -> Iterator[tuple[str, Vector, float, float]]:
        """Each ranged column's name and values, with the least and the greatest of the `chosen`."""
        for name in self.ranged if table.n_rows else ():
            values = self.read(table, name).values.reshape(table.n_rows, -1)
            yield from zip(self.parts(name), values.T, *_range(values, chosen), strict=True)


@dataclass(frozen=True)
class Profile:
    """`centres` has the training mean of each term's share of the linear predictor, and `baseline` that of the whole.
    They and the rows of `smearing` have an entry for each group, or just one. `sizes` are the groups' rows by level.
    """

    rows: int
    ranges: Ranges
    distributions: Mapping[str, Distribution]
    period: Mapping[str, Any] | None = None
    baseline: Vector | None = None
    centres: Mapping[str, Vector] = field(default_factory=dict)
    smearing: Matrix | None = None
    sizes: Mapping[str, Matrix] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        def plain(part: Any) -> Any:
            if isinstance(part, Mapping):
                return {name: plain(value) for name, value in part.items()}
            if isinstance(part, Distribution):
                return dict(vars(part))
            if not isinstance(part, np.ndarray):
                return part
            return np.where(np.isfinite(part), part, np.array(None)).tolist()  # A group that failed has no means.

        return {name: plain(part) for name, part in vars(self).items()}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any], groups: int) -> "Profile":
        def by_group(values: Any, ndim: int) -> Matrix:
            if (array := np.array(values, float)).ndim != ndim or len(array) != groups or not array.size:
                raise ValueError("the training profile must have an entry for each group")
            return array

        return cls(
            int(document["rows"]),
            {name: [float(low), float(high)] for name, (low, high) in document["ranges"].items()},
            {name: Distribution.from_dict(part) for name, part in document["distributions"].items()},
            document["period"] and dict(document["period"]),
            None if document["baseline"] is None else by_group(document["baseline"], 1),
            {term: by_group(values, 1) for term, values in document["centres"].items()},
            None if document["smearing"] is None else by_group(document["smearing"], 2),
            {text: by_group(values, 2) for text, values in document["sizes"].items()},
        )


@dataclass(frozen=True)
class Survey:
    """The rows that were fitted, from which a profile can be gathered. `effects` gives the fields that need a model."""

    source: Source
    reading: Reading
    watch: Watch
    time: str | None
    effects: Callable[[], Mapping[str, Any]]

    def glance(self) -> Ranges:
        """Ranges that lie within the true ones, from a few rows."""
        head = self.source.head()
        few = head.take(np.arange(0, head.n_rows, max(head.n_rows // GLANCED_ROWS, 1)))
        return _ranges(self.watch, few, fitted_rows(few, self.watch.design.outline, self.reading)[0](few))

    def profile(self) -> Profile:
        usable, names = fitted_rows(self.source, self.watch.design.outline, self.reading)
        most = min(SAMPLED_ROWS, max(SAMPLED_NUMBERS // max(len(self.watch.design.shift), 1), GLANCED_ROWS))
        look = partial(
            _look, self.watch, usable, self.reading.weighting.frequency, self.time, most / self.source.n_rows
        )
        counts, ranges, samples, weights, times = zip(*self.source.map(look, names), strict=True)
        whole = {name: _widest([part[name] for part in ranges if name in part]) for name in set().union(*ranges)}
        samples, sampled = tuple(filter(None, samples)), np.concatenate(weights)
        columns = {name: join_columns([part[name] for part in samples]) for name in (samples[0] if samples else ())}
        period = None
        if self.time is not None:
            ends = map(self.source.head().column(self.time).label, _widest(times))
            period = dict(zip(("column", "from", "to"), (self.time, *ends), strict=True))
        return Profile(
            sum(counts),
            {name: _outward(*whole[name]) for name in columns if name in whole and math.isfinite(sum(whole[name]))},
            {name: Distribution.of(column, sampled) for name, column in columns.items()},
            period,
            **self.effects(),
        )


def _look(
    watch: Watch, usable: Callable[[Table], Mask], frequency: str | None, time: str | None, share: float, table: Table
) -> tuple[int, Ranges, dict[str, Column], Vector, list[float]]:
    """A partition's count of observations, its ranges, a `share` of its rows with their counts, and its period."""
    rows = np.flatnonzero(mask := usable(table))
    counts = np.ones(table.n_rows) if frequency is None else table.column(frequency).values
    count = int(counts[rows].sum())
    if share < 1:  # At random, as every so many rows could fall in step with a cycle in the data.
        rows = rows[np.random.default_rng(table.first_row).random(len(rows)) < share]
    sample = dict(watch.columns(table.take(rows))) if len(rows) else {}
    period = [] if time is None else [end for (end,) in _range(table.column(time).values[:, None], mask)]
    return count, _ranges(watch, table, mask), sample, counts[rows], period


def _ranges(watch: Watch, table: Table, usable: Mask) -> Ranges:
    return {name: ends for name, _, *ends in watch.ranges(table, None if usable.all() else usable)}


def _range(values: Matrix, chosen: Mask | None) -> tuple[list[float], list[float]]:
    """The least and the greatest of each column, gaps aside."""
    where = True if chosen is None else chosen[:, None]
    low = np.fmin.reduce(values, initial=math.inf, where=where)
    return low.tolist(), np.fmax.reduce(values, initial=-math.inf, where=where).tolist()


def _outward(low: float, high: float) -> list[float]:
    return [0.0 - rounded_up(-low, high - low), rounded_up(high, high - low)]


def _widest(ranges: Sequence[Sequence[float]]) -> list[float]:
    return [min(low for low, _ in ranges), max(high for _, high in ranges)]


def _stamp(arrays: Sequence[Matrix]) -> list[bytes]:
    """Some evenly spaced rows of each array: all of a small table's."""
    numbers = sum(array.size for array in arrays)
    step = min(numbers // STAMPED_NUMBERS, len(arrays[0]) // LEAST_STAMPED_ROWS) + 1 if arrays else 1
    return [array[::step].tobytes() for array in arrays]


class Training:
    """A profile, or the survey that gives it on first use. Most fits are never saved, and so never pay for one."""

    def __init__(self, known: Profile | Survey) -> None:
        self._known = known
        table = known.source if isinstance(known, Survey) else None
        self._arrays = table.read_so_far() if isinstance(table, Table) else []
        self._stamp = _stamp(self._arrays)

    @property
    def is_lost(self) -> bool:
        """Whether the caller has changed the fitted arrays, which are not copied, before the survey was made."""
        return _stamp(self._arrays) != self._stamp

    def __reduce__(self) -> tuple[Any, ...]:
        return Training, (self.profile,)

    @property
    def profile(self) -> Profile:
        if isinstance(known := self._known, Survey):
            if self.is_lost:
                detail = "The table was changed in place after the fit, so the model cannot describe its training rows."
                raise InvalidRequest(f"{detail} Fit a copy, or call model.to_dict() before changing the table.")
            self._known = known = serial_blas(known.profile)()
            self._arrays, self._stamp = [], []
        return known

    @cached_property
    def limits(self) -> dict[str, tuple[float, float]]:
        return {} if self.is_lost else {name: limits_of(*ends) for name, ends in self.profile.ranges.items()}

    @cached_property
    def inner_limits(self) -> dict[str, tuple[float, float]]:
        """A value within these is within the `limits`, which then need not be found."""
        if isinstance(known := self._known, Profile) or self.is_lost:
            return self.limits
        glanced = {name: limits_of(*ends) for name, ends in known.glance().items()}
        return glanced if all(low <= high for low, high in glanced.values()) else self.limits

    def outside(self, watch: Watch, table: Table) -> dict[str, tuple[int, float]]:
        """For each column that lies far outside its training range: in how many rows, and its farthest value."""
        found = {}
        for name, values, least, most in watch.ranges(table):
            low, high = self.inner_limits.get(name, (-math.inf, math.inf))
            if (least < low or most > high) and name in self.limits:
                low, high = self.limits[name]
                if count := int(np.count_nonzero((values < low) | (values > high))):
                    found[name] = count, least if low - least > most - high else most
        return found
