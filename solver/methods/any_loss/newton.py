"""Newton's method for any cost that has a local model, with a line search and damping.

A penalty, bounds and kinks stay in the model as they are, which makes it the proximal Newton method
of Lee, Sun and Saunders (2014). A piecewise-linear cost is its own model, and takes one step.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from solver.arrays import EPSILON, Matrix, Vector
from solver.methods.any_loss.local_model import Local
from solver.methods.any_loss.objective import Objective
from solver.methods.any_loss.separation import falls_along, separating_direction
from solver.methods.any_loss.steps import Step, propose
from solver.rows import is_small
from solver.run import checkpoint

MOST_STEPS = 300
SHORT_STEP = 1e-8  # In units. It is still taken, and leaves an error of about its square.


@dataclass(frozen=True)
class Descent:
    """Where a descent ended. `cost` is n·C. With `endless`, the cost falls for ever in that direction."""

    point: Vector
    cost: float
    iterations: int
    optimality: float
    converged: bool
    endless: Vector | None = None
    hessian: Matrix | None = None
    held: Vector | None = None


class _Trial(NamedTuple):
    point: Vector
    local: Local
    share: float
    change: float


def newton(
    objective: Objective,
    start: Vector,
    tolerance: float = SHORT_STEP,
    most: int = MOST_STEPS,
    hessian: Matrix | None = None,
) -> Descent:
    """`optimality` is the root of the gain that the model still promises, beside the gain of a unit's move.

    The first step uses `hessian`, if that of a nearby fit is given.
    """
    point, here, unit = start, objective.local(start, hessian), 1.0
    damping, previous, iterations, optimality, first_gain, stalls = 0.0, math.inf, 0, math.inf, 0.0, 0

    may_separate = objective.shape.fading
    # A pass over tall data is dear, so none is spent on confirming a rate that has already been seen,
    # unless the standard errors come from the last Hessian.
    needs_hessian = objective.loss.natural_link and not objective.restraints.has_penalty
    trusts_rate = not (needs_hessian or is_small(objective.rows.count, len(start)) or here.hinges is not None)

    def ending(converged: bool, endless: Vector | None = None, last: Step | None = None) -> Descent:
        if endless is None and may_separate and here.finite and _is_flat(objective, here, first_gain / unit**2):
            endless = separating_direction(objective, point)
        cost = (
            here.cost
            + float(objective.restraints.cost(point))
            - (last.decrease if last and last.decrease > here.noise else 0.0)
        )
        at, held = (point, None) if last is None else (last.target, last.held)
        return Descent(at, cost, max(iterations, 1), optimality, converged, endless, here.hessian, held)

    for _ in range(most):
        checkpoint()
        if not here.finite:
            return ending(False, point - start if here.cost == -math.inf else None)
        unit, rounding = objective.unit(point), 16 * EPSILON * (here.reach + float(objective.scales @ np.abs(point)))
        gain = here.pull * unit + float(objective.restraints.cost(point))
        first_gain = first_gain or gain
        step = propose(objective, here, point, unit, damping)
        if step is not None and damping and (step.length <= tolerance * unit or step.decrease <= here.noise):
            step = propose(objective, here, point, unit, 0.0)
        if step is None:
            return ending(False)
        iterations += step.iterations
        optimality = math.sqrt(max(step.decrease, 0.0) / gain) if gain and step.length > rounding else 0.0
        if step.length <= rounding or (step.length <= tolerance * unit and optimality <= 10 * tolerance):
            return ending(True, last=step)
        if objective.shape.straight and not step.damping and _lands_exactly(objective, here, step):
            optimality = 0.0
            return ending(True, last=step)
        rate = step.length / previous if previous < unit else math.inf  # From afar, a rate foretells nothing.
        # With its own Hessians, Newton's method squares the rate at each step. Only half of that is counted on.
        left = step.length * rate ** (1.5 if hessian is None and not step.damping else 1)
        if trusts_rate and rate < 0.01 and left <= tolerance * unit:
            optimality *= rate
            return ending(True, last=step)
        creeping = step.length > previous / 2
        if step.length > 1e6 * unit or (creeping and step.decrease <= 1e-9 * first_gain):
            if may_separate and (endless := separating_direction(objective, point)) is not None:
                return ending(False, endless)
            may_separate &= not objective.shape.convex
            if not (objective.shape.convex and objective.shape.fading and step.length <= 1e6 * unit):
                for direction in (step.target - point, point):
                    if falls_along(objective, point, direction, here.noise):
                        return ending(False, direction)
        stalls = stalls + 1 if creeping and step.decrease <= here.noise else 0
        if stalls > 5 or (creeping and optimality**2 <= EPSILON):
            return ending(True)
        if (trial := _search(objective, here, point, step, rounding)) is None:
            return ending(step.decrease <= 10 * here.noise + 1e-13 * gain)
        if trial.share < 1:
            curvature = 2 * max(step.decrease, 0.0) / step.length**2
            damping = step.damping + curvature * min(1 / trial.share - 1, 1e6) / 2
        else:
            damping /= 10 if trial.change > -0.9 * step.decrease else 100
        point, here, previous = trial.point, trial.local, step.length
    return ending(False)


def _lands_exactly(objective: Objective, here: Local, step: Step) -> bool:
    """Whether a step to the vertex started near enough for its own rounding not to matter."""
    return (
        objective.shape.convex and step.decrease < abs(here.cost) / 2 and step.length < 10 * objective.unit(step.target)
    )


def _is_flat(objective: Objective, here: Local, usual: float) -> bool:
    """Whether the cost has next to no curvature in some direction that no penalty holds."""
    free = np.flatnonzero(~objective.restraints.penalised)
    hessian = here.hessian[np.ix_(free, free)] / np.outer(objective.scales[free], objective.scales[free])
    return (
        bool(lapack.dpotrf(hessian - 1e-8 * (usual + hessian.trace()) * np.eye(len(free)))[1]) if len(free) else False
    )


def _search(objective: Objective, here: Local, point: Vector, step: Step, rounding: float) -> _Trial | None:
    """Back off until the cost falls enough, or press on while it falls faster than the model said."""
    limits, move = objective.restraints, step.target - point

    def tried(share: float) -> _Trial:
        checkpoint()
        at = step.target if share == 1 else limits.clipped(point + share * move)
        there = objective.local(at)
        penalty = limits.change(point, at)
        change = there.cost - here.cost + penalty
        if abs(change) <= here.noise and here.hinges is None and there.finite:
            # The costs cannot tell, but the slopes can (Hager and Zhang, 2005).
            change = float((here.gradient + there.gradient) @ (at - point)) / 2 + penalty
        elif abs(change) <= here.noise:
            change -= here.noise
        return _Trial(at, there, share, change if there.finite or there.cost == -math.inf else math.inf)

    trial = tried(1.0)
    while not trial.change <= -1e-4 * trial.share * step.decrease:
        promised = 2 * trial.share * max(step.decrease, 1e-300)
        shrink = promised / (2 * (trial.change + promised)) if trial.change + promised > 0 else 0.5
        share = trial.share * min(max(shrink, 0.1 if trial.share > 0.01 else 0.01), 0.5)
        if share * step.length <= rounding or share < 1e-40:
            return None
        trial = tried(share)
    eager = trial.share == 1 and trial.change < -1.2 * step.decrease - 100 * here.noise
    while eager and trial.share < 1e6 and trial.local.finite:
        further = tried(2 * trial.share)
        eager = further.change < trial.change - 100 * here.noise and further.local.pull > 1e-6 * here.pull
        trial = further if eager else trial
    return trial
