import linecache
import os.path
import re
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from math import floor as rounded_down
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tidewell

WORD = re.compile(r"\w+")
LIMITS = {"wait": timedelta(hours=2), "fee": Decimal("0.5"), "skip": {"the"}}
LOCK = threading.Lock()
CELL = """
class Step:
    size = 10
class Total:
    def __init__(self):
        self.total = 0
    def accumulate(self, n: int):
        self.total += n * Step.size
    def result(self) -> int:
        return self.total
"""
MODEL = """
class Lengths:
    def __init__(self, options):
        pass
    def predict(self, bodies):
        return [len(body) for body in bodies]
"""


class Word(NamedTuple):
    place: int
    word: str


def words_in(text):
    return [each for each in WORD.findall(text) if each not in LIMITS["skip"]]


class Unpaid:
    def eval(self, ctx, order, pay, least: int = 0):
        if pay:
            ctx.clear()
        elif order.amount > least:
            ctx.state["amount"] = order.amount
            ctx.set_timer("due", ctx.time + LIMITS["wait"])

    def on_timer(self, ctx, name):
        yield (ctx.state["amount"],)
        ctx.clear()


def values(table):
    return sorted(tuple(row.values()) for row in table)


def test_functions_bring_along_what_they_use(db):
    notes, suffix = db.create_table("notes", {"n": [1, 2], "body": ["a/the tide", "b/ebb and flow"]}), "'$$\\"

    @db.create_function
    def label(body: str | None, n: float, sign: str = "#") -> str:
        lines = """x
  y"""
        return f"{sign}{rounded_down(n / 2)} {words_in(os.path.basename(body))[0]}{suffix}{len(lines)}"

    def words(body: str) -> Iterator[Word]:
        for place, word in enumerate(words_in(body)):
            yield Word(place, word)

    @tidewell.vectorized
    def double(n):
        return pc.multiply(n, 2)

    twice = db.create_function(double, name="Two times", args={"n": "int8"}, returns="int8", immutable=True)
    view = notes.select(label(notes.body, notes.n), twice(notes.n)).materialize("labels")
    assert values(view) == [("#0 tide'$$\\5", 2), ("#1 ebb'$$\\5", 4)]
    found = notes.filter(notes.n == 1).expand(db.create_function(words)(notes.body))
    assert values(found.select("place", "word")) == [(0, "a"), (1, "tide")]


def test_a_class_from_a_notebooks_cell(db, monkeypatch):
    """As in IPython, its source is only in linecache, and its module has no file."""
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(True), "<cell>"))
    exec(compile(CELL, "<cell>", "exec"), cell := {"__name__": "__main__"})
    numbers = db.create_table("numbers", {"n": [1, 2]})
    assert numbers.agg(db.create_function(cell["Total"])(numbers.n)).to_list() == [{"total": 30}]


def test_process_table_function(db):
    db.execute("""
        CREATE TABLE orders (id int, amount int, ts timestamp, WATERMARK FOR ts AS ts);
        CREATE TABLE payments (order_id int, paid timestamp, WATERMARK FOR paid AS paid)""")
    orders, payments, day = db.table("orders"), db.table("payments"), datetime(2027, 1, 1)
    unpaid = db.process(
        db.create_function(Unpaid, returns={"amount": "int"}),
        order=orders.filter(orders.id > 0).partition_by("id"),
        pay=payments.partition_by(payments.order_id),
        least=5,
        on_time=[orders.ts, "paid"],
    ).materialize("unpaid")
    orders.insert({"id": [0, 1, 2, 3], "amount": [9, 10, 20, 1], "ts": [day] * 4})
    payments.insert([{"order_id": 1, "paid": day + timedelta(hours=1)}])
    for table in "orders", "payments":
        db.execute("CALL tidewell.advance_watermark($1, '2027-01-02')", table)
    assert unpaid.to_list() == [{"id": 2, "amount": 20, "rowtime": day + timedelta(hours=2)}]


def test_prediction(db, tmp_path):
    (tmp_path / "lengths.py").write_text(MODEL)
    db.execute(
        'CREATE MODEL "My model" INPUT (body text) OUTPUT (length int)'
        f" WITH (provider = 'python', class = 'lengths.Lengths', path = '{tmp_path}')"
    )
    notes = db.create_table("notes", {"n": [1, 2], "body": ["ebb", "flow"]})
    view = (
        notes.filter(notes.n > 1).predict("My model", notes.body).select(notes.n, "length").materialize("v")
    )
    db.execute("FLUSH")
    assert values(view) == [(2, 4)]


def test_what_cannot_be_sent_is_refused(db):
    def locked(n: int) -> int:
        with LOCK:
            return n

    def untyped(n):
        return n

    for code, message in [
        (locked, 'uses "LOCK"'),
        (untyped, 'SQL type of "n" is not known'),
        (lambda n: n, "lambda"),
        (Word, "needs the method eval"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            db.create_function(code)


@dataclass
class Part:
    text: str
    size: int


def test_a_decorator_takes_options_and_every_kind_of_annotation(db):
    notes = db.create_table("notes", {"n": [1, 2], "body": ["ebb flow", None]})

    @db.create_function(immutable=True)
    @tidewell.vectorized
    def doubled(n: pa.Int64Array) -> pa.Int64Array:
        return pc.multiply(n, 2)

    @db.create_function(strict=True, concurrency=2, timeout=timedelta(minutes=1), retry_delay="1 ms")
    async def parts(body: str) -> AsyncIterator[Part]:
        for each in body.split():
            yield Part(each, len(each))

    found = notes.expand(parts(notes.body)).select("text", "size", n=doubled(notes.n))
    assert values(found) == [("ebb", 3, 2), ("flow", 4, 2)]
    ((text,),) = db.execute("SELECT pg_get_functiondef('parts'::regproc)")
    assert re.search(r"concurrency\W+(TO\W+)?2", text)
    with pytest.raises(TypeError, match="inmutable"):
        db.create_function(inmutable=True)
