"""A request's body, from its fields and whichever kinds of table the caller has."""

import datetime
import io
import math
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from regressd.solver.data.frames import Frame, is_missing, pandas_labels
from regressd.solver.data.table import common_length

from ..datasets.schemas import Dataset

if TYPE_CHECKING:
    import polars as pl


class Stored(NamedTuple):
    """A stored dataset's id in place of a table, or several to read as one."""

    id: str | Sequence[str]


Data: TypeAlias = (
    Stored | Dataset | str | os.PathLike[str] | IO[bytes] | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Frame
)


def body_of(fields: Mapping[str, Any], opened: ExitStack) -> dict[str, Any]:
    """Keywords for httpx: JSON while the tables are plain Python, and otherwise a form. None leaves a field out.

    Content goes as files, which httpx sends in chunks. Under a timeout, it would send bytes in quadratic time.
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(given.get("data"), Stored | Dataset):
        given["dataset"] = given.pop("data").id
    tables = {name: given[name] for name in ("data", "predict") if not isinstance(given.get(name, True), bool)}
    if isinstance(tables.get("predict"), Stored | Dataset):
        raise ValueError("A fit predicts only rows that are sent. Save the model, and predict the dataset with that.")
    options = {name: _option(name, value) for name, value in given.items() if name not in tables}
    if all(map(_is_plain, tables.values())):
        encoded = {name: orjson.Fragment(table_json(table)) for name, table in tables.items()}
        return {"content": io.BytesIO(orjson.dumps(options | encoded)), "headers": {"Content-Type": "application/json"}}
    return {
        "data": {name: value if isinstance(value, str) else orjson.dumps(value) for name, value in options.items()},
        "files": {name: _file(table, opened) for name, table in tables.items()},
    }


def _option(name: str, value: Any) -> Any:
    if name == "bounds" and isinstance(value, Mapping):
        value = {term: _open_ended(ends) for term, ends in value.items()}
    return plain(value, nan="nan")  # As null, it would ask for the default.


def _open_ended(ends: Any) -> Any:
    match plain(ends, nan="nan"):
        case [low, high]:
            return [None if low == "-inf" else low, None if high == "inf" else high]
    return ends


def _is_plain(table: Any) -> bool:
    if isinstance(table, Mapping):
        return all(isinstance(column, list | tuple) for column in table.values())
    return isinstance(table, list | tuple)


def _file(table: Any, opened: ExitStack) -> tuple[str, IO[bytes]]:
    if isinstance(table, str | os.PathLike):
        table = opened.enter_context(open(table, "rb"))  # noqa: SIM115 (the stack closes it)
    if isinstance(table, io.TextIOBase):
        table = table.read().encode()
    if isinstance(table, bytes):
        return "table", io.BytesIO(table)
    if hasattr(table, "read") and not hasattr(table, "columns"):
        return os.path.basename(str(getattr(table, "name", "table"))), table
    return ("table.json", io.BytesIO(table_json(table))) if _is_plain(table) else ("table.arrow", _arrow(table))


def _arrow(table: Any) -> io.BytesIO:
    import polars as pl

    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise ValueError(f"A table needs named columns, as in {{'X': X, 'y': y}}, which {type(table).__name__} lacks.")
    keys = list(table if isinstance(table, Mapping) else table.columns)
    if repeated := [name for name, count in Counter(map(str, keys)).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename or drop the others.")
    columns = {str(key): _series(table[key]) for key in keys}
    common_length({name: len(column) for name, column in columns.items()})
    return pl.DataFrame(columns).write_ipc(None)


def _series(column: Any) -> "pl.Series":
    """Mixed cells are sent as text for the server to judge, as polars would make a number of a date among numbers."""
    import polars as pl

    if isinstance(column, pl.Series) and column.dtype != pl.Object:
        return column
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM" and not np.ma.is_masked(column):
        return pl.Series(in_microseconds(np.asarray(column)))
    if str(dtype) == "category":
        text = pandas_labels(column)
        return pl.Series([*text.levels, None], dtype=pl.Enum(text.levels)).gather(text.values)
    cells = plain(list(column))
    types = set(map(type, cells)) - {type(None)}
    if len(types) == 1 or types <= {int, float}:
        return pl.Series(cells, strict=False)
    labels = [cell if cell is None or isinstance(cell, str) else orjson.dumps(cell).decode() for cell in cells]
    return pl.Series(labels, dtype=pl.String)


def table_json(table: Any) -> bytes:
    with suppress(TypeError):
        # orjson writes infinity as null, and its row would be dropped as missing.
        if b"null" not in (encoded := orjson.dumps(table)):
            return encoded
    return orjson.dumps(plain(table))


def plain(value: Any, nan: str | None = None) -> Any:
    """What JSON cannot hold becomes text, which the server judges if the request uses it."""
    match value:
        case None | bool() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else nan if math.isnan(value) else str(value)
        case int():
            return value if abs(value) < 2**63 else str(value)
        case np.ndarray() | np.generic():
            return plain(in_microseconds(value).tolist(), nan)
        case Mapping():
            return {str(key): plain(item, nan) for key, item in value.items()}
        case bytes():
            return value.decode(errors="backslashreplace")
        case Collection():
            return [plain(item, nan) for item in value]
        case _ if is_missing(value):
            return nan
        case Decimal():
            return plain(int(value) if value.is_finite() and value == int(value) else float(value))
        case datetime.date():
            return value.isoformat()
        case datetime.timedelta():
            return value / datetime.timedelta(days=1)
    return str(value)


def in_microseconds(array: Any) -> Any:
    """The one unit of time that both Python and polars take."""
    return array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array
