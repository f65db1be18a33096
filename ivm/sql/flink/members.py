"""Reaching into a ROW with `a.b.c`, and into a MAP with `m[key]`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ivm.errors import SqlError, SqlState
from ivm.expr.containers import Subscript, field, subscript
from ivm.expr.nodes import Call, Expr
from ivm.expr.overloads import plain
from ivm.sql import limits
from ivm.sql.binder import Binder
from ivm.sql.scope import Scope
from ivm.types import RECORD, TEXT, definition


def dotted_name(scope: Scope, names: Sequence[str], location: int | None) -> Expr:
    """PostgreSQL's reading, as a column of a relation, comes first."""
    try:
        return scope.qualified_column(names[:-1], names[-1], location)
    except SqlError as error:
        if error.state.startswith("42P09") or len(names) > limits.MAX_NESTING:
            raise
        in_relation = len(names) > 2 and scope.find_item(names[:1], location) is not None
        if in_relation:
            value: Expr | None = scope.qualified_column(names[:1], names[1], location)
        else:
            value = scope.find_column(names[0], location)
        if value is None or value.type.oid != RECORD.oid:
            raise
    return reduce(field, names[1 + in_relation :], value)


def subscripted(binder: Binder, value: Expr, subscripts: Sequence[Subscript]) -> Expr:
    """A map takes one subscript at a time, and so does an array of them."""
    while subscripts and value.type.entries is not None:
        first, *subscripts = subscripts
        is_array = definition(value.type).element is not None
        value = subscript(binder, value, [first]) if is_array else _entry(binder, value, first)
    return subscript(binder, value, subscripts) if subscripts else value


def _entry(binder: Binder, map: Expr, given: Subscript) -> Expr:
    assert map.type.entries is not None
    if given.is_slice or given.upper is None:
        raise SqlError(SqlState.DATATYPE_MISMATCH, "a MAP has no slices")
    key_type, value_type = map.type.entries
    key = binder.cast(binder.require(given.upper, plain(key_type), "a MAP's subscript"), TEXT)
    return Call(value_type, "entry(jsonb,text)", (map, key))
