import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

from regressd import solver
from regressd.solver.base.errors import InvalidRequest, NotConverged, NotFinite, TooFewRows, UnknownColumn
from tests.solver.partitions import Partitions

X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).standard_normal(60)
DECAY = {"x": X, "y": 3 * np.exp(-0.5 * X) + 1 + 0.03 * NOISE}
PEAKS = "y ~ a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/t)^2)"
TWO_PEAKS = {"x": X, "y": 2 * np.exp(-((X - 3) ** 2)) + np.exp(-(((X - 7) / 0.5) ** 2)) + 0.01 * NOISE}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def fit_decay(data=DECAY, **options):
    return solver.fit(data, "y ~ a*exp(-k*x) + c", parameters=["a", "k", "c"], **options)


def estimates(result):
    return [row.estimate for row in result.coefficients]


def errors(result):
    return [row.std_error for row in result.coefficients]


def codes(result):
    return [notice.code for notice in result.warnings]


def test_estimates_zero_the_gradient_to_eleven_digits():
    def gradient(a, k, c):
        rows = [(x, mpmath.exp(-k * x), y) for x, y in zip(X.tolist(), DECAY["y"].tolist(), strict=True)]
        return [sum((y - a * e - c) * (e, x * e, 1)[j] for x, e, y in rows) for j in range(3)]

    with mpmath.workdps(30):
        exact = [float(value) for value in mpmath.findroot(gradient, (3, 0.5, 1))]
    assert_allclose(estimates(fit_decay()), exact, rtol=1e-11)


def test_weighted_errors_and_bands_follow_the_delta_method():
    w = 1 + X
    result = fit_decay(DECAY | {"w": w}, weights="w", predict={"x": [2.0]}, interval="confidence")
    (a, k, c), covariance = optimize.curve_fit(decay, X, DECAY["y"], [3, 0.5, 1], sigma=w**-0.5, xtol=1e-14)
    slopes = np.array([np.exp(-2 * k), -2 * a * np.exp(-2 * k), 1])
    half = stats.t.ppf(0.975, 57) * np.sqrt(slopes @ covariance @ slopes)
    assert_allclose(errors(result), np.sqrt(covariance.diagonal()), rtol=1e-5)
    assert_allclose(result.prediction.upper, decay(2, a, k, c) + half, rtol=1e-6)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-12, 1e9), (1e60, 1e-60)])
def test_units_change_the_fit_only_as_algebra_says(x_unit, y_unit):
    scaled = fit_decay({"x": X * x_unit, "y": DECAY["y"] * y_unit})
    assert_allclose(np.divide(estimates(scaled), [y_unit, 1 / x_unit, y_unit]), estimates(fit_decay()), rtol=1e-9)


def test_a_seed_fixes_every_digit():
    assert estimates(fit_decay(seed=3)) == estimates(fit_decay(seed=3))


def test_a_binding_bound_is_met_exactly_and_has_no_standard_error():
    result = fit_decay(bounds={"k": [0, 0.4], "a": [0, None]})
    linear = np.linalg.lstsq(np.column_stack([np.exp(-0.4 * X), np.ones(60)]), DECAY["y"])[0]
    assert result.estimates["k"] == 0.4
    assert_allclose([result.estimates["a"], result.estimates["c"]], linear, rtol=1e-12)
    assert np.isnan(errors(result)).tolist() == [False, True, False]


def test_a_bound_on_a_linear_parameter_agrees_with_scipy():
    bounds = ([-np.inf, -np.inf, 1.2], np.inf)
    expected = optimize.curve_fit(decay, X, DECAY["y"], [3, 0.5, 1.3], bounds=bounds, ftol=1e-15, xtol=1e-15)[0]
    assert_allclose(estimates(fit_decay(bounds={"c": [1.2, None]})), expected, rtol=1e-6)


