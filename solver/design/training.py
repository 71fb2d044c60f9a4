"""Learns a design from the training rows, and presents any source as `Rows` under a design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.compiled import kernel
from ..base.errors import NotFinite, TooFewRows, listing, shorten
from ..base.run import checkpoint, require_memory
from ..data.block import Block, numbers_of
from ..data.passes import block_height
from ..data.rows import Rows, add, is_small, no_rows
from ..data.table import Kind, Source, Table
from ..expression.evaluate import rounding_of
from ..expression.nodes import Node
from ..linalg.double_double import shift_columns
from .completeness import Completeness, completeness_of
from .design import Classes, Design, build_design
from .layout import Layout
from .outline import Outline
from .reader import BlockReader, Reading
from .sample import Sample
from .weighting import LARGEST, SMALLEST

SAMPLED_ROWS, SAMPLED_NUMBERS = 1_000, 2**21
EXACT_INTEGERS = 2.0**53  # Whole numbers below this were stored without rounding.


@dataclass(frozen=True)
class TrainingRows:
    """`offered` counts the observations that were not left out on purpose, by the subset or a weight of 0."""

    design: Design
    rows: Rows
    offered: int


def train(
    source: Source,
    outline: Outline,
    reading: Reading,
    classes: Classes | None = None,
    *,
    shifted: bool = True,
    many_passes: bool = False,
) -> TrainingRows:
    head = source.head()
    completeness, names = completeness_of(outline, reading), _names(source, outline, reading)
    columns = {name: completeness.column(head, name) for name in outline.used}
    if not source.n_rows:
        raise no_rows()
    kinds = {name: column.kind for name, column in columns.items()}
    widths = {name: column.values.shape[1] for name, column in columns.items() if column.kind == "matrix"}

    def teach(_key: str, node: Node, lesson: Callable[[Sample], Any]) -> Any:
        return lesson(
            Sample(source, names, shorten(str(node)), partial(completeness.values, node), completeness.counts)
        )

    try:
        design = None if classes else _design_without_lessons(outline, tuple(kinds.items()), tuple(widths.items()))
        design = design or build_design(outline, kinds, widths, teach, classes)
        reading, offered = _weigh(source, names, completeness, reading)
    except TooFewRows:
        raise completeness.no_rows(source, names) from None
    width, offered = len(design.shift), offered - len(head.origin.set_aside if head.origin else ())
    reader, places = _reader(design, reading)
    require_memory(4 * len(places) * min(source.n_rows, block_height(len(places))), "a block of the design")

    whole = head is source and source.n_rows <= block_height(width)
    height = source.n_rows if whole else min(block_height(len(places)), SAMPLED_NUMBERS // (len(places) + 1) + 8)
    first = _first_block(reader(head), head.n_rows, height, exact=whole and is_small(source.n_rows, width))
    anchor, shift, rounding = _working_coordinates(design, first, shifted and design.intercept)
    if is_shifted := bool(np.count_nonzero(shift)):
        design = replace(design, shift=shift)
    rounding = rounding + _cancellation(source, names, design.layout, completeness)
    rows = _rows(source, names, design, reading, anchor=anchor, rounding=rounding, mass=reading.mean_weight)
    if whole or many_passes:
        rows.streamed_passes = 0
    if whole and not len(first):
        raise completeness.no_rows(source, names)
    if whole and (first.dense_low is not None or not is_shifted):  # Otherwise it is read again, under its shift.
        if is_shifted and first.dense_low is not None:
            shift_columns(first.dense.T, first.dense_low.T, shift[places])
        rows.held, rows.with_low_parts = [first], first.dense_low is not None
    return TrainingRows(design, rows, offered)


def rows_under(design: Design, source: Source, reading: Reading) -> Rows:
    """Any source's rows under a design that is already learned."""
    return _rows(source, _names(source, design.outline, reading), design, reading)


def _rows(source: Source, names: Sequence[str], design: Design, reading: Reading, **known: Any) -> Rows:
    reader, places = _reader(design, reading)
    return Rows(len(design.shift), design.intercept, source, names, reader, widest=len(places), **known)


def _reader(design: Design, reading: Reading) -> tuple[Callable[[Table], BlockReader], Indices]:
    """With the places of its dense columns. Codes cannot hold a shift, nor averages that differ from row to row."""
    layout = design.layout
    if layout.coded and reading.sizes is None and not design.shift[layout.is_indicator].any():
        return partial(BlockReader, design.without_indicators(), reading, apart=layout), layout.dense_places
    return partial(BlockReader, design, reading), np.arange(len(design.shift))


def _names(source: Source, outline: Outline, reading: Reading) -> Sequence[str]:
    """The columns for a source to load. A table finds each one as it is asked for."""
    if isinstance(source, Table):
        return source.names
    weights = [*reading.weighting.fields, *(reading.precision.fields if reading.precision else ())]
    wanted = [*(outline.used if reading.response else outline.inputs), *reading.carried, *weights]
    return list(dict.fromkeys(source.resolve(name, "data") for name in wanted))


