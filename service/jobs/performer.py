"""Running a job's request, inside its child process or on the cluster."""

import gc
import time
from contextlib import suppress
from functools import partial

from regressd.solver.base.errors import RegressdError
from regressd.solver.base.run import Run, checkpoint, running
from regressd.solver.data.table import Source

from ..cluster.scheduler import Cluster
from ..datasets.operations import new_dataset, open_partitioned
from ..datasets.partitions import Partitioned
from ..errors import as_regressd_error
from ..fit.operations import solve
from ..models.export import Export
from ..models.operations import load_model
from ..models.schemas import scoring_options
from ..schemas.fit import FitRequest
from ..schemas.names import Reference
from ..settings import Settings
from ..startup import warm_up
from ..storage.errors import StorageUnavailable
from ..storage.store import Store
from ..web.bodies import Body
from ..web.replies import encode_json
from .attempt import TICK_SECONDS
from .claims import Claims
from .messages import Claim, RowCounts, Success
from .records import read_content
from .schemas import ScoringRequest
from .scoring import PARTITION_ROWS, Predictor


class Performer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._store, self._cluster = settings, Store(settings), Cluster.of(settings)
        self._store.open()
        warm_up()
        gc.freeze()

    def perform(self, claim: Claim, run: Run) -> Success | RegressdError:
        try:
            with self._store.reading() as connection:
                content = read_content(connection, claim.job_id, "running")
            body = Body(content, claim.content_type.decode(), self._settings.read_limits)
            with running(run):
                if claim.model_version is not None:
                    return self._score(claim, body.parse(ScoringRequest), claim.model_version)
                ids = None if claim.dataset is None else body.parse(FitRequest).dataset_ids
                dataset = open_partitioned(self._store, ids) if ids else None
                if self._cluster is None:
                    return _fit(body, dataset)
                return self._cluster.run(partial(_fit, body, dataset and self._cluster.spread(dataset)))
        except Exception as error:
            return as_regressd_error(error)

    def _score(self, claim: Claim, spec: ScoringRequest, version: int) -> Success:
        """The job ends here and not in the server, as the new file is removed unless its row is stored meanwhile."""
        if claim.attempts > 1:  # An earlier try may have died on another replica, halfway through its file.
            self._store.sweep()
        source: Source | None = spec.data
        if source is None:
            dataset = open_partitioned(self._store, spec.dataset_ids, PARTITION_ROWS)
            source = dataset if self._cluster is None else self._cluster.stream(dataset)
        name = Reference.parse(spec.model).name
        predictor = Predictor(load_model(self._store, Reference(name, version)), source, scoring_options(spec))
        model = {"name": name, "version": version}
        with new_dataset(self._store, predictor.tables(), predictor.notices) as record:
            success = Success(encode_json({"dataset": record.id, "model": model, **predictor.summary()}), None, record)
            while True:  # Finished work outlasts an outage of the database.
                checkpoint()
                with suppress(StorageUnavailable):
                    Claims(self._store).succeed(claim, success)
                    scored = RowCounts((name, version), predictor.findings.rows, predictor.findings.skipped)
                    return success._replace(scored=scored) if self._store.open().has_dataset(record.id) else success
                time.sleep(TICK_SECONDS)


def _fit(body: Body, dataset: Partitioned | None) -> Success:
    spec = body.parse(FitRequest)
    source = spec.data if dataset is None else dataset.simplest()
    assert source is not None
    result = solve(spec, source)
    saved = None if spec.save_as is None else (spec.save_as, Export.of(result, spec.dataset))
    return Success(encode_json(result.to_dict()), saved)
