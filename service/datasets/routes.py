from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from ..storage.paging import Page, Paging
from ..web.bodies import read_body
from ..web.openapi import request_body
from ..web.replies import CSV, PARQUET, json_reply, negotiate
from ..web.work import offload
from . import operations
from .schemas import Dataset, DatasetUpload, FileFields, FolderRegistration
from .uploads import receive_file

router = APIRouter(tags=["Datasets"])

DatasetId = Annotated[str, Path(description="The id that the upload gave.")]

_FILE_TYPES = (CSV, "application/x-ndjson", PARQUET, "application/vnd.apache.arrow.file")
_FILE = {"schema": {"type": "string", "format": "binary"}}


def _upload_body() -> dict[str, Any]:
    table = {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}
    extra = request_body(DatasetUpload, {"A small table": {"data": table}})
    extra["requestBody"]["content"] |= dict.fromkeys(_FILE_TYPES, _FILE)
    return extra


@router.post("/v1/datasets", status_code=201, response_model=Dataset, openapi_extra=_upload_body())
async def upload_dataset(request: Request, query: Annotated[FileFields, Query()]) -> Response:
    """Store a table, to fit it many times without sending it again.

    Send a file as the body or as the form field `data`, or send `{data}` as JSON.
    """
    store, settings = request.app.state.store, request.app.state.settings
    with store.scratch_file() as path:
        file = await receive_file(request, path, query.model_dump(exclude_none=True))
        return await _created(request, lambda: operations.save_dataset(store, file.read(settings)))


@router.post(
    "/v1/datasets/register",
    status_code=201,
    response_model=Dataset,
    openapi_extra=request_body(FolderRegistration, {"A folder on a shared volume": {"path": "/srv/tables/trips"}}),
)
async def register_folder(request: Request) -> Response:
    """Make a dataset of the Parquet files in a folder under `REGRESSD_DATASET_ROOTS`. Nothing is copied."""
    body, store = await read_body(request), request.app.state.store

    def register() -> Dataset:
        from .folders.operations import register_folder  # It imports pyarrow, which would slow the server's start.

        return register_folder(store, body.parse(FolderRegistration).path, body.limits)

    return await _created(request, register)


async def _created(request: Request, create: Callable[[], Dataset]) -> Response:
    dataset = await offload(request, create, time_limit=request.app.state.settings.dataset_time_limit_seconds)
    return json_reply(dataset.model_dump(exclude_unset=True), 201, {"Location": f"/v1/datasets/{dataset.id}"})


@router.get("/v1/datasets", response_model_exclude_unset=True)
def list_datasets(request: Request, paging: Annotated[Paging, Query()]) -> Page[Dataset]:
    """The stored datasets, newest first."""
    return operations.list_datasets(request.app.state.store, paging)


@router.get("/v1/datasets/{id}", response_model_exclude_unset=True)
def get_dataset(request: Request, id: DatasetId) -> Dataset:
    """A dataset's size and columns, and what the reader had to say of it."""
    return operations.find_dataset(request.app.state.store, id).public()


@router.get(
    "/v1/datasets/{id}/rows",
    response_class=StreamingResponse,
    responses={200: {"content": dict.fromkeys((CSV, PARQUET), _FILE)}},
)
async def download_dataset(request: Request, id: DatasetId) -> Response:
    """A dataset's rows, in order, as CSV or, if `Accept` asks for it, as Parquet."""
    media_type = negotiate(request, [CSV, PARQUET])

    def begin() -> Iterator[bytes]:
        from .download import stream_rows  # It imports pyarrow, which would slow the server's start.

        return stream_rows(operations.open_partitioned(request.app.state.store, id), as_csv=media_type == CSV)

    pieces = await offload(request, begin)
    name = f"{id}.{'csv' if media_type == CSV else 'parquet'}"
    return StreamingResponse(pieces, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


@router.delete("/v1/datasets/{id}", status_code=204)
def delete_dataset(request: Request, id: DatasetId) -> None:
    """Remove a dataset. Models that were fitted to it are not affected."""
    operations.delete_dataset(request.app.state.store, id)
