"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import URL, Connection, exc, inspect, make_url, select

from ..settings import Settings
from .errors import FULL, StorageFull, StorageUnavailable
from .sqlite import Sqlite
from .tables import datasets

if TYPE_CHECKING:
    from .postgres import Postgres

SQLITE_FILE = "regressd.sqlite3"
_FULL_CODES = ("SQLITE_FULL", "53100")
_MIGRATIONS = Path(__file__).with_name("migrations")


class Database:
    """Opening one applies the missing migrations. Its errors hide parameters, which keeps users' data out of logs."""

    def __init__(self, settings: Settings) -> None:
        self._backend = _backend(settings)
        self.compact = self._backend.compact
        with self.transaction(essential=True) as connection:
            self._backend.migrating(connection)
            _migrate(connection)

    def close(self) -> None:
        self._backend.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._backend.engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError) as error:
            cause = getattr(error, "orig", error)
            if getattr(cause, "sqlite_errorname", getattr(cause, "sqlstate", None)) in _FULL_CODES:
                raise StorageFull(FULL) from error
            raise StorageUnavailable("The database cannot be reached or written. Try again shortly.") from error

    @contextmanager
    def transaction(self, durable: bool = True, essential: bool = False) -> Iterator[Connection]:
        with (
            self._backend.turn,
            self.reading() as connection,
            connection.begin(),
            self._backend.writing(connection, durable, essential),
        ):
            yield connection

    def has_dataset(self, dataset_id: str) -> bool:
        with self.reading() as connection:
            return connection.scalar(select(datasets.c.id).where(datasets.c.id == dataset_id)) is not None


def _backend(settings: Settings) -> "Sqlite | Postgres":
    url = _database_url(settings)
    if url.get_backend_name() == "sqlite":
        return Sqlite(url)
    from .postgres import Postgres  # Its driver is slow to import.

    return Postgres(url, settings.database_timeout_seconds)


def _database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.absolute() / SQLITE_FILE))
    advice = "REGRESSD_DATABASE_URL must look like postgresql://user:password@host/name."
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise StorageUnavailable(advice) from None
    if url.get_backend_name() not in ("postgres", "postgresql", "sqlite"):
        raise StorageUnavailable(advice)
    return url


def _is_current(connection: Connection) -> bool:
    """Told without Alembic, which is slow to import. A migration's file is named v, its revision, and _."""
    newest = max(_MIGRATIONS.glob("versions/v*.py")).name[1:].partition("_")[0]
    if not inspect(connection).has_table("alembic_version"):
        return False
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars().all() == [newest]


def _migrate(connection: Connection) -> None:
    """Apply the missing migrations in the caller's transaction."""
    if _is_current(connection):
        return
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise StorageUnavailable(
            f"The database belongs to a newer regressd or to another program ({error}). Upgrade regressd."
        ) from error
