import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse

from regressd.solver.export.options import ExportOptions
from regressd.solver.inference.inversion import invert as inverted
from regressd.solver.model.summary import summarise

from ..schemas.names import Reference, check_name
from ..schemas.results import SavedModel
from ..storage.paging import Page, Paging
from ..web.bodies import read_body
from ..web.idempotency import TAKES_KEY, idempotency_key, replay_headers
from ..web.openapi import also, request_body
from ..web.replies import BINARY, CSV, JSON, PARQUET, TEXT, json_reply, negotiate
from ..web.scheduling import schedule
from ..web.work import offload
from . import operations, predictions
from .cache import ModelCache
from .export import Export, ExportDocument
from .file_replies import file_reply, portable_reply
from .schemas import (
    Alias,
    AliasTarget,
    EvaluateRequest,
    Evaluation,
    ExportQuery,
    Inversion,
    InvertRequest,
    ModelEntry,
    Predictions,
    PredictRequest,
    StoredResult,
    Version,
)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.models = ModelCache(app.state.store)
    yield


router = APIRouter(tags=["Models"], lifespan=_lifespan)

Ref = Annotated[str, Path(description="`name` (the newest), `name@3` or `name@alias`.", examples=["cars"])]
Name = Annotated[str, Path(examples=["cars"])]
AliasName = Annotated[str, Path(examples=["production"])]

_QUICK_FIELDS = {"data", "interval", "level", "untransform", "strict", "unknown_levels", "keep"}
_NEW_ROWS = {
    "One row": {"data": [{"x": 7}]},
    "With an interval": {"data": {"x": [7, 8]}, "interval": "prediction", "level": 0.9},
}
_LINE = {
    "format_version": 1,
    "model": {
        "format": 1,
        "formula": "y ~ x",
        "parameters": [],
        "columns": ["y", "x"],
        "reserved": [],
        "kinds": {"y": "number", "x": "number"},
        "widths": {},
        "learned": {},
        "shift": [0, 0],
        "loss": {"kind": "squared"},
        "coefficients": [1, 2],
        "low": None,
        "uncertainty": {"root": [[0.1, -0.1], [0, 0.05]], "df": 2, "sigma": 0.1},
        "redundancy": None,
    },
    "result": {
        "formula": "y ~ x",
        "coefficients": [{"term": "(Intercept)", "estimate": 1}, {"term": "x", "estimate": 2}],
        "warnings": [],
    },
}


@router.post(
    "/v1/models/{ref}/predict",
    response_model=Predictions,
    responses=also(CSV, PARQUET),
    openapi_extra=request_body(PredictRequest, _NEW_ROWS),
)
async def predict(request: Request, ref: Ref) -> Response:
    """Predict new rows, whose columns are matched by name. `Accept` picks JSON, CSV or Parquet."""
    media_type, body = negotiate(request, (JSON, CSV, PARQUET)), await read_body(request)
    state = request.app.state
    loaded = await state.models.get(ref)
    request.scope["model"] = loaded.name, loaded.version
    fields: dict[str, Any] = {}

    def read() -> dict[str, Any]:
        nonlocal fields
        return (fields := fields or body.fields(PredictRequest))

    def answer() -> Response:
        reply = predictions.predict(loaded, read(), state.store, request.scope)
        return json_reply(reply) if media_type == JSON else file_reply(reply, media_type)

    def is_quick() -> bool:
        given = read().items()
        return media_type != PARQUET and all(name in _QUICK_FIELDS or value is None for name, value in given)

    def model_bytes() -> int:
        return int(loaded.size if read().get("interval") else loaded.row_size)

    return await schedule(request, body, answer, is_quick, model_bytes=model_bytes)


@router.post(
    "/v1/models/{ref}/evaluate",
    response_model=Evaluation,
    openapi_extra=request_body(EvaluateRequest, {"New rows": {"data": {"x": [7, 8, 9], "y": [14, 16.3, 17.9]}}}),
)
async def evaluate(request: Request, ref: Ref) -> Response:
    """Score a stored model on rows that hold the response too."""
    negotiate(request, (JSON,))
    state, body = request.app.state, await read_body(request)
    loaded = await state.models.get(ref)
    return await offload(
        request, lambda: json_reply(predictions.evaluate(loaded, body.parse(EvaluateRequest), state.store))
    )


