"""A mixed load on loopback that checks every answer and watches the server's memory.

    python -m benchmarks.soak --seconds 600

Least squares is checked against numpy. Every other reply must equal the one that the idle server gave.
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import numpy as np
import orjson
import psutil
from numpy.testing import assert_allclose

from benchmarks.serving import Server, regressd

CALLERS = 6
Task = Callable[[httpx.Client], None]


class Sample:
    """A random table, and its least-squares answer."""

    def __init__(self, rows: int, columns: int, seed: int | None = None) -> None:
        generator = np.random.default_rng(seed)
        x = generator.normal(size=(columns, rows))
        y = generator.normal(size=columns) @ x + generator.normal(size=rows)
        self.data = {f"x{index}": column for index, column in enumerate(x)} | {"y": y}
        design = np.column_stack([np.ones(rows), x.T])
        self.estimates = np.linalg.lstsq(design, y)[0]
        self.fitted = design @ self.estimates

    def csv(self) -> str:
        rows = np.column_stack(list(self.data.values())).tolist()
        return "\n".join([",".join(self.data), *(",".join(map(repr, row)) for row in rows)])

    def check(self, reply: dict[str, Any]) -> None:
        assert_allclose([row["estimate"] for row in reply["coefficients"]], self.estimates, atol=1e-10)
        assert_allclose(reply.get("predictions", self.fitted), self.fitted, atol=1e-9)


def encode(**fields: Any) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def post(client: httpx.Client, path: str, **fields: Any) -> Any:
    return client.post(path, content=encode(**fields)).raise_for_status().json()


def fit_json(client: httpx.Client, most_rows: int) -> None:
    sample = Sample(random.randint(30, most_rows), random.randint(1, 12))
    sample.check(post(client, "/v1/fit", data=sample.data))


def fit_file(client: httpx.Client) -> None:
    sample = Sample(random.randint(30, 3000), 4)
    sample.check(client.post("/v1/fit", files={"data": ("table.csv", sample.csv())}).raise_for_status().json())


def store_and_predict(client: httpx.Client) -> None:
    sample, name = Sample(500, 3), f"m{random.getrandbits(60)}"
    dataset = post(client, "/v1/datasets", data=sample.data)["id"]
    sample.check(post(client, "/v1/fit", dataset=dataset, save_as=name))
    client.delete(f"/v1/datasets/{dataset}").raise_for_status()
    for row in range(10):
        data = {column: values[row : row + 1] for column, values in sample.data.items()}
        reply = post(client, f"/v1/models/{name}/predict", data=data)
        assert_allclose(reply["predictions"], sample.fitted[row], atol=1e-9)
    client.delete(f"/v1/models/{name}").raise_for_status()


def run_job(client: httpx.Client) -> None:
    sample = Sample(2000, 5)
    job = post(client, "/v1/jobs", data=sample.data)
    while job["status"] in ("queued", "running"):
        job = client.get(f"/v1/jobs/{job['id']}", params={"wait": 10}).raise_for_status().json()
    sample.check(job["result"])


def be_refused(client: httpx.Client) -> None:
    body = encode(data=Sample(20_000, 3).data, formula=f"y ~ z{random.getrandbits(40)}")
    assert client.post("/v1/fit", content=body).json()["code"] == "unknown_column"
    assert client.post("/v1/fit", content=body[:-9]).json()["code"] == "malformed_json"


def give_up(client: httpx.Client) -> None:
    body = encode(data=Sample(5000, 5).data, loss="absolute", std_errors="bootstrap", resamples=10_000)
    with suppress(httpx.TimeoutException):
        client.post("/v1/fit", content=body, timeout=0.2)


def repeated(client: httpx.Client, path: str, **fields: Any) -> Task:
    body = encode(**fields)
    first = client.post(path, content=body).raise_for_status().content

    def again(client: httpx.Client) -> None:
        assert client.post(path, content=body).raise_for_status().content == first, "The answer changed."

    return again


def tasks(client: httpx.Client) -> dict[str, Task]:
    data = Sample(3000, 6, seed=0).data
    fit = partial(repeated, client, "/v1/fit", data=data)
    return {
        "small fit": partial(fit_json, most_rows=400),
        "large fit": partial(fit_json, most_rows=60_000),
        "file": fit_file,
        "store and predict": store_and_predict,
        "job": run_job,
        "refusal": be_refused,
        "abandoned fit": give_up,
        "lasso": fit(penalty="lasso"),
        "median": fit(loss="absolute"),
        "logistic": fit(formula="y > 0 ~ x0 + x1", loss="logistic", std_errors="hc3"),
        "curve": fit(formula="exp(x0/2) + x1/10 ~ a*exp(k*x0)", parameters=["a", "k"], start={"a": 1, "k": 1}),
        "groups": fit(data=data | {"g": np.arange(3000) % 50}, by="g"),
        "describe": repeated(client, "/v1/describe", data=data),
        "minimize": repeated(client, "/v1/minimize", expression="(1 - x)^2 + 100*(y - x^2)^2"),
        "plot": repeated(client, "/v1/plot", data=data, plot="residuals"),
    }


def megabytes(server: Server) -> float:
    """Of the server and its children, with shared pages counted once."""
    process, total = psutil.Process(server.process.pid), 0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().uss
    return total / 2**20


def keep_calling(client: httpx.Client, mix: dict[str, Task], deadline: float) -> Counter[tuple[str, str]]:
    outcomes: Counter[tuple[str, str]] = Counter()
    while time.monotonic() < deadline:
        name = random.choice(list(mix))
        try:
            mix[name](client)
            outcomes[name, "right"] += 1
        except (AssertionError, LookupError, httpx.HTTPError) as error:
            outcomes[name, f"{error!r:.200}"] += 1
    return outcomes


def soak(seconds: float) -> bool:
    with (
        regressd() as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        mix, deadline, memory = tasks(client), time.monotonic() + seconds, []
        callers = [pool.submit(keep_calling, client, mix, deadline) for _ in range(CALLERS)]
        while time.monotonic() < deadline:
            memory.append(megabytes(server))
            time.sleep(seconds / 100)
        outcomes: Counter[tuple[str, str]] = sum((caller.result() for caller in callers), Counter())
    for (name, outcome), count in sorted(outcomes.items()):
        print(f"{count:8,} {name}: {outcome}")
    # Caches and the allocator's pools fill during the first quarter.
    quarters = [float(np.median(quarter)) for quarter in np.array_split(memory, 4)]
    print("Memory by quarter, MiB:", ", ".join(f"{quarter:.0f}" for quarter in quarters))
    return all(outcome == "right" for _, outcome in outcomes) and quarters[3] <= 1.1 * quarters[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    sys.exit(not soak(parser.parse_args().seconds))
