"""Nonlinear least squares from many starts at once.

Moré (1978), "The Levenberg-Marquardt algorithm: implementation and theory", for the scaling. Parameters
that enter linearly go undamped, which gives the step of Kaufman (1975), "A variable projection method
for solving separable nonlinear least squares problems". The caller evaluates the curve for all starts
together, and kernels track each descent's damping.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...base.arrays import EPSILON, TINY, Indices, Mask, Matrix, Vector
from ...base.compiled import kernel
from ...base.run import checkpoint
from .triangles import step_into

MOST_REJECTIONS = 12
LEAST_DAMPING = 1e-24
SHORT_STEP = 1e-3  # As a share of the residuals.
# What is kept about each descent. `PREDICTED` is the fall in the sum of squares that its trial step should bring.
OPTIMALITY, DAMPING, REJECTIONS, PREDICTED = range(4)
_LINEARISED = "f8[:, ::1], f8[:, :, ::1], f8[::1], f8[::1], f8[::1]"
EXACT_FIT = 1e9  # Residuals within this many roundings of 0 have too few digits to measure a step against.


class Linearised(NamedTuple):
    """Points, each with the triangle of its weighted Jacobian and residuals.

    `squares` is infinite where either is undefined. `noise` is the length of the residuals' rounding error,
    and `rounding` bounds the error that this makes in `squares`.
    """

    points: Matrix
    triangles: Matrix
    squares: Vector
    noise: Vector
    rounding: Vector

    @classmethod
    def of(cls, points: Matrix, triangles: Matrix, response_length: float) -> "Linearised":
        points = np.array(points, order="C")
        return cls(points, triangles, *_measures(points, triangles, response_length))

    def put(self, chosen: Mask, other: "Linearised") -> None:
        for own, new in zip(self, other, strict=True):
            own[chosen] = new

    def optimality(self, lower: Vector, upper: Vector) -> float:
        """Of the first point."""
        return _optimality(self.points[0], self.triangles[0], self.squares[0], self.noise[0], lower, upper)


def levenberg_marquardt(
    linearise: Callable[[Matrix, Vector | None], Linearised],
    starts: Matrix,
    n_undamped: int,
    bounds: tuple[Vector, Vector],
    tolerance: float,
    most_steps: int,
    first_damping: float,
) -> tuple[Linearised, int]:
    """Where each start ends, and the number of steps.

    `linearise` is told the sums of squares to beat, and may improve the undamped parameters, which come first.
    It is told None where the steps are too short for that to matter.
    """
    here = linearise(starts, np.full(len(starts), np.inf))
    progress, scales = np.zeros((len(starts), 4)), np.zeros(starts.shape)
    progress[:, OPTIMALITY], progress[:, DAMPING] = np.nan, first_damping
    for steps in range(most_steps):
        checkpoint()
        going, trials, short = _propose(*here[:4], progress, scales, n_undamped, *bounds, tolerance)
        if not len(going):
            return here, steps
        _accept_or_reject(*here, *linearise(trials, None if short else here.squares[going]), going, progress, *bounds)
    return here, most_steps


@kernel("UniTuple(f8[::1], 3)(M, f8[:, :, ::1], f8)")
def _measures(points: Matrix, triangles: Matrix, response_length: float) -> tuple[Vector, Vector, Vector]:
    count, width = points.shape
    squares, noise, rounding = np.zeros(count), np.zeros(count), np.zeros(count)
    for k in range(count):
        terms = 0.0
        for i in range(width + 1):
            squares[k] += triangles[k, i, width] ** 2
            for j in range(i, width):
                # Rounding a parameter moves the curve by about as much as rounding inside the expression does.
                terms += abs(triangles[k, i, j] * points[k, j])
        if not math.isfinite(squares[k] + terms):
            squares[k] = math.inf
        noise[k] = EPSILON * (response_length + terms)
        rounding[k] = 4 * (noise[k] * (math.sqrt(squares[k]) + noise[k]) + EPSILON * squares[k])
    return squares, noise, rounding


@kernel()
def _full_gain(point: Vector, triangle: Matrix, lower: Vector, upper: Vector) -> float:
    return step_into(np.zeros(len(point)), triangle, point, np.zeros(len(point)), lower, upper)


@kernel("f8(f8[::1], f8[:, ::1], f8, f8, V, V)")
def _optimality(point: Vector, triangle: Matrix, squares: float, noise: float, lower: Vector, upper: Vector) -> float:
    """The share of the residuals that a full Gauss-Newton step would remove, where rounding does not hide it."""
    share = math.sqrt(abs(_full_gain(point, triangle, lower, upper))) / (math.sqrt(squares) + EXACT_FIT * noise + TINY)
    return share if math.isfinite(squares + share) else math.inf


@kernel("Tuple((i8[::1], f8[:, ::1], b1))(f8[:, ::1], f8[:, :, ::1], V, V, f8[:, ::1], f8[:, ::1], i8, V, V, f8)")
def _propose(
    points: Matrix,
    triangles: Matrix,
    squares: Vector,
    noise: Vector,
    progress: Matrix,
    scales: Matrix,
    n_undamped: int,
    lower: Vector,
    upper: Vector,
    tolerance: float,
) -> tuple[Indices, Matrix, bool]:
    """The descents that go on, the point that each tries next, and whether all those steps are short."""
    count, width = points.shape
    going, trials, weights, found = np.zeros(count, np.int64), np.zeros((count, width)), np.zeros(width), 0
    short = True
    for k in range(count):
        state = progress[k]
        if math.isnan(state[OPTIMALITY]):
            state[OPTIMALITY] = _optimality(points[k], triangles[k], squares[k], noise[k], lower, upper)
        if state[OPTIMALITY] <= tolerance or squares[k] == math.inf or state[REJECTIONS] >= MOST_REJECTIONS:
            continue
        for j in range(n_undamped, width):
            unexplained = 0.0  # The column's length, less what the undamped ones explain.
            for i in range(n_undamped, j + 1):
                unexplained = math.hypot(unexplained, triangles[k, i, j])
            # A scale shrinks slowly, lest a parameter run off as soon as the curve stops depending on it.
            scales[k, j] = max(0.7 * scales[k, j], unexplained)
            weights[j] = math.sqrt(state[DAMPING]) * scales[k, j]
        state[PREDICTED] = step_into(trials[found], triangles[k], points[k], weights, lower, upper)
        near = state[OPTIMALITY] < SHORT_STEP and state[PREDICTED] < SHORT_STEP**2 * squares[k]
        short = short and near and state[REJECTIONS] == 0
        going[found] = k
        found += 1
    return going[:found], trials[:found], short


@kernel(f"void({_LINEARISED}, {_LINEARISED}, i8[::1], f8[:, ::1], V, V)")
def _accept_or_reject(
    points: Matrix,
    triangles: Matrix,
    squares: Vector,
    noise: Vector,
    rounding: Vector,
    new_points: Matrix,
    new_triangles: Matrix,
    new_squares: Vector,
    new_noise: Vector,
    new_rounding: Vector,
    going: Indices,
    progress: Matrix,
    lower: Vector,
    upper: Vector,
) -> None:
    """Move each descent to its trial point if that is better, and adapt its damping."""
    for t in range(len(going)):
        k, state = going[t], progress[going[t]]
        optimality = _optimality(new_points[t], new_triangles[t], new_squares[t], new_noise[t], lower, upper)
        fall, predicted = squares[k] - new_squares[t], state[PREDICTED]
        if predicted < rounding[k]:
            # Close to the optimum the cost changes by less than its rounding, so the gradient judges the step.
            # A step that only the damping made too short to judge goes ahead, so that the damping eases.
            overdamped = state[REJECTIONS] == 0 and state[DAMPING] > LEAST_DAMPING
            overdamped = overdamped and predicted < _full_gain(points[k], triangles[k], lower, upper) / 10
            better, gain_ratio = fall > -rounding[k] and (overdamped or optimality < state[OPTIMALITY]), 1.0
            headway = better and (overdamped or optimality < 0.95 * state[OPTIMALITY])
            state[REJECTIONS] = 0 if headway else state[REJECTIONS] + (1 if better else 3)
        else:
            better, gain_ratio = fall > 0, fall / predicted
            state[REJECTIONS] = 0 if better else state[REJECTIONS] + 1
        if not better:
            state[DAMPING] = max(state[DAMPING], LEAST_DAMPING) * 2.0 ** (1 + state[REJECTIONS])
            continue
        state[DAMPING] *= 0.1 if gain_ratio > 0.9 else max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3)
        state[OPTIMALITY], squares[k], noise[k], rounding[k] = optimality, new_squares[t], new_noise[t], new_rounding[t]
        for j in range(len(lower)):
            points[k, j] = new_points[t, j]
        for i, j in np.ndindex(triangles[k].shape):
            triangles[k, i, j] = new_triangles[t, i, j]
