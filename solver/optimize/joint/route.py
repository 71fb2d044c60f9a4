"""Ridge, lasso and elastic net on a joint likelihood, as the choice of λ sees them."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Matrix, Vector
from ...data.folds import Folds
from ...data.rows import Rows
from ..penalties.grid import NullFit
from ..penalties.moments import moments_of
from ..penalties.plan import Plan
from ..penalties.rotation import Rotation
from ..solution import Solution
from .maximise import JointModel
from .path import JointPath

MARGIN = 1 + 1e-8  # Keeps the strongest penalty clear of the point at which the first term enters.


class JointRoute:
    """`anchored` is as in `JointPath`."""

    def __init__(self, rows: Rows, plan: Plan, folds: Folds | None, model: JointModel, anchored: bool) -> None:
        self._rows, self._plan, self._folds, self._model, self._anchored = rows, plan, folds, model, anchored
        self.moments = moments_of(self._rows)
        self._whole = whole = JointPath(model, self._rows, plan.regulariser(self.moments), anchored)
        gradient = whole.gradients((at_rest := whole.at_rest())[None])[0] * MARGIN
        self.null = NullFit(whole.regulariser, at_rest, gradient, self.moments.spreads[whole.columns], 1.0)
        self.weights: Vector = np.ones(1)
        if folds is not None:
            count, of = len(folds), folds.of
            self.weights = self._rows.reduce(lambda block: np.bincount(of(block), block.w, count)[:count].astype(float))

    def _posed(self, rows: Rows, start: Vector) -> tuple[JointPath, Vector, Rotation | None]:
        """The problem on these rows, with its start. Ridge on wide data is rotated into their span."""
        regulariser = self._plan.regulariser(self.moments if rows is self._rows else moments_of(rows))
        if self._plan.is_ridge and rows.count < regulariser.penalised.sum():
            rotation = Rotation(rows, regulariser)
            rotated = JointPath(self._model, rotation.rows, rotation.regulariser, self._anchored)
            return rotated, self._model.arrangement.mapped(rotation.forth, start), rotation
        path = self._whole if rows is self._rows else JointPath(self._model, rows, regulariser, self._anchored)
        return path, start, None

    def _back(self, rotation: Rotation | None, path: Matrix) -> Matrix:
        return self._model.arrangement.mapped(lambda part: rotation.back(part.T).T, path.T).T if rotation else path

    def path(self, fold: int | None, strengths: Vector, start: Vector | None) -> Matrix:
        rows = self._rows if fold is None or self._folds is None else self._folds.training(self._rows, fold)
        path, start, rotation = self._posed(rows, self.null.coefficients if start is None else start)
        return self._back(rotation, path.follow(strengths, start))

    def solution(self, strength: float, start: Vector | None) -> Solution:
        start = self.path(None, self.null.approach(strength), None)[-1] if start is None else start
        path, start, rotation = self._posed(self._rows, start)
        found = path.finish(strength, start)
        return replace(found, coefficients=self._back(rotation, found.coefficients[None])[0])

    @np.errstate(all="ignore")
    def errors(self, fold: int, path: Matrix) -> Vector:
        """Held-out rows have no risk sets of their own, so their cost is what they add to that of the others.

        Verweij and van Houwelingen (1993), "Cross-validation in survival analysis".
        """
        folds, rows = self._folds, self._rows
        assert folds is not None
        held = folds.held_out(rows, fold)
        if self._model.loss.per_row:
            return np.asarray(np.array(list(map(self._model.on(held).cost, path))) / held.count)

        def costs(part: Rows) -> Vector:
            """Under the weights of all the rows, on whose size a partial likelihood depends."""
            likelihood = self._model.on(replace(part, mass=part.mass / rows.mass).counted(as_given=True))
            return np.array(list(map(likelihood.cost, path)))

        both = rows.subset(lambda block: folds.trains(fold, folds.of(block)) | (folds.of(block) == fold))
        return np.asarray((costs(both) - costs(folds.training(rows, fold))) / self.weights[fold])
