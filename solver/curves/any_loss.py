"""A curve under any loss, from a start: minimise the loss on the linearised curve, again and again.

Each step is damped until the true cost falls, which also serves losses with kinks (Lewis and Wright,
2016, "A proximal method for composite minimization").
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from solver.arrays import EPSILON, Vector
from solver.block import Block
from solver.curves.form import Separated, outputs_on
from solver.curves.kinks import Pinned, across_rows
from solver.curves.optimum import CHECKED, Optimum, idle_parameters
from solver.curves.squares import Squares
from solver.errors import NotConverged, NotFinite, Separation, Unbounded
from solver.losses.loss import Loss
from solver.methods.minimise import Minimum, minimise
from solver.ranks import sample_of
from solver.rows import Rows
from solver.run import checkpoint

MOST_STEPS = 100
MOST_CROSSINGS = 10
DAMPINGS = (0.0, *np.geomspace(1e-10, 1e6, 17))


@dataclass(frozen=True)
class Costs:
    """The curve, rows and bounds of `squares` under another loss."""

    squares: Squares
    loss: Loss

    def cost(self, point: Vector, loss: Loss) -> float:
        cost = loss.cost(self.squares.rows, partial(self.squares.curve.values, point))
        return cost if np.isfinite(cost) else np.inf

    def finish(self, start: Vector) -> Optimum:
        squares, best = self.squares, self._settle(start)
        for _ in range(MOST_CROSSINGS if squares.curve.kinks and best.cost < np.inf else 0):
            others = np.clip(across_rows(squares.curve, squares.rows, best.point), squares.lower, squares.upper)
            ends = [self._settle(point) for point in sorted(others, key=lambda point: self.cost(point, best.loss))[:2]]
            lower = [end for end in ends if end.converged and self.cost(end.point, best.loss) < best.cost - best.blur]
            if not lower:
                break
            best = min(lower, key=lambda end: end.cost)
        return best

    def _settle(self, start: Vector) -> Optimum:
        end = self.descend(start, MOST_STEPS)
        if end.converged or end.cost == np.inf:
            return end
        # No linear model describes a break in the curve, or a slope that fades away. Hold those, and finish the rest.
        idle = idle_parameters(self.squares.linearise_at(end.point[None]))
        breaks = {name.name for kink, _ in Pinned.at(self.squares, end.point).pins for _, name in kink.inputs}
        if not (held := idle | np.isin(self.squares.curve.names, list(breaks))).any():
            return end
        rest = replace(self, squares=self.squares.holding(end.point, held)).descend(end.point, MOST_STEPS)
        freed = self.descend(rest.point, MOST_STEPS)
        return freed if freed.cost < rest.cost - rest.blur else replace(rest, idle=idle, steps=end.steps + rest.steps)

    @np.errstate(all="ignore")
    def descend(self, start: Vector, most_steps: int, tolerance: float = 1e-10) -> Optimum:
        squares, loss, level = self.squares, self.loss, 0
        point, sample = np.clip(start, squares.lower, squares.upper), sample_of(squares.rows, 1_000)
        optimality, previous, full, steps = np.inf, np.inf, None, 0
        while steps < most_steps and np.isfinite((here := squares.linearise_at(point[None])).squares[0]):
            checkpoint()
            steps += 1
            rows = squares.rows.transformed(partial(_linearised, squares.curve, point), width=len(point)).kept()
            full = self._step(rows, point, self.loss)
            eta = squares.curve.values(point, sample)
            unit = max(loss.unit(sample, eta), 1e6 * here.noise[0] / np.sqrt(rows.count))
            loss = full.loss if full else self.loss.at_scale(unit)
            if (cost := self.cost(point, loss)) == np.inf:
                break
            scale = abs(loss.cost_in(sample, eta + unit) - loss.cost_in(sample, eta)) + abs(cost) or 1.0
            blur = 16 * scale * (EPSILON + here.noise[0] / np.sqrt(rows.count) / unit)
            size = np.inf
            if full:
                size = np.linalg.norm(here.triangles[0, :, :-1] @ full.coefficients) / np.sqrt(rows.count) / unit
                optimality = min(size, max(cost - full.objective, 0.0) / scale / CHECKED**0.25 + CHECKED / 100)
            if size <= tolerance or (size > 0.9 * previous and full and cost - full.objective <= blur):
                break
            stiffness = np.square(here.triangles[0, :, :-1]).sum(axis=0) * scale / unit**2
            for level in dict.fromkeys([0, *range(max(level - 1, 1), len(DAMPINGS))]):  # noqa: B020
                step = self._step(rows, point, loss, DAMPINGS[level] * stiffness) if level else full
                if step and self.cost(trial := self._moved(point, step), loss) < cost + (0 if level else blur):
                    break
            else:
                break
            point, previous, optimality = trial, size, np.inf if steps == most_steps else optimality
        return self._optimum(point, loss, optimality, steps, full)

    def _step(self, rows: Rows, point: Vector, loss: Loss, l2: Vector | None = None) -> Minimum | None:
        """None where the linearised curve has no minimum, which says nothing yet about the curve itself."""
        limits = {"lower": self.squares.lower - point, "upper": self.squares.upper - point}
        try:
            return minimise(rows, loss, self.squares.curve.names, l2=l2, start=np.zeros(len(point)), **limits)
        except (NotConverged, NotFinite, Separation, Unbounded):
            return None

    def _moved(self, point: Vector, step: Minimum) -> Vector:
        lower, upper, change = self.squares.lower, self.squares.upper, step.coefficients
        return np.where(change <= lower - point, lower, np.where(change >= upper - point, upper, point + change))

    def _optimum(self, point: Vector, loss: Loss, optimality: float, steps: int, full: Minimum | None) -> Optimum:
        squares = self.squares
        cost = np.inf if loss.needs_scale else self.cost(point, loss)
        if loss.natural_link and cost < np.inf:
            squares = replace(
                squares, rows=squares.rows.transformed(partial(_by_curvature, squares.curve, point, loss))
            )
        triangle, idle = squares.linearise_at(point[None]).triangles[0], np.zeros(len(point), bool)
        notices = [notice for notice in full.warnings if notice.code == "zero_scale"] if full else []
        return Optimum(point, cost, 1e-12 * abs(cost), optimality, steps, triangle, idle, loss, "gauss_newton", notices)


def _linearised(curve: Separated, point: Vector, block: Block) -> Block:
    outputs = outputs_on(curve.slopes, curve.names, point, block)
    return block.with_design(outputs[:-1].T, outputs[-1])


def _by_curvature(curve: Separated, point: Vector, loss: Loss, block: Block) -> Block:
    return replace(block, w=block.weighted(loss.derivatives(block, curve.values(point, block))[1]))
