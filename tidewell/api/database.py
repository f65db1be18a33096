"""A connection to a server, and the two ways to get one."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack, overload

import psycopg
from psycopg import generators
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tidewell.address import DEFAULT_HOST, DEFAULT_PORT, url
from tidewell.api.embedded import serving
from tidewell.api.expressions import Column, operand, several
from tidewell.api.feed import Connection, Feed
from tidewell.api.functions import Code, Function, FunctionOptions, definition
from tidewell.api.query import Query
from tidewell.api.table import Partitions, Table
from tidewell.api.text import Sql, listed, quoted, with_options

# A server that vanishes without a word is given up on within half a minute.
_DEFAULTS: dict[str, str | int | None] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "client_encoding": "UTF8",
}
_SHARED_WITH_FEEDS = ("role", "search_path", "TimeZone")


def connect(dsn: str | None = None) -> Database:
    """To a running server: by default the one at TIDEWELL_DSN, or else where `tidewell serve` listens."""
    return Database(dsn or os.environ.get("TIDEWELL_DSN") or url(DEFAULT_HOST, DEFAULT_PORT))


def start(data: str | os.PathLike[str] | None = None, *, port: int = 0) -> Database:
    """Runs a server on a directory, by default a temporary one, until it is closed or this program ends."""
    with ExitStack() as resources:
        if data is None:
            data = resources.enter_context(tempfile.TemporaryDirectory(prefix="tidewell-"))
        dsn = resources.enter_context(serving(Path(data), port))
        database = Database(dsn, os.environ.get("TIDEWELL_PASSWORD"))
        database._resources = resources.pop_all()
    return database


def _open(conninfo: str, settings: Iterable[tuple[str, str]] = ()) -> Connection:
    connection = psycopg.connect(conninfo, autocommit=True, cursor_factory=psycopg.RawCursor)
    connection.prepare_threshold = None  # A view may be replaced by one with other columns.
    for name, value in settings:
        connection.execute("SELECT set_config($1, $2, false)", (name, value))
    return connection


class Database:
    """Made by `start` or `connect`. Each call commits by itself, unless it is within `transaction`."""

    def __init__(self, dsn: str, password: str | None = None) -> None:
        self.dsn = dsn
        self._conninfo = make_conninfo("", **{**_DEFAULTS, "password": password, **conninfo_to_dict(dsn)})
        self._connection = _open(self._conninfo)
        self._transactions = 0
        self._feeds = weakref.WeakSet[Feed]()
        self._resources = ExitStack()

    def execute(self, statement: str, /, *params: object) -> list[tuple[Any, ...]]:
        """Any SQL, in which $1, $2... stand for the parameters. Gives the last statement's rows, if any."""
        with self._cursor() as cursor:
            cursor.execute(statement, params or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits at the end of its `with` block, or rolls back at an exception. It may be nested."""
        with self._live().transaction():
            self._transactions += 1
            try:
                yield
            finally:
                self._transactions -= 1

    def table(self, name: str, *, schema: str | None = None) -> Table:
        """A table or view. Its name is taken letter for letter."""
        relation = quoted(schema, name)
        query = Query.of(relation, name, self._columns(Sql(f"TABLE {relation}")))
        return Table(self, Query(query.source, query.aliases, query.outputs, relation=relation))

    def sql(self, query: str) -> Table:
        """A query, to build on."""
        return Table(self, self._all_of(Sql("(", query.strip().rstrip(";"), "\n)")))

    def create_table(
        self,
        name: str,
        data: object,
        *,
        schema: str | None = None,
        primary_key: str | Iterable[str] = (),
        **options: object,
    ) -> Table:
        """With the columns and rows of Arrow, pandas or polars data, a dict of lists or a list of dicts."""
        from tidewell.api.arrow_input import batches_of, copy_in, sql_type

        batches, relation = batches_of(data), quoted(schema, name)
        parts = [f"{quoted(field.name)} {sql_type(field)}" for field in batches.schema]
        if key := several(primary_key):
            parts.append(f"PRIMARY KEY ({', '.join(quoted(str(each)) for each in key)})")
        with self.transaction(), self._cursor() as cursor:
            cursor.execute(f"CREATE TABLE {relation} ({', '.join(parts)}){with_options(options)}")
            copy_in(cursor, relation, batches)
            return self.table(name, schema=schema)

    @overload
    def create_function(self, code: Code, /, **options: Unpack[FunctionOptions]) -> Function: ...

    @overload
    def create_function(self, /, **options: Unpack[FunctionOptions]) -> Callable[[Code], Function]: ...

    def create_function(
        self, code: Code | None = None, /, **options: Unpack[FunctionOptions]
    ) -> Function | Callable[[Code], Function]:
        """Sends the source of a function or class. It is also a decorator, with or without options."""
        if unknown := options.keys() - FunctionOptions.__optional_keys__:
            raise TypeError(f"create_function() got an unexpected keyword argument {min(unknown)!r}")

        def create(code: Code) -> Function:
            function = Function(options.get("name") or code.__name__.lower(), options.get("schema"))
            self.execute(definition(function, code, options))
            return function

        return create if code is None else create(code)

    def process(
        self, function: Function | str, /, *, on_time: Column | Iterable[Column] = (), **args: object
    ) -> Table:
        """Calls a process table function. A table among the arguments is `table.partition_by(...)`."""
        name = quoted(function) if isinstance(function, str) else quoted(function.schema, function.name)
        given = [Sql(f"{quoted(key)} => ", _process_argument(value)) for key, value in args.items()]
        if times := several(on_time):
            tables = [each._table if isinstance(each, Partitions) else each for each in args.values()]
            names = dict.fromkeys(_time_column(each, tables) for each in times)
            given.append(Sql(f"on_time => DESCRIPTOR({', '.join(names)})"))
        source = Sql(f"{name}(", listed(given), ")")
        columns = [*self._all_of(source).outputs]
        columns += ["rowtime"] * (bool(times) and "rowtime" not in columns)
        return Table(self, Query.of(source, "t", columns))

    def close(self) -> None:
        """Ends its feeds, and stops the server if `start` ran it."""
        with self._resources:
            for feed in list(self._feeds):
                feed.close()
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        given = conninfo_to_dict(self.dsn)
        return f"<Database {' '.join(f'{key}={given[key]}' for key in ('host', 'port') if key in given)}>"

    def _live(self) -> Connection:
        """A call that loses the connection fails, since it may have taken effect. The next gets a new one."""
        if self._connection.broken and not self._transactions:
            self._connection = _open(self._conninfo)
        return self._connection

    def _cursor(self) -> psycopg.Cursor[tuple[Any, ...]]:
        return self._live().cursor()

    def _columns(self, query: Sql) -> list[str]:
        """Of a query, which is not run."""
        connection, text = self._live(), query.inlined().encode()
        raw = connection.pgconn
        with connection.lock:
            for send in partial(raw.send_prepare, b"", text), partial(raw.send_describe_prepared, b""):
                send()  # The calls that wait by themselves hold up every other thread.
                result = connection.wait(generators.execute(raw))[0]
                if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                    raise psycopg.errors.error_from_result(result)
        return [(result.fname(place) or b"").decode() for place in range(result.nfields)]

    def _all_of(self, source: Sql) -> Query:
        return Query.of(source, "t", self._columns(Sql("SELECT * FROM ", source, ' AS "t"')))

    def _feed(self, query: Sql, columns: Sequence[str], snapshot: bool, after: int | None) -> Feed:
        settings = self.execute(
            "SELECT name, current_setting(name) FROM unnest($1::text[]) AS name", list(_SHARED_WITH_FEEDS)
        )
        feed = Feed(partial(_open, self._conninfo, settings), query, columns, snapshot, after)
        self._feeds.add(feed)
        return feed


def _process_argument(value: object) -> Sql:
    if isinstance(value, Table):
        value = value.partition_by()
    return value._sql if isinstance(value, Partitions) else Sql(operand(value).inlined())


def _time_column(time: object, arguments: Iterable[object]) -> str:
    problem = LookupError("on_time needs a table among the arguments")
    for table in arguments:
        try:
            if isinstance(table, Table):
                return table._listed([time])
        except LookupError as error:
            problem = error
    raise problem
