"""The kernels that minimise a quadratic with L1 and L2 terms within bounds, along a path of λ.

Coordinate descent (Friedman, Hastie and Tibshirani, 2010, "Regularization paths for generalized linear
models via coordinate descent") finds which coefficients are *free*: on neither a kink nor a bound. It
would crawl from there on correlated columns, so Newton steps on the free set finish the work, each cut
short where a coefficient stops being free (Osborne, Presnell and Turlach, 2000, "A new approach to
variable selection in least squares problems"). The free set's Cholesky factor is kept from one λ to the next.

`terms` has the rows named below, with a column for each coefficient. `members` lists the factor's columns.
"""

import math

import numpy as np

from ...base.arrays import EPSILON, Indices, Matrix, Vector
from ...base.compiled import kernel
from .cholesky_updates import add_multiple, dot, remove_column, solve_transposed, solve_upper

# The quadratic's gradient is GRADIENT at ORIGIN. L1 and L2 are per unit of λ.
# RESIDUAL is minus its gradient at VALUE.
ORIGIN, GRADIENT, L1, L2, LOWER, UPPER, VALUE, RESIDUAL, NORM, PLACED = range(10)
# The factor's size, how many values of λ are done, the rounds spent on the current one, and how many more
# steps may be repeated before the factor is renewed.
SIZE, DONE, ROUNDS, REPEATS = range(4)
NOISE = 16 * EPSILON
DEPENDENT = 256 * EPSILON  # A pivot this small beside its diagonal is rounding.
SPANNED_SLACK = 1e4  # A column that the factor's members span inherits the rounding of them all.
WORK_PER_CALL = 2e8  # Multiplications, after which Python may look for a cancellation.
LAPACK_SPEED, SWEEP_WORK = 10, 10  # Its gain on these kernels, and a sweep's multiplications for each coefficient.
MOST_ROUNDS = 500
SWEEPS = 4
FEWEST_FOR_LAPACK = 48
INVOLVED = 1e-9  # A column with less of a share in a dependency is in it by rounding.


@kernel()
def _piece(terms: Matrix, j: int) -> tuple[float, float]:
    """The ends of the stretch around a coefficient on which the cost is smooth."""
    low, high, value = terms[LOWER, j], terms[UPPER, j], terms[VALUE, j]
    if terms[L1, j] > 0:
        return (max(low, 0.0), high) if value > 0 else (low, min(high, 0.0))
    return low, high


@kernel()
def _is_free(terms: Matrix, j: int) -> bool:
    low, high = _piece(terms, j)
    return bool(low < terms[VALUE, j] < high)


@kernel()
def _downhill(terms: Matrix, j: int, lam: float) -> float:
    """Minus the whole cost's derivative by a free coefficient."""
    value = terms[VALUE, j]
    return float(terms[RESIDUAL, j] - lam * (2 * terms[L2, j] * value + math.copysign(terms[L1, j], value)))


@kernel()
def _refresh(hessian: Matrix, terms: Matrix) -> float:
    """Compute the residual anew. Times a column's norm, the result is the rounding error in its residual."""
    residual, reach = terms[RESIDUAL], 0.0
    for j in range(residual.size):
        residual[j] = -terms[GRADIENT, j]
    for j in range(residual.size):
        step = terms[VALUE, j] - terms[ORIGIN, j]
        if step:
            add_multiple(residual, -step, hessian[j])
        reach += terms[NORM, j] * max(abs(step), abs(terms[VALUE, j]))
    return NOISE * reach


@kernel()
def _sweep(hessian: Matrix, terms: Matrix, lam: float, noise: float) -> int:
    """Minimise over each coefficient outside the factor in turn. Returns how many moved."""
    moved = 0
    for j in range(terms.shape[1]):
        if terms[PLACED, j]:
            continue
        value, l1, curvature = terms[VALUE, j], lam * terms[L1, j], hessian[j, j] + 2 * lam * terms[L2, j]
        aim = terms[RESIDUAL, j] + hessian[j, j] * value
        slack = noise * terms[NORM, j] + NOISE * (abs(terms[GRADIENT, j]) + l1)
        if _is_free(terms, j):
            slack *= SPANNED_SLACK
        best = math.copysign(abs(aim) - l1, aim) / curvature if abs(aim) > l1 + slack else 0.0
        best = min(max(best, terms[LOWER, j]), terms[UPPER, j])
        flat = curvature == 0 and (l1 > 0 or abs(aim) > slack)
        if best != value and math.isfinite(best) and (flat or abs(best - value) * curvature > slack):
            add_multiple(terms[RESIDUAL], value - best, hessian[j])
            terms[VALUE, j] = best
            moved += 1
    return moved


