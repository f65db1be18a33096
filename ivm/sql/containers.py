"""Arrays and records: constructors, subscripts and fields."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.errors import unsupported
from ivm.expr.nodes import Expr
from ivm.sql.binder import Binder
from ivm.sql.scope import Item, Scope
from ivm.sql.tree import Node, strings
from ivm.types import SqlType


def expand_star(node: Node, scope: Scope) -> list[tuple[str, Expr]] | None:
    """The columns of `*` or `name.*`. None for any other expression."""
    match node:
        case {"ColumnRef": {"fields": [*qualifier, {"A_Star": _}], "location": location}}:
            return [
                (name, scope.mention(owner, item, name, column, location))
                for owner, item in scope.star(strings(qualifier), location)
                for name, column in item.columns
            ]
    return None


def row_fields(body: Node, scope: Scope) -> list[tuple[str, Expr]]:
    fields: list[tuple[str, Expr]] = []
    for node in body.get("args", ()):
        expanded = expand_star(node, scope)
        fields += [(f"f{len(fields) + 1}", scope.expr(node))] if expanded is None else expanded
    return fields


def record(binder: Binder, fields: Sequence[Expr]) -> Expr:
    raise unsupported("a row as a value")


def row(body: Node, scope: Scope) -> Expr:
    return record(scope.binder, [expr for _, expr in row_fields(body, scope)])


def whole_row(scope: Scope, owner: Scope, item: Item, location: int | None) -> Expr:
    fields = [scope.mention(owner, item, name, column, location) for name, column in item.columns]
    return fields[0] if item.scalar else record(scope.binder, fields)


def fields_if_record(binder: Binder, expr: Expr) -> list[Expr]:
    return [expr]


def array(body: Node, scope: Scope, target: SqlType | None = None) -> Expr:
    raise unsupported("ARRAY[...]")


def indirection(body: Node, scope: Scope) -> Expr:
    raise unsupported("a subscript or field selection")


def quantified(binder: Binder, name: str, value: Expr, array: Expr, *, every: bool) -> Expr:
    raise unsupported("ANY or ALL over an array")
