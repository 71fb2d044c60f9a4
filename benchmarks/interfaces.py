"""Every feature through every interface, beside its peer through the nearest match. It prints a table of ratios.

The peer of an HTTP interface is `lean_service`; of a dataset or a job, that service on a frame that it
holds; of the command line, a script; and of `solver`, the library itself.
"""

import io
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import orjson
import polars as pl
from numpy.testing import assert_allclose

from benchmarks.features import FEATURES, make_table
from benchmarks.harness import best_time
from benchmarks.serving import TIMEOUT, regressd, run_server
from regressd import solver

SHAPES = ((700, 6), (140_000, 13))
INTERFACES = ("`solver`", "JSON columns", "JSON rows", "Pretty JSON", "CSV", "Parquet", "Dataset", "Job", "Command")
Call = Callable[[], Any]


def post(client: httpx.Client, path: str, **body: Any) -> bytes:
    reply = client.post(path, **body)
    assert reply.is_success, reply.text
    return reply.content


def calls(
    name: str, frame: pl.DataFrame, ours: httpx.Client, lean: httpx.Client, folder: Path
) -> list[tuple[Call, Call]]:
    feature = FEATURES[name]
    request: dict[str, Any] = {"formula": "y ~ . - g", "predict": False} | feature.request
    form = {field: value if isinstance(value, str) else orjson.dumps(value) for field, value in request.items()}
    frame.write_parquet(parquet := io.BytesIO())
    frame.write_csv(file := folder / "table.csv")
    dataset = orjson.loads(post(ours, "/v1/datasets", files={"data": parquet.getvalue()}))["id"]

    def peer(reader: str, content: bytes = b"") -> Call:
        return lambda: post(lean, f"/{reader}", params={"feature": name}, content=content)

    def as_json(data: Any, option: int = 0) -> tuple[Call, Call]:
        body = orjson.dumps(request | {"data": data}, option=option)
        return lambda: post(ours, "/v1/fit", content=body), peer("json", body)

    def as_file(reader: str, content: bytes) -> tuple[Call, Call]:
        return lambda: post(ours, "/v1/fit", data=form, files={"data": content}), peer(reader, content)

    def job() -> bytes:
        job_id = orjson.loads(post(ours, "/v1/jobs", json=request | {"dataset": dataset}))["id"]
        return ours.get(f"/v1/jobs/{job_id}?wait=60").content

    def command(*words: str) -> Call:
        environment = os.environ | {"REGRESSD_DATA_DIR": str(folder)}
        return lambda: subprocess.check_output([sys.executable, "-m", *words], env=environment)

    columns = frame.to_dict(as_series=False)
    return [
        (lambda: solver.fit(frame, **request), lambda: feature.peer(frame)),
        as_json(columns),
        as_json(frame.to_dicts()),
        as_json(columns, orjson.OPT_INDENT_2),
        as_file("csv", file.read_bytes()),
        as_file("parquet", parquet.getvalue()),
        (lambda: post(ours, "/v1/fit", json=request | {"dataset": dataset}), peer("kept")),
        (job, peer("kept")),
        (
            command("regressd", "fit", str(file), "--json", *flags(request)),
            command("benchmarks.features", name, str(file)),
        ),
    ]


def flags(request: dict[str, Any]) -> list[str]:
    words = [request["formula"]]
    for field, value in request.items():
        if field == "start":
            words += [f"--start={name}={number}" for name, number in value.items()]
        elif field == "loss" and not isinstance(value, str):
            words.append(f"--loss={orjson.dumps(value).decode()}")
        elif field == "margins":
            words.append("--margins=true")
        elif field not in ("formula", "predict"):
            words.append(f"--{field.replace('_', '-')}={value if isinstance(value, str) else ','.join(value)}")
    return words


def slopes(answer: Any) -> list[float]:
    reply = orjson.loads(answer) if isinstance(answer, bytes) else answer.to_dict()
    reply = reply.get("result", reply)
    rows = reply.get("groups", [reply])[0]["coefficients"]
    return [row["estimate"] for row in rows[1:] if row.get("class") == rows[0].get("class")]


def ratio(ours: Call, theirs: Call, tolerance: float) -> str:
    (our_time, answer), (their_time, expected) = best_time(ours, 40, 1.5), best_time(theirs, 40, 1.5)
    assert_allclose(slopes(answer), orjson.loads(expected) if isinstance(expected, bytes) else expected, atol=tolerance)
    return f"{their_time / our_time:.1f}" if their_time >= our_time else f"**{their_time / our_time:.2f}**"


def main() -> None:
    lean_command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.lean_service:app",
        "--port",
        "{port}",
        "--no-access-log",
    ]
    logging.getLogger("httpx").setLevel(logging.WARNING)  # Importing pyfixest would have it log every request.
    chosen = os.environ.get("FEATURES", ",".join(FEATURES)).split(",")
    with (
        regressd() as server,
        run_server(lean_command) as lean_server,
        httpx.Client(base_url=server.url, timeout=TIMEOUT, trust_env=False) as ours,
        httpx.Client(base_url=lean_server.url, timeout=TIMEOUT, trust_env=False) as lean,
        tempfile.TemporaryDirectory() as folder,
    ):
        print(f"\n| Feature | Peer | Rows | {' | '.join(INTERFACES)} |\n|{' --- |' * (3 + len(INTERFACES))}")
        for name in chosen:
            for n, p in SHAPES:
                feature = FEATURES[name]
                pairs = calls(name, feature.untidy(make_table(n, p, feature.response)), ours, lean, Path(folder))
                ratios = " | ".join(ratio(*pair, feature.tolerance) for pair in pairs)
                print(f"| {name} | {feature.library} | {n:,} | {ratios} |", flush=True)
