"""Connecting to SQLite or PostgreSQL, and bringing the schema up to date."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select
from sqlalchemy.exc import ArgumentError

from service.storage.errors import StorageUnavailable
from service.storage.settings import StorageSettings

SQLITE_FILE = "regressd.sqlite3"
MIGRATION_LOCK = int.from_bytes(b"regressd")
_MIGRATIONS = Path(__file__).with_name("migrations")


def connect(settings: StorageSettings) -> Engine:
    url = _database_url(settings)
    # Hidden parameters keep users' data out of error messages, and so out of logs.
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})
    return create_engine(url, hide_parameters=True, pool_pre_ping=True)


def _database_url(settings: StorageSettings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.absolute() / SQLITE_FILE))
    advice = "REGRESSD_DATABASE_URL must look like postgresql://user:password@host/name."
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise StorageUnavailable(advice) from None
    if url.get_backend_name() not in ("postgres", "postgresql", "sqlite"):
        raise StorageUnavailable(advice)
    return url


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # The driver's own BEGIN comes too late, and never before DDL.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def begin_writing(connection: Connection) -> None:
    """SQLite waits for the write lock only at the start of a transaction; asked for later, it fails."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _is_current(connection: Connection) -> bool:
    """Told without Alembic, which is slow to import. A migration's file is named v, its revision, and _."""
    newest = max(_MIGRATIONS.glob("versions/v*.py")).name[1:].partition("_")[0]
    if not inspect(connection).has_table("alembic_version"):
        return False
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars().all() == [newest]


def migrate(connection: Connection) -> None:
    """Apply the missing migrations in the caller's transaction, one process at a time."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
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
