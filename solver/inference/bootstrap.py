"""The spread of the coefficients over refits to rows, or whole clusters, drawn with replacement.

Efron (1979), "Bootstrap methods: another look at the jackknife". Every refit keeps the levels, knots and scalings
of the fit itself, so that its coefficients mean the same.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ..base.arrays import Indices, Vector
from ..base.errors import Interrupted, InvalidRequest, Notice, RegressdError, Singular, TooLarge, listing
from ..base.progress import counting
from ..base.run import require_memory
from ..data.block import Block
from ..data.codes import numbered
from ..data.rows import Rows
from ..estimators.estimator import Estimator
from ..estimators.fit import Fit
from ..linalg.triangles import triangle_of
from ..losses.joint import JointLoss
from ..model.uncertainty import Uncertainty
from ..optimize.solution import Solution
from ..optimize.tolerances import FIT_ROUNDING
from .sandwich import require_clusters

RESAMPLES = 500
RESOLUTION = 1e-11  # Refits that agree to this share of the coefficients' size differ only by rounding.


class Resampled(NamedTuple):
    """`units` counts the rows, or the clusters, that were drawn from."""

    uncertainty: Uncertainty
    units: int
    resamples: int
    failed: int
    warnings: list[Notice]


def bootstrap(estimator: Estimator, fit: Fit) -> Resampled:
    spec, resamples, centre = fit.spec, fit.spec.resamples or RESAMPLES, fit.solution.coefficients
    rows = fit.model.in_full(fit.problem.rows)
    rows = rows if spec.cluster else rows.repeated("the bootstrap")
    whole = rows.whole("the bootstrap")
    require_memory(4 * len(whole) * (rows.dense_width + 4) + 3 * resamples * len(centre), "the bootstrap")
    units: Indices = np.arange(count := len(whole))
    for name in spec.cluster:
        # Clusters are numbered by their first rows, so the draws do not depend on how their labels are coded.
        units, firsts, _ = numbered([whole.columns[name]])
        count = require_clusters(len(firsts), name)
    generator, estimates, failures = np.random.default_rng(spec.seed), list[Vector](), list[RegressdError]()
    with counting("resampling", resamples, alike=True) as advance:
        for _ in range(resamples):
            times = np.bincount(generator.integers(count, size=count), minlength=count)[units]
            try:  # Repeats serve medians and other whole costs, which weights may not.
                estimates.append(refitted(estimator, fit, rows.holding(whole, np.repeat(np.arange(len(whole)), times))))
            except (Interrupted, TooLarge):
                raise
            except RegressdError as error:
                failures.append(error.with_traceback(None))
            if 2 * len(failures) > min(resamples, 2 * resamples - 3):
                raise InvalidRequest(
                    f"Most resamples could not be fitted, so the bootstrap would mislead. {_causes(failures)} "
                    "Merge rare levels, simplify the model, or choose other standard errors.",
                    field="std_errors",
                )
            advance()
    draws = np.array(estimates) - centre
    root = triangle_of(np.asfortranarray(draws - draws.mean(axis=0))).T / math.sqrt(len(estimates) - 1)
    df = math.inf if fit.has_known_scale or fit.model.design.classes or fit.df_residual <= 0 else fit.df_residual
    uncertainty = Uncertainty(root, df, resolution=np.diag(RESOLUTION * _sizes(fit, whole)), draws=draws.T)
    return Resampled(uncertainty, count, resamples, len(failures), _notices(failures, resamples))


def _sizes(fit: Fit, whole: Block) -> Vector:
    """How large each coefficient is or, in a linear model, would have to be to matter beside the others."""
    sizes = np.abs(fit.solution.coefficients)
    if whole.width != len(sizes) or isinstance(fit.loss, JointLoss):
        return sizes
    scales = np.sqrt(whole.squares() / len(whole))
    slopes = slice(fit.problem.rows.intercept, None)  # An intercept may be far larger than anything that varies.
    usual = float(sizes[slopes] @ scales[slopes]) + math.sqrt(fit.totals.squares / fit.totals.weight)
    return np.asarray(np.hypot(sizes * (FIT_ROUNDING / RESOLUTION), usual / np.where(scales > 0, scales, np.inf)))


def refitted(estimator: Estimator, fit: Fit, rows: Rows) -> Vector:
    """The coefficients on other rows, which must determine all that the fit's own rows did."""
    found = estimator.refit(fit, rows)
    if lost := sorted(_undetermined(found) - _undetermined(fit.solution)):
        raise Singular(f"Its rows do not determine {listing(fit.model.form.names[j] for j in lost)}.")
    return found.coefficients


def _undetermined(solution: Solution) -> set[int]:
    return {*(solution.unestimated or (solution.redundancy.columns.tolist() if solution.redundancy else ()))}


def _causes(failures: list[RegressdError]) -> str:
    counts = Counter(error.code for error in failures).most_common()
    example = next(error for error in failures if error.code == counts[0][0])
    return f"The causes: {', '.join(f'{code} ({count:,})' for code, count in counts)}. One says: {example.detail}"


def _notices(failures: list[RegressdError], resamples: int) -> list[Notice]:
    detail = (
        f"{len(failures):,} of {resamples:,} resamples could not be fitted. The standard errors rest on the others, "
        "and may be too small."
    )
    return [Notice("resamples_failed", f"{detail} {_causes(failures)}")] if failures else []
