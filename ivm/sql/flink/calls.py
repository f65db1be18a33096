"""Flink's functions whose arguments are not all plain values. A user's function of one name hides it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.flink import json_paths
from ivm.expr.flink.units import MONTHS_IN, UNITS
from ivm.expr.nodes import Call, Case, Coalesce, Const, Expr, IsNull
from ivm.sql.binder import Binder, type_name
from ivm.sql.flink.types import checked_map
from ivm.sql.flink.windows import GROUP_WINDOW_PARTS, group_window_part
from ivm.sql.names import find_routines, find_type
from ivm.sql.parsing.tree import Node, bare_name, error_at, literal_text, placed_at, refuse_fields, start_of
from ivm.sql.scope import Scope
from ivm.types import BOOL, DATE, INT8, JSON, JSONB, TEXT, TIMESTAMP, UNKNOWN, SqlType, definition

_PLAIN_CALL = {"funcname", "args", "funcformat", "location"}
_DATE_LITERAL = re.compile(r"\s*\d+-\d+-")


def special_call(name: str, body: Node, scope: Scope) -> Expr | None:
    """None for any other call, which then resolves, or fails, as in PostgreSQL."""
    args = body.get("args", ())
    counts, bind = FORMS[name]
    if len(args) not in counts or body.keys() - _PLAIN_CALL or any("NamedArgExpr" in each for each in args):
        return None
    return None if find_routines(scope.binder, [name]) else bind(args, scope)


def _if(args: Sequence[Node], scope: Scope) -> Expr:
    condition = scope.condition(args[0], "IF")
    results = scope.binder.unify(scope.exprs(args[1:]), "IF")
    return Case(results[0].type, (condition, *results))


def _if_null(args: Sequence[Node], scope: Scope) -> Expr:
    return scope.expr({"CoalesceExpr": {"args": args}})


def _unit(node: Node) -> str:
    unit = (bare_name(node) or "").removeprefix("sql_tsi_")
    if unit not in UNITS:
        hint = f"The units are {', '.join(UNITS).upper()}, without quotes."
        raise error_at(node, SqlState.INVALID_PARAMETER_VALUE, "a unit of time is needed here", hint=hint)
    return unit


def _time(node: Node, scope: Scope) -> Expr:
    time = scope.binder.settled(scope.expr(node))
    return scope.binder.cast(time, TIMESTAMP) if time.type == UNKNOWN else time


def _difference(args: Sequence[Node], scope: Scope) -> Expr:
    unit = Const(TEXT, _unit(args[0]))
    return scope.binder.function("timestampdiff", [unit, *(_time(each, scope) for each in args[1:])])


def _addition(args: Sequence[Node], scope: Scope) -> Expr:
    binder, unit = scope.binder, _unit(args[0])
    count, time = binder.require(scope.expr(args[1]), INT8, "TIMESTAMPADD"), _time(args[2], scope)
    if time.type == DATE and unit not in ("day", "week", *MONTHS_IN):
        time = binder.cast(time, TIMESTAMP)
    return binder.function("timestampadd", [Const(TEXT, unit), count, time])


def _to_timestamp(args: Sequence[Node], scope: Scope) -> Expr:
    """PostgreSQL's takes a number, and Flink's a string."""
    value = scope.expr(args[0])
    is_date = isinstance(value, Const) and value.type == UNKNOWN and _DATE_LITERAL.match(value.stored or "")
    if is_date or definition(value.type).category == "S":
        return Call(TIMESTAMP, "read_timestamp(text)", (scope.binder.cast(value, TEXT),))
    return scope.binder.function("to_timestamp", [value])


def _from_unixtime(args: Sequence[Node], scope: Scope) -> Expr:
    binder, (seconds, *pattern) = scope.binder, scope.exprs(args)
    if definition(seconds.type).name in ("numeric", "float4", "float8"):
        seconds = binder.cast(binder.function("trunc", [seconds]), INT8)
    return binder.function("from_unixtime", [seconds, *pattern])


def _try_cast(args: Sequence[Node], scope: Scope) -> Expr | None:
    if (cast := args[0].get("TypeCast")) is None:
        return None
    return _attempted(scope.binder, scope.expr(cast["arg"]), find_type(scope.binder, cast["typeName"]))


def _attempted(binder: Binder, value: Expr, target: SqlType) -> Expr:
    value = binder.typed(value)
    binder.cast(value, target)  # Between these types there has to be a cast.
    return value if value.type == target else Call(target, "try_cast(any)", (value,))


def _map(args: Sequence[Node], scope: Scope) -> Expr:
    binder, exprs = scope.binder, scope.exprs(args)
    keys, values = binder.unify(exprs[::2], "MAP"), binder.unify(exprs[1::2], "MAP")
    pairs = [part for pair in zip(keys, values, strict=True) for part in pair]
    return binder.cast(
        binder.function("jsonb_build_object", pairs), checked_map(keys[0].type, values[0].type)
    )


def json_value(body: Node, scope: Scope) -> Expr:
    """JSON_VALUE. As in Flink, finding no scalar counts as empty under `lax`, and otherwise as an error."""
    if body["op"] != "JSON_VALUE_OP":
        raise unsupported(body["op"].removesuffix("_OP"), hint="Use PostgreSQL's JSON operators.")
    refuse_fields(body, {"passing": "PASSING"})
    binder, path_node = scope.binder, body["pathspec"]
    path = literal_text(path_node["A_Const"]) if "A_Const" in path_node else None
    if path is None:
        raise unsupported("a JSON_VALUE path that is not a literal", position=start_of(path_node))
    with placed_at(start_of(path_node)):
        is_lax = json_paths.parsed(path).lax
    document = scope.expr(body["context_item"]["raw_expr"])
    if (
        document.type.oid not in (JSON.oid, JSONB.oid, UNKNOWN.oid)
        and definition(document.type).category != "S"
    ):
        raise SqlError(SqlState.DATATYPE_MISMATCH, f"JSON_VALUE cannot read type {type_name(document)}")
    document = binder.cast(document, TEXT)
    target = find_type(binder, body["output"]["typeName"]) if "output" in body else TEXT
    found = Call(TEXT, "json_value(text,text)", (document, Const(TEXT, path)))
    on_empty, on_error = (
        _behaviour(body.get(each), document, target, scope) for each in ("on_empty", "on_error")
    )
    missing, value = on_empty if is_lax else on_error, _attempted(binder, found, target)
    if missing is None and on_error is None:
        return value
    binder.repeat(document, 4)
    null, absent = Const(target, None), IsNull(BOOL, (found,))
    converted = Coalesce(target, (value, on_error or null))
    return Case(target, (IsNull(BOOL, (document,)), null, absent, missing or null, converted))


def _behaviour(clause: Node | None, document: Expr, target: SqlType, scope: Scope) -> Expr | None:
    """None stands for NULL."""
    if clause is None or clause["btype"] == "JSON_BEHAVIOR_NULL":
        return None
    if clause["btype"] == "JSON_BEHAVIOR_DEFAULT":
        return scope.binder.cast(scope.expr(clause["expr"]), target)
    if clause["btype"] == "JSON_BEHAVIOR_ERROR":
        return Call(target, "no_json_value(text)", (document,))
    message = "JSON_VALUE takes only NULL, ERROR or DEFAULT here"
    raise SqlError(SqlState.SYNTAX_ERROR, message, position=clause.get("location"))


# Each with the numbers of arguments that it takes.
FORMS: dict[str, tuple[Sequence[int], Callable[[Sequence[Node], Scope], Expr | None]]] = {
    "if": ([3], _if),
    "ifnull": ([2], _if_null),
    "timestampdiff": ([3], _difference),
    "timestampadd": ([3], _addition),
    "to_timestamp": ([1], _to_timestamp),
    "from_unixtime": ([1, 2], _from_unixtime),
    "try_cast": ([1], _try_cast),
    "map": (range(2, 101, 2), _map),
    "proctime": ([0], lambda args, scope: scope.binder.function("now", [])),
    **{name: (range(2, 5), partial(group_window_part, name)) for name in GROUP_WINDOW_PARTS},
}
