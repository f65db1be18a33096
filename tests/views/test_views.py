"""Each case's query is compared with PostgreSQL after every write: as a view made before the data, as a view
made over the data that is there, and as a plain SELECT.

A case is a table in one of the TOML files here. Keys at the top of a file are defaults for its cases.

    schema   statements that make the tables, and any views that the query reads
    query    with distinct column names, and only one right answer
    writes   a list of statements, or of several in a string; they may fail, if both servers agree
    ordered  true if the plain SELECT's rows must also come in PostgreSQL's order
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.compare import assert_same, difference, outcome, recomputed

HERE = Path(__file__).parent
MISTAKES = ("42", "0A")  # SQLSTATE classes that mean the case itself is wrong.


@dataclass(frozen=True)
class Case:
    name: str
    schema: str
    query: str
    writes: list[str]
    ordered: bool = False


def toml_cases(path):
    entries = tomllib.loads(path.read_text())
    defaults = {key: value for key, value in entries.items() if not isinstance(value, dict)}
    for name, case in entries.items():
        if name not in defaults:
            yield Case(f"{path.stem}/{name}", **(defaults | case))


CASES = [case for path in sorted(HERE.glob("*.toml")) for case in toml_cases(path)]


@pytest.mark.both_profiles
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_view_follows_writes(case, tidewell_server, tidewell, postgres):
    tidewell.execute(case.schema)
    postgres.execute(recomputed(case.schema))
    views = []

    def check(connection, moment):
        want = outcome(postgres, case.query)
        assert not (want.sqlstate or "").startswith(MISTAKES), want.message
        problem = difference(outcome(connection, case.query), want, ordered=case.ordered)
        assert problem is None, f"plain SELECT {moment}: {problem}"
        for view in views:
            problem = difference(outcome(connection, f"SELECT * FROM {view}"), want)
            assert problem is None, f"view {view} {moment}: {problem}"

    def add_view(name):
        tidewell.execute(f"CREATE MATERIALIZED VIEW {name} AS {case.query}")
        views.append(name)

    add_view("made_first")
    check(tidewell, "before any write")
    for number, write in enumerate(case.writes, 1):
        written = assert_same(tidewell, postgres, write)
        assert not (written.sqlstate or "").startswith(MISTAKES), written.message
        add_view(f"made_after_write_{number}")
        if len(views) > 3:  # So each later view is also maintained through one write.
            tidewell.execute(f"DROP MATERIALIZED VIEW {views.pop(1)}")
        check(tidewell, f"after {write}")

    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as reopened:
        check(reopened, "after a restart")
