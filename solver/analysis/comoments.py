"""Covariances and correlations, each over the rows that hold both of its columns.

Sums are taken about a value near each mean, so a mean far beyond the spread costs no digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.run import checkpoint, require_memory
from ..base.threads import CORES, map_in_threads
from ..data.passes import block_height
from ..data.rows import add
from ..data.table import Source, Table
from ..linalg.moments import Moments, Scatter
from .profiles import Numbers, Variable, values_of

CANCELLED = 1e-4  # A sum of squares that centring shrinks to this share of itself has lost too many digits.
CONSTANT = 1e-12  # At this share, nothing but rounding is left.


@dataclass(frozen=True)
class Comoments:
    """Centred sums, with each column counted in its own `units`.

    Entry (i, j) is over the rows that hold both columns; in `squares` it is about column i. `joint` holds the
    products of the `dense` columns, those at least half filled, over the `n_joint` rows that hold all of them.
    """

    units: Vector
    means: Vector
    counts: Matrix
    products: Matrix
    squares: Matrix
    dense: Indices
    n_joint: int
    joint: Matrix

    def scaled_covariance(self, ddof: int) -> Matrix:
        return self.products / np.where(self.counts > ddof, self.counts - ddof, np.nan)

    def correlation(self) -> Matrix:
        spreads = np.sqrt(np.where(self.squares > 0, self.squares, np.nan))
        correlation = np.clip(self.products / (spreads * spreads.T), -1, 1)
        np.fill_diagonal(correlation, np.where(self.squares.diagonal() > 0, 1.0, np.nan))
        return np.asarray(correlation)


@dataclass(frozen=True)
class _Scaling:
    """Units are powers of two, which keep squares within range and round nothing."""

    variables: Sequence[Variable]
    middles: Vector
    units: Vector
    gappy: Indices
    dense: Mask

    def sums(self, table: Table) -> tuple[Matrix, ...]:
        columns, height = [values_of(table, variable) for variable in self.variables], block_height(len(self.units))

        def of_block(start: int) -> tuple[Matrix, ...]:
            checkpoint()
            block = np.ones((1 + len(columns), min(height, table.n_rows - start)))
            for row, column, unit in zip(block[1:], columns, self.units, strict=True):
                np.divide(column[start : start + height], unit, out=row)
            block[1:] -= (self.middles / self.units)[:, None]
            return self._products(block)

        return reduce(add, map_in_threads(of_block, range(0, max(table.n_rows, 1), height)))

    def _products(self, block: Matrix) -> tuple[Matrix, ...]:
        """The block's first row is ones. Only the columns with gaps need sums of their own."""
        if not len(self.gappy):
            return (block @ block.T,)
        present = ~np.isnan(block[1 + self.gappy])
        complete = present[self.dense[self.gappy]].all(axis=0)
        np.nan_to_num(block, copy=False)
        joint, marks = block[:, complete], present.T.astype(float)
        return block @ block.T, joint @ joint.T, marks.T @ marks, block[1:] @ marks, np.square(block[1:]) @ marks

    def pair_sums(self, pairs: Indices, middles: Matrix, table: Table) -> Matrix:
        """The products of ones and the two columns, for each pair, about that pair's own middles."""
        sums = np.empty((len(pairs), 3, 3))
        for k, pair in enumerate(pairs):
            checkpoint()
            both = np.array([values_of(table, self.variables[j]) / self.units[j] for j in pair])
            both = both[:, ~np.isnan(both).any(axis=0)] - middles[k][:, None]
            block = np.vstack([np.ones(both.shape[1]), both])
            sums[k] = block @ block.T
        return sums


def require_room_for_covariances(width: int) -> None:
    require_memory((16 + 10 * CORES) * width**2, f"the covariances of {width:,} columns")


def comoments(source: Source, variables: Sequence[Variable], profiles: Sequence[Numbers]) -> Comoments:
    width, names = len(variables), list(dict.fromkeys(variable.column for variable in variables))
    require_room_for_covariances(width)
    filled = np.array([profile.count for profile in profiles])
    middles = np.nan_to_num([profile.middle for profile in profiles])
    reach = np.nan_to_num([profile.greatest / 4 - profile.least / 4 for profile in profiles])
    units, gappy = np.ldexp(1.0, np.frexp(reach)[1]), np.flatnonzero(filled < source.n_rows)
    scaling = _Scaling(variables, middles, units, gappy, 2 * filled >= source.n_rows)
    gram, *partial_sums = source.reduce(scaling.sums, add, names)

    counts, joint = np.minimum.outer(filled, filled).astype(float), gram
    sums, raw_squares = (np.repeat(part[1:, None], width, axis=1) for part in (gram[0], gram.diagonal()))
    if partial_sums:
        joint, counts[np.ix_(gappy, gappy)], sums[:, gappy], raw_squares[:, gappy] = partial_sums
    moments = Moments.from_sums(counts, (middles / units)[:, None], sums, raw_squares)
    products, squares = gram[1:, 1:] - sums * moments.excess.T, moments.squares

    # Where one column's gaps hide the other's extremes, their shared rows lie far from that column's middle.
    lost = squares < CANCELLED * raw_squares
    pairs = np.argwhere(np.triu(lost | lost.T, 1) & (counts > 1))
    if len(pairs):
        first, second = pairs.T
        pair_middles = np.column_stack([moments.means[first, second], moments.means[second, first]])
        again = _centred(source.reduce(partial(scaling.pair_sums, pairs, pair_middles), add, names))
        products[first, second] = products[second, first] = again[:, 0, 1]
        squares[first, second], squares[second, first] = again[:, 0, 0], again[:, 1, 1]
    products[counts < 2] = squares[counts < 2] = 0.0
    dense = np.flatnonzero(scaling.dense)
    centres = np.where(filled > 0, middles + moments.excess.diagonal() * units, np.nan)
    return Comoments(
        units, centres, counts, products, squares, dense, int(joint[0, 0]), _centred(joint)[np.ix_(dense, dense)]
    )


def _centred(gram: Matrix) -> Matrix:
    """From the products of columns of which the first is ones. What rounding alone leaves of a constant is 0."""
    centred = Scatter.from_gram(gram).products[..., 1:, 1:]
    varies = np.diagonal(centred, 0, -2, -1) > CONSTANT * np.diagonal(gram, 0, -2, -1)[..., 1:]
    return np.asarray(centred * (varies[..., :, None] & varies[..., None, :]))
