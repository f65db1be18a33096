"""ML_PREDICT: a table's rows, each with the result of one call of a model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import count

from ivm.catalog import Model
from ivm.errors import SqlError, SqlState
from ivm.expr.containers import fields
from ivm.expr.nodes import Call, Expr
from ivm.python.keys import model_key
from ivm.sql.flink.query_syntax import TABLE_ARGUMENT
from ivm.sql.names import find_model, find_routines
from ivm.sql.parsing.tree import Node, error_at, items, placed_at, strings
from ivm.sql.query.sources import Source, item_of
from ivm.sql.query.table_arguments import call_of, column_of, table_of
from ivm.sql.scope import Clause, Scope

_NAME = "ml_predict"
_PARAMETERS = ("input", "model", "args")
_HINT = "Write ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(columns)). Options belong to the model."
_ARGUMENT = Clause("the arguments of ML_PREDICT", subqueries=False, computes=False)


def prediction_source(body: Node, scope: Scope) -> Source | None:
    """None if the RangeFunction is something else."""
    binder, node = scope.binder, items(body["functions"][0])[0]
    if (nodes := call_of(node, _NAME)) is None or find_routines(binder, [_NAME]):
        return None
    with placed_at(node["FuncCall"]["location"]):
        if body.keys() & {"ordinality", "is_rowsfrom", "coldeflist"}:
            message = "ML_PREDICT takes no WITH ORDINALITY, ROWS FROM or column definition list"
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
        given = _arguments(nodes)
        table, *keys = call_of(given["input"], TABLE_ARGUMENT) or [given["input"]]
        if keys:
            raise error_at(keys, SqlState.SYNTAX_ERROR, "ML_PREDICT takes no PARTITION BY")
        source, model = table_of(table, scope), _model(given["model"], scope)
        args = _inputs(given["args"], model, scope.at(_ARGUMENT, source.items))
    result = binder.ids.new(model.name, model.result)
    key = model_key(model.id, binder.catalog.schemas[model.schema].name, model.name, strict=len(args) == 1)
    plan = binder.extend(source.plan, [(result, Call(model.result, key, args))])
    values = [expr for _, expr in fields(result)] if len(model.outputs) > 1 else [result]
    columns = list(source.items[-1].columns)
    for output in model.outputs:
        name = _unused(output.name or "", {label for label, _ in columns})
        columns.append((name, binder.ids.new(name, output.type)))
    plan = binder.extend(plan, zip((column for _, column in columns[-len(values) :]), values, strict=True))
    return Source(plan, [item_of(body, source.items[-1].name or _NAME, columns)], source.order)


def _arguments(nodes: Sequence[Node]) -> dict[str, Node]:
    given = {}
    for node, usual in zip(nodes, _PARAMETERS, strict=False):
        named = node.get("NamedArgExpr", {})
        given[named.get("name", usual)] = named.get("arg", node)
    if len(nodes) > len(_PARAMETERS) or given.keys() != set(_PARAMETERS):
        message = "ML_PREDICT takes the arguments (INPUT, MODEL, ARGS)"
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message, hint=_HINT)
    return given


def _model(node: Node, scope: Scope) -> Model:
    match node:
        case {"ColumnRef": {"fields": [*_, {"String": _}] as parts, "location": location}}:
            model = find_model(scope.binder, strings(parts), location)
            scope.binder.dependencies[model.id] = None
            return model
    raise error_at(node, SqlState.SYNTAX_ERROR, "this argument must name a model", hint=_HINT)


def _inputs(descriptor: Node, model: Model, scope: Scope) -> tuple[Expr, ...]:
    if (named := call_of(descriptor, "descriptor")) is None:
        raise error_at(descriptor, SqlState.SYNTAX_ERROR, "this argument must be a DESCRIPTOR", hint=_HINT)
    if len(named) != (wanted := len(model.inputs)):
        takes = f'model "{model.name}" has {wanted} input{"s" * (wanted != 1)}'
        raise error_at(descriptor, SqlState.DATATYPE_MISMATCH, f"{takes}, but DESCRIPTOR names {len(named)}")
    return tuple(
        scope.binder.require(column_of(node, scope, "a model's input"), input.type, f'model "{model.name}"')
        for node, input in zip(named, model.inputs, strict=True)
    )


def _unused(name: str, taken: Collection[str]) -> str:
    """An output that has the name of one of the table's columns gets a number."""
    return name if name not in taken else next(f"{name}{n}" for n in count() if f"{name}{n}" not in taken)
