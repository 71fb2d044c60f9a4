"""Large categories on codes, against the general path with a column for each level."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from regressd import solver
from regressd.solver.base.errors import InvalidRequest, Separation
from regressd.solver.design import layout
from regressd.solver.estimators import estimator
from tests.solver.partitions import Partitions
from tests.solver.sparse.panels import LOSSES, assert_same, codes, panel, reloaded

DATA = panel(n=4_500, firms=30)  # More than one block, as smaller tables are held with their columns.
NEW = {name: values[:40] for name, values in panel(1, firms=30).items()}


@pytest.fixture
def both(monkeypatch):
    """Fits on codes and with columns. Low thresholds keep the tables small."""

    def fit(formula, data=DATA, **options):
        monkeypatch.setattr(estimator, "LARGE_CATEGORIES", 10)
        found = solver.fit(data, formula, **options)
        monkeypatch.setattr(estimator, "LARGE_CATEGORIES", 10**9)
        expected = solver.fit(data, formula, **options)
        assert (found.model.kind, expected.model.kind) == ("sparse", "")
        return found, expected

    monkeypatch.setattr(layout, "MANY_LEVELS", 8)
    return fit


def assert_alike(found, expected, rel=2e-6):
    ours, theirs = (result.to_dict() | {"solver": 0, "warnings": codes(result)} for result in (found, expected))
    for reply in (ours, theirs):
        for name in ("largest_errors", "most_influential", "highest_leverage") if "diagnostics" in reply else ():
            reply["diagnostics"][name] = [row | {"flips": 0} for row in reply["diagnostics"][name]]
    assert_same(ours, theirs, rel)
    assert_allclose(found.solver["objective"], expected.solver["objective"], rtol=1e-9)


@pytest.mark.parametrize("terms", ["z + firm + g", "x + C(region) + firm", "0 + firm"])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "include": ["covariance", "diagnostics", "anova", "residuals"], "validate": 3},
        {"std_errors": "hc1", "frequency": "k", "include": ["anova"], "margins": ["firm"]},
        {"std_errors": "hc3", "weights": "w", "tests": ["`firm[f003]` = `firm[f004]`"]},
        {"cluster": "year"},
        {"cluster": "store", "subset": "x > 0"},
        {"std_errors": "hac", "time": "t", "panel": "g"},
        {"std_errors": "bootstrap", "resamples": 4},
    ],
)
def test_least_squares_has_the_whole_reply_of_dummies_and_keeps_it_when_saved(both, terms, options):
    data = DATA | {"store": DATA["t"] % 500}
    found, expected = both(f"y ~ {terms}", data, predict=NEW, interval="confidence", **options)
    assert_alike(found, expected)
    for rows in (NEW, {name: values[:1] for name, values in NEW.items()}):
        assert_same(reloaded(found.model).predict(rows, "confidence").upper, expected.predict(rows, "confidence").upper)


@pytest.mark.parametrize(("response", "loss"), [pair for pair in LOSSES[1:] if "identity" not in str(pair)])
def test_likelihoods_have_the_whole_reply_of_dummies(both, response, loss):
    options = {"cluster": "year"} if len(str(loss)) % 2 else {"include": ["anova", "diagnostics"], "margins": ["x"]}
    formula = f"{response} ~ x + firm + C(region) + offset(x/9)"
    assert_alike(*both(formula, loss=loss, weights="w", predict=NEW, interval="confidence", **options), rel=2e-5)


def test_two_way_clusters_give_the_slopes_the_error_of_the_absorbed_model(both):
    options = {"cluster": ["region", "store"], "std_errors": "hc0"}
    found, _ = both("y ~ x + firm", data := DATA | {"store": DATA["t"] % 500}, **options)
    assert_allclose(
        found.coefficients[1].std_error, solver.fit(data, "y ~ x | firm", **options).coefficients[0].std_error
    )


@pytest.mark.parametrize("terms", ["size + firm", "firm + size", "C(group) + x + firm", "firm + C(group)"])
def test_the_last_of_each_dependency_is_left_out(both, terms):
    def with_more(data):
        firms = np.array([int(name[1:]) for name in data["firm"]])
        return data | {"size": np.sqrt(firms) + 100, "group": firms % 10}

    found, expected = both(
        f"y ~ {terms}", with_more(DATA), std_errors="hc1", predict=with_more(NEW), interval="confidence"
    )
    assert_alike(found, expected)
    assert found.warnings[0].detail.split("apart from")[1] == expected.warnings[0].detail.split("apart from")[1]
    broken = with_more(NEW) | {"firm": NEW["firm"][::-1]}
    assert codes(reloaded(found.model).predict(broken)) == ["not_estimable"]


@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_level_that_a_fold_lacks_gets_the_average(both, rare):
    data = DATA | {"firm": np.where(DATA["t"] == 5, rare, DATA["firm"])}
    found, expected = both("y ~ x + firm", data, validate=3)
    assert "rare_levels" in codes(found)
    assert_alike(found, expected)


def test_a_level_without_events_is_named(both):
    with pytest.raises(Separation, match=r"by 'firm\[f007\]'"):
        both("event ~ x + firm", DATA | {"event": DATA["event"] * (DATA["firm"] != "f007")}, loss="logistic")


@pytest.mark.parametrize(("response", "loss"), [LOSSES[0], LOSSES[1], LOSSES[5]])
@pytest.mark.parametrize(
    "penalty",
    [{"lambda": 30}, {"lambda": 3, "standardize": False, "exclude": ["x"]}, {"lambda": [1, 300, 10_000], "folds": 3}],
)
def test_ridge_is_that_of_dummies(both, response, loss, penalty):
    options = {"loss": loss, "penalty": {"kind": "ridge", **penalty}, "weights": "w", "predict": NEW}
    assert_alike(*both(f"{response} ~ x + z + firm + C(region)", **options), rel=1e-5)


def test_ridge_tries_the_same_automatic_values(both):
    assert_alike(*both("y ~ x + firm", penalty={"kind": "ridge", "folds": 2}, include=["path"]), rel=1e-5)


def test_partitions_give_the_same_fit(both):
    found, _ = both("y ~ x + firm", Partitions(DATA, 3), cluster="region")
    assert_alike(found, both("y ~ x + firm", cluster="region")[1])


def test_a_saved_model_grows_in_line_with_its_levels():
    def size(levels):
        data = {"g": np.arange(20 * levels) % levels, "y": np.random.default_rng(0).normal(size=20 * levels)}
        return len(
            json.dumps(solver.fit(data | {"x": data["y"][::-1]}, "y ~ x + C(g)", std_errors="hc1").model.to_dict())
        )

    assert size(8_000) < 9 * size(1_000) < 3e6


def test_a_damaged_document_is_refused(both):
    document = both("y ~ x + firm", cluster="year")[0].model.to_dict()
    document["state"]["levels"]["codes"][0][0] = 99
    with pytest.raises(InvalidRequest, match="among the levels"):
        solver.load_model(document)


@pytest.mark.parametrize("penalty", [{"lambda": 40}, {"lambda": [5, 50, 500], "standardize": False}])
def test_the_lasso_counts_its_products_from_codes(monkeypatch, penalty):
    options = {"penalty": {"kind": "lasso", **penalty}, "weights": "w"}
    found = solver.fit(DATA, "y ~ z + firm + g", **options)
    monkeypatch.setattr(layout, "MANY_LEVELS", 100)
    assert_alike(found, solver.fit(DATA, "y ~ z + firm + g", **options))


@pytest.mark.parametrize("terms", ["x + firm", "x + pool(firm, 2) + C(region)"])
def test_a_new_level_takes_the_average_with_its_interval(both, terms):
    rows = panel(2, n=300, firms=33)
    rows["region"][:9] = 99
    options = {"unknown_levels": "average", "interval": "prediction", "include": "contributions"}
    found, expected = (reloaded(fit.model).predict(rows, **options) for fit in both(f"y ~ {terms}", std_errors="hc1"))
    assert codes(found) == codes(expected) == ["new_levels"]
    assert_same(found.per_row(), expected.per_row())


@pytest.mark.parametrize(
    "loss", ["huber", {"kind": "quantile", "tau": 0.3137}, {"kind": "custom", "expression": "log(cosh(r))"}]
)
@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("x + firm + offset(z)", {"include": ["covariance", "diagnostics", "anova"], "validate": 3}),
        ("x + C(region) + firm", {"weights": "w", "margins": ["x"], "include": ["diagnostics"]}),
        ("0 + x + firm", {"frequency": "k", "weights": "w", "tests": ["`firm[f003]` = `firm[f004]`"]}),
        ("x + firm + g", {"cluster": "year", "weights": "w"}),
        ("x + firm + I(2 * x)", {"std_errors": "hc3"}),
        ("x + firm", {"std_errors": "bootstrap", "resamples": 3}),
    ],
)
def test_robust_losses_have_the_whole_reply_of_dummies(both, loss, terms, options):
    found, expected = both(f"y ~ {terms}", loss=loss, predict=NEW, interval="confidence", **options)
    assert_alike(found, expected)
    assert_same(reloaded(found.model).predict(NEW, "confidence").upper, expected.predict(NEW, "confidence").upper)


@pytest.mark.parametrize("loss", ["absolute", {"kind": "huber", "delta": 0.4}, {"kind": "huber", "delta": 1e-4}])
@pytest.mark.parametrize("response", ["y", "round(y)", "I(y + 1e9 * (x > 2))"])
def test_robust_losses_reach_the_least_cost_among_ties_and_outliers(both, response, loss):
    found, expected = both(f"{response} ~ z + firm + C(year)", loss=loss)
    assert_allclose(found.solver["objective"], expected.solver["objective"], rtol=1e-9)


@pytest.mark.parametrize(("response", "loss"), LOSSES[1:4])
@pytest.mark.parametrize(
    ("terms", "penalty"),
    [
        ("x + z + firm + g", {"kind": "lasso", "lambda": 20}),
        ("x + firm + C(year)", {"kind": "elastic_net", "lambda": 3, "standardize": False, "exclude": ["x"]}),
        ("x + firm", {"kind": "lasso", "lambda": [300, 100, 30, 10], "folds": 3}),
    ],
)
def test_the_lasso_under_a_likelihood_has_the_whole_reply_of_dummies(both, response, loss, terms, penalty):
    assert_alike(*both(f"{response} ~ {terms}", loss=loss, penalty=penalty, weights="w", predict=NEW), rel=2e-4)


def test_a_lasso_with_many_minima_says_so(both):
    response, loss = LOSSES[1]
    fits = both(f"{response} ~ x + I(2 * x) + firm", loss=loss, penalty={"kind": "lasso", "lambda": 5})
    assert "redundant_terms" in codes(fits[0])
    assert_allclose(*(fit.to_dict()["penalty"]["effective_df"] for fit in fits))


@pytest.mark.parametrize("expression", ["log(cosh(5 * r))", "sqrt(1e-6 + r^2)"])
def test_a_sharp_custom_loss_is_minimised_beside_rare_levels_and_outliers(expression):
    random = np.random.default_rng(1)
    data = {"store": np.minimum(random.zipf(1.3, 4_500), 250), "y": random.standard_cauchy(4_500)}
    fit = solver.fit(data, "y ~ C(store)", loss={"kind": "custom", "expression": expression})
    r = data["y"] - np.asarray(fit.predict(data).to_dict()["predictions"])
    slopes = np.tanh(5 * r) if "cosh" in expression else r / np.sqrt(1e-6 + r**2)
    assert_allclose(np.bincount(data["store"], slopes), 0, atol=1e-4)


@pytest.mark.parametrize(("tau", "levels"), [(0.5, 800), (0.9, 160)])
def test_a_quantile_slope_has_about_its_asymptotic_error_beside_many_levels(tau, levels):
    random = np.random.default_rng(0)
    store, (x, noise) = random.integers(levels, size=5_000), random.normal(size=(2, 5_000))
    data = {"store": store, "x": x, "y": x + np.sin(store) + noise}
    found = solver.fit(data, "y ~ x + C(store)", loss={"kind": "quantile", "tau": tau})
    expected = np.sqrt(tau * (1 - tau) / (5_000 - levels)) / stats.norm.pdf(stats.norm.ppf(tau))
    assert_allclose(found.coefficients[1].std_error, expected, rtol=0.3)
