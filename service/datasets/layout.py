"""The column file: raw little-endian arrays, then a JSON footer that says where each is, then its length.

Parquet would have to be decoded for every fit, and Arrow cannot be written one whole column at a time.
Here each column is one run of bytes that numpy uses where it lies. A table that is written a partition at a time
is several such segments. Every field that format 1 lacks has a default, so one reader serves both formats.
"""

import os
import struct
from dataclasses import dataclass, field
from functools import cache
from typing import Any, BinaryIO

import numpy as np
from pydantic import TypeAdapter

from regressd.solver.base.errors import InvalidRequest, NotANumber, NotFinite, Notice, RegressdError
from regressd.solver.data.origin import TextOrigin
from regressd.solver.data.table import Kind

from ..formats import UnreadableFile
from ..storage.errors import StorageUnavailable

FORMAT_VERSION = 2
TRAILER = struct.Struct("<QI8s")
MAGIC = b"regressd"

# The errors that belong to one column, and so wait in the file until a request uses it.
COLUMN_ERRORS = (NotANumber, NotFinite, UnreadableFile, InvalidRequest)


def dtype_of(kind: Kind) -> np.dtype[Any]:
    return np.dtype("<i4" if kind == "text" else "<f8")


@dataclass
class Array:
    """A matrix is `width` columns, one after another. Text is codes, then its levels as a JSON list.

    A long list is followed by the place in it of each level and of its end, as `n_starts` 64-bit integers.
    An `empty` column has no value, and so no true kind.
    """

    kind: Kind
    offset: int
    width: int = 1
    levels_size: int = 0
    n_starts: int = 0
    ordered: bool = False
    empty: bool = False

    def position(self, cell: int) -> int:
        return self.offset + cell * dtype_of(self.kind).itemsize


@dataclass
class ColumnFailure:
    code: str
    detail: str
    facts: dict[str, Any]

    def error(self) -> RegressdError:
        kind = next((kind for kind in COLUMN_ERRORS if kind.code == self.code), InvalidRequest)
        return kind(self.detail, **{**self.facts, "field": "dataset"})


@dataclass
class StoredColumn:
    """What the reader gave for a column: an array or a failure, and what it had to say about it."""

    array: Array | None = None
    failure: ColumnFailure | None = None
    notices: list[Notice] = field(default_factory=list)


@dataclass
class Footer:
    """`values` has every column, in order. `texts` has the cells as written of other kinds that may be labels.

    `codes` has the columns that `Table.has_codes` picks, each with what the reader said about it then.
    `more` has the later segments.
    """

    rows: int
    values: dict[str, StoredColumn]
    texts: dict[str, StoredColumn]
    notices: list[Notice]
    codes: dict[str, list[Notice]] = field(default_factory=dict)
    origin: TextOrigin | None = None
    more: list["Footer"] = field(default_factory=list)


@cache
def _json_form() -> TypeAdapter[Footer]:
    return TypeAdapter(Footer)


def encode_footer(footer: Footer) -> bytes:
    content = _json_form().dump_json(footer, exclude_defaults=True)
    return content + TRAILER.pack(len(content), FORMAT_VERSION, MAGIC)


def read_footer(file: BinaryIO) -> Footer:
    end = file.seek(0, os.SEEK_END) - TRAILER.size
    file.seek(max(end, 0))
    size, version, magic = TRAILER.unpack(file.read().ljust(TRAILER.size))
    if magic != MAGIC:
        raise StorageUnavailable("The dataset's file is damaged. Delete the dataset and upload it again.")
    if version > FORMAT_VERSION:
        raise StorageUnavailable(f"The dataset has format version {version}, which needs a newer regressd.")
    file.seek(end - size)
    return _json_form().validate_json(file.read(size))
