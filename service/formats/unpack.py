"""The program that `isolation.py` runs. It imports nothing of the project, so as to start quickly."""

import csv
import datetime
import json
import os
import sys
from collections.abc import Callable
from typing import Any, Literal

_FEW_BYTES = 2**25


def columnar(source: str, target: str, most_bytes: str) -> Literal["stream", "file", "too large"]:
    """Write Parquet or Arrow IPC as plain Arrow: a small table as a stream, which is quickest to read whole."""
    import polars as pl

    is_small = os.path.getsize(source) <= _FEW_BYTES
    with open(source, "rb") as stream:
        start = stream.read(4)
    if start == b"PAR1":
        frame = pl.scan_parquet(source, glob=False, hive_partitioning=False, credential_provider=None)
    elif start == b"ARRO":
        frame = pl.scan_ipc(source, glob=False, hive_partitioning=False, credential_provider=None)
    else:
        frame = pl.read_ipc_stream(source).lazy()
    schema = frame.collect_schema()
    few_rows = min(_FEW_BYTES, int(most_bytes)) // (8 * len(schema) or 1)
    # Counting the rows first would take as long as reading a small table.
    if (
        is_small
        and (whole := frame.head(few_rows).collect()).height < few_rows
        and whole.estimated_size() <= _FEW_BYTES
    ):
        with open(target, "ab") as stream:  # Truncating a file, even an empty one, makes ext4 flush it.
            whole.write_ipc_stream(stream, compression="uncompressed")
        return "stream"
    least_row_bytes = pl.DataFrame(schema=schema).clear(8).estimated_size() // 8  # If every cell is null.
    if frame.select(pl.len()).collect().item() * least_row_bytes > int(most_bytes):
        return "too large"
    frame.sink_ipc(target, compression="uncompressed")
    return "file"


def workbook(source: str, target: str, wanted: str | None = None) -> dict[str, Any]:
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
            return {"sheet": None, "sheets": names}
        sheet = book.get_sheet_by_name(by_key[wanted.casefold()])
    with open(target, "w", encoding="utf-8", newline="") as text:
        rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
        csv.writer(text, lineterminator="\n").writerows(map(_spell, row) for row in rows)
    return {"sheet": sheet.name, "sheets": names}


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


CONVERTERS: dict[str, Callable[..., Any]] = {"columnar": columnar, "workbook": workbook}

if __name__ == "__main__":
    for converter, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(CONVERTERS[converter](*arguments)), flush=True)
