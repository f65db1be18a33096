"""Over the wire: what a client sees of each overload, and of the expressions in expressions.sql."""

from pathlib import Path

import pytest

from tests.expressions.calls import DATA, FAMILIES, ZONE, answers, literal, overloads
from tests.support.compare import difference, outcome

LINES = (Path(__file__).parent / "expressions.sql").read_text().splitlines()
ROWS_SENT = 5


@pytest.fixture
def both(tidewell, postgres):
    for connection in (tidewell, postgres):
        connection.execute(f"SET TIME ZONE '{ZONE}'")
    return tidewell, postgres


def compared(both, statement):
    problem = difference(*(outcome(connection, statement) for connection in both), ordered=True)
    return [f"{statement}\n  {problem}"] if problem else []


def in_binary(connection, statement):
    result = connection.execute(statement, binary=True).pgresult
    return [result.get_value(row, 0) for row in range(result.ntuples)]


def test_every_overload(both):
    problems = []
    for overload in (each for family in FAMILIES for each in overloads(family)):
        rows = overload.rows()[-ROWS_SENT:]
        states = [state for state, _ in answers(both[1], map(overload.sql_on, rows))]
        for state, row in dict(zip(states, rows, strict=True)).items():
            if state:
                problems += compared(both, f"SELECT {overload.sql_on(row)}")
        good = [row for row, state in zip(rows, states, strict=True) if not state]
        good = good or [(None,) * len(overload.types)]
        listed = ", ".join(f"({', '.join(['0', *map(literal, row, overload.types)])})" for row in good)
        call = overload.sql([f"column{at + 2}" for at in range(len(overload.types))])
        problems += compared(both, f"SELECT {call} FROM (VALUES {listed}) v")
    assert not problems, "\n".join(problems)


@pytest.mark.both_profiles
def test_expressions(both):
    problems = []
    for statement in (f"SELECT {line}" for line in LINES if line and not line.startswith("--")):
        problems += compared(both, statement)
        if not problems and outcome(both[1], statement).sqlstate is None:
            assert in_binary(both[0], statement) == in_binary(both[1], statement), statement
    assert not problems, "\n".join(problems)


@pytest.mark.both_profiles
def test_values_survive_copy_and_storage_and_sort_alike(both):
    tidewell, postgres = both
    problems = []
    for type, texts in DATA["types"].items():
        values = ", ".join(f"({at}, {literal(text, type)})" for at, text in enumerate([*texts, None]))
        for connection in both:
            connection.execute(f'CREATE TABLE "of_{type}" (id int, value "{type}")')
        for format in ("text", "csv", "binary"):
            with postgres.cursor().copy(f"COPY (VALUES {values}) TO STDOUT (FORMAT {format})") as source:
                data = b"".join(source)
            for connection in both:
                with connection.cursor().copy(f'COPY "of_{type}" FROM STDIN (FORMAT {format})') as target:
                    target.write(data)
        query = f'SELECT value, rank() OVER (ORDER BY value) FROM "of_{type}" ORDER BY value, id'
        problems += compared(both, query)
        assert in_binary(tidewell, query) == in_binary(postgres, query), type
    assert not problems, "\n".join(problems)


def test_what_only_postgres_has_is_called_unsupported(tidewell):
    for expression in ("current_time", "'1:00+02'::timetz", "setseed(0)", "to_tsvector('a')", "'::1'::inet"):
        assert outcome(tidewell, f"SELECT {expression}").sqlstate == "0A000", expression
