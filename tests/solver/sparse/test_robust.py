"""Penalties and kinks on codes, against the same model with a column for each level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from regressd import solver
from regressd.solver.base.errors import Separation
from regressd.solver.optimize.sparse import hinged
from tests.solver.sparse import test_categories
from tests.solver.sparse.test_categories import DATA, NEW, assert_alike

both = test_categories.both


def written(expression):
    return {"kind": "custom", "expression": expression}


QUANTILE = {"kind": "quantile", "tau": 0.3137}
INTERVAL = {"interval": "confidence"}
KINKED = [written("max(abs(r) - 0.3, 0)"), written("abs(r) + r^2"), written("where(r > 0, 3*r, -r)/w")]
LOSSES = ["huber", {"kind": "huber", "delta": 1e-3}, "absolute", QUANTILE, written("log(cosh(r))"), *KINKED]


@pytest.mark.parametrize("loss", ["huber", QUANTILE, written("log(cosh(r))"), written("abs(r) + r^2")], ids=str)
@pytest.mark.parametrize(
    ("terms", "penalty"),
    [
        ("x + z + firm + g", {"kind": "lasso", "lambda": 20}),
        ("x + firm + C(region) + offset(z)", {"kind": "ridge", "lambda": 30}),
        ("x + I(2*x) + firm", {"kind": "elastic_net", "lambda": 3, "standardize": False, "exclude": ["x", "I(2*x)"]}),
        ("x + firm", {"kind": "lasso", "lambda": [300, 30, 10], "folds": 2}),
    ],
)
def test_a_penalised_robust_loss_has_the_whole_reply_of_dummies(both, loss, terms, penalty):
    assert_alike(*both(f"y ~ {terms}", loss=loss, penalty=penalty, weights="w", predict=NEW), rel=2e-4)


@pytest.mark.parametrize("loss", ["huber", QUANTILE], ids=str)
def test_the_automatic_values_of_lambda_begin_where_every_term_is_0(both, loss):
    found, expected = both("y ~ x + firm", loss=loss, penalty={"kind": "lasso", "lambda": 200}, include=["path"])
    ours, theirs = found.sections["path"], expected.sections["path"]
    assert_allclose(ours["lambda"], theirs["lambda"], rtol=1e-5)
    assert_allclose(ours["coefficients"], theirs["coefficients"], atol=1e-4)
    assert not ours["coefficients"][0, 1:].any() and ours["coefficients"][1, 1:].any()


@pytest.mark.parametrize("seed", range(24))
def test_any_loss_and_penalty_reach_the_least_cost_of_dummies(both, monkeypatch, seed):
    monkeypatch.setattr(hinged, "FEW_ROWS", 100)
    random, n = np.random.default_rng(seed), 4_500

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    store, x = one_of(np.minimum(random.zipf(1.3, n), 40), random.integers(40, size=n)), random.normal(size=n)
    y = x + np.sin(store) + one_of(random.normal(size=n), random.standard_t(2, n), random.exponential(np.exp(x / 2)))
    data = {"y": one_of(y, y.round(), y + 1e6), "x": x * one_of(1, 1e4), "store": store, "w": random.lognormal(size=n)}
    data["town"] = one_of(store % 12, random.integers(12, size=n))
    penalty = {"kind": one_of("lasso", "ridge", "elastic_net"), "lambda": one_of(0.01, 10, 1e3)}
    options = {"penalty": one_of(None, penalty, penalty | {"standardize": False}), "weights": one_of(None, "w")}
    formula = "y ~ " + one_of("x + C(store)", "x + C(store) + C(town)", "0 + x + C(store)")
    found, expected = both(formula, data, loss=LOSSES[seed % len(LOSSES)], **options)
    assert_allclose(found.solver["objective"], expected.solver["objective"], rtol=1e-8)


@pytest.mark.parametrize(
    ("response", "loss"),
    [("y", "squared"), ("y", "huber"), ("y", QUANTILE), ("event", "probit"), ("count", "negative_binomial")],
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"firm": [-0.3, 0.2], "x": [None, 0.1]}, "include": ["covariance"], "validate": 2},
        {"bounds": {"(Intercept)": [1, None], "firm[f003]": [0.5, 0.5]}, "cluster": "year", "tests": ["x = 0"]},
        {"bounds": {"firm": [0.1, None]}, "penalty": {"kind": "elastic_net", "lambda": [5, 50], "folds": 2}},
    ],
)
def test_bounds_have_the_whole_reply_of_dummies(both, response, loss, options):
    options = options | {"loss": loss, "weights": "w", "predict": NEW} | ({} if "penalty" in options else INTERVAL)
    assert_alike(*both(f"{response} ~ x + firm + C(region)", **options), rel=2e-4)


def test_bounds_that_alone_give_a_term_its_estimate_are_left_to_the_general_path():
    data = DATA | {"store": DATA["t"] % 160, "count": DATA["count"] * (DATA["t"] % 160 != 7)}
    found = solver.fit(data, "count ~ C(store)", loss="poisson", bounds={"C(store)": [-3, None]})
    assert found.coefficients[7].estimate == -3


@pytest.mark.parametrize("terms", ["z + firm + C(region)", "x * firm", "0 + x + firm"])
def test_the_least_squares_lasso_is_tuned_as_with_dummies(both, terms):
    penalty = {"kind": "elastic_net" if "0" in terms else "lasso", "folds": 2}
    assert_alike(*both(f"y ~ {terms}", penalty=penalty, weights="w", include=["path"]), rel=2e-4)


def test_the_least_squares_lasso_of_very_many_levels_soft_thresholds_their_means():
    store, y = np.arange(36_000) % 12_000, np.random.default_rng(0).normal(size=36_000)
    penalty = {"kind": "lasso", "lambda": 3, "standardize": False}
    found = solver.fit({"store": store, "y": y}, "y ~ 0 + C(store)", penalty=penalty)
    means = np.bincount(store, y) / 3
    assert_allclose([row.estimate for row in found.coefficients], means - means.clip(-0.5, 0.5), atol=1e-9)


@pytest.mark.parametrize("band", [0, 1, 10, 1e9])
def test_the_rows_that_are_set_aside_do_not_change_the_minimum(both, monkeypatch, band):
    monkeypatch.setattr(hinged, "BAND", band)
    monkeypatch.setattr(hinged, "FEW_ROWS", 100)
    assert_alike(*both("y ~ x + firm + C(region)", loss=QUANTILE, weights="w"))


def test_a_lasso_names_an_unpenalised_term_that_separates(both):
    data = DATA | {"rare": DATA["event"] * (DATA["x"] > 2)}
    with pytest.raises(Separation, match="rare"):
        both("event ~ rare + firm", data, loss="logistic", penalty={"kind": "lasso", "lambda": 5, "exclude": ["rare"]})


def test_a_loss_that_is_flat_to_one_side_is_left_to_the_general_path():
    data = DATA | {"store": DATA["t"] % 160}
    assert solver.fit(data, "y ~ C(store)", loss=written("max(r, 0)")).solver["method"] != "sparse"


@pytest.mark.parametrize("tau", [0.9, 0.99])
def test_a_quantile_beyond_every_row_of_a_level_has_the_error_of_their_maximum(tau):
    """The slope then minimises the sum of each level's largest residual less its mean one, whatever tau is."""
    random, levels, rows = np.random.default_rng(0), 1_000, 5
    x, noise = random.normal(size=(2, levels * rows))
    data = {"store": np.arange(levels * rows) % levels, "x": x, "y": x + noise}
    found = solver.fit(data, "y ~ x + C(store)", loss={"kind": "quantile", "tau": tau})
    # The density at 0 of the gap between a level's two largest errors.
    gap = rows * (rows - 1) * stats.norm.expect(lambda e: stats.norm.pdf(e) * stats.norm.cdf(e) ** (rows - 2))
    assert_allclose(found.coefficients[1].std_error, np.sqrt((1 - 1 / rows) / levels) / gap, rtol=0.25)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("terms", ["0 + firm + poly(year, 2)", "0 + x + I(2 * x + 1) + poly(year, 2) + firm"])
def test_a_robust_loss_keeps_the_digits_of_nearly_dependent_terms(both, terms, loss):
    found, _ = both(f"y ~ {terms}", loss=loss, weights="w")
    centred = solver.fit(DATA | {"year": DATA["year"] - 2002}, f"y ~ {terms}", loss=loss, weights="w")
    assert found.solver["objective"] == pytest.approx(centred.solver["objective"], rel=1e-9)
    assert found.metrics["mae"] == pytest.approx(centred.metrics["mae"], rel=1e-5)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_bound_beside_nested_categories_stays_on_codes(both, loss):
    data = DATA | {"town": np.unique(DATA["firm"], return_inverse=True)[1] // 3}
    assert_alike(*both("y ~ x + firm + C(town)", data, loss=loss, bounds={"x": [None, 0.2]}), rel=1e-4)
