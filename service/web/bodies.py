"""A request's body: received within limits, then read as JSON, a form or a bare file into a spec."""

import asyncio
import ctypes
import hashlib
import mmap
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import cache, partial
from io import BytesIO
from typing import Any, TypeVar

from pydantic import TypeAdapter
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from regressd.solver.base.errors import InvalidRequest, RegressdError, TooLarge, shorten

from .. import formats
from ..errors import MalformedBody
from ..settings import Settings
from .forms import FORM, FormPart, FormReader, join_parts
from .headers import header
from .replies import JSON
from .specs import Spec
from .work import Budget, offload

S = TypeVar("S", bound=Spec)

# What curl -d, fetch() and tritonclient call a body when they are not told.
_JSON_LABELS = frozenset({JSON, "", "application/x-www-form-urlencoded", "text/plain"})
# Bodies this small are never held back by others, so predictions go on while large uploads wait.
_UNCOUNTED_BYTES = 2**16
_BODY_SETTING = "REGRESSD_MAX_BODY_BYTES"
_FILE_OPTIONS = {
    "sheet": "picks a sheet of an xlsx file sent as 'data'",
    "encoding": "is that of a text file in a form",
}
_HUGE_PAGE = 2**21


@dataclass(slots=True)
class Body:
    """A form is split as it arrives, and held as its parts, since taking a large file out later would copy it."""

    held: bytes | dict[str, FormPart]
    content_type: str = JSON
    limits: formats.ReadLimits = field(default_factory=formats.ReadLimits)

    @property
    def content(self) -> bytes:
        return self.held if isinstance(self.held, bytes) else join_parts(self.held, self.content_type)

    @property
    def size(self) -> int:
        return len(self.held) if isinstance(self.held, bytes) else sum(len(part.read()) for part in self.held.values())

    @property
    def media_type(self) -> str:
        return _media_type(self.content_type)

    @property
    def is_json(self) -> bool:
        return self.media_type in _JSON_LABELS

    def parse(self, spec: type[S]) -> S:
        return spec.of(self.fields(spec))

    def fields(self, spec: type[Spec]) -> dict[str, Any]:
        """What was sent, with its tables read, before `spec` checks it."""
        if self.is_json:
            return _json_fields(self.content, spec, self.limits)
        if self.media_type == FORM:
            return _form_fields(self._parts(), spec, self.limits)
        return {"data": formats.read_file(self.content, content_type=self.content_type, limits=self.limits)}

    def digest(self) -> str:
        """Equal for equal requests, although each copy of a form has a boundary of its own."""
        if self.media_type != FORM:
            return hashlib.sha256(self.content).hexdigest()
        parts = sorted((name, hashlib.sha256(part.read()).digest()) for name, part in self._parts().items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _parts(self) -> dict[str, FormPart]:
        if not isinstance(self.held, bytes):
            return self.held
        form = _form_reader(self.content_type, len(self.held))
        form.write(self.held)
        return form.finish()


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _form_reader(content_type: str, size: int) -> FormReader:
    return FormReader(content_type, lambda name: _buffer_for(size if name == "data" else 0))


def _buffer_for(size: int) -> BytesIO:
    """Zeros that take no memory until they are overwritten, so a size that is only announced costs nothing.

    Most of the time to receive a large body goes to page faults. Huge pages, which numpy also asks for, avoid them.
    """
    zeros = bytes(size)
    if sys.platform == "linux" and size >= 2 * _HUGE_PAGE:
        address = ctypes.cast(ctypes.c_char_p(zeros), ctypes.c_void_p).value or 0
        skipped = -address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped), mmap.MADV_HUGEPAGE
        )
    return BytesIO(zeros)


def _json_fields(content: bytes, spec: type[Spec], limits: formats.ReadLimits) -> dict[str, Any]:
    try:
        fields = formats.read_json_request(content, limits)
    except formats.MalformedJson as error:
        if content[:1024].lstrip(b" \t\r\n\xef\xbb\xbf").startswith((b"{", b"[")):
            raise
        advice = "Send a JSON object, or a form with a file, as in curl -F data=@cars.csv -F 'formula=price ~ age'."
        raise formats.MalformedJson(f"The body is not JSON. {advice}", **error.facts) from None
    for name in _FILE_OPTIONS:
        if fields.get(name) is not None and name in spec.field_names():
            raise _without_file(name)
    return fields


def _form_fields(parts: dict[str, FormPart], spec: type[Spec], limits: formats.ReadLimits) -> dict[str, Any]:
    # A browser's form sends every field, and leaves empty those that were not filled in.
    given = {name: part for name, part in parts.items() if part.filename or part.read()}
    files = {name: given.pop(name) for name in spec.table_fields() & given.keys() if _is_file(given[name])}
    fields = {name: _form_value(part, spec, limits) for name, part in given.items()}
    if isinstance(fields.get("data"), str):
        detail = "'data' should be a file. With curl, put @ before its name: -F data=@cars.csv."
        raise InvalidRequest(detail, field="data")
    if "sheet" in fields and "data" not in files:
        raise _without_file("sheet")
    if (encoding := fields.get("encoding")) and not files:
        raise _without_file("encoding")
    # Of two files only one may be text, and a charset has no effect on the other.
    charset = f"; charset={formats.codec_named(encoding)}; " if encoding else ""
    for name, part in sorted(files.items()):
        fields[name] = formats.read_file(
            part.read(),
            filename=part.filename or "",
            content_type=charset + (part.content_type or ""),
            sheet=fields.get("sheet") if name == "data" else None,
            encoding=encoding if len(files) == 1 else None,
            field=name,
            limits=limits,
        )
    return fields


