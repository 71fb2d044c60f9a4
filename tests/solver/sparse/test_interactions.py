"""Interactions with large categories on codes, against the same models with a column for each cell."""

import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.base.errors import NotFinite, TooLarge
from regressd.solver.design import layout
from regressd.solver.estimators import categories, estimator
from tests.solver.export import engines
from tests.solver.partitions import Partitions
from tests.solver.sparse.panels import assert_same, codes, panel, reloaded
from tests.solver.sparse.test_categories import assert_alike

DATA, NEW = panel(n=4_500, firms=20), panel(1, n=40, firms=20)
TERMS = [
    "x*firm",
    "z:firm + x:C(region)",
    "firm + z:firm",
    "0 + firm:g + x",
    "firm*g",
    "poly(x, 2):firm + firm",
    "C(region)*C(year)",
    "x*firm*g",
    "g:x:firm + z*C(region)",
    'C(firm) + x:C(firm, "f007")',
]


@pytest.fixture
def both(monkeypatch):
    """Fits on codes, and with no column held as codes."""

    def fit(formula, data=DATA, **options):
        monkeypatch.setattr(layout, "MANY_LEVELS", 10**9)
        expected = solver.fit(data, formula, **options)
        monkeypatch.setattr(layout, "MANY_LEVELS", 8)
        found = solver.fit(data, formula, **options)
        assert (found.model.kind, expected.model.kind) == ("sparse", "")
        return found, expected

    monkeypatch.setattr(estimator, "LARGE_CATEGORIES", 10)
    return fit


@pytest.mark.parametrize("terms", [*TERMS[::2], *(pytest.param(each, marks=pytest.mark.slow) for each in TERMS[1::2])])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "include": ["covariance", "diagnostics", "anova"], "validate": 3},
        {"std_errors": "hc3", "frequency": "k", "margins": ["firm"]},
        {"cluster": "store"},
    ],
)
def test_least_squares_has_the_whole_reply_of_dummies_and_keeps_it_when_saved(both, terms, options):
    options = options | ({"margins": ["region"]} if "margins" in options and "firm" not in terms else {})
    data = DATA | {"store": DATA["t"] % 700}
    found, expected = both(f"y ~ {terms}", data, predict=NEW, interval="confidence", **options)
    assert_alike(found, expected)
    for rows in (NEW, {name: values[:1] for name, values in NEW.items()}):
        assert_same(reloaded(found.model).predict(rows, "confidence").upper, expected.predict(rows, "confidence").upper)


@pytest.mark.parametrize("terms", ["z*firm", "firm*g + x"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"loss": "poisson", "include": ["anova", "diagnostics"]}),
        ("event", {"loss": "probit", "cluster": "year"}),
        ("y", {"loss": "huber"}),
        ("y", {"loss": {"kind": "quantile", "tau": 0.3137}}),
        ("y", {"penalty": {"kind": "ridge", "lambda": [1, 300], "folds": 2}}),
        ("event", {"loss": "logistic", "penalty": {"kind": "ridge", "lambda": 30}}),
        ("count", {"loss": "poisson", "penalty": {"kind": "elastic_net", "lambda": 30}}),
    ],
)
def test_other_losses_and_penalties_have_the_whole_reply_of_dummies(both, terms, response, options):
    assert_alike(*both(f"{response} ~ {terms}", weights="w", predict=NEW, **options), rel=1e-4)


def test_the_lasso_counts_the_products_of_slopes_from_codes(monkeypatch):
    options = {"penalty": {"kind": "lasso", "lambda": [20, 200]}, "weights": "w"}
    expected = solver.fit(DATA, "y ~ x*firm + g", **options)
    monkeypatch.setattr(layout, "MANY_LEVELS", 8)
    assert_alike(solver.fit(DATA, "y ~ x*firm + g", **options), expected)


