"""Queries that the planner rewrites give PostgreSQL's answers, as plain SELECTs and as views under writes.

Each TOML file has a `schema`, `writes`, and lists of queries, each list a test. Those in a list whose name
starts with "read" run only as SELECTs, and their rows must come in the same order.
"""

import tomllib
from pathlib import Path

import pytest

from tests.support.compare import assert_same, difference, outcome, recomputed

FILES = {path.stem: tomllib.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.toml"))}
LISTS = [(file, name) for file, keys in FILES.items() for name in keys if name not in ("schema", "writes")]


@pytest.mark.both_profiles
@pytest.mark.parametrize(("file", "name"), LISTS)
def test_queries_equal_postgres(file, name, tidewell, postgres):
    schema, writes, queries = (FILES[file][key] for key in ("schema", "writes", name))
    tidewell.execute(schema)
    postgres.execute(recomputed(schema))
    only_read = name.startswith("read")
    problems = {}
    for number, query in enumerate([] if only_read else queries):
        if refusal := outcome(tidewell, f"CREATE MATERIALIZED VIEW v{number} AS {query}").message:
            problems[query] = refusal
    for write in ["SELECT", *writes]:
        assert assert_same(tidewell, postgres, write).sqlstate is None
        for number, query in enumerate(queries):
            want = outcome(postgres, query)
            assert (want.sqlstate or "").startswith("42") == name.endswith("wrong_types"), (query, want)
            for statement in [query] if only_read else [query, f"SELECT * FROM v{number}"]:
                if problem := difference(outcome(tidewell, statement), want, ordered=only_read):
                    problems.setdefault(query, f"{statement[:20]}... after {write[:60]}: {problem}")
    assert not problems, "\n".join(f"{query}\n    {problem}" for query, problem in problems.items())


def test_deeply_shared_subplans_are_stored_once(tidewell_server, tidewell):
    """Each level reads the one before it twice."""
    levels = (f"c{n} AS (SELECT a, x.b FROM c{n - 1} x JOIN c{n - 1} y USING (a))" for n in range(1, 41))
    tidewell.execute("CREATE TABLE c0 (a int, b int)")
    tidewell.execute(f"CREATE MATERIALIZED VIEW v AS WITH {', '.join(levels)} SELECT * FROM c40")
    tidewell_server.restart()
    with tidewell_server.connect() as reopened:
        reopened.execute("INSERT INTO c0 VALUES (1, 2), (3, 4)")
        assert sorted(reopened.execute("SELECT * FROM v")) == [(1, 2), (3, 4)]
