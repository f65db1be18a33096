"""Calls of LANGUAGE sql functions. Each is replaced by the function's body, bound over its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ivm.catalog import Routine
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr import overloads
from ivm.expr.containers import make_array, make_record
from ivm.expr.nodes import Case, Column, Const, Expr, IsNull, Not, Param, walk
from ivm.expr.overloads import PLACEHOLDERS, Types, plain
from ivm.expr.registry import Parameter
from ivm.expr.resolve import CastContext, argument_places, builtin_signatures, only_function
from ivm.plan.nodes import Apply, Filter, JoinKind, Plan, Project, Query, TopN
from ivm.plan.scalars import is_movable, substitute
from ivm.plan.tree import map_columns
from ivm.sql import limits
from ivm.sql.binder import Binder, Invocation, type_name
from ivm.sql.parsing.parser import parse
from ivm.sql.parsing.respelling import body_text
from ivm.sql.parsing.tree import Node, items, unwrap
from ivm.sql.query.selection import ONE_ROW, Output, Selection, all_of, any_of
from ivm.sql.scalars.containers import is_record, spread
from ivm.sql.scalars.python_calls import python_value
from ivm.sql.scalars.subquery import array_of_rows
from ivm.sql.scope import Level, Scope
from ivm.types import BOOL, INT8, SqlType, array_of, definition, describe, record_of

STANDARD_BODY_PREFIX = "CREATE FUNCTION f() "  # The grammar has such a body nowhere else.


@dataclass(frozen=True, slots=True)
class RoutineCall:
    routine: Routine
    args: Sequence[Expr]  # One for each parameter, of its type.
    result: SqlType


def choose_routine(
    binder: Binder,
    name: str,
    routines: Sequence[Routine],
    args: Sequence[Expr],
    names: Sequence[str | None],
    packed: bool,
) -> RoutineCall | None:
    """None if the call means a built-in function. `packed` says that the last argument is VARIADIC."""
    builtin = builtin_signatures(name, names)
    candidates: list[tuple[Routine, tuple[int, ...], Types]] = []
    for routine in sorted(routines, key=lambda each: each.variadic):
        spreads = routine.variadic and not packed
        declared = [
            Parameter(each.name, each.type, "" if each.default else None) for each in routine.parameters
        ]
        places = argument_places(declared, spreads, names)
        if places is None and spreads and len(args) < len(declared):
            places = argument_places(declared, False, names)
        if places is not None:
            types = [each.type for each in declared]
            if spreads:
                types[-1] = variadic_element(types[-1])
            signature = tuple(types[place] for place in places)
            fixed = [each for other, _, each in candidates if spreads and not other.variadic]
            if signature not in (*builtin, *fixed):
                candidates.append((routine, places, signature))
    given = tuple(plain(binder.settled(arg).type) for arg in args)
    signatures = [*(signature for _, _, signature in candidates), *builtin]
    chosen = only_function(overloads.best_matches(given, signatures), name, given, names)
    return _arranged(binder, *candidates[chosen], args, given, packed) if chosen < len(candidates) else None


def variadic_element(type: SqlType) -> SqlType:
    element = definition(type).element or overloads.ELEMENT_PLACEHOLDERS.get(type)
    if element is None:
        raise SqlError(SqlState.INVALID_FUNCTION_DEFINITION, "VARIADIC parameter must be an array")
    return element


def _arranged(
    binder: Binder,
    routine: Routine,
    places: Sequence[int],
    signature: Types,
    args: Sequence[Expr],
    given: Types,
    packed: bool,
) -> RoutineCall:
    def actual(declared: SqlType) -> SqlType:
        return overloads.specialise(declared, given, signature) if declared in PLACEHOLDERS else declared

    values: list[Expr] = []
    for place, parameter in enumerate(routine.parameters):
        own = [
            binder.cast(arg, actual(type))
            for arg, type, each in zip(args, signature, places, strict=True)
            if each == place
        ]
        if not own:
            assert parameter.default is not None
            values.append(binder.cast(parameter.default, actual(parameter.type)))
        elif routine.variadic and not packed and parameter is routine.parameters[-1]:
            values.append(make_array(binder, own))
        else:
            values += own
    if len(routine.outputs) < 2:
        return RoutineCall(routine, values, actual(routine.result))
    outputs = [(each.name, actual(each.type)) for each in routine.result.fields or ()]
    return RoutineCall(routine, values, record_of(outputs))


def routine_value(call: RoutineCall, scope: Scope) -> Expr:
    """For a function that returns a set, the set-returning call that gives its rows."""
    binder = scope.binder
    if call.routine.code is not None:
        return python_value(binder, call.routine, call.args)
    selection, arguments = _bind_body(binder, call)
    if selection.plan is ONE_ROW and not call.routine.returns_set:
        value = _one_value(binder, selection, call)
        uses = [node for node in walk(value) if node in arguments]
        if call.routine.strict and call.args:
            missing = any_of([IsNull(BOOL, (each,)) for each in _seen_by_body(call, arguments)])
            value, uses = Case(value.type, (missing, Const(value.type, None), value)), [*uses, *arguments]
        return substitute(
            value,
            {column: scope.evaluated_once(arg, uses.count(column)) for column, arg in arguments.items()},
        )
    if not scope.clause.subqueries:
        raise unsupported(f"a function that runs a query, in {scope.clause.name},")
    selection.outputs = [Output(call.routine.name, _one_value(binder, selection, call))]
    arguments = {column: scope.over_groups(arg) for column, arg in arguments.items()}
    query = _applied(binder, selection, call, arguments)
    if not call.routine.returns_set:
        return binder.subqueries.scalar(query)
    if definition(call.result).element:
        raise unsupported("a set of arrays from a LANGUAGE sql function, other than alone in FROM,")
    return binder.function("unnest", [binder.cast(array_of_rows(binder, query), array_of(call.result))])


def routine_rows(binder: Binder, call: RoutineCall) -> Query:
    """Of a function that returns a set. There is a column for each field, if the result has fields."""
    selection, arguments = _bind_body(binder, call)
    selection.outputs = _result_columns(binder, selection, call)
    return _applied(binder, selection, call, arguments)


def check_body(binder: Binder, routine: Routine) -> None:
    """Binds a new function's body. Its errors keep their locations, which are within the body."""
    args = [binder.ids.new("argument", each.type) for each in routine.parameters]
    if PLACEHOLDERS.isdisjoint(arg.type for arg in args):
        call = RoutineCall(routine, args, routine.result)
        _result_columns(binder, _bind_statement(binder, routine, args), call)
    else:
        _statement(routine.body, routine.standard_body)


