"""The checked maximum of a joint likelihood, in coordinates that keep the design's digits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import Indices, Matrix, Vector
from ...base.errors import NotConverged, RegressdError
from ...base.run import require_memory
from ...base.threads import CORES
from ...data.narrowing import on_columns
from ...data.rows import Rows
from ...data.sampling import sample_of
from ...linalg.triangles import cholesky_pair
from ...losses.loss import Loss
from ..coordinates import coordinates_of
from ..factorisation import Factor
from ..newton.local_model import in_few_blocks
from ..newton.newton import Descent, newton
from ..newton.separation import no_minimum
from ..regulariser import Regulariser
from .likelihood import CoefficientLayout, JointLikelihood, JointObjective

PILOT_SHARE, PILOT_ROWS_PER_COEFFICIENT, FEWEST_PILOT_ROWS = 1 / 16, 50, 2_000
PILOT_TOLERANCE, PILOT_STEPS = 0.02, 8
MOST_PILOT_NUMBERS = 4_000_000
BORROWED_TOLERANCE = 5e-4  # From this near, one step with the true Hessian is enough.
OUTWARD_STEPS = 12
SAME_COST = 1e-9  # Two descents whose costs agree to this share have found one maximum.


@dataclass(frozen=True)
class JointModel:
    """A kind of likelihood, which can be put `on` any rows. `terms` name the columns, and `names` the coefficients."""

    on: Callable[[Rows], JointLikelihood]
    arrangement: CoefficientLayout
    loss: Loss
    terms: Sequence[str]
    names: Sequence[str]


class Maximum(NamedTuple):
    """The coefficients are `basis` times the descent's point. Those of columns that are not `moving` are 0."""

    objective: JointObjective
    descent: Descent
    basis: Matrix
    moving: Indices
    factor: Factor | None

    @property
    def coefficients(self) -> Vector:
        return self.basis @ self.descent.point

    def root_of(self, information: Matrix) -> Matrix | None:
        """A root of the coefficients' covariance, from the information at the point."""
        return None if (pair := cholesky_pair(information)) is None else _times(self.basis, pair[1])


def _times(change: Matrix, columns: Matrix) -> Matrix:
    """A `change` of coordinates mostly just picks some, which needs no product."""
    rows, places = np.nonzero(change)
    if len(np.unique(rows)) < len(rows):
        return change @ columns
    result = np.zeros((len(change), columns.shape[1]))
    result[rows] = change[rows, places, None] * columns[places]
    return result


@np.errstate(all="ignore")
def maximise(model: JointModel, rows: Rows, without: Sequence[int] = (), start: Vector | None = None) -> Maximum:
    """`without` are columns to leave out. `start` is used if the design needs no change of coordinates."""
    count, arrangement = len(model.names), model.arrangement
    require_memory((8 + 3 * CORES) * count**2, f"Newton's method on {count:,} coefficients")
    left_out = np.isin(np.arange(rows.width), without)
    frame = coordinates_of(rows, model.loss, Regulariser.none(rows.width).pinned(left_out))
    columns, change = arrangement.columns(len(frame.moving)), np.zeros((rows.width, len(frame.moving)))
    change[frame.moving] = frame.regulariser.coefficients(np.eye(len(frame.moving))).T
    likelihood, scales = model.on(in_few_blocks(frame.rows)), frame.scales[columns]
    objective = JointObjective(likelihood, Regulariser.none(len(columns)), scales, True, True)
    is_warm = start is not None and frame.regulariser.basis is None and len(columns) == count
    point = None if is_warm else _pilot(model, frame.rows, objective)
    if point is None and len(columns) and (idle := likelihood.uninformed()):
        return maximise(model, rows, [*without, *frame.moving[columns[idle]].tolist()])
    point = start if is_warm else point
    descent = newton(objective, likelihood.start() if point is None else point)
    if point is None and likelihood.rough is not likelihood:
        descent = _better(descent, _from_outside(objective))
    basis = arrangement.mapped(partial(_times, change), np.eye(len(columns)))
    if not descent.converged or descent.recession is not None:
        raise failure(model, rows, frame.moving, Regulariser.none(len(columns)), basis @ descent.point)
    return Maximum(objective, descent, basis, frame.moving, frame.factor)


def _from_outside(objective: JointObjective) -> Descent:
    """A row of high leverage can give Firth's penalty a lesser maximum near the start, which this descent avoids."""
    rough = replace(objective, likelihood=objective.likelihood.rough, may_separate=False)
    point = newton(rough, rough.likelihood.start(), PILOT_TOLERANCE, OUTWARD_STEPS).point
    return newton(objective, min((point / 2**k for k in range(2 * OUTWARD_STEPS)), key=objective.cost))


def _better(first: Descent, second: Descent) -> Descent:
    is_lower = second.cost < first.cost - SAME_COST * (1 + abs(first.cost))
    return second if second.converged and (is_lower or not first.converged) else first


def _pilot(model: JointModel, rows: Rows, objective: JointObjective) -> Vector | None:
    """On tall data, a point near the maximum, if a sample determines every coefficient.

    The sample's fit is the start, and its Hessian serves the first steps on all the rows, which then cost little.
    """
    count = len(objective.scales)
    size = max(int(PILOT_SHARE * rows.count), PILOT_ROWS_PER_COEFFICIENT * count, FEWEST_PILOT_ROWS)
    if not count or 4 * size > rows.count:
        return None
    sample = Rows.of(sample_of(rows, min(size, MOST_PILOT_NUMBERS // rows.width)), rows.intercept)
    rough = JointObjective(model.on(sample).rough, objective.regulariser, objective.scales)
    found = newton(rough, rough.likelihood.start(), PILOT_TOLERANCE, PILOT_STEPS)
    if not found.converged or found.hessian is None:
        return None
    # Each direction must have about the information of one row or more.
    if lapack.dpotrf(found.hessian / np.outer(objective.scales, objective.scales) - np.eye(count))[1]:
        return None
    borrowing = replace(
        rough, likelihood=objective.likelihood.rough, hessian=found.hessian * (rows.count / sample.count)
    )
    found = newton(borrowing, found.point, BORROWED_TOLERANCE, PILOT_STEPS)
    return found.point if math.isfinite(found.cost) else None


def failure(model: JointModel, rows: Rows, moving: Indices, regulariser: Regulariser, last: Vector) -> RegressdError:
    """Why a descent on the `moving` columns ended at the coefficients `last` without a minimum."""
    rows, columns = on_columns(rows, moving), model.arrangement.columns(len(moving))
    scales = rows.scales()
    objective = JointObjective(model.on(rows), regulariser, scales[columns], may_separate=True)
    if objective.shape.saturating and (direction := objective.recession_direction(last)) is not None:
        sizes = np.zeros(len(moving))
        np.maximum.at(sizes, columns, np.abs(direction))

        def recedes(among: list[int]) -> bool:
            return objective.recession_direction(last, np.flatnonzero(np.isin(columns, among))) is not None

        return no_minimum(model.loss, sizes * scales, recedes, [model.terms[j] for j in moving], rows.intercept)
    return NotConverged(
        f"The search stopped short of the {model.loss.kind} likelihood's maximum. Remove near copies among the terms, "
        "correct any value far from the others, or add a ridge penalty.",
        last_iterate=dict(zip(model.names, last.tolist(), strict=True)) if len(last) == len(model.names) else {},
    )
