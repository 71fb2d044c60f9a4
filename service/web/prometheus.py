"""Request metrics. Several workers each write to a shared folder, and a scrape adds them up."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MOST_MODELS, OTHER_MODELS = 200, ("(other)", "")  # Further versions share one label, to bound the series.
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
        model = ["model", "version"]
        self._rows = Counter("regressd_predictions", "Rows sent for prediction and answered.", model, registry=own)
        self._nulls = Counter("regressd_null_predictions", "Rows that were answered with null.", model, registry=own)
        self._latency = Histogram(
            "regressd_prediction_duration_seconds", "Time to answer for a model.", model, buckets=_SECONDS, registry=own
        )
        self._by_model: dict[tuple[str, int | str], tuple[Counter, Counter, Histogram]] = {}
        self._series = cache(self._find_series)

    def _find_series(self, method: str, route: str, status: int) -> tuple[Counter, Histogram]:
        return self._requests.labels(method, route, status), self._seconds.labels(method, route)

    def record(self, method: str, route: str, status: int, seconds: float, code: str | None) -> None:
        requests, durations = self._series(method, route, status)
        requests.inc()
        durations.observe(seconds)
        if code is not None:
            self._errors.labels(code).inc()

    def record_prediction(self, model: tuple[str, int | str], seconds: float | None, rows: int, nulls: int) -> None:
        """`model` is a name and a version that exist, so no caller can invent a label. A job has no `seconds`."""
        if model not in self._by_model:
            model = model if len(self._by_model) < MOST_MODELS else OTHER_MODELS
            self._by_model[model] = self._rows.labels(*model), self._nulls.labels(*model), self._latency.labels(*model)
        answered, unanswered, durations = self._by_model[model]
        answered.inc(rows)
        if seconds is not None:
            durations.observe(seconds)
        if nulls:
            unanswered.inc(nulls)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
