"""The change of a design to orthonormal columns, by the root of its factor."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Indices, Matrix
from ..data.block import Block
from ..data.rows import Rows
from ..linalg.double_double import add_combination


@dataclass(frozen=True)
class Whitening:
    """Takes a block to its design times `basis`, which has a column for each that is `kept`.

    Only those at the places `changed` differ from the design's own. With `exact`, they are summed in double-double.
    """

    basis: Matrix
    kept: Indices
    changed: Indices
    exact: bool

    @classmethod
    def of(cls, rows: Rows, root: Matrix, kept: Indices, exact: bool, keep_codes: bool) -> "Whitening":
        """Codes stay as they are, with the intercept. The other columns become orthogonal to them too."""
        if not (keep_codes and rows.dense_width < rows.width):
            return cls(root, kept, np.arange(len(kept)), exact)
        changed = np.flatnonzero(np.isin(kept, rows.dense_places[rows.intercept :]))
        basis = np.eye(rows.width)[:, kept]
        basis[:, changed] = root @ np.linalg.qr(root[kept[changed]].T).Q
        return cls(basis, kept, changed, exact)

    def __call__(self, block: Block) -> Block:
        factors = self.basis.T[self.changed]
        columns = _exact_times(block, factors) if self.exact else block.times(factors)
        if len(self.changed) == len(self.kept):
            return block.with_design(columns.T, block.offset)
        block = block.on_columns(self.kept)
        dense = block.dense.copy(order="F")
        dense[:, np.isin(block.dense_places, self.changed)] = columns.T
        return block.with_dense(dense)


def exact_parts(high: Matrix, low: Matrix | None) -> tuple[Matrix, Matrix]:
    """Columns and what they rounded off, transposed, as the double-double kernels take them."""
    return np.ascontiguousarray(high.T), np.zeros(high.T.shape) if low is None else np.ascontiguousarray(low.T)


def _exact_times(block: Block, factors: Matrix) -> Matrix:
    parts, places = exact_parts(block.dense, block.dense_low), block.dense_places
    of_levels, no_low = factors.copy(), np.zeros(len(places))
    of_levels[:, places] = 0.0
    found = [
        add_combination(block.times(own), *parts, row[places], no_low)[0]
        for own, row in zip(of_levels, factors, strict=True)
    ]
    return np.reshape(found, (-1, len(block)))
