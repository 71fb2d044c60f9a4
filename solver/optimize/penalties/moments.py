"""The moments of the design's columns and, as a last column, the target: of all the rows, or of each fold."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.compiled import kernel
from ...base.run import require_memory
from ...base.threads import CORES, map_in_threads
from ...data.block import Block
from ...data.folds import Folds, members_of
from ...data.rows import Rows
from ...linalg.moments import Deviations, Moments, Scatter
from ...linalg.products import EQUAL_WEIGHTS, WIDEST_FOR_KERNEL


def deviations_in(pieces: Sequence[tuple[Block, Indices]]) -> Deviations:
    """Of the chosen rows of some blocks."""
    columns, place = np.empty((pieces[0][0].width + 1, sum(len(members) for _, members in pieces))), 0
    for block, members in pieces:
        _pick(np.ascontiguousarray(block.x.T), np.ascontiguousarray(block.target), members, columns, place)
        place += len(members)
    weights = [block.w[members] for block, members in pieces if block.w is not None]
    return Deviations.centring(columns, np.concatenate(weights) if weights else EQUAL_WEIGHTS)


def deviations_of(block: Block) -> Deviations:
    return deviations_in([(block, np.arange(len(block)))])


def moments_of(rows: Rows) -> Moments:
    def of_block(block: Block) -> Moments:
        found = deviations_of(block) if block.indicators is None else _scatter_in(block, np.arange(len(block)))
        return Moments(found.weight, found.anchor, found.excess, found.squares)

    return rows.reduce(of_block)


def scatter_of(rows: Rows) -> Scatter:
    return rows.reduce(lambda block: _scatter_in(block, np.arange(len(block))), Scatter.merged)


def _scatter_in(block: Block, members: Indices) -> Scatter:
    """The products of a block's levels are counted from their codes."""
    if block.indicators is None:
        return deviations_in([(block, members)]).scatter()
    block = block.take(members)
    assert block.indicators is not None
    wider = block.indicators.with_column()
    places, anchor = wider.places, np.zeros(wider.width)
    anchor[places] = deviations_of(block.without_codes()).anchor
    columns = (np.vstack([block.dense.T, block.target]) - anchor[places, None]).T
    weights = block.weighted(np.ones(len(block)))
    products, totals = wider.cross_products(columns, block.w, weights)
    products -= np.outer(totals, totals / block.weight)
    return Scatter(block.weight, anchor, totals / block.weight, np.maximum(products.diagonal(), 0.0), products)


class FoldScatters:
    """From one pass over the rows. `parts` has each fold's, and last that of any rows that are never held out."""

    def __init__(self, rows: Rows, folds: Folds | None) -> None:
        require_memory(self.room(rows, folds), f"the products of {rows.width:,} terms in each fold")
        self.parts, self._forward = _by_fold(rows, folds) if folds else [scatter_of(rows)], folds and folds.forward
        self.weights = np.array([part.weight for part in self.parts])
        self._up_to = list(accumulate(self.parts, Scatter.merged))
        self._after = list(accumulate(self.parts[:0:-1], Scatter.merged))[::-1]

    @staticmethod
    def room(rows: Rows, folds: Folds | None) -> int:
        """How many numbers may be held at once."""
        return ((2 + 3 * CORES) * len(folds or [None]) + 5 * CORES) * rows.width**2

    def training(self, fold: int | None) -> Scatter:
        """That of the rows which are fitted while `fold` is held out."""
        if fold is None:
            return self._up_to[-1]
        rest = self.parts[-1:] if self._forward else self._after[fold : fold + 1]
        return reduce(Scatter.merged, [*self._up_to[:fold][-1:], *rest])


def _by_fold(rows: Rows, folds: Folds) -> list[Scatter]:
    parts = range(len(folds) + folds.forward)
    if rows.dense_width > WIDEST_FOR_KERNEL and (blocks := rows.all_blocks()):
        # One block's share of a fold has too few rows to be worth a matrix of products this large.
        members = [dict(members_of(folds.of(block))) for block in blocks]
        return list(map_in_threads(partial(_held_scatter, blocks, members), parts))
    found = rows.reduce(partial(_block_scatters, folds.of), _merged_by_fold)
    return [found[fold] for fold in parts]


def _held_scatter(blocks: Sequence[Block], members: list[dict[int, Indices]], fold: int) -> Scatter:
    pairs = zip(blocks, members, strict=True)
    return deviations_in([(block, chosen[fold]) for block, chosen in pairs if fold in chosen]).scatter()


def _block_scatters(fold_of: Callable[[Block], Indices], block: Block) -> dict[int, Scatter]:
    return {fold: _scatter_in(block, members) for fold, members in members_of(fold_of(block))}


def _merged_by_fold(first: dict[int, Scatter], second: dict[int, Scatter]) -> dict[int, Scatter]:
    return first | {fold: first[fold].merged(part) if fold in first else part for fold, part in second.items()}


@kernel("void(M, V, i8[::1], f8[:, ::1], i8)")
def _pick(columns: Matrix, target: Vector, members: Indices, out: Matrix, place: int) -> None:
    for j in range(len(out)):
        source, picked = columns[j] if j < len(columns) else target, out[j, place:]
        for i in range(members.size):
            picked[i] = source[np.uint64(members[i])]
