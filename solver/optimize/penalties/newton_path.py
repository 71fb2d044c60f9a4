"""Follows the path of a smooth, convex loss by proximal Newton steps, for several strengths at once.

Lee, Sun and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions". Neighbouring
strengths share one hessian, and one pass over the rows gives all their gradients. There is no line search:
where the steps do not shrink briskly the batch is halved, and at last a safeguarded solver takes over.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.compiled import kernel
from ...data.block import Block
from ...data.rows import Rows
from ...data.sampling import sample_of
from ...losses.loss import Loss
from ..quadratic.solve import CoordinateDescent
from ..regulariser import Regulariser
from .paths import mean_gradients, scaled_at

LONGEST_BATCH = 20
BATCH_FALL = 0.25  # A batch's last strength is at least this share of its first.
MOST_HESSIANS, MOST_STEPS = 4, 12
SLOW = 0.5  # Steps that shrink by less than this call for a new hessian.
FARTHEST = 10.0  # A step this long, in the loss's unit, has left the range of the quadratic model.
TOLERANCE = 1e-6  # The error left in the model's value, in the loss's unit.
DAMPING = 1e-10  # This share of the diagonal keeps the hessian of dependent columns definite.
UNIT_ROWS = 200  # Enough to tell a typical residual.
LONGEST_REACH, LONGEST_MIXTURE = 10, 5  # In last steps: how far the path, and the iterates, are extrapolated.
FASTEST_RATE = 0.1  # Steps are not trusted to go on shrinking faster than this.


def newton_path(
    rows: Rows,
    loss: Loss,
    regulariser: Regulariser,
    strengths: Vector,
    start: Vector,
    safeguarded: Callable[[float, Vector], Vector],
) -> Matrix:
    """`safeguarded` finds the minimum at one strength from a start."""
    path, done, size = np.empty((len(strengths), len(start))), 0, LONGEST_BATCH
    sample = sample_of(rows, UNIT_ROWS)
    while done < len(strengths):
        batch = strengths[done : done + size]
        batch = batch[batch >= BATCH_FALL * batch[0]]
        with np.errstate(all="ignore"):
            unit = loss.unit(sample, sample.linear(start))
            found = _solve_batch(
                rows, loss, unit, regulariser, batch, _guesses(path[:done], strengths, batch, start, regulariser)
            )
        size = min(size + 1, LONGEST_BATCH) if len(found) == len(batch) else max(len(batch) // 2, 1)
        if not len(found) and len(batch) == 1:
            found = safeguarded(float(batch[0]), start)[None]
        path[done : done + len(found)], done = found, done + len(found)
        start = path[done - 1] if done else start
    return path


def _guesses(path: Matrix, strengths: Vector, batch: Vector, start: Vector, regulariser: Regulariser) -> Matrix:
    """The path continued in a straight line against log λ, but across no kink or bound."""
    guesses, done = np.tile(start, (len(batch), 1)), len(path)
    if done < 2 or not BATCH_FALL * strengths[done - 1] < batch[0]:
        return guesses
    last = strengths[done - 1]
    guesses += np.outer(
        np.minimum(np.log(batch / last) / np.log(last / strengths[done - 2]), LONGEST_REACH), start - path[-2]
    )
    return np.asarray(
        np.clip(guesses * ((guesses * start > 0) | (regulariser.l1 == 0)), regulariser.lower, regulariser.upper)
    )


def _solve_batch(
    rows: Rows, loss: Loss, unit: float, regulariser: Regulariser, batch: Vector, guesses: Matrix
) -> Matrix:
    """The minima at the first few strengths of the batch: as many as were reached."""
    done = 0
    for _ in range(MOST_HESSIANS):
        reached, promising = _iterate(rows, loss, unit, regulariser, batch[done:], guesses[done:])
        done += reached
        if done == len(batch) or not promising:
            break
    return guesses[:done]


def _iterate(
    rows: Rows, loss: Loss, unit: float, regulariser: Regulariser, batch: Vector, guesses: Matrix
) -> tuple[int, bool]:
    """Improve `guesses` in place with one hessian. Returns how many have converged, and whether the rest may yet."""
    middle = guesses[len(guesses) // 2].copy()
    hessian, curvature = _hessian(rows, scaled_at(rows, loss, middle), middle)
    if not (curvature > 0 and np.isfinite(hessian.trace())):
        return 0, False
    # With one strength's L2 part standing in for all, the factor too serves the whole batch.
    hessian[np.diag_indices_from(hessian)] += DAMPING * hessian.diagonal() + 2 * batch.mean() * regulariser.l2
    descent = CoordinateDescent(hessian, np.zeros(len(middle)), middle, replace(regulariser, l2=0 * regulariser.l2))
    flat = np.flatnonzero(hessian.diagonal() == 0)
    done, previous, memory = 0, np.inf, np.full((len(batch), 3, len(middle)), np.nan)
    slow = 1.0 if loss.needs_scale else SLOW  # An estimated scale converges slowly whatever the hessian.
    for turn in range(MOST_STEPS):
        strengths, at = batch[done:], guesses[done:]
        gradients = mean_gradients(rows, loss, at)
        if len(flat) and _is_violated(regulariser.on(flat), strengths, gradients[:, flat], at[:, flat]):
            return done, False
        if not _carry_to(middle, gradients, at, hessian, strengths, regulariser.l2):
            return done, False
        order = slice(None, None, (-1) ** turn)  # Alternating, so that the last Cholesky factor serves again.
        found = descent.along(strengths[order], gradients[order])[order]
        if len(found) < len(at):
            return done, False
        lengths = _accelerate(at, found, hessian, memory[done:]) / (math.sqrt(curvature) * unit)
        longest = lengths.max()
        rate = longest / previous
        # What is left is about the step times the rate at which the steps shrink.
        converged = int(np.cumprod(lengths * (max(2 * rate, FASTEST_RATE) if turn else 1.0) <= TOLERANCE).sum())
        at[:converged], done, previous = found[:converged], done + converged, longest
        if done == len(batch) or not (rate < slow and longest < FARTHEST):
            return done, rate < 1 and longest < FARTHEST
    return done, True


def _is_violated(regulariser: Regulariser, strengths: Vector, gradients: Matrix, at: Matrix) -> bool:
    """Whether terms without curvature, which no step moves, are off their optimum. Huber's outliers can make such."""
    points = zip(strengths, gradients, at, strict=True)
    return any(regulariser.scaled(strength).violations(gradient, point).any() for strength, gradient, point in points)


