"""The `tidewell` command. Each subcommand imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tidewell import __version__
from tidewell.address import DEFAULT_HOST, DEFAULT_PORT, announcement, url

Command = TypeVar("Command", bound=Callable[..., None])


def option(flag: str, **settings: Any) -> Callable[[Command], Command]:
    """A flag with its TIDEWELL_* variable."""
    variable = "TIDEWELL_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, **settings)


def port_option(default: int) -> Callable[[Command], Command]:
    return option("--port", type=click.IntRange(0, 65535), default=default, help="0 picks a free port.")


def pairs_option(flag: str, metavar: str, help: str) -> Callable[[Command], Command]:
    """It may be repeated, and gives a dict."""

    def split(_context: object, _option: object, values: tuple[str, ...]) -> dict[str, str]:
        if wrong := [each for each in values if "=" not in each[1:]]:
            raise click.BadParameter(f'"{wrong[0]}" is not {metavar}')
        return dict(each.split("=", 1) for each in values)

    return option(flag, multiple=True, metavar=metavar, callback=split, help=help)


class Size(click.ParamType):  # type: ignore[type-arg]  # Older releases of click take no type argument.
    """Bytes, in PostgreSQL's units: 1kB is 1,024."""

    name = "size"

    def __init__(self, least: str) -> None:
        self._least = least

    def convert(self, value: Any, param: click.Parameter | None, context: click.Context | None) -> int:
        if isinstance(value, int):
            return value
        if (size := self._bytes(value)) is None:
            self.fail(f'"{value}" is not a size such as 512MB or 1.5GB', param, context)
        if size < (self._bytes(self._least) or 0):
            self.fail(f"it must be at least {self._least}", param, context)
        return size

    @staticmethod
    def _bytes(text: str) -> int | None:
        found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
        return None if found is None else int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
dsn_option = option("--dsn", default=url(DEFAULT_HOST, DEFAULT_PORT), help="The server.")
param_option = pairs_option("--param", "NAME=VALUE", "Replaces ${NAME} in the script.")
format_option = pairs_option("--option", "NAME=VALUE", "How to read a file, such as csv.date-order=dmy.")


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
@option("--http-port", type=click.IntRange(0, 65535), show_default="PORT+1", help="0 serves no HTTP.")
@option("--http-origin", multiple=True, metavar="URL", help="A site whose pages may use /subscribe.")
@option("--memory", type=Size("128MB"), default="1GB", help="The most that the server itself may take.")
@option("--max-disk", type=Size("4MB"), help="The most that the data directory may take.")
@option("--tls-cert", type=click.Path(path_type=Path), help="A PEM certificate, and then its chain.")
@option("--tls-key", type=click.Path(path_type=Path), help="The certificate's PEM key.")
@option("--max-connections", type=click.IntRange(1), default=2000, help="The most sessions at one time.")
@option("--startup-timeout", type=click.FloatRange(0.01), default=60, help="Seconds in which to log in.")
@option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="warning")
@option("--log-format", type=click.Choice(["text", "json"]), default="text", help="Text is key=value pairs.")
@option("--paused", is_flag=True, help="Start no source or job, as for a restored copy.")
@click.option("--child", is_flag=True, hidden=True, help="Also stop when standard input ends.")
def serve(data: Path, host: str, port: int, paused: bool, max_disk: int | None, **rules: Any) -> None:
    """Run the server until SIGINT or SIGTERM.

    With TIDEWELL_PASSWORD set, that is the password of the superuser, tidewell, and every login needs one.
    """
    ignore_working_directory()
    if rules.pop("child"):
        from tidewell.child import follow_parent

        follow_parent()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing here uses it, and its threads spin at start.
    # Arrow's file readers take no notice of `set_memory_pool`, and a second allocator keeps a second reserve.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from server import listener
    from server.http.port import HttpSettings
    from server.operations.logs import logging_to_stderr
    from server.operations.memory import set_limit
    from server.security.admission import Admission, StartError

    set_limit(rules.pop("memory"))
    click.get_current_context().with_resource(
        logging_to_stderr(rules.pop("log_level"), rules.pop("log_format"))
    )
    try:
        http = HttpSettings.of(port, rules.pop("http_port"), rules.pop("http_origin"))
        admission = Admission(os.environ.get("TIDEWELL_PASSWORD"), **rules)
        listener.serve(
            data,
            host,
            port,
            lambda *address: click.echo(announcement(*address)),
            admission,
            paused,
            http,
            max_disk,
        )
    except (StartError, OSError) as error:
        raise click.ClickException(str(error)) from None


