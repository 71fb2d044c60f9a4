"""The queue as callers see it. No process takes these jobs, so each stays as the test leaves it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

LINE = {"data": {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}, "formula": "y ~ x"}


@pytest.fixture
def client(make_client):
    return make_client(job_processes=0)


def ids(client, **query):
    return [job["id"] for job in client.get("/v1/jobs", params=query).json()["data"]]


def test_an_accepted_job_is_at_its_location(client):
    response = client.post("/v1/jobs", json=LINE)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert client.get(response.headers["location"], params={"wait": 0.02}).json() == response.json()


@pytest.mark.parametrize(
    "change",
    [
        {"formula": "y ~ z"},
        {"formula": "y ~ (x"},
        {"formula": "y ~ nope(x)"},
        {"los": "huber"},
        {"level": 2},
        {"weights": "w"},
        {"by": "g"},
        {"cluster": "g"},
        {"save_as": "../x"},
        {"predict": False, "interval": "confidence"},
        {"predict": {"z": [1]}},
        {"data": {"x": [1, 2, "three", 4], "y": [1, 2, 3, 4]}},
        {"data": {"x": [], "y": []}},
        {"data": None, "dataset": "ds_gone"},
    ],
    ids=str,
)
def test_a_bad_request_is_refused_as_a_fit_is_and_never_queued(client, change):
    job, fit = (client.post(path, json=LINE | change) for path in ("/v1/jobs", "/v1/fit"))
    assert 400 < fit.status_code < 500
    assert (job.status_code, job.json()["code"]) == (fit.status_code, fit.json()["code"])
    assert ids(client) == []


def test_a_key_gives_one_job_however_many_ask_at_once(client):
    with ThreadPoolExecutor(8) as threads:
        post = lambda _: client.post("/v1/jobs", json=LINE, headers={"Idempotency-Key": "k"})  # noqa: E731
        replies = list(threads.map(post, range(16)))
    assert {reply.json()["id"] for reply in replies} == set(ids(client))
    assert len(ids(client)) == 1
    assert sum("idempotent-replayed" in reply.headers for reply in replies) == 15


def test_a_key_is_refused_with_another_body(client):
    client.post("/v1/jobs", json=LINE, headers={"Idempotency-Key": "k"})
    response = client.post("/v1/jobs", json=LINE | {"formula": "x ~ y"}, headers={"Idempotency-Key": "k"})
    assert (response.status_code, response.json()["code"], len(ids(client))) == (409, "conflict", 1)


def test_a_form_is_the_same_body_under_another_boundary(client):
    form = {"files": {"data": ("a.csv", "x,y\n1,2\n2,3\n3,5\n")}, "headers": {"Idempotency-Key": "k"}}
    assert client.post("/v1/jobs", **form).json()["id"] == client.post("/v1/jobs", **form).json()["id"]


@pytest.mark.parametrize("limit", [{"max_queued_jobs": 2}, {"max_queued_job_bytes": 160}])
def test_a_full_queue_refuses_until_a_job_ends(make_client, limit):
    client = make_client(job_processes=0, **limit)
    first, _, refused = (client.post("/v1/jobs", json=LINE) for _ in range(3))
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert refused.json()["setting"] == f"REGRESSD_{next(iter(limit)).upper()}"
    client.post(f"{first.headers['location']}/cancel")
    assert client.post("/v1/jobs", json=LINE).status_code == 202


def test_lists_are_newest_first_in_pages_and_by_status(client):
    first, second, third = (client.post("/v1/jobs", json=LINE).json()["id"] for _ in range(3))
    client.post(f"/v1/jobs/{second}/cancel")
    assert client.get("/v1/jobs?limit=2").json()["has_more"] is True
    assert ids(client, limit=2) == [third, second]
    assert ids(client, starting_after=second) == [first]
    assert ids(client, status="queued") == [third, first]


def test_only_an_ended_job_can_be_deleted(client):
    job = client.post("/v1/jobs", json=LINE).headers["location"]
    assert client.delete(job).status_code == 409
    assert client.post(f"{job}/cancel").json()["status"] == "canceled"
    assert client.post(f"{job}/cancel").json()["status"] == "canceled"
    assert client.delete(job).status_code == 204
    assert client.get(job).status_code == client.post(f"{job}/cancel").status_code == 404


def test_a_dataset_is_kept_just_while_a_job_needs_it(client):
    dataset = client.post("/v1/datasets", json={"data": LINE["data"]}).json()["id"]
    job = client.post("/v1/jobs", json={"dataset": dataset}).headers["location"]
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 409
    client.post(f"{job}/cancel")
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204


@pytest.mark.parametrize("query", ["wait=-1", "wait=nan", "wait=1e9", "wait=soon", "wiat=1"])
def test_a_bad_wait_is_refused(client, query):
    assert client.get(f"{client.post('/v1/jobs', json=LINE).headers['location']}?{query}").status_code == 422


def test_an_application_that_gets_no_job_starts_no_process(make_client, job_processes):
    before, client = job_processes(), make_client()
    assert client.post("/v1/fit", json=LINE).status_code == 200
    client.app.state.warming.result()
    assert ids(client) == []
    assert job_processes() == before
