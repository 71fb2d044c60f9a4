from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from regressd import solver
from regressd.service.models import operations
from regressd.service.models.export import Export
from regressd.service.models.operations import delete_model, version_numbers
from regressd.service.schemas.names import Reference
from regressd.service.web.idempotency import IdempotencyKey

FIT = {"data": {"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, "formula": "y ~ x", "save_as": "line"}
KEY = {"Idempotency-Key": "first"}


def versions(client, name="line"):
    return [entry["version"] for entry in client.get(f"/v1/models/{name}/versions").json()["data"]]


def test_a_repeated_fit_gives_the_same_reply_and_saves_once_even_on_another_server(make_client):
    first = make_client().post("/v1/fit", json=FIT, headers=KEY)
    other = make_client()
    assert other.post("/v1/fit", json=FIT, headers={"Idempotency-Key": "second"}).json()["model"]["version"] == 2
    again = other.post("/v1/fit", json=FIT, headers=KEY)
    assert again.json() == first.json()
    assert [reply.headers.get("idempotent-replayed") for reply in (first, again)] == [None, "true"]
    for accept in ("text/plain", "text/html"):
        assert other.post("/v1/fit", json=FIT, headers=KEY | {"Accept": accept}).headers["idempotent-replayed"]
    assert versions(other) == [1, 2]


def test_a_key_is_refused_with_another_request_or_a_bad_length(client):
    client.post("/v1/fit", json=FIT, headers=KEY)
    refusal = client.post("/v1/fit", json=FIT | {"formula": "y ~ 1"}, headers=KEY)
    assert refusal.status_code == 409
    assert "line@1" in refusal.json()["detail"]
    assert client.post("/v1/fit", json=FIT, headers={"Idempotency-Key": "k" * 256}).status_code == 422
    assert versions(client) == [1]


def test_an_import_takes_a_key_too(client):
    client.post("/v1/fit", json=FIT)
    export = client.get("/v1/models/line/export").content
    replies = [client.post(f"/v1/models/{name}/versions", content=export, headers=KEY) for name in "aab"]
    assert [reply.status_code for reply in replies] == [201, 201, 409]
    assert replies[1].headers["idempotent-replayed"] == "true"
    assert versions(client, "a") == [1]


def test_twins_that_race_share_a_version_and_the_key_goes_with_it(store, monkeypatch):
    export, keys = Export.of(solver.fit(FIT["data"], "y ~ x")), [IdempotencyKey("key", "body") for _ in range(2)]
    together, transaction = Barrier(2, timeout=20), store.transaction

    def after_both_have_looked(**options):
        together.wait()
        return transaction(**options)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(store, "transaction", after_both_have_looked)
        saved = list(pool.map(lambda key: operations.save_export(store, "m", export, key)["version"], keys))
    assert (saved, version_numbers(store, "m")) == ([1, 1], [1])
    assert sorted(key.replayed for key in keys) == [False, True]
    delete_model(store, Reference("m"))
    assert operations.save_export(store, "m", export, IdempotencyKey("key", "other"))["version"] == 2


def test_a_repeat_that_asks_for_no_rows_is_answered_from_the_version(client):
    dataset = client.post("/v1/datasets", json={"data": FIT["data"]}).json()["id"]
    fit = {"dataset": dataset, "formula": "y ~ x", "save_as": "line", "include": ["anova"]}
    first = client.post("/v1/fit", json=fit, headers=KEY)
    client.delete(f"/v1/datasets/{dataset}")
    again = client.post("/v1/fit", json=fit, headers=KEY)
    assert (again.json(), again.headers["idempotent-replayed"]) == (first.json(), "true")
