"""Rows reach the function once each, in their order of arrival."""

import random
import threading

import psycopg
import pytest

from tests.support.waiting import eventually, in_background

# Numbers each key's rows as they come.
TRAIL = """
class Trail:
    def eval(self, ctx, a, b):
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        yield ctx.state["n"], (a or b).v
"""
SIGNATURE = "trail(a TABLE, b TABLE) RETURNS TABLE (n int, v int)"
CALL = "trail(TABLE a PARTITION BY k, TABLE b PARTITION BY k)"
APPENDED = "(v int, k int, ts timestamp) WITH (append_only = true)"
TIMED = "(v int, k int, ts timestamp, WATERMARK FOR ts AS ts)"


def trails(sql, source):
    return dict(sql(f"SELECT k, array_agg(v ORDER BY n) FROM {source} GROUP BY k"))


@pytest.mark.both_profiles
@pytest.mark.parametrize(
    ("columns", "call"),
    [(APPENDED, CALL), (TIMED, CALL.replace(")", ", on_time => DESCRIPTOR(ts))"))],
    ids=["plain", "out of time order"],
)
def test_a_view_a_later_view_and_a_query_see_the_order_of_writing(sql, columns, call):
    sql(f"CREATE TABLE a {columns}; CREATE TABLE b {columns}")
    sql.define(SIGNATURE, TRAIL)
    sql(f"CREATE MATERIALIZED VIEW early AS SELECT * FROM {call}")
    chance, expected = random.Random(7), {}
    for _ in range(6):
        statements = []
        for _ in range(chance.randint(1, 4)):
            rows = [(chance.randrange(50), chance.choice([1, 2, None])) for _ in range(chance.randint(1, 12))]
            for v, k in rows:
                expected.setdefault(k, []).append(v)
            values = (f"({v}, {k or 'NULL'}, '2027-01-01 00:00:{chance.randrange(60)}')" for v, k in rows)
            statements.append(f"INSERT INTO {chance.choice('ab')} VALUES {', '.join(values)}")
        sql("; ".join(statements))
    sql(f"CREATE MATERIALIZED VIEW later AS SELECT * FROM {call}")
    for source in ("early", "later", call):
        assert trails(sql, source) == expected, source


def test_the_order_passes_through_views_unions_and_added_columns(sql):
    sql(f"CREATE TABLE a {APPENDED}; CREATE TABLE b {APPENDED}; CREATE TABLE c {APPENDED}")
    sql("CREATE VIEW both_ AS SELECT k, v FROM a WHERE v > 0 UNION ALL SELECT k, unnest(ARRAY[v, 0]) FROM c")
    sql.define(SIGNATURE, TRAIL)
    sql(f"CREATE MATERIALIZED VIEW v AS SELECT * FROM {CALL.replace('TABLE a', 'TABLE both_')}")
    sql("ALTER TABLE a ADD COLUMN extra bigint DEFAULT 1000")
    sql(
        ";".join(
            f"INSERT INTO {t} VALUES ({v}, 1)" for t, v in zip("cabaca", [9, 8, 7, -1, 5, 4], strict=True)
        )
    )
    assert trails(sql, "v") == {1: [9, 0, 8, 7, 5, 0, 4]}


def test_rows_that_a_keyed_table_already_holds_go_by_time_and_then_by_argument(sql):
    keyed = "(v int PRIMARY KEY, k int, ts timestamp, WATERMARK FOR ts AS ts) WITH (append_only = true)"
    sql(f"CREATE TABLE a {keyed}; CREATE TABLE b {TIMED}")
    sql.define(SIGNATURE, TRAIL)
    timed = CALL.replace(")", ", DESCRIPTOR(ts))")
    sql(f"CREATE MATERIALIZED VIEW v AS SELECT * FROM {timed}")
    sql(
        "INSERT INTO b VALUES (9, 1, '2027-01-02'), (8, 1, '2027-01-02');"
        "INSERT INTO a VALUES (1, 1, '2027-01-03'), (2, 1, '2027-01-01'), (3, 1, '2027-01-02')"
    )
    sql(f"CREATE MATERIALIZED VIEW later AS SELECT * FROM {timed}")
    sql("INSERT INTO a VALUES (0, 1, '2026-01-01')")
    assert trails(sql, "v") == {1: [9, 8, 1, 2, 3, 0]}
    assert trails(sql, "later") == {1: [2, 3, 9, 8, 1, 0]}


@pytest.mark.parametrize("kind", ["", "WITH RETRACTIONS"])
def test_insertions_into_keyed_tables_keep_their_order(sql, kind):
    columns = f"(v int PRIMARY KEY, k int, other int) WITH (append_only = {not kind})"
    sql(f"CREATE TABLE a {columns}; CREATE TABLE b {columns}")
    sql.define(
        SIGNATURE.replace("TABLE,", f"TABLE {kind},").replace("TABLE)", f"TABLE {kind})"),
        TRAIL + "    retract = eval",
    )
    sql(f"CREATE MATERIALIZED VIEW v AS SELECT * FROM {CALL.replace('TABLE a', 'TABLE(SELECT v, k FROM a)')}")
    values = random.Random(3).sample(range(1000), 140)
    with sql.connection.transaction():
        for at, v in enumerate(values[:100]):
            sql(f"INSERT INTO {'a' if at % 9 else 'b'} VALUES (%s, 1)", v)
        sql("INSERT INTO b SELECT unnest(%s::int[]), 1", values[100:137])
    sql("INSERT INTO a VALUES (%s, 1), (%s, 1), (%s, 1)", *values[137:])
    if kind:
        sql("UPDATE a SET other = 1")  # It changes nothing that the function sees.
    assert trails(sql, "v") == {1: values}


