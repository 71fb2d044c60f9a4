"""Strict JSON as plain Python values: no repeated keys, NaN, broken Unicode or deep nesting.

jiter does the parsing, but holds the GIL. So a long text is given to it a run of members at a time,
and other threads, and a cancellation, get their turn in between.
"""

import codecs
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jiter
import numpy as np

from regressd.solver.base.compiled import kernel
from regressd.solver.base.errors import shorten
from regressd.solver.base.run import checkpoint, require_memory

from .errors import DEFAULT_LIMITS, MalformedJson, ReadLimits

BYTES = "Array(uint8, 1, 'C', readonly=True)"
STRING = r'"(?:[^"\\]++|\\.)*+"'
SPACE = r"[ \t\r\n]*+"

Parsed = tuple[Any, int]  # A value, and the position after it.

_RUN_BYTES = 2**17
_MANY_COLUMNS = 5000  # Counting the rest takes a pass of its own, which narrower tables are spared.
_SPACE = re.compile(SPACE.encode())
_COMMA_GAP = re.compile(f"{SPACE},{SPACE}".encode())
_KEY = re.compile(f"({STRING}){SPACE}:{SPACE}".encode(), re.DOTALL)
_SCALAR = re.compile(rf'{STRING}|".*+|[^ \t\r\n",:\[\]{{}}]*+'.encode(), re.DOTALL)
_FAULT = re.compile(r'(Detected duplicate key "(?P<key>.*)"|.*) at line (\d+) column (\d+)', re.DOTALL)
_CONSTANT = re.compile(rb"NaN|Infinity")
_CLOSERS = {b"[": b"]", b"{": b"}"}
_QUOTE, _BACKSLASH, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_IS_PUNCTUATION = np.isin(np.arange(256), list(b",[]{}"))


def load_json(text: bytes, limits: ReadLimits = DEFAULT_LIMITS) -> Any:
    text = text.removeprefix(codecs.BOM_UTF8)
    if len(text) <= _RUN_BYTES and text.count(b"[") + text.count(b"{") <= limits.max_json_depth:
        return _decode(text, text, 0)
    parser = Parser(text, limits)
    return parser.whole(parser.value)


class _Census(NamedTuple):
    """Counts for a text that starts inside an array or object. `end` is where its last whole member ends."""

    end: int
    members: int
    depth: int
    lists: int
    objects: int
    commas: int


class Parser:
    """`at` is the position of a value's first byte, and `depth` that of the array or object which holds it."""

    def __init__(self, text: bytes, limits: ReadLimits) -> None:
        self.text, self._limits = text.removeprefix(codecs.BOM_UTF8), limits
        self._codes = np.frombuffer(self.text, np.uint8)
        self._n_lists = self._memory = 0  # Of all that `value` has read. Memory is counted in doubles.

    def whole(self, read: Callable[[int, int], Parsed]) -> Any:
        """The text as one value, read by `value` or a method like it."""
        value, end = read(self._skip(0), 0)
        if (end := self._skip(end)) < len(self.text):
            raise _malformed(self.text, end, "trailing characters")
        return value

    def value(self, at: int, depth: int) -> Parsed:
        """Any value. It is checked against the limits before any of it is built."""
        if self.text.startswith((b"[", b"{"), at):
            found = self._survey(at + 1, len(self.text))
            self._n_lists += found.lists
            self._memory += 8 * (found.lists + found.objects) + 4 * found.commas
            self._limits.check_depth(depth + 1 + found.depth)
            self._limits.check_lists(self._n_lists)
            require_memory(self._memory, "this JSON, whose arrays are not regular")
        return self._in_runs(at)

    def members(self, at: int, read: Callable[[str, int], Parsed]) -> Parsed:
        """The object at `at`, of no more members than a table has columns, with `read(key, position)` for each."""
        members: dict[str, Any] = {}

        def add(start: int) -> int:
            if len(members) == min(_MANY_COLUMNS, self._limits.max_columns):
                self._limits.check_columns(len(members) + self._survey(start, len(self.text)).members)
            return self._add_member(members, start, read)

        return members, self._walk(at, add)

    def _in_runs(self, at: int) -> Parsed:
        text, opener = self.text, self.text[at : at + 1]
        if opener not in _CLOSERS:
            end = _SCALAR.match(text, at).end()  # type: ignore[union-attr]
            return _decode(text[at : max(end, at + 1)], text, at), end
        held: Any = [] if opener == b"[" else {}

        def add(start: int) -> int:
            if (end := self._survey(start, start + _RUN_BYTES).end) > start:
                _extend(held, _decode(opener + text[start:end] + _CLOSERS[opener], text, start - 1))
            elif opener == b"{":
                end = self._add_member(held, start, lambda _, at: self._in_runs(at))
            else:
                member, end = self._in_runs(start)
                held.append(member)
            return end

        return held, self._walk(at, add)

    def _walk(self, at: int, add: Callable[[int], int]) -> int:
        """Call `add` after the bracket at `at` and after each comma that it stops at, until the closing bracket."""
        text, closer = self.text, _CLOSERS[self.text[at : at + 1]]
        if not text.startswith(closer, at := self._skip(at + 1)):
            while comma := _COMMA_GAP.match(text, at := add(at)):
                checkpoint()
                at = comma.end()
        if not text.startswith(closer, at := self._skip(at)):
            raise _malformed(text, at, f"expected `,` or `{closer.decode()}`")
        return at + 1

    def _add_member(self, members: dict[str, Any], at: int, read: Callable[[str, int], Parsed]) -> int:
        if not (found := _KEY.match(self.text, at)):
            if not self.text.startswith(b'"', at):
                raise _malformed(self.text, at, "key must be a string")
            _, end = self._in_runs(at)
            raise _malformed(self.text, self._skip(end), "expected `:`")
        if (key := _decode(found[1], self.text, at)) in members:
            raise _repeated(key)
        members[key], end = read(key, found.end())
        return end

    def _skip(self, at: int) -> int:
        return _SPACE.match(self.text, at).end()  # type: ignore[union-attr]

    def _survey(self, start: int, stop: int) -> _Census:
        return _Census(*_survey(self._codes, start, min(stop, len(self.text))))


