"""Exponential families: how a response varies about its mean (McCullagh and Nelder, 1989, "Generalized Linear Models").

Any family goes with any link. It gives half the deviance with its derivatives by eta, and leaves the link's own
derivatives to the link.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from ..base.arrays import TINY, Mask, Matrix, Vector
from .links import LOG, Jet, Link

LARGEST = float(np.finfo(float).max)
STIRLING_FROM = 1e3  # Above this shape, the exact form of the gamma density's constant would cancel.


class Family(ABC):
    """The loss's curvature is the Fisher information under the `canonical` link, and positive under the `convex`."""

    canonical: ClassVar[str] = ""
    convex: ClassVar[tuple[str, ...]] = ("log",)
    support: ClassVar[str] = "a response of 0 or more"

    def outside_support(self, y: Vector) -> Mask:
        return y < 0

    @abstractmethod
    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet: ...

    @abstractmethod
    def information(self, eta: Vector, link: Link) -> Vector:
        """The expected curvature: mu_eta² over the variance."""

    def saturated(self, y: Vector, trials: Vector | float, dispersion: float) -> Vector:
        """Each row's log-likelihood where its mean is y itself. NaN for a family that has no density in closed form."""
        return np.full(len(y), math.nan)


def at_each_count(function: Callable[[Vector], Vector], y: Vector) -> Vector:
    """A costly `function` of y, through a table where the counts are whole and fewer than the rows."""
    if not 0 <= y.min() <= y.max() < len(y) / 2 or ((counts := y.astype(np.intp)) != y).any():
        return function(y)
    return np.asarray(function(np.arange(counts.max() + 1.0))[counts])


def _chained(value: Matrix, slope: Matrix, curvature: Matrix, inner: Jet, link: Link) -> Jet:
    """From derivatives by the logarithm of the mean to those by eta."""
    if link is LOG:
        return value, slope, curvature
    return value, slope * inner[1], curvature * np.square(inner[1]) + slope * inner[2]


def _half_poisson_deviance(y: Vector, mean: Matrix, log_mean: Matrix) -> Matrix:
    """By the ratio of the mean to y, which keeps the digits when the counts are large."""
    is_zero = y == 0
    ratio = mean / (divisor := y + is_zero)
    if ratio.min(initial=1.0) > TINY and ratio.max(initial=1.0) < math.inf:
        return np.asarray(divisor * (ratio - ~is_zero) - y * np.log(ratio))
    excess = log_mean - np.log(divisor)  # The ratio is out of range, and this takes four times as long.
    return np.where(is_zero, mean, y * (np.expm1(excess) - excess))


class BinomialFamily(Family):
    """y is the share of successes, and the deviance is that of one trial."""

    canonical, convex, support = "logit", ("logit", "probit", "cloglog", "log", "identity"), "a share from 0 to 1"

    def outside_support(self, y: Vector) -> Mask:
        return (y < 0) | (y > 1)

    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet:
        successes, failures = link.log_mean(eta), link.log_complement(eta)
        # The deviance is the sum of two Poisson ones, of the successes and of the failures.
        value = _half_poisson_deviance(y, np.exp(successes[0]), successes[0])
        value += _half_poisson_deviance(1 - y, np.exp(failures[0]), failures[0])
        slope, curvature = (-_times(y, successes[k]) - _times(1 - y, failures[k]) for k in (1, 2))
        return value, slope, curvature

    def information(self, eta: Vector, link: Link) -> Vector:
        return np.asarray(np.nan_to_num(-link.log_mean(eta)[1] * link.log_complement(eta)[1]))

    def saturated(self, y: Vector, trials: Vector | float, dispersion: float) -> Vector:
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return np.asarray(ways / trials + special.xlogy(y, y) + special.xlogy(1 - y, 1 - y))


def _times(share: Vector, values: Matrix) -> Matrix:
    """An outcome that did not occur adds nothing, even if its logarithm has overflowed."""
    return np.asarray(share * np.fmax(np.fmin(values, LARGEST), -LARGEST))


@dataclass(frozen=True)
class TweedieFamily(Family):
    """The variance is the mean to a `power`: 1 for Poisson's family, 2 for the gamma, and between for compounds."""

    power: float

    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet:
        inner, p = link.log_mean(eta), self.power
        rising, falling = np.exp((2 - p) * inner[0]), y * np.fmin(np.exp((1 - p) * inner[0]), LARGEST)
        a, b = 1 / (2 - p), 1 / (p - 1)  # Dividing each row would take longer than its exponentials.
        value = a * rising + b * (falling - a * y ** (2 - p))
        return _chained(value, rising - falling, (2 - p) * rising + (p - 1) * falling, inner, link)

    def information(self, eta: Vector, link: Link) -> Vector:
        log_mean, slope, _ = link.log_mean(eta)
        return np.asarray(np.exp((2 - self.power) * log_mean) * np.square(slope))


@dataclass(frozen=True)
class PoissonFamily(TweedieFamily):
    canonical, convex = "log", ("log", "identity")
    power: float = 1.0

    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet:
        mean = np.exp((inner := link.log_mean(eta))[0])
        return _chained(_half_poisson_deviance(y, mean, inner[0]), mean - y, mean, inner, link)

    def saturated(self, y: Vector, trials: Vector | float, dispersion: float) -> Vector:
        return at_each_count(lambda y: special.xlogy(y, y) - y - special.gammaln(y + 1), y)


@dataclass(frozen=True)
class GammaFamily(TweedieFamily):
    canonical, convex, support = "inverse", ("log", "inverse"), "a response above 0"
    power: float = 2.0

    def outside_support(self, y: Vector) -> Mask:
        return y <= 0

    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet:
        log_ratio = np.log(y) - (inner := link.log_mean(eta))[0]
        excess = np.expm1(log_ratio)
        return _chained(excess - log_ratio, -excess, np.exp(log_ratio), inner, link)

    def saturated(self, y: Vector, trials: Vector | float, dispersion: float) -> Vector:
        return np.asarray(gamma_constant(1 / dispersion if dispersion > 0 else math.nan) - np.log(y))


def gamma_constant(shape: Vector | float) -> Vector:
    """log(y·density) at the mean y of a gamma distribution."""
    exact = shape * np.log(shape) - shape - special.gammaln(shape)
    return np.where(shape < STIRLING_FROM, exact, np.log(shape / math.tau) / 2 - 1 / (12 * shape))


@dataclass(frozen=True)
class NegativeBinomialFamily(Family):
    """The variance is mean + mean²/`theta`."""

    theta: float

    def half_deviance(self, y: Vector, eta: Matrix, link: Link) -> Jet:
        mean, theta = np.exp((inner := link.log_mean(eta))[0]), self.theta
        # In this form neither term grows with y where the fit is near, so large counts keep their digits.
        excess = (mean - y) / (y + theta)
        value = theta * np.log1p(excess) + _times(y, np.log1p(-theta * excess / mean * (y > 0)))
        shrunk = theta / (mean + theta)
        return _chained(value, (mean - y) * shrunk, mean * shrunk * (y + theta) / (mean + theta), inner, link)

    def information(self, eta: Vector, link: Link) -> Vector:
        log_mean, slope, _ = link.log_mean(eta)
        return np.asarray(np.square(slope) / (np.exp(-log_mean) + 1 / self.theta))

    def saturated(self, y: Vector, trials: Vector | float, dispersion: float) -> Vector:
        return at_each_count(self._saturated, y)

    def _saturated(self, y: Vector) -> Vector:
        theta = self.theta
        ways = -special.betaln(y + 1, theta) - np.log(y + theta)
        return np.asarray(ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))
