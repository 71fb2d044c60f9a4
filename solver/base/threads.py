"""Work spread over the processor's cores, with results in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ContextDecorator
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Generic, TypeVar

import scipy.linalg  # noqa: F401 (loads scipy's own BLAS, so that the controller finds it)
from threadpoolctl import OpenBLASController, ThreadpoolController

from .quotas import CORES as CORES

T = TypeVar("T")
R = TypeVar("R")

_inside_map = ContextVar("inside_map", default=False)


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max(CORES - 1, 1), "solver")


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # A forked child has none of its parent's threads.


def map_in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`function` of each item, in order. Calls made from inside another map run on their own thread."""
    if len(items) < 2 or CORES == 1 or _inside_map.get():
        yield from map(function, items)
        return
    # Few tasks wait at a time: finished results stay few, and concurrent fits take turns.
    pending: deque[_Task[R]] = deque()
    try:
        for item in items:
            pending.append(_Task(partial(function, item)))
            if len(pending) > 2 * CORES:
                yield _next_result(pending)
        while pending:
            yield _next_result(pending)
    finally:
        wait([task.future for task in pending if not task.future.cancel()])


class _Task(Generic[R]):
    """Work that is offered to the pool, and that the caller may take back."""

    def __init__(self, work: Callable[[], R]) -> None:
        context = copy_context()
        context.run(_inside_map.set, True)
        self._work: Callable[[], R] = lambda: context.run(work)
        self.future: Future[R] = _pool.submit(self._work)

    def take_back(self) -> None:
        """Do the work on this thread, unless the pool has begun it."""
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self._work())
            except BaseException as error:  # It is raised in its turn, so the first faulty row is the one named.
                self.future.set_exception(error)


def _next_result(pending: deque[_Task[R]]) -> R:
    """The caller works instead of waiting, as waking a thread can take as long as a block does."""
    for task in pending:
        if pending[0].future.done():
            break
        task.take_back()
    return pending.popleft().future.result()


class _SerialBlas(ContextDecorator):
    """Keeps BLAS on one thread while any fit runs.

    Blocks already occupy every core, and BLAS rounds differently on another number of threads.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._before = [library.get_num_threads() for library in self._libraries]
                self._set([1] * len(self._libraries))

    def __exit__(self, *_error: Any) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._set(self._before)

    def hold(self) -> None:
        """For a process that does nothing but fit, which saves switching back and forth around each one."""
        self.__enter__()

    def _set(self, counts: list[int]) -> None:
        for library, count, before in zip(self._libraries, counts, self._before, strict=True):
            if before != 1:
                # Or threadpoolctl would ignore, in silence, any thread but the first that set a count.
                OpenBLASController.clear_controlling_thread(force=True)
                library.set_num_threads(count)
                OpenBLASController.clear_controlling_thread()


serial_blas = _SerialBlas()
