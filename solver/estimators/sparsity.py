"""The density of the errors at a fitted quantile, on which its standard errors rest."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..base.arrays import EPSILON, Vector
from ..data.medians import counted_quantiles
from ..data.sampling import without_design
from ..losses.quantile import Pinball
from .fit import Fit

NORMAL_IQR = 1.34
KERNEL_ROWS, FEW_TERMS = 10, 20  # The kernel spans this many rows for each coefficient past so many.
WIDEST_KERNEL = 0.5  # As a share of the rows.


class Density(NamedTuple):
    """A normal kernel of some `width` shares the density out among the rows, and has a `peak` at a residual of 0."""

    width: float
    peak: float

    def at(self, residuals: Vector) -> Vector:
        return self.peak * np.exp(-0.5 * np.square(residuals / self.width))


def density_at_the_fit(loss: Pinball, fit: Fit) -> Density | None:
    """None where the residuals are mere rounding.

    Its mean is Siddiqui's (1960) difference quotient of the residuals' quantiles. A kernel estimate alone, as
    quantreg's "ker" is, smooths across a skewed tail: its 95% intervals cover anywhere from 85% to 100%.
    """
    block, tau = without_design(fit.rows, fit.model.eta), loss.prices[0] / sum(loss.prices)
    residuals, rounding, counts = block.y - block.x[:, 0], 64 * EPSILON * float(np.abs(block.x).max()), block.counts
    half = _hall_sheather(tau, fit.n)
    below, above = (float(np.average(side, weights=counts)) for side in (residuals < -rounding, residuals > rounding))
    # The fit passes through some rows, which say nothing about the density. The window lies to each side of them.
    on_the_fit, reach = 1 - below - above, half * (below + above)
    levels = np.array([0.25, 0.75, max(below - reach, 0.0), min(1 - above + reach, 1.0)])
    quantiles = counted_quantiles(residuals, counts, levels)
    squares = np.square(residuals - np.average(residuals, weights=counts))
    deviation, (iqr, _, gap) = math.sqrt(np.average(squares, weights=counts)), np.diff(quantiles).tolist()
    spread = min(deviation, iqr / NORMAL_IQR) if iqr > rounding else deviation
    if not spread > rounding:
        return None
    share = (levels[3] - levels[2] - on_the_fit) / (below + above or 1.0)
    if gap <= rounding or not share > 0 or on_the_fit > fit.solution.rank / fit.n + half:  # Ties leave only the kernel.
        width = spread * float(special.ndtri(tau + half) - special.ndtri(tau - half))
        return Density(width, 1 / (width * math.sqrt(2 * math.pi)))
    # A kernel that holds little more than the rows on the fit, one for each level, leaves the other terms too few.
    least = np.array([min(KERNEL_ROWS * max(fit.solution.rank - FEW_TERMS, 0) / fit.n, WIDEST_KERNEL)])
    width = max(gap / 2, float(counted_quantiles(np.abs(residuals), counts, least)[0])) if least[0] else gap / 2
    return Density(width, float(share / gap / np.average(Density(width, 1.0).at(residuals), weights=counts)))


def _hall_sheather(tau: float, n: int) -> float:
    """Hall and Sheather's (1988) bandwidth, as a share of the rows to each side."""
    z = float(special.ndtri(tau))
    half = float(special.ndtri(0.975) ** 2 * 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / n) ** (1 / 3)
    while half >= min(tau, 1 - tau):
        half /= 2
    return float(half)
