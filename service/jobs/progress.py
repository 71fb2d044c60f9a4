"""One fraction for a whole fit, from its stages' reports. Nothing says beforehand which stages will come."""

import math
import threading
import time
from collections.abc import Callable

from service.datasets.partitions import ANY_STAGE
from service.jobs.messages import Progress

STAGE_SHARE = 0.8  # Of what is left when the stage begins.
MOST = 0.99
_REPORT_SECONDS = 0.1


class Tracker:
    """A `Run.on_progress` that passes on every new stage, and otherwise only a few reports a second."""

    def __init__(self, send: Callable[[Progress], None]) -> None:
        self._send, self._lock = send, threading.Lock()
        self._progress, self._stage_start, self._sent_at = Progress(), 0.0, -math.inf

    def __call__(self, stage: str, fraction: float) -> None:
        with self._lock:
            current, reached = self._progress
            if stage != ANY_STAGE:
                if stage != current:
                    current, self._stage_start, self._sent_at = stage, reached, -math.inf
                fraction = self._stage_start + (1 - self._stage_start) * STAGE_SHARE * fraction
            self._progress = Progress(current, max(reached, round(min(fraction, MOST), 4)))
            if time.monotonic() > self._sent_at + _REPORT_SECONDS:
                self._send(self._progress)
                self._sent_at = time.monotonic()
