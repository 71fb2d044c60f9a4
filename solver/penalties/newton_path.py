"""Follows the path of a smooth, convex loss by proximal Newton steps, for several strengths at once.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions". Neighbouring
strengths share one hessian, and one pass over the rows gives all their gradients. There is no line search:
where the steps do not shrink briskly the batch is halved, and at last a safeguarded solver takes over.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from solver.arrays import Matrix, Vector
from solver.block import Block
from solver.losses.loss import Loss
from solver.methods.quadratic import Descent
from solver.penalties.terms import Terms
from solver.products import gram
from solver.rows import Rows

LONGEST_BATCH = 10
BATCH_FALL = 0.5
MOST_STEPS = 16
SLOW = 0.3
SETTLED = 1e-6  # The last step's change in the model's value, in the loss's unit.
DAMPING = 1e-10


def newton_path(
    rows: Rows,
    loss: Loss,
    unit: float,
    terms: Terms,
    strengths: Vector,
    start: Vector,
    safeguarded: Callable[[float, Vector], Vector],
) -> Matrix:
    """`safeguarded` finds the minimum at one strength from a start."""
    path, done, size = np.empty((len(strengths), len(start))), 0, LONGEST_BATCH
    while done < len(strengths):
        batch = strengths[done : done + size]
        batch = batch[batch >= BATCH_FALL * batch[0]]
        with np.errstate(all="ignore"):
            found = _settle(rows, loss, unit, terms, batch, _guesses(path[:done], strengths, batch, start, terms))
        size = min(size + 1, LONGEST_BATCH) if len(found) == len(batch) else max(len(batch) // 2, 1)
        if not len(found) and len(batch) == 1:
            found = safeguarded(float(batch[0]), start)[None]
        path[done : done + len(found)], done = found, done + len(found)
        start = path[done - 1] if done else start
    return path


def _guesses(path: Matrix, strengths: Vector, batch: Vector, start: Vector, terms: Terms) -> Matrix:
    """The path continued in a straight line against log λ, but across no kink or bound."""
    guesses, done = np.tile(start, (len(batch), 1)), len(path)
    if done < 2 or not BATCH_FALL * strengths[done - 1] < batch[0]:
        return guesses
    last = strengths[done - 1]
    guesses += np.outer(np.minimum(np.log(batch / last) / np.log(last / strengths[done - 2]), 10), start - path[-2])
    return np.clip(guesses * ((guesses * start > 0) | (terms.l1 == 0)), terms.lower, terms.upper)


def _settle(rows: Rows, loss: Loss, unit: float, terms: Terms, batch: Vector, guesses: Matrix) -> Matrix:
    """The minima at the first few strengths of the batch: as many as were reached."""
    done, previous, descent, refreshed = 0, np.inf, None, 0
    for _ in range(MOST_STEPS):
        strengths, at = batch[done:], guesses[done:]
        if descent is None:
            hessian, curvature = _hessian(rows, loss, at[len(at) // 2])
            if not (curvature > 0 and np.isfinite(hessian.trace())):
                break
            # With one strength's L2 part standing in for all, the factor too serves the whole batch.
            hessian[np.diag_indices_from(hessian)] += DAMPING * hessian.diagonal() + 2 * strengths.mean() * terms.l2
            descent, previous = Descent(hessian, 0 * at[0], at[0], *terms._replace(l2=0 * terms.l2)), np.inf
        gradients = mean_gradients(rows, loss, at) + 2 * np.outer(strengths, terms.l2) * at
        if not np.isfinite(gradients.sum()):
            break
        found = descent.along(strengths, gradients + (descent.origin - at) @ hessian)
        if len(found) < len(at):
            break
        steps = found - at
        lengths = np.sqrt(np.abs((steps @ hessian * steps).sum(axis=1)) / curvature) / unit
        guesses[done:] = found
        done += int(np.cumprod(lengths <= SETTLED).sum())
        if done == len(batch) or not lengths.max() < min(previous, 10.0):
            break
        if lengths.max() > SLOW * previous and refreshed < 3:
            descent, refreshed = None, refreshed + 1
        previous = lengths.max()
    return guesses[:done]


def _hessian(rows: Rows, loss: Loss, at: Vector) -> tuple[Matrix, float]:
    """The mean loss's, and the rows' mean curvature."""

    def sums(block: Block) -> tuple[Matrix, float]:
        with np.errstate(all="ignore"):
            curvatures = np.maximum(block.weighted(loss.derivatives(block, block.linear(at))[1]), 0.0)
            return gram(block.x, curvatures), float(curvatures.sum())

    hessian, curvature = rows.reduce(sums)
    return hessian / rows.count, curvature / rows.count


def mean_gradients(rows: Rows, loss: Loss, path: Matrix) -> Matrix:
    """The mean loss's gradient at each row of `path`."""
    return rows.reduce(partial(_gradients, loss, path)) / rows.count


def _gradients(loss: Loss, path: Matrix, block: Block) -> Matrix:
    with np.errstate(all="ignore"):
        return block.weighted(loss.derivatives(block, along(path, block))[0]) @ block.x


def along(path: Matrix, block: Block) -> Matrix:
    """The model's values, with a row for each of `path`."""
    used = np.flatnonzero(path.any(axis=0))
    eta = path[:, used] @ block.x.T[used] if 4 * len(used) < path.shape[1] else path @ block.x.T
    return eta if block.offset is None else eta + block.offset
