"""Absorbed effects, instruments and large categories, from stored datasets over HTTP.

The peers have their tables in memory, and scikit-learn's time includes encoding the labels.
fixest is left out unless `Rscript` has it.
"""

import io
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from benchmarks.harness import best_time, report
from benchmarks.serving import Server, regressd
from benchmarks.stored import encode, post

Columns = dict[str, np.ndarray]

WORKERS, YEARS, FIRMS = 100_000, 10, 4_348
PANELS = {"random": "a random firm in each row", "movers": "2% move each year", "dealt": "firms dealt out in order"}
OPTIONS: dict[str, dict[str, Any]] = {
    "hc1": {"std_errors": "hc1"},
    "hc3": {"std_errors": "hc3"},
    "clusters": {"cluster": "region"},
    "weights": {"weights": "w"},
    "validation": {"validate": 5},
    "diagnostics": {"include": ["diagnostics"]},
    "ANOVA": {"include": ["anova"]},
    "ridge": {"penalty": {"kind": "ridge", "lambda": 10}},
    "logistic": {"loss": "logistic", "formula": "event ~ x1 + x2 + store"},
    "Poisson": {"loss": "poisson", "formula": "count ~ x1 + x2 + store"},
    "probit": {"loss": "probit", "formula": "event ~ x1 + x2 + store"},
    "negative binomial": {"loss": "negative_binomial", "formula": "count ~ x1 + x2 + store"},
    "Huber": {"loss": "huber"},
    "a quantile": {"loss": {"kind": "quantile", "tau": 0.9}},
    "a custom loss": {"loss": {"kind": "custom", "expression": "log(cosh(r))"}},
    "a logistic lasso": {
        "loss": "logistic",
        "formula": "event ~ x1 + x2 + store",
        "penalty": {"kind": "lasso", "lambda": 50},
    },
    "tuned ridge": {"penalty": "ridge"},
    "two-way clusters": {"cluster": ["region", "store"]},
    "hac": {"std_errors": "hac", "time": "w"},
    "the covariance": {"include": ["covariance"]},
    "bounds": {"bounds": {"x1": [0, 0.2]}},
    "a tuned lasso": {"penalty": "lasso"},
    "tuned logistic ridge": {"loss": "logistic", "formula": "event ~ x1 + x2 + store", "penalty": "ridge"},
    "the bootstrap": {"std_errors": "bootstrap"},
    "ordinal": {"loss": "ordinal", "formula": "grade ~ x1 + x2 + store"},
    "multinomial": {"loss": "multinomial", "formula": "grade ~ x1 + x2 + store"},
    "Cox": {"formula": "Surv(w, event) ~ x1 + x2 + store"},
    "Firth": {"loss": "logistic", "formula": "event ~ x1 + x2 + store", "penalty": "firth", "interval_method": "wald"},
}


def panel(kind: str) -> Columns:
    random, n = np.random.default_rng(0), WORKERS * YEARS
    worker, year = np.divmod(np.arange(n), YEARS)
    steps = (random.random((WORKERS, YEARS)) < 0.02) * random.integers(-5, 6, (WORKERS, YEARS))  # To a nearby firm.
    moved = (random.integers(FIRMS, size=(WORKERS, 1)) + steps.cumsum(axis=1)).ravel()
    firm = {"random": random.integers(FIRMS, size=n), "movers": moved, "dealt": np.arange(n)}[kind] % FIRMS
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in (worker, firm, year))
    z, x2, shared, noise = random.normal(size=(4, n))
    x1 = z + shared + effects / 2
    outcomes = {"y": x1 + x2 / 2 + effects + shared + noise, "count": random.poisson(np.exp((x1 + x2 + effects) / 5))}
    return {"worker": worker, "firm": firm, "year": year, "x1": x1, "x2": x2, "z": z, **outcomes}


def categories(n: int, **levels: int) -> Columns:
    random = np.random.default_rng(0)
    codes = {name: random.integers(count, size=n) for name, count in levels.items()}
    x1, x2, noise = random.normal(size=(3, n))
    eta = (x1 - x2 + sum(random.normal(size=levels[name])[own] for name, own in codes.items())) / 3
    return {name: np.char.add("level ", own.astype(str)) for name, own in codes.items()} | {
        "x1": x1,
        "x2": x2,
        "y": eta + noise,
        "grade": np.digitize(eta + noise, [-0.5, 0.5]),
        "event": 1.0 * (random.random(n) < 1 / (1 + np.exp(-eta))),
        "count": random.poisson(np.exp(eta)),
        "w": random.uniform(1, 3, n),
        "region": random.integers(50, size=n),
    }


def fitter(server: Server, table: Columns) -> Callable[..., tuple[float, Any]]:
    """Stores the table, and gives a function that times a fit to it."""
    pl.DataFrame(table).write_ipc(file := io.BytesIO())
    request = {"dataset": post(server, "/v1/datasets", file.getvalue())["id"], "predict": False}
    return lambda **fields: best_time(partial(post, server, "/v1/fit", encode(request | fields)), repeats=7)