@pytest.mark.parametrize("seed", range(12))
def test_empty_and_aliased_cells_are_those_of_dummies(both, seed):
    """Most cells are empty, the baselines' among them, and some firms have one row or one value of x."""
    random = np.random.default_rng(seed)
    data = panel(seed, n=12_000, firms=40)
    firm = np.array([int(name[1:]) for name in data["firm"]])
    data["x"] = np.where(random.random(40)[firm] < 0.3, np.sqrt(firm + 1) + 9, np.round(data["x"]))
    kept = (random.random((40, 3)) < 0.7)[firm, np.unique(data["g"], return_inverse=True)[1]]
    kept &= (random.random((40, 12)) < 0.7)[firm, data["region"]]
    rows = {name: values[kept] for name, values in data.items()}
    terms = ["firm*g", "x*firm", "firm:g", "firm*C(region)", "x*firm*g", "poly(x, 3):firm + firm + z"][seed % 6]
    found, expected = both(f"y ~ {terms}", rows, include=["anova"], std_errors="classical" if seed < 6 else "hc1")
    assert "redundant_terms" in codes(found)
    assert_alike(found, expected)
    others = {
        name: values[np.isin(data["firm"], rows["firm"])][:300]
        for name, values in (data | {"x": data["z"] - 50}).items()
    }
    ours, theirs = (reloaded(fit.model).predict(others, "confidence") for fit in (found, expected))
    assert_same(ours.predictions, theirs.predictions)
    assert codes(ours) == codes(theirs) and "not_estimable" in codes(ours)
    assert not codes(found.predict(rows))


