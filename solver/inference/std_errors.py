"""The covariance that a request asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import Notice, shorten
from ..data.block import Block
from ..design.form import Form
from ..estimators.estimator import Estimator, no_sandwich
from ..estimators.fit import Fit, Influence
from ..estimators.spec import FitSpec
from ..estimators.theory import unit_sigma
from ..losses.joint import JointLoss
from ..losses.likelihood import is_binomial
from ..model.uncertainty import Uncertainty
from .bootstrap import bootstrap
from .coefficients import clustered_terms
from .sandwich import by_clusters, by_rows, lags_for, newey_west

FEW_CLUSTERS = 10
WHOLE = 1e-9  # The relative rounding that a count may have gathered on its way through the weights' scaling.
_FRACTIONAL = Notice(
    "fractional_weights",
    "The weights are not whole numbers, so they cannot be counts of cases. The standard errors are therefore robust "
    'ones (hc0), which suit sampling weights. std_errors "classical" treats the weights as counts.',
)


class Inference(NamedTuple):
    """`facts` say which kind of standard errors the fit has."""

    uncertainty: Uncertainty | None
    facts: Mapping[str, Any] = {}
    warnings: Sequence[Notice] = ()

    @property
    def is_classical(self) -> bool:
        return bool(self.facts.get("kind", "classical") == "classical")


def infer(estimator: Estimator, fit: Fit) -> Inference:
    spec, warnings = fit.spec, []
    kind: str | None = spec.error_kind
    if kind is None and not spec.cluster and fit.solution.tuning is None and _has_fractional_trials(fit):
        kind, warnings = "hc0", [_FRACTIONAL]
    if kind in (None, "classical") and not spec.cluster:
        found = estimator.classical(fit)
        return Inference(found, {"kind": "classical"} if found else {})
    if (fit.df_residual <= 0 and spec.penalty is None) or not len(fit.solution.coefficients):
        return Inference(None)
    uncertainty, facts, more = _resampled(estimator, fit) if kind == "bootstrap" else _sandwich(estimator, fit, kind)
    assert uncertainty is not None
    if spec.cluster:
        facts = {**facts, "cluster": spec.cluster[0] if len(spec.cluster) == 1 else list(spec.cluster)}
        more = [*more, *_cluster_notices(fit, facts["clusters"])]
        if not fit.has_known_scale and (math.isfinite(uncertainty.df) or fit.df_residual <= 0):
            uncertainty = replace(uncertainty, df=facts["clusters"] - 1)
    return Inference(replace(uncertainty, sigma=unit_sigma(fit)), facts, [*warnings, *more])


def _has_fractional_trials(fit: Fit) -> bool:
    loss = fit.loss
    if fit.spec.weights is None or not (is_binomial(loss) or isinstance(loss, JointLoss)):
        return False

    def count(block: Block) -> int:
        weights = block.per_observation(block.weighted(np.ones(len(block))))
        return int(np.count_nonzero(np.abs(weights - np.round(weights)) > WHOLE * weights))

    return fit.has_known_scale and fit.rows.reduce(count) > 0


def _resampled(estimator: Estimator, fit: Fit) -> Inference:
    found = bootstrap(estimator, fit)
    facts = {"kind": "bootstrap", "resamples": found.resamples, "failed": found.failed}
    return Inference(found.uncertainty, facts | ({"clusters": found.units} if fit.spec.cluster else {}), found.warnings)


def _sandwich(estimator: Estimator, fit: Fit, kind: str | None) -> Inference:
    spec = fit.spec
    if (parts := estimator.influence(fit)) is None:
        flaw = "has no curvature at its optimum" if spec.loss.per_row else "is no smooth sum over rows"
        raise no_sandwich(spec, f"this loss, which {flaw}")
    if kind in (None, "classical"):
        kind = "hc1" if parts.adjusted else "hc0"
    assert kind is not None
    if parts.omits_levels:
        from .level_sandwich import level_sandwich

        return Inference(*level_sandwich(fit, parts, kind))
    return sandwich_of(parts, kind, spec, fit.model.form)


def sandwich_of(parts: Influence, kind: str, spec: FitSpec, form: Form) -> Inference:
    if spec.cluster:
        uncertainty, clusters, warnings = by_clusters(parts, kind, spec.cluster, form)
        return Inference(uncertainty, {"kind": kind, "clusters": clusters}, warnings)
    if kind == "hac":
        assert spec.time is not None
        lags = lags_for(spec, parts.rows)
        return Inference(newey_west(parts, lags, spec.time, spec.panel), {"kind": kind, "lags": lags})
    return Inference(by_rows(parts, kind), {"kind": kind})


def _cluster_notices(fit: Fit, count: int) -> list[Notice]:
    notices, names = [], fit.spec.cluster
    if count < FEW_CLUSTERS:
        subject = f"{shorten(names[0])!r} gives" if len(names) == 1 else "One of the cluster columns gives"
        detail = f"{subject} only {count} clusters. With so few, standard errors tend to be too small."
        notices.append(Notice("few_clusters", detail))
    for term in clustered_terms(fit):
        detail = (
            f"Each level of {shorten(term)} is one cluster, so the data holds no evidence of how far its coefficients "
            "or the intercept could move. Their standard errors leave out that part, so the tests and intervals "
            "that rest on them are null. Those of the other terms are sound."
        )
        notices.append(Notice("clustered_on_a_term", detail))
    return notices
