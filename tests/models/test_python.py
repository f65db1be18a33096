"""Async functions, and the python provider."""

from pathlib import Path

import psycopg
import pytest

SHAPES = f"""CREATE MODEL m INPUT (width int, height int) OUTPUT (area int, batch int)
WITH (provider = 'python', path = '{Path(__file__).parent}', class = 'predictors.Shapes', 'max-retries' = 0"""


def rows(connection, query):
    return sorted(connection.execute(query), key=str)


@pytest.mark.both_profiles
def test_async_functions_agree_with_postgres_wherever_they_stand(tidewell, postgres):
    """Each fails for 0, so a call that evaluation would not reach shows."""
    tidewell.execute(
        """CREATE FUNCTION share(n int) RETURNS int STRICT LANGUAGE python SET max_retries = 0 AS $$
        async def share(n):
            return 60 // n
        $$"""
    )
    postgres.execute(
        "CREATE FUNCTION share(n int) RETURNS int STRICT LANGUAGE plpgsql AS 'BEGIN RETURN 60 / n; END'"
    )
    queries = [
        "SELECT id, CASE WHEN n = 0 THEN -1 WHEN share(n) > 20 THEN share(share(n)) ELSE share(n) END FROM t",
        "SELECT n = 0 OR share(n) > 20, n <> 0 AND share(n) > 20, coalesce(nullif(n, 2), share(n)) FROM t",
        "SELECT id FROM t WHERE n > 0 AND share(n) BETWEEN 20 AND 30",
        "SELECT share(n + 1), count(*), share(count(*)::int), sum(share(id)) FROM t GROUP BY 1",
        "SELECT a.id, b.id FROM t a JOIN t b ON a.id < b.id AND share(a.id) > b.id * 5",
        "SELECT id, (SELECT max(share(b.id)) FROM t b WHERE b.n = a.n) FROM t a",
        "SELECT a.id, b.id FROM t a LEFT JOIN t b ON share(a.id) = b.id",
        "SELECT id, generate_series(1, share(id) / 20) FROM t",
        "SELECT id, share(id) FROM t ORDER BY id DESC LIMIT 2",
        "SELECT id, share(7), one FROM t, (VALUES (share(1)), (2)) AS v (one)",
    ]
    for connection in (tidewell, postgres):
        connection.execute(
            "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 2), (3, NULL)"
        )
    for number, query in enumerate(queries):
        columns = ", ".join("abcd"[: len(postgres.execute(query).description)])
        tidewell.execute(f"CREATE MATERIALIZED VIEW v{number} ({columns}) AS {query}")
    for write in (
        "INSERT INTO t SELECT i, i % 5 FROM generate_series(4, 30) i",
        "UPDATE t SET n = share(id) % 4 WHERE id % 3 = 0",
        "DELETE FROM t WHERE share(id) < 10",
    ):
        for connection in (tidewell, postgres):
            connection.execute(write)
        tidewell.execute("FLUSH")
        for number, query in enumerate(queries):
            want = rows(postgres, query)
            assert rows(tidewell, f"TABLE v{number}") == rows(tidewell, query) == want, (write, query)


def test_async_functions_run_together_retry_and_yield_rows(tidewell):
    tidewell.execute(
        """CREATE FUNCTION meet(n numeric) RETURNS TABLE (said text, most int) LANGUAGE python
        SET concurrency = 3 SET retry_delay = '1 ms' AS $$
        import asyncio
        everyone, tried, running = asyncio.Barrier(3), set(), []
        async def meet(n):
            if str(n) not in tried or n < 0:
                tried.add(str(n))
                raise OSError("not now")
            running.append(n)
            await everyone.wait()
            yield str(n), len(running)
            await everyone.wait()
            running.pop()
        $$;
        CREATE TABLE t (n numeric); INSERT INTO t VALUES (1.0), (1.00), (2), (3), (4), (5);
        CREATE MATERIALIZED VIEW v AS SELECT said, most <= 3 FROM t, meet(n)"""
    )
    tidewell.execute("FLUSH")
    assert rows(tidewell, "TABLE v") == [(each, True) for each in ("1.0", "1.00", "2", "3", "4", "5")]
    with pytest.raises(psycopg.errors.ExternalRoutineException, match="OSError: not now") as raised:
        tidewell.execute("SELECT * FROM meet(-1)")
    assert 'raise OSError("not now")' in raised.value.diag.context
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="concurrency"):
        tidewell.execute(
            "CREATE FUNCTION f() RETURNS int LANGUAGE python SET concurrency = 0 AS 'async def f(): 1'"
        )


def test_each_copy_of_a_row_keeps_its_own_result_of_a_volatile_function(tidewell):
    tidewell.execute(
        """CREATE FUNCTION ticket(n int) RETURNS int LANGUAGE python AS $$
        from itertools import count
        numbers = count()
        def ticket(n):
            return n * 1000 + next(numbers)
        $$;
        CREATE TABLE t AS SELECT id, id % 2 AS n FROM generate_series(1, 60) id;
        CREATE MATERIALIZED VIEW v AS SELECT n, ticket(n) FROM t"""
    )
    before = set(rows(tidewell, "TABLE v"))
    tidewell.execute("DELETE FROM t WHERE id > 50 OR (n = 0 AND id > 4)")
    after = rows(tidewell, "TABLE v")
    assert len(before) == 60 and before > set(after) and [n for n, _ in after] == [0] * 2 + [1] * 25
    tidewell.execute("DELETE FROM t")
    assert rows(tidewell, "TABLE v") == []


def test_a_class_gets_batches_and_only_the_rows_at_fault_fail(tidewell):
    tidewell.execute(
        f"""{SHAPES}, factor = 10, 'batch-size' = 4);
        CREATE TABLE t (w int, h int); INSERT INTO t VALUES (1, 1), (2, 1), (3, NULL), (4, 2), (5, 1);
        CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS
        SELECT w, area, batch FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(w, h))"""
    )
    tidewell.execute("FLUSH")
    assert rows(tidewell, "TABLE v") == [(1, 10, 4), (2, 20, 4), (3, 0, 4), (4, 80, 4), (5, 50, 1)]
    for writes in (
        "DELETE FROM t; INSERT INTO t VALUES (-1, 1), (6, 1), (7, 2000000000)",
        "INSERT INTO t VALUES (-2, 1), (8, 1)",
        "ALTER MODEL m SET (timeout = '100 ms'); INSERT INTO t VALUES (-3, 1)",
    ):
        tidewell.execute(writes)
        tidewell.execute("FLUSH")
    assert rows(tidewell, "SELECT w, area FROM v") == [(6, 60), (8, 80)]
    assert [
        (row, message.splitlines()[0])
        for row, message in rows(tidewell, "SELECT row, message FROM tidewell.errors")
    ] == [
        ("w = -1, h = 1", 'model "m": ValueError: a negative width'),
        ("w = -2, h = 1", 'model "m": it has crashed: its process ended with status 3'),
        ("w = -3, h = 1", 'model "m": the call timed out after 0.1 s'),
        ("w = 7, h = 2000000000", 'model "m": integer out of range'),
    ]


def test_a_class_that_cannot_be_made_is_refused(tidewell):
    with pytest.raises(psycopg.errors.ExternalRoutineException, match="KeyError: 'factor'"):
        tidewell.execute(f"{SHAPES})")
    assert tidewell.execute("SHOW MODELS").fetchall() == []
