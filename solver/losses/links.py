"""Links: how the linear predictor `eta` gives the mean. The names are those of R's `make.link`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from ..base.arrays import Mask, Matrix

# A function of eta with its first and second derivatives.
Jet: TypeAlias = tuple[Matrix, Any, Any]

LARGEST_EXPONENT = 700.0  # Its exponential is still finite.


@dataclass(frozen=True)
class Link:
    """`mu_eta` and `mu_eta2` are the first and second derivatives of `linkinv`.

    Likelihoods are written in the logarithms of the mean and of 1 less the mean. A link whose mean can come within
    rounding of 0 or 1 gives them as `tails`, so that they keep their digits. With `ratios`, exp of a coefficient
    is a ratio of odds, rates or hazards.
    """

    name: str
    linkfun: Callable[[Any], Any]
    linkinv: Callable[[Any], Any]
    mu_eta: Callable[[Any], Any]
    mu_eta2: Callable[[Any], Any]
    tails: tuple[Callable[[Matrix], Jet], Callable[[Matrix], Jet] | None] | None = None
    ratios: bool = False

    @property
    def saturates(self) -> bool:
        """Whether the mean reaches 0 only in the limit."""
        return self.tails is not None

    def log_mean(self, eta: Matrix) -> Jet:
        return self.tails[0](eta) if self.tails else _log(self.linkinv(eta), self.mu_eta(eta), self.mu_eta2(eta))

    def log_complement(self, eta: Matrix) -> Jet:
        if self.tails and self.tails[1]:
            return self.tails[1](eta)
        return _log(1 - self.linkinv(eta), -self.mu_eta(eta), -self.mu_eta2(eta))

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)


def _log(value: Matrix, slope: Matrix, curvature: Matrix) -> Jet:
    return np.log(value), slope / value, curvature / value - np.square(slope / value)


def _symmetric(log_mean: Callable[[Matrix], Jet]) -> tuple[Callable[[Matrix], Jet], Callable[[Matrix], Jet]]:
    def log_complement(eta: Matrix) -> Jet:
        value, slope, curvature = log_mean(-eta)
        return value, -slope, curvature

    return log_mean, log_complement


@np.errstate(over="ignore")
def _exp(eta: Any) -> Any:
    return np.exp(eta)


def _expit(eta: Any) -> Any:
    return 1 / (1 + _exp(-eta))  # Several times as fast as scipy's.


def _logit_slope(eta: Any) -> Any:
    odds = np.exp(-np.abs(eta))
    return odds / np.square(1 + odds)


def _log_expit(eta: Matrix) -> Jet:
    odds = np.exp(-np.abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    return np.minimum(eta, 0.0) - np.log1p(odds), _either(eta > 0, rarer, likelier), -rarer * likelier


def _either(test: Mask, then: Matrix, otherwise: Matrix) -> Matrix:
    """For finite numbers. `np.where` branches, and so is several times as slow where the test is unpredictable."""
    return np.asarray(test * then + ~test * otherwise)


def _normal_density(eta: Any) -> Any:
    return np.exp(-0.5 * np.square(eta)) / math.sqrt(2 * math.pi)


def _log_ndtr(eta: Matrix) -> Jet:
    """The slope is the inverse Mills ratio. One scaled tail serves both sides, as it costs the most."""
    scaled, exponent, is_left = special.erfcx(np.abs(eta) / math.sqrt(2)) / 2, -0.5 * np.square(eta), eta < 0
    height = np.exp(exponent)
    tail = scaled * height
    mills = _either(is_left, 1 / scaled, height / (1 - tail)) / math.sqrt(2 * math.pi)
    value = _either(is_left, np.log(scaled) + exponent, np.log1p(-tail))
    return value, mills, -np.clip(mills * (eta + mills), 0.0, 1.0)


def _log_cloglog(eta: Matrix) -> Jet:
    hazard = np.exp(np.minimum(eta, LARGEST_EXPONENT))
    slope = 1 / special.exprel(hazard)
    value = np.where(hazard > 1, np.log1p(-np.exp(-hazard)), eta + np.log(special.exprel(-hazard)))
    return value, slope, np.minimum(slope * (1 - hazard - slope), 0.0)


def _cloglog_slope(eta: Any) -> Any:
    return np.exp(eta - _exp(eta))


def _minus_exp(eta: Matrix) -> Jet:
    value = -_exp(eta)
    return value, value, value


IDENTITY = Link("identity", lambda mu: mu, lambda eta: eta, np.ones_like, np.zeros_like)
INVERSE = Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -(eta**-2.0), lambda eta: 2 * eta**-3.0)
LOG = Link("log", np.log, _exp, _exp, _exp, (lambda eta: (eta, 1.0, 0.0), None), ratios=True)
LOGIT = Link(
    "logit",
    special.logit,
    _expit,
    _logit_slope,
    lambda eta: -np.tanh(eta / 2) * _logit_slope(eta),
    _symmetric(_log_expit),
    ratios=True,
)
PROBIT = Link(
    "probit",
    special.ndtri,
    special.ndtr,
    _normal_density,
    lambda eta: -eta * _normal_density(eta),
    _symmetric(_log_ndtr),
)
CLOGLOG = Link(
    "cloglog",
    lambda mu: np.log(-np.log1p(-mu)),
    lambda eta: -np.expm1(-_exp(eta)),
    _cloglog_slope,
    lambda eta: -np.expm1(np.minimum(eta, LARGEST_EXPONENT)) * _cloglog_slope(eta),
    (_log_cloglog, _minus_exp),
)
LINKS = {link.name: link for link in (IDENTITY, INVERSE, LOG, LOGIT, PROBIT, CLOGLOG)}


def link_named(name: str) -> Link:
    return LINKS[name]
