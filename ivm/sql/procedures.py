"""CALL, of the procedures in the schema `tidewell`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Const
from ivm.sql.scope import Clause, Scope
from ivm.sql.statements import AdvanceWatermark, Statement
from ivm.sql.tree import Node, error_at, start_of, strings
from ivm.types import REGCLASS

_ARGUMENT = Clause("CALL arguments", subqueries=False, computes=False)


def _advance_watermark(args: Sequence[Node], scope: Scope) -> AdvanceWatermark:
    binder, (name, time) = scope.binder, scope.exprs(args)
    if not isinstance(name, Const):
        raise unsupported("naming the table other than by a literal", position=start_of(args[0]))
    given = binder.require(name, REGCLASS, "advance_watermark")
    oid = given.value.oid if isinstance(given, Const) and given.stored is not None else 0
    table = binder.catalog.relations.get(oid)
    watermark = next((each for each in table.watermarks if each.expr), None) if table else None
    if table is None or watermark is None:
        hint = "Only a table that was created with WATERMARK FOR has one to advance."
        message = f'"{name.stored}" has no watermark of its own'
        raise error_at(args[0], SqlState.WRONG_OBJECT_TYPE, message, hint=hint)
    type = table.attributes[watermark.column].type
    return AdvanceWatermark(table.id, binder.require(time, type, "advance_watermark"))


# Each with the names of its parameters.
_PROCEDURES: dict[str, tuple[Sequence[str], Callable[[Sequence[Node], Scope], Statement]]] = {
    "tidewell.advance_watermark": (("table", "time"), _advance_watermark),
}


def call(body: Node, scope: Scope) -> Statement:
    given = body["funccall"]
    name, args = ".".join(strings(given["funcname"])), given.get("args", ())
    if name not in _PROCEDURES:
        raise unsupported(f"CALL {name}", hint=f"The procedures are {', '.join(_PROCEDURES)}.")
    parameters, bind = _PROCEDURES[name]
    if len(args) != len(parameters):
        message = f"procedure {name} takes the arguments ({', '.join(parameters)})"
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message, position=given.get("location"))
    return bind(args, scope.at(_ARGUMENT))
