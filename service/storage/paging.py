"""Lists that come a page at a time."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=100, ge=1, le=1000, description="The most entries to give.")
    starting_after: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9._-]{1,128}$",
        description="The id, name or version of the previous page's last entry.",
    )


class Page(BaseModel, Generic[T]):
    data: list[T]
    has_more: bool

    @classmethod
    def of(cls, entries: Sequence[T], paging: Paging) -> "Page[T]":
        """`entries` come from a query for one more than the limit."""
        return cls(data=list(entries[: paging.limit]), has_more=len(entries) > paging.limit)
