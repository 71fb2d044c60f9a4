"""Strict JSON as plain Python values."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from service.formats.errors import DEFAULT_LIMITS, MalformedJson, ReadLimits
from service.formats.json_pieces import PIECE, PieceParser
from solver.errors import shorten
from solver.run import require_memory

STRING = r'"(?:[^"\\]++|\\.)*+"'
_CONSTANT = re.compile(rf"{STRING}|(NaN|-?Infinity)")
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


class _Constant(Exception):
    """NaN or Infinity, which Python writes but JSON does not have."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise MalformedJson(f"The key {shorten(key)!r} appears twice in one JSON object. Keep one of them.")
    return members


def _refuse_constant(_: str) -> None:
    raise _Constant


def _integer(digits: str) -> int | float:
    try:
        return int(digits)
    except ValueError:  # More digits than Python converts.
        return float(digits)


def _decoder(on_constant: Callable[[str], Any]) -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=_unique, parse_constant=on_constant, parse_int=_integer)


_STRICT = _decoder(_refuse_constant)


def load_json(
    content: bytes | bytearray | str,
    limits: ReadLimits = DEFAULT_LIMITS,
    on_constant: Callable[[str], Any] | None = None,
) -> Any:
    """Refuses repeated keys, deep nesting, broken Unicode and, without `on_constant`, NaN and Infinity."""
    text = content if isinstance(content, str) else _decode(content)
    try:
        value = _parse(text, limits, on_constant)
    except json.JSONDecodeError as error:
        raise _malformed(text, error.pos, error.msg.removesuffix(" at").lower()) from None
    except _Constant:
        found = next(match for match in _CONSTANT.finditer(text) if match[1])
        problem = f"{found[1]} is not a JSON number; write null for a missing value"
        raise _malformed(text, found.start(), problem) from None
    except RecursionError:
        raise limits.refusal("max_json_depth", "The nesting of the JSON") from None
    if "\\" in text and (half := next((match for match in _ESCAPE.finditer(text) if match[1]), None)):
        raise _malformed(text, half.start(), f"{half[0]} is half of a character")
    return value


def _decode(content: bytes | bytearray) -> str:
    try:
        return content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        before = content[: error.start].decode()
        raise _malformed(before, len(before), "the text is not UTF-8") from None


def _parse(text: str, limits: ReadLimits, on_constant: Callable[[str], Any] | None) -> Any:
    decoder = _STRICT if on_constant is None else _decoder(on_constant)
    brackets = text.count("[") + text.count("{")
    if len(text) <= PIECE and brackets <= limits.max_json_depth:
        return decoder.decode(text)
    require_memory(8 * brackets + 4 * text.count(","), "this JSON, whose arrays are not regular")
    return PieceParser(text, decoder, limits).parse()


def _malformed(text: str, position: int, problem: str) -> MalformedJson:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return MalformedJson(
        f"The JSON is malformed at line {line}, column {column}: {problem}.",
        line=line,
        column=column,
        position=position,
    )
