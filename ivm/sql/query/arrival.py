"""The order in which PostgreSQL would produce a plan's rows, made explicit as sort keys.

SQL promises none, but queries rely on it: `array_agg(x) FROM unnest(a) x` keeps the array's order, and
`string_agg` over a sorted subquery keeps that one. A view's operators hold rows in no particular order,
and nor does a subquery once it has become a join.
"""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ivm.expr.nodes import Column, Const, Expr
from ivm.plan.nodes import (
    ROW_NUMBER,
    Aggregate,
    Apply,
    Expand,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    Recursive,
    RecursiveInput,
    Scan,
    SortKey,
    TopN,
    Union,
    Values,
    Window,
)
from ivm.plan.scalars import bigint, null
from ivm.plan.tree import free_columns, project
from ivm.sql.binder import Binder
from ivm.sql.query.sorting import without_repeats
from ivm.types import INT8

_MOST_UNION_KEYS = 32  # Every branch pads the others' keys. Beyond this, only the branches are in order.


class Ordered(NamedTuple):
    plan: Plan  # With the keys among its columns.
    keys: tuple[SortKey, ...] = ()


def in_arrival_order(binder: Binder, plan: Plan, *, sorts_anyway: bool = False) -> Ordered:
    """No keys if there is no order worth keeping, or if a query that runs once keeps it by itself."""
    tracer = _Tracer(binder, {})
    ordered = tracer.trace(plan)
    if tracer.found_sort or (
        tracer.found_sequence and (binder.stores_query or sorts_anyway or free_columns(plan))
    ):
        return Ordered(ordered.plan, without_repeats(ordered.keys))
    return Ordered(plan)


class _Tracer:
    def __init__(self, binder: Binder, depths: dict[int, Column]) -> None:
        self._binder = binder
        self._depths = depths  # By the id of a recursion.
        self.found_sort = False
        self.found_sequence = False  # Something whose order, unlike a table's, is part of its meaning.

    def trace(self, plan: Plan) -> Ordered:
        if id(plan) in self._binder.sorted_plans:
            self.found_sort = True
            return Ordered(*self._binder.sorted_plans[id(plan)])
        match plan:
            case Scan():
                return self._scan(plan)
            case Values(rows=(_, _, *_)):
                place = self._sequence()
                rows = tuple((*row, bigint(number)) for number, row in enumerate(plan.rows))
                return Ordered(Values((*plan.columns, place), rows), (SortKey(place),))
            case TopN(partition=(), limit=Const(stored=1)):
                return Ordered(plan)
            case TopN(partition=(_, *_)):
                return Ordered(plan, (*map(SortKey, plan.partition), *plan.order))
            case Filter() | Project() | Expand() | TopN() | Window():
                return self._over(plan, *self.trace(plan.input))
            case Aggregate():
                return Ordered(plan, tuple(map(SortKey, plan.keys)))
            case Join() | Apply():
                left = self.trace(plan.left)
                adds_rows = plan.kind in (JoinKind.INNER, JoinKind.LEFT, JoinKind.FULL)
                right = self.trace(plan.right) if adds_rows else Ordered(plan.right)
                return Ordered(replace(plan, left=left.plan, right=right.plan), left.keys + right.keys)
            case Union():
                return self._union(plan)
            case Recursive(distinct=False):
                return self._recursion(plan)
            case RecursiveInput() if plan.id in self._depths:
                depth = self._depths[plan.id]
                return Ordered(replace(plan, columns=(*plan.columns, depth)), (SortKey(depth),))
        return Ordered(plan)

    def _sequence(self) -> Column:
        self.found_sequence = True
        return self._binder.ids.new("place", INT8)

    def _scan(self, plan: Scan) -> Ordered:
        relation = self._binder.catalog.relations.get(plan.relation)
        if relation is None or relation.maintenance is not None or not relation.indexes:
            return Ordered(plan)
        if relation.numbered:
            number = self._binder.ids.new("row_number", INT8)
            plan = replace(plan, columns=(*plan.columns, number), positions=(*plan.positions, ROW_NUMBER))
            return Ordered(plan, (SortKey(number),))
        at = dict(zip(plan.positions, plan.columns, strict=True))
        return Ordered(
            plan, tuple(SortKey(at[key.position]) for key in relation.indexes[0].keys if key.position in at)
        )

    def _over(
        self, plan: Filter | Project | Expand | TopN | Window, input: Plan, keys: tuple[SortKey, ...]
    ) -> Ordered:
        match plan:
            case Project():
                added = tuple(dict.fromkeys(key.column for key in keys if key.column not in plan.columns))
                return Ordered(Project(input, plan.columns + added, plan.exprs + added), keys)
            case Expand():
                self.found_sequence = True
                place = plan.ordinality or self._sequence()
                return Ordered(replace(plan, input=input, ordinality=place), (*keys, SortKey(place)))
            case TopN() | Window():
                keys = (*map(SortKey, plan.partition), *plan.order, *keys)
        return Ordered(replace(plan, input=input), keys)

    def _union(self, plan: Union) -> Ordered:
        branches = [self.trace(each) for each in plan.inputs]
        inner = [(place, key) for place, branch in enumerate(branches) for key in branch.keys]
        if len(inner) > _MOST_UNION_KEYS:
            inner = []
        keys = (
            SortKey(self._sequence()),
            *(replace(key, column=self._binder.ids.like(key.column)) for _, key in inner),
        )
        columns = (*plan.columns, *(key.column for key in keys))
        inputs = []
        for place, (original, branch) in enumerate(zip(plan.inputs, branches, strict=True)):
            own = [key.column if owner == place else null(key.column.type) for owner, key in inner]
            inputs.append(self._renamed(branch.plan, [*original.columns, bigint(place), *own], columns))
        return Ordered(Union(tuple(inputs), columns), keys)

    def _recursion(self, plan: Recursive) -> Ordered:
        depth = self._binder.ids.new("depth", INT8)
        traced = _Tracer(self._binder, {plan.id: depth}).trace(plan.step)
        if SortKey(depth) not in traced.keys:
            return Ordered(plan)
        columns = (*plan.columns, self._sequence())
        deeper = self._binder.operator("+", [depth, bigint(1)])
        base = self._renamed(plan.base, [*plan.base.columns, bigint(0)], columns)
        further = self._renamed(traced.plan, [*plan.step.columns, deeper], columns)
        return Ordered(replace(plan, base=base, step=further, columns=columns), (SortKey(columns[-1]),))

    def _renamed(self, plan: Plan, exprs: list[Expr], like: tuple[Column, ...]) -> Plan:
        return project(plan, [self._binder.ids.like(column) for column in like], exprs)
