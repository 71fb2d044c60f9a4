"""The losses of generalised linear models: a family with a link. Their value is half the deviance."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, TypeGuard, get_args, get_type_hints

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import InvalidRequest, RegressdError, RowText, Separation
from ..base.options import require_choice
from ..data.block import Block
from ..data.folds import Strata
from .families import BinomialFamily, Family
from .links import LINKS, Link
from .loss import Loss, refuse_response
from .shape import Shape

SEPARATION_REMEDY = 'Add a penalty such as "ridge" that covers it, or remove the term or merge its level.'
ON_THE_EDGE = 1e-6  # Beside the largest mean.
_RATIOS = 'For ratios of risks, use the loss "poisson" with std_errors "hc1".'
_DIFFERENCES = 'For differences, ask for margins under the default link, or use the squared loss with std_errors "hc3".'


@dataclass(frozen=True)
class Likelihood(Loss):
    """Subclasses add the field `link`, with the links that they allow.

    With `free_dispersion` the variance is the family's times a factor that is estimated, and tests are t tests.
    A `quasi` family has only that variance, and no likelihood.
    """

    link: str
    free_dispersion: ClassVar[bool] = False
    quasi: ClassVar[bool] = False
    _advice = 'Correct or remove that row, or choose another loss, such as "tweedie" for amounts that can be 0.'

    def __post_init__(self) -> None:
        require_choice("link", self.link, _links_of(type(self)))

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @cached_property
    def link_function(self) -> Link:
        return LINKS[self.link]

    @property
    def is_canonical(self) -> bool:
        return self.link == self.family.canonical

    @property
    def strata(self) -> Strata | None:
        """No fit exists to rows whose responses are all 0."""
        if self.family.outside_support(np.zeros(1))[0]:
            return None
        return Strata(lambda block: (block.y > 0).astype(np.int64), lambda code: "whose count is above 0" * code)

    def trials_in(self, block: Block) -> Vector | None:
        """Each row's number of trials, where the response is a share of them."""
        return None

    def expansion(self, block: Block, eta: Vector) -> tuple[Vector, Vector, Vector]:
        value, slope, curvature = self.family.half_deviance(block.y, eta, self.link_function)
        if (trials := self.trials_in(block)) is None:
            return value, slope, curvature
        return trials * value, trials * slope, trials * curvature

    def value(self, block: Block, eta: Matrix) -> Matrix:
        return self.expansion(block, eta)[0]

    def derivatives(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        return self.expansion(block, eta)[1:]

    def scores(self, block: Block, eta: Vector) -> tuple[Vector, Vector]:
        """Each row's slope and its expected curvature, the Fisher information."""
        slopes, curvatures = self.derivatives(block, eta)
        if self.is_canonical:
            return slopes, curvatures
        information, trials = self.family.information(eta, self.link_function), self.trials_in(block)
        return slopes, information if trials is None else trials * information

    def check(self, block: Block) -> None:
        rule = f"The {self.kind} loss needs {self.family.support}"
        refuse_response(block, self.family.outside_support(block.y), rule, self._advice)

    def guesses(self, y: Vector, mean: float) -> tuple[list[Vector], list[float]]:
        linkfun = self.link_function.linkfun
        return [linkfun(y), linkfun((y + mean) / 2)], [linkfun(np.float64(mean))]

    def unit(self, block: Block, eta: Vector) -> float:
        return 1.0 if self.link_function.saturates else float(np.abs(eta).mean()) or 1.0

    def shape(self, sample: Block) -> Shape:
        saturating = self.link_function.saturates and self.strata is not None
        return Shape(convex=self.link in self.family.convex, saturating=saturating)

    @property
    def edges(self) -> tuple[float, ...]:
        """The means past which the likelihood is undefined, although the link reaches them."""
        is_chance = self.family.outside_support(np.full(1, 2.0))[0]
        reaches_0 = self.link == "identity" and self.strata is not None
        return (0.0,) * reaches_0 + (1.0,) * bool(is_chance and self.link in ("identity", "log"))

    def refuse_edges(self, block: Block, eta: Vector) -> None:
        """A maximum on an edge is no stationary point, so neither Newton's method nor its standard errors hold."""
        means, advice = self.link_function.linkinv(eta), _RATIOS if self.link == "log" else _DIFFERENCES
        for edge in self.edges:
            if (near := (block.y == edge) & (np.abs(means - edge) < ON_THE_EDGE * means.max())).any():
                after = f" to {edge:g}, the limit of what is possible, where standard errors do not hold."
                before, row = f"Under the {self.link} link the best fit takes the mean of row ", block.index[near][0]
                raise InvalidRequest(RowText(before, row, f"{after} {advice}"), field="loss")

    def no_minimum(self, terms: str) -> RegressdError:
        detail = f"The rows set apart by {terms} all have a response of 0, so the estimate is infinite."
        return Separation(f"{detail} {SEPARATION_REMEDY}")


@cache
def _links_of(loss: type) -> tuple[str, ...]:
    return get_args(get_type_hints(loss)["link"])


def is_binomial(loss: Loss) -> TypeGuard[Likelihood]:
    """Whether the response is a share of successes, as under the logistic and binomial losses."""
    return isinstance(loss, Likelihood) and isinstance(loss.family, BinomialFamily)
