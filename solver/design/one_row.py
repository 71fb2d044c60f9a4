"""A single new row as a block. Setting up the general reader takes several times as long as its prediction."""

import math
from collections.abc import Mapping

import numpy as np

from ..data.block import Block
from ..data.table import Source, Table
from ..expression.nodes import Name
from .design import Design
from .factors import Category

_NO_RESPONSE, _FIRST_ROW = np.zeros(1), np.zeros(1, np.int64)


def one_row(design: Design, source: Source, limits: Mapping[str, tuple[float, float]] | None = None) -> Block | None:
    """The block that the reader would give, for terms that are plain numbers and categories of text.

    Anything else gives None, a missing value or a new level included, and is left to the reader.
    A number must lie within its column's `limits`, if it has any.
    """
    if source.n_rows != 1 or not isinstance(source, Table) or source.first_row:
        return None
    if design.curve or design.offset or design.widths:
        return None
    indicators = None
    if (whole := design.layout).coded:
        cells = np.empty((len(whole.coded), 1), np.uint32)
        for k, term in enumerate(whole.coded):
            levels = [_level(design, category, source) for category in term.categories]
            if term.numbers or min(levels) < 0:
                return None
            cells[k] = term.cells_of(levels)
        indicators = whole.indicators(cells)
        design = design.without_indicators()
    layout = design.layout
    x = [1.0] * design.intercept + [0.0] * (layout.places[-1] - design.intercept)
    for (factor, *others), span in layout.derived:
        if others or not isinstance(factor, Category) or (level := _level(design, factor, source)) < 0:
            return None
        if level >= factor.skipped:
            x[span.start + level - factor.skipped] = 1.0
    for name, place in layout.plain.items():
        if name in source.lone_numbers and design.kinds[name] != "date":
            x[place] = source.lone_numbers[name]
        elif (column := source.column(name)).kind != design.kinds[name]:
            return None
        else:
            x[place] = column.values.item()
        if limits and (ends := limits.get(name)) and not ends[0] <= x[place] <= ends[1]:
            return None
    if not math.isfinite(sum(x)):
        return None
    return Block(np.array([x], float) - design.shift, _NO_RESPONSE, _FIRST_ROW, indicators=indicators)


def _level(design: Design, category: Category, table: Table) -> int:
    """Negative unless the category is a text column as it stands, and the row has one of its levels."""
    node = category.node
    if not isinstance(node, Name) or node.label is not None or design.kinds[node.name] != "text":
        return -1
    return int(category.codes(table.text(node.name))[0])
