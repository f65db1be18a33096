"""Scalar expressions: the dispatch on a node's kind, and the kinds that are neither calls nor predicates."""

from __future__ import annotations

from collections.abc import Callable

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.containers import field
from ivm.expr.nodes import Case, Coalesce, Const, Expr, Param
from ivm.sql import limits
from ivm.sql.flink.calls import json_value
from ivm.sql.flink.members import dotted_name
from ivm.sql.names import check_collation, find_type, value_function_name
from ivm.sql.parsing.tree import (
    Node,
    bodies,
    error_at,
    literal_text,
    refuse_fields,
    same_text,
    start_of,
    strings,
)
from ivm.sql.query import grouping
from ivm.sql.scalars import calls, containers, predicates, sublinks
from ivm.sql.scope import Scope
from ivm.types import BOOL, INT4, INT8, JSON, NUMERIC, UNKNOWN, definition, type_named
from storage.memory import require_room

_NULL = Const(UNKNOWN, None)


def bind_expression(node: Node, scope: Scope) -> Expr:
    ((kind, body),) = node.items()
    handler = _HANDLERS.get(kind)
    if handler is None:
        raise unsupported(_UNSUPPORTED.get(kind, f"the expression {kind}"), position=start_of(node))
    binder = scope.binder
    if scope.level.written and scope.clause.aggregates and not scope.in_aggregate:
        for earlier, expr in scope.level.written:
            if same_text(earlier, node):
                return expr
    binder.nesting += 1
    binder.expressions += 1
    if not binder.expressions % 4096:  # Compiling them will take about so much.
        require_room(512 * binder.expressions, "the plan of so long a statement")
    if binder.nesting > limits.MAX_NESTING:
        raise limits.too_deep()
    try:
        expr = handler(body, scope)
    except SqlError as error:
        if error.position is None and error.state.startswith(("42", "0A")):
            error.position = body["location"] if "location" in body else start_of(body)
        raise
    binder.nesting -= 1
    binder.note_origin(expr, body)
    return expr


def _constant(body: Node, scope: Scope) -> Expr:
    if "ival" in body:
        return Const(INT4, body["ival"].get("ival", 0))
    if "boolval" in body:
        return Const(BOOL, bool(body["boolval"]))
    literal = Const(UNKNOWN, literal_text(body))
    if "fval" not in body:
        return literal
    whole = _whole_number(literal.stored)
    if whole is not None and -(2**63) <= whole < 2**63:
        return Const(INT4 if -(2**31) <= whole < 2**31 else INT8, whole)
    literal = Const(UNKNOWN, literal.stored.replace("_", "") if whole is None else str(whole))
    scope.binder.note_origin(literal, body)
    return scope.binder.cast(literal, NUMERIC)


def _whole_number(text: str) -> int | None:
    """The parser leaves an integer beyond 32 bits as text, in any of its bases."""
    try:
        return (
            int(text, 10 if text.lstrip("-").replace("_", "").isdigit() else 0) if len(text) < 1000 else None
        )
    except ValueError:
        return None


def _parameter(body: Node, scope: Scope) -> Expr:
    binder, number = scope.binder, int(body.get("number", 0))
    if binder.invocations and 0 < number <= len(binder.invocations[-1].args):
        return binder.invocations[-1].args[number - 1]
    if binder.invocations or not binder.allow_params or not 0 < number <= limits.MAX_PARAMETERS:
        raise SqlError(SqlState.UNDEFINED_PARAMETER, f"there is no parameter ${number}")
    binder.uses_params = True
    binder.param_types.extend([None] * (number - len(binder.param_types)))
    return Param(binder.param_types[number - 1] or UNKNOWN, number - 1)


def _column(body: Node, scope: Scope) -> Expr:
    location, fields = body.get("location"), body["fields"]
    if not scope.clause.columns:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED, f"cannot use column reference in {scope.clause.name[:-1]}"
        )
    qualifier = strings(fields[:-1])
    if "A_Star" in fields[-1]:
        return containers.whole_row(scope, *scope.item(qualifier, location), location)
    name = fields[-1]["String"]["sval"]
    if len(qualifier) == 1 and scope.binder.invocations and not scope.find_item(qualifier, location):
        if argument := scope.binder.argument_named(name, qualifier[0]):
            return argument
        if argument := scope.binder.argument_named(qualifier[0]):
            return field(argument, name)
    if qualifier:
        try:
            return dotted_name(scope, [*qualifier, name], location)
        except SqlError as error:
            if error.state is SqlState.UNDEFINED_COLUMN:
                row = {"ColumnRef": {**body, "fields": [*fields[:-1], {"A_Star": {}}]}}
                containers.refuse_call_as_field(name, row, scope)
            raise
    column = scope.find_column(name, location)
    if column is not None:
        return column
    found = scope.find_item([name], location)
    if found is not None:
        return containers.whole_row(scope, *found, location)
    argument = scope.binder.argument_named(name)
    if argument is None:
        raise scope.undefined_column(name, location)
    return argument


