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
from ..design.form import Form
from ..design.smooths import smooths_of
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..expression.nodes import BRACKETS, Call, Node, bar_parts, is_call, summands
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
        return (
            round(counted, 6)
            if self.fit.model.kind and math.isfinite(counted)
            else self.fit.solution.rank + self._scales
        )

    @property
    def _scales(self) -> int:
        loss = self.fit.loss
        return int(not self.fit.has_known_scale and isinstance(loss, Squared | Likelihood)) + (
            loss != self.fit.spec.loss
        )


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
    if not (fit.model.kind or small.fit.model.kind):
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
    if kinds := {small.fit.model.kind, large.fit.model.kind} - {""}:
        ours, theirs = (_parts(spec.formula) for spec in specs)
        if any(part.startswith("offset(") for part in ours ^ theirs):
            return False
        # Beside random effects, the design shows the fixed terms, so x is found within C(x) and poly(x, 2).
        is_in_design = kinds == {"mixed"} and not any(smooths_of(each.fit.problem.design) for each in (small, large))
        if ours < theirs or not is_in_design or not ours - theirs <= fixed_terms(specs[0].formula):
            return ours < theirs
    # A linear model contains all of another if it contains one combination of its terms that was drawn at random.
    eta: Callable[[Block], Vector] = small.fit.model.eta
    target = np.zeros(large.fit.problem.source.n_rows)
    if not specs[0].parameters and not specs[1].parameters:
        sizes = np.sqrt(small.fit.rows.reduce(Block.squares) / small.fit.rows.count)
        drawn = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1.0)
        eta = partial(_combined, small.fit.problem.form, drawn)
    for index, values in small.fit.rows.collect(lambda block: (block.index, eta(block))):
        target[index] = values
    return _can_match(large, large.fit.problem.rows.transformed(lambda block: replace(block, y=target[block.index])))


def _combined(form: Form, coefficients: Vector, block: Block) -> Vector:
    return form.eta(block, coefficients)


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
    totals = tally(rows, Squared(), partial(_combined, form, point))
    return totals.squares <= CONTAINED * totals.y.about_zero(totals.weight)


def fixed_terms(formula: str) -> frozenset[str]:
    return frozenset(part for part in _parts(formula) if " | " not in part)


def _parts(formula: str) -> set[str]:
    """What a formula holds, for models whose design does not show it: terms, absorbed effects and random ones."""
    parsed = parse_formula(formula)
    first, *absorbed = bar_parts(parsed.right)
    found = {f"{part} |" for group in absorbed for _, node in summands(group) for part in _terms(node)}
    found |= {part for _, node in summands(first) for part in _terms(node)}
    return found - {"1"} | ({f"~ {parsed.instruments}"} if parsed.instruments else set())


def _terms(node: Node) -> set[str]:
    if is_call(node, BRACKETS) and isinstance(bar := node.arguments[0], Call):
        effects, groups = (
            {"1", *(part for _, term in summands(bar.arguments[0]) for part in _terms(term))},
            _terms(bar.arguments[1]),
        )
        effects -= {"0", "1"} if "0" in effects else set()
        pairs = {f"{a} with {b}" for a in effects for b in effects if a < b and bar.function == "|"}
        return {f"({effect} | {group})" for effect in effects | pairs for group in groups}
    if isinstance(node, Call) and node.function in ("*", ":", "/"):
        left, right = map(_terms, node.arguments)
        crossed = {":".join(sorted({*a.split(":"), *b.split(":")})) for a in left for b in right}
        return crossed | (left if node.function != ":" else set()) | (right if node.function == "*" else set())
    return {str(node)}
