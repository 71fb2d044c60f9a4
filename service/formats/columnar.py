"""Parquet and Arrow IPC, read one column at a time unless they are small."""

import polars as pl

from service.formats.frames import table_of
from service.formats.isolation import unpack
from service.formats.kinds import Interpreter
from service.formats.scratch import Scratch
from service.formats.upload import Upload
from solver.errors import Notice
from solver.table import Table

_PANDAS_INDEX = "__index_level_0__"


def read(upload: Upload) -> Table:
    scratch, interpreter = Scratch(), Interpreter(field_name=upload.field)
    room = upload.limits.max_decompressed_bytes
    path, written = unpack(upload, scratch, "columnar", "a Parquet or Arrow file", str(room))
    if written == "too large":
        upload.limits.check_unpacked(room + 1)
    is_small = written == "stream"
    frame = pl.read_ipc_stream(path) if is_small else pl.scan_ipc(path, glob=False, hive_partitioning=False)
    upload.limits.check_columns(len(frame.collect_schema()))
    if _PANDAS_INDEX in frame.collect_schema():
        frame = frame.drop(_PANDAS_INDEX)
        interpreter.notices.append(Notice("column_skipped", f"Left out {_PANDAS_INDEX!r}, the row labels of pandas."))
    table = table_of(frame, interpreter=interpreter)
    upload.limits.check_unpacked(table.n_rows * len(table.names))  # A column of nulls takes no room on disk.
    return table if is_small else scratch.keep_for(table)
