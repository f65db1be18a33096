"""Aggregates in Python, against PostgreSQL's own."""

import random

import pytest

from tests.support.compare import difference, outcome

TOTAL = """
class Total:
    def __init__(self): self.sum = 0
    def accumulate(self, n): self.sum += n; 1 / (n - 13)
    def result(self): return self.sum + 0 // (self.sum != 100)
"""
RETRACT = "    def retract(self, n): self.sum -= n\n"
JOINED = """
class Joined:
    def __init__(self): self.parts = []
    def accumulate(self, n, mark): self.parts.append(f"{n}{mark}")
    def result(self): return "".join(self.parts)
"""
QUERIES = [
    """SELECT g, {0}(n) AS s, {0}(DISTINCT n) AS d, {0}(n) FILTER (WHERE id % 2 = 0) AS f, count(*)
    FROM t GROUP BY g""",
    "SELECT {0}(n) AS s FROM t",
    "SELECT g, {0}(n) + 1 AS s FROM t GROUP BY ROLLUP (g) HAVING {0}(g) > 0",
    "SELECT id, {0}(n) OVER (PARTITION BY g ORDER BY id ROWS 2 PRECEDING) AS s FROM t",
    "SELECT id, (SELECT {0}(n) FROM t u WHERE u.g = t.n) AS s FROM t",
    "SELECT g, {0}(n) AS s FROM log GROUP BY g",
]


@pytest.mark.both_profiles
@pytest.mark.parametrize("retract", [RETRACT, ""], ids=["retracts", "recomputes"])
def test_it_agrees_with_sum(db, define, postgres, retract, profile):
    define("total(n int) RETURNS bigint STRICT", TOTAL.replace("100", "-1") + retract)
    chance, count = random.Random(1), 30 if profile == "default" else 8
    db.execute("CREATE TABLE t (id int, g int, n int); CREATE TABLE log (LIKE t) WITH (append_only)")
    postgres.execute("CREATE TABLE t (id int, g int, n int); CREATE TABLE log (LIKE t)")
    for place, query in enumerate(QUERIES):
        db.execute(f"CREATE MATERIALIZED VIEW v{place} AS {query.format('total')}")
    rows = ", ".join(
        f"({id}, {chance.randrange(4)}, {chance.choice(['NULL', 1, 2, 3])})" for id in range(count)
    )
    for write in [
        f"INSERT INTO t VALUES {rows}; INSERT INTO log TABLE t",
        "UPDATE t SET g = n, n = g WHERE id % 3 = 0; INSERT INTO log TABLE t",
        "DELETE FROM t WHERE g = 1 OR id % 5 = 0",
        "DELETE FROM t",
    ]:
        db.execute(write), postgres.execute(write)
        for place, query in enumerate(QUERIES):
            want = outcome(postgres, query.format("sum"))
            assert not difference(outcome(db, f"TABLE v{place}"), want), (write, query)
            assert not difference(outcome(db, query.format("total")), want), (write, query)


def test_rows_come_in_the_order_asked_for_and_with_nulls(db, define):
    define("joined(n int, mark text) RETURNS text", JOINED)
    db.execute("""CREATE TABLE t AS SELECT unnest('{2, NULL, 1}'::int[]) n;
        CREATE MATERIALIZED VIEW v AS SELECT joined(n, ';' ORDER BY n DESC) FROM t;
        INSERT INTO t VALUES (3)""")
    assert db.execute("TABLE v").fetchall() == [("None;3;2;1;",)]
    assert db.execute("SELECT joined(n, '') FROM t").fetchall() == [("2None13",)]
    assert outcome(db, "SELECT 1 FROM t WHERE joined(n, '') = ''").sqlstate == "42803"


def test_one_that_retracts_sees_only_the_change(db, define):
    counting = """class Calls:
        n = 0
        def accumulate(self, x): self.n += 1
        retract = accumulate
        def result(self): return self.n"""
    define("calls(n int) RETURNS int", counting)
    db.execute(
        """CREATE TABLE t AS SELECT generate_series(1, 50) n;
        CREATE MATERIALIZED VIEW v AS SELECT calls(n) FROM t"""
    )
    db.execute("UPDATE t SET n = 0 WHERE n = 1")
    assert db.execute("TABLE v").fetchall() == [(52,)]


def test_a_refused_row_leaves_no_trace_and_its_error_goes_with_it(db, define):
    define("total(n int) RETURNS bigint", TOTAL + RETRACT)
    db.execute("""CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 5);
        CREATE MATERIALIZED VIEW v AS SELECT total(n) FROM t;
        CREATE MATERIALIZED VIEW lenient WITH (on_error = 'skip') AS SELECT total(n) FROM t""")
    db.execute("INSERT INTO t VALUES (2, 13), (3, 13), (4, 20)")
    for id in (2, 3):
        assert outcome(db, "TABLE v").detail == 'Materialized view "v" cannot compute a row from (n = 13).'
        assert db.execute("TABLE lenient").fetchall() == [(25,)]
        db.execute(f"DELETE FROM t WHERE id = {id}")
    assert db.execute("TABLE v").fetchall() == [(25,)]
    db.execute("INSERT INTO t VALUES (5, 75)")  # Now `result` fails.
    assert outcome(db, "TABLE v").message.startswith("ZeroDivisionError")
    db.execute("INSERT INTO t VALUES (6, 1)")
    assert db.execute("TABLE v").fetchall() == [(101,)]


def test_state_that_cannot_be_kept_fails_the_view(db, define):
    define(
        "total(n int) RETURNS bigint", TOTAL.replace("self.sum = 0", "self.sum, self.f = 0, print") + RETRACT
    )
    db.execute("CREATE TABLE t (n int); CREATE MATERIALIZED VIEW v AS SELECT total(n) FROM t")
    db.execute("INSERT INTO t VALUES (1)")
    assert "cannot store a Python builtin_function_or_method as state" in outcome(db, "TABLE v").message
    assert db.execute("SELECT total(n) FROM t").fetchall() == [(1,)]


def test_it_shares_its_name_only_with_aggregates(db, define):
    define("total(n int) RETURNS bigint", TOTAL)
    define("total(n float8) RETURNS float8", TOTAL)
    assert db.execute("SELECT total(1), total(1.5)").fetchall() == [(1, 1.5)]
    assert outcome(db, "DROP AGGREGATE total(float8)").tag == "DROP AGGREGATE"
    assert outcome(db, "CREATE FUNCTION total(text) RETURNS int RETURN 1").sqlstate == "0A000"
    assert (
        outcome(
            db, f"CREATE FUNCTION sum(n int) RETURNS int LANGUAGE python AS $${TOTAL}\nSum = Total$$"
        ).sqlstate
        == "0A000"
    )
