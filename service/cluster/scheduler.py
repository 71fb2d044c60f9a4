"""The way in to a cluster. Importing this does not import Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from regressd.solver.data.table import Source

from ..datasets.partitions import Partitioned
from ..datasets.sources import open_source
from ..schemas.declared import TableRequest
from ..settings import Settings
from ..storage.store import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    address: str
    wait_seconds: float

    @classmethod
    def of(cls, settings: Settings) -> "Cluster | None":
        return None if settings.scheduler is None else cls(settings.scheduler, settings.cluster_wait_seconds)

    def run(self, function: Callable[[], T]) -> T:
        """`function()` on one worker, under the caller's limits, progress and cancellation."""
        from .dispatch import run_whole

        return run_whole(self, function)

    def spread(self, dataset: Partitioned) -> Partitioned:
        from .source import ClusterSource

        return ClusterSource(self, dataset)

    def stream(self, dataset: Partitioned) -> Partitioned:
        from .source import StreamedSource

        return StreamedSource(self, dataset)


def open_spread(spec: TableRequest, store: Store) -> Source:
    """A request's table, whose passes run on the cluster if there is one and the table has several partitions."""
    if spec.dataset is None or (cluster := Cluster.of(store.settings)) is None:
        return open_source(spec, store)
    from ..datasets.operations import open_partitioned

    return cluster.spread(open_partitioned(store, spec.dataset)).simplest()
