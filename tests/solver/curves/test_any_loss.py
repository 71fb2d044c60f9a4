import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize

from regressd import solver
from regressd.solver.base.errors import Separation

RNG = np.random.default_rng(0)
X = np.linspace(0, 10, 60)
CLEAN = 3 * np.exp(-0.5 * X) + 1
SPOILED = CLEAN + 0.03 * RNG.standard_normal(60) + np.bincount([7, 20, 41], [5, 1e4, -3], 60)


def fit_decay(y, loss, **options):
    return solver.fit({"x": X, "y": y}, "y ~ a*exp(-k*x) + c", parameters=list("akc"), loss=loss, **options)


def test_the_absolute_loss_passes_through_exact_rows_despite_outliers():
    result = fit_decay(CLEAN + np.bincount([3, 30], [9, -1e5], 60), "absolute")
    assert_allclose(list(result.estimates.values()), [3, 0.5, 1], rtol=1e-9)


@pytest.mark.parametrize(
    ("loss", "name"),
    [({"kind": "huber", "delta": 0.05}, "huber"), ({"kind": "custom", "expression": "log(1 + (r/0.05)^2)"}, "cauchy")],
)
def test_robust_curves_agree_with_scipy_started_at_the_truth(loss, name):
    def residuals(p):
        return p[0] * np.exp(-p[1] * X) + p[2] - SPOILED

    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    expected = optimize.least_squares(residuals, [3, 0.5, 1], loss=name, f_scale=0.05, **tight).x
    assert_allclose(list(fit_decay(SPOILED, loss).estimates.values()), expected, rtol=1e-6)


def test_hubers_delta_is_the_fixed_point_of_the_curves_own_residuals():
    result = fit_decay(SPOILED, "huber", predict=True)
    scale = np.median(np.abs(SPOILED - result.predictions)) / 0.6745
    assert result.model.loss.delta == pytest.approx(1.345 * scale, rel=1e-6)


def test_a_minimax_curve_touches_its_largest_error_once_more_than_it_has_parameters():
    y = 1 / (1 + X)
    sizes = np.sort(np.abs(y - fit_decay(y, {"kind": "custom", "expression": "max(abs(r))"}, predict=True).predictions))
    assert_allclose(sizes[-4:], sizes[-1], rtol=1e-7)


@pytest.mark.parametrize(("loss", "family"), [("logistic", sm.families.Binomial()), ("poisson", sm.families.Poisson())])
def test_a_reparametrised_linear_predictor_agrees_with_statsmodels(loss, family):
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(0.5 * (X - 4))) if loss == "poisson" else 1.0 * (X + rng.logistic(size=60) > 4)
    result = solver.fit({"x": X, "y": y}, "y ~ k*(x - m)", parameters=["k", "m"], loss=loss)
    expected = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13)
    assert_allclose(list(result.estimates.values()), [expected.params[1], -np.divide(*expected.params)], rtol=1e-8)
    assert result.coefficients[0].std_error == pytest.approx(expected.bse[1], rel=1e-6)


def test_a_curve_that_separates_the_classes_is_refused():
    with pytest.raises(Separation):
        solver.fit({"x": X, "y": X > 4}, "y ~ k*(x - m)", parameters=["k", "m"], loss="logistic")


def test_a_robust_fit_from_a_start_at_the_lesser_peak_finds_the_greater():
    y = 2 * np.exp(-((X - 3) ** 2)) + np.exp(-(((X - 7) / 0.5) ** 2))
    start, loss = {"a": 1, "m": 7, "s": 0.5}, {"kind": "huber", "delta": 0.2}
    result = solver.fit({"x": X, "y": y}, "y ~ a*exp(-((x - m)/s)^2)", parameters=list(start), start=start, loss=loss)
    assert_allclose(list(result.estimates.values()), [2, 3, 1], rtol=1e-4)


def test_a_robust_fit_may_lie_at_the_edge_of_the_curves_domain():
    data, loss = {"x": X + 3, "y": 2 * np.sqrt(X) - (X == 0)}, {"kind": "huber", "delta": 0.5}
    result = solver.fit(data, "y ~ a*sqrt(x - k) + c", parameters=list("akc"), loss=loss)
    assert result.estimates["k"] == pytest.approx(3, abs=1e-8)


def test_a_robust_fit_follows_a_long_curved_valley_to_its_end():
    x = np.linspace(0.1, 5, 40)
    data = {"x": x, "y": 100 * (x**0.01 - 1) + 0.01 * np.random.default_rng(0).standard_t(2, 40)}
    start, loss = {"a": 1, "k": 1, "c": 1}, {"kind": "huber", "delta": 0.01}
    found = solver.fit(data, "y ~ a*x^k + c", parameters=list(start), start=start, loss=loss)

    def profile(k):
        return solver.fit({"z": x**k, "y": data["y"]}, loss=loss).solver["objective"]

    best = optimize.minimize_scalar(profile, bounds=(0.001, 0.1), options={"xatol": 1e-9})
    assert found.estimates["k"] == pytest.approx(best.x, rel=1e-4)
    assert not found.warnings


def test_a_break_under_the_absolute_loss_is_no_worse_than_any_on_a_grid():
    y = 1 + 2 * np.maximum(0, X - 4) + np.random.default_rng(1).standard_t(3, 60)
    result = solver.fit({"x": X, "y": y}, "y ~ a + b*max(0, x - c)", parameters=list("abc"), loss="absolute")
    lines = (solver.fit({"u": np.maximum(0, X - c), "y": y}, loss="absolute") for c in np.linspace(2, 6, 41))
    assert result.metrics["mae"] <= min(line.metrics["mae"] for line in lines) * (1 + 1e-9)
