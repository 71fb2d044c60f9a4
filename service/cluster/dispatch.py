"""Sending tasks to workers, and waiting for them without missing a cancellation."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from distributed import Client, Future, KilledWorker, get_worker, worker_client

from regressd.solver.base.errors import Canceled, RegressdError
from regressd.solver.base.run import checkpoint, current_run

from ..errors import ClusterUnavailable
from .worker import PROGRESS_TOPIC, WATCH_SECONDS, Parcel, Task, perform

if TYPE_CHECKING:
    from .scheduler import Cluster

T = TypeVar("T")
R = TypeVar("R")

# More shares would even out the threads' loads better, but each share has a result to send.
SHARES_PER_THREAD = 8
TASKS_AHEAD_PER_THREAD = 2

_clients: dict[str, Client] = {}
_connecting = threading.Lock()


def run_whole(cluster: "Cluster", function: Callable[[], T]) -> T:
    """`function()` on one worker. If that worker dies, Dask starts it again on another."""
    run, key = current_run(), _new_key("fit")

    def relay(event: tuple[float, Sequence[Any]]) -> None:
        about, stage, fraction = event[1]
        if about == key:
            reports.append((stage, fraction))

    def report() -> None:
        while reports and run.on_progress is not None:
            run.on_progress(*reports.popleft())

    reports: deque[tuple[str, float]] = deque()
    with _connection(cluster) as client:
        client.subscribe_topic(PROGRESS_TOPIC, relay)
        future = client.submit(perform, Task(Parcel.of(function), run.limits, reports=True), key=key)
        try:
            result: T = _outcome(cluster, future, report)
            return result
        finally:
            future.release()


def run_each(cluster: "Cluster", function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`function` of each item, in order. Few tasks run ahead of the caller, so that results never pile up."""
    with _connection(cluster) as client:

        def ahead() -> int:
            return TASKS_AHEAD_PER_THREAD * max(int(sum(client.nthreads().values())), 1)

        yield from _in_order(cluster, client, function, map(Parcel.of, items), ahead)


def _in_order(
    cluster: "Cluster", client: Client, function: Callable[..., R], arguments: Iterator[Any], ahead: Callable[[], int]
) -> Iterator[R]:
    """A task for each argument, with no more than `ahead()` of them pending."""
    task, pending = Task(Parcel.of(function), current_run().limits), deque["Future[Any]"]()
    try:
        while True:
            for argument in islice(arguments, max(ahead() - len(pending), 0)):
                pending.append(client.submit(perform, task, argument, key=_new_key("pass")))
            if not pending:
                return
            yield _outcome(cluster, pending[0])
            pending.popleft().release()
    finally:
        for future in pending:
            future.release()


class Shares(Generic[T]):
    """Items cut into runs of 2ᵏ, a few for each of the cluster's threads, and each with a home on one worker.

    The runs go to the scheduler once, which sends one again if its worker dies. After that, what a round moves
    depends on the size of the cluster and not on the number of items.
    """

    def __init__(self, cluster: "Cluster", items: Sequence[T]) -> None:
        self._cluster, self._items = cluster, items
        self._runs: list[Future[Any]] = []

    def run(self, function: Callable[[Sequence[T]], R]) -> Iterator[R]:
        """`function` of each run, in order. A task goes where its run is."""
        with _connection(self._cluster) as client:
            self._runs = self._runs or self._hand_out(client)
            yield from _in_order(self._cluster, client, function, iter(self._runs), lambda: len(self._runs))

    def _hand_out(self, client: Client) -> "list[Future[Any]]":
        places = [address for address, count in sorted(client.nthreads().items()) for _ in range(count)]
        length = 1
        while len(self._items) > length * SHARES_PER_THREAD * max(len(places), 1):
            length *= 2
        runs = []
        for number, start in enumerate(range(0, len(self._items), length)):
            # The same homes for every fit, where the last one left its rows. Another serves if that worker dies.
            home = {"workers": [places[number % len(places)]], "allow_other_workers": True} if places else {}
            parcel = Parcel.of(self._items[start : start + length])
            runs.append(client.submit(_keep, parcel, key=_new_key("share"), **home))
        return runs


def _keep(parcel: Parcel[T]) -> Parcel[T]:
    return parcel


def _new_key(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(16)}"


def _outcome(cluster: "Cluster", future: "Future[Any]", meanwhile: Callable[[], None] = lambda: None) -> Any:
    give_up = time.monotonic() + cluster.wait_seconds
    while True:
        checkpoint()
        meanwhile()
        with suppress(TimeoutError):
            future.exception(WATCH_SECONDS)
            break
        if future.client.status == "running" and future.client.nthreads():
            give_up = time.monotonic() + cluster.wait_seconds
        elif time.monotonic() > give_up:
            raise ClusterUnavailable(
                f"The cluster has had no worker for {cluster.wait_seconds:g} seconds (REGRESSD_CLUSTER_WAIT_SECONDS)."
            )
    if isinstance(result := future.result().open(), Canceled):
        raise CancelledError  # Dask withdrew the task and then wanted it again. The caller canceled nothing.
    if isinstance(result, RegressdError):
        raise result
    return result


@contextmanager
def _connection(cluster: "Cluster") -> Iterator[Client]:
    try:
        with ExitStack() as stack:
            # A task that waits for others gives up its thread meanwhile, or a full cluster would wait for itself.
            yield stack.enter_context(worker_client()) if _is_worker() else _own_client(cluster)
    except KilledWorker:
        raise ClusterUnavailable(
            "Workers died again and again while running this job, most likely for lack of memory. Use larger "
            "workers, or a smaller REGRESSD_MAX_MAPPED_BYTES for smaller partitions."
        ) from None
    except (OSError, CancelledError):
        raise ClusterUnavailable("The scheduler (REGRESSD_SCHEDULER) cannot be reached, or was restarted.") from None
    except ImportError:
        raise ClusterUnavailable("A worker lacks regressd. Install the server's version on every worker.") from None


def _is_worker() -> bool:
    try:
        return get_worker() is not None
    except ValueError:
        return False


def _own_client(cluster: "Cluster") -> Client:
    with _connecting:
        if (client := _clients.get(cluster.address)) is None or client.status != "running":
            if client is not None:
                _clients.pop(cluster.address).close()
            _clients[cluster.address] = Client(cluster.address, timeout=cluster.wait_seconds, set_as_default=False)
        return _clients[cluster.address]
