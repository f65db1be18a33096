"""FOR UPDATE and FOR SHARE, as two filters: one skips locked rows before the LIMIT, one locks after it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ivm.catalog import RelationKind
from ivm.environment import RowLock
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.row_locks import IS_FREE, LOCK, LOCK_AT_ONCE
from ivm.expr.nodes import Call, Column, Const, Expr
from ivm.plan.nodes import Filter, Join, JoinKind, Plan
from ivm.plan.tree import nodes
from ivm.sql.parsing.tree import Node, bodies, error_at
from ivm.sql.scope import Item, Scope
from ivm.types import BOOL, INT8

_STRENGTHS = {
    "LCS_FORUPDATE": ("FOR UPDATE", RowLock.REMOVE),
    "LCS_FORNOKEYUPDATE": ("FOR NO KEY UPDATE", RowLock.UPDATE),
    "LCS_FORSHARE": ("FOR SHARE", RowLock.SHARE),
    "LCS_FORKEYSHARE": ("FOR KEY SHARE", RowLock.SHARE),
}


class Locks(NamedTuple):
    free: list[Call]
    taken: list[Call]


def filtered(plan: Plan, calls: list[Call]) -> Plan:
    for call in calls:
        plan = Filter(plan, call)
    return plan


def refuse_locking(body: Node, obstacle: str) -> None:
    if "lockingClause" in body:
        words, _ = _STRENGTHS[bodies(body["lockingClause"])[0]["strength"]]
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"{words} is not allowed with {obstacle}")


def bind_locks(body: Node, plan: Plan, scope: Scope) -> Locks:
    level, locks = scope.level, Locks([], [])
    if "lockingClause" not in body:
        return locks
    for present, obstacle in (
        ("distinctClause" in body, "DISTINCT clause"),
        ("groupClause" in body, "GROUP BY clause"),
        ("havingClause" in body, "HAVING clause"),
        (level.aggregate_calls, "aggregate functions"),
        (level.window_calls, "window functions"),
    ):
        if present:
            refuse_locking(body, obstacle)
    for clause in bodies(body["lockingClause"]):
        words, strength = _STRENGTHS[clause["strength"]]
        if scope.binder.stores_query:
            raise unsupported(f"{words} in a view or subscription")
        for item in _locked_items(clause, words, scope):
            assert item.relation is not None
            if not _padded(plan).isdisjoint(item.key):
                message = f"{words} cannot be applied to the nullable side of an outer join"
                raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message)
            scope.binder.locked[item.relation.id] = None
            args: tuple[Expr, ...] = (Const(INT8, item.relation.id), Const(INT8, int(strength)), *item.key)
            if clause["waitPolicy"] == "LockWaitSkip":
                locks.free.append(Call(BOOL, IS_FREE, args))
            locks.taken.append(
                Call(BOOL, LOCK if clause["waitPolicy"] == "LockWaitBlock" else LOCK_AT_ONCE, args)
            )
    return locks


def _locked_items(clause: Node, words: str, scope: Scope) -> Iterator[Item]:
    items = [item for item in scope.level.items if item.relation or item.is_subquery]
    named = {each["relname"]: each for each in bodies(clause.get("lockedRels"))}
    for name, range_var in named.items():
        if all(item.name != name for item in items):
            message = f'relation "{name}" in {words} clause not found in FROM clause'
            raise error_at(range_var, SqlState.UNDEFINED_TABLE, message)
    for item in (item for item in items if not named or item.name in named):
        if item.relation and item.relation.kind is RelationKind.MATERIALIZED_VIEW:
            message = f'cannot lock rows in materialized view "{item.relation.name}"'
            raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
        if not item.key:
            hint = "Name the tables to lock after OF, or write the clause within the subquery."
            raise unsupported(f"{words} of a view or subquery", hint=hint)
        yield item


def _padded(plan: Plan) -> set[Column]:
    joins = [node for node in nodes(plan) if isinstance(node, Join)]
    sides = [join.right for join in joins if join.kind in (JoinKind.LEFT, JoinKind.FULL)]
    sides += [join.left for join in joins if join.kind is JoinKind.FULL]
    return {column for side in sides for column in side.columns}
