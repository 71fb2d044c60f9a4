"""A file to be read, its bytes as text, and the temporary files that reading it takes."""

import codecs
import dataclasses
import io
import math
import tempfile
import weakref
from pathlib import Path
from typing import IO, TextIO

from regressd.solver.base.errors import InvalidRequest, Notice, shorten
from regressd.solver.data.table import Table

from .errors import ReadLimits, UnreadableFile

_EXCERPT_BYTES = 2**20
_LONGEST_LINE = 2**28
UTF_8 = "utf_8_sig"  # With or without a byte-order mark.
_CODECS = {"utf_8": UTF_8, "utf_16": "utf_16", "cp1252": "cp1252"}
_NOT_FOR_FILES = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined", "utf-7"}
NAME_THE_ENCODING = "Set 'encoding' to the one that it was saved in, such as cp1250, cp1251, gbk or shift_jis."


def codec_named(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # Unlike `lookup`, it refuses codecs that do not give text.
        if (name := codecs.lookup(encoding).name) not in _NOT_FOR_FILES:
            return UTF_8 if name in ("utf-8", "utf-8-sig") else name
    except (LookupError, ValueError):
        pass
    detail = f"There is no encoding {shorten(encoding)!r}. Name one such as utf-8, cp1250, cp1251, gbk or shift_jis."
    raise InvalidRequest(detail, field="encoding")


@dataclasses.dataclass(frozen=True)
class Upload:
    content: bytes | Path
    field: str
    sheet: str | None
    limits: ReadLimits
    encoding: str | None = None
    notices: list[Notice] = dataclasses.field(default_factory=list)

    def codec(self) -> str | None:
        return codec_named(self.encoding) if self.encoding else None

    def open(self) -> IO[bytes]:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def open_text(self) -> TextIO:
        """The text, with every kind of line end as a newline."""
        return io.TextIOWrapper(self.open(), self.codec() or self._assumed_codec())

    def _assumed_codec(self) -> str:
        import charset_normalizer

        # Its scores would take one valid UTF-8 file in ten for Windows-1252, so the order decides.
        matches = charset_normalizer.from_bytes(
            self._excerpt(), cp_isolation=list(_CODECS), threshold=math.inf, preemptive_behaviour=False
        )
        possible = {name for match in matches for name in match.could_be_from_charset}
        codec = next((codec for name, codec in _CODECS.items() if name in possible), None)
        if codec is None:
            raise self.unreadable(f"It is not text in UTF-8, UTF-16 or Windows-1252. {NAME_THE_ENCODING}")
        if codec == "cp1252":
            detail = f"The file in {self.field!r} is not Unicode, and was read as Windows-1252."
            advice = "If its letters look wrong, set 'encoding' to another, such as cp1250, cp1251 or gbk."
            self.notices.append(Notice("encoding_assumed", f"{detail} {advice}"))
        return codec

    def _excerpt(self) -> bytes:
        """The first lines that can tell encodings apart, which ASCII cannot."""
        with self.open() as stream:
            while lines := stream.read(_EXCERPT_BYTES):
                if not lines.isascii():
                    lines += stream.readline(_LONGEST_LINE)
                    return lines + b"\n" * (len(lines) % 2)  # UTF-16 comes in pairs of bytes.
        return b""

    def unreadable(self, reason: str) -> UnreadableFile:
        return UnreadableFile(f"The file in {self.field!r} cannot be read. {reason}", field=self.field)


class Scratch:
    """Temporary files, which are deleted once nothing refers to this object."""

    def hold(self, content: bytes = b"") -> Path:
        descriptor, name = tempfile.mkstemp(prefix="regressd-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with open(descriptor, "wb") as file:
            file.write(content)
        return Path(name)

    def keep_for(self, table: Table) -> Table:
        weakref.finalize(table, id, self)  # The finalizer holds its argument until the table goes.
        return table
