"""From the optimum of a criterion for random effects and smooths to the solution that a fit reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base.errors import Notice
from ..data.rows import Rows
from ..data.totals import totals_of
from ..losses.squared import Squared
from ..model.mixed import CrossCovariance, RandomEffects
from ..model.uncertainty import Uncertainty
from ..optimize.mixed.coordinates import FixedCoordinates
from ..optimize.mixed.solve import Posterior, covariance_root
from ..optimize.solution import Solution
from . import random_effects
from .random_effects import RandomTerm
from .smooths import Smoothing
from .theta import NO_OVERDISPERSION

_NOT_LOWEST = Notice(
    "best_found",
    "This is a local maximum of the likelihood, which elsewhere rises toward a perfect fit. The model has nearly as "
    "many effects as rows, so simplify it.",
)


@dataclass(frozen=True, kw_only=True)
class MixedSolution(Solution):
    """`objective` is minus the logarithm of the likelihood, restricted or not. `fitted` has eta as its design."""

    terms: Sequence[RandomTerm]
    random: Sequence[RandomEffects]
    links: Sequence[CrossCovariance]
    smoothing: Smoothing
    uncertainty: Uncertainty
    fitted: Rows | None


def solution_of(
    found: Posterior,
    frame: FixedCoordinates,
    smoothing: Smoothing,
    terms: Sequence[RandomTerm],
    rows: Rows,
    reml: bool,
    notices: list[Notice],
) -> MixedSolution:
    optimum, system, loss = found.optimum, found.system, found.loss
    # Only the random terms' parameters count as uncertain. As in mgcv, intervals take the smoothness as given.
    own, root = sum(each.component.count for each in system.terms), smoothing.root * math.sqrt(found.scale)
    spread = np.pad(covariance_root(optimum.hessian[:own, :own]), ((0, len(smoothing.smooths)), (0, 0)))
    uncertainty, changes = Uncertainty(root, math.inf), np.zeros((0, optimum.changes.variances.shape[1]))
    if isinstance(loss, Squared) and terms:
        uncertainty, changes = random_effects.satterthwaite(found, root, spread, rows.n - smoothing.total)
    random, links = random_effects.effects_of(terms, found, spread, changes)
    notices += random_effects.variance_notices(terms, random, found)
    notices += [NO_OVERDISPERSION] * loss.needs_theta + [_NOT_LOWEST] * (not optimum.lowest)
    fitted = None if found.eta is None else rows.whole().with_design(found.eta[:, None], None)
    totals = None if fitted is None else totals_of(fitted, fitted.y - loss.link_function.linkinv(found.eta))
    if found.is_perfect:
        totals = rows.reduce(lambda block: totals_of(block, np.zeros(len(block))))
    is_restricted = reml and (isinstance(loss, Squared) or bool(frame.curves))
    return MixedSolution(
        frame.basis @ found.effects[system.gram.size :],
        loss,
        ("reml" if is_restricted else "ml") if isinstance(loss, Squared) else "laplace" + "_reml" * is_restricted,
        optimum.iterations,
        optimum.mode.value - frame.log_volume * is_restricted,
        optimum.optimality,
        smoothing.total,
        unestimated=[] if frame.redundancy is None else frame.redundancy.columns.tolist(),
        redundancy=frame.redundancy,
        totals=totals,
        facts={"rank": len(frame.free.kept), "condition_number": frame.free.condition},
        warnings=notices,
        terms=terms,
        random=random,
        links=links,
        smoothing=smoothing,
        uncertainty=uncertainty,
        fitted=None if fitted is None else rows.joined(fitted),
    )