def fitted_rows(source: Source, outline: Outline, reading: Reading) -> tuple[Callable[[Table], Mask], Sequence[str]]:
    """What marks a partition's rows that a fit uses, and the columns that it reads."""
    return completeness_of(outline, reading).usable, _names(source, outline, reading)


class _NeedsData(Exception):
    pass


@lru_cache(maxsize=64)
def _design_without_lessons(
    outline: Outline, kinds: tuple[tuple[str, Kind], ...], widths: tuple[tuple[str, int], ...]
) -> Design | None:
    """Most formulas learn nothing, and building their design would take as long as a small fit."""

    def teach(*_lesson: Any) -> None:
        raise _NeedsData

    try:
        return build_design(outline, dict(kinds), dict(widths), teach)
    except _NeedsData:
        return None


def _weigh(source: Source, names: Sequence[str], completeness: Completeness, reading: Reading) -> tuple[Reading, int]:
    """The reading with its mean weight, and the number of observations on offer."""
    if not (weighting := reading.weighting).fields:
        return reading, source.n_rows

    def sums(table: Table) -> tuple[float, int, int]:
        usable, weights = completeness.usable(table), weighting.of(table)
        counts = 1 if weighting.frequency is None else np.nan_to_num(table.column(weighting.frequency).values, nan=1)
        return float(weights[usable].sum()), int(np.count_nonzero(usable)), int(np.sum((weights != 0) * counts))

    total, count, offered = source.reduce(sums, add, names)
    if not count:
        raise no_rows()
    return replace(reading, mean_weight=total / count), offered


def _cancellation(source: Source, names: Sequence[str], layout: Layout, completeness: Completeness) -> Vector:
    """For `Rows.rounding`: how large the numbers are whose rounding remains in terms such as sin(pi*t)."""

    def largest(table: Table) -> Vector:
        sizes, usable = np.zeros(layout.places[-1]), completeness.usable(table)
        for node, span in layout.cancelling:
            bound = rounding_of(node, lambda name: numbers_of(completeness.column(table, name.name), name))
            sizes[span] = np.max(bound, where=usable & np.isfinite(bound), initial=0.0)
        return sizes

    return source.reduce(largest, np.maximum, names) if layout.cancelling else np.zeros(layout.places[-1])


def _first_block(reader: BlockReader, n_rows: int, height: int, exact: bool) -> Block:
    for start in range(0, max(n_rows, 1), height):
        checkpoint()
        if len(block := reader.read(start, min(start + height, n_rows), None, exact)):
            break
    return block


@kernel("Tuple((f8[::1], f8[::1], i8[::1]))(M, S, i8)", reorder=True)
def _profile(columns: Matrix, target: Vector, count: int) -> tuple[Vector, Vector, Indices]:
    """For each column and then the target: its mean if that outweighs its spread, and that mean's size again
    unless the values are whole numbers. Also the places of those whose sizes are out of range.
    """
    width = len(columns) + 1
    means, rounded, extreme = np.zeros(width), np.zeros(width), np.zeros(width, np.bool_)
    for j in range(width):
        column = columns[j] if j < len(columns) else target[:count].copy()
        total = squares = size = fractions = 0.0
        for i in range(count):
            excess = column[i] - column[0]
            total, squares = total + excess, squares + excess * excess
            size, fractions = max(size, abs(column[i])), fractions + (column[i] - np.floor(column[i]))
        mean = column[0] + total / count
        means[j] = mean if mean * mean > squares / count - (total / count) ** 2 else 0.0
        rounded[j] = 0.0 if fractions == 0 and size < EXACT_INTEGERS else abs(means[j])
        extreme[j] = size > LARGEST or 0 < size < SMALLEST
    return means, rounded, extreme.nonzero()[0]


def _working_coordinates(design: Design, first: Block, shifted: bool) -> tuple[float, Vector, Vector]:
    """The anchor, shift and rounding of `Rows`. They need only be roughly right, so a sample gives them."""
    if not len(first):
        return 0.0, design.shift, design.shift
    means, rounded, extreme = _profile(np.ascontiguousarray(first.dense.T), first.target, min(len(first), SAMPLED_ROWS))
    places = first.dense_places
    faulty = np.append(places, first.width)[extreme]
    if first.indicators is not None and first.indicators.values is not None:  # As in the term x:store.
        np.maximum.at(sizes := np.zeros(first.width), (entries := first.compressed())[1], np.abs(entries[2]))
        faulty = np.union1d(faulty, np.flatnonzero((sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))))
    if len(faulty):
        names = [*design.names, str(design.outline.response)]
        raise out_of_range([names[j] for j in faulty])
    if not shifted:
        return float(means[-1]), design.shift, design.shift
    shift, rounding = np.zeros((2, first.width))
    shift[places], rounding[places] = means[:-1], rounded[:-1]
    shift[0] = rounding[0] = rounding[design.layout.exact_columns] = 0.0
    return float(means[-1]), shift, rounding


def out_of_range(names: Sequence[str]) -> NotFinite:
    return NotFinite(
        f"The values of {listing(names)} lie outside {SMALLEST:g} to {LARGEST:g} in size, so their squares "
        "cannot be held. Express them in other units.",
        field="data",
    )
