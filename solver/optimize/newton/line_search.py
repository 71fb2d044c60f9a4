"""How much of a proposed step to take (Nocedal and Wright, 2006, "Numerical Optimization", section 3.5)."""

import math
from typing import NamedTuple

from ...base.arrays import TINY, Vector
from ...base.run import checkpoint
from .local_model import Local
from .objective import Objective
from .steps import NewtonStep

ENOUGH = 1e-4  # Of the promised decrease: Armijo's condition.
LEAST_SHARE = 1e-40  # Ends the search where a step from a wild start is so long that no share is rounding.
MOST_SHARE = 1e6  # Ends the doubling of a step along which the cost falls for ever.
LEVELLED = 1e-6  # Where the slopes have shrunk to this share, the cost is too flat to guide the next step.


class Trial(NamedTuple):
    """The `point` at a `share` of the step, its model, and the `change` in cost on the way there."""

    point: Vector
    local: Local
    share: float
    change: float


def line_search(objective: Objective, here: Local, point: Vector, step: NewtonStep, rounding: float) -> Trial | None:
    """Back off until the cost falls enough, or press on while it falls faster than the model said.

    None if no move longer than `rounding` lowers the cost.
    """
    trial = _tried(objective, here, point, step, 1.0)
    while not trial.change <= -ENOUGH * trial.share * step.decrease:
        share = _shortened(trial, step)
        if share * step.length <= rounding or share < LEAST_SHARE:
            return None
        trial = _tried(objective, here, point, step, share)
    extending = trial.share == 1 and trial.change < -1.2 * step.decrease - 100 * here.noise
    while extending and trial.share < MOST_SHARE and trial.local.finite:
        further = _tried(objective, here, point, step, 2 * trial.share)
        extending = (
            further.change < trial.change - 100 * here.noise and further.local.slope_size > LEVELLED * here.slope_size
        )
        trial = further if extending else trial
    return trial


def _tried(objective: Objective, here: Local, point: Vector, step: NewtonStep, share: float) -> Trial:
    checkpoint()
    limits = objective.regulariser
    at = step.target if share == 1 else limits.clipped(point + share * (step.target - point))
    there, penalty = objective.local(at), limits.change(point, at)
    change = there.cost - here.cost + penalty
    if abs(change) <= here.noise and here.hinges is None and there.finite:
        # The change is lost in the costs' rounding, so it is taken from the slopes (Hager and Zhang, 2005).
        change = float((here.gradient + there.gradient) @ (at - point)) / 2 + penalty
    elif abs(change) <= here.noise:
        change -= here.noise
    return Trial(at, there, share, change if there.finite or there.cost == -math.inf else math.inf)


def _shortened(trial: Trial, step: NewtonStep) -> float:
    """The share at the minimum of a parabola through the trial, kept to a half or less of the trial's own."""
    promised = 2 * trial.share * max(step.decrease, TINY)
    shrink = promised / (2 * (trial.change + promised)) if trial.change + promised > 0 else 0.5
    return trial.share * min(max(shrink, 0.1 if trial.share > 0.01 else 0.01), 0.5)