def fixest(table: Columns, formulas: list[str]) -> list[dict[str, float] | None]:
    has_it = ["Rscript", "-e", "library(fixest)"]
    if not shutil.which("Rscript") or subprocess.run(has_it, capture_output=True).returncode:
        return [None] * len(formulas)
    with tempfile.TemporaryDirectory() as folder:
        np.array(list(table.values()), float).tofile(path := Path(folder, "columns"))
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(path), ",".join(table), *formulas]
        return list(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def absorbed(server: Server, kind: str) -> None:
    import fereg
    import pandas as pd

    frame, fit = pd.DataFrame(table := panel(kind)), fitter(server, table)
    cases = {"Two factors": "y ~ x1 + x2 | worker + firm", "Three factors": "y ~ x1 + x2 | worker + firm + year"}
    in_r = dict(zip(cases, fixest(table, list(cases.values())), strict=True))
    cases |= {
        "Two-stage least squares": "y ~ x2 | worker + firm | x1 ~ z",
        "Poisson": "count ~ x1 + x2 | worker + firm",
    }
    for name, formula in cases.items():
        loss, peer = ("poisson", fereg.fepois) if name == "Poisson" else ("squared", fereg.feols)
        ours, reply = fit(formula=formula, loss=loss, cluster="firm")
        theirs, result = best_time(partial(peer, formula, frame, vcov={"CRV1": "firm"}))
        row, case = (
            next(row for row in reply["coefficients"] if row["term"] == "x1"),
            f"{name}, 1,000,000 rows, {PANELS[kind]}",
        )
        assert_allclose(row["estimate"], result.coef()["x1"], rtol=1e-5)
        # fereg's likelihood fits also adjust for the number of coefficients.
        assert_allclose(row["std_error"], result.se()["x1"], rtol=0.1 if name == "Poisson" else 1e-4)
        report(case, 1e3 * ours, {"fereg": 1e3 * theirs}, target=2)
        if found := in_r.get(name):
            assert_allclose([row["estimate"], row["std_error"]], [found["estimate"], found["std_error"]], rtol=1e-4)
            report(case, 1e3 * ours, {"fixest": 1e3 * found["seconds"]}, target=4)


def one_category(server: Server) -> None:
    fit = partial(fitter(server, categories(150_000, store=1_200)), formula="y ~ x1 + x2 + store")
    plain = fit()[0]
    report("One category of 1,200 levels, 150,000 rows", 1e3 * plain, {})
    for name, fields in OPTIONS.items():
        report(f"The same with {name}, over the plain fit", fit(**fields)[0] / plain, {}, target=8, unit="times")


def ridge(server: Server) -> None:
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import OneHotEncoder

    table, names = categories(160_000, store=2_500, product=1_000, town=300), ("store", "product", "town")
    fit, labels = fitter(server, table), np.column_stack([table[name] for name in names]).astype(object)

    def peer(model: Any, response: str) -> Any:
        dummies = OneHotEncoder(drop="first").fit_transform(labels)
        return model.fit(sparse.hstack([np.c_[table["x1"], table["x2"]], dummies], format="csr"), table[response])

    # The tolerances are those at which the peer has about five digits.
    peers = {"y": Ridge(10, tol=1e-8), "event": LogisticRegression(C=1 / 20, tol=1e-8, solver="newton-cg")}
    for (response, model), loss in zip(peers.items(), ("squared", "logistic"), strict=True):
        fields = {"formula": f"{response} ~ x1 + x2 + store + product + town", "loss": loss}
        fields["penalty"] = {"kind": "ridge", "lambda": 10, "standardize": False}  # type: ignore[assignment]
        (ours, reply), (theirs, found) = fit(**fields), best_time(partial(peer, model, response))
        assert_allclose([row["estimate"] for row in reply["coefficients"][1:]], found.coef_.ravel(), atol=1e-4)
        case = f"Ridge, {loss} loss, three categories of 3,800 levels, 160,000 rows"
        report(case, 1e3 * ours, {"scikit-learn, sparse": 1e3 * theirs}, target=3)
    fit(**fields, save_as="large")
    fitter(server, categories(2_000, **dict.fromkeys(names, 3)))(**fields, save_as="small")
    row = encode({"data": {"x1": [0.5], "x2": [0.5], **{name: ["level 1"] for name in names}}})
    rates = {name: server.load(f"/v1/models/{name}/predict", row, seconds=3)[0] for name in ("large", "small")}
    report(
        "One-row predictions from that model",
        rates["large"],
        {"three levels each": rates["small"]},
        0.8,
        "a second",
        True,
    )


def main() -> None:
    with regressd() as server:
        for kind in PANELS:
            absorbed(server, kind)
        one_category(server)
        ridge(server)
