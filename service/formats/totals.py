"""Closing rows that sum up the table, and so are not observations."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from service.formats.layout import Row, filled, is_text
from service.formats.numerals import read_numeral
from solver.arrays import Vector

CLOSING_ROWS = 8

_LABEL = re.compile(
    r"\b(totals?|totale|totaal|totalt|sums?|summe|somme|suma|gesamt\w*|insgesamt|all|overall|mean|average|avg)\b"
    r"|合計|合计|总计|итого|σ",
    re.IGNORECASE,
)
_COLUMNS_TO_CHECK = 8


def find_totals(closing: list[Row], numbers_above: Callable[[int, int], Vector | None]) -> int | None:
    """Which of the `closing` rows starts the totals. Only labelled rows and notes may follow it.

    `numbers_above(row, column)` gives the numbers above that cell, or None in a column of text. A label
    is not enough, as Total is also a company, and neither is a sum, as 1, 2, 3 is also data.
    """
    found = None
    for at in reversed(range(len(closing))):
        row = closing[at]
        if has_label(row) or (row[0] == "" and at == len(closing) - 1):
            matches = _matches(row, lambda column, at=at: numbers_above(at, column), labelled=has_label(row))  # type: ignore[misc]
            if any(matches) if has_label(row) else len(matches) > 1 and all(matches):
                found = at
        elif filled(row) > 1 or not any(map(is_text, row)):
            break
    return found


def has_label(row: Row) -> bool:
    label = next(filter(None, row), "")
    return len(label) < 40 and _LABEL.search(label) is not None


def _matches(row: Row, above: Callable[[int], Vector | None], *, labelled: bool) -> Sequence[bool]:
    """For the first few numbers in the row, whether each is its column's sum (or, if labelled, mean)."""
    matches: list[bool] = []
    for column, cell in enumerate(row):
        readings = [numeral.value for mark in (".", ",") if (numeral := read_numeral(cell, mark))]
        if not readings or (numbers := above(column)) is None:
            continue
        numbers = numbers[np.isfinite(numbers)]
        if len(numbers) >= (2 if labelled else 3) and numbers.any():
            matches.append(_sums_up(readings, _last_place(cell), numbers, labelled))
        if len(matches) == _COLUMNS_TO_CHECK:
            break
    return matches


def _last_place(cell: str) -> float:
    fraction = re.search(r"[.,](\d{1,15})\D*$", cell)
    return 10.0 ** -len(fraction[1]) if fraction else 0.0


def _sums_up(readings: list[float], last_place: float, numbers: Vector, labelled: bool) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(numbers.sum())
    if not labelled:
        return any(math.isclose(value, total, rel_tol=1e-9) for value in readings)
    # Each cell may have been rounded after the sum was taken. Subtotals above it count everything twice.
    rounding = last_place * math.sqrt(len(numbers))
    targets = [
        (total, rounding, 1e-3),
        (total / 2, rounding, 1e-9),
        (total / len(numbers), last_place / 2, 1e-9),
    ]
    return any(
        math.isclose(value, target, rel_tol=relative, abs_tol=absolute)
        for value in readings
        for target, absolute, relative in targets
    )
