"""Counts and positive amounts. Predictions are means."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from ..base.errors import InvalidRequest
from .families import Family, GammaFamily, NegativeBinomialFamily, PoissonFamily, TweedieFamily
from .likelihood import Likelihood

MeanLink: TypeAlias = Literal["log", "identity", "inverse"]


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts whose variance equals their mean."""

    kind: Literal["poisson"] = "poisson"
    link: MeanLink = "log"
    family = PoissonFamily()


@dataclass(frozen=True)
class Quasipoisson(Poisson):
    """Counts whose variance is a multiple of their mean. The estimates are Poisson's."""

    kind: Literal["quasipoisson"] = "quasipoisson"  # type: ignore[assignment]
    free_dispersion: ClassVar[bool] = True
    quasi: ClassVar[bool] = True


@dataclass(frozen=True)
class Gamma(Likelihood):
    """Positive amounts whose spread is in proportion to their mean."""

    kind: Literal["gamma"] = "gamma"
    link: MeanLink = "log"
    free_dispersion: ClassVar[bool] = True
    family = GammaFamily()


@dataclass(frozen=True)
class Tweedie(Likelihood):
    """Amounts that can be exactly 0, such as claims. The variance is a multiple of the mean to the `power`."""

    kind: Literal["tweedie"] = "tweedie"
    link: MeanLink = "log"
    power: float = 1.5
    free_dispersion: ClassVar[bool] = True
    quasi: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.power <= 2:
            raise InvalidRequest(f"power must lie between 1 (Poisson) and 2 (gamma); got {self.power}.", field="loss")

    @property
    def family(self) -> Family:
        return {1.0: PoissonFamily(), 2.0: GammaFamily()}.get(self.power) or TweedieFamily(self.power)


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Counts whose variance is mean + mean²/`theta`. Without `theta`, it is estimated."""

    kind: Literal["negative_binomial"] = "negative_binomial"
    link: MeanLink = "log"
    theta: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.theta is not None and not 0 < self.theta < math.inf:
            detail = f"theta must be positive and finite, got {self.theta}. Leave it out to have it estimated."
            raise InvalidRequest(detail, field="loss")

    @property
    def needs_theta(self) -> bool:
        return self.theta is None

    @property
    def family(self) -> Family:
        """Poisson's is the limit as theta grows, and the start from which theta is estimated."""
        return PoissonFamily() if self.theta is None else NegativeBinomialFamily(self.theta)
