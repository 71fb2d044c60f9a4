"""The results of a batch, worked out for all groups at once and laid out as single fits lay out theirs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..base.arrays import Matrix
from ..design.weighting import Weighting
from ..estimators.goodness import f_test, normal_log_likelihood, residual_metrics
from ..estimators.spec import FitSpec
from ..inference.notices import dropped_notice
from ..model.metrics import error_metrics, information_criteria
from ..model.model import Model
from ..model.tables import ESTIMATE_FIELDS, wald_columns
from .batch import Batch
from .stack import Stack
from .sums import SQUARES, totals_in


def stack_of(batch: Batch, spec: FitSpec) -> Stack:
    width, squares = len(batch.design.names), batch.totals[:, SQUARES]
    df, shifts = (batch.counts - width).astype(float), np.ascontiguousarray(batch.anchors[:, :width])
    roots = batch.roots * np.sqrt(squares / df)[:, None, None]
    precision = Weighting(spec.weights)
    template = Model(batch.design, spec.loss, np.zeros(width), precision=precision, missing_codes=spec.missing_codes)
    return Stack(template, batch.groups, shifts, batch.coefficients, roots, df, np.sqrt(squares / df))


def entries_of(batch: Batch, stack: Stack, spec: FitSpec, keys: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Dictionaries are built column by column, which costs a fraction of building each group's in turn."""
    names, roots = batch.design.names, stack.roots.copy()
    roots[:, 0] -= np.einsum("gj,gjk->gk", stack.shifts, roots)
    metrics = _metrics(batch)
    terms = [_records(columns) for columns in _coefficients(batch, stack, roots, spec.level)]
    solver = {
        "method": "normal",
        "iterations": batch.steps,
        "objective": metrics["mse"],
        "optimality": batch.optimality * np.sqrt(np.minimum(1 - metrics["r2"], 1)),
        "rank": len(names),
        "condition_number": batch.conditions,
    }
    parts = {
        "key": keys,
        "coefficients": list(map(list, zip(*terms, strict=True))),
        "metrics": _records(metrics),
        "solver": _records(solver),
        "std_errors": {"kind": "classical"},
        "loss": {"kind": "squared"},
        "level": spec.level,
        **({"baselines": batch.design.baselines} if batch.design.baselines else {}),
    }
    if "covariance" in spec.include:
        parts["covariance"] = _records({"terms": [names] * len(keys), "values": list(roots @ roots.swapaxes(1, 2))})
    return _records(parts | {"warnings": _warnings(batch)})


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """One dictionary for each entry of the arrays and lists. Any other value goes into them all."""
    varying = {name: values for name, values in columns.items() if isinstance(values, list | np.ndarray)}
    records = [columns.copy() for _ in range(len(next(iter(varying.values()))))]
    for name, values in varying.items():
        for record, value in zip(records, values if isinstance(values, list) else values.tolist(), strict=True):
            record[name] = value
    return records


def _coefficients(batch: Batch, stack: Stack, roots: Matrix, level: float) -> Iterator[dict[str, Any]]:
    errors = np.sqrt(np.einsum("gjk,gjk->gj", roots, roots))
    table = wald_columns(batch.estimates, errors, stack.df[:, None], level)
    for j, name in enumerate(batch.design.names):
        yield dict(zip(ESTIMATE_FIELDS, (name, *table[:, :, j]), strict=True))


def _metrics(batch: Batch) -> dict[str, Any]:
    n, width, intercept = batch.counts, len(batch.design.names), batch.design.intercept
    totals = totals_in(batch.totals, batch.anchors)
    totals = totals.scaled(n / totals.weight, n)
    metrics: dict[str, Any] = {"n": n, "n_dropped": batch.dropped} | error_metrics(n, totals)
    metrics |= residual_metrics(n, width, totals, metrics["r2"], intercept)
    metrics |= f_test(totals, intercept, width, n - width)
    return metrics | information_criteria(normal_log_likelihood(n, totals), width + 1, n)


def _warnings(batch: Batch) -> list[list[dict[str, str]]]:
    warnings: list[list[dict[str, str]]] = [[] for _ in batch.groups]
    for k in np.flatnonzero(batch.dropped):
        gaps = [name for name, has_gaps in zip(batch.names, batch.gaps[k], strict=True) if has_gaps]
        warnings[k].append(dropped_notice(int(batch.dropped[k]), int(batch.counts[k]), gaps).to_dict())
    return warnings
