"""The negative binomial's theta that is most likely, given each row's mean.

Lawless (1987), "Negative binomial and mixed Poisson regression".
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from ..base.arrays import TINY, Vector
from ..data.block import Block
from ..data.rows import Rows
from ..losses.families import at_each_count

Mean = Callable[[Block], Vector]

MOST_STEPS = 100
LAST_STEP = 1e-5  # In log theta. It is still taken, and leaves an error of about its square.
LONGEST_STEP = 2.0
LARGEST_MISS = 1e4  # A count whose mean is near 0 must not decide the start alone.
NEGLIGIBLE = 1e-6  # Counts whose variance exceeds their mean by a smaller share of it are Poisson's.


def most_likely_theta(rows: Rows, mean: Mean, start: float | None = None) -> float | None:
    """The maximum that is reached by climbing from `start`. None if the likelihood rises all the way to Poisson's.

    Newton's steps are taken in log theta, and kept inside the bracket that the slopes so far give.
    """
    weight, misses, means, squares = rows.reduce(partial(_moments, mean))
    if not misses > 0:
        return None
    at, low, high = math.log(start or weight / misses), -math.inf, math.inf
    for _ in range(MOST_STEPS):
        if at > math.log(squares / means / NEGLIGIBLE):
            return None
        slope, curvature = rows.reduce(partial(_derivatives, mean, math.exp(at)))
        step = -slope / curvature if curvature < 0 else math.copysign(LONGEST_STEP, slope)
        if abs(step) < LAST_STEP or high - low < LAST_STEP**2:
            return math.exp(min(max(at + step, low), high))
        low, high = (at, high) if slope > 0 else (low, at)
        at += min(max(step, -LONGEST_STEP), LONGEST_STEP)
        at = at if low < at < high else (low + high) / 2
    return math.exp(at)


def _moments(mean: Mean, block: Block) -> tuple[float, ...]:
    """The squared relative misses start the search, as in R's `theta.ml`: below the maximum, as a rule."""
    mu = mean(block)
    misses = np.minimum(np.square(block.y - mu) / np.maximum(mu * mu, TINY), LARGEST_MISS)
    return block.weight, *(float(block.weighted(part).sum()) for part in (misses, mu, mu * mu))


def _derivatives(mean: Mean, theta: float, block: Block) -> tuple[float, float]:
    """Of the log-likelihood, by log theta."""
    y, mu = block.y, mean(block)
    digammas = at_each_count(lambda y: special.digamma(y + theta) - special.digamma(theta), y)
    trigammas = at_each_count(lambda y: special.zeta(2, y + theta) - special.zeta(2, theta), y)
    shortfall = (mu - y) / (theta + mu)
    slope = theta * float(block.weighted(digammas - np.log1p(mu / theta) + shortfall).sum())
    return slope, slope + theta**2 * float(block.weighted(trigammas + (mu / theta - shortfall) / (theta + mu)).sum())
