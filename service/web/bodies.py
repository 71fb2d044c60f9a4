"""A request's body: received within limits, then read as JSON, a form or a bare file into a spec."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from typing import Any, TypeVar

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service import formats
from service.errors import MalformedBody, Overloaded
from service.settings import Settings
from service.web.buffers import buffer_for
from service.web.forms import FORM, FormReader, Part
from service.web.replies import JSON
from service.web.specs import Spec
from service.web.work import offload
from solver.errors import InvalidRequest, RegressdError, TooLarge, shorten

S = TypeVar("S", bound=Spec)

# What curl -d, fetch() and tritonclient call a body when they are not told.
_JSON_LABELS = frozenset({JSON, "", "application/x-www-form-urlencoded", "text/plain"})
# Bodies this small are never held back by others, so predictions go on while large uploads wait.
_UNCOUNTED_BYTES = 2**16


@dataclass(frozen=True)
class Body:
    content: bytes
    content_type: str = JSON
    limits: formats.ReadLimits = field(default_factory=formats.ReadLimits)

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()

    @property
    def is_json(self) -> bool:
        return self.media_type in _JSON_LABELS

    def parse(self, spec: type[S]) -> S:
        if self.is_json:
            fields = _json_fields(self.content, spec, self.limits)
        elif self.media_type == FORM:
            fields = _form_fields(self._parts(), spec, self.limits)
        else:
            fields = {"data": formats.read_file(self.content, content_type=self.media_type, limits=self.limits)}
        return spec.of(fields)

    def digest(self) -> str:
        """Equal for equal requests, although each copy of a form has a boundary of its own."""
        if self.media_type != FORM:
            return hashlib.sha256(self.content).hexdigest()
        parts = sorted((name, hashlib.sha256(part.read()).digest()) for name, part in self._parts().items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _parts(self) -> dict[str, Part]:
        reader = FormReader(self.content_type)
        reader.write(self.content)
        return reader.finish()


def _json_fields(content: bytes, spec: type[Spec], limits: formats.ReadLimits) -> dict[str, Any]:
    try:
        fields = formats.read_json_request(content, limits)
    except formats.MalformedJson as error:
        if error.facts.get("position") != 0:
            raise
        advice = "Send a JSON object, or a form with a file, as in curl -F data=@cars.csv -F 'formula=price ~ age'."
        raise formats.MalformedJson(f"The body is not JSON. {advice}", **error.facts) from None
    if fields.get("sheet") is not None and "sheet" in spec.field_names():
        raise _sheet_without_file()
    return fields


def _form_fields(parts: dict[str, Part], spec: type[Spec], limits: formats.ReadLimits) -> dict[str, Any]:
    # A browser's form sends every field, and leaves empty those that were not filled in.
    given = {name: part for name, part in parts.items() if part.filename or part.read()}
    files = {name: given.pop(name) for name in spec.table_fields() & given.keys() if _is_file(given[name])}
    fields = {name: _form_value(part, spec, limits) for name, part in given.items()}
    if isinstance(fields.get("data"), str):
        detail = "'data' should be a file. With curl, put @ before its name: -F data=@cars.csv."
        raise InvalidRequest(detail, field="data")
    if "sheet" in fields and "data" not in files:
        raise _sheet_without_file()
    for name, part in sorted(files.items()):
        fields[name] = formats.read_file(
            part.read(),
            filename=part.filename or "",
            content_type=part.content_type or "",
            sheet=fields.get("sheet") if name == "data" else None,
            field=name,
            limits=limits,
        )
    return fields


def _is_file(part: Part) -> bool:
    """Text with no file name may be a pasted table, but one word is a flag or a forgotten `@`."""
    content = part.read()
    return part.filename is not None or content.lstrip()[:1] in (b"{", b"[") or b"\n" in content.strip()


def _form_value(part: Part, spec: type[Spec], limits: formats.ReadLimits) -> Any:
    """A form holds only text, so the field's type decides whether `5` is a number or a column's name."""
    if (types := _json_types(spec).get(part.name)) is None:
        return None  # The spec refuses the name.
    text = part.text()
    if types <= {"string", "null"}:
        return text
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = formats.load_json(text, limits)
    except formats.MalformedJson as error:
        if not text.lstrip().startswith(("{", "[")):
            return text
        raise formats.MalformedJson(f"In the field {part.name!r}: {error.detail}", field=part.name) from None
    return text if type(value) in (int, float) and not types & {"integer", "number"} else value


@cache
def _json_types(spec: type[Spec]) -> dict[str, frozenset[str]]:
    properties = TypeAdapter(spec).json_schema()["properties"]
    return {name: _types_in(schema) for name, schema in properties.items()}


def _types_in(schema: dict[str, Any]) -> frozenset[str]:
    if "anyOf" in schema:
        return frozenset().union(*map(_types_in, schema["anyOf"]))
    return frozenset({schema.get("type", "object")})


def _sheet_without_file() -> RegressdError:
    return InvalidRequest("'sheet' picks a sheet of an xlsx file sent as 'data'. Leave it out.", field="sheet")


async def read_body(request: Request) -> Body:
    settings: Settings = request.app.state.settings
    if request.scope["query_string"]:
        _refuse_stray_query(request)
    content = await _receive(request, settings)
    if is_gzipped(request):
        packed = content
        content = await offload(request, lambda: formats.decompress(packed, settings.read_limits))
        _hold(request.scope, len(content))
    return Body(content, request.headers.get("content-type", ""), settings.read_limits)


async def _receive(request: Request, settings: Settings) -> bytes:
    received = buffer_for(min(_announced_size(request), settings.max_body_bytes))
    chunks = stream_body(request, settings.max_body_bytes, "REGRESSD_MAX_BODY_BYTES")
    async for chunk in chunks:
        received.write(chunk)
        if received.tell() > _UNCOUNTED_BYTES:
            await _receive_counted(request.scope, chunks, received, settings.time_limit_seconds)
    received.truncate()
    return received.getvalue()


async def _receive_counted(scope: Scope, chunks: AsyncIterator[bytes], received: BytesIO, patience: float) -> None:
    """The rest of a large body. A sender that falls silent would otherwise keep its share of the budget for ever."""
    try:
        while True:
            _hold(scope, received.tell())
            async with asyncio.timeout(patience):
                if (chunk := await anext(chunks, None)) is None:
                    return
            received.write(chunk)
    except TimeoutError:
        raise MalformedBody(f"No more of the body came for {patience:g} seconds. Send it again.") from None


async def stream_body(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    """The body's chunks, refused as soon as its announced or its actual size passes `limit`."""
    size = 0
    if _announced_size(request) <= limit:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                break
            yield chunk
        else:
            return
    raise TooLarge(
        f"The request's body is above the limit of {limit:,} bytes ({setting}). "
        "Send only the columns that you need, or a Parquet file; /v1/datasets takes the largest tables.",
        limit=limit,
        setting=setting,
    )


