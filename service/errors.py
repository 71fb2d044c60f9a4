"""Errors of the service itself, in the same tree as the solver's."""

from solver.errors import Interrupted, RegressdError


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
