"""What the estimators on the sparse solve share: their solution, and its rows' scores and leverages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.threads import map_in_threads
from ..data.block import Block
from ..data.codes import numbered
from ..data.rows import Rows
from ..data.sampling import thinned
from ..data.totals import Totals, totals_of
from ..linalg.row_products import sums_by
from ..linalg.sparse import Factorisation
from ..losses.likelihood import Likelihood
from ..losses.loss import Loss
from ..losses.squared import Squared
from ..model.uncertainty import Uncertainty
from ..optimize.newton.pilot import SAMPLED_ROWS
from ..optimize.solution import Solution
from ..optimize.sparse.arrangement import Arrangement
from ..optimize.sparse.newton import SparseFit, fit_coded, starting_at
from ..optimize.sparse.within import Within
from . import theory
from .fit import Fit, Influence, Whitened


@dataclass(frozen=True, kw_only=True)
class SparseSolution(Solution):
    """`found` is the fit on codes, under the weights of mean 1."""

    on_codes = True

    found: SparseFit


@dataclass(frozen=True, kw_only=True)
class LevelSolution(SparseSolution):
    """One with a coefficient for each level. `root` has a column for each dense term: see `Within.whole_root`."""

    arrangement: Arrangement
    null: Vector | None


def found_in(fit: Fit) -> SparseFit:
    assert isinstance(fit.solution, SparseSolution)
    return fit.solution.found


def common_facts(found: SparseFit, loss: Loss) -> dict[str, Any]:
    """The fields of a `SparseSolution` that do not depend on how the levels are reported."""
    block, is_squared, factor = found.within.coded.block, isinstance(loss, Squared), found.first.factor

    def totals(rows: slice) -> Totals:
        part = block.take(rows)
        return totals_of(part, part.y - loss.link_function.linkinv(found.eta[rows]))

    return {
        "found": found,
        "loss": found.loss or loss,
        "method": "sparse",
        "iterations": found.iterations,
        "objective": (1 + is_squared) * found.cost / block.weight,
        "optimality": found.optimality,
        "totals": reduce(add, map_in_threads(totals, block.runs())),
        "facts": {"condition_number": 1.0 if factor is None else factor.condition}
        | ({} if loss.shape(thinned(block, SAMPLED_ROWS)).convex else {"optimum": "best_found"}),
    }


def started(fit: Fit, rows: Rows) -> Rows:
    """The same rows, from which a likelihood is climbed at this fit's predictions."""
    block = rows.whole()
    return rows.joined(starting_at(block, fit.model.eta(block))) if isinstance(fit.loss, Likelihood) else rows


def refitted_without(fit: Fit, held: Sequence[int] | Indices, constant: Vector | None) -> tuple[float, Within]:
    """The deviance with these coefficients held at 0, and the equations that tell what rank remains."""
    found = found_in(fit)
    if len(held):
        penalty = np.zeros(found.within.coded.size)
        penalty[held] = np.inf
        found = fit_coded(found.within.coded, fit.loss, penalty, constant)
    return 2 * found.cost * fit.scale, found.first


class LevelWhitened(Whitened):
    """Its `columns` are the dense ones alone, so it asks its `source` for the rows' whole lengths."""

    source: "Whitener"
    places: Indices | slice

    def per_observation(self, block: Block) -> Whitened:
        return self.source.at(self.places, super().per_observation(block))

    def lengths(self) -> Vector:
        return super().lengths() + self.source.level_lengths[self.places]

    @property
    def rank(self) -> float:
        return self.source.rank


@dataclass(frozen=True)
class Whitener:
    """Gives the scores of any rows of `whole`, on `columns` from which the levels have been projected out.

    The arrays are under the weights of mean 1, and what it gives is under `scale` times those.
    """

    whole: Block
    columns: Matrix
    root: Matrix
    scores: Vector
    weights: Vector | None
    levels: Factorisation | None
    scale: float
    rank: float
    fit: Fit | None = None  # The one whose Hessian this is.

    @classmethod
    def of(cls, fit: Fit) -> "Whitener":
        within, scores = found_in(fit).within, found_in(fit).scores
        parts = within.columns, within.root, scores, within.weights, within.factorisation
        return cls(within.coded.block, *parts, fit.scale, fit.solution.rank, fit)

    def __call__(self, block: Block) -> Whitened:
        first, last = np.searchsorted(self.whole.index, block.index[[0, -1]]).tolist()
        is_run = last - first + 1 == len(block)
        places = slice(first, last + 1) if is_run else np.searchsorted(self.whole.index, block.index)
        columns = (self.root.T / math.sqrt(self.scale) @ self.columns[places].T).T
        curvatures = np.full(len(block), self.scale) if self.weights is None else self.weights[places] * self.scale
        return self.at(places, Whitened(columns, self.scores[places] * self.scale, curvatures))

    def cluster_sums(self, name: str) -> tuple[Matrix, float]:
        """Each cluster's whitened score, and the usual length of all the rows'. Only the sums are whitened."""
        places, firsts, _ = numbered([self.whole.columns[name]])
        sums = sums_by(places, len(firsts), self.columns, self.scores) @ self.root * math.sqrt(self.scale)
        weight = len(self.whole) if self.weights is None else float(self.weights.sum())
        return sums, math.sqrt(self.scale * len(sums.T) / weight) * float(np.linalg.norm(self.scores))

    def at(self, places: Indices | slice, parts: Whitened) -> Whitened:
        found = LevelWhitened(*parts)
        found.source, found.places = self, places
        return found

    @cached_property
    def level_lengths(self) -> Vector:
        """The levels' part of each row's leverage, over its weight. It takes an inverse, so it waits to be asked."""
        if self.levels is None:
            return np.zeros(len(self.whole))
        return self.levels.exactly().inverse().row_forms() / self.scale


def influence_of(fit: Fit, whitener: Whitener, parameters: float) -> Influence:
    df = math.inf if fit.has_known_scale else fit.df_residual
    adjusted, omits_levels = isinstance(fit.loss, Squared), isinstance(fit.solution, LevelSolution)
    return Influence(fit.rows, fit.root, whitener, df, parameters, adjusted, omits_levels)


def classical_uncertainty(fit: Fit) -> Uncertainty | None:
    """The solution's root is that of the Fisher information under any link."""
    if not fit.has_theory:
        return None
    df = math.inf if fit.has_known_scale else fit.df_residual
    return Uncertainty(fit.root * math.sqrt(fit.dispersion), df, theory.unit_sigma(fit))


def is_served(loss: Loss) -> bool:
    return isinstance(loss, Squared | Likelihood)
