"""The solution of the sparse normal equations, checked against them."""

from functools import cached_property

import numpy as np

from ...base.arrays import EPSILON, Mask, Matrix, Vector
from ...base.compiled import kernel
from ...base.errors import NotConverged, TooLarge
from ...base.run import checkpoint
from ...base.threads import map_in_threads
from ..row_products import as_rows, lengths_of
from .cores import DenseCore, IterativeCore
from .design import CellMatrix
from .elimination import Elimination, backward, forward
from .lanes import LANES, Sides, interleaved, separated
from .multiply import multiply
from .plan import Effort

ALIASED = 1e-10  # A pivot's share of its diagonal entry, below which it is the rounding of millions of rows.
TARGET = 1e-12  # The relative residual that leaves eight digits in the fit at a condition number of 10⁸.
ACCEPTED = 1e-11  # The residual when it is computed afresh, which adds rounding of its own.
TRIAL_STEPS, MOST_STEPS = 100, 5_000  # Of conjugate gradients: before the Schur complement is formed, and after.
UNRESOLVED = 1e-4  # A row's relative error, past which one refinement no longer leaves it eight digits.
_WEAK_LINKS = (
    "The levels' effects could not be found to eight digits: some levels are linked to the others"
    " by too few rows, or by rows of too little weight. Fit the well connected rows, or merge rare levels."
)


