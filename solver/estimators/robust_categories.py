"""Huber's, the quantile and smooth custom losses on large categories, with the standard errors of `theory.py`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..losses.huber import Huber
from ..losses.quantile import Pinball
from ..losses.shape import Derivatives
from ..model.uncertainty import Uncertainty
from ..optimize.sparse.within import Within
from . import coded as shared
from . import theory
from .fit import Deviance, Fit, Influence
from .level_errors import sandwich_on_levels, with_levels
from .level_fits import LargeCategories
from .sparsity import density_at_the_fit


class RobustCategories(LargeCategories):
    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> Deviance | None:
        return None

    def classical(self, fit: Fit) -> Uncertainty | None:
        if not fit.has_theory:
            return None
        block, loss = shared.found_in(fit).first.coded.block, fit.loss
        if isinstance(loss, Huber) and self.spec.weights is None:
            if (sigma := theory.huber_sigma(loss, fit)) is None:
                return None
            return with_levels(fit, Uncertainty(fit.root * sigma, fit.df_residual), sigma**2)
        df, scale = fit.df_residual, fit.scale
        if isinstance(loss, Pinball):
            terms: Derivatives | None = density.expected if (density := density_at_the_fit(loss, fit)) else None
        elif isinstance(loss, Huber):
            leverages = shared.Whitener.of(fit)(block).per_observation(block).leverages()
            terms, df = theory.weighted_huber(loss, fit, lambda _: leverages)
        else:
            terms, scale = theory.scores(loss, fit), scale * math.sqrt(fit.n / df)
        if (curved := _under_curvature(fit, terms)) is None:
            return None
        kernel = sparse.diags_array(block.per_observation(np.ones(len(block))), format="csr")
        return sandwich_on_levels(curved, scale * shared.found_in(curved).scores, kernel, df).uncertainty

    def influence(self, fit: Fit) -> Influence | None:
        if not fit.has_theory or (curved := _under_curvature(fit, theory.scores(fit.loss, fit))) is None:
            return None
        return super().influence(curved)


def _under_curvature(fit: Fit, terms: Derivatives | None) -> Fit | None:
    """The same fit, with the scores and the Hessian of these `terms`. None if that Hessian is singular."""
    solution = fit.solution
    assert isinstance(solution, shared.LevelSolution)
    if terms is None:
        return None
    first, block = solution.found.first, solution.found.first.coded.block
    scores, curvatures = map(block.weighted, terms(block, solution.found.eta))
    curvatures = curvatures * (curvatures > theory.FLAT * curvatures.max())
    within = Within(first.coded, curvatures, first.penalty, np.zeros(len(block)), exact=True)
    if within.is_flatter_than(first):
        return None
    found, root = replace(solution.found, within=within, scores=scores), within.whole_root
    return replace(fit, solution=replace(solution, found=found, root=solution.arrangement.reported(root)))
