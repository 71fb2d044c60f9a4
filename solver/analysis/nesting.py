"""Tests between models of which one is a special case of the other, as R's `anova` gives them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..base.arrays import Matrix, Vector
from ..base.errors import Interrupted, Notice, RegressdError
from ..base.run import require_memory
from ..data.block import Block
from ..data.rows import Rows
from ..design.random_terms import split_random
from ..design.smooths import smooths_of
from ..design.terms import expand
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..expression.nodes import BRACKETS, Node, bar_parts, is_call, summands
from ..expression.parser import parse_formula
from ..inference.delta import Delta
from ..losses.joint import JointLoss
from ..losses.likelihood import Likelihood
from ..losses.squared import Squared
from ..model.metrics import Metrics, tally
from ..model.tables import JointTest
from ..optimize.factorisation import factorise

# A model contains another if it can match the other's predictions but for this share of their sum of squares.
CONTAINED = 1e-14


class Fitted(NamedTuple):
    estimator: Estimator
    fit: Fit
    metrics: Metrics
    is_classical: bool

    @property
    def parameters(self) -> float:
        """The coefficients and any variances, as the AIC counts them."""
        counted = self.metrics.get("aic", math.nan) / 2 + self.metrics.get("log_likelihood", math.nan)
        if not self.fit.model.is_plain and math.isfinite(counted):
            return round(counted, 6)
        fit = self.fit
        has_scale = not fit.has_known_scale and isinstance(fit.loss, Squared | Likelihood)
        return fit.solution.rank + has_scale + (fit.loss != fit.spec.loss)

    @property
    def has_terms_in_design(self) -> bool:
        """Whether the design holds all the fixed terms, unpenalised. Random effects may lie beside it."""
        return self.fit.model.is_plain or ("reml" in self.estimator.fields and not smooths_of(self.fit.problem.design))


def nested_tests(models: Sequence[Fitted | None]) -> tuple[list[JointTest], list[Notice]]:
    """Between neighbours. Where all are nested, F tests take their scale from the largest model."""
    pairs = []
    for k, (first, second) in enumerate(pairwise(models), 1):
        if first is not None and second is not None:
            small, large = sorted((first, second), key=lambda each: each.parameters)
            pairs.append((f"{k} vs {k + 1}", small, large, _is_nested(small, large)))
    largest = max((large for _, _, large, _ in pairs), key=lambda each: each.parameters, default=None)
    is_chain = largest is not None and all(e is largest or _is_nested(e, largest) for pair in pairs for e in pair[1:3])
    tests, warnings = [], []
    for term, small, large, _ in [pair for pair in pairs if pair[3]]:
        tests.append(_test(term, small, large, largest if is_chain and largest else large))
        if math.isnan(tests[-1].statistic):
            detail = (
                f"The test of models {term} is null. Wald's test needs the same loss, cluster and std_errors in both, "
                "and a larger model whose further terms have standard errors. For a curve, use tests in its fit."
            )
            warnings.append(Notice("not_estimable", detail))
    untested = ", ".join(term for term, _, _, nested in pairs if not nested)
    detail = f"There is no test of models {untested}: neither is an unpenalised special case of the other."
    return tests, warnings + [Notice("not_nested", detail)] * bool(untested)


def _test(term: str, small: Fitted, large: Fitted, scaled_by: Fitted) -> JointTest:
    df = large.parameters - small.parameters
    has_likelihood = isinstance(large.fit.loss, Squared | Likelihood | JointLoss)
    is_classical = small.is_classical and large.is_classical
    if not (is_classical and has_likelihood) or large.estimator.has_instruments:
        return _wald(term, small, large, df)
    free = not large.fit.has_known_scale and math.isfinite(scaled_by.estimator.test_df(scaled_by.fit))
    if free and large.estimator.splits_deviance:
        measure = "rss" if isinstance(large.fit.loss, Squared) else "deviance"
        gain = max(small.metrics[measure] - large.metrics[measure], 0.0) / scaled_by.fit.dispersion
        return JointTest.of(term, gain, df, scaled_by.estimator.test_df(scaled_by.fit))
    return JointTest.of(term, max(2 * (large.metrics["log_likelihood"] - small.metrics["log_likelihood"]), 0.0), df)


def _wald(term: str, small: Fitted, large: Fitted, df: float) -> JointTest:
    """Under robust errors, or a loss that is no likelihood: that the larger model adds nothing."""
    fit, delta, undefined = large.fit, Delta(large.fit), JointTest(term, math.nan, df, math.nan, math.nan)
    is_curve = fit.spec.parameters or small.fit.spec.parameters
    if is_curve or small.fit.spec.loss != fit.spec.loss or (large.is_classical and not small.is_classical):
        return undefined
    if fit.model.is_plain and small.fit.model.is_plain:
        return delta.test(term, *_beyond(small.fit, fit, round(df)))
    names, others = set(small.fit.model.form.names), fit.model.form.names
    places = [j for j, name in enumerate(others) if name not in names and j not in fit.solution.unestimated]
    return delta.test(term, fit.estimates[places], delta.working(places)) if names < set(others) else undefined


def _beyond(small: Fit, large: Fit, count: int) -> tuple[Vector, Matrix]:
    """The `count` parts of the larger linear predictor that the smaller cannot follow, and their gradients."""
    inner, outer = (fit.rows.whole("Wald's test") for fit in (small, large))
    require_memory(4 * outer.x.size, "Wald's test")
    basis = linalg.orth(inner.x / _lengths(inner.x))
    further = outer.x - basis @ (basis.T @ outer.x)
    axes = np.linalg.svd(further / _lengths(outer.x), full_matrices=False)[0][:, :count]
    return axes.T @ (large.model.eta(outer) - small.model.eta(inner)), axes.T @ outer.x


def _lengths(x: Matrix) -> Vector:
    return np.where(x.any(axis=0), np.linalg.norm(x, axis=0), 1.0)


def _is_nested(small: Fitted, large: Fitted) -> bool:
    specs = small.fit.spec, large.fit.spec
    if any(spec.penalty or spec.bounds for spec in specs) or small.parameters >= large.parameters:
        return False
    first, second = specs[0].loss, specs[1].loss
    frees_theta = first.kind == "poisson" and second.needs_theta and first.link_function is second.link_function
    weighings = {(spec.weighting.weights, spec.sigma) for spec in specs}
    if (first != second and not frees_theta) or len(weighings) > 1:
        return False
    if not (small.fit.model.is_plain and large.fit.model.is_plain):
        (fixed, further), theirs = _parts(small.fit), set.union(*_parts(large.fit))
        if small.fit.problem.design.outline.offset != large.fit.problem.design.outline.offset:
            return False
        # The designs can show what the formulas do not: that x lies within C(x) and poly(x, 2).
        is_listed, is_in_design = fixed | further < theirs, small.has_terms_in_design and large.has_terms_in_design
        if is_listed or not (is_in_design and further <= theirs):
            return is_listed
    # A linear model contains all of another if it contains one combination of its terms that was drawn at random.
    eta: Callable[[Block], Vector] = small.fit.model.eta
    if not specs[0].parameters and not specs[1].parameters:
        drawn = np.random.default_rng(0).uniform(1, 2, small.fit.rows.width) / small.fit.rows.scales()
        eta = partial(small.fit.problem.form.eta, coefficients=drawn)
    target = by_position(small.fit.rows, eta, large.fit.problem.source.n_rows)
    return _can_match(large, large.fit.problem.rows.transformed(lambda block: replace(block, y=target[block.index])))


def by_position(rows: Rows, values: Callable[[Block], Vector], count: int) -> Vector:
    """The `values` of these rows among all `count` of their source, with NaN for the others."""
    found = np.full(count, np.nan)
    for index, part in rows.collect(lambda block: (block.index, values(block))):
        found[index] = part
    return found


def _can_match(large: Fitted, rows: Rows) -> bool:
    form = large.fit.model.form
    if not large.fit.spec.parameters:
        point = factorise(rows, "qr").start
    else:
        try:
            estimator = replace(large.estimator, spec=replace(large.fit.spec, loss=Squared()))
            point = estimator.solve(large.fit.problem.on(rows)).coefficients
        except Interrupted:
            raise
        except RegressdError:
            return False
    totals = tally(rows, Squared(), partial(form.eta, coefficients=point))
    return totals.squares <= CONTAINED * totals.y.about_zero(totals.weight)


def _parts(fit: Fit) -> tuple[set[str], set[str]]:
    """The formula's plain terms, and its absorbed effects, random effects and instruments."""
    if fit.spec.parameters:
        return {fit.spec.formula}, set()
    parsed, inputs = parse_formula(fit.spec.formula), fit.problem.design.outline.inputs

    def terms(node: Node) -> set[str]:
        found = expand([pair for pair in summands(node) if not is_call(pair[1], BRACKETS)], inputs)
        return {":".join(sorted(map(str, term))) for term in found.terms} | ({"1"} if found.intercept else set())

    first, *absorbed = bar_parts(parsed.right)
    further = {f"{term} |" for part in absorbed for term in terms(part) - {"1"}}
    for each in split_random(first)[1]:
        effects = terms(each.effects)
        pairs = {f"{a} with {b}" for a in effects for b in effects if a < b and each.correlated}
        further |= {f"({effect} | {sorted(each.groups)})" for effect in effects | pairs}
    return terms(first), further | ({f"~ {parsed.instruments}"} if parsed.instruments else set())
