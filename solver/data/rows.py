"""Tall data as a sequence of blocks: the only way in which a method touches it.

A method maps a function over the blocks and combines the small results. The order of combining is
fixed by the data's shape alone, so an answer does not depend on the cores or machines that gave it.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import TooFewRows, listing
from ..base.run import checkpoint, current_run, require_memory
from ..base.threads import map_in_threads, serial_blas
from .block import FREQUENCY, POSITION, Block, join_blocks
from .table import Column, Source, Table

T = TypeVar("T")

CACHED_NUMBERS = 2**17  # A block this size stays in a core's second-level cache.
STREAMED_TALL = range(16, 129)  # At these widths, blocks that fit the second-level cache have too few rows.
BLOCKS_PER_TASK, FEWEST_TASKS = 8, 8
SERIAL_ROWS = 500_000  # Without a design, as for a curve, passes are short array operations that hold the GIL.
FEW_ROWS = 256  # Setting up threads and buffers would cost more than the work on these.


def block_height(width: int) -> int:
    """A multiple of 8, so that every column starts on a cache line."""
    return min(max(CACHED_NUMBERS // max(width, 1) // 8 * 8, 1_000), 16_000)


def _aligned(size: int) -> Vector:
    room = np.empty(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]


def is_small(n_rows: int, width: int) -> bool:
    """Whether double-double arithmetic costs too little to be worth avoiding."""
    return n_rows * width <= CACHED_NUMBERS


def add(first: Any, second: Any) -> Any:
    """Sum results: arrays, numbers, lists or anything else with `+`, and tuples of them item by item."""
    return tuple(map(add, first, second)) if type(first) is tuple else first + second


class Reader(Protocol):
    def read(self, start: int, stop: int, scratch: Vector | None, exact: bool) -> Block: ...


class Census(NamedTuple):
    rows: int
    observations: int
    gaps: frozenset[str]


@dataclass(slots=True)
class _Pass(Generic[T]):
    """One function on its way over the blocks. It holds no data, so it can travel to other machines."""

    function: Callable[[Block], T]
    combine: Callable[[T, T], T]
    steps: tuple[Callable[[Block], Block], ...]

    def over(self, blocks: Iterable[Block]) -> tuple[T | None, Census]:
        return self.merge(map(self.visit, blocks))

    def over_partition(
        self, table: Table, open_reader: Callable[[Table], Reader], width: int, exact: bool, reuse: bool
    ) -> tuple[T | None, Census]:
        reader, height = open_reader(table), block_height(width)
        # Taller blocks spend less time in Python. Kept ones leave the cache in any case.
        if not reuse or width in STREAMED_TALL:
            height *= min(max(table.n_rows // (8 * height), 1), 4)
        if table.n_rows <= FEW_ROWS:
            return self.visit(reader.read(0, table.n_rows, None, exact)) if table.n_rows else self.merge(())

        # Blocks that are kept share one allocation, which is large enough to get the system's huge pages.
        home = None if reuse or self.steps else _aligned(table.n_rows * width)

        scratch_of = functools.cache(lambda _thread: _aligned(min(height, table.n_rows) * width))

        def blocks(starts: Sequence[int]) -> Iterator[Block]:
            scratch = scratch_of(threading.get_ident()) if reuse else None
            for start in starts:
                room = scratch if home is None else home[start * width :]
                yield reader.read(start, min(start + height, table.n_rows), room, exact)

        with serial_blas:
            tasks = _tasks(range(0, table.n_rows, height))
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


def _tasks(items: Sequence[T]) -> list[Sequence[T]]:
    count = max(min(len(items), FEWEST_TASKS), -(-len(items) // BLOCKS_PER_TASK))
    return [items[k * len(items) // count : (k + 1) * len(items) // count] for k in range(count)]


@dataclass
class Rows:
    """Blocks that are built from `source` on every pass or, once `held`, kept in memory.

    Rows that are made from held rows are held too. `w` times `mass` is weight times frequency as they were given.

    `anchor` is a typical value of y less the offset: sums about it keep their digits. `rounding` is the
    size, for each column, of values that were rounded before the shift was taken off them.
    `compact_reader` is the reader behind `compact`, with the width of its blocks' `x`.
    """

    width: int
    intercept: bool
    source: Source | None = None
    names: Sequence[str] = ()
    open_reader: Callable[[Table], Reader] | None = None
    held: Sequence[Block] | None = None
    steps: tuple[Callable[[Block], Block], ...] = ()
    widest: int = 0  # Of the blocks on their way through `steps`.
    with_low_parts: bool = False
    mass: float = 1.0
    anchor: float = 0.0
    rounding: Vector | None = None
    compact_reader: tuple[Callable[[Table], Reader], int] | None = None
    _counted: list[Census] = field(default_factory=list, init=False)
    compact_form: "Rows | None" = field(default=None, init=False)  # For rows whose steps have one of their own.
    _whole: Block | None = field(default=None, init=False)

    @classmethod
    def of(cls, block: Block, intercept: bool = False) -> "Rows":
        """Rows held in memory. With `intercept`, the first column of `block.x` is ones."""
        anchor = float(block.target[0]) if len(block) else 0.0
        return cls(block.x.shape[1], intercept, held=[block], anchor=anchor)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """Combine `function` of every block. Blocks are never empty, and run on several threads at once.

        `function` may be sent to other machines, so it must not refer to these rows or their source.
        """
        return self._present(self._run(function, combine, reuse=True))

    def _present(self, result: T | None) -> T:
        if result is None:
            raise no_rows(self.census.gaps)
        return result

    def _run(self, function: Callable[[Block], T], combine: Callable[[T, T], T], reuse: bool) -> T | None:
        walk = _Pass(function, combine, self.steps if self.held is None else ())
        if self.held is not None and len(self.held) == 1:
            checkpoint()
            result, census = walk.visit(self.held[0])
        elif self.held is not None:
            run = map_in_threads if self.width or self.most_rows > SERIAL_ROWS else map
            result, census = walk.merge(run(walk.over, _tasks(self.held)))
        else:
            assert self.source is not None and self.open_reader is not None
            options = {
                "open_reader": self.open_reader,
                "width": max(self.width, self.widest),
                "exact": self.with_low_parts,
            }
            visit: Any = functools.partial(walk.over_partition, reuse=reuse, **options)  # type: ignore[arg-type]
            result, census = self.source.reduce(visit, lambda *pair: walk.merge(pair), self.names)
        self._counted[:] = [census]
        return result

    def collect(self, function: Callable[[Block], T]) -> list[T]:
        """`function` of every block, in order. Unlike `reduce`, it allows there to be no rows."""
        return self._run(lambda block: [function(block)], add, reuse=True) or []

    def _blocks(self) -> list[Block]:
        blocks: list[Block] | None = self._run(lambda block: [block], add, reuse=False)
        return self._present(blocks)

    @property
    def census(self) -> Census:
        """Free after any pass."""
        if not self._counted:
            self.compact().collect(len)
        return self._counted[0]

    @property
    def count(self) -> int:
        return self.census.rows

    @property
    def n(self) -> int:
        """The number of observations: `count`, with each row counted as often as its frequency says."""
        return self.census.observations

    @property
    def most_rows(self) -> int:
        """An upper bound on `count` that needs no pass."""
        if self._counted:
            return self.count
        return sum(map(len, self.held)) if self.held is not None else getattr(self.source, "n_rows", 0)

    @property
    def is_local(self) -> bool:
        """Whether all of the data is within this process's reach at once."""
        return self.held is not None or isinstance(self.source, Table)

    def transformed(self, step: Callable[[Block], Block], **changes: Any) -> "Rows":
        """Rows whose blocks go through `step`, which keeps their number and weights.

        A step that changes the design gives the new `width` and `intercept` as `changes`.
        """
        resized = {"rounding": None, "widest": max(self.width, self.widest)} if changes else {}
        return self._same_rows(**self._through(step), **changes, **resized)

    def _through(self, step: Callable[[Block], Block]) -> dict[str, Any]:
        held = None if self.held is None else [block for block in self.collect(step) if len(block)]
        return {"steps": (*self.steps, step), "held": held}

    def _same_rows(self, **changes: Any) -> "Rows":
        rows = replace(self, **changes)
        rows._counted = self._counted
        return rows

    def compact(self) -> "Rows":
        """The same rows for one `reduce` or `collect`, with many-level categories kept out of `Block.x`.

        The function must reach the design only through the block's `times`, `cross_products` and the like.
        """
        if self.compact_reader is None or self.held is not None or self.steps or self.with_low_parts:
            return self.compact_form or self
        return self._same_rows(open_reader=self.compact_reader[0], width=self.compact_reader[1])

    def read_by(self, open_reader: Callable[[Table], Reader]) -> "Rows":
        return replace(self, open_reader=open_reader, compact_reader=None)

    def subset(self, keep: Callable[[Block], Mask]) -> "Rows":
        """The rows that `keep` marks, with their weights scaled to mean 1 again."""
        rows = replace(self, **self._through(lambda block: block.take(keep(block))))
        return rows._rescaled(rows.count / rows.reduce(lambda block: block.weight))

    def counted(self, as_given: bool) -> "Rows":
        """For statistics, where methods want mean 1: weights `as_given`, or else scaled to add up to `n`."""
        return self._rescaled(self.mass if as_given else self.n / self.count)

    def _rescaled(self, factor: float) -> "Rows":
        if factor == 1:
            return self
        rows = self.transformed(lambda block: replace(block, w=block.weighted(np.full(len(block), factor))))
        rows.mass = self.mass / factor
        return rows

    def holding(self, block: Block, chosen: Indices) -> "Rows":
        """The `chosen` rows of a `block` of these, repeats included, with their weights scaled to mean 1 again."""
        mean, height = 1.0 if block.w is None else float(block.w[chosen].mean()), block_height(self.width)
        block = block if block.w is None else replace(block, w=block.w / mean)
        blocks = [block.take(chosen[start : start + height]) for start in range(0, len(chosen), height)]
        return replace(self, source=None, held=blocks, steps=(), mass=self.mass * mean)

    def repeated(self, purpose: str) -> "Rows":
        """A row for each observation, for a `purpose` that must tell apart those of one row, as random folds do."""
        if self.n == self.count:
            return self
        require_memory(3 * self.n * (self.width + 6), f"{purpose}, for which each row is repeated by its frequency")
        whole = self.whole()
        columns, counts = dict(whole.columns), whole.columns[FREQUENCY].values.astype(np.int64)
        del columns[FREQUENCY]
        single = replace(whole, w=whole.per_observation(whole.weighted(np.ones(len(whole)))), columns=columns)
        rows, start = self.holding(single, np.repeat(np.arange(len(whole)), counts)), 0
        for block in rows.held or ():
            block.columns = {**block.columns, POSITION: Column("number", np.arange(start, start := start + len(block)))}
        return rows

    def exact(self) -> "Rows":
        """The same rows, with `x_low` wherever the design can give it."""
        if self.with_low_parts or self.source is None:
            return self
        return self._same_rows(held=None, with_low_parts=True)

    def kept(self) -> "Rows":
        """The same rows with their blocks built once, if they fit in memory: for methods of many passes."""
        fits = 8 * self.most_rows * (self.width + 4) <= current_run().limits.max_memory_bytes / 4
        if self.held is not None or not (self.is_local and fits):
            return self
        return self._same_rows(held=self._blocks())

    def whole(self, purpose: str = "this method, which holds all rows at once") -> Block:
        """Every row in one block, or a refusal that names the `purpose` if memory does not allow it."""
        if self._whole is not None:
            return self._whole
        require_memory(2 * self.most_rows * (self.width + 4), purpose)
        if self.held is not None or self.steps or not isinstance(table := self.source, Table) or not table.n_rows:
            return join_blocks(self._blocks())
        assert self.open_reader is not None
        block = self.open_reader(table).read(0, table.n_rows, None, self.with_low_parts)
        self._counted[:] = [Census(len(block), block.n, block.gaps)]
        return self._present(block if len(block) else None)

    def joined(self, block: Block) -> "Rows":
        """A `block` of these rows, held so that `whole` is free, and with its weights scaled to mean 1 again."""
        mean = block.weight / len(block)
        block = block if block.w is None else replace(block, w=block.w / mean)
        changes: dict[str, Any] = {"source": None, "steps": (), "with_low_parts": False, "width": block.x.shape[1]}
        rows = replace(self, held=block.slices(), mass=self.mass * mean, **changes)
        rows._whole, rows._counted = block, [Census(len(block), block.n, block.gaps)]
        return rows


def no_rows(gaps: Iterable[str] = ()) -> TooFewRows:
    names = sorted(gaps)
    cause = f"every row misses a value in {listing(names)}" if names else "the table has none, or none of any weight"
    return TooFewRows(f"There are no rows to work with: {cause}.", field="data")
