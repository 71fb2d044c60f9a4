"""A formula bound to its data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..base.arrays import Vector
from ..base.errors import InvalidRequest, TooFewRows, listing, shorten, suggestion
from ..data.block import Block
from ..data.rows import Rows, is_small
from ..data.table import Source
from ..design.design import Design
from ..design.form import Form
from ..design.reader import Reading
from .request import Bounds
from .spec import limits_of


@dataclass(frozen=True)
class Problem:
    """`rows` are being fitted: all of the source's, which are `whole`, or those that `on` was given.

    `offered` counts the source's observations, less those that were left out on purpose.
    """

    source: Source
    reading: Reading
    design: Design
    form: Form
    rows: Rows
    whole: Rows
    offered: int

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    @property
    def n_dropped(self) -> int:
        return self.offered - self.whole.n

    def positions(self, name: str, field: str) -> list[int]:
        """The coefficients that `name` stands for: one, or all those of a term such as a category."""
        names = self.form.names
        found = [names.index(name)] if name in names else self.design.columns_of(name)
        if not found:
            hint = suggestion(name, names, "terms")
            raise InvalidRequest(f"{field} names {shorten(name)!r}, which is not in the model. {hint}", field=field)
        return found

    def bounds(self, given: Bounds) -> tuple[Vector, Vector]:
        """In working coordinates too, as the design is not shifted where the intercept has bounds."""
        lower, upper = np.full(len(self.form.names), -np.inf), np.full(len(self.form.names), np.inf)
        for name, pair in given.items():
            places, (low, high) = self.positions(name, "bounds"), limits_of(pair)
            lower[places], upper[places] = np.maximum(lower[places], low), np.minimum(upper[places], high)
        if (lower > upper).any():
            crossed = listing(self.form.names[j] for j in np.flatnonzero(lower > upper).tolist())
            raise InvalidRequest(f"The bounds given for {crossed} contradict each other.", field="bounds")
        return lower, upper

    def require_enough_rows(self) -> None:
        """Refuse more coefficients than rows, naming the term and the missing values that brought it about."""
        rows, layout = self.rows, self.design.layout
        # Counting the complete rows takes a pass, which is slow over a design that is far too wide.
        counted = rows.most_rows >= rows.width or is_small(rows.most_rows, rows.width)
        if (count := rows.count if counted else rows.most_rows) >= rows.width:
            return
        if counted and count > np.count_nonzero(rows.reduce(Block.squares)):
            return  # Columns of zeros, such as an interaction's empty cells, use up no rows.
        detail = f"{rows.width:,} coefficients cannot be estimated from {count:,} row{'s' * (count != 1)}."
        if counted and rows.census.gaps:
            detail += f" The others miss a value in {listing(sorted(rows.census.gaps))}."
        if (widths := np.diff(layout.places)).max(initial=0) > max(1, count // 4):
            term = shorten(":".join(map(str, self.design.outline.terms[widths.argmax()])))
            detail += f" The term {term} alone has {widths.max():,}."
        raise TooFewRows(
            f'{detail} Add rows, remove terms, or use the penalty "ridge" or "lasso"; '
            'method "svd" gives the minimum-norm fit.',
            field="data",
        )
