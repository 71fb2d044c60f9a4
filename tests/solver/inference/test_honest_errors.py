"""Rounding is no evidence, and a test follows the fit's own standard errors."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from regressd import solver
from regressd.solver.base.errors import RegressdError

RANDOM = np.random.default_rng(0)
SITES = {"site": np.repeat(list("ABCDEFGHIJKL"), 5), "y": RANDOM.normal(size=60), "x": RANDOM.normal(size=60)}


def said(result, code):
    return " ".join(notice.detail for notice in result.warnings if notice.code == code)


@pytest.mark.parametrize(("formula", "loss"), [("y ~ site", "squared"), ("exp(y) ~ site", "poisson")])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_errors_clustered_on_the_model_s_own_category_are_null(formula, loss, offset):
    data = SITES | {"y": SITES["y"] + offset * (loss == "squared")}
    result = solver.fit(data, formula, loss=loss, cluster="site", predict=True, interval="confidence")
    assert np.isnan([row[2:7] for row in result.coefficients]).all() and np.isnan(result.prediction.lower).all()
    assert math.isnan(result.metrics["f_p_value"]) and "own categories" in said(result, "no_sampling_variation")


@pytest.mark.parametrize("levels", [5, 12, 300])
def test_a_saved_model_has_no_robust_interval_for_a_level_that_is_fitted_exactly(levels):
    g = np.arange(4 * levels) % levels
    data = {"g": g, "y": np.where(g == 2, 7.0, np.random.default_rng(1).normal(size=len(g)))}
    model, rows = solver.fit(data, "y ~ C(g)", std_errors="hc0").model, {"g": [1, 2]}
    for each in (model, solver.load_model(json.loads(json.dumps(model.to_dict())))):
        found = each.predict(rows, "confidence")
        half = stats.t.ppf(0.975, 3 * levels) * data["y"][g == 1].std() / 2
        assert found.upper[0] - found.predictions[0] == pytest.approx(half) and np.isnan(found.upper[1])


def test_a_slope_beside_the_clusters_dummies_keeps_its_error():
    result = solver.fit(SITES, "y ~ x + site", cluster="site")
    assert result.coefficients[1].std_error > 0.01 and "site" in said(result, "clustered_on_a_term")
    assert math.isnan(result.metrics["f_statistic"])  # Twelve clusters cannot test twelve slopes.


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_the_clusters_own_levels_are_not_tested_beside_a_slope(loss):
    asked = {"tests": ["site[B]", "x"], "means": "site", "derived": {"twice": "2*x"}}
    result = solver.fit(SITES, "exp(y) ~ x + site", loss=loss, cluster="site", **asked)
    assert [row.term for row in result.coefficients if row.p_value >= 0] == ["x"]
    assert [row["p_value"] >= 0 for row in result.sections["tests"] + result.sections["derived"]] == [False, True, True]
    assert np.isnan([row["lower"] for row in result.sections["pairs"]]).all()


def test_a_kink_in_a_few_rows_leaves_a_custom_loss_without_a_sandwich():
    x, noise = np.random.default_rng(2).normal(size=(2, 6_000))
    data = {"x": x, "y": x + noise, "flag": 1e4 * np.isin(np.arange(6_000), [1_234, 4_321])}
    result = solver.fit(data, "y ~ x", loss={"kind": "custom", "expression": "r^2 + flag*abs(r)"})
    assert math.isnan(result.coefficients[1].std_error)


def test_durbin_watson_follows_time_within_each_series():
    data, order = SITES | {"t": np.arange(60) % 5}, np.random.default_rng(3).permutation(60)
    shuffled = {name: values[order] for name, values in data.items()}
    result = solver.fit(shuffled, "y ~ x", time="t", panel="site", include=["diagnostics"])
    residuals = (data["y"] - np.polyval(np.polyfit(data["x"], data["y"], 1), data["x"])).reshape(12, 5)
    expected = np.square(np.diff(residuals)).sum() / np.square(residuals).sum()
    assert result.sections["diagnostics"]["durbin_watson"] == pytest.approx(expected)


def test_a_bootstrap_of_a_tied_median_is_null():
    data = {"x": np.tile([0.1, 0.7], 100), "y": np.where(np.arange(200) % 21, 0.3, 5.0)}
    result = solver.fit(data, "y ~ x", loss="absolute", std_errors="bootstrap", resamples=30)
    assert np.isnan([row.p_value for row in result.coefficients]).all()
    assert "Every resample" in said(result, "no_sampling_variation")


@pytest.mark.parametrize("term", ["sin(pi*t)", "cos(pi*t/2)*cos(pi*t/2 + pi/2)", "I(t*0.1*10 - t)", "sin(2*pi*7*t/12)"])
@pytest.mark.parametrize("n", [48, 40_000])
def test_a_term_that_is_only_rounding_is_redundant(term, n):
    data, base = {"t": np.arange(1.0, n + 1), "y": np.random.default_rng(1).normal(size=n)}, "y ~ sin(2*pi*5*t/12)"
    result = solver.fit(data, f"{base} + I({term})", predict={"t": [n + 1]})
    assert math.isnan(result.coefficients[2].estimate) and not said(result, "not_estimable")
    assert result.predictions == pytest.approx(solver.fit(data, base, predict={"t": [n + 1]}).predictions)


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"std_errors": "hc3"}, {"std_errors": "bootstrap"}], ids=str)
def test_the_f_test_of_one_slope_is_its_t_test(options):
    result = solver.fit(SITES, "y ~ x", **options)
    slope = result.coefficients[1]
    assert (result.metrics["f_statistic"], result.metrics["f_p_value"]) == pytest.approx(
        (slope.statistic**2, slope.p_value)
    )


def test_a_dependency_names_all_its_terms():
    data = SITES | {"size": np.repeat(np.arange(12.0) ** 2, 5)}
    detail = said(solver.fit(data, "y ~ size + x + site"), "redundant_terms")
    assert "'size', 'site'" in detail and "'x'" not in detail


@pytest.mark.parametrize("shares", [False, True])
def test_overdispersion_is_named_and_blames_no_row(shares):
    random, flagged = np.random.default_rng(2), []
    for spread in [0.0] * 20 + [1.0]:
        x = random.normal(size=80)
        mean = np.exp(1 + 0.3 * x + spread * random.normal(size=80))
        y = random.binomial(30, mean / (5 + mean)) / 30 if shares else random.poisson(5 * mean)
        loss = {"kind": "binomial", "trials": "n"} if shares else "poisson"
        result = solver.fit({"x": x, "y": y, "n": [30] * 80}, "y ~ x", loss=loss, include="diagnostics")
        flagged.append([notice.code for notice in result.warnings])
    assert flagged == [[]] * 20 + [["overdispersion"]]


@pytest.mark.parametrize("folds", [42, 5, "fold"])
def test_a_model_without_terms_has_an_auc_of_a_half_under_any_folds(folds):
    data = {"y": np.arange(42) % 3 == 0, "fold": np.arange(42) ** 2 % 5}
    assert solver.fit(data, "y ~ 1", loss="logistic", validate=folds).sections["validation"]["auc"] == 0.5


def test_folds_of_the_binomial_loss_spread_a_rare_outcome():
    data = {"y": (np.arange(60) < 2) * 1.0}
    for seed in range(10):
        assert solver.fit(data, "y ~ 1", loss="binomial", validate=2, seed=seed).sections["validation"]["deviance"] > 0


def test_groups_renumber_rows_and_leave_a_column_s_name_alone():
    data = {"g": list("ababab"), "row 2": [1, 1, 2, -2, 3, 3], "y": [1, 2, 4, 3, 5, 7]}
    error = solver.fit(data, "y ~ log(`row 2`)", by="g").groups[1]["error"]
    assert error["row"] == 4 and error["detail"].startswith("log(`row 2`) is undefined in row 4, where row 2 = -2")


def test_an_empty_text_column_is_named():
    with pytest.raises(RegressdError, match="every row misses a value in 'g'"):
        solver.fit({"g": [None] * 3, "h": list("aba"), "x": [1, None, 3], "y": [1, 2, 4]}, "y ~ x + h + C(g)")


def test_a_summary_of_a_likelihood_gives_its_link_and_baselines_and_no_r_squared():
    text = str(solver.fit(SITES, "I(y > 0) ~ x + C(x > 0)", loss="logistic"))
    assert all(part in text for part in ("link logit", "Baselines: C(x > 0) = 0", "Ratio", "Null deviance"))
    assert "Residual standard error" not in text and "Adjusted" not in text


def test_a_bent_curve_is_flagged_under_robust_errors_too():
    x = np.repeat([0.03, 0.1, 0.3, 1, 3, 10], 2)
    data = {"x": x, "y": 100 * x / (4 + x) + np.random.default_rng(4).normal(0, 14, 12)}
    result = solver.fit(data, "y ~ top*x/(half + x)", parameters=["top", "half"], std_errors="hc1")
    assert "bootstrap" in said(result, "interval_unreliable")
