"""The two ways to solve what elimination leaves: a dense factorisation, and conjugate gradients."""

from functools import partial

import numpy as np
from scipy.linalg import cho_solve, lapack

from ...base.arrays import EPSILON, Indices, Matrix, Vector
from ...base.compiled import kernel
from ...base.run import checkpoint, require_memory
from ...base.threads import map_in_threads
from .elimination import backward, forward
from .lanes import LANES, Sides, axpy, empty_sides, interleaved, load, separated, store, zeros
from .multiply import multiply
from .pattern import Codes, Pattern

CLEAR_PIVOT = 100  # The root of a pivot over its floor, above which the faster factorisation without pivoting stands.


class DenseCore:
    """Cholesky's factorisation, with pivoting where the matrix is singular."""

    def __init__(self, pattern: Pattern, values: Vector, floors: Vector) -> None:
        size = pattern.size
        require_memory(3 * size**2, f"the {size:,} levels that are linked to many others")
        self.pattern, self.pivots = pattern, np.full(size, np.inf)
        diagonal = values[:size]
        # In units of its floor, a pivot counts as zero at 1.
        live = (diagonal > floors) & np.isfinite(diagonal)
        self._scales = np.where(live, 1 / np.sqrt(np.where(live, floors, 1.0)), 0.0)
        scaled = partial(_scaled_lower, pattern.starts, pattern.columns, values, self._scales)
        self._lower, failed = lapack.dpotrf(scaled().T, lower=True, overwrite_a=True, clean=False)
        self._kept: Indices = np.arange(size)
        if failed or self._lower.diagonal().min(initial=np.inf) < CLEAR_PIVOT:
            lower, order, rank, _ = lapack.dpstrf(scaled().T, tol=1.0, lower=True, overwrite_a=True)
            self._kept, self._lower = order[:rank] - 1, np.asfortranarray(lower[:rank, :rank])
        self.pivots[self._kept] = np.square(self._lower.diagonal()) * np.where(live, floors, np.inf)[self._kept]

    def solve(self, sides: Sides, targets: Vector) -> Sides:
        rows, scales = separated(sides, len(targets)), self._scales[self._kept]
        result, scaled = np.zeros_like(rows), (rows[:, self._kept] * scales).T
        result[:, self._kept] = cho_solve((self._lower, True), scaled, check_finite=False).T * scales
        return interleaved(result)

    def inverse(self) -> Vector:
        """The inverse's values on the pattern."""
        size, rank = self.pattern.size, len(self._kept)
        if rank == 0:
            return np.zeros(size + len(self.pattern.columns))
        position, scales = np.zeros(size, np.uint32), np.where(np.isfinite(self.pivots), self._scales, 0.0)
        position[self._kept] = np.arange(rank)
        lower = lapack.dpotri(self._lower, lower=True)[0]
        return _picked(self.pattern.starts, self.pattern.columns, lower.T, position, scales)


@kernel("f8[:, ::1](u4[::1], u4[::1], V, V)")
def _scaled_lower(starts: Codes, columns: Codes, values: Vector, scales: Vector) -> Matrix:
    """The lower triangle, transposed. A row whose scale is 0 gets a clear pivot of its own, and touches no other."""
    size = len(scales)
    matrix = np.zeros((size, size))
    for j in range(size):
        matrix[j, j] = values[j] * scales[j] ** 2 if scales[j] else 1 / EPSILON
        for p in range(starts[j], starts[j + 1]):
            k = columns[p]
            matrix[min(j, k), max(j, k)] += values[size + p] * scales[j] * scales[k]
    return matrix


@kernel("f8[::1](u4[::1], u4[::1], M, u4[::1], V)")
def _picked(starts: Codes, columns: Codes, upper: Matrix, position: Codes, scales: Vector) -> Vector:
    size = len(scales)
    values = np.empty(size + len(columns))
    for j in range(size):
        values[j] = upper[position[j], position[j]] * scales[j] ** 2
        for p in range(starts[j], starts[j + 1]):
            a, b = position[j], position[columns[p]]
            values[size + p] = upper[min(a, b), max(a, b)] * scales[j] * scales[columns[p]]
    return values


