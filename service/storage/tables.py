"""The tables as the newest migration leaves them."""

import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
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


def new_id(prefix: str) -> str:
    """Ids sort by age, so a list can go on after one that has been deleted."""
    return f"{prefix}_{time.time_ns():016x}{secrets.token_hex(8)}"


def timestamp() -> str:
    """The present moment as RFC 3339 writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