class Factorisation:
    """Of a positive semidefinite matrix. Where it is singular, `solve` gives one of the solutions.

    `exact` rules out conjugate gradients, and is needed for `aliased`, `rank`, `log_determinant` and `inverse`.
    """

    def __init__(self, matrix: CellMatrix, exact: bool = False) -> None:
        self.matrix, self.design = matrix, matrix.design
        diagonal = matrix.diagonal
        live = (diagonal > np.finfo(float).tiny) & np.isfinite(diagonal)
        self._diagonal = np.where(live, diagonal, 0.0)
        self.reciprocals = np.divide(1.0, diagonal, out=np.zeros(len(live)), where=live)
        self._factorise(Effort.EXACT if exact else self.design.effort)

    def exactly(self) -> "Factorisation":
        """This one if it does not iterate, and otherwise one that does not."""
        return self if isinstance(self._core, DenseCore) else self._exact

    @cached_property
    def _exact(self) -> "Factorisation":
        return Factorisation(self.matrix, exact=True)

    def _factorise(self, effort: Effort) -> None:
        plan, values = self.design.plan(effort), self.matrix.values
        floors = np.where(self.matrix.penalised, EPSILON, ALIASED) * self._diagonal + np.finfo(float).tiny
        factors: list[Vector] = []
        for step in plan.steps:
            checkpoint()
            if isinstance(step, Elimination):
                factors.append(step.factorise(values, floors))
                values, floors = step.filled.tail_values(factors[-1], step.count), floors[step.count :]
            else:
                factors.append(np.zeros(0))
                values, floors = step.apply(values), floors[step.order]
        self._core = (
            DenseCore(plan.core, values, floors)
            if plan.dense
            else IterativeCore(plan.core, values, floors, plan.implicit, TRIAL_STEPS if plan.implicit else MOST_STEPS)
        )
        self._effort, self._steps = effort, list(zip(plan.steps, factors, strict=True))

    def solve(self, right: Matrix, scales: Vector | None = None, slack: float = 1.0) -> Matrix:
        """A⁻¹·right, for a vector or for each column of a matrix, or `NotConverged`.

        For a side ZᵀWv, the `scales` are the weighted norms of v. They tell a side that is all rounding error.
        `slack` multiplies the tolerance, for a step that a later one will correct.
        """
        rows = as_rows(right)
        return separated(self._checked(rows, scales, slack)[0], len(rows)).T.reshape(right.shape)

    def eliminate(self, right: Matrix, scales: Vector, slack: float, start: Matrix | None) -> tuple[Matrix, Matrix]:
        """`solve`, and rightᵀ·A⁻¹·right with an error of only the square of the solution's.

        Any iterations begin at `start`, which has the first columns of a solution nearby.
        """
        rows = as_rows(right)
        solution, misses = self._checked(rows, scales, slack, start)
        found = separated(solution, len(rows))
        return found.T, found @ rows.T + misses @ found.T

    def _checked(
        self, rows: Matrix, scales: Vector | None, slack: float, start: Matrix | None = None
    ) -> tuple[Sides, Matrix]:
        """The solution, and its residuals as rows. Those of the equations scaled to a unit diagonal must be small."""
        sizes, misses = lengths_of(rows.T, self.reciprocals), np.empty(rows.shape)
        sizes = slack * (sizes if scales is None else np.maximum(sizes, scales))

        def are_small(group: int) -> bool:
            own, x = slice(group * LANES, (group + 1) * LANES), solution[group]
            left, lengths = _misfits(rows[own], x, self._times(x), self._diagonal, self.reciprocals, misses[own])
            return bool((left <= ACCEPTED * (sizes[own] + lengths)).all())

        while True:
            if start is not None and isinstance(self._core, IterativeCore) and not self._steps:
                solution = self._core.solve(interleaved(rows), TARGET * sizes, start)
            else:
                solution = self._solve(interleaved(rows), TARGET * sizes)
            if all(map_in_threads(are_small, range(len(solution)))):
                return solution, misses
            self._try_harder()

    def null_vectors(self, count: int, seed: int = 0) -> Matrix:
        """Random solutions of Av = 0, as columns. A combination cᵀu can be estimated if each has cᵀv = 0."""
        draws = np.random.default_rng(seed + 1).standard_normal((count, self.design.size)) * np.isfinite(
            self.matrix.diagonal
        )
        return draws.T - self.solve(separated(np.array(list(map(self._times, interleaved(draws)))), count).T)

    def require_every_row(self) -> None:
        """A link of very light rows is lost in the rounding of the heavy ones. A null vector then moves those rows."""
        if np.abs(self.design.times(self.null_vectors(1))).max() > UNRESOLVED:
            raise NotConverged(_WEAK_LINKS)

    @property
    def aliased(self) -> Mask:
        """The columns that others determine, or that an infinite penalty holds. Their unknowns are 0."""
        return np.isinf(self._pivots())

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))

    @property
    def log_determinant(self) -> float:
        """Of the columns that are not aliased."""
        pivots = self._pivots()
        return float(np.log(pivots[np.isfinite(pivots)]).sum())

    def inverse(self) -> CellMatrix:
        """The entries of A⁻¹ on the pattern of A. They are 0 for aliased columns."""
        values = self._dense_core().inverse()
        for step, factor in reversed(self._steps):
            values = step.invert(factor, values) if isinstance(step, Elimination) else values[step.places]
        return CellMatrix(self.design, values)

    def _dense_core(self) -> DenseCore:
        assert isinstance(self._core, DenseCore), "This needs an exact factorisation."
        return self._core

    def _pivots(self) -> Vector:
        pivots = self._dense_core().pivots
        for step, factor in reversed(self._steps):
            if isinstance(step, Elimination):
                pivots = np.concatenate([factor[: step.count], pivots])
            else:
                pivots = pivots[step.places[: len(pivots)]]
        return pivots

    def _solve(self, sides: Sides, targets: Vector) -> Sides:
        """It overwrites the `sides`."""
        stack = []
        for step, factor in self._steps:
            if isinstance(step, Elimination):
                stack.append(sides)
                forward(*step.triangle(factor), sides)
                sides = sides[:, step.count :].copy()
            else:
                sides = sides.take(step.order, axis=1)
        solution = self._core.solve(sides, targets)
        for step, factor in reversed(self._steps):
            if isinstance(step, Elimination):
                stack[-1][:, step.count :] = solution
                backward(*step.triangle(factor), solution := stack.pop())
            else:
                solution = solution.take(step.places[: len(step.order)], axis=1)
        return solution

    def _times(self, x: Matrix) -> Matrix:
        return multiply(self.design.pattern, self._diagonal, self.matrix.values[len(x) :], x)

    def _try_harder(self) -> None:
        if isinstance(self._core, DenseCore):
            raise NotConverged(_WEAK_LINKS)
        try:
            self._factorise(Effort(self._effort + 1))
            self.design.effort = Effort.REDUCED
        except TooLarge:
            if self._effort == Effort.REDUCED:
                raise NotConverged(_WEAK_LINKS) from None
            # The complement does not fit in memory, so there is nothing to do but iterate for longer.
            self._core.most_steps, self._effort = MOST_STEPS, Effort.REDUCED


@kernel("f8[:, ::1](M, M, M, V, V, f8[:, ::1])", reorder=True)
def _misfits(rows: Matrix, x: Matrix, image: Matrix, diagonal: Vector, reciprocals: Vector, misses: Matrix) -> Matrix:
    """Fills in the `misses`, and gives the scaled lengths of each, and of each solution."""
    found = np.empty((2, len(rows)))
    for k, row in enumerate(rows):
        own, left, length = misses[k], 0.0, 0.0
        for j in range(len(row)):
            own[j] = miss = row[j] - image[j, k]
            left += reciprocals[j] * miss**2
            length += diagonal[j] * x[j, k] ** 2
        found[0, k], found[1, k] = np.sqrt(left), np.sqrt(length)
    return found
