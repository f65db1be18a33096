"""What the passing of time does, under a clock that the test sets."""

import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support.server import FORK, Server
from tests.support.waiting import eventually

MINUTE = 60_000_000
FILTERS = [
    "SELECT id FROM t WHERE ts > now() - interval '1 hour'",
    "SELECT count(*), max(id) FROM t WHERE ts <= now() AND id % 3 > 0",
    "SELECT id FROM t WHERE now() BETWEEN ts AND ts + id * interval '1 min'",
    "SELECT id FROM t WHERE now() - ts < interval '30 min' OR id % 5 = 0",
    "SELECT id FROM t WHERE date_trunc('hour', ts) = date_trunc('hour', now())",
    "SELECT id FROM t WHERE ts::timestamp < date_trunc('minute', now()::timestamp)",
    "SELECT count(*) FILTER (WHERE extract(epoch FROM ts) >= extract(epoch FROM now()) - 600) FROM t",
    "SELECT a.id, b.id AS other FROM t a LEFT JOIN t b ON b.id = a.id + 1 AND a.ts < now() AND b.ts > now()",
]


class Site:
    def __init__(self, server, clock):
        self.server, self._clock, self._connection = server, clock, server.connect()

    @property
    def now(self):
        return datetime.fromtimestamp(self._clock.value // 1_000_000, UTC)

    def rows(self, query, *params):
        cursor = self._connection.execute(query, params or None)
        return Counter(cursor if cursor.description else ())

    def wait(self, minutes, *, stopped=False):
        if stopped:
            self._connection.close()
            self.server.kill()
        self._clock.value += minutes * MINUTE
        if stopped:
            self.server.start()
            self._connection = self.server.connect()


@pytest.fixture
def site(tmp_path, profile):
    clock = FORK.Value("q", time.time_ns() // 1000 // MINUTE * MINUTE, lock=False)
    with Server(tmp_path / "tidewell", profile, clock=clock) as server:
        yield Site(server, clock)


@pytest.mark.both_profiles
def test_rows_enter_and_leave_as_time_passes(site, postgres, profile):
    chance = random.Random(profile)
    for run in (site.rows, postgres.execute):
        run("CREATE TABLE t (id int, ts timestamptz)")
    for number, query in enumerate(FILTERS):
        site.rows(f"CREATE MATERIALIZED VIEW v{number} AS {query}")
    for round in range(8):
        # Half a minute off the clock's marks, since each tick's time is a little past the last one's.
        rows = (
            f"({round * 10 + n}, '{site.now}'::timestamptz + '{chance.randint(-70, 90)}.5 min')"
            for n in range(9)
        )
        insert = f"INSERT INTO t VALUES {', '.join(rows)}, ({round * 10 + 9}, NULL)"
        change = (
            f"UPDATE t SET ts = ts + '20 min' WHERE id % 7 = {round}; DELETE FROM t WHERE id % 11 = {round}"
        )
        for run in (site.rows, postgres.execute):
            run(f"{insert}; {change}")
        site.wait(chance.randint(5, 40), stopped=(stopped := round % 3 == 1))
        for number, query in enumerate(FILTERS):
            expected = Counter(postgres.execute(query.replace("now()", f"'{site.now}'::timestamptz")))
            if not stopped:
                eventually(
                    lambda number=number, expected=expected: site.rows(f"TABLE v{number}") == expected, 20
                )
            assert site.rows(f"TABLE v{number}") == expected, query


@pytest.mark.both_profiles
def test_a_forgotten_group_keeps_its_output_until_it_returns(site):
    site.rows("CREATE TABLE t (k int, v int) WITH (append_only = true); CREATE TABLE u (k int, v int)")
    site.rows("SET 'table.exec.state.ttl' = '1 h'")
    site.rows("CREATE MATERIALIZED VIEW g AS SELECT k, sum(v), count(DISTINCT v) FROM t GROUP BY k")
    site.rows("CREATE MATERIALIZED VIEW least AS SELECT DISTINCT ON (k) k, v FROM t ORDER BY k, v")
    site.rows("CREATE MATERIALIZED VIEW exact AS SELECT k, sum(v) FROM u GROUP BY k")
    site.rows("INSERT INTO t VALUES (1, 1), (2, 1); INSERT INTO u VALUES (1, 1)")
    site.wait(40)
    site.rows("INSERT INTO t VALUES (2, 2)")
    site.wait(40, stopped=True)
    assert site.rows("SELECT sum(state_rows) FROM tidewell.operators WHERE view = 'least'") == {(1,): 1}
    assert site.rows("TABLE g") == {(1, 1, 1): 1, (2, 3, 2): 1}
    site.rows("INSERT INTO t VALUES (1, 5), (2, 5); INSERT INTO u VALUES (1, 5)")
    assert site.rows("TABLE g") == {(1, 5, 1): 1, (2, 8, 3): 1}
    assert site.rows("TABLE least") == {(1, 5): 1, (2, 1): 1}
    assert site.rows("TABLE exact") == {(1, 6): 1}


@pytest.mark.both_profiles
def test_a_join_forgets_each_row_by_its_own_age(site):
    site.rows("CREATE TABLE a (k int) WITH (append_only = true)")
    site.rows("CREATE TABLE b (k int, n int) WITH (append_only = true)")
    query = "a.k, n FROM a LEFT JOIN b ON a.k = b.k"
    site.rows(f"CREATE MATERIALIZED VIEW both_ WITH (state_ttl = '1 h') AS SELECT {query}")
    site.rows(f"CREATE MATERIALIZED VIEW hinted AS SELECT /*+ STATE_TTL('b' = '1h') */ {query}")
    site.rows("INSERT INTO a VALUES (1), (2), (NULL); INSERT INTO b VALUES (1, 1), (3, 1)")
    site.wait(80)
    eventually(
        lambda: site.rows("SELECT sum(state_rows) FROM tidewell.operators WHERE view = 'both_'") == {(0,): 1}
    )
    site.rows("INSERT INTO a VALUES (3); INSERT INTO b VALUES (1, 2), (2, 2)")
    common = {(1, 1): 1, (3, None): 1, (None, None): 1}
    assert site.rows("TABLE both_") == {**common, (2, None): 1}
    assert site.rows("TABLE hinted") == {**common, (1, 2): 1, (2, 2): 1}


def test_a_window_of_processing_time_closes_by_the_clock_but_waits_for_open_writers(site):
    site.rows("CREATE TABLE t (n int, seen AS PROCTIME()) WITH (append_only = true)")
    windows = "FROM TUMBLE(t, seen, '1 hour') GROUP BY window_end EMIT ON WINDOW CLOSE"
    site.rows(f"CREATE MATERIALIZED VIEW v AS SELECT sum(n) {windows}")
    site.rows("INSERT INTO t VALUES (1)")
    with site.server.connect() as slow, slow.transaction():
        slow.execute("INSERT INTO t VALUES (2)")
        site.wait(180)
        site.rows("INSERT INTO t VALUES (4)")
        assert not site.rows("TABLE v")
    eventually(lambda: site.rows("SELECT sum(sum) FROM v") == {(7,): 1})
    assert not site.rows("TABLE tidewell.errors")
