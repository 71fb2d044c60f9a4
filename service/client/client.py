"""One method for each route. Replies are the server's own Pydantic models."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from ..analyses.results import Comparison, Description, Minimum, Surface
from ..datasets.schemas import Dataset
from ..jobs.schemas import ACTIVE, Job, JobEntry, Progress, ScoringResult
from ..models.schemas import Alias, Evaluation, Inversion, ModelEntry, Predictions, StoredResult, Version
from ..schemas.results import FitResult, SavedModel
from . import options as calls
from .options import takes
from .tables import Data, body_of

Reply = TypeVar("Reply", bound=BaseModel)


class ServerError(Exception):
    """A refusal or a failed job. `problem` is the server's whole account, with `code` and `detail`."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.problem, self.code, self.detail = problem, problem["code"], problem["detail"]


class Client:
    """`url` and `key` default to REGRESSD_URL and REGRESSD_API_KEY. Without a URL it runs the service in this
    process, on the same stored models as a local server.

    A table is a path, a file, a dict of columns, a list of rows, a data frame, or a dataset:
    what `upload` returned, or `Stored(id)`.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, timeout: float | None = None) -> None:
        if url is None and (url := os.environ.get("REGRESSD_URL") or None) is not None:
            key = key or os.environ.get("REGRESSD_API_KEY")  # That key is for that server, and goes to no other.
        transport = None
        if url is None:
            from .in_process import InProcess

            transport = InProcess()
        self._http = httpx.Client(
            base_url="http://localhost" if url is None else url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    @takes(calls.FitCall)
    def fit(self, data: Data, formula: str | None = None, **options: Any) -> FitResult:
        return self._post(FitResult, "/v1/fit", data=data, formula=formula, **options)

    @takes(calls.FitCall)
    def report(self, data: Data, formula: str | None = None, **options: Any) -> str:
        """The fit as a self-contained HTML page."""
        return self._send("POST", "/v1/fit", {"data": data, "formula": formula, **options}, Accept="text/html").text

    @takes(calls.PlotCall)
    def plot(
        self, data: Data, formula: str | None = None, plot: str = "fit", *, svg: bool = False, **options: Any
    ) -> bytes:
        fields = {"data": data, "formula": formula, "plot": plot, **options}
        return self._send("POST", "/v1/plot", fields, Accept="image/svg+xml" if svg else "image/png").content

    @takes(calls.CompareCall)
    def compare(self, data: Data, models: Sequence[str | Mapping[str, Any]], **options: Any) -> Comparison:
        """Each of the `models` is a saved model's ref, or the fields of a fit."""
        return self._post(Comparison, "/v1/compare", data=data, models=models, **options)

    @takes(calls.DescribeCall)
    def describe(self, data: Data, columns: Sequence[str] | None = None, **options: Any) -> Description:
        return self._post(Description, "/v1/describe", data=data, columns=columns, **options)

    @takes(calls.SurfaceCall)
    def surface(
        self, data: Data, formula: str | None, vary: Mapping[str, Sequence[float] | None], **options: Any
    ) -> Surface:
        return self._post(Surface, "/v1/surface", data=data, formula=formula, vary=vary, **options)

    @takes(calls.MinimizeCall)
    def minimize(self, expression: str, **options: Any) -> Minimum:
        return self._post(Minimum, "/v1/minimize", expression=expression, **options)

    @takes(calls.PredictCall)
    def predict(self, ref: str, data: Data, **fields: Any) -> Predictions:
        return self._post(Predictions, _path("models", ref, "predict"), data=data, **fields)

    @takes(calls.EvaluateCall)
    def evaluate(self, ref: str, data: Data, **fields: Any) -> Evaluation:
        return self._post(Evaluation, _path("models", ref, "evaluate"), data=data, **fields)

    @takes(calls.InvertCall)
    def invert(self, ref: str, y: Sequence[float], **options: Any) -> Inversion:
        """The input at which a model of one input meets each reading."""
        return self._post(Inversion, _path("models", ref, "invert"), y=list(map(float, y)), **options)

    def models(self) -> Iterator[ModelEntry]:
        return self._pages(ModelEntry, "/v1/models", "name")

    def versions(self, name: str) -> Iterator[Version]:
        return self._pages(Version, _path("models", name, "versions"), "version")

    def model(self, ref: str) -> StoredResult:
        return StoredResult.model_validate_json(self._send("GET", _path("models", ref)).content)

    def set_alias(self, name: str, alias: str, version: int) -> Alias:
        reply = self._send("PUT", _path("models", name, "aliases", alias), {"version": version})
        return Alias.model_validate_json(reply.content)

    def delete_alias(self, name: str, alias: str) -> None:
        """Its version stays."""
        self._send("DELETE", _path("models", name, "aliases", alias))

    def delete_model(self, ref: str) -> None:
        """A bare name deletes every version."""
        self._send("DELETE", _path("models", ref))

    def export_model(self, ref: str, format: str = "json", **options: str | None) -> bytes:
        """`sql` and `onnx` take the options `output`, `untransform` and `unknown_levels`, and `sql` a `dialect`."""
        query = {name: value for name, value in {"format": format, **options}.items() if value is not None}
        return _checked(self._http.get(_path("models", ref, "export"), params=query)).content

    def import_model(self, name: str, export: bytes) -> SavedModel:
        reply = _checked(self._http.post(_path("models", name, "versions"), content=io.BytesIO(export)))
        return SavedModel.model_validate_json(reply.content)

    @takes(calls.UploadCall)
    def upload(self, data: Data, **reading: Any) -> Dataset:
        return self._post(Dataset, "/v1/datasets", data=data, **reading)

    def register(self, path: str) -> Dataset:
        """A dataset of the Parquet files in a folder that the server can read."""
        return self._post(Dataset, "/v1/datasets/register", path=path)

    def dataset(self, dataset_id: str) -> Dataset:
        return Dataset.model_validate_json(self._send("GET", _path("datasets", dataset_id)).content)

    def download(self, dataset_id: str, file: IO[bytes], *, csv: bool = False) -> None:
        """Write a dataset's rows to a file as they arrive: as Parquet, or as CSV."""
        accept = {"Accept": "text/csv" if csv else "application/vnd.apache.parquet"}
        with self._http.stream("GET", _path("datasets", dataset_id, "rows"), headers=accept) as reply:
            if not reply.is_success:
                reply.read()
            file.writelines(_checked(reply).iter_bytes())

    def datasets(self) -> Iterator[Dataset]:
        return self._pages(Dataset, "/v1/datasets", "id")

    def delete_dataset(self, dataset_id: str) -> None:
        self._send("DELETE", _path("datasets", dataset_id))

    @takes(calls.JobCall)
    def submit(
        self, data: Data, formula: str | None = None, *, idempotency_key: str | None = None, **options: Any
    ) -> Job:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        reply = self._send("POST", "/v1/jobs", {"data": data, "formula": formula, **options}, **headers)
        return Job.model_validate_json(reply.content)

    @takes(calls.ScoringJobCall)
    def submit_scoring(self, ref: str, data: Data, **fields: Any) -> Job:
        """Predict in the background, into a new dataset. `wait` gives its id."""
        fields["model"] = ref
        return self.submit(data, **fields)

    def job(self, job_id: str, wait: float = 0) -> Job:
        return Job.model_validate_json(self._send("GET", f"{_path('jobs', job_id)}?wait={wait}").content)

    def jobs(self) -> Iterator[JobEntry]:
        return self._pages(JobEntry, "/v1/jobs", "id")

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate_json(self._send("POST", _path("jobs", job_id, "cancel")).content)

    def delete_job(self, job_id: str) -> None:
        self._send("DELETE", _path("jobs", job_id))

    def result(self, job_id: str, on_progress: Callable[[Progress], None] | None = None) -> FitResult:
        """`wait`, for a job that fits."""
        if isinstance(result := self.wait(job_id, on_progress), ScoringResult):
            raise ValueError(f"Job {job_id} scored rows, and has no fit. Use wait().")
        return result

    def wait(self, job_id: str, on_progress: Callable[[Progress], None] | None = None) -> FitResult | ScoringResult:
        """Wait for a job to end. One that failed or was canceled raises `ServerError`."""
        while (job := self.job(job_id, wait=0.25 if on_progress else 30)).status in ACTIVE:
            if on_progress:
                on_progress(job.progress)
        if job.result is None:
            raise ServerError(
                job.error.model_dump() if job.error else {"code": "canceled", "detail": "The job was canceled."}
            )
        return job.result

    def _post(self, kind: type[Reply], path: str, /, **fields: Any) -> Reply:
        return kind.model_validate_json(self._send("POST", path, fields).content)

    def _pages(self, kind: type[Reply], path: str, cursor: str) -> Iterator[Reply]:
        page = self._send("GET", path).json()
        yield from map(kind.model_validate, page["data"])
        while page["has_more"]:
            page = self._send("GET", f"{path}?starting_after={quote(str(page['data'][-1][cursor]))}").json()
            yield from map(kind.model_validate, page["data"])

    def _send(self, method: str, path: str, fields: Mapping[str, Any] | None = None, **headers: str) -> httpx.Response:
        with ExitStack() as opened:
            body = {} if fields is None else body_of(fields, opened)
            return _checked(self._http.request(method, path, headers=body.pop("headers", {}) | headers, **body))


def _path(resource: str, *steps: str) -> str:
    """Each step stays one step: `cars/..` or an empty name must not reach another route."""
    if any(step in ("", ".", "..") or "/" in step for step in steps):
        raise ValueError(f"{steps[0]!r} is not a name or an id.")
    return "/".join([f"/v1/{resource}", *(quote(step, safe="@") for step in steps)])


def _checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    if reply.headers.get("content-type") == "application/problem+json":
        raise ServerError(reply.json())
    detail = f"{reply.url} answered {reply.status_code} {reply.reason_phrase}. Is a regressd server there?"
    raise ServerError({"code": "unexpected_reply", "detail": detail, "status": reply.status_code})
