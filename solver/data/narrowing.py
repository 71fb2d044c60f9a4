"""A design with only some of its columns."""

from dataclasses import replace

import numpy as np

from ..base.arrays import Indices, Vector
from .block import Block
from .rows import Rows


def on_columns(rows: Rows, columns: Indices, others: Vector | None = None) -> Rows:
    """The rows with only these columns. The rest, times their entries in `others`, join the offset."""
    if np.array_equal(columns, np.arange(rows.width)):
        return rows

    def step(block: Block) -> Block:
        offset = block.linear(others) if others is not None and others.any() else block.offset
        return replace(block.on_columns(columns), offset=offset)

    intercept, rounding = rows.intercept and 0 in columns[:1], None if rows.rounding is None else rows.rounding[columns]
    return rows.transformed(step, width=len(columns), intercept=intercept, rounding=rounding, widest=rows.widest)
