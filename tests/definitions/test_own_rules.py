"""Where PostgreSQL has no answer to compare with."""

import pytest
from psycopg import errors

from tests.end_to_end.test_concurrency import value
from tests.end_to_end.test_subscribe import directly
from tests.support.compare import outcome
from tests.support.waiting import eventually

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL);
CREATE TABLE log (id int PRIMARY KEY, n int NOT NULL) WITH (append_only = true, retention = '0');
CREATE MATERIALIZED VIEW logged AS SELECT count(n) FROM log;
CREATE VIEW sorted AS SELECT n FROM t ORDER BY n;
CREATE VIEW reader AS SELECT n FROM sorted"""
REFUSED = {
    "CREATE TABLE u (n int UNIQUE DEFERRABLE)": "DEFERRABLE",
    "CREATE TABLE u (n int, EXCLUDE (n WITH =))": "exclusion constraint",
    "CREATE TABLE u (n int, m int GENERATED ALWAYS AS (n))": "virtual generated column",
    "CREATE TABLE u (n int CHECK (n > 0) NOT ENFORCED)": "NOT ENFORCED",
    "CREATE UNLOGGED TABLE u ()": "UNLOGGED",
    "CREATE TABLE u (n int REFERENCES log)": "retention",
    "CREATE TABLE u (n int REFERENCES t ON DELETE CASCADE) WITH (append_only = true)": "append-only",
    "CREATE TEMP TABLE u (); CREATE MATERIALIZED VIEW v AS TABLE u": "temporary",
    "CREATE SCHEMA s CREATE TABLE u ()": "CREATE SCHEMA",
    "CREATE TABLE pg_catalog.u ()": "pg_catalog",
    "CREATE INDEX ON logged ((count + 1))": "materialized view",
    "CREATE VIEW v AS SELECT n FROM t FOR UPDATE": "FOR UPDATE",
    "SELECT * FROM reader FOR SHARE": "FOR SHARE of a view",
    "CREATE OR REPLACE VIEW sorted AS SELECT 1 AS n": "ORDER BY",
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY": "ENABLE ROW SECURITY",
    "ALTER TABLE t SET (append_only = true, retention = '1 day')": "retention",
    "ALTER TABLE log DROP CONSTRAINT log_pkey": "retention",
    "ALTER TABLE log ALTER n DROP NOT NULL": "rebuilds materialized view logged",
}


def test_what_is_unsupported_is_named(tidewell):
    tidewell.execute(TABLES)
    for statement, construct in REFUSED.items():
        refusal = outcome(tidewell, statement)
        assert refusal.sqlstate == "0A000" and construct in refusal.message, (statement, refusal)


def test_view_keeps_its_state_when_a_column_is_added(tidewell):
    """The rows that it counted are gone, so it could not have been built again."""
    tidewell.execute(f"{TABLES}; INSERT INTO log VALUES (1, 1), (2, 2)")
    tidewell.execute("ALTER TABLE log ADD note text DEFAULT 'x'; INSERT INTO log VALUES (3, 3)")
    assert value(tidewell, "TABLE logged") == 3


def test_append_only_can_be_switched_under_a_view(tidewell):
    tidewell.execute("""
        CREATE TABLE t (n int) WITH (append_only = true);
        CREATE MATERIALIZED VIEW top AS SELECT max(n) FROM t;
        INSERT INTO t VALUES (1), (2)""")
    tidewell.execute("ALTER TABLE t RESET (append_only); DELETE FROM t WHERE n = 2")
    assert value(tidewell, "TABLE top") == 1
    tidewell.execute("ALTER TABLE t SET (append_only = true); INSERT INTO t VALUES (5)")
    assert value(tidewell, "TABLE top") == 5
    with pytest.raises(errors.WrongObjectType, match="append-only"):
        tidewell.execute("DELETE FROM t")


def test_feed_of_a_table_ends_when_its_columns_change(tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    with tidewell_server.connect() as subscriber:
        feed = directly(subscriber, "SUBSCRIBE t")
        next(feed)
        tidewell.execute("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2)")
        assert next(feed)[1:] == ("1", "2")
        tidewell.execute("ALTER TABLE u ADD m int")
        assert b"was altered" in subscriber.pgconn.get_result().error_message
        subscriber.close()


@pytest.mark.parametrize("ending", ["leave", "stop", "crash"])
def test_temporary_table_is_private_and_ends_with_its_session(ending, tidewell_server, tidewell):
    count = "SELECT count(*) FROM pg_class WHERE relname LIKE 'mine%'"
    tidewell.execute("CREATE TEMP TABLE mine (n serial); INSERT INTO mine DEFAULT VALUES")
    schema = value(tidewell, "SELECT (current_schemas(true))[1]")
    assert value(tidewell, "TABLE mine") == 1
    with tidewell_server.connect() as other:
        assert outcome(other, "TABLE mine").sqlstate == "42P01"
        assert outcome(other, f"TABLE {schema}.mine").sqlstate == "0A000"
        assert value(other, count) == 2
    tidewell.close() if ending == "leave" else tidewell_server.restart(kill=ending == "crash")
    with tidewell_server.connect() as other:
        eventually(lambda: value(other, count) == 0)


def test_sessions_share_a_statement_and_not_its_meaning(tidewell_server, tidewell):
    tidewell.execute(
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 's' AS n; CREATE TABLE t AS SELECT 'public' AS n"
    )
    with tidewell_server.connect(options="-c search_path=s") as other:
        assert [value(each, "TABLE t") for each in (tidewell, other) * 3] == ["public", "s"] * 3


@pytest.mark.parametrize("retention", ["0", "1 ms"])
def test_expired_row_leaves_an_index_on_an_expression(retention, tidewell):
    tidewell.execute(f"""
        CREATE TABLE t (s text) WITH (append_only = true, retention = '{retention}');
        CREATE UNIQUE INDEX ON t (lower(s));
        INSERT INTO t VALUES ('A')""")
    eventually(lambda: value(tidewell, "SELECT count(*) FROM t") == 0)
    assert outcome(tidewell, "INSERT INTO t VALUES ('a')").tag == "INSERT 0 1"


def test_text_of_a_view_follows_its_relations(tidewell):
    tidewell.execute("""
        CREATE SCHEMA s; CREATE TABLE t AS SELECT 1 AS n;
        CREATE VIEW v AS SELECT 'é t', t.n, x.n AS m FROM t, public.t x, (TABLE t) y,
            (WITH t AS (SELECT) SELECT FROM t) z""")
    for change in ('TABLE t RENAME TO "T 2"', 'TABLE "T 2" SET SCHEMA s', "SCHEMA s RENAME TO r"):
        tidewell.execute(f"ALTER {change}")
        assert outcome(tidewell, value(tidewell, "SELECT pg_get_viewdef('v')")).rows == (("é t", "1", "1"),)


def test_view_takes_a_unique_index_only_if_its_query_ensures_it(tidewell):
    tidewell.execute(
        "CREATE TABLE t (k int); CREATE MATERIALIZED VIEW v AS SELECT k, count(*) FROM t GROUP BY k"
    )
    assert outcome(tidewell, "CREATE UNIQUE INDEX ON v (k)").tag == "CREATE INDEX"
    assert outcome(tidewell, "CREATE UNIQUE INDEX ON v (count)").sqlstate == "0A000"
