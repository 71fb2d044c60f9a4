"""A finished fit, as standard errors, metrics and questions see it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.run import current_run
from ..data.block import Block
from ..data.rows import Rows
from ..data.totals import Totals
from ..linalg.products import sparse_forms
from ..losses.joint import JointLoss
from ..losses.likelihood import Likelihood
from ..losses.loss import Loss
from ..losses.squared import Squared
from ..model.metrics import ratio, tally
from ..model.model import Model
from ..optimize.solution import Solution
from .problem import Problem
from .spec import FitSpec

WELL_CONDITIONED = 30  # Below this, whitening the products instead of the columns loses under three digits.
CODES_CONDITIONED = 1e4  # Eight digits remain, and a large category is spared a column for each level.
CODES_ALLOWED, SPARSE_COPIES = 8, 10  # For the estimate of memory: a row's codes, and the numbers held for an entry.


@dataclass
class Fit:
    """A method weighs rows with mean 1. Here the weights add up to `n`, or stand `as_given`, as textbooks have them.

    `model` gains its uncertainty once that is known. A function of blocks may travel to other machines, so it may
    refer to the model but not to the fit.
    """

    spec: FitSpec
    problem: Problem
    solution: Solution
    model: Model
    as_given: bool

    @property
    def loss(self) -> Loss:
        return self.solution.loss

    @cached_property
    def rows(self) -> Rows:
        return self.model.in_full(self.problem.rows).counted(self.as_given)

    @property
    def n(self) -> int:
        return self.problem.rows.n

    @property
    def df_residual(self) -> float:
        return self.n - self.solution.rank

    @property
    def scale(self) -> float:
        """The weights here over the method's."""
        return self.problem.rows.mass / self.rows.mass

    @cached_property
    def root(self) -> Matrix:
        """The solution's, under these weights."""
        root = self.solution.root
        return np.zeros((len(self.solution.coefficients), 0)) if root is None else root / math.sqrt(self.scale)

    @cached_property
    def totals(self) -> Totals:
        totals = self.solution.totals
        return tally(self.rows, self.loss, self.model.eta) if totals is None else totals.scaled(self.scale, self.n)

    @cached_property
    def estimates(self) -> Vector:
        """The coefficients as they are reported."""
        return self.model.form.reported(self.solution.coefficients, self.solution.low)

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are mere rounding, so that tests would measure only that."""
        return not self.has_known_scale and self.model.design.classes is None and self.totals.is_perfect

    @property
    def has_theory(self) -> bool:
        """Whether the solution's root can give standard errors."""
        return self.solution.root is not None and (self.df_residual > 0 or self.has_known_scale)

    @property
    def whitens_late(self) -> bool:
        """Whether sums over the design's own columns keep enough digits to be multiplied by the root afterwards."""
        limit = CODES_CONDITIONED if self.problem.rows.is_sparse else WELL_CONDITIONED
        return bool(self.solution.facts.get("condition_number", math.inf) < limit)

    def coded_scores(self, of: Callable[[Block], "Whitened"], root: Matrix) -> "CodedScores | None":
        """If the design has many codes, and its digits allow. With few, whitening each row is as fast."""
        return CodedScores(of, root) if self.problem.rows.is_sparse and self.whitens_late and root.size else None

    @property
    def has_known_scale(self) -> bool:
        """Whether the errors' variance is given, by `sigma` or the family, and so needs no residuals to estimate it."""
        is_fixed = isinstance(self.loss, Likelihood) and not self.loss.free_dispersion
        return self.spec.sigma is not None or is_fixed or isinstance(self.loss, JointLoss)

    @property
    def dispersion(self) -> float:
        """What a change in deviance, or in the sum of squares, is divided by to be a chi-square statistic."""
        if isinstance(self.loss, Squared) and not self.has_known_scale:
            return float(ratio(self.totals.squares, self.df_residual))
        is_free = isinstance(self.loss, Likelihood) and self.loss.free_dispersion
        return float(ratio(self.pearson, self.df_residual)) if is_free else 1.0

    @cached_property
    def pearson(self) -> float:
        """Pearson's chi-square statistic, of a likelihood loss."""
        loss = self.loss
        assert isinstance(loss, Likelihood)

        def squares(block: Block, eta: Vector) -> Vector:
            slopes, information = loss.scores(block, eta)
            return np.where(slopes != 0, slopes * slopes / information, 0.0)

        return self.fitted_total(squares)

    def fitted_total(self, values: Callable[[Block, Vector], Vector]) -> float:
        """The weighted sum of `values` of each block and its linear predictor."""
        eta = self.model.eta
        return self.total(lambda block: values(block, eta(block)))

    def total(self, values: Callable[[Block], Vector]) -> float:
        def of(block: Block) -> float:
            with np.errstate(all="ignore"):
                return float(block.weighted(values(block)).sum())

        return self.rows.reduce(of)


