"""Real servers, stopped and killed."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import polars as pl
import psutil
import pytest

from regressd.service.jobs.claims import Claims

_x = np.random.default_rng(0).normal(size=(2, 2_000)).round(3).tolist()
FIT = {"data": {"x": _x[0], "y": _x[1]}, "formula": "y ~ x", "predict": False}
SLOW = FIT | {"std_errors": "bootstrap", "resamples": 10_000, "formula": "y ~ poly(x, 4)", "loss": "huber"}


@pytest.fixture
def http():
    with httpx.Client(trust_env=False, timeout=90) as client:
        yield client


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(("number", "attempts"), [(signal.SIGKILL, 1), (signal.SIGTERM, 0)], ids=["kill", "drain"])
def test_a_job_outlives_its_server_and_its_process_does_not(
    start_server, make_client, http, eventually, job_processes, number, attempts
):
    server = start_server(job_lease_seconds=1, job_drain_seconds=0.1, job_processes=1)
    job = http.post(f"{server.url}/v1/jobs", json=SLOW).headers["location"]
    with ThreadPoolExecutor(1) as thread:
        poll = thread.submit(http.get, f"{server.url}{job}?wait=3000")
        eventually(lambda: http.get(server.url + job).json()["progress"]["fraction"] > 0)
        [process] = job_processes(server.process.pid)
        server.process.send_signal(number)
        server.process.wait(30)
        assert number == signal.SIGKILL or poll.result().status_code == 200
    eventually(lambda: has_ended(process))

    successor = make_client(job_processes=0)
    assert successor.get(job).json()["attempts"] == attempts
    claims = Claims(successor.app.state.store)
    assert job.endswith(eventually(claims.take).job_id)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["process", "server"])
def test_a_scoring_job_killed_halfway_leaves_one_whole_dataset(
    start_server, http, eventually, job_processes, tmp_path, victim
):
    x = np.arange(1_000_000.0)
    pl.DataFrame({"x": x}).write_parquet(tmp_path / "rows.parquet")
    settings = {"job_lease_seconds": 2, "job_processes": 1, "dataset_roots": tmp_path}
    server, files, markers = start_server(**settings), tmp_path / "data/datasets", tmp_path / "data/pending"
    http.post(f"{server.url}/v1/fit", json={"data": {"x": [0, 1, 2], "y": [1, 3, 5]}, "save_as": "m"})
    source = http.post(f"{server.url}/v1/datasets/register", json={"path": str(tmp_path / "rows.parquet")}).json()["id"]
    job = http.post(f"{server.url}/v1/jobs", json={"model": "m", "dataset": source, "keep": "x"}).headers["location"]
    [partial] = eventually(lambda: [file for file in files.iterdir() if file.stat().st_size])
    [process] = job_processes(server.process.pid)
    process.suspend()
    assert [each["id"] for each in http.get(f"{server.url}/v1/datasets").json()["data"]] == [source]

    # A replica that is already running has done the cleaning that goes with a start.
    if victim == "server":
        killed, server = server, start_server(**settings)
        http.get(server.url + http.post(f"{server.url}/v1/jobs", json=FIT).headers["location"] + "?wait=80")
        killed.process.kill()
    with suppress(psutil.NoSuchProcess):
        process.kill()

    ended = http.get(f"{server.url}{job}?wait=80").json()
    scores = ended["result"]["dataset"]
    assert (ended["attempts"], scores == partial.name) == (2, False)
    assert [each["id"] for each in http.get(f"{server.url}/v1/datasets").json()["data"]] == [scores, source]
    eventually(lambda: not list(markers.iterdir()))
    assert [file.name for file in files.iterdir()] == [scores]
    found = pl.read_csv(http.get(f"{server.url}/v1/datasets/{scores}/rows").content)
    np.testing.assert_allclose(found["predictions"], 1 + 2 * x, rtol=1e-9)
    counted = 'regressd_predictions_total{model="m",version="1"} 1e+06'
    eventually(lambda: counted in http.get(f"{server.url}/metrics").text)


@pytest.mark.slow
def test_two_replicas_under_repeated_kills_lose_no_job_and_save_none_twice(start_server, postgres_url, http):
    settings = {"database_url": postgres_url, "job_lease_seconds": 2, "job_processes": 1, "log_requests": False}
    replicas, chance, jobs = [start_server(**settings) for _ in range(2)], random.Random(0), []

    def post(server, number):
        request = FIT | {"std_errors": "bootstrap", "resamples": 200, "seed": number, "save_as": f"m{number % 10}"}
        return http.post(f"{server.url}/v1/jobs", json=request, headers={"Idempotency-Key": str(number)})

    for turn in range(8):
        victim, numbers = replicas[turn % 2], range(25 * turn, 25 * turn + 25)
        with ThreadPoolExecutor(2) as threads:  # The kill falls among posts, claims, fits and commits alike.
            replies = [threads.submit(post, victim, number) for number in numbers]
            replies[chance.randrange(10, 24)].result()
            time.sleep(chance.random() / 20)
            victim.process.kill()
        # A caller whose post was cut off sends it again, under the same key, to the other replica.
        again = [post(replicas[1 - turn % 2], number).headers["location"] for number in numbers]
        for reply, job in zip(replies, again, strict=True):
            assert reply.exception() or reply.result().headers["location"] == job
        jobs += again
        replicas[turn % 2] = start_server(**settings)

    url = replicas[0].url
    ended = [http.get(f"{url}{job}?wait=80").json() for job in jobs]
    assert [job["status"] for job in ended] == ["succeeded"] * 200
    assert any(job["attempts"] > 1 for job in ended), "No kill met a running job."
    assert len(http.get(f"{url}/v1/jobs?limit=1000").json()["data"]) == 200
    saved = sorted(tuple(job["result"]["model"].values()) for job in ended)
    assert saved == [(f"m{name}", version) for name in range(10) for version in range(1, 21)]
    assert [entry["version"] for entry in http.get(f"{url}/v1/models").json()["data"]] == [20] * 10
