"""The reads and writes that callers and runners share. Each function works inside its caller's transaction.

Statements are built once, on import, as building one takes several times as long as running it. An update
also sets the columns that are named among its parameters.
"""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Update, bindparam, delete, insert, select, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ..storage.tables import job_chunks, job_datasets, jobs, timestamp
from .schemas import Status

CHUNK_BYTES = 8 * 2**20


class _Clock(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Clock)
def _sqlite_clock(*_arguments: Any, **_options: Any) -> str:
    return "((julianday('now') - julianday('1970-01-01')) * 86400)"


@compiles(_Clock, "postgresql")
def _postgresql_clock(*_arguments: Any, **_options: Any) -> str:
    return "CAST(EXTRACT(epoch FROM clock_timestamp()) AS double precision)"


# Seconds since 1970 on the database's clock, the only one that all replicas agree on.
NOW = _Clock()
IS_ACTIVE = (jobs.c.status == "queued") | (jobs.c.status == "running")
THIS_JOB = jobs.c.id == bindparam("job")
# Sets `expires` to some `seconds` from now.
EXPIRING = update(jobs).values(expires=NOW + bindparam("seconds"))

_ADD_CHUNK = insert(job_chunks)
_DROP_CHUNKS = delete(job_chunks).where(job_chunks.c.job_id == bindparam("job"))
_FREE_DATASETS = delete(job_datasets).where(job_datasets.c.job_id == bindparam("job"))
_CHUNKS = (
    select(job_chunks.c.content)
    .join(jobs)
    .where(THIS_JOB, jobs.c.status == bindparam("status"))
    .order_by(job_chunks.c.position)
)


def ending(only_if: ColumnElement[bool]) -> Update:
    """A statement for `end`."""
    return EXPIRING.where(THIS_JOB, only_if).values(token=None, dataset_id=None)


def end(connection: Connection, statement: Update, job: str, status: Status, retention: float, **values: Any) -> bool:
    """Give a job its last status, and let go of its request, its datasets and its claim."""
    values |= {"job": job, "status": status, "stage": status, "seconds": retention, "finished_at": timestamp()}
    if ended := connection.execute(statement, values).rowcount > 0:
        connection.execute(_DROP_CHUNKS, {"job": job})
        connection.execute(_FREE_DATASETS, {"job": job})
    return ended


def write_content(connection: Connection, job: str, content: bytes) -> None:
    for position, start in enumerate(range(0, len(content), CHUNK_BYTES)):
        chunk = {"job_id": job, "position": position, "content": content[start : start + CHUNK_BYTES]}
        connection.execute(_ADD_CHUNK, chunk)


def read_content(connection: Connection, job: str, status: Status) -> bytes:
    """Empty unless the job has `status`, so that a request is never taken for a result, nor the reverse."""
    return b"".join(connection.scalars(_CHUNKS, {"job": job, "status": status}))
