"""Choosing a reply's media type, and writing JSON."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from regressd.solver.base.errors import listing

from ..errors import NotAcceptable
from .headers import header

JSON, TEXT, HTML, CSV = "application/json", "text/plain", "text/html", "text/csv"
PARQUET, BINARY = "application/vnd.apache.parquet", "application/octet-stream"
PNG, SVG = "image/png", "image/svg+xml"
# Java's HttpURLConnection sends this by itself, for programs that want no page.
_JAVA_DEFAULT = "text/html, image/gif, image/jpeg, *"


def encode_json(content: Any) -> bytes:
    """Arrays are written without becoming Python floats, and NaN and infinities become null."""
    return orjson.dumps(content, default=_simplify, option=orjson.OPT_SERIALIZE_NUMPY)


def _simplify(value: Any) -> Any:
    """orjson takes only contiguous arrays of numbers."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.flags.c_contiguous else np.ascontiguousarray(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def json_reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode_json(content), status, headers, JSON)


def inert_reply(content: str | bytes, media_type: str) -> Response:
    """A page or picture that holds users' text, and that a browser may neither run nor let load anything."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return Response(content, 200, {"Content-Security-Policy": policy}, media_type)


def negotiate(request: Request, offered: Sequence[str]) -> str:
    """The preferred media type, or else a refusal that lists those on offer."""
    if (chosen := preferred(request.scope, offered)) is None:
        raise NotAcceptable(f"This route answers with {listing(offered)}. Name one of them in Accept.")
    return chosen


def preferred(scope: Scope, offered: Sequence[str]) -> str | None:
    """The offered media type that `Accept` likes best (RFC 9110, 12.5.1). The first is the default."""
    return _best(header(scope, b"accept"), tuple(offered))


@lru_cache(maxsize=64)
def _best(accept: str, offered: tuple[str, ...]) -> str | None:
    if not accept or accept.startswith(_JAVA_DEFAULT):
        return offered[0]
    ranks: dict[str, tuple[float, int]] = {}
    for position, item in enumerate(accept.lower().replace(" ", "").split(",")):
        pattern, *parameters = item.split(";")
        ranks.setdefault(pattern, (_quality(parameters), -position))

    def rank(media_type: str) -> tuple[float, int, int]:
        patterns = (media_type, media_type.partition("/")[0] + "/*", "*/*")
        for vagueness, pattern in enumerate(patterns):
            if pattern in ranks:
                quality, earliness = ranks[pattern]
                return quality, -vagueness, earliness
        return 0, 0, 0

    best = max(offered, key=rank)
    return best if rank(best)[0] > 0 else None


def _quality(parameters: Sequence[str]) -> float:
    try:
        return next((float(item[2:]) for item in parameters if item.startswith("q=")), 1.0)
    except ValueError:
        return 1.0
