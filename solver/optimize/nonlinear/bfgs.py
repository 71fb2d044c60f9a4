"""Local minima of any function with a gradient, from many starts at once.

BFGS with a line search that asks only for the weak Wolfe conditions, and so converges on kinks as well
(Lewis and Overton, 2013, "Nonsmooth optimization via quasi-Newton methods"). Every start tries one step
length at each turn, so that the function is always evaluated on a whole batch.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.run import checkpoint

Cost: TypeAlias = Callable[[Matrix], tuple[Vector, Matrix]]

MOST_TRIALS = 30  # In one line search.
MOST_STALLS = 5  # Line searches in a row that gain nothing.
FARTHEST = 1e100
ARMIJO, WOLFE = 1e-4, 0.7  # The shares of the first slope that a step must gain, and may keep.


@np.errstate(all="ignore")
def bfgs(cost: Cost, starts: Matrix, bounds: tuple[Matrix, Matrix], most_turns: int) -> tuple[Matrix, int]:
    """Where each start ends, and the number of turns. `cost` gives values, infinite where undefined, and gradients.

    Bounds are one row for all starts, or a row for each.
    """
    state = _BfgsState(cost, starts, bounds)
    for turn in range(most_turns):
        checkpoint()
        going = np.flatnonzero((state.stalls < MOST_STALLS) & (np.abs(state.x).max(axis=1) < FARTHEST))
        if not len(going):
            return state.x, turn
        state.try_step(going)
    return state.x, most_turns


class _BfgsState:
    """Each line search tries `length` along `direction`. It has found `short` too short and `long` too long."""

    def __init__(self, cost: Cost, starts: Matrix, bounds: tuple[Matrix, Matrix]) -> None:
        count, width = starts.shape
        self.cost, (self.lower, self.upper) = cost, (np.broadcast_to(bound, starts.shape) for bound in bounds)
        self.x = np.clip(starts, self.lower, self.upper)
        self.value, self.gradient = cost(self.x)
        self.inverse, self.direction = np.zeros((count, width, width)), np.zeros((count, width))
        self.free, self.fresh = np.ones((count, width), bool), np.ones(count, bool)
        self.length, self.short, self.long, self.trials = np.zeros((4, count))
        self.stalls = np.where(self.value < np.inf, 0, MOST_STALLS)
        self._start_search(np.arange(count), np.ones(count, bool))

    def try_step(self, which: Indices) -> None:
        x, length = self.x[which], self.length[which]
        unclipped = x + length[:, None] * self.direction[which]
        trial = np.clip(unclipped, self.lower[which], self.upper[which])
        value, gradient = self.cost(trial)
        step, free = trial - x, self.free[which]
        old, new = np.where(free, self.gradient[which], 0), np.where(free & np.isfinite(gradient), gradient, 0)
        slope, new_slope = (old * step).sum(axis=1), (new * step).sum(axis=1)
        falls = value <= self.value[which] + ARMIJO * np.minimum(slope, 0)
        self.trials[which] += 1
        trials = self.trials[which]
        spent = trials > MOST_TRIALS
        taken = falls & (spent | (new_slope > WOLFE * slope) | (trial != unclipped).any(axis=1))
        self.short[which] = short = np.where(falls, length, self.short[which])
        self.long[which] = long = np.where(falls, self.long[which], length)
        stride = 2 ** (1 + trials / 2)  # The factor grows, as the first guess may be wrong by many powers of ten.
        between = np.where(long > 8 * short, np.sqrt(short * long), (short + long) / 2)
        length = np.where(long == np.inf, length * stride, np.where(short == 0, length / stride, between))
        self.length[which] = np.where(trials == MOST_TRIALS, short, length)
        if not (ended := taken | spent).any():
            return
        moved = which[taken]
        self._update_inverse(moved, step[taken], (new - old)[taken])
        gained = taken & (value < self.value[which])
        self.stalls[which[ended]] = np.where(gained, 0, self.stalls[which] + 1 + 2 * spent)[ended]
        self.x[moved], self.value[moved], self.gradient[moved] = trial[taken], value[taken], gradient[taken]
        self._start_search(which[ended], spent[ended])

    def _update_inverse(self, which: Indices, step: Matrix, change: Matrix) -> None:
        curvature = (step * change).sum(axis=1)
        which, step, change, curvature = (part[curvature > 0] for part in (which, step, change, curvature))
        inverse = self.inverse[which]
        image = np.einsum("kij,kj->ki", inverse, change)
        stretch = (image * change).sum(axis=1) / curvature
        rescale = np.where(self.fresh[which], 1 / stretch, 1.0)
        scaled = step / curvature[:, None]
        partner = step * (1 + stretch * rescale)[:, None] / 2 - image * rescale[:, None]
        update = scaled[:, :, None] * partner[:, None, :]
        self.inverse[which] = inverse * rescale[:, None, None] + update + update.transpose(0, 2, 1)
        self.fresh[which] = False

    def _start_search(self, which: Indices, forget: Mask) -> None:
        """Start a line search, from steepest descent in each variable's own units where memory fails."""
        x, gradient = self.x[which], self.gradient[which]
        at_lower, at_upper = x <= self.lower[which], x >= self.upper[which]
        free = np.isfinite(gradient) & ~(at_lower & (gradient >= 0)) & ~(at_upper & (gradient <= 0))
        gradient = np.where(free, gradient, 0)
        direction = -np.einsum("kij,kj->ki", self.inverse[which], gradient)
        direction[~free | (at_lower & (direction < 0)) | (at_upper & (direction > 0))] = 0
        slope = (direction * gradient).sum(axis=1)
        if (forget := forget | ~((slope < 0) & (slope > -np.inf))).any():
            sizes, slopes = np.abs(x[forget]), gradient[forget]
            # Units from the variables' sizes suit some functions and equal units others, so restarts take turns.
            sizes = np.where((sizes > 0) & (self.stalls[which[forget], None] == 0), sizes, 1.0)
            diagonal = sizes * (0.1 * sizes / np.abs(sizes * slopes).max(axis=1, keepdims=True))
            self.inverse[which[forget]] = diagonal[:, :, None] * np.eye(x.shape[1])
            direction[forget], self.fresh[which[forget]] = -diagonal * slopes, True
        self.stalls[which[~np.isfinite(direction).all(axis=1)]] = MOST_STALLS
        self.direction[which], self.free[which] = direction, free
        self.length[which], self.short[which], self.long[which], self.trials[which] = 1.0, 0.0, np.inf, 0
