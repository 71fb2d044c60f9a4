"""CSV, TSV and aligned text, as people save them."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

import polars as pl

from regressd.solver.base.errors import Notice, listing
from regressd.solver.base.run import checkpoint, require_memory
from regressd.solver.data.cells.cells import tidy
from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.cells.numerals import shows_mark
from regressd.solver.data.origin import TextOrigin
from regressd.solver.data.table import Table

from .body import BodyReader, LeftOut
from .dialect import Dialect, find_dialect
from .errors import UnreadableFile
from .frames import Frame, collected, height, series_reader, table_of_series
from .layout import Row, SheetLayout, find_layout, name_columns
from .totals import find_totals, with_gaps_in
from .upload import UTF_8, Scratch, Upload

_EXCEL_HINT = re.compile(r"sep=[;,|\t]\n", re.IGNORECASE)
_SAMPLE_LINES = 100
_CLEAN_SAMPLE_LINES = 16  # Fewer will do where every later line must prove to be like them.
_LONGEST_PREAMBLE = 10_000
_SAMPLE_CHARACTERS = 2**15
_BLOCK_CHARACTERS = 2**22
_BLOCKS_IN_MEMORY = 32
_LINES_IN_A_CELL = 1000
_NUMBERS_A_COLUMN = 512  # The memory that even an empty column takes to read.


def read(upload: Upload) -> Table:
    """A clean UTF-8 file in memory is parsed straight to numbers. Any other is read as text, a block at a time."""
    if isinstance(content := upload.content, bytes) and upload.codec() in (None, UTF_8):
        with suppress(UnicodeError, UnreadableFile):
            file = TextFile(io.TextIOWrapper(upload.open(), UTF_8), upload, n_lines=_CLEAN_SAMPLE_LINES)
            if table := file.read_clean(content):
                return table
    with upload.open_text() as stream:
        return TextFile(stream, upload).read()


class TextFile:
    """A file whose dialect and layout are known from its first lines."""

    def __init__(
        self, stream: TextIO, upload: Upload, dialect: Dialect | None = None, n_lines: int = _SAMPLE_LINES
    ) -> None:
        self._stream, self._upload = stream, upload
        sample, hinted = _sample(stream, upload, n_lines), 0
        if dialect is None and _EXCEL_HINT.match(sample):
            dialect, sample, hinted = Dialect(sample[4]), sample[6:], 1
        dialect, rows = (dialect, list(dialect.rows(sample, strict=False))) if dialect else find_dialect(sample)
        if not any(map(any, rows)) or not sample.strip(",; \t\n"):
            raise upload.unreadable("It has no rows. Check that it was saved in full.")
        upload.limits.check_columns(width := max(map(len, rows)))
        require_memory(_NUMBERS_A_COLUMN * width, "the columns of this file")
        self._layout = find_layout(rows, dialect.separator)
        self._mark = dialect.decimal_mark(rows[self._layout.start :])
        above = dialect.count_lines(sample, self._layout.start)
        self._lines_above, self._first_rows = hinted + above, "".join(sample.split("\n", above)[above:])
        self._left_out = LeftOut()
        for row in self._layout.preamble:
            self._left_out.add("line{} above the data", row)
        self._body = BodyReader(upload, dialect, self._layout, self._left_out)

    def read(self, notices: Iterable[Notice] = ()) -> Table:
        scratch = Scratch()
        frame = _gather(map(self._body.read, _blocks(self._first_rows, self._stream)), scratch)
        return scratch.keep_for(self._table(frame, notices))

    def read_clean(self, content: bytes) -> Table | None:
        """None unless all of `content` is as tidy as its first rows."""
        above = re.match(rb"(?:[^\r\n]*+\r?\n){%d}" % self._lines_above, content)
        if above is None or self._mark != ".":
            return None
        if content.endswith((b"\n\n", b"\n\r\n", b"\r")):
            content = content.rstrip(b"\r\n")
        if (frame := self._body.read_clean(content, above.end())) is None:
            return None
        # Text below the short sample may still show that points separate thousands.
        text = (cells.slice(0, _SAMPLE_LINES) for cells in frame if cells.dtype == pl.String)
        if any(shows_mark((word.strip() for word in cells.to_list() if word), ",") for cells in text):
            return None
        table = self._table(frame, read_text=lambda place: self._body.read_clean_text(content, above.end(), place))
        return None if table.origin and table.origin.set_aside else table  # Totals are kept as they were written.

    def _table(
        self, frame: Frame, notices: Iterable[Notice] = (), read_text: Callable[[int], Frame] | None = None
    ) -> Table:
        """`read_text` gives the text of a column that `frame` holds as numbers."""
        notices, blank, end = list(notices), self._body.blank_rows, height(frame)
        while end - 1 in blank:
            end -= 1
        totals = find_totals(frame.head(end) if blank else frame, self._layout.holds_values, self._mark, notices)
        for row in totals.values():
            self._left_out.add("row{} of totals", row, in_place=True)
        notices += self._left_out.notices()
        frame = with_gaps_in(frame, list(totals))
        places, series = _name_places(frame, self._layout, len(blank) + len(totals), notices), series_reader(frame)

        def as_written(name: str) -> pl.Series:
            cells = series(str(places[name]))
            if read_text and cells.dtype != pl.String:
                cells = collected(read_text(places[name])).to_series()
            return cells.alias(name)

        origin = self._origin(places, blank | totals)
        interpreter = Interpreter(self._mark, origin, self._upload.field, notices=notices)
        return table_of_series(
            list(places), height(frame), lambda name: series(str(places[name])).alias(name), interpreter, as_written
        )

    def _origin(self, places: dict[str, int], blank_rows: dict[int, Row]) -> TextOrigin:
        set_aside = {
            at: {name: tidy(row[place]) for name, place in places.items() if row[place]}
            for at, row in blank_rows.items()
            if row
        }
        names, labels = {place: name for name, place in places.items()}, dict[str, list[str]]()
        # Quotes mark text only in a file that, like R's, leaves its numbers without them.
        if self._body.quoted_gaps and re.search(r"\d", re.sub('"[^"]*"', "", self._first_rows)):
            for place, gap in sorted(self._body.quoted_gaps):
                labels.setdefault(names.get(place, ""), []).append(gap)
        return TextOrigin(self._mark, set_aside, labels)


def _sample(stream: TextIO, upload: Upload, n_lines: int) -> str:
    """The first lines: enough to pass the titles and comments, and fewer where lines are long."""
    lines, written, size = [], 0, 0
    for line in islice(iter(stream.readline, ""), _LONGEST_PREAMBLE):
        lines.append(line)
        if line.strip() and not line.startswith("#"):
            written, size = written + 1, size + len(line)
            if size > _SAMPLE_CHARACTERS:
                upload.limits.check_columns(max(map(line.count, ",;\t")))
        if written >= n_lines or (size > _SAMPLE_CHARACTERS and written >= 5):
            break
    sample = _with_closing_quote("".join(lines), stream).removeprefix("\ufeff")  # UTF-16LE keeps its mark.
    if "\0" in sample and sample.count("\0") > len(sample) / 20:
        raise upload.unreadable("It is not plain text. Send CSV in UTF-8, JSON, Parquet, Arrow or xlsx.")
    return sample


def _with_closing_quote(text: str, stream: TextIO) -> str:
    """`text` and as many more lines as it takes not to end inside a quoted cell."""
    lines, quotes = [text], text.count('"') if '"' in text else 0
    while quotes % 2 and len(lines) < _LINES_IN_A_CELL and (line := stream.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _blocks(start: str, stream: TextIO) -> Iterator[str]:
    block = start + stream.read(_BLOCK_CHARACTERS)
    while True:
        block = _with_closing_quote(block + stream.readline(), stream)
        following = stream.read(_BLOCK_CHARACTERS)
        # Line ends after the last row are not rows, and DOS closed its files with control-Z.
        yield block if following else block.rstrip("\n\x1a")
        if not (block := following):
            return


def _gather(frames: Iterable[pl.DataFrame], scratch: Scratch) -> Frame:
    """The frames as one, kept on disk if there are many."""
    frames = iter(frames)
    held = list(islice(frames, _BLOCKS_IN_MEMORY))
    if len(held) < _BLOCKS_IN_MEMORY:
        return pl.concat(held)
    paths = []
    for frame in chain(held, frames):
        paths.append(scratch.hold())
        frame.write_ipc(paths[-1], compression="uncompressed")
    return pl.scan_ipc(paths, glob=False)


def _name_places(frame: Frame, layout: SheetLayout, n_blank_rows: int, notices: list[Notice]) -> dict[str, int]:
    """The position of each name, without columns that are empty or only label the rows, and have no true name."""
    series, header = series_reader(frame), dict(enumerate(layout.header))
    edges = (0, len(header) - 1)
    unnamed = [place for place, name in header.items() if not name and (layout.has_header or place in edges)]
    for place in sorted({*unnamed, *range(layout.n_columns, len(header))}):
        checkpoint()
        cells = series(str(place))
        if cells.null_count() == len(cells) or not cells.str.contains(r"\S").any():
            del header[place]
        elif (
            layout.has_header
            and place == 0
            and cells.null_count() <= n_blank_rows
            and _numbers_rows(cells.drop_nulls())
        ):
            del header[place]
            detail = "Left out the first column, which has no name and numbers the rows."
            notices.append(Notice("column_skipped", detail))
    if spare := [name for place, name in enumerate(layout.header) if name and place not in header]:
        notices.append(Notice("column_skipped", f"Left out {listing(spare)}, past the end of every row."))
    places = dict(zip(name_columns(list(header.values())), header, strict=True))
    if renamed := [name for name, place in places.items() if name != tidy(header[place])]:
        reason = "Some column names are missing or repeated" if layout.has_header else "The file has no header"
        notices.append(Notice("columns_named", f"{reason}, so columns were named {listing(renamed)}."))
    return places


def _numbers_rows(cells: pl.Series) -> bool:
    """Distinct small whole numbers, as the row labels of pandas and R are even after sampling."""
    numbers = cells.str.strip_chars().cast(pl.UInt32, strict=False)
    return not numbers.null_count() and numbers.is_unique().all() and (numbers < 10 * len(numbers)).all()
