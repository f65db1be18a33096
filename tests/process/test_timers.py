import inspect
import random
from collections import Counter
from datetime import datetime, timedelta

import psycopg
import pytest

from tests.support.waiting import eventually

START = datetime(2027, 1, 1)
HOUR = 3_600_000_000


class Scripted:
    """Each row says what to do to its key."""

    def eval(self, ctx, t):
        if t.action == "set":
            ctx.set_timer(t.name, ctx.time + timedelta(seconds=t.delay))
        elif t.action == "unset":
            ctx.clear_timer(t.name)
        elif t.action == "clear":
            ctx.clear()
            return
        ctx.state["rows"] = ctx.state.get("rows", 0) + 1
        if t.action == "fail":
            ctx.set_timer(t.name, ctx.time)
            yield "never", ctx.time, ctx.watermark, 0
            raise ValueError("as told")

    def on_timer(self, ctx, name):
        yield name, ctx.time, ctx.watermark, ctx.state["rows"]
        if name == "twice":
            ctx.set_timer("again", ctx.time + timedelta(seconds=3))


class Model:
    """What the manual says of that class."""

    def __init__(self):
        self.rows, self.timers, self.watermark, self.output = Counter(), {}, datetime.min, Counter()

    def commit(self, rows):
        for k, action, name, delay, ts in rows:
            self.watermark = max(self.watermark, ts - timedelta(seconds=2))
            if action == "set":
                self.timers[k, name] = ts + timedelta(seconds=delay)
            elif action == "unset":
                self.timers.pop((k, name), None)
            elif action == "clear":
                self.timers = {each: time for each, time in self.timers.items() if each[0] != k}
            self.rows[k] = 0 if action == "clear" else self.rows[k] + (action != "fail")
        while due := [(time, each) for each, time in self.timers.items() if time <= self.watermark]:
            time, (k, name) = min(due)
            del self.timers[k, name]
            self.output[k, name, time, self.watermark, self.rows[k]] += 1
            if name == "twice":
                self.timers[k, "again"] = time + timedelta(seconds=3)


@pytest.mark.both_profiles
def test_random_timers_fire_as_the_model_says(sql, profile):
    sql(
        "CREATE TABLE t (k int, action text, name text, delay int, ts timestamp,"
        " WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)"
    )
    sql.define(
        "scripted(t TABLE) RETURNS TABLE (name text, due timestamp, watermark timestamp, rows int)",
        "from datetime import timedelta\n" + inspect.getsource(Scripted),
    )
    query = "SELECT * FROM scripted(TABLE t PARTITION BY k, on_time => DESCRIPTOR(ts))"
    sql(f"CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS {query}")
    chance, model, written = random.Random(profile), Model(), []
    for second in range(28):
        rows = [
            (
                chance.randrange(30 if second % 2 else 4),
                chance.choice(["set"] * 6 + ["unset", "clear", "fail"]),
                chance.choice(["a", "b", "twice"]),
                chance.randint(-5, 8),
                START + timedelta(seconds=second + chance.randint(-4, 0)),
            )
            for _ in range(chance.choice([1, 2, 3, 40]))
        ]
        sql(f"INSERT INTO t VALUES {', '.join(['(%s, %s, %s, %s, %s)'] * len(rows))}", *sum(rows, ()))
        model.commit(rows)
        written += rows
        assert Counter(sql("TABLE v")) == model.output, second
    assert len(model.output) > 30
    assert len(sql.errors("v")) == sum(row[1] == "fail" for row in written)

    sql(f"CREATE MATERIALIZED VIEW later WITH (on_error = 'skip') AS {query}")
    (at_once := Model()).commit(written)
    assert Counter(sql("TABLE later")) == at_once.output


REMIND = """
from datetime import timedelta
class Remind:
    def eval(self, ctx, t):
        ctx.state["rows"] = ctx.state.get("rows", 0) + 1
        if t.hours:
            ctx.set_timer("clock", ctx.now + timedelta(hours=t.hours), processing_time=True)
        yield "row", ctx.state["rows"]
    def on_timer(self, ctx, name):
        yield name, ctx.state["rows"]
"""


@pytest.mark.both_profiles
@pytest.mark.parametrize("on_time", ["", ", on_time => DESCRIPTOR(ts)"])
def test_timers_by_the_clock_and_state_ttl(sql, clock, on_time):
    sql("CREATE TABLE t (k int, hours int, ts timestamptz DEFAULT '2027-01-01', WATERMARK FOR ts AS ts)")
    sql.define("remind(t TABLE) RETURNS TABLE (event text, rows int)", REMIND)
    query = f"SELECT * FROM remind(TABLE t PARTITION BY k{on_time})"
    sql(f"CREATE MATERIALIZED VIEW v WITH (state_ttl = '8 h') AS {query}")
    fired = "SELECT k, rows FROM v WHERE event = 'clock' ORDER BY 1, 2"
    sql("INSERT INTO t VALUES (1, 1), (2, 1), (2, 6), (3, 0), (4, 30), (5, -1)")
    assert sql(fired) == [(5, 1)]
    clock.value += 3 * HOUR // 2
    eventually(lambda: sql(fired) == [(1, 1), (5, 1)])
    clock.value += 5 * HOUR
    sql("INSERT INTO t VALUES (2, 0)")  # The timer was due first.
    assert sql(fired) == [(1, 1), (2, 2), (5, 1)]
    clock.value += 5 * HOUR
    sql("INSERT INTO t VALUES (2, 0), (3, 0)")
    counts = "SELECT k, array_agg(rows ORDER BY rows) FROM v WHERE event = 'row' AND k IN (2, 3) GROUP BY k"
    assert dict(sql(counts)) == {2: [1, 2, 3, 4], 3: [1, 1]}
    clock.value += 30 * HOUR
    eventually(lambda: sql.state("v")[0] == 1)  # All that is left is when the clock last rang.
    assert sql(fired) == [(1, 1), (2, 2), (5, 1)]


