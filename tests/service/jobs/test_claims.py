"""The runner's side of the queue, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select, update

from regressd import solver
from regressd.service.jobs import records
from regressd.service.jobs.claims import Claims
from regressd.service.jobs.messages import ProgressReport, Success
from regressd.service.jobs.process import crashed
from regressd.service.models.export import Export
from regressd.service.storage.tables import job_chunks, jobs

DATA = {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}


@pytest.fixture
def client(make_client, database_url):
    return make_client(job_processes=0, max_job_attempts=3, max_job_crashes=2, database_url=database_url)


@pytest.fixture
def claims(client):
    return Claims(client.app.state.store)


@pytest.fixture
def success():
    return Success(b'{"formula":"y ~ x"}', ("line", Export.of(solver.fit(DATA))))


def post(client, **request):
    return client.post("/v1/jobs", **{"json": {"data": DATA}} | request).headers["location"]


def let_time_run_out(claims):
    with claims.store.transaction() as connection:
        connection.execute(update(jobs).values(expires=records.NOW - 1))


def test_the_databases_clock_tells_seconds_since_1970(claims):
    with claims.store.reading() as connection:
        assert connection.scalar(select(records.NOW)) == pytest.approx(time.time(), abs=600)


def test_rivals_never_take_the_same_job(client, claims):
    posted = [post(client).rpartition("/")[2] for _ in range(12)]
    with ThreadPoolExecutor(4) as threads:
        taken = list(threads.map(lambda _: [claim.job_id for claim in iter(claims.take, None)], range(4)))
    assert sorted(job for share in taken for job in share) == posted
    assert all(share == sorted(share) for share in taken)


def test_a_runner_that_was_taken_over_changes_nothing(client, claims, success):
    job, stale = post(client), claims.take()
    assert claims.take() is None
    let_time_run_out(claims)
    fresh = claims.take()
    assert (claims.renew(stale, ProgressReport()), claims.renew(fresh, ProgressReport("refining", 0.5))) == (
        False,
        True,
    )
    claims.succeed(stale, success)
    claims.fail(stale, crashed(1))
    claims.retry(stale, crashed(1))
    claims.release(stale)
    assert client.get(job).json().items() >= {"status": "running", "attempts": 2}.items()
    assert client.get(job).json()["progress"] == {"stage": "refining", "fraction": 0.5}

    for claim in (fresh, fresh, stale):
        claims.succeed(claim, success)
    assert client.get(job).json()["result"] == {"formula": "y ~ x", "model": {"name": "line", "version": 1}}
    assert len(client.get("/v1/models/line/versions").json()["data"]) == 1


def test_a_canceled_job_saves_nothing(client, claims, success):
    job, claim = post(client), claims.take()
    client.post(f"{job}/cancel")
    claims.succeed(claim, success)
    assert (client.get(job).json()["status"], client.get("/v1/models/line").status_code) == ("canceled", 404)


def test_a_job_whose_servers_keep_dying_is_given_up_but_a_shutdown_does_not_count(client, claims):
    job = post(client)
    for _ in range(4):
        claims.release(claims.take())
    for _ in range(3):
        assert claims.take() is not None
        let_time_run_out(claims)
    assert claims.take() is None
    assert client.get(job).json()["error"]["setting"] == "REGRESSD_MAX_JOB_ATTEMPTS"


def test_requests_and_results_are_whole_across_chunks_and_go_when_retention_ends(client, claims, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_BYTES", 7)
    body = b'{"data": {"x": [1, 2, 3], "y": [1, 3, 4]}}'
    ended, waiting = post(client, json=None, content=body), post(client)
    claim = claims.take()
    with claims.store.reading() as connection:
        assert records.read_content(connection, claim.job_id, "running") == body
    claims.succeed(claim, Success(b'{"formula":"y ~ x"}', None))
    claims.forget_expired()
    assert client.get(ended).json()["result"] == {"formula": "y ~ x"}

    let_time_run_out(claims)
    claims.forget_expired()
    assert (client.get(ended).status_code, client.get(waiting).status_code) == (404, 200)
    with claims.store.reading() as connection:
        assert connection.scalar(select(func.count(job_chunks.c.job_id.distinct()))) == 1
