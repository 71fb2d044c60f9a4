import secrets
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select

from regressd import solver
from regressd.service.datasets.operations import open_partitioned, save_dataset
from regressd.service.formats import table_from_json
from regressd.service.models.export import Export
from regressd.service.models.operations import read_export, save_export
from regressd.service.schemas.names import Reference
from regressd.service.settings import Settings
from regressd.service.storage.errors import StorageFull, StorageUnavailable
from regressd.service.storage.store import Store, announce
from regressd.service.storage.tables import metadata, model_names
from regressd.service.web.idempotency import IdempotencyKey


def restart(settings):
    with closing(Store(settings)) as store:
        store.open()


def test_migrations_build_the_declared_tables(store):
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_released_revision_is_migrated_with_its_rows(store, storage_settings):
    """Later revisions only add tables and a column, so dropping those gives revision 0002."""
    export = Export.of(solver.fit({"x": [1, 2, 3], "y": [2, 4, 7]}))
    save_export(store, "m", export)
    with store.transaction() as connection:
        connection.exec_driver_sql("DROP TABLE keyed_saves")
        connection.exec_driver_sql("DROP TABLE job_datasets")
        connection.exec_driver_sql("ALTER TABLE jobs DROP COLUMN model_version")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0002'")
    restart(storage_settings)
    assert read_export(store, Reference("m")) == export
    assert [save_export(store, "m", export, IdempotencyKey("key", "body"))["version"] for _ in range(2)] == [2, 2]


def test_workers_that_start_together_migrate_once(storage_settings, database_url, tmp_path):
    def start(number):
        # Replicas on PostgreSQL have no folder, and so no file lock, in common.
        own = {"data_dir": tmp_path / str(number)} if database_url else {}
        with closing(Store(storage_settings.model_copy(update=own))) as store, store.reading() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM alembic_version").scalar()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [1] * 6


def test_a_database_from_a_newer_release_is_refused(store, storage_settings):
    with store.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StorageUnavailable, match="newer regressd"):
        Store(storage_settings).open()


def test_a_failed_transaction_writes_nothing_and_tells_nobody(store):
    with pytest.raises(ZeroDivisionError), store.transaction() as connection:
        announce(connection, "model_saved", "a")
        connection.execute(insert(model_names).values(name="a", last_version=1))
        raise ZeroDivisionError
    with store.transaction() as connection:
        assert connection.execute(select(model_names)).all() == []
    assert store.changed_at == {}


def test_a_full_database_is_reported_as_such(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path, database_url=None))) as store:
        with pytest.raises(StorageFull), store.transaction() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
            connection.execute(insert(model_names).values(name=secrets.token_hex(10**5), last_version=1))
        with store.reading() as connection:
            assert connection.execute(select(model_names)).all() == []


def test_room_is_held_back_for_a_deletion(store, storage_settings):
    reserve = storage_settings.data_dir / "reserve"
    held = reserve.stat().st_size
    with store.freeing_space():
        assert reserve.stat().st_size == 0
    assert reserve.stat().st_size == held > 0


def test_a_start_leaves_uploads_in_progress_alone(store, storage_settings):
    with store.scratch_file() as scratch, store.changing_dataset("ds_1") as path:
        path.write_bytes(b"half")
        restart(storage_settings)
        assert scratch.exists() and path.exists()
    assert not scratch.exists() and not path.exists()


def test_starting_on_another_database_destroys_no_dataset(store, storage_settings, tmp_path):
    dataset = save_dataset(store, table_from_json({"x": [1, 2]}))
    restart(Settings(data_dir=storage_settings.data_dir, database_url=f"sqlite:///{tmp_path}/other"))
    assert open_partitioned(store, dataset.id).simplest().head().column("x").values.tolist() == [1, 2]


@pytest.mark.parametrize("url", ["hunter2", "mysql://user:hunter2@localhost/db"])
def test_a_bad_url_is_refused_without_being_shown(tmp_path, url):
    with pytest.raises(StorageUnavailable, match="REGRESSD_DATABASE_URL") as caught:
        Store(Settings(data_dir=tmp_path, database_url=url)).open()
    assert "hunter2" not in str(caught.value)


def test_an_sqlite_without_returning_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageUnavailable, match=r"needs 3\.35"):
        restart(Settings(data_dir=tmp_path, database_url=None))


def test_a_file_that_could_not_shrink_does_so_from_its_next_start(tmp_path):
    restart(settings := Settings(data_dir=tmp_path, database_url=None))
    file = tmp_path / "regressd.sqlite3"
    with closing(sqlite3.connect(file)) as old:
        old.executescript("PRAGMA auto_vacuum=NONE; VACUUM; INSERT INTO model_names VALUES (hex(zeroblob(1e6)), 1)")
    with closing(Store(settings)) as store:
        with store.freeing_space(), store.transaction() as connection:
            assert connection.execute(model_names.delete()).rowcount == 1
        assert file.stat().st_size < 10**6


def test_a_backup_that_is_reading_keeps_its_view_and_stops_no_deletion(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path, database_url=None))) as store:
        with store.transaction() as connection:
            connection.execute(insert(model_names).values(name="a" * 10**5, last_version=1))
        with closing(sqlite3.connect(tmp_path / "regressd.sqlite3")) as backup:
            backup.execute("BEGIN")
            assert backup.execute("SELECT count(*) FROM model_names").fetchall() == [(1,)]
            with store.freeing_space(), store.transaction() as connection:
                assert connection.execute(model_names.delete()).rowcount == 1
            assert backup.execute("SELECT length(name) FROM model_names").fetchall() == [(10**5,)]


def test_a_reserve_that_was_lost_is_made_whole_by_the_next_write_of_a_job(store, storage_settings):
    reserve = storage_settings.data_dir / "reserve"
    held = reserve.stat().st_size
    reserve.write_bytes(b"")
    with store.despite_full_disk():
        pass
    assert reserve.stat().st_size == held


def test_an_upload_that_met_an_outage_is_cleared_away_once_the_database_answers(store, monkeypatch):
    with monkeypatch.context() as outage, store.changing_dataset("ds_1") as path:
        path.write_bytes(b"whole")
        outage.setattr(store.open(), "has_dataset", Mock(side_effect=StorageUnavailable("")))
    assert path.exists()
    store.ping()
    assert not path.exists()
