"""`tidewell watch`: a view as a table in the terminal that follows its changes."""

from __future__ import annotations

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, repeat
from time import monotonic, process_time
from typing import TypeAlias

import click
import psycopg
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

import tidewell
from tidewell.commands.terminal import failure, printable

Row: TypeAlias = tuple[str | None, ...]

_REFRESH_SECONDS = 0.1
_HIGHLIGHT_SECONDS = 1.0
_OTHER_LINES = 6  # The table's frame and heading, the status, and the line that the cursor is on.
_LONGEST_CELL = 1000
_FIND = """
SELECT nspname, relname, attname, typcategory = 'N' AND typname NOT LIKE 'reg%'
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = pg_class.oid
JOIN pg_type t ON t.oid = atttypid WHERE pg_class.oid = $1::text::regclass AND attnum > 0 ORDER BY attnum"""


class Screen:
    """It shows the first rows that fit, in order of their columns."""

    def __init__(self, title: str, columns: Sequence[str], numeric: Sequence[bool]) -> None:
        self._title, self._columns, self._numeric = title, columns, numeric
        self._rows = Counter[Row]()
        self._keys: dict[Row, tuple[object, ...]] = {}
        self._total = 0
        self._shown: dict[Row, float] | None = None  # Each with when it appeared.
        self._first: list[Row] | None = None

    def apply(self, changes: Iterable[tidewell.Change]) -> None:
        for _, diff, values in changes:
            row, self._first = tuple(values.values()), None
            self._total += diff
            self._rows[row] += diff
            if self._rows[row]:
                self._keys[row] = tuple(chain.from_iterable(map(_order, row, self._numeric)))
            else:
                del self._rows[row], self._keys[row]

    def render(self, height: int, status: str) -> Group:
        room, now = max(height - _OTHER_LINES, 1), monotonic()
        if self._first is None or len(self._first) < min(room, len(self._keys)):
            self._first = heapq.nsmallest(room, self._keys, self._keys.__getitem__)
        rows = list(islice(chain.from_iterable(repeat(row, self._rows[row]) for row in self._first), room))
        if rows:
            self._shown = {row: 0 if self._shown is None else self._shown.get(row, now) for row in rows}
        table = Table()
        for name, is_number in zip(self._columns, self._numeric, strict=True):
            table.add_column(_cell(name), justify="right" if is_number else "left")
        for row in rows:
            is_new = self._shown and now - self._shown[row] < _HIGHLIGHT_SECONDS
            table.add_row(*map(_cell, row), style="bold green" if is_new else "")
        count = f"{self._total:,} {'row' if self._total == 1 else 'rows'}"
        count = f"the first {len(rows)} of {count}" if len(rows) < self._total else count
        return Group(table, Text(f"{printable(self._title)}: {count}. {status}", "dim", no_wrap=True))


def _order(text: str | None, is_number: bool) -> tuple[bool, object]:
    if text is None or (is_number and text == "NaN"):
        return True, text is None
    return False, Decimal(text) if is_number else text


def _cell(text: str | None) -> Text:
    shown = "null" if text is None else printable(text[:_LONGEST_CELL])
    return Text(shown, "dim" if text is None else "", no_wrap=True, overflow="ellipsis")


def watch(dsn: str, name: str) -> None:
    try:
        with suppress(KeyboardInterrupt), tidewell.connect(dsn) as database:
            if not (found := database.execute(_FIND, name)):
                raise click.ClickException(f"{printable(name)} has no columns")
            (schema, *_), (relation, *_), columns, numeric = zip(*found, strict=True)
            view, console = database.table(relation, schema=schema), Console()
            feed = view.select(*(view[each].cast("text") for each in columns)).subscribe()
            if console.is_terminal:
                _show(feed, Screen(name, columns, numeric), console)
            else:
                _list(feed, columns)
    except psycopg.Error as error:
        raise failure(error) from None


def _show(feed: tidewell.Feed, screen: Screen, console: Console) -> None:
    logging.getLogger("tidewell").setLevel(logging.ERROR)  # The status says so instead.
    with Live(console=console, auto_refresh=False) as live:
        while True:
            screen.apply(feed.poll(_HIGHLIGHT_SECONDS / 2))
            status = "Loading..." if feed.time is None else "Ctrl-C stops."
            started = process_time()
            live.update(
                screen.render(console.height, status if feed.connected else "Reconnecting..."), refresh=True
            )
            # However large the view is, half the time is left for reading its changes.
            until = monotonic() + max(_REFRESH_SECONDS, process_time() - started)
            while (left := until - monotonic()) > 0:
                screen.apply(feed.poll(left))


def _list(feed: tidewell.Feed, columns: Sequence[str]) -> None:
    click.echo("\t".join(["diff", *map(printable, columns)]))
    for _, diff, row in feed:
        cells = ("\\N" if each is None else printable(each) for each in row.values())
        click.echo("\t".join([f"{diff:+d}", *cells]))
