"""The likelihoods of several classes, summed over the blocks (Agresti, 2013, "Categorical Data Analysis", ch. 8)."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from ...base.arrays import Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...losses.classes import Ordinal, with_far_ends
from ..newton.local_model import Local
from ..newton.separation import furthest
from .likelihood import JointLikelihood, local_of


def class_weights(rows: Rows, count: int) -> Vector:
    return rows.reduce(lambda block: np.bincount(block.y.astype(np.intp), block.w, count).astype(float))


def _starting_weights(rows: Rows, count: int) -> Vector:
    """A class that these rows lack still needs a finite start, from which the separation is found."""
    weights = class_weights(rows, count)
    return np.where(weights > 0, weights, 0.5)


@dataclass(frozen=True)
class MultinomialLikelihood(JointLikelihood):
    """The last `free` of the `count` classes have coefficients: all but the first or, for a penalty, all."""

    rows: Rows
    count: int
    free: int

    def start(self) -> Vector:
        start = np.zeros((self.count, self.rows.width))
        if self.rows.intercept:
            weights = _starting_weights(self.rows, self.count)
            start[:, 0] = np.log(weights / weights[0])
        return start[-self.free :].ravel()

    def local(self, point: Vector, curved: bool = True) -> Local:
        coefficients = point.reshape(self.free, -1)
        return self.rows.reduce(partial(_multinomial_local, coefficients, self.count, curved), Local.plus)

    def objections(self, direction: Vector) -> Matrix:
        return np.vstack(self.rows.collect(partial(_rivals, direction.reshape(self.free, -1), self.count)))


def _logits(coefficients: Matrix, count: int, block: Block) -> Matrix:
    logits = np.zeros((count, len(block)))
    logits[-len(coefficients) :] = block.times(coefficients)
    return logits


@np.errstate(all="ignore")
def _multinomial_local(coefficients: Matrix, count: int, curved: bool, block: Block) -> Local:
    (free, width), logits = coefficients.shape, _logits(coefficients, count, block)
    own = block.y.astype(np.intp) * len(block) + np.arange(len(block))
    logits -= logits.max(axis=0)
    chances = np.exp(logits)
    chances /= (totals := chances.sum(axis=0))
    cost = float(block.weighted(np.log(totals) - logits.take(own)).sum())
    hessian = np.zeros((free, width, free, width) if curved else 0)
    for a, b in combinations_with_replacement(range(free if curved else 0), 2):
        curvatures = block.weighted(chances[a - free] * ((a == b) - chances[b - free]))
        hessian[a, :, b] = hessian[b, :, a] = block.gram(curvatures)
    chances.ravel()[own] -= 1.0
    slopes = block.weighted(chances[-free:])
    hessian = hessian.reshape(free * width, -1) if curved else hessian
    return local_of(cost, block.transposed_times(slopes).ravel(), hessian, float(np.abs(slopes).sum()), logits)


def _rivals(direction: Matrix, count: int, block: Block) -> Matrix:
    """No class may gain on a row's own."""
    moves, own = _logits(direction, count, block), block.y.astype(np.intp)
    chosen = furthest(moves.max(axis=0) - moves[own, np.arange(len(block))], direction.size)
    signs = (np.eye(count)[moves[:, chosen].argmax(axis=0)] - np.eye(count)[own[chosen]])[:, -len(direction) :]
    return np.asarray(signs[:, :, None] * block.take(chosen).x[:, None]).reshape(len(chosen), direction.size)


@dataclass(frozen=True)
class OrdinalLikelihood(JointLikelihood):
    """The thresholds come first. Where they cross the cost is undefined, so the line search keeps them in order."""

    rows: Rows
    count: int
    loss: Ordinal

    def start(self) -> Vector:
        weights = _starting_weights(self.rows, self.count)
        level = self.rows.reduce(lambda block: 0.0 if block.offset is None else float(block.offset.sum()))
        thresholds = self.loss.link_function.linkfun(np.cumsum(weights)[:-1] / weights.sum())
        return np.append(thresholds + level / self.rows.count, np.zeros(self.rows.width - 1))

    def local(self, point: Vector, curved: bool = True) -> Local:
        return self.rows.reduce(partial(_ordinal_local, self.loss, *self._parts(point), curved), Local.plus)

    def objections(self, direction: Vector) -> Matrix:
        return np.vstack(self.rows.collect(partial(_narrowings, *self._parts(direction))))

    def _parts(self, point: Vector) -> tuple[Vector, Vector]:
        """The thresholds, and a coefficient for each column."""
        return point[: self.count - 1], np.append(0.0, point[self.count - 1 :])


@np.errstate(all="ignore")
def _ordinal_local(loss: Ordinal, thresholds: Vector, slopes: Vector, curved: bool, block: Block) -> Local:
    ends, own, eta = with_far_ends(thresholds), block.y.astype(np.intp), block.linear(slopes)
    value, by_lower, by_upper, *curvatures = map(block.weighted, loss.between(ends[own] - eta, ends[1:][own] - eta))

    def by_threshold(lower: Vector, upper: Vector) -> Vector:
        return np.asarray(np.bincount(own, lower, len(ends) - 1)[1:] + np.bincount(own, upper, len(ends))[:-2])

    hessian = np.zeros(0)
    if curved:
        lower, upper, cross = curvatures
        beside = np.bincount(own, cross, len(ends) - 1)[1:-1]
        corner = np.diag(by_threshold(lower, upper)) + np.diag(beside, 1) + np.diag(beside, -1)
        shares, places = np.zeros(len(ends) * len(block)), own * len(block) + np.arange(len(block))
        shares[places], shares[len(block) :][places] = lower + cross, upper + cross
        side = -block.transposed_times(shares.reshape(len(ends), -1)[1:-1])[:, 1:]
        hessian = np.block([[corner, side], [side.T, block.gram(lower + upper + 2 * cross)[1:, 1:]]])
    gradient = np.append(-by_threshold(by_lower, by_upper), block.transposed_times(by_lower + by_upper)[1:])
    return local_of(-float(value.sum()), gradient, hessian, float(by_upper.sum() - by_lower.sum()), eta)


def _narrowings(thresholds: Vector, slopes: Vector, block: Block) -> Matrix:
    """A row's lower end may not rise, nor its upper end fall."""
    own, moves, found = block.y.astype(np.intp), block.times(slopes), []
    for sign, places in ((1.0, own - 1), (-1.0, own)):
        rows = np.flatnonzero((places >= 0) & (places < len(thresholds)))
        rows = rows[furthest(sign * (thresholds[places[rows]] - moves[rows]), len(thresholds) + len(slopes))]
        found.append(sign * np.hstack([np.eye(len(thresholds))[places[rows]], -block.take(rows).x[:, 1:]]))
    return np.vstack(found)
