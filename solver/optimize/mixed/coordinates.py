"""The dense columns as the criterion wants them: each smooth's curves, and then the free columns, made orthonormal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...data.block import Block
from ...data.rows import Rows
from ...design.design import Design
from ...design.form import Linear
from ...design.smooths import SmoothTerm
from ..factorisation import Factor, cholesky_qr2, factorise
from ..solution import Redundancy

SLIGHT_RIDGE = 1e-5  # Of a curve's length: it holds only the curves that the rows hardly determine.


class SmoothSpan(NamedTuple):
    """A smooth's penalised coordinates, and whether its straight line is among the free ones."""

    span: slice
    has_line: bool


@dataclass(frozen=True)
class FixedCoordinates:
    """The design's coefficients are `basis` times these. The weights here have mean 1.

    `triangle` is R in X·basis = QR. The free columns have a mean square of 1, and `log_volume` is the logarithm of
    the determinant that made them so. `start` fits least squares, or very nearly.
    """

    basis: Matrix
    triangle: Matrix
    curves: Sequence[SmoothSpan]
    log_volume: float
    start: Vector
    free: Factor
    free_columns: Indices
    free_directions: Matrix
    redundancy: Redundancy | None

    @property
    def penalised(self) -> int:
        return self.curves[-1].span.stop if self.curves else 0


def coordinates_of(rows: Rows, design: Design, smooths: Sequence[SmoothTerm]) -> FixedCoordinates:
    whole, width = cholesky_qr2(rows, factorise(rows)), rows.width
    directions, ends = np.eye(width), np.cumsum([0, *(len(smooth.columns) - 1 for smooth in smooths)]).tolist()
    for smooth in smooths:
        directions[np.ix_(smooth.columns, smooth.columns)] = smooth.basis.directions
    # A shift would give the curves a mean, and maximum likelihood would then count that as a random effect.
    directions = Linear(design).working(directions) if smooths else directions
    lines, bent = [smooth.columns[0] for smooth in smooths], [j for smooth in smooths for j in smooth.columns[1:]]
    # The lines come early, so that where x stands beside s(x), it is x that is reported as redundant.
    plain = np.setdiff1d(np.arange(rows.intercept, width), [*lines, *bent])
    columns = np.array([0] * rows.intercept + lines + plain.tolist(), int)
    free = _factor_of(rows, whole, directions[:, columns], columns) if smooths else whole
    basis = np.hstack([directions[:, bent], directions[:, columns] @ free.root * math.sqrt(rows.count)])
    curves = [
        SmoothSpan(slice(ends[k], ends[k + 1]), rows.intercept + k in free.kept.tolist()) for k in range(len(smooths))
    ]
    log_volume = float(np.log(np.abs(free.root[free.kept].diagonal()) * math.sqrt(rows.count)).sum())
    triangle, anchor = whole.triangle @ basis, np.zeros(width)
    anchor[: rows.intercept] = whole.start[: rows.intercept]
    ridge = SLIGHT_RIDGE * np.diag(np.linalg.norm(triangle, axis=0))[: len(bent)]
    sizes = np.linalg.norm(stacked := np.vstack([triangle, ridge]), axis=0)
    sizes[sizes == 0] = 1.0
    target = np.append(whole.triangle @ (whole.start - anchor), np.zeros(len(bent)))
    start = np.linalg.lstsq(stacked / sizes, target)[0] / sizes
    if rows.intercept:
        start[len(bent)] += anchor[0] / basis[0, len(bent)]
    redundancy = _redundancy(free, directions[:, columns], columns, lines)
    return FixedCoordinates(
        basis, triangle, curves, log_volume, start, free, columns, directions[:, columns], redundancy
    )


def _factor_of(rows: Rows, whole: Factor, directions: Matrix, columns: Indices) -> Factor:
    """That of X·directions. R has the same products as X, so it stands in for the rows."""
    height = len(whole.triangle)
    x, weights = np.asfortranarray(whole.triangle @ directions), np.full(height, rows.count / height)
    block = Block(x / np.sqrt(weights)[:, None], np.zeros(height), np.arange(height), weights)
    small = Rows.of(block, rows.intercept)
    small.rounding = None if rows.rounding is None else rows.rounding[columns] * math.sqrt(rows.count / height)
    found = factorise(small, "qr")
    if found.redundancy is None:
        return found
    scales = found.redundancy.scales * math.sqrt(height / rows.count)
    return replace(found, redundancy=replace(found.redundancy, scales=scales))


def _redundancy(free: Factor, directions: Matrix, columns: Indices, lines: Sequence[int]) -> Redundancy | None:
    """In the design's own columns. A redundant line is no column, and its smooth simply goes without."""
    if (found := free.redundancy) is None or not (plain := ~np.isin(columns[found.columns], lines)).any():
        return None
    redundant = columns[found.columns[plain]]
    # Each of these combinations of the design's columns is 0 in every row, and has a 1 for its redundant column.
    idle = directions[:, found.columns[plain]] - directions[:, free.kept] @ found.combinations[:, plain]
    return Redundancy(redundant, -np.delete(idle, redundant, axis=0), found.scales[plain])
