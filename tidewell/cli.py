"""The `tidewell` command. Each subcommand imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from tidewell import __version__
from tidewell.address import DEFAULT_HOST, DEFAULT_PORT, READY_PREFIX, url

Command = TypeVar("Command", bound=Callable[..., None])


def port_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default,
        envvar="TIDEWELL_PORT",
        show_envvar=True,
        help="0 picks a free port.",
    )


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, message="tidewell %(version)s")
def main() -> None:
    """A PostgreSQL-compatible server that keeps SQL views up to date as data changes."""


@main.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    default="tidewell-data",
    envvar="TIDEWELL_DATA",
    show_envvar=True,
    help="The data directory. It is made if it is missing.",
)
@click.option(
    "--host", default=DEFAULT_HOST, envvar="TIDEWELL_HOST", show_envvar=True, help="A loopback address."
)
@port_option(DEFAULT_PORT)
def serve(data: Path, host: str, port: int) -> None:
    """Run the server until SIGINT or SIGTERM."""
    ignore_working_directory()
    from server import listener

    try:
        listener.serve(data, host, port, lambda host, port: click.echo(READY_PREFIX + url(host, port)))
    except (listener.StartError, OSError) as error:
        raise click.ClickException(str(error)) from None


@main.command()
@port_option(0)
def demo(port: int) -> None:
    """Watch a view change, on a temporary server."""
    import psycopg

    from tidewell.child import ChildError
    from tidewell.demo import run

    try:
        run(port)
    except (ChildError, psycopg.Error) as error:
        raise click.ClickException(str(error).partition("\n")[0]) from None


def ignore_working_directory() -> None:
    """`python -m` puts it first on the path, where a user's own server.py would hide our package."""
    here = Path.cwd().resolve()
    if here != Path(__file__).resolve().parents[1]:
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
