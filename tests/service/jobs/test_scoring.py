"""Scoring jobs, run in this process with short partitions, and held to the predict route."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from regressd.service.jobs.claims import Claims
from regressd.service.jobs.messages import Success
from regressd.service.jobs.performer import Performer
from regressd.solver.base.run import Run

PARQUET = {"Accept": "application/vnd.apache.parquet"}
X = np.random.default_rng(0).normal(size=(2, 60)).round(3)
TRAINING = {"x": X[0].tolist(), "y": X.sum(axis=0).tolist(), "g": list("ab" * 30), "t": list(range(60))}
TRAINING["grade"] = [("low", "mid", f"top {g}")[k % 3] for k, g in enumerate(TRAINING["g"])]
NEW = {"id": [f"{k:03}" for k in range(25)], "x": [None, *range(24)], "g": list("a" * 12 + "zb" * 5 + "bbb")}
NEW["t"] = list(range(25))


@pytest.fixture
def client(make_client, database_url):
    return make_client(job_processes=0, database_url=database_url)


@pytest.fixture
def perform(client, monkeypatch):
    """Takes the next job, and gives the function that runs it."""
    monkeypatch.setattr("regressd.service.jobs.performer.PARTITION_ROWS", 10)
    monkeypatch.setattr("regressd.service.jobs.performer.gc.freeze", lambda: None)
    claims, performer = Claims(client.app.state.store), Performer(client.app.state.settings)

    def take():
        claim = claims.take()
        return lambda: performer.perform(claim, Run())

    yield take
    performer._store.close()


def save(client, formula="y ~ x + g", **fields):
    assert client.post("/v1/fit", json={"data": TRAINING, "formula": formula, "save_as": "m", **fields}).is_success


def upload(client):
    return client.post("/v1/datasets", json={"data": NEW}).json()["id"]


def post(client, **fields):
    return client.post("/v1/jobs", json={"model": "m", "strict": False, **fields}).headers["location"]


@pytest.mark.parametrize(
    ("fit", "fields"),
    [
        ({}, {"keep": ["id"], "interval": "prediction", "include": ["contributions"]}),
        ({}, {"unknown_levels": "average"}),
        ({"formula": "y ~ lag(x)", "time": "t"}, {}),
        ({"formula": "grade ~ x", "loss": "multinomial", "by": "g"}, {}),
    ],
)
def test_a_job_gives_the_rows_and_warnings_of_a_prediction(client, perform, fit, fields):
    save(client, **fit)
    fields = {"dataset": upload(client), "strict": False, **fields}
    job = post(client, **fields)
    assert isinstance(perform()(), Success)
    result = client.get(job).json()["result"]
    found = pl.read_parquet(io.BytesIO(client.get(f"/v1/datasets/{result['dataset']}/rows", headers=PARQUET).content))
    expected = pl.read_parquet(io.BytesIO(client.post("/v1/models/m/predict", json=fields, headers=PARQUET).content))
    assert_frame_equal(found.drop("error", strict=False), expected.drop("error"), check_column_order=False)
    assert (result["rows"], result["null_rows"]) == (25, expected["predictions"].null_count())
    assert result["warnings"] == client.post("/v1/models/m/predict", json=fields).json()["warnings"]


def test_drift_and_refusals_speak_of_all_partitions(client, perform):
    save(client)
    fields = {"dataset": upload(client), "include": ["drift"], "strict": False}
    job = post(client, **fields)
    perform()()
    assert client.get(job).json()["result"]["drift"] == client.post("/v1/models/m/predict", json=fields).json()["drift"]
    post(client, **(strict := fields | {"strict": True}))
    error, expected = perform()(), client.post("/v1/models/m/predict", json=strict).json()
    assert (error.detail, error.facts["bad_rows"]) == (expected["detail"], 5)
    assert len(list(client.app.state.store.dataset_path("").iterdir())) == 2


def test_new_levels_of_a_random_effect_are_counted_over_all_partitions(client, perform):
    save(client, "y ~ x + (1 | g)")
    job = post(client, dataset=upload(client))
    perform()()
    (warning,) = (each for each in client.get(job).json()["result"]["warnings"] if each["code"] == "new_levels")
    assert warning["detail"].startswith("In 5 rows to predict")


def test_a_job_keeps_the_version_that_it_was_accepted_with(client, perform):
    save(client)
    job = post(client, data=NEW)
    save(client, "y ~ t")
    perform()()
    assert client.get(job).json()["result"]["model"] == {"name": "m", "version": 1}


def test_a_runner_that_lost_its_job_leaves_no_dataset(client, perform):
    save(client)
    job, run = post(client, data=NEW), perform()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("regressd.service.jobs.performer.checkpoint", lambda: client.post(f"{job}/cancel"))
        assert run().scored is None
    assert (client.get(job).json()["status"], client.get("/v1/datasets").json()["data"]) == ("canceled", [])
    assert not list(client.app.state.store.dataset_path("").iterdir())


def test_a_key_that_may_only_predict_reaches_no_job_dataset_or_export(client, perform, make_client):
    save(client)
    job = post(client, dataset=(dataset := upload(client)))
    scores = perform()().dataset.id
    guarded = make_client(job_processes=0, api_keys="full", predict_keys="limited")
    exports = [f"/v1/models/m/export?format={form}" for form in ("json", "sql", "onnx")]
    for key, statuses in (("full", {200, 202}), ("limited", {403})):
        guarded.headers["Authorization"] = f"Bearer {key}"
        replies = [guarded.get(path) for path in (job, "/v1/jobs", f"/v1/datasets/{scores}/rows", *exports)]
        for ids in (dataset, [dataset]):
            replies.append(guarded.post("/v1/jobs", json={"model": "m", "dataset": ids}))
            replies.append(guarded.post("/v1/models/m/predict", json={"dataset": ids, "strict": False}))
        assert {reply.status_code for reply in replies} == statuses


def test_every_dataset_of_a_list_is_kept_until_the_job_ends(client):
    save(client)
    job = post(client, dataset=(ids := [upload(client) for _ in range(3)]))
    assert [client.delete(f"/v1/datasets/{each}").status_code for each in ids] == [409] * 3
    client.post(f"{job}/cancel")
    assert [client.delete(f"/v1/datasets/{each}").status_code for each in ids] == [204] * 3


@pytest.mark.parametrize(
    "change", [{"model": "m@9"}, {"data": {"x": [1]}}, {"keep": "no"}, {"times": [1]}, {"formula": "y ~ x"}], ids=str
)
def test_a_bad_request_is_never_queued(client, change):
    save(client)
    assert client.post("/v1/jobs", json={"model": "m", "data": NEW} | change).status_code in (404, 422)
    assert client.get("/v1/jobs").json()["data"] == []