class Deviance(NamedTuple):
    """Minus twice a log-likelihood, up to a constant and the dispersion, and the number of coefficients behind it."""

    value: float
    rank: float


class Whitened(NamedTuple):
    """A block's Jacobian times the root, with each row's weighted score and curvature.

    Row i's share of the cost's gradient, in those coordinates, is `columns[i] * scores[i]`. A model with several
    linear predictors gives those shares `of_scores`.
    """

    columns: Matrix
    scores: Vector
    curvatures: Vector

    @classmethod
    def of_scores(cls, block: Block, shares: Matrix) -> "Whitened":
        """From each row's share for a weight of 1. The rows have no leverage."""
        return cls(shares, block.weighted(np.ones(len(block))), np.full(len(block), np.nan))

    def per_observation(self, block: Block) -> "Whitened":
        return Whitened(self.columns, block.per_observation(self.scores), block.per_observation(self.curvatures))

    def leverages(self) -> Vector:
        return self.curvatures * self.lengths()

    def lengths(self) -> Vector:
        """Each row's squared length, with any levels that are not among the columns."""
        return np.asarray(np.einsum("ij,ij->i", self.columns, self.columns))

    @property
    def rank(self) -> float:
        return len(self.columns.T)


class _Unwhitened(Whitened):
    source: "CodedScores"

    def per_observation(self, block: Block) -> Whitened:
        return self.source.marked(super().per_observation(block))

    def lengths(self) -> Vector:
        return self.source.lengths(self.columns)

    @property
    def rank(self) -> float:
        return len(self.source.root.T)


@dataclass(frozen=True)
class CodedScores:
    """Gives scores whose `columns` are a sparse matrix or a linear operator, and are yet to be multiplied by `root`."""

    of: Callable[[Block], Whitened]
    root: Matrix

    def __call__(self, block: Block) -> Whitened:
        return self.marked(self.of(block))

    def marked(self, parts: Whitened) -> Whitened:
        found = _Unwhitened(*parts)
        found.source = self
        return found

    def lengths(self, columns: Any) -> Vector:
        """The squared length of each row of sparse `columns` times the root."""
        rows = columns.tocsr()
        return sparse_forms(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data, self.inverse)

    def has_room(self, rows: Rows) -> bool:
        """Whether memory allows the scores of all these rows at once. A row has some for each linear predictor."""
        entries = (rows.dense_width + CODES_ALLOWED) * math.ceil(len(self.root) / rows.width if rows.width else 1)
        return 8 * SPARSE_COPIES * rows.most_rows * entries <= current_run().limits.max_memory_bytes

    @cached_property
    def inverse(self) -> Matrix:
        return self.root @ self.root.T


def whitened(of: Callable[[Block], Whitened], root: Matrix, block: Block) -> Whitened:
    """The scores `of` a block, with their columns times `root`."""
    columns, scores, curvatures = of(block)
    return Whitened((root.T @ columns.T).T if isinstance(columns, np.ndarray) else columns @ root, scores, curvatures)


@dataclass(frozen=True)
class Influence:
    """The parts of a sandwich: root·rootᵀ inverts the Hessian, and `whiten` gives the scores of a block of `rows`.

    `df` is that of the tests. `parameters` is what "hc1" adjusts for, which clusters do by default if `adjusted`.
    With `omits_levels`, large categories have coefficients, but their own part of the inverse is not in `root`.
    `coded` gives the same scores as `whiten`, without a column for each level.
    """

    rows: Rows
    root: Matrix
    whiten: Callable[[Block], Whitened]
    df: float
    parameters: float
    adjusted: bool = False
    omits_levels: bool = False
    coded: CodedScores | None = None
