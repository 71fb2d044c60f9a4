"""The table of coefficients."""

import math
import re

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import Notice, listing
from ..design.design import INTERCEPT
from ..estimators.fit import Fit
from ..model.tables import Estimate, estimates_of, wald_columns


def coefficient_table(fit: Fit) -> tuple[list[Estimate], list[Notice]]:
    form, solution, uncertainty = fit.model.form, fit.solution, fit.model.uncertainty
    errors = np.full(len(form.names), math.nan) if uncertainty is None else uncertainty.coefficient_errors(form)
    noise = np.flatnonzero(np.isnan(errors)).tolist() if uncertainty is not None else []
    errors[list(solution.fixed)] = math.nan
    dfs = math.inf if uncertainty is None else uncertainty.coefficient_dfs(form)
    draws = None if uncertainty is None else uncertainty.draws
    columns = estimate_columns(fit, fit.estimates, errors, dfs, None if draws is None else form.reported(draws))
    columns[2:, cluster_effects(fit)] = math.nan
    columns[:, list(solution.unestimated)] = math.nan
    silent = [form.names[j] for j in noise if j not in (*solution.fixed, *solution.unestimated)]
    return estimates_of(form.names, columns), [_no_spread(fit, silent)] if silent and not fit.is_perfect else []


def category_column(term: str) -> str:
    """The g of g, C(g) or factor(g)."""
    return re.sub(r"^(?:C|(?:as\.)?factor)\((.*)\)$", r"\1", term).strip("`")


def clustered_terms(fit: Fit) -> list[str]:
    """The categories in the formula whose levels are the clusters."""
    design = fit.model.design
    names = set(fit.spec.cluster).intersection(design.known_levels) if fit.spec.cluster else ()
    return [term for term in design.spans if category_column(term) in names] if names else []


def cluster_effects(fit: Fit) -> list[int]:
    """The coefficients that set each cluster's own level. One cluster cannot show how far its level could move."""
    design = fit.model.design
    if not (names := {design.names[j] for term in clustered_terms(fit) for j in design.spans[term]}):
        return []
    return [j for j, name in enumerate(fit.model.form.names) if name in names or name == INTERCEPT]


def estimate_columns(fit: Fit, values: Vector, errors: Vector, df: Vector | float, deviations: Matrix | None) -> Matrix:
    """`wald_columns`, with percentile intervals if each resample's `deviations` from the values are given."""
    columns = wald_columns(values, errors, df, level := fit.spec.level)
    if deviations is not None:
        ends = columns[0] + np.quantile(deviations, [(1 - level) / 2, (1 + level) / 2], axis=1)
        columns[4:] = np.where(np.isnan(errors), np.nan, ends)
    if fit.is_perfect:
        columns[2:4] = math.nan
    return columns


def _no_spread(fit: Fit, terms: list[str]) -> Notice:
    if fit.spec.error_kind == "bootstrap":
        cause = "Every resample gave the same value, as ties in the response or a lasso's zeros can"
    elif fit.spec.cluster:
        cause = "The model fits each cluster's total exactly, as when the clusters are its own categories"
    else:
        cause = "The rows that determine them are fitted exactly"
    detail = f"The standard errors of {listing(terms)} would be 0 but for rounding, so they and their tests are null."
    return Notice("no_sampling_variation", f"{detail} {cause}, which is no evidence that the estimates are exact.")


def with_ratios(rows: list[Estimate]) -> list[Estimate]:
    """Odds, rate or hazard ratios."""
    if not rows:
        return rows
    terms, estimates, *tests, lowers, uppers, others = zip(*rows, strict=True)
    with np.errstate(over="ignore"):
        ratios = zip(others, *np.exp([estimates, lowers, uppers]).tolist(), strict=True)
    more = [{**other, "ratio": ratio, "ratio_lower": low, "ratio_upper": high} for other, ratio, low, high in ratios]
    return list(map(Estimate, terms, estimates, *tests, lowers, uppers, more))
