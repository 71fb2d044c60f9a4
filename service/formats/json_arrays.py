"""Long JSON arrays, read into numpy without their numbers becoming Python objects.

simdjson converts a flat array of numbers quickly, but nothing else, and it holds the GIL. A program
that writes an array repeats the same text between its cells: the same keys, commas and indentation.
So the first element serves as a template, and a kernel sorts the cells of the rest into a flat array
of numbers and one of everything else, a block at a time. The libraries still check every cell, and
the first element. An array that strays from its template is left to the general parser.
"""

import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import simdjson
from numpy.typing import NDArray

from regressd.solver.base.arrays import Indices, Matrix, Vector
from regressd.solver.base.compiled import kernel
from regressd.solver.base.run import checkpoint

from .errors import MalformedJson, ReadLimits
from .json_text import BYTES, SPACE, STRING, load_json

_BLOCK_BYTES, _PIECE_BYTES = 2**19, 2**17
_MOST_BYTES_AT_ONCE = 2**22  # About 5 ms with the GIL held.
_FEW_BYTES = 2**10  # A list this short is parsed sooner than a template is made.
_SCALAR = rf'{STRING}|[^\s",:\[\]{{}}]++'
_FLAT_LIST = rf'\[(?:[^"\[\]{{}}]++|{STRING})*+\]'
_ROW = rf'\{{(?:[^"\[\]{{}}]++|{STRING}|{_FLAT_LIST})*+\}}'
_FIRST_ELEMENT = re.compile(rf"\[{SPACE}({_ROW}|{_FLAT_LIST}|{_SCALAR})({SPACE},{SPACE})?".encode(), re.DOTALL)
_KEY_OR_CELL = re.compile(rf"{STRING}{SPACE}:|({_SCALAR})".encode(), re.DOTALL)
_STARTS_WITH_NUMBER = re.compile(rf"\[{SPACE}[-\d]".encode())
_END = re.compile(rf"{SPACE}\]".encode())
_ANY_LENGTH = ReadLimits(max_json_lists=sys.maxsize)
_NUMBER, _NULL, _OTHER = 0, 1, 2
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _ZERO, _NINE = b'"\\,-09'
_N, _U, _L = b"nul"
_ENDS_CELL = np.isin(np.arange(256), list(b",]} \t\r\n"))
_NO_CELLS = np.empty(0, np.intp)


@dataclass(slots=True)
class BulkArray:
    """Elements that are all shaped like the `first`. `numbers` has a row for each cell, and a column per element.

    It has NaN for null, and for text, true and false. Those cells are `others`, and `picks` has their places
    in that list, with -1 elsewhere. `parse` gives the elements as plain values, slowly but with every digit.
    """

    first: Any
    numbers: Matrix
    picks: Indices | None
    others: list[Any]
    parse: Callable[[], list[Any]]

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def member(self, key: Any, cells: slice) -> "BulkArray":
        """The array of `element[key]`, which is made of the given cells."""
        picks = None if self.picks is None or (self.picks[cells] < 0).all() else self.picks[cells]
        return BulkArray(
            self.first[key], self.numbers[cells], picks, self.others, lambda: [element[key] for element in self.parse()]
        )


class _Block(NamedTuple):
    """A run of elements, as two JSON arrays and the kind of each cell."""

    numbers: bytes
    others: bytes
    kinds: NDArray[np.uint8]
    cells_before: int
    end: int
    is_last: bool


