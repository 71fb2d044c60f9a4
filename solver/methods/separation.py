"""Whether a cost has no minimum because it falls for ever along some direction.

For the logistic loss that is separation, complete or quasi-complete (Albert and Anderson, 1984, "On the
existence of maximum likelihood estimates in logistic regression models"). Large coefficients prove
nothing, so the direction that Newton's method creeps along is made exact and then followed to its end.
"""

import math
from functools import partial

import numpy as np
from scipy import linalg

from solver.arrays import Mask, Vector
from solver.block import Block
from solver.losses.loss import Loss
from solver.methods.factorisation import factorise
from solver.methods.objective import Objective
from solver.products import times

NEARLY_STILL, STILL = 1e-6, 1e-10  # A row's move beside the largest, before and after the direction is made exact.


def endless_direction(objective: Objective, point: Vector, guess: Vector, unit: float, noise: float) -> Vector | None:
    """A direction near `guess` in which the cost keeps falling, scaled to move no row by more than `unit`."""
    if (direction := _made_exact(objective, guess)) is None:
        return None
    direction = direction * unit
    rows, loss, limits = objective.rows, objective.loss, objective.restraints
    moves = limits.coefficients(direction)
    floor = 0.0 if limits.basis is None else STILL * np.abs(limits.basis) @ np.abs(direction)
    if ((moves > floor) & (limits.upper < np.inf)).any() or ((moves < -floor) & (limits.lower > -np.inf)).any():
        return None
    costs: list[float] = []
    for distance in (0.0, 2.0, 1e2, 1e5, 1e9, 1e13):
        eta = partial(_along, point, direction, STILL * unit, distance)
        costs.append(loss.cost(rows, eta) * rows.count + float(limits.cost(point + distance * direction)))
        if costs[-1] == -math.inf:
            return direction
        if not costs[-1] <= min(costs[:-1], default=math.inf) + noise:
            return None
    if objective.shape.fading or costs[-1] < costs[1] - noise:
        return direction
    # A cost that has come to a flat floor has a minimum. One that still slopes has only run out of digits.
    sloping = loss.per_row and rows.reduce(partial(_still_sloping, objective.loss, point, direction, STILL * unit))
    return direction if sloping else None


def _moves(direction: Vector, still: float, block: Block) -> Vector:
    moves = times(block.x, direction)
    return moves * (np.abs(moves) > still)


def _along(point: Vector, direction: Vector, still: float, distance: float, block: Block) -> Vector:
    return block.linear(point) + distance * _moves(direction, still, block)


def _still_sloping(loss: Loss, point: Vector, direction: Vector, still: float, block: Block) -> int:
    with np.errstate(all="ignore"):
        slopes = loss.derivatives(block, _along(point, direction, still, 2.0, block))[0]
    return int((slopes * _moves(direction, still, block) < 0).sum())


def _made_exact(objective: Objective, guess: Vector) -> Vector | None:
    """The nearest direction that leaves alone every row which `guess` nearly does."""
    rows, scales = objective.rows, objective.scales
    if not (largest := rows.reduce(lambda block: float(np.abs(times(block.x, guess)).max()), max)):
        return None
    direction = guess / largest

    def nearly_still(block: Block) -> Mask:
        return np.abs(times(block.x, guess)) <= NEARLY_STILL * largest

    moving = np.abs(direction * scales) > (NEARLY_STILL if objective.restraints.basis is None else 0.0)
    exact = np.where(moving, direction * scales, 0.0)
    if moving.any() and (count := rows.reduce(lambda block: int(nearly_still(block).sum()))):
        triangle = (factorise(rows.subset(nearly_still), "qr").triangle / scales)[:, moving]
        if triangle.size:
            _, values, right = linalg.svd(triangle, full_matrices=False)
            felt = right[values > 1e-11 * math.sqrt(count)]
            exact[moving] -= (felt @ exact[moving]) @ felt
    return exact / scales if np.linalg.norm(exact) > np.linalg.norm(direction * scales) / 2 else None
