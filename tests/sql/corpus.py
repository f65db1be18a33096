"""The SQL files beside the tests. A statement ends with a semicolon at the end of a line."""

from pathlib import Path

import psycopg
import pytest

HERE = Path(__file__).parent


def statements(path):
    return [text.strip() for text in (HERE / path).read_text().split(";\n") if text.strip()]


def files_in(folder):
    return pytest.mark.parametrize("path", sorted((HERE / folder).glob("*.sql")), ids=lambda path: path.stem)


def run_file(name, *connections):
    for connection in connections:
        connection.execute((HERE / name).read_text())


def error_of(connection, statement):
    try:
        connection.execute(statement)
    except psycopg.DatabaseError as error:
        return error.sqlstate, error.diag.message_primary, error.diag.statement_position
    return None


def error_difference(tidewell, postgres, statement):
    got, want = error_of(tidewell, statement), error_of(postgres, statement)
    return None if got == want else f"got {got}, want {want}"


def assert_none(problems):
    """`problems` has a statement and how it differed, or None, for each case."""
    found = [f"{statement}\n    {problem}" for statement, problem in problems if problem]
    assert not found, "\n".join(found)
