"""Files that overlap in event time are read side by side."""

import json
from contextlib import closing

import pytest

from ivm.batches.zset import Sizes, as_list
from ivm.types import INT8
from ivm.types.calendar import INFINITY
from server.connectors.base import Field, Table
from server.connectors.filesystem.source import FileSource
from server.connectors.formats import files
from server.connectors.options import Options
from storage.kinds import Kind
from storage.memory import Budget

ROWS_EACH = 200


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """Opens a source whose one column is its time, and which delivers a few rows at a time."""
    monkeypatch.setattr(files, "BLOCK_BYTES", 100)
    monkeypatch.setattr(Sizes, "batch_rows", 1)
    options = Options({"path": str(tmp_path / "in"), "format": "json"}, tmp_path)

    def opened(position=None):
        source = FileSource(Table("s", (Field("t", INT8),), options), json.loads(json.dumps(position)))
        source.follow_time(lambda rows: min(times_of([rows]), default=INFINITY), in_any_order=True)
        return closing(source)

    return opened


def times_of(parts):
    times = (time for part in parts for time in as_list(part.batch.columns[0], Kind.INT64))
    return [time for time in times if time is not None]


def deal(save, parts):
    times = range(parts * ROWS_EACH)
    for part in range(parts):
        save(f"in/{part:02}.json", "".join(f'{{"t": {time}}}\n' for time in times[part::parts]))
    return list(times)


def deliveries(source):
    """The times in each, its position, and the ceiling after it. No row may come under a ceiling."""
    highest = -1
    while not source.finished:
        if (delivery := source.read(0)) is not None:
            times = times_of(delivery.parts)
            assert all(time >= highest for time in times)
            highest = max(highest, source.ceiling())
            yield times, delivery.position, highest


def test_the_watermark_keeps_up_with_the_rows(opened, save):
    wanted, seen = deal(save, 3), []
    with opened() as source:
        for times, _, ceiling in deliveries(source):
            seen += times
            assert max(seen) - ceiling < 60
    assert sorted(seen) == wanted


@pytest.mark.parametrize("memory, most", [(128 << 20, 2), (1 << 30, 8)])
def test_only_a_few_files_are_open(memory, most, opened, save, monkeypatch):
    monkeypatch.setattr(Budget, "limit", memory)
    wanted = deal(save, 20)
    with opened() as source:
        found = list(deliveries(source))
    assert max(len(position["begun"]) for _, position, _ in found) == most
    assert sorted(time for times, *_ in found for time in times) == wanted


def test_it_goes_on_from_every_position(opened, save):
    wanted, seen = deal(save, 3), []
    with opened() as source:
        found = list(deliveries(source))
    for times, position, _ in found:
        seen += times
        with opened(position) as source:
            rest = [time for times, *_ in deliveries(source) for time in times]
        assert sorted(seen + rest) == wanted


def test_a_position_with_one_file_in_place_of_the_list(opened, save, tmp_path):
    wanted, first = deal(save, 2), tmp_path / "in/00.json"
    position = {"done": {}, "begun": [str(first), first.stat().st_size, 5], "finished": False}
    with opened(position) as source:
        assert source.describe(position) == f"0 files read, and {first} up to line 5"
        rest = [time for times, *_ in deliveries(source) for time in times]
    assert sorted([0, 2, 4, 6, 8, *rest]) == wanted


def test_a_file_that_starts_without_times_is_not_left_to_the_last(opened, save):
    wanted = deal(save, 2)
    save("in/z.json", '{"t": null}\n' * 30 + '{"t": 100}\n')
    with opened() as source:
        assert sorted(time for times, *_ in deliveries(source) for time in times) == sorted([*wanted, 100])


def test_a_delivery_is_bounded_in_bytes(opened, save, monkeypatch):
    monkeypatch.setattr(Sizes, "batch_rows", 65_536)
    monkeypatch.setattr(Sizes, "batch_bytes", 40 * 8)
    deal(save, 1)
    with opened() as source:
        assert max(len(times) for times, *_ in deliveries(source)) <= 40


def test_with_a_key_the_last_file_by_name_wins(tidewell, save, tmp_path):
    for name, hour in (("a", 1), ("b", 3), ("c", 2)):
        save(f"in/{name}.csv", f"1,2027-01-01 0{hour}:00:00,{name}\n" * 40_000 * (4 if name == "a" else 1))
    tidewell.execute(f"""
        CREATE SOURCE s (id int PRIMARY KEY, ts timestamp, name text, WATERMARK FOR ts AS ts)
        WITH (connector = 'filesystem', path = '{tmp_path / "in"}', format = 'csv')""")
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT name FROM s").fetchall() == [("c",)]


def test_windows_lose_nothing_despite_a_kill(tidewell_server, save, tmp_path):
    rows = [f"2027-01-01 00:{n // 60_000:02}:{n // 1000 % 60:02},{'x' * 100}\n" for n in range(600_000)]
    for part in range(2):
        save(f"in/{part}.csv", "".join(rows[part::2]))
    with tidewell_server.connect() as db:
        db.execute(f"""
            CREATE TABLE s (ts timestamp, padding text, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
            WITH (connector = 'filesystem', path = '{tmp_path / "in"}', format = 'csv');
            CREATE MATERIALIZED VIEW v AS SELECT window_start, count(*) FROM TUMBLE(s, ts, '1 min')
            GROUP BY window_start, window_end EMIT ON WINDOW CLOSE;
            CREATE SUBSCRIPTION closings FROM v""")
        next(closings := db.cursor().stream("SUBSCRIBE closings"))
        closings.close()
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as db:
        db.execute("FLUSH")
        assert db.execute("SELECT count FROM v").fetchall() == [(60_000,)] * 10
        assert db.execute("SELECT count(*) FROM s").fetchone() == (len(rows),)
        assert db.execute("TABLE tidewell.errors").fetchall() == []
