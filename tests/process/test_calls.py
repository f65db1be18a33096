"""Signatures, arguments, state, errors and retractions."""

from decimal import Decimal

import psycopg
import pytest

from tests.support.waiting import eventually

COUNT = """
class Counting:
    def eval(self, ctx, t, *rest):
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        yield ctx.state["n"]
"""
APPEND = "WITH (append_only = true)"


@pytest.mark.parametrize(
    "arguments",
    [
        "order => TABLE(a) PARTITION BY (x, y), time => TABLE(b) PARTITION BY (x, y), limit => 5",
        "limit => 2 + 3, time => TABLE b PARTITION BY x, y, order => TABLE a PARTITION BY x, y",
        "TABLE a PARTITION BY x, y, TABLE (SELECT * FROM b) PARTITION BY (x, y), 5",
        "`order` => (SELECT * FROM a) PARTITION BY (x, y), time => b PARTITION BY (b.x, y)",
    ],
)
def test_forms_of_a_call(sql, arguments):
    sql('CREATE TABLE a (x int, y text); CREATE TABLE b (x bigint, y varchar, "from" int)')
    sql("INSERT INTO a VALUES (1, 'p'); INSERT INTO b VALUES (1, 'p', 7)")
    sql.define(
        "show_all(order TABLE, time TABLE, limit int DEFAULT 5) RETURNS TABLE (key text, seen text, n int)",
        """
class ShowAll:
    def eval(self, ctx, first, second, limit):
        ctx.state.setdefault("seen", []).append(first.y if first else second["from"])
        yield {"seen": repr(ctx.state["seen"]), "key": repr(ctx.key), "n": limit}
""",
    )
    for source in (f"show_all({arguments})", f"TABLE({sql.schema}.show_all({arguments})) AS s"):
        cursor = sql.connection.execute(f"SELECT * FROM {source}")
        assert [each.name for each in cursor.description] == ["x", "y", "key", "seen", "n"]
        assert cursor.fetchall() == [(1, "p", "(1, 'p')", "['p']", 5), (1, "p", "(1, 'p')", "['p', 7]", 5)]


VIEW = "CREATE MATERIALIZED VIEW v AS SELECT * FROM"
DEFINE = "CREATE FUNCTION counting({}) RETURNS {} LANGUAGE python AS $$" + COUNT.replace(", *rest", "") + "$$"
REFUSED = [
    (
        f"{VIEW} counting(TABLE plain, TABLE t)",
        "0A000",
        'argument "t" .* table plain, which is not append-only',
    ),
    (f"{VIEW} counting(TABLE (SELECT count(*) FROM t), TABLE t)", "0A000", "but an aggregate updates"),
    (f"{VIEW} counting(TABLE t, TABLE t, on_time => DESCRIPTOR(ts))", "0A000", "needs a watermark"),
    (f"{VIEW} counting(TABLE t, TABLE t, (random() * 9)::int)", "0A000", "random"),
    ("SUBSCRIBE (SELECT * FROM counting(TABLE t, TABLE t))", "0A000", "in a subscription"),
    ("SELECT * FROM counting(TABLE t PARTITION BY k, TABLE t)", "42804", "same number"),
    ("SELECT * FROM counting(TABLE t PARTITION BY k, TABLE t PARTITION BY ts)", "42804", "cannot be matched"),
    ("SELECT * FROM counting(TABLE t PARTITION BY j, TABLE t PARTITION BY j)", "42883", "equality"),
    ("SELECT * FROM counting(TABLE t PARTITION BY z, TABLE t PARTITION BY k)", "42703", '"z"'),
    ("SELECT * FROM counting(TABLE t PARTITION BY k ORDER BY ts, TABLE t)", "0A000", "ORDER BY"),
    ("SELECT * FROM counting(TABLE (SELECT k FROM t ORDER BY k), TABLE t)", "0A000", "ORDER BY"),
    ("SELECT * FROM counting(TABLE t, TABLE t, on_time => DESCRIPTOR(k))", "42804", "not integer"),
    ("SELECT * FROM counting(TABLE t, TABLE plain, on_time => DESCRIPTOR(ts))", "42703", 'argument "u"'),
    ("SELECT * FROM counting(TABLE t, TABLE t, on_time => DESCRIPTOR(ts, z))", "42703", '"z"'),
    ("SELECT * FROM counting(TABLE t, TABLE t, on_time => 'ts')", "42601", "DESCRIPTOR"),
    ("SELECT * FROM counting(TABLE t, TABLE t) WITH ORDINALITY", "0A000", "ORDINALITY"),
    ("SELECT * FROM counting(TABLE t)", "42883", "does not exist"),
    ("SELECT * FROM counting(TABLE t, NULL)", "42883", "TABLE parameters"),
    ("SELECT * FROM counting(TABLE t, TABLE missing)", "42P01", "missing"),
    ("SELECT * FROM unnest(TABLE t)", "42883", "no function unnest that takes a TABLE"),
    ("SELECT counting(NULL, NULL)", "42809", "in FROM"),
    ("SELECT * FROM plain, counting(TABLE t, TABLE t, plain.k)", "0A000", "outer query"),
    (
        "WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT c.n FROM r, counting(TABLE t, TABLE t) c) TABLE r",
        "0A000",
        "recursive term",
    ),
    (DEFINE.format("t TABLE", "int"), "42P13", "RETURNS TABLE"),
    (DEFINE.format("TABLE", "TABLE (n int)"), "42P13", "must have a name"),
    (DEFINE.format("t TABLE, on_time int", "TABLE (n int)"), "42P13", "reserved"),
    (DEFINE.format("t TABLE, m int", "TABLE (n int)"), "42P13", "eval must take ctx and 2 arguments"),
    (DEFINE.format("t TABLE WITH RETRACTIONS", "TABLE (n int)"), "42P13", 'no method "retract"'),
    ("CREATE FUNCTION f(t TABLE) RETURNS TABLE (n int) LANGUAGE python AS 'math.sqrt'", "42P13", "a class"),
    (
        "CREATE FUNCTION f(t TABLE) RETURNS TABLE (n int) LANGUAGE sql AS 'SELECT 1'",
        "0A000",
        "LANGUAGE python",
    ),
]


