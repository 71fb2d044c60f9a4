"""What every command shares: its client, its files, and how results and errors come out."""

import functools
import io
import json
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from regressd.solver.base.errors import RegressdError
from regressd.solver.model.summary import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from ..client import Client
    from ..client.tables import Data

T = TypeVar("T")
LONG_UPLOAD_BYTES = 20 * 2**20


class _Output(click.Path):
    """A file to write. It is checked before the work, which may be long or may store a model."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (folder := Path(value).parent).is_dir():
            self.fail(f"There is no folder {str(folder)!r}.", param, ctx)
        return super().convert(value, param, ctx)


OUTPUT = _Output(dir_okay=False, writable=True, path_type=Path)


class Session:
    def __init__(self, stack: ExitStack, url: str | None, key: str | None, as_json: bool) -> None:
        self.stack, self.url, self.key, self.as_json = stack, url, key, as_json

    @functools.cached_property
    def client(self) -> "Client":
        from ..client import Client

        return self.stack.enter_context(Client(self.url, self.key))

    @functools.cached_property
    def progress(self) -> "Progress":
        """Bars on standard error, shown only on a terminal, and gone once the command has its answer."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        return self.stack.enter_context(
            Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        )

    def table(self, argument: str) -> "Data":
        """A file, - for standard input, or a stored dataset's id."""
        from ..client import Stored

        if argument.startswith("ds_") and not os.path.exists(argument):
            return Stored(argument)
        file = self.stack.enter_context(click.open_file(argument, "rb"))
        if argument == "-" or not os.path.isfile(argument):
            return io.BytesIO(file.read())  # A pipe has no length to announce.
        outputs = (value for value in click.get_current_context().params.values() if isinstance(value, Path))
        if any(output.exists() and output.samefile(argument) for output in outputs):
            raise click.UsageError(f"The output would replace the input, {printable(argument)}. Name another file.")
        if (size := os.path.getsize(argument)) < LONG_UPLOAD_BYTES:
            return file
        return self.progress.wrap_file(file, size, description=f"Sending {printable(argument)}")  # type: ignore[arg-type]

    def follow(self, job_id: str, wait: Callable[[str, Callable[[Any], None]], T]) -> T:
        """Shows a job's progress while the client's `wait` lasts. Ctrl-C cancels the job."""
        bar = self.progress.add_task("queued", total=1)
        try:
            return wait(job_id, lambda now: self.progress.update(bar, description=now.stage, completed=now.fraction))
        except KeyboardInterrupt:
            with suppress(Exception):  # It may have ended meanwhile.
                self.client.cancel(job_id)
            raise

    def show(self, reply: Any, for_people: Callable[[Any], str]) -> None:
        """`reply` is one of the client's results, or a list of them. `for_people` gets it as plain JSON."""
        plain = [_plain(item) for item in reply] if isinstance(reply, list) else _plain(reply)
        if "progress" in vars(self):
            self.progress.stop()
        click.echo(json.dumps(plain) if self.as_json else for_people(plain).rstrip("\n"))

    def show_and_warn(self, reply: Any, for_people: Callable[[Any], str]) -> None:
        """For a layout that has no place for the reply's warnings."""
        self.show(reply, for_people)
        self.warn(reply)

    def warn(self, reply: Any) -> None:
        for warning in () if self.as_json else reply.warnings or ():
            click.echo(f"Warning: {printable(warning.detail)}", err=True)


def _plain(reply: Any) -> Any:
    return reply.model_dump(by_alias=True, exclude_unset=True)


def with_session(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the connection's options, passes a `Session` first, and turns failures into a message and exit code 1."""

    @functools.wraps(command)
    def run(*, url: str | None, key: str | None, as_json: bool, **arguments: Any) -> None:
        import httpx

        from ..client import ServerError

        # A group's options hold for its subcommands too.
        outer = click.get_current_context().parent.params  # type: ignore[union-attr]
        url, key = (_innermost(name, value, outer) for name, value in (("url", url), ("key", key)))
        try:
            with ExitStack() as stack:
                command(Session(stack, url, key, as_json or outer.get("as_json", False)), **arguments)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error.strerror}: {error.filename}" if error.filename else str(error)
            ) from None
        except (ServerError, RegressdError, ValueError) as error:
            raise click.ClickException(printable(error)) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise click.ClickException(f"No answer from {url}: {error}") from None

    for option in (
        click.option("--url", envvar="REGRESSD_URL", show_envvar=True, help="A server to use."),
        click.option("--key", envvar="REGRESSD_API_KEY", show_envvar=True, help="Its key."),
        click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON."),
    ):
        run = option(run)
    return run


def _innermost(name: str, value: str | None, outer: dict[str, Any]) -> str | None:
    typed = click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
    return value if typed else outer.get(name) or value
