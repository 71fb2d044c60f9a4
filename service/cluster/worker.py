"""What a worker does with a task: run it under the caller's limits, and stop it when nobody waits for it."""

import pickle
import pkgutil
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from io import BytesIO
from types import FunctionType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle  # type: ignore[import-untyped]
from distributed import get_worker
from distributed.system import MEMORY_LIMIT

from regressd import solver
from regressd.solver.base.errors import RegressdError, TooLarge
from regressd.solver.base.run import Limits, Run, running

from ..errors import as_regressd_error

PROGRESS_TOPIC = "regressd-progress"
WATCH_SECONDS = 0.1
T = TypeVar("T")


@dataclass(frozen=True)
class Parcel(Generic[T]):
    """A value packed to travel. Dask logs the arguments of a troubled task, so a parcel hides its content."""

    content: bytes = field(repr=False)

    @classmethod
    def of(cls, value: T) -> "Parcel[T]":
        packed = BytesIO()
        _Packer(packed, pickle.HIGHEST_PROTOCOL).dump(value)
        return cls(packed.getvalue())

    def open(self) -> T:
        value: T = pickle.loads(self.content)
        return value


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A closure takes along the globals that it uses, but a lock cannot travel and a kernel would be recompiled.

        The other side has the same solver, so these go by name.
        """
        if (known := _solver_globals().get(id(value))) is not None:
            return pkgutil.resolve_name, (known[0],)
        return super().reducer_override(value)


@cache
def _solver_globals() -> dict[int, tuple[str, object]]:
    """The solver's module-level objects by id. Each is held, so that no other object can reuse its id."""
    solver.warm_up()
    return {
        id(value): (f"{module_name}:{name}", value)
        for module_name, module in sys.modules.copy().items()  # Only `copy` is safe from an import elsewhere.
        if module_name.startswith("regressd.solver.")
        for name, value in vars(module).copy().items()
        if not isinstance(value, type | FunctionType | ModuleType)
    }


@dataclass(frozen=True)
class Task:
    """With `reports`, the task's progress is published under `PROGRESS_TOPIC`."""

    function: Parcel[Callable[..., Any]]
    limits: Limits
    reports: bool = False


def memory_limit() -> int:
    return int(get_worker().memory_manager.memory_limit or MEMORY_LIMIT)


def perform(task: Task, *arguments: Parcel[Any]) -> Parcel[Any]:
    """The result, or else the error. Dask would log an error that was raised, with any data that it quotes."""
    room = min(task.limits.max_memory_bytes, memory_limit() // 2)
    try:
        with _Watch(Run(replace(task.limits, max_memory_bytes=room)), task.reports) as run, running(run):
            return Parcel.of(task.function.open()(*(argument.open() for argument in arguments)))
    except Exception as error:
        return Parcel.of(_with_cause(as_regressd_error(error), room, task.limits))


def _with_cause(error: RegressdError, room: int, limits: Limits) -> RegressdError:
    if error.facts.get("setting") != "REGRESSD_MAX_MEMORY_BYTES" or room == limits.max_memory_bytes:
        return error
    detail = f"{error.detail} On the cluster, that limit is at most half of one worker's memory: use larger workers."
    return TooLarge(detail, **error.facts)


class _Watch:
    """Dask cannot stop a running task. It only marks it, when its caller cancels it or dies."""

    def __init__(self, run: Run, reports: bool) -> None:
        self._run, self._worker, self._ended = run, get_worker(), threading.Event()
        self._key = self._worker.get_current_task()
        self._progress: dict[str, float] = {}
        if reports:
            run.on_progress = self._progress.__setitem__

    def __enter__(self) -> Run:
        threading.Thread(target=self._watch, daemon=True).start()
        return self._run

    def __exit__(self, *_error: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        while not self._ended.wait(WATCH_SECONDS):
            state = self._worker.state.tasks.get(self._key)
            if state is None or state.state == "cancelled":
                self._run.canceled = True
            for stage in list(self._progress):
                self._worker.log_event(PROGRESS_TOPIC, [self._key, stage, float(self._progress.pop(stage))])
