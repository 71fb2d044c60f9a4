"""The sandwiches of `sandwich.py` for large categories, whose scores stay a sparse matrix.

Every meat is Sᵀ·K·S, where S has the scores of the rows or of their clusters, and K weighs them or their pairs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..base.arrays import Matrix, Vector
from ..base.run import require_memory
from ..data.block import Block
from ..estimators.coded import LevelSolution, Whitener
from ..estimators.fit import Fit, Influence
from ..estimators.level_errors import Sandwich, sandwich_on_levels
from ..linalg.row_products import lengths_of
from ..model.level_covariance import CANCELLED, LevelUncertainty
from ..model.tables import JointTest
from ..model.uncertainty import sketch
from ..optimize.sparse.within import Within
from .cluster_leverage import cluster_scores
from .sandwich import POWERS, RESOLUTION, cluster_cells, lags_for, row_scores, series_order

WIDEST_TEST = 3_000  # Terms up to which a dense matrix may serve the test of them all.
CROSSED = 30  # The levels' resolution is this many times as coarse for several categories.


def level_sandwich(fit: Fit, parts: Influence, kind: str) -> tuple[LevelUncertainty, dict[str, Any]]:
    """With the facts that the reply gives of it."""
    assert isinstance(parts.whiten, Whitener) and parts.whiten.fit is not None
    fit = parts.whiten.fit
    spec, solution, n = fit.spec, fit.solution, fit.n
    assert isinstance(solution, LevelSolution)
    within = solution.found.within
    block, facts, df = within.coded.block, dict[str, Any](kind=kind), parts.df
    scores = (found := parts.whiten(block)).scores
    adder, weights, lags = None, np.ones(len(block)), 0
    adjustment = n / (n - parts.parameters) if kind in ("hc1", "hac") else 1.0
    if spec.cluster:
        adder, weights, count = _cluster_adder(block, spec.cluster)
        facts["clusters"], df = count, df if math.isinf(df) else count - 1
        if POWERS[kind]:
            scores = cluster_scores(fit, found, kind)
        else:
            adjustment *= count / (count - 1) * ((n - 1) / n if kind == "hc1" else 1.0)
    elif kind == "hac":
        assert spec.time is not None
        facts["lags"] = lags = lags_for(spec, parts.rows)
        adder = _in_series(block, lags, spec.time, spec.panel)
        weights = np.ones(adder.shape[0])
    else:
        scores = row_scores(found, kind, block)
    kernel = sparse.diags_array(weights * adjustment, format="csr")
    made = sandwich_on_levels(fit, scores, kernel, parts.df, adder, lags)
    pulls = [side / made.unit for side in _pulls(fit, within)]
    # Each row's squared score if it were only rounding, as it is in a level that is fitted exactly.
    w, squares = block.weighted(np.ones(len(block))), np.square(scores / made.unit)
    noise = RESOLUTION**2 * np.mean(squares / w**2) * w**2
    level_noise = within.coded.design.gram(noise).diagonal / fit.scale**2
    if adder is None:
        chi_square = _by_rows(within, pulls, adjustment * squares * (squares > noise))
    else:
        chi_square = _by_sums(fit, within, pulls, made, level_noise) if kernel.shape[0] >= solution.rank else math.nan
    test = JointTest.of("", chi_square, solution.rank - solution.arrangement.intercept, df)
    # With several categories a level's variance is a sum over others', in which the meat's own rounding remains.
    margin = CROSSED if len(within.coded.design.blocks) > 1 else 1.0
    draws = sketch(len(level_noise)) * np.sqrt(level_noise)[:, None] * margin
    of_levels = solution.arrangement.basis @ within.factorisation.solve(draws)
    of_dense = parts.root * lengths_of(found.columns, noise)
    resolution = made.unit * np.hstack([of_dense, of_levels])
    return replace(made.uncertainty, resolution=resolution, slopes=(test.statistic, test.p_value)), facts


def _cluster_adder(block: Block, names: Sequence[str]) -> tuple[Any, Vector, int]:
    """A row for each cluster and, with several columns, for each of their cells, with its sign. Also the fewest."""
    adders, signs, fewest, n = [], [], len(block), len(block)
    for cells, count, sign in cluster_cells(block, names):
        fewest = min(fewest, count)
        adders.append(sparse.csc_array((np.ones(n), cells, np.arange(n + 1)), shape=(count, n)).tocsr())
        signs.append(np.full(count, sign))
    return sparse.vstack(adders, format="csr"), np.concatenate(signs), fewest


def _in_series(block: Block, lags: int, time: str, panel: str | None) -> Any:
    """It puts the rows in order of series and time, with `lags` empty ones between the series to keep them apart."""
    order, series = series_order(block, lags, time, panel)
    places = np.arange(len(block)) + lags * series[order]
    require_memory(20 * int(places[-1]), "Newey-West errors")
    return sparse.csr_array((np.ones(len(block)), (places, order)))


def _pulls(fit: Fit, within: Within) -> list[Vector]:
    """The weighted rows whose products with the design are H·β and, if there is an intercept, H's first column."""
    assert isinstance(fit.solution, LevelSolution)
    slopes = fit.solution.found.coefficients.copy()
    slopes[: fit.problem.design.intercept] = 0.0
    eta = within.coded.times(slopes)
    sides = [eta, np.full(len(eta), np.abs(eta).max() or 1.0)] if fit.problem.design.intercept else [eta]
    return [fit.scale * within.weighted(side) for side in sides]


def _least_form(sides: Matrix, solved: Matrix) -> float:
    """Wald's statistic is βᵀ·H·M⁻¹·H·β, at the intercept that makes it least. Each of the `sides` is `solved` by M."""
    mix = np.array([1.0, -(solved[1] @ sides[0]) / (solved[1] @ sides[1])] if len(sides) > 1 else [1.0])
    return float((mix @ solved) @ (mix @ sides))


def _by_rows(within: Within, pulls: list[Vector], weights: Vector) -> float:
    """This meat is the design's own matrix under other weights, so the sparse solve inverts it."""
    meat = Within(within.coded, weights, within.penalty, np.zeros(len(weights)), exact=True)
    if meat.is_flatter_than(within):
        return math.nan
    return _least_form(np.array(pulls), np.array([meat.solve(side)[1] for side in pulls]))


def _by_sums(fit: Fit, within: Within, each: list[Vector], made: Sandwich, level_noise: Vector) -> float:
    meat, cross, corner = made.levels, made.cross, made.corner
    design, pulls = within.coded.design, np.array(each).T
    if design.size > WIDEST_TEST:
        return math.nan
    held = np.flatnonzero(np.isinf(within.penalty[within.coded.width :]))
    whole = np.block([[meat.dense(), cross], [cross.T, corner]])
    dense_sides = within.root.T @ (within.columns.T @ pulls) / math.sqrt(fit.scale)
    sides = np.vstack([design.transposed_times(pulls) / fit.scale, dense_sides])
    whole[held] = whole[:, held] = sides[held] = 0.0
    whole[held, held] = 1.0
    floors = CANCELLED * whole.diagonal() + np.append(level_noise, np.zeros(len(corner)))
    floors[held] = 0.0
    lower, failed = linalg.lapack.dpotrf(whole.T, lower=True, overwrite_a=True, clean=False)
    if failed or (lower.diagonal() ** 2 <= floors).any():
        return math.nan
    whitened = linalg.solve_triangular(lower, sides, lower=True, check_finite=False)
    return _least_form(whitened.T, whitened.T)
