"""Applying a stored model to new rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from starlette.types import Scope

from regressd.solver.base.errors import Notice, UnknownColumn, listing
from regressd.solver.data.table import Source, Table, spell

from ..datasets.sources import open_source
from ..errors import Forbidden
from ..storage.store import Store
from .cache import Loaded
from .reply_table import reply_columns
from .schemas import EvaluateRequest, PredictRequest, scoring_options

IDLE_LEVEL = Notice("no_effect", "'level' has no effect without 'interval'.")
_SUMMARIES = ("row_errors", "drift", "warnings")


def predict(loaded: Loaded, fields: dict[str, Any], store: Store, scope: Scope) -> dict[str, Any]:
    if len(fields) == 1 and isinstance(table := fields.get("data"), Table):  # The schema has nothing to check.
        return predict_rows(loaded, table, {}, scope) | {"model": loaded.identity}
    spec = PredictRequest.of(fields)
    if spec.dataset is not None and scope["may_only_predict"]:
        raise Forbidden("This key cannot read stored datasets. Send the rows as 'data'.", field="dataset")
    return predict_rows(loaded, open_source(spec, store), scoring_options(spec), scope) | {"model": loaded.identity}


def predict_rows(loaded: Loaded, source: Source, options: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    """The per-row values, and `warnings`. The request's `scope` gets the counts for the metrics."""
    try:
        reply = loaded.model.predict(source, **options).to_dict()
    except UnknownColumn as error:
        raise _lacks_column(loaded, error) from None
    if "level" in options and "interval" not in options:
        reply["warnings"].append(IDLE_LEVEL.to_dict())
    values = reply["predictions"]
    scope["predicted"] = len(values), math.isnan(values[0]) if len(values) == 1 else int(np.isnan(values).sum())
    return reply


def evaluate(loaded: Loaded, spec: EvaluateRequest, store: Store) -> dict[str, Any]:
    source = open_source(spec, store)
    try:
        metrics, prediction = loaded.model.evaluation(source, **scoring_options(spec))
    except UnknownColumn as error:
        raise _lacks_column(loaded, error, ", and is scored against its response") from None
    reply = prediction.to_dict()
    if reply.keys().isdisjoint(("kept", "contributions")):
        reply = {name: reply[name] for name in _SUMMARIES if name in reply}
    for warning in reply["warnings"]:
        warning["code"] = "rows_dropped" if warning["code"] == "missing_inputs" else warning["code"]
    return {"metrics": metrics, **reply, "model": loaded.identity}


def typed_columns(reply: Mapping[str, Any]) -> dict[str, Any]:
    """As `reply_columns`, each as a list of texts with None for a gap, or else as an array of doubles."""
    textual = {"classes", "error_code", "error", *(reply.get("kept") or ())}
    return {
        name: [None if label is None else spell(label) for label in values]
        if name in textual
        else np.asarray(values, float)
        for name, values in reply_columns(reply).items()
    }


def _lacks_column(loaded: Loaded, error: UnknownColumn, more: str = "") -> UnknownColumn:
    """A stored model's formula cannot be at fault, so the error points to the table."""
    if error.facts.get("field") == "keep":
        return error
    inputs = listing(loaded.model.needs) or "no column"
    detail = f"{error.detail} Model {loaded.name!r} predicts from {inputs}{more}."
    return UnknownColumn(detail, **error.facts | {"field": "data"})
