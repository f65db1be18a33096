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


WINDOWS = "SELECT count(*) FROM TUMBLE(t, ts, '1s') GROUP BY window_end"


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        (f"SUBSCRIBE ({WINDOWS} EMIT ON WINDOW CLOSE)", "EMIT ON WINDOW CLOSE"),
        (f"DECLARE c CURSOR FOR SUBSCRIBE ({WINDOWS} EMIT ON WINDOW CLOSE)", "EMIT ON WINDOW CLOSE"),
        ("SUBSCRIBE (SELECT k FROM t WHERE ts > now() - interval '1h')", "the present time"),
        ("SUBSCRIBE (SELECT /*+ STATE_TTL('t' = '1 h') */ count(*) FROM t GROUP BY k)", "STATE_TTL hint"),
    ],
)
def test_a_subscription_refuses_what_needs_a_watermark_or_a_clock(statement, construct, tidewell):
    tidewell.execute("CREATE TABLE t (k int, ts timestamptz, WATERMARK FOR ts AS ts)")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=f"{construct} in a subscription"):
        tidewell.execute(statement)


def test_a_subscription_says_that_its_windows_never_close(tidewell):
    notices = []
    tidewell.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    tidewell.execute("CREATE TABLE t (ts timestamptz, WATERMARK FOR ts AS ts); INSERT INTO t VALUES (now())")
    assert next(tidewell.cursor().stream(f"SUBSCRIBE ({WINDOWS})"))[1:] == (1, 1)
    assert "windows never close" in notices[0]
