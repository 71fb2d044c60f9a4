"""The writes that callers and runners share. Each function works inside its caller's transaction."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, cast, delete, extract, func, insert, select, update

from service.jobs.schemas import Status
from service.jobs.tables import job_chunks, jobs
from service.storage.tables import timestamp

CHUNK_BYTES = 8 * 2**20
_JULIAN_1970 = 2_440_587.5


def now(connection: Connection) -> ColumnElement[float]:
    """Seconds since 1970 on the database's clock, the only one that all replicas agree on."""
    if connection.dialect.name == "postgresql":
        return cast(extract("epoch", func.clock_timestamp()), Double)
    return (func.julianday("now", type_=Double) - _JULIAN_1970) * 86_400


def change(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    return connection.execute(update(jobs).where(which).values(values)).rowcount > 0


def end(
    connection: Connection, job_id: str, only_if: ColumnElement[bool], status: Status, retention: float, **values: Any
) -> bool:
    """Give a job its last status, and let go of its request, its dataset and its claim."""
    released = {"token": None, "dataset_id": None, "finished_at": timestamp(), "expires": now(connection) + retention}
    ended = change(connection, (jobs.c.id == job_id) & only_if, status=status, stage=status, **released, **values)
    if ended:
        connection.execute(delete(job_chunks).where(job_chunks.c.job_id == job_id))
    return ended


def write_content(connection: Connection, job_id: str, content: bytes) -> None:
    for position, start in enumerate(range(0, len(content), CHUNK_BYTES)):
        chunk = {"job_id": job_id, "position": position, "content": content[start : start + CHUNK_BYTES]}
        connection.execute(insert(job_chunks), chunk)


def read_content(connection: Connection, job_id: str, status: Status) -> bytes:
    """Empty unless the job has `status`, so that a request is never taken for a result, nor the reverse."""
    query = select(job_chunks.c.content).join(jobs).where(jobs.c.id == job_id, jobs.c.status == status)
    return b"".join(connection.scalars(query.order_by(job_chunks.c.position)))
