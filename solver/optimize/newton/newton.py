"""Newton's method for any cost that has a local model, with a line search and damping.

A penalty, bounds and kinks stay in the model as they are, which makes it the proximal Newton method
of Lee, Sun and Saunders (2014). A piecewise-linear cost is its own model, and takes one step.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ...base.arrays import EPSILON, Matrix, Vector
from ...base.run import checkpoint
from ..tolerances import SUM_ROUNDING
from .line_search import Trial, line_search
from .objective import Objective
from .separation import falls_along
from .steps import NewtonStep, propose

MOST_STEPS, MOST_STALLS = 300, 5
SHORT_STEP = 1e-8  # In units. It is still taken, and leaves an error of about its square.
NO_GAIN = 1e-13  # A promised share of the gain that no line search could confirm.
LEVELLED = 1e-9  # Steps that gain this share of the first one's, yet do not shrink, suggest that there is no minimum.
FLAT = 1e-8  # A curvature this far below the usual one may be that of a cost which is levelling off.
HUGE_STEP = 1e6  # In units.
MOST_DAMPING = 1e6  # What one shortened step may add, as a multiple of its own curvature.


@dataclass(frozen=True)
class Descent:
    """Where a descent ended. `cost` is n·C. Without a minimum, it falls for ever along `recession`.

    `optimality` is the root of the gain that the model still promises, beside the gain of a unit's move.
    `held` has the bounds that coefficients landed on, and `noise` is the rounding in `cost`.
    """

    point: Vector
    cost: float
    iterations: int
    optimality: float
    converged: bool
    recession: Vector | None = None
    hessian: Matrix | None = None
    held: Vector | None = None
    noise: float = 0.0


def newton(
    objective: Objective,
    start: Vector,
    tolerance: float = SHORT_STEP,
    most: int = MOST_STEPS,
    hessian: Matrix | None = None,
) -> Descent:
    """At most `most` steps. The first uses `hessian`, if that of a nearby fit is given."""
    if not len(start):
        return Descent(start, objective.cost(start), 0, 0.0, True, hessian=np.zeros((0, 0)))
    state = _NewtonState(objective, start, tolerance, hessian)
    for _ in range(most):
        checkpoint()
        if (end := state.advance()) is not None:
            return end
    return state.ending(converged=False)


class _NewtonState:
    """A descent under way, at `point`, where the cost has the model `here`.

    Lengths are typical changes in eta. `unit` is one that matters, and `rounding` one that means nothing.
    `gain` is what a move of one unit could take off the cost, and `previous` is the last step's length.
    """

    def __init__(self, objective: Objective, start: Vector, tolerance: float, hessian: Matrix | None) -> None:
        self.objective, self.start, self.tolerance = objective, start, tolerance
        self.point, self.here, self.borrowed_hessian = start, objective.local(start, hessian), hessian is not None
        self.unit, self.rounding, self.gain, self.first_gain = 1.0, 0.0, 0.0, 0.0
        self.damping, self.previous, self.optimality = 0.0, math.inf, math.inf
        self.iterations = self.stalls = 0
        self.may_separate, self.went_as_modelled = objective.shape.saturating, False

    def advance(self) -> Descent | None:
        """Take one step, or say how the descent has ended."""
        here = self.here
        if not here.finite:
            return self.ending(False, self.point - self.start if here.cost == -math.inf else None)
        self._update_scales()
        if (step := self._proposal()) is None:
            return self.ending(False)
        if (optimality := self._optimality_if_last(step)) is not None:
            self.optimality = optimality
            return self.ending(True, last=step)
        not_shrinking = step.length > self.previous / 2
        if (direction := self._recession_direction(step, not_shrinking)) is not None:
            return self.ending(False, direction)
        self.stalls = self.stalls + 1 if not_shrinking and step.decrease <= here.noise else 0
        if self.stalls > MOST_STALLS or (not_shrinking and self.optimality <= math.sqrt(EPSILON)):
            return self.ending(True)
        if (trial := line_search(self.objective, here, self.point, step, self.rounding)) is None:
            return self.ending(step.decrease <= 10 * here.noise + NO_GAIN * self.gain)
        self.point, self.here, self.previous = trial.point, trial.local, step.length
        # The rate of convergence can be estimated only after a full, undamped step that gained what it promised.
        is_plain = trial.share == 1 and not step.damping and step.length < self.unit
        self.went_as_modelled = is_plain and abs(trial.change + step.decrease) < step.decrease / 5
        self.damping = _next_damping(self.damping, step, trial)
        return None

    def _update_scales(self) -> None:
        objective, point = self.objective, self.point
        self.unit = objective.unit(point)
        self.rounding = 2 * SUM_ROUNDING * (self.here.reach + float(objective.scales @ np.abs(point)))
        self.gain = self.here.slope_size * self.unit + float(objective.regulariser.cost(point))
        self.first_gain = self.first_gain or self.gain

    def _proposal(self) -> NewtonStep | None:
        step = propose(self.objective, self.here, self.point, self.unit, self.damping)
        if step and self.damping and (step.length <= self.tolerance * self.unit or step.decrease <= self.here.noise):
            step = propose(self.objective, self.here, self.point, self.unit, 0.0)  # Damping may be what shortened it.
        if step is not None:
            self.iterations += step.iterations
            is_felt = self.gain and step.length > self.rounding
            self.optimality = math.sqrt(max(step.decrease, 0.0) / self.gain) if is_felt else 0.0
        return step

    def _optimality_if_last(self, step: NewtonStep) -> float | None:
        """None unless `step` ends at the minimum."""
        shape, short = self.objective.shape, self.tolerance * self.unit
        if step.length <= self.rounding or (step.length <= short and self.optimality <= 10 * self.tolerance):
            return self.optimality
        if shape.straight and shape.convex and not step.damping and self._lands_exactly(step):
            return 0.0
        rate = step.length / self.previous if self.went_as_modelled and not step.damping else math.inf
        # With exact Hessians convergence is of order 2, of which the forecast assumes only 1.5.
        if rate < 0.01 and step.length * rate ** (1 if self.borrowed_hessian else 1.5) <= short:
            return self.optimality * rate if self._trusts_rates() else None
        return None

    def _lands_exactly(self, step: NewtonStep) -> bool:
        """Whether a step to the vertex started near enough for its own rounding not to matter."""
        return step.decrease < abs(self.here.cost) / 2 and step.length < 10 * self.objective.unit(step.target)

    def _trusts_rates(self) -> bool:
        """No pass is spent on confirming a rate, unless standard errors need its Hessian."""
        return not self.objective.needs_hessian and self.here.hinges is None

    def _recession_direction(self, step: NewtonStep, not_shrinking: bool) -> Vector | None:
        """A direction in which the cost falls for ever. It is sought once steps are huge, or gain next to nothing."""
        objective, shape, huge = self.objective, self.objective.shape, step.length > HUGE_STEP * self.unit
        if not (huge or (not_shrinking and step.decrease <= LEVELLED * self.first_gain)):
            return None
        if self.may_separate and (direction := objective.recession_direction(self.point)) is not None:
            return direction
        self.may_separate &= not shape.convex  # For a convex cost the answer is the same everywhere.
        if shape.convex and shape.saturating and not huge:
            return None
        directions = step.target - self.point, self.point
        return next((way for way in directions if falls_along(objective, self.point, way, self.here.noise)), None)

    def ending(self, converged: bool, recession: Vector | None = None, last: NewtonStep | None = None) -> Descent:
        """The descent as it stands, or after one `last` step."""
        here = self.here
        if recession is None and self.may_separate and here.finite and self._is_flat():
            recession = self.objective.recession_direction(self.point)
        cost = here.cost + float(self.objective.regulariser.cost(self.point))
        cost -= last.decrease if last and last.decrease > here.noise else 0.0
        point, held = (self.point, None) if last is None else (last.target, last.held)
        steps = max(self.iterations, 1)
        return Descent(point, cost, steps, self.optimality, converged, recession, here.hessian, held, here.noise)

    def _is_flat(self) -> bool:
        """Whether the cost has next to no curvature in some direction that no penalty holds."""
        if not len(free := np.flatnonzero(~self.objective.regulariser.penalised)):
            return False
        scales = self.objective.scales[free]
        hessian = self.here.hessian[free][:, free] / (scales * scales[:, None])
        usual = self.first_gain / self.unit / self.unit + hessian.trace()
        return bool(lapack.dpotrf(hessian - FLAT * usual * np.eye(len(free)))[1])


def _next_damping(damping: float, step: NewtonStep, trial: Trial) -> float:
    """More after a step that had to be shortened, and less after a whole one (Marquardt, 1963)."""
    if trial.share < 1:
        curvature = 2 * max(step.decrease, 0.0) / step.length / step.length  # A float's ** raises on overflow.
        return step.damping + curvature * min(1 / trial.share - 1, MOST_DAMPING) / 2
    return damping / (10 if trial.change > -0.9 * step.decrease else 100)
