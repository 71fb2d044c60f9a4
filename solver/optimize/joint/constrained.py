"""A joint likelihood's maximum with some contrasts held, for profiles and for the tests of Firth's fit."""

import math

import numpy as np
from scipy import linalg

from ...base.arrays import Matrix, Vector
from ...base.errors import NotConverged
from ..newton.local_model import Local
from ..newton.newton import newton
from ..regulariser import Regulariser
from .likelihood import JointLikelihood, JointObjective
from .maximise import Maximum

MOST_HALVINGS = 4  # Of a move so long that its start is undefined, as where thresholds cross.


class _OnPlane(JointLikelihood):
    """A likelihood at `origin` plus `axes` times a point."""

    def __init__(self, whole: JointLikelihood, origin: Vector, axes: Matrix) -> None:
        self._whole, self._origin, self._axes, self.shape = whole, origin, axes, whole.shape

    def start(self) -> Vector:
        return np.zeros(self._axes.shape[1])

    def local(self, point: Vector, curved: bool = True) -> Local:
        found, axes = self._whole.local(self._origin + self._axes @ point, curved), self._axes
        hessian = axes.T @ found.hessian @ axes if curved else found.hessian
        return found._replace(gradient=found.gradient @ axes, hessian=hessian)


class Constrained:
    """The least cost while independent `contrasts` of the point have given values. Each search starts near another."""

    def __init__(self, maximum: Maximum, contrasts: Matrix, start: Vector | None = None) -> None:
        objective, point, hessian = maximum.objective, maximum.descent.point, maximum.descent.hessian
        assert hessian is not None
        self._likelihood, self._contrasts = objective.likelihood, contrasts
        self._points = [point if start is None else start]
        self._axes = linalg.qr((contrasts / objective.scales).T)[0][:, len(contrasts) :] / objective.scales[:, None]
        moves = np.linalg.solve(hessian, contrasts.T)
        self._moves = moves @ np.linalg.inv(contrasts @ moves)  # Where the quadratic model has its least cost.

    @np.errstate(all="ignore")
    def cost(self, values: Vector, halvings: int = MOST_HALVINGS) -> float:
        nearest = min(self._points, key=lambda point: float(np.abs(self._contrasts @ point - values).sum()))
        gap, count = values - self._contrasts @ nearest, self._axes.shape[1]
        plane = _OnPlane(self._likelihood, origin := nearest + self._moves @ gap, self._axes)
        found = newton(JointObjective(plane, Regulariser.none(count), np.ones(count)), plane.start())
        if found.converged and math.isfinite(found.cost):
            self._points.append(origin + self._axes @ found.point)
            return found.cost
        if not halvings:
            raise NotConverged("A fit with some coefficients held stopped short of its maximum.", last_iterate={})
        self.cost(values - gap / 2, halvings - 1)
        return self.cost(values, halvings - 1)
