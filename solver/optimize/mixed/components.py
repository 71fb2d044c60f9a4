"""Variance components, and the parameters by which they are searched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from ...base.arrays import Indices, Matrix, Vector

ZERO = 1e-4  # An effect's standard deviation, in its sampling errors, below which it is 0.
ROOT_TINY = 1e-150  # Keeps 0/0 out of ratios whose limit does not matter.


@dataclass(frozen=True)
class Component:
    """The effects at `span`: q runs of levels, with one q × q covariance for all the levels.

    A smooth has q = 1, and its curves are the levels. Effects of the size of `unit` are as large as their own
    sampling errors, which frees the search of the data's units. `stretch` is a further change of units, to suit
    one point of the search. `least` is the size that stands for 0.
    """

    span: slice
    unit: Matrix
    stretch: Matrix
    least: float = 0.0

    @property
    def q(self) -> int:
        return len(self.unit)

    @property
    def levels(self) -> int:
        return int(self.span.stop - self.span.start) // self.q

    @property
    def count(self) -> int:
        """Of its parameters."""
        return self.q * (self.q + 1) // 2

    def of(self, x: Matrix) -> Matrix:
        """A view of its part of a vector, or of each row of a matrix, as (..., q, levels)."""
        return x[..., self.span].reshape(*x.shape[:-1], self.q, self.levels)

    def at(self, in_units: Matrix) -> "Root":
        """The root with the same covariance as one given `in_units`, stretched along its axes, longest first.

        Otherwise the least turn of a long axis would swamp a short one, and the search would face a narrow, curved
        valley. A variance of 0 also comes last, where it leaves the other parameters their meaning.
        """
        axes, sizes, _ = np.linalg.svd(in_units)
        lengths = np.hypot(1.0, sizes) if self.q > 1 else np.ones(1)
        parameters = np.diag(np.arcsinh(sizes / lengths))[_lower(self.q)]
        return Root(replace(self, stretch=axes * lengths), parameters)


@cache
def _lower(q: int) -> tuple[Indices, Indices]:
    return np.tril_indices(q)


class Root:
    """A component's block of L: `factor` = unit·stretch·T, where T is lower triangular and holds the parameters.

    Those on the diagonal go through sinh. It is linear near 0, so a singular covariance is an ordinary minimum and
    needs no bounds. Far from 0 it is exponential, so a large variance is searched by its logarithm.
    """

    def __init__(self, component: Component, parameters: Vector) -> None:
        self.component, self.parameters = component, parameters
        rows, columns = _lower(component.q)
        self._triangle = np.zeros((component.q, component.q))
        self._triangle[rows, columns] = np.where(rows == columns, np.sinh(parameters), parameters)
        self._slopes = np.where(rows == columns, np.cosh(parameters), 1.0)
        self.in_units: Matrix = component.stretch @ self._triangle
        self.factor: Matrix = component.unit @ self.in_units

    @property
    def covariance(self) -> Matrix:
        return self.factor @ self.factor.T

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self._triangle.any(axis=0)))

    def snapped(self) -> Vector:
        """The parameters, with exactly 0 for the directions in which the effects are negligible."""
        negligible = np.linalg.norm(self.in_units, axis=0) < ZERO
        return np.where(negligible[_lower(self.component.q)[1]], self.component.least, self.parameters)

    @cached_property
    def _changes(self) -> Matrix:
        changes = np.zeros((self.component.count, *self._triangle.shape))
        changes[np.arange(len(changes)), *_lower(self.component.q)] = self._slopes
        return changes

    @cached_property
    def changes(self) -> Matrix:
        """The derivatives of `factor`, one for each parameter."""
        return np.asarray(self.component.unit @ self.component.stretch @ self._changes)

    def gradient(self, by_factor: Matrix) -> Vector:
        return self.changes.reshape(len(self.changes), -1) @ by_factor.ravel()

    def curvature(self, by_factor: Matrix) -> Matrix:
        """What the Hessian gains from the covariance being a square: all that it has where a variance is 0.

        Downward curvature is mirrored, so that a step leads away from a 0 that is no minimum.
        """
        left, sizes, right = np.linalg.svd(self._triangle)
        # The derivative by T is 2·G·T, where G is that by the covariance. This solves for 2·G, in T's own axes.
        rotated = (self.component.unit @ self.component.stretch @ left).T @ by_factor @ right.T * sizes
        values, axes = np.linalg.eigh((rotated + rotated.T) / (sizes[:, None] ** 2 + sizes**2 + ROOT_TINY))
        parts = ((left @ axes * np.sqrt(np.abs(values))).T @ self._changes).reshape(self.component.count, -1)
        return np.asarray(parts @ parts.T)


def roots_at(components: Sequence[Component], point: Vector) -> list[Root]:
    """The components' parameters come first in a `point`, in order."""
    return list(map(Root, components, (point[place] for place in places_of(components))))


def places_of(components: Sequence[Component]) -> list[slice]:
    ends = [0, *accumulate(component.count for component in components)]
    return list(map(slice, ends, ends[1:]))


def times_l(x: Matrix, roots: Sequence[Root], transposed: bool = False) -> Matrix:
    """L or Lᵀ times a vector, or times each row of a matrix."""
    result = x.copy()
    for root in roots:
        if len(root.factor) == 1:
            result[..., root.component.span] *= root.factor[0, 0]
        else:
            np.matmul(root.factor.T if transposed else root.factor, root.component.of(x), out=root.component.of(result))
    return result
