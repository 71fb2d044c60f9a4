"""Errors of the service itself, in the same tree as the solver's."""

import traceback

from regressd.solver.base.errors import Interrupted, RegressdError, TooLarge


class MalformedBody(RegressdError):
    code = "malformed_body"


class Unauthorized(RegressdError):
    code = "unauthorized"


class Forbidden(RegressdError):
    code = "forbidden"


class NotFound(RegressdError):
    code = "not_found"


class MethodNotAllowed(RegressdError):
    code = "method_not_allowed"


class NotAcceptable(RegressdError):
    code = "not_acceptable"


class Conflict(RegressdError):
    code = "conflict"


class InternalError(RegressdError):
    code = "internal_error"


class Overloaded(Interrupted):
    code = "overloaded"


class NotReady(RegressdError):
    code = "not_ready"


class ClusterUnavailable(Interrupted):
    """The scheduler or its workers failed the work, which is no fault of the request."""

    code = "cluster_unavailable"


class JobCrashed(RegressdError):
    code = "job_crashed"


def as_regressd_error(error: Exception) -> RegressdError:
    """For work that runs in another process, and whose error must travel back as a reply."""
    if isinstance(error, RegressdError):
        return error
    if isinstance(error, MemoryError):
        detail = "The job ran out of memory. Use fewer rows or terms, or a stored dataset."
        return TooLarge(detail, setting="REGRESSD_MAX_MEMORY_BYTES")
    traceback.print_tb(error.__traceback__)  # The frames alone, as the message may quote the user's data.
    return InternalError(f"The work met a fault in regressd ({type(error).__name__}). The log has the place.")
