"""The tables as the newest migration leaves them."""

import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

# Byte order, so that both databases list names alike whatever the locale.
Key = String(128).with_variant(String(128, collation="C"), "postgresql")

metadata = MetaData()

# JSON is kept as bytes: it is sent on without parsing, and may hold characters that PostgreSQL's text cannot.
datasets = Table(
    "datasets",
    metadata,
    Column("id", Key, primary_key=True),
    Column("created_at", String(32), nullable=False),
    Column("kind", String(32), nullable=False),
    Column("location", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("description", LargeBinary, nullable=False),
)

# A name's row outlives its versions, so that a number never comes to mean another model.
model_names = Table(
    "model_names",
    metadata,
    Column("name", Key, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

model_versions = Table(
    "model_versions",
    metadata,
    Column("name", Key, ForeignKey("model_names.name"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("created_at", String(32), nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("model", LargeBinary, nullable=False),
    Column("result", LargeBinary, nullable=False),
)

model_aliases = Table(
    "model_aliases",
    metadata,
    Column("name", Key, primary_key=True),
    Column("alias", Key, primary_key=True),
    Column("version", Integer, nullable=False),
    ForeignKeyConstraint(["name", "version"], ["model_versions.name", "model_versions.version"]),
)

# The version that each Idempotency-Key has saved.
keyed_saves = Table(
    "keyed_saves",
    metadata,
    Column("name", Key, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("idempotency_key", String(64), nullable=False, unique=True),
    Column("digest", String(64), nullable=False),
    ForeignKeyConstraint(["name", "version"], ["model_versions.name", "model_versions.version"], ondelete="CASCADE"),
)

# `expires` is in seconds on the database's clock: the end of a running job's lease, or of an ended job's
# retention. `dataset_id` is cleared when the job ends, so its foreign key guards a dataset just while it is needed.
# Only a job that scores has a `model_version`: the one that its reference meant when it was accepted.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Key, primary_key=True),
    Column("status", String(16), nullable=False),
    Column("stage", String(64), nullable=False),
    Column("fraction", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("token", String(32)),
    Column("expires", Double),
    Column("created_at", String(32), nullable=False),
    Column("started_at", String(32)),
    Column("finished_at", String(32)),
    Column("idempotency_key", String(64), unique=True),
    Column("digest", String(64)),
    Column("dataset_id", Key, ForeignKey("datasets.id")),
    Column("model_version", Integer),
    Column("content_type", LargeBinary, nullable=False),
    Column("request_bytes", BigInteger, nullable=False),
    Column("error", LargeBinary),
    Index("jobs_by_status", "status", "id"),
)

# The datasets after the first, where a job reads a list. They are guarded in the same way.
job_datasets = Table(
    "job_datasets",
    metadata,
    Column("job_id", Key, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("dataset_id", Key, ForeignKey("datasets.id"), primary_key=True),
)

# A job's request until it ends, and then its result. Either may be larger than a database's largest value.
job_chunks = Table(
    "job_chunks",
    metadata,
    Column("job_id", Key, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)


def new_id(prefix: str) -> str:
    """Ids sort by age, so a list can go on after one that has been deleted."""
    return f"{prefix}_{time.time_ns():016x}{secrets.token_hex(8)}"


def timestamp() -> str:
    """The present moment as RFC 3339 writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
