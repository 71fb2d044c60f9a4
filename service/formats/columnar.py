"""Parquet and Arrow IPC: held in memory if they are small, and otherwise read from disk one column at a time."""

from collections.abc import Callable

import pyarrow as pa

from regressd.solver.data.cells.kinds import Interpreter
from regressd.solver.data.table import Table

from .arrow import ArrowColumn, data_columns
from .isolation import unpack, unpack_to_file
from .upload import Scratch, Upload

_DESCRIPTION = "a Parquet or Arrow file"
_FEW_BYTES = 2**25


def read(upload: Upload) -> Table:
    scratch, interpreter = Scratch(), Interpreter(field_name=upload.field)
    whole = _in_memory(upload) or _on_disk(upload, scratch)
    schema, n_rows = (table := whole()).schema, table.num_rows
    upload.limits.check_columns(len(schema))
    upload.limits.check_unpacked(n_rows * len(schema))  # A column of nulls takes no room on disk.
    fields = data_columns(schema, interpreter.notices)

    def column(name: str) -> ArrowColumn:
        return ArrowColumn(name, whole().column(fields[name].place), fields[name].category, interpreter)

    return scratch.keep_for(
        Table(
            list(fields),
            n_rows,
            lambda name: column(name).values(),
            lambda name: column(name).labels(),
            has_codes=lambda name: column(name).has_codes(),
            notices=interpreter.notices,
        )
    )


def _in_memory(upload: Upload) -> Callable[[], pa.Table] | None:
    if upload.size() > _FEW_BYTES:
        return None
    room = min(_FEW_BYTES, upload.limits.max_decompressed_bytes)
    with upload.open() as stream:
        fits, content = unpack(upload, _DESCRIPTION, ["table", None, None, room], stream.read())
    if not fits:
        return None
    table = pa.ipc.open_stream(pa.py_buffer(content)).read_all()
    return lambda: table


def _on_disk(upload: Upload, scratch: Scratch) -> Callable[[], pa.Table]:
    room = upload.limits.max_decompressed_bytes
    path, fits = unpack_to_file(upload, _DESCRIPTION, "table", scratch, room)
    if not fits:
        upload.limits.check_unpacked(room + 1)
    # Each column gets a mapping of its own, so that the pages of the last one are let go.
    return lambda: pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
