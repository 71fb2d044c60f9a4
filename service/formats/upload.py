"""A file to be read, and its bytes as text."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from service.formats.errors import ReadLimits, UnreadableFile

_EXCERPT_BYTES = 2**20


@dataclass(frozen=True)
class Upload:
    content: bytes | Path
    field: str
    sheet: str | None
    limits: ReadLimits

    def open(self) -> IO[bytes]:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def open_text(self) -> IO[str]:
        """The text, with every kind of line end as a newline."""
        import charset_normalizer

        match = charset_normalizer.from_bytes(
            self._excerpt(),
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            threshold=1,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise self.unreadable("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")
        return io.TextIOWrapper(self.open(), "utf_8_sig" if match.encoding == "utf_8" else match.encoding)

    def _excerpt(self) -> bytes:
        """The first lines that can tell encodings apart, which ASCII cannot."""
        with self.open() as stream:
            while lines := stream.read(_EXCERPT_BYTES) + stream.readline():
                if not lines.isascii():
                    return lines + b"\n" * (len(lines) % 2)  # UTF-16 comes in pairs of bytes.
        return b""

    def unreadable(self, reason: str) -> UnreadableFile:
        return UnreadableFile(f"The file in {self.field!r} cannot be read. {reason}", field=self.field)
