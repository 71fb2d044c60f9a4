"""Out-of-fold metrics for any model: every row is predicted by a fit that never saw it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import NotFinite, Notice, RowText, counted, listing
from ..base.progress import counting
from ..base.run import require_memory
from ..data.block import Block
from ..data.folds import Folds, members_of
from ..data.rows import Rows
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..model.auc import area_under_curve
from ..model.model import Model

SCORE_DECIMALS = 9  # Scores from different fits that agree to here are tied.
FEW_FOLDS = 10  # Up to here, predicting every row in each fold costs less than picking out the fold's own.


class _FoldFit(NamedTuple):
    """`means` are those of the design's columns in the training rows, if some of them are redundant there."""

    model: Model
    means: Vector | None


class OutOfFold(NamedTuple):
    """`rows` have the held-out linear predictors in the design's place, and `eta` reads them."""

    rows: Rows
    folds: Folds
    models: Sequence[Model]
    lambdas: list[float]
    warnings: list[Notice]

    @staticmethod
    def eta(block: Block) -> Matrix:
        return block.x[:, 0] if block.x.shape[1] == 1 else block.x


def out_of_fold(estimator: Estimator, fit: Fit, how: int | str) -> OutOfFold:
    """Each fold repeats the whole fit, any choice of λ included."""
    problem, folds = estimator.folds(fit.problem, how, "validate")
    require_memory(3 * len(folds) * len(fit.solution.coefficients), "the coefficients of every fold")
    fits = [_FoldFit(estimator.model(problem, found), None) for found in estimator.solve_folds(problem, folds)]
    remaining, lambdas = range(len(fits), len(folds)), []
    with counting("validating", len(remaining), alike=True) as advance:
        for fold in remaining:
            with folds.holding_out(fold):
                part = problem.on(folds.training(problem.rows, fold))
                found = estimator.solve(part)
            fits.append(_FoldFit(estimator.model(part, found), part.rows.means() if found.redundancy else None))
            lambdas += [found.tuning.lambda_] if found.tuning else []
            advance()
    rows = problem.rows.subset(lambda block: folds.of(block) < len(folds)) if folds.forward else problem.rows
    for each in fits:
        rows = each.model.in_full(rows)
    may_lack_terms = fit.solution.on_codes or any(each.model.redundancy is not None for each in fits)
    warnings = _unseen_notices(rows, folds, fits) if may_lack_terms else []
    rows = rows.transformed(partial(_predicted, folds, fits))
    if rows.is_local:  # The predictions are few beside the design, and every metric reads them.
        rows = replace(rows, held=rows.collect(lambda block: block))
    return OutOfFold(rows, folds, [each.model for each in fits], lambdas, warnings)


def validate(estimator: Estimator, fit: Fit) -> tuple[dict[str, Any], list[Notice]]:
    assert fit.spec.validate is not None
    found = out_of_fold(estimator, fit, fit.spec.validate)
    return validation_metrics(fit, found), found.warnings


def validation_metrics(fit: Fit, found: OutOfFold) -> dict[str, Any]:
    """The full fit's loss scores all the folds."""
    metrics = fit.model.metrics(found.rows.counted(fit.as_given), found.eta)
    if "auc" in metrics and fit.model.design.positive is not None:
        metrics["auc"] = _auc_within_folds(found, fit.problem.rows)
    section = {"folds": len(found.folds), **metrics, "loss": fit.loss.cost(found.rows, found.eta)}
    return section | ({"lambda": found.lambdas} if found.lambdas else {})


def _predicted(folds: Folds, fits: Sequence[_FoldFit], block: Block) -> Block:
    eta = None
    for fold, members in members_of(folds.of(block)):
        model = fits[fold].model
        with folds.holding_out(fold), np.errstate(all="ignore"):
            if len(folds) <= FEW_FOLDS and model.is_plain and model.redundancy is None:
                own = model.eta(block)[members, None]
            else:
                own = model.eta(_averaged(fits[fold], block.take(members))).reshape(len(members), -1)
            if not (finite := np.isfinite(model.loss.link_function.linkinv(own)).all(axis=1)).all():
                row = block.index[members[np.argmin(finite)]]
                raise NotFinite(RowText("Row ", row, " lies outside the range of the fit to the other rows."))
        eta = np.empty((len(block), own.shape[1])) if eta is None else eta
        eta[members] = own
    assert eta is not None
    return block.with_design(eta, block.offset)


def _averaged(fit: _FoldFit, block: Block) -> Block:
    """A term that the training rows say nothing about, such as a level that they lack, takes its average there."""
    if (redundancy := fit.model.redundancy) is None or fit.means is None:
        return block
    broken, x = redundancy.is_broken_by(block.x), block.x.copy(order="F")
    for span in fit.model.design.spans.values():
        x[np.ix_(broken[:, np.isin(redundancy.columns, span)].any(axis=1), np.array(span))] = fit.means[span]
    return block.with_design(x, block.offset) if broken.any() else block


def _unseen_notices(rows: Rows, folds: Folds, fits: Sequence[_FoldFit]) -> list[Notice]:
    def unseen(block: Block) -> tuple[int, list[int]]:
        count, columns = 0, []
        for fold, members in members_of(folds.of(block)):
            if (redundancy := fits[fold].model.redundancy) is not None:
                broken = redundancy.is_broken_by((part := block.take(members)).x)
                count += part.take(np.flatnonzero(broken.any(axis=1))).n
                columns += redundancy.columns[broken.any(axis=0)].tolist()
            elif (unsupported := fits[fold].model.unsupported(part := block.take(members))) is not None:
                count += part.take(unsupported).n
        return count, columns

    count, columns = rows.reduce(unseen)
    terms = [term for term, span in fits[0].model.design.spans.items() if not set(span).isdisjoint(columns)]
    named = listing(terms) or "a category"
    detail = (
        f"In validation, the other folds said nothing about the value of {named} in {counted(count)}, as when "
        "a level occurs in one fold only. There the term was given its average effect."
    )
    return [Notice("rare_levels", detail)] if count else []


def _auc_within_folds(found: OutOfFold, training: Rows) -> float:
    """Chances from different fits do not compare: a fold rich in one class leaves a fit that is poor in it.

    Only pairs within a fold are counted (Airola and others, 2011, "An experimental comparison of cross-validation
    techniques for estimating the area under the ROC curve"). Where folds are too small to hold both classes, each
    fit's scores are pooled about that fit's own mean.
    """
    rows, folds = found.rows, found.folds

    def sizes(block: Block) -> Matrix:
        return np.array([np.bincount(folds.of(block), block.weighted(y), len(folds)) for y in (1 - block.y, block.y)])

    weights = rows.reduce(sizes)
    mixed = np.flatnonzero(weights.all(axis=0))
    if 2 * weights[:, mixed].sum() >= weights.sum():
        areas = [area_under_curve(folds.held_out(rows, fold), found.eta) for fold in mixed.tolist()]
        return float(np.average(areas, weights=weights[:, mixed].prod(axis=0)))
    models = found.models
    means = training.reduce(lambda block: np.array([block.weighted(model.eta(block)).sum() for model in models]))
    means = means / training.count
    return area_under_curve(rows, lambda block: np.round(block.x[:, 0] - means[folds.of(block)], SCORE_DECIMALS))
