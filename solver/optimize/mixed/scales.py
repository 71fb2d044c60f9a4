"""The errors' variance, or a family's dispersion, at the value that is most likely given the penalised deviance."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ...base.arrays import TINY, Vector
from ...base.errors import NotConverged
from ...losses.families import STIRLING_FROM, gamma_constant

LEAST_COST = 1e-280  # A perfect fit's would have no logarithm.
SCALE_TOLERANCE = 1e-15  # Nearly every digit, as the criterion's gradient is differenced for its Hessian.
SERIES_TERMS = 48  # Of the Tweedie density. They span at least 8 standard deviations on each side of the largest.
NORMAL_FROM = 1e5  # A sum of so many gamma amounts has the normal density at its mean.
POOLED = 0.02  # Rows this close in the logarithm of their expected number of amounts share one series.


class Scaled(NamedTuple):
    """`value` is minus the log-likelihood but for the determinant. `df` is infinite for a `scale` that is known."""

    value: float
    scale: float
    df: float


# From half the penalised deviance, and the number of unpenalised coefficients that are integrated over.
Scale: TypeAlias = Callable[[float, int], Scaled]


def known_scale(saturated: float, cost: float, free: int) -> Scaled:
    return Scaled(cost - saturated - free * math.log(2 * math.pi) / 2, 1.0, math.inf)


def normal_scale(n: int, log_weights: float, cost: float, free: int) -> Scaled:
    """It serves quasi-likelihoods too (Nelder and Pregibon 1987, "An extended quasi-likelihood function")."""
    df, cost = n - free, max(cost, LEAST_COST)
    return Scaled((df * (1 + math.log(4 * math.pi * cost / df)) - log_weights) / 2, 2 * cost / df, df)


def gamma_scale(weights: Vector, counts: Vector, log_responses: float, cost: float, free: int) -> Scaled:
    """`counts` observations have each of the `weights`, which multiply the shape."""
    from scipy.optimize import brentq

    def slope(scale: float) -> float:
        k = weights / scale
        terms = np.where(k < STIRLING_FROM, k * (np.log(k) - special.digamma(k)), 1 / 2 + 1 / (12 * k))
        return float(counts @ terms) - cost / scale - free / 2

    # Each term lies between 1/2 and 1, which brackets the root.
    n, cost = float(counts.sum()), max(cost, LEAST_COST)
    scale = brentq(slope, cost / (2 * n), 4 * cost / (n - free), xtol=TINY, rtol=SCALE_TOLERANCE)
    saturated = float(counts @ gamma_constant(weights / scale)) - log_responses
    return Scaled(cost / scale - saturated - free * math.log(math.tau * scale) / 2, scale, n - free)


def tweedie_scale(power: float, y: Vector, weights: Vector, counts: Vector) -> Scale:
    """From the rows above 0, as the saturated likelihood of a 0 is 1 at any scale."""
    from scipy.optimize import brentq

    shape, constant, n = (2 - power) / (power - 1), float(counts @ np.log(y)), float(counts.sum())
    log_rates = np.log(weights / (2 - power)) + (2 - power) * np.log(y)
    pools = np.unique(np.round(log_rates / POOLED), return_inverse=True)[1]
    sizes = np.bincount(pools, counts)
    log_rates = np.bincount(pools, counts * log_rates) / sizes

    def scaled(cost: float, free: int) -> Scaled:
        def slope(log_scale: float) -> float:
            slopes = _compound_poisson(log_rates - log_scale, shape)[1]
            return float(sizes @ slopes) - cost / math.exp(log_scale) - free / 2

        cost = max(cost, LEAST_COST)
        low, high = math.log(cost / (2 * n * (1 + shape))), max(math.log(cost), float(log_rates.max())) + 10
        if not slope(low) < 0 < slope(high):
            raise NotConverged("Too few rows are above 0 to give the dispersion.")
        scale = math.exp(log_scale := brentq(slope, low, high, xtol=10 * SCALE_TOLERANCE))
        saturated = float(sizes @ _compound_poisson(log_rates - log_scale, shape)[0]) - constant
        return Scaled(cost / scale - saturated - free * math.log(math.tau * scale) / 2, scale, max(n - free, 1))

    return scaled


def _compound_poisson(log_rates: Vector, shape: float) -> tuple[Vector, Vector]:
    """log(y·density) at the mean y of a Poisson number of gamma amounts, and its slope by the log of their rate.

    Dunn and Smyth (2005), "Series evaluation of Tweedie exponential dispersion model densities". The terms form a
    smooth bell, so where it is wide, evenly spaced ones give its sum.
    """
    logs = np.minimum(log_rates, math.log(NORMAL_FROM))[:, None]
    rates, beyond = np.exp(logs), log_rates - logs[:, 0]
    strides = np.ceil(np.sqrt(rates / (1 + shape)) / 2)
    amounts = np.maximum(np.round(rates) - strides * (SERIES_TERMS // 2), 1) + strides * np.arange(SERIES_TERMS)
    terms = amounts * ((1 + shape) * logs + shape * math.log(shape)) - (1 + shape) * rates
    terms -= special.gammaln(amounts + 1) + special.gammaln(shape * amounts)
    largest = terms.max(axis=1)
    shares = np.exp(terms - largest[:, None])
    totals = shares.sum(axis=1)
    slopes = (1 + shape) * (shares * (amounts - rates)).sum(axis=1) / totals
    return largest + np.log(totals * strides[:, 0]) + beyond / 2, np.where(beyond > 0, 0.5, slopes)
