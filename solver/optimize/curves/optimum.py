"""Where a descent ended, and what can be said about that place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy import linalg

from ...base.arrays import Mask, Matrix
from ...base.errors import NotConverged, Notice, RegressdError, listing
from ...losses.loss import Loss
from ...losses.squared import Squared
from ..newton.newton import Descent
from ..nonlinear.levenberg_marquardt import Linearised
from ..nonlinear.triangles import triangles_of

CONVERGED = 1e-6  # The optimality that counts as converged.
CLEARLY = 1e-4  # The share of a cost by which another must be lower to overrule a start.
SIGNIFICANT_F = 10  # An F statistic that noise alone hardly reaches.
ALIASED = 1e-6  # The least share of a redundant parameter's effect that names another as its partner.


@dataclass(frozen=True, kw_only=True)
class CurveDescent(Descent):
    """Here `cost` and its `noise` are means over `count` rows. `triangle` is R of the weighted Jacobian and a target.

    Parameters that are `idle` no longer move the curve, and those `at_edge` are held by the end of its domain.
    `caveats` say why there are no standard errors, and `obstacle` why the descent did not converge, if it did not.
    """

    count: int
    triangle: Matrix
    idle: Mask
    at_edge: Mask
    loss: Loss = field(default_factory=Squared)
    caveats: Sequence[Notice] = ()
    obstacle: type[RegressdError] = NotConverged

    @property
    def is_isolated(self) -> bool:
        """Whether the data pins down every parameter here."""
        return bool(self.triangle.diagonal()[:-1].all() and not self.idle.any())

    def is_clearly_below(self, other: "CurveDescent") -> bool:
        return self.cost + min(CLEARLY, 1 / self.count) * abs(self.cost) + self.noise + other.noise < other.cost


@np.errstate(all="ignore")
def idle_parameters(found: Linearised) -> Mask:
    """The parameters that could double without moving the curve by a noticeable share of the residuals."""
    effects = np.hypot.reduce(found.triangles[0, :, :-1], axis=0) * np.abs(found.points[0])
    return np.asarray(effects <= CONVERGED * np.sqrt(found.squares[0]) + 10 * found.noise[0])


def identified(end: CurveDescent, free: Mask) -> tuple[Matrix, Mask, Mask]:
    """The root of the inverse of JᵀWJ, the parameters that can offset each other, and those that do nothing."""
    moving = free & ~end.idle & end.triangle[:, :-1].any(axis=0)
    columns = np.array([end.triangle.T], order="C")
    columns[0, :-1][~moving] = 0.0
    triangle = triangles_of(columns)[0, :-1, :-1]
    kept = triangle.diagonal() > 0
    # A row of the identity stands in for each row of zeros, and leaves the inverse of the rest as it is.
    root = linalg.lapack.dtrtri(triangle + np.diag(~kept))[0][:, kept]
    if (aliased := moving & ~kept).any():
        lengths = np.hypot.reduce(triangle, axis=0)
        shares = lengths[:, None] * (root @ (triangle[kept][:, aliased] / lengths[aliased]))
        aliased |= (np.abs(shares) > ALIASED).any(axis=1)
    return root, aliased, free & ~moving


def identification_notices(names: Sequence[str], aliased: Mask, inert: Mask) -> list[Notice]:
    notices = []
    if aliased.any():
        detail = (
            f"The data cannot tell apart {listing(sorted(compress(names, aliased)))}: other values of them "
            "draw the same curve, so they have no standard errors. Remove one, or fix it with equal bounds."
        )
        notices.append(Notice("redundant_terms", detail))
    if inert.any():
        detail = (
            f"Near the fit, the curve does not change with {listing(compress(names, inert))} at any row. "
            "Other values fit as well as the estimate, which has no standard error."
        )
        notices.append(Notice("undetermined_parameters", detail))
    return notices
