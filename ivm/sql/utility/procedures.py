"""CALL, of the procedures in the schema `tidewell`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Const, Expr, Param
from ivm.expr.overloads import plain
from ivm.sql.binder import Binder
from ivm.sql.bound.control import LateCall
from ivm.sql.bound.definitions import Restore
from ivm.sql.bound.rows import AdvanceWatermark, Backup
from ivm.sql.bound.statements import Statement
from ivm.sql.parsing.tree import Node, literal_text, placed_at, start_of, strings
from ivm.sql.scope import Clause, Scope
from ivm.types import REGCLASS, TEXT, UNKNOWN

_ARGUMENT = Clause("CALL arguments", subqueries=False, computes=False)


def _advance_watermark(args: Sequence[Node], scope: Scope) -> AdvanceWatermark | LateCall:
    binder, (name, time) = scope.binder, scope.exprs(args)
    if isinstance(name, Const) and name.type == UNKNOWN:
        with placed_at(start_of(args[0])):
            return _advance(binder, name, time)
    if isinstance(time, Param):  # Its type has to be settled before the table is known.
        time = binder.typed(time)

    def bind(text: str | None) -> AdvanceWatermark:
        try:
            return _advance(binder, Const(UNKNOWN, text), time)
        except SqlError as error:
            error.position = None
            raise

    return LateCall(binder.require(name, TEXT, "advance_watermark"), bind)


def _advance(binder: Binder, name: Const, time: Expr) -> AdvanceWatermark:
    given = binder.cast(name, REGCLASS)
    oid = given.value.oid if isinstance(given, Const) and given.stored is not None else 0
    table = binder.catalog.relations.get(oid)
    watermark = next((each for each in table.watermarks if each.expr), None) if table else None
    if table is None or watermark is None:
        hint = "Only a table that was created with WATERMARK FOR has one to advance."
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{name.stored}" has no watermark of its own', hint=hint)
    type = plain(table.attributes[watermark.column].type)
    value = binder.cast(time, type) if time.type == TEXT else binder.require(time, type, "advance_watermark")
    return AdvanceWatermark(table.id, value)


def _backup(args: Sequence[Node], scope: Scope) -> Backup:
    return Backup(scope.binder.require(scope.exprs(args)[0], TEXT, "backup"))


def _restore(args: Sequence[Node], scope: Scope) -> Restore:
    texts = [literal_text(each["A_Const"]) if "A_Const" in each else None for each in args]
    if None in texts:
        raise unsupported("an argument of tidewell.restore that is not a string")
    return Restore(*map(str, texts))


# Each with the names of its parameters.
_PROCEDURES: dict[str, tuple[Sequence[str], Callable[[Sequence[Node], Scope], Statement]]] = {
    "tidewell.advance_watermark": (("table", "time"), _advance_watermark),
    "tidewell.restore": (("kind", "name", "state"), _restore),
    "tidewell.backup": (("directory",), _backup),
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
