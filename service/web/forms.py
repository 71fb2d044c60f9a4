"""Splitting a multipart form into its parts as it arrives."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from regressd.solver.base.errors import InvalidRequest, shorten

from ..errors import MalformedBody
from ..formats import charset_of, codec_named

FORM = "multipart/form-data"
_MOST_PARTS = 100  # Far more than any request has fields.

# The parser's warnings quote the body.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class FormPart:
    name: str
    filename: str | None
    content_type: str | None
    file: IO[bytes]
    headers: dict[bytes, bytes]

    def read(self) -> bytes:
        if isinstance(self.file, BytesIO):
            return self.file.getvalue()  # Without a copy.
        self.file.seek(0)
        return self.file.read()

    def text(self) -> str:
        charset = charset_of(self.content_type or "") or "UTF-8"
        try:
            return self.read().decode(codec_named(charset))
        except UnicodeError:
            name = shorten(self.name)
            raise InvalidRequest(f"The field {name!r} is not {charset} text.", field=name) from None


class FormReader:
    """Give it the body with `write`, then `finish`. `open_part(name)` says where each part's bytes go."""

    def __init__(self, content_type: str, open_part: Callable[[str], IO[bytes]]) -> None:
        # The parser must not refer back to its owner, or uploads would stay in memory until a garbage collection.
        self._collector = _Collector(open_part)
        try:
            self._parser = MultipartParser(_boundary(content_type), self._collector.callbacks())
        except FormParserError:
            raise _malformed("its boundary is not valid") from None

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise _malformed("it does not follow its boundary") from None

    def finish(self) -> dict[str, FormPart]:
        if not self._collector.is_complete:
            raise _malformed("it ends before its closing boundary")
        for part in self._collector.parts.values():
            if isinstance(part.file, BytesIO):
                part.file.truncate()  # It may have been given more room than it needed.
        return self._collector.parts


class _Collector:
    """Makes parts out of the parser's events."""

    def __init__(self, open_part: Callable[[str], IO[bytes]]) -> None:
        self.parts: dict[str, FormPart] = {}
        self.is_complete = False
        self._open_part = open_part
        self._headers: dict[bytes, bytes] = {}
        self._header_name, self._header_value = bytearray(), bytearray()

    def callbacks(self) -> Any:
        return {
            "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_part,
            "on_part_data": self._add_to_part,
            "on_end": self._end,
        }

    def _end_header(self) -> None:
        self._headers[bytes(self._header_name).lower()] = bytes(self._header_value).strip()
        self._header_name.clear()
        self._header_value.clear()

    def _begin_part(self) -> None:
        headers, self._headers = self._headers, {}
        options = parse_options_header(headers.get(b"content-disposition"))[1]
        name = _decode(options.get(b"name"))
        if name is None:
            raise _malformed("one of its parts has no name")
        if name in self.parts:
            raise InvalidRequest(
                f"The field {shorten(name)!r} is given twice. Give it once, and write a list as JSON.",
                field=shorten(name),
            )
        if len(self.parts) == _MOST_PARTS:
            raise _malformed(f"it has more than {_MOST_PARTS} parts")
        filename, content_type = _decode(options.get(b"filename")), _decode(headers.get(b"content-type"))
        self._current = self.parts[name] = FormPart(name, filename, content_type, self._open_part(name), headers)

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        self._current.file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self.is_complete = True


def join_parts(parts: dict[str, FormPart], content_type: str) -> bytes:
    """A form with these parts, which were read from one of this `content_type`."""
    pieces, boundary = [], b"--" + _boundary(content_type)
    for part in parts.values():
        pieces += [boundary, *map(b": ".join, part.headers.items()), b"", part.read()]
    return b"\r\n".join([*pieces, boundary + b"--"])


def _boundary(content_type: str) -> bytes:
    if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
        raise _malformed("its Content-Type names no boundary")
    return boundary


def _decode(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="replace")


def _malformed(reason: str) -> MalformedBody:
    return MalformedBody(f"The form cannot be read: {reason}. Let your HTTP client build it, as curl -F does.")
