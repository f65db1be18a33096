"""A new view fills beside the writes, shows how far it is, and leaves little to the tick that attaches it."""

import asyncio
from collections import Counter

import pytest
from psycopg import errors

from ivm.changes import Changes
from server.ticks.fills import Fills
from storage.kernel.rows import Rows
from storage.trace import EMPTY
from tests.support.waiting import eventually, in_background

ROWS = "INSERT INTO t SELECT n, n % 7 FROM generate_series({}, {}) n"
SUMS = "SELECT k, sum(id), max(id) FROM t GROUP BY k"
# Past the first rows it takes minutes, and no memory.
SLOW = "SELECT sum(n) FROM t, generate_series(1, CASE WHEN id > 70000 THEN 1000000 ELSE 1 END) n"


def create_table(connection, count):
    connection.execute("CREATE TABLE t (id int PRIMARY KEY, k int)")
    connection.execute(ROWS.format(1, count))


def fills(connection):
    return connection.execute(
        "SELECT state, fill_progress, pid FROM tidewell.views WHERE name = 'v'"
    ).fetchall()


@pytest.mark.parametrize("replacing", [False, True])
def test_a_fill_shows_its_progress_lets_writes_by_and_can_be_cancelled(tidewell_server, tidewell, replacing):
    create_table(tidewell, 200_000)
    tidewell.execute("CREATE MATERIALIZED VIEW other AS SELECT count(*) FROM t")
    if replacing:
        tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS sum FROM t")
    with tidewell_server.connect() as maker:
        making = in_background(maker.execute, f"CREATE OR REPLACE MATERIALIZED VIEW v AS {SLOW}")
        eventually(lambda: any(state == "filling" and 0 < done < 0.5 for state, done, _ in fills(tidewell)))
        tidewell.execute("INSERT INTO t VALUES (0, 0)")
        assert tidewell.execute("TABLE other").fetchall() == [(200_001,)]
        tidewell.execute("SELECT pg_cancel_backend(pid) FROM tidewell.views WHERE state = 'filling'")
        with pytest.raises(errors.QueryCanceled):
            making.result()
    assert [state for state, _, _ in fills(tidewell)] == ["ready"] * replacing
    if replacing:
        assert tidewell.execute("TABLE v").fetchall() == [(200_001,)]


def test_a_savepoint_takes_a_fill_back(tidewell_server, tidewell):
    create_table(tidewell, 10)
    with tidewell_server.connect(autocommit=False) as maker:
        maker.execute(f"SAVEPOINT s; CREATE MATERIALIZED VIEW v AS {SUMS}")
        assert fills(tidewell) == [("filled", 1, maker.info.backend_pid)]
        maker.execute("ROLLBACK TO s")
        assert not fills(tidewell)


def test_catching_up_holds_up_no_writer(tidewell_server, tidewell):
    create_table(tidewell, 0)
    with tidewell_server.connect(autocommit=False) as maker:
        maker.execute(f"CREATE MATERIALIZED VIEW v AS {SLOW}")
        tidewell.execute(ROWS.format(1, 100_000))
        committing = in_background(maker.commit)
        eventually(lambda: fills(tidewell)[0][0] == "catching up")
        tidewell.execute("INSERT INTO t VALUES (0, 0)")
        maker.cancel()
        with pytest.raises(errors.QueryCanceled):
            committing.result()
    assert not fills(tidewell)


