import pytest
from psycopg import errors

WALK = """WITH RECURSIVE walk(node) AS (SELECT 1 UNION ALL SELECT dst FROM walk JOIN link ON src = node)
    SELECT node, count(*) FROM walk GROUP BY node"""


def test_the_write_succeeds_and_the_view_recovers_after_a_restart(tidewell_server, tidewell):
    tidewell.execute(f"CREATE TABLE link (src int, dst int); CREATE MATERIALIZED VIEW v AS {WALK}")
    tidewell.execute("INSERT INTO link VALUES (1, 2), (2, 3)")
    tidewell.execute("INSERT INTO link VALUES (3, 1), (3, 2), (3, 3)")
    for query in ("SELECT * FROM v", WALK):
        with pytest.raises(errors.ProgramLimitExceeded, match="recursive query"):
            tidewell.execute(query)
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as reopened:
        reopened.execute("UPDATE link SET dst = 4 WHERE src = 3")
        assert sorted(reopened.execute("SELECT * FROM v")) == [(1, 1), (2, 1), (3, 1), (4, 3)]


def test_a_long_counter(tidewell):
    counter = (
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 10000) SELECT sum(n) FROM r"
    )
    tidewell.execute(f"CREATE MATERIALIZED VIEW v AS {counter}")
    assert tidewell.execute(f"({counter}) UNION ALL TABLE v").fetchall() == [(50_005_000,)] * 2
