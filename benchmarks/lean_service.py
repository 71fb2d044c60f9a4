"""Each feature's peer behind the leanest route that FastAPI allows: raw bodies, polars, and no validation."""

import io

import orjson
import polars as pl
from fastapi import FastAPI, Request

from benchmarks.features import FEATURES

app = FastAPI()
READERS = {
    "json": lambda body: pl.DataFrame(orjson.loads(body)["data"]),
    "csv": pl.read_csv,
    "parquet": lambda body: pl.read_parquet(io.BytesIO(body)),
    "kept": lambda body: kept["frame"],
}
kept: dict[str, pl.DataFrame] = {}


@app.get("/readyz")
def readiness() -> None:
    return None


@app.post("/{reader}")
async def fit(reader: str, feature: str, request: Request) -> list[float]:
    kept["frame"] = READERS[reader](await request.body())
    return list(FEATURES[feature].peer(kept["frame"]))
