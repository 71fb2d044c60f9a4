"""Points on a profile that is close to its parabola, each for a few gradients in place of several refits.

Venzon and Moolgavkar (1988), "A method for computing profile-likelihood-based confidence intervals". Every step uses
the optimum's Hessian, so none factors a matrix.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.run import checkpoint
from .local_model import Local

SHORT_STEP = 1e-4  # In standard errors. It is still taken, and leaves an error below its square.
SLOWEST = 0.5  # A step must be shorter than this share of the last, or the profile is too far from its parabola.


@dataclass(frozen=True)
class Chords:
    """From a value of `contrast`·point to the least deviance with it held there, which `refits` finds in any case.

    The deviance is `scale` times the cost that `local` gives. That is `least` at `point`, where root·rootᵀ is about
    the inverse of its Hessian.
    """

    refits: Callable[[], Callable[[float], float]]
    local: Callable[[Vector], Local]
    point: Vector
    least: float
    root: Matrix
    contrast: Vector
    scale: float

    @cached_property
    def _refitted(self) -> Callable[[float], float]:
        return self.refits()

    def __call__(self, value: float) -> float:
        return self._refitted(value)

    def near(self, value: float) -> float:
        """The same, without refits if the value is within reach."""
        found = self._reached(lambda here, _floor, variance: (value - here) / variance, 1.0)
        return self(value) if found is None else self.scale * found[1]

    def end(self, rise: float, side: float) -> float | None:
        """The value on this `side` at which the deviance has risen so far, if it is within reach."""
        cost = self.least + rise / self.scale
        found = self._reached(lambda _here, floor, variance: side * np.sqrt(2 * (cost - floor) / variance), rise / 4)
        return None if found is None else found[0]

    @np.errstate(all="ignore")
    def _reached(self, pull_for: Callable[[float, float, float], float], unit: float) -> tuple[float, float] | None:
        """A value and its cost. Each step goes to the model's minimum under a pull on the contrast.

        `pull_for` is given the value and the cost at the minimum without one, and how far a pull of 1 moves it.
        A standard error changes the deviance by about `unit`.
        """
        along, point, cost, length = self.contrast @ self.root, self.point, self.least, math.inf
        slopes, variance = np.zeros(len(along)), float(along @ along)
        while variance > 0:
            checkpoint()
            floor = cost - float(slopes @ slopes) / 2
            pull = pull_for(float(self.contrast @ point - along @ slopes), floor, variance)
            point = point + self.root @ (step := pull * along - slopes)
            previous, length = length, math.sqrt(step @ step * self.scale / 2 / unit)
            if not length < SLOWEST * previous:
                return None
            if length < SHORT_STEP:
                return float(self.contrast @ point), float(floor + pull * pull * variance / 2)
            if not (local := self.local(point)).finite:
                return None
            cost, slopes = local.cost, local.gradient @ self.root
        return None
