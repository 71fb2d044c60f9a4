"""A term in `tests` and `derived` is found as the formula wrote it, and not only as the reply prints it."""

import numpy as np
import pytest

from regressd import solver

T = np.arange(24.0)
DATA = {"t": T, "x": np.sin(T * T) + 2, "y": np.cos(3 * T) + T / 9, "g": ["a", "b-c", "b - c"] * 8}


@pytest.mark.parametrize(
    ("terms", "written", "printed"),
    [
        ("lag(x,2)", "lag(x,2)", "lag(x, 2)"),
        ("log( x )", "log( x )", "log(x)"),
        ("x + x ^ 2", "x ^ 2", "x^2"),
        ("I(x+t)", "I(x+t)", "I(x + t)"),
        ("g", "g[b-c]", "g[b-c]"),
        ("g", "g[b - c]", "g[b - c]"),
    ],
)
def test_a_derived_value_finds_its_term(terms, written, printed):
    result = solver.fit(DATA, f"y ~ {terms}", time="t", derived={"twice": f"2*{written}"})
    row, found = next(row for row in result.coefficients if row.term == printed), result.sections["derived"][0]
    assert [found["estimate"], found["std_error"]] == pytest.approx([2 * row.estimate, 2 * row.std_error])


def test_a_basis_is_tested_whole():
    result = solver.fit(DATA, "y ~ poly(x,2)", tests=["poly(x,2) = 0"])
    assert result.sections["tests"][0]["statistic"] == pytest.approx(result.metrics["f_statistic"])


@pytest.mark.parametrize(("formula", "loss"), [("k ~ x", "multinomial"), ("k ~ x", "ordinal"), ("Surv(t) ~ x", "cox")])
def test_a_derived_value_of_one_coefficient_has_its_error_in_models_with_their_own_layout(formula, loss):
    data = DATA | {"k": T % 3}
    name = next(iter(solver.fit(data, formula, loss=loss).estimates))
    result = solver.fit(data, formula, loss=loss, derived={"same": f"`{name}`"})
    assert result.sections["derived"][0]["std_error"] == pytest.approx(result.coefficients[0].std_error)