@main.command()
@option("--data", type=click.Path(path_type=Path), default="tidewell-data", help="No server may be using it.")
def check(data: Path) -> None:
    """Verify a data directory, and compare its indexes and views with what they are made from."""
    ignore_working_directory()
    from tidewell.commands.check import check

    check(data)


@main.command()
@port_option(0)
def demo(port: int) -> None:
    """Watch a view change, on a temporary server."""
    import psycopg

    from tidewell.child import ChildError
    from tidewell.commands.demo import run

    try:
        run(port)
    except (ChildError, psycopg.Error) as error:
        raise click.ClickException(str(error).partition("\n")[0]) from None


@main.command()
@click.argument("view")
@dsn_option
def watch(view: str, dsn: str) -> None:
    """Show a view or table, and follow its changes."""
    from tidewell.commands.watch import watch

    watch(dsn, view)


@main.command()
@dsn_option
def dump(dsn: str) -> None:
    """Write the schema and the tables' rows, as SQL that psql restores."""
    from tidewell.commands.dump import dump

    dump(dsn, sys.stdout.buffer)


@main.command()
@click.argument("file", type=FILE)
@option("--table", help="By default, it is named after the file.")
@option(
    "--format", type=click.Choice(["csv", "json", "parquet", "avro"]), help="By default, the file's ending."
)
@format_option
@dsn_option
def load(file: Path, table: str | None, format: str | None, option: dict[str, str], dsn: str) -> None:
    """Load a CSV, JSON or Parquet file, and make its table if that is missing."""
    ignore_working_directory()
    from tidewell.commands.load import load

    load(dsn, file, table, format, option)


@main.command()
@click.argument("script", type=FILE)
@param_option
@option("--dry-run", is_flag=True, help="Check the script and say what would change, but change nothing.")
@option("--no-start", is_flag=True, help="Leave new jobs and sources stopped.")
@dsn_option
def run(script: Path, param: dict[str, str], dry_run: bool, no_start: bool, dsn: str) -> None:
    """Deploy a script. What has not changed is left alone."""
    ignore_working_directory()
    from tidewell.commands.deploy import run

    run(dsn, script, param, dry_run=dry_run, starts=not no_start)


@main.command()
@click.argument("script", type=FILE)
@option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="A directory.")
@param_option
def template(script: Path, out: Path, param: dict[str, str]) -> None:
    """Write a CSV header for each of a script's sources, to fill in for debug."""
    ignore_working_directory()
    from tidewell.commands.debug import template

    template(script, param, out)


@main.command()
@click.argument("script", type=FILE)
@pairs_option("--mock", "TABLE=FILE", "Read this file in place of the source.")
@param_option
@format_option
@option("--timeout", default="30min", help="The longest that it runs.")
@option("--step", is_flag=True, help="Show what each mocked row causes.")
def debug(
    script: Path,
    mock: dict[str, str],
    param: dict[str, str],
    option: dict[str, str],
    timeout: str,
    step: bool,
) -> None:
    """Run a script on a throwaway server, and show what its sinks would get."""
    ignore_working_directory()
    from tidewell.commands.debug import debug
    from tidewell.commands.report import Report

    debug(script, param, mock, option, timeout, step, Report())


def ignore_working_directory() -> None:
    """`python -m` puts it first on the path, where a user's own server.py would hide our package."""
    here = Path.cwd().resolve()
    if here != Path(__file__).resolve().parents[1]:
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
