"""JSON texts that hold tables: request bodies and files."""

import re
from typing import Any

from service.formats.errors import DEFAULT_LIMITS, MalformedJson, ReadLimits
from service.formats.json_arrays import ArrayReader, BulkArray, Text
from service.formats.json_pieces import survey
from service.formats.json_tables import table_from_json
from service.formats.json_values import STRING, load_json
from solver.errors import InvalidRequest

TABLE_FIELDS = ("data", "predict")

_TABLE_KEYS = {f'"{field}"'.encode() for field in TABLE_FIELDS}
_SHORT_TEXT = 2048  # Below this, setting up the bulk reader costs more than it saves.
_NEXT_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|({STRING}))*+([\[\]{{}}])'.encode(), re.DOTALL)
_LONGEST_STRIDE = 2**20
_MANY_COLUMNS = 5000  # Counting the rest takes a pass of its own, which narrower tables are spared.


def read_json_request(body: Text, limits: ReadLimits = DEFAULT_LIMITS) -> dict[str, Any]:
    """The members of a request, with `data` and `predict` as tables where they are objects or arrays."""
    request = _load(body, limits, table_depth=1)
    if not isinstance(request, dict):
        raise InvalidRequest('The body must be a JSON object, such as {"data": {"x": [1, 2], "y": [3, 4]}}.')
    for field in TABLE_FIELDS:
        if isinstance(request.get(field), (dict, list, BulkArray)):
            request[field] = table_from_json(request[field], field, limits)
    return request


def load_table(text: bytes, limits: ReadLimits) -> Any:
    """One table, bare or as the `data` of a wrapper, for `table_from_json`."""
    value = _load(text, limits, table_depth=0)
    is_wrapper = isinstance(value, dict) and value.keys() - {"schema"} == {"data"} and _is_table(value["data"])
    return value["data"] if is_wrapper else value


def _is_table(value: Any) -> bool:
    first = value.first if isinstance(value, BulkArray) else value[0] if value and isinstance(value, list) else value
    return isinstance(first, dict)


def _load(text: Text, limits: ReadLimits, table_depth: int) -> Any:
    """Parse `text`, with the regular arrays of its tables as `BulkArray`s."""
    if len(text) > _SHORT_TEXT:
        rest, arrays = _lift_arrays(text, limits, table_depth)
        if arrays:
            waiting = arrays[::-1]
            try:
                return load_json(rest, limits, on_constant=lambda _: waiting.pop())
            except (MalformedJson, IndexError):
                pass  # A NaN in the text leaves one array short. Only the whole text can place a fault.
    return load_json(text, limits)


def _lift_arrays(text: Text, limits: ReadLimits, table_depth: int) -> tuple[bytes, list[BulkArray]]:
    """The text with NaN in place of each array that was read in bulk, and those arrays."""
    reader, pieces, arrays = ArrayReader(text), [], list[BulkArray]()
    at = copied = depth = 0
    table: int | None = None  # Where the members of an object of columns start, until they are counted.
    in_table = table_depth == 0
    while depth <= limits.max_json_depth and (found := _NEXT_BRACKET.match(text, at, at + _LONGEST_STRIDE)):
        key, bracket = found.groups()
        at = found.end()
        if depth == 1 == table_depth:
            in_table = key is not None and bytes(key) in _TABLE_KEYS
        if bracket == b"[" and in_table and table_depth <= depth <= table_depth + 1:
            array = reader.read(at - 1)
            if table is not None and depth > table_depth and (array is None or len(arrays) >= _MANY_COLUMNS):
                limits.check_columns(survey(memoryview(text)[table:]).members)
                table = None
            if array is None:
                break
            pieces.append(text[copied : at - 1])
            arrays.append(array)
            at = copied = at - 1 + len(array.text)
        else:
            table = at if depth == table_depth else table
            depth += 1 if bracket in b"[{" else -1
    return b" NaN ".join([*pieces, text[copied:]]) if arrays else b"", arrays
