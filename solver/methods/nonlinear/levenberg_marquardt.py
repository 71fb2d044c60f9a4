"""Nonlinear least squares from many starts at once.

Moré (1978), "The Levenberg-Marquardt algorithm: implementation and theory", for the scaling. Parameters
that enter linearly go undamped, which gives the step of Kaufman (1975), "A variable projection method
for solving separable nonlinear least squares problems".
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solver.arrays import EPSILON, Indices, Mask, Matrix, Vector
from solver.methods.nonlinear.triangles import step_from
from solver.run import checkpoint

MOST_REFUSALS = 12
LEAST_DAMPING = 1e-24


@dataclass
class Linearised:
    """Points, each with the triangle of its weighted Jacobian and residuals.

    `squares` is infinite where either is undefined. `noise` is the length of the residuals' rounding error.
    """

    points: Matrix
    triangles: Matrix
    squares: Vector
    noise: Vector

    def take(self, chosen: Indices | Mask) -> "Linearised":
        return Linearised(self.points[chosen], self.triangles[chosen], self.squares[chosen], self.noise[chosen])

    def put(self, chosen: Indices | Mask, other: "Linearised") -> None:
        self.points[chosen], self.triangles[chosen] = other.points, other.triangles
        self.squares[chosen], self.noise[chosen] = other.squares, other.noise

    @np.errstate(all="ignore")
    def rounding(self) -> Vector:
        """A bound on the error in `squares`."""
        return np.asarray(4 * (self.noise * (np.sqrt(self.squares) + self.noise) + EPSILON * self.squares))

    def optimality(self, lower: Matrix, upper: Matrix) -> Vector:
        """The share of the residuals that a full Gauss-Newton step would remove, where rounding does not hide it."""
        gains = step_from(self.triangles, self.points, lower, upper)[1]
        with np.errstate(all="ignore"):
            share = np.sqrt(np.abs(gains)) / (np.sqrt(self.squares) + 1e9 * self.noise + 1e-300)
        return np.where(np.isfinite(self.squares) & np.isfinite(share), share, np.inf)


@np.errstate(all="ignore")
def levenberg_marquardt(
    linearise: Callable[[Matrix, Vector], Linearised],
    starts: Matrix,
    damped: Mask,
    bounds: tuple[Matrix, Matrix],
    tolerance: float,
    most_steps: int,
    first_damping: float = 1e-2,
) -> tuple[Linearised, int]:
    """Where each start ends, and the number of steps.

    `linearise` is told the sums of squares to beat, and may improve the undamped parameters. Bounds are
    one row for all starts, or a row for each.
    """
    lower, upper = (np.broadcast_to(bound, starts.shape) for bound in bounds)
    here = linearise(starts, np.full(len(starts), np.inf))
    distance, scales = here.optimality(lower, upper), np.zeros(starts.shape)
    damping, refusals = np.full(len(starts), first_damping), np.zeros(len(starts))
    for steps in range(most_steps):
        checkpoint()
        going = np.flatnonzero((distance > tolerance) & (here.squares < np.inf) & (refusals < MOST_REFUSALS))
        if not len(going):
            return here, steps
        old, low, high = here.take(going), lower[going], upper[going]
        # A scale fades slowly, so that a parameter does not run off as soon as the curve stops depending on it.
        scales[going] = np.maximum(0.7 * scales[going], _own_lengths(old.triangles, damped))
        weights = np.sqrt(damping[going])[:, None] * scales[going]
        trials, promised = step_from(old.triangles, old.points, low, high, weights)
        new = linearise(trials, old.squares)
        new_distance = new.optimality(low, high)
        # Close to the optimum the cost changes by less than its rounding, but the gradient still tells.
        blur = old.rounding()
        fall, blurred = old.squares - new.squares, promised < blur
        # A step that only the damping made too short to judge goes ahead, so that the damping eases.
        timid = blurred & (refusals[going] == 0) & (damping[going] > LEAST_DAMPING)
        if timid.any():
            timid &= promised < step_from(old.triangles, old.points, low, high)[1] / 10
        better = np.where(blurred, (fall > -blur) & (timid | (new_distance < distance[going])), fall > 0)
        quality = np.where(blurred, 1.0, fall / promised)
        headway = better & (~blurred | timid | (new_distance < 0.95 * distance[going]))
        refusals[going] = np.where(headway, 0, refusals[going] + 1 + 2 * (blurred & ~better))
        eased = np.where(quality > 0.9, 0.1, np.maximum(1 / 3, 1 - (2 * quality - 1) ** 3))
        raised = np.maximum(damping[going], LEAST_DAMPING) * 2 ** (1 + refusals[going])
        damping[going] = np.where(better, damping[going] * eased, raised)
        here.put(going[better], new.take(better))
        distance[going[better]] = new_distance[better]
    return here, most_steps


def _own_lengths(triangles: Matrix, damped: Mask) -> Matrix:
    """The length of each damped column, less what the undamped ones, which come first, explain."""
    return np.asarray(np.hypot.reduce(triangles[:, np.count_nonzero(~damped) :, :-1], axis=1) * damped)
