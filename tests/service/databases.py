"""Fixtures that run a test on SQLite and, where REGRESSD_TEST_DATABASE_URL is set, on PostgreSQL."""

import os
import secrets
from contextlib import closing

import pytest
from sqlalchemy import create_engine, make_url

from regressd.service.settings import Settings
from regressd.service.storage.store import Store


@pytest.fixture
def postgres_url():
    """A schema of the test's own, dropped afterwards."""
    if not (given := os.environ.get("REGRESSD_TEST_DATABASE_URL")):
        pytest.skip("REGRESSD_TEST_DATABASE_URL is not set")
    url, schema = make_url(given), f"test_{secrets.token_hex(8)}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        yield url.update_query_dict({"options": f"-csearch_path={schema}"}).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """The value for REGRESSD_DATABASE_URL, which is empty for SQLite."""
    return "" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def storage_settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path / "data", database_url=database_url or None)


@pytest.fixture
def store(storage_settings):
    with closing(Store(storage_settings)) as store:
        store.open()
        yield store
