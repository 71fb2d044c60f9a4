"""The rows under a header, as frames of text. A line that has a cell for every column always keeps its place.

polars reads a block of lines quickly, but pads short rows and knows no comments. So its result is
kept only when nothing in it looks unusual, and any other block is read row by row.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from operator import not_

import numpy as np
import polars as pl

from regressd.solver.base.errors import Notice, listing, shorten
from regressd.solver.base.run import checkpoint
from regressd.solver.data.cells.cells import is_value
from regressd.solver.data.origin import BARE_GAPS

from .dialect import Dialect
from .layout import Row, SheetLayout, extent, filled, is_text, starts_with_hash
from .upload import Upload

Schema = dict[str, type[pl.DataType]]

_ROWS_PER_CHECKPOINT = 1024
_BYTES_PER_CELL = 16
_QUOTED_GAPS_TO_PLACE = 200
_MISLEADING_START = re.compile(rb"x[\x01^\x9c\xda]")  # polars takes it for zlib, though it is valid text.
_BLANK = r"^\s*$"
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle)\s?:|[*©] ?\w", re.IGNORECASE)
_EXAMPLES = 3


@dataclass
class LeftOut:
    """The lines not read as data, by kind, with the first few of each. "{}" in a kind takes the plural s."""

    counts: Counter[tuple[str, bool]] = field(default_factory=Counter)
    examples: dict[tuple[str, bool], list[str]] = field(default_factory=dict)

    def add(self, kind: str, row: Row, *, in_place: bool = False) -> None:
        """A row that stays `in_place` is left out of fits only."""
        self.counts[kind, in_place] += 1
        if any(row) and self.counts[kind, in_place] <= _EXAMPLES:
            self.examples.setdefault((kind, in_place), []).append(" ".join(filter(None, row)))

    def notices(self) -> Iterator[Notice]:
        for (kind, in_place), count in self.counts.items():
            shown = f": {listing(examples)}" if (examples := self.examples.get((kind, in_place))) else ""
            what = (
                f"{count:,} {kind.format('s' * (count > 1))}{shown}{' and more' if shown and count > _EXAMPLES else ''}"
            )
            in_fits = f"A fit leaves out {what}. Every row keeps its place in predictions."
            yield Notice("lines_skipped", in_fits if in_place else f"Left out {what}.")


class BodyReader:
    def __init__(self, upload: Upload, dialect: Dialect, layout: SheetLayout, left_out: LeftOut) -> None:
        self._upload, self._dialect, self._layout, self._left_out = upload, dialect, layout, left_out
        self._width = len(layout.header)
        self._schema: Schema = {str(place): pl.String for place in range(self._width)}
        # A row may omit closing cells of text. If it omits a number, nothing shows which one.
        last_value = max((place + 1 for place, holds in enumerate(layout.holds_values) if holds), default=1)
        self._shortest = self._width if dialect.is_aligned else last_value
        self._n_rows = self._n_padded = 0
        self.blank_rows: dict[int, Row] = {}  # The empty rows, and the notes that were made empty.
        self.quoted_gaps: set[tuple[int, str]] = set()  # Columns that have "NA" or the like in quotes.

    def read(self, block: str) -> pl.DataFrame:
        """Whole lines as a frame whose columns are named by position, with null for an empty cell."""
        checkpoint()
        # A header of our own keeps polars from taking the first bytes for compressed data.
        header = self._dialect.separator.join(self._schema) + "\n"
        frame = self._read_quickly(content := (header + block).encode(), len(header), self._schema)
        if frame is None:
            frame = self._read_carefully(block)
        self._find_quoted_gaps(frame, content)
        self._n_rows += frame.height
        return frame

    def read_clean(self, content: bytes, start: int) -> pl.DataFrame | None:
        """All the rows from `start`, with named columns of numbers as numbers, unless anything is untidy."""
        columns = zip(self._schema, self._layout.header, self._layout.holds_numbers, strict=True)
        numeric = {place: pl.Float64 for place, name, numbers in columns if numbers and name}
        is_usable = numeric and not _MISLEADING_START.match(content)
        frame = self._read_quickly(content, start, self._schema | numeric) if is_usable else None
        if frame is not None:
            self._find_quoted_gaps(frame, content)
        return frame

    def read_clean_text(self, content: bytes, start: int, place: int) -> pl.LazyFrame:
        """One column of what `read_clean` gave, as it was written."""
        return self._scan(content, start, self._schema).select(pl.nth(place))

    def _scan(self, content: bytes, start: int, schema: Schema) -> pl.LazyFrame:
        """polars is told to skip the lines before `start`, as cutting them off would copy the rest."""
        return pl.scan_csv(
            content,
            has_header=False,
            skip_lines=content.count(b"\n", 0, start),
            separator=self._dialect.separator,
            schema=schema,
            null_values={place: "NA" for place, kind in schema.items() if kind is not pl.String} or None,
            credential_provider=None,
        )

    def _read_quickly(self, content: bytes, start: int, schema: Schema) -> pl.DataFrame | None:
        lines = memoryview(content)[start:]
        # Very short rows would be padded to many times the block's size.
        if self._dialect.is_aligned or _count(lines, "\n") * self._width > len(content):
            return None
        try:
            frame = self._scan(content, start, schema).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # A lone quote makes it panic.
            return None
        text = [place for place, kind in schema.items() if kind is pl.String]
        return None if self._has_odd_text(frame, text, content) or self._has_odd_gaps(frame, lines) else frame

    def _find_quoted_gaps(self, frame: pl.DataFrame, content: bytes) -> None:
        """Neither parser tells which cells were quoted, so the text before such a cell is parsed again."""
        if b'"' not in content:
            return
        text = (cells for cells in compress(frame, map(not_, self._layout.holds_values)) if cells.dtype == pl.String)
        for gap in {gap for cells in text for gap in cells.filter(cells.is_in(BARE_GAPS)).unique()}:
            for found in islice(re.finditer(re.escape(f'"{gap}"'.encode()), content), _QUOTED_GAPS_TO_PLACE):
                line = content[content.rfind(b"\n", 0, found.start()) + 1 : found.end()].decode(errors="replace")
                self.quoted_gaps.add((len(next(self._dialect.rows(line, strict=False))) - 1, gap))

    def _has_odd_text(self, frame: pl.DataFrame, text: list[str], content: bytes) -> bool:
        """Comments, repeated headers, or quotes and line ends that were not understood."""
        if not text:
            return False
        signs = []
        if text[0] == "0" and b"#" in content:
            signs.append(pl.col("0").str.contains(r"^\s*#"))
        if b'"' in content or b"\r" in content:
            signs.append(pl.col(pl.String).str.contains('["\r]'))
        named = {str(place): name for place, name in enumerate(self._layout.header) if name}
        # A repeated header would not have parsed, had any of its words been in a column of numbers.
        if named and not any(is_text(named[place]) for place in named.keys() - text):
            place = min(named, key=lambda place: place not in text)
            signs += [pl.col(place).str.strip_chars() == named[place]] if place in text else []
        return bool(signs) and bool(frame.select(pl.any_horizontal(signs).any()).item())

    def _has_odd_gaps(self, frame: pl.DataFrame, lines: memoryview) -> bool:
        """Empty rows, notes or short rows, all of which end in an empty cell."""
        last, separator = frame.to_series(-1), self._dialect.separator
        if self._width == 1 or not (last.has_nulls() or (last.dtype == pl.String and last.str.contains(_BLANK).any())):
            return False
        blank = [
            pl.col(pl.String).exclude("0").str.contains(_BLANK).fill_null(True),
            pl.col(pl.Float64).exclude("0").is_null(),
        ]
        quoted = pl.sum_horizontal(0, pl.col(pl.String).str.count_matches(separator, literal=True).sum())
        has_empty_row, n_quoted = frame.select(empty=pl.all_horizontal(blank).any(), quoted=quoted).row(0)
        return bool(has_empty_row or _count(lines, separator) != frame.height * (self._width - 1) + n_quoted)

    def _read_carefully(self, block: str) -> pl.DataFrame:
        rows: list[Row] = []
        try:
            for count, row in enumerate(self._dialect.rows(block) if block else ()):
                if count % _ROWS_PER_CHECKPOINT == 0:
                    checkpoint()
                kind = self._aside(row)
                if filled(row) <= 1 < self._width <= len(row) and (kind or not any(row)):
                    self.blank_rows[self._n_rows + len(rows)] = row if kind else []
                    rows.append([""] * self._width)
                    if kind:
                        self._left_out.add(kind, row, in_place=True)
                elif kind:
                    self._left_out.add(kind, row)
                else:
                    rows.append(row if len(row) == self._width else self._fitted(row, len(rows)))
        except csv.Error:
            raise self._upload.unreadable(
                f"Row {self._n_rows + len(rows) + 1} has a quotation mark that does not close at the end "
                'of its cell. Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None
        columns = zip(self._schema, zip(*rows, strict=True) if rows else [()] * self._width, strict=True)
        return pl.DataFrame({place: [cell or None for cell in cells] for place, cells in columns}, self._schema)

    def _aside(self, row: Row) -> str | None:
        """The kind of line that this is, unless it is data."""
        if not any(row):
            return "empty line{}" if len(row) < self._width > 1 else None  # In one column, it is a missing value.
        starts_with_value = self._layout.holds_values[0]
        if starts_with_hash(row) and not self._fills_the_columns(row):
            return "comment{}"
        if self._layout.has_header and self._width > 1 and row == self._layout.header:
            return "repeated header{}"
        too_short = len(row) < self._shortest
        if self._width > 1 and filled(row) == 1 and is_text(row[0]):
            return "note{}" if starts_with_value or too_short or _FOOTNOTE.match(row[0]) else None
        return "note{}" if (too_short or extent(row) > self._width) and _FOOTNOTE.match(row[0]) else None

    def _fills_the_columns(self, row: Row) -> bool:
        """Whether a line that starts with # has the cells of a row, and so is no comment."""
        if not extent(row) <= self._width <= len(row):
            return False
        if filled(row) == 1:
            return not self._layout.holds_values[0] and row[0][:2] not in ("#", "# ", "##")
        values = [cell for cell, holds in zip(row[1:], self._layout.holds_values[1:], strict=False) if holds]
        return any(map(is_value, row[1:])) or not any(map(is_text, values))

    def _fitted(self, row: Row, before: int) -> Row:
        if extent(row) > self._width or 0 < len(row) < self._shortest:
            fix = (
                "Leave a missing value as an empty cell between separators, or write NA."
                if len(row) < self._shortest
                else "Remove the extra value, or put quotes around a cell that holds the separator."
            )
            raise self._upload.unreadable(
                f"Row {self._n_rows + before + 1} has {len(row)} cells, not {self._width}: "
                f"{shorten(self._dialect.separator.join(row))!r}. {fix}"
            )
        self._n_padded += max(self._width - len(row), 0)
        self._upload.limits.check_unpacked(self._n_padded * _BYTES_PER_CELL)
        return row[: self._width] + [""] * (self._width - len(row))


def _count(content: memoryview, character: str) -> int:
    """How often the character occurs. This is several times faster than `bytes.count`."""
    codes, step = np.frombuffer(content, np.uint8), 2**18
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(character))) for at in range(0, len(codes), step))
