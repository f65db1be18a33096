"""Function calls: plain, set-returning and aggregate. Window calls go on to `windows`."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import Grouping, is_aggregate
from ivm.expr.aggregates.definitions import Define
from ivm.expr.containers import fields, make_record
from ivm.expr.functions import variadic
from ivm.expr.nodes import Call, Const, Expr
from ivm.expr.overloads import ANY, plain
from ivm.expr.registry import declaration, display_name, overloads
from ivm.expr.resolve import set_columns
from ivm.plan.nodes import SortKey
from ivm.sql import limits
from ivm.sql.binder import Binder, type_name
from ivm.sql.flink.calls import FORMS, special_call
from ivm.sql.names import builtin_name, find_routines
from ivm.sql.parsing.tree import Node, bodies, error_at, placed_at, strings
from ivm.sql.query.arrival import in_arrival_order
from ivm.sql.query.selection import comparable
from ivm.sql.query.sorting import Sort, as_sorts, sort_direction
from ivm.sql.scalars import windows
from ivm.sql.scalars.inlining import RoutineCall, choose_routine, routine_value
from ivm.sql.scalars.python_calls import is_boxed, python_aggregate
from ivm.sql.scope import Clause, Level, Scope, named_columns
from ivm.types import definition

LATERAL_HINT = "You might be able to move the set-returning function into a LATERAL FROM item."

FROM_FUNCTION = Clause("functions in FROM")
_FILTER = Clause("FILTER")
_AGGREGATE_SYNTAX = {
    "agg_star": "{}(*)",
    "agg_distinct": "DISTINCT",
    "agg_within_group": "WITHIN GROUP",
    "agg_order": "ORDER BY",
    "agg_filter": "FILTER",
}
_ORDERED_SET = ("percentile_cont", "percentile_disc", "mode")
_HYPOTHETICAL = ("rank", "dense_rank", "percent_rank", "cume_dist")


def call(body: Node, scope: Scope) -> Expr:
    name = function_name(body)
    if name in FORMS and (special := special_call(name, body, scope)) is not None:
        return special
    aggregates = is_aggregate(name) or is_users_aggregate(body, scope.binder)
    if "func_variadic" in body and ("over" in body or aggregates):
        raise unsupported("VARIADIC in an aggregate or window function")
    if "over" in body:
        return _window_call(name, body, scope)
    if "agg_within_group" in body if name in windows.FUNCTIONS else aggregates:
        return _aggregate(name, body, scope)
    found = plain_call(name, body, scope)
    expr = routine_value(found, scope) if isinstance(found, RoutineCall) else found
    is_set = found.routine.returns_set if isinstance(found, RoutineCall) else True
    shape = set_columns(expr) if is_set and isinstance(expr, Call) else None
    if shape is None:
        return expr
    if not scope.clause.sets:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, _misplaced_set(scope.clause))
    binder, level, expr = scope.binder, scope.level, scope.over_groups(expr)
    level.set_calls.append(body["location"])
    if expr not in level.set_values:
        outputs = tuple(binder.ids.new(label or name, type) for label, type in shape)
        binder.defer(expr, outputs, returns_set=True)
        level.set_values[expr] = make_record(named_columns(outputs)) if len(outputs) > 1 else outputs[0]
    value = level.set_values[expr]
    return fields(value)[0][1] if isinstance(found, RoutineCall) and is_boxed(found.routine) else value


def is_users_aggregate(body: Node, binder: Binder) -> bool:
    """An aggregate shares its name with no other kind of function."""
    parts = strings(body["funcname"])
    if parts[-1] not in binder.catalog.routines_by_name:
        return False
    with placed_at(body.get("location")):
        return any(each.is_aggregate for each in find_routines(binder, parts))


def _users_aggregate(
    name: str, body: Node, args: list[Expr], binder: Binder
) -> tuple[Define | None, list[Expr]]:
    """Its definition, if the call is of one, and the arguments under its types."""
    if not is_users_aggregate(body, binder):
        return None, args
    routines = [each for each in find_routines(binder, strings(body["funcname"])) if each.is_aggregate]
    found = choose_routine(binder, name, routines, args, [None] * len(args), False)
    assert found is not None
    return python_aggregate(binder, found.routine), list(found.args)


def _misplaced_set(clause: Clause) -> str:
    if clause is FROM_FUNCTION:
        return "set-returning functions must appear at top level of FROM"
    return f"set-returning functions are not allowed in {clause.name}"


def function_name(body: Node) -> str:
    if len(body.get("args", ())) > limits.MAX_FUNCTION_ARGUMENTS:
        message = f"cannot pass more than {limits.MAX_FUNCTION_ARGUMENTS} arguments to a function"
        raise error_at(body.get("location"), SqlState.TOO_MANY_ARGUMENTS, message)
    return builtin_name(strings(body["funcname"]), body.get("location"))


def plain_call(name: str, body: Node, scope: Scope) -> Expr | RoutineCall:
    """A call that is neither an aggregate's nor a window function's. It may return a set."""
    binder, packed = scope.binder, "func_variadic" in body
    args, names = _arguments(body.get("args", ()), scope)
    if name in windows.FUNCTIONS:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f"window function {name} requires an OVER clause")
    with placed_at(body.get("location")):
        routines = find_routines(binder, strings(body["funcname"]))
    found = (routines and choose_routine(binder, name, routines, args, names, packed)) or (
        _unpacked_call(binder, name, args) if packed else binder.function(name, args, names)
    )
    if isinstance(found, RoutineCall) and found.routine.takes_tables:
        raise SqlError(
            SqlState.WRONG_OBJECT_TYPE, f"function {name} must be called in FROM, with TABLE arguments"
        )
    for field, syntax in _AGGREGATE_SYNTAX.items():
        if field in body:
            message = f"{syntax.format(name)} specified, but {name} is not an aggregate function"
            raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
    return found


def _arguments(nodes: Sequence[Node], scope: Scope) -> tuple[list[Expr], list[str | None]]:
    args: list[Expr] = []
    names: list[str | None] = []
    for node in nodes:
        named = node.get("NamedArgExpr", {})
        if named and named["name"] in names:
            raise error_at(
                node, SqlState.SYNTAX_ERROR, f'argument name "{named["name"]}" used more than once'
            )
        if not named and any(names):
            raise error_at(node, SqlState.SYNTAX_ERROR, "positional argument cannot follow named argument")
        args.append(scope.expr(named.get("arg", node)))
        names.append(named.get("name"))
    return args, names


def _unpacked_call(binder: Binder, name: str, args: Sequence[Expr]) -> Expr:
    """f(VARIADIC ARRAY[a, b]) => f(a, b). Any other array is taken apart for each row."""
    *fixed, last = map(binder.settled, args)
    listed = next((each for each in overloads(name) if each.key in variadic.KEYS), None)
    if listed is None:  # As in PostgreSQL, the word then means nothing.
        return binder.function(name, args)
    packed = declaration(variadic.KEYS[listed.key])
    targets = [each.type for each in packed.parameters]
    if listed.parameters[-1].type == ANY:
        if definition(last.type).element is None:
            message = "VARIADIC argument must be an array"
            raise error_at(binder.locate(last), SqlState.DATATYPE_MISMATCH, message)
        targets[-1] = last.type
    binder.choose(name, args, [tuple(map(plain, targets))] if len(args) == len(targets) else [])
    if isinstance(last, Call) and display_name(last.function) == "make_array" and last.args:
        return binder.function(name, [*fixed, *last.args])
    return Call(packed.result, packed.key, tuple(map(binder.cast, args, targets)))


def _filter(body: Node, scope: Scope) -> Expr | None:
    return scope.at(_FILTER).condition(body["agg_filter"], "FILTER") if "agg_filter" in body else None


def _check_star(name: str, body: Node) -> None:
    if name == "count" and "args" not in body and "agg_star" not in body:
        message = "count(*) must be used to call a parameterless aggregate function"
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)


def _refuse_nested(scope: Scope, kind: str, sets: int, window_calls: int) -> None:
    """Fails if the level has gained set-returning or window calls since it had so many."""
    level = scope.level
    if len(level.set_calls) > sets:
        message = f"{kind} function calls cannot contain set-returning function calls"
        raise error_at(level.set_calls[sets], SqlState.FEATURE_NOT_SUPPORTED, message, hint=LATERAL_HINT)
    if len(level.window_calls) > window_calls:
        location = level.window_calls[window_calls]
        if kind == "window":
            raise error_at(location, SqlState.WINDOWING_ERROR, "window function calls cannot be nested")
        message = "aggregate function calls cannot contain window function calls"
        raise error_at(location, SqlState.GROUPING_ERROR, message)


def _window_call(name: str, body: Node, scope: Scope) -> Expr:
    level = scope.level
    sets, window_calls = len(level.set_calls), len(level.window_calls)
    if (
        name not in windows.FUNCTIONS
        and not is_aggregate(name)
        and not is_users_aggregate(body, scope.binder)
    ):
        plain_call(name, body, scope)
        message = f"OVER specified, but {name} is not a window function nor an aggregate function"
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
    args, condition = scope.exprs(body.get("args")), _filter(body, scope)
    if "agg_within_group" in body:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED, f"OVER is not supported for ordered-set aggregate {name}"
        )
    for field, syntax in (("agg_distinct", "DISTINCT"), ("agg_order", "aggregate ORDER BY")):
        if field in body:
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED, f"{syntax} is not implemented for window functions"
            )
    if condition is not None and name in windows.FUNCTIONS:
        message = "FILTER is not implemented for non-aggregate window functions"
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
    _check_star(name, body)
    _refuse_nested(scope, "window", sets, window_calls)
    if not scope.clause.windows:
        raise SqlError(SqlState.WINDOWING_ERROR, f"window functions are not allowed in {scope.clause.name}")
    level.window_calls.append(body["location"])
    define, args = _users_aggregate(name, body, args, scope.binder)
    args = [scope.over_groups(arg) for arg in args]
    return windows.window_value(
        name, args, condition and scope.over_groups(condition), body["over"], scope, define
    )


def _aggregate(name: str, body: Node, scope: Scope) -> Expr:
    binder, level = scope.binder, scope.level
    within_group = "agg_within_group" in body
    # An ordered-set aggregate's direct arguments are evaluated once for each group.
    direct = [scope.over_groups(arg) for arg in scope.exprs(body.get("args"))] if within_group else []
    earlier = {id(each.level): len(each.level.aggregate_calls) for each in scope.outward()}
    first, sets, window_calls = len(binder.references), len(level.set_calls), len(level.window_calls)

    # Whether an aggregate may stand here depends on the query that it belongs to, which its arguments decide.
    inside = scope.at(scope.clause, in_aggregate=True)
    args = [] if within_group else inside.exprs(body.get("args"))
    order = [
        Sort(comparable(binder, inside.expr(each["node"]), ordering=True), *sort_direction(each))
        for each in bodies(body.get("agg_order"))
    ]
    condition = _filter(body, scope)
    owner = scope.owner_of_aggregate(first)

    nested = owner.level.aggregate_calls[earlier[id(owner.level)] :]
    if nested:
        raise error_at(nested[0], SqlState.GROUPING_ERROR, "aggregate function calls cannot be nested")
    _refuse_nested(scope, "aggregate", sets, window_calls)
    _check_star(name, body)
    distinct = "agg_distinct" in body
    if within_group:
        args = [each.expr for each in order]
    elif distinct:
        _check_distinct(binder, args, order)
    elif not order and name.endswith("_agg") and is_aggregate(name):
        order = as_sorts(_arrival_order(binder, owner.level))
    if within_group != (name in _ORDERED_SET or name in _HYPOTHETICAL):
        raise _wrong_form(name, [*direct, *args], within_group)

    grouping = owner.level.grouping = owner.level.grouping or Grouping(binder.ids, binder)
    define, args = _users_aggregate(name, body, args, binder)
    value = grouping.call(
        name, args, distinct=distinct, filter=condition, order=order, direct_args=direct, define=define
    )
    if not owner.clause.aggregates:
        raise SqlError(SqlState.GROUPING_ERROR, f"aggregate functions are not allowed in {owner.clause.name}")
    owner.level.aggregate_calls.append(body["location"])
    return value


def _arrival_order(binder: Binder, level: Level) -> tuple[SortKey, ...]:
    if level.arrival is None and level.input is not None:
        level.input, level.arrival = in_arrival_order(binder, level.input)
    return level.arrival or ()


def _check_distinct(binder: Binder, args: Sequence[Expr], order: Sequence[Sort]) -> None:
    keys = [comparable(binder, arg) for arg in args if not isinstance(arg, Const)]
    for each in order:
        if each.expr not in keys and each.expr not in args:
            message = "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            raise error_at(binder.locate(each.expr), SqlState.INVALID_COLUMN_REFERENCE, message)


def _wrong_form(name: str, args: Sequence[Expr], within_group: bool) -> SqlError:
    if within_group:
        message = f"{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
    elif len(args) == (1 if name == "mode" else 2):
        message = f"WITHIN GROUP is required for ordered-set aggregate {name}"
    else:
        signature = ", ".join(map(type_name, args))
        return SqlError(SqlState.UNDEFINED_FUNCTION, f"function {name}({signature}) does not exist")
    return SqlError(SqlState.WRONG_OBJECT_TYPE, message)
