"""Absorbed effects against the same model with a column for each level, and against fixest."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.base.errors import (
    FormulaSyntax,
    InvalidRequest,
    NotConverged,
    Separation,
    TooFewRows,
    TooLarge,
    UnknownLevel,
)
from regressd.solver.base.run import Limits, Run, running
from tests.solver.partitions import Partitions
from tests.solver.sparse.panels import LOSSES, assert_same, codes, estimable, panel, reloaded


def table(result, count=None):
    rows = [row for row in result.coefficients if row.term.split("[")[0] not in ("(Intercept)", "firm", "C(year)")]
    return np.array([row[1:7] for row in rows[:count]])


OPTIONS = [
    {},
    {"weights": "w", "frequency": "k"},
    {"std_errors": "hc1", "weights": "w"},
    {"std_errors": "hc3", "frequency": "k"},
    {"cluster": "region", "subset": "x > -1"},
    {"std_errors": "hac", "time": "t"},
]


# Least squares and Poisson get every set of options, and each other loss gets two.
CASES = [(*pair, each) for k, pair in enumerate(LOSSES) for each in (OPTIONS if k < 2 else OPTIONS[k % 3 :: 3])]


@pytest.mark.parametrize(("response", "loss", "options"), CASES)
def test_every_result_is_that_of_dummies(response, loss, options):
    data, terms = panel(len(str(loss) + str(options))), "x + z + g + offset(x/10)"
    options = {"loss": loss, "predict": True, "include": ["residuals", "anova"], "tests": ["x = z"], **options}
    found = solver.fit(data, f"{response} ~ {terms} | firm + year", **options)
    expected = solver.fit(data, f"{response} ~ {terms} + firm + C(year)", **options)
    assert_allclose(table(found), table(expected), rtol=2e-5, atol=1e-7)
    assert_allclose(found.predictions, expected.predictions, rtol=1e-6, atol=1e-8)
    assert_allclose(found.sections["residuals"], expected.sections["residuals"], atol=1e-5)
    for name in expected.metrics.keys() - {"f_statistic", "f_p_value"}:
        assert_allclose(found.metrics[name], expected.metrics[name], rtol=1e-5, atol=1e-12, err_msg=name)
    for name in ("tests", "anova"):
        assert_same(found.sections[name], expected.sections[name][:3], 1e-5)


@pytest.mark.parametrize(("response", "loss"), [LOSSES[0], LOSSES[1], LOSSES[5]])
def test_diagnostics_validation_and_the_cluster_bootstrap_are_those_of_dummies(response, loss):
    options = {"loss": loss, "include": ["diagnostics"], "validate": 3, "weights": "w"}
    options |= {"std_errors": "bootstrap", "cluster": "region", "resamples": 8}
    found = solver.fit(panel(n=900), f"{response} ~ x + z | firm + year", **options)
    expected = solver.fit(panel(n=900), f"{response} ~ x + z + firm + C(year)", **options)
    assert_allclose(table(found), table(expected), rtol=1e-5)
    assert found.sections["validation"] == pytest.approx(expected.sections["validation"], rel=1e-6, nan_ok=True)
    ours, theirs = found.sections["diagnostics"], expected.sections["diagnostics"]
    for name in ("highest_leverage", "most_influential"):
        assert_same(*([row | {"flips": 0} for row in each[name]] for each in (ours, theirs)))
    assert ours["vif"] == list(map(pytest.approx, theirs["vif"][:2]))
    assert ours["breusch_pagan"] == pytest.approx(theirs["breusch_pagan"])


def test_margins_and_groups_are_those_of_dummies():
    found = solver.fit(panel(), "y ~ x * z | firm", margins=True, by="g")
    expected = solver.fit(panel(), "y ~ x * z + firm", margins=["x", "z"], by="g")
    for ours, theirs in zip(found.groups, expected.groups, strict=True):
        assert_same(ours["margins"], theirs["margins"], 1e-5)
    assert_allclose(reloaded(found.model).predict(panel(1)).predictions, expected.predict(panel(1)).predictions)


def test_the_listed_effects_are_the_dummies_coefficients():
    found = solver.fit(panel(), "y ~ z | firm + year", include=["effects"])
    expected = solver.fit(panel(), "y ~ 0 + z + firm + C(year)").estimates | {"C(year)[2000]": 0.0, "z": None}
    listed = {row["term"].replace("year", "C(year)"): row["estimate"] for row in found.sections["effects"]}
    assert listed | {"z": None} == pytest.approx(expected)
    assert found.sections["absorbed"] == [{"term": "firm", "levels": 15}, {"term": "year", "levels": 6}]


@pytest.mark.parametrize("term", ["g:year", "g^year", "C(year):g", "I(year > 2002):g + g:year"])
def test_combinations_and_expressions_can_be_absorbed(term):
    found, expected = solver.fit(panel(), f"y ~ x | {term}"), solver.fit(panel(), "y ~ x + g * C(year)")
    assert_allclose(reloaded(found.model).predict(panel(1)).predictions, expected.predict(panel(1)).predictions)


def test_a_model_may_have_nothing_but_effects():
    options = {"predict": True, "cluster": "region", "include": ["diagnostics", "covariance"], "validate": 2}
    for formula, loss in [("y ~ 1", "squared"), ("count ~ 0 + offset(x)", "poisson")]:
        found = solver.fit(panel(), f"{formula.replace('0 + ', '')} | firm + year", loss=loss, **options)
        expected = solver.fit(panel(), f"{formula} + firm + C(year)", loss=loss, predict=True)
        assert not found.coefficients
        assert_allclose(found.predictions, expected.predictions, rtol=1e-6)
        assert "firm" in str(found)


def test_a_term_that_the_effects_determine_is_null_and_rows_that_break_it_are_not_estimable():
    data = panel() | {"size": np.array([int(name[1:]) * 0.1 + 1e6 for name in panel()["firm"]])}
    for response, loss in LOSSES[:2]:
        found = solver.fit(data, f"{response} ~ size + x | firm + year", loss=loss)
        assert np.isnan(table(found)[0]).all()
        assert "redundant_terms" in codes(found)
        assert_allclose(table(found)[1:], table(solver.fit(data, f"{response} ~ x | firm + year", loss=loss)), 1e-6)
        assert "not_estimable" not in codes(found.predict(data))
        assert "not_estimable" in codes(found.predict(data | {"size": data["size"][::-1]}))


def test_singletons_are_removed_until_none_is_left():
    data = {name: values[:60] for name, values in panel(n=60).items()} | {
        "a": np.arange(60) % 4,
        "b": np.arange(60) % 5,
    }
    data["a"][:4], data["b"][:4] = [9, 8, 8, 0], [9, 9, 8, 8]  # A chain: each removal leaves another row alone.
    found = solver.fit(data, "y ~ x | a + b", predict=True)
    assert (found.metrics["n"], found.metrics["n_dropped"], codes(found)) == (56, 4, ["singletons"])
    assert np.isnan(found.predictions).tolist() == [True] * 4 + [False] * 56
    assert_allclose(table(found), table(solver.fit({k: v[4:] for k, v in data.items()}, "y ~ x | a + b")))
    assert solver.fit(data | {"k": np.full(60, 2)}, "y ~ x | a + b", frequency="k").metrics["n"] == 120
    with pytest.raises(UnknownLevel, match="singleton"):
        found.predict(data)
    with pytest.raises(TooFewRows, match="one row"):
        solver.fit(data, "y ~ x | t")


@pytest.mark.parametrize(("response", "loss", "value"), [("count", "poisson", 0), ("event", "probit", 1)])
def test_a_level_with_a_perfect_fit_is_left_out_and_a_separating_term_is_named(response, loss, value):
    data = panel()
    data[response][chosen := data["firm"] == "f003"] = value
    found = solver.fit(data, f"{response} ~ x | firm", loss=loss)
    assert (found.metrics["n_dropped"], codes(found)[-1]) == (chosen.sum(), "perfect_groups")
    assert_allclose(
        table(found), table(solver.fit(data, f"{response} ~ x + firm", loss=loss, subset="firm != 'f003'")), 1e-5
    )
    data["d"] = (data[response] == value) * (data["t"] < 60) + (data["firm"] == "f005")
    with pytest.raises(Separation, match="'d' can"):
        solver.fit(data, f"{response} ~ x + d | firm + year", loss=loss)


def test_rows_that_only_two_effects_together_separate_are_left_out():
    """The zeros are the only link between two sets of levels, which can therefore drift apart."""
    data, rng = panel(), np.random.default_rng(0)
    side = np.arange(400) % 2
    data |= {"a": 3 * side + rng.integers(3, size=400), "b": 3 * side + rng.integers(3, size=400)}
    data["a"][:3], data["b"][:3], data["count"][:3] = 0, 4, 0
    found = solver.fit(data, "count ~ x | a + b", loss="poisson")
    assert (found.metrics["n_dropped"], codes(found)[-1]) == (3, "perfect_groups")
    rest = {name: values[3:] for name, values in data.items()}
    assert_allclose(found.estimates["x"], solver.fit(rest, "count ~ x + C(a) + C(b)", loss="poisson").estimates["x"])
    model = reloaded(found.model)
    assert codes(model.predict({"x": [0, 0], "a": [0, 4], "b": [1, 5]})) == []
    assert codes(model.predict({"x": [0], "a": [0], "b": [4]})) == ["not_estimable"]


@pytest.mark.parametrize("seed", range(24))
def test_a_small_table_is_separated_just_when_its_dummies_are(seed):
    rng, (response, loss) = np.random.default_rng(seed), [LOSSES[1], LOSSES[5], LOSSES[6], LOSSES[7]][seed % 4]
    data = panel(seed, 26) | {"a": rng.integers(4, size=26), "b": rng.integers(3, size=26), "d": rng.random(26) < 0.15}
    data["count"] *= rng.random(26) < 0.4
    try:
        found = solver.fit(data, f"{response} ~ x + d | a + b", loss=loss, predict=True)
    except (Separation, TooFewRows):
        with pytest.raises(Separation):
            solver.fit(data, f"{response} ~ x + d + C(a) + C(b)", loss=loss)
    else:
        kept = {name: values[estimable(found.model, data)] for name, values in data.items()}
        expected = solver.fit(kept, f"{response} ~ C(a) + C(b) + x + d", loss=loss)
        assert_allclose(table(found), table(expected)[-2:], rtol=1e-4, atol=1e-7)


def test_an_exact_fit_is_said_to_be_one():
    data = panel()
    found = solver.fit(data | {"y": 0.3 * data["x"] + np.sqrt(data["year"])}, "y ~ x | firm + year")
    assert codes(found) == ["perfect_fit"]
    assert_allclose(found.estimates["x"], 0.3, rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x | firm", {"loss": "huber"}, InvalidRequest, "not huber"),
        ("y ~ x | firm", {"penalty": "ridge"}, InvalidRequest, "penalty does not go"),
        ("y ~ x | firm", {"interval": "confidence", "predict": True}, InvalidRequest, "no intervals"),
        ("count ~ x | firm", {"loss": "poisson", "margins": True}, InvalidRequest, "Under a link"),
        ("y ~ x | firm + year", {"cluster": "firm", "std_errors": "hc2"}, InvalidRequest, "nested"),
        ("y ~ x | firm * year", {}, FormulaSyntax, "cannot be absorbed"),
        ("y ~ x | 1", {}, FormulaSyntax, "cannot be absorbed"),
        ("y ~ x | firm | year", {}, FormulaSyntax, "too many bars"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(formula, options, error, words):
    with pytest.raises(error, match=words):
        solver.fit(panel(), formula, **options)


def test_rows_that_do_not_fit_in_memory_are_refused():
    with running(Run(Limits(max_memory_bytes=3 * 10**6))), pytest.raises(TooLarge, match="absorb"):
        solver.fit(panel(n=30_000), "y ~ x | firm")


def test_serving_treats_an_absorbed_level_as_it_does_a_category():
    models = [solver.fit(panel(), formula).model for formula in ("y ~ x | firm + year", "y ~ x + firm + C(year)")]
    rows = {"x": [0, 1, 2, 3], "firm": ["f001", "new", None, "f002"], "year": [2001, 2002, 2003, 1990]}
    found, expected = (reloaded(m).predict(rows, unknown_levels="average", include="contributions") for m in models)
    assert_allclose(found.predictions, expected.predictions)
    assert_allclose(*(list(each.more["contributions"]["terms"].values()) for each in (found, expected)), atol=1e-12)
    rows["year"] = ["2001", "2002", "2003", "soon"]
    errors = models[0].predict(rows, strict=False).row_errors
    assert [(row["row"], row["code"]) for row in errors] == [
        (2, "unknown_level"),
        (3, "missing_values"),
        (4, "not_a_number"),
    ]
    assert np.isnan(models[0].predict(rows, strict=False, unknown_levels="average").predictions[2:]).all()


@pytest.mark.parametrize("formula", ["y ~ x | firm + year", "y ~ 1 | firm | x ~ z"])
def test_partitions_give_the_same_fit(formula):
    data, options = panel(), {"cluster": "firm", "validate": 2, "predict": True, "include": ["residuals"]}
    data["x"][:5] = np.nan
    assert_same(*(solver.fit(each, formula, **options).to_dict() for each in (Partitions(data, 3), data)))


def test_a_chain_of_weak_links_keeps_eight_digits():
    """Each worker links one firm to the next, so the firms' effects are a running sum of known differences."""
    rng, links = np.random.default_rng(0), np.arange(80_000)
    worker, firm = links // 4, (links + 2) // 4
    x, noise = rng.normal(size=(2, len(links)))
    effects = rng.normal(size=firm.max() + 1).cumsum()[firm] + rng.normal(size=worker.max() + 1)[worker]
    found = solver.fit({"y": x + effects + noise, "x": x, "worker": worker, "firm": firm}, "y ~ x | worker + firm")
    # Each cell has a parameter of its own, so only the differences within cells tell the slope.
    steps, rises = (values[::2] - values[1::2] for values in (x, x + noise))
    assert_allclose(found.estimates["x"], steps @ rises / (steps @ steps), rtol=1e-10)
    assert_allclose(found.metrics["rss"], np.square(rises - found.estimates["x"] * steps).sum() / 2, rtol=1e-10)


