"""Least squares on a folder of Parquet files larger than memory, and what a cluster moves for one pass over it.

`python -m benchmarks.out_of_core --rows 8000000` runs a smaller size. The files take 170 bytes a row, under TMPDIR.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from distributed import LocalCluster

from benchmarks.harness import HEADER, report
from benchmarks.jobs import SMALL, call, run_job
from benchmarks.serving import as_environment, run_server
from regressd.service.cluster.scheduler import Cluster
from regressd.service.datasets.folders.operations import register_folder
from regressd.service.datasets.operations import open_partitioned
from regressd.service.formats import ReadLimits
from regressd.service.settings import Settings
from regressd.service.storage.store import Store
from regressd.solver.data.table import Source
from regressd.solver.estimators.choose import estimator_for
from regressd.solver.estimators.spec import FitSpec

WIDTH = 20
FILES = 64
MEMORY_CAP = 2 * 2**30


def _write_file(root: Path, number: int, rows: int) -> np.ndarray:
    """The first quarter of the files get a folder of their own. Gives the Gram matrix of [1, X, y]."""
    random = np.random.default_rng(number)
    table = random.random((WIDTH + 2, rows))
    table[0] = 1
    table[-1] += np.arange(1.0, WIDTH + 1) @ table[1:-1]
    folder = root / ("first" if number < FILES // 4 else "rest")
    folder.mkdir(exist_ok=True)
    columns = dict(zip([*(f"x{j}" for j in range(WIDTH)), "y"], table[1:], strict=True))
    pl.DataFrame(columns).write_parquet(folder / f"{number}.parquet", compression="snappy")
    return table @ table.T


def _time_fits(root: Path, grams: list[np.ndarray]) -> None:
    """The cap is on each process's private memory. The resident peak, of server and job together, counts files too."""
    command = ["prlimit", f"--data={MEMORY_CAP}", sys.executable, "-m", "regressd", "serve", "--port", "{port}"]
    with run_server(command, as_environment({"dataset_roots": root})) as server:
        run_job(server, SMALL)
        per_row = []
        for folder, gram in ((root / "first", sum(grams[: FILES // 4])), (root, sum(grams))):
            dataset = call(server, "/v1/datasets/register", json.dumps({"path": str(folder)}).encode())
            start = time.perf_counter()
            result = run_job(server, json.dumps({"dataset": dataset["id"]}).encode())
            seconds = time.perf_counter() - start
            estimates = [row["estimate"] for row in result["coefficients"]]
            np.testing.assert_allclose(estimates, np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), rtol=1e-8)
            report(f"A job on {dataset['rows']:,} x {WIDTH} from Parquet, under a 2 GiB cap", seconds, {}, unit="s")
            per_row.append(seconds / dataset["rows"])
        report("Time for a row, at four times the rows", per_row[1] / per_row[0], {}, 1.2, unit="x")
        processes = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children()]
        report("Peak resident memory, server and job", sum(map(peak_mebibytes, processes)), {}, 2048, unit="MiB")


def peak_mebibytes(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _bytes_of_a_pass(source: Source) -> int:
    """All that crosses the loopback interface, Dask's own messages included. Nothing else should be using it."""
    rows = estimator_for(FitSpec()).pose(source).rows
    for _ in range(2):  # The first pass also hands out the shares.
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        assert rows.reduce(lambda block: block.x.T @ block.x)[0, 0] == source.n_rows
    return int(psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before)


def _count_traffic(root: Path, file_rows: int) -> None:
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    dask = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=MEMORY_CAP, **loopback)
    one_file_a_partition = 5 * 8 * (WIDTH + 1) * file_rows
    settings = Settings(data_dir=root / "_data", dataset_roots=(str(root),), max_mapped_bytes=one_file_a_partition)
    with dask, closing(Store(settings)) as store:
        moved = []
        for folder in (root / "first", root):
            dataset = register_folder(store, str(folder), ReadLimits())
            moved.append(
                _bytes_of_a_pass(Cluster(dask.scheduler_address, 30).spread(open_partitioned(store, dataset.id)))
            )
            report(f"Moved by two workers for a Gram matrix of {dataset.rows:,} rows", moved[-1] / 1e3, {}, unit="kB")
        report("Bytes moved, at four times the rows", moved[1] / moved[0], {}, 1.2, unit="x")


def main(rows: int = 50_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as threads:
        grams = list(threads.map(lambda number: _write_file(Path(folder), number, rows // FILES), range(FILES)))
        _time_fits(Path(folder), grams)
        _count_traffic(Path(folder), rows // FILES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    print(HEADER)
    main(parser.parse_args().rows)
