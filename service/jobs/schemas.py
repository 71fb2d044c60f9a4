"""What a caller learns of a job, and may ask about one."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ..models.schemas import Drift, PredictRequest
from ..schemas.results import FitResult, Notice, SavedModel
from ..storage.paging import Paging
from ..web.specs import Failure

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
ACTIVE = ("queued", "running")


class ScoringRequest(PredictRequest):
    model: str = Field(description="`name`, `name@3` or `name@alias`, as it stands when the job is accepted.")


class ScoringResult(BaseModel):
    dataset: str = Field(description="The id of a new dataset, with a row for each row scored, in order.")
    model: SavedModel
    rows: int
    null_rows: int = Field(description="The rows that have no prediction.")
    drift: list[Drift] | None = None
    warnings: list[Notice]


class Progress(BaseModel):
    stage: str = Field(description="What the job is doing or, unless it is running, its status.")
    fraction: float = Field(description="An estimate from 0 to 1, which never falls within one try.")


class JobEntry(BaseModel):
    id: str
    status: Status
    progress: Progress
    attempts: int = Field(description="How many times the job has been started.")
    created_at: str
    started_at: str | None
    finished_at: str | None
    error: Failure | None = Field(default=None, description="Why the job failed.")


class Job(JobEntry):
    result: ScoringResult | FitResult | None = Field(
        default=None, union_mode="left_to_right", description="Where the predictions are, or what /v1/fit answers."
    )


class JobQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(default=0, ge=0, le=3600, description="Seconds to wait for the job to end.")


class JobPaging(Paging):
    status: Status | None = Field(default=None, description="Only the jobs with this status.")
