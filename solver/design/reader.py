"""Builds blocks from one table: evaluates the terms, and leaves out or refuses the rows that cannot serve."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.errors import (
    MissingValues,
    NotFinite,
    RegressdError,
    RowText,
    UnknownLevel,
    shorten,
    suggestion,
)
from ..data.block import FREQUENCY, PRECISION, Block, numbers_of
from ..data.table import Column, Table, spell
from ..expression.evaluate import evaluate
from ..expression.nodes import Name, Node, is_column, names_in
from ..linalg.double_double import shift_columns
from ..linalg.indicators import Indicators
from .coded import CodedTerm
from .columns import read_column as read_column
from .design import Design, names_of
from .factors import UNKNOWN, Category, Factor, exact_powers
from .faults import Faults
from .gather import Gather, missing_rows, shift_in_place
from .layout import Layout, averaged_term, fill_term
from .weighting import Weighting

FEW_LEVELS = 100


@dataclass(frozen=True)
class Reading:
    """What to take from a table besides the terms.

    `carried` columns go into `Block.columns`; those mapped to True are read as labels. Rows with missing
    values are dropped or an error, as `missing` says. `lenient` also drops those that would be errors.
    `precision` gives new rows their weights for a prediction interval, and drops none. With `faults`,
    the rows that cannot serve are dropped and noted there. `average` gives a new level the training levels' shares,
    by their `sizes` if those differ from row to row.
    """

    response: bool = True
    weighting: Weighting = field(default_factory=Weighting)
    mean_weight: float = 1.0
    precision: Weighting | None = None
    carried: Mapping[str, bool] = field(default_factory=dict)
    missing: Literal["drop", "error"] = "drop"
    lenient: bool = False
    faults: Faults | None = None
    average: bool = False
    sizes: Callable[[Category, Indices], Matrix | None] | None = None


class BlockReader:
    """`apart` is a fuller layout than the design's, whose coded terms become `Block.indicators`."""

    def __init__(self, design: Design, reading: Reading, table: Table, apart: Layout | None = None) -> None:
        self.apart = apart
        self.design, self.reading, self.first_row = design, reading, table.first_row
        outline, layout = design.outline, design.layout
        self.columns = {
            name: read_column(table, name, design.kinds[name], design.widths.get(name, 0))
            for name in (outline.used if reading.response else outline.inputs)
        }
        self.carried = {name: self.columns[name] for name in outline.inputs} if design.curve else {}
        for name, as_labels in reading.carried.items():
            self.carried.setdefault(name, table.labels(name) if as_labels else table.column(name))
        weighting = reading.weighting
        self.weights = weighting.of(table) if weighting.fields else None
        self.counts = None if weighting.frequency is None else table.column(weighting.frequency)
        plain = [(self.columns[name].values, place) for name, place in layout.plain.items()]
        self.gather = Gather(plain, layout.plain_places, table.n_rows)
        # Copying a plain column shows whether it has gaps. Anything else could hide them, so it is searched.
        searched = [*(apart or layout).derived_from, *outline.outside_terms]
        self.searched = self.carried | {name: self.columns[name] for name in searched if name in self.columns}
        for name in outline.may_have_gaps.difference(reading.carried):
            self.searched.pop(name, None)
        self.searched |= {name: table.column(name) for name in weighting.fields}
        self.searched = {name: column for name, column in self.searched.items() if not column.complete}
        if reading.precision is not None:
            self.carried[PRECISION] = Column("number", reading.precision.of(table))
        self.set_aside = np.array(list(table.origin.set_aside)) if table.origin and table.origin.set_aside else None
        self._recoded: dict[int, Indices] = {}

    def read(self, start: int, stop: int, scratch: Vector | None, exact: bool) -> Block:
        width, height = len(self.design.shift), stop - start
        x = (np.empty(width * height) if scratch is None else scratch[: width * height]).reshape(width, height)
        with np.errstate(all="ignore"):
            return _BlockBuilder(self, slice(start, stop)).build(x, np.zeros(x.shape) if exact else None)

    def codes(self, category: Category, values: Column) -> Indices:
        if values.kind != "text":
            return category.codes(values)
        # Matching a text column's levels once serves every block.
        if id(category) not in self._recoded:
            every_level = np.append(np.arange(len(values.levels)), -1)
            self._recoded[id(category)] = category.codes(Column("text", every_level, values.levels))
        return np.asarray(self._recoded[id(category)].take(values.values))


