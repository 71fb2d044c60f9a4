"""The effective degrees of freedom of ridge on large categories: the trace of the hat matrix.

What takes work is the trace of Λ·A⁻¹, where A is the levels' matrix and Λ their penalty. Scaled to a diagonal of ones
A is I + N, whose inverse is I − N + N² − N³·(I + N)⁻¹. The first three terms have a trace in closed form. The last is
small where levels are well connected or well penalised, but for one direction for each category. Its trace is taken
along those, and estimated elsewhere from random probes (Meyer, Musco, Musco and Woodruff, 2021, "Hutch++").
"""

import math
from typing import NamedTuple

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.errors import Notice
from ...linalg.sparse import CellMatrix, Factorisation
from ...linalg.sparse.factorisation import TARGET
from .within import Coded, Within

# Levels outside the largest category: up to the first their inverse is quick, and past the second it is not affordable.
QUICK_INVERSE, LARGEST_INVERSE = 1_000, 4_000
PROBES, MOST_PROBES = 4, 64
STANDARD_ERRORS = 4  # In an estimate's margin of error.
FOUR_DIGITS = 5e-5  # The margin that is allowed, as a share of the trace.
PROBE_RESIDUAL = 1e-3  # The solves' relative tolerance. They give only the last term, which needs few digits.


class Trace(NamedTuple):
    value: float
    margin: float = 0.0

    @property
    def is_precise(self) -> bool:
        return self.margin <= FOUR_DIGITS * self.value

    @property
    def warnings(self) -> list[Notice]:
        detail = (
            f"With so many weakly connected levels, effective_df is known only to within {self.margin:.2g}. That "
            "carries over to df_residual, sigma, adjusted_r2 and the information criteria, but not to the coefficients."
        )
        return [] if self.is_precise else [Notice("approximate_df", detail)]


def _crossed_levels(coded: Coded) -> int:
    return coded.design.size - max(block.levels * block.q for block in coded.design.blocks)


def is_invertible(coded: Coded) -> bool:
    """Whether an exact factorisation of the levels' matrix is affordable."""
    return _crossed_levels(coded) <= LARGEST_INVERSE


def hat_trace(within: Within) -> Trace:
    """Exact where that is quick, and where an estimate would have fewer than four digits and the inverse is at hand."""
    coded, free = within.coded, np.isfinite(within.penalty)
    # The levels of two categories without a penalty may repeat each other, which only a factorisation would tell.
    unpenalised = sum(piece.any() for piece in coded.design.split(within.penalty[coded.width :] == 0))
    if not is_invertible(coded):
        found = _estimated(within, PROBES)
        return found if found.is_precise else _estimated(within, MOST_PROBES)
    if _crossed_levels(coded) > QUICK_INVERSE and unpenalised < 2 and (found := _estimated(within, PROBES)).is_precise:
        return found
    variances = within.variances()
    return Trace(float(np.count_nonzero(variances[free]) - within.ridge @ variances))


def _estimated(within: Within, probes: int) -> Trace:
    p, diagonal = within.coded.width, within.factorisation.matrix.diagonal
    live, dense = np.isfinite(diagonal) & (diagonal > 0), np.square(within.whole_root).sum(axis=1)
    reciprocals = np.divide(1.0, diagonal, out=np.zeros(len(live)), where=live)
    levels = _penalised_trace(within.factorisation, within.ridge[p:], reciprocals, probes)
    count = np.count_nonzero(live) + np.count_nonzero(dense[:p])
    return Trace(float(count - within.ridge @ dense - levels.value), levels.margin)


def _penalised_trace(factorisation: Factorisation, ridge: Vector, reciprocals: Vector, probes: int) -> Trace:
    """That of Λ·A⁻¹, given the `reciprocals` of A's diagonal."""
    design, roots = factorisation.design, np.sqrt(ridge) * (reciprocals > 0)
    links = CellMatrix(design, np.append(np.zeros(design.size), factorisation.matrix.values[design.size :]))
    shares = ridge * reciprocals
    series = shares.sum() + CellMatrix(design, links.values**2).times(reciprocals) @ (shares * reciprocals)

    def remainder(vectors: Matrix) -> Matrix:
        twice = links.times(reciprocals[:, None] * links.times((vectors * (roots * reciprocals)).T))
        return np.asarray(roots * (factorisation.solve(twice, slack=PROBE_RESIDUAL / TARGET).T - twice.T * reciprocals))

    # Each category's levels add up to a constant, so they move together almost freely against another's.
    together = np.zeros((len(design.blocks), design.size))
    for b, direction in enumerate(together):
        design.split(direction)[b][:, 0] = design.split(roots)[b][:, 0]
        direction /= np.linalg.norm(direction) or 1.0
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (probes, design.size))
    signs -= signs @ together.T @ together
    along, elsewhere = np.split(remainder(np.vstack([together, signs])), [len(together)])
    elsewhere -= elsewhere @ together.T @ together
    # A probe's variance is at most twice the sum of the matrix's squares, which each image's squares estimate.
    error = math.sqrt(2 * np.square(elsewhere).sum()) / probes
    return Trace(series + (together * along).sum() + (signs * elsewhere).sum() / probes, STANDARD_ERRORS * error)
