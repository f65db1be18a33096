"""`tidewell dump`: the server writes the statements, and this puts each table's rows between them."""

from __future__ import annotations

from typing import BinaryIO

import click
import psycopg

from tidewell.commands.terminal import failure, printable

_HEADER = b"""\
-- A Tidewell dump. Restore it into an empty server: psql DSN --file FILE
\\set ON_ERROR_STOP on

"""
_BEGIN = """
SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; SET extra_float_digits = 1; SET search_path = '';
SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
BEGIN; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"""
_STEPS = "SELECT statement, source, warning FROM tidewell.dump ORDER BY place"


def dump(dsn: str, output: BinaryIO) -> None:
    try:
        with psycopg.connect(dsn, autocommit=True, client_encoding="UTF8") as connection:
            for setting in _BEGIN.split(";"):
                connection.execute(setting)
            steps = connection.execute(_STEPS).fetchall()
            output.write(_HEADER)
            for statement, source, warning in steps:
                if warning is not None:
                    click.echo(f"Warning: {printable(warning)}.", err=True)
                    continue
                output.write(f"{statement};\n".encode())
                if source is not None:
                    with connection.cursor().copy(source) as rows:
                        output.writelines(rows)
                    output.write(b"\\.\n")
                output.write(b"\n" * (source is not None or "\n" in statement))
            output.flush()
    except psycopg.Error as error:
        raise failure(error) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"cannot write the dump: {error.strerror}") from None
