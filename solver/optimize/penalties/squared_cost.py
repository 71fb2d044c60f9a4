"""The mean squared residual on some training rows, as a quadratic in the coefficients."""

import math
from functools import cached_property

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.errors import NotConverged
from ...linalg.moments import Deviations, Scatter, as_slice
from ..quadratic.solve import CoordinateDescent
from ..regulariser import Regulariser
from .plan import Plan
from .screening import screened_path


class SquaredCost:
    """A free intercept is left out: `regulariser` holds it at 0, the columns are centred, and `completed` adds it."""

    def __init__(self, moments: Scatter | Deviations, plan: Plan) -> None:
        self.moments, self.plan, self.width = moments, plan, len(plan.names)
        self.regulariser = plan.without_intercept(plan.regulariser(moments))
        self.is_wide, self.sizes = isinstance(moments, Deviations), plan.sizes(moments)
        self._uncentred = moments.means * (not plan.free_intercept)

    @cached_property
    def gradient_at_zero(self) -> Vector:
        return np.asarray(self.gradients(np.zeros((1, self.width)))[0])

    def hessian(self, columns: Indices) -> Matrix:
        hessian = self.moments.among(columns)
        hessian *= 2 / self.moments.weight
        if not self.plan.free_intercept:
            hessian += 2 * np.outer(self._uncentred[columns], self._uncentred[columns])
        return hessian

    def root(self, columns: Indices, scales: Vector) -> Matrix:
        """A row for each column, divided by its scale. Unscaled, their products are the hessian's entries."""
        assert isinstance(self.moments, Deviations)
        chosen = self.moments.columns[as_slice(columns)]
        root = chosen * (math.sqrt(2 / self.moments.weight) / scales)[:, None]
        if self.plan.free_intercept:
            return root
        return np.column_stack([root, math.sqrt(2) * self._uncentred[columns] / scales])

    def gradients(self, path: Matrix) -> Matrix:
        vectors = with_target(path)
        gradients = self.moments.times(vectors * (2 / self.moments.weight))
        if not self.plan.free_intercept:
            gradients += 2 * np.outer(vectors @ self._uncentred, self._uncentred)
        return gradients[:, :-1]

    def completed(self, path: Matrix) -> Matrix:
        """The same array, with the best intercept written into each row."""
        if self.plan.free_intercept:
            means = self.moments.means
            path[:, 0] = means[-1] - path[:, 1:] @ means[1:-1]
        return path

    def path(self, strengths: Vector, start: Vector) -> Matrix:
        return self.completed(self.descend(strengths, start, self.regulariser))

    def descend(self, strengths: Vector, start: Vector, regulariser: Regulariser) -> Matrix:
        """The minimum at each strength by coordinate descent: on all columns if tall, and a working set if wide."""
        start = regulariser.clipped(start)

        def solve(columns: Indices, batch: Vector, origin: Vector) -> Matrix:
            hessian = self.hessian(columns)
            gradient = self.gradient_at_zero[columns] + hessian @ origin
            descent = CoordinateDescent(hessian, gradient, origin, regulariser.on(columns))
            if len(path := descent.along(batch)) < len(batch):
                raise self.not_converged(columns, descent.coefficients)
            return path

        if not self.is_wide:
            return solve(np.arange(self.width), strengths, start)
        return screened_path(regulariser, strengths, start, solve, self.gradients)

    def not_converged(self, columns: Indices, values: Vector) -> NotConverged:
        return NotConverged(
            "The terms are too nearly dependent for so small a penalty. Raise lambda, remove near copies, or use "
            "legendre or spline for high powers.",
            last_iterate={
                self.plan.names[j]: float(value)
                for j, value in zip(columns, values, strict=True)
                if j or not self.plan.free_intercept
            },
            field="penalty",
        )


def with_target(path: Matrix) -> Matrix:
    """The multiples of the columns and the target that add up to minus the residual."""
    return np.column_stack([path, np.full(len(path), -1.0)])
