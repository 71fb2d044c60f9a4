"""A runner's side of the queue.

Claiming a job gives it a new token and a lease. Every later write names that token, so a runner that was
canceled or taken over changes nothing, however late it finds out.
"""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, select

from service.jobs import records
from service.jobs.errors import abandoned
from service.jobs.messages import JobRequest, Progress, Success
from service.jobs.schemas import ACTIVE
from service.jobs.settings import JobSettings
from service.jobs.tables import jobs
from service.models.operations import add_version
from service.storage.store import Store
from service.storage.tables import timestamp
from service.web.replies import encode_json
from solver.errors import RegressdError

_SWEPT_AT_ONCE = 100


@dataclass(frozen=True)
class Claim:
    job_id: str
    token: str
    crashes: int
    content_type: str
    dataset: str | None

    @property
    def is_held(self) -> ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & (jobs.c.token == self.token)


@dataclass(frozen=True)
class Claims:
    store: Store
    settings: JobSettings

    def any_waiting(self) -> bool:
        with self.store.reading() as connection:
            return connection.execute(_oldest_waiting(connection)).first() is not None

    def take(self) -> Claim | None:
        """The oldest job that is queued, or whose lease has run out."""
        with self.store.transaction() as connection:
            while row := connection.execute(_oldest_waiting(connection).with_for_update(skip_locked=True)).first():
                this = jobs.c.id == row.id
                if row.attempts >= self.settings.max_job_attempts:
                    self._fail(connection, row.id, this, abandoned(row.attempts))
                    continue
                claim = Claim(row.id, secrets.token_hex(16), row.crashes, row.content_type.decode(), row.dataset_id)
                started = {"status": "running", "attempts": row.attempts + 1, "started_at": timestamp()}
                records.change(connection, this, token=claim.token, **started, **self._lease(connection, Progress()))
                return claim
        return None

    def read_request(self, claim: Claim) -> JobRequest:
        with self.store.reading() as connection:
            content = records.read_content(connection, claim.job_id, "running")
        return JobRequest(content, claim.content_type, claim.dataset)

    def renew(self, claim: Claim, progress: Progress) -> bool:
        """Whether the job is still this claim's."""
        with self.store.transaction() as connection:
            return records.change(connection, claim.is_held, **self._lease(connection, progress))

    def succeed(self, claim: Claim, success: Success) -> None:
        """The status, the result and the model's version are one commit, which a claim can make only once."""
        with self.store.transaction() as connection:
            retention = self.settings.job_retention_seconds
            if not records.end(connection, claim.job_id, claim.is_held, "succeeded", retention, fraction=1):
                return
            result = success.result
            if success.to_save is not None:
                saved = add_version(self.store, *success.to_save, connection)
                result = b"".join([memoryview(result)[:-1], b',"model":', encode_json(saved), b"}"])
            records.write_content(connection, claim.job_id, result)

    def fail(self, claim: Claim, error: RegressdError) -> None:
        with self.store.transaction() as connection:
            self._fail(connection, claim.job_id, claim.is_held, error)

    def retry(self, claim: Claim, error: RegressdError) -> None:
        """Queue the job again after a crash, unless it has had its share of them."""
        if claim.crashes + 1 >= self.settings.max_job_crashes:
            self.fail(claim, error)
        else:
            self._requeue(claim, crashes=claim.crashes + 1)

    def release(self, claim: Claim) -> None:
        """Hand back a job through no fault of its own, so the try does not count."""
        self._requeue(claim, attempts=jobs.c.attempts - 1)

    def forget_expired(self) -> bool:
        """Delete some jobs that are past their retention, and tell whether there may be more."""
        with self.store.transaction() as connection:
            expired = select(jobs.c.id).where(jobs.c.status.not_in(ACTIVE), jobs.c.expires < records.now(connection))
            some = expired.limit(_SWEPT_AT_ONCE).with_for_update(skip_locked=True)
            return connection.execute(delete(jobs).where(jobs.c.id.in_(some))).rowcount >= _SWEPT_AT_ONCE

    def _lease(self, connection: Connection, progress: Progress) -> dict[str, Any]:
        return {"expires": records.now(connection) + self.settings.job_lease_seconds, **progress._asdict()}

    def _fail(self, connection: Connection, job_id: str, only_if: ColumnElement[bool], error: RegressdError) -> None:
        retention = self.settings.job_retention_seconds
        records.end(connection, job_id, only_if, "failed", retention, error=encode_json(error.to_dict()))

    def _requeue(self, claim: Claim, **counts: Any) -> None:
        with self.store.transaction() as connection:
            records.change(connection, claim.is_held, status="queued", stage="queued", fraction=0, token=None, **counts)


def _oldest_waiting(connection: Connection) -> Select[Any]:
    unattended = (jobs.c.status == "queued") | (jobs.c.expires < records.now(connection))
    return select(jobs).where(jobs.c.status.in_(ACTIVE), unattended).order_by(jobs.c.id).limit(1)
