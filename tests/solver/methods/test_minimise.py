import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special

from regressd import solver
from regressd.solver.base.errors import NotConverged, Separation
from regressd.solver.optimize.kinks import interior_point
from regressd.solver.optimize.newton import newton

SLOPES = {
    "squared": lambda y, eta: 2 * (eta - y),
    "absolute": lambda y, eta: np.sign(eta - y),
    "quantile": lambda y, eta: (eta > y) - 0.3,
    "huber": lambda y, eta: np.clip(eta - y, -0.8, 0.8),
    "logistic": lambda y, eta: special.expit(eta) - y,
    "poisson": lambda y, eta: np.exp(eta) - y,
    "gamma": lambda y, eta: 1 - y * np.exp(-eta),
    "custom": lambda y, eta: np.tanh(eta - y) + np.sign(eta - y) / 2,
}
OPTIONS = {"quantile": {"tau": 0.3}, "huber": {"delta": 0.8}, "custom": {"expression": "log(cosh(r)) + abs(r)/2"}}


def table(kind, n=60):
    random = np.random.default_rng(1)
    x, offset = random.normal(size=(n, 3)), random.uniform(0, 1, n)
    eta = x @ [0.8, -0.5, 0.0] + offset
    draws = {"logistic": random.logistic(size=n) < eta, "poisson": random.poisson(np.exp(eta))}
    y = draws.get(kind, random.gamma(3, np.exp(eta) / 3)).astype(float)
    return {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "o": offset, "w": random.uniform(0.2, 3, n), "y": y}


def estimates(result):
    return np.array(list(result.estimates.values()))


def imbalance(kind, x, y, w, eta, b, l1, l2, lower, upper):
    """The length of the smallest subgradient, found by bounded least squares."""
    left, right = (w * SLOPES[kind](y, eta + side * 1e-10) for side in (-1, 1))
    low = np.r_[left, np.where(b == lower, -np.inf, np.where(b > 0, l1, -l1))]
    high = np.r_[right, np.where(b == upper, np.inf, np.where(b < 0, -l1, l1))]
    columns, free = np.c_[x.T, np.eye(len(b))], high - low > 1e-6
    known = columns[:, ~free] @ (low[~free] + high[~free]) / 2 + 2 * l2 * b
    if not free.any():
        return np.linalg.norm(known)
    return np.linalg.norm(optimize.lsq_linear(columns[:, free], -known, (low[free], high[free]), "bvls", 1e-14).fun)


@pytest.mark.parametrize("penalty", [None, "ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("kind", SLOPES)
def test_every_combination_meets_its_optimality_conditions(kind, penalty):
    data = table(kind)
    x, share = np.column_stack([np.ones(60), *map(data.get, "abc")]), {"lasso": 1, "elastic_net": 0.5}.get(penalty, 0)
    for weighted, offset, bounded, chosen in itertools.product([0, 1], [0, 1], [0, 1], [0, 1] if penalty else [0]):
        strength = {"lambda": [6.0, 1.0], "folds": 2} if chosen else {"lambda": 3.0}
        result = solver.fit(
            data,
            "y ~ a + b + c" + " + offset(o)" * offset,
            loss={"kind": kind, **OPTIONS.get(kind, {})},
            weights="w" if weighted else None,
            bounds={"a": [None, 0.2], "c": [0, 1]} if bounded else None,
            penalty=penalty and {"kind": penalty, "standardize": False, **strength},
        )
        b, w = estimates(result), data["w"] / data["w"].mean() if weighted else 1.0
        strengths = np.r_[0, 1, 1, 1] * (result.sections["penalty"]["lambda"] if penalty else 0)
        lower, upper = np.full((2, 4), [[-np.inf], [np.inf]])
        if bounded:
            upper[1], lower[3], upper[3] = 0.2, 0, 1
        assert (lower <= b).all() and (b <= upper).all()
        eta, penalties = x @ b + offset * data["o"], (share * strengths, (1 - share) * strengths)
        assert imbalance(kind, x, data["y"], w, eta, b, *penalties, lower, upper) < 1e-7


@pytest.mark.parametrize("kind", SLOPES)
def test_the_units_and_origin_of_a_column_change_only_its_coefficient(kind):
    data, loss = table(kind), {"kind": kind, **OPTIONS.get(kind, {})}
    data["c"] = np.round(1000 * data["c"])
    plain = solver.fit(data, "y ~ a + b + c", loss=loss, method="minimize")
    moved = data | {"a": data["a"] * 1e9, "b": data["b"] * 1e-9, "c": data["c"] + 1.7e12}
    other = solver.fit(moved, "y ~ a + b + c", loss=loss, method="minimize")
    assert_allclose(estimates(other)[1:] * [1e9, 1e-9, 1], estimates(plain)[1:], rtol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1.7e12)])
