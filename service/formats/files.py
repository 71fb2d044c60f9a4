"""Which format a file is in. Its first bytes decide, as names and content types are often wrong."""

import gzip
import importlib
import io
import re
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

from regressd.solver.base.errors import InvalidRequest
from regressd.solver.base.run import checkpoint
from regressd.solver.data.table import Table

from .errors import DEFAULT_LIMITS, ReadLimits, UnreadableFile
from .upload import NAME_THE_ENCODING, Upload

# How each format starts, and the module whose `read(upload)` reads it. Most need polars, which is
# slow to import, so they load on first use.
FORMATS = {
    rb"PAR1[\0-\x08\x0e-\x1f]|ARROW1\0|\xff\xff\xff\xff": "columnar",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\{[\s\0]*["}]|\[[\s\0]*[\[\]{])': "json_file",
    rb"": "delimited",
}
_LONG_RUN_BYTES, _BEST_RATIO = 2**25, 100
_GZIP = b"\x1f\x8b"
_CHARSET = re.compile(r';\s*charset="?([\w.:-]{1,40})', re.IGNORECASE)
_JSON_NAME = re.compile(r"[./+-](nd)?jsonl?\b", re.IGNORECASE)


def read_file(
    content: bytes | Path,
    *,
    filename: str = "",
    content_type: str = "",
    sheet: str | None = None,
    encoding: str | None = None,
    field: str = "data",
    limits: ReadLimits = DEFAULT_LIMITS,
) -> Table:
    """The table in a file of any supported format, gzipped or not. A path may be deleted afterwards.

    `encoding` comes before a charset in `content_type`, and unlike that is refused for a file that is not text.
    """
    upload = Upload(content, field, sheet, limits, encoding or charset_of(content_type))
    labelled_json = bool(_JSON_NAME.search(f"{filename} {content_type}"))
    if not _start(upload).startswith(_GZIP):
        return _read(upload, labelled_json, bool(encoding))
    with tempfile.TemporaryDirectory(prefix="regressd-") as folder:
        path = Path(folder, "unpacked")
        with upload.open() as packed, path.open("wb") as unpacked:
            _gunzip(packed, unpacked, limits)
        return _read(replace(upload, content=path), labelled_json, bool(encoding))


def charset_of(content_type: str) -> str | None:
    return found[1] if (found := _CHARSET.search(content_type)) else None


def decompress(content: bytes, limits: ReadLimits = DEFAULT_LIMITS) -> bytes:
    unpacked = io.BytesIO()
    _gunzip(io.BytesIO(content), unpacked, limits)
    return unpacked.getvalue()


def _start(upload: Upload) -> bytes:
    with upload.open() as stream:
        return stream.read(4096)


def _read(upload: Upload, labelled_json: bool, must_be_text: bool) -> Table:
    start = _start(upload)
    name = next(name for pattern, name in FORMATS.items() if re.match(pattern, start))
    if name == "delimited" and labelled_json and start.lstrip().startswith((b"{", b"[", b"/", b"`")):
        name = "json_file"  # Broken from its first bytes on, and best explained as JSON.
    if upload.sheet is not None and name != "workbook" and upload.field == "data":
        raise InvalidRequest("The file is not a workbook, so it has no sheets. Leave out 'sheet'.", field="sheet")
    if must_be_text and name in ("columnar", "workbook"):
        raise InvalidRequest("The file is not text, so it has no encoding. Leave out 'encoding'.", field="encoding")
    try:
        table: Table = importlib.import_module(f"regressd.service.formats.{name}").read(upload)
    except UnicodeError:
        problem = f"It is not text in {upload.encoding}" if upload.encoding else "It is not all in one encoding"
        raise upload.unreadable(f"{problem}. {NAME_THE_ENCODING}") from None
    if upload.notices and isinstance(table.notices, list):
        table.notices[:0] = upload.notices
    return table


def _gunzip(packed: IO[bytes], unpacked: IO[bytes], limits: ReadLimits) -> None:
    packed_size = packed.seek(0, io.SEEK_END)
    packed.seek(0)
    with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
        try:
            while chunk := stream.read(2**20):
                checkpoint()
                size, ratio = stream.tell(), stream.tell() / packed.tell()
                # A long run that packs better than any real table is judged by the size that it would reach.
                limits.check_unpacked(
                    round(ratio * packed_size) if size > _LONG_RUN_BYTES and ratio > _BEST_RATIO else size
                )
                unpacked.write(chunk)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UnreadableFile("The gzip data is damaged or cut short. Compress and send it again.") from None
