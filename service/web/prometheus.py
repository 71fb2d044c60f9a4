"""Request metrics. Several workers each write to a shared folder, and a scrape adds them up."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Meters:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        shared = SHARED_FOLDER in os.environ
        (MultiProcessCollector if shared else ProcessCollector)(registry=self._registry)
        own = None if shared else self._registry
        self._requests = Counter("regressd_requests", "Requests answered.", ["method", "route", "status"], registry=own)
        self._seconds = Histogram(
            "regressd_request_duration_seconds",
            "Time from a request's first byte to its reply's last.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=own,
        )
        self._errors = Counter("regressd_errors", "Error replies.", ["code"], registry=own)
        self._series = cache(self._find_series)

    def _find_series(self, method: str, route: str, status: int) -> tuple[Counter, Histogram]:
        return self._requests.labels(method, route, status), self._seconds.labels(method, route)

    def record(self, method: str, route: str, status: int, seconds: float, code: str | None) -> None:
        requests, durations = self._series(method, route, status)
        requests.inc()
        durations.observe(seconds)
        if code is not None:
            self._errors.labels(code).inc()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