@pytest.mark.parametrize("loss", ["absolute", "huber", "max(abs(r))", "abs(r)^1.5"])
def test_the_units_and_origin_of_y_carry_over(loss, scale, shift):
    data, loss = table("squared"), loss if loss.isalpha() else {"kind": "custom", "expression": loss}
    data["y"] = np.round(100 * data["y"])
    plain = solver.fit(data, "y ~ a + b", loss=loss)
    other = solver.fit(data | {"y": data["y"] * scale + shift}, "y ~ a + b", loss=loss)
    assert_allclose(estimates(other), estimates(plain) * scale + [shift, 0, 0], rtol=1e-9)


@pytest.mark.parametrize("kind", SLOPES)
def test_raw_powers_and_a_copy_fit_as_an_orthogonal_basis_does(kind):
    data, loss = table(kind), {"kind": kind, **OPTIONS.get(kind, {})}
    data["year"] = data["copy"] = 1960 + np.arange(60.0)
    raw = solver.fit(data, "y ~ poly(year, 4) + copy", loss=loss, predict=True)
    tame = solver.fit(data, "y ~ legendre(year, 4)", loss=loss, predict=True)
    assert raw.solver["objective"] == pytest.approx(tame.solver["objective"], rel=1e-10)
    assert np.isnan(raw.estimates["copy"])
    if kind not in ("absolute", "quantile"):  # Theirs need not be unique.
        assert_allclose(raw.predictions, tame.predictions, rtol=1e-7)


def test_a_copy_takes_over_where_a_bound_stops_the_original():
    data = table("squared")
    result = solver.fit(data | {"copy": data["a"]}, "y ~ a + copy", bounds={"a": [None, 0]})
    assert result.solver["objective"] == pytest.approx(solver.fit(data, "y ~ a").solver["objective"])


def test_a_constant_column_rests_where_its_penalty_is_least():
    data = {"x": [1, 2, 3, 4, 5], "flat": [0] * 5, "other": [0] * 5, "y": np.array([1, 3, 2, 5, 4]) * 1e-18}
    penalty, bounds = {"kind": "lasso", "lambda": 0.1, "standardize": False}, {"flat": [0.5, 1], "other": [None, 1e-18]}
    result = solver.fit(data, loss="absolute", penalty=penalty, bounds=bounds)
    assert (result.estimates["flat"], result.estimates["other"]) == (0.5, 0)
    assert result.estimates["x"] == pytest.approx(0.75e-18, rel=1e-12, abs=0)


@pytest.mark.parametrize("seed", range(16))
def test_quantiles_of_tied_rows_match_linear_programming(seed, monkeypatch):
    monkeypatch.setattr(interior_point, "NARROWEST_BAND", 10)
    random, n, tau = np.random.default_rng(seed), [8, 50, 600, 600][seed % 4], [0.5, 0.25, 0.99][seed % 3]
    x = random.integers(0, 3, (n, 3)) / 10
    y = x @ [10, -20, 0] + (random.integers(-1, 2, n) if seed % 4 < 3 else random.normal(size=n))
    equations = sparse.hstack([np.c_[np.ones(n), x], sparse.eye(n), -sparse.eye(n)])
    prices, bounds = np.repeat([0, tau, 1 - tau], [4, n, n]), [(None, None)] * 4 + [(0, None)] * (2 * n)
    expected = optimize.linprog(prices / n, A_eq=equations, b_eq=y, bounds=bounds).fun
    result = solver.fit({"X": x, "y": y}, loss={"kind": "quantile", "tau": tau}, predict=True)
    assert result.solver["objective"] == pytest.approx(expected, rel=1e-11)
    assert (np.abs(y - result.predictions) < 1e-12).sum() >= result.solver["rank"]


