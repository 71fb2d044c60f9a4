"""The criterion of a loss that is quadratic in the effects: exact for least squares, and a model of any other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import EPSILON, Matrix, Vector
from ...base.errors import Singular
from .components import Component, Root, places_of, roots_at, times_l
from .scales import Scale
from .system import Gram, System

LEAST_PRECISION = 1e-12  # That of a gradient after the sums and solves of a well conditioned fit.
SOLVE_ROUNDING, SUM_ROUNDING = 10 * EPSILON, 64 * EPSILON  # Those of a solve, per unit of condition, and of a cost.


@dataclass(frozen=True)
class Mode:
    """The effects that minimise the penalised loss at one `point`, and the criterion there.

    `slopes` are the loss's by the effects, and `cost` is the loss with the penalty.
    """

    point: Vector
    system: System
    spherical: Vector
    slopes: Vector
    cost: float
    scaling: Scale

    @property
    def roots(self) -> Sequence[Root]:
        return self.system.roots

    @cached_property
    def effects(self) -> Vector:
        return times_l(self.spherical, self.roots)

    @cached_property
    def _scaled(self) -> tuple[float, float, float]:
        system = self.system
        return self.scaling(self.cost, system.gram.size + system.integrated - system.penalised)

    @property
    def value(self) -> float:
        """Minus the log-likelihood."""
        return self._scaled[0] + self.system.log_determinant / 2

    @property
    def scale(self) -> float:
        return self._scaled[1]

    @property
    def df(self) -> float:
        """That of the `scale`."""
        return self._scaled[2]

    @property
    def precision(self) -> float:
        """The gradient's relative error. The normal equations lose the square of the groups' size over the noise's."""
        largest = max((float(np.abs(root.in_units).max()) for root in self.system.terms), default=0.0)
        return max(LEAST_PRECISION, SOLVE_ROUNDING * largest**2)

    @cached_property
    def by_factors(self) -> list[Matrix]:
        """The derivatives of `value` by each root's factor. The effects' own moves add nothing at their minimum."""
        products = (root.component.of(self.slopes) @ root.component.of(self.spherical).T for root in self.roots)
        return [trace + product / self.scale for trace, product in zip(self.system.traces(), products, strict=True)]

    @cached_property
    def gradient(self) -> Vector:
        return np.concatenate(list(map(Root.gradient, self.roots, self.by_factors)))

    def information(self) -> Matrix:
        """A Hessian that is cheap, positive and near the true one.

        Gilmour, Thompson and Cullis (1995), "Average information REML".
        """
        system, places = self.system, places_of([root.component for root in self.roots])
        moves, found = np.zeros((places[-1].stop, len(self.slopes))), np.zeros((places[-1].stop,) * 2)
        for root, place, by_factor in zip(self.roots, places, self.by_factors, strict=True):
            changes = root.changes @ root.factor.T
            root.component.of(moves[place])[...] = (changes + changes.swapaxes(1, 2)) @ root.component.of(self.slopes)
            found[place, place] = root.curvature(by_factor)
        images = system.gram.times(moves)
        sides = times_l(images, self.roots, transposed=True)
        squares = moves @ images.T - sides @ system.solve(sides.T)
        if np.isfinite(self.df):  # The scale is profiled out.
            squares -= np.outer(moves @ self.slopes, moves @ self.slopes) / (2 * self.cost)
        return np.asarray(found + (squares + squares.T) / (4 * self.scale))


@dataclass(frozen=True)
class Quadratic:
    """A loss that has this `cost` and these `slopes` at the effects `base`, and the `gram` as its Hessian.

    A base near the solution keeps the digits of a small residual. `floor` is the cost of mere rounding.
    """

    components: Sequence[Component]
    integrated: int
    scaling: Scale
    gram: Gram
    base: Vector
    slopes: Vector
    cost: float
    floor: float = 0.0

    def at(self, components: Sequence[Component], point: Vector) -> Mode:
        system = System(self.gram, roots_at(components, point), self.integrated)
        spherical = self.base.copy()
        spherical[: system.penalised] = 0.0
        spherical += system.step(self._slopes_without_effects, spherical)
        moves = times_l(spherical, system.roots) - self.base
        slopes = self.slopes + self.gram.times(moves)
        cost = self.cost + float((self.slopes + slopes) @ moves) / 2 + system.penalty(spherical) + self.floor
        if np.isfinite(self.scaling(1.0, 0).df) and not cost > SUM_ROUNDING * self.cost:
            raise Singular("No residual is left.")
        return Mode(point, system, spherical, slopes, cost, self.scaling)

    def near(self, _mode: Mode) -> "Quadratic":
        return self

    @cached_property
    def _slopes_without_effects(self) -> Vector:
        penalised = self.base.copy()
        penalised[max(component.span.stop for component in self.components) :] = 0.0
        return self.slopes - self.gram.times(penalised)
