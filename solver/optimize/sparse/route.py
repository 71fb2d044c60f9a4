"""What the penalised routes on large categories share: the folds, the fit at rest and the held-out errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...base.arrays import EPSILON, Matrix, Vector
from ...data.block import Block
from ...data.folds import Folds
from ...linalg.moments import Moments
from ...linalg.sparse.factorisation import ALIASED
from ...losses.loss import Loss
from ...losses.squared import Squared
from ..penalties.grid import NullFit
from ..penalties.plan import Plan
from ..regulariser import Regulariser
from ..solution import Solution
from .arrangement import Arrangement
from .newton import SparseFit
from .sums import Sums
from .within import Within

# The checked fit under a penalty in the coefficients' order.
Fitter = Callable[[Arrangement, Vector], SparseFit]


def moments_in(arrangement: Arrangement) -> Moments:
    """Of the design's columns and then the target, as `Plan` reads them."""
    block, p = arrangement.coded.block, arrangement.coded.width
    w, weight = block.weighted(np.ones(len(block))), block.weight
    dense = [Moments.of(values, w) for values in (*block.dense.T, block.target)]
    means = arrangement.sums / weight
    about_zero = np.append(np.zeros(p), arrangement.coded.design.gram(block.w).diagonal)
    squares = about_zero - arrangement.sums * means
    squares[squares < ALIASED * about_zero] = 0.0  # The column is constant but for the rounding of its sums.
    means[:p], squares[:p] = [each.means for each in dense[:p]], [each.squares for each in dense[:p]]
    means, squares = (
        np.append(arrangement.to_design(a), b) for a, b in ((means, dense[p].means), (squares, dense[p].squares))
    )
    return Moments(weight, means, np.zeros(len(means)), squares)


class CodedRoute(ABC):
    """`arrange` lays out any block of the rows, and `finish` makes a solution of the fit to all of them."""

    def __init__(
        self,
        whole: Block,
        arrange: Callable[[Block], Arrangement],
        plan: Plan,
        folds: Folds | None,
        loss: Loss,
        fit: Fitter,
        finish: Callable[[Arrangement, SparseFit, float], Solution],
    ) -> None:
        self._arrange, self._plan, self._loss, self._fit, self._finish = arrange, plan, loss, fit, finish
        self._all, self._folds = arrange(whole), folds
        self.moments = moments_in(self._all)
        self.regulariser = plan.regulariser(self.moments)
        self._fold_of = np.zeros(len(whole), int) if folds is None else folds.of(whole)
        self.weights = np.bincount(self._fold_of, whole.w).astype(float)[: 1 if folds is None else len(folds)]

    def _regulariser_on(self, own: Arrangement) -> Regulariser:
        return self.regulariser if own is self._all else self._plan.regulariser(moments_in(own))

    def _training(self, fold: int | None) -> Arrangement:
        if fold is None or self._folds is None:
            return self._all
        return self._arrange(self._all.coded.block.take(self._folds.trains(fold, self._fold_of)))

    @cached_property
    @abstractmethod
    def _at_rest(self) -> SparseFit:
        """The fit to all rows with every penalised term held."""

    def _curved(self, found: SparseFit, penalty: Vector) -> Within:
        """The equations under the loss's own curvature, whose hat matrix gives the effective degrees of freedom."""
        block = self._all.coded.block
        weights = block.weighted((found.loss or self._loss).derivatives(block, found.eta)[1] + EPSILON)
        return Within(self._all.coded, weights, penalty, 0 * weights)

    @cached_property
    def null(self) -> NullFit:
        whole, block, found = self._all, self._all.coded.block, self._at_rest
        is_squared = isinstance(self._loss, Squared)
        gradient = whole.to_design(whole.coded.transposed_times(found.scores)) * (1 + is_squared) / block.weight
        sizes = self._plan.sizes(self.moments)
        scale = float(sizes[-1]) if is_squared else self._loss.unit(block, found.eta)
        return NullFit(self.regulariser, whole.to_design(found.coefficients), gradient, sizes[:-1], scale)

    def errors(self, fold: int, path: Matrix) -> Vector:
        block = self._all.coded.block.take(self._fold_of == fold)
        if isinstance(self._loss, Squared):
            own = self._arrange(block)
            errors = Sums(own.coded, own.constant).squared_errors(np.array(list(map(own.from_design, path))))
            if errors is not None:
                return errors / block.weight
        loss = self._at_rest.loss or self._loss  # With one delta for Huber's, so that all strengths are scored alike.
        with np.errstate(all="ignore"):
            return np.array([loss.cost_in(block, block.linear(coefficients)) for coefficients in path])
