"""A random run: views, writes and restarts. How to draw one, play it, and cut a failing one down."""

import random
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from tests.random_queries.forms import FAMILIES
from tests.random_queries.generator import Column, Generator, numbered
from tests.support.compare import difference, outcome, recomputed
from tests.support.postgres import empty
from tests.support.server import Server

TABLES = {
    "keyed": {"id": "int", "a": "int", "n": "numeric", "t": "text", "d": "date"},
    "bag": {"a": "int", "b": "int", "f": "float8", "t": "text", "ok": "boolean"},
    "pairs": {"a": "int", "g": "bigint", "n": "numeric", "ts": "timestamp", "span": "interval"},
    "log": {"a": "int", "b": "int", "g": "bigint", "t": "text"},
}
KEYS = {"keyed": ("id",), "pairs": ("a", "g")}
SCHEMA = """\
CREATE TABLE keyed (id int PRIMARY KEY, a int, n numeric(12, 2), t text, d date);
CREATE TABLE bag (a int, b int, f float8, t text, ok boolean);
CREATE TABLE pairs (a int, g bigint, n numeric, ts timestamp, span interval, UNIQUE (a, g));
CREATE TABLE log (a int, b int, g bigint, t text) WITH (append_only = true);
CREATE INDEX ON bag (a);
CREATE INDEX ON keyed (t, a)"""
VIEWS, WRITES, MOST_ROWS = 6, 14, 2000
SHRINK_SECONDS = 20


@dataclass(frozen=True)
class Write:
    statements: tuple[str, ...]

    def __str__(self):
        return "; ".join(self.statements) + ";"  # Sent as one string, they are one transaction.

    def simpler(self):
        return [Write((statement,)) for statement in self.statements if len(self.statements) > 1]


@dataclass(frozen=True)
class View:
    name: str
    query: str
    parts: tuple[str, ...]

    def __str__(self):
        return f"CREATE MATERIALIZED VIEW {self.name} AS {self.query};"

    def simpler(self):
        smaller = sorted((part for part in self.parts if len(part) < len(self.query)), key=len)
        return [replace(self, query=part) for part in smaller]


@dataclass(frozen=True)
class Restart:
    kill: bool

    def __str__(self):
        return f"-- Restart the server with {'SIGKILL' if self.kill else 'SIGTERM'}."

    def simpler(self):
        return []


def columns_of(table):
    return [Column(name, type) for name, type in TABLES[table].items()]


def draw_insert(g, table):
    def value(column):
        return str(g.random.randrange(12)) if column.sql == "id" else g.literal(column.type)

    rows = [f"({', '.join(map(value, columns_of(table)))})" for _ in range(g.random.randint(1, 5))]
    statement = f"INSERT INTO {table} VALUES {', '.join(rows + rows[: g.choice([0, 0, 1])])}"
    if table in KEYS:
        upsert = f" ON CONFLICT ({', '.join(KEYS[table])}) DO UPDATE SET n = excluded.n"
        statement += g.choice(["", upsert, *[" ON CONFLICT DO NOTHING"] * 4])
    return statement


def draw_statement(g):
    table = g.choice(list(TABLES))
    if table == "log" or g.chance(0.35):
        return draw_insert(g, table)
    scope = columns_of(table)
    condition = g.choice([f"a = {g.literal('int')}", g.compound("boolean", scope, 1)])
    if g.chance(0.05):
        return f"TRUNCATE {table}"
    if g.chance(0.35):
        return f"DELETE FROM {table} WHERE {condition}"
    # Whether moving several keys at once collides depends on the order of the rows.
    if table == "keyed" and g.chance(0.2):
        return f"UPDATE keyed SET id = {g.random.randrange(12)} WHERE id = {g.random.randrange(12)}"
    targets = g.some([column for column in scope if column.sql not in KEYS.get(table, ())], 1, 2)
    changes = ", ".join(f"{column.sql} = {g.expression(column.type, scope)}" for column in targets)
    return f"UPDATE {table} SET {changes} WHERE {condition}"