@kernel()
def _advance(terms: Matrix, members: Indices, size: int, step: Vector, most: float) -> float:
    """Move the members along `step`, by `most` or until one is not free. An endless move is not made."""
    length, blocker, end = most, -1, 0.0
    for k in range(size):
        if step[k]:
            low, high = _piece(terms, members[k])
            edge = high if step[k] > 0 else low
            room = (edge - terms[VALUE, members[k]]) / step[k]
            if room < length:
                length, blocker, end = room, k, edge
    if length < math.inf:
        for k in range(size):
            low, high = _piece(terms, members[k])
            moved = min(max(terms[VALUE, members[k]] + length * step[k], low), high)
            terms[VALUE, members[k]] = end if k == blocker else moved
    return length


@kernel()
def _release(terms: Matrix, factor: Matrix, members: Indices, size: int, slopes: Vector) -> int:
    """Take the members that are no longer free out of the factor, and out of `slopes`."""
    for k in range(size - 1, -1, -1):
        if not _is_free(terms, members[k]):
            terms[PLACED, members[k]] = 0.0
            remove_column(factor, size, k)
            size -= 1
            for i in range(k, size):
                members[i], slopes[i] = members[i + 1], slopes[i + 1]
    return size


@kernel()
def _admit(
    hessian: Matrix, terms: Matrix, factor: Matrix, members: Indices, size: int, j: int, lam: float, factored_at: float
) -> int:
    """Add a free coefficient to the factor.

    If the members span its column, the quadratic is flat along one line, on which the L1 terms decide:
    slide down it until some coefficient is not free.
    """
    column, diagonal = np.empty(size + 1), hessian[j, j] + 2 * factored_at * terms[L2, j]
    while _is_free(terms, j):
        for k in range(size):
            column[k] = hessian[j, members[k]]
        solve_transposed(factor, size, column)
        members[size], pivot = j, diagonal - dot(column[:size], column[:size])
        if pivot > DEPENDENT * diagonal:
            for k in range(size):
                factor[k, size] = column[k]
            factor[size, size], terms[PLACED, j] = math.sqrt(pivot), 1.0
            return size + 1
        solve_upper(factor, size, column)
        noise, slope, slack, column[size] = _refresh(hessian, terms), 0.0, 0.0, -1.0
        for k in range(size + 1):
            slope += column[k] * _downhill(terms, members[k], lam)
            slack += abs(column[k]) * (noise * terms[NORM, members[k]] + NOISE * lam * terms[L1, members[k]])
        if abs(slope) <= slack and terms[L1, j] == 0:
            break
        sign = math.copysign(1.0, slope if abs(slope) > slack else terms[VALUE, j])
        for k in range(size + 1):
            column[k] *= sign if abs(column[k]) * terms[NORM, members[k]] >= INVOLVED * terms[NORM, j] else 0.0
        if _advance(terms, members, size + 1, column, math.inf) == math.inf:
            break
        _refresh(hessian, terms)
        size = _release(terms, factor, members, size, column)
    return size


@kernel()
def _factor_at_once(hessian: Matrix, terms: Matrix, factor: Matrix, members: Indices, lam: float) -> int:
    """Factor a large free set by LAPACK, as far as its columns are independent."""
    size = 0
    for j in range(terms.shape[1]):
        if _is_free(terms, j):
            members[size] = j
            size += 1
    if size < FEWEST_FOR_LAPACK:
        return 0
    matrix = np.empty((size, size))
    for k in range(size):
        for i in range(size):
            matrix[k, i] = hessian[members[k], members[i]]
        matrix[k, k] += 2 * lam * terms[L2, members[k]]
    try:
        lower = np.linalg.cholesky(matrix)
    except Exception:
        return 0
    for k in range(size):
        if not lower[k, k] ** 2 > DEPENDENT * matrix[k, k]:
            return k
        terms[PLACED, members[k]] = 1.0
        for i in range(k, size):
            factor[k, i] = lower[i, k]
    return size


