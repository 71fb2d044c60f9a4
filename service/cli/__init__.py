"""The `regressd` command. Its modules import the client only once a command runs, so that --help is quick."""

import sys

import click

from ..startup import hasten, reuse_memory
from . import analyses, stored


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="regressd")
def commands() -> None:
    """Regression as a service. Without --url, commands run in this process and need no server."""


@commands.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, requests need a key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True)
def serve(host: str, port: int, workers: int) -> None:
    """Start the server."""
    from ..serve import serve

    serve(host, port, workers)


for command in (*analyses.COMMANDS, *stored.COMMANDS):
    commands.add_command(command)


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        reuse_memory()  # A lone worker runs in this process, and `hasten` starts a thread.
    hasten()
    commands()