def test_a_start_keeps_its_labelling():
    start = {"a": 1, "m": 6.5, "s": -0.6, "b": 1, "n": 3.5, "t": 1}
    result = solver.fit(TWO_PEAKS, PEAKS, parameters=list(start), start=start)
    assert_allclose(estimates(result), [1, 7, -0.5, 2, 3, 1], rtol=0.02)
    assert codes(result) == []


@pytest.mark.parametrize("start", [{}, {"m": 2.5}])
def test_without_a_full_start_widths_are_positive_and_peaks_in_order(start):
    result = solver.fit(TWO_PEAKS, PEAKS, parameters=list("amsbnt"), start=start)
    assert_allclose(estimates(result), [2, 3, 1, 1, 7, 0.5], rtol=0.02)


@pytest.mark.parametrize("place", [1e4, 7.0])
def test_a_start_on_a_plateau_or_at_the_lesser_peak_is_abandoned_with_a_warning(place):
    start = {"a": 1, "m": place, "s": 0.5}
    result = solver.fit(TWO_PEAKS, "y ~ a*exp(-((x - m)/s)^2)", parameters=list(start), start=start)
    assert_allclose(estimates(result), [2, 3, 1], rtol=0.02)
    assert codes(result) == ["start_abandoned"]


def test_a_start_needs_no_value_for_linear_parameters_and_may_choose_an_alias():
    alias = 2 + 2 * np.pi / X[1]
    data = {"x": X, "y": 3 * np.sin(2 * X)}
    result = solver.fit(data, "y ~ a*sin(w*x)", parameters=["a", "w"], start={"w": alias + 0.05})
    assert_allclose(estimates(result), [3, alias])


def test_parameters_that_cannot_be_told_apart_are_named():
    y = 6 * X + NOISE
    result, line = solver.fit({"x": X, "y": y}, "y ~ a*b*x + c", parameters=list("abc")), stats.linregress(X, y)
    assert "'a', 'b':" in result.warnings[0].detail
    assert result.estimates["a"] * result.estimates["b"] == pytest.approx(line.slope, rel=1e-12)
    assert_allclose(errors(result), [np.nan, np.nan, line.intercept_stderr])


@pytest.mark.parametrize(("formula", "names"), [("y ~ V*x/(K + x)", "VK"), ("y ~ a*exp(-k*x) + c", "akc")])
def test_a_fit_that_is_only_approached_in_the_limit_is_refused(formula, names):
    with pytest.raises(NotConverged) as refusal:
        solver.fit({"x": X, "y": 2 * X}, formula, parameters=list(names))
    assert list(refusal.value.facts["last_iterate"]) == list(names)


def test_a_curve_that_is_nowhere_finite_names_a_row():
    with pytest.raises(NotFinite, match="row 1"):
        solver.fit(DECAY, "y ~ a*log(x) + b", parameters=["a", "b"])


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"start": {"kk": 1}}, "start"),
        ({"start": {"k": 2}, "bounds": {"k": [0, 1]}}, "start"),
        ({"penalty": "ridge"}, "penalty"),
        ({"method": "qr"}, "method"),
    ],
)
def test_options_that_a_curve_cannot_honour_are_refused(options, field):
    with pytest.raises(InvalidRequest) as refusal:
        fit_decay(**options)
    assert refusal.value.facts["field"] == field


def test_names_and_row_counts_are_checked():
    with pytest.raises(InvalidRequest, match="both a parameter and a column"):
        solver.fit(DECAY, "y ~ a*x", parameters=["a", "x"])
    with pytest.raises(UnknownColumn, match="neither"):
        solver.fit(DECAY, "y ~ a*x + b", parameters=["a"])
    with pytest.raises(TooFewRows):
        fit_decay({"x": [0, 1], "y": [2, 1]})


