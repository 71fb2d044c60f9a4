"""The flags that describe a model, and the request fields that they become. The server checks their values."""

import csv
import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import click

from regressd.solver.estimators.request import FitOptions, StdErrors
from regressd.solver.optimize.penalties.penalty import Penalty

from ..schemas.options import FileOptions

F = TypeVar("F", bound=Callable[..., Any])


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _names(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in CSV."""
    return next(csv.reader([text], skipinitialspace=True), [])


def _count_or_column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _kind_or_json(text: str) -> Any:
    return json.loads(text) if text.lstrip().startswith("{") else {"kind": text}


def _start(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ValueError("write NAME=VALUE, as in k=0.5")
    return name, float(value)


def _bound(text: str) -> tuple[str, list[float | None]]:
    name, _, ends = text.rpartition("=")
    if not name or ends.count(":") != 1:
        raise ValueError("write NAME=LOW:HIGH, and leave an open end empty, as in age=:0")
    return name, [float(end) if end else None for end in ends.split(":")]


def _axis(text: str) -> tuple[str, list[float] | None]:
    name, _, values = text.rpartition("=")
    return (name, _numbers(values)) if name else (text, None)


def _flags(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value:
        raise ValueError("write NAME=EXPRESSION, as in half_life=log(2)/k")
    return name.strip(), value


def _margins(text: str) -> list[str] | bool:
    return text == "true" or _names(text)


# The fields whose values need more than their declared type to be read from text: parser and value's name.
_PARSED: dict[str, tuple[Callable[[str], Any], str]] = {
    "loss": (_kind_or_json, "KIND|JSON"),
    "penalty": (_kind_or_json, "KIND|JSON"),
    "std_errors": (_kind_or_json, "KIND|JSON"),
    "start": (_start, "NAME=VALUE"),
    "bounds": (_bound, "NAME=LOW:HIGH"),
    "derived": (_pair, "NAME=EXPRESSION"),
    "parameters": (lambda text: text.replace(",", " ").split(), "A,B,…"),
    "tests": (lambda text: [text], "HYPOTHESIS"),
    "margins": (_margins, "COLUMN[,…]|true"),
    "missing_codes": (_names, "CODE[,…]"),
    "vary": (_axis, "TERM[=V1,V2,…]"),
}
_SINGULAR = {"bounds": "bound", "tests": "test"}  # These flags are repeated, once for each.


def _flag_of(field: dataclasses.Field[Any], hint: Any) -> Callable[[Any], Any]:
    """A request field's flag, from its declaration."""
    name, members = field.name.rstrip("_"), get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    flag, origins = "--" + _SINGULAR.get(name, name).replace("_", "-"), {get_origin(member) for member in members}
    choices = "|".join(next((get_args(member) for member in members if get_origin(member) is Literal), ()))
    described = {"help": field.metadata["description"].replace("`", ""), "default": None}
    if {*members} - {NoneType} == {bool}:
        return click.option(f"{flag}/--no-{flag[2:]}", name, **described)
    if name in _PARSED:
        parse, value = _PARSED[name]
    elif Sequence in origins:
        parse, value = (_numbers, "NUMBER[,…]") if Sequence[float] in members else (_names, f"{choices or 'NAME'}[,…]")
    elif {int, str} <= {*members}:
        parse, value = _count_or_column, ""
    else:
        parse, value = next((kind for kind in (int, float) if kind in members), str), choices
    repeats = parse is not _kind_or_json and parse is not _margins and not origins.isdisjoint({Sequence, Mapping})
    return click.option(
        flag, name, type=parse, multiple=repeats, metavar=field.metadata["flag"] or value or None, **described
    )


def declared_flags(declared: type, *names: str) -> Callable[[F], F]:
    """For the named fields of a dataclass, or else for all that have a description."""
    hints, fields = get_type_hints(declared), [field for field in dataclasses.fields(declared) if field.metadata]
    chosen = [field for field in fields if field.name in names or not names]
    return _flags(*(_flag_of(field, hints[field.name]) for field in chosen))


sheet_flag = declared_flags(FileOptions)
# The losses themselves are too slow to import for --help. Any setting of theirs also goes in --loss as JSON.
LOSS_FLAGS: dict[str, dict[str, Any]] = {
    "link": {"help": "A likelihood loss's link, such as probit, log or identity."},
    "tau": {"type": float, "help": "The quantile loss's level."},
    "delta": {"type": float, "help": "Where Huber's loss turns linear."},
    "positive": {"help": "The logistic loss's label for 1."},
    "trials": {"metavar": "COLUMN", "help": "The binomial loss's totals."},
    "power": {"type": float, "help": "The power of the Tweedie loss's variance."},
    "theta": {"type": float, "help": "The negative binomial loss's shape."},
    "order": {"type": _names, "metavar": "LABEL,…", "help": "The ordinal loss's labels, from low to high."},
    "expression": {"help": "A custom loss, such as 'log(cosh(r))'."},
}
setting_flags = _flags(
    *(click.option(f"--{name}", **described) for name, described in LOSS_FLAGS.items()),
    declared_flags(Penalty),
    declared_flags(StdErrors),
)
model_flags = _flags(
    click.argument("data"),
    click.argument("formula", required=False),
    declared_flags(FitOptions),
    setting_flags,
    sheet_flag,
)
_SETTINGS = {
    "loss": list(LOSS_FLAGS),
    "penalty": [field.name.rstrip("_") for field in dataclasses.fields(Penalty) if field.metadata],
    "std_errors": ["lags"],
}


def fields_of(flags: dict[str, Any]) -> dict[str, Any]:
    """The request's fields, from the flags that were given."""
    fields = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name, repeats in fields.items():
        if isinstance(repeats, tuple) and isinstance(repeats[0], tuple | list):
            fields[name] = dict(repeats) if isinstance(repeats[0], tuple) else list(chain(*repeats))
    if len(fields.get("lambda", ())) == 1:
        (fields["lambda"],) = fields["lambda"]
    if "expression" in fields:
        fields.setdefault("loss", {"kind": "custom"})
    for option, settings in _SETTINGS.items():
        for name in [name for name in settings if name in fields]:
            if option not in fields:
                raise click.UsageError(f"--{name} needs --{option}.".replace("_", "-"))
            fields[option][name] = fields.pop(name)
    return fields
