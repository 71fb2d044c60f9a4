"""The lowest minimum that can be found of a cost that has many, or has steps.

Robust costs have their minima near fits through a few rows (Rousseeuw, 1984, "Least median of squares
regression"). Many such fits are screened, the best are descended from, and the winner's neighbours follow.
"""

import math
from dataclasses import replace

import numpy as np

from ...base.arrays import TINY, Indices, Matrix, Vector
from ...base.run import checkpoint, report_progress
from ...data.sampling import including, sample_of
from ...losses.huber import Huber
from ...losses.quantile import Absolute
from ...losses.shape import Shape, spread_of
from ..nonlinear.global_search import PROGRESS, Candidates, SearchEffort, multi_start
from .loss_objective import LossObjective
from .newton import HUGE_STEP, Descent, newton
from .pilot import fit_on_sample, suspect_rows, varies_by_row
from .robust_scale import reweighted_start
from .starts import plain_starts

SEARCHED_ROWS = 2_000
# In each round, each of four kinds of start has up to `draws` points screened, and `descents` descended from.
EFFORT = SearchEffort(draws=3_000, descents=2, patience=3, patience_in_doubt=3, most_rounds=12)
MOST_TURNS = 2_000
LEVEL_DRAWS = 20  # The rows of each level that one round tries.
NUMBERS_AT_ONCE = 100_000
SOLVING_WORK, SCREENING_WORK = 1e8, 5e5  # For one set of starts: the operations to find them, and losses to rate them.
FARTHEST, VASTLY = 1e9, 1e3  # How many spreads away a start may be, and by what factor its cost must then be lower.
SAME_MINIMUM = 1e-9  # Costs that differ by this share are taken to belong to one minimum.
LOWER = 1e-14  # The share by which a cost must fall for the direct search to move.
# Radii of the direct search, in units: where it stops, below which it has converged, and where it has run off.
LEAST_RADIUS, CONVERGED_RADIUS, GREATEST_RADIUS = 1e-11, 1e-6, 1e12
RIDGE = 1e-13  # Of the trace. It lets a fit through rows exist where they repeat each other.


def best_of_many(objective: LossObjective, seed: int) -> Descent:
    rows, descents = objective.rows, dict[bytes, Descent]()
    size = max(SEARCHED_ROWS, 20 * rows.width)
    if is_whole := rows.count <= 2 * size or _goes_by_levels(objective):
        points = _minima(objective, seed, descents)
    else:
        sample = sample_of(rows, size)
        if varies_by_row(objective.loss, sample):
            sample = including(sample, suspect_rows(objective.loss, sample, rows), rows.count)
        points = fit_on_sample(objective, sample, lambda part: _minima(part, seed, descents))
    if is_whole and (best := descents.get(points[0].tobytes())) and best.recession is not None:
        return best
    ranked = sorted(points[:5], key=lambda point: np.nan_to_num(objective.cost(point), nan=np.inf))
    smooth = objective.loss.per_row and not objective.loss.may_have_kinks  # Only then is a descent on all rows cheap.
    finalists = [descend_anyhow(objective, point, seed) for point in ranked[: 3 if smooth else 1]]
    order = _rated(objective, finalists, descents).distinct().points
    winner = descents[order[0].tobytes()] if len(order) else finalists[0]
    return replace(winner, iterations=sum(descent.iterations for descent in descents.values()))


def _minima(objective: LossObjective, seed: int, descents: dict[bytes, Descent]) -> Matrix:
    """The lowest few points found, or failing any a plain start."""
    plain, random = plain_starts(objective, objective.block), np.random.default_rng(seed)
    if objective.shape.convex:
        return plain[:1]

    def descend(starts: Matrix) -> Candidates:
        found = [newton(objective, start, most=5 if objective.shape.rough else 40) for start in starts]
        return _rated(objective, found, descents)

    def one_round(turn: int, elite: Candidates) -> Candidates:
        report_progress("searching", turn / EFFORT.most_rounds)
        best = elite if len(elite.costs) else first
        point, cost = best.points[0], best.costs[0]
        by_levels = _goes_by_levels(objective)
        near = _exchanged(objective, point, random) if by_levels else _promising(objective, point, cost, random)
        return descend(np.vstack([near, _far(objective, point, cost, random)]))

    if objective.rows.is_sparse:  # The median's exact method would need a column for each level.
        robust = objective.regulariser.clipped(reweighted_start(replace(objective, loss=Huber()), objective.block))
    else:
        robust = newton(replace(objective, loss=Absolute(), shape=Shape(straight=True)), plain[0]).point
    first = descend(np.vstack([robust, plain[:4]]))
    points = multi_start(one_round, EFFORT, first).points
    return points if len(points) else plain[:1]


