"""The program that `isolation.py` runs. It imports nothing of the project, so as to start quickly."""

import csv
import datetime
import io
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_BUFFER_BYTES = 2**17
Answer = tuple[Any, list[memoryview]]  # Something that JSON can hold, and bytes to send after it.


def small_table(content: bytes, most_bytes: int) -> Answer:
    """Parquet or Arrow IPC, unless it unpacks to more than `most_bytes`.

    Plain numbers are sent bare, which spares copying them on both sides. Other columns follow as an Arrow stream.
    """
    import polars as pl

    scan = _scan(content, content[:4])
    most_rows = most_bytes // (8 * len(scan.collect_schema()) or 1)
    frame = scan.head(most_rows).collect()  # Counting the rows first would take as long as reading a short table.
    if frame.height == most_rows or frame.estimated_size() > most_bytes:
        return None, []
    plain = (each for each in frame if each.dtype == pl.Float64 or (each.dtype == pl.Int64 and not each.has_nulls()))
    bare = {series.name: series.to_numpy() for series in plain}
    others = pl.DataFrame({name: frame.get_column(name) for name in frame.columns if name not in bare})
    others.write_ipc_stream(stream := io.BytesIO(), compression="uncompressed")
    facts = {"names": frame.columns, "n_rows": frame.height, "bare": {name: bare[name].dtype.str for name in bare}}
    return facts, [*(array.data for array in bare.values()), stream.getbuffer()]


def large_table(_: bytes, source: str, target: str, most_bytes: int) -> Answer:
    """Write Parquet or Arrow IPC as plain Arrow, unless it is sure to pass `most_bytes`."""
    import polars as pl

    with open(source, "rb") as stream:
        scan = _scan(source, stream.read(4))
    least_row_bytes = pl.DataFrame(schema=scan.collect_schema()).clear(8).estimated_size() // 8  # With only nulls.
    if fits := scan.select(pl.len()).collect().item() * least_row_bytes <= most_bytes:
        scan.sink_ipc(target, compression="uncompressed")
    return fits, []


def _scan(source: str | bytes, start: bytes) -> "pl.LazyFrame":
    import polars as pl

    if start == b"PAR1":
        return pl.scan_parquet(source, glob=False, hive_partitioning=False, credential_provider=None)
    if start == b"ARRO":
        return pl.scan_ipc(source, glob=False, hive_partitioning=False, credential_provider=None)
    return pl.read_ipc_stream(source).lazy()


def workbook(_: bytes, source: str, target: str, wanted: str | None) -> Answer:
    """Write one sheet as CSV: the one wanted, or else the first visible one that looks like a table."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open(source, "rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
        loaded = map(book.get_sheet_by_name, visible)
        sheet = next((sheet for sheet in loaded if sheet.width > 1 and sheet.height > 1), None)
        sheet = sheet or book.get_sheet_by_name(visible[0])
    else:
        # Sheet names differ in more than letter case, and a name comes before a position.
        by_key = {str(number): name for number, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
        if wanted.casefold() not in by_key:
            return {"sheet": None, "sheets": names}, []
        sheet = book.get_sheet_by_name(by_key[wanted.casefold()])
    with open(target, "w", encoding="utf-8", newline="") as text:
        rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
        csv.writer(text, lineterminator="\n").writerows(map(_spell, row) for row in rows)
    return {"sheet": sheet.name, "sheets": names}, []


def _spell(cell: Any) -> str:
    """A cell as text that reads back as the same value."""
    if isinstance(cell, float):
        digits = repr(cell).removesuffix(".0")
        return digits + "0" if digits[-4:-3] == "." and "e" not in digits else digits  # 1.234 could be 1234.
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.timedelta):
        return _spell(cell / datetime.timedelta(days=1))
    return str(getattr(cell, "value", cell))  # An error cell has its text in `value`.


CONVERTERS: dict[str, Callable[..., Answer]] = {
    "small_table": small_table,
    "large_table": large_table,
    "workbook": workbook,
}


def _serve(line: bytes) -> None:
    """In both directions, a line of JSON starts with the number of bytes that follow it."""
    size, converter, *arguments = json.loads(line)
    facts, parts = CONVERTERS[converter](sys.stdin.buffer.read(size), *arguments)
    with open(sys.stdout.fileno(), "wb", _BUFFER_BYTES, closefd=False) as replies:
        replies.writelines([json.dumps([sum(part.nbytes for part in parts), facts]).encode() + b"\n", *parts])


if __name__ == "__main__":
    for request in sys.stdin.buffer:
        _serve(request)
