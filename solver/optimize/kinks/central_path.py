"""The steps of a primal-dual interior-point method on hinges, whatever solves their weighted least squares.

They are those of Mehrotra (1992), "On the implementation of a primal-dual interior point method".
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.compiled import kernel
from ...base.run import checkpoint

MOST_STEPS = 150
TO_BOUNDARY = 0.9995  # The share of the way to the boundary that a step may go.
REACHED = 1e-8  # In units: the iterate lies on a hinge whose gap is this small.
DIVERGED = 1e40  # A duality gap that has grown or shrunk by this factor will lead to no minimum.
OUTLYING = 10  # A hinge that costs this many times the usual is an outlier.
# Rows of the state. A gap is OVER - UNDER, both positive. DUAL is the hinge's multiplier, and SLACK is what that
# leaves of its jump. At the minimum, OVER·SLACK and UNDER·DUAL are 0. A hinge of infinite jump keeps OVER at 0 and
# SLACK at 1.
OVER, UNDER, DUAL, SLACK = range(4)
LEAST_START = 1e-3  # The share of any estimate of the duality gap that the first products must reach.


class Hinged(Protocol):
    """A convex quadratic plus hinges, as a function of a step."""

    @property
    def is_curved(self) -> bool: ...

    def gaps_after(self, step: Vector) -> Vector: ...

    def balance(self, step: Vector, weights: Vector, duals: Vector, factor: Any) -> tuple[Vector, Vector, Any]:
        """The move from `step` that cancels the slopes, if each dual falls by its weight times the fall in its gap.

        Also those duals, and a factor that serves again under the same weights. The first call gets None for it.
        """


def centred(gaps: Vector, jumps: Vector, gain: float, unit: float, share: float = 1.0) -> Matrix:
    """A state in which every hinge's products are equal. `gain` is about what a move of one `unit` takes off the cost.

    A start that is known to be near the minimum takes only a `share` of the usual product.
    """
    soft = jumps < np.inf
    jumps = np.where(soft, jumps, 1.0)
    costs = np.where(soft, jumps * np.abs(gaps), 0.0)
    usual, reach = (np.partition(each, 3 * len(gaps) // 4)[3 * len(gaps) // 4] for each in (costs, np.abs(gaps)))
    # The products must not start far below the cost still to be gained, or the steps are tiny. An outlier's cost
    # hardly counts toward that. A heavy hinge counts even where the start lies on it.
    product = share * max(
        float(np.minimum(costs, OUTLYING * usual).mean()),
        LEAST_START * float(costs.mean()),
        float(np.mean(jumps * (soft & (np.abs(gaps) <= reach)))) * reach / 2,
        gain / len(gaps) * (LEAST_START if usual else 1.0),
    )
    lean = costs / (2 * product)
    root = np.sqrt(1 + lean * lean)
    lesser = jumps / 2 * (1 + 1 / (root + lean)) / (1 + root)
    state, greater = np.empty((4, len(gaps))), jumps - lesser
    state[DUAL], state[SLACK] = np.where(gaps > 0, greater, lesser), np.where(gaps > 0, lesser, greater)
    state[DUAL, ~soft], state[SLACK, ~soft] = product / np.maximum(-gaps[~soft], unit), 1.0
    state[OVER], state[UNDER] = soft * product / state[SLACK], product / state[DUAL]
    return state


@kernel("Tuple((f8[::1], f8[::1]))(M, V, M, f8)")
def _eliminate(state: Matrix, gaps: Vector, predicted: Matrix, target: float) -> tuple[Vector, Vector]:
    """Each hinge's weight in the normal equations, and its dual variable if the coefficients stood still."""
    weights, duals = np.empty(gaps.size), np.empty(gaps.size)
    for i in range(gaps.size):
        over, under, dual, slack = state[OVER, i], state[UNDER, i], state[DUAL, i], state[SLACK, i]
        lower = target - predicted[UNDER, i] * predicted[DUAL, i]
        upper = target - predicted[OVER, i] * predicted[SLACK, i] if over > 0 else 0.0
        share = 1 / (over * dual + under * slack)
        weights[i] = dual * slack * share
        duals[i] = dual + weights[i] * gaps[i] + (lower * slack - upper * dual) * share
    return weights, duals


