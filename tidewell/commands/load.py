"""`tidewell load`: a file into a table, in one transaction."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
import psycopg
from psycopg import sql
from rich.console import Console
from rich.progress import Progress

from ivm.environment import Locale
from ivm.types import describe
from ivm.types.strings import as_name
from server.connectors.base import Field
from server.connectors.formats.csv import CsvEncoder
from server.connectors.formats.names import Names, simplified
from server.connectors.options import Options
from tidewell.commands.client import Connection, Input, connected, described, stored_fields, value_of

_QUALIFIED = r'(?:("(?:[^"]|"")+"|[^\W\d][\w$]*)\.)?("(?:[^"]|"")+"|[^\W\d][\w$]*)'


def load(dsn: str, path: Path, table: str | None, format: str | None, options: Mapping[str, str]) -> None:
    with connected(dsn) as connection:
        given = Input(path, format, options, Locale(value_of(connection, "SHOW TimeZone")))
        name = _quoted(table or simplified(given.plain_name.stem) or "data").as_string(connection)
        with connection.transaction():
            if value_of(connection, "SELECT to_regclass(%s)", name) is None:
                fields, columns = _create(connection, name, given)
            else:
                fields, columns = _wanted(connection, name, given)
            count = _copy(connection, name, columns, fields, given)
        shown = value_of(connection, "SELECT %s::regclass::text", name)
    click.echo(f"Loaded {count:,} {'row' if count == 1 else 'rows'} into {shown}.")


def _quoted(table: str) -> sql.Identifier:
    """What is a name in SQL means the same here. Anything else is taken letter for letter."""
    if (match := re.fullmatch(_QUALIFIED, table)) is None:
        return sql.Identifier(table)
    parts = (
        each[1:-1].replace('""', '"') if each[0] == '"' else each.lower() for each in match.groups() if each
    )
    return sql.Identifier(*parts)


def _create(connection: Connection, table: str, given: Input) -> tuple[list[Field], list[str]]:
    with given.reading(), Console(stderr=True).status("Choosing types"):
        inferred = given.format.infer(given.file, given.options, given.locale)
    if not (fields := [each.field for each in inferred]):
        raise given.problem("there are no columns to make a table from")
    columns = [as_name(simplified(field.name) or field.name) for field in fields]
    for place, column in enumerate(columns):
        if (first := columns.index(column)) != place:
            raise given.problem(f'"{fields[first].name}" and "{fields[place].name}" would be one column')
    types = [describe(field.type) for field in fields]
    parts = (
        f"{sql.Identifier(column).as_string()} {type}" for column, type in zip(columns, types, strict=True)
    )
    connection.execute(f"CREATE TABLE {table} ({', '.join(parts)})")
    click.echo(f"Creating table {table} with the columns:")
    for column, type, (_, misfit) in zip(columns, types, inferred, strict=True):
        click.echo(f"  {column:{max(map(len, columns))}}  {type}" + (f" ({misfit})" if misfit else ""))
    return fields, columns


def _wanted(connection: Connection, table: str, given: Input) -> tuple[list[Field], list[str]]:
    """The columns that the file has, under its names and under the table's. The others get their defaults."""
    fields = stored_fields(connection, table)
    columns = [field.name for field in fields]
    with given.reading():
        if (named := given.format.names(given.file, given.options, columns)) is None:
            return fields, columns
    names = Names(columns, headings=True)
    places = {names.place(name): name for name in reversed(named)}
    unknown = [name for name in named if names.place(name) < 0]
    missing = [column for place, column in enumerate(columns) if place not in places]
    if unknown and missing:
        raise given.problem(f'it has "{unknown[0]}", which {table} lacks, but no "{missing[0]}": rename one')
    if unknown:
        click.echo(f"Leaving out what {table} has no column for: {', '.join(unknown)}", err=True)
    if not (found := sorted(places.keys() - {-1})):
        return fields, columns
    return [Field(places[at], fields[at].type) for at in found], [columns[at] for at in found]


def _copy(
    connection: Connection, table: str, columns: Sequence[str], fields: list[Field], given: Input
) -> int:
    encoder = CsvEncoder(fields, Options({}), given.locale)
    listed = sql.SQL(", ").join(map(sql.Identifier, columns)).as_string()
    console, count = Console(stderr=True), 0
    try:
        with (
            Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
            connection.cursor().copy(f"COPY {table} ({listed}) FROM STDIN (FORMAT csv)") as copy,
        ):
            task = progress.add_task("Loading", total=given.path.stat().st_size)
            for chunk in given.chunks(fields):
                copy.write(b"\n".join([*encoder.encode(chunk.batch), b""]))
                count += len(chunk.batch)
                progress.update(task, completed=given.file.progress(), description=f"{count:,} rows")
    except psycopg.Error as error:
        line = re.search(r", line (\d+)", error.diag.context or "")
        raise given.problem(described(error), _place(int(line[1]), fields, given) if line else "") from None
    return count


def _place(line: int, fields: list[Field], given: Input) -> str:
    """In the file, of a line of COPY's input."""
    encoder = CsvEncoder(fields, Options({}), given.locale)
    passed = 0
    for chunk in given.chunks(fields):
        for row, number in zip(encoder.encode(chunk.batch), chunk.numbers.tolist(), strict=True):
            passed += 1 + (row.count(b"\n") if passed else 0)  # COPY counts no breaks within its first row.
            if passed >= line:
                return f", {given.format.record} {number}"
    return ""
