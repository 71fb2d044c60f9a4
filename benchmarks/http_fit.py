"""Fits over HTTP beside a plain service, the time to restart, and small requests while large fits run."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import orjson
from numpy.testing import assert_allclose

from benchmarks.harness import compare, report
from benchmarks.serving import Server, plain_service, regressd

PLAIN = "FastAPI + scikit-learn"


def fit_request(rows: int, columns: int, **fields: str) -> bytes:
    random = np.random.default_rng(0)
    x = random.normal(size=(columns, rows))
    y = random.normal(size=columns) @ x + random.normal(size=rows)
    data = {f"x{index}": column for index, column in enumerate(x)} | {"y": y}
    return orjson.dumps({"data": data, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)


def answer(server: Server, path: str, body: bytes | None) -> bytes:
    status, content = server.call(path, body)
    assert status == 200, content
    return content


def check(ours: bytes, peers: Mapping[str, bytes]) -> None:
    fit, plain = orjson.loads(ours), orjson.loads(peers[PLAIN])
    estimates = [row["estimate"] for row in fit["coefficients"]]
    assert_allclose(estimates, [plain["intercept"], *plain["coefficients"].values()], atol=1e-10)
    assert_allclose(fit["predictions"], plain["predictions"], atol=1e-9)
    assert_allclose([fit["metrics"][name] for name in plain["metrics"]], list(plain["metrics"].values()))


def large_fit(ours: Server, plains: Mapping[str, Server]) -> None:
    body = fit_request(100_000, 20)
    peers = {name: partial(answer, plain, "/v1/fit", body) for name, plain in plains.items()}
    compare(
        "100,000 x 20 as JSON, end to end", lambda: answer(ours, "/v1/fit", body), peers, check, target=6, repeats=8
    )


def small_fits(ours: Server, plains: Mapping[str, Server]) -> None:
    body = fit_request(400, 10)
    check(answer(ours, "/v1/fit", body), {PLAIN: answer(plains[PLAIN], "/v1/fit", body)})
    rounds = [[server.load("/v1/fit", body, seconds=2)[0] for server in (ours, *plains.values())] for _ in range(2)]
    our_rate, *rates = np.max(rounds, axis=0)
    peers = dict(zip(plains, rates, strict=True))
    report("400 x 10 fits, 8 connections", our_rate, peers, 4, "a second", higher_is_better=True)


def responsiveness(server: Server, seconds: float = 6) -> None:
    """Two callers post large fits without a pause, while a third makes a small request every 5 ms."""
    answer(server, "/v1/fit", fit_request(100, 1, save_as="line"))
    small = {
        "Health checks": ("/healthz", None),
        "Readiness checks": ("/readyz", None),
        "One-row predictions": ("/v1/models/line/predict", b'{"data": {"x0": [1]}}'),
    }
    waits: dict[str, list[float]] = {case: [] for case in small}
    done = threading.Event()

    def keep_fitting(body: bytes) -> None:
        while not done.is_set():
            answer(server, "/v1/fit", body)

    bodies = fit_request(100_000, 20), fit_request(100_000, 20, loss="absolute")
    with ThreadPoolExecutor(2) as callers:
        fitting = [callers.submit(keep_fitting, body) for body in bodies]
        try:
            deadline = time.perf_counter() + seconds
            while time.perf_counter() < deadline:
                for case, (path, body) in small.items():
                    time.sleep(0.005)
                    start = time.perf_counter()
                    answer(server, path, body)
                    waits[case].append(1e3 * (time.perf_counter() - start))
        finally:
            done.set()
    for caller in fitting:
        caller.result()
    for case, times in waits.items():
        report(f"{case} while large fits run, p99", float(np.percentile(times, 99)), {}, target=100)


def main() -> None:
    with regressd() as ours:
        with plain_service() as plain, plain_service({"OMP_NUM_THREADS": "1"}) as serial:
            plains = {PLAIN: plain, "the same on one BLAS thread": serial}
            large_fit(ours, plains)
            small_fits(ours, plains)
        responsiveness(ours)
    start = time.perf_counter()
    with regressd():
        report("From a restart to ready", time.perf_counter() - start, {}, target=3, unit="s")
