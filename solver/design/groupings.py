"""The terms after a formula's bar: each groups the rows by the values of one or more columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from ..base.arrays import Indices, Vector
from ..base.errors import FormulaSyntax, InvalidRequest, RowText, UnknownLevel, shorten
from ..data.block import Block
from ..data.codes import numbered
from ..data.passes import Reader
from ..data.table import Column, Kind, Label, Table, spell
from ..expression.nodes import Call, Node, is_column, names_in, summands, walk
from .columns import read_column, without_bad_cells
from .factors import UNKNOWN
from .reader import Reading


def code_column(k: int) -> str:
    """The entry of `Block.columns` that holds each row's level in the kth grouping."""
    return f"\0level {k}"


def grouping_terms(part: Node) -> list[tuple[Node, ...]]:
    """The factors of each term in `firm + state:year`."""
    terms: dict[frozenset[Node], tuple[Node, ...]] = {}
    for sign, node in summands(part):
        factors = tuple(dict.fromkeys(_factors(node)))
        for factor in factors:
            is_sum = isinstance(factor, Call) and factor.function in ("+", "-", "*", "/", "negate", "offset")
            if sign < 0 or is_sum or not names_in(factor) or Call(".") in walk(factor):
                raise FormulaSyntax(
                    f"{shorten(str(node))} cannot be absorbed. After the bar, add up columns or their combinations, "
                    "as in y ~ x | firm + state:year.",
                    field="formula",
                )
        terms.setdefault(frozenset(factors), factors)
    return list(terms.values())


def key_of(node: Node) -> str:
    """Its name in `Block.columns`."""
    return node.name if is_column(node) else str(node)


def _factors(node: Node) -> list[Node]:
    if not isinstance(node, Call):
        return [node]
    if node.function in (":", "^"):  # The second is fixest's spelling.
        return [factor for argument in node.arguments for factor in _factors(argument)]
    return [node.arguments[0] if node.function in ("C", "factor") and len(node.arguments) == 1 else node]


@dataclass(frozen=True)
class Grouping:
    """`keys` has, for each of the term's columns, its value in each level."""

    term: str
    keys: Mapping[str, Column]

    @classmethod
    def checked(cls, term: str, keys: Mapping[str, Column]) -> "Grouping":
        for name, column in keys.items():
            if column.kind == "matrix":
                raise InvalidRequest(f"{shorten(name)!r} is a matrix, so it cannot name groups.", field="formula")
        return cls(term, keys)

    def take(self, rows: Indices) -> "Grouping":
        return Grouping(self.term, {name: column.take(rows) for name, column in self.keys.items()})

    def __len__(self) -> int:
        return len(next(iter(self.keys.values())).values)

    @cached_property
    def labels(self) -> dict[str, list[Label]]:
        return {name: list(map(column.label, column.values.tolist())) for name, column in self.keys.items()}

    def names(self) -> list[str]:
        """Each level's, as an interaction of categories would have it."""
        parts = ([f"{name}[{spell(label)}]" for label in labels] for name, labels in self.labels.items())
        return list(map(":".join, zip(*parts, strict=True)))

    def order(self) -> Indices:
        """The levels, sorted."""
        return np.lexsort([_ranks(column) for column in reversed(list(self.keys.values()))])

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return dict(zip(_keys(list(self.keys.values())), range(len(self)), strict=True))

    def codes(self, columns: Sequence[Column]) -> Indices:
        """Each row's level, or UNKNOWN."""
        rows, firsts, _ = numbered(columns)
        keys = _keys([column.take(firsts) for column in columns])
        return np.array([self._codes.get(key, UNKNOWN) for key in keys], np.int32)[rows]

    def to_dict(self) -> dict[str, Any]:
        keys = {name: {"kind": column.kind, "values": _plain(column)} for name, column in self.keys.items()}
        return {"term": self.term, "keys": keys}

    @classmethod
    def from_dict(cls, part: Mapping[str, Any]) -> "Grouping":
        found = cls.checked(str(part["term"]), {name: _column(**column) for name, column in part["keys"].items()})
        if {len(column.values) for column in found.keys.values()} != {len(found._codes)}:
            raise ValueError("an absorbed term's levels must be distinct")
        return found


