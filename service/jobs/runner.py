"""The threads that take jobs from the queue. Each has one child process, which does the fitting."""

import math
import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from types import FrameType

from fastapi import FastAPI

from ..storage.errors import StorageFull, StorageUnavailable
from ..storage.store import Store
from ..web.prometheus import Meters
from .attempt import TICK_SECONDS, Attempt, log
from .claims import Claims
from .messages import Claim
from .process import JobProcess

SWEEP_SECONDS = 60


class Runner:
    """It does nothing until `start` or `wake`. It then keeps one process warm, and starts more when jobs wait."""

    def __init__(self, store: Store, meters: Meters) -> None:
        self._settings, self._claims, self._meters = store.settings, Claims(store), meters
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._wakes = self._processes = 0
        self._running: set[Claim] = set()
        self._drain_until = math.inf
        self._watchers: dict[Callable[[], object], str] = {}

    @property
    def is_draining(self) -> bool:
        return self._drain_until < math.inf

    def wake(self) -> None:
        """Look at the queue now."""
        with self._changed:
            self.start()
            self._wakes += 1
            self._changed.notify()

    def start(self) -> None:
        """Only the first call has an effect."""
        with self._changed:
            if not (self._threads or self.is_draining):
                self._repeat(self._sweep)
                self._add_process()

    @contextmanager
    def watching(self, job_id: str, on_end: Callable[[], object]) -> Iterator[None]:
        """Inside the block, another thread calls `on_end` whenever a try of this job ends on this replica."""
        self._watchers[on_end] = job_id
        try:
            yield
        finally:
            del self._watchers[on_end]

    def drain(self) -> None:
        """Take no more jobs, and soon hand back those still running. It takes no lock, so a signal may call it."""
        self._drain_until = min(self._drain_until, time.monotonic() + self._settings.job_drain_seconds)

    def close(self) -> None:
        with self._changed:
            self.drain()
            self._changed.notify_all()
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, task: Callable[[], None]) -> None:
        def keep_going() -> None:
            while not self.is_draining:
                try:
                    task()
                except Exception:
                    log.exception("The job runner met a fault. Any job that it held runs again when its lease ends.")
                    self._closed.wait(TICK_SECONDS)

        # A program that never closes its runner can still exit, and the child processes end with it.
        self._threads.append(threading.Thread(target=keep_going, name="job", daemon=True))
        self._threads[-1].start()

    def _add_process(self) -> None:
        """Start another process, unless one is idle or starting."""
        with self._changed:
            if len(self._running) == self._processes < self._settings.job_processes and not self.is_draining:
                self._processes += 1
                self._repeat(self._employ_process)

    def _employ_process(self) -> None:
        """Start a process, and give it jobs for as long as it lives."""
        with closing(JobProcess(self._settings)) as process:
            while not self.is_draining and process.receive(TICK_SECONDS / 5) is None:
                pass
            # One that died while starting gets a job all the same, which then tells its caller the cause.
            while not self.is_draining:
                self._take_turn(process)
                if not process.is_alive:
                    return

    def _take_turn(self, process: JobProcess) -> None:
        """Run a job if there is one, and then rest unless there is reason to expect another."""
        wakes, claim = self._wakes, None
        with _despite_outages():
            claim = self._claims.take()
        if claim is not None:
            self._run(claim, process)
        with self._changed:
            self._changed.wait_for(lambda: self._wakes != wakes or self.is_draining, TICK_SECONDS)

    def _run(self, claim: Claim, process: JobProcess) -> None:
        self._running.add(claim)
        try:
            attempt = Attempt(self._claims, claim, process, self._meters, lambda: time.monotonic() > self._drain_until)
            attempt.run(meanwhile=self._attend_to_backlog)
        finally:
            self._running.remove(claim)
        for on_end, job_id in self._watchers.copy().items():
            if job_id == claim.job_id:
                on_end()

    def _attend_to_backlog(self) -> None:
        with _despite_outages():
            if self._claims.any_waiting():
                self.wake()
                self._add_process()

    def _sweep(self) -> None:
        with _despite_outages():
            if self._claims.forget_expired():
                return
        self._closed.wait(min(SWEEP_SECONDS, max(self._settings.job_retention_seconds, TICK_SECONDS)))


def _despite_outages() -> suppress:
    """Ignores an outage of the database. The readiness probe reports it, and the jobs wait."""
    return suppress(StorageUnavailable, StorageFull)


@asynccontextmanager
async def running_jobs(app: FastAPI) -> AsyncIterator[None]:
    """A server looks for jobs once it is ready. An application inside another program waits to be given one."""
    state = app.state
    with closing(Runner(state.store, state.meters)) as runner:
        if getattr(state, "serving", False):
            state.warming.add_done_callback(lambda _: runner.start())
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    _drain_on(number, runner)
        state.jobs = runner
        yield


def _drain_on(number: signal.Signals, runner: Runner) -> None:
    """uvicorn ends the lifespan only after the last request, and a long poll would keep it waiting."""
    if callable(stop_serving := signal.getsignal(number)):

        def drain_and_stop(received: int, frame: FrameType | None) -> None:
            runner.drain()
            stop_serving(received, frame)

        signal.signal(number, drain_and_stop)
