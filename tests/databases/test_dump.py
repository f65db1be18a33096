from tests.databases.test_cdc import TWO_ROWS, assert_mirrored, mirror
from tests.dump.test_round_trip import dump, psql
from tests.support.server import Server


def test_a_restored_mirror_reads_its_tables_again(tidewell, tidewell_server, upstream, tmp_path):
    upstream.run(TWO_ROWS)
    mirror(tidewell, upstream)
    tidewell.execute("CREATE TABLE copy (id int, v int); CREATE JOB j AS INSERT INTO copy TABLE app.t")
    first = dump(tidewell_server)
    assert "job j is dumped as stopped" in first.stderr
    with Server(tmp_path / "restored") as server, server.connect() as restored:
        psql(server, first.stdout)
        assert dump(server).stdout == first.stdout
        upstream.run("INSERT INTO t VALUES (3, 3)")
        assert_mirrored(restored, upstream)
        assert_mirrored(tidewell, upstream)
        assert restored.execute("TABLE copy").fetchall() == [(1, 1), (2, 2)]
        restored.execute("DROP SOURCE app CASCADE")
        assert len(upstream.slots()) == 1
