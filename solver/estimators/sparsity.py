"""The density of the errors at a fitted quantile, on which its standard errors rest."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..base.arrays import Mask, Vector
from ..data.block import Block
from ..data.medians import counted_quantiles, middle
from ..data.sampling import without_design
from ..losses.loss import ROUNDED_RESIDUAL
from ..losses.quantile import Pinball
from .fit import Fit

NORMAL_IQR = 1.34
ON_THE_FIT = 1e-9  # In bandwidths: a residual this small is a rounded 0.
FEW_TERMS, MANY_TERMS = 5, 20  # The rows on the fit matter past the second, and past the first in a thin tail.
WINDOW_ROWS = 10  # The least that a window to one side spans, and that the kernel spans for each coefficient.
SAMPLED_ROWS = 5_000  # Enough to tell a typical residual.
WIDEST = 0.5  # The share of its rows that either may span.


class Density(NamedTuple):
    """A normal kernel of some `width` shares the density out among the rows, and has a `peak` at a residual of 0.

    A row on the fit gets the share `on_fit` of that, and counts as above the fit by its `rank_score`.
    `score` is the typical size of a slope, where it jumps by 1.
    """

    width: float
    peak: float
    score: float
    on_fit: float = 1.0
    rank_score: float = 1.0

    def is_on_fit(self, y: Vector, eta: Vector) -> Mask:
        return np.abs(y - eta) <= ON_THE_FIT * self.width + ROUNDED_RESIDUAL * np.abs(eta)

    def at(self, y: Vector, eta: Vector) -> Vector:
        kernel = np.exp(-0.5 * np.square((y - eta) / self.width))
        return self.peak * (kernel if self.on_fit == 1 else np.where(self.is_on_fit(y, eta), self.on_fit, kernel))

    def expected(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        return np.full(len(eta), self.score), self.at(block.y, eta)


def density_at_the_fit(loss: Pinball, fit: Fit) -> Density | None:
    """None where the residuals are mere rounding.

    Its mean is Siddiqui's (1960) difference quotient of the residuals' quantiles. A kernel estimate alone, as
    quantreg's "ker" is, smooths across a skewed tail: its 95% intervals cover anywhere from 85% to 100%.
    """
    block, tau = without_design(fit.rows, fit.model.eta), loss.prices[0] / sum(loss.prices)
    eta, counts, rank, half = block.x[:, 0], block.counts, fit.solution.rank, _hall_sheather(tau, fit.n)
    residuals, rounding, score = block.y - eta, ROUNDED_RESIDUAL * float(np.abs(eta).max()), math.sqrt(tau * (1 - tau))
    below, above = (float(np.average(side, weights=counts)) for side in (residuals < -rounding, residuals > rounding))
    # The fit passes through some rows, which say nothing about the density. The window lies to each side of them.
    on_the_fit, reach = 1 - below - above, half * (below + above)
    is_tied = on_the_fit > rank / fit.n + half
    is_crowded = rank > (FEW_TERMS if min(below, above) < reach else MANY_TERMS)
    if is_crowded and not is_tied and (found := _from_each_side(block, tau, rank, rounding)) is not None:
        return found
    levels = np.array([0.25, 0.75, max(below - reach, 0.0), min(1 - above + reach, 1.0)])
    squares = np.square(residuals - np.average(residuals, weights=counts))
    deviation = math.sqrt(np.average(squares, weights=counts))
    iqr, _, gap = np.diff(counted_quantiles(residuals, counts, levels)).tolist()
    spread = min(deviation, iqr / NORMAL_IQR) if iqr > rounding else deviation
    if not spread > rounding:
        return None
    share = (levels[3] - levels[2] - on_the_fit) / (below + above or 1.0)
    if gap <= rounding or not share > 0 or is_tied:  # Ties leave only the kernel.
        width = spread * float(special.ndtri(tau + half) - special.ndtri(tau - half))
        return Density(width, 1 / (width * math.sqrt(2 * math.pi)), score)
    kernel = Density(gap / 2, 1.0, score)
    return kernel._replace(peak=float(share / gap / np.average(kernel.at(block.y, eta), weights=counts)))


def _from_each_side(block: Block, tau: float, rank: float, rounding: float) -> Density | None:
    """For a fit that passes through so many rows that it may leave few beyond it, as in small levels.

    Those rows' mean rank score a (Gutenbrunner and Jurečková, 1992) is what balances the others. The cost's slope
    jumps by a when a row from below takes the place of one of them, and by 1 - a for a row from above. So the
    curvature weighs the densities to the two sides in that way. Their own slopes, a - (1 - τ), may be small.
    """
    eta, counts, n = block.x[:, 0], block.counts, block.n
    distances = np.abs(block.y - eta)
    off = distances > rounding + ON_THE_FIT * middle(distances[:: len(eta) // SAMPLED_ROWS + 1])
    sides = off & (block.y < eta), off & (block.y > eta)
    below, above = (float(np.average(side, weights=counts)) for side in sides)
    if not 0 < (rest := below + above) < 1:
        return None
    a = float(np.clip((1 - tau - np.average(sides[1], weights=block.w)) / np.average(~off, weights=block.w), 0, 1))
    window, mean, widths = max(_hall_sheather(below + (1 - rest) / 2, n) * rest * n, WINDOW_ROWS), 0.0, [0.0]

    def distance(among: Mask, share: float) -> float:
        return float(
            counted_quantiles(distances[among], counts if counts is None else counts[among], np.array([share]))[0]
        )

    for side, others, weight in zip(sides, (below * n - 1, above * n - 1), (a, 1 - a), strict=True):
        if others > WIDEST:
            widths.append(distance(side, share := min(window / others, WIDEST)))
            mean += weight * share * others / (rest * n * widths[-1])
    if not mean:
        return None
    score = math.sqrt(((1 - tau) ** 2 * below + tau**2 * above + (1 - rest) * (a - 1 + tau) ** 2) / rest)
    kernel = Density(max(sum(widths) / 2, distance(off, min(WINDOW_ROWS * rank / n, WIDEST))), 1.0, score)
    usual = float(np.average(kernel.at(block.y, eta) * off, weights=counts)) / rest
    return kernel._replace(peak=mean / usual, on_fit=usual, rank_score=a)


def _hall_sheather(tau: float, n: int) -> float:
    """Hall and Sheather's (1988) bandwidth, as a share of the rows to each side."""
    z = float(special.ndtri(tau))
    half = float(special.ndtri(0.975) ** 2 * 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / n) ** (1 / 3)
    while half >= min(tau, 1 - tau):
        half /= 2
    return float(half)
