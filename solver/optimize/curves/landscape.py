"""A curve's sum of squares on a sample of rows, as the global search explores it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...data.block import Block
from ...design.curve import outputs_on
from ..nonlinear.draws import RANDOM_ROWS, Probes, Space
from ..nonlinear.global_search import Candidates
from .spectrum import Spectrum
from .squares import Squares, candidates_of

BATCH = 400  # Some choices in drawing hold for a whole batch.
ROUGH_TOLERANCE = 1e-4  # Enough to rank minima. Those that win are finished later.
PATTERNED = 2.5  # Standard errors of the correlation between neighbouring residuals.
EXACT = 1e-20  # A fit that leaves this share of the spread leaves only rounding.
MOST_EXCHANGES = 21
START_ERROR = 1.3  # The factor by which the start of a frequency may be off.


@dataclass
class CurveLandscape:
    """Costs are taken on `sample`. Draws look at the larger `pool`, which is the share `sampled` of all rows.

    `hints` are the starting values that the caller gave, and NaN for the others.
    """

    squares: Squares
    sample: Block
    pool: Block
    sampled: float
    hints: Vector
    rng: np.random.Generator
    most_steps: int

    def __post_init__(self) -> None:
        self.curve = self.squares.curve
        self.inputs = {name: self.pool.value_of(name) for name in self.curve.inputs}
        self._spectra: dict[tuple[int, int, bytes], Spectrum] = {}

    @cached_property
    def groups(self) -> list[Mask]:
        return [np.isin(np.arange(len(self.hints)), places) for places in self.curve.components]

    def draw(self, count: int) -> Matrix:
        unhinted = np.isnan(self.hints)
        everything = np.ones(len(unhinted), bool)
        batches = []
        for first in range(0, count, BATCH):
            follow = first % (2 * BATCH) == 0 and (unhinted & self.curve.nonlinear).any()
            size = min(BATCH, count - first)
            batches.append(self._draw(size, self.hints, unhinted if follow else everything, self._deviations))
        return np.concatenate(batches)

    def redraw(self, count: int, point: Vector, group: Mask) -> Matrix:
        residuals = np.nan_to_num(self.pool.y - self.curve.values(point, self.pool), posinf=0, neginf=0)
        return self._draw(count, point, group | ~self.curve.nonlinear, residuals)

    def exchanges(self, point: Vector) -> Matrix:
        """Two peaks of different shapes can each sit where the other belongs, so they swap places and widths."""
        pairs = list(itertools.combinations(self.curve.peaks, 2))
        points = np.tile(point, (min(len(pairs), MOST_EXCHANGES), 1))
        for swapped, k in zip(points, self.rng.permutation(len(pairs)) if pairs else (), strict=False):
            first, second = pairs[k] if len(pairs[k][0]) == len(pairs[k][1]) else (pairs[k][0][:1], pairs[k][1][:1])
            swapped[first + second] = point[second + first]
        return points

    def screen(self, points: Matrix) -> tuple[Matrix, Vector]:
        return self.squares.project(points)

    def descend(self, points: Matrix) -> Candidates:
        """The first of equal minima stays, so a wave's aliases are ordered by their distance from the start."""
        found = candidates_of(self.squares.descend(points, ROUGH_TOLERANCE, self.most_steps)[0])
        if not self.curve.angles:
            return found
        with np.errstate(all="ignore"):
            distances = np.abs(np.log(np.abs(found.points / self.hints)))[:, self.curve.nonlinear]
        return found.take(np.argsort(np.nan_to_num(distances, posinf=0.0).sum(axis=1), kind="stable"))

    @np.errstate(all="ignore")
    def is_in_doubt(self, point: Vector) -> bool:
        """Whether the curve explains little, or neighbouring rows share their errors (von Neumann, 1941)."""
        sample = self.sample
        residuals = sample.y - self.curve.values(point, sample)
        if sample.w is not None:
            residuals *= np.sqrt(sample.w)
        squares = residuals @ residuals
        if not EXACT * self.spread < squares < self.spread / 2:
            return not squares <= EXACT * self.spread
        ordered = (residuals[np.argsort(sample.value_of(name), kind="stable")] for name in self.inputs)
        needed = min(PATTERNED / np.sqrt(len(sample)), 0.3)
        return any(errors[1:] @ errors[:-1] > needed * squares for errors in ordered)

    @cached_property
    def spread(self) -> float:
        """The sum of squares that a constant leaves."""
        y = self.sample.y
        centred = y - y.sum() / len(y)
        return float(self.sample.weighted(centred) @ centred)

    @cached_property
    def _deviations(self) -> Vector:
        return self.pool.y - np.median(self.pool.y)

    @cached_property
    def _extremes(self) -> Indices:
        """Two rows, each with a column for every input: where that input is least, and where it is largest."""
        columns = list(self.inputs.values()) or [self.pool.y]
        return np.array([[column.argmin(), column.argmax()] for column in columns]).T

    def _draw(self, count: int, point: Vector, free: Mask, unexplained: Vector) -> Matrix:
        rows = self._probe_rows(count, unexplained)
        probes = Probes(
            {name: column[rows] for name, column in self.inputs.items()},
            self.pool.y[rows],
            lambda angle: self._spectrum(angle, unexplained).sweeps(count, self.rng),
        )
        space = Space(self.curve.graph, self.curve.root, self.curve.parameters, self.squares.lower, self.squares.upper)
        return space.draw(np.tile(point, (count, 1)), free, probes, self.rng)

    def _probe_rows(self, count: int, unexplained: Vector) -> Indices:
        """Half of them fall where there is most left to explain."""
        shares = np.cumsum(np.square(unexplained / (np.abs(unexplained).max() or 1.0)))
        telling = np.searchsorted(shares, shares[-1] * self.rng.random(count))
        rows = self.rng.choice(np.append(telling, self.rng.integers(len(shares), size=count)), (RANDOM_ROWS, count))
        return np.vstack([rows, self._extremes[:, self.rng.integers(self._extremes.shape[1], size=count)]])

    def _spectrum(self, angle: int, unexplained: Vector) -> Spectrum:
        """Along one of the largest parts of the angle that hold no parameter, such as `t` or `log(t)`."""
        graph, inputs = self.curve.graph, frozenset(self.inputs)
        mixed = [vertex for vertex in graph.parts([angle]) if not graph.names[vertex] <= inputs]
        parts = (part for vertex in mixed for part in graph.vertices[vertex].arguments)
        axis = int(self.rng.choice([part for part in parts if frozenset() < graph.names[part] <= inputs]))
        if (key := (angle, axis, unexplained.tobytes())) not in self._spectra:
            along = outputs_on(graph.program([axis]), (), np.zeros(0), self.pool)[0]
            is_first = unexplained is self._deviations
            self._spectra[key] = Spectrum.of(along, unexplained, self.sampled, self._suggested_cycles(angle), is_first)
        return self._spectra[key]

    def _suggested_cycles(self, angle: int) -> tuple[float, float] | None:
        """The range of a wave's cycles across the data that its start suggests, or else its bounds."""
        program = self.curve.graph.program([angle])

        def cycles(point: Vector) -> float:
            known = np.where(np.isfinite(point), point, 0.0)  # A phase needs no value, as it changes no span.
            return float(np.ptp(outputs_on(program, self.curve.names, known, self.pool)[0]) / (2 * np.pi))

        if 0 < (hinted := cycles(self.hints)) < np.inf:
            return hinted / START_ERROR, hinted * START_ERROR
        low, high = cycles(self.squares.lower), cycles(self.squares.upper)
        return (min(low, high), max(low, high)) if 0 < low * high < np.inf else None
