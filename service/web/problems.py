"""Errors as replies: RFC 9457 problem details, a line of text or, under /v2, the inference protocol's own shape."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, create_model
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Scope

from regressd.solver.base.errors import Canceled, InvalidRequest, RegressdError, TooLarge, shorten

from ..errors import MethodNotAllowed, NotFound
from .prefix import route_path
from .replies import JSON, TEXT, encode_json, json_reply, preferred
from .specs import Failure, explain

PROBLEM_JSON = "application/problem+json"
EXPECTED_ERRORS = (RegressdError, RequestValidationError, HTTPException, ClientDisconnect, MemoryError)

# Every other code is a request that was understood but cannot be served: 422.
STATUSES = {
    "malformed_json": 400,
    "malformed_body": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "not_acceptable": 406,
    "conflict": 409,
    "too_large": 413,
    "canceled": 499,  # nginx's status for a client that has gone. Only the log sees it.
    "internal_error": 500,
    "overloaded": 503,
    "not_ready": 503,
    "storage_unavailable": 503,
    "cluster_unavailable": 503,
    "time_limit": 504,
    "storage_full": 507,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_TITLES = {status.value: status.phrase for status in HTTPStatus}


# Generated clients know it as Problem.
ProblemDetails = create_model(
    "Problem", __base__=Failure, __doc__="RFC 9457 problem details.", type=str, title=str, status=int
)


class ProtocolError(BaseModel):
    """An error as the Open Inference Protocol writes it."""

    error: str


def follows_protocol(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem_reply(scope: Scope, error: RegressdError) -> Response:
    scope["error_code"] = error.code
    status = STATUSES.get(error.code, 422)
    headers = _HEADERS.get(status)
    if follows_protocol(route_path(scope)):
        return json_reply({"error": error.detail}, 400 if status == 422 else status, headers)
    if preferred(scope, (PROBLEM_JSON, JSON, TEXT)) == TEXT:
        return PlainTextResponse(f"Error ({error.code}): {error.detail}\n", status, headers)
    problem = {"type": "about:blank", "title": _TITLES.get(status, "Canceled"), "status": status}
    return Response(encode_json(problem | error.to_dict()), status, headers, PROBLEM_JSON)


def handle_errors(app: FastAPI) -> None:
    for kind in EXPECTED_ERRORS:
        app.add_exception_handler(kind, answer_error)


async def answer_error(request: Request, error: Exception) -> Response:
    reply = problem_reply(request.scope, _translate(request, error))
    if isinstance(error, HTTPException):
        reply.headers.update(error.headers or {})
        if error.status_code == 405:
            reply.headers["Allow"] = _allowed_methods(request)
    # The frames hold the request's data in a cycle, which would otherwise wait for the garbage collector.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return reply


def _allowed_methods(request: Request) -> str:
    """Starlette names only the methods of the first route with this path. Static files are no route's."""
    path, routes = route_path(request.scope), iter_route_contexts(request.app.routes)
    methods = {method for route in routes for method in route.methods or () if route.path_regex.match(path)} or {"GET"}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))


def _translate(request: Request, error: Exception) -> RegressdError:
    path = shorten(request.scope["path"])
    match error:
        case RegressdError():
            return error
        case RequestValidationError():
            errors: list[Any] = [item | {"loc": item["loc"][1:]} for item in error.errors()]
            return explain(errors, error.body)
        case HTTPException(status_code=404):
            docs = f"{request.app.state.settings.root_path}/docs"
            return NotFound(f"There is nothing at {path!r}. The routes are listed at {docs}.")
        case HTTPException(status_code=405):
            return MethodNotAllowed(f"{path!r} does not take {request.method}. It takes {_allowed_methods(request)}.")
        case HTTPException():
            return InvalidRequest(error.detail)
        case ClientDisconnect():
            return Canceled("The client has gone.")
    return TooLarge(
        "The server ran out of memory for this request. Use fewer rows or terms, or a stored dataset.",
        setting="REGRESSD_MAX_MEMORY_BYTES",
    )
