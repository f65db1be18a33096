"""The tidewell relations, EXPLAIN ANALYZE and the metrics say what has really happened."""

import random
import re
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from server.operations.statistics import Statistics
from tests.support.http import basic, request
from tests.support.waiting import eventually, in_background

SALES = """
CREATE TABLE sales (id int PRIMARY KEY, region int, amount int);
INSERT INTO sales SELECT n, n % 3, n FROM generate_series(1, 10) n;
CREATE MATERIALIZED VIEW totals AS SELECT region, sum(amount) FROM sales WHERE amount > 4 GROUP BY region;
"""


def rows(db, query):
    return db.execute(query).fetchall()


def operators(db):
    listed = rows(
        db, "SELECT operator, rows_in, rows_out, state_rows FROM tidewell.operators WHERE view = 'totals'"
    )
    return {operator.split()[0]: tuple(figures) for operator, *figures in listed}


def figures_in(plan):
    found = (re.search(r"(\w+) .*  \((rows_in.*)\)$", line) for (line,) in plan)
    return {
        each[1]: {name: float(n) for name, n in re.findall(r"(\w+)=([\d.]+)", each[2])}
        for each in found
        if each
    }


def samples(server, headers=None):
    families = text_string_to_metric_families(request(server, "/metrics", headers).text)
    return {
        (each.name, *(value for _, value in sorted(each.labels.items()))): each.value
        for family in families
        for each in family.samples
    }


@pytest.mark.both_profiles
def test_operators_count_the_fill_and_each_commit_once(tidewell):
    tidewell.execute(SALES)
    filled = operators(tidewell)
    assert (filled["Scan"], filled["Filter"], filled["Aggregate"]) == ((10, 10, 0), (10, 6, 0), (6, 3, 3))
    with tidewell.transaction(force_rollback=True):
        tidewell.execute("INSERT INTO sales VALUES (11, 7, 7)")
        assert len(rows(tidewell, "TABLE totals")) == 4
    tidewell.execute("CREATE TABLE unrelated (n int); ALTER MATERIALIZED VIEW totals SET (on_error = 'skip')")
    assert operators(tidewell) == filled
    tidewell.execute("UPDATE sales SET amount = 50 WHERE id = 1")
    after = operators(tidewell)
    assert (after["Filter"], after["Aggregate"]) == ((12, 7, 0), (7, 5, 3))
    [(*view, time, of_operators)] = rows(
        tidewell,
        """SELECT state, rows, rows_in, rows_out,
            state_bytes = (SELECT sum(state_bytes) FROM tidewell.operators),
            time, (SELECT sum(time - '1 us') FROM tidewell.operators WHERE time > '0')
        FROM tidewell.views""",
    )
    assert view == ["ready", 3, 12, 5, True] and time > of_operators > timedelta(0)
    assert rows(tidewell, "SELECT rows, rows_written FROM tidewell.tables WHERE name = 'sales'") == [(10, 12)]
    analyzed = figures_in(rows(tidewell, "EXPLAIN ANALYZE MATERIALIZED VIEW totals"))
    assert {
        name: (each["rows_in"], each["rows_out"], each.get("state_rows", 0))
        for name, each in analyzed.items()
    } == after


def test_a_flood_of_small_ticks_is_counted_in_full(tidewell):
    tidewell.execute(SALES)
    for id in range(100, 250):
        tidewell.execute("INSERT INTO sales VALUES (%s, 1, 50)", (id,))
    counted = operators(tidewell)
    assert (counted["Scan"], counted["Aggregate"]) == ((160, 160, 0), (156, 303, 3))


def test_the_timed_sample_of_a_flood_stands_for_all_of_it(monkeypatch):
    def weights(count, gap):
        tick = SimpleNamespace(time=gap, before=SimpleNamespace(time=0))
        meters = [counts.meter_for_small(tick) for _ in range(count)]
        return [meter.clock() if meter.clock else 0 for meter in meters]

    monkeypatch.setattr("server.operations.statistics.perf_counter_ns", lambda: 1)
    counts = Statistics()
    flood = weights(700, 1000)
    assert sum(flood) == 700 and flood.count(0) > 500
    assert weights(100, 50_000) == [1] * 100


def test_a_tick_that_starts_again_on_the_writer_counts_once(tidewell):
    tidewell.execute("""CREATE TABLE t (n int);
        CREATE MATERIALIZED VIEW v AS SELECT generate_series(1, n) % 10 FROM t""")
    tidewell.execute("INSERT INTO t VALUES (50000)")
    assert rows(tidewell, "SELECT rows, rows_in, rows_out FROM tidewell.views") == [(50000, 1, 50000)]


