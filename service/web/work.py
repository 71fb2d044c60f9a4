"""Heavy work runs on a few threads, behind a bounded queue, so that the event loop keeps answering."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request

from regressd.solver.base.errors import Canceled, TimeLimit
from regressd.solver.base.run import Run, checkpoint, running

from ..errors import Overloaded
from ..settings import Settings

T = TypeVar("T")

FOREVER_SECONDS = 1e9  # The event loop's timers cannot take infinity.
_BRIEF_SECONDS = 0.01
# Within these limits, a linear model never runs for long between two checks of its deadline.
_BRIEF_LIMITS = {"max_expression_length": 1000, "max_terms": 100, "max_levels": 100, "max_memory_bytes": 2**23}


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._threads = ThreadPoolExecutor(settings.max_running, thread_name_prefix="work")
        self._urgent_threads = ThreadPoolExecutor(settings.max_running, thread_name_prefix="urgent")
        self._capacity = settings.max_running + settings.max_queued
        self._runs: dict[Future[Any], Run] = {}
        self._urgent_runs: dict[Future[Any], Run] = {}
        room, refusal = settings.limits.max_memory_bytes, "Other fits hold the memory that this one needs"
        self._memory = Budget(room, room / 100, f"{refusal} (REGRESSD_MAX_MEMORY_BYTES).")
        tighter = {name: min(most, getattr(settings.limits, name)) for name, most in _BRIEF_LIMITS.items()}
        self._brief_limits = replace(settings.limits, **tighter)
        self._brief_seconds = min(_BRIEF_SECONDS, settings.time_limit_seconds)

    def __len__(self) -> int:
        """The work that is running or waiting, other than urgent work."""
        return len(self._runs)

    def submit(self, function: Callable[[], T], run: Run, urgent: bool = False) -> Future[T]:
        """Urgent work has threads of its own, and is taken even when the queue is full."""
        if len(self) >= self._capacity and not urgent:
            raise _busy()
        threads, runs = (self._urgent_threads, self._urgent_runs) if urgent else (self._threads, self._runs)
        future = threads.submit(self._perform, function, run)
        runs[future] = run
        future.add_done_callback(runs.pop)
        return future

    def brief_run(self) -> Run:
        """The limits for work on the event loop."""
        return Run(self._brief_limits, time.monotonic() + self._brief_seconds)

    def close(self) -> None:
        for run in (self._runs | self._urgent_runs).values():
            run.canceled = True
        for threads in (self._threads, self._urgent_threads):
            threads.shutdown(cancel_futures=True)

    def _perform(self, function: Callable[[], T], run: Run) -> T:
        run.on_memory = partial(self._memory.claim, id(run))
        try:
            with running(run):
                checkpoint()
                return function()
        finally:
            self._memory.release(id(run))


class Budget:
    """Keeps the sum of each owner's largest claim within a limit. One owner alone is always let in.

    Claims up to `uncounted` are free, so that small requests go on beside one that takes the whole budget.
    """

    def __init__(self, limit: int, uncounted: float, refusal: str) -> None:
        self._limit, self._uncounted, self._refusal = limit, uncounted, refusal
        self._claims: dict[int, float] = {}
        self._lock = threading.Lock()

    def claim(self, owner: int, size: float) -> None:
        if size <= self._claims.get(owner, self._uncounted):
            return
        with self._lock:
            self._claims[owner] = size
            if len(self._claims) > 1 and sum(self._claims.values()) > self._limit:
                del self._claims[owner]
                raise Overloaded(f"{self._refusal} Try again shortly.")

    def release(self, owner: int) -> None:
        with self._lock:
            self._claims.pop(owner, None)


async def offload(
    request: Request, function: Callable[[], T], *, time_limit: float | None = None, urgent: bool = False
) -> T:
    """`function()` on a worker thread, under the limits. Call this only after reading the request's body."""
    settings: Settings = request.app.state.settings
    run = Run(settings.limits, time.monotonic() + (time_limit or settings.time_limit_seconds))
    submitted: Future[T] = request.app.state.workers.submit(function, run, urgent)
    try:
        await _watch(request, submitted, run.deadline)
        if submitted.done():
            return submitted.result()
        raise _busy() if submitted.cancel() else TimeLimit("")
    except TimeLimit:
        raise _out_of_time(settings, time_limit) from None
    finally:
        run.canceled = True
        submitted.cancel()
        del submitted  # It holds any exception, whose traceback holds this frame.


async def _watch(request: Request, submitted: Future[Any], deadline: float) -> None:
    """Wait for the work to end or for the deadline, unless the client goes first."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    submitted.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
    departure = asyncio.create_task(_departure(request))
    departure.add_done_callback(lambda _: ended.set())
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(deadline - time.monotonic(), FOREVER_SECONDS)):
                await ended.wait()
        if departure.done() and not submitted.done():
            raise Canceled("The client has gone.")
    finally:
        departure.cancel()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _busy() -> Overloaded:
    return Overloaded(
        "The server has as much work as it can queue (REGRESSD_MAX_QUEUED). "
        "Try again shortly, or post a fit or a prediction to /v1/jobs."
    )


def _out_of_time(settings: Settings, own_limit: float | None) -> TimeLimit:
    if own_limit is not None:
        return TimeLimit(f"The work needs more than its time limit of {own_limit:g} seconds.", limit=own_limit)
    limit, setting = settings.time_limit_seconds, "REGRESSD_TIME_LIMIT_SECONDS"
    return TimeLimit(
        f"The work needs more than the time limit of {limit:g} seconds ({setting}). "
        "Post a fit to /v1/jobs, which has far longer. It takes a prediction too, with the field 'model'.",
        limit=limit,
        setting=setting,
    )
