import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regressd import solver

X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 40))
DATA = {"x": X, "z": Z, "g": ["a", "b"] * 20, "y": X + Z + NOISE}


def test_a_linear_mean_at_a_value_is_the_prediction_at_the_other_columns_means():
    reply = solver.fit(DATA, "y ~ x + z", means="x", at=[-1, 0.5]).to_dict()
    fit = sm.OLS(DATA["y"], np.column_stack([np.ones(40), X, Z])).fit()
    expected = fit.get_prediction([[1, -1, Z.mean()], [1, 0.5, Z.mean()]]).conf_int()
    assert_allclose([(row["lower"], row["upper"]) for row in reply["means"]], expected)
    assert [row["term"] for row in reply["means"]] == ["x[-1]", "x[0.5]"] and "pairs" not in reply


@pytest.mark.parametrize("fields", [{"at": [1]}, {"at": [1], "means": "g"}, {"at": [np.inf], "means": "x"}])
def test_at_needs_the_means_of_a_number(fields):
    with pytest.raises(solver.RegressdError, match=r"^at "):
        solver.fit(DATA, "y ~ x + g", **fields)


def test_a_pooled_number_has_the_means_of_its_levels():
    k = np.array([1] * 14 + [2.5] * 16 + [3, 4] * 5)
    reply = solver.fit(DATA | {"k": k}, "y ~ pool(k, 10)", means="k", margins=True).to_dict()
    expected = [DATA["y"][rows].mean() for rows in (k == 1, k == 2.5, k >= 3)]
    assert_allclose([row["estimate"] for row in reply["means"]], expected)
    assert [row["term"] for row in reply["margins"]] == ["k[2.5]", "k[(other)]"]


def test_a_column_that_acts_only_by_steps_has_no_margin():
    result = solver.fit(DATA, "y ~ z + I(x > 0)", margins=["x"])
    assert np.isnan([result.sections["margins"][0][name] for name in ("estimate", "lower")]).all()
    assert "only jumps" in result.warnings[0].detail


def test_a_far_pair_is_adjusted_for_the_number_of_pairs():
    data = {"k": np.arange(40) % 3, "y": 50 * (np.arange(40) % 3) + NOISE}
    result = solver.fit(data, "y ~ factor(k)", means="factor(k)")
    assert result.sections["pairs"][0]["p_value"] / result.coefficients[1].p_value == pytest.approx(3)


def test_margins_of_very_many_levels_on_many_rows_are_refused():
    data = {"k": np.arange(60_000) % 2_000, "y": np.resize(NOISE[:37], 60_000), "x": np.arange(60_000) % 7}
    with pytest.raises(solver.RegressdError, match="other columns than 'k'"):
        solver.fit(data, "y ~ x*C(k)", margins=True)
