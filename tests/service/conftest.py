"""The service in this process, and as a real server. Keyword arguments are settings: `max_terms=5`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient

from service.app import create_app

ROOT = Path(__file__).parents[2]


def as_environment(settings):
    return {f"REGRESSD_{name.upper()}": str(value) for name, value in settings.items()}


@pytest.fixture
def make_client(tmp_path, monkeypatch):
    """Clients made in one test share a data folder, as restarts or replicas would."""
    with ExitStack() as stack:

        def make(**settings):
            for name, value in as_environment({"data_dir": tmp_path / "data"} | settings).items():
                monkeypatch.setenv(name, value)
            return stack.enter_context(TestClient(create_app(), base_url="http://localhost"))

        yield make


@pytest.fixture
def client(make_client):
    return make_client()


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path

    def wait_until_ready(self):
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/readyz", trust_env=False, verify=False).status_code == 200:
                    return
            time.sleep(0.05)
        pytest.fail(f"The server did not become ready:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(15)
        finally:
            self.process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def start_server(tmp_path):
    """Starts `python -m service` on a free loopback port, with its output in `server.log`."""
    with ExitStack() as stack:

        def start(workers=1, **settings):
            port = free_port()
            log = tmp_path / f"server-{port}.log"
            with log.open("w") as output:
                process = subprocess.Popen(
                    [sys.executable, "-m", "service", "--port", str(port), "--workers", str(workers)],
                    cwd=ROOT,
                    env=os.environ | as_environment({"data_dir": tmp_path / "data"} | settings),
                    stdout=output,
                    stderr=output,
                )
            server = Server(f"http://127.0.0.1:{port}", process, log)
            stack.callback(server.stop)
            server.wait_until_ready()
            return server

        yield start
