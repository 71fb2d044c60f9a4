"""The base of every request's schema, plain messages for what fails it, and the shape of any error."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError, core_schema
from typing_extensions import TypeAliasType

from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.base.options import option_hint
from regressd.solver.data.table import Table

T = TypeVar("T")
Cell = TypeAliasType("Cell", float | str | bool | list[float | bool | None] | None)


class SplitTable(BaseModel):
    """pandas' split form: the names, then one list per row."""

    columns: list[str]
    data: list[list[Cell]]


JsonTable = TypeAliasType("JsonTable", dict[str, list[Cell]] | list[dict[str, Cell]] | SplitTable)


class _AlreadyRead:
    """A table is described by its JSON forms, but its cells go to numpy without passing through Pydantic."""

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.custom_error_schema(
            core_schema.is_instance_schema(Table),
            "table_type",
            custom_error_message="Input should be a table (columns, rows or a file)",
        )

    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(TypeAdapter(JsonTable).core_schema)


PostedTable = Annotated[Table, _AlreadyRead()]
# These stop at the first bad item. A million error records would take seconds, and far more memory than the body.
ListOf = Annotated[list[T], Field(fail_fast=True)]
ByName = Annotated[dict[str, T], Field(fail_fast=True)]
Count = Annotated[int, Field(ge=0, le=2**53)]
Bounds = Annotated[ListOf[float | None], Field(min_length=2, max_length=2)]


class Spec(BaseModel):
    """Nothing is coerced and no field is ignored. A field that is null takes its default."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    @classmethod
    def of(cls, fields: Any) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise explain(error.errors(include_url=False), fields) from None

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in cls.field_names():
                facts = {"name": shorten(name), "hint": option_hint(name, cls.field_names(), "fields")}
                raise PydanticCustomError("unknown_field", "Unknown field", facts)
        return {name: value for name, value in given.items() if value is not None}

    @classmethod
    @cache
    def field_names(cls) -> tuple[str, ...]:
        return tuple(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    @cache
    def table_fields(cls) -> frozenset[str]:
        fields = cls.model_fields.items()
        return frozenset(name for name, field in fields if _mentions(field.annotation, Table))


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_mentions(part, kind) for part in get_args(annotation))


class Failure(BaseModel):
    """Why something failed. Some codes add facts, such as `column`, `row`, `limit` or `last_iterate`."""

    model_config = ConfigDict(extra="allow")

    code: str = Field(description="A stable name for the kind of error.")
    detail: str = Field(description="The cause, and what to do about it.")
    field: str | None = Field(None, description="The request field at fault.")


def explain(errors: Sequence[Mapping[str, Any]], given: Any) -> InvalidRequest:
    """One sentence on the first field that Pydantic refused."""
    deepest = max(
        (error for error in errors if error["loc"][:1] == errors[0]["loc"][:1]),
        key=lambda error: len(_path(error, given)),
    )
    path = _path(deepest, given)
    name = shorten("".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:])
    facts = {"field": shorten(str(path[0]))} if path else {}
    if deepest["type"] == "missing":
        return InvalidRequest(f"The field {name!r} is required.", **facts)
    if deepest["type"] == "unknown_field":
        unknown, hint = deepest["ctx"]["name"], deepest["ctx"]["hint"]
        place = f" in {name!r}" if path else ""
        return InvalidRequest(f"There is no field {unknown!r}{place}. {hint}", **(facts or {"field": unknown}))
    if deepest["type"] == "extra_forbidden":
        return InvalidRequest(f"This route does not take {name!r}. See /docs for what it takes.", **facts)
    # A union fails once for each of its members, in an order that depends on what `typing` has cached.
    wishes = sorted({error["msg"] for error in errors if _path(error, given) == path})
    wanted = " or ".join(wishes).replace(" or Input should be", " or").removeprefix("Value error, ")
    wanted = wanted.partition(", unable to parse")[0]
    subject = repr(name) if path else "The request"
    value = deepest.get("input")
    if not wanted.startswith("Input "):
        stop = "" if wanted.endswith((".", "?")) else "."
        return InvalidRequest(f"{subject} is not valid. {wanted}{stop}", **facts)
    shown = f", not {shorten(repr(value))}" if isinstance(value, str | int | float) else ""
    if deepest["type"] == "list_type" and isinstance(value, str):
        shown += f". Write it as {shorten(json.dumps(re.split(r'[, ]+', value[:200]), ensure_ascii=False), 200)}"
    return InvalidRequest(f"{subject}{wanted.removeprefix('Input')}{shown}.", **facts)


def _path(error: Mapping[str, Any], given: Any) -> list[str | int]:
    """The error's location, without the labels that Pydantic gives to the members of a union."""
    path: list[str | int] = []
    for position, step in enumerate(error["loc"], 1):
        if (isinstance(given, dict) and step in given) or (isinstance(given, list) and isinstance(step, int)):
            given = given[step]
        elif position > 1 and not (error["type"] == "missing" and position == len(error["loc"])):
            continue
        path.append(step)
    return path
