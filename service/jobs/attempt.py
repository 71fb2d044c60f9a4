"""One try of a job, as its server sees it: from handing it to a process to recording how it ended."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from regressd.solver.base.errors import RegressdError, TimeLimit

from ..errors import ClusterUnavailable, JobCrashed
from ..storage.errors import StorageFull, StorageUnavailable
from ..web.prometheus import Meters
from .claims import Claims
from .messages import Claim, ProgressReport, Success
from .process import JobProcess

# How often the queue is looked at and a lease renewed, and so how soon another replica's change is seen.
TICK_SECONDS = 0.25

log = logging.getLogger("regressd.jobs")


@dataclass(frozen=True)
class Attempt:
    """`must_leave` tells whether the server is shutting down, and can wait no longer."""

    claims: Claims
    claim: Claim
    process: JobProcess
    meters: Meters
    must_leave: Callable[[], bool]

    def run(self, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is called once the process has the job, and at every tick."""
        self.process.send(self.claim)
        meanwhile()
        self._record(self._follow(meanwhile))

    def _follow(self, meanwhile: Callable[[], None]) -> Callable[[], None]:
        """Keep the lease until the try is over, and give the write that records how."""
        claims, claim = self.claims, self.claim
        limit, progress = claims.store.settings.job_time_limit_seconds, ProgressReport()
        deadline, next_tick = time.monotonic() + limit, time.monotonic() + TICK_SECONDS
        while True:
            match message := self.process.receive(next_tick - time.monotonic()):
                case ProgressReport():
                    progress = message
                case Success():
                    self._count(message)
                    return partial(claims.succeed, claim, message)
                case JobCrashed() | ClusterUnavailable() | StorageUnavailable():
                    log.warning("A try of job %s ended with %s.", claim.job_id, message.code)
                    return partial(claims.retry, claim, message)
                case RegressdError():
                    return partial(claims.fail, claim, message)
            if (now := time.monotonic()) < next_tick:
                continue
            if now > deadline:
                self.process.interrupt()
                return partial(claims.fail, claim, _out_of_time(limit))
            if self.must_leave() or not self._still_holds(progress):
                self._count(self.process.interrupt())  # A scoring job ends itself, and its message may be on the way.
                return partial(claims.release, claim)
            meanwhile()
            next_tick = time.monotonic() + TICK_SECONDS

    def _count(self, outcome: object) -> None:
        if isinstance(outcome, Success) and (scored := outcome.scored) is not None:
            self.meters.record_prediction(scored.model, None, scored.rows, scored.null_rows)

    def _still_holds(self, progress: ProgressReport) -> bool:
        with suppress(StorageUnavailable, StorageFull):
            return self.claims.renew(self.claim, progress)
        return True  # The token is checked again before anything is saved.

    def _record(self, write: Callable[[], None]) -> None:
        """Finished work outlasts an outage of the database. Repeating a write that did commit changes nothing."""
        while True:
            try:
                return write()
            except StorageFull as error:
                write = partial(self.claims.fail, self.claim, error)
            except StorageUnavailable:
                pass
            if self.must_leave():
                return None
            time.sleep(TICK_SECONDS)


def _out_of_time(limit: float) -> TimeLimit:
    setting = "REGRESSD_JOB_TIME_LIMIT_SECONDS"
    return TimeLimit(
        f"The job needs more than its time limit of {limit:g} seconds ({setting}).", limit=limit, setting=setting
    )