@pytest.mark.parametrize(
    ("right", "warned"),
    [("x + d | x + z", True), ("d | distance", True), ("x + d | z", False), ("1 | distance | d ~ x", False)],
)
def test_the_bar_of_ivreg_is_not_taken_for_absorbed_effects_in_silence(right, warned):
    random = np.random.default_rng(0)
    (x, z, steps), noise = random.integers(4, size=(3, 60)), random.normal(size=(2, 60))
    data = {"y": noise[0], "x": x, "d": x + z + noise[1], "z": z, "distance": steps / 10}
    assert ("absorbed_not_instrument" in codes(fit := solver.fit(data, f"y ~ {right}"))) == warned
    assert "not instruments" in str(fit)


@pytest.mark.parametrize("left", [0.3, 0.02, 0.005, 1e-4])
def test_a_term_that_the_effects_nearly_determine_keeps_its_digits(left):
    rng = np.random.default_rng(3)
    worker, firm = np.arange(6_000) // 10, rng.integers(200, size=6_000)
    own, noise = rng.normal(size=(2, 6_000))
    shared = rng.normal(size=600)[worker] + rng.normal(size=200)[firm]
    data = {"worker": worker, "firm": firm, "own": own, "x": shared + left * own, "y": own + noise}
    plain, near = (solver.fit(data, f"y ~ {x} | worker + firm", cluster="firm").coefficients[0] for x in ("own", "x"))
    assert_allclose([near.estimate * left, near.std_error * left], [plain.estimate, plain.std_error], rtol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + z | firm + year", "y ~ g | firm + year | x ~ z + I(z^2)"])
def test_the_within_r2_is_against_the_effects_alone(formula):
    found, alone = (solver.fit(panel(1), each, weights="w").metrics for each in (formula, "y ~ 1 | firm + year"))
    assert_allclose(found["r2_within"], 1 - found["rss"] / alone["rss"], rtol=1e-10)


def test_the_summary_lists_a_first_level_in_its_place():
    text = str(solver.fit(panel(n=2_000, firms=80), "y ~ x | firm + year", include=["effects"]))
    assert text.index("year[2000]") < text.index("year[2001]") and "more, at 0" not in text


@pytest.mark.parametrize(("light", "is_refused"), [(1e-4, False), (1e-7, False), (1e-13, True)])
def test_a_link_of_one_light_row_is_fitted_exactly_or_refused(light, is_refused):
    """Two towns' workers share only the last row, so some effect is its alone."""
    random, worker = np.random.default_rng(0), np.append(np.arange(400) // 4, 0)
    firm, (x, y) = np.append(worker[:-1] // 50 * 5 + random.integers(5, size=400), 7), random.normal(size=(2, 401))
    data = {"worker": worker, "firm": firm, "x": x, "y": y, "w": np.append(np.ones(400), light)}
    with pytest.raises(NotConverged, match="too little weight") if is_refused else nullcontext():
        found = solver.fit(data, "y ~ x | worker + firm", weights="w", predict=True)
        assert_allclose(found.predictions[-1], y[-1], atol=1e-10)
