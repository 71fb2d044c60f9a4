"""The terms that are held as codes: a large category, alone or times other categories and numbers."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..base.arrays import Indices, Mask
from .factors import Category, Factor, width_of


class CodedTerm:
    """Each combination of the `categories`' levels has a column for each of the `parts` products of the `numbers`.

    `span` are its columns in a design of `width`. Combinations with a new level have the `new_cells` of `Indicators`,
    which follow the `earlier` terms'.
    """

    def __init__(self, factors: Sequence[Factor], span: slice, width: int, earlier: Sequence["CodedTerm"]) -> None:
        self.factors, self.span, self._width = factors, span, width
        # In one order, so that a:b and x:b:a number their levels alike.
        self.categories = sorted((f for f in factors if isinstance(f, Category)), key=lambda category: category.key)
        self.numbers = [factor for factor in factors if not isinstance(factor, Category)]
        self.parts = math.prod(map(width_of, self.numbers))
        counts = [len(category.levels) for category in self.categories]
        first = earlier[-1].new_cells.stop if earlier else width + 1
        self.new_cells: range = range(
            first, first + self.parts * (math.prod(n + 1 for n in counts) - math.prod(counts))
        )

    @cached_property
    def columns(self) -> Indices:
        """The design's columns, with an axis for the parts and one for each category. A baseline has -1."""
        table = np.arange(self.span.start, self.span.stop).reshape(list(map(width_of, self.factors)), order="F")
        axes = [next(k for k, f in enumerate(self.factors) if f is own) for own in self.numbers[::-1] + self.categories]
        table = table.transpose(axes).reshape(self.parts, *map(width_of, self.categories))
        return np.pad(table, [(0, 0), *((each.skipped, 0) for each in self.categories)], constant_values=-1)

    @cached_property
    def _is_new(self) -> Mask:
        """`columns` with one more level for each category, as a mark on the places that it adds."""
        return np.pad(np.zeros(self.columns.shape, bool), self._one_more, constant_values=True)

    @property
    def _one_more(self) -> list[tuple[int, int]]:
        return [(0, 0)] + [(0, 1)] * len(self.categories)

    def cells_of(self, codes: Sequence[Indices | int]) -> Indices:
        """Those of `Indicators`, from each category's codes."""
        return self._cells.take(codes[0], axis=1) if len(codes) == 1 else self._cells[:, *codes]

    def levels_of(self, codes: Sequence[Indices]) -> Indices:
        """Each training row's place among the combinations of levels, in the order of `columns`."""
        return codes[0] if len(codes) == 1 else np.ravel_multi_index(codes, self.columns.shape[1:], mode="clip")

    @cached_property
    def _cells(self) -> Indices:
        """Like `columns`, with two more places for each category, which the codes UNKNOWN and -1 reach."""
        table = np.pad(np.where(self.columns < 0, self._width, self.columns), self._one_more)
        table[self._is_new] = np.arange(self.new_cells.start, self.new_cells.stop)
        return np.pad(table, self._one_more, constant_values=self._width).astype(np.uint32)

    def averages(self) -> Any:
        """For each of the `new_cells`, the shares of the design's columns: those of the levels' training rows."""
        from scipy import sparse

        sizes = [np.array([category.sizes]) for category in self.categories]
        each = [sparse.vstack([sparse.eye_array(own.size), sparse.csr_array(own / own.sum())]) for own in sizes]
        shares = sparse.csr_array(reduce(sparse.kron, each, sparse.eye_array(self.parts)))[self._is_new.ravel()]
        places, columns = np.flatnonzero(self.columns >= 0), self.columns[self.columns >= 0]
        return shares @ sparse.csr_array((np.ones(len(places)), (places, columns)), (self.columns.size, self._width))


def spans_constant(term: Sequence[Factor]) -> bool:
    """Whether its columns add up to 1 in every row."""
    return all(isinstance(factor, Category) and not factor.skipped for factor in term)