def text_levels(groupings: Iterable[Grouping]) -> dict[str, set[Label]]:
    """The labels of each text column that the groupings read."""
    return {name: set(key.levels) for each in groupings for name, key in each.keys.items() if key.levels}


def _ranks(column: Column) -> Vector:
    if column.kind != "text" or column.ordered:
        return column.values
    ranks = np.argsort(sorted(range(len(column.levels)), key=column.levels.__getitem__))
    return np.asarray(ranks[column.values], float)


def _plain(column: Column) -> list[Any]:
    values: list[Any] = column.values.tolist()
    return [column.levels[code] if code >= 0 else None for code in values] if column.kind == "text" else values


def _keys(columns: Sequence[Column]) -> list[Any]:
    return _plain(columns[0]) if len(columns) == 1 else list(zip(*map(_plain, columns), strict=True))


def _column(kind: Kind, values: list[Any]) -> Column:
    if kind not in get_args(Kind) or not all(isinstance(value, str) == (kind == "text") for value in values):
        raise ValueError("an absorbed term's levels must match their kind")
    if kind != "text":
        return Column(kind, np.array(values, float).reshape(len(values)))
    codes = {level: code for code, level in enumerate(dict.fromkeys(values))}
    return Column(kind, np.array([codes[value] for value in values], np.int32), list(codes))


class GroupedReader:
    """Adds each row's levels to the blocks of another reader. A new level is treated as the `reading` says."""

    def __init__(
        self, open_reader: Callable[[Table], Reader], groupings: Sequence[Grouping], reading: Reading, table: Table
    ) -> None:
        self._reader, self._groupings, self._reading = open_reader(table), groupings, reading
        self._first_row = table.first_row
        if reading.faults is not None:
            kinds = {name: key.kind for each in groupings for name, key in each.keys.items()}
            table = without_bad_cells(table, kinds, reading.faults)
        self._columns = [[read_column(table, name, key.kind) for name, key in each.keys.items()] for each in groupings]

    def read(self, start: int, stop: int, scratch: Vector | None, exact: bool) -> Block:
        block, reading = self._reader.read(start, stop, scratch, exact), self._reading
        for column in (column for whole in self._columns for column in whole if not column.complete):
            block = block.take(~column.take(block.index - self._first_row).missing())  # A bad cell has left a gap.
        for k, (grouping, whole) in enumerate(zip(self._groupings, self._columns, strict=True)):
            codes = grouping.codes([column.take(block.index - self._first_row) for column in whole])
            block = replace(block, columns={**block.columns, code_column(k): Column("number", codes)})
            if not len(new := block.index[codes == UNKNOWN]):
                continue
            if reading.average:
                if reading.faults is not None:
                    reading.faults.averaged.append(Counter({grouping.term: len(new)}))
                continue
            if reading.faults is not None:
                reading.faults.add(new, partial(self._unknown_level, k, new))
            elif not reading.lenient:
                raise self._unknown_level(k, new, 0)
            block = block.take(codes != UNKNOWN)
        return block

    def _unknown_level(self, k: int, rows: Indices, place: int) -> UnknownLevel:
        grouping, row = self._groupings[k], rows[place]
        level = ":".join(spell(column.label(column.values[row - self._first_row])) for column in self._columns[k])
        after = (
            f" has {shorten(level)!r} for {grouping.term}, which has no effect in the model: the fit never saw it, "
            "or left its rows out as a singleton or a perfect fit."
        )
        return UnknownLevel(RowText("Row ", row, after), column=next(iter(grouping.keys)))
