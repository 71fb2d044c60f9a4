import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.base.errors import RegressdError
from regressd.solver.inference.inversion import invert

X = np.array([0.5, 1, 2, 4, 6, 8, 10, 12])
Y = np.array([2.3, 3.1, 5.2, 8.8, 12.9, 17.1, 21.2, 24.5])


def inverted(formula, y, data=None, replicates=1, **options):
    model = solver.fit(data or {"x": X, "y": Y, "g": list("abababab")}, formula, **options).model
    reply = invert(model, y, replicates=replicates)
    found = np.array([[row["estimate"], row["std_error"]] for row in reply["estimates"]])
    return *found.T, [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize("weights", [None, "1 / x^2", "1 / y^2"])
@pytest.mark.parametrize("replicates", [1, 3])
def test_a_line_follows_the_calibration_formula(weights, replicates):
    def weight(x, y):
        return {None: np.ones_like(x), "1 / x^2": x**-2, "1 / y^2": y**-2}[weights]

    line, y = sm.WLS(Y, sm.add_constant(X), weight(X, Y)).fit(), np.array([4.0, 13.5])
    x = (y - line.params[0]) / line.params[1]
    variance = line.get_prediction(sm.add_constant(x)).se_mean ** 2 + line.scale / (replicates * weight(x, y))
    estimates, errors, _ = inverted("y ~ x", y, replicates=replicates, weights=weights)
    assert_allclose(estimates, x, 1e-12)
    assert_allclose(errors, np.sqrt(variance) / line.params[1], 1e-8)


def test_a_logistic_fit_gives_effective_doses():
    # MASS::dose.p(glm(cbind(k, 20 - k) ~ x, binomial), p = c(0.25, 0.5))
    data = {"x": [0, 1, 2, 3, 4, 5] * 2, "k": [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16]}
    estimates, errors, _ = inverted("cbind(k, 20 - k) ~ x", [0.25, 0.5], data, loss="binomial")
    assert_allclose(estimates, [1.6562014654792, 2.7473862789275], 1e-9)
    assert_allclose(errors, [0.207323002098, 0.16562062098696], 1e-7)


def test_a_falling_curve_over_many_decades_is_undone():
    x = np.geomspace(1e-6, 1e3, 30)
    estimates, _, _ = inverted("y ~ log(x)", 5 - np.log([3e-6, 0.02, 900]), {"x": x, "y": 5 - np.log(x)})
    assert_allclose(estimates, [3e-6, 0.02, 900], 1e-9)


def test_a_reading_not_met_once_has_no_estimate():
    data = {"x": X, "y": (X - 4) ** 2}
    estimates, _, codes = inverted("y ~ x + x^2", [-1, 4, 36, 100], data)
    assert_allclose(estimates, [np.nan, np.nan, 10, np.nan])
    assert codes == ["never_met", "met_twice"]
    assert np.isnan(inverted("y ~ x + I(x > 5)", [15], {"x": X, "y": X + 20 * (X > 5)})[0])


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + g", {}, "one numeric input"),
        ("y ~ x", {"by": "g"}, "with by"),
        ("y ~ x", {"loss": "absolute", "replicates": 2}, "no replicates"),
        ("y ~ x", {"weights": "w", "data": {"x": X, "y": Y, "w": X}}, "in terms of x"),
    ],
)
def test_what_cannot_be_inverted_is_refused(formula, options, words):
    with pytest.raises(RegressdError, match=words):
        inverted(formula, [10], **options)


def test_a_mean_of_no_readings_is_refused():
    model = solver.fit({"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}).model
    with pytest.raises(solver.RegressdError, match="replicates must be 1 or more"):
        invert(model, [5], replicates=0)
