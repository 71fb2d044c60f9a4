"""Sending tasks to workers, and waiting for them without missing a cancellation."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from distributed import Client, Future, KilledWorker, get_worker, worker_client

from service.cluster.errors import ClusterUnavailable
from service.cluster.parcels import Parcel
from service.cluster.worker import PROGRESS_TOPIC, WATCH_SECONDS, Task, perform
from solver.errors import RegressdError
from solver.run import checkpoint, current_run

if TYPE_CHECKING:
    from service.cluster.scheduler import Cluster

T = TypeVar("T")

# Tasks sent ahead of the one awaited: enough to keep every thread busy, and few enough that results do not pile up.
TASKS_PER_THREAD = 4

_clients: dict[str, Client] = {}
_connecting = threading.Lock()


def run_whole(cluster: "Cluster", function: Callable[[], T]) -> T:
    """If its worker dies, Dask starts it again on another."""
    run, key = current_run(), f"fit-{secrets.token_hex(16)}"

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
        future = client.submit(perform, Task(Parcel.of(function), (), run.limits, reports=True), key=key)
        try:
            result: T = _outcome(cluster, future, report)
            return result
        finally:
            future.release()


def run_on_partitions(
    cluster: "Cluster", argument: object, visits: Sequence[Callable[[Any], T]], homes: dict[int, str]
) -> Iterator[T]:
    """Each visit's result, in order. `homes` remembers the worker that keeps each partition."""
    shared, limits = Parcel.of(argument), current_run().limits
    pending: deque[Future[Any]] = deque()
    with _connection(cluster) as client:
        threads = client.nthreads()
        places = [address for address, count in sorted(threads.items()) for _ in range(count)]
        try:
            for number, visit in enumerate(visits):
                if places and homes.get(number) not in threads:
                    homes[number] = places[number % len(places)]
                # The worker is only a preference, so the task runs elsewhere if that one dies.
                preference = {"workers": [homes[number]], "allow_other_workers": True} if places else {}
                task = Task(Parcel.of(visit), (shared,), limits)
                pending.append(client.submit(perform, task, key=f"pass-{secrets.token_hex(16)}", **preference))
                while pending and (len(pending) > TASKS_PER_THREAD * len(places) or number == len(visits) - 1):
                    yield _outcome(cluster, pending[0])
                    pending.popleft().release()
        finally:
            for future in pending:
                future.release()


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
    if isinstance(result := future.result().open(), RegressdError):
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
            "Workers died again and again while running this fit, most likely for lack of memory. Use larger "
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
