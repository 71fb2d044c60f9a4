"""Applying a stored model to new rows."""

import json
from typing import Any

from starlette.responses import Response

from service.fit.operations import open_source
from service.models.cache import Loaded
from service.models.csv_reply import csv_text
from service.models.schemas import IntervalKind, PredictRequest
from service.storage.store import Store
from service.web.specs import TableRequest
from solver.errors import Notice, shorten
from solver.table import Source

CSV = "text/csv"
DEFAULT_LEVEL = 0.95
_MOST_HEADER_WARNINGS = 8


def predict(loaded: Loaded, spec: PredictRequest, store: Store) -> dict[str, Any]:
    return predict_rows(loaded, open_source(spec, store), spec.interval, spec.level) | {"model": loaded.identity}


def predict_rows(loaded: Loaded, source: Source, interval: IntervalKind | None, level: float | None) -> dict[str, Any]:
    """The per-row values, and `warnings`."""
    reply = loaded.model.predict(source, interval, level or DEFAULT_LEVEL).to_dict()
    if interval is None and level is not None:
        reply["warnings"].append(Notice("no_effect", "'level' has no effect without 'interval'.").to_dict())
    return reply


def evaluate(loaded: Loaded, spec: TableRequest, store: Store) -> dict[str, Any]:
    source = open_source(spec, store)
    metrics = loaded.model.evaluate(source)
    warnings = list(source.notices)
    if dropped := metrics.get("n_dropped"):
        warnings.append(
            Notice("rows_dropped", f"{dropped:,} of {source.n_rows:,} rows lack a value and were left out.")
        )
    return {"metrics": metrics, "model": loaded.identity, "warnings": warnings}


def as_csv(reply: dict[str, Any]) -> Response:
    """CSV has no place for the version and the warnings, so they go in headers."""
    headers = {"Regressd-Model": "{name}@{version}".format(**reply["model"])}
    if warnings := reply["warnings"][:_MOST_HEADER_WARNINGS]:
        brief = [warning | {"detail": shorten(warning["detail"], 200)} for warning in warnings]
        headers["Regressd-Warnings"] = json.dumps(brief)  # Its escapes leave only printable ASCII.
    columns = {name: values for name, values in reply.items() if name not in ("model", "warnings")}
    return Response(csv_text(columns), 200, headers, CSV)
