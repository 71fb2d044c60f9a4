"""Which strengths to try when the caller names none."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Vector
from ..regulariser import Regulariser

LENGTH = 100
DEPTH, WIDE_DEPTH, RIDGE_DEPTH = 1e-3, 1e-2, 1e-6  # The list's last strength, as a share of its first.
DEEPEST = 1e-10  # The share beyond which it is never extended.
EXTENSION = 0.1  # Each extension goes down to this share of the last strength.
L2_SHRUNK = 0.01  # At its top strength, the L2 part lets the model's value move by this share of its scale.
L2_RELEASED = 1e-2  # At this share of its top strength, the L2 part lets the model's value move freely.
APPROACH_RATIO = 0.7  # Warm starts this close change few coefficients from zero.


@dataclass(frozen=True)
class NullFit:
    """The fit with every penalised coefficient at rest, and the mean loss's `gradient` there.

    `sizes` are the columns' typical sizes, and `scale` is a large change in the model's value.
    """

    regulariser: Regulariser
    coefficients: Vector
    gradient: Vector
    sizes: Vector
    scale: float

    @cached_property
    def _slopes(self) -> Vector:
        """How steeply the loss falls along each penalised coefficient, in a direction that its bounds allow."""
        acting = self.regulariser.penalised & self.regulariser.movable
        allowed = np.abs(self.regulariser.scaled(0.0).violations(self.gradient, self.coefficients)) * acting
        return allowed if allowed.any() else np.abs(self.gradient) * acting

    @cached_property
    def l1_top(self) -> float:
        """The least strength that keeps every coefficient at rest, or 0 if none does or all do."""
        l1 = self.regulariser.l1
        return float((self._slopes[l1 > 0] / l1[l1 > 0]).max(initial=0.0))

    @cached_property
    def l2_tops(self) -> tuple[float, float]:
        """The L2 part's top strength, or 0 if there is none.

        The second is the same were all columns as small as the smallest: they differ unless standardised.
        """
        acting = (self.regulariser.l2 > 0) & self.regulariser.movable & (self.sizes > 0)
        if not (acting.any() and self.scale):
            return 0.0, 0.0
        slopes, sizes = self._slopes[acting] / self.sizes[acting], self.sizes[acting] ** 2 / self.regulariser.l2[acting]
        unit = 2 * L2_SHRUNK * self.scale
        return float(slopes @ sizes / unit), float(slopes.sum() * sizes.min() / unit)

    @property
    def top(self) -> float:
        return self.l1_top or self.l2_tops[0] or 1.0

    @property
    def deepest(self) -> float:
        """Where the penalty is lost in the rounding of the cost."""
        return DEEPEST * min(self.top, self.l2_tops[1] or math.inf)

    def grid(self, wide: bool) -> Vector:
        if self.l1_top:
            return np.geomspace(self.top, self.top * (WIDE_DEPTH if wide else DEPTH), LENGTH)
        return np.geomspace(self.top, RIDGE_DEPTH * (self.l2_tops[1] or self.top), LENGTH)

    def below(self, strengths: Vector) -> Vector:
        """The next tenfold fall, in steps like those so far."""
        ratio = strengths[-1] / strengths[-2]
        steps = math.ceil(round(math.log(EXTENSION) / math.log(ratio), 6))  # It is often whole, but for rounding.
        return np.asarray(strengths[-1] * ratio ** np.arange(1, steps + 1))

    def is_held_by_l2(self, strength: float) -> bool:
        """Whether the L2 part still shrinks every term to almost 0, as in an elastic net on a large response."""
        return 0 < L2_RELEASED * self.l2_tops[1] < strength

    def approach(self, strength: float) -> Vector:
        """Warm starts on the way down to `strength`, which keep the set of nonzero coefficients small."""
        if self.l1_top <= strength:
            return np.array([strength])
        steps = math.log(max(strength / self.l1_top, DEEPEST)) / math.log(APPROACH_RATIO)
        return np.append(self.l1_top * APPROACH_RATIO ** np.arange(1, math.ceil(steps)), strength)
