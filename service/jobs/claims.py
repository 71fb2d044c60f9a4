"""A runner's side of the queue.

Claiming a job gives it a new token and a lease. Every later write names that token, so a runner that was
canceled or taken over changes nothing, however late it finds out.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from regressd.solver.base.errors import RegressdError

from ..errors import JobCrashed
from ..models.operations import add_version
from ..storage.store import Store
from ..storage.tables import datasets, jobs, timestamp
from ..web.replies import encode_json
from . import records
from .messages import Claim, ProgressReport, Success
from .records import EXPIRING, IS_ACTIVE, NOW, THIS_JOB
from .schemas import Status

_SWEPT_AT_ONCE = 100

_IS_HELD = jobs.c.token == bindparam("held_by")
_OLDEST_WAITING = (
    select(jobs.c.id)
    .where(IS_ACTIVE, (jobs.c.status == "queued") | (jobs.c.expires < NOW))
    .order_by(jobs.c.id)
    .limit(1)
    .correlate(None)
)
_TAKE = (
    EXPIRING.where(jobs.c.id == _OLDEST_WAITING.with_for_update(skip_locked=True).scalar_subquery())
    .values(status="running", attempts=jobs.c.attempts + 1, **ProgressReport()._asdict())
    .returning(*jobs.c["id", "token", "attempts", "crashes", "content_type", "dataset_id", "model_version"])
)
_RENEW = EXPIRING.where(THIS_JOB, _IS_HELD)
_REQUEUE = update(jobs).where(THIS_JOB, _IS_HELD).values(status="queued", stage="queued", fraction=0, token=None)
_END = records.ending(_IS_HELD)
_EXPIRED = select(jobs.c.id).where(~IS_ACTIVE, jobs.c.expires < NOW).limit(_SWEPT_AT_ONCE).correlate(None)
_SWEEP = delete(jobs).where(jobs.c.id.in_(_EXPIRED.with_for_update(skip_locked=True)))


@dataclass(frozen=True)
class Claims:
    store: Store

    def any_waiting(self) -> bool:
        with self.store.reading() as connection:
            return connection.scalar(_OLDEST_WAITING) is not None

    def take(self) -> Claim | None:
        """The oldest job that is queued, or whose lease has run out."""
        lease = {
            "token": secrets.token_hex(16),
            "seconds": self.store.settings.job_lease_seconds,
            "started_at": timestamp(),
        }
        if self.store.is_nearly_full() and not self.any_waiting():
            return None
        # If a power cut undoes a claim, the job is simply queued again.
        with self._writing(durable=False) as connection:
            while row := connection.execute(_TAKE, lease).first():
                claim = Claim(*row)
                if (earlier := claim.attempts - 1) < self.store.settings.max_job_attempts:
                    return claim
                self._fail(connection, claim, _abandoned(earlier), attempts=earlier)
        return None

    def renew(self, claim: Claim, progress: ProgressReport) -> bool:
        """Whether the job is still this claim's."""
        values = claim.proof | progress._asdict() | {"seconds": self.store.settings.job_lease_seconds}
        with self._writing() as connection:
            return connection.execute(_RENEW, values).rowcount > 0

    def succeed(self, claim: Claim, success: Success) -> None:
        """The status, the result and the new version or dataset are one commit, which a claim can make only once."""
        result, to_save, dataset, _ = success
        with self._writing(essential=False) as connection:
            if not self._end(connection, claim, "succeeded", fraction=1):
                return
            if dataset is not None:
                connection.execute(insert(datasets), asdict(dataset))
            if to_save is not None:
                saved = add_version(connection, *to_save)
                result = b"".join([memoryview(result)[:-1], b',"model":', encode_json(saved), b"}"])
            records.write_content(connection, claim.job_id, result)

    def fail(self, claim: Claim, error: RegressdError) -> None:
        with self._writing() as connection:
            self._fail(connection, claim, error)

    def retry(self, claim: Claim, error: RegressdError) -> None:
        """Queue the job again after a crash, unless it has had its share of them."""
        if claim.crashes + 1 >= self.store.settings.max_job_crashes:
            self.fail(claim, error)
        else:
            self._requeue(claim, crashes=claim.crashes + 1)

    def release(self, claim: Claim) -> None:
        """Hand back a job through no fault of its own, so the try does not count."""
        self._requeue(claim, attempts=claim.attempts - 1)

    def forget_expired(self) -> bool:
        """Delete some jobs that are past their retention, and tell whether there may be more."""
        with self._writing() as connection:
            return connection.execute(_SWEEP).rowcount >= _SWEPT_AT_ONCE

    @contextmanager
    def _writing(self, *, durable: bool = True, essential: bool = True) -> Iterator[Connection]:
        with self.store.despite_full_disk(), self.store.transaction(durable=durable, essential=essential) as connection:
            yield connection

    def _end(self, connection: Connection, claim: Claim, status: Status, **values: Any) -> bool:
        retention = self.store.settings.job_retention_seconds
        return records.end(connection, _END, status=status, retention=retention, **claim.proof, **values)

    def _fail(self, connection: Connection, claim: Claim, error: RegressdError, **values: Any) -> None:
        self._end(connection, claim, "failed", error=encode_json(error.to_dict()), **values)

    def _requeue(self, claim: Claim, **counts: int) -> None:
        with self._writing() as connection:
            connection.execute(_REQUEUE, claim.proof | counts)


def _abandoned(attempts: int) -> JobCrashed:
    setting = "REGRESSD_MAX_JOB_ATTEMPTS"
    return JobCrashed(
        f"The job was started {attempts} times ({setting}), and its server died or lost the database before the end. "
        "Check that the server has the memory for this fit, then post it again.",
        limit=attempts,
        setting=setting,
    )