def test_views_indexes_and_replacements_catch_up_with_much_and_then_with_little(tidewell_server, tidewell):
    create_table(tidewell, 1000)
    tidewell.execute("CREATE MATERIALIZED VIEW wide AS SELECT * FROM t")
    tidewell.execute("CREATE MATERIALIZED VIEW part AS SELECT * FROM t WHERE k < 3")
    tidewell.execute("CREATE MATERIALIZED VIEW above AS SELECT k, sum(id), max(id) FROM part GROUP BY k")
    with tidewell_server.connect(autocommit=False) as maker:
        maker.execute(f"""
            CREATE INDEX ON wide (k, id);
            CREATE MATERIALIZED VIEW v AS {SUMS};
            CREATE INDEX ON v (k);
            CREATE MATERIALIZED VIEW top AS SELECT max(max) FROM v;
            CREATE OR REPLACE MATERIALIZED VIEW part AS SELECT * FROM t WHERE k > 1;
            INSERT INTO t VALUES (-1, 6)""")
        tidewell.execute(ROWS.format(1001, 40_000))
        tidewell.execute("DELETE FROM t WHERE id % 3 = 0")
        committing, top = in_background(maker.commit), 40_000
        while not committing.done():
            tidewell.execute(ROWS.format(top + 1, top := top + 1))
        committing.result()
    for view, query in [
        ("TABLE v", SUMS),
        ("SELECT * FROM v WHERE k = 6", f"{SUMS} HAVING k = 6"),
        ("TABLE top", "SELECT max(id) FROM t"),
        ("TABLE above", f"{SUMS} HAVING k > 1"),
        ("SELECT * FROM wide WHERE k = 6", "SELECT * FROM t WHERE k = 6"),
    ]:
        assert Counter(tidewell.execute(view)) == Counter(tidewell.execute(query)), view


def test_dependants_take_a_large_difference_in_beside_the_writes(tidewell_server, tidewell):
    create_table(tidewell, 30_000)
    tidewell.execute(f"""
        CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE id < 1000;
        CREATE MATERIALIZED VIEW slow AS {SLOW.replace("t,", "v,").replace("70000", "1000")};
        CREATE MATERIALIZED VIEW joined AS SELECT id, v.k + t.k AS k FROM v JOIN t USING (id);
        CREATE MATERIALIZED VIEW sums AS {SUMS.replace("FROM t", "FROM joined")};
        CREATE SUBSCRIPTION s FROM sums""")
    replacement = "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT *, 1 AS one FROM t"
    with tidewell_server.connect() as maker:
        replacing = in_background(maker.execute, replacement)
        eventually(lambda: fills(tidewell)[0][0] == "catching up")
        tidewell.execute("INSERT INTO t VALUES (0, 0)")
        maker.cancel()
        with pytest.raises(errors.QueryCanceled):
            replacing.result()
        maker.execute("DROP MATERIALIZED VIEW slow")
        replacing, low = in_background(maker.execute, replacement), 0
        while not replacing.done():
            tidewell.execute("UPDATE t SET k = k + 1 WHERE id = %s", [low := low + 1])
        replacing.result()
    want = Counter(tidewell.execute("SELECT 2 * k, sum(id), max(id) FROM t GROUP BY k"))
    heard = Counter()
    with tidewell.transaction():
        tidewell.execute("DECLARE c CURSOR FOR SUBSCRIBE sums WITH (SNAPSHOT = false, PROGRESS)")
        now = tidewell.execute("FETCH 1 c").fetchone()[0]
    for _, diff, *row in tidewell.execute(f"SUBSCRIBE s UP TO {now}"):
        heard[tuple(row)] += diff
    assert Counter(tidewell.execute("TABLE sums")) == heard == want


def test_a_brake_delays_only_bulk_writes_to_its_tables_and_only_while_it_is_on():
    def written(trace, size):
        return Changes(added={trace: EMPTY.add(Rows.of([(b"x" * size, 0, 1)]))})

    async def answered():
        fills, durable = Fills(), asyncio.get_running_loop().create_future()
        with fills.brake() as brake:
            brake.traces, brake.strength = {1}, 10**9
            answers = [fills.paced(written(*each), durable) for each in [(1, 50_000), (1, 50), (2, 50_000)]]
            await asyncio.sleep(0.001)
            durable.set_result(None)
            await asyncio.sleep(0.001)
            braked = [each.done() for each in answers]
        return braked, [each.done() for each in answers]

    assert asyncio.run(answered()) == ([False, True, True], [True, True, True])
