"""Takes jobs from the queue, hands them to child processes, and records how they end."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from service.cluster.errors import ClusterUnavailable
from service.jobs.claims import Claim, Claims
from service.jobs.errors import JobCrashed, out_of_time
from service.jobs.messages import Progress, Success
from service.jobs.process import JobProcess
from service.jobs.settings import JobSettings
from service.storage.errors import StorageFull, StorageUnavailable
from service.storage.store import Store
from solver.errors import RegressdError

# How often the queue is looked at and a lease renewed, and so how soon another replica's change is seen.
TICK_SECONDS = 0.25
SWEEP_SECONDS = 60

_log = logging.getLogger("regressd.jobs")


class Runner:
    """It does nothing until `wake` is called. It then keeps one process warm, and starts more when jobs wait."""

    def __init__(self, store: Store, settings: JobSettings) -> None:
        self._settings, self._claims = settings, Claims(store, settings)
        self._threads = ThreadPoolExecutor(settings.job_processes + 1, "job")
        self._dispatcher: Future[None] | None = None
        self._starting, self._woken = threading.Lock(), threading.Event()
        self._idle: list[JobProcess] = []
        self._busy: dict[Future[None], JobProcess] = {}
        self._warming: JobProcess | None = None
        self._drain_until, self._sweep_at = math.inf, 0.0
        self._watchers: dict[Callable[[], object], str] = {}

    @property
    def is_draining(self) -> bool:
        return self._drain_until < math.inf

    def wake(self) -> None:
        with self._starting:
            if self._dispatcher is None and not self.is_draining:
                self._dispatcher = self._threads.submit(self._dispatch)
        self._woken.set()

    @contextmanager
    def watching(self, job_id: str, on_end: Callable[[], object]) -> Iterator[None]:
        """Meanwhile another thread calls `on_end` if a try of this job ends here, as opposed to on another replica."""
        self._watchers[on_end] = job_id
        try:
            yield
        finally:
            del self._watchers[on_end]

    def drain(self) -> None:
        """Take no more jobs, and soon hand back those still running. It takes no lock, so a signal may call it."""
        self._drain_until = min(self._drain_until, time.monotonic() + self._settings.job_drain_seconds)

    def close(self) -> None:
        with self._starting:
            self.drain()
        self._woken.set()
        if self._dispatcher is not None:
            self._dispatcher.result()
        self._threads.shutdown()
        for process in filter(None, [*self._idle, *self._busy.values(), self._warming]):
            process.kill()

    def _dispatch(self) -> None:
        while not self.is_draining:
            self._woken.clear()
            try:
                self._collect_processes()
                if self._assign() or self._sweep():
                    continue
            except (StorageUnavailable, StorageFull):
                pass  # The readiness probe reports it, and the jobs wait.
            except Exception:
                _log.exception("The job runner met a fault, and will try again.")
            self._woken.wait(TICK_SECONDS)

    def _collect_processes(self) -> None:
        self._idle += [self._busy.pop(done) for done in list(self._busy) if done.done()]
        self._idle = [process for process in self._idle if process.is_alive]
        if self._warming is not None and self._warming.receive(0) is not None:
            # One that died while starting gets a job all the same, which then tells its caller the cause.
            self._idle, self._warming = [*self._idle, self._warming], None

    def _assign(self) -> bool:
        if len(self._busy) >= self._settings.job_processes:
            return False
        if not self._idle:
            if self._warming is None and (not self._busy or self._claims.any_waiting()):
                self._warming = JobProcess(self._settings)
            return False
        if not self._claims.any_waiting() or (claim := self._claims.take()) is None:
            return False
        process = self._idle.pop()
        attempt = self._threads.submit(self._attend, claim, process)
        self._busy[attempt] = process
        attempt.add_done_callback(lambda _: self._woken.set())
        return True

    def _sweep(self) -> bool:
        if time.monotonic() < self._sweep_at:
            return False
        if not (more := self._claims.forget_expired()):
            self._sweep_at = time.monotonic() + min(SWEEP_SECONDS, self._settings.job_retention_seconds)
        return more

    def _attend(self, claim: Claim, process: JobProcess) -> None:
        try:
            process.send(self._claims.read_request(claim))
            self._record(claim, self._follow(claim, process))
            for on_end, job_id in self._watchers.copy().items():
                if job_id == claim.job_id:
                    on_end()
        except Exception:
            process.kill()
            _log.exception("Job %s was dropped. It runs again when its lease ends.", claim.job_id)

    def _follow(self, claim: Claim, process: JobProcess) -> Callable[[], None]:
        """Keep the lease until the try is over, and give the write that records how."""
        limit, progress = self._settings.job_time_limit_seconds, Progress()
        deadline, next_tick = time.monotonic() + limit, time.monotonic() + TICK_SECONDS
        while True:
            match message := process.receive(next_tick - time.monotonic()):
                case Progress():
                    progress = message
                case Success():
                    return partial(self._claims.succeed, claim, message)
                case JobCrashed() | ClusterUnavailable() | StorageUnavailable():
                    _log.warning("A try of job %s ended with %s.", claim.job_id, message.code)
                    return partial(self._claims.retry, claim, message)
                case RegressdError():
                    return partial(self._claims.fail, claim, message)
            if (now := time.monotonic()) < next_tick:
                continue
            if now > deadline:
                process.interrupt()
                return partial(self._claims.fail, claim, out_of_time(limit))
            if now > self._drain_until or not self._still_holds(claim, progress):
                process.interrupt()
                return partial(self._claims.release, claim)
            next_tick = time.monotonic() + TICK_SECONDS

    def _still_holds(self, claim: Claim, progress: Progress) -> bool:
        with suppress(StorageUnavailable, StorageFull):
            return self._claims.renew(claim, progress)
        return True  # The token is checked again before anything is saved.

    def _record(self, claim: Claim, write: Callable[[], None]) -> None:
        """Finished work outlasts an outage of the database. Repeating a write that did commit changes nothing."""
        while True:
            try:
                return write()
            except StorageFull as error:
                write = partial(self._claims.fail, claim, error)
            except StorageUnavailable:
                pass
            if time.monotonic() > self._drain_until:
                return None
            time.sleep(TICK_SECONDS)
