"""Which group each row belongs to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import TypeAlias

import numpy as np

from ..base.arrays import Indices, Mask
from ..base.compiled import kernel
from ..base.errors import InvalidRequest, shorten
from ..base.run import require_within
from ..data.codes import numbered
from ..data.rows import add
from ..data.table import Column, Kind, Label, Source, Table, spell
from ..design.reader import read_column
from ..design.weighting import Weighting

Key: TypeAlias = tuple[Label, ...]

MISSING, UNKNOWN = -1, -2


@dataclass(frozen=True)
class Groups:
    """`kinds` are those of the columns that make a key. A group's code is its position among the sorted `keys`."""

    kinds: Mapping[str, Kind]
    keys: Sequence[Key]

    @cached_property
    def _positions(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.keys)}

    def codes(self, table: Table) -> Indices:
        """Each row's group, or MISSING where a part of its key is, or UNKNOWN."""
        return self.recoded(*keys_in(self.kinds, table))

    def recoded(self, codes: Indices, keys: Sequence[Key]) -> Indices:
        positions = self._positions
        return np.array([*(positions.get(key, UNKNOWN) for key in keys), MISSING], np.int32).take(codes)

    def named(self, key: Key) -> str:
        return shorten(", ".join(f"{name} = {spell(label)}" for name, label in zip(self.kinds, key, strict=True)), 200)


@dataclass(frozen=True)
class Membership:
    """A grouping of one source: each group's number of rows and, if the source is one table, each row's group."""

    grouping: Groups
    sizes: Indices
    known: Indices | None

    def codes(self, table: Table) -> Indices:
        return self.grouping.codes(table) if self.known is None else self.known


def find_groups(source: Source, by: Sequence[str], subset: Weighting) -> Membership:
    """A key that no row of the `subset` has makes no group."""
    found = _all_groups(source, by)
    if not subset.fields:
        return found

    def sizes(table: Table) -> Indices:
        return sizes_of(found.codes(table)[subset.of(table) != 0], len(found.sizes))

    kept = source.reduce(sizes, add, [*found.grouping.kinds, *subset.fields]) > 0
    grouping = Groups(found.grouping.kinds, list(compress(found.grouping.keys, kept)))
    known = None if found.known is None else grouping.recoded(found.known, found.grouping.keys)
    return Membership(grouping, found.sizes[kept], known)


def _all_groups(source: Source, by: Sequence[str]) -> Membership:
    names = [source.resolve(name, "by") for name in by]
    kinds = source.reduce(lambda table: {name: table.labels(name).kind for name in names}, _widest, names)
    if len(kinds) < len(by) or "matrix" in kinds.values():
        raise InvalidRequest("by must name different columns, each with one value in a row.", field="by")
    if isinstance(source, Table):
        codes, keys = keys_in(kinds, source, limited=True)
        grouping = Groups(kinds, _in_order(keys, kinds, source))
        known = codes if keys == grouping.keys else grouping.recoded(codes, keys)
        return Membership(grouping, sizes_of(known, len(keys)), known)
    sizes = source.reduce(partial(_census, kinds), _joined, list(kinds))
    keys = _in_order(sizes, kinds, source)
    return Membership(Groups(kinds, keys), np.array([sizes[key] for key in keys], np.int64), None)


def _in_order(keys: Iterable[Key], kinds: Mapping[str, Kind], source: Source) -> list[Key]:
    """Sorted by each column's declared order of levels, or else by its labels."""
    declared = [column.levels if column.ordered else () for column in map(source.head().labels, kinds)]
    if not any(declared):
        return sorted(keys)
    ranks: list[dict[Label, int]] = [{label: rank for rank, label in enumerate(levels)} for levels in declared]
    return sorted(keys, key=lambda key: [(rank.get(k, len(rank)), k) for rank, k in zip(ranks, key, strict=True)])


def _widest(first: dict[str, Kind], second: dict[str, Kind]) -> dict[str, Kind]:
    """Identifiers that are too long for a double in any partition are text in all."""
    return first | {name: kind for name, kind in second.items() if kind == "text"}


def _census(kinds: Mapping[str, Kind], table: Table) -> Counter[Key]:
    codes, keys = keys_in(kinds, table, limited=True)
    return Counter(dict(zip(keys, sizes_of(codes, len(keys)).tolist(), strict=True)))


def _joined(first: Counter[Key], second: Counter[Key]) -> Counter[Key]:
    _require_few(len(both := first + second))
    return both


def _require_few(count: int) -> None:
    require_within("max_groups", count, "The number of groups")


def keys_in(kinds: Mapping[str, Kind], table: Table, limited: bool = False) -> tuple[Indices, list[Key]]:
    """Each row's position among the keys that the table holds, and those keys. `limited` refuses too many."""
    found = {name: read_column(table, name, kind) for name, kind in kinds.items()}
    # New rows may give a boolean or a date as its number.
    columns = [Column(kinds[name], column.values, column.levels) for name, column in found.items()]
    codes, firsts, _ = numbered(columns)
    present = np.flatnonzero(~np.any([column.take(firsts).missing() for column in columns], axis=0))
    if limited:
        _require_few(len(present))
    order = present[np.lexsort([column.values[firsts[present]] for column in reversed(columns)])]
    ranks = np.full(len(firsts), MISSING, np.int32)
    ranks[order] = np.arange(len(order))
    labels = (map(column.label, column.values[firsts[order]].tolist()) for column in columns)
    return ranks.take(codes), list(zip(*labels, strict=True))


@kernel("i8[::1](i4[::1], i8)")
def sizes_of(codes: Indices, count: int) -> Indices:
    sizes = np.zeros(count, np.int64)
    for code in codes:
        if code >= 0:
            sizes[code] += 1
    return sizes


def rows_by_group(codes: Indices, chosen: Mask) -> dict[int, Indices]:
    """The positions of the `chosen` rows, in order, for each code among them."""
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    found, starts = np.unique(codes[rows], return_index=True)
    return dict(zip(found.tolist(), np.split(rows, starts[1:]), strict=False))
