"""The `tidewell` command. Each subcommand imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tidewell import __version__
from tidewell.address import DEFAULT_HOST, DEFAULT_PORT, READY_PREFIX, url

Command = TypeVar("Command", bound=Callable[..., None])


def option(flag: str, **settings: Any) -> Callable[[Command], Command]:
    """A flag with its TIDEWELL_* variable."""
    variable = "TIDEWELL_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, **settings)


def port_option(default: int) -> Callable[[Command], Command]:
    return option("--port", type=click.IntRange(0, 65535), default=default, help="0 picks a free port.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, message="tidewell %(version)s")
def main() -> None:
    """A PostgreSQL-compatible server that keeps SQL views up to date as data changes."""


@main.command()
@option(
    "--data",
    type=click.Path(path_type=Path),
    default="tidewell-data",
    help="The data directory. It is made if it is missing.",
)
@option("--host", default=DEFAULT_HOST, help="Any but a loopback address needs TIDEWELL_PASSWORD.")
@port_option(DEFAULT_PORT)
@option("--tls-cert", type=click.Path(path_type=Path), help="A PEM certificate, and then its chain.")
@option("--tls-key", type=click.Path(path_type=Path), help="The certificate's PEM key.")
@option("--max-connections", type=click.IntRange(1), default=2000, help="The most sessions at one time.")
@option("--startup-timeout", type=click.FloatRange(0.01), default=60, help="Seconds in which to log in.")
@option("--paused", is_flag=True, help="Start no source or job, as for a restored copy.")
def serve(data: Path, host: str, port: int, paused: bool, **rules: Any) -> None:
    """Run the server until SIGINT or SIGTERM.

    With TIDEWELL_PASSWORD set, that is the password of the superuser, tidewell, and every login needs one.
    """
    ignore_working_directory()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing here uses it, and its threads spin at start.
    from server import listener
    from server.security.admission import Admission, StartError

    try:
        admission = Admission(os.environ.get("TIDEWELL_PASSWORD"), **rules)
        listener.serve(
            data, host, port, lambda *address: click.echo(READY_PREFIX + url(*address)), admission, paused
        )
    except (StartError, OSError) as error:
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