# These two are kernels because each of numpy's many small steps would hand the GIL to another fold and wait for it.


@kernel("b1(V, f8[:, ::1], M, M, S, V)")
def _carry_to(origin: Vector, gradients: Matrix, at: Matrix, hessian: Matrix, strengths: Vector, l2: Vector) -> bool:
    """Add the L2 terms to the `gradients`, and move them along the quadratic to `origin`. False if any is infinite."""
    bent, total = (origin - at) @ hessian, 0.0
    for k in range(len(at)):
        for j in range(origin.size):
            gradients[k, j] += 2 * strengths[k] * l2[j] * at[k, j] + bent[k, j]
            total += gradients[k, j]
    return math.isfinite(total)


@kernel("f8[::1](f8[:, ::1], f8[:, :], M, f8[:, :, ::1])", reorder=True)
def _accelerate(at: Matrix, found: Matrix, hessian: Matrix, memory: Matrix) -> Vector:
    """Move `at` to the mixture of the last two answers whose step is shortest (Anderson, 1965).

    Returns the lengths of the steps to `found`, as the hessian measures them. `memory` holds each strength's last
    answer, the step to it, and that step times the hessian. It starts as NaN.
    """
    steps = np.ascontiguousarray(found - at)
    bent, lengths = steps @ hessian, np.empty(len(at))
    for k in range(len(at)):
        last, last_step, last_bent = memory[k, 0], memory[k, 1], memory[k, 2]
        length = size = along = 0.0
        for j in range(last.size):
            length += steps[k, j] * bent[k, j]
            size += (bent[k, j] - last_bent[j]) * (steps[k, j] - last_step[j])
            along += (bent[k, j] - last_bent[j]) * steps[k, j]
        lengths[k] = math.sqrt(abs(length))
        for j in range(last.size):
            at[k, j] = found[k, j] - (
                min(max(along / size, -LONGEST_MIXTURE), 1) * (found[k, j] - last[j]) if size > 0 else 0.0
            )
            last[j], last_step[j], last_bent[j] = found[k, j], steps[k, j], bent[k, j]
    return lengths


def _hessian(rows: Rows, loss: Loss, at: Vector) -> tuple[Matrix, float]:
    """The mean loss's, and the rows' mean curvature."""

    def sums(block: Block) -> tuple[Matrix, float]:
        with np.errstate(all="ignore"):
            curvatures = np.maximum(block.weighted(loss.derivatives(block, block.linear(at))[1]), 0.0)
            return block.gram(curvatures), float(curvatures.sum())

    hessian, curvature = rows.reduce(sums)
    return hessian / rows.count, curvature / rows.count
