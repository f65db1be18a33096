"""The SQL files beside the tests. A statement ends with a semicolon at the end of a line."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


def statements(path):
    return [text.strip() for text in (HERE / path).read_text().split(";\n") if text.strip()]


def files_in(folder):
    return pytest.mark.parametrize("path", sorted((HERE / folder).glob("*.sql")), ids=lambda path: path.stem)


def run_file(name, *connections):
    for connection in connections:
        connection.execute((HERE / name).read_text())


def assert_none(problems):
    """`problems` has a statement and how it differed, or None, for each case."""
    found = [f"{statement}\n    {problem}" for statement, problem in problems if problem]
    assert not found, "\n".join(found)