def test_what_is_refused(sql):
    sql(f"CREATE TABLE t (k int, j json, ts timestamp) {APPEND}; CREATE TABLE plain (k int)")
    sql.define("counting(t TABLE, u TABLE, m int DEFAULT 0) RETURNS TABLE (n int)", COUNT)
    for statement, state, words in REFUSED:
        with pytest.raises(psycopg.Error, match=words) as caught:
            sql(statement)
        assert caught.value.sqlstate == state, statement


def test_its_life_in_the_catalog(sql):
    sql(f"CREATE TABLE t (k int, v int, ts timestamp, WATERMARK FOR ts AS ts) {APPEND}")
    sql.define(
        "counting(t TABLE WITH RETRACTIONS, m int) RETURNS TABLE (n int)", COUNT + "    retract = eval\n"
    )
    ((definition,),) = sql("SELECT pg_get_functiondef('counting'::regproc)")
    sql("DROP FUNCTION counting(TABLE, int)")
    sql(definition)
    query = "SELECT * FROM counting(TABLE t PARTITION BY k, 3, on_time => DESCRIPTOR(ts))"
    sql(f"CREATE MATERIALIZED VIEW v WITH (state_ttl = '1 h') AS {query}")
    assert [line.strip() for (line,) in sql("EXPLAIN MATERIALIZED VIEW v")][2:] == [
        "-> Process counting(TABLE t, 3) AS (k#2, n, rowtime)",
        "Key of t: (k), on time ts, with retractions",
        "Order: by row number",
        "State: each key's state and timers, for '01:00:00'",
        "Watermark: t.ts",
        "-> Scan t (k, v, ts, arrival)",
    ]
    for statement in ("DROP FUNCTION counting", "ALTER TABLE t DROP COLUMN v"):
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            sql(statement)
    with sql.connection.transaction(force_rollback=True):
        sql("INSERT INTO t VALUES (1, 1, '2027-01-01')")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="process table function"):
            sql("TABLE v")
    assert sql("TABLE v") == []


def test_a_job_and_a_second_function_take_its_rows(sql):
    sql(f"CREATE TABLE t (k int) {APPEND}; CREATE TABLE target (n int, total int)")
    sql.define("counting(t TABLE) RETURNS TABLE (n int)", COUNT)
    sql("INSERT INTO t VALUES (1), (2)")
    inner = "SELECT n AS place FROM counting(TABLE t PARTITION BY k)"
    sql(f"CREATE JOB j AS INSERT INTO target SELECT * FROM counting(TABLE({inner}) PARTITION BY place)")
    sql("INSERT INTO t VALUES (1), (3)")
    eventually(lambda: sorted(sql("TABLE target")) == [(1, 1), (1, 2), (1, 3), (2, 1)])
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        sql("DROP FUNCTION counting")


KEEP = """
from datetime import *
from decimal import Decimal
KEPT = {
    "times": [datetime(2027, 1, 1, 0, 0, 0, 1), datetime(2027, 1, 1, tzinfo=UTC), date.min, timedelta(-1, 5)],
    (1, "key"): {"n": [Decimal("1.10"), 1 << 70, -0.0, b"\\0\\xff", None, True], 2: ({3}, [[]])},
}
class Keep:
    def eval(self, ctx, t):
        if ctx.state:
            yield repr(ctx.state["kept"]) == repr(KEPT), ctx.state["row"].amount
        ctx.state.update(kept=KEPT, row=t)
"""


