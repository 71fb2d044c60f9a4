"""How a server's time and memory grow with ten times the rows, and how long pictures and --help take."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import httpx
import orjson
import psutil

from benchmarks.features import FEATURES, make_table
from benchmarks.harness import best_time, report
from benchmarks.interfaces import post
from benchmarks.serving import TIMEOUT, regressd

ROWS, COLUMNS = 50_000, 10


def cost_of(name: str, rows: int, as_json: bool) -> tuple[float, float]:
    """Seconds, and the peak bytes beyond those of the idle server, which is fresh so that nothing is reused."""
    feature = FEATURES[name]
    frame, request = make_table(rows, COLUMNS, feature.response), {"formula": "y ~ . - g"} | feature.request
    if as_json:
        body = {"content": orjson.dumps(request | {"data": frame.to_dict(as_series=False)})}
    else:
        form = {field: orjson.dumps(value).strip(b'"') for field, value in request.items()}
        body = {"data": form, "files": {"data": frame.write_csv().encode()}}
    with (
        regressd() as server,
        httpx.Client(base_url=server.url, timeout=TIMEOUT, trust_env=False) as client,
        ThreadPoolExecutor(1) as caller,
    ):
        post(client, "/v1/plot", files={"data": "x,y\n1,2\n2,3\n3,5"})  # Everything is loaded after this.
        process = psutil.Process(server.process.pid)
        idle = peak = process.memory_info().rss
        timing = caller.submit(best_time, partial(post, client, "/v1/fit", **body), 2)
        while wait([timing], 0.004).not_done:
            peak = max(peak, process.memory_info().rss)
        return timing.result()[0], peak - idle


def pictures() -> None:
    make_table(1_000_000, 2, "curve").write_ipc(file := io.BytesIO())
    with regressd() as server, httpx.Client(base_url=server.url, timeout=TIMEOUT, trust_env=False) as client:
        dataset = orjson.loads(post(client, "/v1/datasets", files={"data": file.getvalue()}))["id"]
        for plot in ("fit", "residuals"):
            request = {"dataset": dataset, "formula": "y ~ poly(x0, 3)", "plot": plot}
            seconds, picture = best_time(partial(post, client, "/v1/plot", json=request), 3)
            assert picture.startswith(b"\x89PNG")
            report(f"The plot `{plot}` of 1,000,000 stored rows, with its fit", seconds, {}, 2, "s")


def main() -> None:
    cases = [
        ("Least squares", True),
        *((name, False) for name in ("Least squares", "Tuned lasso", "Logistic", "Median", "Curve", "Groups")),
    ]
    for name, as_json in cases:
        usual, large = (cost_of(name, rows, as_json) for rows in (ROWS, 10 * ROWS))
        for what, before, after in zip(("time", "memory"), usual, large, strict=True):
            report(
                f"{name} from {'JSON' if as_json else 'CSV'}: {what} at 10 times {ROWS:,} rows",
                after / before,
                {},
                unit="times",
            )
    pictures()
    seconds, _ = best_time(lambda: subprocess.check_output([sys.executable, "-m", "regressd", "--help"]))
    report("`regressd --help`", seconds, {}, 0.3, "s")
