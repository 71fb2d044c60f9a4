"""A request's body, from its fields and whichever kinds of table the caller has."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from service.datasets.schemas import Dataset
from solver.frames import Frame


class Stored(NamedTuple):
    """A stored dataset's id, in place of a table."""

    id: str


Data: TypeAlias = (
    Stored | Dataset | str | os.PathLike[str] | IO[bytes] | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Frame
)


def body_of(fields: Mapping[str, Any], opened: ExitStack) -> dict[str, Any]:
    """Keywords for httpx: JSON while the tables are plain Python, and otherwise a form. None leaves a field out."""
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(given.get("data"), Stored | Dataset):
        given["dataset"] = given.pop("data").id
    tables = {name: given[name] for name in ("data", "predict") if not isinstance(given.get(name, True), bool)}
    if all(map(_is_plain, tables.values())):
        return {"content": _json(given), "headers": {"Content-Type": "application/json"}}
    others = {name: value for name, value in given.items() if name not in tables}
    return {
        "data": {name: value if isinstance(value, str) else _json(value) for name, value in others.items()},
        "files": {name: _file(table, opened) for name, table in tables.items()},
    }


def _is_plain(table: Any) -> bool:
    if isinstance(table, Mapping):
        return all(isinstance(column, list | tuple) for column in table.values())
    return isinstance(table, list | tuple)


def _json(value: Any) -> bytes:
    encoded = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    # NaN becomes null, which is right. Infinity would too, and its row would be dropped as missing.
    if b"null" in encoded and _has_infinity(value):
        raise ValueError("JSON cannot hold infinity. Use None for a missing value or an open bound.")
    return encoded


def _has_infinity(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_infinity, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, float | np.floating) and math.isinf(value)


def _file(table: Any, opened: ExitStack) -> tuple[str, IO[bytes] | bytes]:
    if isinstance(table, str | os.PathLike):
        table = opened.enter_context(open(table, "rb"))  # noqa: SIM115 (the stack closes it)
    if isinstance(table, io.IOBase | IO):
        return os.path.basename(str(getattr(table, "name", "table"))), table  # type: ignore[return-value]
    return ("table.json", _json(table)) if _is_plain(table) else ("table.arrow", _arrow(table))


def _arrow(table: Any) -> bytes:
    import polars as pl

    def series(column: Any) -> pl.Series:
        if hasattr(column, "isna"):  # pandas, whose own types polars reads only with pyarrow.
            is_numpy = isinstance(column.dtype, np.dtype) and column.dtype != object
            column = column.to_numpy() if is_numpy else column.to_numpy(object, na_value=None).tolist()
        return pl.Series(column, strict=False)

    names = table if isinstance(table, Mapping) else table.columns
    return pl.DataFrame({str(name): series(table[name]) for name in names}).write_ipc(None).getvalue()
