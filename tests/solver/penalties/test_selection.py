import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regressd import solver
from regressd.solver.base.errors import InvalidRequest, TooFewRows

LOSSES = ["squared", "logistic", "poisson", "absolute", {"kind": "huber", "delta": 1.0}]


def table(n, p, loss="squared", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = x[:, 0] - x[:, 1] + rng.normal(size=n)
    y = {"logistic": y > 0, "poisson": np.floor(np.exp(y / 2))}.get(str(loss), y)
    return {"X": x, "y": y, "w": rng.uniform(0.5, 2, n), "o": rng.normal(size=n) / 5, "fold": np.arange(n) ** 2 % 5}


def part(data, rows):
    return {name: column[rows] for name, column in data.items()}


def held_out_errors(data, kind, lam, loss="squared", **options):
    """Each fold's mean loss and weight, from a fit to a table that never held its rows."""
    for fold in np.unique(data["fold"]):
        train, test = part(data, data["fold"] != fold), part(data, data["fold"] == fold)
        penalty = {"kind": kind, "lambda": lam * len(train["y"]) / len(data["y"])}
        mean = solver.fit(train, "y ~ X + offset(o)", loss=loss, penalty=penalty, predict=test, **options).predictions
        y, r = test["y"] + 0.0, np.abs(test["y"] - mean)
        losses = {
            "squared": lambda: r**2,  # noqa: B023
            "absolute": lambda: r,  # noqa: B023
            "logistic": lambda: -np.log1p(-r),  # noqa: B023
            "poisson": lambda: mean - y + y * np.log(np.maximum(y, 1) / mean),  # noqa: B023
        }.get(str(loss), lambda: np.where(r < 1, r**2 / 2, r - 0.5))()  # noqa: B023
        yield np.average(losses, weights=test["w"]), test["w"].sum()


@pytest.mark.parametrize(
    ("shape", "kind", "loss"),
    [
        *itertools.product([(50, 4), (25, 60)], ["ridge", "lasso", "elastic_net"], LOSSES[:2]),
        *itertools.product([(50, 4)], ["lasso"], LOSSES[2:]),
        ((3000, 60), "lasso", "squared"),
        ((1200, 135), "ridge", "squared"),
    ],
)
def test_the_curve_is_that_of_separate_fits_to_each_fold(shape, kind, loss):
    data, lambdas = table(*shape, loss), [9.0, 2.1, 1.9, 0.5]
    penalty = {"kind": kind, "lambda": lambdas[::-1], "folds": "fold"}
    found = solver.fit(data, "y ~ X + offset(o)", loss=loss, penalty=penalty, weights="w").sections["penalty"]["path"]
    assert found["lambda"].tolist() == lambdas
    for k in (0, 2):
        errors, weights = np.array(list(held_out_errors(data, kind, lambdas[k], loss, weights="w"))).T
        mean = np.average(errors, weights=weights)
        assert found["cv_error"][k] == pytest.approx(mean, rel=1e-5)
        spread = np.average((errors - mean) ** 2, weights=weights)
        assert found["cv_std_error"][k] == pytest.approx(np.sqrt(spread / (len(errors) - 1)), rel=1e-4)


@pytest.mark.parametrize("change", ["outlying fold", "lone level", "exact fit"])
def test_folds_keep_their_digits(change):
    data = table(50, 4) | {"w": np.ones(50)}
    if change == "outlying fold":
        data["X"][5, 2] = 1e12
    elif change == "lone level":
        data["X"][:, 2] = 0.1 + (np.arange(50) == 5)
    else:
        data["y"] = 1e6 * data["X"][:, 0] + data["o"] + 1e-3 * data["y"]
    result = solver.fit(data, "y ~ X + offset(o)", penalty={"kind": "lasso", "lambda": [1e-3], "folds": "fold"})
    errors, weights = np.array(list(held_out_errors(data, "lasso", 1e-3))).T
    assert result.sections["penalty"]["path"]["cv_error"][0] == pytest.approx(np.average(errors, weights=weights), 1e-5)


@pytest.mark.parametrize(
    ("shape", "loss", "depth"), [((40, 8), "squared", 1e-3), ((30, 30), "squared", 1e-2), ((60, 3), "logistic", 1e-3)]
)
def test_the_automatic_list_starts_where_the_first_term_enters(shape, loss, depth):
    data = table(*shape, loss)
    result = solver.fit(data, "y ~ X + offset(o)", loss=loss, penalty="lasso", weights="w", include=["path"])
    curve, path = result.sections["penalty"]["path"], result.sections["path"]
    assert curve["lambda"][99] == pytest.approx(depth * curve["lambda"][0])
    assert curve["nonzero"][0] == 0 < curve["nonzero"][1]
    assert result.sections["penalty"]["lambda"] == curve["lambda"][np.argmin(curve["cv_error"])]
    penalty = {"kind": "lasso", "lambda": path["lambda"][40]}
    alone = solver.fit(data, "y ~ X + offset(o)", loss=loss, penalty=penalty, weights="w")
    assert_allclose(path["coefficients"][40], list(alone.estimates.values()), atol=1e-5)


def test_the_largest_lambda_respects_bounds():
    data = table(60, 3)
    data["y"] = data["X"][:, 0] * 3 - data["X"][:, 1] * 4
    result = solver.fit(data, "y ~ X", penalty="lasso", bounds={"X": [0, None]}, include=["path"])
    assert result.sections["penalty"]["path"]["nonzero"][:2].tolist() == [0, 1]
    assert result.sections["path"]["coefficients"][:, 1:].min() == 0


def test_the_list_is_extended_while_its_edge_is_best():
    data = table(80, 5)
    data["y"] = 1e5 * data["X"][:, 2] + data["y"]
    result = solver.fit(data, "y ~ X", penalty="lasso")
    assert len(result.sections["penalty"]["path"]["lambda"]) in range(133, 500, 33)  # A tenfold fall is 33 steps.
    assert result.metrics["rmse"] < 1.2


def test_a_list_that_never_turns_up_says_so():
    data = table(30, 3)
    result = solver.fit(data | {"y": data["X"][:, 0]}, "y ~ X", penalty="lasso")
    assert "lambda_at_edge" in [notice.code for notice in result.warnings]


def test_the_1se_rule_takes_the_largest_lambda_within_one_standard_error():
    section = solver.fit(table(60, 8), "y ~ X", penalty={"kind": "lasso", "rule": "1se"}).sections["penalty"]
    curve, best = section["path"], np.argmin(section["path"]["cv_error"])
    within = curve["lambda"][curve["cv_error"] <= curve["cv_error"][best] + curve["cv_std_error"][best]]
    assert section["lambda"] == within.max() > curve["lambda"][best]


def test_the_path_of_one_lambda_ends_at_its_fit():
    result = solver.fit(table(40, 4), "y ~ X", penalty={"kind": "lasso", "lambda": 2}, include=["path"])
    path = result.sections["path"]
    assert path["lambda"][-1] == 2 and not path["coefficients"][0, 1:].any()
    assert_allclose(path["coefficients"][-1], list(result.estimates.values()))


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize("method", ["auto", "coordinate_descent"])
def test_lambda_zero_is_least_squares(kind, method):
    data = table(30, 3)
    result = solver.fit(data, "y ~ X", penalty={"kind": kind, "lambda": 0}, method=method)
    expected = np.linalg.lstsq(np.column_stack([np.ones(30), data["X"]]), data["y"])[0]
    assert_allclose(list(result.estimates.values()), expected)
    with pytest.raises(TooFewRows):
        solver.fit(table(5, 9), "y ~ X", penalty={"kind": kind, "lambda": 0})


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_constant_and_repeated_columns_are_reported(loss):
    data = table(40, 3, loss)
    data |= {"a": data["X"][:, 0], "b": data["X"][:, 0], "c": np.full(40, 0.1), "d": data["X"][:, 1]}
    penalty = {"kind": "lasso", "lambda": 1}
    plain = solver.fit(data, "y ~ a + d", penalty=penalty, loss=loss).estimates
    padded = solver.fit(data, "y ~ a + c + d", penalty=penalty, loss=loss)
    assert padded.estimates == pytest.approx(plain | {"c": 0}) and "'c'" in padded.warnings[0].detail
    excluded = solver.fit(data, "y ~ a + b + d", penalty=penalty | {"exclude": ["a", "b"]}, loss=loss)
    assert np.isnan(excluded.estimates["b"]) and excluded.warnings[0].code == "redundant_terms"
    copied = solver.fit(data, "y ~ a + b + d", penalty=penalty, loss=loss)
    assert copied.estimates == pytest.approx(plain | {"b": 0}) and "'b'" in copied.warnings[0].detail


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_a_constant_response_has_no_slopes(kind):
    result = solver.fit(table(20, 2) | {"y": np.full(20, 0.3)}, "y ~ X", penalty=kind)
    assert list(result.estimates.values()) == [0.3, 0, 0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": {"kind": "lasso", "lambda": -1}}, "-1"),
        ({"penalty": {"kind": "lasso", "lambda": [1, float("nan")]}}, "nan"),
        ({"penalty": {"kind": "lasso", "lambda": "big"}}, "big"),
        ({"penalty": {"kind": "lasso", "lambda": []}}, "empty"),
        ({"penalty": {"kind": "ridge", "lambda": 1e308}}, "too large"),
        ({"penalty": {"kind": "elastic_net", "l1_ratio": 1.5}}, "1.5"),
        ({"penalty": {"kind": "ridge", "l1_ratio": 0.5}}, "elastic_net"),
        ({"penalty": {"kind": "lasso", "lambda": 1, "folds": 3}}, "one number"),
        ({"penalty": {"kind": "lasso", "rule": "best"}}, "1se"),
        ({"penalty": {"kind": "lasso", "exclude": ["Z"]}}, "'Z'"),
        ({"penalty": {"kind": "lasso", "exclude": ["X"]}}, "no term"),
        ({"penalty": "lasso", "method": "qr"}, "lasso"),
        ({"penalty": "ridge", "method": "svd", "bounds": {"X": [0, 1]}}, "bounds"),
        ({"penalty": "ridge", "method": "normal", "loss": "absolute"}, "absolute"),
        ({"penalty": "lasso", "method": "coordinate_descent", "loss": "absolute"}, "smooth"),
        ({"method": "coordinate_descent"}, "penalty"),
    ],
)
def test_requests_that_cannot_be_served_are_refused(options, words):
    with pytest.raises(InvalidRequest, match=words):
        solver.fit(table(20, 3), "y ~ X", **options)


@pytest.mark.parametrize("seed", [11, 17, 41, 238, 249, 269])
def test_a_lasso_that_chooses_its_largest_lambda_gives_an_exact_zero(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 20))
    assert solver.fit({"x": x, "y": y}, penalty="lasso").estimates == {"(Intercept)": pytest.approx(y.mean()), "x": 0}


def test_a_level_whose_rows_all_look_like_outliers_enters_the_path():
    i = np.arange(40)
    data = {"d": i % 5 == 0, "y": 20 * (i % 5 == 0) + (i * 7 % 11 - 5) / 5}
    result = solver.fit(data, loss="huber", penalty="lasso", include=["path"])
    path = result.sections["path"]
    alone = solver.fit(data, loss="huber", penalty={"kind": "lasso", "lambda": path["lambda"][50]})
    assert path["coefficients"][50][1] == pytest.approx(alone.estimates["d"], rel=1e-5)
    assert result.estimates["d"] == pytest.approx(20, abs=0.5)
