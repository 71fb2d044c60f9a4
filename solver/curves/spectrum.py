"""Which frequencies are worth trying for a wave, from the periodogram of what is still unexplained."""

from dataclasses import dataclass

import numpy as np

from solver.arrays import Vector

OVERSAMPLING = 8
MOST_CYCLES = 2**15
PEAKS = 24


@dataclass(frozen=True)
class Spectrum:
    """Frequencies in cycles across the data: the strongest `peaks`, and the `highest` that the spacing resolves."""

    peaks: Vector
    highest: float

    @classmethod
    def of(cls, x: Vector, unexplained: Vector, sampled: float) -> "Spectrum":
        """`sampled` is the share of all rows that these are."""
        distinct = np.unique(x[np.isfinite(x)])
        if len(distinct) < 3 or len(distinct) < len(np.unique(x)):
            return cls(np.ones(1), 1.0)
        place, span = x - distinct[0], distinct[-1] - distinct[0]
        # Past half a cycle per typical gap lie the aliases, which fit evenly spaced data just as well.
        highest = min(span / (2 * float(np.quantile(np.diff(distinct), sampled / 2))), MOST_CYCLES)
        cells = 2 ** int(np.ceil(np.log2(8 * highest)))
        centred, trend = unexplained - unexplained.mean(), place / span - np.mean(place / span)
        level = centred - trend * (centred @ trend / (trend @ trend))
        grid = np.bincount(np.rint(place / span * cells).astype(int), level)
        power = np.abs(np.fft.rfft(grid, OVERSAMPLING * cells))[: int(OVERSAMPLING * highest) + 2]
        tops = 1 + np.flatnonzero((power[1:-1] >= power[:-2]) & (power[1:-1] > power[2:]))
        strongest = tops[np.argsort(-power[tops], kind="stable")[:PEAKS]]
        return cls(strongest / OVERSAMPLING if len(strongest) else np.ones(1), highest)

    def sweeps(self, count: int, rng: np.random.Generator) -> Vector:
        """Angles in radians: mostly near a peak, and otherwise anywhere, on a log scale."""
        ranks = (len(self.peaks) * rng.random(count) ** 3).astype(int)
        near = np.abs(self.peaks[ranks] + rng.standard_normal(count) * rng.choice([0.05, 0.2, 0.8], count))
        anywhere = 0.1 * (10 * self.highest) ** rng.random(count)
        return 2 * np.pi * np.minimum(np.where(rng.random(count) < 0.6, near, anywhere), self.highest)