class ArrayReader:
    """Reads arrays out of one text. It has a parser of its own, as threads cannot share one."""

    def __init__(self, text: bytes) -> None:
        self._text, self._view, self._parser = text, memoryview(text), simdjson.Parser()

    def read(self, start: int) -> tuple[BulkArray, int] | None:
        """The array at `start` and the position after it, or None for anything irregular or malformed."""
        try:
            return self._flat(start) or self._regular(start)
        except (ValueError, RuntimeError, MalformedJson):
            return None

    def _convert(self, array: bytes | memoryview) -> Vector:
        parsed: Any = self._parser.parse(array)
        return np.frombuffer(parsed.as_buffer(of_type="d"))

    def _flat(self, start: int) -> tuple[BulkArray, int] | None:
        if not _STARTS_WITH_NUMBER.match(self._text, start):
            return None
        # Text that parses up to its first closing bracket has no inner list for simdjson to flatten.
        if not (end := self._text.find(b"]", start) + 1):
            return None
        try:
            numbers = self._convert_in_pieces(start, end)
        except (TypeError, ValueError):
            return None
        return BulkArray(0, numbers[None], None, [], partial(_plain, self._view[start:end])), end

    def _convert_in_pieces(self, start: int, end: int) -> Vector:
        """The parser's buffers then stay in the cache, and other threads get the GIL in between."""
        if end - start <= _PIECE_BYTES:
            return self._convert(self._view[start:end])
        parts, last = [], end - 1
        while start < last:
            comma = self._text.find(b",", start + _PIECE_BYTES, last)
            stop = last if comma < 0 else comma
            if stop - start > _MOST_BYTES_AT_ONCE:
                raise ValueError("a cell too long to parse with the GIL held")
            checkpoint()
            parts.append(self._convert(b"".join([b"[", self._view[start + 1 : stop], b"]"])))
            if not len(parts[-1]):
                raise ValueError("a comma with no cell after it")
            start = stop
        return np.concatenate(parts)

    def _regular(self, start: int) -> tuple[BulkArray, int] | None:
        opening = _FIRST_ELEMENT.match(self._text, start, start + _MOST_BYTES_AT_ONCE)
        if opening is None:
            return None
        element, separator = opening[1], opening[2] or b","
        if not element.startswith((b"[", b"{")) and self._text.find(b"]", start, start + _FEW_BYTES) >= 0:
            return None
        spans = [match.span() for match in _KEY_OR_CELL.finditer(element) if match[1]]
        if not spans:
            return None
        head, tail = element[: spans[0][0]], element[spans[-1][1] :]
        gaps = [element[end:following] for (_, end), (following, _) in pairwise(spans)]
        gaps.append(tail + separator + head)
        end, numbers, picks, others = self._read_cells(opening.start(1) + len(head), gaps)
        closing = _END.match(self._text, end + len(tail))
        if closing is None or not self._text.startswith(tail, end):
            return None
        parse = partial(_plain, self._view[start : closing.end()])
        return BulkArray(load_json(element), numbers, picks, others, parse), closing.end()

    def _read_cells(self, at: int, gaps: list[bytes]) -> tuple[int, Matrix, Indices | None, list[Any]]:
        cut = self._cut(at, gaps)
        first = next(cut)
        if first.is_last:
            blocks = [self._parse(first)]
        else:
            # The kernel cuts the next block, without the GIL, while another thread parses this one.
            with ThreadPoolExecutor(1) as parser:
                blocks = list(parser.map(self._parse, chain([first], cut)))
        ends, parts, places, others = zip(*blocks, strict=True)
        numbers = np.empty((len(gaps), sum(map(len, parts)) // len(gaps)))
        np.concatenate([part.reshape(-1, len(gaps)).T for part in parts], axis=1, out=numbers)
        if not any(others):
            return ends[-1], numbers, None, []
        elements, cells = np.divmod(np.concatenate(places), len(gaps))
        picks = np.full(numbers.shape, -1, np.int32)
        picks[cells, elements] = np.arange(len(cells))
        return ends[-1], numbers, picks, list(chain.from_iterable(others))

    def _cut(self, at: int, gaps: list[bytes]) -> Iterator[_Block]:
        text, template = np.frombuffer(self._text, np.uint8), np.frombuffer(b"".join(gaps), np.uint8)
        bounds = np.array([0, *accumulate(map(len, gaps))], np.uint64)
        numbers, others, kinds = self._buffers
        done, more = 0, 1
        while more:
            checkpoint()
            at, more, count, number_end, other_end = _sort_cells(text, at, template, bounds, numbers, others, kinds)
            yield _Block(
                _close(numbers, number_end), _close(others, other_end), kinds[:count].copy(), done, at, not more
            )
            done += count

    def _parse(self, block: _Block) -> tuple[int, Vector, Indices, list[Any]]:
        numbers = self._convert(block.numbers)
        if len(numbers) == len(block.kinds):
            return block.end, numbers, _NO_CELLS, []
        cells = np.full(len(block.kinds), np.nan)
        cells[block.kinds == _NUMBER] = numbers
        places, others = np.flatnonzero(block.kinds == _OTHER), load_json(block.others)
        if len(others) != len(places):
            raise ValueError("an empty cell")
        return block.end, cells, places + block.cells_before, others

    @cached_property
    def _buffers(self) -> NDArray[np.uint8]:
        # Room for the longest possible element. Pages past the first block are seldom touched.
        return np.empty((3, len(self._text) + 2), np.uint8)


def _plain(array: memoryview) -> Any:
    return load_json(bytes(array), _ANY_LENGTH)


def _close(buffer: NDArray[np.uint8], end: int) -> bytes:
    """The kernel's comma-ended cells as a JSON array."""
    last = max(end - 1, 1)
    buffer[0], buffer[last] = b"[]"
    return buffer[: last + 1].tobytes()


@kernel(f"UniTuple(int64, 5)({BYTES}, uint64, {BYTES}, uint64[::1], uint8[::1], uint8[::1], uint8[::1])")
def _sort_cells(
    text: Any, at: Any, template: Any, bounds: Any, numbers: Any, others: Any, kinds: Any
) -> tuple[int, int, int, int, int]:
    """Copy cells from `at`, until a block is full or the text after a cell is not the template's.

    Gives the position reached, whether more follows, the count of cells, and the end of each copy.
    Positions are unsigned, which spares a test for negative indices on every byte.
    """
    one, size, stop = np.uint64(1), np.uint64(len(text)), at + np.uint64(_BLOCK_BYTES)
    number_end, other_end, n_cells = one, one, 0
    while at < stop:
        for cell in range(len(bounds) - 1):
            start = at
            if at < size and (_ZERO <= text[at] <= _NINE or text[at] == _MINUS):
                while at < size and not _ENDS_CELL[text[at]]:
                    numbers[number_end] = text[at]
                    number_end, at = number_end + one, at + one
                numbers[number_end], kinds[n_cells] = _COMMA, _NUMBER
                number_end += one
            else:
                if at < size and text[at] == _QUOTE:
                    at += one
                    while at < size and text[at] != _QUOTE:
                        at += one + np.uint64(text[at] == _BACKSLASH)
                    at = min(at + one, size)
                while at < size and not _ENDS_CELL[text[at]]:
                    at += one
                word = text[start:at]
                if len(word) == 4 and (word[0], word[1], word[2], word[3]) == (_N, _U, _L, _L):
                    kinds[n_cells] = _NULL
                else:
                    for byte in word:
                        others[other_end] = byte
                        other_end += one
                    others[other_end], kinds[n_cells] = _COMMA, _OTHER
                    other_end += one
            n_cells += 1
            after, expected = at, bounds[cell]
            while expected < bounds[cell + 1]:
                if after == size or text[after] != template[expected]:
                    return int(at), 0, n_cells, int(number_end), int(other_end)
                after, expected = after + one, expected + one
            at = after
    return int(at), 1, n_cells, int(number_end), int(other_end)