@pytest.mark.parametrize("profile", ["stressed"])
def test_row_counts_are_exact_under_churn_and_after_a_restart(tidewell_server, tidewell):
    tidewell.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE MATERIALIZED VIEW v AS SELECT n FROM t"
    )
    chance, shown = (
        random.Random(1),
        "SELECT rows FROM tidewell.tables UNION ALL SELECT rows FROM tidewell.views",
    )
    for _ in range(20):
        start = chance.randrange(200)
        tidewell.execute(f"""DELETE FROM t WHERE id % 7 = {chance.randrange(7)};
            INSERT INTO t SELECT i, i % 9 FROM generate_series({start}, {start + 80}) i
            ON CONFLICT DO NOTHING""")
        assert rows(tidewell, shown) == (expected := rows(tidewell, "SELECT count(*) FROM t") * 2)
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as db:
        assert rows(db, shown) == expected


def test_every_kind_of_plan_is_one_tree_of_operators(db):
    db.execute("""CREATE SCHEMA kinds; SET search_path = kinds;
        CREATE TABLE e (a int, b int, ts timestamp, WATERMARK FOR ts AS ts);
        CREATE MATERIALIZED VIEW shared AS WITH c AS MATERIALIZED (SELECT a, count(*) FROM e GROUP BY a)
            SELECT a, c.count + d.count FROM c FULL JOIN c d USING (a);
        CREATE MATERIALIZED VIEW reach AS
            WITH RECURSIVE r AS (SELECT 1 n UNION SELECT b FROM r JOIN e ON a = n) TABLE r;
        CREATE MATERIALIZED VIEW closed AS SELECT window_start, count(*) FROM TUMBLE(e, ts, '1 day')
            GROUP BY window_start EMIT ON WINDOW CLOSE;
        CREATE MATERIALIZED VIEW brief WITH (state_ttl = '1 h') AS SELECT a, max(b) FROM e GROUP BY a""")
    db.execute("INSERT INTO e VALUES (1, 2, '2027-01-01'), (2, 3, '2027-01-03')")
    for oid, name, count, rows_out in rows(
        db, "SELECT oid, name, rows, rows_out FROM tidewell.views WHERE schema = 'kinds'"
    ):
        tree = rows(
            db, f"SELECT id, parent, operator, rows_in FROM tidewell.operators WHERE oid = {oid} ORDER BY id"
        )
        plan = [
            line for (line,) in rows(db, f"EXPLAIN ANALYZE MATERIALIZED VIEW {name}") if "rows_in" in line
        ]
        assert all(operator in line for (_, _, operator, _), line in zip(tree, plan, strict=True))
        assert [parent is None for _, parent, _, _ in tree] == [True] + [False] * (len(tree) - 1)
        assert {read for _, _, operator, read in tree if operator.startswith("Scan")} == {2}
        assert rows_out >= count == len(rows(db, f"TABLE {name}")) > 0


