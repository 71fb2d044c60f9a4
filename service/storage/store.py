"""One handle on the database and the data folder."""

import secrets
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..settings import Settings
from .errors import StorageFull, StorageUnavailable, disk_failures
from .files import RESERVE_BYTES, fill_reserve, locked, release_reserve

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from .database import Database

# Another program may take what is released, so this much of the reserve is released only to start and to delete.
_LAST_RESORT_BYTES = RESERVE_BYTES // 4
_CHANGES = "changes"


@dataclass(frozen=True)
class Change:
    """`outdates` is a model's `name@alias` that now means something else, or a `name` if any reference may."""

    event: str
    outdates: str
    facts: dict[str, Any]

    def log(self) -> None:
        line = {"time": datetime.now(UTC), "event": self.event, **self.facts}
        with suppress(OSError):  # The change has been made, even if the log's disk is full.
            sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())


def announce(connection: "Connection", event: str, outdates: str, **facts: Any) -> None:
    """`connection` is that of `Store.transaction`."""
    connection.info[_CHANGES].append(Change(event, outdates, facts))


class Store:
    """It opens on first use, so a command that stores nothing needs neither a folder nor SQLAlchemy.

    `changed_at` holds when this process last outdated a reference to a model, on the `time.monotonic` clock.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.changed_at: dict[str, float] = {}
        self._folder = settings.data_dir.absolute()
        self._datasets, self._pending = self._folder / "datasets", self._folder / "pending"
        self._reserve, self._lock = self._folder / "reserve", self._folder / "start.lock"
        self._database: Database | None = None
        self._met_full_disk = False  # A quota does not show in the free space.
        self._needs_sweep = False
        self._opening = threading.RLock()

    def open(self) -> "Database":
        """The first call creates the folder, migrates the database and clears away what a crash left."""
        with self._opening:
            if self._database is None:
                self._database = self._connect()
                self.sweep()
            return self._database

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    def ping(self) -> None:
        """Raise StorageUnavailable unless the database answers. If it does, clear away what an outage left."""
        self.open().has_dataset("")
        if self._needs_sweep:
            self.sweep()

    def reading(self) -> "AbstractContextManager[Connection]":
        return self.open().reading()

    @contextmanager
    def transaction(self, *, durable: bool = True, essential: bool = False) -> "Iterator[Connection]":
        """Everything written inside is on the disk when the block ends, or else none of it is.

        One that is not `durable` outlives the process, but a power cut may undo it. An `essential` one is small,
        and may use the last of the disk.
        """
        changes: list[Change] = []
        with self._compacting_if_full(), self.open().transaction(durable, essential) as connection:
            connection.info[_CHANGES] = changes
            yield connection
        for change in changes:
            self.changed_at[change.outdates] = time.monotonic()
            if self.settings.log_changes:
                change.log()

    def dataset_path(self, dataset_id: str) -> Path:
        """`dataset_id` has the form of an id, and so cannot lead out of the folder."""
        return self._datasets / dataset_id

    @contextmanager
    def changing_dataset(self, dataset_id: str, *, wait: bool = True) -> Iterator[Path]:
        """Add or remove a dataset's row inside. Its file is then kept only if the row exists.

        A marker, locked meanwhile, lets the next start finish the work after a crash. Files without a marker
        are never touched, so pointing the server at another database destroys nothing.
        """
        database = self.open()
        marker, path = self._pending / dataset_id, self.dataset_path(dataset_id)
        with self._compacting_if_full(), disk_failures(), locked(marker, wait=wait):
            try:
                yield path
            finally:
                try:
                    if not database.has_dataset(dataset_id):
                        path.unlink(missing_ok=True)
                    marker.unlink(missing_ok=True)
                except StorageUnavailable:
                    self._needs_sweep = True

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """A file on the data folder's disk that is removed afterwards or, after a crash, at the next start."""
        self.open()
        path = self._pending / f"scratch-{secrets.token_hex(8)}"
        with self._compacting_if_full(), disk_failures(), locked(path):
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    @contextmanager
    def freeing_space(self, keep: int = 0) -> Iterator[None]:
        """A deletion must write to the database first, so some room is held back for it in case the disk fills.

        All but `keep` bytes of it are free inside the block. The disk then gets back what the database let go.
        """
        self.ping()  # Nobody should queue for the lock behind a database that is away.
        database = self.open()
        with locked(self._lock):
            release_reserve(self._reserve, keep)
            self._met_full_disk = False
            try:
                database.compact()
                yield
            finally:
                database.compact()
                fill_reserve(self._reserve)

    def despite_full_disk(self) -> AbstractContextManager[None]:
        """Lets a small write succeed on a full disk. Jobs need this, as only by ending do they free their space."""
        return self.freeing_space(_LAST_RESORT_BYTES) if self.is_nearly_full() else nullcontext()

    def is_nearly_full(self) -> bool:
        """Whether the disk is nearly full, or has been and the reserve is not yet whole again."""
        with suppress(OSError):  # Opening the store creates both, or tells what is wrong.
            room = min(shutil.disk_usage(self._folder).free, self._reserve.stat().st_size)
            return self._met_full_disk or room < RESERVE_BYTES
        return False

    @contextmanager
    def _compacting_if_full(self) -> Iterator[None]:
        """Gives back the space that a write took before it failed on a full disk."""
        try:
            yield
        except StorageFull:
            self._met_full_disk = True
            if self._database is not None:
                self._database.compact()
            raise

    def _connect(self) -> "Database":
        from .database import Database

        try:
            for folder in (self._folder, self._datasets, self._pending):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite does not wait for a rival while it turns a new file over to write-ahead logging.
            with locked(self._lock):
                if self.is_nearly_full():
                    release_reserve(self._reserve)
                try:
                    database = Database(self.settings)
                    database.compact()
                    return database
                finally:
                    fill_reserve(self._reserve)
        except OSError as error:
            raise StorageUnavailable(
                f"The data folder cannot be used ({error.strerror}: {error.filename}). "
                "Set REGRESSD_DATA_DIR to a folder that can be written."
            ) from error

    def sweep(self) -> None:
        """Remove the files of processes that died while writing them."""
        self._needs_sweep = False
        for marker in self._pending.iterdir():
            with suppress(BlockingIOError), self.changing_dataset(marker.name, wait=False):
                pass
