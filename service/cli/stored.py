"""The commands on stored models, datasets and jobs."""

import sys
from functools import partial
from pathlib import Path
from typing import IO, Any

import click

from regressd.solver.export.options import ExportOptions
from regressd.solver.model.request import InversionOptions, RowOptions, ScoringOptions
from regressd.solver.model.summary import aligned, estimate_table, summarise

from . import layouts
from .flags import declared_flags, fields_of, sheet_flag
from .layouts import records
from .session import OUTPUT, Session, with_session

_JOB_COLUMNS = ("id", "status", "attempts", "created_at", "finished_at")


def _download(session: Session, dataset: str, output: Path) -> None:
    with output.open("wb") as file:
        session.client.download(dataset, file, csv=output.suffix.lower() == ".csv")


def _predict_in_job(session: Session, model: str, data: str, output: Path | None, fields: dict[str, Any]) -> None:
    job = session.client.submit_scoring(model, session.table(data), **fields)
    result: Any = session.follow(job.id, session.client.wait)
    session.show_and_warn(result, layouts.job_result)
    if output:
        _download(session, result.dataset, output)


@click.command()
@click.argument("model")
@click.argument("data")
@declared_flags(ScoringOptions)
@sheet_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("-o", "--output", type=OUTPUT, help="Write CSV to this file or, with --job, Parquet unless it is .csv.")
@click.option("--job", is_flag=True, help="Score in the background into a new dataset, and print its id.")
@with_session
def predict(
    session: Session, model: str, data: str, as_csv: bool, output: Path | None, job: bool, **flags: Any
) -> None:
    """Predict the rows of DATA with a stored MODEL: name, name@3 or name@alias."""
    if job:
        if as_csv:
            raise click.UsageError("--job prints a dataset's id. For its rows, add --output.")
        _predict_in_job(session, model, data, output, fields_of(flags))
        return
    if session.as_json and (as_csv or output):
        raise click.UsageError("--json goes with neither --csv nor --output.")
    fields = fields_of(flags)
    reply = session.client.predict(model, session.table(data), **fields)
    if output:
        output.write_text(layouts.predictions_csv(reply.model_dump(exclude_unset=True)), encoding="utf-8")
    else:
        session.show(
            reply, layouts.predictions_csv if as_csv else partial(layouts.predictions, times=fields.get("times", ()))
        )
    session.warn(reply)


@click.command()
@click.argument("model")
@click.argument("data")
@declared_flags(RowOptions)
@sheet_flag
@with_session
def evaluate(session: Session, model: str, data: str, **flags: Any) -> None:
    """Score a stored MODEL on DATA, which holds the response too."""
    reply = session.client.evaluate(model, session.table(data), **fields_of(flags))
    session.show_and_warn(reply, layouts.evaluation)


@click.command(context_settings={"ignore_unknown_options": True})  # So that a reading may be negative.
@click.argument("model")
@click.argument("readings", type=float, nargs=-1, required=True)
@declared_flags(InversionOptions)
@with_session
def invert(session: Session, model: str, readings: tuple[float, ...], **flags: Any) -> None:
    """Find the input at which a stored MODEL meets each of READINGS."""
    reply = session.client.invert(model, readings, **fields_of(flags))
    session.show_and_warn(reply, lambda plain: aligned(estimate_table(plain["estimates"], plain["level"])))


def _lists() -> bool:
    return click.get_current_context().invoked_subcommand is None


@click.group(invoke_without_command=True)
@with_session
def models(session: Session) -> None:
    """List the stored models, or work on one."""
    if _lists():
        layout = records("name", "version", "formula", "aliases", "created_at", empty="No models. Try fit --save-as.")
        session.show(list(session.client.models()), layout)


@models.command("show")
@click.argument("model")
@with_session
def show_model(session: Session, model: str) -> None:
    """Print the fit that made MODEL."""
    session.show(session.client.model(model), summarise)


@models.command()
@click.argument("name")
@with_session
def versions(session: Session, name: str) -> None:
    """List the versions of NAME."""
    session.show(list(session.client.versions(name)), records("version", "formula", "aliases", "created_at"))


