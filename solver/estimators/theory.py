"""Each loss's own theory of its estimates: their covariance, and the scores and curvatures of a sandwich."""

import math
import operator
from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np
from scipy.linalg import lapack

from ..base.arrays import Matrix, Vector
from ..data.block import Block
from ..data.sampling import sample_of
from ..linalg.products import gram
from ..losses.custom import Custom
from ..losses.huber import Huber
from ..losses.likelihood import Likelihood
from ..losses.loss import Loss
from ..losses.quantile import Pinball
from ..losses.shape import Derivatives
from ..losses.squared import Squared
from ..losses.written import Written
from ..model.model import Model
from ..model.uncertainty import Uncertainty
from ..optimize.newton.local_model import in_few_blocks
from .fit import CodedScores, Fit, Influence, Whitened, whitened
from .sparsity import density_at_the_fit

FLAT = 1e-12  # A curvature this far below the largest is rounding.
POOLING = 2  # Times a row's leverage. In simulations of 12 to 100 rows, 95% intervals then cover 93% to 98%.
PROBED_ROWS = 1_000


@singledispatch
def scores(loss: Loss, fit: Fit) -> Derivatives | None:
    """Each row's slope and expected curvature, up to a common factor. None where there is no theory."""
    return loss.derivatives


@singledispatch
def covariance(loss: Loss, fit: Fit) -> Uncertainty | None:
    """For a loss with no more theory than that, the sandwich with HC1's adjustment."""
    terms = scores(loss, fit)
    root = None if terms is None else _sandwich(fit, terms)
    return None if root is None else Uncertainty(root * math.sqrt(fit.n / fit.df_residual), fit.df_residual)


def influence(fit: Fit) -> Influence | None:
    loss = fit.loss
    if (terms := scores(loss, fit)) is None or (root := _bread(fit, terms)) is None:
        return None
    df = math.inf if fit.has_known_scale else fit.df_residual
    adjusted = isinstance(loss, Squared) and not fit.spec.parameters  # As in R, whose other models get HC0.
    of = partial(_scores, fit.model, terms)
    coded = fit.coded_scores(of, root) if fit.model.is_linear else None
    return Influence(fit.rows, root, partial(whitened, of, root), df, fit.solution.rank, adjusted, coded=coded)


def _scores(model: Model, terms: Derivatives, block: Block) -> Whitened:
    with np.errstate(all="ignore"):
        slopes, curvatures = terms(block, model.eta(block))
    return Whitened(model.gradients(block), block.weighted(slopes), block.weighted(curvatures))


def _bread(fit: Fit, terms: Derivatives) -> Matrix | None:
    """A root of the inverse of the expected Hessian. None if the cost is flat."""
    if isinstance(fit.loss, Squared) or fit.loss.is_canonical or not fit.root.shape[1]:
        return fit.root
    inverse = _inverse_root(_products(fit, terms, with_meat=False)[0])
    return None if inverse is None else fit.root @ inverse


def _sandwich(fit: Fit, terms: Derivatives) -> Matrix | None:
    """A root of H⁻¹·Σ(score·scoreᵀ)·H⁻¹ (Huber, 1967, "The behavior of maximum likelihood estimates...")."""
    hessian, meat = _products(fit, terms, with_meat=True)
    if (inverse := _inverse_root(hessian)) is None or not np.isfinite(meat).all():
        return None
    values, vectors = np.linalg.eigh(inverse.T @ meat @ inverse)
    return np.asarray(fit.root @ inverse @ (vectors * np.sqrt(np.maximum(values, 0.0))))


def _products(fit: Fit, terms: Derivatives, with_meat: bool) -> tuple[Matrix, ...]:
    """The Hessian, and the scores' products, in the coordinates of the solution's root."""
    model, root, late = fit.model, fit.root, fit.whitens_late

    def of(block: Block) -> tuple[Matrix, ...]:
        with np.errstate(all="ignore"):
            slopes, curvatures = map(block.weighted, terms(block, model.eta(block)))
            weights = [curvatures, block.per_observation(np.square(slopes))] if with_meat else [curvatures]
            if late and model.is_linear:
                return tuple(map(block.gram, weights))
            columns = model.jacobian(block) if late else (root.T @ model.gradients(block).T).T
            return tuple(gram(columns, w) for w in weights)

    return tuple(root.T @ part @ root if late else part for part in in_few_blocks(fit.rows).reduce(of))


def _inverse_root(hessian: Matrix) -> Matrix | None:
    triangle, failed = lapack.dpotrf(hessian)
    pivots = np.square(triangle.diagonal())
    if failed or not len(pivots) or not pivots.min() > FLAT * pivots.max():
        return None
    return np.asarray(lapack.dtrtri(triangle)[0])


@scores.register
def _(loss: Squared, fit: Fit) -> Derivatives:
    return lambda block, eta: (eta - block.y, np.ones(len(eta)))


@covariance.register
def _(loss: Squared, fit: Fit) -> Uncertainty:
    if fit.has_known_scale:
        return Uncertainty(fit.root, math.inf, 1.0)
    return Uncertainty(math.sqrt(fit.totals.squares / fit.df_residual) * fit.root, fit.df_residual, unit_sigma(fit))


