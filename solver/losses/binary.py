"""Two classes, and shares of successes among a number of trials. Predictions are chances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from ..base.arrays import TINY, Matrix, Vector
from ..base.compiled import kernel
from ..base.errors import InvalidRequest, NotANumber, RowText, Separation, shorten
from ..data.block import Block
from ..data.folds import Strata
from ..design.design import Classes
from .families import BinomialFamily
from .likelihood import SEPARATION_REMEDY, Likelihood
from .loss import BY_CLASS

ChanceLink: TypeAlias = Literal["logit", "probit", "cloglog", "log", "identity"]
SHARES_ADVICE = 'Write it as successes/n, with {"kind": "binomial", "trials": "n"}.'


@kernel("UniTuple(f8[::1], 3)(V, S, V, V)")
def _cross_entropy(y: Vector, eta: Vector, odds: Vector, logs: Vector) -> tuple[Vector, Vector, Vector]:
    """From the odds of the less likely class, so that a chance near 0 or 1 keeps its digits."""
    values, slopes, curvatures = np.empty(y.size), np.empty(y.size), np.empty(y.size)
    for i in range(y.size):
        sign, likelier = 1 - 2 * y[i], 1 / (1 + odds[i])
        against = sign * eta[i]
        values[i], curvatures[i] = max(against, 0.0) + logs[i], odds[i] * likelier * likelier
        slopes[i] = sign * likelier * (1.0 if against > 0 else odds[i])
    return values, slopes, curvatures


def _remedy(loss: Likelihood) -> str:
    if loss.quasi:
        return SEPARATION_REMEDY
    firth = 'The penalty "firth"' + " with the logit link" * (not loss.is_canonical)
    return f'{firth} gives finite estimates with valid tests. Or add "ridge", remove the term or merge its level.'


@dataclass(frozen=True)
class Logistic(Likelihood):
    """Cross-entropy. Predictions are the chance of `positive`: by default, the later label."""

    kind: Literal["logistic"] = "logistic"
    link: ChanceLink = "logit"
    positive: str | bool | int | float | None = None
    strata = BY_CLASS
    family = BinomialFamily()

    @property
    def classes(self) -> Classes:
        return Classes(positive=self.positive)

    def check(self, block: Block) -> None:
        """The design has made the response 0 or 1."""

    # The logit and probit links have short forms of their own, as they are by far the commonest.

    def value(self, block: Block, eta: Matrix) -> Matrix:
        if not self.is_canonical:
            return super().value(block, eta)
        return np.asarray(np.maximum((1 - 2 * block.y) * eta, 0.0) + np.log1p(np.exp(-np.abs(eta))))

    def slope(self, block: Block, eta: Matrix) -> Matrix:
        return self.link_function.linkinv(eta) - block.y if self.is_canonical else super().slope(block, eta)

    def expansion(self, block: Block, eta: Vector) -> tuple[Vector, Vector, Vector]:
        if self.link == "probit":
            value, slope, curvature = self.link_function.log_mean((sign := 2 * block.y - 1) * eta)
            return -value, -sign * slope, -curvature
        if not self.is_canonical:
            return super().expansion(block, eta)
        if eta.ndim > 1:
            return self.value(block, eta), self.slope(block, eta), self.link_function.mu_eta(eta)
        odds = np.exp(-np.abs(eta))
        return _cross_entropy(np.ascontiguousarray(block.y), eta, odds, np.log1p(odds))

    def scores(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        if self.is_canonical:  # Only the value needs the logarithms.
            return _cross_entropy(np.ascontiguousarray(block.y), eta, odds := np.exp(-np.abs(eta)), odds)[1:]
        if self.link != "probit":
            return super().scores(block, eta)
        value, slope, _ = self.expansion(block, eta)
        return slope, np.square(slope) / np.maximum(np.expm1(value), TINY)

    def no_minimum(self, terms: str) -> Separation:
        return Separation(
            f"The classes are separated by {terms}: some rows or all can be predicted without error, so the estimate "
            f"is infinite. {_remedy(self)}"
        )


@dataclass(frozen=True)
class Probit(Logistic):
    """The logistic loss with the probit link."""

    kind: Literal["probit"] = "probit"  # type: ignore[assignment]
    link: Literal["probit"] = "probit"


@dataclass(frozen=True)
class Binomial(Likelihood):
    """The response is the share of successes in `trials`: a column or expression, or a list of them to add up."""

    kind: Literal["binomial"] = "binomial"
    link: ChanceLink = "logit"
    trials: str | list[str] | None = None
    _advice = SHARES_ADVICE
    family = BinomialFamily()

    @property
    def columns(self) -> Sequence[str]:
        return [self.trials] if isinstance(self.trials, str) else self.trials or ()

    @property
    def strata(self) -> Strata:
        """Rows of failures only, of successes only, and of both."""
        return Strata(lambda block: (block.y > 0).astype(np.int64) + (block.y % 1 > 0), lambda _: "")

    def trials_in(self, block: Block) -> Vector | None:
        counts = [block.columns[name].values for name in self.columns]
        return reduce(np.add, counts) if counts else None

    def check(self, block: Block) -> None:
        super().check(block)
        for name in self.columns:
            if block.columns[name].kind != "number":
                raise NotANumber(f"The trials {shorten(name)!r} must be one number in each row.", field="loss")
        if (counts := self.trials_in(block)) is not None and (faulty := ~((counts > 0) & (counts < np.inf))).any():
            name, count = shorten(" + ".join(self.columns)), counts[faulty][0]
            before = f"Trials must be positive and finite, but {name!r} is {count:g} in row "
            raise InvalidRequest(RowText(before, block.index[faulty][0], ". Correct or remove that row."), field="loss")

    def no_minimum(self, terms: str) -> Separation:
        detail = f"The rows set apart by {terms} hold only successes or only failures, so the estimate is infinite."
        return Separation(f"{detail} {_remedy(self)}")


@dataclass(frozen=True)
class Quasibinomial(Binomial):
    """Shares whose variance is a multiple of the binomial's. The estimates are the binomial's."""

    kind: Literal["quasibinomial"] = "quasibinomial"  # type: ignore[assignment]
    free_dispersion: ClassVar[bool] = True
    quasi: ClassVar[bool] = True
