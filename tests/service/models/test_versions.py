import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from regressd import solver
from regressd.service.errors import NotFound
from regressd.service.models.export import Export
from regressd.service.models.operations import add_version, find_version, save_export, version_numbers
from regressd.service.schemas.names import Reference


@pytest.fixture
def client(make_client, database_url):
    return make_client(database_url=database_url)


def save(client, slope, name="m"):
    data = {"x": [1, 2, 3], "y": [slope, 2 * slope, 3 * slope]}
    return client.post("/v1/fit", json={"data": data, "save_as": name}).json()["model"]["version"]


def slope(client, ref):
    reply = client.post(f"/v1/models/{ref}/predict", json={"data": {"x": [1]}})
    return None if reply.status_code == 404 else round(reply.json()["predictions"][0])


def point(client, alias, version):
    return client.put(f"/v1/models/m/aliases/{alias}", json={"version": version})


def test_every_change_is_seen_at_once_by_the_worker_that_made_it(client):
    assert (save(client, 10), slope(client, "m")) == (1, 10)
    assert (save(client, 20), slope(client, "m")) == (2, 20)
    for version in (1, 2, 1):
        assert point(client, "live", version).json() == {"name": "m", "alias": "live", "version": version}
        assert slope(client, "m@live") == slope(client, f"m@{version}") == 10 * version
    assert client.delete("/v1/models/m@2").status_code == 204
    assert [slope(client, ref) for ref in ("m", "m@latest", "m@2")] == [10, 10, None]
    assert client.delete("/v1/models/m").status_code == 204
    assert [slope(client, ref) for ref in ("m", "m@1", "m@live")] == [None] * 3
    assert (save(client, 30), slope(client, "m"), slope(client, "m@1")) == (3, 30, None)


def test_other_workers_see_every_change_within_a_second(client, make_client, database_url):
    other = make_client(database_url=database_url)
    for name in ("m", "m", "grows", "goes"):
        save(client, 10, name)
    point(client, "live", 1)
    refs = ("m@live", "grows", "goes")
    assert [slope(other, ref) for ref in refs] == [10] * 3
    point(client, "live", save(client, 20))
    save(client, 20, "grows")
    client.delete("/v1/models/goes")
    time.sleep(1)
    assert [slope(other, ref) for ref in refs] == [20, 20, None]


def test_a_version_in_use_is_not_deleted_from_under_its_alias(client):
    for alias in ("live", "trial"):
        point(client, alias, save(client, 10))
    assert client.delete("/v1/models/m@1").json()["code"] == "conflict"
    assert client.delete("/v1/models/m/aliases/live").status_code == 204
    assert (slope(client, "m@live"), slope(client, "m@1")) == (None, 10)
    assert client.delete("/v1/models/m@trial").status_code == 204
    assert [entry["version"] for entry in client.get("/v1/models/m/versions").json()["data"]] == [1]


def test_lists_come_in_pages(client):
    for name in ("m", "a", "m", "Z", "m"):
        save(client, 1, name)
    point(client, "live", 2)

    def page(path, *fields):
        reply = client.get(path).json()
        return [tuple(entry[field] for field in fields) for entry in reply["data"]], reply["has_more"]

    assert page("/v1/models?limit=2", "name") == ([("Z",), ("a",)], True)
    assert page("/v1/models?starting_after=a", "name", "version", "aliases") == ([("m", 3, {"live": 2})], False)
    assert page("/v1/models/m/versions?limit=1&starting_after=1", "version", "aliases") == ([(2, ["live"])], True)


def test_bad_names_and_references_are_refused(client):
    save(client, 1)
    for name in ("", "../m", "m@1", "a b", "m\n", "m" * 129):
        assert client.post("/v1/fit", json={"data": {"y": [1, 2]}, "save_as": name}).json()["field"] == "save_as"
    for ref in ("n", "m@", "m@0", "m@2", "m@live", "m@" + "9" * 30, "m%00", "m@1@1"):
        assert client.get(f"/v1/models/{ref}").status_code == client.delete(f"/v1/models/{ref}").status_code == 404
    targets = [("7", 1), ("latest", 1), ("live", 10**30), ("live", "1"), ("live", 2)]
    assert [point(client, *target).status_code for target in targets] == [422, 422, 422, 422, 404]
    assert client.get("/v1/models/m/versions?starting_after=x").status_code == 422


def test_concurrent_saves_never_share_a_number(store):
    result = solver.fit({"x": [1, 2, 3], "y": [1, 2, 4]})
    with ThreadPoolExecutor(8) as pool:
        numbers = sorted(pool.map(lambda _: save_export(store, "m", Export.of(result))["version"], range(40)))
    assert numbers == version_numbers(store, "m") == list(range(1, 41))


def test_a_version_stands_or_falls_with_the_callers_transaction(store):
    result = solver.fit({"x": [1, 2, 3], "y": [1, 2, 4]})
    with pytest.raises(ZeroDivisionError), store.transaction() as connection:
        add_version(connection, "m", Export.of(result))
        raise ZeroDivisionError
    with pytest.raises(NotFound):
        find_version(store, Reference("m"))
    with store.transaction() as connection:
        assert add_version(connection, "m", Export.of(result)) == {"name": "m", "version": 1}


def test_a_stored_fit_can_be_read_as_a_summary(client):
    save(client, 12.5)
    assert "12.5" in client.get("/v1/models/m", headers={"Accept": "text/plain"}).text.partition("\nx ")[2]
