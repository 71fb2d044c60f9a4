"""The way in to a cluster. Importing this does not import Dask."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from service.datasets.operations import OPENERS, find_dataset
from service.datasets.reader import ColumnFile
from service.fit.operations import open_source
from service.folders.partitions import Partition, Partitioned
from service.jobs.settings import JobSettings
from service.storage.errors import StorageUnavailable
from service.storage.store import Store
from service.web.specs import TableRequest
from solver.errors import Notice
from solver.table import Source, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    address: str
    wait_seconds: float

    @classmethod
    def of(cls, settings: JobSettings) -> "Cluster | None":
        return None if settings.scheduler is None else cls(settings.scheduler, settings.cluster_wait_seconds)

    def run(self, function: Callable[[], T]) -> T:
        """`function()` on one worker, under the caller's limits, progress and cancellation."""
        from service.cluster.dispatch import run_whole

        return run_whole(self, function)

    def open_dataset(self, store: Store, dataset_id: str) -> "ClusterSource":
        record = find_dataset(store, dataset_id)
        if record.kind == "parquet":
            from service.folders.operations import open_folder

            folder = open_folder(store, record)
            return ClusterSource(self, dataset_id, folder, folder.partitions)
        source = OPENERS[record.kind](store, record)
        path, size = store.dataset_path(record.location), store.settings.max_mapped_bytes
        height = source.partition_rows if isinstance(source, ColumnFile) else source.n_rows
        ends = ((start, min(start + height, source.n_rows)) for start in range(0, source.n_rows, height))
        return ClusterSource(self, dataset_id, source, [_ColumnFilePartition(path, size, *pair) for pair in ends])


def open_spread(spec: TableRequest, store: Store, settings: JobSettings) -> Source:
    """A request's table, whose passes run on the cluster if there is one and the table has several partitions."""
    if spec.dataset is None or (cluster := Cluster.of(settings)) is None:
        return open_source(spec, store)
    return cluster.open_dataset(store, spec.dataset).simplest()


class ClusterSource(Partitioned):
    """Workers load the partitions and keep them. A pass sends them a function and gets back its small results."""

    def __init__(self, cluster: Cluster, dataset_id: str, like: Source, partitions: Sequence[Partition]) -> None:
        super().__init__(like.names, like.n_rows, partitions, like.notices)
        self._cluster, self._dataset_id = cluster, dataset_id
        self._homes: dict[int, str] = {}

    def _visit(self, function: Callable[[Table], T], names: Sequence[str]) -> Iterable[tuple[T, Sequence[Notice]]]:
        from service.cluster.dispatch import run_on_partitions
        from service.cluster.shelf import Visit

        visits = (Visit(self._dataset_id, partition, tuple(names)) for partition in self.partitions)
        return run_on_partitions(self._cluster, function, list(visits), self._homes)


@dataclass(frozen=True)
class _ColumnFilePartition:
    path: Path
    max_mapped_bytes: int
    first_row: int
    stop: int

    @property
    def n_rows(self) -> int:
        return self.stop - self.first_row

    def load(self, names: Sequence[str]) -> Table:
        try:
            return ColumnFile(self.path, self.max_mapped_bytes).partition(self.first_row, self.stop)
        except FileNotFoundError:
            raise StorageUnavailable(
                "A worker cannot see the dataset's file. Mount REGRESSD_DATA_DIR at the same path on every worker."
            ) from None
