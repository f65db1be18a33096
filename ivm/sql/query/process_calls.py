"""A call of a process table function, in FROM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ivm.catalog import RoutineParameter
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Column, Expr
from ivm.plan.nodes import Columns, Process, TableArgument, TopN
from ivm.plan.tree import nodes
from ivm.sql.flink.query_syntax import TABLE_ARGUMENT
from ivm.sql.names import find_routines
from ivm.sql.parsing.process_syntax import ON_TIME
from ivm.sql.parsing.tree import Node, bare_name, error_at, items, placed_at, strings
from ivm.sql.query.selection import comparable
from ivm.sql.query.sources import Source, item_of
from ivm.sql.query.table_arguments import call_of, column_of, table_of
from ivm.sql.scalars.calls import function_name
from ivm.sql.scalars.inlining import RoutineCall, choose_routine
from ivm.sql.scope import Clause, Scope, named_columns
from ivm.types import RECORD, TIMESTAMP, TIMESTAMPTZ, describe

_ARGUMENT = Clause("the arguments of a process table function", subqueries=False, computes=False)
_ROWTIME = "rowtime"


class _Table(NamedTuple):
    parameter: RoutineParameter
    node: Node
    source: Source
    keys: Columns


def process_source(body: Node, outer: Scope) -> Source | None:
    """None if no function of the RangeFunction is given a table."""
    calls = [items(each)[0].get("FuncCall", {}) for each in body["functions"]]
    if not any(_is_table(_value(node)) for call in calls for node in call.get("args", ())):
        return None
    call, binder = calls[0], outer.binder
    if body.keys() & {"ordinality", "is_rowsfrom", "coldeflist"} or call.keys() & {
        "agg_order",
        "agg_distinct",
    }:
        construct = "WITH ORDINALITY, ROWS FROM, ORDER BY or a column definition list, with a TABLE argument,"
        raise unsupported(construct, position=call.get("location"))
    with placed_at(call["location"]):
        arguments, on_time = _without_time(call["args"])
        found, given = _resolved(call, arguments, outer)
        routine, pairs = found.routine, list(zip(found.routine.parameters, found.args, strict=True))
        assert routine.code is not None
        binder.dependencies[routine.id] = None
        tables = [_table(parameter, given[arg], outer) for parameter, arg in pairs if parameter.table]
        shared = _common_keys(tables, outer)
        times = _times(tables, on_time) if on_time else [None] * len(tables)
    inputs, described = [], []
    for table, exprs, time in zip(tables, shared, times, strict=True):
        plan, computed = binder.materialize(table.source.plan, exprs)
        names, columns = zip(*listed, strict=True) if (listed := table.source.items[-1].columns) else ((), ())
        own = tuple(computed[each] for each in exprs)
        inputs.append(plan)
        described.append(
            TableArgument(table.parameter.name or "", names, columns, own, time, table.parameter.retractions)
        )
    labels = {column: name for name, column in reversed(tables[0].source.items[-1].columns)}
    keys = tuple(
        binder.ids.new(labels.get(key, key.name), expr.type)
        for key, expr in zip(tables[0].keys, shared[0], strict=True)
    )
    outputs = tuple(binder.ids.new(each.name or routine.name, each.type) for each in routine.outputs)
    scalars = tuple(None if parameter.table else arg for parameter, arg in pairs)
    rowtime = times[0] and binder.ids.new(_ROWTIME, times[0].type)
    item = item_of(body, routine.name, named_columns(keys + outputs))
    if rowtime is not None and all(name != _ROWTIME for name, _ in item.columns):
        item.unlisted = [(_ROWTIME, rowtime)]
    plan = Process(tuple(inputs), tuple(described), routine.code, scalars, keys, outputs, rowtime)
    return Source(plan, [item])


def _value(node: Node) -> Node:
    value: Node = node.get("NamedArgExpr", {}).get("arg", node)
    return value


def _name(node: Node) -> str | None:
    name: str | None = node.get("NamedArgExpr", {}).get("name")
    return name


def _is_table(node: Node) -> bool:
    return call_of(node, TABLE_ARGUMENT) is not None


def _without_time(arguments: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The arguments that the function declares, and the columns of `on_time`."""
    timed = [each for each in arguments if _name(each) == ON_TIME or call_of(each, "descriptor") is not None]
    if len(timed) > 1:
        raise error_at(timed[1], SqlState.SYNTAX_ERROR, f'argument name "{ON_TIME}" used more than once')
    columns = (call_of(_value(timed[0]), "descriptor") or []) if timed else []
    if timed and not (columns and all(map(bare_name, columns))):
        message = f"{ON_TIME} must name a column, as in DESCRIPTOR(ts)"
        raise error_at(timed[0], SqlState.SYNTAX_ERROR, message)
    return [each for each in arguments if each not in timed], columns


