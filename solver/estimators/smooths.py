"""What a fit says about its smooths, as mgcv does: their degrees of freedom, their tests, and whether k is enough."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, special

from ..base.arrays import EPSILON, TINY, Matrix, Vector
from ..base.errors import Notice, listing, shorten
from ..base.run import require_memory
from ..data.block import Block
from ..data.sampling import sample_of
from ..design.factors import Category
from ..design.smooths import SmoothTerm
from ..losses.families import TweedieFamily
from ..losses.likelihood import Likelihood
from ..model.metrics import Metrics, information_criteria
from ..model.satterthwaite import Satterthwaite
from ..optimize.mixed.coordinates import FixedCoordinates
from ..optimize.mixed.solve import Posterior, covariance_root
from .fit import Fit
from .goodness import fit_metrics

PRIOR_PRECISION = 0.1  # mgcv's, for the logarithm of a smoothing parameter that the data hardly determines.
LEAST_FLETCHER = -0.9  # mgcv's bound on the correction of a dispersion.
RANK_TOLERANCE = EPSILON**0.45  # mgcv's, as a share of the largest standard error in a smooth's test.
NODES = 24  # In each dimension of the integral that gives a p-value.
ROUNDING = (1e3 * EPSILON) ** 2  # Squared residuals below this share of the squared response have no pattern to show.
CHECKED_ROWS, BINS_PER_KNOT = 5_000, 3
# A pattern in the residuals is reported below the first p-value, or below the second if the smooth is nearly full.
CLEAR, SUSPECT, NEARLY_FULL = 1e-4, 0.1, 0.85


class Smoothing:
    """The smooths of one optimum. `root` is that of the design's coefficients' covariance, over the scale."""

    def __init__(self, smooths: Sequence[SmoothTerm], frame: FixedCoordinates, found: Posterior) -> None:
        self.smooths, self.frame, self.found, system = smooths, frame, found, found.system
        self.root: Matrix = frame.basis * system.scales @ found.dense_root
        curves = found.dense_root[: frame.penalised]
        loadings = system.loadings(found.dense_root)[:, : system.penalised] if smooths else curves.T
        # The influence matrix is F = I - H⁻¹P. These are the diagonals of F and of 2F - F², for the curves.
        own = 1 - np.einsum("ij,ij->i", curves, curves)
        doubled = 1 - np.einsum("ij,ij->i", curves @ (loadings @ loadings.T), curves)
        self.edf = [float(own[span].sum()) + has_line for span, has_line in frame.curves]
        self.test_ranks = [float(doubled[span].sum()) + has_line for span, has_line in frame.curves]
        self.total = len(frame.start) - frame.penalised + float(own.sum())
        self._most = len(frame.start) - frame.penalised + float(doubled.sum())

    def dispersion(self, fit: Fit) -> float:
        """Pearson's, with the correction of Fletcher (2012) for a skewed family."""
        loss, model = fit.loss, fit.model
        if fit.has_known_scale or fit.is_perfect or fit.df_residual <= 0:
            return self.found.scale
        if not isinstance(loss, Likelihood):
            return fit.totals.squares / fit.df_residual

        def skew(block: Block) -> float:
            """The sum of the residuals, each times the slope of the logarithm of the family's variance."""
            mean, family = model.mean(block), loss.family
            with np.errstate(all="ignore"):
                slopes = family.power / mean if isinstance(family, TweedieFamily) else 1 / mean - 1 / (1 - mean)
                return float(np.nansum((block.y - mean) * slopes * (1 if block.counts is None else block.counts)))

        return fit.pearson / fit.df_residual / (1 + max(fit.rows.reduce(skew) / fit.n, LEAST_FLETCHER))

    def metrics(self, fit: Fit, further: int) -> Metrics:
        """Those of a model without random effects, which has so many `further` parameters in its loss."""
        metrics = {name: value for name, value in fit_metrics(fit).items() if not name.startswith(("f_", "lr_"))}
        loss, value, scale = fit.loss, metrics["log_likelihood"], self.found.scale
        if isinstance(loss, Likelihood) and loss.free_dispersion and not loss.quasi:  # At the criterion's own scale.
            saturated = fit.total(lambda block: loss.family.saturated(block.y, 1.0, scale))
            value = saturated - metrics["deviance"] / (2 * scale)
        return metrics | information_criteria(value, self._parameters(self.dispersion(fit) or scale) + further, fit.n)

    def _parameters(self, scale: float) -> float:
        """The degrees of freedom for the AIC, which allow for the smoothness having been chosen.

        Wood, Pya and Säfken (2016), "Smoothing parameter and model selection for general smooth models", section 4.
        """
        found, frame, count = self.found, self.frame, len(self.smooths)
        optimum, corner = found.optimum, found.system.gram.corner
        require_memory(4 * count * corner.size, "the smooths' degrees of freedom")
        moves = covariance_root(optimum.hessian)[:count].T @ optimum.changes.effects
        by_mean = float(np.einsum("ki,ij,kj->", moves, corner, moves)) / scale
        # The covariance's own change is that of its triangular root, with the smooths last, by each log λ.
        smoothed = [j for smooth in self.smooths for j in smooth.columns]
        order = [*np.setdiff1d(np.flatnonzero(self.root.any(axis=1)), smoothed).tolist(), *smoothed]
        rotation = linalg.rq(self.root[order], mode="economic")[1]
        triangle, changes = found.system.scales[:, None] * found.dense_root @ rotation.T, []
        for span, _ in frame.curves:
            own = found.dense_root[span] @ rotation.T
            changes.append(triangle @ (np.triu(own.T @ own) - np.diag(np.square(own).sum(axis=0)) / 2))
        steps = np.tanh(optimum.mode.point[:count]) / 2
        values, axes = np.linalg.eigh(optimum.hessian[:count, :count] * steps * steps[:, None])
        moved = np.tensordot((axes / np.sqrt(np.maximum(values, 0.0) + PRIOR_PRECISION)).T, changes, 1)
        return min(self.total + by_mean + float(np.sum(corner @ moved * moved)), self._most)

    def tests(self, fit: Fit) -> list[dict[str, Any]]:
        """Wood (2013), "On p-values for smooth components of an extended generalized additive model"."""
        uncertainty, rows = fit.model.uncertainty, []
        assert uncertainty is not None
        # The design's columns, without their shifts, as combinations of those whose products the fit has.
        sizes = np.linalg.norm(self.frame.basis, axis=1, keepdims=True)
        sizes[sizes == 0] = 1.0
        own = np.linalg.pinv(self.frame.basis / sizes) @ (fit.model.form.working(np.eye(len(sizes))) / sizes)
        for smooth, edf, rank in zip(self.smooths, self.edf, self.test_ranks, strict=True):
            # The test is on the smooth's values at the rows, whose products this triangle has.
            gradients, columns = np.zeros((len(smooth.columns), len(self.root))), smooth.columns
            gradients[:, columns] = _triangle(own[:, columns].T @ self.found.system.gram.corner @ own[:, columns])
            axes, spreads, _ = np.linalg.svd(uncertainty.root_of(gradients), full_matrices=False)
            rank = min(max(rank, 1.0), int(np.count_nonzero(spreads > spreads[0] * RANK_TOLERANCE)))
            kept, df = math.ceil(rank), uncertainty.df
            gradients = (axes * np.where(axes[0] < 0, -1, 1))[:, :kept].T @ gradients
            if isinstance(uncertainty, Satterthwaite) and kept:
                df = uncertainty.joint_df(gradients[: round(rank)])
            statistic, p_value = math.nan, math.nan
            if kept and not fit.is_perfect:
                statistic, p_value = _fractional_test(gradients @ fit.solution.coefficients / spreads[:kept], rank, df)
            row = {
                "term": smooth.name,
                "edf": edf,
                "statistic": statistic / (rank if math.isfinite(df) and kept else 1),
            }
            rows.append(row | {"df": rank, "df_denominator": df if math.isfinite(df) else math.nan, "p_value": p_value})
        return rows

    def notices(self, fit: Fit) -> list[Notice]:
        design, notices = fit.model.design, []
        terms, calls = set(map(frozenset, design.outline.terms)), {smooth.basis.call for smooth in self.smooths}
        for term in design.outline.terms:
            rest = [node for node in term if node not in calls]
            if rest and frozenset(rest) not in terms:
                text, lacking = (shorten(":".join(map(str, nodes))) for nodes in (term, rest))
                detail = f"{text} has a mean of 0, so it leaves out the average effect of {lacking}. Add that term."
                notices.append(Notice("smooth_without_main_effect", detail))
        if (
            not self.smooths
            or fit.is_perfect
            or fit.totals.squares < ROUNDING * fit.totals.weight * fit.totals.y.means**2
        ):
            return notices
        block = sample_of(fit.problem.rows, CHECKED_ROWS)
        residuals, stiff = _pearson_residuals(fit, block), []
        for smooth, edf in zip(self.smooths, self.edf, strict=True):
            p_value = _pattern(smooth, block.x[:, smooth.columns] + design.shift[smooth.columns], block, residuals, edf)
            stiff += [smooth] * (p_value < (SUSPECT if edf > NEARLY_FULL * smooth.basis.width else CLEAR))
        if stiff:
            x, size = stiff[0].basis.call.arguments[0], stiff[0].basis.size
            detail = (
                f"The residuals still follow a pattern along {listing(smooth.name for smooth in stiff)}, so k may be "
                f"too small. Try {shorten(f's({x}, {2 * size})')}, and keep it if the edf rises much. Rows that are "
                "correlated with their neighbours have the same effect."
            )
            notices.append(Notice("k_too_small", detail))
        return notices


