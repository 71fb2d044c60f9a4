"""CSV that is safe to open in a spreadsheet: users' text stays text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
# Spreadsheets in many locales split at semicolons, which would start a new cell inside unquoted text.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def csv_lines(columns: Mapping[str, Iterable[object]]) -> Iterator[str]:
    """A header, then one line per row. Numbers keep all their digits; None and NaN are empty cells."""
    cells = [map(_cell, chain([name], values)) for name, values in columns.items()]
    # A lone empty cell is quoted, because readers skip an empty line and would lose the row.
    return ((",".join(row) or '""') + "\n" for row in zip(*cells, strict=True))


def csv_text(columns: Mapping[str, Iterable[object]]) -> str:
    return "".join(csv_lines(columns))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else ""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    text = as_text_cell(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
