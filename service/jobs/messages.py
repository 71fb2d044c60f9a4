"""A server sends its child a `Claim`. It hears `ProgressReport` any number of times, then a `Success` or an error."""

import threading
from typing import Any, NamedTuple

from ..datasets.operations import DatasetRecord
from ..datasets.partitions import ANY_STAGE
from ..models.export import Export

STAGE_SHARE = 0.8  # Of what is left when the stage begins.
MOST = 0.99


class Claim(NamedTuple):
    """The child reads the body from the database, so a large one never passes through the server again.

    `attempts` counts this try, and `crashes` only earlier ones.
    """

    job_id: str
    token: str
    attempts: int
    crashes: int
    content_type: bytes
    dataset: str | None
    model_version: int | None

    @property
    def proof(self) -> dict[str, Any]:
        return {"job": self.job_id, "held_by": self.token}


class ProgressReport(NamedTuple):
    stage: str = "starting"
    fraction: float = 0.0


class RowCounts(NamedTuple):
    """What a scoring job adds to the metrics. `model` is a name and a version."""

    model: tuple[str, int]
    rows: int
    null_rows: int


class Success(NamedTuple):
    """`result` is a JSON object. `to_save` is a model's name and its next version. `dataset` has predictions.

    `scored` is set once that dataset is stored.
    """

    result: bytes
    to_save: tuple[str, Export] | None
    dataset: DatasetRecord | None = None
    scored: RowCounts | None = None


class Tracker:
    """A `Run.on_progress` for any thread. It makes one fraction of the stages' own, not knowing which will come."""

    def __init__(self) -> None:
        self.progress = ProgressReport()
        self._stage_start, self._lock = 0.0, threading.Lock()

    def __call__(self, stage: str, fraction: float) -> None:
        with self._lock:
            current, reached = self.progress
            if stage != ANY_STAGE:
                if stage != current:
                    current, self._stage_start = stage, reached
                fraction = self._stage_start + (1 - self._stage_start) * STAGE_SHARE * fraction
            self.progress = ProgressReport(current, max(reached, round(min(fraction, MOST), 4)))