def _extend(held: Any, run: Any) -> None:
    if isinstance(held, list):
        held += run
    elif held.keys().isdisjoint(run):
        held |= run
    else:
        raise _repeated(next(key for key in run if key in held))


def _decode(piece: bytes, text: bytes, offset: int) -> Any:
    """`piece` stands for the part of `text` from `offset`, where its faults are placed."""
    try:
        return jiter.from_json(piece, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        problem, key, line, column = _FAULT.fullmatch(str(error)).groups()  # type: ignore[union-attr]
    if key is not None:
        raise _repeated(key)
    if problem.startswith("EOF"):
        raise _malformed(text, offset + len(piece), "it ends too soon" if piece is text else "expected a value")
    at = offset + len(piece) - len(piece.split(b"\n", int(line) - 1)[-1]) + int(column) - 1
    if constant := _CONSTANT.match(text, at):
        problem = f"{constant[0].decode()} is not a JSON number; write null for a missing value"
    raise _malformed(text, at, "the text is not UTF-8" if "code point" in problem else problem)


def _repeated(key: str) -> MalformedJson:
    return MalformedJson(f"The key {shorten(key)!r} appears twice in one JSON object. Keep one of them.")


def _malformed(text: bytes, at: int, problem: str) -> MalformedJson:
    before = str(memoryview(text)[:at], errors="replace")
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    detail = f"The JSON is malformed at line {line}, column {column}: {problem}."
    return MalformedJson(detail, line=line, column=column, position=len(before))


@kernel(f"UniTuple(int64, 6)({BYTES}, uint64, uint64)")
def _survey(text: Any, at: Any, stop: Any) -> tuple[Any, int, int, int, int, int]:
    """Positions are unsigned, which spares a test for negative indices on every byte."""
    one, end, members, depth, deepest, lists, objects, commas = np.uint64(1), at, 0, 0, 0, 0, 0, 0
    while at < stop and depth >= 0:
        byte = text[at]
        if byte == _QUOTE:
            at += one
            while at < stop and text[at] != _QUOTE:
                at += one + np.uint64(text[at] == _BACKSLASH)
        elif _IS_PUNCTUATION[byte]:
            lists += byte == _OPEN_LIST
            objects += byte == _OPEN_OBJECT
            commas += byte == _COMMA
            depth += (byte in (_OPEN_LIST, _OPEN_OBJECT)) - (byte in (_CLOSE_LIST, _CLOSE_OBJECT))
            deepest = max(deepest, depth)
            if depth < 0 or (depth == 0 and byte == _COMMA):
                end, members = at, members + 1
        at += one
    return np.int64(end), members, deepest, lists, objects, commas
