"""Running the application under uvicorn."""

import multiprocessing
import os
import secrets
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from multiprocessing.process import BaseProcess
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from regressd.solver.base.errors import RegressdError

from .settings import Settings, read_settings
from .startup import hasten, reuse_memory
from .storage.store import Store
from .web.access import is_loopback
from .web.connection import HttpConnection
from .web.prometheus import SHARED_FOLDER


def serve(host: str = "127.0.0.1", port: int = 8000, workers: int = 1) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in hand."""
    settings = _checked_settings()
    # Workers are new processes, which learn everything from the environment.
    if not (is_loopback(host) or settings.api_keys or settings.predict_keys):
        os.environ["REGRESSD_API_KEYS"] = own_key(settings.data_dir)
    with ExitStack() as stack:
        if workers > 1:
            os.environ[SHARED_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="regressd-"))
        uvicorn.run(
            f"{__name__}:create_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=HttpConnection,
            ws="none",
            timeout_worker_healthcheck=60,
            timeout_graceful_shutdown=int(settings.time_limit_seconds) + 1,
        )


def _checked_settings() -> Settings:
    """A faulty setting or store ends the program with one sentence, where a worker would give a stack trace."""
    try:
        settings = read_settings()
        with closing(Store(settings)) as store:
            store.open()
    except (ValueError, RegressdError) as error:
        raise SystemExit(str(error)) from None
    return settings


def _stop_after(supervisor: BaseProcess) -> None:
    """A supervisor that is killed cannot stop its workers, which would go on serving and keep the port."""
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)


def create_worker() -> FastAPI:
    reuse_memory()
    hasten()
    if (supervisor := multiprocessing.parent_process()) is not None:
        threading.Thread(target=_stop_after, args=[supervisor], daemon=True).start()
    from .app import create_app

    app = create_app()
    app.state.serving = True
    # The event loop gives up the interpreter at each system call, and waits this long to get it back from
    # a busy fit. At the default of 5 ms, a health check would take tens of milliseconds.
    sys.setswitchinterval(0.001)
    return app


def own_key(data_dir: Path) -> str:
    """For a server that other machines can reach and that has no key set. It is made and printed on first use."""
    path = data_dir / "api-key"
    if not path.exists():
        _create_key(path)
    key = path.read_text().strip()
    if not key:
        raise SystemExit(f"{path} is empty. Delete it to have a new key made, or set REGRESSD_API_KEYS.")
    print(f"Requests need 'Authorization: Bearer KEY', with the key in {path}", file=sys.stderr)
    return key


def _create_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    key = secrets.token_hex(24)
    # A link appears whole or not at all, and only one of several replicas that share the folder makes it.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(key + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    print(f"This server's new API key, shown only now: {key}", flush=True)
