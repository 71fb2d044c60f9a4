"""Follows the path of a smooth, convex loss by proximal Newton steps, for several strengths at once.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions". Neighbouring
strengths share one hessian, and one pass over the rows gives all their gradients. There is no line search:
where the steps do not shrink briskly the batch is halved, and at last a safeguarded solver takes over.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from solver.arrays import Matrix, Vector
from solver.block import Block
from solver.losses.loss import Loss
from solver.methods.quadratic.solve import Descent
from solver.methods.restraints import Restraints
from solver.penalties.paths import mean_gradients, scaled_at
from solver.products import gram
from solver.ranks import sample_of
from solver.rows import Rows

LONGEST_BATCH = 10
BATCH_FALL = 0.5
MOST_HESSIANS, MOST_STEPS = 4, 12
SLOW = 0.3
FARTHEST = 10.0
SETTLED = 1e-6  # The error left in the model's value, in the loss's unit.
DAMPING = 1e-10


def newton_path(
    rows: Rows,
    loss: Loss,
    restraints: Restraints,
    strengths: Vector,
    start: Vector,
    safeguarded: Callable[[float, Vector], Vector],
) -> Matrix:
    """`safeguarded` finds the minimum at one strength from a start."""
    path, done, size = np.empty((len(strengths), len(start))), 0, LONGEST_BATCH
    sample = sample_of(rows, 200)
    while done < len(strengths):
        batch = strengths[done : done + size]
        batch = batch[batch >= BATCH_FALL * batch[0]]
        with np.errstate(all="ignore"):
            unit = loss.unit(sample, sample.linear(start))
            found = _settle(
                rows, loss, unit, restraints, batch, _guesses(path[:done], strengths, batch, start, restraints)
            )
        size = min(size + 1, LONGEST_BATCH) if len(found) == len(batch) else max(len(batch) // 2, 1)
        if not len(found) and len(batch) == 1:
            found = safeguarded(float(batch[0]), start)[None]
        path[done : done + len(found)], done = found, done + len(found)
        start = path[done - 1] if done else start
    return path


def _guesses(path: Matrix, strengths: Vector, batch: Vector, start: Vector, restraints: Restraints) -> Matrix:
    """The path continued in a straight line against log λ, but across no kink or bound."""
    guesses, done = np.tile(start, (len(batch), 1)), len(path)
    if done < 2 or not BATCH_FALL * strengths[done - 1] < batch[0]:
        return guesses
    last = strengths[done - 1]
    guesses += np.outer(np.minimum(np.log(batch / last) / np.log(last / strengths[done - 2]), 10), start - path[-2])
    return np.asarray(
        np.clip(guesses * ((guesses * start > 0) | (restraints.l1 == 0)), restraints.lower, restraints.upper)
    )


def _settle(rows: Rows, loss: Loss, unit: float, restraints: Restraints, batch: Vector, guesses: Matrix) -> Matrix:
    """The minima at the first few strengths of the batch: as many as were reached."""
    done = 0
    for _ in range(MOST_HESSIANS):
        reached, promising = _iterate(rows, loss, unit, restraints, batch[done:], guesses[done:])
        done += reached
        if done == len(batch) or not promising:
            break
    return guesses[:done]


def _iterate(
    rows: Rows, loss: Loss, unit: float, restraints: Restraints, batch: Vector, guesses: Matrix
) -> tuple[int, bool]:
    """Improve `guesses` in place with one hessian. Returns how many have settled, and whether the rest may yet."""
    middle = guesses[len(guesses) // 2].copy()
    hessian, curvature = _hessian(rows, scaled_at(rows, loss, middle), middle)
    if not (curvature > 0 and np.isfinite(hessian.trace())):
        return 0, False
    # With one strength's L2 part standing in for all, the factor too serves the whole batch.
    hessian[np.diag_indices_from(hessian)] += DAMPING * hessian.diagonal() + 2 * batch.mean() * restraints.l2
    descent = Descent(hessian, np.zeros(len(middle)), middle, replace(restraints, l2=0 * restraints.l2))
    done, previous, before = 0, np.inf, None
    slow = 1.0 if loss.needs_scale else SLOW  # A new hessian would not hasten the scale.
    for turn in range(MOST_STEPS):
        strengths, at = batch[done:], guesses[done:]
        gradients = mean_gradients(rows, loss, at) + 2 * np.outer(strengths, restraints.l2) * at
        if not np.isfinite(gradients.sum()):
            return done, False
        order = slice(None, None, (-1) ** turn)  # To and fro, so that the factor starts where it was left.
        found = descent.along(strengths[order], (gradients + (middle - at) @ hessian)[order])[order]
        if len(found) < len(at):
            return done, False
        steps = found - at
        latest = np.array([found, steps, steps @ hessian])
        lengths = np.sqrt(np.abs(np.vecdot(steps, latest[2])) / curvature) / unit
        rate = lengths.max() / previous
        # What is left is about the step times the rate at which the steps shrink.
        settled = int(np.cumprod(lengths * (1.0 if before is None else max(2 * rate, 0.1)) <= SETTLED).sum())
        at[:] = found if before is None else _accelerated(latest, before)
        at[:settled], done = found[:settled], done + settled
        if done == len(batch) or not (rate < slow and lengths.max() < FARTHEST):
            return done, rate < 1 and lengths.max() < FARTHEST
        previous, before = lengths.max(), latest[:, settled:]
    return done, True


def _accelerated(latest: Matrix, before: Matrix) -> Matrix:
    """The mixture of the last two answers whose step is shortest (Anderson, 1965).

    Each argument stacks the answers, the steps to them, and those steps times the hessian.
    """
    moved, change, bent = latest - before
    sizes = np.vecdot(bent, change)
    shares = np.vecdot(bent, latest[1]) / np.where(sizes > 0, sizes, np.inf)
    return np.asarray(latest[0] - shares.clip(-5, 1)[:, None] * moved)


def _hessian(rows: Rows, loss: Loss, at: Vector) -> tuple[Matrix, float]:
    """The mean loss's, and the rows' mean curvature."""

    def sums(block: Block) -> tuple[Matrix, float]:
        with np.errstate(all="ignore"):
            curvatures = np.maximum(block.weighted(loss.derivatives(block, block.linear(at))[1]), 0.0)
            return gram(block.x, curvatures), float(curvatures.sum())

    hessian, curvature = rows.reduce(sums)
    return hessian / rows.count, curvature / rows.count
