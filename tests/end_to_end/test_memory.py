"""A write's rows are freed when it is done, not when the collector of cycles next happens to run."""

from tests.support.memory import kilobytes
from tests.support.server import Server
from tests.support.waiting import eventually

ROWS = (b"x" * 999 + b"\n") * 4000


def test_rows_that_are_not_kept_do_not_pile_up(tidewell_server, tidewell):
    def megabytes_after(writes):
        for _ in range(writes):
            with tidewell.cursor().copy("COPY t FROM STDIN") as copy:
                copy.write(ROWS)
        return kilobytes(tidewell_server.pid, "RssAnon") / 1000

    tidewell.execute("CREATE TABLE t (line text) WITH (append_only = true, retention = '0')")
    tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t")
    settled = megabytes_after(10)
    assert megabytes_after(50) - settled < 100  # Half of what those writes brought.


def test_pages_that_were_read_do_not_stay_resident(tmp_path):
    with Server(tmp_path / "data", memory=256 << 20) as server, server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT n, repeat('x', 1000) AS line FROM generate_series(1, 150000) n")
        assert db.execute("SELECT sum(length(line)) FROM t").fetchone() == (150_000_000,)
        eventually(lambda: kilobytes(server.pid, "RssFile") < 130_000)  # The program's code is half.