def test_the_median_line_is_exactly_the_best_through_two_rows():
    points = [(Fraction(x), Fraction(x * x % 17)) for x in range(15)]
    lines = [(v - (z - v) / (w - u) * u, (z - v) / (w - u)) for (u, v), (w, z) in itertools.combinations(points, 2)]
    best = min(sum(abs(y - a - b * x) for x, y in points) for a, b in lines)
    x, y = np.array(points, dtype=float).T
    assert solver.fit({"x": x, "y": y}, loss="absolute").metrics["mae"] == pytest.approx(best / 15, rel=1e-14)


@pytest.mark.parametrize(
    ("kind", "change", "terms"),
    [
        ("logistic", lambda d: d["b"] > 0, ["b"]),
        ("logistic", lambda d: d["a"] + d["b"] > 0, ["a", "b"]),
        ("logistic", lambda d: np.maximum(d["y"], np.arange(60) < 2), ["g[rare]"]),
        ("poisson", lambda d: d["y"] * (np.arange(60) >= 2), ["g[rare]"]),
    ],
)
def test_separation_names_its_terms_and_a_penalty_cures_it(kind, change, terms):
    data = table(kind)
    data |= {"y": change(data).astype(float), "g": ["rare"] * 2 + ["common"] * 58}
    formula = "y ~ a + b + c" + " + g" * ("g[rare]" in terms)
    with pytest.raises(Separation, match="penalty") as caught:
        solver.fit(data, formula, loss=kind)
    assert caught.value.facts["terms"] == terms
    assert np.isfinite(estimates(solver.fit(data, formula, loss=kind, penalty={"kind": "ridge", "lambda": 1}))).all()


def test_a_far_row_on_its_own_side_is_no_separation():
    data = table("logistic")
    far = {"a": np.r_[data["a"], 1e9], "y": np.r_[data["y"], 1]}
    fits = [solver.fit(rows, "y ~ a", loss="logistic") for rows in (far, data)]
    assert_allclose(estimates(fits[0]), estimates(fits[1]), rtol=1e-6)


def test_a_descent_that_stops_short_is_an_error_with_its_last_iterate(monkeypatch):
    monkeypatch.setattr(newton, "line_search", lambda *_: None)
    with pytest.raises(NotConverged) as caught:
        solver.fit(table("poisson"), "y ~ a", loss="poisson")
    assert list(caught.value.facts["last_iterate"]) == ["(Intercept)", "a"]


def test_a_step_that_damping_shortened_is_no_sign_of_arrival(monkeypatch):
    random, n, propose, turns = np.random.default_rng(0), 40_000, newton.propose, itertools.count()
    x, y = random.normal(size=(n, 4)), random.standard_t(3, n)

    def damped_once(objective, local, point, unit, damping):
        return propose(objective, local, point, unit, 100 * n if objective.rows.count == n and next(turns) == 1 else 0)

    monkeypatch.setattr(newton, "propose", damped_once)
    found = solver.fit({"X": x, "y": y}, loss={"kind": "custom", "expression": "log(cosh(r))"}, predict=True)
    assert np.abs(np.tanh(y - found.predictions) @ x).max() < 1e-8 * n


def test_bands_that_keep_being_crossed_come_to_an_end(monkeypatch):
    random, n, loss = np.random.default_rng(1), 20_000, {"kind": "quantile", "tau": 0.9}
    x = np.exp(2 * random.normal(size=n))
    data = {"x": x, "y": x + random.standard_t(2, n) * x}
    costs = []
    for narrowest in (10, n):  # With n there are no bands.
        monkeypatch.setattr(interior_point, "NARROWEST_BAND", narrowest)
        costs.append(solver.fit(data, "y ~ 0 + x + x^2", loss=loss).solver["objective"])
    assert costs[0] == pytest.approx(costs[1], rel=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_under_an_idle_bound_is_walds_interval(seed):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, 6_000))
    data, options = {"x": x, "z": z, "g": np.arange(6_000) % 8, "y": x + noise}, {"bounds": {"x": [0, 9]}}
    fits = (solver.fit(data, "y ~ x + z + C(g)", interval_method=how, **options) for how in ("profile", "wald"))
    ends = ([[row["lower"], row["upper"]] for row in fit.to_dict()["coefficients"]] for fit in fits)
    np.testing.assert_allclose(*ends, atol=1e-6)
