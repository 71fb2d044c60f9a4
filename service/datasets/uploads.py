"""Receiving a dataset onto the disk, so that its size does not depend on memory."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import IO

from starlette.requests import Request

from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.data.table import Table

from .. import formats
from ..errors import MalformedBody
from ..settings import Settings
from ..web.bodies import is_gzipped, stream_body
from ..web.forms import FORM, FormReader
from ..web.headers import header

MOST_EXPANSION = 20
_LONGEST_NAME = 1024
_OPTIONS = ("sheet", "encoding")


@dataclass(frozen=True)
class ReceivedFile:
    path: Path
    filename: str
    content_type: str
    options: dict[str, str]  # Those of `_OPTIONS` that were given.

    def read(self, settings: Settings) -> Table:
        # A file may unpack past the limit on bodies, but only by as much as real tables do.
        room = min(MOST_EXPANSION * self.path.stat().st_size, settings.max_dataset_bytes)
        limits = settings.read_limits
        limits = replace(limits, max_decompressed_bytes=max(limits.max_decompressed_bytes, room))
        return formats.read_file(
            self.path, filename=self.filename, content_type=self.content_type, limits=limits, **self.options
        )


async def receive_file(request: Request, path: Path, options: dict[str, str]) -> ReceivedFile:
    """Write the body, or the `data` field of a form, to `path`."""
    content_type, gzipped = header(request.scope, b"content-type"), is_gzipped(request)
    with path.open("wb") as file:
        if not content_type.lower().startswith(FORM):
            await _drain(request, file.write)
            return ReceivedFile(path, "", content_type, options)
        if gzipped:
            raise MalformedBody("Compress the file inside the form, not the form itself.")
        form = FormReader(content_type, lambda name: _destination(name, file))
        await _drain(request, form.write)
    parts = form.finish()
    if "data" not in parts or (parts["data"].filename is None and _is_one_word(path)):
        raise InvalidRequest("Send the file as the field 'data', as in curl -F data=@cars.csv.", field="data")
    options = options | {name: text for name in _OPTIONS if name in parts and (text := parts[name].text())}
    return ReceivedFile(path, parts["data"].filename or "", parts["data"].content_type or "", options)


def _is_one_word(path: Path) -> bool:
    """Whether the upload is no table but, most likely, a file's name that was sent in its place."""
    return path.stat().st_size < _LONGEST_NAME and not re.search(rb"[\n{\[]", path.read_bytes())


async def _drain(request: Request, write: Callable[[bytes], object]) -> None:
    limit = request.app.state.settings.max_dataset_bytes
    async for chunk in stream_body(request, limit, "REGRESSD_MAX_DATASET_BYTES"):
        await asyncio.to_thread(write, chunk)


def _destination(name: str, file: IO[bytes]) -> IO[bytes]:
    if name not in ("data", *_OPTIONS):
        field = shorten(name)
        raise InvalidRequest(
            f"There is no field {field!r}. The fields are 'data', 'sheet' and 'encoding'.", field=field
        )
    return file if name == "data" else _Option(name)


class _Option(BytesIO):
    """A form's field other than the file. It is held in memory, so it gets a far smaller limit."""

    def __init__(self, field: str) -> None:
        self._field = field

    def write(self, content: object, /) -> int:
        written = super().write(content)  # type: ignore[arg-type]
        if self.tell() > _LONGEST_NAME:
            raise InvalidRequest(f"{self._field!r} is too long for a name.", field=self._field)
        return written
