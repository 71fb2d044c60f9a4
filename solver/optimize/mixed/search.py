"""The checked minimum of a criterion, by Newton's method.

The first steps use the average information as the Hessian. The last use the true one, from differences of the exact
gradient. It shows that the point is a minimum, and gives the parameters' covariance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.errors import NotConverged, Singular
from ...base.run import checkpoint, require_memory
from ...losses.shape import Shape
from ..newton.local_model import Local
from ..newton.newton import Descent, newton
from ..regulariser import Regulariser
from .components import Component, Root, places_of, roots_at
from .quadratic import SUM_ROUNDING, Mode, Quadratic

TOLERANCE = 1e-5  # The last step is still taken, and leaves an error of about its square.
NEGLIGIBLE = 1e-8  # A last step that is not worth one more evaluation.
CHEAP_STEPS, EXACT_STEPS, MOST_RESTARTS = 16, 12, 10
STEPS_PER_STRETCH = 4
NO_PRECISION = 0.03  # The relative error of a gradient that is mostly rounding.
FARTHEST = 30.0  # A variance of exp(60) times its sampling variance leaves the criterion no digits.
NEARBY = 0.5  # Gradients at points this close refine the average information.
FLAT = 1e-7  # The share of the largest curvature that differences cannot tell from none.
# Past these, random terms and smooths are not tried at other sizes, as each try is a costly factorisation.
MANY_EFFECTS, MANY_COLUMNS = 1_000, 300
LEAST_GAIN = 1e-7  # In log-likelihood, for another point to count as lower.
SADDLE_STEPS = (1.0, -1.0, 0.1, -0.1, 0.01)  # Steps along a direction of downward curvature.
# Sizes of a component, in sampling errors, at which to look for a lower minimum.
TRIAL_SIZES = (1e-3, 0.5, 2.0, 10.0, 50.0, 200.0, 1500.0, 3e4)
MOST_DIFFERENCED = 60  # Past so many fixed coefficients, their block of the Hessian is the cheap one.
_FAILURES = (Singular, NotConverged, np.linalg.LinAlgError)


class Criterion(Protocol):
    def at(self, components: Sequence[Component], point: Vector) -> Mode: ...

    def near(self, mode: Mode) -> Quadratic:
        """A model of itself that needs no pass over the rows."""
        ...


class Estimates(NamedTuple):
    """What follows from the parameters and is reported, or the derivatives of that along one of them."""

    scale: Matrix
    effects: Vector
    covariance: Matrix
    variances: Vector

    @classmethod
    def of(cls, mode: Mode) -> "Estimates":
        system = mode.system
        root = system.scales[:, None] * system.dense_root if system.terms else np.zeros((0, 0))
        variances = np.concatenate([each.covariance.ravel() for each in mode.roots])
        return cls(np.array(mode.scale), mode.effects, mode.scale * root @ root.T, mode.scale * variances)


@dataclass(frozen=True, kw_only=True)
class VarianceOptimum(Descent):
    """`changes` has the derivatives of the estimates, with a first axis over the components' parameters.

    It is not the `lowest` if a lower point was seen, from which the search found no minimum.
    """

    mode: Mode
    hessian: Matrix
    changes: Estimates
    lowest: bool = True


class _CriterionObjective:
    """The criterion as Newton's method sees it. A point at which it cannot be computed costs infinitely much."""

    shape, needs_hessian = Shape(convex=False), True

    def __init__(self, criterion: Criterion, components: Sequence[Component], upper: Vector, exact: bool) -> None:
        self.criterion, self.components, self.scales = criterion, components, np.ones(len(upper))
        self.regulariser = Regulariser.within(np.full(len(upper), -np.inf), upper)
        self.count = sum(component.count for component in components)
        self.exact, self.visited = exact, list[tuple[Vector, Vector]]()
        self.last: Mode | None = None
        self.differenced: dict[bytes, Estimates] = {}  # By Hessian, as that is all that Newton's method hands back.

    def mode(self, point: Vector) -> Mode:
        if self.last is None or not np.array_equal(point, self.last.point):
            checkpoint()
            if not np.abs(point[: self.count]).max() < FARTHEST:
                raise NotConverged("A variance grows without end.")
            if (mode := self.criterion.at(self.components, point)).precision > NO_PRECISION:
                raise NotConverged("The groups' variance leaves no digits for the rows'.")
            self.last = mode
        return self.last

    def cost(self, point: Vector) -> float:
        try:
            return self.mode(point).value
        except _FAILURES:
            return math.inf

    def local(self, point: Vector, hessian: Matrix | None = None) -> Local:
        try:
            mode = self.mode(point)
            hessian = self._differences(mode) if self.exact else self._refined(mode)
        except _FAILURES:
            return Local(math.inf, np.zeros(len(point)), np.eye(len(point)), 1.0, 0.0, 1.0)
        noise = mode.precision * (mode.cost / mode.scale + 1) + SUM_ROUNDING * abs(mode.value)
        return Local(mode.value, mode.gradient, hessian, 1 + abs(hessian.trace()), noise, 1.0)

    def unit(self, point: Vector) -> float:
        return 1.0

    def recession_direction(self, point: Vector, among: Indices | None = None) -> Vector | None:
        return None

    def _refined(self, mode: Mode) -> Matrix:
        """The average information, made to agree with the last changes in the gradient by BFGS updates."""
        hessian = mode.information()
        for point, gradient in self.visited[-2:]:
            move, change = mode.point - point, mode.gradient - gradient
            image = hessian @ move
            if np.abs(move).max() < NEARBY and 0 < move @ image / 10 < move @ change:
                hessian += np.outer(change, change) / (move @ change) - np.outer(image, image) / (move @ image)
        self.visited.append((mode.point, mode.gradient))
        return hessian

    def _differences(self, mode: Mode) -> Matrix:
        size, step, here = len(mode.point), math.sqrt(mode.precision), Estimates.of(mode)
        require_memory((len(self.differenced) + 3) * self.count * sum(map(np.size, here)), "the variances' errors")
        count = size if size - self.count <= MOST_DIFFERENCED else self.count
        hessian, changes = mode.information() if count < size else np.empty((size, size)), []
        for j, move in enumerate(step * np.eye(size)[:count]):
            checkpoint()
            there = self.criterion.at(self.components, mode.point + move)
            hessian[j] = (there.gradient - mode.gradient) / step
            if j < self.count:
                changes.append([(b - a) / step for a, b in zip(here, Estimates.of(there), strict=True)])
        hessian[count:, :count] = hessian[:count, count:].T
        hessian = (hessian + hessian.T) / 2
        self.differenced[hessian.tobytes()] = Estimates(*map(np.array, zip(*changes, strict=True)))
        return hessian


