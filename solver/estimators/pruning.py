"""The rows that absorbed effects fit perfectly, and that therefore say nothing about the coefficients."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import Notice, counted, listing
from ..base.run import checkpoint
from ..base.threads import map_in_threads
from ..linalg.row_products import as_factor, sums_by

FEW_SEARCHES = 8  # Passes over the rows that cost less than sorting them by level.


def uninformative(
    codes: Sequence[Indices], counts: Vector | None, sides: Vector | None, singletons: bool
) -> tuple[Mask, Mask]:
    """The rows that are alone in a level (Correia 2015), and those of levels whose rows all have one free side.

    Removing some makes more. So each level keeps its sums, and a round looks only at the levels that have changed.
    """
    leanings = sides if sides is None or counts is None else sides * counts
    values = as_factor(counts), leanings, np.arange(float(len(codes[0]))) if singletons else None
    terms = list(map_in_threads(lambda own: _Levels(own, values), codes))
    single, perfect = np.zeros((2, len(codes[0])), bool)
    while any(len(term.changed) for term in terms):
        checkpoint()
        leaving = []
        for marks, found in ((single, _Levels.singletons), (perfect, _Levels.settled))[not singletons :]:
            for term in terms:
                rows = found(term)
                leaving.append(rows := rows[~(single[rows] | perfect[rows])])
                marks[rows] = True
        for term in terms:
            term.remove(np.concatenate(leaving))
    return single, perfect


class _Levels:
    """One term's. Over each level's remaining rows, `sums` add up the observations, free sides and rows' numbers."""

    def __init__(self, codes: Indices, values: Sequence[Vector | None]) -> None:
        self.codes, self.values, self.searches, levels = codes, values, 0, int(codes.max()) + 1
        self.sums = [np.zeros(levels) if x is None else sums_by(codes, levels, x)[:, 0] for x in values]
        self.changed: Indices = np.arange(levels)

    def singletons(self) -> Indices:
        """A level's only row has the sum of its rows' numbers."""
        sizes, _, numbers = self.sums
        return np.asarray(numbers[self.changed[sizes[self.changed] == 1]], np.intp)

    def settled(self) -> Indices:
        sizes, leanings = (each[self.changed] for each in self.sums[:2])
        return self._rows_of(self.changed[(sizes == np.abs(leanings)) & (sizes > 0)])

    def remove(self, rows: Indices) -> None:
        ordered = np.sort(codes := self.codes[rows])
        self.changed = ordered[np.diff(ordered, prepend=-1) > 0]  # np.unique is far slower.
        for sums, x in zip(self.sums, self.values, strict=True):
            if x is not None:
                np.subtract.at(sums, codes, x[rows] if x.size else 1.0)

    def _rows_of(self, levels: Indices) -> Indices:
        if not len(levels):
            return levels
        self.searches += 1
        if self.searches <= FEW_SEARCHES:
            chosen = np.zeros(len(self.sums[0]), bool)
            chosen[levels] = True
            return np.flatnonzero(chosen.take(self.codes))
        order, starts = self._members
        lengths = starts[levels + 1] - starts[levels]
        ends = np.cumsum(lengths)
        return order.take(np.arange(ends[-1]) + np.repeat(starts[levels + 1] - ends, lengths))

    @cached_property
    def _members(self) -> tuple[Indices, Indices]:
        """The rows in the order of their levels, and where each level begins."""
        return np.argsort(self.codes), np.append(0, np.cumsum(np.bincount(self.codes)))


def pruning_notices(terms: Sequence[str], singletons: int, perfect: int) -> list[Notice]:
    notices = []
    if singletons:
        detail = f"Left out {counted(singletons)} with a level of {listing(terms)} that no other row has."
        notices.append(Notice("singletons", f"{detail} Such a row says nothing about the coefficients."))
    if perfect:
        detail = (
            f"Left out {counted(perfect)} that the effects of {listing(terms)} fit perfectly, as when a level's "
            "outcome is always 0. Those effects would be infinite, and their rows say nothing about the coefficients."
        )
        notices.append(Notice("perfect_groups", detail))
    return notices
