"""Pydantic schemas from dataclasses of options, so that each request field is declared once."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    create_model,
    model_validator,
)

from regressd.solver.base.errors import InvalidRequest, shorten
from regressd.solver.base.options import option_hint

from ..web.specs import ByName, Count, ListOf, PostedTable, Spec
from .options import FileOptions

M = TypeVar("M", bound=BaseModel)
MOST_DATASETS = 5000  # Over ten years of days.


def declares(options: type, **types: Any) -> Callable[[type[M]], type[M]]:
    """Adds the fields of a dataclass to a schema. A field that the schema has already is left as it is."""

    def extend(schema: type[M]) -> type[M]:
        fields = {name: it for name, it in _fields_of(options, **types).items() if name not in schema.model_fields}
        return create_model(
            schema.__name__, __base__=schema, __doc__=schema.__doc__, __module__=schema.__module__, **fields
        )

    return extend


def _fields_of(declared: type, **types: Any) -> dict[str, Any]:
    """Keywords for `create_model`. `types` stand in for those that are declared."""
    hints, fields = get_type_hints(declared), {}
    for field in dataclasses.fields(declared):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        annotation = types.get(field.name) or _json_type(hints[field.name])
        if default in (None, (), {}) or field.name in types:
            annotation, default = annotation | None, None
        # Pydantic's own `validate` and Python's `lambda` cannot name a field.
        alias = field.name.rstrip("_")
        described = Field(
            ... if default is dataclasses.MISSING else default,
            alias=alias,
            description=field.metadata.get("description"),
        )
        fields[field.name + "_" * hasattr(Spec, field.name)] = annotation, described
    return fields


def _json_type(declared: Any) -> Any:
    origin, arguments = get_origin(declared), get_args(declared)
    if origin in (Union, UnionType):
        return reduce(or_, map(_json_type, arguments))
    if origin in (Sequence, list):
        return ListOf[_json_type(arguments[0])]  # type: ignore[misc]
    if origin is Mapping:
        return ByName[_json_type(arguments[1])]  # type: ignore[misc]
    return Count if declared is int else declared


def schema_of(name: str, declared: type, **types: Any) -> type[Spec]:
    fields: dict[str, Any] = _fields_of(declared) | {field: (annotation, ...) for field, annotation in types.items()}
    return create_model(name, __base__=Spec, __doc__=inspect.getdoc(declared), **fields)


def kind_or_object(schema: Any, kinds: Iterable[str]) -> Any:
    """Let `"lasso"` stand for `{"kind": "lasso"}`."""
    known = tuple(kinds)

    def expand(given: Any) -> Any:
        fields = {"kind": given} if isinstance(given, str) else given
        kind = fields.get("kind") if isinstance(fields, dict) else None
        if not isinstance(kind, str):
            raise ValueError(f'Give a kind, such as "{known[0]}", or an object with a "kind".')
        if kind not in known:
            raise ValueError(f"There is no kind {shorten(kind)!r}. {option_hint(kind, known, 'kinds')}")
        return fields

    return Annotated[schema, BeforeValidator(expand, json_schema_input_type=Literal[known] | schema)]


@declares(FileOptions)
class TableRequest(Spec):
    data: PostedTable | None = Field(None, description="A table: columns, rows or the split form. In a form, a file.")
    dataset: str | Annotated[ListOf[str], Field(min_length=1, max_length=MOST_DATASETS)] | None = Field(
        None, description="The id of a stored dataset, in place of `data`, or a list of ids to read as one table."
    )

    if TYPE_CHECKING:  # A type checker cannot see the fields that `declares` adds.

        def __getattr__(self, name: str) -> Any: ...

    @model_validator(mode="after")
    def _has_one_table(self) -> Self:
        if self.data is None and self.dataset is None:
            raise InvalidRequest("Give a table as 'data', or a stored dataset's id as 'dataset'.", field="data")
        if self.data is not None and self.dataset is not None:
            raise InvalidRequest("Give either 'data' or 'dataset', not both.", field="dataset")
        if isinstance(self.dataset, list) and len(set(self.dataset)) < len(self.dataset):
            raise InvalidRequest("'dataset' lists an id twice, which would count its rows twice.", field="dataset")
        return self

    @property
    def dataset_ids(self) -> list[str]:
        return [self.dataset] if isinstance(self.dataset, str) else self.dataset or []