ECHO = """
from datetime import timedelta
class Echo:
    def eval(self, ctx, t, seconds):
        ctx.set_timer("echo", ctx.time + timedelta(seconds=seconds))
        yield "row"
    def on_timer(self, ctx, name):
        yield name
"""


def test_the_watermark_passes_on_with_rowtime(sql):
    sql("CREATE TABLE t (k int, ts timestamp, WATERMARK FOR ts AS ts)")
    sql.define("echo(t TABLE, seconds int DEFAULT 60) RETURNS TABLE (event text)", ECHO)
    echoes = "SELECT *, rowtime FROM echo(TABLE t PARTITION BY k, on_time => DESCRIPTOR(ts))"
    windows = (
        "SELECT extract(minute FROM window_start)::int, array_agg(event ORDER BY event)"
        " FROM TUMBLE({}, rowtime, '1 min') GROUP BY window_start, window_end"
    )
    sql(f"CREATE MATERIALIZED VIEW echoes AS {echoes}")
    sql(f"CREATE MATERIALIZED VIEW stacked AS {windows.format('echoes')} EMIT ON WINDOW CLOSE")
    sql(f"CREATE MATERIALIZED VIEW nested AS {windows.format(f'({echoes})')} EMIT ON WINDOW CLOSE")
    sql("INSERT INTO t VALUES (1, '2027-01-01 00:00:10'), (2, '2027-01-01 00:00:20'), (9, NULL)")
    assert sql("TABLE stacked") == []
    sql("INSERT INTO t VALUES (3, '2027-01-01 00:02:00')")
    sql("INSERT INTO t VALUES (4, '2027-01-01 00:00:30')")
    assert sql("TABLE stacked") == sql("TABLE nested") == [(0, ["row", "row"]), (1, ["echo", "echo"])]
    assert sql("SELECT event FROM echoes WHERE k = 4 ORDER BY rowtime") == [("row",), ("echo",)]
    assert [kind for kind, *_ in sql.errors("stacked")] == ["late", "late"]
    assert sql.errors("echoes") == [("late", "the row's time is null or out of range", "k = 9, ts = null")]
    assert sorted(sql(echoes)) == sorted(sql("TABLE echoes"))


def test_a_query_with_no_watermark_fires_every_timer_at_the_end(sql):
    sql("CREATE TABLE t (k int PRIMARY KEY, ts timestamptz); INSERT INTO t VALUES (1, '2027-01-01Z')")
    sql.define("echo(t TABLE, seconds int) RETURNS TABLE (event text)", ECHO)
    query = "SELECT event, extract(second FROM rowtime) FROM echo(TABLE t, %s, on_time => DESCRIPTOR(ts))"
    assert sql(query, 7) == [("row", 0), ("echo", 7)]
    sql.define(
        "forever(t TABLE) RETURNS TABLE (n int)",
        """
class Forever:
    def eval(self, ctx, t):
        ctx.set_timer("again", ctx.time)
    on_timer = eval
""",
    )
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="fired 100000 times"):
        sql("SELECT * FROM forever(TABLE t, on_time => DESCRIPTOR(ts))")


def test_a_timer_that_raises_is_an_error_and_fires_once(sql):
    sql("CREATE TABLE t (k int, ts timestamp, WATERMARK FOR ts AS ts)")
    body = ECHO.replace("yield name", "ctx.state['x'] = 1; yield str(1 // ctx.key)")
    sql.define("echo(t TABLE, seconds int) RETURNS TABLE (event text)", body)
    sql("CREATE MATERIALIZED VIEW v AS SELECT * FROM echo(TABLE t PARTITION BY k, 1, DESCRIPTOR(ts))")
    sql("INSERT INTO t VALUES (0, '2027-01-01'), (1, '2027-01-01')")
    for day in (2, 3):
        sql(f"CALL tidewell.advance_watermark('t', '2027-01-0{day}')")
    ((kind, message, row),) = sql.errors("v")
    assert (kind, message.split(":")[0], row) == ("evaluation", "ZeroDivisionError", "k = 0, timer = echo")
    sql("ALTER MATERIALIZED VIEW v SET (on_error = 'skip')")
    assert sql("SELECT * FROM v WHERE event <> 'row'") == [(1, "1")]
    assert sql.state("v")[0] == 1
