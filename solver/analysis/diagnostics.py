"""The rows that a fit misses most and those that move it most, with checks of its assumptions.

Cook (1977), "Detection of influential observation in linear regression"; for other losses than squares, the
one-step form of Pregibon (1981), "Logistic regression diagnostics". What a model has no theory for is NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import TINY, Indices, Vector
from ..base.errors import Interrupted, Notice, RegressdError, RowText, listing
from ..data.block import Block, join_blocks
from ..design.form import matrix_of
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit, Influence, Whitened
from ..estimators.goodness import is_overdispersed
from ..estimators.theory import design_leverages
from ..inference.bootstrap import refitted
from ..inference.sandwich import FULL_LEVERAGE
from ..losses.likelihood import Likelihood
from ..losses.squared import Squared
from ..model.metrics import ratio
from ..model.model import Model
from ..optimize.factorisation import Factor, cholesky_qr2, factorise
from .assumptions import breusch_pagan, durbin_watson, inflation_factors

# Each list of rows, and what it is ordered by.
ROW_LISTS = {"largest_errors": "residual", "most_influential": "cooks_distance", "highest_leverage": "leverage"}
LISTED_ROWS = 5
NEAR_ZERO = 1e-10  # A coefficient this small beside its change has a sign only by rounding.
DOMINANT = 1.0  # The Cook's distance at which a row moves the fit to about the edge of its 50% confidence region.
WIDEST = 2_000  # Factoring a wider design would take far longer than a penalised fit of it does.


@dataclass(frozen=True)
class _RowDiagnostics:
    """Measures rows, and holds none. `leverages` serves where the leverage is that of the terms alone."""

    model: Model
    leverages: Callable[[Block], Vector] | None
    whiten: Callable[[Block], Whitened] | None
    dispersion: float
    df: float
    is_exact: bool

    def measures(self, block: Block) -> dict[str, Vector]:
        model, undefined = self.model, np.full(len(block), np.nan)
        predicted, leverage, studentized, distance = model.mean(block), undefined, undefined, undefined
        if self.whiten is not None:
            _, scores, curvatures = found = self.whiten(block).per_observation(block)
            lengths = found.lengths()
            leverage = curvatures * lengths
            with np.errstate(all="ignore"):
                free = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
                distance = np.square(scores / free) * lengths / (self.dispersion * found.rank)
                studentized = -scores / np.sqrt(np.where(curvatures > 0, curvatures, np.nan) * free * self.dispersion)
                if self.is_exact:
                    studentized *= np.sqrt((self.df - 1 or math.nan) / (self.df - np.square(studentized)))
        if self.leverages is not None:
            leverage = self.leverages(block)
        return {
            "observed": block.y,
            "predicted": predicted,
            "residual": block.y - predicted,
            "studentized": studentized,
            "leverage": np.minimum(leverage, 1.0),
            "cooks_distance": distance,
        }

    def extremes(self, block: Block) -> Block:
        """The rows that lead any of the lists."""
        measures = self.measures(block)
        return block.take(np.unique(np.concatenate([_largest(measures[name]) for name in ROW_LISTS.values()])))

    def standardised(self, scale: float, block: Block) -> Vector:
        """Pearson residuals under a likelihood, and otherwise weighted ones over `scale`."""
        if self.whiten is not None and isinstance(self.model.loss, Likelihood):
            _, scores, curvatures = self.whiten(block).per_observation(block)
            return np.asarray(-scores / np.sqrt(np.maximum(curvatures, TINY)))
        residuals = (block.y - self.model.mean(block)) / scale
        return residuals if block.w is None else residuals * np.sqrt(block.per_observation(block.w))


def _largest(values: Vector) -> Indices:
    """The places of the largest sizes, largest first. The earlier of equals leads."""
    sizes = np.abs(values)
    places = np.flatnonzero(~np.isnan(sizes))
    if len(places) > LISTED_ROWS:
        places = np.flatnonzero(sizes >= np.partition(sizes[places], -LISTED_ROWS)[-LISTED_ROWS])
    return places[np.argsort(-sizes[places], kind="stable")[:LISTED_ROWS]]


def diagnose(estimator: Estimator, fit: Fit) -> tuple[dict[str, Any], list[Notice]]:
    rows, model, totals, is_curve = fit.rows, fit.model, fit.totals, bool(fit.spec.parameters)
    on_codes = fit.solution.on_codes
    factor = None if is_curve or on_codes or rows.width > min(rows.n, WIDEST) else cholesky_qr2(rows, factorise(rows))
    noisy = not totals.is_perfect and fit.df_residual > 0  # Residuals that are mere rounding say nothing of the rows.
    parts = estimator.influence(fit) if noisy else None
    by_row = _row_diagnostics(fit, parts, factor)
    listed = rows.reduce(by_row.extremes, lambda first, second: by_row.extremes(join_blocks([first, second])))
    measures = by_row.measures(listed)
    entries = [
        {"row": int(listed.index[k]) + 1}
        | {name: float(values[k]) for name, values in measures.items()}
        | {"flips": _flips(estimator, fit, by_row, parts, listed.take(np.array([k])), measures["cooks_distance"][k])}
        for k in range(len(listed))
    ]
    report: dict[str, Any] = {
        name: [entries[k] for k in _largest(measures[measure])] for name, measure in ROW_LISTS.items()
    }
    residuals = partial(by_row.standardised, math.sqrt(totals.squares / totals.weight))
    columns = None if model.is_linear and rows.intercept else model.jacobian
    testable = noisy and not isinstance(model.loss, Likelihood) and (is_curve or factor is not None)
    report |= {
        "vif": [] if factor is None else inflation_factors(fit.problem, factor),
        "durbin_watson": durbin_watson(rows, residuals, fit.spec.time, fit.spec.panel) if noisy else math.nan,
        "breusch_pagan": breusch_pagan(rows, columns, len(model.coefficients), residuals) if testable else None,
    }
    if on_codes:
        from .level_checks import level_breusch_pagan, level_inflation

        report["vif"] = level_inflation(fit)
        if noisy and not isinstance(model.loss, Likelihood):
            report["breusch_pagan"] = level_breusch_pagan(fit, residuals)
    return report, _notices(report) if parts is not None else []


def _row_diagnostics(fit: Fit, parts: Influence | None, factor: Factor | None) -> _RowDiagnostics:
    spec, loss, df, plain = fit.spec, fit.loss, fit.df_residual, _plain_leverages(fit, factor)
    # One Newton step says nothing of a loss with a kink.
    if parts is None or not fit.solution.rank or loss.kinks(fit.rows.reduce(_first_row, lambda a, _: a)) is not None:
        return _RowDiagnostics(fit.model, plain, None, math.nan, df, False)
    if isinstance(loss, Likelihood):
        # Against a variance that is too small for all of them, every row would look like an outlier.
        dispersion = fit.pearson / df if loss.free_dispersion or is_overdispersed(fit) else 1.0
        return _RowDiagnostics(fit.model, None, parts.coded or parts.whiten, dispersion, df, False)
    whiten, is_squared = parts.coded or parts.whiten, isinstance(loss, Squared)

    def sums(block: Block) -> tuple[float, float]:
        _, scores, curvatures = whiten(block)
        return float((scores * (scores if block.w is None else scores / block.w)).sum()), float(curvatures.sum())

    squares, curvature = fit.rows.reduce(sums)
    dispersion = ratio(squares / df, curvature / fit.totals.weight)
    is_exact = is_squared and not spec.parameters and not spec.bounds
    return _RowDiagnostics(fit.model, None if is_squared else plain, whiten, dispersion, df, is_exact)


def _plain_leverages(fit: Fit, factor: Factor | None) -> Callable[[Block], Vector] | None:
    """Those of least squares, which is what a robust fit reports."""
    if fit.solution.on_codes and not isinstance(fit.loss, Squared | Likelihood):
        from .level_checks import level_leverages

        return level_leverages(fit)
    root = fit.root if fit.spec.parameters and fit.solution.root is not None else factor.root if factor else None
    return None if root is None else partial(design_leverages, fit.model, root, fit.coded_scores(_design, root))


def _design(block: Block) -> Whitened:
    return Whitened.of_scores(block, matrix_of(block))


def _first_row(block: Block) -> Block:
    return block.take(np.zeros(1, int))


def _flips(
    estimator: Estimator, fit: Fit, by_row: _RowDiagnostics, parts: Influence | None, row: Block, distance: float
) -> list[str] | None:
    """The terms whose sign changes without the row. Beyond least squares that takes a refit, which few rows merit."""
    if parts is None or by_row.whiten is None or math.isnan(distance):
        return None
    if by_row.is_exact and not parts.omits_levels:
        found = parts.whiten(row).per_observation(row)
        without = fit.solution.coefficients + parts.root @ found.columns[0] * (found.scores / (1 - found.leverages()))
    elif distance > DOMINANT:
        position = row.index[0]
        try:
            without = refitted(estimator, fit, fit.problem.rows.subset(lambda block: block.index != position))
        except Interrupted:
            raise
        except RegressdError:
            return None
    else:
        return None
    form = fit.model.form
    before, after = fit.estimates, form.reported(without)
    # A coefficient that is zero but for rounding has no sign.
    clear = np.minimum(np.abs(before), np.abs(after)) > NEAR_ZERO * np.abs(after - before)
    return [form.names[j] for j in np.flatnonzero((np.sign(before) != np.sign(after)) & clear).tolist()]


def _notices(report: dict[str, Any]) -> list[Notice]:
    notices = []
    for entry in report["most_influential"]:
        if entry["cooks_distance"] > DOMINANT:
            flips = entry["flips"] or ()
            change = f" Without it, the sign{'s' * (len(flips) > 1)} of {listing(flips)} would flip." if flips else ""
            after = (
                f" dominates the fit, with leverage {entry['leverage']:.2f} and Cook's distance "
                f"{entry['cooks_distance']:.3g}.{change} Check that row, or fit without it."
            )
            detail = RowText("Row ", entry["row"] - 1, after)
            notices.append(Notice("influential_row", detail))
    for entry in report["highest_leverage"][:1]:
        if entry["leverage"] > FULL_LEVERAGE:
            detail = RowText(
                "Row ", entry["row"] - 1, " alone determines a coefficient (leverage 1), so no other row can check it."
            )
            notices.append(Notice("influential_row", detail))
    return notices
