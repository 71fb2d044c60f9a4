"""Type II tests: each term after all the others, except those that contain it (as in `car::Anova`)."""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import linalg

from ..base.arrays import EPSILON, Matrix
from ..base.run import checkpoint, require_memory
from ..estimators.estimator import Estimator
from ..losses.squared import Squared
from ..model.tables import JointTest
from .delta import ESTIMABLE, Delta


def anova(estimator: Estimator, delta: Delta, is_classical: bool) -> list[dict[str, Any]]:
    fit, design = delta.fit, delta.fit.model.design
    factors = dict(zip(design.spans, map(frozenset, design.outline.terms), strict=True))
    deviance = cache(lambda columns: estimator.deviance_without(fit, columns) if is_classical else None)
    rows = []
    for term, span in design.spans.items():
        checkpoint()
        containing = tuple(j for other in factors if factors[term] < factors[other] for j in design.spans[other])
        both = tuple(sorted((*containing, *span)))
        if not (own := estimator.places(fit, span)):
            continue
        if (smaller := deviance(both)) is not None and (larger := deviance(containing)) is not None:
            gain, df = max(smaller.value - larger.value, 0.0), larger.rank - smaller.rank
            test = JointTest.of(term, gain / fit.dispersion if df else math.nan, df, estimator.test_df(fit))
        else:
            test = _wald(delta, term, own, estimator.places(fit, containing))
        is_least_squares = is_classical and isinstance(fit.loss, Squared) and estimator.splits_deviance
        squares = test.statistic * (1 if fit.has_known_scale else test.df) * fit.dispersion * fit.rows.mass
        rows.append(test.to_dict() | ({"sum_of_squares": squares} if is_least_squares else {}))
    return rows


def _wald(delta: Delta, term: str, own: list[int], containing: list[int]) -> JointTest:
    """The part of the hypothesis on both sets of coefficients that is uncorrelated with that on the `containing`."""
    uncertainty, coefficients = delta.fit.model.uncertainty, delta.fit.solution.coefficients
    require_memory(6 * (len(own) + len(containing)) * len(coefficients), f"the test of {term}")
    directions, sizes = delta.null_space
    is_mixed = bool(directions.size and containing)  # Only redundant terms tie the two sets together.
    given, contrasts = _constraints(delta, containing), _constraints(delta, own + containing * is_mixed)
    if is_mixed and len(given):
        contrasts = linalg.null_space((given / sizes) @ (contrasts / sizes).T, ESTIMABLE).T @ contrasts
    if len(given) and len(contrasts) and uncertainty is not None:
        roots = uncertainty.root_of(np.vstack([given, contrasts]))
        first, second = roots[: len(given)].T, roots[len(given) :].T
        shares = linalg.lstsq(first, second, EPSILON * max(first.shape), lapack_driver="gelsy")[0]
        contrasts = contrasts - shares.T @ given
    return delta.test(term, contrasts @ coefficients, contrasts)


def _constraints(delta: Delta, places: list[int]) -> Matrix:
    """The estimable functions that are 0 if the coefficients at `places` are not needed, one to a row."""
    directions, sizes = delta.null_space
    scaled = directions * sizes[:, None]
    moved = (scaled / np.linalg.norm(scaled, axis=0))[places]
    left, spreads, _ = np.linalg.svd(moved) if moved.size else (np.eye(len(places)), np.zeros(0), None)
    contrasts = np.zeros((len(places) - (idle := np.count_nonzero(spreads > ESTIMABLE)), len(sizes)))
    contrasts[:, places] = left[:, idle:].T * sizes[places]
    return contrasts