def _triangle(products: Matrix) -> Matrix:
    """R with these products RᵀR, which may be singular."""
    values, axes = np.linalg.eigh(products)
    return np.asarray(np.linalg.qr((axes * np.sqrt(np.maximum(values, 0.0))).T, mode="r"))


def _fractional_test(scores: Vector, rank: float, df: float) -> tuple[float, float]:
    """The chi-square statistic of independent `scores`, of which the last counts in part, and its p-value."""
    part, count = rank % 1, len(scores)
    if not part:
        return float(scores @ scores), float(_tail(scores @ scores, count, df))
    whole, (a, b) = float(scores[:-2] @ scores[:-2]), scores[-2:]
    # The cross term's sign is arbitrary, so the p-value is the mean for both.
    statistics = whole + a * a + part * b * b + np.array([1, -1]) * a * b * math.sqrt(2 * part * (1 - part))
    # Under the null the statistic is a chi-square times a factor that depends only on the direction of the scores:
    # on the share of the last two in their squared length, and on the angle between those.
    nodes, weights = special.roots_jacobi(NODES, count / 2 - 2, 0) if count > 2 else (np.ones(1), np.ones(1))
    angles = (np.arange(NODES) + 0.5) * math.pi / NODES
    last_two = (1 + part + math.sqrt(1 - part * part) * np.cos(angles)) / 2
    factors = 1 + np.outer(last_two - 1, (nodes + 1) / 2)
    tails = _tail(statistics[:, None, None] / factors, count, df)
    return float(statistics[0]), float(tails.mean(axis=(0, 1)) @ weights / weights.sum())


