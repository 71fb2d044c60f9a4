"""Heavy work runs on a few threads, behind a bounded queue, so that the event loop keeps answering."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request

from service.errors import Overloaded
from service.settings import Settings
from solver.errors import Canceled, TimeLimit
from solver.run import Run, checkpoint, running

T = TypeVar("T")

# Most work ends sooner than this, and never pays for a task that watches its client.
_UNWATCHED_SECONDS = 0.05


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._threads = ThreadPoolExecutor(settings.max_running, thread_name_prefix="work")
        self._capacity = settings.max_running + settings.max_queued
        self._runs: dict[Future[Any], Run] = {}
        self._memory = MemoryBudget(settings.limits.max_memory_bytes)

    def __len__(self) -> int:
        """The work that is running or waiting."""
        return len(self._runs)

    def submit(self, function: Callable[[], T], run: Run) -> Future[T]:
        if len(self) >= self._capacity:
            raise _busy()
        future = self._threads.submit(self._perform, function, run)
        self._runs[future] = run
        future.add_done_callback(self._runs.pop)
        return future

    def close(self) -> None:
        for run in list(self._runs.values()):
            run.canceled = True
        self._threads.shutdown(cancel_futures=True)

    def _perform(self, function: Callable[[], T], run: Run) -> T:
        run.on_memory = partial(self._memory.claim, id(run))
        try:
            with running(run):
                checkpoint()
                return function()
        finally:
            self._memory.release(id(run))


class MemoryBudget:
    """Keeps the sum of each run's largest estimate within the limit that each must keep by itself."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._claims: dict[int, float] = {}
        self._lock = threading.Lock()

    def claim(self, owner: int, size: float) -> None:
        # Small fits go on beside one that takes the whole budget.
        if size <= max(self._limit / 100, self._claims.get(owner, 0)):
            return
        with self._lock:
            self._claims[owner] = size
            if sum(self._claims.values()) > self._limit:
                del self._claims[owner]
                raise Overloaded(
                    "Other fits hold the memory that this one needs (REGRESSD_MAX_MEMORY_BYTES). Try again shortly."
                )

    def release(self, owner: int) -> None:
        with self._lock:
            self._claims.pop(owner, None)


def new_run(request: Request, time_limit: float | None = None) -> Run:
    settings: Settings = request.app.state.settings
    return Run(settings.limits, time.monotonic() + (time_limit or settings.time_limit_seconds))


async def offload(request: Request, function: Callable[[], T], *, time_limit: float | None = None) -> T:
    """`function()` on a worker thread, under the limits. Call this only after reading the request's body."""
    run = new_run(request, time_limit)
    submitted: Future[T] = request.app.state.workers.submit(function, run)
    outcome = asyncio.wrap_future(submitted)
    try:
        await asyncio.wait([outcome], timeout=_UNWATCHED_SECONDS)
        if not outcome.done():
            await _watch(request, outcome, run.deadline)
        if outcome.done():
            return outcome.result()
        raise _busy() if submitted.cancel() else TimeLimit("")
    except TimeLimit:
        raise _out_of_time(request.app.state.settings, time_limit) from None
    finally:
        run.canceled = True
        outcome.cancel()


async def _watch(request: Request, outcome: asyncio.Future[Any], deadline: float) -> None:
    """Wait for the outcome or the deadline, unless the client goes first."""
    departure = asyncio.ensure_future(_departure(request))
    try:
        left = min(deadline - time.monotonic(), 1e9)
        await asyncio.wait([outcome, departure], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if departure.done() and not outcome.done():
            raise Canceled("The client has gone.")
    finally:
        departure.cancel()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _busy() -> Overloaded:
    return Overloaded(
        "The server has as much work as it can queue (REGRESSD_MAX_QUEUED). "
        "Try again shortly, or post the fit to /v1/jobs."
    )


def _out_of_time(settings: Settings, own_limit: float | None) -> TimeLimit:
    if own_limit is not None:
        return TimeLimit(f"The work passed its time limit of {own_limit:g} seconds.", limit=own_limit)
    limit, setting = settings.time_limit_seconds, "REGRESSD_TIME_LIMIT_SECONDS"
    return TimeLimit(
        f"The work passed the time limit of {limit:g} seconds ({setting}). "
        "Post the fit to /v1/jobs, which has far longer.",
        limit=limit,
        setting=setting,
    )
