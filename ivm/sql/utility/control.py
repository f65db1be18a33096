"""Statements about the session: transactions, settings and cursors. They read no catalog."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from ivm.errors import SqlError, SqlState, unsupported
from ivm.identifiers import quoted
from ivm.options import duration
from ivm.sql.bound.control import (
    Begin,
    Control,
    End,
    Fetch,
    Notify,
    Release,
    Savepoint,
    Set,
    SetTransaction,
    Show,
    TransactionMode,
)
from ivm.sql.options import check_names
from ivm.sql.parsing.tree import Node, bodies, integer_of, literal_text
from ivm.types.calendar import SECOND

_FETCH_ALL = 2**63 - 1
_SAVEPOINTS: dict[str, Literal["define", "release", "rollback"]] = {
    "SAVEPOINT": "define",
    "RELEASE": "release",
    "ROLLBACK_TO": "rollback",
}
_INTERVAL_HOUR = 1 << 10


def _mode(options: Sequence[Node] | None) -> TransactionMode:
    """DEFERRABLE has no field: it only matters to a snapshot that could fail, and a reader's never does."""
    given = {option["defname"]: option["arg"] for option in bodies(options)}
    isolation, read_only = given.get("transaction_isolation"), given.get("transaction_read_only")
    return TransactionMode(
        literal_text(isolation["A_Const"]) if isolation else None,
        bool(integer_of(read_only)) if read_only else None,
    )


def _transaction(body: Node) -> Control:
    kind = body["kind"].removeprefix("TRANS_STMT_")
    if kind in ("BEGIN", "START"):
        return Begin(_mode(body.get("options")), "BEGIN" if kind == "BEGIN" else "START TRANSACTION")
    if kind in ("COMMIT", "ROLLBACK"):
        return End(kind == "COMMIT", "chain" in body)
    if kind in _SAVEPOINTS:
        return Savepoint(_SAVEPOINTS[kind], body["savepoint_name"])
    raise unsupported("two-phase commit")


def _setting_value(node: Node) -> str:
    if "A_Const" in node:
        return literal_text(node["A_Const"]) or ""
    if "TypeCast" not in node:
        raise SqlError(SqlState.SYNTAX_ERROR, "SET takes no parameters")
    # SET TIME ZONE INTERVAL '...' [HOUR]
    text = literal_text(node["TypeCast"]["arg"]["A_Const"])
    in_hours = [integer_of(each) for each in node["TypeCast"]["typeName"].get("typmods", ())] == [
        _INTERVAL_HOUR
    ]
    return f"INTERVAL '{text} hours'" if in_hours and ":" not in str(text) else f"INTERVAL '{text}'"


def _set(body: Node) -> Control:
    kind, name, local = body["kind"], body.get("name", "").lower(), "is_local" in body
    match kind:
        case "VAR_SET_VALUE" if name == "search_path":
            return Set(name, ", ".join(quoted(_setting_value(each)) for each in body["args"]), local)
        case "VAR_SET_VALUE":
            return Set(name, ", ".join(map(_setting_value, body["args"])), local)
        case "VAR_SET_DEFAULT":
            return Set(name, None, local)
        case "VAR_RESET" | "VAR_RESET_ALL":
            return Set(name or None, None, tag="RESET")
        case "VAR_SET_MULTI" if name != "transaction snapshot":
            return SetTransaction(_mode(body["args"]), session=name != "transaction")
    raise unsupported("SET ... FROM CURRENT" if kind == "VAR_SET_CURRENT" else "SET TRANSACTION SNAPSHOT")


def _discard(body: Node) -> Control:
    what = body["target"].removeprefix("DISCARD_").lower()
    return Release("session" if what == "all" else what)


def fetch(body: Node, options: dict[str, str]) -> Fetch:
    direction, count = body["direction"].removeprefix("FETCH_"), body.get("howMany", 0)
    if direction in ("ABSOLUTE", "RELATIVE"):
        raise unsupported(f"FETCH {direction}")
    if direction == "BACKWARD":
        count = -count
    if count == 0 and "ismove" not in body:
        raise unsupported("FETCH 0, which reads the current row again,")
    if count < 0:
        raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
    check_names(options, ("timeout",), "FETCH")
    timeout = None if (length := duration(options, "timeout")) is None else length / SECOND
    return Fetch(body["portalname"], None if count == _FETCH_ALL else count, "ismove" in body, timeout)


CONTROL: dict[str, Callable[[Node], Control]] = {
    "TransactionStmt": _transaction,
    "VariableSetStmt": _set,
    "VariableShowStmt": lambda body: Show(None if body["name"] == "all" else body["name"].lower()),
    "ClosePortalStmt": lambda body: Release("cursor", body.get("portalname")),
    "DeallocateStmt": lambda body: Release("statement", body.get("name")),
    "NotifyStmt": lambda body: Notify(body["conditionname"], body.get("payload", "")),
    "UnlistenStmt": lambda body: Release("listener", body.get("conditionname")),
    "DiscardStmt": _discard,
}