@kernel()
def _larger(share: float, fall: float, room: float) -> float:
    """max(share, fall/room), with a division only in the few rows that raise it."""
    return fall / room if fall > share * room else share


@kernel("Tuple((f8[:, ::1], f8, f8))(M, V, M, f8)", reorder=True)
def _changes(state: Matrix, duals: Vector, predicted: Matrix, target: float) -> tuple[Matrix, float, float]:
    """The Newton step of the state that leads to `duals`, and the largest primal and dual shares it takes away."""
    change = np.empty(state.shape)
    primal = dual_share = 0.0
    for i in range(duals.size):
        over, under, dual, slack = state[OVER, i], state[UNDER, i], state[DUAL, i], state[SLACK, i]
        more = duals[i] - dual
        lower = target - predicted[UNDER, i] * predicted[DUAL, i]
        change[DUAL, i], change[UNDER, i] = more, (lower - under * duals[i]) / dual
        primal, dual_share = _larger(primal, -change[UNDER, i], under), _larger(dual_share, -more, dual)
        change[SLACK, i] = change[OVER, i] = 0.0
        if over > 0:
            upper = target - predicted[OVER, i] * predicted[SLACK, i]
            change[SLACK, i], change[OVER, i] = -more, (upper - over * (slack - more)) / slack
            primal, dual_share = _larger(primal, -change[OVER, i], over), _larger(dual_share, more, slack)
    return change, primal, dual_share


@kernel("f8(M, M, f8, f8)", reorder=True)
def _mean_product(state: Matrix, change: Matrix, primal: float, dual: float) -> float:
    total = count = 0.0
    for i in range(state.shape[1]):
        total += (state[OVER, i] + primal * change[OVER, i]) * (state[SLACK, i] + dual * change[SLACK, i])
        total += (state[UNDER, i] + primal * change[UNDER, i]) * (state[DUAL, i] + dual * change[DUAL, i])
        count += 2.0 if state[OVER, i] > 0 else 1.0
    return total / count


class AffineStep(NamedTuple):
    """The `change` of the state that aims straight at the minimum, of which a `share` can be taken.

    It would multiply the mean product by `progress`.
    """

    gaps: Vector
    change: Matrix
    share: float
    progress: float
    factor: Any


@dataclass
class CentralPath:
    """An iteration is `predict` and then `correct`. The caller decides when to end."""

    programme: Hinged
    state: Matrix
    step: Vector

    def __post_init__(self) -> None:
        self.first = self.product = _mean_product(self.state, self.state, 0.0, 0.0)
        self._nothing = np.zeros(self.state.shape)

    def predict(self) -> AffineStep | None:
        """None if the iterates have diverged."""
        checkpoint()
        gaps = self.programme.gaps_after(self.step)
        _, change, primal, dual, factor = self._direction(gaps, self._nothing, 0.0, None)
        progress = _mean_product(self.state, change, primal, dual) / self.product
        if not (self.first / DIVERGED < self.product < DIVERGED * self.first and math.isfinite(progress)):
            return None
        return AffineStep(gaps, change, math.sqrt(primal * dual), progress, factor)

    def correct(self, prediction: AffineStep) -> None:
        gaps, predicted, share, progress, factor = prediction
        # The correction is for a full step, and misleads where only a sliver of one can be taken.
        predicted *= min(1.0, 2 * share)
        move, change, primal, dual, _ = self._direction(gaps, predicted, self.product * min(progress, 1.0) ** 3, factor)
        change *= np.array([[primal], [primal], [dual], [dual]])
        self.state += change
        self.step, self.product = self.step + primal * move, _mean_product(self.state, self.state, 0.0, 0.0)

    def _direction(
        self, gaps: Vector, predicted: Matrix, target: float, factor: Any
    ) -> tuple[Vector, Matrix, float, float, Any]:
        """The change of the step and of the state, and how much of the primal and of the dual part can be taken."""
        weights, duals = _eliminate(self.state, gaps, predicted, target)
        move, duals, factor = self.programme.balance(self.step, weights, duals, factor)
        change, primal, dual = _changes(self.state, duals, predicted, target)
        if self.programme.is_curved:
            primal = dual = max(primal, dual)
        return move, change, TO_BOUNDARY / max(primal, TO_BOUNDARY), TO_BOUNDARY / max(dual, TO_BOUNDARY), factor