def test_it_takes_materialized_views_that_only_grow(sql):
    sql(f"CREATE TABLE t {APPENDED}; CREATE TABLE b {APPENDED}; INSERT INTO t VALUES (1, 1), (2, 1)")
    sql("CREATE MATERIALIZED VIEW base AS SELECT v, k FROM t; CREATE MATERIALIZED VIEW a AS TABLE base")
    sql.define(SIGNATURE, TRAIL)
    sql(f"CREATE MATERIALIZED VIEW first AS SELECT * FROM {CALL}")
    sql(f"CREATE MATERIALIZED VIEW second AS SELECT * FROM {CALL.replace('TABLE a', 'TABLE first')}")
    sql("INSERT INTO t VALUES (3, 1)")
    assert trails(sql, "second") == {1: [1, 2, 3]}
    sql("CREATE OR REPLACE MATERIALIZED VIEW base AS SELECT v, k FROM t WHERE v > 1")
    sql("INSERT INTO t VALUES (4, 1)")
    assert trails(sql, "first") == trails(sql, "second") == {1: [2, 3, 4]}
    for change in (
        "CREATE OR REPLACE MATERIALIZED VIEW base AS SELECT max(v) AS v, k FROM t GROUP BY k",
        "ALTER TABLE t SET (append_only = false)",
    ):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="takes no retractions"):
            sql(change)
    sql("CREATE SINK k FROM second WITH (connector = 'blackhole', 'changelog.mode' = 'append')")


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_commits_that_wait_for_one_tick_keep_their_order(sql, key, tmp_path):
    """One call holds its tick up, while commits whose values fall line up behind it."""
    columns = f"(v int {key}, k int) WITH (append_only = true)"
    sql(f"CREATE TABLE a {columns}; CREATE TABLE b {columns}; CREATE TABLE seen (v int)")
    held, free = tmp_path / "held", tmp_path / "free"
    hold = f"""
        while ctx.key == 0 and not os.path.exists("{free}"):
            open("{held}", "w").close(), time.sleep(0.005)
"""
    sql.define(SIGNATURE, "import os, time" + TRAIL + hold.lstrip("\n"))
    sql(f"CREATE MATERIALIZED VIEW v AS SELECT * FROM {CALL}")

    def commit(statement):
        with sql.connect() as connection:
            connection.execute(statement)

    def is_accepted(table, v):
        with sql.connection.transaction(force_rollback=True):  # A writer sees what is not yet durable.
            sql("INSERT INTO seen VALUES (0)")
            return sql(f"SELECT 1 FROM {table} WHERE v = {v}")

    waiting = [in_background(commit, "INSERT INTO a VALUES (0, 0)")]
    eventually(held.exists)
    for table, v in zip("babba", range(5, 0, -1), strict=True):
        waiting.append(in_background(commit, f"INSERT INTO {table} VALUES ({v}, 1)"))
        eventually(lambda table=table, v=v: is_accepted(table, v))
    free.touch()
    for each in waiting:
        each.result()
    assert trails(sql, "v")[1] == [5, 4, 3, 2, 1]


def test_state_and_timers_survive_a_kill_exactly_once(sql):
    sql("CREATE TABLE t (k int, v int, ts timestamp, WATERMARK FOR ts AS ts)")
    sql.define(
        "tally(t TABLE) RETURNS TABLE (event text, v int, total bigint)",
        """
from datetime import timedelta
class Tally:
    def eval(self, ctx, t):
        ctx.state["total"] = ctx.state.get("total", 0) + t.v
        ctx.set_timer(str(t.v), ctx.time + timedelta(seconds=10))
        yield "row", t.v, ctx.state["total"]
    def on_timer(self, ctx, name):
        yield "timer", int(name), None
""",
    )
    sql(
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM tally(TABLE t PARTITION BY k, on_time => DESCRIPTOR(ts))"
    )
    insert = "INSERT INTO t VALUES (%(v)s %% 3, %(v)s, timestamp '2027-01-01' + %(v)s * interval '1s')"
    acknowledged, enough = [], threading.Event()

    def write():
        with sql.connect() as connection, pytest.raises(psycopg.OperationalError):
            for v in range(1_000_000):
                connection.execute(insert, {"v": v})
                acknowledged.append(v)
                if v == 30:
                    enough.set()

    writer = in_background(write)
    assert enough.wait(60)
    sql.server.kill()
    writer.result()
    sql.start_again()
    ((stored,),) = sql("SELECT count(*) FROM t")
    assert stored - len(acknowledged) in (0, 1)
    assert sql("SELECT v FROM v WHERE event = 'timer' ORDER BY v") == [(v,) for v in range(stored - 10)]
    for v in range(stored, stored + 3):
        sql.connection.execute(insert, {"v": v})
    sql("CALL tidewell.advance_watermark('t', 'infinity')")
    running = sql("SELECT v, sum(v) OVER (PARTITION BY k ORDER BY v) FROM t ORDER BY v")
    assert sql("SELECT v, total FROM v WHERE event = 'row' ORDER BY v") == running
    assert sql("SELECT v FROM v WHERE event = 'timer' ORDER BY v") == [(v,) for v in range(stored + 3)]
