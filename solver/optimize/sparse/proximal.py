"""The minimum of any convex loss on codes, under a penalty and bounds.

Newton's steps keep each coefficient's sign, so each is a ridge step on those that are free (Byrd, Chin, Nocedal and
Oztoprak, 2016, "A family of second-order methods for convex l1-regularized optimization"). Where that gains little,
or the loss has kinks, the step goes to the exact minimum of the local model.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...base.arrays import EPSILON, Vector
from ...base.errors import NotConverged
from ...base.run import checkpoint
from ...losses.huber import Huber
from ...losses.loss import Loss
from ...losses.shape import Kinks
from ..regulariser import Regulariser
from .hinged import CLOSED_GAP, CodedProgramme, minimise_coded, squares_of
from .newton import MOST_HALVINGS, Point, point_at
from .within import Coded, Within

MOST_STEPS = 150
HUBER_STEPS = 12  # After which the interior-point method takes over, as it must where few residuals are small.
OUTLIER_CURVATURE = 1e-3  # Of an outlier's weight in `rlm`, at first. It lets a level that has only outliers move.
DAMPING = 1e-8  # This share of the diagonal keeps the matrix definite where the levels in the fit repeat each other.
ENTERING = 1e-9  # The share by which a slope must pass its L1 term, to be more than rounding.
USEFUL = 0.25  # The share of its promised gain that a step must keep, once it is stopped at zeros and bounds.
# The `share` of `centred` for a rough start, for one near the minimum, and for one that proved to be far from it.
COLD, WARM, REMOTE = 0.5, 0.1, 1e8
COST_NOISE = 1e3 * EPSILON  # The share of a cost that may be rounding.


def stopped_short(loss: Loss) -> NotConverged:
    return NotConverged(
        f"The search stopped short of a minimum of the {loss.kind} loss. "
        'Merge rare levels, or set method to "minimize", which builds a column for each level.'
    )


@dataclass(frozen=True)
class CodedCost:
    """Σ w·loss plus the cost of the `limits`. `unit` is a change in eta that matters.

    `sizes` are the typical sizes of the columns' entries. A `straight` loss is piecewise linear. `share` is
    that of `centred`.
    """

    coded: Coded
    loss: Loss
    limits: Regulariser
    unit: float
    sizes: Vector
    kinks: Kinks | None
    straight: bool
    share: float

    def at(self, coefficients: Vector) -> Point:
        return point_at(self.coded.block, self.loss, coefficients, self.coded.eta(coefficients))

    def gain(self, old: Point, new: Point) -> float:
        """How far the cost falls, with the benefit of the doubt for its rounding."""
        noise = COST_NOISE * (abs(old.value) + self.unit * float(np.abs(old.slopes).sum()))
        return old.value - new.value - self.limits.change(old.coefficients, new.coefficients) + noise

    def descend(self, start: Vector, tolerance: float) -> tuple[Point, int, float]:
        """The minimum, the count of steps and the length of the last, which moves no row by `tolerance` units.

        On a kink, a row's slope is the one that proves the minimum.
        """
        point, damping, is_huber, steps = self.at(start), OUTLIER_CURVATURE, isinstance(self.loss, Huber), 0
        while (steps := steps + 1) <= MOST_STEPS and math.isfinite(point.value):
            checkpoint()
            weights, trial = self._curvatures(point, damping), None
            if self.kinks is None and not (is_huber and steps > HUBER_STEPS):
                trial = self._signed_step(point, weights)
            if trial is None:
                trial, iterations, gap = self._exact_step(point, weights, steps)
                if gap is not None:
                    return trial, steps - 1 + iterations, max(gap, EPSILON)
            length = float(np.abs(trial.eta - point.eta).max()) / self.unit
            if length <= tolerance or (self.loss.of_residuals and self.kinks is None and self._is_level(point, trial)):
                return trial, steps, length
            there, halvings = trial.coefficients, 0
            while not self.gain(point, trial) >= 0 and (halvings := halvings + 1) < MOST_HALVINGS:
                trial = self.at(there := (there + point.coefficients) / 2)
            # At a damping of 1 the step is that of `rlm`, which never overshoots.
            point, damping = trial, min(30 * damping, 1.0) if halvings else damping / 3
        raise stopped_short(self.loss)

    def _is_level(self, old: Point, new: Point) -> bool:
        """Whether the slope along a step is rounding, as it is where a level's rows are all far to both sides."""
        fall = float(old.slopes @ (old.eta - new.eta)) - self.limits.change(old.coefficients, new.coefficients)
        return abs(fall) <= EPSILON * self.unit * float(np.abs(old.slopes).sum())

    def _curvatures(self, point: Point, damping: float) -> Vector:
        if self.straight or not self.loss.of_residuals:
            return point.curvatures
        bend = (self.loss.delta if isinstance(self.loss, Huber) else None) or self.unit
        shares = np.abs(point.slopes) / np.maximum(np.abs(self.coded.block.y - point.eta), bend)
        return np.maximum(point.curvatures, damping * shares)

    def _signed_step(self, point: Point, weights: Vector) -> Point | None:
        """Newton's step, stopped at zeros and bounds. None if that loses most of its gain."""
        coded, limits, b = self.coded, self.limits, point.coefficients
        if limits.l1.any() or (limits.bounded & limits.movable).any():
            slopes = limits.violations(coded.transposed_times(point.slopes), b)
            free = limits.free(b) | (np.abs(slopes) > ENTERING * limits.l1)
            added = DAMPING * squares_of(coded, weights)
        else:
            slopes, free, added = np.zeros(len(b)), limits.movable, np.zeros(len(b))
        signs = np.where(b != 0, np.sign(b), -np.sign(slopes)) * (limits.l1 > 0)
        extra = -(2 * limits.l2 * b + limits.l1 * signs) * free
        within = Within(coded, weights, np.where(free, 2 * limits.l2 + added, np.inf), -point.slopes, extra)
        there = b + within.step * free
        stopped = limits.clipped(np.where(there * signs < 0, 0.0, there))
        if np.array_equal(stopped, there):
            return point_at(coded.block, self.loss, there, point.eta + within.moves)
        trial, promised = self.at(stopped), float(within.step @ extra - within.moves @ point.slopes) / 2
        return trial if self.gain(point, trial) >= USEFUL * promised else None

    def _exact_step(self, point: Point, weights: Vector, steps: int) -> tuple[Point, int, float | None]:
        """To the minimum of the local model. Also the count of iterations and, if that is the end, their last gap."""
        limits, b, programme = self.limits, point.coefficients, self._programme(point, weights)
        pull = np.abs(point.slopes) + self.unit * weights
        if self.kinks is not None:
            pull += programme.of_rows(programme.jumps).sum(axis=0) / 2
        share = self.share if steps == 1 or self.kinks is None else WARM
        attempt = partial(minimise_coded, programme, self.unit, pull)
        if (found := attempt(share) or attempt(REMOTE)) is None:
            raise stopped_short(self.loss)
        there = b + found.step * limits.movable
        reach = self.unit * math.sqrt(max(found.gap, CLOSED_GAP) / len(programme.gaps)) / self.sizes
        for places in (np.where(limits.l1 > 0, 0.0, np.inf), limits.lower, limits.upper):
            there = np.where(np.abs(there - places) <= reach, places, there)
        trial = self.at(limits.clipped(there))
        if self.kinks is not None:
            trial = trial._replace(slopes=-programme.pulls(found.step, found.duals)[0])
        is_last = self.straight or programme.softness is not None  # The model is then the cost itself.
        is_last = is_last or programme.decrease(found.step) <= max(found.gap, CLOSED_GAP) * self.unit * pull.sum()
        return trial, found.iterations, found.gap if is_last else None

    def _programme(self, point: Point, weights: Vector) -> CodedProgramme:
        block, limits, b, kinks = self.coded.block, self.limits, point.coefficients, self.kinks
        w, slopes, softness = block.weighted(np.ones(len(block))), point.slopes, None
        gaps = jumps = np.zeros((0, len(block)))
        if isinstance(self.loss, Huber):
            slopes, softness = w * (self.loss.delta or math.inf), 1 / w
            gaps, jumps = block.y - point.eta, 2 * slopes
        elif kinks is not None:
            # A row that lacks a kink gets one too slight to matter. The slope is that past all the kinks.
            gaps, jumps = kinks.places - point.eta, w * np.maximum(kinks.jumps, EPSILON * kinks.jumps.max())
            clear = kinks.clear(point.eta)
            slopes = w * self.loss.slope(block, clear) + (jumps * (clear <= kinks.places)).sum(axis=0)
        # The L1 terms, the lower bounds and the upper bounds, in the units of eta.
        chosen = np.array([limits.l1 > 0, limits.lower > -np.inf, limits.upper < np.inf]) & limits.movable
        kinds, owners = np.nonzero(chosen)
        factors = np.where(kinds == 2, -1.0, 1.0) * self.sizes[owners]
        places = np.array([np.zeros(len(b)), limits.lower, limits.upper])[chosen]
        return CodedProgramme(
            self.coded,
            slopes,
            None if self.straight or softness is not None else weights,
            limits.l1 + 2 * limits.l2 * b,
            np.where(limits.movable, 2 * limits.l2, np.inf),
            np.append(gaps, factors * (places - b[owners])),
            np.append(jumps, np.where(kinds == 0, 2 * limits.l1[owners] / factors, np.inf)),
            owners,
            factors,
            softness,
        )
