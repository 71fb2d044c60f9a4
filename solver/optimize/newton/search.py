"""Which descents a cost needs: one or many, from where, and on a sample first if the data is tall."""

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.run import report_progress
from ...data.block import Block
from ...data.sampling import thinned
from ...losses.loss import Loss
from .loss_objective import LossObjective
from .multi_start import best_of_many, descend_anyhow
from .newton import MOST_STEPS, SHORT_STEP, Descent, newton
from .pilot import SAMPLED_ROWS, fit_on_sample
from .robust_scale import at_own_scale, reweighted_start
from .starts import past_corners, plain_starts

PILOT_TOLERANCE, PILOT_STEPS = 0.05, 30  # A sample's minimum is no nearer than this to that of all rows.


def search(objective: LossObjective, pilot: Block, start: Vector | None, seed: int) -> tuple[Descent, Loss, bool]:
    """The best descent, its loss with any scale filled in, and whether that scale came to zero."""
    loss, shape = objective.loss, objective.shape
    if not objective.rows.width:
        return _convex(objective, np.zeros(0), SHORT_STEP)
    if shape.rough or not shape.convex:
        return best_of_many(objective, seed) if start is None else descend_anyhow(objective, start, seed), loss, False
    if start is None or not (loss.needs_scale or np.isfinite(objective.first_local(start).cost)):
        start = _first_guess(objective, pilot)
        report_progress("minimising", 0.2)
    return _convex(objective, start, SHORT_STEP)


def _convex(
    objective: LossObjective, start: Vector, tolerance: float, most: int = MOST_STEPS
) -> tuple[Descent, Loss, bool]:
    def descend(objective: LossObjective, start: Vector, tolerance: float, hessian: Matrix | None = None) -> Descent:
        return newton(objective, past_corners(objective, start) if len(start) else start, tolerance, most, hessian)

    if objective.loss.needs_scale:
        return at_own_scale(objective, start, descend, tolerance)
    return descend(objective, start, tolerance), objective.loss, False


def _first_guess(objective: LossObjective, pilot: Block) -> Vector:
    if len(pilot) < objective.rows.count:
        return np.asarray(fit_on_sample(objective, pilot, _rough_fit)[0])
    if objective.loss.needs_scale and objective.regulariser.smooth and not objective.regulariser.has_penalty:
        return reweighted_start(objective, pilot)
    return np.asarray(plain_starts(objective, pilot)[0])


def _rough_fit(part: LossObjective) -> Matrix:
    block = part.block  # Under unequal weights, thinning it could lose the rows that matter.
    few = thinned(block, max(SAMPLED_ROWS, 30 * part.rows.width)) if block.w is None else block
    starts = plain_starts(part, few)
    start, (expected, actual) = starts[0], (part.costs_on(rows, starts[:1])[0] for rows in (few, block))
    if not actual - expected <= abs(expected):  # The few rows misled, so all of them choose.
        start = starts[np.argmin(part.costs_on(block, starts))]
    found = _convex(part, start, PILOT_TOLERANCE, PILOT_STEPS)[0]
    return np.array([found.point if found.converged else start])
