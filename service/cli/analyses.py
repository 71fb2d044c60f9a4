"""The commands that fit, describe, draw and minimise."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from regressd.solver.estimators.request import FitOptions
from regressd.solver.model.summary import comparison_text, summarise

from ..schemas.options import CompareOptions, DescribeOptions, FileOptions, MinimizeOptions, PlotOptions
from . import layouts
from .flags import declared_flags, fields_of, model_flags, setting_flags, sheet_flag
from .session import OUTPUT, Session, with_session

# The fields that the models of a comparison can have in common.
_COMPARED = (
    "loss penalty weights frequency sigma subset missing_codes time panel std_errors cluster validate level seed"
)


@click.command()
@model_flags
@click.option("--predict", metavar="FILE", help="New rows to predict.")
@click.option("--save-as", metavar="NAME", help="Store the model as a new version.")
@click.option("--job", is_flag=True, help="Run as a job, with a progress bar. Ctrl-C cancels it.")
@click.option("--report", type=OUTPUT, help="Write an HTML report to this file instead.")
@with_session
def fit(session: Session, data: str, predict: str | None, job: bool, report: Path | None, **flags: Any) -> None:
    """Fit FORMULA to DATA: a file, - for standard input, or a stored dataset's id.

    \b
    regressd fit examples/cars.csv 'price ~ age + brand' --penalty lasso --save-as cars
    """
    if report and (job or session.as_json):
        raise click.UsageError("--report goes with neither --job nor --json.")
    fields = fields_of(flags)
    if not session.as_json and (unseen := {"residuals", "covariance", "path"} & set(fields.get("include", ()))):
        raise click.UsageError(f"--include {min(unseen)} needs --json, as a summary has no place for it.")
    fields["data"] = session.table(data)
    if predict is not None or fields.keys() & {"interval", "times", "untransform"}:
        fields["predict"] = True if predict is None else session.table(predict)
    if report:
        report.write_text(session.client.report(**fields), encoding="utf-8")
        return
    if not session.as_json:
        fields.setdefault("predict", False)
        fields["include"] = sorted({*fields.get("include", ()), *["notable_rows"] * ("by" not in fields)})
    layout = partial(summarise, predictions=fields.get("predict") is not False, times=fields.get("times", ()))
    client = session.client
    session.show(session.follow(client.submit(**fields).id, client.result) if job else client.fit(**fields), layout)


@click.command()
@model_flags
@declared_flags(PlotOptions)
@click.option("-o", "--output", type=OUTPUT, help="A .png or .svg file.  [default: a new file, named for the plot]")
@with_session
def plot(session: Session, data: str, output: Path | None, **flags: Any) -> None:
    """Draw a fit of FORMULA to DATA."""
    if session.as_json or (output and output.suffix.lower() not in (".png", ".svg")):
        raise click.UsageError("A plot is written to a .png or .svg file.")
    is_svg = output is not None and output.suffix.lower() == ".svg"
    picture = session.client.plot(session.table(data), svg=is_svg, **fields_of(flags))
    if output is None:
        names = (Path(f"{flags['plot'] or 'fit'}{f'-{k}' * (k > 1)}.png") for k in range(1, 10**9))
        output = next(name for name in names if not name.exists())
    output.write_bytes(picture)
    click.echo(f"Wrote {output}", err=True)


@click.command()
@model_flags
@declared_flags(PlotOptions, "vary")
@with_session
def surface(session: Session, data: str, formula: str | None, **flags: Any) -> None:
    """Print the cost along one coefficient, or over two."""
    if not flags["vary"]:
        raise click.UsageError("Name one or two terms with --vary.")
    reply = session.client.surface(session.table(data), formula, **fields_of(flags))
    session.show_and_warn(reply, layouts.surface)


@click.command()
@click.argument("data")
@click.argument("columns", nargs=-1)
@declared_flags(DescribeOptions)
@sheet_flag
@with_session
def describe(session: Session, data: str, **flags: Any) -> None:
    """Summarise the COLUMNS of DATA, or all of them."""
    reply = session.client.describe(session.table(data), **fields_of(flags))
    session.show_and_warn(reply, layouts.description)


@click.command(context_settings={"ignore_unknown_options": True})  # An expression may start with a minus.
@click.argument("function", metavar="EXPRESSION")
@declared_flags(MinimizeOptions)
@with_session
def minimize(session: Session, function: str, **flags: Any) -> None:
    """Find where EXPRESSION is least. Every free name is a variable."""
    reply = session.client.minimize(function, **fields_of(flags))
    session.show_and_warn(reply, layouts.minimum)


@click.command()
@click.argument("data")
@click.argument("models", nargs=-1, required=True)
@declared_flags(FitOptions, *_COMPARED.split())
@setting_flags
@sheet_flag
@with_session
def compare(session: Session, data: str, models: tuple[str, ...], **flags: Any) -> None:
    """Compare MODELS on the rows of DATA that all can use: formulas, saved models, or fits as JSON."""
    shared = fields_of(flags)
    whole = {name: shared.pop(name) for name in shared.keys() & (vars(CompareOptions()) | vars(FileOptions()))}
    try:
        each = [
            shared | json.loads(m) if m.startswith("{") else shared | {"formula": m} if "~" in m else m for m in models
        ]
    except json.JSONDecodeError as error:
        raise click.UsageError(f"A model's fields are not valid JSON: {error}.") from None
    session.show(session.client.compare(session.table(data), each, **whole), comparison_text)


COMMANDS = (fit, compare, plot, surface, describe, minimize)
