"""Long JSON, parsed a run of members at a time so that other threads, and a cancellation, get their turn."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from service.formats.errors import ReadLimits
from solver.compiled import kernel
from solver.run import checkpoint

PIECE = 2**17
BYTES = "Array(uint8, 1, 'C', readonly=True)"
_SPACE = re.compile(r"[ \t\r\n]*+")
_CLOSERS = {"[": "]", "{": "}"}
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,:[]{}'


class Survey(NamedTuple):
    """Of the whole members at the start of a text: where they end, their number, and their keys and depth."""

    end: int
    members: int
    keys: int
    depth: int


def survey(text: bytes | memoryview) -> Survey:
    """`text` starts inside an array or object, just after its opening bracket or one of its commas."""
    return Survey(*_survey(np.frombuffer(text, np.uint8)))


class PieceParser:
    """Gives the values and the errors that `decoder` would give for the whole text, but limits its depth."""

    def __init__(self, text: str, decoder: json.JSONDecoder, limits: ReadLimits) -> None:
        self._text, self._decoder, self._limits = text, decoder, limits
        self._object_of: Callable[[list[Any]], Any] = decoder.object_pairs_hook

    def parse(self) -> Any:
        value, end = self._value(0, 0)
        if end < len(self._text):
            raise json.JSONDecodeError("Extra data", self._text, end)
        return value

    def _value(self, at: int, depth: int) -> tuple[Any, int]:
        """The value, and the position of whatever follows it."""
        at = self._skip(at)
        is_nested = self._text[at : at + 1] in _CLOSERS
        value, end = self._container(at, depth + 1) if is_nested else self._decoder.raw_decode(self._text, at)
        return value, self._skip(end)

    def _container(self, at: int, depth: int) -> tuple[Any, int]:
        text, opener = self._text, self._text[at]
        closer, members = _CLOSERS[opener], list[Any]()
        self._limits.check_depth(depth)
        if text.startswith(closer, end := self._skip(at + 1)):
            return [] if opener == "[" else {}, end + 1
        while not members or text.startswith(",", at):
            checkpoint()
            start = self._skip(at + 1)
            found = survey(text[start : start + PIECE].encode("ascii", "replace"))  # One byte for each character.
            self._limits.check_depth(depth + found.depth)
            if found.end:
                piece = self._piece(opener + text[start : (at := start + found.end)] + closer, start - 1, found.keys)
                members += piece if opener == "[" else piece.items()
            else:
                member, at = self._value(start, depth) if opener == "[" else self._pair(start, depth)
                members.append(member)
        self._expect(closer, at, "',' delimiter")
        return members if opener == "[" else self._object_of(members), at + 1

    def _pair(self, at: int, depth: int) -> tuple[tuple[str, Any], int]:
        self._expect('"', at, "property name enclosed in double quotes")
        key, at = self._value(at, depth)
        self._expect(":", at, "':' delimiter")
        value, end = self._value(at + 1, depth)
        return (key, value), end

    def _piece(self, piece: str, offset: int, keys: int) -> Any:
        """msgspec is several times as fast, but passes over a repeated key, so all keys must be accounted for."""
        try:
            value = msgspec.json.decode(piece)
            objects = [value] if type(value) is dict else [member for member in value if type(member) is dict]
            if sum(map(len, objects)) == keys:
                return value
        except (msgspec.DecodeError, UnicodeError):
            pass
        try:
            return self._decoder.decode(piece)
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, self._text, offset + error.pos) from None

    def _expect(self, character: str, at: int, what: str) -> None:
        if not self._text.startswith(character, at):
            raise json.JSONDecodeError(f"Expecting {what}", self._text, at)

    def _skip(self, at: int) -> int:
        return _SPACE.match(self._text, at).end()  # type: ignore[union-attr]


@kernel(f"UniTuple(int64, 4)({BYTES})")
def _survey(text: Any) -> tuple[int, int, int, int]:
    whole, at, members, keys, depth, deepest = (0, 0, 0, 0), 0, 0, 0, 0, 0
    while at < len(text) and depth >= 0:
        byte = text[at]
        if byte == _QUOTE:
            at += 1
            while at < len(text) and text[at] != _QUOTE:
                at += 2 if text[at] == _BACKSLASH else 1
        keys += byte == _COLON
        depth += (byte in (_OPEN_LIST, _OPEN_OBJECT)) - (byte in (_CLOSE_LIST, _CLOSE_OBJECT))
        deepest = max(deepest, depth)
        if depth < 0 or (depth == 0 and byte == _COMMA):
            members += 1
            whole = at, members, keys, deepest
        at += 1
    return whole
