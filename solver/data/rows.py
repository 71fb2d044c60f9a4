"""Tall data as a sequence of blocks: the only way in which a method touches it.

A method maps a function over the blocks and combines the small results. The order of combining is
fixed by the data's shape alone, so an answer does not depend on the cores or machines that gave it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import TooFewRows, listing
from ..base.run import checkpoint, current_run, require_memory
from ..base.threads import map_in_threads
from ..linalg.products import WIDEST_FOR_KERNEL
from .block import FREQUENCY, POSITION, Block, join_blocks
from .passes import CACHED_NUMBERS, Census, Pass, Reader, block_height, tasks_of
from .table import Column, Source, Table

T = TypeVar("T")

SERIAL_ROWS = 500_000  # Without a design, as for a curve, passes are short array operations that hold the GIL.
STREAMED_PASSES = 8  # Least squares needs fewer, with its standard errors and checks, and so stays small in memory.
# A block of codes is short enough for `Block.x` to have this many numbers, unless that leaves it too few rows.
EXPANDED_NUMBERS, FEWEST_CODED_ROWS = 2**24, 4_000


def is_small(n_rows: int, width: int) -> bool:
    """Whether double-double arithmetic costs too little to be worth avoiding."""
    return n_rows * width <= CACHED_NUMBERS


def add(first: Any, second: Any) -> Any:
    """Sum results: arrays, numbers, lists or anything else with `+`, and tuples of them item by item."""
    return tuple(map(add, first, second)) if type(first) is tuple else first + second


@dataclass
class Rows:
    """Blocks that are built from `source` on every pass or, once `held`, kept in memory.

    After `streamed_passes` they come to be held, if they fit. Rows that are made from held rows are held too.
    `w` times `mass` is weight times frequency as they were given. `anchor` is a typical value of y less the offset:
    sums about it keep their digits. `rounding` is the size, for each column, of values that were rounded before the
    shift was taken off them.
    """

    width: int
    intercept: bool
    source: Source | None = None
    names: Sequence[str] = ()
    open_reader: Callable[[Table], Reader] | None = None
    held: Sequence[Block] | None = None
    steps: tuple[Callable[[Block], Block], ...] = ()
    widest: int = 0  # The most dense columns that a block has, from the reader and on its way through `steps`.
    with_low_parts: bool = False
    mass: float = 1.0
    anchor: float = 0.0
    rounding: Vector | None = None
    streamed_passes: int = STREAMED_PASSES
    _counted: list[Census] = field(default_factory=list, init=False)
    _whole: Block | None = field(default=None, init=False)

    @classmethod
    def of(cls, block: Block, intercept: bool = False) -> "Rows":
        """Rows held in memory. With `intercept`, the first column of `block.x` is ones."""
        anchor = float(block.target[0]) if len(block) else 0.0
        return cls(block.width, intercept, held=[block], anchor=anchor)

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """Combine `function` of every block. Blocks are never empty, and run on several threads at once.

        `function` may be sent to other machines, so it must not refer to these rows or their source.
        """
        return self._present(self._run(function, combine))

    def _present(self, result: T | None) -> T:
        if result is None:
            raise no_rows(self.census.gaps)
        return result

    def _run(self, function: Callable[[Block], T], combine: Callable[[T, T], T], reuse: bool = True) -> T | None:
        if reuse:
            self._hold_if_due()
        walk = Pass(function, combine, self.steps if self.held is None else ())
        if self.held is not None and len(self.held) == 1:
            checkpoint()
            result, census = walk.visit(self.held[0])
        elif self.held is not None:
            run = map_in_threads if self.width or self.most_rows > SERIAL_ROWS else map
            result, census = walk.merge(run(walk.over, tasks_of(self.held)))
        else:
            assert self.source is not None and self.open_reader is not None
            tallest = max(EXPANDED_NUMBERS // max(self.width, 1) // 8 * 8, FEWEST_CODED_ROWS)
            visit = partial(walk.over_partition, self.open_reader, self.widest, tallest, self.with_low_parts, reuse)
            result, census = self.source.reduce(visit, lambda *pair: walk.merge(pair), self.names)
            self.streamed_passes -= 1
        self._counted[:] = [census]
        return result

    def _hold_if_due(self) -> None:
        is_due = self.held is None and self.streamed_passes <= 0 and self.is_local
        if is_due and 8 * self.most_rows * (self.widest + 4) <= current_run().limits.max_memory_bytes / 4:
            self.held = self._blocks()

    def collect(self, function: Callable[[Block], T]) -> list[T]:
        """`function` of every block, in order. Unlike `reduce`, it allows there to be no rows."""
        return self._run(lambda block: [function(block)], add) or []

    def _blocks(self) -> list[Block]:
        blocks: list[Block] | None = self._run(lambda block: [block], add, reuse=False)
        return self._present(blocks)

    @property
    def census(self) -> Census:
        """Free after any pass."""
        if not self._counted:
            self.collect(len)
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
    def dense_width(self) -> int:
        """The columns that take memory, as those of large categories are held as codes."""
        return self.held[0].dense.shape[1] if self.held else self.widest

    @property
    def dense_places(self) -> Indices:
        return self.reduce(lambda block: block.dense_places, lambda first, _: first)

    @property
    def is_sparse(self) -> bool:
        """Whether so many columns are codes that a method should not expand them."""
        return self.width - self.dense_width > WIDEST_FOR_KERNEL

    @property
    def has_slopes(self) -> bool:
        """Whether some codes come with values, as those of x:store do. Such columns may be nearly dependent."""
        return self.dense_width < self.width and self.reduce(
            lambda block: block.indicators is not None and block.indicators.values is not None, max
        )

    @property
    def is_local(self) -> bool:
        """Whether all of the data is within this process's reach at once."""
        return self.held is not None or isinstance(self.source, Table)

    def means(self) -> Vector:
        return self.reduce(lambda block: block.transposed_times(block.weighted(np.ones(len(block))))) / self.count

    def scales(self) -> Vector:
        """Each column's root mean square, without weights, or 1 for a column of zeros."""
        squares = self.reduce(Block.squares)
        return np.where(squares > 0, np.sqrt(squares / self.count), 1.0)

    def transformed(self, step: Callable[[Block], Block], **changes: Any) -> "Rows":
        """Rows whose blocks go through `step`, which keeps their number and weights.

        A step that changes the design gives the new `width` and `intercept` as `changes`, and `widest` too if
        it keeps codes.
        """
        resized = {"rounding": None, "widest": max(changes["width"], self.widest)} if changes else {}
        return self._same_rows(**self._through(step), **resized | changes)

    def _through(self, step: Callable[[Block], Block]) -> dict[str, Any]:
        self._hold_if_due()
        held = None if self.held is None else [block for block in self.collect(step) if len(block)]
        return {"steps": (*self.steps, step), "held": held, "streamed_passes": STREAMED_PASSES}

    def _same_rows(self, **changes: Any) -> "Rows":
        rows = replace(self, **changes)
        rows._counted = self._counted
        return rows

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
        mean, height = 1.0 if block.w is None else float(block.w[chosen].mean()), block_height(self.dense_width)
        block = block if block.w is None else replace(block, w=block.w / mean)
        blocks = [block.take(chosen[start : start + height]) for start in range(0, len(chosen), height)]
        return replace(self, source=None, held=blocks, steps=(), mass=self.mass * mean)

    def repeated(self, purpose: str) -> "Rows":
        """A row for each observation, for a `purpose` that must tell apart those of one row, as random folds do."""
        if self.n == self.count:
            return self
        purpose = f"{purpose}, for which each row is repeated by its frequency"
        require_memory(3 * self.n * (self.dense_width + 6), purpose)
        whole = self.whole()
        columns, counts = dict(whole.columns), whole.columns[FREQUENCY].values.astype(np.int64)
        del columns[FREQUENCY]
        single = replace(whole, w=whole.per_observation(whole.weighted(np.ones(len(whole)))), columns=columns)
        rows, start = self.holding(single, np.repeat(np.arange(len(whole)), counts)), 0
        for block in rows.held or ():
            block.columns = {**block.columns, POSITION: Column("number", np.arange(start, start := start + len(block)))}
        return rows

    def exact(self) -> "Rows":
        """The same rows, with `dense_low` wherever the design can give it: for least squares and prediction."""
        if self.with_low_parts or self.source is None:
            return self
        return self._same_rows(held=None, with_low_parts=True, streamed_passes=STREAMED_PASSES)

    def all_blocks(self) -> Sequence[Block] | None:
        """For a method that reads them side by side. None if they do not fit in memory."""
        self.streamed_passes = 0
        self._hold_if_due()
        return self.held

    def whole(self, purpose: str = "this method, which holds all rows at once") -> Block:
        """Every row in one block, or a refusal that names the `purpose` if memory does not allow it."""
        if self._whole is not None:
            return self._whole
        require_memory(2 * self.most_rows * (self.dense_width + 4), purpose)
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
        changes: dict[str, Any] = {"source": None, "steps": (), "with_low_parts": False, "width": block.width}
        rows = replace(self, held=block.slices(), mass=self.mass * mean, **changes)
        rows._whole, rows._counted = block, [Census(len(block), block.n, block.gaps)]
        return rows


def no_rows(gaps: Iterable[str] = ()) -> TooFewRows:
    names = sorted(gaps)
    cause = f"every row misses a value in {listing(names)}" if names else "the table has none, or none of any weight"
    return TooFewRows(f"There are no rows to work with: {cause}.", field="data")
