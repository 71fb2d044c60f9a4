"""Ridge on large categories: its path from sums, and its estimated degrees of freedom, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.optimize.sparse import degrees
from regressd.solver.optimize.sparse.sums import Sums
from regressd.solver.optimize.sparse.within import Within
from tests.solver.sparse.panels import codes


def crossed(kind="random", n=12_000, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = (random.integers(levels, size=n) for levels in (300, 200, 40))
    if kind == "chain":
        b = (2 * a // 3 + random.integers(2, size=n)) % 200
    elif kind == "islands":
        b = b // 2 * 2 + a % 2
    elif kind == "skewed":
        a = np.minimum(random.zipf(1.3, n), 300)
    x, noise = random.normal(size=(2, n))
    return {"a": a, "b": b, "c": c, "x": x, "y": x + np.sin(a) + np.cos(b) + noise, "fold": np.arange(n) % 3}


def dummies(data, names):
    levels = [data[name][:, None] == np.unique(data[name])[1:] for name in names]
    return np.column_stack([np.ones(len(data["x"])), data["x"], *levels])


def penalty_on(x, lam):
    return np.diag(np.append(0.0, np.full(x.shape[1] - 1, lam)))


def fit_and_trace(data, lam):
    fit = solver.fit(data, "y ~ x + C(a) + C(b) + C(c)", penalty={"kind": "ridge", "lambda": lam, "standardize": False})
    products = (x := dummies(data, "abc")).T @ x
    return fit, np.trace(np.linalg.solve(products + penalty_on(x, lam), products))


@pytest.mark.parametrize("kind", ["random", "chain", "islands", "skewed"])
@pytest.mark.parametrize("lam", [1e-3, 5, 500])
def test_the_effective_degrees_have_four_digits_however_the_levels_are_connected(monkeypatch, kind, lam):
    monkeypatch.setattr(degrees, "QUICK_INVERSE", 0)
    fit, trace = fit_and_trace(crossed(kind), lam)
    assert_allclose(fit.sections["penalty"]["effective_df"], trace, rtol=5e-5)
    assert "approximate_df" not in codes(fit)


def test_well_connected_levels_need_no_inverse(monkeypatch):
    monkeypatch.setattr(degrees, "QUICK_INVERSE", 0)
    monkeypatch.delattr(Within, "variances")
    fit, trace = fit_and_trace(crossed(), 0.5)
    assert_allclose(fit.sections["penalty"]["effective_df"], trace, rtol=5e-5)


def test_a_rough_estimate_says_how_rough_it_is(monkeypatch):
    monkeypatch.setattr(degrees, "LARGEST_INVERSE", 0)
    fit, trace = fit_and_trace(crossed("chain"), 1)
    (warning,) = (notice for notice in fit.warnings if notice.code == "approximate_df")
    margin = float(warning.detail.split("within ")[1].split(". ")[0])
    assert abs(fit.sections["penalty"]["effective_df"] - trace) < margin < 0.02 * trace


@pytest.mark.parametrize(("kind", "names"), [("random", "a"), ("skewed", "ac"), ("chain", "ab")])
@pytest.mark.parametrize("noise", [1.0, 0.0])
def test_a_path_from_sums_is_each_folds_own_solution(monkeypatch, kind, names, noise):
    data, lambdas, found = crossed(kind, n=6_000), np.geomspace(1e4, 1e-2, 12), []
    data["y"] = y = 1e4 + data["x"] + noise * data["y"]
    path_of = Sums.ridge_path
    monkeypatch.setattr(Sums, "ridge_path", lambda *given: found.append(path_of(*given)) or found[-1])
    penalty = {"kind": "ridge", "lambda": lambdas.tolist(), "standardize": False, "folds": "fold"}
    fit = solver.fit(data, "y ~ x + " + " + ".join(f"C({name})" for name in names), penalty=penalty, include=["path"])
    assert [path is not None for path in found] == [True] * 4
    x, y = dummies(data, names), y - 1e4

    def path(rows):
        products, side = x[rows].T @ x[rows], y[rows] @ x[rows]
        return np.array([np.linalg.solve(products + penalty_on(x, lam * rows.mean()), side) for lam in lambdas])

    errors = [np.square(path(data["fold"] != k) @ x[k::3].T - y[k::3]).mean(axis=1) for k in range(3)]
    assert_allclose(fit.sections["penalty"]["path"]["cv_error"], np.mean(errors, axis=0), rtol=1e-5, atol=1e-13)
    assert_allclose(fit.sections["path"]["coefficients"][:, 1:], path(data["fold"] >= 0)[:, 1:], atol=1e-5)


def test_excluded_terms_that_repeat_each_other_leave_the_path_as_it_is():
    def errors(terms, exclude):
        penalty = {"kind": "ridge", "lambda": [100, 1], "exclude": exclude}
        return solver.fit(crossed(), f"y ~ {terms} + C(a)", penalty=penalty).sections["penalty"]["path"]["cv_error"]

    assert_allclose(errors("x + I(2 * x)", ["x", "I(2 * x)"]), errors("x", ["x"]))


@pytest.mark.parametrize("lambdas", [np.geomspace(300, 10, 14), [300, 299.9999999, 299.9999998, 200, 1]])
def test_each_point_of_a_likelihoods_path_is_the_fit_at_its_lambda(lambdas):
    def fit(lam, **options):
        penalty = {"kind": "ridge", "lambda": lam}
        return solver.fit(crossed(n=5_000), "I(y > 0) ~ x + C(a)", loss="logistic", penalty=penalty, **options)

    path = fit(list(lambdas), include=["path"]).sections["path"]["coefficients"]
    for k in (3, 4, -1):
        assert_allclose(path[k], list(fit(float(lambdas[k])).estimates.values()), atol=2e-5)
