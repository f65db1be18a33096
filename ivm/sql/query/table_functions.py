"""Functions in FROM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import is_aggregate
from ivm.expr.containers import make_array
from ivm.expr.nodes import Call, Column, Const, Expr
from ivm.expr.resolve import set_columns
from ivm.plan.nodes import Columns, Expand, Plan, SortKey
from ivm.sql.binder import Binder
from ivm.sql.flink.windows import window_source
from ivm.sql.names import column_name, find_type
from ivm.sql.parsing.tree import Node, bodies, error_at, items, placed_at, start_of
from ivm.sql.query.predictions import prediction_source
from ivm.sql.query.process_calls import process_source
from ivm.sql.query.selection import ONE_ROW
from ivm.sql.query.sources import Source, item_of
from ivm.sql.scalars.calls import FROM_FUNCTION, function_name, plain_call
from ivm.sql.scalars.containers import is_record, spread
from ivm.sql.scalars.inlining import RoutineCall, routine_rows, routine_value
from ivm.sql.scope import Scope, named_columns
from ivm.types import INT8, RECORD, definition, describe, record_of


class _Function(NamedTuple):
    name: str
    call: Expr | RoutineCall
    label: str  # For its column, if it has just one that has no name of its own.
    node: Node
    definitions: list[Node]  # AS (a int, b text)


def function_source(body: Node, outer: Scope) -> Source:
    """One function or several that advance together. One that returns no set gives one row."""
    if (windows := window_source(body, outer)) is not None:
        return windows
    if (predictions := prediction_source(body, outer)) is not None:
        return predictions
    if (processed := process_source(body, outer)) is not None:
        return processed
    binder, scope = outer.binder, outer.at(FROM_FUNCTION)
    functions = [each for entry in body["functions"] for each in _functions(entry, body, scope)]
    if len(functions) > 1 and "coldeflist" in body:
        message = "ROWS FROM() with multiple functions cannot have a column definition list"
        raise error_at(body["coldeflist"], SqlState.SYNTAX_ERROR, message)
    first, order = functions[0], tuple[SortKey, ...]()
    ordinality = binder.ids.new("ordinality", INT8) if "ordinality" in body else None
    alone = len(functions) == 1 and ordinality is None
    if (
        alone
        and isinstance(first.call, RoutineCall)
        and first.call.routine.returns_set
        and first.call.routine.code is None
        and not first.definitions
    ):
        query = routine_rows(binder, first.call)
        plan, columns, order = query.plan, named_columns(query.columns), query.order
        scalar = not is_record(first.call.result)
        if scalar:
            columns = [(first.label, query.columns[0])]
    else:
        plan, outputs = _rows(binder, [_value(each, scope) for each in functions], functions, ordinality)
        columns, scalar = [], alone and len(outputs[0]) == 1 and not is_record(outputs[0][0].type)
        for function, own in zip(functions, outputs, strict=True):
            plan, named = _named(binder, plan, function, own)
            columns += named
        if ordinality is not None:
            columns.append((ordinality.name, ordinality))
            order = (SortKey(ordinality),)
    item = item_of(body, first.name, columns)
    item.scalar = scalar
    return Source(plan, [item], order)


def _functions(entry: Node, body: Node, scope: Scope) -> list[_Function]:
    node, listed = items(entry)
    definitions = bodies(items(listed) if listed else body.get("coldeflist"))
    call = node.get("FuncCall")
    name = column_name(node)
    calls: list[Expr | RoutineCall]
    if call is None or is_aggregate(name):
        calls = [scope.binder.typed(scope.expr(node))]
    else:
        # unnest(a, b) is short for ROWS FROM (unnest(a), unnest(b)).
        each_alone = name == "unnest" and len(call.get("args", ())) > 1
        variants = [{**call, "args": [arg]} for arg in call["args"]] if each_alone else [call]
        with placed_at(call.get("location")):
            calls = [plain_call(function_name(call), variant, scope) for variant in variants]
    label = (
        body["alias"]["aliasname"] if "alias" in body and len(body["functions"]) == len(calls) == 1 else name
    )
    if isinstance(calls[0], RoutineCall) and calls[0].routine.outputs:
        label = calls[0].routine.outputs[0].name or label
    return [_Function(name, each, label, node, definitions) for each in calls]


def _value(function: _Function, scope: Scope) -> Expr:
    """A function that returns any record takes its fields from the column definition list."""
    call, binder = function.call, scope.binder
    expr = routine_value(call, scope) if isinstance(call, RoutineCall) else call
    has_outputs = isinstance(expr, Call) and len(set_columns(expr) or ()) > 1
    if not function.definitions:
        if expr.type == RECORD and not has_outputs:
            message = 'a column definition list is required for functions returning "record"'
            raise error_at(function.node, SqlState.SYNTAX_ERROR, message)
        return expr
    if has_outputs or expr.type.oid != RECORD.oid:
        message = "a column definition list is " + (
            "redundant for a function with OUT parameters"
            if has_outputs
            else 'only allowed for functions returning "record"'
        )
        raise error_at(start_of(function.definitions), SqlState.SYNTAX_ERROR, message)
    fields = {}
    for each in function.definitions:
        if each["colname"] in fields:
            raise SqlError(
                SqlState.DUPLICATE_COLUMN, f'column name "{each["colname"]}" specified more than once'
            )
        fields[each["colname"]] = find_type(binder, each["typeName"])
    if expr.type.fields is None:
        return replace(expr, type=record_of(list(fields.items())))
    returned = [each.type for each in expr.type.fields]
    if [each.oid for each in returned] != [each.oid for each in fields.values()]:
        raise SqlError(
            SqlState.DATATYPE_MISMATCH,
            "function return row and query-specified return row do not match",
            detail=f"The function returns ({', '.join(map(describe, returned))}).",
        )
    return expr


def _rows(
    binder: Binder, exprs: Sequence[Expr], functions: Sequence[_Function], ordinality: Column | None
) -> tuple[Plan, list[Columns]]:
    shapes = [set_columns(expr) if isinstance(expr, Call) else None for expr in exprs]
    outputs = [
        tuple(binder.ids.new(name or function.label, type) for name, type in shape or [(None, expr.type)])
        for expr, shape, function in zip(exprs, shapes, functions, strict=True)
    ]
    if any(shapes):
        calls = tuple(map(_as_set, [binder] * len(exprs), exprs))
        return Expand(binder.supply(ONE_ROW, calls), calls, tuple(outputs), ordinality), outputs
    values = [(column, expr) for (column,), expr in zip(outputs, exprs, strict=True)]
    return binder.extend(ONE_ROW, [*values, (ordinality, Const(INT8, 1))] if ordinality else values), outputs


def _as_set(binder: Binder, expr: Expr) -> Call:
    if not (isinstance(expr, Call) and set_columns(expr)):
        if definition(expr.type).element:
            raise unsupported("ROWS FROM over both a set and a single array")
        expr = binder.function("unnest", [make_array(binder, [expr])])
    assert isinstance(expr, Call)
    return expr


def _named(
    binder: Binder, plan: Plan, function: _Function, outputs: Columns
) -> tuple[Plan, list[tuple[str, Column]]]:
    """A record is spread into its fields."""
    if len(outputs) > 1 or not is_record(outputs[0].type):
        return plan, named_columns(outputs)
    fields = spread(binder, outputs[0])
    names = [each["colname"] for each in function.definitions] or [name for name, _ in fields]
    values = {binder.ids.new(name, expr.type): expr for name, (_, expr) in zip(names, fields, strict=True)}
    return binder.extend(plan, values.items()), named_columns(tuple(values))
