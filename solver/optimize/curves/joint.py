"""One curve for many groups, with some parameters in common: the joint descent, by damped Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...base.arrays import EPSILON, Indices, Mask, Matrix, Vector
from ...base.errors import NotConverged, NotFinite
from ...base.run import checkpoint, require_memory
from ...data.block import Block
from ...data.rows import Rows
from ...design.curve import Curve
from ...linalg.triangles import SHORTEST
from ...losses.loss import Loss
from ...losses.squared import Squared
from ..newton.minimise import FactoredSolution, minimise
from ..regulariser import Regulariser
from ..solution import Solution
from .descend_any_loss import DAMPINGS, LEAST_UNIT, SHRINKING, stepped
from .optimum import ALIASED, CONVERGED, identification_notices
from .structure import separable

MOST_STEPS, MOST_IDLE = 200, 3
SHORT_STEP = 1e-9  # In typical residuals.
NO_GAIN = 1e-12  # A change in the cost by this share is rounding.


@dataclass(frozen=True)
class JointCurve:
    """A `Form` in which group g's parameters are the coefficients `places[g]`. `codes` has each source row's g."""

    curve: Curve
    names: Sequence[str]
    places: Indices
    codes: Indices

    def places_in(self, block: Block) -> Indices:
        return np.asarray(self.places[self.codes[block.index]])

    def eta(self, block: Block, coefficients: Vector, low: Vector | None = None) -> Vector:
        return self.curve.eta(block, coefficients[self.places_in(block).T])

    def slopes(self, block: Block, coefficients: Vector) -> Matrix:
        """Each row's derivatives by its own group's parameters."""
        return self.curve.jacobian(block, coefficients[self.places_in(block).T])

    def jacobian(self, block: Block, coefficients: Vector) -> Matrix:
        return self.scattered(self.slopes(block, coefficients), self.places_in(block))

    def scattered(self, slopes: Matrix, places: Indices) -> Matrix:
        require_memory(4 * len(slopes) * len(self.names), "the slopes of a curve with shared parameters")
        table = np.zeros((len(slopes), len(self.names)), order="F")
        np.put_along_axis(table, places, slopes, axis=1)
        return table

    def spread(self, values: Matrix) -> Vector:
        """The coefficients, from values for the curve's parameters: one row for all groups, or one for each."""
        coefficients = np.empty(len(self.names))
        coefficients[self.places] = values
        return coefficients

    def reported(self, coefficients: Matrix, low: Vector | None = None) -> Matrix:
        return coefficients.copy()

    def working(self, reported: Matrix) -> Matrix:
        return reported.copy()


@dataclass(frozen=True)
class JointProblem:
    """`block` holds all the rows. The bounds are those of the coefficients."""

    form: JointCurve
    block: Block
    loss: Loss
    lower: Vector
    upper: Vector

    @cached_property
    def members(self) -> list[Indices]:
        codes = self.form.codes[self.block.index]
        order = np.argsort(codes, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)

    def cost(self, point: Vector, loss: Loss) -> float:
        cost = float(loss.cost_in(self.block, self.form.eta(self.block, point)))
        return cost if np.isfinite(cost) else np.inf

    def linearised(self, eta: Vector, slopes: Matrix) -> Rows:
        """The rows of the linear model whose coefficients are a step."""
        block, form = self.block, self.form
        places = form.places_in(block)
        if not isinstance(self.loss, Squared):
            return Rows.of(block.with_design(form.scattered(slopes, places), eta))
        # A group's triangle has the same sums of squares as its rows, so a step's cost does not grow with them.
        table = np.column_stack([slopes, block.y - eta]) * np.sqrt(block.weighted(np.ones(len(block))))[:, None]
        triangles = [np.linalg.qr(table[rows], mode="r") for rows in self.members]
        owners = np.repeat([rows[0] for rows in self.members], list(map(len, triangles)))
        short = np.vstack(triangles)
        return Rows.of(Block(form.scattered(short[:, :-1], places[owners]), short[:, -1].copy(), block.index[owners]))

    def step(self, rows: Rows, point: Vector, ridge: Vector | None) -> FactoredSolution:
        limits = Regulariser.within(self.lower - point, self.upper - point, ridge)
        return minimise(rows, self.loss, self.form.names, limits, np.zeros(len(point)))


