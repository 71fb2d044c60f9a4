"""A curve's weighted sum of squares over some rows, at many points at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ...base.arrays import Mask, Matrix, Vector, aligned
from ...base.run import checkpoint
from ...data.block import Block
from ...data.passes import CACHED_NUMBERS
from ...data.rows import Rows
from ...design.curve import values_at
from ...expression.program import Program
from ..nonlinear.global_search import SAME_COST, Candidates
from ..nonlinear.levenberg_marquardt import Linearised, levenberg_marquardt
from ..nonlinear.triangles import solve_into, stacked, triangles_of
from ..tolerances import NUDGE
from .structure import SeparableCurve

FEW_ROWS = 10_000  # Up to here a pass costs so little that the linear parameters are solved for at every step.
LEAST_NUDGE = 1e-30  # For a parameter that is 0.
MOST_ROUNDING = 1e-3  # Huge parameters have huge rounding errors, of which only this share can make a tie.
# The first damping: far from an optimum, near one, at one, and where a stiff constraint must prevail.
COLD, WARM, HOT, UNDAMPED = 1e-2, 1e-4, 1e-6, 1e-18


@dataclass(frozen=True)
class Squares:
    """Points and bounds follow the order of `curve.names`."""

    curve: SeparableCurve
    rows: Rows
    lower: Vector
    upper: Vector

    def on(self, block: Block) -> "Squares":
        return Squares(self.curve, Rows.of(block), self.lower, self.upper)

    def holding(self, point: Vector, held: Mask) -> Self:
        """The same problem with the `held` parameters fixed as in `point`."""
        return replace(self, lower=np.where(held, point, self.lower), upper=np.where(held, point, self.upper))

    @cached_property
    def response_length(self) -> float:
        return float(np.sqrt(self.rows.reduce(lambda block: block.weighted(block.y) @ block.y)))

    def _triangles(self, program: Program, points: Matrix) -> Matrix:
        return self.rows.reduce(partial(_block_triangles, program, self.curve.names, points), stacked)

    def project(self, points: Matrix) -> tuple[Matrix, Vector]:
        """The points with their linear parameters at their best, and the sums of squares there."""
        points = np.array(points, order="C")
        return points, solve_into(points, self._triangles(self.curve.basis, points), self.lower, self.upper)

    def linearise_at(self, points: Matrix) -> Linearised:
        return Linearised.of(points, self._triangles(self.curve.slopes, points), self.response_length)

    def _linearise_trials(self, points: Matrix, to_beat: Vector | None) -> Linearised:
        """On tall data, the linear parameters are solved for only where that would lower a point's cost by much."""
        if to_beat is None or not (count := self.curve.n_linear):
            return self.linearise_at(points)
        if self.rows.most_rows <= FEW_ROWS:
            return self.linearise_at(self.project(points)[0])
        found = self.linearise_at(points)
        with np.errstate(all="ignore"):
            gains = np.square(found.triangles[:, :count, -1]).sum(axis=1)
            stale = ~(gains < found.squares / 10) | ((found.squares > to_beat) & (found.squares - gains < to_beat))
        if stale.any():
            found.put(stale, self.linearise_at(self.project(points[stale])[0]))
        return found

    def at_edge(self, point: Vector) -> Mask:
        """The one parameter, if there is just one, that cannot move any further before the curve is undefined."""
        nudges = np.diag(NUDGE * np.abs(point) + LEAST_NUDGE)
        undefined = np.isinf(self.linearise_at(point + np.vstack([nudges, -nudges])).squares).reshape(2, -1).any(axis=0)
        return np.asarray(undefined & (np.count_nonzero(undefined) == 1))

    def descend(
        self, starts: Matrix, tolerance: float, most_steps: int, first_damping: float = COLD
    ) -> tuple[Linearised, int]:
        bounds = self.lower, self.upper
        starts = starts.clip(*bounds)
        return levenberg_marquardt(
            self._linearise_trials, starts, self.curve.n_linear, bounds, tolerance, most_steps, first_damping
        )


@np.errstate(all="ignore")
def candidates_of(found: Linearised) -> Candidates:
    rounding = found.rounding
    # The rounding is added to the cost, so that huge terms that cancel cannot give the lowest one by luck.
    costs = np.where(np.isfinite(rounding), found.squares + rounding, np.inf)
    return Candidates(
        found.points, costs, SAME_COST * found.squares + np.minimum(rounding, MOST_ROUNDING * found.squares)
    )


@np.errstate(all="ignore")
def _block_triangles(program: Program, names: Sequence[str], points: Matrix, block: Block) -> Matrix:
    """The triangles of the program's outputs, with y less the last output as the target."""
    width = len(program.outputs)
    batch = max(1, CACHED_NUMBERS // ((width + 2) * len(block)))
    triangles = np.empty((len(points), width, width))
    scratch = aligned(min(batch, len(points)) * width * len(block)).reshape(-1, width, len(block))
    for first in range(0, len(points), batch):
        checkpoint()
        some = points[first : first + batch]
        *outputs, last = program(values_at(names, some.T[:, :, None] if len(some) > 1 else some[0], block.value_of))
        columns = scratch[: len(some)]
        for j, output in enumerate(outputs):
            columns[:, j] = output
        np.subtract(block.y, last, out=columns[:, -1])
        if block.w is not None:
            columns *= np.sqrt(block.w)
        triangles[first : first + batch] = triangles_of(columns)
    return triangles
