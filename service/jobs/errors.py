"""How a job can fail, beyond what its fit refuses."""

import signal
import traceback

from service.errors import InternalError
from solver.errors import RegressdError, TimeLimit, TooLarge


class JobCrashed(RegressdError):
    code = "job_crashed"


def as_regressd_error(error: Exception) -> RegressdError:
    if isinstance(error, RegressdError):
        return error
    if isinstance(error, MemoryError):
        detail = "The job ran out of memory. Use fewer rows or terms, or a stored dataset."
        return TooLarge(detail, setting="REGRESSD_MAX_MEMORY_BYTES")
    traceback.print_tb(error.__traceback__)  # The frames alone, as the message may quote the user's data.
    return InternalError(f"The work met a fault in regressd ({type(error).__name__}). The log has the place.")


def crashed(exit_status: int) -> JobCrashed:
    if exit_status == -signal.SIGKILL:
        return JobCrashed(
            "The job's process was killed (SIGKILL), most likely for lack of memory. Give the server more, "
            "or lower REGRESSD_MAX_MEMORY_BYTES to have such a fit refused with its size."
        )
    cause = f"signal {-exit_status} ({signal.strsignal(-exit_status)})" if exit_status < 0 else f"status {exit_status}"
    return JobCrashed(f"The job's process ended with {cause}. The server's log may say more.")


def abandoned(attempts: int) -> JobCrashed:
    setting = "REGRESSD_MAX_JOB_ATTEMPTS"
    return JobCrashed(
        f"The job was started {attempts} times ({setting}), and its server died or lost the database before the end. "
        "Check that the server has the memory for this fit, then post it again.",
        limit=attempts,
        setting=setting,
    )


def out_of_time(limit: float) -> TimeLimit:
    setting = "REGRESSD_JOB_TIME_LIMIT_SECONDS"
    return TimeLimit(
        f"The job needs more than its time limit of {limit:g} seconds ({setting}).", limit=limit, setting=setting
    )
