"""Where each term's columns lie in the design, and how they are computed."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.compiled import kernel
from ..expression.nodes import Call, Name, Node, names_in, walk
from ..linalg.indicators import Indicators
from ..linalg.row_products import ONES
from .coded import CodedTerm
from .factors import Category, Factor, MatrixColumns, Numeric, Values, has_exact_powers, width_of

MANY_LEVELS = 24


class Layout:
    """`places` holds the first column of each term, and then the design's width.

    A term is `plain` if it is a column of the table as it stands, and `derived` otherwise. The `coded` ones are
    worth holding as `Indicators`.
    `cancelling` are the products of numbers that may be 0 but for rounding, each with its columns.
    """

    def __init__(self, terms: Sequence[tuple[Factor, ...]], intercept: bool) -> None:
        self.terms = terms
        widths = (math.prod(map(width_of, term)) for term in terms)
        self.places = list(itertools.accumulate(widths, initial=int(intercept)))
        self.plain: dict[str, int] = {}
        self.plain_at: dict[int, str] = {}
        self.derived: list[tuple[tuple[Factor, ...], slice]] = []
        self.derived_from: dict[str, None] = {}
        self.coded: list[CodedTerm] = []
        self.cancelling: list[tuple[Node, slice]] = []
        self.is_indicator = np.zeros(self.places[-1], bool)
        self.exact_columns = np.zeros(self.places[-1], bool)
        for term, start, stop in zip(terms, self.places, self.places[1:], strict=False):
            if len(term) == 1 and (name := _plain_name(term[0])) is not None:
                self.plain[name] = start
                self.plain_at |= dict.fromkeys(range(start, stop), name)
                continue
            self.derived.append((term, slice(start, stop)))
            self.derived_from |= dict.fromkeys(name for factor in term for name in _columns_of(factor))
            if any(map(_may_cancel, numbers := [factor.node for factor in term if isinstance(factor, Numeric)])):
                self.cancelling.append((reduce(lambda a, b: Call("*", (a, b)), numbers), slice(start, stop)))
            self.exact_columns[start:stop] = len(term) == 1 and has_exact_powers(term[0])
            if is_coded(term):
                self.coded.append(CodedTerm(term, slice(start, stop), self.places[-1], self.coded))
                self.is_indicator[start:stop] = True
        self.dense_places = np.flatnonzero(~self.is_indicator)
        self.plain_places = np.array(list(self.plain_at), np.int64)

    def indicators(self, cells: Indices, values: Matrix | None = None, levels: Indices | None = None) -> Indicators:
        return Indicators(cells, self.dense_places, self.places[-1], values, levels=levels)

    @cached_property
    def averages(self) -> Any:
        """Those of `Indicators`."""
        from scipy import sparse

        return sparse.vstack([term.averages() for term in self.coded], format="csr")


def is_coded(term: Sequence[Factor]) -> bool:
    return math.prod(width_of(factor) for factor in term if isinstance(factor, Category)) >= MANY_LEVELS


def _may_cancel(node: Node) -> bool:
    """Whether it holds a wave, or a sum or difference of two things that vary."""
    calls = (part for part in walk(node) if isinstance(part, Call) and all(map(names_in, part.arguments)))
    return any(call.function in ("sin", "cos", "tan", "+", "-") for call in calls)


def _plain_name(factor: Factor) -> str | None:
    if isinstance(factor, MatrixColumns):
        return factor.name
    is_column = isinstance(factor, Numeric) and factor.node == Name(factor.text)
    return factor.text if is_column and isinstance(factor, Numeric) else None


def _columns_of(factor: Factor) -> list[str]:
    return [factor.name] if isinstance(factor, MatrixColumns) else names_in(factor.node)


def fill_term(
    term: Sequence[Factor], values: Values, codes: Callable[[Category], Indices], shift: Vector, out: Matrix
) -> bool:
    """Write a term's columns, less their `shift`, as the rows of `out`. Returns whether all is finite.

    The first factor varies fastest. A row's `cell` is the first column of its levels, or negative at a baseline.
    """
    products: list[tuple[int, Vector]] = [(0, ONES)]
    cell, cells, stride = np.zeros(0, np.int32), [0], 1
    for factor in term:
        if isinstance(factor, Category):
            steps = stride * np.arange(-factor.skipped, width_of(factor) + 2, dtype=np.int32)
            steps[: factor.skipped] = steps[-2:] = -len(out)  # Also for the codes -1 and UNKNOWN.
            cell = steps.take(codes(factor)) + cell if cell.size else steps.take(codes(factor))
            cells = [first + stride * k for first in cells for k in range(width_of(factor))]
        else:
            columns = np.ascontiguousarray(factor.columns(values), float)
            if columns.shape[1] != out.shape[1]:  # An expression may be constant, as I(mean(x)) is.
                columns = columns.repeat(out.shape[1], axis=1)
            products = [
                (place + stride * k, product * column if product.size else column)
                for k, column in enumerate(columns)
                for place, product in products
            ]
        stride *= width_of(factor)
    finite = [_spread(cell, np.array(cells), product, shift[place:], out[place:]) for place, product in products]
    return all(finite)


def averaged_term(term: Sequence[Factor], values: Values, indicators: Callable[[Category], Matrix]) -> Matrix:
    """As `fill_term` gives it, for rows in which a category has a new level."""
    parts = [indicators(f) if isinstance(f, Category) else f.columns(values) for f in term]
    return reduce(lambda fast, slow: (slow[:, None] * fast).reshape(-1, fast.shape[1]), parts)


@kernel("b1(i4[::1], i8[::1], V, V, f8[:, ::1])")
def _spread(cell: Indices, cells: Indices, values: Vector, shift: Vector, out: Matrix) -> bool:
    """Each of the `cells` gets the `values` of its own rows. An empty `cell` stands for all rows."""
    finite = True
    for j in cells:
        column, amount = out[j], shift[j]
        for i in range(column.size):
            value = values[i] if values.size else 1.0
            column[i] = value = (value if not cell.size or cell[i] == j else 0.0) - amount
            finite &= abs(value) < np.inf
    return finite
