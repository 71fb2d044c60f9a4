"""Coordinates in which every loss is as well conditioned as least squares, and the way back from them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Indices, Vector
from ..data.block import Block
from ..data.medians import middle
from ..data.narrowing import on_columns
from ..data.rows import Rows
from ..linalg.double_double import accumulate, dot_columns
from ..losses.loss import Loss
from ..losses.shape import spread_of
from .factorisation import Factor, cholesky_qr2, factorise
from .regulariser import Regulariser
from .whitening import Whitening

WHITEN_ABOVE = 1e3  # Newton's equations square this sensitivity, which then costs six digits.
FAR_LEVEL = 1e3  # A response that is this many spreads from 0 takes three digits from the residuals.
INVOLVED = 1e-9  # A column with less of a share in a dependency is in it by rounding.


@dataclass(frozen=True)
class Coordinates:
    """A point moves the coefficients in `moving` away from `origin`, where the others stay.

    `factor` is that of the columns in `factored`, for a problem without a penalty.
    """

    rows: Rows
    regulariser: Regulariser
    scales: Vector
    origin: Vector
    moving: Indices
    factored: Indices
    factor: Factor | None = None

    def point_of(self, coefficients: Vector) -> Vector:
        moved = (coefficients - self.origin)[self.factored]
        if self.factor is not None and self.factor.redundancy is not None and len(self.moving) < len(moved):
            redundancy = self.factor.redundancy
            moved = moved[self.factor.kept] + redundancy.combinations @ moved[redundancy.columns]
        basis = self.regulariser.basis
        return self.regulariser.clipped(moved if basis is None else np.asarray(np.linalg.solve(basis, moved), float))

    def coefficients_of(self, point: Vector, held: Vector | None, limits: Regulariser) -> tuple[Vector, Vector]:
        """With their digits beyond a double. They lie exactly on any bound that they pass, or are `held` at."""
        high, low, basis = np.zeros(len(self.origin)), np.zeros(len(self.origin)), self.regulariser.basis
        if basis is None:
            high[self.moving] = point
        else:
            parts = np.ascontiguousarray(basis), np.zeros(basis.shape), point, np.zeros(len(point))
            high[self.moving], low[self.moving] = dot_columns(*parts)
        accumulate(high, low, self.origin)
        if held is not None:
            high[self.moving] = np.where(np.isnan(held), high[self.moving], held)
        high = np.clip(high, limits.lower, limits.upper)
        return high, np.where((high == limits.lower) | (high == limits.upper), 0.0, low)


def coordinates_of(rows: Rows, loss: Loss, regulariser: Regulariser) -> Coordinates:
    pinned, norms = ~regulariser.movable, np.zeros(rows.width)
    if regulariser.has_penalty:
        norms = np.sqrt(rows.reduce(Block.squares))
        pinned |= (norms == 0) & regulariser.penalised  # A column of zeros answers to its penalty alone.
    origin, moving = np.where(pinned, regulariser.rest, 0.0), np.flatnonzero(~pinned)
    rows, regulariser = on_columns(rows, moving, origin), regulariser.on(moving)
    floating = rows.intercept and not (regulariser.bounded[0] or regulariser.penalised[0])
    if floating and loss.of_residuals and (level := _far_level(rows)):
        origin[0], rows = level, rows.transformed(lambda block: replace(block, y=block.y - level))
    if regulariser.has_penalty or not len(moving):
        return Coordinates(rows, regulariser, _scales(norms[moving], rows), origin, moving, moving)
    factor = cholesky_qr2(rows, factorise(rows))
    scales = _scales(np.hypot.reduce(factor.triangle, axis=0, initial=0.0), rows)
    if not _can_drop_redundant(factor, regulariser, scales):
        return Coordinates(rows, regulariser, scales, origin, moving, moving, factor)
    kept, regulariser = factor.kept, regulariser.on(factor.kept)
    if factor.sensitivity <= WHITEN_ABOVE:
        rows = on_columns(rows, kept)
        return Coordinates(rows, regulariser, scales[kept], origin, moving[kept], moving, factor)
    whiten = Whitening.of(rows, factor.root * math.sqrt(rows.count), kept, factor.needs_low, factor.suits_codes(rows))
    rows, regulariser = rows.exact() if whiten.exact else rows, replace(regulariser, basis=whiten.basis[kept])
    rows = rows.transformed(whiten, width=len(kept), intercept=False, widest=max(rows.widest, len(whiten.changed)))
    scales = np.where(np.isin(np.arange(len(kept)), whiten.changed), 1.0, scales[kept])
    return Coordinates(rows, regulariser, scales, origin, moving[kept], moving, factor)


def _far_level(rows: Rows) -> float:
    """An offset in y, such as a timestamp's, that would take digits from the residuals. 0 if there is none."""
    y = rows.reduce(lambda block: block.y[:255].copy(), lambda first, _: first)
    level = middle(y)
    return level if abs(level) > FAR_LEVEL * spread_of(y) else 0.0


def _scales(norms: Vector, rows: Rows) -> Vector:
    return np.where(norms > 0, norms / math.sqrt(rows.count), 1.0)


def _can_drop_redundant(factor: Factor, regulariser: Regulariser, scales: Vector) -> bool:
    """A redundant column is needed after all if a bound keeps the others from doing its work, or forbids 0."""
    if (redundancy := factor.redundancy) is None:
        return True
    shares = np.abs(redundancy.combinations) * scales[factor.kept, None] / scales[redundancy.columns]
    own = regulariser.on(redundancy.columns)
    blocked = regulariser.bounded[factor.kept] & (shares > INVOLVED).any(axis=1)
    return not (blocked.any() or (own.lower > 0).any() or (own.upper < 0).any())