def test_tall_data_is_searched_on_a_sample_and_finished_on_every_row():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 40_000)
    y = decay(x, 3, 0.5, 1) + rng.standard_normal(len(x))
    expected = optimize.curve_fit(decay, x, y, [3, 0.5, 1], ftol=1e-15, xtol=1e-15)[0]
    assert_allclose(estimates(fit_decay({"x": x, "y": y})), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_partitions_give_the_fit_of_the_whole_table(loss):
    whole, parted = fit_decay(loss=loss), fit_decay(Partitions(DECAY, 3), loss=loss)
    assert_allclose(estimates(parted) + errors(parted), estimates(whole) + errors(whole), rtol=1e-8)


def test_a_stored_curve_predicts_as_the_formula_says():
    result = fit_decay()
    stored = solver.load_model(result.model.to_dict())
    assert_allclose(stored.predict({"x": [20]}).predictions, decay(20, *estimates(result)), rtol=1e-14)


def test_a_start_keeps_the_order_of_its_rates():
    y = 0.1 * np.exp(-X / 10) + 0.9 * np.exp(-3 * X / 10) + 1.5 * np.exp(-X / 2)
    start = {"a": 1.2, "k": 0.03, "b": 5.6, "l": 0.55, "c": 6.5, "m": 0.76}
    formula = "y ~ a*exp(-k*x) + b*exp(-l*x) + c*exp(-m*x)"
    result = solver.fit({"x": X, "y": y}, formula, parameters=list(start), start=start)
    assert_allclose(estimates(result), [0.1, 0.1, 0.9, 0.3, 1.5, 0.5], rtol=1e-8)


def test_a_start_in_the_higher_of_two_valleys_that_both_fit_well_is_abandoned():
    x = np.geomspace(0.1, 30, 40)

    def columns(t):
        fading = -np.expm1(-x / t) / (x / t)
        return np.column_stack([np.ones(len(x)), fading, fading - np.exp(-x / t)])

    y = columns(2) @ [4.5, -2, 0.6] + 0.01 * NOISE[:40]
    grid = np.geomspace(0.2, 20, 300)
    costs = np.array([np.linalg.lstsq(columns(t), y)[1][0] for t in grid])
    lower, higher = sorted(signal.argrelmin(costs)[0], key=costs.__getitem__)
    formula = "y ~ a + b*(1 - exp(-x/t))/(x/t) + c*((1 - exp(-x/t))/(x/t) - exp(-x/t))"
    result = solver.fit({"x": x, "y": y}, formula, parameters=list("abct"), start={"t": grid[higher]})
    assert result.estimates["t"] == pytest.approx(grid[lower], rel=0.02)
    assert codes(result) == ["start_abandoned"]


def test_a_finite_optimum_is_reported_beside_a_slightly_lower_limit():
    # Plot 1989F1 of the Soybean data in R's nlme. The estimates are those of nls with SSgompertz.
    data = {
        "x": [14, 20, 27, 34, 41, 55, 69, 84],
        "y": [0.047, 0.136, 0.27283, 0.98333, 1.79667, 4.11714, 11.03714, 10.40333],
    }
    result = solver.fit(data, "y ~ A*exp(-b*c^x)", parameters=list("Abc"))
    assert_allclose(estimates(result), [12.33238, 50.6856, 0.927554], rtol=1e-4)
    assert codes(result) == ["lower_cost_in_the_limit", "interval_unreliable"]


def test_tall_data_with_a_start_agrees_with_minpack():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 30_000)
    y, start = 3 * np.exp(-0.5 * x) + 1 + 0.1 * rng.standard_normal(len(x)), {"k": 0.6, "a": 2.0, "c": 1.0}
    result = solver.fit({"x": x, "y": y}, "y ~ a*exp(-k*x) + c", parameters=list(start), start=start)
    expected, covariance = optimize.curve_fit(lambda x, k, a, c: a * np.exp(-k * x) + c, x, y, list(start.values()))
    assert_allclose(list(result.estimates.values()), expected, rtol=1e-7)
    assert_allclose([row.std_error for row in result.coefficients], np.sqrt(covariance.diagonal()), rtol=1e-4)
