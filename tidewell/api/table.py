"""The Table API. A table is a query that has not run yet, and each method gives a new one."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

from tidewell.api import joins
from tidewell.api.expressions import Column, Expr, Key, column, operand, ordering, reference, several
from tidewell.api.feed import Feed
from tidewell.api.query import Query, unique
from tidewell.api.text import ColumnRef, Sql, listed, literal, quoted, with_options

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow as pa

    from tidewell.api.database import Database

Length: TypeAlias = timedelta | str  # A str is an interval, such as "5 minutes".

_WINDOW_COLUMNS = ("window_start", "window_end", "window_time")
_ROWS_SHOWN = 10


class Table:
    """Its columns are attributes. One that has a method's name is `table["name"]`."""

    def __init__(self, database: Database, query: Query) -> None:
        self._database = database
        self._query = query

    @property
    def columns(self) -> list[str]:
        return list(self._query.outputs)

    def __getitem__(self, name: str) -> Expr:
        if name not in self._query.outputs:
            raise KeyError(self._query.no_column(name))
        return Expr(Sql(ColumnRef(name, self._query.owner)), name)

    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):  # Notebooks and copy look for such names, whatever the columns are called.
            raise AttributeError(name)
        if name not in self._query.outputs:
            raise AttributeError(self._query.no_column(name))
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self.columns)]

    # Building

    def filter(self, *conditions: Expr) -> Table:
        """The rows for which all hold."""
        query = self._query.plain()
        tests = (query.resolved(operand(column(each))) for each in conditions)
        return self._next(replace(query, where=(*query.where, *tests)))

    def select(self, /, *columns: Column, **named: Column) -> Table:
        return Table(self._database, self._query.projected(unique(_named(columns, named))))

    def with_columns(self, /, **named: Column) -> Table:
        """Adds columns, or replaces those of the same name."""
        return self.select(**{name: self[name] for name in self.columns} | named)

    def distinct(self) -> Table:
        query = self._query
        return self._next(replace(query.nested("t") if query.order or query.ending else query, distinct=True))

    def group_by(self, /, *keys: Column, **named: Column) -> Groups:
        return Groups(self, _named(keys, named))

    def agg(self, /, *aggregates: Expr, **named: Expr) -> Table:
        """One row, over all the rows."""
        return self.group_by().agg(*aggregates, **named)

    def order_by(self, *keys: Key) -> Table:
        query, order = self._query, [ordering(each) for each in keys]
        refs = [ref for each in order if (ref := reference(each.expr))]
        if query.is_plain or query.ending or len(refs) < len(order):
            query = query.plain()
            terms = [query.resolved(each.expr._sql) for each in order]
        else:
            terms = [Sql(quoted(query.name_of(ref))) for ref in refs]
        directed = (Sql(term, each.direction) for term, each in zip(terms, order, strict=True))
        return self._next(replace(query, order=tuple(directed)))

    def limit(self, count: int, *, offset: int = 0) -> Table:
        query = self._query.nested("t") if self._query.ending else self._query
        ending = f"\nLIMIT {operator.index(count)}" + f" OFFSET {operator.index(offset)}" * bool(offset)
        return self._next(replace(query, ending=ending))

    def join(
        self,
        other: Table,
        on: Expr | str | Iterable[str] | None = None,
        *,
        how: joins.JoinKind = "inner",
        as_of: Column | None = None,
    ) -> Table:
        """`on` is a condition, or names that both have. `as_of` makes it a temporal join."""
        return Table(self._database, joins.join(self._query, self._beside(other), on, how, as_of))

    def union_all(self, other: Table) -> Table:
        """Columns are matched by name."""
        if set(other.columns) != set(self.columns):
            raise ValueError(f"the columns {other.columns} are not {self.columns}")
        second = self._beside(other.select(*self.columns))
        both = Sql("((", self._query.sql, ")\nUNION ALL\n(", second.sql, "))")
        return self._next(Query.of(both, "t", self.columns))

    def expand(self, call: Expr) -> Table:
        """Each row beside each that a table-returning function gives for it."""
        left = self._query.plain(unordered=True)
        alias, item = joins.free_alias(left, call._name or "t"), left.resolved(call._sql)
        probe = Sql(f"SELECT {quoted(alias)}.* FROM ", left.source, ", ", item, f" AS {quoted(alias)}")
        right = Query.of(item, alias, self._database._columns(probe))
        query = joins.side_by_side(left, right, Sql("\nCROSS JOIN LATERAL ", right.source))
        return Table(self._database, query)

    def tumble(self, time: Column, size: Length, *, offset: Length | None = None) -> Table:
        """Adds window_start, window_end and window_time, as `hop`, `cumulate` and `session` do."""
        return self._windows("TUMBLE", time, size, offset)

    def hop(self, time: Column, slide: Length, size: Length, *, offset: Length | None = None) -> Table:
        return self._windows("HOP", time, slide, size, offset)

    def cumulate(self, time: Column, step: Length, size: Length, *, offset: Length | None = None) -> Table:
        return self._windows("CUMULATE", time, step, size, offset)

    def session(self, time: Column, gap: Length, *, partition_by: Column | Iterable[Column] = ()) -> Table:
        return self._windows("SESSION", time, gap, keys=several(partition_by))

    def partition_by(self, *keys: Column) -> Partitions:
        """As an argument of `Database.process`."""
        return Partitions(self, self._argument(keys))

    def predict(self, model: str, *inputs: Column, schema: str | None = None) -> Table:
        """Adds a model's outputs for these columns."""
        arguments = f", MODEL {quoted(schema, model)}, DESCRIPTOR({self._listed(inputs)}))"
        return self._next(self._database._all_of(Sql("ML_PREDICT(", self._query.as_argument, arguments)))

    def _next(self, step: Query) -> Table:
        kept = {name: name for name in step.outputs}
        return Table(self._database, self._query.followed_by(step, kept))

    def _beside(self, other: Table) -> Query:
        if other._database.dsn != self._database.dsn:
            raise ValueError("the tables are in different databases")
        return other._query

    def _listed(self, columns: Iterable[object]) -> str:
        refs = [reference(column(each)) for each in columns]
        if None in refs:
            raise ValueError("only a column can stand here: compute it first, with with_columns()")
        return ", ".join(quoted(self._query.name_of(ref)) for ref in refs if ref)

    def _argument(self, keys: Iterable[object]) -> Sql:
        names = self._listed(keys)
        return Sql(self._query.as_argument, f" PARTITION BY ({names})" if names else "")

    def _windows(
        self, kind: str, time: Column, *lengths: Length | None, keys: Iterable[object] = ()
    ) -> Table:
        constants = (literal(each) for each in lengths if each is not None)
        arguments = listed([self._argument(keys), f"DESCRIPTOR({self._listed([time])})", *constants])
        kept = {name: name for name in self.columns if name not in _WINDOW_COLUMNS}
        step = Query.of(Sql(f"{kind}(", arguments, ")"), "t", [*kept, *_WINDOW_COLUMNS])
        return Table(self._database, self._query.followed_by(step, kept))

    # Running

    def to_sql(self) -> str:
        """With its values written in. When it runs, they are sent as parameters."""
        return self._query.sql.inlined()

    def to_list(self) -> list[dict[str, Any]]:
        return list(self)

    def to_arrow(self) -> pa.Table:
        from tidewell.api.arrow_output import fetch

        with self._database._cursor() as cursor:
            return fetch(cursor, self._query.sql, self.columns)

    def to_pandas(self) -> pandas.DataFrame:
        frame: pandas.DataFrame = self.to_arrow().to_pandas()
        return frame

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        (text, params), names = self._query.sql.bound(), self.columns
        return (dict(zip(names, row, strict=True)) for row in self._database.execute(text, *params))

    def insert(self, data: object) -> int:
        """Of another table, or any data that `Database.create_table` takes. Gives the number of rows."""
        from tidewell.api.arrow_input import batches_of, copy_in

        if (relation := self._query.relation) is None:
            raise ValueError("rows can only be inserted into a table as Database.table() gives it")
        with self._database._cursor() as cursor:
            if not isinstance(data, Table):
                return copy_in(cursor, relation, batches_of(data))
            names = ", ".join(map(quoted, data.columns))
            return cursor.execute(
                f"INSERT INTO {relation} ({names})\n{self._beside(data).sql.inlined()}"
            ).rowcount

    def materialize(
        self,
        name: str,
        *,
        schema: str | None = None,
        replace: bool = False,
        emit_on_close: bool = False,
        **options: object,
    ) -> Table:
        """Makes it a materialized view, which the server keeps current, and gives that."""
        self._database.execute(
            f"CREATE {'OR REPLACE ' * replace}MATERIALIZED VIEW {quoted(schema, name)}{with_options(options)}"
            f" AS\n{self.to_sql()}" + "\nEMIT ON WINDOW CLOSE" * emit_on_close
        )
        return self._database.table(name, schema=schema)

    def subscribe(self, *, snapshot: bool = True, after: int | None = None) -> Feed:
        """Its present rows and then each change, or only the changes after a time that a feed gave."""
        return self._database._feed(self._query.sql, self.columns, snapshot, after)

    # Showing

    def __repr__(self) -> str:
        return f"<Table {self._query.relation or 'query'} ({', '.join(self.columns)})>"

    def _repr_html_(self) -> str:
        def line(tag: str, values: Iterable[object]) -> str:
            cells = (f"<{tag}>{'' if each is None else escape(str(each))}</{tag}>" for each in values)
            return f"<tr>{''.join(cells)}</tr>"

        rows = self.limit(_ROWS_SHOWN + 1).to_list()
        body = "".join(line("td", row.values()) for row in rows[:_ROWS_SHOWN])
        more = f"<caption>The first {_ROWS_SHOWN} rows</caption>" * (len(rows) > _ROWS_SHOWN)
        # The classes keep a notebook from reading text between dollar signs as mathematics.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">{more}<thead>{line("th", self.columns)}</thead>'
            f"<tbody>{body}</tbody></table>"
        )


@dataclass(frozen=True, eq=False)
class Groups:
    _table: Table
    _keys: list[tuple[str, Expr]]

    def agg(self, /, *aggregates: Expr, **named: Expr) -> Table:
        """A row for each group: its keys, and then these."""
        outputs = unique([*self._keys, *_named(aggregates, named)])
        return Table(self._table._database, self._table._query.projected(outputs, len(self._keys)))


@dataclass(frozen=True, eq=False)
class Partitions:
    _table: Table
    _sql: Sql


def _named(columns: Iterable[Column], named: Mapping[str, Column]) -> list[tuple[str, Expr]]:
    pairs = []
    for expr in map(column, columns):
        if expr._name is None:
            raise ValueError(f"{expr!r} needs a name: give it as a keyword argument")
        pairs.append((expr._name, expr))
    return [*pairs, *((name, column(each)) for name, each in named.items())]
