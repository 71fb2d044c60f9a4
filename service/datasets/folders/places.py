"""Files on a volume or in S3, and the checks that they lie inside the roots and are still as registered."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from regressd.solver.base.errors import Interrupted, shorten
from regressd.solver.base.run import checkpoint

from ...errors import Conflict, Forbidden
from ...formats import UnreadableFile
from ...formats.unpack import open_parquet
from ...storage.errors import StorageUnavailable

S3 = "s3://"


class Listed(NamedTuple):
    """`stamp` changes whenever the file's content does."""

    path: str
    size: int
    stamp: str


class Volume:
    failures: tuple[type[Exception], ...] = (OSError,)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def files_under(self, path: str) -> Iterator[Listed]:
        """A link is listed and not followed, so that it can be refused by name."""
        if not os.path.isdir(path) or os.path.islink(path):
            yield from filter(None, [self.find(path)])
            return
        checkpoint()
        for name in os.listdir(path):
            yield from self.files_under(os.path.join(path, name))

    def find(self, path: str) -> Listed | None:
        try:
            facts = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        plain = stat.S_ISREG(facts.st_mode) and self.resolve(path) == path
        return Listed(path, facts.st_size, str(facts.st_mtime_ns) if plain else "")

    def open(self, path: str) -> Any:
        return pa.OSFile(path)


class Bucket:
    """Keys and endpoint come from the usual AWS settings of whichever process reads, so they never travel."""

    def __init__(self) -> None:
        try:
            from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
            from s3fs import S3FileSystem
        except ImportError:
            raise StorageUnavailable("Reading S3 needs the cluster extra: pip install 'regressd[cluster]'.") from None
        self.failures: tuple[type[Exception], ...] = (OSError, BotoCoreError, ClientError)
        self._files = S3FileSystem(use_listings_cache=False)

    def resolve(self, path: str) -> str:
        return path

    def files_under(self, path: str) -> Iterator[Listed]:
        found = self._files.find(path, detail=True).values()
        return (self._listed(facts) for facts in found if facts["type"] == "file" and not facts["name"].endswith("/"))

    def find(self, path: str) -> Listed | None:
        try:
            facts = self._files.info(path)
        except FileNotFoundError:
            return None
        return self._listed(facts) if facts["type"] == "file" else None

    def open(self, path: str) -> Any:
        """Without reading ahead, as only some columns are wanted."""
        return self._files.open(path, cache_type="none")

    @staticmethod
    def _listed(facts: dict[str, Any]) -> Listed:
        path = S3 + facts["name"]
        return Listed(path, facts["size"], facts["ETag"] if _is_plain(path) else "")


@contextmanager
def place_of(path: str) -> Iterator[Volume | Bucket]:
    """A failure to reach it is named by its kind alone, as its message may hold an endpoint or a signature."""
    place = Bucket() if path.startswith(S3) else Volume()
    try:
        yield place
    except place.failures as error:
        raise StorageUnavailable(
            f"{shorten(path, 200)!r} cannot be read ({type(error).__name__}). "
            "Check that the server, and any cluster's workers, can reach it and are allowed to read it."
        ) from None


def confine(path: str, roots: Sequence[str]) -> str:
    """`path` with its links resolved, if it lies in a root both as it is written and where it leads.

    Nothing is looked up for a path written outside the roots, so a refusal tells nothing of what exists there.
    """
    if not roots:
        raise Forbidden("This server registers no folders until REGRESSD_DATASET_ROOTS lists some.", field="path")
    if _is_plain(path):
        real_roots = [root if root.startswith(S3) else os.path.realpath(root) for root in roots]
        if _is_under(path, [*roots, *real_roots]):
            with place_of(path) as place:
                resolved = place.resolve(path).rstrip("/") or "/"
            if _is_under(resolved, real_roots):
                return resolved
    raise Forbidden(
        f"{shorten(path, 200)!r} is not inside REGRESSD_DATASET_ROOTS. Give a full path or an s3:// address under "
        "one of those roots, without '..'.",
        field="path",
    )


def _is_plain(path: str) -> bool:
    steps = path.removeprefix(S3 if path.startswith(S3) else "/").removesuffix("/").split("/")
    return path.startswith((S3, "/")) and path.isprintable() and not {"", ".", ".."} & set(steps)


def _is_under(path: str, roots: Sequence[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(root) for root in roots)


@contextmanager
def opened(file: Listed) -> Iterator[ParquetFile]:
    """Read inside. The file is checked afterwards too, so nothing read during a change is ever used."""
    checkpoint()
    with place_of(file.path) as place:
        _require_unchanged(place, file)
        try:
            with place.open(file.path) as stream:
                yield open_parquet(stream)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError, OSError) as error:
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise  # pyarrow reports damage as a bare OSError. Any other is a failure to reach the file.
            detail = f"{shorten(file.path, 200)!r} is not Parquet, or is damaged or cut short. Write it again."
            raise UnreadableFile(detail, field="dataset") from None
        finally:
            _require_unchanged(place, file)


def _require_unchanged(place: Volume | Bucket, file: Listed) -> None:
    if place.find(file.path) != file:
        raise changed(file)


class FileChanged(Conflict, Interrupted):
    """Met halfway through a fit, it is no fault of the group or resample in hand."""


def changed(file: Listed) -> FileChanged:
    return FileChanged(
        f"{shorten(file.path, 200)!r} has changed or gone since the dataset was registered. Register the folder again.",
        field="dataset",
    )
