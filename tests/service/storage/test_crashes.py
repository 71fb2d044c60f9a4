"""Real servers that are killed, run out of disk, or lose their client."""

import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9.5]}


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stored_files(tmp_path, folder):
    return sorted(path.name for path in (tmp_path / "data" / folder).iterdir())


def begin_upload(server, tmp_path):
    """Send part of a file, and wait until the server is writing it."""
    connection = socket.create_connection(("127.0.0.1", server.port))
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\n"
    connection.sendall(head + b"x,y\n" + b"1,2\n" * 50_000)
    wait_for(lambda: any(name.startswith("scratch") for name in stored_files(tmp_path, "pending")))
    return connection


def connect(server):
    return httpx.Client(base_url=server.url, trust_env=False, timeout=60)


def test_what_was_acknowledged_survives_a_kill(start_server, make_client, database_url, tmp_path):
    server, datasets, versions = start_server(database_url=database_url), [], []

    def keep_storing():
        with connect(server) as client, suppress(httpx.TransportError):
            while True:
                datasets.append(client.post("/v1/datasets", json={"data": LINE}).json()["id"])
                versions.append(client.post("/v1/fit", json={"data": LINE, "save_as": "m"}).json()["model"]["version"])

    with begin_upload(server, tmp_path), ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(keep_storing) for _ in range(3)]
        try:
            wait_for(lambda: len(versions) >= 10)
        finally:
            server.process.kill()
        server.process.wait()
    assert [writer.result() for writer in writers] == [None] * 3

    client = make_client(database_url=database_url)
    listed = [dataset["id"] for dataset in client.get("/v1/datasets").json()["data"]]
    assert set(datasets) <= set(listed)
    assert stored_files(tmp_path, "datasets") == sorted(listed) and stored_files(tmp_path, "pending") == []
    for dataset in listed:
        assert client.post("/v1/fit", json={"dataset": dataset}).json()["metrics"]["n"] == 4
    assert len(set(versions)) == len(versions)
    for version in versions:
        reply = client.post(f"/v1/models/m@{version}/predict", json={"data": {"x": [5]}})
        assert reply.json()["predictions"] == pytest.approx([11.5])


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on another process")
def test_a_broken_upload_or_a_full_disk_leaves_nothing(start_server, tmp_path):
    server = start_server()
    begin_upload(server, tmp_path).close()
    wait_for(lambda: not stored_files(tmp_path, "pending"))

    # A cap on the size of files makes writes fail part of the way through, as a full disk does.
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (2**20, 2**20))
    with connect(server) as client:
        for rows in (100_000, 270_000):  # The first fails as it is converted, the second as it arrives.
            reply = client.post("/v1/datasets", content=b"x,y\n" + b"1,2\n" * rows)
            assert (reply.status_code, reply.json()["code"]) == (507, "storage_full")
        assert client.get("/v1/datasets").json()["data"] == []
        assert stored_files(tmp_path, "datasets") == stored_files(tmp_path, "pending") == []
        assert client.post("/v1/datasets", json={"data": LINE}).status_code == 201
