"""Convex losses on large categories: which are served, where the descent starts, and the unpenalised fit."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...base.arrays import EPSILON, Matrix, Vector
from ...data.block import Block
from ...data.medians import middle
from ...data.rows import Rows
from ...data.sampling import thinned
from ...losses.likelihood import Likelihood
from ...losses.loss import Loss
from ...losses.quantile import Pinball
from ...losses.shape import Shape, spread_of
from ...losses.squared import Squared
from ...losses.written import Written
from ..coordinates import WHITEN_ABOVE
from ..kinks.central_path import REACHED
from ..newton.loss_objective import LossObjective
from ..newton.newton import SHORT_STEP, Descent
from ..newton.pilot import SAMPLED_ROWS, shape_on
from ..newton.robust_scale import at_own_scale
from ..newton.starts import SHARP
from ..regulariser import Regulariser
from .arrangement import Arrangement
from .hinged import squares_of
from .newton import SparseFit, start_of
from .proximal import COLD, WARM, CodedCost, stopped_short
from .within import Coded, Within

WILD = 1e3  # In spreads of y: the start takes a response to lie no further than this from the median.
STEEP = 1e4  # A loss that outgrows its parabola by more, as an exponential can, takes Newton's method many steps.
TIE_MOVE = 10  # Times `REACHED`: the most that putting rows exactly on the fit may move any.


def is_bowl(loss: Loss, rows: Rows) -> bool:
    """Whether a written loss is convex, rises to both sides, and is piecewise linear or, kinks aside, like a parabola.

    The others need the general path's safeguards.
    """
    if not isinstance(loss, Written):
        return False
    block, sample = rows.whole(), thinned(rows.whole(), SAMPLED_ROWS)

    def slopes(on: Block, distance: float) -> Matrix:
        """To each side of a residual of 0, over that distance."""
        return np.array([loss.slope(on, on.y + away) / away for away in (-distance, distance)])

    with np.errstate(all="ignore"):
        shape, near = shape_on(loss, sample, rows), slopes(sample, spread := spread_of(sample.y))
        if not shape.convex or shape.rough or not (shape.straight or loss.of_residuals):
            return False
        if shape.straight:
            return bool((slopes(block, WILD * spread) > 0).all())
        far = slopes(sample, float(np.ptp(block.y)))
        if loss.kinks(sample) is not None:  # A step across a kink assumes the curvature of the side that it left.
            bends = np.array([loss.derivatives(sample, sample.y + away)[1] for away in (-spread, spread)])
            return bool(bends.min() > bends.max() / SHARP and (far < STEEP * near).all())
        bend = loss.derivatives(sample, sample.y)[1]
        return bool((near > bend / SHARP).all() and (far < STEEP * bend).all()) and loss.has_smooth_slope(sample)


class Minimiser:
    """What the fits of a loss to these rows share, under the `limits` at any strength.

    `first` fits the coefficients that are free of those, and tells which are redundant.
    """

    def __init__(self, own: Arrangement, loss: Loss, limits: Regulariser, exact: bool = False) -> None:
        self.own, self.loss, block = own, loss, own.coded.block
        constant = None if limits.bounded[0] else own.constant
        # The intercept takes the response's median, so that the residuals keep their digits.
        anchor = middle(block.target) if loss.of_residuals and constant is not None else 0.0
        self.anchor = anchor * np.eye(1, own.coded.size)[0]
        block = replace(block, y=block.target - anchor, offset=None) if loss.of_residuals else block
        self.coded, self._sample = replace(own.coded, block=block), thinned(block, SAMPLED_ROWS)
        held = np.where(limits.penalised | limits.bounded, np.inf, 0.0)
        if isinstance(loss, Likelihood):
            loss.check(block)
            point, self.first = start_of(own.coded, loss, held, constant)
            self._start, self.unit = point.coefficients, loss.unit(block, point.eta)
        else:
            centre, spread = middle(block.target), spread_of(block.target)
            tame = block.target.clip(centre - WILD * spread, centre + WILD * spread)
            self.first = Within(own.coded, block.w, held, block.weighted(tame), exact=exact)
            # Outliers can enlarge the start's residuals, but not the response's spread.
            self._start, self.unit = self.first.step, min(loss.unit(block, self.coded.eta(self.first.step)), spread)
            if isinstance(loss, Pinball) and constant is not None:
                residuals = self._sample.y - self._sample.linear(own.to_design(self._start))
                self._start = self._start + constant * np.quantile(residuals, loss.prices[0] / sum(loss.prices))
        self._redundant = np.isin(np.arange(len(held)), self.first.redundant) & (held == 0)
        sizes = np.sqrt(squares_of(self.coded, block.weighted(np.ones(len(block)))) / block.weight)
        self._sizes, self.kinks = np.where(sizes > 0, sizes, 1.0), loss.kinks(block)
        self._straight = self.kinks is not None and loss.shape(self._sample).straight

    def minimum(self, limits: Regulariser, start: Vector | None = None, tolerance: float = SHORT_STEP) -> SparseFit:
        """Its `within` is only `first`."""
        own, limits, share = self.own, limits.pinned(self._redundant), COLD if start is None else WARM
        cost = CodedCost(self.coded, self.loss, limits, self.unit, self._sizes, self.kinks, self._straight, share)
        start, collapsed = limits.clipped(self._start if start is None else start - self.anchor), False
        if self.loss.needs_scale:
            none, scales = Regulariser.none(len(own.places)), own.to_design(self._sizes)
            objective = LossObjective(Rows.of(self.coded.block), self.loss, none, scales, self._sample, Shape())
            end, loss, collapsed = at_own_scale(objective, own.to_design(start), partial(self._scaled, cost), tolerance)
            if not end.converged:
                raise stopped_short(loss)
            cost = replace(cost, loss=loss)
            point, steps, optimality = cost.at(own.from_design(end.point)), end.iterations, end.optimality
        else:
            point, steps, optimality = cost.descend(start, tolerance)
        b, value = point.coefficients + self.anchor, point.value + float(limits.cost(point.coefficients))
        half = 0.5 if isinstance(self.loss, Squared) else 1.0  # A `SparseFit` is of half the squared residual.
        parts = b, own.coded.eta(b), half * point.slopes, self.first, self.first, half * value, steps, optimality
        return SparseFit(*parts, loss=cost.loss, collapsed=collapsed)

    def _scaled(self, cost: CodedCost, at: LossObjective, start: Vector, tolerance: float, _: Matrix | None) -> Descent:
        cost = replace(cost, loss=at.loss, unit=at.unit(start))
        point, steps, optimality = cost.descend(self.own.from_design(start), tolerance)
        return Descent(self.own.to_design(point.coefficients), point.value, steps, optimality, True)

    def on_ties(self, found: SparseFit, limits: Regulariser) -> SparseFit:
        """A quantile's fit, made to pass exactly through the rows that it all but fits. Its errors count those."""
        if not isinstance(self.loss, Pinball):
            return found
        coded, point, reach = self.coded, found.coefficients - self.anchor, REACHED * self.unit
        penalty = np.where(limits.free(point) & ~self._redundant, 0.0, np.inf)
        point = _slid(coded, np.where(limits.bounded, np.inf, penalty), self.own.constant, point, reach)
        residuals = coded.block.y - coded.times(point)
        within = Within(coded, tied := (np.abs(residuals) <= reach).astype(float), penalty, tied * residuals)
        point = point + within.step if np.abs(within.moves).max() <= TIE_MOVE * reach else point
        point = limits.clipped(point * (np.abs(point) * self.first.sizes > EPSILON * self.unit) + self.anchor)
        return replace(found, coefficients=point, eta=self.own.coded.eta(point))


