"""Codes that stand for a missing value: those that a request declares, and those that look like one."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..base.arrays import Vector
from ..base.errors import NotANumber, Notice, RegressdError, shorten
from ..base.threads import map_in_threads
from ..linalg.row_products import TASK_ENTRIES
from .cells.cells import Cells, tidy
from .cells.kinds import Interpreter, read_value
from .origin import BARE_GAPS
from .table import Column, Label, Source, Table, spell

Codes = Sequence[str | float] | None

# Runs of nines, surveys' codes for a refusal, and the fill values of well logs, integer types, rasters and netCDF.
_USUAL_CODE = re.compile(
    r"-?(99+(\.9+)?|99+[78]|7777+|8888+|3276[78]|214748364[78])|-(9|77|88|777|888|999\.25)|65535"
    r"|-?(1e\+[23]0|9\.96921e\+36|3\.402823e\+38)"
)
_FAR = 4  # A code lies this many times the range of the other values beyond them. A skewed column's tail does not.
_SAMPLED_ROWS = 4096
_SAMPLING_ERROR = 0.05  # Over four standard errors of a normal sample's standard deviation.


def with_missing_codes(source: Source, codes: Codes) -> Source:
    """`codes` are further spellings of a gap, in any column. With an empty list, even a bare NA is a label."""
    return source if codes is None else source.through(_Recoding(codes).apply)


def as_sent(source: Source, codes: Codes, levels: Mapping[str, Collection[Label]]) -> Source:
    """Rows for a model to score: `with_missing_codes`, and with the rows that a fit sets aside as totals.

    `levels` are those that the model knows, by column. They decide whether a bare NA is a label, which the
    few rows of one request could not.
    """
    if codes is None and isinstance(source, Table) and source.origin is None:
        return source
    return source.through(_Recoding(codes, levels).apply)


class _Recoding:
    def __init__(self, codes: Codes, levels: Mapping[str, Collection[Label]] | None = None) -> None:
        self.keeps_bare_gaps = codes is not None and not codes
        self.words = {tidy(spell(code)) for code in codes or ()}
        self.levels = None if levels is None else {name.casefold(): known for name, known in levels.items()}
        numbers, days = ([read_value(word, kind) for word in self.words] for kind in ("number", "date"))
        with np.errstate(over="ignore"):  # A file of single precision holds -999.9 as -999.90002.
            numbers += [float(np.float32(number)) for number in numbers if number % 1 or abs(number) > 2**53]
        self.numbers = [number for number in numbers if not math.isnan(number)]
        self.values = {"number": self.numbers, "matrix": self.numbers, "date": days}

    def apply(self, table: Table) -> Table:
        return Table(
            table.names,
            table.n_rows,
            partial(self._column, table),
            partial(self._text, table),
            has_codes=table.has_codes,
            notices=table.notices,
            first_row=table.first_row,
            lone_numbers={name: value for name, value in table.lone_numbers.items() if value not in self.numbers},
            origin=replace(table.origin, bare_gaps=False) if table.origin and self.levels is None else None,
        )

    def _declared(self, labels: Sequence[str]) -> set[str]:
        found = self.words.intersection(labels)
        return found.union(x for x in labels if read_value(x, "number") in self.numbers) if self.numbers else found

    def _text(self, table: Table, name: str) -> Column:
        column, known = table.written(name), (self.levels or {}).get(name.casefold())
        if self.levels is not None and (cells := table.set_aside(name)):
            cells = {row: cell for row, cell in cells.items() if known is None or cell in known}
            codes = {label: code for code, label in enumerate(dict.fromkeys([*column.levels, *cells.values()]))}
            column = replace(column, values=column.values.copy(), levels=list(codes))
            column.values[list(cells)] = [codes[cell] for cell in cells.values()]
        gaps = self._declared(column.levels)
        if table.origin and table.origin.bare_gaps and not self.keeps_bare_gaps:
            gaps |= table.origin.gaps_among(name, column.levels) if known is None else BARE_GAPS.difference(known)
        return column.without(gaps)

    def _column(self, table: Table, name: str) -> Column:
        try:
            column = table.column(name)
        except NotANumber:
            if not self.words:
                raise
            column = self._retyped(table, name)  # The stray text may be a code, here or in another partition.
        else:
            if column.kind == "text":
                declared, column = self._declared(column.levels), self._text(table, name)
                # Codes hide a column's kind only from true and false, or where they outnumber its values.
                if declared and not column.ordered and len(column.levels) <= max(len(declared), 2):
                    column = self._retyped(table, name)
        if column.kind == "text":
            return column
        if self.levels is not None and (cells := table.set_aside(name)):
            mark = table.origin and table.origin.mark
            column = Column(column.kind, column.values.copy())
            column.values[list(cells)] = [read_value(cell, column.kind, mark or ".") for cell in cells.values()]
        if (codes := self.values.get(column.kind)) and (coded := np.isin(column.values, codes)).any():
            return Column(column.kind, np.where(coded, np.nan, column.values))
        return column

    def _retyped(self, table: Table, name: str) -> Column:
        text, origin = self._text(table, name), table.origin
        notices = table.notices if isinstance(table.notices, list) else []
        interpreter = Interpreter(origin.mark if origin else ".", origin, "data", table.first_row, notices)
        return interpreter.column(name, Cells.of_text(text))


@dataclass(frozen=True)
class _Ends:
    """How often each usual code stands at an end of a column, and the range of its other values."""

    codes: Counter[float]
    low: float
    high: float

    def joined(self, other: "_Ends") -> "_Ends":
        return _Ends(self.codes + other.codes, min(self.low, other.low), max(self.high, other.high))

    def is_suspect(self, code: float) -> bool:
        if code <= -99 and 0 <= self.low <= self.high:
            return True
        return 0 < _FAR * (self.high - self.low) < max(code - self.high, self.low - code)


def suspect_missing_codes(
    source: Source, names: Sequence[str], deviations: Mapping[str, Vector] | None = None
) -> list[Notice]:
    """A warning for each of these columns that holds a usual code for a gap, far from all its other values.

    A fit may know some columns' standard `deviations` over all rows. A code that could harm it would raise that
    above a clean sample's, so the others need not be read again.
    """
    names = list(dict.fromkeys(filter(None, map(source.find, names))))
    if deviations and source.n_rows > 4 * _SAMPLED_ROWS:
        head = source.head()
        names = [name for name in names if not _is_like_its_sample(head, name, deviations.get(name, math.inf))]
    if not names:
        return []
    found = source.reduce(
        partial(_ends_in, names),
        lambda first, second: list(map(_Ends.joined, first, second)),
        names,
    )
    return [
        _warning(name, ends, suspects)
        for name, ends in zip(names, found, strict=True)
        if ends.codes and (suspects := sorted(filter(ends.is_suspect, ends.codes)))
    ]


def _ends_in(names: Sequence[str], table: Table) -> list[_Ends]:
    run = map_in_threads if table.n_rows > TASK_ENTRIES else map
    return list(run(_ends, [_numbers(table, name) for name in names]))


def _numbers(table: Table, name: str) -> Column:
    with suppress(RegressdError):  # It may serve as labels.
        if (column := table.column(name)).kind in ("number", "matrix"):
            return column
    return Column("number", np.empty(0))


def _is_like_its_sample(table: Table, name: str, deviation: float | Vector) -> bool:
    sample = _numbers(table, name).values[:: max(table.n_rows // _SAMPLED_ROWS, 1)].copy(order="K")
    if not (complete := np.isfinite(sample).all(axis=tuple(range(1, sample.ndim)))).all():
        sample = sample[complete]
    if len(sample) < 2 or _ends(Column("number", sample)).codes:
        return False
    return bool(np.all(deviation <= (1 + _SAMPLING_ERROR) * sample.std(axis=0)))


def _ends(column: Column) -> _Ends:
    codes = Counter[float]()
    column = column if column.complete else Column("number", column.values[~np.isnan(column.values)])
    while True:
        values, low, high = column.values, column.lowest, column.highest
        if (code := next((end for end in (low, high) if _USUAL_CODE.fullmatch(_spelled(end))), None)) is None:
            return _Ends(codes, low, high)
        column = Column("number", values[values != code])
        codes[code] = values.size - column.values.size


def _spelled(number: float) -> str:
    return f"{number:.0f}" if number.is_integer() and abs(number) < 2**53 else f"{number:.7g}"


def _warning(name: str, ends: _Ends, suspects: list[float]) -> Notice:
    count, codes = sum(ends.codes[code] for code in suspects), ", ".join(map(_spelled, suspects))
    return Notice(
        "suspect_missing_code",
        f"Column {shorten(name)!r} has {codes} in {count:,} row{'s' * (count > 1)}, while its other values lie "
        f"between {ends.low:.6g} and {ends.high:.6g}. If that marks a missing value, set missing_codes to [{codes}].",
    )
