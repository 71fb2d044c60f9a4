"""A convex quadratic plus hinges, on codes, and its minimum.

Koenker and Ng (2005), "A Frisch-Newton algorithm for sparse quantile regression". As in the dense method, a tall
problem is finished on the rows near the fit, and the others are then checked.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.errors import NotConverged
from ...linalg.sparse import LevelBlock, SparseDesign
from ..kinks.central_path import DUAL, MOST_STEPS, CentralPath, centred
from ..kinks.hinges import relief
from .within import Coded, Within, finite

CLOSED_GAP = 1e-13  # The duality gap, as a share of a unit's gain, at which the method ends.
ACCEPTED_GAP = 1e-8  # The same, if rounding ends the steps sooner.
DAMPING = 1e-12  # This share of the diagonal keeps the levels' matrix definite where the minimum is not unique.
BALANCED = 1e-6  # The share of a column's largest possible slope that the multipliers may leave uncancelled.
BAND = 10  # A row is far from its kink once crossing it would gain this many times the mean product.
BANDED_SHARE = 0.3  # The far rows are set aside once no more than this share is near.
BANDS, FEW_ROWS = 3, 10_000  # So many bands are tried, a step apart, for more than so many rows.
SPARE = 0.2  # Of a row's jump: what a level's near rows must have left to each side, once they balance it.


def squares_of(coded: Coded, weights: Vector) -> Vector:
    """Each column's weighted sum of squares."""
    return np.append(weights @ np.square(coded.block.dense), coded.design.gram(weights).diagonal)


@dataclass(frozen=True)
class CodedProgramme:
    """Of a step d that moves the rows by m: slopes·m + gradient·d + (curvatures·m² + penalty·d²)/2, plus the hinges.

    Each row has `depth` hinges. After those comes one for each of the `owners`, whose gap falls by its factor times
    that coefficient's step. With a `softness`, a row's hinge is rounded into Huber's parabola of curvature 1/softness.
    """

    coded: Coded
    slopes: Vector
    curvatures: Vector | None
    gradient: Vector
    penalty: Vector
    gaps: Vector
    jumps: Vector
    owners: Indices
    factors: Vector
    softness: Vector | None = None

    @property
    def depth(self) -> int:
        return (len(self.gaps) - len(self.owners)) // len(self.slopes)

    @property
    def is_curved(self) -> bool:
        return self.curvatures is not None or self.softness is not None or bool(finite(self.penalty).any())

    def of_rows(self, values: Vector) -> Matrix:
        """From a value for each hinge, a view of those of the rows' own: a column for each row."""
        return values[: len(values) - len(self.owners)].reshape(self.depth, len(self.slopes))

    def _sums(self, values: Vector, factors: Vector) -> tuple[Vector, Vector]:
        """Over the hinges of each row, and of each coefficient."""
        rows = self.of_rows(values)
        own = np.bincount(self.owners, factors * values[rows.size :], self.coded.size).astype(float)
        return rows[0] if len(rows) == 1 else rows.sum(axis=0), own

    def _falls(self, step: Vector, moves: Vector) -> Vector:
        return np.concatenate([*[moves] * self.depth, self.factors * step[self.owners]])

    def gaps_after(self, step: Vector) -> Vector:
        return self.gaps - self._falls(step, self.coded.times(step))

    def decrease(self, step: Vector) -> float:
        """How much `step` lowers the cost, without any softness."""
        moves = self.coded.times(step)
        rows, own = self.pulls(step / 2, np.zeros(len(self.gaps)))
        return relief(self.gaps, self.jumps, self._falls(step, moves)) + float(rows @ moves + own @ step)

    def pulls(self, step: Vector, duals: Vector) -> tuple[Vector, Vector]:
        """Minus the slopes by each row and by each coefficient, with these multipliers for the hinges."""
        rows, own = self._sums(duals, self.factors)
        slopes = self.slopes if self.curvatures is None else self.slopes + self.curvatures * self.coded.times(step)
        return rows - slopes, own - self.gradient - finite(self.penalty) * step

    def balance(
        self, step: Vector, weights: Vector, duals: Vector, within: Within | None
    ) -> tuple[Vector, Vector, Within]:
        if self.softness is not None:
            give = self.of_rows(weights) * self.softness
            self.of_rows(duals)[:] = (self.of_rows(duals) + give * self.of_rows(self.jumps) / 2) / (1 + give)
            self.of_rows(weights)[:] /= 1 + give
        if within is None:
            rows, own = self._sums(weights, self.factors**2)
            rows = rows if self.curvatures is None else rows + self.curvatures
            own = own + np.append(np.zeros(self.coded.width), DAMPING * self.coded.design.gram(rows).diagonal)
            within = Within(self.coded, rows, self.penalty + own, *self.pulls(step, duals))
            move, moves = within.step, within.moves
        else:
            move, moves = within.solve(*self.pulls(step, duals))
        return move, duals - weights * self._falls(move, moves), within

    def narrowed(self, near: Mask, duals: Vector) -> tuple["CodedProgramme", Mask]:
        """On the `near` rows, with the multipliers of the others fixed. Also which hinges it keeps."""
        coded, rows = self.coded, np.flatnonzero(near)
        kept = np.append(np.tile(near, self.depth), np.ones(len(self.owners), bool))
        gradient = self.gradient + coded.transposed_times((self.slopes - self.of_rows(duals).sum(axis=0)) * ~near)
        blocks = [
            LevelBlock(b.codes[rows], b.levels, b.values if b.values is None else b.values[rows])
            for b in coded.design.blocks
        ]
        coded = replace(coded, block=coded.block.take(rows), design=SparseDesign(blocks))
        parts = coded, self.slopes[rows], None, gradient, self.penalty, self.gaps[kept], self.jumps[kept]
        return CodedProgramme(*parts, self.owners, self.factors), kept