def _resolved(call: Node, arguments: Sequence[Node], outer: Scope) -> tuple[RoutineCall, dict[Expr, Node]]:
    """Among the call's arguments, a column stands for each table."""
    binder, name = outer.binder, function_name(call)
    routines = [each for each in find_routines(binder, strings(call["funcname"])) if each.takes_tables]
    if not routines:
        raise SqlError(
            SqlState.UNDEFINED_FUNCTION, f"there is no function {name} that takes a TABLE argument"
        )
    args: list[Expr] = []
    tables: dict[Expr, Node] = {}
    names = list(map(_name, arguments))
    for place, node in enumerate(map(_value, arguments)):
        if names[place] is None and any(names[:place]):
            raise error_at(node, SqlState.SYNTAX_ERROR, "positional argument cannot follow named argument")
        args.append(binder.ids.new("table", RECORD) if _is_table(node) else outer.at(_ARGUMENT).expr(node))
        if _is_table(node):
            tables[args[-1]] = node
    found = choose_routine(binder, name, routines, args, names, False)
    if found is None or any(
        parameter.table != (arg in tables)
        for parameter, arg in zip(found.routine.parameters, found.args, strict=True)
    ):
        raise SqlError(
            SqlState.UNDEFINED_FUNCTION,
            f"the TABLE arguments of this call are not the TABLE parameters of function {name}",
            hint="Write TABLE(name) PARTITION BY column for each of those, and a value for each other.",
        )
    return found, tables


def _table(parameter: RoutineParameter, node: Node, outer: Scope) -> _Table:
    table, *keys = call_of(node, TABLE_ARGUMENT) or [node]
    source = table_of(table, outer)
    if source.order and not any(isinstance(each, TopN) for each in nodes(source.plan)):
        hint = "The function gets each table's rows in their order of arrival."
        raise error_at(
            node, SqlState.FEATURE_NOT_SUPPORTED, "ORDER BY in a TABLE argument is not supported", hint=hint
        )
    inside = outer.at(_ARGUMENT, source.items)
    return _Table(
        parameter, node, source, tuple(column_of(key, inside, "a PARTITION BY key") for key in keys)
    )


def _common_keys(tables: Sequence[_Table], outer: Scope) -> list[list[Expr]]:
    """Each table's, with one type in each place."""
    for table in tables:
        if len(table.keys) != len(tables[0].keys):
            message = "every TABLE argument must have the same number of PARTITION BY columns"
            raise error_at(table.node, SqlState.DATATYPE_MISMATCH, message)
    binder, places = outer.binder, zip(*(each.keys for each in tables), strict=True)
    unified = [[comparable(binder, key) for key in binder.unify(keys, "PARTITION BY")] for keys in places]
    return [[keys[at] for keys in unified] for at in range(len(tables))]


def _times(tables: Sequence[_Table], described: Sequence[Node]) -> Sequence[Column | None]:
    """Tables may call their times by different names, so each must have just one of those that are listed."""
    names, times = dict.fromkeys(bare_name(each) or "" for each in described), list[Column]()
    for name in names:
        if not any(table.source.items[-1].named(name) for table in tables):
            raise error_at(
                described[0], SqlState.UNDEFINED_COLUMN, f'no TABLE argument has a column "{name}"'
            )
    for table in tables:
        found = [column for name in names for column in table.source.items[-1].named(name)]
        if len(found) != 1:
            amount = "more than one" if found else "no"
            raise error_at(
                described[0],
                SqlState.AMBIGUOUS_COLUMN if found else SqlState.UNDEFINED_COLUMN,
                f'{ON_TIME} names {amount} column of argument "{table.parameter.name}"',
                hint="DESCRIPTOR lists one time column of each table, as in DESCRIPTOR(ordered_at, paid_at).",
            )
        times += found
    types = {each.type.oid for each in times}
    if types not in ({TIMESTAMP.oid}, {TIMESTAMPTZ.oid}):
        listed = ", ".join(dict.fromkeys(describe(each.type) for each in times))
        message = f"the columns of {ON_TIME} must all be timestamp or all timestamptz, not {listed}"
        raise error_at(described[0], SqlState.DATATYPE_MISMATCH, message)
    return times