def unit_sigma(fit: Fit) -> float | None:
    """The standard deviation of a row of weight 1, where the errors are taken to be normal."""
    if not isinstance(fit.loss, Squared) or not (fit.has_known_scale or fit.df_residual > 0):
        return None
    return 1.0 if fit.has_known_scale else math.sqrt(fit.totals.squares * fit.rows.mass / fit.df_residual)


@scores.register
def _(loss: Likelihood, fit: Fit) -> Derivatives:
    return loss.scores


@covariance.register
def _(loss: Likelihood, fit: Fit) -> Uncertainty | None:
    """The inverse of the Fisher information, times Pearson's estimate of any free dispersion, as in R's `glm`."""
    if (root := _bread(fit, loss.scores)) is None:
        return None
    if not loss.free_dispersion:
        return Uncertainty(root, math.inf)
    return Uncertainty(math.sqrt(fit.pearson / fit.df_residual) * root, fit.df_residual)


@covariance.register
def _(loss: Huber, fit: Fit) -> Uncertainty | None:
    """Huber (1981), "Robust Statistics", section 7.6, as in R's `summary.rlm`. It needs rows of equal precision."""
    if fit.spec.weights is not None:
        terms, df = weighted_huber(loss, fit, partial(design_leverages, fit.model, fit.root, None))
        return None if (root := _sandwich(fit, terms)) is None else Uncertainty(root, df)
    sigma = huber_sigma(loss, fit)
    return None if sigma is None else Uncertainty(fit.root * sigma, fit.df_residual)


def huber_sigma(loss: Huber, fit: Fit) -> float | None:
    """What stands in for the residual standard error of least squares."""
    n, df, eta = fit.n, fit.df_residual, fit.model.eta

    def sums(block: Block) -> tuple[float, float]:
        slopes, inside = loss.derivatives(block, eta(block))
        return float(block.weighted(slopes * slopes).sum()), float(block.weighted(inside).sum())

    squares, inside = fit.rows.reduce(sums)
    if not (share := inside / n):
        return None
    correction = 1 + (n - df) * (1 - share) / ((n - 1) * share)
    return math.sqrt(squares / df) * correction / share


def weighted_huber(loss: Huber, fit: Fit, leverages: Callable[[Block], Vector]) -> tuple[Derivatives, float]:
    """The terms of a sandwich that holds where a few rows have much of the weight, and its degrees of freedom.

    Those shrink as the effective number of rows does (Kish, 1965).
    """
    eta = fit.model.eta

    def sums(block: Block) -> tuple[float, float]:
        w = block.weighted(np.ones(len(block)))
        inside = loss.derivatives(block, eta(block))[1] / block.per_observation(np.ones(len(block)))
        return float(inside.sum()), float(w @ block.per_observation(w))

    inside, squares = fit.rows.reduce(sums)
    return partial(_left_out, loss, leverages, inside / fit.n), max(fit.df_residual * fit.n / squares, 1.0)


def _left_out(
    loss: Huber, leverages: Callable[[Block], Vector], inside: float, block: Block, eta: Vector
) -> tuple[Vector, Vector]:
    """A heavy row pulls the fit to itself, so its residual understates the noise, and seldom passes delta.

    Its score is enlarged as HC3's are. Its curvature goes toward the share of all rows that lie `inside` delta.
    """
    (slopes, curvatures), own = loss.derivatives(block, eta), leverages(block)
    slopes = np.divide(slopes, 1 - own, out=np.zeros(len(slopes)), where=1 - own > FLAT**0.5)
    return slopes, curvatures + np.minimum(POOLING * own, 1.0) * (inside - curvatures)


def design_leverages(model: Model, root: Matrix, coded: CodedScores | None, block: Block) -> Vector:
    """Those of least squares on the model's columns, which `coded` gives if they can stay on codes."""
    found = Whitened.of_scores(block, model.gradients(block) @ root) if coded is None else coded(block)
    return block.per_observation(block.weighted(found.lengths()))


@scores.register
def _(loss: Pinball, fit: Fit) -> Derivatives | None:
    """Unless they are many, rows on the fit count as above it (Parente and Santos Silva, 2016)."""
    if (density := density_at_the_fit(loss, fit)) is None:
        return None

    def terms(block: Block, eta: Vector) -> tuple[Vector, Vector]:
        is_above = np.where(density.is_on_fit(block.y, eta), density.rank_score, block.y > eta)
        return loss.prices[1] - sum(loss.prices) * is_above, sum(loss.prices) * density.at(block.y, eta)

    return terms


@covariance.register
def _(loss: Pinball, fit: Fit) -> Uncertainty | None:
    """Powell's (1991) sandwich, in which each score has its expected size."""
    if (density := density_at_the_fit(loss, fit)) is None:
        return None
    root = _sandwich(fit, density.expected)
    return None if root is None else Uncertainty(root, fit.df_residual)


@scores.register
def _(loss: Custom, fit: Fit) -> Derivatives | None:
    """A sandwich needs a sum over rows, with a slope that has no jumps."""
    sample = sample_of(fit.problem.rows, PROBED_ROWS)
    plain = loss.meaning.simplified(sample, fit.problem.rows, penalised=False)
    if not isinstance(plain, Written):
        return None
    if plain.of_residuals and not loss.columns:  # Every row's cost has the same shape.
        return plain.derivatives if plain.has_smooth_slope(sample) else None
    return plain.derivatives if fit.problem.rows.reduce(plain.has_smooth_slope, operator.and_) else None
