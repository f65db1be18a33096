"""Starts the given `tidewell` command, and checks that it maintains a view, has a console, and stops."""

import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import psycopg

import tidewell
from tidewell.child import ChildServer

assert Path(tidewell.__file__).is_relative_to(sys.prefix), tidewell.__file__
with tempfile.TemporaryDirectory() as data:
    with (
        ChildServer(Path(data), command=sys.argv[1:], http=True) as server,
        psycopg.connect(server.dsn) as connection,
    ):
        connection.autocommit = True
        connection.execute("CREATE TABLE t (n int)")
        connection.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t")
        connection.execute("INSERT INTO t SELECT generate_series FROM generate_series(1, 1000)")
        assert connection.execute("SELECT * FROM total").fetchall() == [(500500,)]
        assert connection.execute("SELECT matviewname FROM pg_matviews").fetchall() == [("total",)]
        for path in ("/", "/console/pages/sql.js", "/console/styles/base.css"):
            assert urlopen(f"{server.http_url}{path}").read()
    assert server.process.returncode == 0
