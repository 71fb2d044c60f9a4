import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from ..schemas.fit import LINE, FitRequest
from ..storage.paging import Page
from ..web.bodies import read_body
from ..web.idempotency import TAKES_KEY, idempotency_key, replay_headers
from ..web.openapi import request_body
from ..web.replies import JSON, json_reply, negotiate
from ..web.work import offload
from . import operations
from .attempt import TICK_SECONDS
from .runner import running_jobs
from .schemas import ACTIVE, Job, JobEntry, JobPaging, JobQuery, ScoringRequest

router = APIRouter(tags=["Jobs"], lifespan=running_jobs)

JobId = Annotated[str, Path(description="The id that posting the job gave.")]

_EXAMPLES = {"A straight line": {"data": LINE, "formula": "y ~ x"}}
_SHORTEST_PAUSE = 0.025


def _either_request() -> dict[str, Any]:
    described, scoring = request_body(FitRequest, _EXAMPLES), request_body(ScoringRequest, {})
    content = described["requestBody"]["content"][JSON]
    content["schema"] = {"anyOf": [content["schema"], scoring["requestBody"]["content"][JSON]["schema"]]}
    return described


@router.post(
    "/v1/jobs",
    status_code=202,
    response_model=Job,
    openapi_extra=_either_request() | TAKES_KEY,
)
async def post_job(request: Request) -> Response:
    """Queue a fit, or scoring with a stored `model`. It survives restarts and crashes, and saves exactly once."""
    negotiate(request, (JSON,))
    body, state = await read_body(request), request.app.state

    def accept() -> Response:
        key = idempotency_key(request, body)
        job = operations.submit(state.store, body, key)
        state.jobs.wake()
        headers = {"Location": f"/v1/jobs/{job['id']}"} | replay_headers(key)
        return json_reply(job, 202, headers)

    return await offload(request, accept)


@router.get("/v1/jobs", response_model_exclude_unset=True)
def list_jobs(request: Request, paging: Annotated[JobPaging, Query()]) -> Page[JobEntry]:
    """The jobs, newest first, without their results."""
    entries = operations.list_jobs(request.app.state.store, paging)
    return Page[JobEntry].of([JobEntry(**entry) for entry in entries], paging)


@router.get("/v1/jobs/{id}", response_model=Job)
async def get_job(request: Request, id: JobId, query: Annotated[JobQuery, Query()]) -> Response:
    """A job's status and progress, then its result or its error. With `wait`, the answer comes when the job ends."""
    state, start, ended = request.app.state, time.monotonic(), asyncio.Event()

    def look() -> tuple[Response, bool]:
        job = operations.read_job(state.store, id)
        return json_reply(job), job["status"] in ACTIVE

    # Any replica may end the job, so the database is asked: at once if this one did, and else now and then.
    with state.jobs.watching(id, partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)):
        while True:
            ended.clear()
            reply, is_active = await asyncio.to_thread(look)
            waited = time.monotonic() - start
            if not is_active or waited >= query.wait or state.jobs.is_draining or await request.is_disconnected():
                return reply
            state.jobs.start()  # Without a server, nobody else would run the job.
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max(waited / 10, _SHORTEST_PAUSE), TICK_SECONDS, query.wait - waited)):
                    await ended.wait()


@router.post("/v1/jobs/{id}/cancel", response_model=Job)
def cancel_job(request: Request, id: JobId) -> Response:
    """Stop a job. One that has already ended keeps its status."""
    operations.cancel_job(request.app.state.store, id)
    return json_reply(operations.read_job(request.app.state.store, id))


@router.delete("/v1/jobs/{id}", status_code=204)
def delete_job(request: Request, id: JobId) -> None:
    """Forget a job that has ended, with its result and its idempotency key. A model or dataset that it made stays."""
    operations.delete_job(request.app.state.store, id)
