"""Running a job's request, inside its child process or on the cluster."""

import threading
import time
from collections.abc import Callable
from functools import partial

import solver
from service.cluster.scheduler import Cluster
from service.datasets.operations import open_dataset
from service.fit.schemas import FitRequest
from service.folders.partitions import Partitioned
from service.jobs.errors import as_regressd_error
from service.jobs.messages import Progress, Success
from service.models.export import Export
from service.settings import Settings
from service.storage.store import Store
from service.web.bodies import Body
from service.web.replies import encode_json
from solver.errors import RegressdError
from solver.run import Run, running
from solver.table import Source

_REPORT_SECONDS = 0.1


class Performer:
    def __init__(self, settings: Settings, send: Callable[[Progress], None]) -> None:
        self._settings, self._send, self._store = settings, send, Store(settings)
        self._cluster = Cluster.of(settings)
        self._progress, self._sent_at, self._reporting = Progress(), 0.0, threading.Lock()
        solver.warm_up()

    def perform(self, request: tuple[bytes, str], run: Run) -> Success | RegressdError:
        self._progress, run.on_progress = Progress(), self._report
        try:
            with running(run):
                return self._fit(Body(*request, self._settings.read_limits))
        except Exception as error:
            return as_regressd_error(error)

    def _fit(self, body: Body) -> Success:
        spec = body.parse(FitRequest)
        if self._cluster is None:
            return _fit_spec(spec, None if spec.dataset is None else open_dataset(self._store, spec.dataset))
        dataset = None if spec.dataset is None else self._cluster.open_dataset(self._store, spec.dataset)
        return self._cluster.run(partial(_fit_on_worker, body, dataset))

    def _report(self, stage: str, fraction: float) -> None:
        with self._reporting:
            before, self._progress = self._progress, self._progress.advanced(stage, fraction)
            if before.stage != stage or time.monotonic() > self._sent_at + _REPORT_SECONDS:
                self._send(self._progress)
                self._sent_at = time.monotonic()


def _fit_on_worker(body: Body, dataset: Partitioned | None) -> Success:
    """A table cannot travel, so the worker reads the request for itself."""
    return _fit_spec(body.parse(FitRequest), dataset and dataset.simplest())


def _fit_spec(spec: FitRequest, dataset: Source | None) -> Success:
    source = dataset or spec.data
    assert source is not None
    result = solver.fit(source, predict=spec.rows_to_predict, **spec.options())
    return Success(encode_json(result.to_dict()), None if spec.save_as is None else (spec.save_as, Export.of(result)))
