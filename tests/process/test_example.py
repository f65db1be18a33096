"""examples/payments, on a server and in the harness."""

import random
import re
import runpy
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tidewell.testing import ProcessHarness

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "payments"
START, PATIENCE = datetime(2027, 1, 1), timedelta(hours=2)
INTERVAL_JOIN = """
CREATE MATERIALIZED VIEW joined AS
SELECT o.id, CASE WHEN p.amount IS NULL THEN 'unpaid' ELSE 'paid' END, o.amount AS ordered, p.amount AS paid
FROM orders o LEFT JOIN payments p ON p.order_id = o.id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '2' HOUR"""


def settle():
    function = runpy.run_path(EXAMPLE / "settle.py")["Settle"]
    keys = {"ord": "id", "pay": "order_id"}
    return ProcessHarness(function, keys, on_time="ts", arguments={"patience": PATIENCE})


def test_it_gives_the_interval_joins_answer_without_duplicates_and_with_less_state(sql):
    script = (EXAMPLE / "pipeline.sql").read_text()
    sql(script.replace("'settle.Settle'", f"$${(EXAMPLE / 'settle.py').read_text()}$$"))
    sql(INTERVAL_JOIN)
    chance, events = random.Random(1), []
    for id in range(400):  # Over three hours of orders. Nine in ten are paid within a minute.
        placed = START + timedelta(seconds=30 * id)
        rows = [("orders", id, id % 90, placed)]
        rows += [("payments", id, id % 90, placed + timedelta(seconds=chance.randrange(60)))] * (id % 10 > 0)
        events += [(row[3] + timedelta(seconds=chance.randrange(5)), row) for row in rows]
        events += [(row[3] + timedelta(seconds=chance.randrange(900)), row) for row in rows if id % 7 == 0]
    events.sort()
    for start in range(0, len(events), 100):
        rows = (row for _, row in events[start : start + 100])
        sql(
            ";".join(f"INSERT INTO {table} VALUES ({id}, {amount}, '{ts}')" for table, id, amount, ts in rows)
        )
    (rows, size), (joined_rows, joined_size) = sql.state("settled"), sql.state("joined")
    assert 0 < 5 * rows < joined_rows
    assert 0 < 2 * size < joined_size
    for table in ("orders", "payments"):
        sql(f"CALL tidewell.advance_watermark('{table}', 'infinity')")
    assert Counter(status for (status,) in sql("SELECT status FROM settled")) == {"paid": 360, "unpaid": 40}
    assert sorted(sql("TABLE settled")) == sorted(set(sql("TABLE joined")))
    assert len(sql("TABLE joined")) > 400
    assert sql.state("settled")[0] == 0


def test_a_payment_may_come_first_and_duplicates_at_any_time():
    harness, paid = settle(), START + timedelta(minutes=1)
    order, payment = {"id": 1, "amount": 30, "ts": START}, {"order_id": 1, "amount": 29, "ts": paid}
    assert harness.insert("pay", **payment) == harness.insert("pay", **payment) == []
    assert harness.timers == {1: {"overdue": paid + PATIENCE}}
    assert harness.insert("ord", **order) == [(1, "paid", 30, 29)]
    for watermark in (START, paid, paid + PATIENCE):
        assert harness.advance_watermark(watermark) == []
        assert harness.insert("ord", **order) == harness.insert("pay", **payment) == []
        assert harness.state == {}
    assert harness.timers == {}


def test_what_stays_alone_is_reported():
    harness = settle()
    harness.insert("ord", id=1, amount=30, ts=START)
    harness.insert("pay", order_id=2, amount=5, ts=START)
    assert harness.advance_watermark(START + PATIENCE - timedelta(microseconds=1)) == []
    assert harness.advance_watermark(START + PATIENCE) == [(1, "unpaid", 30, None), (2, "no order", None, 5)]


class Quiet:
    def eval(self, ctx, t):
        ctx.state["last"] = t.v
        ctx.set_timer("quiet", ctx.time + timedelta(minutes=1))

    def retract(self, ctx, t):
        ctx.clear()
        raise LookupError(t.v)

    def on_timer(self, ctx, name):
        yield ctx.state["last"]


def test_the_harness_has_a_clock_and_undoes_a_call_that_fails():
    harness = ProcessHarness(Quiet, {"t": ["a", "b"]}, now=START.replace(tzinfo=UTC))
    harness.insert("t", a=1, b=2, v="kept")
    with pytest.raises(LookupError):
        harness.retract("t", a=1, b=2, v="kept")
    with pytest.raises(Exception, match="cannot store a Python object"):
        harness.insert("t", a=1, b=2, v=object())
    assert harness.timers == {(1, 2): {"quiet": datetime(2027, 1, 1, 0, 1, tzinfo=UTC)}}
    assert harness.advance_clock(timedelta(seconds=59)) == []
    assert harness.advance_clock(timedelta(seconds=1)) == [(1, 2, "kept")]


def test_the_manuals_test_passes_beside_a_users_own_modules(tmp_path):
    page = (ROOT / "docs" / "process-functions.md").read_text()
    body, test = (
        re.search(r"\$\$\n(.*?)\$\$", page, re.S)[1],
        re.search(r"```python\n(.*?)```", page, re.S)[1],
    )
    for name in ("server", "storage", "wire"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('mine')")
    (tmp_path / "main.py").write_text(f"{body}\n{test}\ntest_an_order_falls_due()")
    subprocess.run([sys.executable, tmp_path / "main.py"], check=True, timeout=60)
