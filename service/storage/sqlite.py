"""SQLite in write-ahead mode, kept in a state from which a full disk can be recovered.

A commit goes to the log, and a checkpoint later copies it to the database file. Until then it needs room twice.
"""

import math
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event

from .errors import FULL, StorageFull, StorageUnavailable
from .files import RESERVE_BYTES

_OLDEST_VERSION = (3, 35)  # The first with RETURNING.
_PAGE_BYTES = 4096
_MOST_MOVED_PAGES = 2**14
_WAIT_MS, _BRIEF_WAIT_MS = 30_000, 250
_PRAGMAS = (
    "journal_mode=WAL",
    "foreign_keys=ON",
    f"journal_size_limit={RESERVE_BYTES}",  # The log shrinks again after a job's large request.
    f"wal_autocheckpoint={RESERVE_BYTES // 4 // _PAGE_BYTES}",  # What waits in the log fits in the reserve.
)


class Sqlite:
    def __init__(self, url: URL) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StorageUnavailable(
                f"This Python has SQLite {sqlite3.sqlite_version}, and regressd needs 3.35 or later. "
                "Use a newer Python or system, or set REGRESSD_DATABASE_URL to a PostgreSQL database."
            )
        self._file = Path(url.database or "")
        # SQLite has one writer at a time, and the others poll for their turn. Threads can queue for it instead.
        self.turn = threading.Lock()
        self.engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _WAIT_MS / 1000})
        event.listen(self.engine, "connect", _configure)

    @contextmanager
    def writing(self, connection: Connection, durable: bool, essential: bool) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        # A deleted table must not linger, but overwriting it takes as much room in the log as it filled.
        connection.exec_driver_sql(f"PRAGMA secure_delete={'ON' if self._has_room_to_rewrite(driver) else 'FAST'}")
        # SQLite waits for the write lock only if asked at the start of a transaction. Asked later, it fails.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        before = _pragma(driver, "page_count")
        yield
        # A commit with no room for its checkpoint would stay in the log, which could then never be emptied.
        if not essential and (pages := _pragma(driver, "page_count")) > before:
            growth = pages * _PAGE_BYTES - self._file.stat().st_size
            if self._free_bytes() - growth < RESERVE_BYTES / 2:
                raise StorageFull(FULL)

    def migrating(self, connection: Connection) -> None:
        """The transaction already keeps other processes out."""

    def compact(self) -> None:
        """Give the disk back the log and the unused pages, in steps for which there is room."""
        with self.turn, suppress(sqlite3.OperationalError), closing(self.engine.raw_connection()) as pooled:
            driver: Any = pooled.driver_connection
            # A backup may be reading, and nobody should wait for it: the next call finishes the work.
            driver.executescript(f"PRAGMA synchronous=FULL; PRAGMA busy_timeout={_BRIEF_WAIT_MS}")
            try:
                self._shrink(driver)
            finally:
                driver.execute(f"PRAGMA busy_timeout={_WAIT_MS}")

    def _shrink(self, driver: sqlite3.Connection) -> None:
        if not _empty_log(driver):
            return
        if _pragma(driver, "auto_vacuum"):
            # Moving a page also changes the pages that point to it.
            step = max(min(self._free_bytes() // (4 * _PAGE_BYTES), _MOST_MOVED_PAGES), 1)
            statements = [f"PRAGMA incremental_vacuum({step})"] * math.ceil(_pragma(driver, "freelist_count") / step)
        else:  # In a file that was made without it, the setting takes hold only when the file is rewritten.
            statements = ["PRAGMA auto_vacuum=INCREMENTAL; VACUUM"] if self._has_room_to_rewrite(driver) else []
        for statement in statements:
            try:
                driver.executescript(statement)
            finally:
                is_empty = _empty_log(driver)
            if not is_empty:
                return

    def _has_room_to_rewrite(self, driver: sqlite3.Connection) -> bool:
        return self._free_bytes() > _pragma(driver, "page_count") * _PAGE_BYTES + RESERVE_BYTES

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._file.parent).free


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # The driver's own BEGIN comes too late, and never before DDL.
    if not _pragma(connection, "page_count"):
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _empty_log(connection: sqlite3.Connection) -> bool:
    """False if another connection was in the way."""
    return not _pragma(connection, "wal_checkpoint(TRUNCATE)")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])
