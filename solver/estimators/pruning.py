"""The rows that absorbed effects fit perfectly, and that therefore say nothing about the coefficients."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import Notice, counted, listing
from ..base.run import checkpoint
from ..base.threads import map_in_threads
from ..linalg.row_products import ONES, sums_by

FEW_SEARCHES = 8  # Passes over the rows that cost less than sorting them by level.


def uninformative(
    codes: Sequence[Indices], counts: Vector | None, sides: Vector | None, singletons: bool
) -> tuple[Mask, Mask]:
    """The rows that are alone in a level (Correia 2015), and those of levels whose rows all have one free side.

    Removing some makes more. So each level keeps its sums, and a round looks only at the levels that have changed.
    """
    terms = list(map_in_threads(lambda own: _Levels(own, counts, sides), codes))
    single, perfect = np.zeros((2, len(codes[0])), bool)
    while any(len(term.changed) for term in terms):
        checkpoint()
        leaving = []
        for marks, found in ((single, _Levels.singletons), (perfect, _Levels.settled))[not singletons :]:
            for term in terms:
                rows = term.rows_of(found(term))
                leaving.append(rows := rows[~(single[rows] | perfect[rows])])
                marks[rows] = True
        for term in terms:
            term.remove(np.concatenate(leaving))
    return single, perfect


class _Levels:
    """One term's. `sizes` count each level's remaining observations, and `leanings` add up their free sides."""

    def __init__(self, codes: Indices, counts: Vector | None, sides: Vector | None) -> None:
        self.codes, self.counts, self.searches = codes, counts, 0
        self.sides, levels = sides if sides is None or counts is None else sides * counts, int(codes.max()) + 1
        self.sizes = sums_by(codes, levels, ONES, counts)[:, 0]
        self.leanings = 0 * self.sizes if self.sides is None else sums_by(codes, levels, self.sides)[:, 0]
        self.changed = np.flatnonzero(self.sizes)

    def singletons(self) -> Indices:
        return np.extract(self.sizes[self.changed] == 1, self.changed)

    def settled(self) -> Indices:
        sizes = self.sizes[self.changed]
        return np.extract((sizes == np.abs(self.leanings[self.changed])) & (sizes > 0), self.changed)

    def remove(self, rows: Indices) -> None:
        np.subtract.at(self.sizes, self.codes[rows], 1.0 if self.counts is None else self.counts[rows])
        np.subtract.at(self.leanings, self.codes[rows], 0.0 if self.sides is None else self.sides[rows])
        self.changed = np.unique(self.codes[rows])

    def rows_of(self, levels: Indices) -> Indices:
        if not len(levels):
            return levels
        self.searches += 1
        if self.searches <= FEW_SEARCHES:
            chosen = np.zeros(len(self.sizes), bool)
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
