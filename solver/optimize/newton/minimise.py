"""The minimum of any loss on rows, under a penalty and bounds for each coefficient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...base.arrays import Indices, Matrix, Vector
from ...base.errors import NotConverged, NotFinite, Notice
from ...base.run import require_memory
from ...base.threads import CORES
from ...data.block import Block
from ...data.rows import Rows
from ...data.sampling import sample_of, thinned
from ...linalg.products import transposed_times
from ...linalg.triangles import cholesky_pair
from ...losses.loss import Loss
from ..coordinates import Coordinates, coordinates_of
from ..factorisation import Factor
from ..kinks.vertex import balancing
from ..regulariser import Regulariser
from ..solution import Solution
from ..tolerances import FIT_ROUNDING
from .local_model import Local, in_few_blocks, smooth_local
from .loss_objective import LossObjective
from .pilot import SAMPLED_ROWS, pilot_of, shape_on
from .search import search
from .separation import no_minimum

ON_KINK = 1e-9  # In units: a row this near its kink was put on it, and then rounded.
ZERO_SCALE = Notice(
    "zero_scale",
    "Rows with at least half of the weight are fitted exactly, so the robust scale is 0 and there are no standard "
    "errors. The fit is the limit as delta shrinks. Give delta to choose a scale yourself.",
)
BEST_FOUND = Notice(
    "best_found",
    "The cost is not convex, so this is the best optimum found from many starts, not a proven global one.",
)


@dataclass(frozen=True)
class FactoredSolution(Solution):
    """Without a penalty, `factor` is that of the columns `factored`, which are those that the bounds do not pin."""

    factor: Factor | None = None
    factored: Sequence[int] = ()


@np.errstate(all="ignore")  # Trial points overflow as a matter of course, and are then passed over.
def minimise(
    rows: Rows, loss: Loss, names: Sequence[str], limits: Regulariser, start: Vector | None = None, seed: int = 0
) -> FactoredSolution:
    """Minimise Σ w·loss plus the cost of the `limits`, within their bounds. From a `start`, the search is local."""
    require_memory((8 + 3 * CORES) * rows.width**2, f"Newton's method on {rows.width:,} terms")
    if start is None:
        rows.collect(loss.check)
    frame = coordinates_of(rows, loss, limits)
    frame = replace(frame, rows=in_few_blocks(frame.rows))
    pilot = pilot_of(frame.rows, warm=start is not None)
    sample = thinned(pilot, SAMPLED_ROWS)
    simple = loss.simplified(sample, frame.rows, frame.regulariser.has_penalty)
    shape = shape_on(simple, sample, frame.rows)
    objective = LossObjective(frame.rows, simple, frame.regulariser, frame.scales, sample, shape)
    end, scaled, collapsed = search(objective, pilot, None if start is None else frame.point_of(start), seed)
    if end.recession is not None:
        own, names = frame.regulariser, [names[j] for j in frame.moving]
        scales = frame.scales if own.basis is None else 1 / np.linalg.norm(own.basis, axis=1)

        def recedes(among: list[int]) -> bool:
            return objective.recession_direction(end.point, np.array(among)) is not None

        sizes = np.abs(own.coefficients(end.recession)) * scales
        raise no_minimum(simple, sizes, recedes if shape.saturating else None, names, rows.intercept)
    if not math.isfinite(end.cost):
        detail = "The loss is not finite for any coefficients tried. Check where it is defined, and the units of y."
        raise NotFinite(detail, field="loss")
    coefficients, low = frame.coefficients_of(end.point, end.held, limits)
    if not end.converged:
        raise NotConverged(
            f"The search stopped short of a minimum of the {loss.kind} loss after {end.iterations} steps. "
            "Remove near copies among the terms, rescale the loss, or add a ridge penalty.",
            last_iterate=dict(zip(names, coefficients.tolist(), strict=True)),
        )
    fixed = np.flatnonzero((coefficients == limits.lower) | (coefficients == limits.upper))
    unestimated = sorted({*frame.factored.tolist()} - {*frame.moving.tolist()})
    cost = end.cost + float(limits.cost(frame.origin))
    if objective.loss is not loss or not shape.convex:
        eta = partial(Block.linear, coefficients=end.point)
        cost = loss.cost(frame.rows, eta) * rows.count + float(limits.cost(coefficients))
    fixed_ones, rank = sorted({*fixed.tolist()} - {*unestimated}), len(frame.factor.kept) if frame.factor else 0
    facts = {"rank": rank, "condition_number": frame.factor.condition if frame.factor else 1.0}
    return FactoredSolution(
        coefficients,
        scaled if loss.needs_scale else loss,
        "multi_start" if shape.rough or not shape.convex else "interior_point" if shape.straight else "newton",
        end.iterations,
        cost / rows.count,
        end.optimality,
        min(rank, rows.width - len(fixed_ones) - len(unestimated)),
        None if collapsed else _root(frame, end.hessian if loss.is_canonical else None, fixed),
        unestimated,
        fixed_ones,
        low=low,
        facts=facts if shape.convex else facts | {"optimum": "best_found"},
        warnings=[ZERO_SCALE] * collapsed + [BEST_FOUND] * (not shape.convex),
        factor=frame.factor,
        factored=frame.factored.tolist(),
    )


def _root(frame: Coordinates, hessian: Matrix | None, fixed: Indices) -> Matrix | None:
    """From the loss's own `hessian`, or else from the design's factor."""
    factor, width = frame.factor, len(frame.origin)
    if factor is None:
        return None if frame.regulariser.has_penalty else np.zeros((width, 0))
    root = np.zeros((width, factor.root.shape[1]))
    if len(frame.moving) > len(factor.kept):
        return None
    if hessian is None:
        root[frame.factored] = factor.root
    elif (pair := cholesky_pair(hessian)) is None:
        return None
    else:
        root[frame.moving] = frame.regulariser.coefficients(pair[1].T).T
    if len(fixed) and len(held := np.intersect1d(fixed, frame.moving)):
        root = root @ np.linalg.qr(root[held].T, mode="complete").Q[:, len(held) :]
        root[held] = 0.0
    return root


def slopes_at(rows: Rows, loss: Loss, coefficients: Vector) -> Vector:
    """The slope of Σ w·loss by each coefficient.

    At kinks it is the subgradient that comes nearest to 0 for the intercept and the coefficients that are not 0.
    """
    sample, width = sample_of(rows, SAMPLED_ROWS), rows.width
    if loss.per_row and not loss.may_have_kinks:
        return rows.reduce(partial(smooth_local, loss, coefficients, False), Local.plus).gradient
    loss = loss.simplified(sample, rows, penalised=True)
    objective = LossObjective(rows, loss, Regulariser.none(width), np.ones(width), sample, loss.shape(sample))
    local = objective.local(coefficients)
    if (hinges := local.hinges) is None:
        return local.gradient
    tied = np.abs(hinges.gaps) <= ON_KINK * objective.unit(coefficients) + 8 * FIT_ROUNDING * local.reach
    slopes = local.gradient - transposed_times(hinges.x, np.where(~tied & (hinges.gaps > 0), hinges.jumps, 0.0))
    on, free = hinges.take(np.flatnonzero(tied)), np.ones(len(slopes), bool)
    free[rows.intercept : width] = coefficients[rows.intercept :] != 0
    guess = np.where(on.jumps < np.inf, on.jumps / 2, local.slope_size / max(len(on.jumps), 1))
    return (slopes - balancing(on.x[:, free], on.jumps, guess, slopes[free]) @ on.x)[:width]
