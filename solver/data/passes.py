"""One pass of a function over row blocks: their height, their memory, and the order in which results combine."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from ..base.arrays import Vector, aligned
from ..base.run import checkpoint
from ..base.threads import map_in_threads, serial_blas
from .block import Block
from .table import Table

T = TypeVar("T")

CACHED_NUMBERS = 2**17  # A block this size stays in a core's second-level cache.
STREAMED_TALL = range(16, 129)  # At these widths, blocks that fit the second-level cache have too few rows.
BLOCKS_PER_TASK, FEWEST_TASKS = 8, 8
FEW_ROWS = 256  # Setting up threads and buffers would cost more than the work on these.


def block_height(width: int) -> int:
    """A multiple of 8, so that every column starts on a cache line."""
    return min(max(CACHED_NUMBERS // max(width, 1) // 8 * 8, 1_000), 16_000)


class Reader(Protocol):
    def read(self, start: int, stop: int, scratch: Vector | None, exact: bool) -> Block: ...


class Census(NamedTuple):
    rows: int
    observations: int
    gaps: frozenset[str]


@dataclass(slots=True)
class Pass(Generic[T]):
    """One function on its way over the blocks. It holds no data, so it can travel to other machines."""

    function: Callable[[Block], T]
    combine: Callable[[T, T], T]
    steps: tuple[Callable[[Block], Block], ...]

    def over(self, blocks: Iterable[Block]) -> tuple[T | None, Census]:
        return self.merge(map(self.visit, blocks))

    def over_partition(
        self, open_reader: Callable[[Table], Reader], width: int, tallest: int, exact: bool, reuse: bool, table: Table
    ) -> tuple[T | None, Census]:
        """`width` counts the dense columns. With `reuse`, a thread's blocks overwrite each other."""
        reader, height = open_reader(table), block_height(width)
        # Taller blocks spend less time in Python. Kept ones leave the cache in any case, and a curve's have no design.
        if not reuse or width in STREAMED_TALL:
            height *= min(max(table.n_rows // (8 * height), 1 if width else 2), 4)
        height = min(height, tallest)
        if table.n_rows <= FEW_ROWS:
            return self.visit(reader.read(0, table.n_rows, None, exact)) if table.n_rows else self.merge(())

        # Blocks that are kept share one allocation, which is large enough to get the system's huge pages.
        home = None if reuse or self.steps else aligned(table.n_rows * width)
        scratch_of = functools.cache(lambda _thread: aligned(min(height, table.n_rows) * width))

        def blocks(starts: Sequence[int]) -> Iterator[Block]:
            scratch = scratch_of(threading.get_ident()) if reuse else None
            for start in starts:
                room = scratch if home is None else home[start * width :]
                yield reader.read(start, min(start + height, table.n_rows), room, exact)

        with serial_blas:
            tasks = tasks_of(range(0, table.n_rows, height))
            return self.merge(map_in_threads(lambda starts: self.over(blocks(starts)), tasks))

    def merge(self, parts: Iterable[tuple[T | None, Census]]) -> tuple[T | None, Census]:
        total, rows, n, gaps = None, 0, 0, frozenset[str]()
        for result, census in parts:
            checkpoint()
            if result is not None:
                total = result if total is None else self.combine(total, result)
            rows, n, gaps = rows + census.rows, n + census.observations, gaps | census.gaps
        return total, Census(rows, n, gaps)

    def visit(self, block: Block) -> tuple[T | None, Census]:
        for step in self.steps:
            block = step(block) if len(block) else block
        return self.function(block) if len(block) else None, Census(len(block), block.n, block.gaps)


def tasks_of(items: Sequence[T]) -> list[Sequence[T]]:
    count = max(min(len(items), FEWEST_TASKS), -(-len(items) // BLOCKS_PER_TASK))
    return [items[k * len(items) // count : (k + 1) * len(items) // count] for k in range(count)]
