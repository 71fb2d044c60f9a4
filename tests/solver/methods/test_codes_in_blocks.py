"""The general methods on a category's codes give what they give on its dummies, which they never build."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from regressd import solver
from regressd.solver.base.errors import NotConverged, Separation, Unbounded
from regressd.solver.data.frames import as_source
from regressd.solver.data.rows import STREAMED_PASSES
from regressd.solver.estimators.choose import estimator_for
from regressd.solver.linalg.indicators import Indicators
from regressd.solver.optimize.newton import separation
from regressd.solver.optimize.newton.chords import Chords
from tests.solver.partitions import Partitions
from tests.solver.sparse.panels import assert_same

ROWS, LEVELS = 6_000, 140
BOUND = {"bounds": {"x": [0, 0.2]}}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    store, (x, noise), effects = np.arange(ROWS) % LEVELS, random.normal(size=(2, ROWS)), random.normal(size=LEVELS)
    eta, start = (x + effects[store]) / 3, random.integers(5, size=ROWS)
    latent = eta + random.logistic(size=ROWS)
    return {
        "store": np.char.zfill(store.astype(str), 3).astype(object) + "s",
        "dummies": np.eye(LEVELS)[store, 1:],
        "chain": np.char.add("c", np.char.zfill((store // 4).astype(str), 2)),
        "chains": np.eye(LEVELS // 4)[store // 4, 1:],
        "x": x,
        "size": effects[store],
        "year": random.uniform(2000, 2020, ROWS),
        "w": random.uniform(1, 3, ROWS),
        "times": random.integers(1, 3, ROWS),
        "y": eta + noise,
        "cost": random.gamma(20, (4 + eta) / 20),
        "event": 1.0 * (latent > 0),
        "dies": 1.0 * (random.random(ROWS) < 0.7),
        "grade": np.digitize(latent, [-0.7, 0.7]),
        "start": start,
        "stop": start + np.ceil(20 * random.exponential(np.exp(-eta))) / 4,
        "site": random.integers(3, size=ROWS),
        "t": random.permutation(ROWS),
        "town": random.integers(20, size=ROWS),
        "family": random.integers(2_000, size=ROWS),
    }


def table(reply, *names):
    return np.array([[row[name] for name in names] for row in reply.to_dict()["coefficients"]], float)


CASES = {
    "bounds": ("event ~ x + {}", {"loss": "logistic", "weights": "times", **BOUND}),
    "redundant level": ("event ~ x + size + {}", {"loss": "logistic", "weights": "times", **BOUND}),
    "redundant column": ("event ~ x + {} + size", {"loss": "logistic", **BOUND}),
    "powers": ("event ~ x + poly(year, 3) + {}", {"loss": "logistic", **BOUND}),
    "high powers": ("event ~ x + {} + poly(year, 4)", {"loss": "logistic", **BOUND}),
    "link": ("cost ~ x + {}", {"loss": {"kind": "gamma", "link": "identity"}}),
    "multinomial": ("grade ~ x + {}", {"loss": "multinomial"}),
    "ordinal": ("grade ~ x + poly(year, 3) + {}", {"loss": "ordinal", "weights": "times"}),
    "firth": ("event ~ x + {}", {"loss": "logistic", "penalty": "firth", "interval_method": "wald"}),
    "cox": ("Surv(stop, dies) ~ x + poly(year, 3) + {}", {"frequency": "times"}),
    "late entry": ("Surv(start, stop, dies) ~ x + {} + strata(site)", {"weights": "times"}),
}


@pytest.fixture
def both(data, monkeypatch):
    """Fits on codes and on dummies. The first may expand only a few of its rows at once."""

    def fit(formula, **options):
        expected, sizes, expand = solver.fit(data, formula.format("dummies"), **options), [0], Indicators.dense
        monkeypatch.setattr(Indicators, "dense", lambda own, x: sizes.append(len(x) * own.width) or expand(own, x))
        found = solver.fit(data, formula.format("store"), **options)
        assert max(sizes) < ROWS * LEVELS / 4
        assert_allclose(*(table(each, "estimate", "std_error") for each in (found, expected)), rtol=1e-5, atol=1e-7)
        return found, expected

    return fit


@pytest.mark.parametrize("case", CASES)
def test_codes_give_the_fit_of_dummies_without_building_them(both, case):
    formula, options = CASES[case]
    both(formula, **options)


@pytest.mark.parametrize("case", ["redundant column", "multinomial", "ordinal", "cox", "late entry"])
@pytest.mark.parametrize(
    "errors",
    [
        {"std_errors": "hc1"},
        {"cluster": "town"},
        {"cluster": "family", "std_errors": "hc1"},
        {"cluster": ["town", "family"]},
        {"std_errors": "hac", "time": "t", "panel": "site", "frequency": None},
    ],
    ids=str,
)
def test_codes_give_the_robust_errors_and_the_intervals_of_dummies(both, case, errors):
    formula, options = CASES[case]
    fits = both(formula.replace("poly(year, 3)", "year"), predict=True, interval="confidence", **options | errors)
    assert_allclose(*([each.prediction.lower, each.prediction.upper] for each in fits), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(("loss", "kind"), [("multinomial", "hc3"), ({"kind": "ordinal", "link": "probit"}, "hc2")])
def test_codes_give_the_leverages_of_several_classes(both, loss, kind):
    both("grade ~ x + {}", loss=loss, std_errors=kind, weights="w", frequency="times")


@pytest.mark.parametrize("loss", ["squared", "huber", {"kind": "custom", "expression": "r^4"}], ids=str)
def test_codes_give_the_leverages_and_the_diagnostics_of_dummies(both, loss):
    fits = both("y ~ x + {}", loss=loss, weights="w", frequency="times", std_errors="hc3", include="diagnostics")
    found, expected = (each.sections["diagnostics"] for each in fits)
    for report in (found, expected):
        report["vif"] = [row["value"] for row in report["vif"]]
        for row in (*report["largest_errors"], *report["most_influential"], *report["highest_leverage"]):
            row["flips"] = row["flips"] and len(row["flips"])
    assert_same(found, expected, 1e-5)


@pytest.mark.parametrize("terms", ["C(g)", "0 + C(g)", "0 + C(g):x"])
def test_a_cost_with_many_minima_reaches_the_lowest_in_every_level(terms):
    """The levels' costs are separate, so a grid finds each one's least."""
    random, g = np.random.default_rng(0), np.arange(9 * LEVELS) % LEVELS
    x = random.uniform(1, 1.2, len(g)) if "x" in terms else np.ones(len(g))
    centres = np.repeat([0, 0, 0, 0, 6, 6, 9, 12, 15], LEVELS)  # The median lies in a lesser minimum.
    y = x * (centres + np.sin(g)) + random.normal(size=len(g)) / 10
    found = solver.fit({"y": y, "x": x, "g": g}, f"y ~ {terms}", loss={"kind": "custom", "expression": "1 - exp(-r^2)"})
    costs = 1 - np.exp(-np.square(y - x * np.linspace(-2, 17, 4_000)[:, None]))
    least = costs.reshape(-1, 9, LEVELS).sum(axis=1).min(axis=0).sum() / len(g)
    assert least - 1e-5 < found.solver["objective"] <= least


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + store + offset(w)", {"weights": "w"}),
        ("event ~ 0 + store + x", {"loss": "logistic", "frequency": "times", "std_errors": "hc1"}),
    ],
)
def test_the_means_of_many_levels_are_the_average_predictions_and_have_no_pairs(data, formula, options):
    found = solver.fit(data, formula, means="store", margins="store", include="covariance", **options)
    means, counts = found.sections["means"], data["times"] if "frequency" in options else np.ones(ROWS)
    assert len(means) == LEVELS and "pairs" not in found.sections
    assert "too_many_pairs" in [notice.code for notice in found.warnings]
    names = [row.term for row in found.coefficients]
    for k in (0, 7, LEVELS - 1):
        level = f"{k:03}s"
        chances = found.predict(data | {"store": np.full(ROWS, level)}).predictions
        slopes = counts * (chances * (1 - chances) if "loss" in options else 1.0) / counts.sum()
        parts = {"(Intercept)": slopes.sum(), f"store[{level}]": slopes.sum(), "x": slopes @ data["x"]}
        gradient = np.array([parts.get(name, 0.0) for name in names])
        assert means[k]["term"] == f"store[{level}]"
        assert_allclose(means[k]["estimate"], np.average(chances, weights=counts), rtol=1e-10)
        assert_allclose(
            means[k]["std_error"] ** 2, gradient @ found.sections["covariance"]["values"] @ gradient, rtol=1e-8
        )
    assert_allclose(found.sections["margins"][6]["estimate"], means[7]["estimate"] - means[0]["estimate"])


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("event", {"loss": "probit", "frequency": "times"}),
        ("cost", {"loss": "gamma", "weights": "w"}),
        ("event", {"loss": "logistic", "penalty": "firth"}),
        ("grade", {"loss": "ordinal", "weights": "times"}),
        ("Surv(stop, dies)", {}),
    ],
)
def test_profiles_near_their_parabolas_need_no_refits_and_match_them(data, response, options, monkeypatch):
    def fit():
        reply = solver.fit(data, f"{response} ~ year + C(site)", interval_method="profile", **options)
        return table(reply, "lower", "upper", "p_value")

    with monkeypatch.context() as patch:
        patch.setattr(Chords, "__call__", None)
        found = fit()
    monkeypatch.setattr(Chords, "_reached", lambda *_: None)
    assert_allclose(found, fit(), rtol=1e-6)


def test_a_cost_that_falls_for_ever_only_far_away_is_refused_beside_many_levels(data):
    with pytest.raises(Unbounded):
        solver.fit(data, "y ~ x + store", loss={"kind": "custom", "expression": "r^2 - r^4/1e6"})


def test_a_lone_term_beside_levels_that_are_also_strata_keeps_its_clustered_error(data):
    formulas = (f"Surv(stop, dies) ~ {terms} + strata(store)" for terms in ("x + store", "x"))
    assert_allclose(*(solver.fit(data, each, cluster="town").coefficients[0].std_error for each in formulas))


def test_a_baseline_with_tiny_residuals_keeps_the_digits_of_its_robust_error(data):
    is_first = data["store"] == "000s"
    y = np.where(is_first, 1e-7, 1.0) * data["y"]
    found = solver.fit({"y": y, "store": data["store"]}, "y ~ store", std_errors="hc0")
    assert_allclose(found.coefficients[0].std_error, y[is_first].std() / is_first.sum() ** 0.5, rtol=1e-6)


@pytest.mark.parametrize("case", ["redundant level", "high powers", "ordinal", "late entry"])
def test_partitions_give_the_same_fit_on_codes(data, case):
    formula, options = CASES[case]
    fits = (solver.fit(each, formula.format("store"), **options) for each in (Partitions(data, 3), data))
    assert_allclose(*(table(each, "estimate", "std_error") for each in fits), rtol=1e-5, atol=1e-7)


def test_nested_categories_lose_the_same_levels_as_dummies(data):
    options = {"loss": "logistic", "weights": "w", **BOUND}
    found = solver.fit(data, "event ~ x + chain + store", **options)
    expected = solver.fit(data, "event ~ x + chains + dummies", **options)
    assert_allclose(table(found, "estimate"), table(expected, "estimate"), atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("event ~ x + g", {"loss": "logistic", **BOUND}),
        ("Surv(t, event) ~ x + g", {}),
        ("event ~ x + g", {"loss": "ordinal"}),
    ],
)
def test_one_level_without_events_is_named_among_hundreds(formula, options):
    g, (x, t) = np.arange(3_000) % 300, np.random.default_rng(1).random((2, 3_000))
    event = 1.0 * (np.arange(3_000) // 300 % 2) * (g != 7)
    with pytest.raises(Separation) as caught:
        solver.fit({"g": np.char.add("g", g.astype(str)), "x": x, "t": t, "event": event}, formula, **options)
    assert caught.value.facts["terms"] == ["g[g7]"]


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_a_search_for_separation_that_runs_out_of_rounds_gives_no_fit(loss, monkeypatch):
    monkeypatch.setattr(separation, "MOST_ROUNDS", 1)
    data = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "z": [0, 0, 0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 0, 1, 1]}
    with pytest.raises(NotConverged, match="could not tell whether the terms separate"):
        solver.fit(data, "y ~ x + z", loss=loss)


def test_a_search_for_separation_that_fails_at_tight_tolerances_tries_the_usual_ones(monkeypatch):
    def fussy(*arguments, options=None, **others):
        return optimize.OptimizeResult(x=None) if options else linprog(*arguments, **others)

    linprog = optimize.linprog
    monkeypatch.setattr(optimize, "linprog", fussy)
    data = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "z": [0, 0, 0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 0, 1, 1]}
    with pytest.raises(Separation, match="'z'"):
        solver.fit(data, "y ~ x + z", loss="logistic")


def test_rows_are_held_only_once_they_have_been_read_often(data):
    tall = {name: np.tile(data[name], 10) for name in ("x", "y")}
    rows = estimator_for(solver.FitSpec.of(formula="y ~ x")).pose(as_source(tall)).rows
    for _ in range(STREAMED_PASSES):
        assert rows.reduce(len) == 10 * ROWS and rows.held is None
    assert rows.reduce(len) == 10 * ROWS and rows.held is not None
