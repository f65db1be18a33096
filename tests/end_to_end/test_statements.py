import tomllib
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from tests.support.compare import assert_same
from tests.support.waiting import eventually

SCRIPTS = tomllib.loads(Path(__file__).with_name("statements.toml").read_text())


def rows(connection, query):
    return sorted(connection.execute(query).fetchall())


@pytest.mark.both_profiles
@pytest.mark.parametrize("name", SCRIPTS)
def test_script_runs_as_in_postgres(name, tidewell, postgres):
    for statement in SCRIPTS[name].splitlines():
        assert_same(tidewell, postgres, statement, messages=True)


def test_table_without_a_key_reads_in_insertion_order(tidewell):
    tidewell.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (3), (1)")
    tidewell.execute("INSERT INTO t VALUES (2), (1)")
    assert tidewell.execute("SELECT * FROM t").fetchall() == [(3,), (1,), (2,), (1,)]


@pytest.mark.both_profiles
def test_transaction_reads_its_own_writes_through_views(tidewell_server, tidewell):
    tidewell.execute("""
        CREATE TABLE t (n int);
        INSERT INTO t VALUES (1), (9);
        CREATE MATERIALIZED VIEW top AS SELECT max(n) FROM t;
        CREATE MATERIALIZED VIEW doubled AS SELECT max * 2 FROM top""")
    with tidewell_server.connect() as other:
        tidewell.execute("BEGIN; DELETE FROM t WHERE n = 9; INSERT INTO t VALUES (4)")
        assert rows(tidewell, "SELECT * FROM doubled") == [(8,)]
        assert rows(other, "SELECT * FROM doubled") == [(18,)]
        tidewell.execute("ROLLBACK")
    tidewell.execute("INSERT INTO t VALUES (2)")
    assert rows(tidewell, "SELECT * FROM doubled") == [(18,)]


def test_index_on_a_view_follows_it(tidewell):
    tidewell.execute("""
        CREATE TABLE t (k int, n int);
        INSERT INTO t VALUES (1, 5), (2, 7);
        CREATE MATERIALIZED VIEW v AS SELECT k, sum(n) AS total FROM t GROUP BY k;
        CREATE INDEX by_total ON v (total)""")
    tidewell.execute("INSERT INTO t VALUES (1, 2)")
    assert rows(tidewell, "SELECT k FROM v WHERE total = 7") == [(1,), (2,)]
    assert rows(tidewell, "SELECT k FROM v WHERE total = 5") == []
    assert "by_total" in str(rows(tidewell, "EXPLAIN SELECT k FROM v WHERE total = 7"))


def test_explain_changes_nothing(tidewell):
    tidewell.execute("CREATE TABLE crew (n int); CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM crew")
    for subject in ("MATERIALIZED VIEW v", "INSERT INTO crew SELECT count(*) FROM crew"):
        cursor = tidewell.execute(f"EXPLAIN {subject}")
        assert cursor.description[0].name == "QUERY PLAN"
        assert "crew" in str(cursor.fetchall())
    assert rows(tidewell, "SELECT * FROM v") == [(0,)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE log SET n = 2",
        "DELETE FROM log",
        "TRUNCATE log",
        "INSERT INTO log VALUES (1) ON CONFLICT (n) DO UPDATE SET n = 2",
    ],
)
def test_append_only_table_refuses_changes(statement, tidewell):
    tidewell.execute(
        "CREATE TABLE log (n int PRIMARY KEY) WITH (append_only = true); INSERT INTO log VALUES (1)"
    )
    with pytest.raises(psycopg.DatabaseError, match=r"append.only"):
        tidewell.execute(statement)
    assert rows(tidewell, "SELECT * FROM log") == [(1,)]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("apend_only = true", "append_only"),
        ("append_only = 'perhaps'", "perhaps"),
        ("retention = '1 day'", r"append.only"),
        ("append_only = true, retention = 'soon'", "soon"),
    ],
)
def test_bad_table_options_are_refused(options, complaint, tidewell):
    with pytest.raises(psycopg.DatabaseError, match=complaint):
        tidewell.execute(f"CREATE TABLE t (n int) WITH ({options})")
    with pytest.raises(errors.UndefinedTable):
        tidewell.execute("SELECT * FROM t")


@pytest.mark.both_profiles
@pytest.mark.parametrize("retention", ["0", "200 milliseconds"])
def test_rows_past_retention_leave_the_table_but_not_its_views(retention, tidewell_server, tidewell):
    tidewell.execute(f"""
        CREATE TABLE log (k int, n int) WITH (append_only = true, retention = '{retention}');
        CREATE TABLE names (k int PRIMARY KEY, name text);
        CREATE MATERIALIZED VIEW v AS
        SELECT name, sum(n), max(n) FROM log JOIN names USING (k) GROUP BY name""")
    tidewell.execute("INSERT INTO log VALUES (1, 10), (1, 20)")
    eventually(lambda: rows(tidewell, "SELECT * FROM log") == [])
    tidewell_server.restart()
    with tidewell_server.connect() as connection:
        connection.execute("INSERT INTO names VALUES (1, 'one'); INSERT INTO log VALUES (1, 5)")
        assert rows(connection, "SELECT * FROM v") == [("one", 35, 20)]

        severities = []
        connection.add_notice_handler(lambda notice: severities.append(notice.severity))
        connection.execute("CREATE MATERIALIZED VIEW late AS SELECT count(*) FROM log")
        assert severities == ["WARNING"]


def test_rows_within_retention_stay(tidewell):
    tidewell.execute("CREATE TABLE log (n int) WITH (append_only = true, retention = '7 days')")
    tidewell.execute("INSERT INTO log VALUES (1)")
    tidewell.execute("INSERT INTO log VALUES (2)")
    assert rows(tidewell, "SELECT * FROM log") == [(1,), (2,)]


@pytest.mark.both_profiles
def test_failing_row_stops_only_the_views_that_it_reaches(tidewell_server, tidewell):
    tidewell.execute("""
        CREATE TABLE t (n int);
        CREATE MATERIALIZED VIEW strict AS SELECT 12 / n AS share FROM t;
        CREATE MATERIALIZED VIEW lenient WITH (on_error = 'skip') AS SELECT 12 / n AS share FROM t;
        CREATE MATERIALIZED VIEW downstream AS SELECT sum(share) FROM strict;
        CREATE MATERIALIZED VIEW unrelated AS SELECT count(*) FROM t""")
    tidewell.execute("INSERT INTO t VALUES (0), (3), (4)")
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as connection:
        assert rows(connection, "SELECT * FROM unrelated") == [(3,)]
        assert rows(connection, "SELECT * FROM lenient") == [(3,), (4,)]
        for view in ("strict", "downstream"):
            with pytest.raises(errors.DivisionByZero):
                connection.execute(f"SELECT * FROM {view}")

        connection.execute("ALTER MATERIALIZED VIEW strict SET (on_error = 'skip')")
        assert rows(connection, "SELECT * FROM strict") == [(3,), (4,)]
        assert rows(connection, "SELECT * FROM downstream") == [(7,)]
        connection.execute("UPDATE t SET n = 1 WHERE n = 0")
        assert rows(connection, "SELECT * FROM downstream") == [(19,)]


def test_view_that_cannot_be_maintained_is_refused_with_a_hint(tidewell):
    tidewell.execute("CREATE TABLE t (n int)")
    with pytest.raises(errors.FeatureNotSupported, match="random") as refusal:
        tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT n * random() FROM t")
    assert refusal.value.diag.message_hint