def _is_file(part: FormPart) -> bool:
    """Text with no file name may be a pasted table, but one word is a flag or a forgotten `@`."""
    content = part.read()
    return part.filename is not None or content.lstrip()[:1] in (b"{", b"[") or b"\n" in content.strip()


def _form_value(part: FormPart, spec: type[Spec], limits: formats.ReadLimits) -> Any:
    """A form holds only text, so the field's type decides whether `5` is a number or a column's name."""
    if (types := _json_types(spec).get(part.name)) is None:
        return None  # The spec refuses the name.
    text = part.text()
    if types <= {"string", "null"}:
        return text
    if "boolean" in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = formats.load_json(text.encode(), limits)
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


def _without_file(option: str) -> RegressdError:
    return InvalidRequest(f"{option!r} {_FILE_OPTIONS[option]}. Leave it out.", field=option)


async def read_body(request: Request) -> Body:
    settings: Settings = request.app.state.settings
    content_type, gzipped = header(request.scope, b"content-type"), is_gzipped(request)
    if _media_type(content_type) == FORM and not gzipped:
        form = _form_reader(content_type, _announced_size(request))
        await _receive_rest(request, form.write, 0)
        return Body(form.finish(), content_type, settings.read_limits)
    content = await _receive(request, settings)
    if gzipped:
        packed = content
        content = await offload(request, lambda: formats.decompress(packed, settings.read_limits))
        request.scope["hold_body"](len(content))
    return Body(content, content_type, settings.read_limits)


async def _receive(request: Request, settings: Settings) -> bytes:
    limit = settings.max_body_bytes
    _require_size(announced := _announced_size(request), limit, _BODY_SETTING)
    first, more = await _next_chunk(request)
    _require_size(len(first), limit, _BODY_SETTING)
    if not more:
        request.scope["hold_body"](len(first))
        return first
    received = _buffer_for(announced)
    received.write(first)
    await _receive_rest(request, received.write, len(first))
    received.truncate()
    return received.getvalue()


async def _receive_rest(request: Request, write: Callable[[bytes], object], size: int) -> None:
    async for chunk in stream_body(request, request.app.state.settings.max_body_bytes, _BODY_SETTING, size):
        request.scope["hold_body"](size := size + len(chunk))
        write(chunk)


async def stream_body(request: Request, limit: int, setting: str, size: int = 0) -> AsyncIterator[bytes]:
    """The chunks after the first `size` bytes, refused as soon as the announced or the actual size passes `limit`.

    A sender that falls silent is refused too, as it would keep its share of memory or of the disk for ever.
    """
    _require_size(_announced_size(request), limit, setting)
    more, patience = True, request.app.state.settings.time_limit_seconds
    while more:
        try:
            async with asyncio.timeout(patience):
                chunk, more = await _next_chunk(request)
        except TimeoutError:
            raise MalformedBody(f"No more of the body came for {patience:g} seconds. Send it again.") from None
        _require_size(size := size + len(chunk), limit, setting)
        yield chunk


async def _next_chunk(request: Request) -> tuple[bytes, bool]:
    """Some of the body, and whether more follows."""
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


def _require_size(size: int, limit: int, setting: str) -> None:
    if size > limit:
        raise TooLarge(
            f"The request's body is above the limit of {limit:,} bytes ({setting}). "
            "Send only the columns that you need, or a Parquet file; /v1/datasets takes the largest tables.",
            limit=limit,
            setting=setting,
        )


def _announced_size(request: Request) -> int:
    announced = header(request.scope, b"content-length")
    return int(announced) if announced.isdecimal() else 0


def is_gzipped(request: Request) -> bool:
    encoding = header(request.scope, b"content-encoding").lower()
    if encoding not in ("", "identity", "gzip"):
        raise MalformedBody(f"The Content-Encoding {shorten(encoding)!r} is not read. Use gzip, or none.")
    return encoding == "gzip"


class BodyBudget:
    """Middleware that bounds the bytes of all bodies in memory at once."""

    def __init__(self, app: ASGIApp, limit: int) -> None:
        refusal = "The server holds as many large requests as it can (REGRESSD_MAX_BUFFERED_BYTES)."
        self._app, self._budget = app, Budget(limit, _UNCOUNTED_BYTES, refusal)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["hold_body"] = partial(self._budget.claim, id(scope))
        try:
            await self._app(scope, receive, send)
        finally:
            self._budget.release(id(scope))
