"""Values computed from a table's columns. Each operator means what it does in SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import NoReturn, TypeAlias

from tidewell.api.text import ColumnRef, Sql, Value, listed, literal, quoted, type_name

Column: TypeAlias = "str | Expr"  # Where a column is expected, a str is its name. Elsewhere it is a value.
Key: TypeAlias = "Column | Ordering"

_BARE_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def _operator(symbol: str, *, reflected: bool = False) -> Callable[[Expr, object], Expr]:
    def apply(self: Expr, other: object) -> Expr:
        left, right = (other, self) if reflected else (self, other)
        return _operation(operand(left), f" {symbol} ", operand(right))

    return apply


class Expr:
    """Made by `table.name`, `col`, `lit`, `call` and `case`, and by operators on those."""

    __array_ufunc__ = None  # A numpy number on the left leaves the operation to us.

    def __init__(self, sql: Sql, name: str | None = None, *, is_operation: bool = False) -> None:
        self._sql = sql
        self._name = name  # Of the result's column, unless it is given another.
        self._is_operation = is_operation

    def __repr__(self) -> str:
        return f"<Expr {self._sql.inlined()}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value in Python: use &, | and ~, with brackets")

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", reflected=True)
    __and__, __rand__ = _operator("AND"), _operator("AND", reflected=True)
    __or__, __ror__ = _operator("OR"), _operator("OR", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return self.is_null() if other is None else _operator("=")(self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return ~self.is_null() if other is None else _operator("<>")(self, other)

    def __invert__(self) -> Expr:
        return _operation("NOT ", operand(self))

    def __neg__(self) -> Expr:
        return _operation("- ", operand(self))

    def __getitem__(self, key: object) -> Expr:
        """Of an array, counted from 1, or of a jsonb or MAP value."""
        return Expr(Sql("(", self._sql, ")[", operand(key), "]"), self._name)

    __iter__ = None  # Python would otherwise try every subscript.

    def is_null(self) -> Expr:
        return _operation(operand(self), " IS NULL")

    def is_in(self, values: Iterable[object]) -> Expr:
        if isinstance(values, str | bytes):
            raise TypeError("is_in takes a list of values")
        items = list(values)
        if len({type(each) for each in items}) > 1 or any(isinstance(each, Expr) for each in items):
            return _operation(operand(self), " IN (", listed(map(operand, items)), ")")
        return _operation(operand(self), " = ANY (", Value(items), ")")

    def between(self, low: object, high: object) -> Expr:
        return _operation(operand(self), " BETWEEN ", operand(low), " AND ", operand(high))

    def like(self, pattern: str | Expr) -> Expr:
        return _operator("LIKE")(self, pattern)

    def cast(self, type: str) -> Expr:
        return Expr(Sql("CAST(", self._sql, f" AS {type_name(type)})"), self._name)

    def count(self, *, distinct: bool = False) -> Expr:
        return call("count", self, distinct=distinct)

    def sum(self) -> Expr:
        return call("sum", self)

    def avg(self) -> Expr:
        return call("avg", self)

    def min(self) -> Expr:
        return call("min", self)

    def max(self) -> Expr:
        return call("max", self)

    def filter(self, condition: Expr) -> Expr:
        """Of an aggregate: only these rows count."""
        return Expr(Sql(self._sql, " FILTER (WHERE ", operand(condition), ")"), self._name)

    def over(
        self,
        *,
        partition_by: Column | Iterable[Column] = (),
        order_by: Key | Iterable[Key] = (),
        preceding: int | timedelta | None = None,
    ) -> Expr:
        """Of an aggregate or window function. `preceding` limits its frame to so many rows, or so long."""
        clauses = []
        if keys := several(partition_by):
            clauses.append(Sql("PARTITION BY ", listed(column(each)._sql for each in keys)))
        if order := several(order_by):
            clauses.append(
                Sql("ORDER BY ", listed(Sql(each.expr._sql, each.direction) for each in map(ordering, order)))
            )
        if preceding is not None:
            unit = "ROWS" if isinstance(preceding, int) else "RANGE"
            clauses.append(Sql(f"{unit} {literal(preceding)} PRECEDING"))
        return Expr(Sql(self._sql, " OVER (", listed(clauses, " "), ")"), self._name)

    def asc(self, *, nulls_first: bool = False) -> Ordering:
        return Ordering(self, " NULLS FIRST" * nulls_first)

    def desc(self, *, nulls_first: bool = True) -> Ordering:
        return Ordering(self, " DESC" + " NULLS LAST" * (not nulls_first))


@dataclass(frozen=True, eq=False)
class Ordering:
    expr: Expr
    direction: str = ""


def col(name: str) -> Expr:
    """The column of this name, in whichever table the expression is used on."""
    return Expr(Sql(ColumnRef(name)), name)


def lit(value: object) -> Expr:
    """A Python value as an expression."""
    return value if isinstance(value, Expr) else Expr(Sql(Value(value)))


def call(function: str, /, *args: object, schema: str | None = None, distinct: bool = False) -> Expr:
    """Any function or aggregate that the server has, by name."""
    # Some, such as coalesce, are syntax, and are only found without quotes.
    spelled = function if schema is None and _BARE_NAME.fullmatch(function) else quoted(schema, function)
    arguments = listed(lit(each)._sql for each in args)
    return Expr(Sql(spelled, "(", "DISTINCT " * distinct, arguments, ")"), function)


def count() -> Expr:
    """Of rows."""
    return Expr(Sql("count(*)"), "count")


def case(*branches: tuple[Expr, object], otherwise: object = None) -> Expr:
    """The value of the first branch whose condition holds."""
    whens = (Sql(" WHEN ", lit(test)._sql, " THEN ", lit(value)._sql) for test, value in branches)
    return Expr(Sql("CASE", *whens, " ELSE ", lit(otherwise)._sql, " END"))


def _operation(*parts: Sql | str | Value) -> Expr:
    return Expr(Sql(*parts), is_operation=True)


def operand(value: object) -> Sql:
    expr = lit(value)
    return Sql("(", expr._sql, ")") if expr._is_operation else expr._sql


def column(given: object) -> Expr:
    if not isinstance(given, str | Expr):
        raise TypeError(f"{given!r} is neither a column's name nor an expression: wrap a value in lit()")
    return col(given) if isinstance(given, str) else given


def ordering(key: object) -> Ordering:
    return key if isinstance(key, Ordering) else Ordering(column(key))


def several(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def reference(expr: Expr) -> ColumnRef | None:
    """If it is only a column."""
    first, *others = expr._sql.parts
    return first if isinstance(first, ColumnRef) and not others else None
