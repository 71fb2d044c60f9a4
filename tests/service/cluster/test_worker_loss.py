"""A real server, and a cluster whose workers are processes."""

import os
import signal
import time

import httpx
import pytest

from tests.service.tall_data import REQUESTS, tall_frame, to_digits


def worker_to_kill(dask, task_prefix):
    """Waits until the fit is some way into its passes. The victim directs the fit only if "fit" is asked for."""
    deadline, before = time.monotonic() + 45, dask.scheduler.n_tasks
    while time.monotonic() < deadline:
        for worker in list(dask.scheduler.workers.values()):
            prefixes = {task.prefix.name for task in list(worker.processing)}
            wanted = task_prefix in prefixes and (task_prefix == "fit" or "fit" not in prefixes)
            if wanted and dask.scheduler.n_tasks > before + 40:
                return worker
        time.sleep(0.002)
    pytest.fail("The fit never reached the workers.")


@pytest.mark.slow
def test_losing_a_worker_mid_fit_changes_no_digit(start_cluster, start_server, make_client, tmp_path):
    frame = tall_frame(200_000)
    frame.write_parquet(tmp_path / "tall.parquet", row_group_size=5_000)
    with start_cluster(n_workers=2, memory_limit="2GiB") as dask:
        settings = {"dataset_roots": tmp_path, "max_mapped_bytes": 4 * 56 * 5_000, "job_processes": 1}
        server = start_server(scheduler=dask.scheduler_address, **settings)
        alone = make_client(dataset_roots=tmp_path, job_processes=0)
        dataset = alone.post("/v1/datasets/register", json={"path": str(tmp_path / "tall.parquet")}).json()["id"]

        # First a worker that only keeps partitions, then the one that directs the fit.
        for task_prefix in ("pass", "fit"):
            dask.wait_for_workers(2)
            request = {"dataset": dataset, **REQUESTS["logistic"]}
            with httpx.Client(base_url=server.url, trust_env=False, timeout=80) as http:
                job = http.post("/v1/jobs", json=request).headers["location"]
                victim = worker_to_kill(dask, task_prefix)
                os.kill(victim.pid, signal.SIGKILL)
                ended = http.get(job, params={"wait": 70}).json()
            assert (ended["status"], ended["attempts"]) == ("succeeded", 1), ended
            assert victim.address not in dask.scheduler.workers
            assert ended["result"] == to_digits(alone.post("/v1/fit", json=request).json())

        posted = {"data": frame[:50].fill_nan(None).to_dict(as_series=False), "formula": "y ~ a", "save_as": "posted"}
        with httpx.Client(base_url=server.url, trust_env=False, timeout=80) as http:
            result = http.get(http.post("/v1/jobs", json=posted).headers["location"], params={"wait": 70}).json()[
                "result"
            ]
        assert result == alone.post("/v1/fit", json=posted).json() | {"model": {"name": "posted", "version": 1}}
