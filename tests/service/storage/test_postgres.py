"""A real PostgreSQL that falls silent behind a proxy, or is shared through PgBouncer."""

import os
import select
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest
from sqlalchemy import make_url

from regressd.service.models import cache
from regressd.service.settings import Settings
from regressd.service.storage.errors import StorageUnavailable
from regressd.service.storage.store import Store

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}
ROW = {"data": {"x": [5]}}


def at_port(url, port):
    return make_url(url).set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


class Proxy:
    """While `flowing` is clear it accepts connections and bytes, and passes nothing on."""

    def __init__(self, url):
        self.listener, self.flowing = socket.create_server(("127.0.0.1", 0)), threading.Event()
        self.url, self.server = at_port(url, self.listener.getsockname()[1]), make_url(url)
        self.flowing.set()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=[self.listener.accept()[0]], daemon=True).start()

    def relay(self, client):
        with (
            client,
            socket.create_connection((self.server.host, self.server.port or 5432)) as server,
            suppress(OSError),
        ):
            while content := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                self.flowing.wait()
                (server if source is client else client).sendall(content)

    def close(self):
        self.flowing.set()
        self.listener.close()


@pytest.fixture
def proxy(postgres_url):
    with closing(Proxy(postgres_url)) as proxy:
        yield proxy


@pytest.fixture
def pgbouncer(postgres_url, tmp_path):
    """Two connections to the server, handed out for a transaction at a time."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("needs PgBouncer")
    url = make_url(postgres_url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    password = f"password={url.password}" if url.password else ""
    (settings := tmp_path / "pgbouncer.ini").write_text(f"""
[databases]
{url.database} = host={url.host} port={url.port or 5432} user={url.username} {password} \
connect_query='SET {url.query["options"].removeprefix("-c")}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
""")
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen([program, "-q", settings, *["-u", "nobody"] * (not os.getuid())])
        )
        stack.callback(process.kill)
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
        yield at_port(url.set(query={}), port)


@pytest.mark.slow
def test_loaded_models_answer_while_the_database_is_silent_and_the_rest_is_refused(make_client, proxy):
    client = make_client(database_url=proxy.url, database_timeout_seconds=1)
    for name in ("loaded", "unloaded"):
        client.post("/v1/fit", json={"data": LINE, "save_as": name})
    client.put("/v1/models/loaded/aliases/live", json={"version": 1})
    client.post("/v1/models/loaded@live/predict", json=ROW)
    client.post("/v1/fit", json={"data": LINE, "save_as": "loaded"})
    while client.get("/readyz").status_code != 200:
        time.sleep(0.05)

    proxy.flowing.clear()
    time.sleep(cache.FRESH_FOR)
    with ThreadPoolExecutor(50) as pool:
        try:
            refused = [pool.submit(client.get, path) for path in ["/readyz", "/v1/models", "/v1/jobs"] * 15]
            refused.append(pool.submit(client.post, "/v1/models/unloaded/predict", json=ROW))
            refused.append(pool.submit(client.post, "/v1/fit", json={"data": LINE, "save_as": "new"}))
            refused.append(pool.submit(client.delete, "/v1/models/loaded"))
            for _ in range(2):  # Before the silence is known, and after.
                reply = pool.submit(client.post, "/v1/models/loaded@live/predict", json=ROW).result(20)
                assert reply.json()["predictions"] == pytest.approx([11])
                assert {request.result(20).json()["code"] for request in refused} == {"storage_unavailable"}
        finally:
            proxy.flowing.set()

    assert any(client.get("/readyz").status_code == 200 for _ in range(100))
    assert client.post("/v1/models/unloaded/predict", json=ROW).status_code == 200


def test_a_write_may_take_longer_than_a_read(postgres_url, tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=postgres_url, database_timeout_seconds=0.5)
    with closing(Store(settings)) as store:
        with store.transaction() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(0.8)")
        with pytest.raises(StorageUnavailable), store.reading() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(2)")
        store.ping()


def test_no_write_fails_behind_pgbouncer_in_transaction_mode(make_client, pgbouncer):
    client = make_client(database_url=pgbouncer)
    client.post("/v1/fit", json={"data": LINE, "save_as": "m"})
    export = client.get("/v1/models/m/export").json()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: client.post("/v1/models/m/versions", json=export), range(100)))
    assert sorted(reply.json().get("version", 0) for reply in replies) == list(range(2, 102))
