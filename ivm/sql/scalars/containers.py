"""Arrays and records: constructors, subscripts and fields."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, takewhile
from operator import is_not

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.containers import Subscript, field, fields, make_array, make_record
from ivm.expr.nodes import Case, Const, Expr, IsNull
from ivm.sql import limits
from ivm.sql.binder import Binder
from ivm.sql.flink.members import subscripted
from ivm.sql.parsing.tree import Node, bodies, error_at, placed_at, start_of, strings
from ivm.sql.scope import Item, Scope
from ivm.types import BOOL, JSONB, RECORD, SqlType, definition, type_named

Fields = list[tuple[str, Expr]]


def expand_star(node: Node, scope: Scope) -> Fields | None:
    """The columns of `*`, `name.*` or `(record).*`. None for any other expression."""
    match node:
        case {"ColumnRef": {"fields": [*qualifier, {"A_Star": _}], "location": location}}:
            names = strings(qualifier)
            if len(names) == 1 and not scope.find_item(names, location):
                argument = scope.binder.argument_named(names[0])
                if argument is not None:
                    return spread(scope.binder, argument)
            return [
                (name, scope.mention(owner, item, name, column, location))
                for owner, item in scope.star(names, location)
                for name, column in item.columns
            ]
        case {"A_Indirection": {"arg": arg, "indirection": [*steps, {"A_Star": _}]}}:
            return spread(scope.binder, scope.expr({"A_Indirection": {"arg": arg, "indirection": steps}}))
    return None


def is_record(type: SqlType) -> bool:
    """With known fields. An array of records has them too, and is not one."""
    return type.oid == RECORD.oid and type.fields is not None


def spread(binder: Binder, expr: Expr) -> Fields:
    return fields(binder.repeat(expr, len(expr.type.fields or ())))


def row_fields(body: Node, scope: Scope) -> list[Expr]:
    values: list[Expr] = []
    for node in body.get("args", ()):
        expanded = expand_star(node, scope)
        values += [scope.expr(node)] if expanded is None else [expr for _, expr in expanded]
    return values


def record(binder: Binder, values: Sequence[Expr]) -> Expr:
    """A literal stays untyped, for a cast of the record to read."""
    typed = (expr if isinstance(expr, Const) else binder.typed(expr) for expr in values)
    return _record_of(binder, [(f"f{place}", expr) for place, expr in enumerate(typed, 1)])


def _record_of(binder: Binder, values: Fields) -> Expr:
    """A record's type holds a copy of each of its fields' types."""
    pending = [expr.type for _, expr in values]
    while pending:
        inner = pending.pop().fields or ()
        binder.expand(len(inner))
        pending += (each.type for each in inner)
    return make_record(values)


def row(body: Node, scope: Scope) -> Expr:
    return record(scope.binder, row_fields(body, scope))


def whole_row(scope: Scope, owner: Scope, item: Item, location: int | None) -> Expr:
    values: Fields = [
        (name, scope.mention(owner, item, name, column, location)) for name, column in item.columns
    ]
    if item.scalar:
        return values[0][1]
    whole = _record_of(scope.binder, values)
    if item.present is None:
        return whole
    missing = IsNull(BOOL, (scope.mention(owner, item, "*", item.present, location),))
    return Case(whole.type, (missing, Const(whole.type, None), whole))


def array(body: Node, scope: Scope, target: SqlType | None = None) -> Expr:
    """Under a cast, the elements take the target's type instead of one of their own."""
    with scope.binder.deeper():
        elements = [
            array(node["A_ArrayExpr"], scope, target)
            if target and "A_ArrayExpr" in node
            else scope.expr(node)
            for node in body.get("elements", ())
        ]
    return make_array(scope.binder, elements, target)


def subscripts(steps: Sequence[Node], scope: Scope) -> list[Subscript]:
    return [
        Subscript(
            scope.expr(each["lidx"]) if "lidx" in each else None,
            scope.expr(each["uidx"]) if "uidx" in each else None,
            "is_slice" in each,
        )
        for each in bodies(steps)
    ]


def indirection(body: Node, scope: Scope) -> Expr:
    """Adjacent subscripts are applied together, as the dimensions of one array."""
    if len(body["indirection"]) > limits.MAX_NESTING:
        raise limits.too_deep()
    value = scope.expr(body["arg"])
    for indexes, steps in groupby(body["indirection"], lambda step: "A_Indices" in step):
        if indexes:
            given = subscripts(list(steps), scope)
            takes_subscripts = value.type == JSONB or definition(value.type).element
            with placed_at(scope.binder.locate(given[0].upper or value) if takes_subscripts else None):
                value = subscripted(scope.binder, value, given)
            continue
        for step in steps:
            if "A_Star" in step:
                message = 'row expansion via "*" is not supported here'
                raise error_at(start_of(body), SqlState.FEATURE_NOT_SUPPORTED, message)
            try:
                value = field(value, name := step["String"]["sval"])
            except SqlError:
                before = list(takewhile(partial(is_not, step), body["indirection"]))
                refuse_call_as_field(name, {"A_Indirection": {**body, "indirection": before}}, scope)
                raise
    return value


def refuse_call_as_field(name: str, argument: Node, scope: Scope) -> None:
    """Where `x` has no field `f`, PostgreSQL reads `x.f` as `f(x)`, if there is such a function."""
    with suppress(SqlError):
        type_named(name)  # It does not read `t.name` or `t.text` as a cast of the row.
        return
    location = start_of(argument)
    call = {"funcname": [{"String": {"sval": name}}], "args": [argument], "location": location}
    try:
        scope.expr({"FuncCall": call})
    except SqlError:
        return
    hint = f'There is no column or field "{name}". To call the function, write {name}(...).'
    raise unsupported(f"calling {name}() as if it were a column", hint=hint, position=location)
