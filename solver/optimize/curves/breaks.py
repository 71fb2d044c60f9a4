"""Curves that bend or jump at a fitted place, such as `max(0, x - c)` or `where(x < c, a, b)`.

Their cost has a kink wherever the break passes a row. So each gap between rows may hold a local
minimum, and the lowest point may be a kink itself, where no gradient vanishes (Hudson, 1966, "Fitting
segmented curves whose join points have to be estimated").
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...base.arrays import Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...design.curve import outputs_on
from ...expression.program import Program
from ..nonlinear.levenberg_marquardt import Linearised
from ..nonlinear.triangles import stacked
from .squares import Squares
from .structure import SeparableCurve

NEAREST = 1_000
_GAPS = np.unique(np.geomspace(1, NEAREST, 32).astype(int))
ON_THE_BREAK = 1e-7  # A descent that is drawn to a row ends nearer to it than this share of the mean distance.
STIFFNESS = 1e8  # The weight that makes a least-squares row act as a constraint.


def across_rows(curve: SeparableCurve, rows: Rows, point: Vector) -> Matrix:
    """The point with one parameter moved so that a break lies midway between two rows, near and far."""
    moved = []
    for kink in curve.kinks:
        for place in (curve.names.index(name.name) for _, name in kink.inputs if name.name in curve.names):
            shifts = rows.reduce(partial(_shifts, kink, curve.names, point, place), _nearest)
            middles = (shifts[1:] + shifts[:-1]) / 2
            gaps = np.searchsorted(shifts, 0) - 1 + np.concatenate([[0], _GAPS, -_GAPS])
            for shift in middles[gaps[(gaps >= 0) & (gaps < len(middles))]]:
                moved.append(point + shift * (np.arange(len(point)) == place))
    return np.array(moved).reshape(-1, len(point))


@np.errstate(all="ignore")
def _shifts(kink: Program, names: Sequence[str], point: Vector, place: int, block: Block) -> Vector:
    """The changes in one parameter that would bring the break to a row."""
    outputs = outputs_on(kink, names, point, block)
    shifts = -outputs[-1] / outputs[place]
    return _nearest(shifts[np.isfinite(shifts)])


def _nearest(*parts: Vector) -> Vector:
    shifts = np.unique(np.concatenate(parts))
    middle = int(np.searchsorted(shifts, 0))
    return shifts[max(middle - NEAREST - 1, 0) : middle + NEAREST + 1]


@dataclass(frozen=True)
class Pinned(Squares):
    """The same cost, with steps that keep each break on its row."""

    pins: Sequence[tuple[Program, Block]] = ()

    @classmethod
    def at(cls, squares: Squares, point: Vector) -> "Pinned":
        pins = []
        for kink in squares.curve.kinks:
            nearest = partial(_nearest_row, kink, squares.curve.names, point)
            distance, row = squares.rows.reduce(nearest, lambda *pair: min(pair, key=lambda found: found[0]))
            if distance < ON_THE_BREAK:
                pins.append((kink, row))
        return cls(squares.curve, squares.rows, squares.lower, squares.upper, pins)

    @np.errstate(all="ignore")
    def linearise_at(self, points: Matrix) -> Linearised:
        found = super().linearise_at(points)
        lengths = np.hypot.reduce(found.triangles[:, :, :-1], axis=1)
        for kink, row in self.pins:
            equations = np.array([outputs_on(kink, self.curve.names, point, row)[:, 0] for point in points])
            equations[:, -1] *= -1
            reach = np.where(lengths > 0, np.abs(equations[:, :-1]) / lengths, 0.0).max(axis=1)
            equations *= np.where(reach > 0, STIFFNESS / reach, 0.0)[:, None]
            found = found._replace(triangles=stacked(found.triangles, equations[:, None, :]))
        return found


@np.errstate(all="ignore")
def _nearest_row(kink: Program, names: Sequence[str], point: Vector, block: Block) -> tuple[float, Block]:
    sizes = np.abs(outputs_on(kink, names, point, block)[-1])
    row = int(sizes.argmin())
    scale = sizes.mean() if np.ptp(sizes) else np.abs(outputs_on(kink, names, point, block)[:-1, 0]) @ np.abs(point)
    return float(sizes[row] / scale) if sizes[row] else 0.0, block.take(np.array([row]))