def _type_cast(body: Node, scope: Scope) -> Expr:
    target = find_type(scope.binder, body["typeName"])
    if "A_ArrayExpr" in body["arg"] and "arrayBounds" in body["typeName"]:
        return containers.array(body["arg"]["A_ArrayExpr"], scope, target)
    return scope.binder.cast(scope.expr(body["arg"]), target)


def _collate(body: Node, scope: Scope) -> Expr:
    expr = scope.expr(body["arg"])
    check_collation(body["collname"], expr.type, body.get("location"))
    return expr


def _refuse_sets(scope: Scope, before: int, construct: str) -> None:
    if len(scope.level.set_calls) > before:
        raise error_at(
            scope.level.set_calls[-1],
            SqlState.FEATURE_NOT_SUPPORTED,
            f"set-returning functions are not allowed in {construct}",
            hint=calls.LATERAL_HINT,
        )


def _case(body: Node, scope: Scope) -> Expr:
    binder, sets = scope.binder, len(scope.level.set_calls)
    branches = bodies(body["args"])
    subject = None
    if "arg" in body:
        subject = scope.evaluated_once(binder.typed(scope.expr(body["arg"])), len(branches))
    conditions, results = [], []
    for branch in branches:
        test = scope.expr(branch["expr"])
        if subject is not None:
            test = predicates.compare(binder, "=", subject, test, branch.get("location"))
        conditions.append(binder.boolean(test, "CASE/WHEN"))
        results.append(scope.expr(branch["result"]))
    # PostgreSQL lets ELSE speak first about the type.
    otherwise, *results = binder.unify(
        [scope.expr(body["defresult"]) if "defresult" in body else _NULL, *results], "CASE"
    )
    _refuse_sets(scope, sets, "CASE")
    pairs = (part for pair in zip(conditions, results, strict=True) for part in pair)
    return Case(otherwise.type, (*pairs, otherwise))


def _coalesce(body: Node, scope: Scope) -> Expr:
    sets = len(scope.level.set_calls)
    args = scope.binder.unify(scope.exprs(body["args"]), "COALESCE")
    _refuse_sets(scope, sets, "COALESCE")
    return Coalesce(args[0].type, tuple(args))


def _extreme(body: Node, scope: Scope) -> Expr:
    construct = body["op"].removeprefix("IS_")
    args = scope.binder.unify(scope.exprs(body["args"]), construct)
    return scope.binder.keeping_modifier(scope.binder.function(construct.lower(), args), args[0].type)


def _value_function(body: Node, scope: Scope) -> Expr:
    value = scope.binder.function(value_function_name(body), ())
    if not body["op"].endswith("_N"):
        return value
    return scope.binder.cast(value, type_named(definition(value.type).name, [body.get("typmod", 0)]))


def _json(body: Node, scope: Scope) -> Expr:
    refuse_fields(body, {"unique_keys": "WITH UNIQUE KEYS"})
    return scope.binder.cast(scope.expr(body["expr"]["raw_expr"]), JSON)


def _misplaced_default(body: Node, scope: Scope) -> Expr:
    raise SqlError(SqlState.SYNTAX_ERROR, "DEFAULT is not allowed in this context")


_HANDLERS: dict[str, Callable[[Node, Scope], Expr]] = {
    "A_Const": _constant,
    "ParamRef": _parameter,
    "ColumnRef": _column,
    "TypeCast": _type_cast,
    "CollateClause": _collate,
    "CaseExpr": _case,
    "CoalesceExpr": _coalesce,
    "MinMaxExpr": _extreme,
    "SQLValueFunction": _value_function,
    "SetToDefault": _misplaced_default,
    "A_Expr": predicates.operation,
    "BoolExpr": predicates.connective,
    "NullTest": predicates.null_test,
    "BooleanTest": predicates.truth_test,
    "FuncCall": calls.call,
    "GroupingFunc": grouping.grouping_mask,
    "SubLink": sublinks.sublink,
    "A_ArrayExpr": containers.array,
    "RowExpr": containers.row,
    "A_Indirection": containers.indirection,
    "JsonParseExpr": _json,
    "JsonFuncExpr": json_value,
}

_UNSUPPORTED = {
    "CurrentOfExpr": "WHERE CURRENT OF",
    "XmlExpr": "XML",
    "XmlSerialize": "XML",
    "MergeSupportFunc": "MERGE_ACTION()",
    "NamedArgExpr": "a named argument of an aggregate or window function",
    "JsonObjectConstructor": "JSON_OBJECT",
    "JsonArrayConstructor": "JSON_ARRAY",
    "JsonArrayQueryConstructor": "JSON_ARRAY",
    "JsonObjectAgg": "JSON_OBJECTAGG",
    "JsonArrayAgg": "JSON_ARRAYAGG",
    "JsonIsPredicate": "IS JSON",
    "JsonScalarExpr": "JSON_SCALAR",
    "JsonSerializeExpr": "JSON_SERIALIZE",
}