class _BlockBuilder:
    """One block in the making. `dropped` marks the rows that will be left out of it."""

    def __init__(self, reader: BlockReader, rows: slice) -> None:
        self.reader, self.design, self.rows = reader, reader.design, rows
        self.index = np.arange(reader.first_row + rows.start, reader.first_row + rows.stop)
        self.dropped: Mask | None = None
        self.gaps: set[str] = set()
        self.averaged: dict[str, Mask] = {}
        self._codes: dict[tuple[str, str], Indices] = {}

    def build(self, x: Matrix, low: Matrix | None) -> Block:
        reader, design, reading = self.reader, self.design, self.reader.reading
        shift = design.shift if low is None else np.zeros(len(x))
        weights = None
        if reader.set_aside is not None:  # A file's totals and notes.
            self.drop(np.isin(self.index, reader.set_aside))
        if reader.weights is not None:
            weights = reader.weights[self.rows] / reading.mean_weight
            self.drop(weights == 0)
            weights = None if reading.weighting.is_equal else weights
        for name, column in reader.searched.items():
            self.drop_missing(name, column)
        if len(irregular := reader.gather.copy(self.rows.start, shift, x)):
            self.examine_plain(x, irregular)
        x[: design.intercept] = 1.0
        self.fill_derived(x, low, shift)
        if low is not None and np.count_nonzero(design.shift):
            shift_columns(x, low, design.shift)
        y = self.response() if reading.response else np.zeros(len(self.index))
        offset = None if design.offset is None else self.finite_values(design.offset, design.outline.offset)
        carried = {name: column.take(self.rows) for name, column in reader.carried.items()}
        if reader.counts is not None:
            carried[FREQUENCY] = reader.counts.take(self.rows)
        block = Block(
            x.T, y, self.index, weights, offset, carried, None if low is None else low.T, frozenset(self.gaps)
        )
        block.indicators = self.indicators(reader.apart) if reader.apart else None
        if reading.faults is not None and self.averaged:
            counts = {text: len(self.kept(rows)) for text, rows in self.averaged.items()}
            reading.faults.averaged.append(Counter(counts))
        return block if self.dropped is None else block.take(~self.dropped)

    def examine_plain(self, x: Matrix, irregular: Indices) -> None:
        layout = self.design.layout
        names = dict.fromkeys(layout.plain_at[j] for j in irregular.tolist())
        missing, has_infinity = missing_rows(irregular, x)
        if self.reader.reading.missing == "drop" and not has_infinity and self.reader.reading.faults is None:
            self.drop(missing)
            self.gaps.update(names)
            return
        for name in names:
            self.drop_missing(name, self.reader.columns[name])
        for name in names:
            span = slice(place := layout.plain[name], place + max(1, self.design.widths.get(name, 1)))
            self.require_finite(x[span], self.design.names[span], [name])

    def indicators(self, layout: Layout) -> Indicators:
        codes = [list(map(self.codes, term.categories)) for term in layout.coded]
        cells = np.vstack(list(map(CodedTerm.cells_of, layout.coded, codes)))
        levels = np.array(list(map(CodedTerm.levels_of, layout.coded, codes)), np.int32)
        has_values = any(term.numbers for term in layout.coded)
        values = np.vstack(list(map(self.coded_values, layout.coded))) if has_values else None
        found = layout.indicators(cells, values, levels)
        if any(category.text in self.averaged for term in layout.coded for category in term.categories):
            found.averages = layout.averages
        return found

    def coded_values(self, term: CodedTerm) -> Matrix:
        values = np.ones((term.parts, len(self.index)))
        if term.numbers and not fill_term(term.numbers, self.value_of, self.codes, np.zeros(term.parts), values):
            self.require_finite(values, names_of(term.numbers), list(self.reader.columns))
        return values

    def fill_derived(self, x: Matrix, low: Matrix | None, shift: Vector) -> None:
        layout = self.design.layout
        for term, span in layout.derived:
            if layout.exact_columns[span.start]:
                x[span], rounded_off = exact_powers(term[0], self.value_of)
                is_finite = not len(shift_in_place(np.arange(span.start, span.stop), shift, x))
                (x if low is None else low)[span] += rounded_off if is_finite else np.nan_to_num(rounded_off)
            else:
                is_finite = fill_term(term, self.value_of, self.codes, shift[span], x[span])
            if not (self.fill_averages(term, shift[span], x[span]) and is_finite):
                self.require_finite(x[span], self.design.names[span], list(layout.derived_from))

    def fill_averages(self, term: Sequence[Factor], shift: Vector, out: Matrix) -> bool:
        """In the rows that have a new level. Returns whether they are finite."""
        if not (new := [self.averaged[f.text] for f in term if isinstance(f, Category) and f.text in self.averaged]):
            return True
        rows, sizes_of = np.flatnonzero(np.any(new, axis=0)), self.reader.reading.sizes

        def indicators(category: Category) -> Matrix:
            sizes = sizes_of(category, self.index[rows]) if sizes_of else None
            return category.averaged(self.codes(category)[rows], sizes)

        out[:, rows] = averaged_term(term, lambda name: self.value_of(name)[rows], indicators) - shift[:, None]
        return math.isfinite(out[:, rows].sum())

    def value_of(self, name: Name) -> Vector:
        return numbers_of(self.reader.columns[name.name].take(self.rows), name)

    def response(self) -> Vector:
        design = self.design
        if design.classes is not None:
            codes = self.read_codes(design.classes, may_average=False)
            return np.asarray(codes if design.positive is None else codes == design.positive, dtype=float)
        return self.finite_values(design.response, design.outline.response)

    def finite_values(self, node: Node, written: Node | None) -> Vector:
        values = np.asarray(evaluate(node, self.value_of))
        values = np.ascontiguousarray(values if values.ndim else np.full(len(self.index), values))
        if not math.isfinite(values.sum()):
            self.refuse(~np.isfinite(values), lambda k: self.not_finite(str(written), values[k], k, names_in(node)))
        return values

    def codes(self, category: Category) -> Indices:
        if (key := category.key) not in self._codes:
            self._codes[key] = self.read_codes(category, may_average=True)
        return self._codes[key]

    def read_codes(self, category: Category, may_average: bool) -> Indices:
        node = category.node
        if is_column(node):
            values = self.reader.columns[node.name].take(self.rows)
        else:
            values = Column("number", self.finite_values(node, node))
        codes = self.reader.codes(category, values)
        if not (new := codes == UNKNOWN).any():
            return codes
        # A pool that had no rare level in training has no coefficient for a new one.
        if may_average and category.sizes is not None and (self.reader.reading.average or category.pooled):
            self.averaged[category.text] = new
            return codes
        first, gaps = self.first_kept(new), values.missing()

        def error_of(row: int) -> UnknownLevel:
            level = str(category.filler) if gaps[row] else spell(values.label(values.values[row]))
            # Searching many levels for a near miss is too slow to do in every block.
            is_worthwhile = row == first and (len(category.levels) <= FEW_LEVELS or not self.index[0])
            hint = " " + suggestion(level, map(spell, category.levels), "levels it saw") if is_worthwhile else ""
            after = f" has {shorten(level)!r} for {category.text}, which the fit never saw.{hint}"
            return UnknownLevel(RowText("Row ", self.index[row], after), column=names_in(node)[0])

        self.refuse(new, error_of)
        return codes

    def require_finite(self, columns: Matrix, names: Sequence[str], inputs: list[str]) -> None:
        def error_of(row: int) -> NotFinite:
            k = int(np.argmin(np.isfinite(columns[:, row])))
            term = names[k]
            used = [name for name in inputs if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", term)]
            return self.not_finite(term, columns[k, row], row, used)

        self.refuse(np.asarray(~np.isfinite(columns).all(axis=0)), error_of)

    def not_finite(self, text: str, value: float, row: int, inputs: list[str]) -> NotFinite:
        cells = {name: self.reader.columns[name].take(self.rows) for name in inputs[:3] if name != text}
        causes = [f"{name} = {cell.label(cell.values[row])}" for name, cell in cells.items() if cell.kind != "matrix"]
        before = f"{shorten(text)} is {'undefined' if math.isnan(value) else 'infinite'} in row "
        where = f", where {shorten(' and '.join(causes), 200)}" if causes else ""
        after = f"{where}. Correct or remove that row, or change the term."
        column = {"column": inputs[0]} if len(inputs) == 1 else {}
        return NotFinite(RowText(before, self.index[row], after), field="formula", **column)

    def drop_missing(self, name: str, column: Column) -> None:
        missing = column.take(self.rows).missing()
        if self.reader.reading.missing == "error" and (row := self.first_kept(missing)) is not None:
            after = '. Fill it in, or set missing to "drop" to leave such rows out.'
            detail = RowText(f"Column {shorten(name)!r} has no value in row ", self.index[row], after)
            raise MissingValues(detail, column=name, field="missing")
        if (faults := self.reader.reading.faults) is not None:
            faults.add_gaps(self.index[self.kept(missing)], name)
        if self.drop(missing):
            self.gaps.add(name)

    def refuse(self, rows: Mask, error_of: Callable[[int], RegressdError]) -> None:
        reading = self.reader.reading
        if not len(faulty := self.kept(rows)):
            return
        if reading.faults is not None:
            reading.faults.add(self.index[faulty], lambda place: error_of(int(faulty[place])))
        elif not reading.lenient:
            raise error_of(int(faulty[0]))
        self.drop(rows)

    def drop(self, rows: Mask) -> bool:
        if found := bool(np.count_nonzero(rows)):
            self.dropped = rows if self.dropped is None else self.dropped | rows
        return found

    def kept(self, rows: Mask) -> Indices:
        return np.flatnonzero(rows if self.dropped is None else rows & ~self.dropped)

    def first_kept(self, rows: Mask) -> int | None:
        return int(kept[0]) if len(kept := self.kept(rows)) else None
