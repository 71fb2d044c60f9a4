"""What a multinomial, ordinal, Cox or Firth fit provides, and how Newton's method sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...losses.shape import Shape
from ..newton.local_model import Local
from ..newton.separation import feasible_direction
from ..regulariser import Regulariser
from ..tolerances import SUM_ROUNDING


@dataclass(frozen=True)
class CoefficientLayout:
    """How the coefficients stand to the design's columns.

    There are `copies` of all the columns, one after another. Or else `thresholds`, of which there may be none, take
    the intercept's place, and the other terms are subtracted from them.
    """

    copies: int = 1
    thresholds: int | None = None

    def columns(self, width: int) -> Indices:
        """Each coefficient's column."""
        if self.thresholds is None:
            return np.tile(np.arange(width), self.copies)
        return np.append(np.zeros(self.thresholds, int), np.arange(1, width))

    def lifted(self, moves: Matrix) -> Matrix:
        """From moves of one coefficient for each column, as columns, to the like moves of each linear predictor."""
        if self.thresholds is None:
            return np.asarray(np.kron(np.eye(self.copies), moves), float)
        return np.vstack([np.tile(-moves[0], (self.thresholds, 1)), moves[1:]])

    def mapped(self, change: Callable[[Matrix], Matrix], coefficients: Matrix) -> Matrix:
        """A linear `change` of the design's coordinates, made to a vector of coefficients or to each column of them."""
        if self.thresholds is None:
            return np.concatenate([change(part) for part in np.split(coefficients, self.copies)])
        thresholds, slopes = np.split(coefficients, [self.thresholds])
        changed = change(np.concatenate([np.zeros((1, *slopes.shape[1:])), slopes]))
        return np.concatenate([thresholds - changed[0], changed[1:]])


class JointLikelihood(ABC):
    """Minus a log-likelihood, on given rows whose weights have mean 1."""

    shape = Shape(saturating=True)

    @abstractmethod
    def start(self) -> Vector:
        """A point at which the terms have no effect."""

    @abstractmethod
    def local(self, point: Vector, curved: bool = True) -> Local:
        """It needs a Hessian only if it is to be `curved`."""

    def cost(self, point: Vector) -> float:
        return self.local(point, False).cost

    @property
    def rough(self) -> "JointLikelihood":
        """A cheaper one whose maximum is near this one's on tall data."""
        return self

    def objections(self, direction: Vector) -> Matrix:
        """Where the cost is `saturating`: contrasts that must not rise if it is to fall for ever, but do rise."""
        raise NotImplementedError

    def uninformed(self) -> list[int]:
        """The coefficients that change no likelihood, although their columns are independent of the others."""
        return []


def local_of(cost: float, gradient: Vector, hessian: Matrix, slope_size: float, eta: Matrix) -> Local:
    """A chance near 1 leaves rounding in its logarithm however small that is, so every row adds to the noise."""
    reach = float(np.abs(eta).sum()) / max(eta.size, 1)
    noise = SUM_ROUNDING * (abs(cost) + eta.shape[-1] + slope_size * reach)
    return Local(cost, gradient, hessian, slope_size, noise, reach)


@dataclass(frozen=True)
class JointObjective:
    """With `hessian`, every step uses that one. `may_separate` is false where a minimum is known to exist."""

    likelihood: JointLikelihood
    regulariser: Regulariser
    scales: Vector
    needs_hessian: bool = False
    may_separate: bool = False
    hessian: Matrix | None = None

    @property
    def shape(self) -> Shape:
        return self.likelihood.shape._replace(saturating=self.may_separate and self.likelihood.shape.saturating)

    def cost(self, point: Vector) -> float:
        return self.likelihood.cost(point) + float(self.regulariser.cost(point))

    def local(self, point: Vector, hessian: Matrix | None = None) -> Local:
        hessian = self.hessian if hessian is None else hessian
        found = self.likelihood.local(point, hessian is None)
        return found if hessian is None else found._replace(hessian=hessian)

    def unit(self, point: Vector) -> float:
        return 1.0

    def recession_direction(self, point: Vector, among: Indices | None = None) -> Vector | None:
        """The gradient is a positive mixture of all the contrasts, so it tells whether a direction lowers any."""
        gain = -self.likelihood.local(self.likelihood.start(), False).gradient
        return feasible_direction(gain, self.likelihood.objections, self.regulariser, self.scales, among)