def fit_robust(own: Arrangement, loss: Loss, penalty: Vector, exact: bool) -> SparseFit:
    """`penalty` is infinite for the coefficients that are held at 0, and otherwise 0."""
    limits = Regulariser.none(len(penalty)).pinned(np.isinf(penalty))
    first, p = (minimiser := Minimiser(own, loss, limits, exact)).first, own.coded.width
    if (first.norms @ np.abs(first.root[:, own.intercept :])).max(initial=0.0) <= WHITEN_ABOVE:
        return minimiser.on_ties(minimiser.minimum(limits), limits)
    # The loss's unequal weights would make nearly dependent columns seem redundant, so they are made orthonormal.
    block, kept = own.coded.block, np.setdiff1d(np.arange(own.intercept, p), first.redundant)
    basis, dense = first.whole_root[:, -len(kept) :] * math.sqrt(block.weight), block.dense.copy()
    dense[:, own.intercept :] = 0.0
    dense[:, kept] = np.transpose([own.coded.times(column) for column in basis.T])
    coded = Coded(block.with_dense(dense), own.coded.design, np.zeros(p))
    whitened = Minimiser(replace(own, coded=coded), loss, limits)
    found = whitened.on_ties(whitened.minimum(limits), limits)
    coefficients = np.where(np.isin(np.arange(len(penalty)), kept), 0.0, found.coefficients)
    return replace(found, coefficients=coefficients + basis @ found.coefficients[kept], within=first, first=first)


def _slid(coded: Coded, penalty: Vector, constant: Vector | None, point: Vector, reach: float) -> Vector:
    """A level whose quantile lies between two of its rows moves to the lower one, which costs the same."""
    point, design, p = point.copy(), coded.design, coded.width
    for levels, effects, held in zip(design.blocks, design.split(point[p:]), design.split(penalty[p:]), strict=True):
        if levels.values is not None:
            continue
        residuals, falls = coded.block.y - coded.times(point), np.full(levels.levels, -np.inf)
        np.maximum.at(falls, levels.codes, np.where(residuals <= reach, residuals, -np.inf))
        falls[np.isinf(falls) | (falls >= -reach)] = 0.0
        # A baseline moves with the intercept, if all the other levels are free to make up for that.
        if constant is not None and np.isfinite(penalty[0]) and np.isinf(held[0, 0]) and np.isfinite(held[1:]).all():
            point += falls[0] * constant
            falls -= falls[0]
        effects[:, 0] += falls * np.isfinite(held[:, 0])
    return point
