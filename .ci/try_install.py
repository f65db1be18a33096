"""Starts the given `tidewell` command, and checks that it maintains and lists a view, and stops cleanly."""

import sys
import tempfile
from pathlib import Path

import psycopg

import tidewell
from tidewell.child import ChildServer

assert Path(tidewell.__file__).is_relative_to(sys.prefix), tidewell.__file__
with tempfile.TemporaryDirectory() as data:
    with ChildServer(Path(data), command=sys.argv[1:]) as server, psycopg.connect(server.dsn) as connection:
        connection.autocommit = True
        connection.execute("CREATE TABLE t (n int)")
        connection.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t")
        connection.execute("INSERT INTO t SELECT generate_series FROM generate_series(1, 1000)")
        assert connection.execute("SELECT * FROM total").fetchall() == [(500500,)]
        assert connection.execute("SELECT matviewname FROM pg_matviews").fetchall() == [("total",)]
    assert server.process.returncode == 0
