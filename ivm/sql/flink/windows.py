"""TUMBLE, HOP, CUMULATE and SESSION: as functions in FROM, and in their older form in GROUP BY."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.analysis import volatility
from ivm.expr.evaluate import evaluate_constant
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import Column, Expr, Param, walk
from ivm.plan.nodes import Columns, Plan
from ivm.plan.time.shapes import WindowKind
from ivm.plan.time.windowing import Length, windowed
from ivm.sql.flink.query_syntax import TABLE_ARGUMENT, WINDOWS
from ivm.sql.names import find_routines
from ivm.sql.parsing.tree import Node, error_at, items, placed_at, start_of, strings
from ivm.sql.query.sources import Source, item_of
from ivm.sql.query.table_arguments import call_of, column_of, table_of
from ivm.sql.scope import Clause, Scope, named_columns
from ivm.types import INTERVAL

# After the table and its time column. An offset may be left out.
_LENGTHS = {
    "tumble": ("size", "offset"),
    "hop": ("slide", "size", "offset"),
    "cumulate": ("step", "size", "offset"),
    "session": ("gap",),
}
_KEYWORDS = {"size": "size", "gap": "size", "slide": "step", "step": "step", "offset": "offset"}
_IN_GROUP_BY = ("tumble", "hop", "session")
GROUP_WINDOW_PARTS = {
    f"{kind}_{part}": place
    for kind in _IN_GROUP_BY
    for part, place in (("start", 0), ("end", 1), ("rowtime", 2), ("proctime", 2))
}
_ARGUMENT = Clause("a window's arguments", subqueries=False, computes=False)


def _window_name(node: Node, scope: Scope) -> str | None:
    match node:
        case {"FuncCall": {"funcname": [{"String": {"sval": str(name)}}]}} if name in WINDOWS:
            return None if find_routines(scope.binder, [name]) else name
    return None


def _arguments(name: str, nodes: Sequence[Node], leading: Sequence[str]) -> dict[str, Node]:
    parameters = (*leading, *_LENGTHS[name])
    listed = ", ".join(parameters).upper().replace(", OFFSET", " [, OFFSET]")
    hint = f"The arguments are {name.upper()}({listed})."
    given: dict[str, Node] = {}
    for place, node in enumerate(nodes):
        named = node.get("NamedArgExpr", {})
        parameter = named.get("name") or (parameters[place] if place < len(parameters) else None)
        if parameter not in parameters or parameter in given:
            message = f"{name.upper()} takes no such argument" + " again" * (parameter in given)
            raise error_at(node, SqlState.UNDEFINED_FUNCTION, message, hint=hint)
        given[parameter] = named.get("arg", node)
    for parameter in parameters:
        if parameter not in given and parameter != "offset":
            message = f"{name.upper()} needs its argument {parameter.upper()}"
            raise SqlError(SqlState.UNDEFINED_FUNCTION, message, hint=hint)
    return given


def _length(node: Node, scope: Scope) -> Length:
    value = scope.binder.require(scope.at(_ARGUMENT).expr(node), INTERVAL, "a window function")
    if any(isinstance(each, Column | Param) for each in walk(value)) or volatility(value) > Volatility.LOCALE:
        raise error_at(node, SqlState.FEATURE_NOT_SUPPORTED, "a window's lengths must be constants")
    length: Length = evaluate_constant(value, (), Environment(scope.binder.locale))
    return length


def _lengths(given: Mapping[str, Node], scope: Scope) -> dict[str, Length]:
    return {_KEYWORDS[name]: _length(node, scope) for name, node in given.items() if name in _KEYWORDS}


def _windowed(
    name: str, source: Plan, time: Column, lengths: Mapping[str, Length], keys: Columns, scope: Scope
) -> Plan:
    size, binder = lengths["size"], scope.binder
    others = {keyword: length for keyword, length in lengths.items() if keyword != "size"}
    return windowed(source, time, WindowKind(name), size, binder.ids, binder.locale, partition=keys, **others)


def window_source(body: Node, scope: Scope) -> Source | None:
    """None if the RangeFunction is no window."""
    node = items(body["functions"][0])[0]
    name = _window_name(node, scope)
    if name is None or body.keys() & {"ordinality", "is_rowsfrom", "coldeflist"}:
        return None
    with placed_at(node["FuncCall"]["location"]):
        given = _arguments(name, node["FuncCall"].get("args", ()), ("data", "timecol"))
        table, *keys = call_of(given["data"], TABLE_ARGUMENT) or [given["data"]]
        if keys and name != "session":
            raise error_at(keys, SqlState.SYNTAX_ERROR, "only SESSION takes PARTITION BY")
        source = table_of(table, scope)
        inside = scope.at(_ARGUMENT, source.items)
        described = call_of(given["timecol"], "descriptor") or [given["timecol"]]
        if len(described) > 1:
            raise error_at(described[1], SqlState.SYNTAX_ERROR, "a window has only one time column")
        time = column_of(described[0], inside, "the time")
        partition = tuple(dict.fromkeys(column_of(key, inside, "a PARTITION BY key") for key in keys))
        plan = _windowed(name, source.plan, time, _lengths(given, inside), partition, scope)
    added = named_columns(plan.columns[-3:])
    # In a window over a window, the new bounds take the place of the old.
    kept = [(label, column) for label, column in source.items[-1].columns if label not in dict(added)]
    return Source(plan, [item_of(body, source.items[-1].name or name, [*kept, *added])])


@dataclass(frozen=True, slots=True)
class GroupWindow:
    name: str
    time: Column
    lengths: Mapping[str, Length]
    bounds: Columns  # Its start, its end and its last moment.


def is_group_window(node: Node, scope: Scope) -> bool:
    return _window_name(node, scope) in _IN_GROUP_BY


def _described(name: str, args: Sequence[Node], scope: Scope) -> tuple[Column, dict[str, Length]]:
    given = _arguments(name, args, ("timecol",))
    return column_of(given["timecol"], scope.at(_ARGUMENT), "the time"), _lengths(given, scope)


def group_window(
    calls: Sequence[Node], source: Plan, keys: Sequence[Expr], scope: Scope
) -> tuple[Plan, Columns]:
    """The rows in their windows, and the bounds to group by. A session is one of the other keys."""
    if len(calls) > 1:
        raise error_at(calls[1], SqlState.GROUPING_ERROR, "GROUP BY may have only one window")
    call = calls[0]["FuncCall"]
    (name,) = strings(call["funcname"])
    with placed_at(start_of(call)):
        time, lengths = _described(name, call.get("args", ()), scope)
        source, columns = scope.binder.materialize(source, keys if name == "session" else ())
        plan = _windowed(name, source, time, lengths, tuple(columns.values()), scope)
    scope.level.group_window = GroupWindow(name, time, lengths, plan.columns[-3:])
    return plan, plan.columns[-3:]


def group_window_part(function: str, args: Sequence[Node], scope: Scope) -> Expr:
    """TUMBLE_START and its kin."""
    name, window = function.partition("_")[0], scope.level.group_window
    if window is None or (window.name, window.time, window.lengths) != (name, *_described(name, args, scope)):
        message = f"{function.upper()} needs {name.upper()} with the same arguments in GROUP BY"
        raise SqlError(SqlState.GROUPING_ERROR, message)
    if scope.group_keys is None:
        raise SqlError(SqlState.GROUPING_ERROR, f"{function.upper()} is not allowed here")
    return window.bounds[GROUP_WINDOW_PARTS[function]]
