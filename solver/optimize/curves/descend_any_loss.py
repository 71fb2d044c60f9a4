"""A curve under any loss, from a start: minimise the loss on the linearised curve, again and again.

Each step is damped until the true cost falls, which also serves losses with kinks (Lewis and Wright,
2016, "A proximal method for composite minimization").
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...base.arrays import EPSILON, Vector
from ...base.errors import NotConverged, NotFinite, RegressdError, Separation, Unbounded
from ...base.run import checkpoint
from ...data.block import Block
from ...data.sampling import sample_of
from ...design.curve import outputs_on
from ...losses.loss import Loss
from ..newton.minimise import minimise
from ..regulariser import Regulariser
from ..solution import Solution
from .breaks import Pinned, across_rows
from .optimum import CONVERGED, CurveDescent, idle_parameters
from .squares import Squares
from .structure import SeparableCurve

MOST_STEPS = 100
MOST_UNBOUNDED = 8  # Steps in a row on which the linearised curve has no minimum.
MOST_IDLE = 4  # Steps in a row that neither shrink nor gain more than the last digits.
MOST_CROSSINGS = 10
DAMPINGS = np.geomspace(1e-10, 1e6, 17)
SHORT_STEP = 1e-10  # In units of the loss.
NO_GAIN = 1e-11  # A change in the cost by this share is in its last digits.
SHRINKING = 0.95  # Steps still shrink while each is below this share of the shortest so far.
LEAST_UNIT = 1e6  # In rounding errors of the curve. Against smaller residuals, a step's length has no digits.


@dataclass(frozen=True)
class CurveCost:
    """The curve, rows and bounds of `squares` under another loss."""

    squares: Squares
    loss: Loss

    def cost(self, point: Vector, loss: Loss) -> float:
        cost = loss.cost(self.squares.rows, partial(self.squares.curve.values, point))
        return cost if np.isfinite(cost) else np.inf

    def finish(self, start: Vector) -> CurveDescent:
        """As `descend_squares.finish`."""
        squares, best = self.squares, self._converge(start)
        for _ in range(MOST_CROSSINGS if squares.curve.kinks and best.cost < np.inf else 0):
            others = np.clip(across_rows(squares.curve, squares.rows, best.point), squares.lower, squares.upper)
            cost = partial(self.cost, loss=best.loss)
            ends = map(self._converge, sorted(others, key=cost)[:2])
            lower = [end for end in ends if end.converged and cost(end.point) < best.cost - best.noise]
            if not lower:
                break
            best = min(lower, key=lambda end: end.cost)
        return best

    def _converge(self, start: Vector) -> CurveDescent:
        end = self.descend(start, MOST_STEPS)
        if end.converged or end.cost == np.inf:
            return end
        # No linear model describes a break, a vanishing slope or the domain's edge, so those are held.
        squares = self.squares
        idle, at_edge = idle_parameters(squares.linearise_at(end.point[None])), squares.at_edge(end.point)
        breaks = {name.name for kink, _ in Pinned.at(squares, end.point).pins for _, name in kink.inputs}
        if not (held := idle | at_edge | np.isin(squares.curve.names, list(breaks))).any():
            return end
        rest = replace(self, squares=squares.holding(end.point, held)).descend(end.point, MOST_STEPS)
        freed = self.descend(rest.point, MOST_STEPS)
        if freed.cost < rest.cost - rest.noise:
            return freed
        return replace(rest, idle=idle, at_edge=at_edge, iterations=end.iterations + rest.iterations)

    @np.errstate(all="ignore")
    def descend(self, start: Vector, most_steps: int, tolerance: float = SHORT_STEP) -> CurveDescent:
        point = np.clip(start, self.squares.lower, self.squares.upper)
        sample = sample_of(self.squares.rows, 1_000)
        model, shortest, level, unbounded, idle_steps = _Linearisation(self, point, sample), np.inf, 1, 0, 0
        for steps in range(most_steps):
            checkpoint()
            unbounded = 0 if model.full else unbounded + 1
            shrinking = model.size <= SHRINKING * shortest
            stalled = not shrinking and model.promised <= model.resolution
            if model.cost == np.inf or model.size <= tolerance or stalled or unbounded > MOST_UNBOUNDED:
                return model.optimum(steps)
            moved, level = model.lower_point(level)
            if moved is None or idle_steps > MOST_IDLE:
                return model.optimum(steps, stuck=True)
            if (following := _Linearisation(self, moved, sample)).cost == np.inf:
                return model.optimum(steps)
            idle_steps = 0 if shrinking or abs(model.cost - following.cost) > NO_GAIN * model.scale else idle_steps + 1
            model, shortest = following, model.size if shrinking else shortest
        return model.optimum(most_steps)


class _Linearisation:
    """The loss on the curve as linearised at `point`. `full` is the undamped step, and `size` its unit-free length."""

    def __init__(self, costs: CurveCost, point: Vector, sample: Block) -> None:
        squares, loss = costs.squares, costs.loss
        self.costs, self.point, self.here = costs, point, squares.linearise_at(point[None])
        self.sample = sample
        self.loss, self.cost, self.resolution, self.size, self.promised = loss, np.inf, 0.0, np.inf, np.inf
        self.obstacle: type[RegressdError] = NotConverged
        self.full: Solution | None = None
        if self.here.squares[0] == np.inf:
            return
        self.rows = squares.rows.transformed(partial(_linearised, squares.curve, point), width=len(point))
        eta, noise = squares.curve.values(point, sample), self.here.noise[0] / np.sqrt(self.rows.count)
        self.unit = max(loss.unit(sample, eta), LEAST_UNIT * noise)
        self.full = self._step()
        self.loss = self.full.loss if self.full else loss.at_scale(self.unit)
        self.cost = costs.cost(point, self.loss)
        change = self.loss.cost_in(sample, eta + self.unit) - self.loss.cost_in(sample, eta)
        self.scale = float(np.nan_to_num(abs(change), posinf=0.0) + abs(self.cost)) or 1.0
        self.resolution = 16 * self.scale * (EPSILON + noise / self.unit)
        if self.full:
            moves = self.here.triangles[0, :, :-1] @ self.full.coefficients
            self.size = float(np.linalg.norm(moves) / np.sqrt(self.rows.count) / self.unit)
            self.promised = self.cost - self.full.objective

    def lower_point(self, level: int) -> tuple[Vector | None, int]:
        """By the full step, or else by the least damping that helps, from just below the `level` that last did."""
        if (moved := self._below(self.cost + self.resolution, self.full)) is not None:
            return moved, level
        stiffness = np.square(self.here.triangles[0, :, :-1] / self.unit).sum(axis=0) * self.scale
        for tried in range(max(level - 1, 0), len(DAMPINGS)):
            if (moved := self._below(self.cost, self._step(DAMPINGS[tried] * stiffness))) is not None:
                return moved, tried
        return None, level

    def _below(self, ceiling: float, step: Solution | None) -> Vector | None:
        """Where `step` leads, if the cost there is below `ceiling`.

        A straight step soon leaves a curved valley. It then gets a second-order correction: the linear parameters
        are solved for again, so that the curve lies where its linearisation predicted.
        """
        if step is None:
            return None
        squares = self.costs.squares
        moved = stepped(self.point, step.coefficients, squares.lower, squares.upper)
        if self.costs.cost(moved, self.loss) < ceiling:
            return moved
        if not squares.curve.n_linear:
            return None
        predicted = _linearised(squares.curve, self.point, self.sample).linear(step.coefficients)
        moved = squares.on(replace(self.sample, y=predicted)).project(moved[None])[0][0]
        return moved if self.costs.cost(moved, self.loss) < ceiling else None

    def _step(self, l2: Vector | None = None) -> Solution | None:
        """None where the linearised curve has no minimum, although the curve itself may have one."""
        squares, still = self.costs.squares, np.zeros(len(self.point))
        lower, upper = squares.lower - self.point, squares.upper - self.point
        try:
            return minimise(self.rows, self.loss, squares.curve.names, Regulariser.within(lower, upper, l2), still)
        except (Separation, Unbounded) as error:
            self.obstacle = type(error)
        except (NotConverged, NotFinite):
            pass
        return None

    def optimum(self, steps: int, stuck: bool = False) -> CurveDescent:
        squares, point, loss, triangle = self.costs.squares, self.point, self.loss, self.here.triangles[0]
        if loss.is_canonical and self.cost < np.inf:
            rows = squares.rows.transformed(partial(_by_curvature, squares.curve, point, loss))
            triangle = replace(squares, rows=rows).linearise_at(point[None]).triangles[0]
        optimality = self.size
        if self.full and (stuck or self.promised <= self.resolution):
            # On a loss's kink the full step may stay long while it promises nothing.
            optimality = min(optimality, max(self.promised, self.resolution) / self.scale)
        caveats = [notice for notice in self.full.warnings if notice.code == "zero_scale"] if self.full else []
        none = np.zeros(len(point), bool)
        return CurveDescent(
            point,
            self.cost,
            steps,
            optimality,
            optimality <= CONVERGED,
            noise=self.resolution if self.cost < np.inf else 0.0,
            count=squares.rows.count,
            triangle=triangle,
            idle=none,
            at_edge=none,
            loss=loss,
            caveats=caveats,
            obstacle=self.obstacle,
        )


def stepped(point: Vector, step: Vector, lower: Vector, upper: Vector) -> Vector:
    """Where the step leads, exactly on any bound that it reaches."""
    return np.where(step <= lower - point, lower, np.where(step >= upper - point, upper, point + step))


def _linearised(curve: SeparableCurve, point: Vector, block: Block) -> Block:
    outputs = outputs_on(curve.slopes, curve.names, point, block)
    return block.with_design(outputs[:-1].T, outputs[-1])


def _by_curvature(curve: SeparableCurve, point: Vector, loss: Loss, block: Block) -> Block:
    return replace(block, w=block.weighted(loss.derivatives(block, curve.values(point, block))[1]))
