"""Every setting is an environment variable: `REGRESSD_` and its name in capitals."""

import dataclasses
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TypeVar

from platformdirs import user_data_path
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    create_model,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from regressd.solver.base.quotas import CORES
from regressd.solver.base.run import Limits

from .formats import ReadLimits

T = TypeVar("T", Limits, ReadLimits)
Keys = Annotated[tuple[str, ...], NoDecode]

_ENVIRONMENT = SettingsConfigDict(env_prefix="REGRESSD_", env_ignore_empty=True)
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
# Under one of these, a path would not show whether the proxy has taken the prefix off.
_OWN_PATHS = re.compile(r"/(v1|v2|docs|static|metrics|healthz|readyz|openapi\.json)(/|$)")


def _from_environment(limits: type[T]) -> T:
    """Each field of a dataclass of limits is a setting, whose default is the dataclass's own."""
    fields: dict[str, Any] = {field.name: (PositiveInt, field.default) for field in dataclasses.fields(limits)}
    model = create_model("Settings", __base__=BaseSettings, __config__=_ENVIRONMENT, **fields)
    return limits(**model().model_dump())


class Settings(BaseSettings):
    model_config = _ENVIRONMENT

    # Serving.
    api_keys: Keys = Field((), repr=False)
    predict_keys: Keys = Field((), repr=False)
    log_requests: bool = True
    root_path: str = Field("", description="The path prefix under which a proxy serves this server.")

    max_body_bytes: PositiveInt = 512 * 2**20
    max_buffered_bytes: PositiveInt = 2**30
    max_running: PositiveInt = max(4, CORES)
    max_queued: NonNegativeInt = 64
    time_limit_seconds: PositiveFloat = 60
    limits: Limits = Field(default_factory=lambda: _from_environment(Limits))
    read_limits: ReadLimits = Field(default_factory=lambda: _from_environment(ReadLimits))

    # Storage.
    data_dir: Path = Field(
        default_factory=lambda: user_data_path("regressd"),
        description="The folder for datasets and, without a database URL, for the SQLite database.",
    )
    database_url: SecretStr | None = Field(
        None, description="A PostgreSQL database, as postgresql://user:password@host/name."
    )
    database_timeout_seconds: PositiveFloat = Field(
        3, description="The silence after which PostgreSQL counts as away. A write gets ten times as long."
    )
    log_changes: bool = Field(True, description="Whether to log each save, alias move and deletion.")
    max_dataset_bytes: PositiveInt = Field(32 * 2**30, description="The size of an uploaded dataset.")
    dataset_time_limit_seconds: PositiveFloat = Field(
        3600, description="The time for reading a dataset once it has arrived."
    )
    max_mapped_bytes: PositiveInt = Field(
        512 * 2**20, description="A stored dataset larger than this is read one partition at a time."
    )
    model_cache_bytes: PositiveInt = Field(
        64 * 2**20, description="The size of the model documents that each worker keeps loaded."
    )
    dataset_roots: Annotated[tuple[Annotated[str, Field(pattern=r"^(/|s3://[^/])")], ...], NoDecode] = Field(
        (), description="The folders and s3:// prefixes under which Parquet files may be registered."
    )

    # Jobs and the cluster.
    job_processes: NonNegativeInt = Field(
        2, description="The jobs that each server worker runs at once. With 0 it only accepts them."
    )
    max_queued_jobs: PositiveInt = Field(10_000, description="The jobs that are queued or running.")
    max_queued_job_bytes: PositiveInt = Field(16 * 2**30, description="The size of those jobs' requests.")
    job_time_limit_seconds: PositiveFloat = Field(6 * 3600, description="The time for one try of a job.")
    max_job_crashes: PositiveInt = Field(3, description="The tries that may end in a crash.")
    max_job_attempts: PositiveInt = Field(10, description="All tries, with those whose server died.")
    job_lease_seconds: float = Field(10, ge=1, description="The silence after which a server's jobs are taken over.")
    job_drain_seconds: NonNegativeFloat = Field(
        5, description="The time that running jobs get at shutdown before they return to the queue."
    )
    job_retention_seconds: PositiveFloat = Field(7 * 86_400, description="How long an ended job is kept.")
    scheduler: str | None = Field(
        None, pattern=r"^(tcp|tls)://\S+$", description="A Dask scheduler, as tcp://host:8786."
    )
    cluster_wait_seconds: PositiveFloat = Field(
        30, description="How long to wait for the scheduler, or for it to have a worker."
    )

    @field_validator("dataset_roots", "api_keys", "predict_keys", mode="before")
    @classmethod
    def _split(cls, items: Any) -> Any:
        return [item.strip() for item in items.split(",") if item.strip()] if isinstance(items, str) else items

    @field_validator("scheduler")
    @classmethod
    def _has_dask(cls, address: str | None) -> str | None:
        if address is not None and find_spec("distributed") is None:
            raise ValueError("a cluster needs the extra: pip install 'regressd[cluster]'")
        return address

    @field_validator("root_path")
    @classmethod
    def _is_prefix(cls, given: str) -> str:
        if not _PREFIX.fullmatch(prefix := given.rstrip("/")):
            raise ValueError("write a path such as /regressd, of letters, digits and ._~-")
        if _OWN_PATHS.match(prefix):
            raise ValueError("the prefix must not begin as one of the server's own paths does")
        return prefix


def read_settings(**overrides: Any) -> Settings:
    """Raises ValueError with the name of each faulty variable."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        faults = (f"REGRESSD_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise ValueError(" ".join(faults)) from None