def _rated(objective: LossObjective, found: list[Descent], descents: dict[bytes, Descent]) -> Candidates:
    """Each descent's end with the lowest cost that it shows to be within reach. `descents` keeps them by their ends."""
    found = sorted(found, key=lambda each: not each.converged)  # Of equal candidates, the first stays.
    descents |= {each.point.tobytes(): each for each in reversed(found)}
    onward = [np.inf if d.recession is None else objective.cost(d.point + HUGE_STEP * d.recession) for d in found]
    costs = np.fmin(np.fmin([each.cost for each in found], onward), np.inf)  # NaN counts as infinite.
    resolution = np.nan_to_num(SAME_MINIMUM * np.abs(costs) + [each.noise for each in found], posinf=0.0) / PROGRESS
    return Candidates(np.reshape([each.point for each in found], (-1, objective.rows.width)), costs, resolution)


def _costs(objective: LossObjective, points: Matrix) -> Vector:
    block, found = objective.block, []
    for batch in np.array_split(points, min(len(points), 1 + len(points) * len(block) // NUMBERS_AT_ONCE)):
        checkpoint()
        found.append(objective.costs_on(block, batch))
    return np.concatenate(found)


def _promising(objective: LossObjective, point: Vector, cost: float, random: np.random.Generator) -> Matrix:
    """The cheapest of many points: fits through any rows, through nearly the best's own, and scattered about it."""
    block, width = objective.block, len(point)
    residuals, unit = block.y - block.linear(point), objective.unit(point)
    count = int(np.clip(min(SOLVING_WORK / width**3, SCREENING_WORK / len(block)), 2, EFFORT.draws))
    through = min(width, len(block))
    closest = np.argsort(np.abs(residuals), kind="stable")
    anywhere = random.integers(len(block), size=(count, through))
    inliers = closest[random.integers(max(len(block) // 2, 1), size=(count, through))]
    exchanged = np.where(random.random((count, through)) < 1 / max(through, 2), inliers, closest[:through])
    groups = [point + _through(objective, residuals, rows) for rows in (anywhere, inliers, exchanged)]
    groups.append(point + _scatter(objective, random, 300, unit / 100, unit * 10))
    starts = []
    for group in map(objective.regulariser.clipped, groups):
        group = _evolved(objective, group[np.unique(_costs(objective, group), return_index=True)[1][:12]], unit, random)
        costs, places = np.unique(_costs(objective, group), return_index=True)
        new = np.isfinite(costs) & ~np.isclose(costs * len(block), cost, rtol=SAME_MINIMUM, atol=0.0)
        starts += list(group[places[new][: EFFORT.descents]])
    return np.array(starts).reshape(-1, width)


def _far(objective: LossObjective, point: Vector, cost: float, random: np.random.Generator) -> Matrix:
    """A far point is kept only if its cost is vastly lower. Descents themselves detect a cost that levels off."""
    block, unit = objective.block, objective.unit(point)
    far = objective.regulariser.clipped(
        point + _scatter(objective, random, 60, unit, FARTHEST * spread_of(block.y) + unit)
    )
    costs = _costs(objective, far) * len(block)
    return far[[np.argmin(costs)]] if costs.min() < cost - VASTLY * (abs(cost) + 1) else far[:0]


def _goes_by_levels(objective: LossObjective) -> bool:
    """Among hundreds of levels, a random start is bad in some of them, and a sample misleads in some."""
    rows, loss = objective.rows, objective.loss
    return rows.is_sparse and rows.held is not None and loss.per_row and not objective.shape.rough


def _exchanged(objective: LossObjective, point: Vector, random: np.random.Generator) -> Matrix:
    """A start in which each level passes through whichever of some of its rows costs least, if any level gains.

    While the other coefficients stay, a term's levels have separate costs, so one pass tries a row for each of them.
    """
    block, loss, start = objective.block, objective.loss, point.copy()
    codes = block.indicators
    assert codes is not None
    has_constant = codes.places[:1].tolist() == [0] and (block.dense[:, 0] == 1).all()
    for k, cells in enumerate(codes.cells.astype(int)):
        eta, values = block.linear(start), 1.0 if codes.values is None else codes.values[k]
        gaps, shifts = (loss.link_function.linkfun(block.y) - eta) / values, np.zeros(len(point) + 1)
        counts, order = np.bincount(cells, minlength=len(shifts)), np.argsort(cells, kind="stable")
        turns, here = (
            random.random(len(shifts)),
            np.bincount(cells, block.weighted(loss.value(block, eta)), len(shifts)),
        )
        least = here - SAME_MINIMUM * np.abs(here)
        for draw in range(LEVEL_DRAWS):
            checkpoint()
            tried = gaps[order.take(counts.cumsum() - 1 - (counts * (draw + turns) / LEVEL_DRAWS).astype(int))]
            costs = np.bincount(cells, block.weighted(loss.value(block, eta + tried[cells] * values)), len(shifts))
            shifts, least = np.where(costs < least, tried, shifts), np.fmin(costs, least)
        # The baseline, whose cell is the last, moves with the intercept, which the other levels then make up for.
        baseline = shifts[-1] if has_constant and np.all(values == 1) else 0.0
        start += (shifts - baseline)[:-1] * (counts[:-1] > 0)
        start[0] += baseline
    return np.zeros((0, len(point))) if (start == point).all() else objective.regulariser.clipped(start[None])


def _evolved(objective: LossObjective, points: Matrix, unit: float, random: np.random.Generator) -> Matrix:
    """A few cheap random improvements to each point, after which its cost says more about its minimum's."""
    brood = int(np.clip(3_000 / len(objective.block), 3, 24))
    for radius in np.geomspace(unit, unit / 20, 8):
        moves = _scatter(objective, random, brood, radius / 10, radius)
        moves[0] = 0.0
        tried = objective.regulariser.clipped((points[:, None] + moves).reshape(-1, points.shape[1]))
        points = tried[_costs(objective, tried).reshape(-1, brood).argmin(axis=1) + brood * np.arange(len(points))]
    return points


def _through(objective: LossObjective, residuals: Vector, rows: Indices) -> Matrix:
    """For each set of rows, the shortest move that fits them. A direction that they leave open stays as it is."""
    checkpoint()
    x = objective.block.take(rows.ravel()).x.reshape(*rows.shape, -1) / objective.scales
    products = x @ x.transpose(0, 2, 1)
    products += np.eye(rows.shape[1]) * (RIDGE * products.trace(axis1=1, axis2=2) + TINY)[:, None, None]
    return np.asarray((np.linalg.solve(products, residuals[rows][..., None]) * x).sum(axis=1) / objective.scales)


def _scatter(objective: LossObjective, random: np.random.Generator, count: int, least: float, most: float) -> Matrix:
    """Moves of every length between the two. Half of them leave some coefficients alone."""
    width = len(objective.scales)
    moves = random.normal(size=(count, width)) * (random.random((count, width)) < random.choice([0.5, 1.0], (count, 1)))
    return np.asarray(moves * np.geomspace(least, most, count)[:, None] / (objective.scales * math.sqrt(width)))


def descend_anyhow(objective: LossObjective, start: Vector, seed: int) -> Descent:
    """Newton's method, and where its model cannot be trusted, a direct search until no nearby point is lower."""
    found = newton(objective, start, most=20) if objective.shape.rough else newton(objective, start)
    if found.recession is not None or not math.isfinite(found.cost) or (found.converged and not objective.shape.rough):
        return found
    random, point, unit = np.random.default_rng(seed), found.point, objective.unit(found.point)
    count = int(np.clip(2 * SCREENING_WORK / objective.rows.count, 16, 200))
    cost, radius, drift = _costs(objective, point[None])[0], unit, np.zeros(len(point))
    turns = 0
    while LEAST_RADIUS < radius / unit < GREATEST_RADIUS and (turns := turns + 1) < MOST_TURNS:
        # Moves also carry on the way that recent ones went, which lets them follow a narrow valley.
        onward = random.choice([0.0, 0.5, 1.0, 2.0], (count, 1)) * drift
        points = objective.regulariser.clipped(
            point + onward + _scatter(objective, random, count, radius / 100, radius)
        )
        costs = _costs(objective, points)
        if costs.min() < cost - LOWER * abs(cost):
            move = points[np.argmin(costs)] - point
            point, cost, drift = points[np.argmin(costs)], costs.min(), drift / 2 + move
            radius = max(radius / 2, 4 * float(np.linalg.norm(move * objective.scales)))
        else:
            radius, drift = radius / 2, drift / 2
    recession = point - found.point if radius >= GREATEST_RADIUS * unit else None
    total = float(cost) * objective.rows.count
    return Descent(point, total, found.iterations + turns, radius / unit, radius < CONVERGED_RADIUS * unit, recession)