@models.command()
@click.argument("name")
@click.argument("alias")
@click.argument("version", type=int)
@with_session
def alias(session: Session, name: str, alias: str, version: int) -> None:
    """Point NAME@ALIAS at VERSION."""
    session.show(
        session.client.set_alias(name, alias, version), lambda reply: f"{name}@{alias} is {layouts.saved(reply)}"
    )


@models.command()
@click.argument("name")
@click.argument("alias")
@with_session
def unalias(session: Session, name: str, alias: str) -> None:
    """Remove ALIAS. Its version stays."""
    session.client.delete_alias(name, alias)


@models.command("delete")
@click.argument("model")
@click.option("--yes", is_flag=True, help="Do not ask, as is done unless a version's number is given.")
@with_session
def delete_model(session: Session, model: str, yes: bool) -> None:
    """Delete one version (name@3), or every version of a name."""
    name, _, version = model.partition("@")
    if not (yes or version.isdecimal()):
        found = layouts.saved(session.client.model(model).model_dump()["model"])
        click.confirm(f"Delete {found}?" if version else f"Delete every version of {name}?", abort=True, err=True)
    session.client.delete_model(model)


@models.command()
@click.argument("model")
@declared_flags(ExportOptions)
@with_session
def export(session: Session, model: str, **flags: Any) -> None:
    """Print MODEL as a JSON document, a SQL expression or an ONNX graph."""
    if (is_binary := flags["format"] == "onnx") and sys.stdout.isatty():
        raise click.UsageError("An ONNX graph is not text. Send it to a file, as in > model.onnx.")
    click.echo(session.client.export_model(model, **fields_of(flags)), nl=not is_binary)


@models.command("import")
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@with_session
def import_model(session: Session, name: str, file: IO[bytes]) -> None:
    """Store an exported FILE as the next version of NAME."""
    session.show(session.client.import_model(name, file.read()), layouts.saved)


@click.group(invoke_without_command=True)
@with_session
def datasets(session: Session) -> None:
    """List the stored datasets, or work on one."""
    if _lists():
        session.show(list(session.client.datasets()), records("id", "rows", "created_at", empty="No datasets."))


@datasets.command()
@click.argument("dataset")
@click.argument("output", type=OUTPUT)
@with_session
def download(session: Session, dataset: str, output: Path) -> None:
    """Write the rows of DATASET to OUTPUT: as CSV if its name ends in .csv, and otherwise as Parquet."""
    session.client.dataset(dataset)  # A wrong id must not empty the file.
    _download(session, dataset, output)


@datasets.command()
@click.argument("data")
@sheet_flag
@with_session
def add(session: Session, data: str, **reading: Any) -> None:
    """Store the file DATA, and print its id."""
    reply = session.client.upload(session.table(data), **reading)
    session.show_and_warn(reply, lambda plain: plain["id"])


@datasets.command()
@click.argument("path")
@with_session
def register(session: Session, path: str) -> None:
    """Make a dataset of the Parquet files in a folder under REGRESSD_DATASET_ROOTS, and print its id."""
    reply = session.client.register(path)
    session.show_and_warn(reply, lambda plain: plain["id"])


@datasets.command("delete")
@click.argument("dataset_id", metavar="ID")
@with_session
def delete_dataset(session: Session, dataset_id: str) -> None:
    """Delete a dataset. Its models are not affected."""
    session.client.delete_dataset(dataset_id)


@click.group(invoke_without_command=True)
@with_session
def jobs(session: Session) -> None:
    """List the jobs, or work on one."""
    if _lists():
        session.show(list(session.client.jobs()), records(*_JOB_COLUMNS, empty="No jobs."))


@jobs.command()
@click.argument("job_id", metavar="ID")
@with_session
def result(session: Session, job_id: str) -> None:
    """Wait for a job, and print its fit or the id of its predictions."""
    session.show(session.client.wait(job_id), layouts.job_result)


@jobs.command()
@click.argument("job_id", metavar="ID")
@with_session
def cancel(session: Session, job_id: str) -> None:
    """Stop a job."""
    session.show(session.client.cancel(job_id), lambda reply: records(*_JOB_COLUMNS)([reply]))


@jobs.command("delete")
@click.argument("job_id", metavar="ID")
@with_session
def delete_job(session: Session, job_id: str) -> None:
    """Forget a job that has ended."""
    session.client.delete_job(job_id)


COMMANDS = (predict, evaluate, invert, models, datasets, jobs)
