"""From the cells of one column, in any format, to its kind and values.

The whole column decides, so a late fraction or a late word counts as much as an early one.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from service.formats.dates import ORDERS, is_date, read_date
from service.formats.errors import UnreadableFile
from service.formats.numerals import MARK_NAMES, Mark, Numeral, is_numeral, read_numeral
from solver.arrays import Indices, Mask, Vector
from solver.errors import NotANumber, Notice, shorten
from solver.run import checkpoint
from solver.table import Column

MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", r"\n"}
)
_TRUTHS = {"true": 1.0, "false": 0.0}
_MAY_BE_A_VALUE = re.compile(r"\d|inf", re.IGNORECASE)
_PADDED_CODE = re.compile(r"0\d+")
_WORDS_PER_CHECKPOINT = 20_000


class Cells(NamedTuple):
    """Cells held as text have `codes` into `words`, and the others -1. `numbers` is NaN but for numbers."""

    numbers: Vector
    codes: Indices
    words: Sequence[str]

    def labels(self) -> Column:
        """Each cell as written, without padding. Only an empty cell is missing."""
        codes, words = self.codes, self.words
        if not np.isnan(self.numbers).all():
            spelled = Column("number", self.numbers).as_text()
            codes = np.where(spelled.values < 0, codes, spelled.values + len(words))
            words = [*words, *spelled.levels]
        merged, levels = encode(tidy(word) or None for word in words)
        return Column("text", np.append(merged, np.int32(-1))[codes], levels)

    def first(self, chosen: Mask) -> tuple[int, str]:
        """The first row, from 0, that holds one of the `chosen` words, and that word."""
        row = int(np.argmax(np.append(chosen, False)[self.codes]))
        return row, shorten(self.words[self.codes[row]].strip())

    def count(self, chosen: Mask) -> int:
        return int(np.count_nonzero(np.append(chosen, False)[self.codes]))

    def spread(self, values: Vector) -> Vector:
        """One value per row, given one per word."""
        return np.where(self.codes < 0, self.numbers, np.append(values, np.nan)[self.codes])


def tidy(word: str) -> str:
    return unicodedata.normalize("NFC", word.strip())


def encode(words: Iterable[str | None]) -> tuple[Indices, list[str]]:
    """Codes into the distinct words, with -1 for None."""
    seen: dict[str, int] = {}
    codes = [-1 if word is None else seen.setdefault(word, len(seen)) for word in words]
    return np.array(codes, np.int32), list(seen)


def is_value(word: str) -> bool:
    return bool(_MAY_BE_A_VALUE.search(word)) and (is_numeral(word) or is_date(word))


@dataclass
class Interpreter:
    """Types the columns of one table, and collects its notices.

    `mark` is the decimal mark for numbers that read both ways, or None to refuse them. `typed` says
    that the format tells numbers from text, so that text which holds digits was perhaps meant as text.
    """

    mark: Mark | None = "."
    typed: bool = True
    field_name: str = "data"
    first_row: int = 0
    notices: list[Notice] = field(default_factory=list)

    def column(self, name: str, cells: Cells) -> Column:
        words = [word.strip() for word in cells.words]
        folded = [word.lower() for word in words]
        written = set(folded) - MISSING_MARKERS
        if not written:
            return Column("number", cells.numbers)
        native = cells.numbers[~np.isnan(cells.numbers)]
        if written <= _TRUTHS.keys() and np.isin(native, (0, 1)).all():
            return Column("boolean", cells.spread(np.array([_TRUTHS.get(word, np.nan) for word in folded])))
        if not len(native) and not any(map(_MAY_BE_A_VALUE.search, written)):
            return cells.labels()
        if self.typed and not len(native) and _are_padded_codes(written):
            return cells.labels()

        present = np.array([word not in MISSING_MARKERS for word in folded])
        numerals = {mark: _read_numerals(words, mark) for mark in _marks_to_try(words)}
        numbers = {
            MARK_NAMES[mark]: np.array([numeral.value if numeral else np.nan for numeral in read])
            for mark, read in numerals.items()
        }
        if len(native) or _prevail(cells, present, numbers.values()):
            preferred = MARK_NAMES.get(self.mark or "")
            way = self._choose(name, cells, present, numbers, preferred, "number")
            mark: Mark = "." if way == MARK_NAMES["."] else ","
            self._check_units(name, cells, numerals[mark])
            self._report_numbers(name, cells, numbers, way)
            return Column("number", cells.spread(numbers[way]))
        dates = _read_dates(words, present)
        if _prevail(cells, present, dates.values()):
            return Column(
                "date", cells.spread(dates[self._choose(name, cells, present, dates, None, "date")])
            )
        return cells.labels()

    def _choose(
        self,
        name: str,
        cells: Cells,
        present: Mask,
        ways: dict[str, Vector],
        preferred: str | None,
        noun: str,
    ) -> str:
        """The one way of reading that fits every cell."""
        strays = {way: present & np.isnan(values) for way, values in ways.items()}
        fitting = [way for way in ways if not strays[way].any()]
        if not fitting:
            fewest = min(strays.values(), key=cells.count)
            raise NotANumber(
                f"Column {shorten(name)!r} holds {noun}s, but {self._cite(cells, fewest)}. Correct that cell, "
                f"leave it empty if the value is missing, or write C({shorten(name)}) to use the column as "
                "categories.",
                **self._facts(name, cells, fewest),
            )
        if preferred in fitting:
            return preferred
        for other in fitting[1:]:
            if (differing := present & (ways[fitting[0]] != ways[other])).any():
                raise UnreadableFile(
                    f"In column {shorten(name)!r}, {self._cite(cells, differing)}, which reads differently "
                    f"with a {fitting[0]} and with a {other}, and no other cell settles it. {_FIXES[noun]}",
                    **self._facts(name, cells, differing),
                )
        return fitting[0]

    def _check_units(self, name: str, cells: Cells, numerals: list[Numeral | None]) -> None:
        """Refuse two currencies, or percentages beside plain numbers, which may be fractions."""
        units = [numeral.unit if numeral else "" for numeral in numerals]
        if not any(units):
            return
        _, example = cells.first(np.array([bool(unit) for unit in units]))
        unit = next(
            unit for word, unit in zip(cells.words, units, strict=True) if shorten(word.strip()) == example
        )
        others = np.array(
            [bool(n and n.unit != unit and (n.unit or (unit == "%" and n.value))) for n in numerals]
        )
        bare = unit == "%" and np.nan_to_num(cells.numbers).any()
        if others.any() or bare:
            odd = others if others.any() else np.array([bool(unit) for unit in units])
            raise NotANumber(
                f"Column {shorten(name)!r} mixes units: {self._cite(cells, odd)}, unlike other rows. "
                "Write every value in one unit.",
                **self._facts(name, cells, odd),
            )
        self._note(
            "units_removed", f"Column {shorten(name)!r} was read without its {unit} sign, as in {example!r}."
        )

    def _report_numbers(self, name: str, cells: Cells, ways: dict[str, Vector], way: str) -> None:
        values = ways[way]
        open_to_doubt = ~np.isnan(values) & np.any(
            [np.abs(other - values) > 0 for other in ways.values()], axis=0
        )
        if self.typed:
            _, example = cells.first(~np.isnan(values))
            self._note(
                "text_read_as_numbers",
                f"Column {shorten(name)!r} holds text such as {example!r}, which was read as numbers. "
                f"Write C({shorten(name)}) to use it as categories.",
            )
        elif open_to_doubt.any() and (way == MARK_NAMES[","] or any("," in word for word in cells.words)):
            row, example = cells.first(open_to_doubt)
            value = values[cells.codes[row]]
            self._note(
                "decimal_mark",
                f"Column {shorten(name)!r} was read with a {way}: {example!r} is {value:.15g}.",
            )

    def _cite(self, cells: Cells, chosen: Mask) -> str:
        row, word = cells.first(chosen)
        return f"row {self.first_row + row + 1} has {word!r}"

    def _facts(self, name: str, cells: Cells, chosen: Mask) -> dict[str, object]:
        return {"field": self.field_name, "column": name, "row": self.first_row + cells.first(chosen)[0] + 1}

    def _note(self, code: str, detail: str) -> None:
        if (notice := Notice(code, detail)) not in self.notices:
            self.notices.append(notice)


_FIXES = {
    "number": "Save the numbers with a decimal point, no thousands separators, and commas between columns.",
    "date": "Write the dates with the year first, as in 2024-01-31.",
}


def _are_padded_codes(words: set[str]) -> bool:
    return any(map(_PADDED_CODE.fullmatch, words)) and all(map(str.isalnum, words))


def _marks_to_try(words: list[str]) -> tuple[Mark, ...]:
    return (".", ",") if any("." in word or "," in word for word in words) else (".",)


def _in_batches(words: list[str]) -> Iterable[str]:
    for start in range(0, len(words), _WORDS_PER_CHECKPOINT):
        checkpoint()
        yield from words[start : start + _WORDS_PER_CHECKPOINT]


def _read_numerals(words: list[str], mark: Mark) -> list[Numeral | None]:
    return [read_numeral(word, mark) for word in _in_batches(words)]


def _read_dates(words: list[str], present: Mask) -> dict[str, Vector]:
    ways = {}
    for order in ORDERS:
        days = np.array([read_date(word, order) for word in _in_batches(words)], float)
        ways[f"leading {order}"] = days
        if all(word[:4].isdigit() for word, wanted in zip(words, present, strict=True) if wanted):
            break  # Only a year has four digits, so every order reads these alike.
    return ways


def _prevail(cells: Cells, present: Mask, ways: Iterable[Vector]) -> bool:
    """Whether values are the rule and other text the exception, by rows or by distinct spellings."""
    values = np.any([~np.isnan(way) for way in ways], axis=0)
    text = present & ~values
    return bool(values.any()) and (cells.count(values) >= cells.count(text) or values.sum() > text.sum())