class SearchPoint(NamedTuple):
    """A point of the search: a root for each component, and any `further` parameters."""

    roots: Sequence[Root]
    further: Vector

    @classmethod
    def of(cls, components: Sequence[Component], point: Vector) -> "SearchPoint":
        return cls(roots_at(components, point), point[places_of(components)[-1].stop :])

    @property
    def components(self) -> list[Component]:
        return [root.component for root in self.roots]

    @property
    def point(self) -> Vector:
        return np.concatenate([*(root.parameters for root in self.roots), self.further])

    @property
    def snapped(self) -> Vector:
        return np.concatenate([*map(Root.snapped, self.roots), self.further])

    def stretched(self) -> "SearchPoint":
        return SearchPoint([root.component.at(root.in_units) for root in self.roots], self.further)


def rough_minimum(criterion: Criterion, place: SearchPoint, upper: Vector, tolerance: float) -> tuple[SearchPoint, int]:
    """With the number of steps. Every few of them, the units are stretched afresh."""
    steps, turn = 0, STEPS_PER_STRETCH if any(component.q > 1 for component in place.components) else CHEAP_STEPS
    for _ in range(CHEAP_STEPS // turn):
        end = newton(_CriterionObjective(criterion, place.components, upper, exact=False), place.point, tolerance, turn)
        place, steps = SearchPoint.of(place.components, end.point).stretched(), steps + end.iterations
        if end.converged:
            break
    return place, steps


@np.errstate(all="ignore")  # Trial points overflow as a matter of course, and are then passed over.
def minimum(criterion: Criterion, place: SearchPoint, upper: Vector) -> VarianceOptimum:
    """The lowest that is found from `place`, and from any lower one that turns up on looking around.

    On very few rows the likelihood may rise without end toward a perfect fit. The last true minimum then stands.
    """
    found, objective = _local_minimum(criterion, place, upper)
    for _ in range(MOST_RESTARTS):
        if (lower := _lower_point(objective, found)) is None:
            break
        try:
            better, objective = _local_minimum(criterion, lower, upper)
        except _FAILURES:
            return replace(found, lowest=False)
        found = replace(better, iterations=found.iterations + better.iterations)
    return found


def _local_minimum(
    criterion: Criterion, place: SearchPoint, upper: Vector
) -> tuple[VarianceOptimum, _CriterionObjective]:
    iterations = 0
    for _ in range(MOST_RESTARTS):
        place, steps = rough_minimum(criterion, place, upper, TOLERANCE)
        objective, start = _CriterionObjective(criterion, place.components, upper, exact=True), place.snapped
        end = newton(objective, start, max(TOLERANCE, math.sqrt(objective.mode(start).precision)), EXACT_STEPS)
        place, iterations = SearchPoint.of(place.components, end.point), iterations + steps + end.iterations
        # After a long way, the units no longer suit the point.
        if end.converged and end.hessian is not None and np.abs(end.point - start).max() < NEARBY:
            last, point = objective.last, place.snapped
            is_last = last is not None and (np.abs(last.point - point) <= NEGLIGIBLE * (point != 0)).all()
            mode = last if last and is_last else objective.mode(point)
            if (lower := _down_from_saddle(objective, mode, end.hessian)) is None:
                changes = objective.differenced[end.hessian.tobytes()]
                descent = mode.point, mode.value, iterations, end.optimality, True
                return VarianceOptimum(*descent, hessian=end.hessian, mode=mode, changes=changes), objective
            place = SearchPoint.of(place.components, lower)
        place = place.stretched()
    raise NotConverged("The search did not settle.")


def _least_gain(mode: Mode) -> float:
    return max(LEAST_GAIN, 100 * mode.precision * mode.cost / mode.scale)


def _down_from_saddle(objective: _CriterionObjective, mode: Mode, hessian: Matrix) -> Vector | None:
    values, axes = np.linalg.eigh(hessian)
    steps = SADDLE_STEPS if values[0] < -FLAT * max(values[-1], 1.0) else ()
    points = (objective.regulariser.clipped(mode.point + step * axes[:, 0]) for step in steps)
    return next((point for point in points if objective.cost(point) < mode.value - _least_gain(mode)), None)


def _lower_point(objective: _CriterionObjective, found: VarianceOptimum) -> SearchPoint | None:
    """One at which a component has quite another size. A model of the criterion picks the most promising."""
    mode, criterion = found.mode, objective.criterion
    places = [here := SearchPoint.of(objective.components, mode.point)]
    for k, own in enumerate(here.components):
        size = mode.system.gram.size
        is_cheap = size <= MANY_EFFECTS if own.span.stop <= size else len(mode.spherical) - size <= MANY_COLUMNS
        for trial in TRIAL_SIZES if is_cheap else ():
            roots = [*here.roots[:k], own.at(trial * np.eye(own.q)), *here.roots[k + 1 :]]
            places.append(here._replace(roots=roots))
    if len(places) == 1:
        return None

    def cost(of: Criterion, place: SearchPoint) -> float:
        return _CriterionObjective(of, place.components, objective.regulariser.upper, exact=False).cost(place.point)

    model, gain = criterion.near(mode), _least_gain(mode)
    costs = [cost(model, place) for place in places]
    best = places[int(np.argmin(costs))]
    return best if min(costs) < costs[0] - gain and cost(criterion, best) < mode.value - gain else None