@np.errstate(all="ignore")
def descend_jointly(problem: JointProblem, start: Vector) -> Solution:
    """The optimum that `start` leads down to."""
    point, full, optimality, steps = _descend(problem, start)
    curve = separable(problem.form.curve)
    if optimality > CONVERGED and curve.kinks:
        # No linear model describes a break that rests on a row. Hold the breaks, and finish the rest.
        breaks = np.isin(problem.form.curve.names, [name.name for kink in curve.kinks for _, name in kink.inputs])
        lower, upper = np.where(problem.form.spread(breaks.astype(float)), point, [problem.lower, problem.upper])
        point, _, optimality, _ = _descend(replace(problem, lower=lower, upper=upper), point)
    if optimality > CONVERGED:
        raise NotConverged(
            "The groups have no joint best fit that could be found: the cost was still falling when the descent "
            "ended. Some group may not show the whole shape. Share more parameters, or give bounds.",
            last_iterate=dict(zip(problem.form.names, point.tolist(), strict=True)),
        )
    aliased, inert = _unidentified(full, len(point))
    caveats = [notice for notice in full.warnings if notice.code == "zero_scale"]
    condition = full.factor.condition if full.factor else 1.0
    return Solution(
        point,
        full.loss,
        "gauss_newton",
        steps,
        problem.cost(point, full.loss),
        optimality,
        full.rank,
        full.root,
        fixed=np.flatnonzero((point <= problem.lower) | (point >= problem.upper) | aliased | inert).tolist(),
        facts={"rank": full.rank, "condition_number": condition, "optimum": "best_found"},
        warnings=[*caveats, *identification_notices(problem.form.names, aliased, inert)],
    )


def _descend(problem: JointProblem, point: Vector) -> tuple[Vector, FactoredSolution, float, int]:
    """The last point, the undamped step from it, its optimality, and the number of steps."""
    block, form, idle, shortest = problem.block, problem.form, 0, np.inf
    for steps in range(MOST_STEPS + 1):
        checkpoint()
        eta, slopes = form.eta(block, point), form.slopes(block, point)
        if not np.isfinite(eta.sum() + slopes.sum()):
            raise NotFinite("The curve or its slope is not finite at the groups' joint fit.", field="formula")
        step_under = partial(problem.step, problem.linearised(eta, slopes), point)
        full = step_under(None)
        moves = np.vecdot(slopes, full.coefficients[form.places_in(block)])
        unit = max(full.loss.unit(block, eta), LEAST_UNIT * EPSILON * float(np.abs(eta).max()))
        size, cost = float(np.sqrt(np.mean(block.weighted(moves * moves)))) / unit, problem.cost(point, full.loss)
        scale = abs(cost) + abs(float(np.nan_to_num(full.loss.cost_in(block, eta + unit), posinf=cost)) - cost)
        promised = (cost - float(full.loss.cost_in(block, eta + moves))) / scale
        idle, shortest = idle + 1 if promised <= NO_GAIN and size > SHRINKING * shortest else 0, min(size, shortest)
        if size <= SHORT_STEP or idle > MOST_IDLE or steps == MOST_STEPS:
            break
        stiffness = np.bincount(form.places_in(block).ravel(), (block.weighted(slopes.T**2)).T.ravel(), len(point))
        # A parameter that has run so far that its slopes' squares underflow cannot be damped, and each try is slow.
        dampings = () if np.any((stiffness > 0) & (stiffness < SHORTEST**2)) else DAMPINGS[::2]
        for damping in (None, *dampings):
            try:
                step = full if damping is None else step_under(damping * stiffness * scale / unit**2)
            except (NotConverged, NotFinite):
                continue
            moved = stepped(point, step.coefficients, problem.lower, problem.upper)
            if problem.cost(moved, full.loss) < cost + NO_GAIN * scale * (damping is None):
                point = moved
                break
        else:
            break
    # On a loss's kink the full step may stay long while it promises nothing.
    return point, full, min(size, max(promised, 0.0) ** 0.5), steps


def _unidentified(step: FactoredSolution, width: int) -> tuple[Mask, Mask]:
    """The coefficients that can offset each other, and those that do nothing, from the Jacobian's redundancy."""
    aliased, inert = np.zeros((2, width), bool)
    if step.factor is not None and (redundancy := step.factor.redundancy) is not None:
        lengths, kept = np.hypot.reduce(step.factor.triangle, axis=0), step.factor.kept
        links = np.abs(redundancy.combinations) * lengths[kept, None] > ALIASED * lengths[redundancy.columns]
        factored, linked = np.array(step.factored), links.any(axis=0)
        redundant = factored[redundancy.columns]
        aliased[factored[kept[links.any(axis=1)]]] = aliased[redundant[linked]] = inert[redundant[~linked]] = True
    return aliased, inert
