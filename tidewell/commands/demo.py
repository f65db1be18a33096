"""`tidewell demo`: a harbour's fish market, with sales coming in and one view shown as it changes."""

from __future__ import annotations

import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import psycopg
from rich.console import Console
from rich.live import Live
from rich.markup import escape
from rich.table import Table

from tidewell.child import ChildServer

Row: TypeAlias = tuple[Any, ...]
Change: TypeAlias = tuple[int, Row]  # How many copies of the row came (or went, if negative).
Display: TypeAlias = Callable[[list[Change]], None]

SCHEMA = """
CREATE TABLE boats (id int PRIMARY KEY, name text NOT NULL, harbour text NOT NULL);
CREATE TABLE sales (
    id bigint PRIMARY KEY,
    boat int NOT NULL,
    fish text NOT NULL,
    kilos int NOT NULL,
    price numeric(8, 2) NOT NULL,
    sold_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO boats VALUES
    (1, 'Kittiwake', 'Oban'), (2, 'Marigold', 'Oban'), (3, 'Petrel', 'Whitby'), (4, 'Halcyon', 'Whitby'),
    (5, 'Good Intent', 'Newlyn'), (6, 'Skua', 'Lerwick'), (7, 'Morning Star', 'Brixham');

CREATE MATERIALIZED VIEW takings AS
SELECT b.harbour, count(*) AS sales, sum(s.kilos) AS kilos, max(s.kilos) AS heaviest,
       sum(s.kilos * s.price) AS revenue
FROM sales s JOIN boats b ON b.id = s.boat
GROUP BY b.harbour;

CREATE MATERIALIZED VIEW best_catches AS
SELECT fish, place, kilos, boat
FROM (SELECT *, row_number() OVER (PARTITION BY fish ORDER BY kilos DESC, id) AS place FROM sales) ranked
WHERE place <= 3;

CREATE SINK payouts FROM takings WITH (connector = 'blackhole');

CREATE TABLE tide_gauge (
    centimetres int,
    read_at timestamptz,
    WATERMARK FOR read_at AS read_at - INTERVAL '1 second'
) WITH (
    connector = 'datagen', 'rows-per-second' = '20', retention = '1 hour',
    'fields.centimetres.min' = '180', 'fields.centimetres.max' = '260'
);

CREATE MATERIALIZED VIEW water_level AS
SELECT window_start, max(centimetres) AS highest, round(avg(centimetres), 1) AS mean
FROM TUMBLE(tide_gauge, read_at, INTERVAL '10 seconds')
GROUP BY window_start, window_end;
"""
COLUMNS = ("harbour", "sales", "kilos", "heaviest", "revenue")
PRICES = {"cod": 7.0, "haddock": 5.5, "herring": 1.5, "mackerel": 2.0, "sole": 19.0}
BOATS = 7
SALES_KEPT = 500
PAUSE_SECONDS = 0.25

INVITATION = """\
Tidewell is running, on a temporary directory.{console}

Join in from another terminal:

    psql {dsn}

    SELECT * FROM best_catches ORDER BY fish, place;
    UPDATE boats SET harbour = 'Atlantis' WHERE id = 1;
    COPY (SUBSCRIBE takings) TO STDOUT;

Below is the view takings, a join and GROUP BY over sales, as SUBSCRIBE reports it. Ctrl-C stops.
"""


def run(port: int) -> None:
    signals: list[int] = []  # Not an Event: a handler may interrupt the very thread that holds its lock.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        with (
            tempfile.TemporaryDirectory(prefix="tidewell-demo-") as data,
            ChildServer(Path(data), port, http=True) as server,
        ):
            trade_and_watch(server.dsn, server.http_url, lambda: bool(signals))
    except Exception:
        if not signals:  # Ctrl-C reaches the server too, which may hang up first.
            raise


def trade_and_watch(dsn: str, http_url: str | None, is_stopping: Callable[[], bool]) -> None:
    with psycopg.connect(dsn, autocommit=True) as market, psycopg.connect(dsn) as feed:
        market.execute(SCHEMA)
        feed.execute("DECLARE changes CURSOR FOR SUBSCRIBE takings")
        print(
            INVITATION.format(dsn=dsn, console=f" Its console is at {http_url}" if http_url else ""),
            flush=True,
        )
        console = Console()
        with live_table(console) if console.is_terminal else plain_lines() as display:
            sale = 0
            while not is_stopping():
                sale += 1
                trade(market, sale)
                rows = feed.execute("FETCH ALL changes WITH (TIMEOUT = '100ms')").fetchall()
                display([(diff, tuple(row)) for _, diff, *row in rows])
                time.sleep(PAUSE_SECONDS)


def trade(market: psycopg.Connection[Row], sale: int) -> None:
    """One new sale, now and then a corrected weight, and the oldest sale forgotten."""
    fish = random.choice(list(PRICES))
    price = PRICES[fish] * random.uniform(0.8, 1.2)
    market.execute(
        "INSERT INTO sales (id, boat, fish, kilos, price) VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
        (sale, random.randint(1, BOATS), fish, random.randint(5, 400), price),
    )
    if sale % 5 == 0:
        market.execute("UPDATE sales SET kilos = kilos - 1 WHERE id = %s", (sale - random.randrange(5),))
    market.execute("DELETE FROM sales WHERE id = %s", (sale - SALES_KEPT,))


@contextmanager
def plain_lines() -> Iterator[Display]:
    def display(changes: list[Change]) -> None:
        for diff, row in changes:
            print(f"{diff:+d}", *row, sep="\t", flush=True)

    print("diff", *COLUMNS, sep="\t")
    yield display


@contextmanager
def live_table(console: Console) -> Iterator[Display]:
    view: Counter[Row] = Counter()

    def display(changes: list[Change]) -> None:
        nonlocal view
        for diff, row in changes:
            view[row] += diff
        view = +view
        changed = {row for _, row in changes}
        table = Table(*COLUMNS)
        for column in table.columns[1:]:
            column.justify = "right"
        for row in sorted(view.elements(), key=str):
            table.add_row(
                *(escape(str(value)) for value in row), style="bold green" if row in changed else ""
            )
        live.update(table, refresh=True)

    with Live(console=console, auto_refresh=False) as live:
        yield display
