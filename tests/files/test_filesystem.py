import json
import os
import random
import time
from itertools import islice

import psycopg
import pytest

from tests.support.object_store import object_store
from tests.support.server import Server

COLUMNS = """
id int, big bigint, ok boolean, ratio float8, price numeric(6, 2), free numeric, note text, data bytea,
day date, at timestamp, zoned timestamptz, clock time, span interval, key uuid, doc jsonb, tags text[],
place ROW<city text, zip int>"""
ROWS = r"""
(1, -9007199254740993, true, 'NaN', 1.5, 0.125, E'a,"b"\n\\é', '\x00ff', '1969-12-31',
 '2024-01-05 10:00:00.25',
 '2024-01-05 10:00+02', '23:59:59.5', '1 mon 2 s', gen_random_uuid(), '{"a": [1, "x"]}', '{a,NULL,"b c"}',
 ROW('Oban', 1)),
(2, 0, false, 1e300, 0, 5, '', '', NULL, NULL, NULL, NULL, NULL, NULL, '"text"', '{}', NULL),
(3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""


def files(path, format="csv", more=""):
    return f"WITH (connector = 'filesystem', path = '{path}', format = '{format}' {more})"


def rows(connection, query):
    connection.execute("FLUSH")
    return connection.execute(query).fetchall()


@pytest.mark.both_profiles
def test_every_type_survives_every_format(tidewell, tmp_path):
    tidewell.execute(f"CREATE TABLE t ({COLUMNS}) WITH (append_only); INSERT INTO t VALUES {ROWS}")
    expected = rows(tidewell, "SELECT t::text FROM t ORDER BY id")
    for format in ("csv", "json", "parquet", "avro", "debezium-json"):
        name = format.replace("-", "_") + "_files"
        tidewell.execute(f"CREATE SINK to_{name} FROM t {files(tmp_path / name, format)}")
        tidewell.execute("FLUSH")
        tidewell.execute(f"CREATE SOURCE {name} ({COLUMNS}) {files(tmp_path / name, format)}")
        assert rows(tidewell, "SELECT message FROM tidewell.errors") == []
        assert rows(tidewell, f"SELECT t::text FROM {name} t ORDER BY id") == expected, format


def test_a_pattern_and_metadata(tidewell, save, tmp_path):
    for name in ("in/a.csv", "in/deep/b.csv", "in/c.txt", "in/.d.csv", "in/_tmp/e.csv"):
        save(name, "1\n")
    columns = "n int, file text METADATA FROM 'file.name'"
    tidewell.execute(f"CREATE SOURCE s ({columns}) {files(tmp_path / 'in/**/*.csv')}")
    assert rows(tidewell, "TABLE s") == [(1, "a.csv"), (1, "b.csv")]
    assert rows(tidewell, "SELECT state, position FROM tidewell.sources") == [("finished", "2 files read")]
    tidewell.execute(f"CREATE TABLE lost (n int) {files(tmp_path / 'lost')}")
    with pytest.raises(psycopg.Error, match='lost" does not exist'):
        tidewell.execute("TABLE lost")


def test_bad_rows_and_files_cost_only_themselves(tidewell, save, tmp_path):
    watched = files(tmp_path / "in", more=", 'source.monitor-interval' = '1 h'")
    tidewell.execute(f"CREATE SOURCE s (n int, day date) {watched}")
    save("in/a.csv", "n,day\n1,\nx,\n2,\n3\n")
    save("in/b.csv", "n,day\n9,01/02/2024\n")
    save("in/c.csv.gz", "n,day\n9,\n")
    save("in/d.csv", "4,\n")
    assert rows(tidewell, "SELECT n FROM s") == [(1,), (2,), (4,)]
    save("in/d.csv", "4,\n5,\n")
    errors = "\n".join(message for (message,) in rows(tidewell, "SELECT message FROM tidewell.errors"))
    for part in (
        "a.csv, row 3: column",
        "a.csv, row 5: expected 2",
        "csv.date-order",
        "c.csv.gz",
        "has changed",
    ):
        assert part in errors


def test_each_row_is_read_and_written_once_despite_kills(tidewell_server, save, tmp_path):
    rng, total = random.Random(6), 0
    watched = files(tmp_path / "in", more=", 'source.monitor-interval' = '10 ms'")
    with tidewell_server.connect() as db:
        db.execute(f"CREATE SOURCE s (n int, padding text) {watched}")
        db.execute(f"CREATE SINK k AS SELECT n FROM s {files(tmp_path / 'out', 'json')}")
    for number in range(4):
        text = "".join(f"{n},{'x' * 200}\n" for n in range(total, total + 45_000))
        total += 45_000
        save("next", text).rename(save(f"in/{number}.csv", ""))
        with tidewell_server.connect() as db:
            while db.execute("SELECT count(*) FROM s").fetchone()[0] <= total - 45_000:
                time.sleep(0.002)
            if number % 2:
                db.execute("FLUSH")
        time.sleep(rng.random() / 50)
        tidewell_server.restart(kill=True)
    with tidewell_server.connect() as db:
        assert rows(db, "SELECT count(*), count(DISTINCT n) FROM s") == [(total, total)]
    written = [json.loads(line)["n"] for file in (tmp_path / "out").glob("part-*") for line in file.open()]
    assert sorted(written) == list(range(total))


def test_a_crash_on_either_side_of_the_commit(tidewell_server, tmp_path):
    out = tmp_path / "out"
    with tidewell_server.connect() as db:
        db.execute(f"CREATE TABLE t (n int) WITH (append_only); CREATE SINK k FROM t {files(out)}")
        db.execute("INSERT INTO t VALUES (1)")
        db.execute("FLUSH")
    tidewell_server.kill()
    (file,) = out.glob("part-*")
    file.rename(out / f".{file.stem}.inprogress")
    (out / f".{file.stem}9.inprogress").write_text("2\n")
    tidewell_server.start()
    with tidewell_server.connect() as db:
        db.execute("INSERT INTO t VALUES (3)")
        db.execute("FLUSH")
    assert "".join(each.read_text() for each in sorted(out.iterdir())) == "1\n3\n"


@pytest.mark.parametrize("profile", ["stressed"])
@pytest.mark.parametrize("overlap", [True, False])
def test_unread_files_hold_the_watermark_back(overlap, tidewell, save, tmp_path):
    times = [f"2027-01-01 00:{minute:02}:00\n" for minute in range(60)]
    for number in range(12):
        save(f"in/{number:02}.csv", "".join(times[number::12] if overlap else times[5 * number :][:5]))
    tidewell.execute(f"""
        CREATE TABLE s (ts timestamp, WATERMARK FOR ts AS ts) {files(tmp_path / "in")};
        CREATE MATERIALIZED VIEW v AS SELECT window_start, count(*) FROM TUMBLE(s, ts, '10 min')
        GROUP BY window_start, window_end EMIT ON WINDOW CLOSE;
        CREATE SUBSCRIPTION closings FROM v""")
    assert rows(tidewell, "SELECT count FROM v") == [(10,)] * 6
    assert rows(tidewell, "TABLE tidewell.errors") == []
    if not overlap:  # Windows still close along the way.
        closings = tidewell.cursor().stream("SUBSCRIBE closings")
        assert len({tick for tick, *_ in islice(closings, 6)}) > 1


def without_cloud_metadata():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def test_an_object_store_is_read_and_written(tmp_path):
    with object_store() as (objects, uri), Server(tmp_path, prepare=without_cloud_metadata) as server:
        objects.update({"in/a.csv": b"n\n1\n2\n", "in/notes.txt": b"9\n"})
        watched = files(uri.format("in/*.csv"), more=", 'source.monitor-interval' = '1 h'")
        with server.connect() as db:
            db.execute(f"CREATE SOURCE s (n int) {watched}")
            db.execute(f"CREATE SINK k FROM s {files(uri.format('out'), 'parquet')}")
            db.execute("FLUSH")
        server.restart(kill=True)
        objects["in/b.csv"] = b"n\n3\n"
        with server.connect() as db:
            db.execute(f"CREATE TABLE written (n int) {files(uri.format('out'), 'parquet')}")
            assert rows(db, "TABLE written") == [(1,), (2,), (3,)]
            assert "hunter2" not in str(rows(db, "SELECT reloptions FROM pg_class")) + server.output
            db.execute("DROP SINK k")
        assert [key for key in objects if key.startswith("out/.")] == []
