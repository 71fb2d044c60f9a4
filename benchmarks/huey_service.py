"""Jobs as one would build them from parts: FastAPI, huey on SQLite with fsync, and scikit-learn.

Both the consumer and a waiting request poll every millisecond. Nothing is validated, there is no inference,
and a job that is running when its consumer is killed is lost.
"""

import asyncio
import os
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request
from huey import SqliteHuey
from sklearn.linear_model import Ridge

POLL_SECONDS = 0.001

huey = SqliteHuey(filename=str(Path(os.environ["QUEUE_FOLDER"], "huey.sqlite3")), fsync=True)
app = FastAPI()


@huey.task()
def fit(body: bytes) -> dict[str, Any]:
    columns = orjson.loads(body)["data"]
    y = np.array(columns.pop("y"))
    model = Ridge(1e-9).fit(np.array(list(columns.values())).T, y)
    return {"coefficients": [{"estimate": float(value)} for value in (model.intercept_, *model.coef_)]}


@app.get("/readyz")
def readiness() -> None:
    return None


@app.post("/v1/jobs", status_code=202)
async def post_job(request: Request) -> dict[str, str]:
    return {"id": fit(await request.body()).id}


@app.get("/v1/jobs/{job_id}")
async def wait_for_job(job_id: str) -> dict[str, Any]:
    while (result := huey.result(job_id, preserve=True)) is None:
        await asyncio.sleep(POLL_SECONDS)
    return {"status": "succeeded", "result": result}
