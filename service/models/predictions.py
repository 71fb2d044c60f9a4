"""Applying a stored model to new rows."""

import json
from typing import Any

from starlette.responses import Response

from service.fit.operations import open_source
from service.models.cache import Loaded
from service.models.csv_reply import csv_text
from service.models.schemas import PredictRequest
from service.storage.store import Store
from service.web.specs import TableRequest
from solver.errors import InvalidRequest, shorten

CSV = "text/csv"
PER_ROW = ("predictions", "lower", "upper", "classes")
_MOST_HEADER_WARNINGS = 8


def predict(loaded: Loaded, spec: PredictRequest, store: Store) -> dict[str, Any]:
    if spec.interval is None and "level" in spec.model_fields_set:
        raise InvalidRequest("'level' is the coverage of an interval. Give 'interval' too.", field="level")
    prediction = loaded.model.predict(open_source(spec, store), interval=spec.interval, level=spec.level)
    return {**prediction.to_dict(), "model": loaded.identity}


def evaluate(loaded: Loaded, spec: TableRequest, store: Store) -> dict[str, Any]:
    source = open_source(spec, store)
    metrics = loaded.model.evaluate(source)
    return {"metrics": metrics, "model": loaded.identity, "warnings": list(source.notices)}


def as_csv(reply: dict[str, Any]) -> Response:
    """CSV has no place for the version and the warnings, so they go in headers."""
    headers = {"Regressd-Model": "{name}@{version}".format(**reply["model"])}
    if warnings := reply["warnings"][:_MOST_HEADER_WARNINGS]:
        brief = [warning | {"detail": shorten(warning["detail"], 200)} for warning in warnings]
        headers["Regressd-Warnings"] = json.dumps(brief)  # Its escapes leave only printable ASCII.
    return Response(csv_text({name: reply[name] for name in PER_ROW if name in reply}), 200, headers, CSV)