def test_states_dependencies_and_what_a_role_sees(tidewell):
    tidewell.execute("""CREATE TABLE t (n int, private text);
        CREATE MATERIALIZED VIEW inverse AS SELECT 1 / n AS i, length(private) FROM t;
        CREATE MATERIALIZED VIEW above AS SELECT count(*) FROM inverse;
        CREATE SINK out FROM above WITH (connector = 'blackhole'); CREATE SUBSCRIPTION audit FROM t;
        CREATE ROLE ann; GRANT SELECT ON inverse, above TO ann""")
    tidewell.execute("INSERT INTO t VALUES (0, 'hidden')")
    states = "SELECT name, state, errors FROM tidewell.views ORDER BY 1"
    edges = "SELECT input, name, kind FROM tidewell.dependencies ORDER BY 1"
    assert rows(tidewell, states) == [("above", "error", 0), ("inverse", "error", 1)]
    assert rows(tidewell, edges) == [
        ("above", "out", "job"),
        ("inverse", "above", "materialized view"),
        ("out", "out", "table"),
        ("t", "inverse", "materialized view"),
    ]
    assert "hidden" in rows(tidewell, "SELECT row FROM tidewell.errors")[0][0]
    tidewell.execute("SET ROLE ann")
    assert rows(tidewell, edges) == [("inverse", "above", "materialized view")]
    assert rows(tidewell, "SELECT message, row FROM tidewell.errors") == [("division by zero", None)]
    assert rows(tidewell, "SELECT DISTINCT view FROM tidewell.operators ORDER BY 1") == [
        ("above",),
        ("inverse",),
    ]
    assert (
        rows(tidewell, "SELECT name FROM tidewell.tables UNION SELECT name FROM tidewell.subscriptions") == []
    )
    for statement in ("SELECT * FROM t", "DELETE FROM t"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            tidewell.execute(f"EXPLAIN ANALYZE {statement}")
    tidewell.execute("RESET ROLE; DELETE FROM t")
    assert rows(tidewell, states) == [("above", "ready", 0), ("inverse", "ready", 0)]


@pytest.mark.both_profiles
def test_explain_analyze_runs_a_statement(tidewell):
    tidewell.execute(SALES)
    query = (
        "SELECT region, count(*) FROM sales, generate_series(1, 500) WHERE amount > %s GROUP BY 1 ORDER BY 2"
    )
    plan = tidewell.execute(f"EXPLAIN ANALYZE {query}", [4]).fetchall()
    found = figures_in(plan)
    assert [found["Filter"]["rows_out"], found["Aggregate"]["rows_in"], found["Aggregate"]["rows_out"]] == [
        6,
        3000,
        3,
    ]
    assert (
        0
        < sum(each["time"] for each in found.values())
        < float(re.fullmatch(r"Execution Time: (\S+) ms", plan[-1][0])[1])
    )
    assert plan[1][0].startswith("Order: count  (time=")
    plan = rows(tidewell, "EXPLAIN (ANALYZE, TIMING OFF, SUMMARY OFF) DELETE FROM sales WHERE amount > 8")
    assert plan[0] == ("Delete on sales",) and figures_in(plan)["Filter"] == {"rows_in": 10, "rows_out": 2}
    tidewell.execute("EXPLAIN ANALYZE INSERT INTO sales SELECT -id FROM sales; EXPLAIN DELETE FROM sales")
    assert rows(tidewell, "SELECT count(*) FROM sales") == [(16,)]
    for statement, sqlstate in {
        "EXPLAIN ANALYZE SELECT 1 / (id - id) FROM sales": "22012",
        "EXPLAIN (TIMING) SELECT 1": "22023",
        "EXPLAIN ANALYZE SUBSCRIBE sales": "0A000",
        "BEGIN READ ONLY; EXPLAIN ANALYZE DELETE FROM sales": "25006",
    }.items():
        with pytest.raises(psycopg.Error) as raised:
            tidewell.execute(statement)
        assert raised.value.sqlstate == sqlstate


def test_activity_shows_who_waits_for_a_lock(open_server, db):
    db.execute("CREATE TABLE hot (n int); INSERT INTO hot VALUES (1)")
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with open_server.connect() as other, db.transaction():
        db.execute("UPDATE hot SET n = 2")
        blocked = in_background(other.execute, "UPDATE hot SET n = 3")
        eventually(lambda: rows(db, waiting) == [(other.info.backend_pid,)])
        db.execute(f"SELECT pg_cancel_backend(pid) FROM ({waiting}) w")
        assert blocked.exception(60).sqlstate == "57014"


def test_activity_says_since_when_a_session_is_in_its_state(open_server, db):
    since = "SELECT state, state_change - query_start FROM pg_stat_activity WHERE pid = "
    with open_server.connect() as other:
        other.execute("SELECT pg_sleep(0.02)")
        ((state, later),) = rows(db, f"{since} {other.info.backend_pid}")
        assert state == "idle" and timedelta(milliseconds=15) < later < timedelta(minutes=1)
    assert rows(db, f"{since} pg_backend_pid()") == [("active", timedelta(0))]


def test_metrics_follow_the_relations_and_are_all_documented(locked_server, admin):
    odd = 'a"\\\nb'
    admin.execute(f"""{SALES} CREATE USER scraper PASSWORD 'x';
        CREATE TABLE "a""\\\nb" (n int) WITH (connector = 'datagen', 'number-of-rows' = '5');
        CREATE TABLE hole (n int) WITH (connector = 'blackhole'); CREATE SUBSCRIPTION audit FROM sales""")
    admin.execute('CREATE JOB j AS INSERT INTO hole SELECT * FROM "a""\\\nb"')
    admin.execute("FLUSH")
    before = samples(locked_server, scraper := basic("scraper", "x"))
    assert not any("view" in name or "source" in name or "sink" in name for name, *_ in before)
    admin.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO scraper")
    admin.execute("DELETE FROM sales WHERE id = 1")
    with pytest.raises(psycopg.errors.DivisionByZero):
        admin.execute("SELECT 1 / 0")
    after = samples(locked_server, scraper)
    expected = {
        ("tidewell_table_rows", "public", "sales"): 9,
        ("tidewell_view_rows_in_total", "public", "totals"): 11,
        ("tidewell_view_state", "public", "ready", "totals"): 1,
        ("tidewell_source_rows_total", "public", "", odd): 5,
        ("tidewell_sink_delivered_rows_total", "j"): 5,
        ("tidewell_errors_total", "22012"): 1,
    }
    assert {key: after.get(key) for key in expected} == expected
    assert after["tidewell_tick_seconds_count",] >= before["tidewell_tick_seconds_count",] + 2
    page = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    names = {
        re.sub("^tidewell_|_(bucket|count|sum)$", "", name) for name, *_ in after if "process" not in name
    }
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_the_next_statement_of_a_message_finds_a_write_counted(tidewell):
    tidewell.execute("CREATE TABLE counted (n int); CREATE MATERIALIZED VIEW copied AS TABLE counted")
    counts = "SELECT t.rows_written, v.rows_out FROM tidewell.tables t, tidewell.views v"
    for written in (1, 2):
        cursor = tidewell.execute(f"BEGIN; INSERT INTO counted VALUES (1); COMMIT; {counts}")
        while cursor.nextset():
            pass
        assert cursor.fetchall() == [(written, written)]
