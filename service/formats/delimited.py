"""CSV, TSV and aligned text, as people save them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

import polars as pl

from service.formats.body import BodyReader
from service.formats.dialect import Dialect, find_dialect
from service.formats.frames import Frame, series_reader, table_of
from service.formats.kinds import Interpreter
from service.formats.layout import Layout, find_layout, name_columns
from service.formats.leftovers import LeftOut
from service.formats.scratch import Scratch
from service.formats.totals import without_totals
from service.formats.upload import Upload
from solver.errors import Notice, listing
from solver.table import Table

_SAMPLE_LINES = 100
_LONGEST_PREAMBLE = 10_000
_SAMPLE_CHARACTERS = 2**15
_BLOCK_CHARACTERS = 2**22
_BLOCKS_IN_MEMORY = 32
_LINES_IN_A_CELL = 1000


def read(upload: Upload) -> Table:
    with upload.open_text() as stream:
        return read_stream(stream, upload)


def read_stream(
    stream: IO[str], upload: Upload, dialect: Dialect | None = None, notices: Iterable[Notice] = ()
) -> Table:
    sample = _sample(stream, upload)
    if dialect is None and sample[:4].lower() == "sep=" and sample[4:6] in (";\n", ",\n", "\t\n", "|\n"):
        dialect, sample = Dialect(sample[4]), sample[6:]  # A hint for Excel.
    dialect = dialect or find_dialect(sample)
    rows = list(dialect.rows(sample, strict=False))
    if not any(map(any, rows)):
        raise upload.unreadable("It has no rows. Check that it was saved in full.")
    upload.limits.check_columns(max(map(len, rows)))
    layout = find_layout(rows)
    interpreter = Interpreter(dialect.decimal_mark(rows[layout.start :]), typed=False, field_name=upload.field)
    left_out, scratch = LeftOut(), Scratch()
    for row in layout.preamble:
        left_out.add("line{} above the data", row)

    body = BodyReader(upload, dialect, layout, left_out)
    blocks = _blocks(_after_rows(sample, dialect, layout.start), stream)
    frame = _gather(map(body.read, blocks), scratch)
    frame = without_totals(frame, layout.holds_values, interpreter, left_out)
    interpreter.notices += [*notices, *left_out.notices()]
    return scratch.keep_for(table_of(_named(frame, layout, interpreter.notices), interpreter=interpreter))


def _sample(stream: IO[str], upload: Upload) -> str:
    """The first lines: enough to pass the titles and comments, and fewer where lines are long."""
    lines, written, size = [], 0, 0
    for line in islice(iter(stream.readline, ""), _LONGEST_PREAMBLE):
        lines.append(line)
        if line.strip() and not line.startswith("#"):
            written, size = written + 1, size + len(line)
            if size > _SAMPLE_CHARACTERS:
                upload.limits.check_columns(max(map(line.count, ",;\t")))
        if written >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and written >= 5):
            break
    sample = _with_closing_quote("".join(lines), stream)
    if "\0" in sample and sample.count("\0") > len(sample) / 20:
        raise upload.unreadable("It is not plain text. Send CSV in UTF-8, JSON, Parquet, Arrow or xlsx.")
    return sample


def _with_closing_quote(text: str, stream: IO[str]) -> str:
    """`text` and as many more lines as it takes not to end inside a quoted cell."""
    lines, quotes = [text], text.count('"') if '"' in text else 0
    while quotes % 2 and len(lines) < _LINES_IN_A_CELL and (line := stream.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _after_rows(text: str, dialect: Dialect, count: int) -> str:
    reader = dialect.reader(text, strict=False)
    list(islice(reader, count))
    return "".join(text.split("\n", reader.line_num)[reader.line_num :])


def _blocks(start: str, stream: IO[str]) -> Iterator[str]:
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
        paths.append(scratch.new_path())
        frame.write_ipc(paths[-1], compression="lz4")
    return pl.scan_ipc(paths, glob=False)


def _named(frame: Frame, layout: Layout, notices: list[Notice]) -> Frame:
    """With names for positions, and without unnamed columns that are empty or only count the rows."""
    series, header = series_reader(frame), dict(enumerate(layout.header))
    for place in [place for place, name in header.items() if not name]:
        cells = series(str(place)).str.strip_chars()
        if not (cells != "").any() and (layout.has_header or place in (0, len(layout.header) - 1)):
            del header[place]
        elif layout.has_header and place == 0 and _counts_rows(cells):
            del header[place]
            notices.append(
                Notice("column_skipped", "Left out the first column, which has no name and numbers the rows.")
            )
    names = name_columns(list(header.values()))
    if renamed := [
        new for old, new in zip(header.values(), names, strict=True) if not old or new[: len(old) + 1] == f"{old}."
    ]:
        reason = "Some column names are missing or repeated" if layout.has_header else "The file has no header"
        notices.append(Notice("columns_named", f"{reason}, so columns were named {listing(renamed)}."))
    unused = [str(place) for place in range(len(layout.header)) if place not in header]
    return (frame.drop(unused) if unused else frame).rename(dict(zip(map(str, header), names, strict=True)))


def _counts_rows(cells: pl.Series) -> bool:
    """Whole numbers that rise, as the row labels of pandas and R do even after filtering."""
    numbers = cells.cast(pl.Int32, strict=False)
    return not numbers.null_count() and numbers.is_sorted() and numbers.is_unique().all() and numbers.first() in (0, 1)
