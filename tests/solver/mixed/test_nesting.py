"""Which mixed models `compare` takes to be special cases of each other."""

import numpy as np
import pytest

from regressd import solver

K = np.arange(1, 61)
DATA = {"g": K % 6, "x": K % 5, "z": np.cos(K), "y": np.sin(K * K) + K % 6 + (K % 5) ** 2 / 4}


def compared(*sides):
    return solver.compare(DATA, [{"formula": f"y ~ {side}"} for side in sides])["tests"]


@pytest.mark.parametrize(("larger", "statistic", "df"), [("poly(x, 2)", 20.26986050, 1), ("C(x)", 21.63224235, 3)])
def test_a_line_is_tested_against_a_curve(larger, statistic, df):
    """anova(lmer(y ~ x + (1 | g)), lmer(y ~ poly(x, 2) + (1 | g))), and the same with factor(x)."""
    (test,) = compared("x + (1 | g)", f"{larger} + (1 | g)")
    assert (test["statistic"], test["df"]) == pytest.approx((statistic, df))


@pytest.mark.parametrize(
    "larger", ["poly(z, 2) + (1 | g)", "poly(x, 3) + (0 + z | g)", "poly(x, 3)", "x + I(x^2) + offset(z) + (1 | g)"]
)
def test_other_terms_effects_or_offsets_are_not_nested(larger):
    assert compared("x + (1 | g)", larger) == []


def test_a_removed_term_is_absent():
    """Absorbed effects give the test that a column for each level gives."""
    (absorbed,), (plain,) = compared("x*z - x:z | g", "x*z | g"), compared("x + z + C(g)", "x*z + C(g)")
    assert absorbed == pytest.approx(plain)
    assert compared("x | g", "x*z - x | g") == []
