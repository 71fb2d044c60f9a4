"""The tolerances that several methods have in common. Each of the others is named in the module that uses it."""

from ..base.arrays import EPSILON

NUDGE = 1e-9  # A relative move that is well clear of rounding, and too short to cross anything but an edge at hand.
SUM_ROUNDING = 8 * EPSILON  # The share of its terms' sizes by which a sum over rows may be wrong.
FIT_ROUNDING = 64 * EPSILON  # Likewise for a residual, which has the coefficients' rounding too.
