"""Window definitions, frames and calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pglast.enums import parsenodes as flags

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import Grouping
from ivm.expr.aggregates.definitions import Define
from ivm.expr.nodes import Column, Expr, columns_in
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext
from ivm.plan.nodes import (
    Frame,
    FrameBound,
    FrameEdge,
    FrameExclusion,
    FrameUnit,
    Plan,
    SortKey,
    Window,
    WindowCall,
)
from ivm.plan.tree import layers
from ivm.sql.binder import Binder, type_name
from ivm.sql.parsing.tree import Node, bodies, error_at, start_of
from ivm.sql.query.arrival import in_arrival_order
from ivm.sql.query.selection import comparable
from ivm.sql.query.sorting import Sort, as_sorts, sort_direction, sort_keys
from ivm.sql.scope import Clause, Scope
from ivm.types import FLOAT8, INT2, INT4, INT8, INTERVAL, NUMERIC, UNKNOWN, SqlType, definition

_RANKINGS = {
    "row_number": INT8,
    "rank": INT8,
    "dense_rank": INT8,
    "percent_rank": FLOAT8,
    "cume_dist": FLOAT8,
}
# How many arguments each of the others takes.
_ARITIES = {
    "ntile": (1,),
    "lag": (1, 2, 3),
    "lead": (1, 2, 3),
    "first_value": (1,),
    "last_value": (1,),
    "nth_value": (2,),
}
FUNCTIONS = frozenset((*_RANKINGS, *_ARITIES))

_DEFINITION = Clause("window definitions", aggregates=True)
# The types of RANGE offset that each type of sort key takes. A literal is read as the first.
_RANGE_OFFSETS = {
    "int2": (INT2, INT4, INT8),
    "int4": (INT4, INT2, INT8),
    "int8": (INT8,),
    "numeric": (NUMERIC,),
    "float4": (FLOAT8,),
    "float8": (FLOAT8,),
    **dict.fromkeys(("date", "time", "timestamp", "timestamptz", "interval"), (INTERVAL,)),
}


class Ordering(NamedTuple):
    partition: tuple[Expr, ...]
    order: tuple[Sort, ...]
    follows_input: bool = False  # With no order of its own, it takes that in which the rows arrive.


@dataclass(slots=True)
class WindowWork:
    """The window calls of one SELECT."""

    inputs: list[tuple[Column, Expr]] = field(default_factory=list)
    calls: dict[Ordering, list[WindowCall]] = field(default_factory=dict)
    values: dict[object, Expr] = field(default_factory=dict)  # Equal calls are computed once.

    def build(self, binder: Binder, plan: Plan) -> Plan:
        arrival: tuple[SortKey, ...] = ()
        if any(each.follows_input for each in self.calls):
            plan, arrival = in_arrival_order(binder, plan)
        for layer in layers(self.inputs):
            plan = binder.extend(plan, layer.items())
        for (partition, own, follows_input), calls in self.calls.items():
            order = as_sorts(arrival) if follows_input else own
            plan, columns = binder.materialize(plan, [*partition, *(each.expr for each in order)])
            keys = tuple(dict.fromkeys(columns[expr] for expr in partition))
            plan = Window(plan, keys, sort_keys(order, columns), tuple(calls))
        return plan


def define_windows(definitions: Sequence[Node], scope: Scope) -> None:
    """The WINDOW clause. Each definition is checked, used or not."""
    known = scope.level.window_definitions
    for each in definitions:
        if each["name"] in known:
            message = f'window "{each["name"]}" is already defined'
            raise error_at(each.get("location"), SqlState.WINDOWING_ERROR, message)
        known[each["name"]] = _inherit(each, scope)
        _window(known[each["name"]], scope)


def _named(name: str, location: int | None, scope: Scope) -> Node:
    if name not in scope.level.window_definitions:
        raise error_at(location, SqlState.UNDEFINED_OBJECT, f'window "{name}" does not exist')
    return scope.level.window_definitions[name]


def _inherit(window: Node, scope: Scope) -> Node:
    if "refname" not in window:
        return window
    name, location = window["refname"], window.get("location")
    base = _named(name, location, scope)
    if "partitionClause" in window:
        message = f'cannot override PARTITION BY clause of window "{name}"'
    elif "orderClause" in window and "orderClause" in base:
        message = f'cannot override ORDER BY clause of window "{name}"'
    elif base["frameOptions"] & flags.FRAMEOPTION_NONDEFAULT:
        message = f'cannot copy window "{name}" because it has a frame clause'
    else:
        return {**base, **window}
    raise error_at(location, SqlState.WINDOWING_ERROR, message)


def _window(window: Node, outer: Scope) -> tuple[Ordering, Frame]:
    binder, scope = outer.binder, outer.at(_DEFINITION)
    order = tuple(
        Sort(
            scope.over_groups(comparable(binder, scope.expr(each["node"]), ordering=True)),
            *sort_direction(each),
        )
        for each in bodies(window.get("orderClause"))
    )
    partition = (
        scope.over_groups(comparable(binder, expr)) for expr in scope.exprs(window.get("partitionClause"))
    )
    return Ordering(tuple(partition), order), _frame(window, order, scope)


def _frame(window: Node, order: Sequence[Sort], scope: Scope) -> Frame:
    def has(flag: str) -> bool:
        return bool(window["frameOptions"] & getattr(flags, f"FRAMEOPTION_{flag}", 0))

    unit = next(unit for unit in FrameUnit if has(unit.name))
    if unit is FrameUnit.GROUPS and not order:
        raise error_at(
            window.get("location"), SqlState.WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause"
        )
    if unit is FrameUnit.RANGE and len(order) != 1 and ("startOffset" in window or "endOffset" in window):
        message = "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
        raise error_at(window.get("location"), SqlState.WINDOWING_ERROR, message)

    def bound(side: str) -> FrameBound:
        edge = next(
            edge for edge in FrameEdge if has(f"{side}_{edge.name}") or has(f"{side}_OFFSET_{edge.name}")
        )
        node = window.get(f"{side.lower()}Offset")
        return FrameBound(edge, None if node is None else _offset(node, unit, order, scope))

    exclusion = next(
        (each for each in FrameExclusion if has(f"EXCLUDE_{each.name}")), FrameExclusion.NO_OTHERS
    )
    return Frame(unit, bound("START"), bound("END"), exclusion)


def _offset(node: Node, unit: FrameUnit, order: Sequence[Sort], scope: Scope) -> Expr:
    binder = scope.binder
    offset = scope.at(Clause(f"window {unit.name}", subqueries=False, computes=False)).constant(
        node, unit.name
    )
    if columns_in(offset):
        raise unsupported("a frame offset that reads an outer query's row", position=start_of(node))
    if unit is not FrameUnit.RANGE:
        return binder.require(offset, INT8, unit.name)
    key = order[0].expr
    message = f"RANGE with offset PRECEDING/FOLLOWING is not supported for column type {type_name(key)}"
    types = _RANGE_OFFSETS.get(definition(key.type).name, ())
    for type in sorted(types, key=lambda each: each != offset.type):
        coerced = binder.coerce(offset, type, CastContext.IMPLICIT)
        if coerced is not None:
            return coerced
    if types:
        message += f" and offset type {type_name(offset)}"
    hint = "Cast the offset value to an appropriate type." if types else None
    raise error_at(node, SqlState.FEATURE_NOT_SUPPORTED, message, hint=hint)


def window_value(
    name: str, args: Sequence[Expr], condition: Expr | None, over: Node, scope: Scope, define: Define | None
) -> Expr:
    binder, level = scope.binder, scope.level
    window = _named(over["name"], over.get("location"), scope) if "name" in over else _inherit(over, scope)
    ordering, frame = _window(window, scope)
    counts_rows = frame.unit is FrameUnit.ROWS and name not in _RANKINGS
    sees_order = counts_rows or name in ("row_number", "ntile", "lag", "lead")
    if sees_order and not ordering.order:
        ordering = ordering._replace(follows_input=True)
    work = level.windows = level.windows or WindowWork()
    identity = (define or name, tuple(args), condition, ordering, frame)
    if identity not in work.values:
        value: Expr
        if name in FUNCTIONS:
            args, result = _signature(binder, name, args)
            inputs = [(binder.ids.new("argument", arg.type), arg) for arg in args]
            value = binder.ids.new(name, result)
            calls = [WindowCall(name, value, tuple(column for column, _ in inputs), frame=frame)]
        else:
            value, inputs, calls = Grouping(binder.ids, binder).window(
                name, args, filter=condition, frame=frame, define=define
            )
        work.inputs += inputs
        work.calls.setdefault(ordering, []).extend(calls)
        work.values[identity] = value
    return work.values[identity]


def _signature(binder: Binder, name: str, args: Sequence[Expr]) -> tuple[list[Expr], SqlType]:
    """A window function's arguments under their declared types, and its result's type."""
    undefined = SqlError(
        SqlState.UNDEFINED_FUNCTION,
        f"function {name}({', '.join(map(type_name, args))}) does not exist",
        hint="No function matches the given name and argument types."
        " You might need to add explicit type casts.",
    )
    if args and name in _RANKINGS and name != "row_number":
        raise SqlError(
            SqlState.WRONG_OBJECT_TYPE, f"WITHIN GROUP is required for ordered-set aggregate {name}"
        )
    if len(args) not in _ARITIES.get(name, (0,)):
        raise undefined
    if name in _RANKINGS:
        return [], _RANKINGS[name]
    values = [] if name == "ntile" else args[::2]
    if name.endswith("_value") and values[0].type == UNKNOWN:
        message = "could not determine polymorphic type because input has type unknown"
        raise SqlError(SqlState.DATATYPE_MISMATCH, message)
    common = binder.shared_type(values) if values else INT4
    if common is None:
        raise undefined
    result = plain(common)
    typed = []
    for arg, type in zip(args, (result, INT4, result), strict=False):
        coerced = binder.coerce(arg, type, CastContext.IMPLICIT)
        if coerced is None:
            raise undefined
        typed.append(coerced)
    return typed, result