@pytest.mark.both_profiles
def test_state_comes_back_as_it_was_and_equal_keys_share_it(sql):
    sql(f"CREATE TABLE t (k numeric, amount numeric) {APPEND}")
    sql.define("keep(t TABLE) RETURNS TABLE (same bool, before numeric)", KEEP)
    sql(f"{VIEW} keep(TABLE t PARTITION BY k)")
    for k, amount in (("1.0", "2.50"), ("1.00", "7"), ("1", "0")):
        sql(f"INSERT INTO t VALUES ({k}, {amount})")
    assert sql("SELECT k, same, before::text FROM v ORDER BY 3") == [
        (1, True, "2.50"),
        (Decimal(1), True, "7"),
    ]


FAULTY = """
class Faulty:
    def eval(self, ctx, t, ballast):
        seen = ctx.state.setdefault("seen", [])
        ctx.state["ballast"] = "x" * ballast
        seen.append(t.v)
        yield (seen,)
        exec(t.fault or "")
        if t.v == 0:
            yield ([1 << 40],)
"""
FAULTS = {
    "1 / 0": "ZeroDivisionError",
    "raise SystemExit": "SystemExit",
    "ctx.state['bad'] = object()": "cannot store a Python object",
    "ctx.state['bad'] = ctx.state": "contains itself",
    "ctx.state = 5": "must be a dict",
    "ctx.set_timer('t', 5)": "must be a datetime",
    "ctx.set_timer('t', ctx.time)": "no method on_timer",
}


@pytest.mark.both_profiles
@pytest.mark.parametrize("ballast", [0, 10_000])
def test_a_call_that_fails_leaves_nothing_behind(sql, ballast):
    sql(f"CREATE TABLE t (v int, fault text, day date) {APPEND}")
    sql.define("faulty(t TABLE, ballast int) RETURNS TABLE (seen int[])", FAULTY)
    sql(f"{VIEW} faulty(TABLE t, {ballast})")
    rows = [row for v, fault in enumerate(FAULTS, 1) for row in ((v, None, None), (-v, fault, None))]
    rows += [(0, None, None), (-9, None, "10000-01-01"), (8, None, None)]
    sql(f"INSERT INTO t VALUES {', '.join(['(%s, %s, %s)'] * len(rows))}", *sum(rows, ()))
    with pytest.raises(psycopg.Error, match="out of range"):
        sql("TABLE v")
    messages = [message for _, message, _ in sql.errors("v")]
    for message, words in zip(messages, [*FAULTS.values(), "for Python", "out of range"], strict=True):
        assert words in message
    sql("ALTER MATERIALIZED VIEW v SET (on_error = 'skip')")
    assert sql("SELECT seen FROM v ORDER BY 1") == [(list(range(1, end + 1)),) for end in range(1, 9)]
    with pytest.raises(psycopg.errors.ExternalRoutineException) as caught:
        sql("SELECT * FROM faulty(TABLE t, 0)")
    assert "exec(t.fault" in caught.value.diag.context


def test_a_crash_costs_only_that_view(sql):
    sql(f"CREATE TABLE t (v int, fault text) {APPEND}")
    sql.define("faulty(t TABLE, ballast int) RETURNS TABLE (seen int[])", FAULTY)
    sql(f"{VIEW} faulty(TABLE t, 0); CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t")
    sql("INSERT INTO t VALUES (1, 'import os; os._exit(3)')")
    assert sql("TABLE total") == [(1,)]
    with pytest.raises(psycopg.Error, match=r'"v" has failed.*crashed'):
        sql("TABLE v")


LOG = """
class Log:
    def eval(self, ctx, t, sign="+"):
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        yield ctx.state["n"], f"{sign}{12 // t.v}"
    def retract(self, ctx, t):
        yield from self.eval(ctx, t, "-")
"""


@pytest.mark.both_profiles
@pytest.mark.parametrize(("source", "key"), [("t", ""), ("(SELECT v FROM t)", "PRIMARY KEY")])
def test_retractions(sql, source, key):
    sql(f"CREATE TABLE t (id int {key}, v int)")
    sql.define("log(t TABLE WITH RETRACTIONS) RETURNS TABLE (n int, event text)", LOG)
    sql(f"{VIEW} log(TABLE {source})")
    events = "SELECT string_agg(event, ' ' ORDER BY n) FROM v"
    sql("INSERT INTO t VALUES (1, 1), (2, 1)")
    sql("INSERT INTO t VALUES (3, 12); UPDATE t SET v = 2; DELETE FROM t WHERE id = 3")
    assert sql(events) == [("+12 +12 -12 -12 +6 +6",)]
    sql("INSERT INTO t VALUES (4, 0), (5, 0)")
    sql("DELETE FROM t WHERE id = 4")
    with pytest.raises(psycopg.errors.ExternalRoutineException, match="ZeroDivisionError"):
        sql(events)
    sql("UPDATE t SET v = 3 WHERE v = 0")
    assert sql(events) == [("+12 +12 -12 -12 +6 +6 +4",)]
    assert sql.state("v")[0] == 1
