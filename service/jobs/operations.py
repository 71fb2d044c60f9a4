"""Posting, finding, listing, canceling and deleting jobs. These functions block."""

import re
from typing import Any

import orjson
from sqlalchemy import Connection, Row, delete, func, insert, select
from sqlalchemy.exc import IntegrityError

from regressd.solver.base.errors import shorten
from regressd.solver.base.run import checkpoint

from ..datasets.operations import find_dataset
from ..datasets.sources import open_source
from ..errors import Conflict, NotFound, Overloaded
from ..schemas.fit import FitRequest
from ..settings import Settings
from ..storage.store import Store
from ..storage.tables import job_datasets, jobs, new_id, timestamp
from ..web.bodies import Body
from ..web.idempotency import IdempotencyKey
from . import records
from .records import IS_ACTIVE, THIS_JOB
from .schemas import ACTIVE, JobPaging, ScoringRequest

_ID = re.compile("job_[0-9a-f]{32}")
_SHOWN = ("id", "status", "attempts", "created_at", "started_at", "finished_at")

_ADD = insert(jobs).returning(*jobs.c)
_FIND = select(jobs).where(THIS_JOB)
_QUEUE_SIZE = select(func.count(), func.sum(jobs.c.request_bytes)).where(IS_ACTIVE)
_CANCEL = records.ending(IS_ACTIVE)


def submit(store: Store, body: Body, key: IdempotencyKey | None) -> dict[str, Any]:
    """A new job for this request, or the one that an earlier request with this `key` made."""
    from .admission import check, pinned_version  # It loads the solver, which the server does only once it listens.

    identity = {} if key is None else {"idempotency_key": key.hashed, "digest": key.digest}
    if earlier := _earlier(store, key):
        return earlier
    spec, version = _parsed(body), None
    if isinstance(spec, ScoringRequest):
        version = pinned_version(spec, open_source(spec, store), store)
    else:
        check(spec, open_source(spec, store))
    fresh = {"id": new_id("job"), "status": "queued", "stage": "queued", "fraction": 0, "attempts": 0, "crashes": 0}
    content = body.content
    request = {"content_type": body.content_type.encode(), "request_bytes": len(content)}
    first, others = next(iter(spec.dataset_ids), None), spec.dataset_ids[1:]
    values = {"created_at": timestamp(), "dataset_id": first, "model_version": version, **fresh, **request, **identity}
    try:
        with store.transaction() as connection:
            row = connection.execute(_ADD, values).one()
            if others:
                connection.execute(insert(job_datasets), [{"job_id": row.id, "dataset_id": it} for it in others])
            _require_room(connection, store.settings)
            records.write_content(connection, row.id, content)
            checkpoint()  # A caller who has gone would never learn the id.
    except IntegrityError:  # Since the checks above, a twin request has arrived or a dataset has gone.
        if earlier := _earlier(store, key):
            return earlier
        for dataset_id in spec.dataset_ids:
            find_dataset(store, dataset_id)
        raise
    return _entry(row)


def _parsed(body: Body) -> FitRequest | ScoringRequest:
    """A request that names a model scores with it. A form is read again, as each field's type decides its value."""
    if "model" not in (fields := body.fields(FitRequest)):
        return FitRequest.of(fields)
    return ScoringRequest.of(fields) if body.is_json else body.parse(ScoringRequest)


def _earlier(store: Store, key: IdempotencyKey | None) -> dict[str, Any] | None:
    if key is None:
        return None
    with store.reading() as connection:
        row = connection.execute(select(jobs.c.id, jobs.c.digest).where(jobs.c.idempotency_key == key.hashed)).first()
    if row is None:
        return None
    if row.digest != key.digest:
        raise Conflict(f"This Idempotency-Key made job {row.id!r} from another body. Use a new key for a new request.")
    key.replayed = True
    return read_job(store, row.id)


def _require_room(connection: Connection, settings: Settings) -> None:
    count, size = connection.execute(_QUEUE_SIZE).one()
    for limit, amount in (("max_queued_jobs", count), ("max_queued_job_bytes", size)):
        # One job alone is let in whatever its size, as waiting would make no more room for it.
        if count > 1 and amount > (allowed := getattr(settings, limit)):
            setting = f"REGRESSD_{limit.upper()}"
            detail = f"The queue of jobs is at its limit of {allowed:,} ({setting}). Try again when some have ended."
            raise Overloaded(detail, limit=allowed, setting=setting)


def read_job(store: Store, job_id: str) -> dict[str, Any]:
    """A `schemas.Job`, whose result is passed on without being parsed."""
    with store.reading() as connection:
        job = _entry(_find(connection, job_id))
        if job["status"] == "succeeded":
            if not (result := records.read_content(connection, job_id, "succeeded")):
                raise _not_found(job_id)
            job["result"] = orjson.Fragment(result)
    return job


def list_jobs(store: Store, paging: JobPaging) -> list[dict[str, Any]]:
    """Newest first, and one more than the limit if there is one."""
    query = select(jobs).order_by(jobs.c.id.desc()).limit(paging.limit + 1)
    if paging.starting_after is not None:
        query = query.where(jobs.c.id < paging.starting_after)
    if paging.status is not None:
        query = query.where(jobs.c.status == paging.status)
    with store.reading() as connection:
        return [_entry(row) for row in connection.execute(query)]


def cancel_job(store: Store, job_id: str) -> None:
    """A runner that holds the job finds its claim gone, so it stops and saves nothing."""
    with store.freeing_space(), store.transaction(essential=True) as connection:
        _find(connection, job_id)
        records.end(connection, _CANCEL, job_id, "canceled", store.settings.job_retention_seconds)


def delete_job(store: Store, job_id: str) -> None:
    with store.freeing_space(), store.transaction(essential=True) as connection:
        if (status := _find(connection, job_id).status) in ACTIVE:
            raise Conflict(f"Job {job_id!r} is {status}. POST /v1/jobs/{job_id}/cancel first.")
        connection.execute(delete(jobs).where(jobs.c.id == job_id))


def _find(connection: Connection, job_id: str) -> Row[Any]:
    if _ID.fullmatch(job_id) and (row := connection.execute(_FIND, {"job": job_id}).first()):
        return row
    raise _not_found(job_id)


def _not_found(job_id: str) -> NotFound:
    return NotFound(
        f"There is no job {shorten(job_id)!r}. GET /v1/jobs lists them; one that has ended is kept for "
        "REGRESSD_JOB_RETENTION_SECONDS."
    )


def _entry(row: Row[Any]) -> dict[str, Any]:
    entry = {name: getattr(row, name) for name in _SHOWN} | {"progress": {"stage": row.stage, "fraction": row.fraction}}
    return entry if row.error is None else entry | {"error": orjson.loads(row.error)}
