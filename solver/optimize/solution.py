"""What every method gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..base.arrays import Indices, Mask, Matrix, Vector
from ..base.errors import Notice
from ..data.totals import Totals
from ..losses.loss import Loss

ESTIMABLE = 1e-6  # The share by which a row may miss a dependency, and still be taken to follow it.


@dataclass(frozen=True)
class Redundancy:
    """In working coordinates, column `columns[k]` equals the other columns times `combinations[:, k]`.

    The other columns are those not in `columns`, in order. `scales` are the columns' typical sizes.
    """

    columns: Indices
    combinations: Matrix
    scales: Vector

    def is_broken_by(self, x: Any) -> Mask:
        """For each row of a design, dense or sparse, whether each redundant column is other than that combination."""
        redundant, others = x[:, self.columns], x[:, np.delete(np.arange(x.shape[1]), self.columns)]
        sizes = abs(redundant) + abs(others) @ np.abs(self.combinations) + self.scales
        return np.asarray(np.abs(redundant - others @ self.combinations) > ESTIMABLE * sizes)


@dataclass(frozen=True)
class Tuning:
    """A penalty's λ. Where there was a choice, `lambdas` were tried, and `path` has the coefficients at each."""

    lambda_: float
    lambdas: Vector | None = None
    path: Matrix | None = None
    cv_errors: Vector | None = None
    cv_std_errors: Vector | None = None
    folds: int | None = None


@dataclass(frozen=True)
class Solution:
    """A checked optimum, in working coordinates. `objective` is the cost C.

    - `loss` has any parameter that was estimated, such as Huber's delta, filled in.
    - `root` (one row per coefficient), where a method has it, satisfies root·rootᵀ = (JᵀWJ)⁻¹ over the
      free coefficients, with J the Jacobian and W each row's weight, times its curvature if the loss
      `is_canonical`. It has a column per free coefficient, and rows of zeros for the others.
    - `rank` is the number of degrees of freedom used, which a penalty makes fractional.
    - `unestimated` coefficients are 0 here and reported as null. `fixed` ones, such as those at a bound,
      are reported without standard errors.
    - `low` holds the coefficients' digits beyond a double. `needs_low` says that prediction needs them.
    - `totals` spares the metrics a pass, if the method gathered them on its last one. Likewise `spreads`, the
      columns' standard deviations, spare the search for missing codes.
    - `facts` go into the result's `solver`. An estimator may keep more in a subclass.
    """

    on_codes: ClassVar[bool] = False  # Whether some categories stayed integer codes, with no column for each level.

    coefficients: Vector
    loss: Loss
    method: str
    iterations: int
    objective: float
    optimality: float
    rank: float
    root: Matrix | None = None
    unestimated: Sequence[int] = ()
    fixed: Sequence[int] = ()
    redundancy: Redundancy | None = None
    low: Vector | None = None
    needs_low: bool = False
    totals: Totals | None = None
    spreads: Vector | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    tuning: Tuning | None = None
    warnings: Sequence[Notice] = ()

    @property
    def proven(self) -> bool:
        """False where the cost may have a lower minimum elsewhere."""
        return self.facts.get("optimum") != "best_found"