def _announced_size(request: Request) -> int:
    announced = request.headers.get("content-length", "")
    return int(announced) if announced.isdecimal() else 0


def is_gzipped(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip"):
        raise MalformedBody(f"The Content-Encoding {shorten(encoding)!r} is not read. Use gzip, or none.")
    return encoding == "gzip"


def _refuse_stray_query(request: Request) -> None:
    declared = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    for name in request.query_params:
        if name not in declared:
            detail = f"This route takes no query parameter {shorten(name)!r}. Put its fields in the body."
            raise InvalidRequest(detail, field=shorten(name))


class BodyBudget:
    """Middleware that bounds the bytes of all bodies in memory at once. One body alone is always let in."""

    def __init__(self, app: ASGIApp, limit: int) -> None:
        self._app, self._limit = app, limit
        self._held: dict[int, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["body_budget"] = self
        try:
            await self._app(scope, receive, send)
        finally:
            self._held.pop(id(scope), None)

    def hold(self, scope: Scope, size: int) -> None:
        self._held[id(scope)] = size
        if len(self._held) > 1 and sum(self._held.values()) > self._limit:
            del self._held[id(scope)]
            raise Overloaded(
                "The server holds as many large requests as it can (REGRESSD_MAX_BUFFERED_BYTES). Try again shortly."
            )


def _hold(scope: Scope, size: int) -> None:
    if size > _UNCOUNTED_BYTES:
        scope["body_budget"].hold(scope, size)
