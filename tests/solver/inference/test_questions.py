"""Tests, derived values, ANOVA, margins, means and profiles, against statsmodels, scipy and identities."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from regressd import solver
from regressd.solver.base.errors import NotConverged, RegressdError
from regressd.solver.estimators import restricted
from regressd.solver.optimize.newton.chords import Chords
from tests.solver.partitions import Partitions


def table(seed=0, n=150):
    random = np.random.default_rng(seed)
    x, z, g = 50 + random.normal(size=n), random.uniform(1, 4, n), random.choice(list("abc"), n, p=[0.5, 0.3, 0.2])
    d, eta = random.integers(0, 2, n), 0.5 * (x - 50) - 0.2 * z + 0.6 * (g == "b")
    responses = {"y": eta + random.normal(size=n), "b": 1.0 * (random.random(n) < special.expit(eta))}
    return pd.DataFrame(
        {"x": x, "z": z, "g": g, "d": d, "h": np.where(d, "u", "v"), "k": np.arange(n) % 20, **responses}
    )


def column(rows, name):
    return np.array([row[name] for row in rows])


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.mark.parametrize("errors", [None, "HC3"])
def test_a_hypothesis_is_tested_as_statsmodels_tests_it(errors):
    data, asked = table(), ["x = 0.5, log(z) = 0", "g[b] = g[c]", "`(Intercept)` + 50*x", "g = 0", "x = z = 0, 2*x = 0"]
    ours = solver.fit(data, "y ~ g + x + z + log(z)", tests=asked, std_errors=errors).sections["tests"]
    fit, unit = smf.ols("y ~ g + x + z + np.log(z)", data).fit(cov_type=errors or "nonrobust"), np.eye(6)
    given = [(unit[[3, 5]], [0.5, 0]), unit[1] - unit[2], unit[0] + 50 * unit[3], unit[1:3], unit[3:5]]
    theirs = [fit.f_test(hypothesis) for hypothesis in given]
    assert_allclose(column(ours, "statistic"), [test.fvalue for test in theirs], rtol=1e-7)
    assert_allclose(column(ours, "p_value"), [test.pvalue for test in theirs], rtol=1e-6)
    assert column(ours, "df").tolist() == [2, 1, 1, 2, 2]


def test_a_derived_value_is_the_parameter_of_the_same_curve_written_otherwise():
    data = {"t": np.arange(12.0), "y": 5 * np.exp(-0.3 * np.arange(12)) + np.sin(np.arange(12) * 7) / 20}
    rate = solver.fit(data, "y ~ a*exp(-k*t)", parameters=["a", "k"], derived={"half": "log(2)/k"})
    direct = solver.fit(data, "y ~ a*2^(-t/half)", parameters=["a", "half"])
    assert rate.sections["derived"][0] == pytest.approx(direct.coefficients[1].to_dict())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tests": "1 = 0"}, "must name a term"),
        ({"tests": "x = 0, x = 1"}, "contradicts itself"),
        ({"tests": "x - x = 0"}, "tests nothing"),
        ({"tests": "x > 0"}, "inequality"),
        ({"tests": "x ="}, "incomplete"),
        ({"tests": "g[d] = 0"}, r"'g\[d\]', which is not a coefficient"),
        ({"derived": {"two": "1 + 1"}}, "names no term"),
        ({"margins": "z"}, "no column of the terms"),
        ({"means": "x"}, "Choose some with at"),
        ({"interval_method": "profile", "cluster": "k"}, "neither robust nor bootstrap"),
        ({"interval_method": "profile", "loss": "huber"}, "needs a likelihood"),
        ({"include": "anova", "penalty": "ridge"}, "does not go with a penalised fit"),
    ],
    ids=str,
)
def test_a_question_without_meaning_is_refused(options, said):
    with pytest.raises(RegressdError, match=said):
        solver.fit(table(), "y ~ x + g", **options)


@pytest.mark.parametrize("seed", range(4))
def test_type_two_sums_of_squares_are_differences_of_fits(seed):
    data = table(seed)
    data = data[(data.g != "c") | (data.h != "u")] if seed % 2 else data  # An empty cell.
    rows = solver.fit(data, "y ~ g*h + x + x:g", include="anova").sections["anova"]
    pairs = [
        ("h + x", "g + h + x"),
        ("g*x", "g*x + h"),
        ("g*x + h", "g*x + g*h"),
        ("g*h", "g*h + x"),
        ("g*h + x", "g*h + g*x"),
    ]
    fits = [[smf.ols(f"y ~ {side}", data).fit() for side in pair] for pair in pairs]
    assert_allclose(column(rows, "sum_of_squares"), [small.ssr - large.ssr for small, large in fits], rtol=1e-6)
    assert column(rows, "df").tolist() == [small.df_resid - large.df_resid for small, large in fits]


def test_anova_of_a_likelihood_is_by_its_ratio_and_under_clusters_by_wald():
    data = table()
    full, reduced = (smf.logit(f"b ~ {side}", data).fit(disp=0) for side in ("x + g", "x"))
    row = solver.fit(data, "b ~ x + g", loss="logistic", include="anova").sections["anova"][1]
    assert row["statistic"] == pytest.approx(2 * (full.llf - reduced.llf)) and math.isnan(row["df_denominator"])
    robust = solver.fit(data, "b ~ x + g", loss="logistic", include="anova", tests="g = 0", cluster="k").sections
    assert robust["anova"][1]["statistic"] == pytest.approx(robust["tests"][0]["statistic"])


@pytest.mark.parametrize("partitioned", [False, True])
def test_margins_agree_with_statsmodels(partitioned):
    data = table()
    source = Partitions(data, 3) if partitioned else data
    ours = solver.fit(source, "b ~ x + I(z) + d", loss="logistic", margins=True).sections["margins"]
    theirs = smf.logit("b ~ x + z + d", data).fit(disp=0, tol=1e-12).get_margeff(dummy=True)
    assert_allclose(
        [column(ours, "estimate"), column(ours, "std_error")], [theirs.margeff, theirs.margeff_se], rtol=1e-6
    )


def test_a_margin_goes_through_every_term_and_counts_only_the_rows_fitted():
    data = table()
    data.loc[:9, "x"] = np.nan
    mean_x, mean_inverse = float(data.x.mean()), float((1 / data.z[10:]).mean())
    by_hand = {"z": f"z + {mean_inverse}*log(z) + {mean_x}*x:z", "g[c]": "g[c]"}
    found = solver.fit(data, "y ~ x*z + log(z) + g + I(z > 2)", margins=["z", "g"], derived=by_hand)
    margins = {row["term"]: row for row in found.sections["margins"]}
    for row in found.sections["derived"]:
        assert [*margins[row["term"]].values()][1:] == pytest.approx([*row.values()][1:], rel=1e-4)
    assert "margin_ignores_steps" in codes(found)


def test_pairs_of_means_are_tukey_s():
    data = table()
    data.loc[:19, "g"] = "d"
    found = solver.fit(data, "y ~ g", means="g").sections
    assert_allclose(column(found["means"], "estimate"), data.groupby("g").y.mean())
    theirs, later = stats.tukey_hsd(*(data.y[data.g == level] for level in "abcd")), np.tril_indices(4, -1)
    assert column(found["pairs"], "term").tolist()[:3] == ["g[b] - g[a]", "g[c] - g[a]", "g[c] - g[b]"]
    assert_allclose(column(found["pairs"], "p_value"), theirs.pvalue[later], rtol=1e-6)
    assert_allclose(column(found["pairs"], "lower"), theirs.confidence_interval().low[later], rtol=1e-6)


def test_what_rests_on_an_empty_cell_is_null():
    data = table().query("g != 'c' or h != 'u'")
    found = solver.fit(data, "y ~ g*h", means="g", tests=["g[c]:h[v] = 0", "g[b] = 0"])
    assert np.isnan(column(found.sections["means"], "estimate")).tolist() == [False, False, True]
    assert np.isnan(column(found.sections["tests"], "p_value")).tolist() == [True, False]
    assert "not_estimable" in codes(found)


def test_a_profile_s_ends_are_where_the_deviance_has_risen_enough():
    data = table(n=60)
    x, rows = (
        sm.add_constant(data[["x", "z"]]).to_numpy(),
        solver.fit(data, "b ~ x + z", loss="logistic", interval_method="profile").coefficients,
    )
    least = sm.GLM(data.b, x, sm.families.Binomial()).fit().deviance
    for j, row in enumerate(rows):
        for end in (row.lower, row.upper):
            held = sm.GLM(data.b, np.delete(x, j, axis=1), sm.families.Binomial(), offset=end * x[:, j]).fit()
            assert held.deviance - least == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-6)
        assert row.more["ratio_upper"] == pytest.approx(math.exp(row.upper))


def test_a_refit_that_fails_is_not_taken_for_the_end_of_a_profile(monkeypatch):
    def fit():
        return solver.fit({"x": [1, 2, 3, 4, 5], "y": [1, 0, 3, 2, 6]}, loss="poisson", interval_method="profile")

    def failing(fit, j, start, *bounds, refit=restricted._line_at):
        if j == 1 and start[j] > (whole.estimate + whole.upper) / 2:
            raise NotConverged("It stopped short.")
        return refit(fit, j, start, *bounds)

    whole = fit().coefficients[1]
    monkeypatch.setattr(restricted, "_line_at", failing)
    monkeypatch.setattr(Chords, "_reached", lambda *_: None)
    found = fit()
    assert math.isnan(found.coefficients[1].upper) and "open_interval" in codes(found)
    assert_allclose(found.coefficients[1].lower, whole.lower, rtol=1e-6)


def test_a_profile_goes_on_where_moving_one_coefficient_alone_would_overflow():
    # The year is far from 0, so that the intercept's standard error is in the hundreds.
    year, y = np.arange(2001.0, 2009.0), np.array([0, 0, 0, 1, 0, 2, 1, 5])
    row = solver.fit({"year": year, "y": y}, "y ~ year", loss="poisson", interval_method="profile").coefficients[0]

    def deviance(intercept):
        def score(slope):
            return year @ (y - np.exp(intercept + slope * year))

        eta = intercept + year * optimize.brentq(score, (-intercept - 50) / 2008, (50 - intercept) / 2008, xtol=1e-15)
        return 2 * np.sum(np.exp(eta) - y * eta)

    rises = [deviance(end) - deviance(row.estimate) for end in (row.lower, row.upper)]
    assert_allclose(rises, stats.chi2.ppf(0.95, 1), rtol=1e-6)


def test_a_profile_goes_on_where_moving_one_coefficient_alone_would_leave_the_domain():
    # The last row's linear predictor is barely above 0, where it must stay.
    x, y = np.arange(-2.0, 6.0), np.array([0.9, 1.7, 3.4, 0.9, 1.8, 2.8, 0.8, 15.1])
    found = solver.fit({"x": x, "y": y}, "y ~ x", loss={"kind": "gamma", "link": "inverse"}, interval_method="profile")
    dispersion, row = np.sum((y / found.predict({"x": x}).predictions - 1) ** 2) / 6, found.coefficients[1]

    def deviance(slope):
        least = np.max(-slope * x) + 1e-9
        eta = slope * x + optimize.brentq(lambda a: np.sum(y - 1 / (a + slope * x)), least, 100, xtol=1e-15)
        return 2 * np.sum(y * eta - np.log(eta))

    rises = [deviance(end) - deviance(row.estimate) for end in (row.lower, row.upper)]
    assert_allclose(rises, dispersion * stats.chi2.ppf(0.95, 1), rtol=1e-6)


DOSES = {"dose": np.repeat([0.1, 0.3, 1, 3, 10], 2), "y": [0.9, -0.3, 0.4, 1.6, 1.1, 2.9, 2.4, 4.6, 6.1, 4.2]}


def test_a_curve_s_profile_is_lopsided_and_its_wald_interval_says_so():
    request = {"formula": "y ~ top*dose/(half + dose)", "parameters": ["top", "half"]}
    assert "interval_unreliable" in codes(solver.fit(DOSES, **request))
    found = solver.fit(DOSES, **request, interval_method="profile")

    def excess(half):
        shape = DOSES["dose"] / (half + DOSES["dose"])
        return (
            np.linalg.lstsq(shape[:, None], DOSES["y"])[1][0] / found.metrics["rss"] - 1 - stats.f.ppf(0.95, 1, 8) / 8
        )

    row = found.coefficients[1]
    assert_allclose(
        [row.lower, row.upper],
        [optimize.brentq(excess, 0.01, row.estimate), optimize.brentq(excess, row.estimate, 1e4)],
        rtol=1e-6,
    )
    open_ended = solver.fit(DOSES, **request, interval_method="profile", level=0.9999)
    assert math.isnan(open_ended.coefficients[1].upper) and "open_interval" in codes(open_ended)


def test_the_bootstrap_gives_percentile_intervals_which_follow_any_rising_function():
    found = solver.fit(table(), "y ~ x", std_errors="bootstrap", resamples=201, derived={"ratio": "exp(5*x)"})
    slope, ratio = found.coefficients[1], found.sections["derived"][0]
    assert_allclose([ratio["lower"], ratio["upper"]], np.exp([5 * slope.lower, 5 * slope.upper]))


def test_two_way_clusters_add_each_way_and_take_off_their_cells():
    data = table().assign(m=np.arange(150) // 10)
    ours, fit = solver.fit(data, "y ~ x", cluster=["k", "m"]), smf.ols("y ~ x", data).fit()
    each = [
        fit.get_robustcov_results("cluster", groups=g, use_correction=False).cov_params()
        for g in (data.k, data.m, data.k * 99 + data.m)
    ]
    expected = np.sqrt(np.diag(each[0] + each[1] - each[2]) * 15 / 14 * 149 / 148)
    assert_allclose([row.std_error for row in ours.coefficients], expected, rtol=1e-7)


def test_newey_west_follows_time_and_keeps_series_apart():
    data, errors = table().assign(t=np.arange(150) % 50, unit=np.arange(150) // 50), {"kind": "hac", "lags": 3}
    shuffled, fit = data.sample(frac=1, random_state=0), smf.ols("y ~ z", data).fit()
    ours = solver.fit(shuffled, "y ~ z", std_errors=errors, time="t", panel="unit")
    theirs = fit.get_robustcov_results("hac-panel", groups=data.unit.to_numpy(), maxlags=3, use_correction="hac")
    assert_allclose([row.std_error for row in ours.coefficients], theirs.bse, rtol=1e-8)
    with pytest.raises(RegressdError, match="Set panel"):
        solver.fit(data, "y ~ z", std_errors=errors, time="t")


def test_newey_wests_default_lags_fit_within_a_short_panel():
    data = table().assign(t=np.arange(150) % 3, unit=np.arange(150) // 3)
    ours, fit = solver.fit(data, "y ~ z", std_errors="hac", time="t", panel="unit"), smf.ols("y ~ z", data).fit()
    theirs = fit.get_robustcov_results("hac-panel", groups=data.unit.to_numpy(), maxlags=2, use_correction="hac")
    assert ours.sections["std_errors"]["lags"] == 2
    assert_allclose([row.std_error for row in ours.coefficients], theirs.bse, rtol=1e-8)


def test_an_interaction_may_be_named_in_either_order():
    tests = solver.fit(table(), "y ~ log(z)*g", tests=["g[b]:log(z)", "log(z):g[b]", "g:log(z)", "log(z):g"])
    first, second, third, fourth = column(tests.sections["tests"], "statistic")
    assert first == second != third == fourth


def test_a_profile_with_a_free_dispersion_is_r_s():
    # confint(glm(y ~ x, quasipoisson)), with the data below.
    data = {"x": np.arange(8.0), "y": [2, 9, 3, 12, 6, 25, 11, 40]}
    slope = solver.fit(data, "y ~ x", loss="quasipoisson", interval_method="profile").coefficients[1]
    assert_allclose([slope.lower, slope.upper], [0.148882, 0.531808], rtol=1e-3)
