"""The penalty and the bounds on each coefficient."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solver.arrays import Indices, Mask, Matrix, Vector
from solver.methods.kinks.hinges import Hinges


@dataclass(frozen=True)
class Restraints:
    """The cost Σ l1·|b| + Σ l2·b² for b within the bounds.

    A method moves a point, which is b itself unless there is a `basis`: then b = basis·point, and only the
    bounds apply.
    """

    l1: Vector
    l2: Vector
    lower: Vector
    upper: Vector
    basis: Matrix | None = None

    @classmethod
    def none(cls, width: int) -> "Restraints":
        return cls(np.zeros(width), np.zeros(width), np.full(width, -np.inf), np.full(width, np.inf))

    @cached_property
    def penalised(self) -> bool:
        return bool(self.l1.any() or self.l2.any())

    @cached_property
    def bounded(self) -> Mask:
        return (self.lower > -np.inf) | (self.upper < np.inf)

    @cached_property
    def smooth(self) -> bool:
        return not (self.l1.any() or self.bounded.any())

    def of(self, chosen: Indices) -> "Restraints":
        return Restraints(self.l1[chosen], self.l2[chosen], self.lower[chosen], self.upper[chosen])

    def scaled(self, factor: float) -> "Restraints":
        return replace(self, l1=factor * self.l1, l2=factor * self.l2)

    def coefficients(self, points: Matrix) -> Matrix:
        return points if self.basis is None else points @ self.basis.T

    def cost(self, points: Matrix) -> Vector:
        """Of one point, or of each row of a matrix."""
        return np.abs(points) @ self.l1 + np.square(points) @ self.l2 if self.penalised else np.zeros(points.shape[:-1])

    def change(self, old: Vector, new: Vector) -> float:
        """The rise in cost, free of the rounding of the two totals."""
        if not self.penalised:
            return 0.0
        return float(self.l1 @ (np.abs(new) - np.abs(old)) + self.l2 @ ((new - old) * (new + old)))

    def clipped(self, points: Matrix) -> Matrix:
        if self.basis is None:
            return np.clip(points, self.lower, self.upper)
        coefficients = self.coefficients(points)
        excess = coefficients - np.clip(coefficients, self.lower, self.upper)
        return points - np.linalg.solve(self.basis, excess.T).T if excess.any() else points

    def hinges(self, point: Vector, scales: Vector) -> tuple[Hinges, Vector, Indices, Vector]:
        """The L1 terms and bounds as hinges, with the slope that is left over; each one's coefficient and place."""
        groups = [np.flatnonzero(chosen) for chosen in (self.l1 > 0, self.lower > -np.inf, self.upper < np.inf)]
        owners = np.concatenate(groups)
        places = np.concatenate([np.zeros(len(groups[0])), self.lower[groups[1]], self.upper[groups[2]]])
        jumps = np.concatenate([2 * self.l1[groups[0]], np.full(len(owners) - len(groups[0]), np.inf)])
        rows = (np.eye(len(point)) if self.basis is None else self.basis)[owners]
        # In the units of eta, like the data's own hinges.
        sizes = np.linalg.norm(rows / scales, axis=1)
        factors = np.repeat([1.0, 1.0, -1.0], [len(group) for group in groups]) / sizes
        gaps = factors * (places - self.coefficients(point)[owners])
        hinges = Hinges(np.asfortranarray(rows * factors[:, None]), gaps, jumps * sizes)
        return hinges, self.l1 + 2 * self.l2 * point, owners, places
