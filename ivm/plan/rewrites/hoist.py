"""The cheap way to decorrelate: lift a subquery's correlated predicates out, to become its join condition."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ivm.expr.nodes import Column, Expr, columns_in
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Aggregate, Columns, Filter, Join, JoinKind, Plan, Project, TopN, Window
from ivm.plan.scalars import comparable, conjuncts, connect, equality_between, filtered, is_movable, operate
from ivm.plan.tree import FreeColumns, expressions, extend


class Hoisted(NamedTuple):
    """For any one outer row, the subquery's rows are those of `plan` that pass `predicates`."""

    plan: Plan
    predicates: list[Expr]


class Hoister:
    def __init__(self, outer: set[Column], free: FreeColumns, ids: ColumnIds, *, regroups: bool) -> None:
        """Unless it `regroups`, it declines where groups would be computed that no outer row asks for."""
        self._regroups = regroups
        self._outer = outer
        self._free = free
        self._ids = ids

    def hoist(self, plan: Plan) -> Hoisted | None:
        if self._outer.isdisjoint(self._free(plan)):
            return Hoisted(plan, [])
        match plan:
            case Filter():
                below = self.hoist(plan.input)
                if below is None:
                    return None
                stay, lifted = self._divide(plan.predicate)
                return Hoisted(filtered(below.plan, stay), below.predicates + lifted)
            case Join(kind=JoinKind.INNER):
                left, right = self.hoist(plan.left), self.hoist(plan.right)
                if left is None or right is None:
                    return None
                stay, lifted = self._divide(plan.condition)
                join = replace(plan, left=left.plan, right=right.plan, condition=connect(stay))
                return Hoisted(join, left.predicates + right.predicates + lifted)
        # The node will now meet the rows of every outer value, and of none.
        own = list(expressions(plan))
        if not self._outer.isdisjoint(columns_in(*own)) or not all(map(is_movable, own)):
            return None
        match plan:
            case Join() if plan.kind is not JoinKind.FULL and self._outer.isdisjoint(self._free(plan.right)):
                below = self.hoist(plan.left)
                return below and Hoisted(replace(plan, left=below.plan), below.predicates)
            case Project():
                return self._through_project(plan)
            case Aggregate(keys=(_, *_)) | TopN() | Window():
                return self.through_groups(plan)
        return None

    def _divide(self, predicate: Expr | None) -> tuple[list[Expr], list[Expr]]:
        stay: list[Expr] = []
        lifted: list[Expr] = []
        for each in conjuncts(predicate):
            local = self._outer.isdisjoint(each.columns) and not each.fails and not each.volatile
            (stay if local else lifted).append(each.expr)
        return stay, lifted

    def _through_project(self, plan: Project) -> Hoisted | None:
        below = self.hoist(plan.input)
        if below is None:
            return None
        read = columns_in(*below.predicates).difference(plan.columns)
        passed = tuple(column for column in below.plan.columns if column in read)
        return Hoisted(Project(below.plan, plan.columns + passed, plan.exprs + passed), below.predicates)

    def through_groups(self, plan: Aggregate | TopN | Window) -> Hoisted | None:
        """An equality with the outer row picks whole groups, once its inner side is part of the group key."""
        below = self.hoist(plan.input)
        if below is None or (below.predicates and not self._regroups):
            return None
        inner = set(below.plan.columns)
        added: dict[Column, Expr] = {}
        predicates = []
        for predicate in below.predicates:
            if inner.isdisjoint(columns_in(predicate)):
                predicates.append(predicate)
                continue
            found = equality_between(predicate, inner, self._outer)
            if (
                found is None
                or not comparable(found.left.type, found.right.type)
                or not is_movable(found.left)
            ):
                return None
            key = found.left if isinstance(found.left, Column) else self._ids.new("key", found.left.type)
            added[key] = found.left
            predicates.append(operate(found.operator, key, found.right))
        source = extend(below.plan, {key: expr for key, expr in added.items() if key not in inner})
        return Hoisted(regroup(plan, source, tuple(added)), predicates)


def regroup(plan: Aggregate | TopN | Window, source: Plan, keys: Columns) -> Plan:
    """The node over another input, working separately for each value of these further keys."""
    if isinstance(plan, Aggregate):
        return replace(plan, input=source, keys=tuple(dict.fromkeys(keys + plan.keys)))
    return replace(plan, input=source, partition=tuple(dict.fromkeys(keys + plan.partition)))