def test_slopes_and_cells_with_gaps_agree_with_r():
    """m <- lm(y ~ store*arm + year*store, d); car::Anova(m); glm(k ~ store*arm + year*store, poisson, d)."""
    i = np.arange(1, 6_001)
    i = i[~((i % 101 == 5) & (i // 101 % 3 == 0)) & ~((i % 101 == 7) & (i // 101 % 3 == 1))]
    store, year = i % 101, 2015 + i // 7 % 9
    data = {"store": [f"s{k:03}" for k in store], "arm": np.array(list("abc"))[i // 101 % 3], "year": year}
    data |= {"y": np.sin(i**2 % 1000) + store * (year - 2019) / 200, "k": i**2 % 1000 % 7}

    def chosen(fit):
        rows = {row.term: (row.estimate, row.std_error) for row in fit.coefficients}
        assert fit.solver["method"] == "sparse"
        assert [term for term in rows if np.isnan(rows[term][0])] == ["store[s007]:arm[b]", "store[s005]:arm[c]"]
        return [rows[term] for term in ("store[s009]", "year:store[s009]", "store[s005]:arm[b]")]

    fit = solver.fit(data, "y ~ store*arm + year*store", include=["anova"])
    expected = [[-38.93829633586, 98.68892546796], [0.0192889108384, 0.0488785537184], [-0.43907238305, 0.30650435478]]
    assert_allclose(chosen(fit), expected, rtol=1e-8)
    anova = [(row["sum_of_squares"], row["df"]) for row in fit.to_dict()["anova"]]
    expected = [(28.9022426, 100), (0.2799126, 2), (124.6466356, 198), (2381.2014034, 1), (808.3733580, 100)]
    assert_allclose(anova, expected, rtol=1e-6)
    assert_allclose(fit.predict({"store": ["s009"], "arm": ["c"], "year": [2030]}, "prediction").upper, 1.68673862366)
    expected = [[-55.5615093, 80.6759119], [0.02747122053, 0.03995539255], [0.36191689617, 0.25296216499]]
    assert_allclose(chosen(solver.fit(data, "k ~ store*arm + year*store", loss="poisson")), expected, rtol=1e-5)


@pytest.mark.parametrize("engine", ["sqlite", "onnx"])
def test_an_export_has_each_levels_slope(both, engine):
    found, expected = both("y ~ z*firm + firm:g")
    rows = {name: NEW[name].tolist() for name in ("z", "firm", "g")}
    assert_allclose(engines.run(engine, found.model, rows), expected.predict(NEW).predictions, rtol=1e-7)


def exact_polynomial(x, y, degree):
    """The coefficients of least squares and the diagonal of the inverse, by Gauss-Jordan elimination in fractions."""
    rows, size = (
        [([Fraction(a) ** k for k in range(degree + 1)], Fraction(b)) for a, b in zip(x, y, strict=True)],
        degree + 1,
    )
    products = [
        [*(sum(r[i] * r[j] for r, _ in rows) for j in range(size)), sum(r[i] * b for r, b in rows)] for i in range(size)
    ]
    table = np.hstack([np.array(products, object), np.eye(size, dtype=int).astype(object)])
    for i in range(size):
        table[i] = table[i] / table[i, i]
        table -= np.outer(np.where(np.arange(size) == i, 0, table[:, i]), table[i])
    return table[:, size].astype(float), table[:, size + 1 :].diagonal().astype(float)


@pytest.mark.parametrize("levels", [30, 200])
@pytest.mark.parametrize(("origin", "step", "degree"), [(2020, 1, 1), (2020, 1, 2), (1.7e9, 600, 1)])
def test_a_slope_for_each_level_keeps_its_digits_far_from_zero(origin, step, degree, levels):
    random = np.random.default_rng(0)
    store, when = random.integers(levels, size=8_000), random.integers(8, size=8_000)
    data = {"store": store, "t": origin + step * when, "y": np.sin(store) * when + when**2 + random.normal(size=8_000)}
    fit = solver.fit(data, f"y ~ 0 + C(store) + poly(t, {degree}):C(store)")
    assert (fit.solver["method"] == "sparse") == (levels == 200)
    expected, variances = exact_polynomial(data["t"][store == 7].tolist(), data["y"][store == 7].tolist(), degree)
    found = [each for each in fit.coefficients if each.term.endswith("[7]")]
    assert_allclose([each.estimate for each in found], expected, rtol=1e-8)
    assert_allclose([each.std_error for each in found], np.sqrt(variances) * fit.model.uncertainty.sigma, rtol=1e-8)
    near = solver.fit(data | {"t": when}, f"y ~ poly(t, {degree})*C(store)", std_errors="hc1")
    far = solver.fit(data, f"y ~ poly(t, {degree})*C(store)", std_errors="hc1")
    assert_allclose(
        reloaded(far.model).predict(data, "confidence").upper,
        near.predict(data | {"t": when}, "confidence").upper,
        atol=1e-6,
    )


@pytest.mark.parametrize("terms", ["x*firm", "firm*g + z", "x:firm:C(region)"])
def test_a_new_level_takes_the_average_with_its_interval(both, terms):
    rows = panel(2, n=300, firms=23)
    rows["region"][:40], rows["g"][30:60] = 99, "z"
    options = {"unknown_levels": "average", "interval": "prediction", "include": "contributions"}
    found, expected = (fit.model.predict(rows, **options) for fit in both(f"y ~ {terms}", cluster="t"))
    assert codes(found) == codes(expected)
    assert_same(found.per_row(), expected.per_row())


def test_partitions_and_missing_values_give_the_same_fit(both):
    data = DATA | {"z": np.where(DATA["t"] % 50, DATA["z"], np.nan)}
    assert_alike(both("y ~ z:firm + firm:g", Partitions(data, 3))[0], both("y ~ z:firm + firm:g", data)[1])


def test_a_level_that_a_fold_lacks_gets_the_average_slope(both):
    found, expected = both("y ~ x*firm", DATA | {"firm": np.where(DATA["t"] == 5, "z", DATA["firm"])}, validate=3)
    assert "rare_levels" in codes(found)
    assert_allclose(*(fit.sections["validation"]["rmse"] for fit in (found, expected)), rtol=1e-3)


def test_an_undefined_slope_is_named(both):
    both("y ~ x*firm")
    with pytest.raises(NotFinite, match=r"log\(x\)\S* is undefined in row \d+, where x = -"):
        solver.fit(DATA, "y ~ log(x):firm")


def test_too_many_cells_are_refused_before_they_are_named():
    with pytest.raises(TooLarge, match=r"columns of C\(a\):C\(b\)"):
        solver.fit({"y": DATA["y"], "a": DATA["t"], "b": DATA["t"]}, "y ~ C(a):C(b)")


def test_a_model_that_was_saved_with_its_interactions_as_columns_still_opens(monkeypatch):
    """Such a column may have a shift, which codes cannot hold."""
    monkeypatch.setattr(layout, "MANY_LEVELS", 10**9)
    data = DATA | {"lot": np.where(DATA["t"] % 9, 1, DATA["t"] % 31)}
    fit = solver.fit(data, "y ~ x + z:C(lot)", predict=True, interval="confidence")
    monkeypatch.undo()
    model = reloaded(fit.model)
    assert model.design.shift[model.design.layout.is_indicator].any()
    for count in (1, len(DATA["y"])):
        rows = {name: values[:count] for name, values in data.items()}
        assert_allclose(model.predict(rows, "confidence").upper, fit.prediction.upper[:count])


def test_the_baseline_of_a_small_category_does_not_link_all_the_levels_of_a_large_one():
    store, arm = np.divmod(np.arange(60_000) // 2, 2)
    y = np.random.default_rng(0).normal(size=len(arm))
    fit = solver.fit({"store": store, "arm": arm, "y": y}, "y ~ C(store)*C(arm)")
    assert_allclose(fit.coefficients[-1].std_error, np.sqrt(2) * fit.model.uncertainty.sigma)  # Four means of two.


def test_a_saved_model_with_slopes_grows_in_line_with_its_levels():
    def size(levels):
        x, y = np.random.default_rng(0).normal(size=(2, 20 * levels))
        fit = solver.fit({"g": np.arange(len(x)) % levels, "x": x, "y": y}, "y ~ x*C(g)", std_errors="hc1")
        return len(json.dumps(fit.model.to_dict()))

    assert size(2_400) < 9 * size(300)


@pytest.mark.parametrize("n", [700, 8_000])
def test_slopes_that_nearly_repeat_another_term_keep_their_digits(n):
    """With the year's square and no intercept of its own, each firm's columns all but span its cells with g."""
    data = panel(n=n, firms=40)
    fit = solver.fit(data, "y ~ poly(year, 2):firm + firm:g", predict=True)
    # The cells span each firm's intercept, so a centred year gives the same fit. Each firm is a fit of its own.
    year, expected = data["year"] - 2002, np.empty(n)
    for rows in map(data["firm"].__eq__, np.unique(data["firm"])):
        x = np.column_stack([year, year**2, *map(data["g"].__eq__, "abc")])[rows]
        expected[rows] = x @ np.linalg.lstsq(x, data["y"][rows])[0]
    assert_allclose(fit.predictions, expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"loss": "absolute"}, {"bounds": {"x": [None, 0]}}])
def test_a_small_table_keeps_the_digits_of_slopes_on_a_timestamp(options):
    data = panel(n=700, firms=70)
    late, early = (solver.fit(data | {"t": data["t"] + start}, "y ~ x + t*firm", **options) for start in (1.7e9, 0))
    assert late.solver["method"] != "sparse"
    assert_allclose(late.solver["objective"], early.solver["objective"], rtol=1e-8)


@pytest.mark.parametrize(
    ("terms", "exclude"), [("x + firm:g", ["firm:g"]), ("x + C(town) + firm", ["firm", "C(town)"])]
)
@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_unpenalised_levels_that_follow_from_others_are_those_of_dummies(both, terms, exclude, kind):
    data = DATA | {"town": np.unique(DATA["firm"], return_inverse=True)[1] // 2}
    data["g"] = np.where(DATA["firm"] == "f003", "a", DATA["g"])
    new = {name: values[:3] for name, values in data.items()} | {"firm": ["f003"] * 3, "g": [*"abc"], "town": [1, 1, 5]}
    found, expected = both(f"y ~ {terms}", data, penalty={"kind": kind, "lambda": 30, "exclude": exclude}, predict=new)
    assert_alike(found, expected)
    assert "not_estimable" in codes(found)


def test_the_lasso_takes_slopes_that_all_but_repeat_their_levels(monkeypatch):
    """Such a slope's column is its level's, times a constant, to six digits. So it can gain next to nothing."""
    monkeypatch.setattr(categories, "WIDEST_BY_QR", 0)
    data, options = panel(n=4_500, firms=200), {"penalty": {"kind": "lasso", "lambda": 5}}
    found, plain = (solver.fit(data | {"t": data["t"] + 1.7e9}, f"y ~ t{sign}firm", **options) for sign in "*+")
    assert found.metrics["rmse"] == pytest.approx(plain.metrics["rmse"], rel=1e-4)
