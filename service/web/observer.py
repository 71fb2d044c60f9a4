"""Gives each request an id, counts it, and logs one line of JSON.

The line holds the route's pattern and the error's code, but never a path, query, body, key or message.
"""

import random
import re
import sys
import time
import traceback
from datetime import UTC, datetime
from http import HTTPMethod
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import InternalError
from .headers import header
from .problems import problem_reply
from .prometheus import Meters

_REQUEST_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_METHODS = frozenset(method.value for method in HTTPMethod)
# Every reply varies with `Accept`, since that picks at least the format of an error.
_ALWAYS = (b"x-content-type-options", b"nosniff"), (b"vary", b"Accept")


class Observer:
    def __init__(self, app: ASGIApp, meters: Meters, log_requests: bool) -> None:
        self._app, self._meters, self._log_requests = app, meters, log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, request_id, status, fault = time.perf_counter(), _request_id(scope), 0, None

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode()), *_ALWAYS]
            await send(message)

        try:
            await self._app(scope, receive, stamp)
        except Exception as error:
            fault = _locate(error)
            if not status:
                detail = f"The server failed. Its log has the place, under request {request_id}."
                await problem_reply(scope, InternalError(detail))(scope, receive, stamp)
        finally:
            self._report(scope, request_id, status or 499, time.perf_counter() - started, fault)
        return None

    def _report(self, scope: Scope, request_id: str, status: int, seconds: float, fault: Any) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"
        route = getattr(scope.get("route"), "path", "unmatched")
        code = scope.get("error_code")
        self._meters.record(method, route, status, seconds, code)
        if (model := scope.get("model")) is not None:
            self._meters.record_prediction(model, seconds, *scope.get("predicted", (0, 0)))
        if self._log_requests or fault:
            line = {
                "time": datetime.now(UTC),
                "request_id": request_id,
                "method": method,
                "route": route,
                "status": status,
                "ms": int(seconds * 1e5) / 100,
            }
            if code:
                line["code"] = code
            if fault:
                line["fault"] = fault
            # The logging module would cost a sixth of a one-row prediction.
            sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())


def _request_id(scope: Scope) -> str:
    given = header(scope, b"x-request-id")
    return given if given and _REQUEST_ID.fullmatch(given) else random.randbytes(8).hex()


def _locate(error: Exception) -> dict[str, Any]:
    """An exception's kind and frames. Its message may quote the data, so it stays out."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"type": type(error).__name__, "frames": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
