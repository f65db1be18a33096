"""A tick is counted after its writers are answered, and none of them can tell."""

import asyncio
import time

import pytest

from server.database import Database
from tests.support.http import request
from tests.support.server import Server

SCHEMA = "CREATE TABLE t (n int); CREATE MATERIALIZED VIEW v AS SELECT n FROM t"
PAUSE_SECONDS = 0.2


def pause_after_each_write():
    """As when the other writers of a tick keep the loop busy, once this one has its answer."""

    def accept(database, changes, usual=Database.accept):
        if (durable := usual(database, changes)) is not None and changes.only_rows:
            asyncio.get_running_loop().call_soon(
                durable.add_done_callback, lambda _: time.sleep(PAUSE_SECONDS)
            )
        return durable

    Database.accept = accept


@pytest.fixture
def tidewell_server(tmp_path):
    with Server(tmp_path / "data", http=True, prepare=pause_after_each_write) as server:
        yield server


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("SELECT rows_written FROM tidewell.tables", (1,)),
        ("SELECT rows_in, rows_out FROM tidewell.views", (1, 1)),
        ("SELECT max(rows_out) FROM tidewell.operators", (1,)),
        ("EXPLAIN (ANALYZE, TIMING OFF) MATERIALIZED VIEW v", ("Scan t (n)  (rows_in=1 rows_out=1)",)),
    ],
)
def test_the_next_statement_of_a_message_finds_a_write_counted(tidewell, query, row):
    tidewell.execute(SCHEMA)
    tidewell.execute(query)  # It is quicker the second time.
    cursor = tidewell.execute(f"BEGIN; INSERT INTO t VALUES (1); COMMIT; {query}")
    while cursor.nextset():
        pass
    assert row in cursor.fetchall()


def test_what_follows_a_tick_is_no_part_of_its_time(tidewell_server, tidewell):
    def seconds():
        lines = request(tidewell_server, "/metrics").text.splitlines()
        return next(float(each.split()[1]) for each in lines if each.startswith("tidewell_tick_seconds_sum"))

    tidewell.execute(SCHEMA)
    before, started = seconds(), time.perf_counter()
    tidewell.execute("INSERT INTO t VALUES (1)")
    assert 0 < seconds() - before < time.perf_counter() - started - PAUSE_SECONDS
