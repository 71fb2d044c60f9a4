"""Each feature as a request, and the quickest Python library that does the same work.

A peer takes a polars frame and returns the slopes, with no inference. `python -m benchmarks.features
FEATURE FILE` is the script that one would write in place of the command line, so each imports its own library.
"""

import json
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl


def make_table(n: int, p: int, response: str) -> pl.DataFrame:
    random = np.random.default_rng(n)
    x = random.normal(size=(n, p)) + 0.5 * random.normal(size=(n, 1))
    eta = x @ (random.normal(size=p) / np.sqrt(p))
    y = {
        "number": lambda: eta + random.standard_t(5, n),
        "label": lambda: 1.0 * (random.logistic(size=n) < eta),
        "count": lambda: 1.0 * random.poisson(np.exp(eta / 2)),
        "curve": lambda: 3 * np.exp(-0.6 * x[:, 0]) + 1 + random.normal(size=n),
    }[response]()
    return pl.DataFrame(x, [f"x{j}" for j in range(p)]).with_columns(g=np.arange(n) % (n // 70), y=y)


def _arrays(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return frame.drop("g", "y").to_numpy(), frame["y"].to_numpy()


def _sklearn(name: str, **options: Any) -> Callable[[pl.DataFrame], Any]:
    def fit(frame: pl.DataFrame) -> Any:
        from sklearn import linear_model

        return np.ravel(getattr(linear_model, name)(**options).fit(*_arrays(frame)).coef_)

    return fit


def _statsmodels(name: str, **options: Any) -> Callable[[pl.DataFrame], Any]:
    def fit(frame: pl.DataFrame) -> Any:
        import statsmodels.api as sm

        x, y = _arrays(frame)
        return getattr(sm, name)(y, sm.add_constant(x)).fit(**options).params[1:]

    return fit


def _curve_fit(frame: pl.DataFrame) -> Any:
    from scipy.optimize import curve_fit

    x, y = frame["x0"].to_numpy(), frame["y"].to_numpy()
    return curve_fit(lambda x, c, a, k: a * np.exp(-k * x) + c, x, y, [1, 2, 0.5])[0][1:]


def _polars_ols(frame: pl.DataFrame) -> Any:
    import polars_ols  # noqa: F401 (it adds the least_squares namespace)

    fit = pl.col("y").least_squares.ols(*frame.drop("g", "y").columns, add_intercept=True, mode="statistics")
    return frame.group_by("g").agg(fit).sort("g")[0, 1]["coefficients"][:-1]


class Feature(NamedTuple):
    """`tolerance` is how far the slopes may differ: more where the peer stops early or has other folds."""

    request: dict[str, Any]
    response: str
    library: str
    peer: Callable[[pl.DataFrame], Any]
    tolerance: float = 1e-6


NEWTON = {"solver": "newton-cholesky", "tol": 1e-8}
CURVE = {"formula": "y ~ a*exp(-k*x0) + c", "parameters": ["c", "a", "k"], "start": {"c": 1, "a": 2, "k": 0.5}}
FEATURES = {
    "Least squares": Feature({}, "number", "Ridge", _sklearn("Ridge", alpha=1e-9)),
    "HC3 errors": Feature({"std_errors": "hc3"}, "number", "statsmodels", _statsmodels("OLS", cov_type="HC3")),
    "Tuned ridge": Feature(
        {"penalty": "ridge"}, "number", "RidgeCV", _sklearn("RidgeCV", alphas=np.logspace(-2, 5, 100)), 0.05
    ),
    "Tuned lasso": Feature({"penalty": "lasso"}, "number", "LassoCV", _sklearn("LassoCV"), 0.05),
    "Logistic": Feature(
        {"loss": "logistic"}, "label", "newton-cholesky", _sklearn("LogisticRegression", C=np.inf, **NEWTON)
    ),
    "Poisson": Feature(
        {"loss": "poisson"}, "count", "newton-cholesky", _sklearn("PoissonRegressor", alpha=0, **NEWTON)
    ),
    "Huber": Feature({"loss": "huber"}, "number", "HuberRegressor", _sklearn("HuberRegressor", alpha=0), 0.05),
    "Median": Feature({"loss": "absolute"}, "number", "statsmodels", _statsmodels("QuantReg"), 1e-2),
    "Curve": Feature(CURVE, "curve", "curve_fit", _curve_fit, 1e-4),
    "Groups": Feature({"by": "g"}, "number", "polars-ols", _polars_ols),
}

if __name__ == "__main__":
    print(json.dumps(list(map(float, FEATURES[sys.argv[1]].peer(pl.read_csv(sys.argv[2]))))))
