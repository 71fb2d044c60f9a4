"""Where a table starts in a sheet of text cells, and what its columns are called."""

import re
import statistics
from collections import Counter
from dataclasses import dataclass
from itertools import filterfalse, islice, pairwise, zip_longest
from typing import TypeAlias

from regressd.solver.base.run import checkpoint
from regressd.solver.data.cells.cells import MISSING_MARKERS, PLAIN_NUMBER, is_value, tidy
from regressd.solver.data.origin import BARE_GAPS

Row: TypeAlias = list[str]

_PREAMBLE_ROWS = 50
_ROWS_TO_JUDGE_BY = 12
_MOST_UNIT_ROWS = 3
# A spreadsheet's error, or an identifier such as #1001.
_CELL_WITH_HASH = re.compile(r"#(N/?A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?|[A-Z-]*\d\S*)", re.IGNORECASE)
_NUMBER_OR_GAP = re.compile(r"[-+]?[.\d]++(?:[eE][-+]?\d+)?|NA|")
_UNIT = re.compile(r"[(\[].*[)\]]|[^\s,]{1,24}(?: [^\s,]{1,12}){0,2}")
_LEAST_DESCRIPTIONS = 3  # No row of data has so many different words where all its numbers should be.


@dataclass(frozen=True)
class SheetLayout:
    """The rows before `start` are the `header` and the `preamble` around it. Unnamed columns are ""."""

    header: Row
    has_header: bool
    start: int
    preamble: list[Row]
    holds_values: list[bool]  # For each column, whether its first rows are numbers or dates.
    holds_numbers: list[bool]  # Whether they are all plain numbers.
    n_columns: int  # Any further names have no cells under them in the first rows, and may be an instrument's settings.


def filled(row: Row) -> int:
    return len(row) - row.count("")


def extent(row: Row) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def starts_with_hash(row: Row) -> bool:
    return bool(row) and row[0].startswith("#") and not _CELL_WITH_HASH.fullmatch(row[0])


def without_comments(rows: list[Row], most: int | None = None) -> list[Row]:
    """The first rows that are neither empty nor comments. If all start with #, that is part of the data."""
    return list(islice(filterfalse(starts_with_hash, filter(any, rows)), most)) or list(islice(filter(any, rows), most))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING_MARKERS and not is_value(cell)


def find_layout(rows: list[Row], separator: str) -> SheetLayout:
    """The layout of a table, from its first rows, of which at least one is not empty."""
    typical = _typical_fill(rows)
    top = _skip_details(rows, _skip_titles(rows, typical > 1), typical)
    below = _next_rows(rows, top + 1)
    start, header_at = top + 1, top
    if _is_header(rows[top], below):
        header = rows[top]
        start += _count_unit_rows(rows, top)
    else:
        start, header_at = top, top - 1
        header = _commented_header(rows[header_at], rows[top], separator) if top else []
    body = _next_rows(rows, start)
    # Between commas, one cell too many is more likely a number such as 1,200 without its quotes.
    if header and separator != "," and _has_row_names(header, body):
        header = ["", *header]
    preamble = [row for at, row in enumerate(rows[:start]) if any(row) and not (header and at == header_at)]
    width = len(header) or statistics.mode(map(len, body or [rows[top]]))
    plain = [all(map(_NUMBER_OR_GAP.fullmatch, cells)) and any(cells) for cells in _columns(body, width)]
    n_columns = _reach(header, body) or width
    return SheetLayout(
        header or [""] * width, bool(header), start, preamble, _value_columns(body, width), plain, n_columns
    )


def name_columns(header: Row) -> list[str]:
    """Unnamed columns are V1, V2 and so on. Every bearer of a shared name is numbered, so none is picked."""
    names = [tidy(name) for name in header]
    counts, taken, seen = Counter(names), set(names), Counter[str]()
    for place, name in enumerate(names):
        if name and counts[name] == 1:
            continue
        seen[name] += 1
        new = f"{name}.{seen[name]}" if name else f"V{place + 1}"
        while new in taken:
            new += "_"
        taken.add(new)
        names[place] = new
    return names


def _next_rows(rows: list[Row], start: int) -> list[Row]:
    return without_comments(rows[start:], _ROWS_TO_JUDGE_BY)


