"""How long a job takes from end to end beside huey, and how soon a canceled or orphaned one is dealt with."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
from numpy.testing import assert_allclose

from benchmarks.harness import report
from benchmarks.serving import ROOT, Server, regressd, run_server

_X, _Y = np.random.default_rng(0).normal(size=(2, 20_000)).tolist()
SMALL = json.dumps({"data": {"x": _X[:100], "y": _Y[:100]}, "formula": "y ~ x"}).encode()
LONG = json.dumps(
    {"data": {"x": _X, "y": _Y}, "loss": "huber", "std_errors": "bootstrap", "resamples": 10_000}
).encode()


def call(server: Server, path: str, body: bytes | None = None) -> Any:
    status, content = server.call(path, body)
    assert status < 300, content
    return json.loads(content)


def run_job(server: Server, body: bytes) -> Any:
    job = call(server, f"/v1/jobs/{call(server, '/v1/jobs', body)['id']}?wait=100")
    assert job["status"] == "succeeded", job
    return job["result"]


def _seconds_until(condition: Callable[[], Any]) -> float:
    start = time.perf_counter()
    while not condition():
        assert time.perf_counter() - start < 60
        time.sleep(0.01)
    return time.perf_counter() - start


def _start_long_job(server: Server) -> str:
    job = f"/v1/jobs/{call(server, '/v1/jobs', LONG)['id']}"
    _seconds_until(lambda: call(server, job)["progress"]["fraction"] > 0)
    return job


def _is_idle(server: Server) -> bool:
    def spent() -> float:
        return sum(child.cpu_times().user for child in psutil.Process(server.process.pid).children())

    before = spent()
    time.sleep(0.1)
    return spent() - before < 0.02


@contextmanager
def _huey() -> Iterator[Server]:
    """`huey_service` and its consumer. One worker is its quickest for one job at a time."""
    module = "benchmarks.huey_service"
    polling = ["--delay", "0.001", "--max-delay", "0.001", "--no-periodic", "--quiet"]
    consume = [sys.executable, "-m", "huey.bin.huey_consumer", f"{module}.huey", *polling]
    serve = [sys.executable, "-m", "uvicorn", f"{module}:app", "--port", "{port}", "--no-access-log"]
    with (
        tempfile.TemporaryDirectory() as folder,
        run_server(serve, {"QUEUE_FOLDER": folder}) as server,
        subprocess.Popen(consume, cwd=ROOT, env=os.environ | {"QUEUE_FOLDER": folder}) as consumer,
    ):
        try:
            yield server
        finally:
            consumer.terminate()


def _median_job(server: Server, n: int, p: int) -> float:
    """Milliseconds from posting a table to having its coefficients, which are checked."""
    table = np.random.default_rng(n).normal(size=(p + 1, n))
    columns = {"y": table[0].tolist()} | {f"x{j}": x.tolist() for j, x in enumerate(table[1:])}
    body = json.dumps({"data": columns, "predict": False}).encode()
    expected = np.linalg.lstsq(np.c_[np.ones(n), table[1:].T], table[0])[0]
    assert_allclose([row["estimate"] for row in run_job(server, body)["coefficients"]], expected, atol=1e-9)
    times = [_seconds_until(lambda: run_job(server, body)) for _ in range(100 if n < 10_000 else 9)]
    return 1e3 * statistics.median(times)


def _beside_huey() -> None:
    shapes = ((700, 6), (140_000, 13))
    with _huey() as server:  # One at a time, as huey's polling would slow its rival.
        theirs = [_median_job(server, *shape) for shape in shapes]
    with regressd(log_requests=False) as server:
        for (n, p), peer in zip(shapes, theirs, strict=True):
            case = f"A job on {n:,} x {p} as JSON, from posting to its result"
            report(case, _median_job(server, n, p), {"FastAPI + huey + scikit-learn": peer}, 1)


def main() -> None:
    _beside_huey()
    with tempfile.TemporaryDirectory() as folder, regressd(data_dir=folder) as server:
        assert run_job(server, SMALL) == call(server, "/v1/fit", SMALL)
        times = [_seconds_until(lambda: run_job(server, SMALL)) for _ in range(100)]
        report("A small job, from posting to its result: median", 1e3 * statistics.median(times), {}, 150)
        report("The same: slowest of 100", 1e3 * max(times), {}, 150)

        call(server, f"{_start_long_job(server)}/cancel", b"")
        report("From canceling a job to an idle processor", 1e3 * _seconds_until(lambda: _is_idle(server)), {}, 1000)

        job = _start_long_job(server)
        with regressd(data_dir=folder, job_drain_seconds=0) as replica:
            server.process.kill()
            takeover = _seconds_until(lambda: call(replica, job)["attempts"] == 2)
            report("From kill -9 to another replica running the job", takeover, {}, 15, unit="s")
