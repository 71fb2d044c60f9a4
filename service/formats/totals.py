"""Rows that sum up other rows, and so are not observations.

A label is not enough to tell, as Total is also a company. Neither is a sum, as 1, 2, 3 is also data.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import TypeGuard

import numpy as np
import polars as pl

from regressd.solver.base.arrays import Indices, Mask, Vector
from regressd.solver.base.errors import Notice, RegressdError, shorten
from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.cells.numerals import Mark
from regressd.solver.data.origin import TextOrigin

from .frames import Frame, collected, column_of, height, series_reader
from .layout import Row, filled, is_text

_CLOSING_ROWS = 8
_COLUMNS_TO_CHECK = 8
_DISPLAY_ROUNDING = 2e-3  # The relative error of cells that were rounded for display after the sum was taken.
_LARGEST_SUMMAND = 1e290  # A sum of larger cells could overflow.
_TOTAL = r"(?:(?:sub-?)?totals?|total[et]|totaal|sum|summe|somme|suma|gesamt\w*|insgesamt|итого|合計|合计|总计)"
_SUBTOTAL = rf"(?i)^\s*{_TOTAL}\b|\b{_TOTAL}\W*$"
_PLAIN_TOTAL = re.compile(rf"(grand )?{_TOTAL}\W*", re.IGNORECASE)
_SUMMARY = re.compile(rf"\b({_TOTAL}|all|overall|mean|average|avg)\b", re.IGNORECASE)


def find_totals(frame: Frame, holds_values: Sequence[bool], mark: Mark | None, notices: list[Notice]) -> dict[int, Row]:
    """The totals and any notes below them, by row from 0. `frame` has its columns named by position."""
    if _starts_with_numbers(frame) and not frame.to_series(0).has_nulls():
        return {}  # No row has a label, or lacks one.
    closing = _rows(frame.slice(max(height(frame) - _CLOSING_ROWS, 0)))
    first = height(frame) - len(closing)
    candidates = _closing_candidates(closing)
    end = first + min(candidates, default=len(closing))
    inner = _labelled_rows(frame, end)
    if not candidates and not len(inner):
        return {}

    columns = _number_columns(frame, holds_values, Interpreter(mark, TextOrigin(mark)))
    is_data = np.ones(first + len(closing), bool)
    # The last subtotal may be among the closing rows.
    for subtotals in (np.append(inner, end), inner) if len(inner) and candidates else (inner,):
        if _are_subtotals(subtotals, columns):
            is_data[subtotals] = False
            break
    for at in candidates:
        if _sums_up(closing[at], first + at, is_data[: first + at], columns):
            is_data[first + at :] = False
            break
    if is_data[-1] and _PLAIN_TOTAL.fullmatch(_label(closing[-1])) and not len(inner):
        detail = f"The last row, {shorten(_label(closing[-1]))!r}, is not the sum of the others, so it was kept."
        notices.append(Notice("totals_kept", detail))
    totals: list[int] = np.flatnonzero(~is_data).tolist()
    return {at: row for at, row in zip(totals, _rows(frame.filter(_is_among(totals))), strict=True) if any(row)}


def with_gaps_in(frame: Frame, rows: list[int]) -> Frame:
    return frame.select(pl.when(~_is_among(rows)).then(pl.all()).name.keep()) if rows else frame


def _is_among(rows: list[int]) -> pl.Expr:
    return pl.int_range(pl.len()).is_in(rows)


def _rows(frame: Frame) -> list[Row]:
    return [["" if cell is None else str(cell).strip() for cell in row] for row in collected(frame).rows()]


def _starts_with_numbers(frame: Frame) -> TypeGuard[pl.DataFrame]:
    return isinstance(frame, pl.DataFrame) and frame.to_series(0).dtype != pl.String


def _labelled_rows(frame: Frame, end: int) -> Indices:
    if _starts_with_numbers(frame):
        return np.empty(0, np.intp)
    found = frame.head(end).select(pl.col("0").str.contains(_SUBTOTAL).arg_true())
    return collected(found).to_series().to_numpy().astype(np.intp)


def _label(row: Row) -> str:
    return next(filter(None, row), "")


def _closing_candidates(closing: list[Row]) -> list[int]:
    """The last rows that are labelled as summaries or lack their label. Only notes may follow them."""
    found: list[int] = []
    for at, row in reversed(list(enumerate(closing))):
        if filled(row) > 1 and (_SUMMARY.search(_label(row)) or (not row[0] and at == len(closing) - 1)):
            found.insert(0, at)
        elif filled(row) > 1 or (any(row) and not is_text(_label(row))):
            break
    return found


def _number_columns(frame: Frame, holds_values: Sequence[bool], interpreter: Interpreter) -> list[Vector]:
    series, columns = series_reader(frame), []
    for place in islice(np.flatnonzero(holds_values), _COLUMNS_TO_CHECK):
        try:
            column = column_of(series(str(place)), interpreter)
        except RegressdError:
            continue  # It may hold the label itself.
        if column.kind == "number":
            columns.append(np.where(np.abs(column.values) < _LARGEST_SUMMAND, column.values, np.nan))
    return columns


def _agree(written: Vector | float, exact: Vector | float) -> Mask:
    return np.asarray(np.isclose(written, exact, rtol=_DISPLAY_ROUNDING, atol=0))


def _are_subtotals(rows: Indices, columns: list[Vector]) -> bool:
    """Whether all their numbers are sums of the rows since the one before."""
    checks = []
    for column in columns if len(rows) else []:
        running = np.nancumsum(column)
        sums = np.diff(running[rows], prepend=0) - column[rows]
        checks.append(_agree(column[rows], sums)[~np.isnan(column[rows])])
    return any(map(len, checks)) and all(check.all() for check in checks)


def _sums_up(row: Row, at: int, is_data: Mask, columns: list[Vector]) -> bool:
    pairs = [(column[at], column[:at][is_data]) for column in columns if not np.isnan(column[at])]
    pairs = [(cell, above[~np.isnan(above)]) for cell, above in pairs]
    pairs = [(cell, above) for cell, above in pairs if np.count_nonzero(above) > 1]
    sums = [bool(_agree(cell, above.sum())) for cell, above in pairs]
    label = _label(row)
    if not pairs:
        return False
    if _PLAIN_TOTAL.fullmatch(label):  # Other columns may hold ratios, or count rows that are not shown.
        return any(sums) or all(cell > above.sum() > 0 for cell, above in pairs)
    if not _SUMMARY.search(label):
        return all(sums) and (len(pairs) > 1 or at > 4) and at > 2
    means = [bool(_agree(cell, above.mean())) for cell, above in pairs]
    return 2 * sum(sums) >= len(pairs) or all(np.logical_or(sums, means))
