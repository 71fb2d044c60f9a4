"""Which rows of a table will be fitted, so that nothing is learned from any other."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import NotFinite, RowText, TooFewRows, shorten
from ..base.threads import map_in_threads
from ..data.block import numbers_of
from ..data.passes import CACHED_NUMBERS
from ..data.rows import add, no_rows
from ..data.table import Column, Source, Table
from ..expression.evaluate import evaluate
from ..expression.nodes import Node, is_column
from .outline import Outline
from .reader import Reading
from .weighting import Weighting

_usable_rows: weakref.WeakKeyDictionary[Table, tuple[Any, Mask]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Completeness:
    """`as_labels` has the columns that the fit reads, mapped to True if it reads them as labels."""

    as_labels: Mapping[str, bool]
    weighting: Weighting
    may_have_gaps: frozenset[str]

    def column(self, table: Table, name: str) -> Column:
        return table.labels(name) if self.as_labels[name] else table.column(name)

    def usable(self, table: Table) -> Mask:
        owner, mask = _usable_rows.get(table, (None, np.zeros(0, bool)))
        if owner != self:
            columns = [self.column(table, name) for name in self.as_labels if name not in self.may_have_gaps]
            mask = self.weighting.of(table) > 0 if self.weighting.fields else np.ones(table.n_rows, bool)
            for missing in (map_in_threads if table.n_rows > CACHED_NUMBERS else map)(_gaps, columns):
                mask = mask if missing is None else mask & ~missing
            _usable_rows[table] = self, mask
        return mask

    def values(self, node: Node, table: Table) -> Column:
        usable = self.usable(table)
        if is_column(node):
            column = self.column(table, node.name)
        else:
            column = Column("number", evaluate(node, lambda name: numbers_of(self.column(table, name.name), name)))
        if column.kind != "text" and (faulty := usable & ~np.isfinite(column.values)).any():
            row, after = table.first_row + int(np.argmax(faulty)), ". Correct or remove that row, or change the term."
            raise NotFinite(RowText(f"{shorten(str(node))} is not finite in row ", row, after), field="formula")
        return column if usable.all() else column.take(usable)

    def counts(self, table: Table) -> Vector | None:
        name = self.weighting.frequency
        return None if name is None else table.column(name).values[self.usable(table)]

    def no_rows(self, source: Source, names: Sequence[str]) -> TooFewRows:
        """Names the columns that are empty or, failing that, those that have gaps."""
        read = {**dict.fromkeys(self.weighting.fields, False), **self.as_labels}

        def gaps(table: Table) -> Indices:
            return np.array([(table.labels if read[name] else table.column)(name).missing().sum() for name in read])

        counts = dict(zip(read, source.reduce(gaps, add, names), strict=True))
        empty = [name for name, count in counts.items() if count == source.n_rows]
        if not empty and self.weighting.fields and not any(source.map(self._has_weight, names)):
            if (subset := self.weighting.subset) is not None:
                return TooFewRows(f"No row of any weight meets the subset {shorten(subset)}.", field="subset")
            return no_rows()
        return no_rows(empty or [name for name, count in counts.items() if count])

    def _has_weight(self, table: Table) -> bool:
        return bool(self.weighting.of(table).any())


def _gaps(column: Column) -> Mask | None:
    return None if column.complete else column.missing()


def completeness_of(outline: Outline, reading: Reading) -> Completeness:
    as_labels = {**reading.carried, **{name: name in outline.labels for name in outline.used}}
    return Completeness(as_labels, reading.weighting, outline.may_have_gaps.difference(reading.carried))