def draw_view(g, name, postgres):
    """Draws again if PostgreSQL cannot plan the query (some full joins), or its answer is huge or empty."""
    for _ in range(100):
        g.parts.clear()
        query = g.query(g.choice([0, 1, 1, 2]))
        tried = outcome(postgres, query.sql)
        assert tried.sqlstate in (None, "0A000"), f"{query.sql}\n{tried.message}"
        if 0 < len(tried.rows) <= MOST_ROWS:
            break
    if len(tried.rows) < 30 and g.chance(0.4):
        g.tables[name] = numbered(query.types)
    return View(name, query.sql, tuple(g.parts))


def draw(family, seed, postgres):
    g = Generator(
        random.Random(f"{family} {seed}"), {name: columns_of(name) for name in TABLES}, *FAMILIES[family]
    )
    writes = [Write((draw_insert(g, table),)) for table in [*TABLES, *TABLES]]
    for _ in range(WRITES):
        writes.append(Write(tuple(draw_statement(g) for _ in range(g.choice([1, 1, 2, 4])))))
    empty(postgres)
    postgres.execute(recomputed(SCHEMA))
    for write in writes:
        outcome(postgres, str(write))

    moments = sorted(g.choice([0, g.random.randrange(len(writes))]) for _ in range(VIEWS))
    steps = []
    for moment, write in enumerate(writes):
        for _ in range(moments.count(moment)):
            steps.append(draw_view(g, g.name("v"), postgres))
            postgres.execute(recomputed(str(steps[-1])))
        steps.append(write)
        if g.chance(0.1):
            steps.append(Restart(kill=g.chance(0.5)))
    return steps


def play(steps, profile, postgres):
    """The first difference from PostgreSQL and the steps that led to it, or None."""
    empty(postgres)
    postgres.execute(recomputed(SCHEMA))
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory) / "data", profile) as server:
        tidewell = server.connect()
        tidewell.execute(SCHEMA)
        views = []
        try:
            for done, step in enumerate(steps, 1):
                problem = None
                match step:
                    case Restart(kill):
                        tidewell.close()
                        server.restart(kill=kill)
                        tidewell = server.connect()
                    case Write():
                        problem = difference(outcome(tidewell, str(step)), outcome(postgres, str(step)))
                    case View():
                        if outcome(postgres, recomputed(str(step))).sqlstate:
                            return None  # Shrinking took away a view that this one reads.
                        views.append(step)
                        problem = outcome(tidewell, str(step)).message
                if problem := problem or first_wrong(views, done, tidewell, postgres):
                    return problem, steps[:done]
        except psycopg.OperationalError as error:
            return f"{error}\n{server.output}", steps[:done]
        finally:
            tidewell.close()
    return None


def first_wrong(views, turn, tidewell, postgres):
    """Reads every view, and runs the query of the one whose turn it is."""
    for position, view in enumerate(views):
        read = f"SELECT * FROM {view.name}"
        want = outcome(postgres, read)
        for statement in [read, view.query] if position == turn % len(views) else [read]:
            if problem := difference(outcome(tidewell, statement), want):
                return f"{statement}\n{problem}"
    return None


def shrink(problem, steps, profile, postgres):
    """Drops or simplifies one step at a time, for as long as the run still fails."""
    deadline = time.monotonic() + SHRINK_SECONDS
    position = len(steps)
    while position > 0 and time.monotonic() < deadline:
        position = min(position, len(steps)) - 1
        for stand_in in [[], *([simpler] for simpler in steps[position].simpler())]:
            if failure := play(steps[:position] + stand_in + steps[position + 1 :], profile, postgres):
                problem, steps = failure
                break
    return problem, steps


def script(steps):
    return "\n".join([SCHEMA + ";", *map(str, steps)])
