"""On data drawn from the model, default 95% intervals cover the truth about 95% of the time."""

import numpy as np
import pytest
from scipy import stats

from regressd import solver

N, TRIALS, SLOPE = 240, 200, 0.5
LOSSES = {
    "squared": "squared",
    "absolute": "absolute",
    "quantile": {"kind": "quantile", "tau": 0.75},
    "huber": "huber",
    "custom": {"kind": "custom", "expression": "log(cosh(r))"},
    "logistic": "logistic",
    "binomial": {"kind": "binomial", "trials": "n"},
    "poisson": "poisson",
    "gamma": "gamma",
}
CASES = [(loss, kind) for loss in LOSSES for kind in ("plain", "weights", "frequency", "hc3", "cluster")]
CASES += [("squared", "sigma"), ("squared", "hac"), ("curve", "plain"), ("curve", "weights"), ("curve", "sigma")]
OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "frequency": {"frequency": "f"},
    "sigma": {"sigma": "1/sqrt(w)"},
    "hc3": {"std_errors": "hc3"},
    "cluster": {"cluster": "pair"},
    "hac": {"std_errors": {"kind": "hac", "lags": 8}, "time": "t"},
}


def responses(random, loss, eta, w):
    """Each is the mean of w draws or, where that has no meaning, has a variance of 1/w."""
    if loss in ("logistic", "binomial"):
        trials = w * 5 if loss == "binomial" else 1
        return random.binomial(trials, 1 / (1 + np.exp(-eta))) / trials
    if loss == "poisson":
        return random.poisson(w * np.exp(eta)) / w
    if loss == "gamma":
        return random.gamma(3 * w, np.exp(eta) / (3 * w))
    noise = random.normal(size=len(eta)) - (stats.norm.ppf(0.75) if loss == "quantile" else 0)
    return (np.exp(eta) if loss == "curve" else eta) + noise / np.sqrt(w)


def draw(random, loss, kind):
    x, w = random.uniform(-1.5, 1.5, N), random.integers(1, 9, N) if kind in ("weights", "sigma") else np.ones(N, int)
    if kind == "frequency":
        x = np.round(x * 4) / 4
    y = responses(random, loss, 0.2 + SLOPE * x, w)
    data = {"x": x, "y": y, "w": w + 0.5 * (loss == "logistic"), "n": np.full(N, 5), "t": np.arange(N)}
    if kind in ("cluster", "hac"):  # Each row comes twice, so that classical errors would cover only 83%.
        return {name: np.repeat(column, 2) for name, column in data.items()} | {
            "pair": np.arange(2 * N) // 2,
            "t": np.arange(2 * N),
        }
    if kind == "frequency":
        distinct, counts = np.unique(np.array([x, y]), axis=1, return_counts=True)
        return {"x": distinct[0], "y": distinct[1], "f": counts, "n": np.full(len(counts), 5)}
    return data


def assert_about_95_percent(hits):
    # Three standard errors of the simulation each way, and one point for what is only asymptotic.
    assert abs(np.mean(hits) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / len(hits)) + 0.01 and not all(hits)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "kind"), CASES)
def test_intervals_cover_the_slope(loss, kind):
    random, hits = np.random.default_rng(0), []
    curve = {"formula": "y ~ exp(a + b*x)", "parameters": ["a", "b"], "start": {"a": 0, "b": 1}}
    model = curve if loss == "curve" else {"formula": "y ~ x", "loss": LOSSES[loss]}
    for _ in range(2 * TRIALS):
        slope = solver.fit(draw(random, loss, kind), **model, **OPTIONS[kind]).coefficients[1]
        hits.append(slope.lower <= SLOPE <= slope.upper)
    assert_about_95_percent(hits)


@pytest.mark.slow
@pytest.mark.parametrize(("tau", "rows"), [(0.9, 7), (0.99, 5), (0.5, 3)])
def test_intervals_cover_the_slope_of_a_quantile_beside_small_levels(tau, rows):
    random, slopes = np.random.default_rng(0), []
    for _ in range(TRIALS):
        store, (x, noise) = random.integers(40, size=40 * rows), random.normal(size=(2, 40 * rows))
        data, loss = {"store": store, "x": x, "y": SLOPE * x + noise}, {"kind": "quantile", "tau": tau}
        slopes.append(solver.fit(data, "y ~ x + C(store)", loss=loss).coefficients[1])
    assert_about_95_percent([slope.lower <= SLOPE <= slope.upper for slope in slopes])
    assert np.median([slope.std_error for slope in slopes]) < 1.5 * np.std([slope.estimate for slope in slopes])


@pytest.mark.slow
@pytest.mark.parametrize("power", [0, 0.5])
def test_huber_intervals_cover_the_slope_of_few_rows_with_skewed_weights(power):
    random, slopes = np.random.default_rng(0), []
    for _ in range(2 * TRIALS):
        (x, noise), w = random.normal(size=(2, 25)), random.lognormal(0, 1.3, 25)
        data = {"x": x, "y": SLOPE * x + noise / w**power, "w": w}
        slopes.append(solver.fit(data, "y ~ x", loss="huber", weights="w").coefficients[1])
    assert_about_95_percent([slope.lower <= SLOPE <= slope.upper for slope in slopes if slope.std_error > 0])


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_bootstrap_intervals_cover_the_slope(loss):
    random, options = np.random.default_rng(0), {"loss": loss, "std_errors": "bootstrap", "resamples": 120}
    slopes = [solver.fit(draw(random, loss, "plain"), "y ~ x", **options).coefficients[1] for _ in range(TRIALS // 2)]
    assert_about_95_percent([slope.lower <= SLOPE <= slope.upper for slope in slopes])


@pytest.mark.parametrize("kind", ["plain", "weights", "frequency", "sigma", "hc3"])
def test_prediction_intervals_cover_new_rows_of_every_weight(kind):
    random, hits, weights = np.random.default_rng(0), [], []
    for _ in range(20):
        new = draw(random, "squared", "plain" if kind == "frequency" else kind)
        found = solver.fit(draw(random, "squared", kind), "y ~ x", predict=new, interval="prediction", **OPTIONS[kind])
        hits += list((found.prediction.lower <= new["y"]) & (new["y"] <= found.prediction.upper))
        weights += list(new["w"])
    for weight in (min(weights), max(weights)):
        assert_about_95_percent(np.array(hits)[np.array(weights) == weight])