@router.post(
    "/v1/models/{ref}/invert",
    response_model=Inversion,
    openapi_extra=request_body(InvertRequest, {"An unknown sample": {"y": [7.5]}}),
)
async def invert(request: Request, ref: Ref) -> Response:
    """The input at which a model of one input meets each reading."""
    negotiate(request, (JSON,))
    body, loaded = await read_body(request), await request.app.state.models.get(ref)

    def answer() -> Response:
        return json_reply(inverted(loaded.model, **dict(body.parse(InvertRequest))) | {"model": loaded.identity})

    return await offload(request, answer)


@router.get("/v1/models")
def list_models(request: Request, paging: Annotated[Paging, Query()]) -> Page[ModelEntry]:
    """Every name in alphabetical order, with its newest version."""
    return operations.list_models(request.app.state.store, paging)


@router.get("/v1/models/{ref}", response_model=StoredResult, responses=also(TEXT))
def get_model(request: Request, ref: Ref) -> Response:
    """A version's fit result, without per-row values. `Accept` picks JSON or a summary table (`text/plain`)."""
    media_type = negotiate(request, (JSON, TEXT))
    result = operations.read_result(request.app.state.store, Reference.parse(ref))
    return json_reply(result) if media_type == JSON else PlainTextResponse(summarise(result))


@router.get("/v1/models/{name}/versions")
def list_versions(request: Request, name: Name, paging: Annotated[Paging, Query()]) -> Page[Version]:
    """A model's versions, oldest first."""
    return operations.list_versions(request.app.state.store, name, paging)


@router.get("/v1/models/{ref}/export", response_model=ExportDocument, responses=also(TEXT, BINARY))
async def export_model(request: Request, ref: Ref, query: Annotated[ExportQuery, Query()]) -> Response:
    """A version as one JSON document, which another server can import, or as a SQL expression or an ONNX graph."""
    state, options = request.app.state, ExportOptions(**query.model_dump())
    if options.format != "json":
        loaded = await state.models.get(ref)
        return await offload(request, lambda: portable_reply(loaded, options))
    export = await asyncio.to_thread(operations.read_export, state.store, Reference.parse(ref))
    return Response(export.to_bytes(), media_type=JSON)


@router.post(
    "/v1/models/{name}/versions",
    status_code=201,
    response_model=SavedModel,
    openapi_extra=request_body(ExportDocument, {"The line y = 1 + 2x": _LINE}) | TAKES_KEY,
)
async def import_model(request: Request, name: Name) -> Response:
    """Check an export, and store it as the next version of `name`."""
    check_name(name, "name")
    body, store = await read_body(request), request.app.state.store
    export = await offload(request, lambda: Export.from_document(body.parse(ExportDocument)))
    key = await asyncio.to_thread(idempotency_key, request, body)
    saved = await asyncio.to_thread(operations.save_export, store, name, export, key)
    return json_reply(saved, 201, {"Location": f"/v1/models/{name}@{saved['version']}"} | replay_headers(key))


@router.put(
    "/v1/models/{name}/aliases/{alias}",
    openapi_extra=request_body(AliasTarget, {"The first version": {"version": 1}}),
)
async def set_alias(request: Request, name: Name, alias: AliasName) -> Alias:
    """Point an alias at a version, whether it is new or is being moved."""
    body = await read_body(request)
    version = (await asyncio.to_thread(body.parse, AliasTarget)).version
    await asyncio.to_thread(operations.set_alias, request.app.state.store, name, alias, version)
    return Alias(name=name, version=version, alias=alias)


@router.delete("/v1/models/{name}/aliases/{alias}", status_code=204)
def delete_alias(request: Request, name: Name, alias: AliasName) -> None:
    """Remove an alias. Its version stays."""
    operations.delete_alias(request.app.state.store, name, alias)


@router.delete("/v1/models/{ref}", status_code=204)
def delete_model(request: Request, ref: Ref) -> None:
    """Remove one version or, given a bare name, the whole model. A version's number is never used again."""
    operations.delete_model(request.app.state.store, Reference.parse(ref))
