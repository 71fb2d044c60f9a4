"""The penalised maxima of a joint likelihood on one set of rows, by proximal Newton steps."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ...base.arrays import Indices, Matrix, Vector
from ...base.run import require_memory
from ...base.threads import CORES
from ...data.narrowing import on_columns
from ...data.rows import Rows
from ...linalg.products import WIDEST_FOR_KERNEL
from ...linalg.triangles import SHORTEST
from ..newton.newton import SHORT_STEP, Descent, newton
from ..penalties.screening import screened_path
from ..regulariser import Regulariser
from ..solution import Solution
from .likelihood import JointObjective
from .maximise import JointModel, failure

PATH_TOLERANCE, BORROWED_STEPS = 1e-5, 4  # A path's fit takes so many steps with an earlier Hessian before its own.
NEARLY = 0.99  # A column that is pulled this near to entering takes part in the last steps, lest they wake it.
SINGULAR = 1e-12  # A scaled Hessian's eigenvalue this small is a dependency among the terms.


class JointPath:
    """`by_column` is the penalty on each column for a strength of 1.

    With `anchored`, the first copy of each unpenalised column stays at 0, as nothing else would fix it.
    """

    def __init__(self, model: JointModel, rows: Rows, by_column: Regulariser, anchored: bool) -> None:
        self._model, self._rows, self.columns = model, rows, model.arrangement.columns(rows.width)
        self.likelihood, self._scales = model.on(rows), rows.scales()[self.columns]
        regulariser, count = by_column.on(self.columns), len(self.columns)
        self.regulariser = regulariser.pinned((np.arange(count) < anchored * rows.width) & ~regulariser.penalised)
        self._is_screened = regulariser.l1.any() and count > min(WIDEST_FOR_KERNEL, rows.count)

    def at_rest(self) -> Vector:
        """The maximum with every penalised coefficient at 0."""
        free = np.flatnonzero(self.regulariser.movable & ~self.regulariser.penalised)
        found = np.zeros(len(self.columns))
        found[free] = self._among(free, np.zeros(1), self.likelihood.start()[free], SHORT_STEP)[0]
        return found

    def gradients(self, path: Matrix) -> Matrix:
        """Of the mean loss."""
        return np.array([self.likelihood.local(point, False).gradient for point in path]) / self._rows.count

    def follow(self, strengths: Vector, start: Vector) -> Matrix:
        start = self.regulariser.clipped(start)
        if self._is_screened:
            return screened_path(self.regulariser, strengths, start, self._among, self.gradients)
        return self._among(np.arange(len(start)), strengths, start)

    @np.errstate(all="ignore")
    def finish(self, strength: float, start: Vector) -> Solution:
        """The checked maximum, from a `start` on the path."""
        chosen: Indices = np.arange(len(start))
        if self._is_screened:
            pulls = np.abs(self.gradients(start[None])[0])
            chosen = np.flatnonzero((start != 0) | (pulls >= NEARLY * strength * self.regulariser.l1))
        unit, places = self._narrowed(chosen)
        objective = replace(unit, regulariser=unit.regulariser.scaled(strength), needs_hessian=True)
        found, coefficients = self._checked(objective, places, start[places], SHORT_STEP), np.zeros(len(start))
        coefficients[places] = found.point
        facts = "newton", found.iterations, found.cost / self._rows.count, found.optimality
        return Solution(coefficients, self._model.loss, *facts, _degrees(objective, found))

    def _kept(self, places: Indices) -> Indices:
        """The columns of these coefficients, and the first, which every likelihood needs."""
        return np.union1d(self.columns[places], [0]).astype(int)

    def _narrowed(self, chosen: Indices) -> tuple[JointObjective, Indices]:
        """An objective on the columns of the `chosen` coefficients, with the places of all their coefficients."""
        rows, kept = self._rows, self._kept(chosen)
        places = np.flatnonzero(np.isin(self.columns, kept))
        require_memory((8 + 3 * CORES) * len(places) ** 2, f"Newton's method on {len(places):,} coefficients")
        own = self.regulariser.on(places).pinned(~np.isin(places, chosen)).scaled(rows.count)
        likelihood = self.likelihood if len(kept) == rows.width else self._model.on(on_columns(rows, kept))
        return JointObjective(likelihood, own, self._scales[places], may_separate=True), places

    @np.errstate(all="ignore")
    def _among(self, chosen: Indices, strengths: Vector, start: Vector, tolerance: float = PATH_TOLERANCE) -> Matrix:
        """The path of the `chosen` coefficients, with the others at 0."""
        unit, places = self._narrowed(chosen)
        own, point, path = np.isin(places, chosen), np.zeros(len(places)), []
        point[own], hessian = start, None
        for strength in strengths:
            objective, found = replace(unit, regulariser=unit.regulariser.scaled(strength)), None
            if hessian is not None:
                borrowing = replace(objective, hessian=hessian, may_separate=False)
                point = (found := newton(borrowing, point, tolerance, BORROWED_STEPS)).point
            if found is None or not found.converged:
                found = self._checked(objective, places, point, tolerance)
                point, hessian = found.point, found.hessian
            path.append(point[own])
        return np.array(path)

    def _checked(self, objective: JointObjective, places: Indices, start: Vector, tolerance: float) -> Descent:
        if not (found := newton(objective, start, tolerance)).converged or found.recession is not None:
            last = np.zeros(len(self.columns))
            last[places] = found.point
            raise failure(self._model, self._rows, self._kept(places), objective.regulariser, last)
        return found


def _degrees(objective: JointObjective, found: Descent) -> float:
    """The trace of the information over the penalised Hessian, in the coefficients that are free to move."""
    free = np.flatnonzero(objective.regulariser.free(found.point))
    if found.hessian is None or not len(free):
        return 0.0
    information = found.hessian[np.ix_(free, free)]
    penalised = information + np.diag(2 * objective.regulariser.l2[free])
    sizes = np.outer(*[np.sqrt(np.maximum(penalised.diagonal(), SHORTEST))] * 2)
    return round(float(np.vdot(linalg.pinvh(penalised / sizes, rtol=SINGULAR), information / sizes)), 9)
