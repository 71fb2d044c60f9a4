"""The schema of an error, wherever it appears: in a refusal, a failed job or a group that has no fit."""

from pydantic import BaseModel, ConfigDict, Field


class Failure(BaseModel):
    """Why something failed. Some codes add facts, such as `column`, `row`, `limit` or `last_iterate`."""

    model_config = ConfigDict(extra="allow")

    code: str = Field(description="A stable name for the kind of error.")
    detail: str = Field(description="The cause, and what to do about it.")
    field: str | None = Field(None, description="The request field at fault.")
