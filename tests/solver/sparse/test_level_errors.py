"""The covariances of large categories on codes, against the general path with a column for each level."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.base.errors import InvalidRequest
from regressd.solver.design import layout
from regressd.solver.estimators import estimator
from regressd.solver.linalg import bartlett
from regressd.solver.model import level_storage
from tests.solver.sparse.panels import assert_same, panel, reloaded
from tests.solver.sparse.test_categories import DATA, NEW, assert_alike
from tests.solver.sparse.test_categories import both as both

CLUSTERED = DATA | {"store": DATA["t"] % 200}


@pytest.mark.parametrize("kind", ["hc2", "hc3"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + firm", {"cluster": "year", "weights": "w", "include": ["covariance"]}),
        ("y ~ x + firm + C(region) + I(2 * x)", {"cluster": "store", "frequency": "k", "include": ["covariance"]}),
        ("y ~ 0 + firm", {"cluster": "g"}),
        ("event ~ x + firm + C(region)", {"cluster": "year", "loss": "probit", "weights": "w"}),
        ("y ~ x + firm", {"cluster": "store", "loss": "huber"}),
    ],
)
def test_clusters_leverages_are_those_of_dummies(both, formula, options, kind):
    found, expected = both(formula, CLUSTERED, std_errors=kind, predict=NEW, interval="confidence", **options)
    assert_alike(found, expected)
    assert_same(reloaded(found.model).predict(NEW, "confidence").upper, expected.predict(NEW, "confidence").upper)


@pytest.mark.parametrize("kind", ["hc2", "hc3"])
def test_clusters_that_all_but_determine_their_levels_are_served(both, kind):
    firms = np.unique(DATA["firm"], return_index=True)[1]
    town = np.where(np.isin(np.arange(len(DATA["y"])), firms), "far", DATA["firm"])
    assert_alike(*both("y ~ x + firm", DATA | {"town": town}, cluster="town", std_errors=kind))


@pytest.mark.parametrize("terms", ["x + firm", "x + firm + C(region)"])
def test_a_cluster_that_holds_a_whole_level_is_named(both, terms):
    data = DATA | {"store": np.where(DATA["firm"] == "f007", 3, DATA["t"] % 50)}
    with pytest.raises(InvalidRequest, match="the cluster '3' alone determines"):
        both(f"y ~ {terms}", data, cluster="store", std_errors="hc2")


@pytest.mark.parametrize("widest", [0, 100])
@pytest.mark.parametrize("options", [{"std_errors": "hac"}, {"std_errors": {"kind": "hac", "lags": 0}, "panel": "g"}])
def test_newey_west_is_that_of_dummies_from_dense_and_sparse_products(both, monkeypatch, widest, options):
    monkeypatch.setattr(bartlett, "WIDEST_DENSE", widest)
    assert_alike(*both("y ~ x + firm + C(region)", time="t", weights="w", include=["covariance"], **options))


def test_the_covariance_is_symmetric_and_has_the_squared_errors_on_its_diagonal(both):
    found, _ = both("y ~ z + firm + C(region)", CLUSTERED, cluster=["store", "year"], include=["covariance"])
    values = found.sections["covariance"]["values"]
    np.testing.assert_array_equal(values, values.T)
    assert_allclose(values.diagonal(), [row.std_error**2 for row in found.coefficients])


@pytest.mark.parametrize("options", [{}, {"weights": "w", "std_errors": "hc1"}, {"cluster": ["store", "g"]}])
@pytest.mark.parametrize("terms", ["firm + C(region)", "0 + firm + C(region) + C(mod(t, 9)) + C(mod(store, 11))"])
def test_packed_levels_give_the_same_intervals(both, monkeypatch, terms, options):
    monkeypatch.setattr(level_storage, "LONGEST_LIST", 1)
    rows = {name: values[:40] for name, values in CLUSTERED.items()}
    found, _ = both(f"y ~ {terms} + x", CLUSTERED, **options)
    assert "packed" in found.model.to_dict()["state"]["levels"]["codes"]
    assert_same(reloaded(found.model).predict(rows, "confidence").upper, found.predict(rows, "confidence").upper, 1e-10)


def saved_levels(n, *levels):
    random = np.random.default_rng(0)
    data = {name: random.integers(count, size=n) for name, count in zip("abc", levels, strict=False)}
    return solver.fit(
        data | {"y": random.normal(size=n)}, "y ~ " + " + ".join(map("C({})".format, data))
    ).model.to_dict()


def test_a_saved_model_keeps_a_byte_or_two_for_each_pair_of_levels():
    assert len(json.dumps(saved_levels(30_000, 400, 300)["state"]["levels"])) < 2 * 30_000
    assert len(saved_levels(60_000, 55, 55, 55)["state"]["levels"]["weights"]) <= 3 * 55**2


@pytest.mark.parametrize(
    "damage",
    [{"packed": "AAAA"}, {"packed": "A"}, {"packed": 1}, {"shape": [2, 9]}, {"shape": [-2, -9]}, {"type": "object"}],
)
def test_damaged_packing_is_refused(damage):
    document = saved_levels(12_000, 150, 100)
    document["state"]["levels"]["codes"] |= damage
    with pytest.raises(InvalidRequest, match="not a whole model document"):
        solver.load_model(document)


def test_a_meat_that_was_saved_whole_still_opens(both):
    found, expected = both("y ~ x + firm + C(region)", std_errors="hc1")
    document, meat = found.model.to_dict(), found.model.uncertainty.levels.meat.kernel
    parts = {"starts": meat.indptr.tolist(), "columns": meat.indices.tolist(), "values": meat.data.tolist()}
    document["state"]["levels"]["meat"] = {"kernel": {"width": meat.shape[1], **parts}}
    assert_same(solver.load_model(document).predict(NEW, "confidence").upper, expected.predict(NEW, "confidence").upper)


@pytest.mark.parametrize("options", [{"std_errors": "hc1"}, {"cluster": "store"}, {"std_errors": "hac", "time": "t"}])
def test_levels_that_are_fitted_exactly_have_no_errors_and_no_joint_test(both, options):
    data = CLUSTERED | {"firm": np.append(["a", "b", "c"], DATA["firm"][3:])}
    found, expected = both("y ~ firm + firm:x + C(region)", data, **options)
    assert_alike(found, expected)
    assert np.isnan(found.metrics["f_statistic"])
    found, expected = both("y ~ firm", data, **options)
    assert_alike(found, expected)
    assert np.isnan([row.std_error for row in found.coefficients[:3]]).all()


def test_the_joint_test_keeps_the_lightest_levels(both):
    w = 10.0 ** (4 * np.sin(np.unique(DATA["firm"], return_inverse=True)[1]))
    assert_alike(*both("y ~ x + firm", DATA | {"w": w}, weights="w", std_errors="hc1"))


def test_a_sandwich_keeps_its_digits_where_only_light_rows_link_the_levels(monkeypatch):
    firm = np.unique(DATA["firm"], return_inverse=True)[1]
    is_link = DATA["t"] % 100 == 0
    data = DATA | {"region": np.where(is_link, DATA["region"], firm % 12), "w": np.where(is_link, 1e-7, 1.0)}

    def errors():
        fit = solver.fit(data, "y ~ x + firm + C(region)", weights="w", std_errors="hc1")
        return [row.std_error for row in fit.coefficients]

    monkeypatch.setattr(layout, "MANY_LEVELS", 10**9)
    expected = errors()
    monkeypatch.setattr(layout, "MANY_LEVELS", 8)
    monkeypatch.setattr(estimator, "LARGE_CATEGORIES", 10)
    assert_allclose(errors(), expected, rtol=1e-5)


def test_a_difference_of_cells_with_one_row_each_has_no_error(both):
    data = panel(n=4_500, firms=30)
    # The baseline's cell and four others keep one row each, and so have no residual.
    lone = (data["region"] == 0) & np.isin(data["firm"], ["f000", "f001", "f002", "f003", "f004"])
    lone[np.flatnonzero(lone)[np.unique(data["firm"][lone], return_index=True)[1]]] = False
    found, expected = both("y ~ firm*C(region)", data | {"keep": ~lone}, subset="keep", std_errors="hc0")
    assert_alike(found, expected)
    assert np.isnan([row.std_error for row in found.coefficients[:5]]).all()


def test_a_small_category_may_stand_for_the_intercept_in_the_test_of_equal_variances(both):
    found, expected = both("y ~ 0 + g + firm", include=["diagnostics"])
    assert_same(*(fit.to_dict()["diagnostics"]["breusch_pagan"] for fit in (found, expected)))
