import asyncio
import json
import threading

import pytest

from regressd import solver
from regressd.service.errors import NotFound
from regressd.service.models import cache, operations
from regressd.service.models.export import Export
from regressd.service.schemas.names import Reference
from regressd.service.storage.errors import StorageUnavailable


@pytest.fixture
def models(store, monkeypatch):
    """Two versions of `m`, and a cache that asks the database every time."""
    export = Export.of(solver.fit({"x": [1, 2, 3], "y": [1, 3, 4]}))
    for _ in range(2):
        operations.save_export(store, "m", export)
    operations.set_alias(store, "m", "live", 1)
    monkeypatch.setattr(cache, "FRESH_FOR", 0)
    return cache.ModelCache(store)


def lose_database(monkeypatch):
    def refuse(*_):
        raise StorageUnavailable("")

    monkeypatch.setattr(operations, "find_version", refuse)


def test_concurrent_requests_share_one_load_which_outlives_the_first_of_them(models, monkeypatch):
    threads, load = [], solver.load_model
    monkeypatch.setattr(solver, "load_model", lambda found: threads.append(threading.current_thread()) or load(found))

    async def scenario():
        first, *others = (asyncio.create_task(models.get(ref)) for ref in ["m", "m@2", "m@latest"] * 10)
        await asyncio.sleep(0)
        first.cancel()
        return await asyncio.gather(*others)

    assert {loaded.version for loaded in asyncio.run(scenario())} == {2}
    assert len(threads) == 1 and threads[0] is not threading.main_thread()


def test_an_outage_never_brings_back_what_is_known_to_have_changed(models, store, monkeypatch):
    async def scenario():
        for ref in ("m@1", "m@2", "m@live"):
            await models.get(ref)
        with store.transaction() as connection:  # As another replica would.
            connection.exec_driver_sql("DELETE FROM model_versions WHERE version = 2")
        with pytest.raises(NotFound):
            await models.get("m@2")
        operations.delete_alias(store, "m", "live")
        lose_database(monkeypatch)
        assert (await models.get("m@1")).version == 1
        for ref in ("m@2", "m@live"):
            with pytest.raises(StorageUnavailable):
                await models.get(ref)

    asyncio.run(scenario())


def test_each_change_is_logged_once_it_is_made(capsys, models, store):
    operations.set_alias(store, "m", "live", 2)
    with pytest.raises(NotFound):
        operations.set_alias(store, "m", "live", 3)
    operations.delete_alias(store, "m", "live")
    operations.delete_model(store, Reference("m", 1))
    operations.delete_model(store, Reference("m"))
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert [(line["event"], line["model"], line.get("version"), line.get("previous")) for line in lines] == [
        ("model_saved", "m", 1, None),
        ("model_saved", "m", 2, None),
        ("alias_set", "m", 1, None),
        ("alias_set", "m", 2, 1),
        ("alias_deleted", "m", None, 2),
        ("model_deleted", "m", 1, None),
        ("model_deleted", "m", None, None),
    ]