def _tail(statistics: Any, count: int, df: float) -> Any:
    return special.chdtrc(count, statistics) if math.isinf(df) else special.fdtrc(count, df, statistics / count)


def _pearson_residuals(fit: Fit, block: Block) -> Vector:
    eta, weights = fit.model.eta(block), block.per_observation(block.weighted(np.ones(len(block))))
    slopes, information = fit.loss.scores(block, eta) if isinstance(fit.loss, Likelihood) else (eta - block.y, 1.0)
    return np.asarray(slopes * np.sqrt(weights / np.maximum(information, TINY)))


def _pattern(smooth: SmoothTerm, columns: Matrix, block: Block, residuals: Vector, edf: float) -> float:
    """The p-value for the residuals' means over stretches of x that are shorter than those between the knots."""
    if not all(isinstance(factor, Category) for factor in smooth.by) or not (own := columns.any(axis=1)).any():
        return 1.0
    # The straight line among the smooth's curves puts the rows in the order of x.
    distinct, places = np.unique((columns[own] @ smooth.basis.directions[:, 0]).round(12), return_inverse=True)
    bins = places * min(BINS_PER_KNOT * smooth.basis.size, len(distinct)) // len(distinct)
    counts, residuals = np.ones(len(bins)) if block.counts is None else block.counts[own], residuals[own]
    sizes, sums, squares = (np.bincount(bins, counts * residuals**power) for power in (0, 1, 2))
    # Each stretch has its own variance, steadied by the common one, as the spread too may change along x.
    variances = (squares + squares.sum() / sizes.sum()) / (sizes + 1)
    df = len(sizes) - edf - 1
    return float(special.chdtrc(df, np.sum(sums**2 / sizes / variances))) if df >= 1 and squares.any() else 1.0
