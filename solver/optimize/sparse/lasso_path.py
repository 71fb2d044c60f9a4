"""The lasso's path for a quadratic with a sparse matrix.

A sweep of coordinate descent tells which coefficients are free, and their signs. Conjugate gradients then solve for
those, as sweeps alone would crawl where the levels together nearly repeat the intercept (Wen, Yin, Goldfarb and
Zhang, 2010, "A fast algorithm for sparse reconstruction based on shrinkage, subspace optimization, and continuation").
"""

import math

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.compiled import kernel
from ...linalg.sparse.pattern import Codes

MOST_ROUNDS, MOST_GRADIENTS, MOST_HALVINGS = 30, 200, 20
INEXACT = 1e-8  # The share of a sweep's squared slopes that the conjugate gradients after it may leave.


@kernel()
def _add_row(starts: Codes, columns: Codes, entries: Vector, j: int, multiple: float, total: Vector) -> None:
    for p in range(starts[j], starts[j + 1]):
        total[columns[p]] += multiple * entries[p]


@kernel()
def _times(starts: Codes, columns: Codes, entries: Vector, ridge: Vector, x: Vector) -> Vector:
    image = ridge * x
    for j in range(x.size):
        if x[j]:
            _add_row(starts, columns, entries, j, x[j], image)
    return image


@kernel("b1(u4[::1], u4[::1], V, M, f8, f8[::1])", reorder=True)
def descend(starts: Codes, columns: Codes, entries: Vector, terms: Matrix, allowed: float, b: Vector) -> bool:
    """Move `b` to the minimum of b·(A + ridge)·b/2 − side·b + Σ l1·|b|, and say whether it got there.

    `terms` has the rows side, l1, ridge and the reciprocals of the whole diagonal, which are 0 for held coefficients.
    The slopes' squares times those may add up to `allowed`.
    """
    side, l1, ridge, reciprocals = terms[0], terms[1], terms[2], terms[3]
    slopes = _times(starts, columns, entries, ridge, b) - side
    for _ in range(MOST_ROUNDS):
        missed = 0.0
        for j in range(b.size):
            aim = b[j] - slopes[j] * reciprocals[j]
            change = math.copysign(max(abs(aim) - l1[j] * reciprocals[j], 0.0), aim) - b[j]
            if change != 0:
                _add_row(starts, columns, entries, j, change, slopes)
                b[j] += change
                slopes[j] += ridge[j] * change
                missed += change * change / reciprocals[j]
        if missed <= allowed:
            return True
        scales, residual = reciprocals * ((b != 0) | (l1 == 0)), -slopes - l1 * np.sign(b)
        step, direction, previous = np.zeros(b.size), np.zeros(b.size), np.inf
        for _ in range(MOST_GRADIENTS):
            square = (scales * residual * residual).sum()
            if not square > INEXACT * missed:
                break
            direction = scales * residual + square / previous * direction
            image = _times(starts, columns, entries, ridge, direction)
            length, previous = square / (direction * image).sum(), square
            step += length * direction
            residual -= length * image
        for _ in range(MOST_HALVINGS):
            move = np.where(l1 * b * (b + step) < 0, -b, step)
            image = _times(starts, columns, entries, ridge, move)
            if (move * (slopes + image / 2 + l1 * np.sign(b))).sum() < 0:
                b += move
                slopes += image
                break
            step /= 2
    return False
