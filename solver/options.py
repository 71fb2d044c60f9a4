"""Options given as a kind, or as a mapping with a kind and its parameters."""

import dataclasses
import keyword
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from solver.errors import InvalidRequest, listing, shorten, suggestion

T = TypeVar("T")


def require_choice(field: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        detail = f"{field} cannot be {shorten(repr(value))}. Choose from {listing(choices, most=20)}."
        raise InvalidRequest(detail, field=field)


def build(kind: type[T], parameters: Mapping[str, Any], field: str | None = None) -> T:
    """A dataclass from its fields' names. One that is a Python keyword is spelled `lambda_` in the class."""
    known: Mapping[str, dataclasses.Field[Any]] = kind.__dataclass_fields__  # type: ignore[attr-defined]
    given = {name + "_" * keyword.iskeyword(name): value for name, value in parameters.items()}
    for name in given:
        if name not in known:
            hint = suggestion(name, (other.rstrip("_") for other in known), "options")
            raise InvalidRequest(
                f"{field or 'A fit'} has no option {shorten(name)!r}. {hint}", field=field or name
            )
    try:
        return kind(**given)
    except TypeError as error:
        raise InvalidRequest(
            f"{field or 'A fit'} is incomplete or ill-typed: {error}.", field=field
        ) from None


def build_option(field: str, option: str | Mapping[str, Any], kinds: Mapping[str, type[T]]) -> T:
    parameters = option if isinstance(option, Mapping) else {"kind": option}
    require_choice(field, parameters.get("kind"), kinds)
    return build(kinds[parameters["kind"]], parameters, field)
