"""Under --memory, work that is larger spills or is refused, and the server goes on."""

import socket
import subprocess
from concurrent.futures import wait
from contextlib import ExitStack, closing

import pytest
from psycopg import errors

from tests.support import raw
from tests.support.memory import kilobytes
from tests.support.server import Server
from tests.support.waiting import in_background
from tidewell.child import OWN_COMMAND

LIMIT = 192 << 20
WIDE_ROWS = 8000  # Of 16 kB each.


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("memory") / "data", memory=LIMIT) as server,
        server.connect() as connection,
    ):
        connection.execute(f"""
            CREATE TABLE wide AS
            SELECT n, 1 AS one, repeat(md5(n::text), 500) AS body FROM generate_series(1, {WIDE_ROWS}) n""")
        yield server


def anonymous_bytes(server):
    return kilobytes(server.pid, "RssAnon") << 10


def run_within_limit(server, statement):
    with server.connect() as connection:
        running, peak = in_background(connection.execute, statement), 0
        while not running.done():
            peak = max(peak, anonymous_bytes(server))
            wait([running], 0.002)
        assert peak < 1.25 * LIMIT
        return running.result().fetchall()


@pytest.mark.parametrize(
    ("statement", "answer"),
    [
        ("SELECT count(body) FROM (SELECT body FROM wide ORDER BY body OFFSET 10) sorted", WIDE_ROWS - 10),
        (
            "SELECT sum(octet_length(body || m)) FROM generate_series(10000, 29999) m JOIN wide ON n = m / m",
            20_000 * 16_005,
        ),
        (
            "SELECT sum(octet_length(body || m)) FROM generate_series(1, 1) m LEFT JOIN wide ON one = m",
            WIDE_ROWS * 16_001,
        ),
        (
            "SELECT sum(octet_length(body || m)) FROM wide, generate_series(10000, 29998 + n) m WHERE n = 1",
            20_000 * 16_005,
        ),
        ("SELECT sum(octet_length(repeat(n::text, 2000))) FROM generate_series(10000, 49999) n", 400_000_000),
        ("WITH u AS (UPDATE wide SET one = 1 RETURNING n) SELECT count(*) FROM u", WIDE_ROWS),
    ],
    ids=["sort", "one row in many pairs", "many rows under one key", "expansion", "expression", "update"],
)
def test_wide_rows_go_in_parts(small_server, statement, answer):
    assert run_within_limit(small_server, statement) == [(answer,)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SELECT string_agg(body, '') FROM wide", "one group"),
        ("SELECT max(r) FROM (SELECT rank() OVER (ORDER BY body) AS r FROM wide) ranked", "window partition"),
        ("SELECT repeat('x', 500000000)", "value of an expression"),
        ("SELECT body, body || n FROM wide FOR UPDATE", "this statement"),
        ("VALUES " + ",".join(["(1+1)"] * 200_000), "so long a statement"),
    ],
    ids=["group", "partition", "value", "held rows", "text"],
)
def test_what_cannot_spill_is_refused(small_server, statement, cause):
    with pytest.raises(errors.OutOfMemory, match=f"(?s){cause}.*192 MB.*--memory"):
        run_within_limit(small_server, statement)
    assert run_within_limit(small_server, "SELECT count(body) FROM wide") == [(WIDE_ROWS,)]


def test_a_message_that_would_not_fit_is_refused_unread(small_server):
    with socket.create_connection((small_server.host, small_server.port), timeout=60) as client:
        client.sendall(raw.startup(user="tidewell") + b"Q" + (100 << 20).to_bytes(4))
        answer = client.makefile("rb").read()
    assert b"C53200\0Mout of memory for a message of 100 MB" in answer


def test_open_transactions_spill_when_they_add_up(small_server):
    with ExitStack() as stack:
        for _ in range(60):
            connection = stack.enter_context(closing(small_server.connect(autocommit=False)))
            connection.execute(
                "INSERT INTO wide SELECT n, 1, repeat(n::text, 1000) FROM generate_series(1, 900) n"
            )
        assert anonymous_bytes(small_server) < 1.25 * LIMIT


def test_a_write_to_many_large_groups_reads_a_few_at_a_time(small_server):
    with small_server.connect() as connection:
        connection.execute("""
            CREATE TABLE notes (k int, n int);
            INSERT INTO notes SELECT n % 50, n FROM generate_series(1000, 4499) n;
            CREATE MATERIALIZED VIEW commonest AS
            SELECT k, length(mode() WITHIN GROUP (ORDER BY repeat(n::text, 4000))) FROM notes GROUP BY k""")
        connection.execute("INSERT INTO notes SELECT n % 50, 1 FROM generate_series(1, 100) n")
        assert connection.execute("SELECT count(*), max(length) FROM commonest").fetchall() == [(50, 4000)]


def test_a_join_that_explodes_fails_its_view_alone(small_server):
    with small_server.connect() as connection:
        connection.execute("""
            CREATE TABLE t (n int, k int);
            CREATE MATERIALIZED VIEW pairs AS SELECT a.n, b.n AS m FROM t a JOIN t b USING (k);
            CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t""")
        connection.execute("INSERT INTO t SELECT n, 1 FROM generate_series(1, 50000) n")
        assert connection.execute("TABLE total").fetchall() == [(50_000,)]
        with pytest.raises(errors.OutOfMemory, match='"pairs" has failed: a join has exploded'):
            connection.execute("TABLE pairs")
        assert (
            len(connection.execute("SELECT * FROM t a JOIN t b USING (k) LIMIT 30000").fetchall()) == 30_000
        )
        with pytest.raises(errors.OutOfMemory, match="a join has exploded"):
            connection.execute("SELECT a.n, repeat(b.n::text, 200) FROM t a JOIN t b USING (k) ORDER BY 1, 2")
        connection.execute("DELETE FROM t WHERE n > 2")
        connection.execute("REFRESH MATERIALIZED VIEW pairs")
        assert connection.execute("SELECT count(*) FROM pairs").fetchall() == [(4,)]


@pytest.mark.parametrize(("size", "complaint"), [("lots", "is not a size"), ("1MB", "at least 128MB")])
def test_a_bad_size_is_refused(tmp_path, size, complaint):
    command = [*OWN_COMMAND, "serve", "--data", tmp_path, "--memory", size]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and complaint in done.stderr
