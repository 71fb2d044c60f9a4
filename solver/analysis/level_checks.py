"""The checks of `assumptions.py` for a fit on codes. They are those of the same model with a column for each level."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..base.arrays import Vector
from ..data.block import Block
from ..design.coded import spans_constant
from ..estimators.coded import LevelSolution, Whitener, found_in
from ..estimators.fit import Fit
from ..losses.squared import Squared
from ..optimize.sparse.newton import fit_coded
from ..optimize.sparse.within import Within
from .assumptions import NO_SPREAD


def level_leverages(fit: Fit) -> Callable[[Block], Vector]:
    """Those of least squares, which is what a robust fit reports."""
    whiten = Whitener.of(fit)
    return lambda block: whiten(block).per_observation(block).leverages()


def level_inflation(fit: Fit) -> list[dict[str, Any]]:
    """Under a penalty there are none, as the terms may then outnumber the rows."""
    within, solution = found_in(fit).within, fit.solution
    coded, block = within.coded, within.coded.block
    if fit.spec.penalty:
        return []
    if not isinstance(fit.loss, Squared):
        within = Within(coded, block.w, within.penalty, np.zeros(len(block)), before=within)
    whole = fit.problem.rows.whole() if isinstance(solution, LevelSolution) else block
    sums = whole.transposed_times(whole.weighted(np.ones(len(whole))))
    values = whole.squares(whole.w) - _has_constant(fit) * sums**2 / whole.weight
    if isinstance(solution, LevelSolution):
        values *= solution.arrangement.variances(within)
    else:
        values *= np.square(within.root).sum(axis=1)
    values = np.maximum(values, 1.0)
    values[list(solution.unestimated)] = math.nan
    pairs = list(zip(fit.model.form.names, values.tolist(), strict=True))[fit.model.design.intercept :]
    return [{"term": term, "value": value} for term, value in pairs]


def level_breusch_pagan(fit: Fit, residuals: Callable[[Block], Vector]) -> dict[str, Any] | None:
    """It needs a constant among the terms: an intercept, absorbed effects, or a category with all its levels."""
    within, design = found_in(fit).within, fit.model.design
    has_all_levels = any(map(spans_constant, design.layout.terms))
    if within.ridge.any() or not (has_all_levels or _has_constant(fit)):
        return None
    block, squares = within.coded.block, np.concatenate(fit.rows.collect(lambda part: np.square(residuals(part))))
    squares -= np.average(squares, weights=block.counts)
    auxiliary = replace(within.coded, block=replace(block, y=squares, w=block.counts, offset=None))
    spread, df = float(auxiliary.block.weighted(squares) @ squares), int(fit.solution.rank) - 1
    if not df or not spread > NO_SPREAD * fit.n:
        return None
    statistic = fit.n * (1 - 2 * fit_coded(auxiliary, Squared(), within.penalty, None).cost / spread)
    return {"statistic": statistic, "df": df, "p_value": float(special.chdtrc(df, statistic))}


def _has_constant(fit: Fit) -> bool:
    """An intercept, or absorbed effects, which are the fits on codes that have no coefficients for the levels."""
    return fit.model.design.intercept or not isinstance(fit.solution, LevelSolution)
