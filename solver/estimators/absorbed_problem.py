"""A formula with absorbed effects, bound to the rows that say something about its coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Indices, Mask, Vector
from ..base.errors import TooFewRows
from ..base.threads import map_in_threads
from ..data.block import Block
from ..data.codes import numbered
from ..data.table import Column, Kind
from ..design.groupings import Grouping, code_column, key_of
from ..expression.nodes import Node
from ..linalg import sparse
from ..linalg.row_products import ONES, sums_by
from ..losses.loss import Loss
from ..optimize.sparse.separation import free_sides
from ..optimize.sparse.within import Coded
from .problem import Problem
from .pruning import uninformative


@dataclass(frozen=True, kw_only=True)
class AbsorbedProblem(Problem):
    """Its blocks have each row's levels in the `groupings`. The counts are of observations that were left out."""

    grouped_by: Mapping[str, Kind]
    had_intercept: bool
    groupings: Sequence[Grouping] = ()
    singletons: int = 0
    perfect: int = 0

    def codes(self, block: Block) -> list[Indices]:
        return [block.columns[code_column(k)].values for k in range(len(self.groupings))]

    def coded(self, block: Block, rounding: Vector | None) -> Coded:
        design = sparse.SparseDesign(list(map(sparse.LevelBlock, self.codes(block), map(len, self.groupings))))
        return Coded(block, design, np.zeros(block.x.shape[1]) if rounding is None else rounding)

    def less(self, block: Block, single: Mask, perfect: Mask) -> "AbsorbedProblem":
        lone, settled = (
            int(np.count_nonzero(rows) if block.counts is None else block.counts[rows].sum())
            for rows in (single, perfect)
        )
        left = self.offered - lone - settled
        return replace(self, offered=left, singletons=self.singletons + lone, perfect=self.perfect + settled)

    def pruned(self, block: Block, terms: Sequence[Sequence[Node]], loss: Loss) -> "AbsorbedProblem":
        """The problem on the rows of `block` that say something about the coefficients, with their levels."""
        problem = self
        keys = [{problem.source.resolve(key_of(n)): block.columns[key_of(n)] for n in term} for term in terms]
        groupings = list(map(Grouping.checked, (":".join(map(str, term)) for term in terms), keys))
        found = list(map_in_threads(lambda key: numbered(list(key.values())), keys))
        groupings = [grouping.take(each.firsts) for grouping, each in zip(groupings, found, strict=True)]
        codes: Sequence[Indices] = [each.codes for each in found]
        sides = free_sides(loss, block)
        if len(block) and (sides is not None or any(each.sizes.min() == 1 for each in found)):
            single, perfect = uninformative(codes, block.counts, sides, singletons=True)
            if len(kept := np.flatnonzero(~(single | perfect))) < len(block):
                problem, block = problem.less(block, single, perfect), block.take(kept)
                codes, remaining = zip(*map_in_threads(lambda own: _without_unused(own.take(kept)), codes), strict=True)
                groupings = list(map(Grouping.take, groupings, remaining))
        if not len(block):
            raise TooFewRows(
                "No rows are left once those that the absorbed effects fit perfectly are removed: every level has "
                "one row, or one and the same outcome. Absorb a column with fewer levels.",
                field="formula",
            )
        columns = {code_column(k): Column("number", own) for k, own in enumerate(codes)}
        rows = problem.rows.joined(replace(block, columns={**block.columns, **columns}))
        return replace(problem, rows=rows, whole=rows, groupings=groupings)


def _without_unused(codes: Indices) -> tuple[Indices, Indices]:
    """The codes renumbered to count only the levels that occur, and those levels."""
    occurs = sums_by(codes, int(codes.max(initial=-1)) + 1, ONES)[:, 0] > 0
    return (np.cumsum(occurs, dtype=np.int32) - 1).take(codes), np.flatnonzero(occurs)
