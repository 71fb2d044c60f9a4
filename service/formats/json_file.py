"""JSON texts that hold tables: request bodies, and JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from regressd.solver.base.arrays import Vector
from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.base.run import require_memory
from regressd.solver.data.table import Table

from .errors import DEFAULT_LIMITS, MalformedJson, ReadLimits
from .json_arrays import ArrayReader, BulkArray
from .json_tables import (
    RawTable,
    Values,
    bulk_numbers,
    exact_cells,
    holds,
    raw_table,
    table_from_json,
    typed_table,
    with_nulls,
)
from .json_text import Parsed, Parser, load_json
from .upload import Scratch, Upload

_BLOCK_CHARACTERS = 2**23
_LONGEST_LINE = 2**26
# Within one JSON document, a comma always separates a closing brace from an opening one.
_BETWEEN_LINES = re.compile(rb"\}(?=[ \t]*+\n\s*+\{)")
_WHOLE_LINES = re.compile(rb"\s*+\{[^\n]*\}[ \t]*+\n\s*+\{")
TABLE_FIELDS = ("data", "predict")
_SHORT_TEXT = 2048  # Below this, setting up the bulk reader costs more than it saves.


def read_json_request(body: bytes, limits: ReadLimits = DEFAULT_LIMITS) -> dict[str, Any]:
    """The members of a request, with `data` and `predict` as tables where they are objects or arrays."""
    if len(body) <= _SHORT_TEXT:
        request = load_json(body, limits)
    else:
        parser = _TableParser(body, limits)
        request = parser.whole(parser.request)
    if not isinstance(request, dict):
        raise InvalidRequest('The body must be a JSON object, such as {"data": {"x": [1, 2], "y": [3, 4]}}.')
    for field in TABLE_FIELDS:
        if isinstance(request.get(field), (dict, list, BulkArray)):
            request[field] = table_from_json(request[field], field, limits)
    return request


def _load_table(text: bytes, limits: ReadLimits) -> Any:
    """One table, bare or as the `data` of a wrapper, for `table_from_json`."""
    parser = _TableParser(text, limits)
    value = parser.whole(parser.table)
    data = value.get("data") if isinstance(value, dict) else None
    if not (isinstance(data, dict) or (data and holds(data, dict))):
        return value
    others = {key: member for key, member in value.items() if key not in ("data", "schema")}
    # Beside lists or objects, it is just a column named "data".
    if stray := next((key for key, member in others.items() if not isinstance(member, (dict, list, BulkArray))), None):
        raise InvalidRequest(f"There is no field {shorten(stray)!r}. Send only the table.", field=shorten(stray))
    return value if others else data


class _TableParser(Parser):
    """Gives the regular arrays of tables as `BulkArray`s."""

    def __init__(self, text: bytes, limits: ReadLimits) -> None:
        super().__init__(text, limits)
        self._arrays = ArrayReader(self.text)

    def request(self, at: int, depth: int) -> Parsed:
        if not self.text.startswith(b"{", at):
            return self.value(at, depth)
        return self.members(at, lambda key, at: (self.table if key in TABLE_FIELDS else self.value)(at, depth + 1))

    def table(self, at: int, depth: int) -> Parsed:
        if not self.text.startswith(b"{", at):
            return self._array(at, depth)
        return self.members(at, lambda _, at: self._array(at, depth + 1))

    def _array(self, at: int, depth: int) -> Parsed:
        return self._arrays.read(at) or self.value(at, depth)


def read(upload: Upload) -> Table:
    with upload.open_text() as stream:
        blocks = iter(lambda: (stream.read(_BLOCK_CHARACTERS) + stream.readline(_LONGEST_LINE)).encode(), b"")
        first = next(blocks, b"")
        if isinstance(upload.content, Path) and _WHOLE_LINES.match(first):
            return _staged(chain([first], blocks), upload)
        require_memory(3 * upload.size() / 8, "this JSON file (JSON Lines, CSV and Parquet need far less)")
        raw = _parsed(b"".join([first, *blocks]), upload, is_lines=bool(_BETWEEN_LINES.search(first)))
    return typed_table(raw, upload.field, upload.limits)


def _parsed(text: bytes, upload: Upload, *, is_lines: bool, lines_before: int = 0) -> RawTable:
    array = b"[" + _BETWEEN_LINES.sub(b"},", text) + b"]" if is_lines else text
    try:
        return raw_table(_load_table(array, upload.limits), upload.field, upload.limits)
    except MalformedJson as error:
        if not is_lines or "line" not in error.facts:
            raise MalformedJson(error.detail, field=upload.field, **error.facts) from None
        line, problem = lines_before + error.facts["line"], error.detail.partition(": ")[2]
        detail = f"The JSON is malformed at line {line}, or just before it: {problem}"
        raise MalformedJson(detail, field=upload.field, line=line) from None


class _Piece(NamedTuple):
    """Where one block's part of a column lies in the staging file, as doubles or as a JSON list."""

    rows: slice
    offset: int
    size: int
    is_json: bool


def _staged(blocks: Iterable[bytes], upload: Upload) -> Table:
    """JSON Lines of any length, regrouped on disk so that one column can be read at a time."""
    scratch, n_rows, n_lines = Scratch(), 0, 0
    pieces: dict[str, list[_Piece]] = {}
    with (path := scratch.hold()).open("wb") as file:
        for block in blocks:
            raw = _parsed(block, upload, is_lines=True, lines_before=n_lines)
            rows = slice(n_rows, n_rows + raw.n_rows)
            for name in raw.names:
                cells = exact_cells(raw.values(name))
                content = json.dumps(cells).encode() if isinstance(cells, list) else cells.tobytes()
                piece = _Piece(rows, file.tell(), file.write(content), isinstance(cells, list))
                pieces.setdefault(name, []).append(piece)
            upload.limits.check_columns(len(pieces))
            n_rows, n_lines = rows.stop, n_lines + block.count(b"\n")
    raw = RawTable(list(pieces), n_rows, lambda name: _joined(path, pieces[name], n_rows))
    return scratch.keep_for(typed_table(raw, upload.field, upload.limits))


def _joined(path: Path, pieces: list[_Piece], n_rows: int) -> Values:
    if any(piece.is_json for piece in pieces):
        cells: list[Any] = [None] * n_rows
        for rows, part in _parts(path, pieces):
            cells[rows] = part if isinstance(part, list) else with_nulls(part)
        return cells
    numbers = np.full(n_rows, np.nan)
    for rows, part in _parts(path, pieces):
        numbers[rows] = part
    return bulk_numbers(numbers)


def _parts(path: Path, pieces: list[_Piece]) -> Iterator[tuple[slice, Vector | list[Any]]]:
    with path.open("rb") as file:
        for piece in pieces:
            file.seek(piece.offset)
            content = file.read(piece.size)
            yield piece.rows, json.loads(content) if piece.is_json else np.frombuffer(content)
