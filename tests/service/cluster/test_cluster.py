"""Workers are threads of this process, but every task and result is packed and sent as between machines."""

import operator
import socket
import threading
import time
from functools import partial

import orjson
import pytest
from fastapi.testclient import TestClient

from regressd import solver
from regressd.service.app import create_app
from regressd.service.cluster.scheduler import Cluster
from regressd.service.datasets.folders.reader import FolderPartition
from regressd.service.datasets.operations import open_partitioned
from regressd.service.errors import ClusterUnavailable
from regressd.service.settings import Settings
from regressd.service.web.replies import encode_json
from regressd.solver.base.errors import Canceled, NotFinite, TooLarge
from regressd.solver.base.run import Limits, Run, checkpoint, report_progress, require_memory, running
from tests.service.tall_data import REQUESTS, reply, tall_frame, to_digits

FRAME = tall_frame()
started, stopped = threading.Event(), threading.Event()


@pytest.fixture(scope="module")
def cluster(start_cluster):
    with start_cluster(n_workers=2, processes=False, memory_limit="64GiB") as dask:
        yield Cluster(dask.scheduler_address, 30)


@pytest.fixture(scope="module")
def client(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    FRAME[:2000].write_parquet(root / "1.parquet")
    FRAME[2000:].write_parquet(root / "2.parquet")
    where = {"data_dir": root / "_data", "dataset_roots": [str(root)], "scheduler": cluster.address}
    with TestClient(create_app(Settings(max_mapped_bytes=160_000, **where)), base_url="http://localhost") as client:
        yield client


def register(client):
    return client.post("/v1/datasets/register", json={"path": client.app.state.settings.dataset_roots[0]}).json()["id"]


@pytest.fixture
def source(cluster, client):
    return cluster.spread(open_partitioned(client.app.state.store, register(client)))


@pytest.mark.parametrize("name", ["least squares", "ridge", "cross-validated lasso", "logistic", "by"])
def test_the_cluster_changes_no_bit_of_a_fit(cluster, client, source, name, monkeypatch):
    monkeypatch.setattr("regressd.service.cluster.dispatch.SHARES_PER_THREAD", 1)  # Workers then combine partitions.
    here = client.post("/v1/fit", json={"dataset": source.id, **REQUESTS[name]}).json()
    assert len(source.partitions) == 5
    assert cluster.run(partial(reply, source, REQUESTS[name])) == here


def test_a_pass_brings_back_a_result_for_each_share_and_not_for_each_partition(source, monkeypatch):
    monkeypatch.setattr("regressd.service.cluster.dispatch.SHARES_PER_THREAD", 1)
    from regressd.service.cluster.worker import Parcel  # It needs the extra.

    opened, open_parcel = [], Parcel.open
    monkeypatch.setattr(Parcel, "open", lambda self: opened.append(value := open_parcel(self)) or value)
    assert source.reduce(lambda table: table.n_rows, operator.add, ["y"]) == len(FRAME)
    assert [value[0] for value in opened if isinstance(value, tuple)] == [2500, 500]


def test_an_uploaded_dataset_is_described_on_the_cluster(client, monkeypatch):
    dataset = client.post("/v1/datasets", content=FRAME.write_csv(), headers={"Content-Type": "text/csv"}).json()["id"]
    expected = to_digits(orjson.loads(encode_json(solver.describe(FRAME))))
    assert client.post("/v1/describe", json={"dataset": dataset}).json() == expected

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(client.app.state.settings, "scheduler", "tcp://{}:{}".format(*closed.getsockname()))
        monkeypatch.setattr(client.app.state.settings, "cluster_wait_seconds", 0.1)
        assert client.post("/v1/describe", json={"dataset": dataset}).json()["code"] == "cluster_unavailable"


def test_workers_load_a_partition_once_for_all_passes(source, monkeypatch):
    loads, load = [], FolderPartition.load
    monkeypatch.setattr(FolderPartition, "load", lambda self, names: loads.append(self.first_row) or load(self, names))
    for names in (["a", "y"], ["y", "a"], ["y"]):
        assert sum(source.map(lambda table: table.column("y").values.sum(), names)) == pytest.approx(FRAME["y"].sum())
    assert sorted(loads) == [partition.first_row for partition in source.partitions]


def test_an_error_in_a_late_partition_names_its_row_in_the_whole(source):
    with pytest.raises(NotFinite) as refusal:
        solver.fit(source, f"y ~ I(1/(a - {FRAME['a'][2500]!r}))")
    assert refusal.value.facts["row"] == 2501


def test_the_callers_limits_hold_on_workers(source):
    with running(Run(Limits(max_memory_bytes=79))), pytest.raises(TooLarge):
        list(source.map(lambda _: require_memory(10, "a test"), ["y"]))


def test_what_a_worker_cannot_hold_is_refused_with_the_reason(cluster):
    with running(Run(Limits(max_memory_bytes=2**50))), pytest.raises(TooLarge, match=r"all rows.*one worker's memory"):
        cluster.run(partial(require_memory, 2**33, "all rows"))


def spin(_table):
    started.set()
    try:
        while True:
            checkpoint()
            time.sleep(0.01)
    finally:
        stopped.set()


def direct(source):
    report_progress("spinning", 0.5)
    return list(source.map(spin, ["y"]))


def test_progress_comes_back_and_canceling_reaches_the_tasks_of_a_task(cluster, source):
    heard = []

    def cancel(*progress):
        heard.append(progress)
        run.canceled = started.wait(30)

    with running(run := Run(on_progress=cancel)), pytest.raises(Canceled):
        cluster.run(partial(direct, source))
    assert heard == [("spinning", 0.5)]
    assert stopped.wait(30)


def test_a_cluster_without_workers_is_not_waited_for_without_end(start_cluster):
    with start_cluster(n_workers=0, processes=False) as dask, pytest.raises(ClusterUnavailable, match="no worker"):
        Cluster(dask.scheduler_address, 0.5).run(int)


def test_a_scoring_job_on_the_cluster_gives_the_predictions_in_order(client):
    fields = {"dataset": register(client)}
    client.post("/v1/fit", json={**fields, **REQUESTS["least squares"], "save_as": "scorer"})
    job = client.post("/v1/jobs", json=fields | {"model": "scorer"}).headers["location"]
    scores = client.get(job, params={"wait": 120}).json()["result"]["dataset"]
    lines = client.get(f"/v1/datasets/{scores}/rows", headers={"Accept": "text/csv"}).text.splitlines()[1:]
    expected = client.post("/v1/models/scorer/predict", json=fields).json()["predictions"]
    assert [None if line == '""' else float(line.strip('"')) for line in lines] == expected
