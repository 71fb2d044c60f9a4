"""The flags that describe a model, and the request fields that they become. The server checks their values."""

import csv
import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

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


include_flag = click.option(
    "--include", type=_names, multiple=True, metavar="PART[,…]", help="diagnostics, residuals, covariance or path."
)
sheet_flag = click.option("--sheet", help="The sheet of an xlsx file.")
vary_flag = click.option("--vary", type=_axis, multiple=True, metavar="TERM[=V1,V2,…]", help="A term to vary.")
interval_flags = _flags(
    click.option("--interval", metavar="KIND", help="confidence or prediction."),
    click.option("--level", type=float, help="The coverage of intervals.  [default: 0.95]"),
)
search_flags = _flags(
    click.option("--start", type=_start, multiple=True, metavar="NAME=VALUE", help="A starting value."),
    click.option("--bound", "bounds", type=_bound, multiple=True, metavar="NAME=LOW:HIGH", help="Either may be empty."),
    click.option("--seed", type=int, help="Fixes every random choice.  [default: 0]"),
)
model_flags = _flags(
    click.argument("data"),
    click.argument("formula", required=False),
    click.option("--loss", type=_kind_or_json, metavar="KIND|JSON", help="absolute, quantile, huber, logistic, …"),
    click.option("--tau", type=float, help="The quantile loss's level."),
    click.option("--delta", type=float, help="Where Huber's loss turns linear."),
    click.option("--positive", help="The logistic loss's label for 1."),
    click.option("--trials", metavar="COLUMN", help="The binomial loss's totals."),
    click.option("--expression", help="A custom loss, such as 'log(cosh(r))'."),
    click.option("--penalty", type=_kind_or_json, metavar="KIND|JSON", help="ridge, lasso or elastic_net."),
    click.option("--lambda", type=_numbers, metavar="L[,L…]", help="Its strength, or a list to cross-validate."),
    click.option("--l1-ratio", type=float, help="The lasso's share of an elastic net."),
    click.option("--folds", type=_count_or_column, metavar="COUNT|COLUMN", help="The folds that choose lambda."),
    click.option("--rule", metavar="min|1se", help="How lambda is chosen."),
    click.option("--method", help="auto, normal, qr, svd, coordinate_descent or minimize."),
    click.option("--parameters", metavar="A,B,…", help="A curve's parameter names."),
    search_flags,
    click.option("--weights", metavar="COLUMN"),
    click.option("--missing", metavar="drop|error"),
    click.option("--std-errors", metavar="KIND", help="classical, hc0 to hc3, or bootstrap."),
    click.option("--cluster", metavar="COLUMN", help="Clusters the standard errors."),
    click.option("--resamples", type=int, help="For the bootstrap."),
    click.option("--validate", type=_count_or_column, metavar="COUNT|COLUMN", help="Adds out-of-fold metrics."),
    click.option("--by", type=_names, multiple=True, metavar="COLUMN[,…]", help="One fit for each value."),
    interval_flags,
    sheet_flag,
)

_SETTINGS = {
    "loss": ("tau", "delta", "positive", "trials", "expression"),
    "penalty": ("lambda", "l1_ratio", "folds", "rule"),
}


def fields_of(flags: dict[str, Any]) -> dict[str, Any]:
    """The request's fields, from the flags that were given."""
    fields = {name: value for name, value in flags.items() if value is not None and value != () and value is not False}
    for name in {"start", "bounds", "vary"} & fields.keys():
        fields[name] = dict(fields[name])
    for name in {"by", "include"} & fields.keys():
        fields[name] = [item for listed in fields[name] for item in listed]
    if "parameters" in fields:
        fields["parameters"] = fields["parameters"].replace(",", " ").split()
    if len(fields.get("lambda", ())) == 1:
        (fields["lambda"],) = fields["lambda"]
    if "expression" in fields:
        fields.setdefault("loss", {"kind": "custom"})
    for option, settings in _SETTINGS.items():
        for name in [name for name in settings if name in fields]:
            if option not in fields:
                raise click.UsageError(f"--{name.replace('_', '-')} needs --{option}.")
            fields[option][name] = fields.pop(name)
    return fields