class IterativeCore:
    """Conjugate gradients (Hestenes and Stiefel 1952), preconditioned by the diagonal.

    They run on the Schur complement of the first `count` rows, which is never formed.
    """

    def __init__(self, pattern: Pattern, values: Vector, floors: Vector, count: int, most_steps: int) -> None:
        self._pattern, self._count, self.most_steps = pattern, count, most_steps
        diagonal, entries = values[: pattern.size].copy(), values[pattern.size :]
        diagonal[:count][diagonal[:count] <= floors[:count]] = np.inf
        self._matrix = pattern.starts, pattern.columns, diagonal, entries, count
        rest = _complement_diagonal(*self._matrix)[count:]
        live = (rest > floors[count:]) & np.isfinite(rest)
        diagonal[count:][~live] = 0.0
        self._preconditioner = np.divide(1.0, rest, out=np.zeros(len(rest)), where=live)

    def solve(self, sides: Sides, targets: Vector, start: Matrix | None = None) -> Sides:
        """In place, until each side's residual, scaled by the root of the diagonal, is within its target.

        `start` has guesses for the first sides, as columns.
        """
        count, limits = self._count, np.square(np.append(targets, np.zeros(-len(targets) % LANES))).reshape(-1, LANES)
        guesses = [] if start is None else list(interleaved(start[count:].T * (self._preconditioner > 0)))
        forward(*self._matrix, sides)
        list(
            map_in_threads(lambda k: self._iterate(sides[k, count:], limits[k], *guesses[k : k + 1]), range(len(sides)))
        )
        backward(*self._matrix, sides)
        return sides

    def _iterate(self, x: Matrix, limits: Vector, guess: Matrix | None = None) -> None:
        """x holds the complement's sides, and then its solutions."""
        count, padded = self._count, empty_sides(self._pattern.size)
        residual, direction, squares = x.copy(), padded[count:], np.full(LANES, np.inf)
        times = partial(multiply, self._pattern, *self._matrix[2:4], padded, count)
        x[:] = direction[:] = 0.0 if guess is None else guess
        if guess is not None:
            residual -= times()[count:]
        for _ in range(self.most_steps):
            checkpoint()
            if not _turn(direction, residual, self._preconditioner, squares, limits):
                break
            _advance(x, residual, direction, times()[count:], squares)


@kernel("b1(f8[:, ::1], M, V, f8[::1], V)")
def _turn(direction: Matrix, residual: Matrix, preconditioner: Vector, squares: Vector, limits: Vector) -> bool:
    """The next directions, and whether any side needs one. A side that is finished has a square of 0."""
    total, by_side = zeros(), np.empty((1, LANES))
    for j in range(len(residual)):
        total = axpy(axpy(preconditioner[j], load(residual, j), zeros()), load(residual, j), total)
    store(by_side, 0, total)
    for k, square in enumerate(by_side[0]):
        goes_on = squares[k] > 0 and square > limits[k]
        by_side[0, k], squares[k] = (square / squares[k], square) if goes_on else (0.0, 0.0)
    ratios = load(by_side, 0)
    for j in range(len(residual)):
        store(direction, j, axpy(ratios, load(direction, j), axpy(preconditioner[j], load(residual, j), zeros())))
    return bool(squares.any())


@kernel("void(f8[:, ::1], f8[:, ::1], M, M, f8[::1])")
def _advance(x: Matrix, residual: Matrix, direction: Matrix, image: Matrix, squares: Vector) -> None:
    total, by_side = zeros(), np.empty((1, LANES))
    for j in range(len(x)):
        total = axpy(load(direction, j), load(image, j), total)
    store(by_side, 0, total)
    for k, curvature in enumerate(by_side[0]):
        by_side[0, k], squares[k] = (squares[k] / curvature, squares[k]) if curvature > 0 else (0.0, 0.0)
    lengths = load(by_side, 0)
    opposite = axpy(-1.0, lengths, zeros())
    for j in range(len(x)):
        store(x, j, axpy(lengths, load(direction, j), load(x, j)))
        store(residual, j, axpy(opposite, load(image, j), load(residual, j)))


@kernel("f8[::1](u4[::1], u4[::1], V, V, i8)")
def _complement_diagonal(starts: Codes, columns: Codes, diagonal: Vector, entries: Vector, count: int) -> Vector:
    result = diagonal.copy()
    for g in range(count):
        inverse = 1 / diagonal[g]
        for p in range(starts[g], starts[g + 1]):
            result[columns[p]] -= entries[p] * entries[p] * inverse
    return result
