"""Servers on loopback for the benchmarks and tests, and load from wrk."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

ROOT = Path(__file__).parents[1]
# Under a write timeout, httpx copies the rest of the body after every send, and that time is not the server's.
TIMEOUT = httpx.Timeout(120, write=None)

_WRK_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open(os.getenv("BODY"), "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\\n[%f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Server:
    port: int
    process: "subprocess.Popen[bytes]"
    log: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def call(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        """A GET, or a POST of JSON, through a client that adds almost nothing to the time."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()

    def load(self, path: str, body: bytes, seconds: int = 4, connections: int = 8) -> tuple[float, float]:
        """Requests a second, and the 99th percentile in milliseconds. Any failed request is an error."""
        script, content = self.log.with_name("post.lua"), self.log.with_name("body")
        script.write_text(_WRK_SCRIPT)
        content.write_bytes(body)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-s", str(script), self.url + path]
        output = subprocess.check_output(command, env=os.environ | {"BODY": str(content)}, text=True)
        rate, p99, failures = json.loads(output.splitlines()[-1])
        assert failures == 0, output
        return rate, p99


@contextmanager
def run_server(
    command: Sequence[str], environment: Mapping[str, str] | None = None, ready: str = "/readyz"
) -> Iterator[Server]:
    """Run `command`, with a free port in place of `{port}`, until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        process = subprocess.Popen(
            [word.format(port=port) for word in command],
            cwd=ROOT,
            env={**os.environ, "REGRESSD_DATA_DIR": f"{folder}/data", **(environment or {})},
            stdout=output,
            stderr=output,
        )
        try:
            yield _when_ready(Server(port, process, log), ready)
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


def _when_ready(server: Server, path: str) -> Server:
    deadline = time.monotonic() + 300  # The very first start compiles the kernels.
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if (status := server.call(path)[0]) == 200:
                return server
            if status == 500:
                break
        time.sleep(0.03)
    raise RuntimeError(f"The server did not become ready:\n{server.log.read_text()[-5000:]}")


def as_environment(settings: Mapping[str, Any]) -> dict[str, str]:
    return {f"REGRESSD_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def regressd(workers: int = 1, **settings: Any) -> Iterator[Server]:
    command = [sys.executable, "-m", "regressd", "serve", "--port", "{port}", "--workers", str(workers)]
    with run_server(command, as_environment(settings)) as server:
        yield server


@contextmanager
def plain_service(environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    command = [sys.executable, "-m", "uvicorn", "benchmarks.plain_service:app", "--port", "{port}", "--no-access-log"]
    with run_server(command, environment) as server:
        yield server
