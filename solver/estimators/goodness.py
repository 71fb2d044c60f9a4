"""Goodness of fit on the training rows: the metrics that count degrees of freedom, or compare with a null model."""

import math
from typing import Any

import numpy as np
from scipy import special

from ..base.arrays import Vector
from ..base.errors import Notice
from ..data.block import Block
from ..data.rows import Rows
from ..data.totals import Totals
from ..losses.binary import Logistic
from ..losses.families import BinomialFamily, PoissonFamily
from ..losses.likelihood import Likelihood
from ..losses.quantile import Pinball
from ..losses.squared import Squared
from ..model.metrics import Metrics, information_criteria, ratio
from ..optimize.newton.minimise import minimise
from ..optimize.regulariser import Regulariser
from .fit import Fit

# A dispersion is clearly above 1 if it is this large, and so many of its own standard errors above.
NOTABLE_DISPERSION, CLEARLY = 1.2, 3.0
RARE = 0.01  # Rows that expect fewer events count as this, lest one of them hide the evidence of all the others.


def fit_metrics(fit: Fit, has_mean: bool = False) -> Metrics:
    """`has_mean` says that something other than an intercept gives the model a constant."""
    spec, loss, totals, rank = fit.spec, fit.loss, fit.totals, fit.solution.rank
    has_mean = has_mean or fit.problem.rows.intercept or bool(spec.parameters)
    metrics = fit.model.metrics(fit.rows, fit.model.eta, totals)
    metrics |= residual_metrics(fit.n, rank, totals, metrics["r2"], has_mean)
    plain = not (spec.parameters or spec.penalty or spec.bounds or spec.sigma)
    if isinstance(loss, Squared) and plain and totals.squares > 0:
        metrics |= f_test(totals, has_mean, rank, fit.df_residual)
    log_likelihood, further = _log_likelihood(fit, metrics.get("deviance", math.nan))
    metrics |= information_criteria(log_likelihood, rank + further, fit.n)
    if spec.sigma is not None:
        p_value = float(special.chdtrc(fit.df_residual, totals.squares)) if fit.df_residual > 0 else math.nan
        metrics |= {
            "chi2": totals.squares,
            "reduced_chi2": ratio(totals.squares, fit.df_residual),
            "chi2_p_value": p_value,
        }
    if isinstance(loss, Likelihood):
        metrics |= _against_null(fit, loss, metrics, has_mean)
    return metrics


def residual_metrics(n: Any, rank: float, totals: Totals, r2: Any, has_mean: bool) -> Metrics:
    """Here and below, the arguments may hold arrays, for many fits at once."""
    df = n - rank
    uncentred = {} if has_mean else {"r2_uncentered": 1 - ratio(totals.squares, totals.y.about_zero(totals.weight))}
    return {
        "df_residual": df,
        "sigma": ratio(totals.squares, df) ** 0.5,
        "adjusted_r2": 1 - (1 - r2) * ratio(n - 1, df),
        **uncentred,
        **dict.fromkeys(("f_statistic", "f_p_value"), math.nan),
    }


def f_test(totals: Totals, intercept: bool, rank: float, df: Any) -> Metrics:
    """Against the model with only the intercept and the offset, where it has them."""
    null = totals.target.about_mean(totals.weight) if intercept else totals.target.about_zero(totals.weight)
    gain, tested = null - totals.squares, rank - intercept
    statistic = ratio(ratio(gain * (gain > 0), tested), ratio(totals.squares, df))
    return {"f_statistic": statistic, "f_p_value": _plain(special.fdtrc(tested, df, statistic))}


def normal_log_likelihood(n: Any, totals: Totals) -> Any:
    """At the variance that maximises it."""
    return _plain((totals.log_weights + n * (np.log(ratio(n, 2 * math.pi * totals.squares)) - 1)) / 2)


def _plain(value: Any) -> Any:
    return value if np.ndim(value) else float(value)