@lru_cache(maxsize=256)
def _statement(body: str, standard: bool) -> Node | None:
    if standard:
        kind, inner = unwrap(parse(STANDARD_BODY_PREFIX + body)[0].body["sql_body"])
        if kind == "ReturnStmt":
            return {"targetList": [{"ResTarget": {"val": inner["returnval"]}}]}
        statements = [unwrap(each) for group in inner["items"] if group for each in items(group)]
    else:
        statements = [(each.kind, each.body) for each in parse(body) if not each.extension.subscribe]
    if len(statements) > 1 or any(kind != "SelectStmt" for kind, _ in statements):
        raise unsupported("a function whose body is not one SELECT")
    return statements[0][1] if statements else None


def _bind_statement(binder: Binder, routine: Routine, args: Sequence[Expr]) -> Selection:
    if any(each.routine.id == routine.id for each in binder.invocations):
        raise unsupported(f'recursion in function "{routine.name}"', hint="Use WITH RECURSIVE.")
    statement = _statement(body_text(routine, binder.namespace), routine.standard_body)
    if statement is None:
        raise _mismatch(routine.result, "Function's final statement must be SELECT.")
    binder.expand(len(routine.body) // limits.CHARACTERS_IN_A_NODE)
    first = len(binder.references)
    binder.invocations.append(Invocation(routine, args))
    selection = Scope(binder, Level(0)).query(statement)
    binder.invocations.pop()
    del binder.references[first:]
    return selection


def _bind_body(binder: Binder, call: RoutineCall) -> tuple[Selection, dict[Column, Expr]]:
    """The body reads each argument that varies through a column, for the caller to define."""
    arguments: dict[Column, Expr] = {
        binder.ids.new("argument", arg.type): arg for arg in call.args if not isinstance(arg, Const | Param)
    }
    binder.dependencies[call.routine.id] = None
    try:
        return _bind_statement(binder, call.routine, _seen_by_body(call, arguments)), arguments
    except SqlError as error:
        error.position = None
        error.context = error.context or f'SQL function "{call.routine.name}" during inlining'
        raise


def _seen_by_body(call: RoutineCall, arguments: dict[Column, Expr]) -> list[Expr]:
    columns = iter(arguments)
    return [arg if isinstance(arg, Const | Param) else next(columns) for arg in call.args]


def _applied(binder: Binder, selection: Selection, call: RoutineCall, arguments: dict[Column, Expr]) -> Query:
    """The body's rows. An argument that is harmless to repeat takes its column's place; others come first."""
    if not call.routine.returns_set:
        selection.plan = TopN(selection.plan, (), selection.order, Const(INT8, 1))
        selection.order = ()
    if call.routine.strict and call.args:
        given = [Not(BOOL, (IsNull(BOOL, (each,)),)) for each in _seen_by_body(call, arguments)]
        selection.plan = Filter(selection.plan, all_of(given))
    direct = {
        column: arg
        for column, arg in arguments.items()
        if is_movable(arg) and not binder.subqueries.pending(arg)
    }
    query = map_columns(selection.finish(binder), lambda each: binder.repeat(direct.get(each, each)))
    computed = {column: arg for column, arg in arguments.items() if column not in direct}
    if not computed:
        return query
    values = tuple(computed.values())
    first: Plan = Project(binder.subqueries.attach(ONE_ROW, values), tuple(computed), values)
    return Query(Apply(JoinKind.INNER, first, query.plan), query.columns, query.order)


def _mismatch(result: SqlType, detail: str) -> SqlError:
    message = f"return type mismatch in function declared to return {describe(result)}"
    return SqlError(SqlState.INVALID_FUNCTION_DEFINITION, message, detail=detail)


def _result_columns(binder: Binder, selection: Selection, call: RoutineCall) -> list[Output]:
    exprs, result = [binder.typed(expr) for expr in selection.exprs], call.result
    if result.fields is None or not is_record(result):
        if len(exprs) != 1:
            raise _mismatch(result, "Final statement must return exactly one column.")
        wanted = [(call.routine.name, result)]
    else:
        if len(exprs) == 1 and len(exprs[0].type.fields or ()) == len(result.fields):
            exprs = [expr for _, expr in spread(binder, exprs[0])]
        if len(exprs) != len(result.fields):
            amount = "many" if len(exprs) > len(result.fields) else "few"
            raise _mismatch(result, f"Final statement returns too {amount} columns.")
        wanted = [(each.name, each.type) for each in result.fields]
    outputs = []
    for place, (expr, (name, type)) in enumerate(zip(exprs, wanted, strict=True), 1):
        value = binder.coerce(expr, type, CastContext.ASSIGNMENT)
        if value is None:
            found = (
                f"Final statement returns {type_name(expr)} instead of {describe(type)} at column {place}."
            )
            raise _mismatch(result, found)
        outputs.append(Output(name, value))
    return outputs


def _one_value(binder: Binder, selection: Selection, call: RoutineCall) -> Expr:
    outputs = _result_columns(binder, selection, call)
    return make_record(outputs) if is_record(call.result) else outputs[0].expr
