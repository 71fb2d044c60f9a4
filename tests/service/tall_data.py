"""A table to be cut into partitions, requests that reach every method, and a way to compare their replies."""

from unittest.mock import ANY

import numpy as np
import polars as pl
import pytest

REQUESTS = {
    "least squares": {"formula": "y ~ a + b + g", "predict": True, "interval": "prediction"},
    "learned terms": {"formula": "y ~ spline(a, 3) + scale(b)*g", "weights": "w", "method": "qr"},
    "ridge": {"formula": "y ~ a + b + g", "penalty": {"kind": "ridge", "lambda": 30}},
    "cross-validated lasso": {"formula": "y ~ a + b + g + w", "penalty": "lasso"},
    "logistic": {"formula": "hit ~ a + b + g", "loss": "logistic"},
    "poisson": {"formula": "k ~ a + b", "loss": "poisson", "std_errors": "hc1"},
    "gamma": {"formula": "exp(y/4) ~ a + b", "loss": "gamma"},
    "by": {"formula": "y ~ a + b", "by": "g"},
    "clusters and folds": {"formula": "y ~ a + b", "cluster": "k", "validate": 3},
    "diagnostics": {"formula": "y ~ a + b", "include": ["diagnostics", "residuals"]},
    "huber": {"formula": "y ~ a + b", "loss": "huber"},
    "median": {"formula": "y ~ a + b", "loss": "absolute"},
    "curve": {"formula": "k ~ p*exp(q*b)", "parameters": ["p", "q"], "start": {"p": 1, "q": 0.3}},
}
# How an optimum was reached may depend on the partitions. What it is may not.
_INCIDENTAL = {"solver"}


def tall_frame(n=3_000):
    """Sorted by `g`, so that no partition has every level."""
    random = np.random.default_rng(0)
    a, b, g = random.normal(100, 1, n), random.normal(size=n), np.sort(random.choice(["p", "q", "r"], n))
    y = a - 100 + 2 * b + (g == "q") + random.normal(size=n)
    columns = {"a": a, "b": np.where(random.random(n) < 0.01, np.nan, b), "g": g, "y": y}
    return pl.DataFrame(columns | {"w": random.random(n), "hit": y > 0, "k": random.poisson(np.exp(b / 3))})


def to_ten_digits(reply):
    """Equal to any reply whose numbers agree with these. Tiny ones, such as p-values, need only be as tiny."""
    if isinstance(reply, dict):
        return {name: ANY if name in _INCIDENTAL else to_ten_digits(part) for name, part in reply.items()}
    if isinstance(reply, list):
        return list(map(to_ten_digits, reply))
    return pytest.approx(reply, rel=1e-10, abs=1e-11) if isinstance(reply, float) else reply