@kernel()
def _finish(
    hessian: Matrix,
    terms: Matrix,
    factor: Matrix,
    members: Indices,
    counts: Indices,
    lam: float,
    factored_at: float,
    noise: float,
    allowed: float,
) -> float:
    """Go to the minimum over the free set. Returns what is left of the `allowed` work.

    A factor from a larger λ has too much of the L2 terms, so its steps fall short and must be repeated.
    """
    slopes, step = np.empty(terms.shape[1]), np.empty(terms.shape[1])
    size = _release(terms, factor, members, counts[SIZE], slopes)
    for j in range(terms.shape[1]):
        if allowed > 0 and not terms[PLACED, j] and _is_free(terms, j):
            size = _admit(hessian, terms, factor, members, size, j, lam, factored_at)
            allowed -= size * terms.shape[1]
    for k in range(size):
        slopes[k] = _downhill(terms, members[k], lam)
    while allowed > 0 and (factored_at == lam or counts[REPEATS] > 0):
        for k in range(size):
            step[k] = slopes[k]
        solve_transposed(factor, size, step)
        solve_upper(factor, size, step)
        length, is_solved = _advance(terms, members, size, step, 1.0), True
        for k in range(size):
            j = members[k]
            slopes[k] += length * (2 * (factored_at - lam) * terms[L2, j] * step[k] - slopes[k])
            is_solved &= not abs(slopes[k]) > noise * terms[NORM, j] + NOISE * abs(terms[GRADIENT, j])
        if length < 1:
            size = _release(terms, factor, members, size, slopes)
        elif is_solved:
            break
        else:
            counts[REPEATS] -= 1
        allowed -= 2 * size * size
    counts[SIZE] = size
    return allowed


@kernel("void(M, f8[:, ::1], f8[:, ::1], i8[::1], i8[::1], f8[::1], V, M, f8[:, ::1])")
def descend(
    hessian: Matrix,
    terms: Matrix,
    factor: Matrix,
    members: Indices,
    counts: Indices,
    factored_at: Vector,
    lambdas: Vector,
    gradients: Matrix,
    path: Matrix,
) -> None:
    """Fill in rows of `path` for a fraction of a second. Call it until all are DONE, or MOST_ROUNDS are spent."""
    width, allowed = terms.shape[1], WORK_PER_CALL
    curved = dot(terms[L2], terms[L2]) > 0
    noise = _refresh(hessian, terms)
    while counts[DONE] < lambdas.size and allowed > 0 and counts[ROUNDS] < MOST_ROUNDS:
        lam = lambdas[counts[DONE]]
        if len(gradients):
            for j in range(width):
                terms[RESIDUAL, j] += terms[GRADIENT, j] - gradients[counts[DONE], j]
                terms[GRADIENT, j] = gradients[counts[DONE], j]
        if not curved:
            factored_at[0] = lam
        if counts[SIZE] == 0 or lam > factored_at[0] or (lam < factored_at[0] and counts[REPEATS] <= 0):
            for j in range(width):
                terms[PLACED, j] = 0.0
            for _ in range(SWEEPS):
                _sweep(hessian, terms, lam, noise)
            counts[SIZE], factored_at[0] = _factor_at_once(hessian, terms, factor, members, lam), lam
            counts[REPEATS] = counts[SIZE] // 3  # They then cost about as much as factoring again.
            allowed = max(allowed - counts[SIZE] ** 3 / (3 * LAPACK_SPEED), 1.0)
        allowed = _finish(hessian, terms, factor, members, counts, lam, factored_at[0], noise, allowed)
        noise = _refresh(hessian, terms)
        if allowed <= 0 or (lam < factored_at[0] and counts[REPEATS] <= 0):
            continue
        allowed -= (2 * counts[SIZE] + SWEEP_WORK) * width
        counts[ROUNDS] += 1
        if not _sweep(hessian, terms, lam, noise):
            for j in range(width):
                path[counts[DONE], j] = terms[VALUE, j]
            counts[DONE] += 1
            counts[ROUNDS] = 0