def _log_likelihood(fit: Fit, deviance: float) -> tuple[float, int]:
    """As R counts it, with the number of parameters besides the coefficients."""
    loss, n, totals = fit.loss, fit.n, fit.totals
    if isinstance(loss, Squared) and fit.has_known_scale:
        return (totals.log_weights - n * math.log(2 * math.pi) - totals.squares) / 2, 0
    if isinstance(loss, Squared):
        return normal_log_likelihood(n, totals), 1
    if isinstance(loss, Pinball):  # That of the asymmetric Laplace distribution, as in quantreg.
        above, below = loss.prices
        mean = (totals.absolutes * above if above == below else fit.fitted_total(loss.value)) / n
        return n * (math.log(above * below / (above + below) / mean) - 1) if mean > 0 else math.nan, 0
    if not isinstance(loss, Likelihood) or loss.quasi:
        return math.nan, 0
    if isinstance(loss, Logistic):
        return -deviance / 2, 0
    dispersion, are_trials = deviance / totals.weight if loss.free_dispersion else 1.0, fit.spec.weights is not None

    def saturated(block: Block) -> Vector:
        if (trials := loss.trials_in(block)) is not None:
            return trials * loss.family.saturated(block.y, trials, dispersion)
        weights = block.per_observation(block.weighted(np.ones(len(block)))) if are_trials else 1.0
        return loss.family.saturated(block.y, weights, dispersion)

    estimated = loss.free_dispersion or loss != fit.spec.loss
    return fit.total(saturated) - ratio(deviance, 2 * dispersion), int(estimated)


def _against_null(fit: Fit, loss: Likelihood, metrics: Metrics, has_mean: bool) -> Metrics:
    null, dispersion = _null_deviance(fit, loss, has_mean), ratio(fit.pearson, fit.df_residual)
    gain, tested, log_likelihood = null - metrics["deviance"], fit.solution.rank - has_mean, metrics["log_likelihood"]
    # The ratio has its chi-square distribution only if the null model is nested, and neither fit is restrained.
    nested = tested > 0 and not (fit.spec.penalty or fit.spec.bounds or fit.spec.parameters)
    statistic = ratio(max(gain, 0.0), dispersion if loss.free_dispersion else 1.0) if nested else math.nan
    return {
        "null_deviance": null,
        # A density has units, and so has no such ratio.
        "pseudo_r2": math.nan if loss.free_dispersion else 1 - ratio(-log_likelihood, gain / 2 - log_likelihood),
        "lr_statistic": statistic,
        "lr_p_value": float(special.chdtrc(tested, statistic)),
        "dispersion": dispersion,
    }


def _null_deviance(fit: Fit, loss: Likelihood, has_mean: bool) -> float:
    """That of the offset and, where the model has one, a constant."""
    totals, level = fit.totals, 0.0
    if has_mean and isinstance(loss, Logistic) and not fit.model.design.offset:  # The entropy of the classes.
        return 2 * totals.weight * float(special.entr([totals.y.means, 1 - totals.y.means]).sum())
    if has_mean and (fit.model.design.offset or loss.columns):
        rows: Rows = fit.problem.rows.transformed(_constant_design, width=1, intercept=True)
        level = float(minimise(rows, loss, ["(Intercept)"], Regulariser.none(1)).coefficients[0])
    elif has_mean:
        with np.errstate(all="ignore"):
            level = float(loss.link_function.linkfun(np.float64(totals.y.means)))
    return 2 * fit.total(lambda block: loss.value(block, np.full(len(block), level) + _offset(block)))


def _offset(block: Block) -> Vector | float:
    return 0.0 if block.offset is None else block.offset


def _constant_design(block: Block) -> Block:
    return block.with_design(np.ones((len(block), 1)), block.offset)


def is_overdispersed(fit: Fit) -> bool:
    """Whether counts or shares vary clearly more than their family allows. One trial in a row cannot show it."""
    loss, df = fit.loss, fit.df_residual
    if not isinstance(loss, Likelihood) or loss.free_dispersion or loss.classes or df <= 0:
        return False
    if not isinstance(loss.family, PoissonFamily | BinomialFamily) or fit.pearson < NOTABLE_DISPERSION * df:
        return False
    linkinv, is_share = loss.link_function.linkinv, isinstance(loss.family, BinomialFamily)

    def variances(block: Block, eta: Vector) -> Vector:
        """Of each row's squared Pearson residual, which is large where few events are expected."""
        mean, weights, trials = (
            linkinv(eta),
            block.per_observation(block.weighted(np.ones(len(eta)))),
            loss.trials_in(block),
        )
        expected = weights * (1 if trials is None else trials) * mean * (1 - is_share * mean)
        return np.asarray((2 + 1 / np.maximum(expected, RARE)) / weights)

    if is_share and not fit.total(lambda block: block.y % 1):
        return False
    return fit.pearson - df > CLEARLY * math.sqrt(fit.fitted_total(variances))


def overdispersion_notice(fit: Fit, remedy: str) -> Notice:
    dispersion = fit.pearson / fit.df_residual
    return Notice(
        "overdispersion",
        f"The response varies {dispersion:.3g} times as much as the {fit.loss.kind} loss allows, so the standard "
        f"errors are about {dispersion**0.5:.2g} times too small. {remedy}",
    )
