"""How long a small job takes from end to end, and how soon a canceled or orphaned one is dealt with."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from benchmarks.harness import report
from benchmarks.serving import Server, regressd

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


def main() -> None:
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
