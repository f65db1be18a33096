"""A disk that fills: by --max-disk, and by a limit on file size that the system enforces."""

import resource
import time

import pytest
from psycopg.errors import DiskFull, SnapshotTooOld

from storage.space import JOURNAL_BYTES
from tests.support.server import FORK, Server
from tests.support.waiting import eventually, in_background

LIMIT = 8 << 20
FILL = "INSERT INTO {} SELECT g, repeat(md5(g::text), 30) FROM generate_series(%s::int, %s::int + 199) g"
SOURCE = """
CREATE SOURCE ticks (n bigint, pad text) WITH (connector = 'datagen', 'number-of-rows' = '3000',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '3000',
    'fields.pad.length' = '1000', 'rows-per-second' = '1000000')"""


def limit_files(size=LIMIT, pid=0):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture(params=[{"max_disk": LIMIT}, {"prepare": limit_files}], ids=["max-disk", "file size limit"])
def server(request, tmp_path):
    with Server(tmp_path / "data", **request.param) as server:
        yield server


def fill(connection, table):
    """Returns how many rows went in."""
    first = count(connection, table)
    for start in range(first, first + 20_000, 200):
        try:
            connection.execute(FILL.format(table), [start, start])
        except DiskFull:
            return start
    raise AssertionError("the disk never filled")


def count(connection, relation):
    return connection.execute(f"SELECT count(*) FROM {relation}").fetchone()[0]


def size(server):
    return sum(path.stat().st_size for path in server.directory.iterdir())


def test_reads_a_restart_truncate_and_drop_work_on_a_full_disk(server):
    with server.connect() as connection:
        connection.execute("""
            CREATE TABLE t (id int PRIMARY KEY, pad text);
            CREATE MATERIALIZED VIEW copied AS SELECT id, upper(pad) FROM t;
            CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM copied""")
        stored = fill(connection, "t")
        assert LIMIT // 2 < 2 * 960 * stored < LIMIT and size(server) < LIMIT + JOURNAL_BYTES + 100_000
        for refused in ("INSERT INTO t VALUES (-1, '')", "CREATE TABLE more (id int)"):
            with pytest.raises(DiskFull):
                connection.execute(refused)
    server.restart(kill=True)
    with server.connect() as connection:
        assert count(connection, "t") == connection.execute("SELECT n FROM total").fetchone()[0] == stored
        sorted_pairs = (
            "SELECT max(length(pad)) FROM (SELECT DISTINCT pad || g AS pad FROM t, generate_series(1, 4) g) s"
        )
        assert connection.execute(sorted_pairs).fetchone() == (961,)
        connection.execute("TRUNCATE t")
        assert (count(connection, "copied"), connection.execute("SELECT n FROM total").fetchone()) == (
            0,
            (0,),
        )
        assert fill(connection, "t") == count(connection, "copied") > stored // 2
        connection.execute("DROP TABLE t CASCADE")
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, pad text)")
        assert fill(connection, "t") > stored
    server.stop()


def test_a_source_pauses_and_goes_on_with_no_row_lost_or_repeated(server):
    with server.connect() as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, pad text)")
        for start in range(0, 6000, 200):
            connection.execute(FILL.format("t"), [start, start])
        connection.execute(SOURCE)
        eventually(lambda: connection.execute("SELECT state FROM tidewell.sources").fetchone() == ("paused",))
        assert (
            "could not write" in connection.execute("SELECT last_error FROM tidewell.sources").fetchone()[0]
        )
        connection.execute("DROP TABLE t")
        eventually(lambda: count(connection, "ticks") == 3000)
        assert connection.execute("SELECT count(DISTINCT n) FROM ticks").fetchone() == (3000,)


def test_drop_gets_through_writers_that_keep_failing_and_they_resume_with_room(tmp_path):
    with Server(tmp_path / "data", prepare=limit_files) as server, server.connect() as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE TABLE spare (id int)")
        stored = fill(connection, "t")

        def insist():
            with server.connect() as writer:
                eventually(lambda: fill_once(writer))

        def fill_once(writer):
            try:
                return writer.execute(FILL.format("t"), [stored, stored])
            except DiskFull:
                return False

        writing = in_background(insist)
        connection.execute("DROP TABLE spare")
        assert not writing.done()
        limit_files(2 * LIMIT, server.pid)
        writing.result()
        assert count(connection, "t") == stored + 200


def test_a_statement_too_large_for_the_disk_leaves_the_room_to_others(tmp_path):
    with Server(tmp_path / "data", max_disk=20 << 20) as server, server.connect() as connection:
        connection.execute("CREATE TABLE t (id int, pad text)")
        with pytest.raises(DiskFull, match="limit of 20 MB"):
            connection.execute("INSERT INTO t SELECT g, repeat('x', 100) FROM generate_series(1, 400000) g")
        connection.execute("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 14000) g")


def test_churn_reuses_space_and_old_snapshots_give_way(tmp_path):
    with (
        Server(tmp_path / "data", max_disk=LIMIT) as server,
        server.connect() as connection,
        server.connect() as idle,
    ):
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE TABLE u (id int, pad text)")
        connection.execute("INSERT INTO t SELECT g, repeat('x', 100) FROM generate_series(1, 25000) g")
        connection.execute("INSERT INTO u SELECT g, '' FROM generate_series(1, 50) g")
        idle.execute("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t; FETCH 1 FROM c")
        idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM u LIMIT 1")
        connection.execute("TRUNCATE t")
        for turn in range(200):  # So few rows merge as they come, and do not race the background merges.
            connection.execute("UPDATE u SET pad = repeat(md5(%s::text), 30)", [turn])
        assert count(idle, "t") == 25_000  # There was room enough without its rows.
        for start in range(0, 4600, 200):
            connection.execute(FILL.format("t"), [start, start])
        with pytest.raises(SnapshotTooOld):
            idle.execute("SELECT max(pad) FROM t")
        idle.execute("ROLLBACK")
        assert count(idle, "t") == 4600
        assert size(server) <= LIMIT


def test_retention_empties_a_full_disk(tmp_path):
    clock = FORK.RawValue("q", time.time_ns() // 1000)
    with Server(tmp_path / "data", max_disk=LIMIT, clock=clock) as server, server.connect() as connection:
        connection.execute(
            "CREATE TABLE t (id int, pad text) WITH (append_only = true, retention = '1 hour')"
        )
        connection.execute("INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 5000) g")
        clock.value += 1_800_000_000
        stored = fill(connection, "t")
        clock.value += 2_000_000_000
        eventually(lambda: count(connection, "t") == stored - 5000)
        assert fill(connection, "t") > stored // 2