def _columns(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    """The cells of each column, with empty ones where a row is short."""
    columns = list(islice(zip_longest(*rows, fillvalue=""), width))
    return columns + [()] * (width - len(columns))


def _value_columns(rows: list[Row], width: int) -> list[bool]:
    return list(map(_holds_values, _columns(rows, width)))


def _holds_values(cells: tuple[str, ...]) -> bool:
    checkpoint()
    others = list(filterfalse(is_value, filterfalse(PLAIN_NUMBER.fullmatch, cells)))
    return len(cells) - len(others) > sum(map(is_text, others))


def _typical_fill(rows: list[Row]) -> int:
    return statistics.median_high([filled(row) for row in rows if any(row) and not starts_with_hash(row)] or [1])


def _skip_titles(rows: list[Row], wide: bool) -> int:
    """The first row that is not empty, a comment or a lone title."""
    written = [at for at, row in enumerate(rows) if any(row)]
    margin = next(place for place, cells in enumerate(zip_longest(*rows)) if any(cells))
    for at in written:
        row = rows[at]
        if not starts_with_hash(row) and not (wide and extent(row) == margin + 1 and _is_title(rows, at, margin)):
            return at
    return written[0]


def _is_title(rows: list[Row], at: int, margin: int) -> bool:
    """A lone number is a title only if names follow; otherwise it is a row with gaps."""
    if is_text(rows[at][margin]):
        return True
    return any(filled(row) > 1 and not any(map(is_value, row)) for row in _next_rows(rows, at + 1)[:3])


def _skip_details(rows: list[Row], top: int, typical: int) -> int:
    """Pass rows such as "Operator:, Ann" or a row of group names, if a better header follows them."""
    passed: list[Row] = []
    for at in range(top, min(top + _PREAMBLE_ROWS, len(rows) - 1)):
        row = rows[at]
        if not any(row) or starts_with_hash(row):
            continue
        n_units = _count_unit_rows(rows, at) if filled(row) >= typical else 0
        if filled(row) >= typical and _heads(row, _next_rows(rows, at + 1 + n_units)):
            if not passed and n_units and _is_station_line(row, rows[at + 1]):
                passed.append(row)
                continue
            set_off = not any(rows[at - 1])
            details = (_is_detail(above, row, set_off) or _is_station_line(above, row, n_units) for above in passed)
            return at if all(details) else top
        if at > top and not is_text(next(filter(None, row))):  # Only a station's line may start with its number.
            break
        passed.append(row)
    return top


def _heads(row: Row, below: list[Row]) -> bool:
    """Whether `row` is all names, directly above rows that look like the rest of the table."""
    if not below or row[0].endswith(":") or any(map(is_value, row)) or BARE_GAPS.intersection(row[1:]):
        return False
    holds = _value_columns(below[len(below) // 2 :], len(row))
    under = [cell for cell, has_values in zip(below[0], holds, strict=False) if has_values]
    return any(map(is_value, under)) and not any(map(is_text, under[:1]))


def _is_detail(row: Row, header: Row, set_off: bool) -> bool:
    """A key with its value, or the names of groups of columns. `set_off` by an empty row, it can be more."""
    if row[0].endswith(":") or (set_off and filled(row) <= 2):
        return True
    return filled(row) < filled(header) and (set_off or filled(row) <= 2 or "" in row[1:])


def _is_station_line(row: Row, header: Row, n_units: int = 0) -> bool:
    """A logger's model, serial number and the like, which have nothing to do with the columns below."""
    has_values = any(map(is_value, row))
    return extent(row) > len(header) + (not has_values) or (has_values and (n_units > 0 or len(row) < len(header)))


def _reach(header: Row, body: list[Row]) -> int | None:
    """How many columns the rows fill, if the header goes on well past the end of every one of them."""
    reach = max(map(extent, body), default=0)
    return reach if reach and extent(header) > max(reach + 1, *map(len, body)) else None


def _is_header(row: Row, below: list[Row]) -> bool:
    values = [cell for cell in row if is_value(cell)]
    if not values:
        return True
    if any(holds and is_text(cell) for cell, holds in zip(row, _value_columns(below, len(row)), strict=True)):
        return True
    # Years or positions beside a name, as in "country, 2019, 2020".
    counting = all(cell.isdecimal() and len(cell) <= 4 for cell in values) and all(
        int(later) == int(earlier) + 1 for earlier, later in pairwise(values)
    )
    return counting and 1 < len(values) < extent(row) and (len(values[0]) == 4 or not row[0])


def _count_unit_rows(rows: list[Row], header_at: int) -> int:
    """The rows under a header that give units and then, as a logger's do, how each value was measured."""
    header, count = rows[header_at], 0
    for at in range(header_at + 1, min(header_at + 1 + _MOST_UNIT_ROWS, len(rows))):
        below = _next_rows(rows, at + 1)
        later = below[len(below) // 2 :]
        # A merged cell repeats the name above it.
        row = ["" if [cell] == header[place : place + 1] else cell for place, cell in enumerate(rows[at])]
        if not _is_units(row[: _reach(header, later)], later, is_first=not count):
            break
        count += 1
    return count


def _is_units(row: Row, below: list[Row], *, is_first: bool) -> bool:
    units = list(filter(None, row))
    if not all(map(is_text, units)):
        return False
    columns = [(cell, cells) for cell, cells in zip(row, _columns(below, len(row)), strict=True) if cell]
    if any(cell in cells for cell, cells in columns):
        return False  # It is a label, or a code for a gap.
    named = [cell for cell, cells in columns if _holds_values(cells) and cell.strip("-?") and cell[0] != "#"]
    if len(set(named)) >= _LEAST_DESCRIPTIONS and len(units) == len(row):
        return True  # A survey's questions, or each column's type.
    if not named or not all(map(_UNIT.fullmatch, units)):
        return False
    over_labels = any(cell.strip("-") and not _holds_values(cells) for cell, cells in columns)
    return not is_first or (
        not over_labels and (sum(_holds_values(cells) for _, cells in columns) > 1 or named[0][0] in "([")
    )


def _commented_header(comment: Row, first: Row, separator: str) -> Row:
    """The names in a comment just above the numbers, where numpy and gnuplot put them."""
    if not starts_with_hash(comment):
        return []
    if comment[0] == "#" and not separator.startswith(" ") and len(comment) > len(first) + 1:
        return ["", *comment[1:]]  # A logger's heading for its row numbers.
    names = list(comment) if comment[0].startswith("# of ") else [comment[0].lstrip("# "), *comment[1:]]
    if len(names) == len(first) + 1 and not names[0]:
        names.pop(0)
    return names if len(names) == len(first) > 1 and not any(name.endswith(":") for name in names) else []


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R's write.table starts each row with a name, and has no heading for them."""
    if len(body) < 2 or any(len(row) != len(header) + 1 or not row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    numbered = names == [str(number) for number in range(1, len(body) + 1)]
    return numbered or (all(map(is_text, names)) and len(set(names)) == len(names))
