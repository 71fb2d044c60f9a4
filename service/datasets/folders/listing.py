"""Which files of a folder make up its table, and what their folders' names say of their rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import unquote

from pydantic import TypeAdapter

from regressd.solver.base.errors import Notice, TooLarge, listing, shorten

from ...errors import Forbidden
from ...formats import UnreadableFile
from ..column_types import ColumnType
from .places import Listed, place_of

MOST_FILES = 100_000
_SUFFIXES = (".parquet", ".parq", ".pq")
_TABLE_LOGS = re.compile(r"(^|/)(_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json$)")
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # As Hive and Spark write it, and as DuckDB does.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # Not 02134 or 01, which are codes.

Keys = dict[str, str | int | None]


@dataclass
class File:
    """`groups` has the number of rows in each row group, where there are several."""

    listed: Listed
    rows: int
    keys: Keys
    groups: list[int] = field(default_factory=list)


@dataclass
class Manifest:
    """What registration learned. It is stored, as JSON, where an uploaded dataset has its file's name."""

    folder: str
    files: list[File]
    columns: dict[str, ColumnType]
    notices: list[Notice]


AS_JSON = TypeAdapter(Manifest)


def parquet_files(folder: str) -> tuple[list[Listed], list[Notice]]:
    """In the order of their names, part-2 before part-10. As in Spark, names that start with _ or . hold no data."""
    with place_of(folder) as place:
        found = list(islice(place.files_under(folder), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise TooLarge(f"The folder holds more than {MOST_FILES:,} files. Merge them.", limit=MOST_FILES, field="path")
    names = {file: inner_name(folder, file.path) for file in found}
    if any(map(_TABLE_LOGS.search, names.values())):
        raise UnreadableFile(
            "The folder is a Delta, Hudi or Iceberg table, whose files also hold deleted rows. "
            "Export it as plain Parquet.",
            field="path",
        )
    visible = {file: name for file, name in names.items() if not re.search(r"(^|/)(\.[^./]|_[^=/]*(/|$))", name)}
    for file, name in visible.items():
        if not (file.stamp and name.isprintable()):
            detail = f"{shorten(name)!r} is a link, or not a plain file with a plain name. Put the file itself there."
            raise Forbidden(detail, field="path")
    files = sorted((file for file, name in visible.items() if name.lower().endswith(_SUFFIXES)), key=_natural_order)
    others = sorted(visible[file] for file in visible.keys() - files)
    skipped = Notice("files_skipped", f"Left out {listing(others)}: only files named *.parquet are read.")
    return files, [skipped] if others else []


def inner_name(folder: str, path: str) -> str:
    return path[len(folder) :].lstrip("/") or path.rpartition("/")[2]


def _natural_order(file: Listed) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), file.path), file.path


def folder_keys(folder: str, files: Sequence[Listed]) -> list[Keys]:
    """For each file, the columns that folders such as `year=2024` stand for: whole numbers if all of them are."""
    steps = (inner_name(folder, file.path).split("/")[:-1] for file in files)
    pairs = [[step.split("=", 1) for step in path if "=" in step] for path in steps]
    written = [{unquote(name): None if text in _NULLS else unquote(text) for name, text in path} for path in pairs]
    textual = {name for keys in written for name, text in keys.items() if text and not _WHOLE_NUMBER.fullmatch(text)}
    return [
        {name: text if name in textual else int(text) if text else None for name, text in keys.items()}
        for keys in written
    ]
