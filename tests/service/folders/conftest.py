import numpy as np
import polars as pl
import pytest


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def frame():
    """Sorted by `g`, so that no partition has every level."""
    random = np.random.default_rng(0)
    n = 3_000
    a, b, g = random.normal(100, 1, n), random.normal(size=n), np.sort(random.choice(["p", "q", "r"], n))
    y = a - 100 + 2 * b + (g == "q") + random.normal(size=n)
    columns = {"a": a, "b": np.where(random.random(n) < 0.01, np.nan, b), "g": g, "y": y}
    return pl.DataFrame(columns | {"w": random.random(n), "hit": y > 0, "k": random.poisson(np.exp(b / 3))})
