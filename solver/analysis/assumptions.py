"""Checks of what classical standard errors assume: distinct terms, and independent errors of equal variance."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..data.rows import Rows
from ..data.sampling import without_design
from ..estimators.problem import Problem
from ..losses.squared import Squared
from ..model.metrics import ratio, tally
from ..optimize.factorisation import Factor, factorise

NO_SPREAD = 1e-20  # Squared residuals that vary by this share of their size are all equal but for rounding.


def inflation_factors(problem: Problem, factor: Factor) -> list[dict[str, Any]]:
    """1/(1 - R²) of each term on the other estimated ones. As R² is uncentred without an intercept, so is this."""
    first = problem.rows.intercept
    values = np.square(factor.triangle[first:]).sum(axis=0) * np.square(factor.root).sum(axis=1)
    values = np.where(np.isin(np.arange(len(values)), factor.kept), np.maximum(values, 1.0), math.nan)
    pairs = zip(problem.form.names[first:], values[first:].tolist(), strict=True)
    return [{"term": term, "value": value} for term, value in pairs]


class _Stretch(NamedTuple):
    """Consecutive residuals: those at the ends, the sum of the squares, and that of the squared steps."""

    first: float
    last: float
    squares: float
    steps: float

    def joined(self, other: "_Stretch") -> "_Stretch":
        steps = self.steps + other.steps + (other.first - self.last) ** 2
        return _Stretch(self.first, other.last, self.squares + other.squares, steps)


def durbin_watson(rows: Rows, residuals: Callable[[Block], Vector], time: str | None, panel: str | None) -> float:
    """Durbin and Watson (1950), "Testing for serial correlation in least squares regression".

    Residuals are in the order of `time` within each series, or else in row order.
    """
    if time is not None:
        block = without_design(rows, residuals)
        series = np.zeros(len(block)) if panel is None else block.columns[panel].values
        order, values = np.lexsort((block.columns[time].values, series)), block.x[:, 0]
        steps = np.diff(values[order])[np.diff(series[order]) == 0]
        return float(ratio(steps @ steps, (np.square(values) * (1 if block.counts is None else block.counts)).sum()))

    def of(block: Block) -> _Stretch:
        values = residuals(block)
        squares = np.square(values) * (1 if block.counts is None else block.counts)
        return _Stretch(float(values[0]), float(values[-1]), squares.sum(), np.square(np.diff(values)).sum())

    whole = rows.reduce(of, _Stretch.joined)
    return float(ratio(whole.steps, whole.squares))


def breusch_pagan(
    rows: Rows, columns: Callable[[Block], Matrix] | None, width: int, residuals: Callable[[Block], Vector]
) -> dict[str, Any] | None:
    """n·R² of the squared residuals, which are of about unit size, on a constant and `columns`, or else on the design.

    Koenker (1981), "A note on studentizing a test for heteroscedasticity".
    """
    step = partial(_auxiliary, columns, rows.intercept, residuals)
    auxiliary = replace(rows.transformed(step, width=width + (not rows.intercept), intercept=True), anchor=1.0)
    if columns is None:
        auxiliary.widest = rows.widest
    if rows.intercept:
        auxiliary.rounding = rows.rounding
    factor, totals = factorise(auxiliary), tally(auxiliary, Squared(), lambda block: block.y)
    spread, df = totals.y.about_mean(totals.weight), len(factor.kept) - 1
    if not df or not spread > NO_SPREAD * totals.y.about_zero(totals.weight):
        return None
    statistic = rows.n * float(np.square(factor.triangle[1:] @ factor.start).sum()) / spread
    return {"statistic": statistic, "df": df, "p_value": float(special.chdtrc(df, statistic))}


def _auxiliary(
    columns: Callable[[Block], Matrix] | None, intercept: bool, residuals: Callable[[Block], Vector], block: Block
) -> Block:
    if columns is None:
        return replace(block, y=np.square(residuals(block)), w=block.counts, offset=None, columns={}, dense_low=None)
    x = columns(block) if intercept else np.vstack([np.ones(len(block)), columns(block).T]).T
    return Block(x, np.square(residuals(block)), block.index, block.counts, gaps=block.gaps)
