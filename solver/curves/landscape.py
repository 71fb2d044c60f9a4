"""A curve's sum of squares on a sample of rows, as the global search explores it."""

from functools import cached_property

import numpy as np

from solver.arrays import Indices, Mask, Matrix, Vector
from solver.block import Block
from solver.curves.form import outputs_on
from solver.curves.spectrum import Spectrum
from solver.curves.squares import Squares, candidates_of
from solver.curves.structure import components
from solver.methods.nonlinear.draws import RANDOM_ROWS, Probes, Space
from solver.methods.nonlinear.global_search import Candidates

BATCH = 400  # Some choices in drawing hold for a whole batch.
ROUGH_TOLERANCE = 1e-4
PATTERNED = 2.5  # Standard errors of the correlation between neighbouring residuals.


class CurveLandscape:
    """Costs are taken on `sample`. Draws look at the larger `pool`, which is the share `sampled` of all rows.

    `hints` are the starting values that the caller gave, and NaN for the others.
    """

    def __init__(
        self, squares: Squares, sample: Block, pool: Block, sampled: float, hints: Vector, rng: np.random.Generator
    ) -> None:
        self.squares, self.curve = squares.on(sample), squares.curve
        self.sample, self.pool, self.sampled, self.hints, self.rng = sample, pool, sampled, hints, rng
        self.space = Space(self.curve.graph, self.curve.root, self.curve.parameters, squares.lower, squares.upper)
        self.inputs = {name: pool.value_of(name) for name in self.curve.inputs}
        self.most_steps = 25
        self._spectra: dict[tuple[int, bytes], Spectrum] = {}

    @cached_property
    def groups(self) -> list[Mask]:
        parameters = self.curve.parameters
        found = components(self.curve.graph, self.curve.root, parameters[self.curve.n_linear :])
        return [np.array([name in names for name in parameters]) for names in found]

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

    def screen(self, points: Matrix) -> tuple[Matrix, Vector]:
        return self.squares.project(points)

    def descend(self, points: Matrix) -> Candidates:
        return candidates_of(self.squares.descend(points, ROUGH_TOLERANCE, self.most_steps)[0])

    @np.errstate(all="ignore")
    def leaves_room(self, point: Vector) -> bool:
        """Whether the curve explains little, or neighbouring rows share their errors (von Neumann, 1941)."""
        sample = self.sample
        roots = 1.0 if sample.w is None else np.sqrt(sample.w)
        residuals = roots * (sample.y - self.curve.values(point, sample))
        squares, spread = residuals @ residuals, np.square(roots * (sample.y - sample.y.mean())).sum()
        if not 1e-20 * spread < squares < spread / 2:
            return not squares <= 1e-20 * spread
        ordered = (residuals[np.argsort(sample.value_of(name), kind="stable")] for name in self.inputs)
        needed = min(PATTERNED / np.sqrt(len(sample)), 0.3)
        return any(errors[1:] @ errors[:-1] > needed * squares for errors in ordered)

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
        return self.space.draw(np.tile(point, (count, 1)), free, probes, self.rng)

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
        if (key := (axis, unexplained.tobytes())) not in self._spectra:
            along = outputs_on(graph.program([axis]), (), np.zeros(0), self.pool)[0]
            self._spectra[key] = Spectrum.of(along, unexplained, self.sampled)
        return self._spectra[key]
