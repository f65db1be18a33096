"""Runs a statement on Tidewell and on PostgreSQL, and compares all that a client can see of it."""

from collections import Counter
from dataclasses import dataclass

import psycopg


@dataclass(frozen=True)
class Outcome:
    sqlstate: str | None = None  # None if it succeeded.
    message: str | None = None
    tag: str | None = None
    names: tuple[str, ...] = ()
    oids: tuple[int, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()  # As the server wrote them, so 1.0 differs from 1.00.
    detail: str | None = None


def outcome(connection, statement, params=None, *, data=None):
    """Of the last statement, if there are several. `data` is for COPY FROM STDIN."""
    try:
        if data is not None:
            with (cursor := connection.cursor()).copy(statement) as copy:
                copy.write(data)
            return Outcome(tag=f"COPY {cursor.rowcount}")
        cursor = connection.execute(statement, params, prepare=False)
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        return Outcome(
            sqlstate=error.sqlstate, message=error.diag.message_primary, detail=error.diag.message_detail
        )
    while cursor.nextset():
        pass
    result = cursor.pgresult
    fields = range(result.nfields)

    def text(row, field):
        value = result.get_value(row, field)
        return None if value is None else value.decode()

    return Outcome(
        tag=cursor.statusmessage,
        names=tuple(result.fname(field).decode() for field in fields),
        oids=tuple(result.ftype(field) for field in fields),
        rows=tuple(tuple(text(row, field) for field in fields) for row in range(result.ntuples)),
    )


def difference(got, want, *, ordered=False, messages=False):
    """How Tidewell's outcome differs from PostgreSQL's, or None."""
    if got.sqlstate != want.sqlstate or (messages and got.message != want.message):
        return f"got {got.sqlstate} {got.message or got.tag}, want {want.sqlstate} {want.message or want.tag}"
    if (got.names, got.oids) != (want.names, want.oids):
        return f"got columns {got.names} {got.oids}, want {want.names} {want.oids}"
    extra, missing = Counter(got.rows) - Counter(want.rows), Counter(want.rows) - Counter(got.rows)
    if extra or missing:
        return f"extra rows {list(extra.elements())[:20]}, missing rows {list(missing.elements())[:20]}"
    if ordered and got.rows != want.rows:
        return f"got rows in the order {got.rows[:20]}, want {want.rows[:20]}"
    return None if got.tag == want.tag else f"got tag {got.tag}, want {want.tag}"


def assert_same(tidewell, postgres, statement, params=None, *, ordered=False, messages=False):
    """Rows, names, type OIDs, tag and SQLSTATE agree. Returns the outcome."""
    got, want = outcome(tidewell, statement, params), outcome(postgres, statement, params)
    problem = difference(got, want, ordered=ordered, messages=messages)
    assert problem is None, f"{statement}\n{problem}"
    return got


def recomputed(definitions):
    """The same definitions for PostgreSQL, where only a plain view is always current."""
    return definitions.replace("WITH (append_only = true)", "").replace("MATERIALIZED VIEW", "VIEW")
