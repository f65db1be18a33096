"""FOR SYSTEM_TIME AS OF, and the STATE_TTL hint."""

from __future__ import annotations

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Call, Column, Expr
from ivm.expr.registry import display_name
from ivm.options import duration, in_milliseconds
from ivm.plan.nodes import JoinKind, Lifetime, Plan, TemporalJoin
from ivm.plan.time.offsets import TIME_OIDS
from ivm.sql.flink.query_syntax import SYSTEM_TIME
from ivm.sql.parsing.tree import Node, error_at, start_of
from ivm.sql.query.sources import Source
from ivm.sql.scope import Clause, Scope

_AS_OF = Clause("FOR SYSTEM_TIME AS OF", subqueries=False, computes=False)
_KINDS = {"JOIN_INNER": JoinKind.INNER, "JOIN_LEFT": JoinKind.LEFT}


def as_of(node: Node) -> tuple[Node, Node | None]:
    """Something in FROM without its FOR SYSTEM_TIME AS OF, and the time."""
    match node:
        case {"RangeTableSample": {"method": [{"String": {"sval": method}}], "args": [time]}}:
            if method == SYSTEM_TIME:
                return node["RangeTableSample"]["relation"], time
    return node, None


def refuse_as_of(node: Node) -> None:
    if (time := as_of(node)[1]) is not None:
        hint = "Write JOIN table FOR SYSTEM_TIME AS OF time ON condition."
        construct = "FOR SYSTEM_TIME AS OF, other than on the right of a join,"
        raise unsupported(construct, hint=hint, position=start_of(time))


def temporal_join(
    join_type: str, left: Source, right: Plan, condition: Expr | None, time: Node, scope: Scope
) -> Plan:
    if join_type not in _KINDS:
        raise unsupported("FOR SYSTEM_TIME AS OF in a RIGHT or FULL join", position=start_of(time))
    if condition is not None and scope.binder.subqueries.pending(condition):
        raise unsupported("a subquery in the condition of a temporal join", position=start_of(time))
    match moment := scope.at(_AS_OF, left.items).expr(time):
        case Call() if display_name(moment.function) in ("now", "current_timestamp"):
            return TemporalJoin(_KINDS[join_type], left.plan, right, condition, None)
        case Column() if moment in left.plan.columns and moment.type.oid in TIME_OIDS:
            return TemporalJoin(_KINDS[join_type], left.plan, right, condition, moment)
    message = "FOR SYSTEM_TIME AS OF needs a timestamp column of the join's left side, or PROCTIME()"
    raise error_at(time, SqlState.DATATYPE_MISMATCH, message)


def _hints(scope: Scope) -> dict[str, str]:
    return dict((scope.level.statement or {}).get("stateTtl", ()))


def _is_meant(hinted: str, name: str | None) -> bool:
    return name in (hinted, hinted.lower())


def with_lifetime(source: Source, scope: Scope) -> Plan:
    """One leaf of FROM, under any hint that names it."""
    hints = _hints(scope)
    for hinted in hints:
        if _is_meant(hinted, source.items[-1].name):
            return Lifetime(
                source.plan, duration({"STATE_TTL": in_milliseconds(hints[hinted])}, "STATE_TTL") or 0
            )
    return source.plan


def check_lifetimes(scope: Scope) -> None:
    for hinted in _hints(scope):
        if not any(_is_meant(hinted, item.name) for item in scope.level.items):
            hint = "Name a table of this query's FROM, by its alias if it has one."
            raise SqlError(
                SqlState.UNDEFINED_TABLE, f'STATE_TTL names "{hinted}", which is not in FROM', hint=hint
            )
