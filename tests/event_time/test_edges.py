import tomllib
from pathlib import Path

import psycopg
import pytest

SCRIPTS = tomllib.loads((Path(__file__).parent / "edges.toml").read_text())
SECONDS = """
CREATE FUNCTION at(seconds float8) RETURNS timestamp LANGUAGE sql
    RETURN timestamp '2000-01-01' + seconds * interval '1s';
CREATE FUNCTION s(t timestamp) RETURNS float8 LANGUAGE sql RETURN extract(epoch FROM t - '2000-01-01')"""


def outcome(connection, statement):
    try:
        result = connection.execute(statement).pgresult
    except psycopg.Error as error:
        return [f"! {error.sqlstate}"]
    cells = (
        [result.get_value(row, at) or b"" for at in range(result.nfields)] for row in range(result.ntuples)
    )
    return [b"|".join(row).decode() for row in cells]


@pytest.mark.both_profiles
@pytest.mark.parametrize("title", SCRIPTS)
def test_script(title, tidewell):
    tidewell.execute(SECONDS)
    for statement, *expected in SCRIPTS[title]:
        assert outcome(tidewell, statement) == expected, statement


@pytest.mark.parametrize(
    ("view", "grows"),
    [
        ("AS SELECT k, count(*) FROM t GROUP BY k", True),
        ("AS SELECT count(*), max(k) FROM t", False),
        ("AS SELECT a.k FROM t a JOIN t b USING (k)", True),
        ("AS SELECT a.k FROM t a JOIN t b ON b.ts >= a.ts", True),
        ("AS SELECT a.k FROM t a JOIN t b ON b.ts BETWEEN a.ts AND a.ts + interval '1h'", False),
        ("AS SELECT count(*) FROM HOP(t, ts, '1s', '5s') GROUP BY k, window_end", False),
        ("AS SELECT count(*) FROM SESSION(t, ts, '1s') GROUP BY window_end", False),
        ("AS SELECT count(*) FROM t WHERE ts > now() - interval '1h' GROUP BY k", False),
        ("WITH (state_ttl = '36 h') AS SELECT a.k FROM t a JOIN t b USING (k)", False),
    ],
)
def test_explain_marks_state_that_nothing_frees(view, grows, tidewell):
    tidewell.execute("CREATE TABLE t (k int, ts timestamptz, WATERMARK FOR ts AS ts)")
    plan = "\n".join(outcome(tidewell, f"EXPLAIN CREATE MATERIALIZED VIEW v {view}"))
    assert "Scan t" in plan
    assert ("Growth: unbounded" in plan) == grows, plan