class CodedMinimum(NamedTuple):
    """`duals` are the hinges' multipliers, and `gap` is the duality gap as a share of a unit's gain."""

    step: Vector
    duals: Vector
    gap: float
    iterations: int


@np.errstate(all="ignore")
def minimise_coded(programme: CodedProgramme, unit: float, pull: Vector, share: float) -> CodedMinimum | None:
    """None if there is no minimum, or rounding hides it. `pull` is each row's usual slope; `share` is `centred`'s."""
    coded, gain = programme.coded, unit * float(pull.sum())
    path = CentralPath(programme, centred(programme.gaps, programme.jumps, gain, unit, share), np.zeros(coded.size))
    allowed = np.where(np.isfinite(programme.penalty), BALANCED * np.sqrt(squares_of(coded, pull) * pull.sum()), np.inf)
    return _finished(programme, path, gain / len(programme.gaps), allowed)


def _finished(programme: CodedProgramme, path: CentralPath, product: float, allowed: Vector) -> CodedMinimum | None:
    """The last iterate at which no slope is left beyond the `allowed` ones. `product` is that of a gap of 1."""
    best, is_straight = None, programme.curvatures is None and programme.softness is None
    tries = BANDS if is_straight and len(programme.slopes) > FEW_ROWS else 0
    with suppress(NotConverged):  # The weights grow ever more unequal, and at last defeat the sparse solve.
        for iteration in range(MOST_STEPS):
            if tries and (near := _near_rows(programme, path)) is not None:
                if (found := _on_band(programme, path, near, product, allowed)) is not None:
                    return found._replace(iterations=iteration + found.iterations)
                tries -= 1
            if not path.product > CLOSED_GAP * product or (prediction := path.predict()) is None:
                break
            path.correct(prediction)
            if path.product <= ACCEPTED_GAP * product:
                rows, own = programme.pulls(path.step, duals := path.state[DUAL].copy())
                if (np.abs(programme.coded.transposed_times(rows) + own) <= allowed).all():
                    best = CodedMinimum(path.step, duals, path.product / product, iteration + 1)
    return best


def _near_rows(programme: CodedProgramme, path: CentralPath) -> Mask | None:
    """Those that may yet cross a kink. None while they are too many."""
    gaps, jumps = programme.of_rows(programme.gaps_after(path.step)), programme.of_rows(programme.jumps)
    if (near := np.abs(gaps * jumps).min(axis=0) <= BAND * path.product).mean() > BANDED_SHARE:
        return None
    duals, design = path.state[DUAL].copy(), programme.coded.design
    programme.of_rows(duals)[:] = jumps * ((gaps > 0) & ~near)
    rows, own = programme.pulls(path.step, duals)
    # A level keeps all its rows unless the near ones can balance it, with some room to spare.
    least = design.transposed_times(rows) + own[programme.coded.width :]
    room = np.minimum(-least, least + design.transposed_times(jumps.sum(axis=0) * near))
    for levels, rooms in zip(design.blocks, design.split(room), strict=True):
        near |= (rooms[:, 0] < SPARE * jumps.mean())[levels.codes] & (levels.values is None)
    return near if near.mean() <= 2 * BANDED_SHARE else None


def _on_band(
    programme: CodedProgramme, path: CentralPath, near: Mask, product: float, allowed: Vector
) -> CodedMinimum | None:
    """The end of the `path` from the `near` rows alone. None if the others cross their kinks, even on a second try."""
    above = programme.gaps_after(path.step) > 0
    duals = programme.jumps * above
    for _ in range(2):
        narrow, kept = programme.narrowed(near, duals)
        found = _finished(narrow, CentralPath(narrow, path.state.compress(kept, axis=1), path.step), product, allowed)
        if found is None:
            break
        if not (crossed := ~kept & ((programme.gaps_after(found.step) > 0) != above)).any():
            duals[kept] = found.duals
            return found._replace(duals=duals)
        near = near | programme.of_rows(crossed).any(axis=0)
    return None
