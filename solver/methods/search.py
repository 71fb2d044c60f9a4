"""Which descents a cost needs: one or many, from where, and on a sample first if the data is tall."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from solver.arrays import Vector
from solver.losses.loss import Loss
from solver.methods.coordinates import Coordinates
from solver.methods.multi_start import best_of_many, descend_anyhow
from solver.methods.newton import SHORT_STEP, Descent, newton
from solver.methods.objective import Objective
from solver.methods.robust_scale import at_own_scale
from solver.methods.separation import endless_direction
from solver.methods.starts import past_corners, plain_starts
from solver.ranks import sample_of
from solver.run import report_progress

SAMPLED_ROWS = 1_000


@dataclass(frozen=True)
class Search:
    """`collapsed` says that a scale estimated from the residuals came to zero."""

    descent: Descent
    loss: Loss
    method: str
    collapsed: bool = False


def objective_of(frame: Coordinates, loss: Loss) -> Objective:
    sample = sample_of(frame.rows, SAMPLED_ROWS)
    loss = loss.simplified(sample, frame.rows, frame.restraints.penalised)
    return Objective(frame.rows, loss, frame.restraints, frame.scales, sample, loss.shape(sample))


def search(objective: Objective, start: Vector | None, seed: int) -> Search:
    loss, shape = objective.loss, objective.shape
    if not objective.rows.width:
        return _nothing_to_move(objective)
    if shape.rough or not shape.convex:
        found = best_of_many(objective, seed) if start is None else descend_anyhow(objective, start, seed)
        return Search(_unless_faded(objective, found), loss, "multi_start")
    if start is None or not np.isfinite(objective.costs_on(objective.sample, start[None])[0]):
        start = _first_guess(objective)
        report_progress("minimising", 0.2)
    return _convex(objective, start, SHORT_STEP)


def _nothing_to_move(objective: Objective) -> Search:
    def stay(objective: Objective, point: Vector) -> Descent:
        return Descent(point, objective.cost(point), 0, 0.0, True)

    if not objective.loss.needs_scale:
        return Search(stay(objective, np.zeros(0)), objective.loss, "newton")
    descent, loss, collapsed = at_own_scale(objective, np.zeros(0), stay, SHORT_STEP)
    return Search(descent, loss, "newton", collapsed)


def _convex(objective: Objective, start: Vector, tolerance: float) -> Search:
    descend = partial(_descend, tolerance=tolerance)
    if objective.loss.needs_scale:
        descent, loss, collapsed = at_own_scale(objective, start, descend, tolerance / 100)
        return Search(descent, loss, "newton", collapsed)
    descent = _unless_faded(objective, descend(objective, start))
    return Search(descent, objective.loss, "interior_point" if objective.shape.straight else "newton")


def _unless_faded(objective: Objective, found: Descent) -> Descent:
    """A descent can come to rest where the loss's slope has underflowed, far out on the way to no minimum."""
    if found.endless is not None or not objective.shape.fading:
        return found
    point, sample = found.point, objective.sample
    level = np.linalg.lstsq(sample.x / objective.scales, np.ones(len(sample)))[0] / objective.scales
    unit, noise = objective.unit(point), objective.local(point).noise
    directions = (endless_direction(objective, point, guess, unit, noise) for guess in (point, level, -level))
    return replace(found, endless=next((direction for direction in directions if direction is not None), None))


def _descend(objective: Objective, start: Vector, tolerance: float) -> Descent:
    return newton(objective, past_corners(objective, start), tolerance)


def _first_guess(objective: Objective) -> Vector:
    """A rough fit to a sample saves most of the passes over tall data."""
    rows = objective.rows
    size = max(50 * rows.width, min(int((rows.count * rows.width) ** (2 / 3) / 2), 2_000_000 // rows.width), 2_000)
    if rows.count < 3 * size and rows.is_local:
        return np.asarray(plain_starts(objective, objective.block)[0])
    part = objective.on(sample_of(rows, size))
    start = plain_starts(part, part.block)[0]
    found = _convex(part, start, 1e-2).descent
    return found.point if found.converged else start
