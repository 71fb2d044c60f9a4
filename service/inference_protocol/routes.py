import asyncio
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from ..models.operations import version_numbers
from ..models.routes import Name, Ref
from ..probes.routes import readiness
from ..web.bodies import read_body
from ..web.headers import header
from ..web.openapi import also, request_body
from ..web.replies import BINARY
from ..web.scheduling import schedule
from . import operations
from .schemas import (
    InferenceRequest,
    InferenceResponse,
    Liveness,
    ModelMetadata,
    ModelReadiness,
    Readiness,
    ServerMetadata,
)

router = APIRouter(tags=["Open Inference Protocol"])

VersionOrAlias = Annotated[str, Path(description="A version's number, or an alias.", examples=["1"])]

_HEADER_LENGTH = operations.HEADER_LENGTH.lower().encode()
_EXAMPLE = {"inputs": [{"name": "x", "shape": [2], "datatype": "FP64", "data": [7, 8]}]}
_INFERENCE: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": also(BINARY),
    "openapi_extra": request_body(InferenceRequest, {"Two rows": _EXAMPLE}),
}


@router.get("/v2")
async def server_metadata(request: Request) -> ServerMetadata:
    """The server's name, and the extensions that it speaks."""
    return ServerMetadata(name="regressd", version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/v2/health/live")
async def server_live() -> Liveness:
    """The process is alive."""
    return Liveness(live=True)


@router.get("/v2/health/ready")
def server_ready(request: Request) -> Readiness:
    """The solver is loaded and the database answers. Until then, 503."""
    readiness(request)
    return Readiness(ready=True)


@router.get("/v2/models/{ref}")
async def model_metadata(request: Request, ref: Ref) -> ModelMetadata:
    """The tensors that a model takes and gives."""
    loaded = await request.app.state.models.get(ref)
    versions = await asyncio.to_thread(version_numbers, request.app.state.store, loaded.name)
    return operations.describe(loaded, versions)


@router.get("/v2/models/{ref}/ready")
async def model_ready(request: Request, ref: Ref) -> ModelReadiness:
    """The model exists and is loaded."""
    return ModelReadiness(name=(await request.app.state.models.get(ref)).name, ready=True)


@router.post("/v2/models/{ref}/infer", **_INFERENCE)
async def infer(request: Request, ref: Ref) -> Response:
    """Predict from one tensor per column, as JSON or under the binary tensor extension."""
    body, header_length = await read_body(request), header(request.scope, _HEADER_LENGTH) or None
    loaded = await request.app.state.models.get(ref)
    request.scope["model"] = loaded.name, loaded.version
    answer = partial(operations.infer, loaded, body, header_length, request.scope)
    # The protocol has no field that asks for more than the rows sent.
    return await schedule(request, body, answer, lambda: True, model_bytes=lambda: loaded.size)


@router.get("/v2/models/{name}/versions/{version}")
async def version_metadata(request: Request, name: Name, version: VersionOrAlias) -> ModelMetadata:
    """The tensors that one version takes and gives."""
    return await model_metadata(request, f"{name}@{version}")


@router.get("/v2/models/{name}/versions/{version}/ready")
async def version_ready(request: Request, name: Name, version: VersionOrAlias) -> ModelReadiness:
    """The version exists and is loaded."""
    return await model_ready(request, f"{name}@{version}")


@router.post("/v2/models/{name}/versions/{version}/infer", **_INFERENCE)
async def infer_with_version(request: Request, name: Name, version: VersionOrAlias) -> Response:
    """Predict with one version."""
    return await infer(request, f"{name}@{version}")
