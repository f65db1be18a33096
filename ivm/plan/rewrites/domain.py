"""The general way to decorrelate (Neumann and Kemper, "Unnesting Arbitrary Queries", 2015).

The *domain* is the set of distinct outer values that a subquery reads. It is joined to the subquery's leaves,
and every node above works separately for each of its rows, so the subquery is computed for all at once.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ivm.errors import unsupported
from ivm.expr.functions.row_counts import VALID_LIMIT, VALID_OFFSET
from ivm.expr.nodes import Call, Coalesce, Column, Expr, Or, Relabel, columns_in
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import (
    Aggregate,
    Columns,
    Expand,
    Filter,
    Fold,
    Join,
    JoinKind,
    Plan,
    Project,
    Recursive,
    RecursiveInput,
    Shared,
    TopN,
    Union,
    Values,
    Window,
)
from ivm.plan.properties import can_fail
from ivm.plan.rewrites.hoist import regroup
from ivm.plan.scalars import NOT_DISTINCT, bigint, cast, connect, filtered, is_null, operands, operate
from ivm.plan.tree import FreeColumns, extend, nodes, project, rename
from ivm.types import BOOL, BYTEA, INT8, TEXT, VARCHAR, definition
from storage.kinds import Kind

Node = TypeVar("Node", bound=Plan)


def exact_form(column: Column) -> Expr | None:
    """What tells apart values that are equal but not identical, such as 1.0 and 1.00. None if none are."""
    kind = definition(column.type).kind
    if kind in (Kind.FLOAT32, Kind.FLOAT64, Kind.NUMERIC, Kind.INTERVAL):
        return cast(column, TEXT)
    if kind in (Kind.TEXT, Kind.BYTES) and column.type.oid not in (TEXT.oid, VARCHAR.oid, BYTEA.oid):
        return Relabel(TEXT if kind is Kind.TEXT else BYTEA, (column,))
    return None


def same_values(left: Columns, right: Columns) -> list[Expr]:
    """Matches two copies of a domain row. A type with no equality is matched by its exact form alone."""
    pairs = zip(left, right, strict=True)
    return [operate(NOT_DISTINCT, one, other) for one, other in pairs if definition(one.type).sortable]


class Unnested(NamedTuple):
    plan: Plan  # Has the columns of the node that it stands for, and `domain`.
    domain: Columns


class Unnester:
    def __init__(
        self, domain: Plan, outer: Columns, free: FreeColumns, ids: ColumnIds, *, everywhere: bool
    ) -> None:
        """The domain's columns correspond to the `outer` ones by position.

        With `everywhere`, even uncorrelated parts are evaluated only if the domain has a row.
        """
        self._everywhere = everywhere
        self._domain = Shared(domain)
        self._outer = outer
        self._free = free
        self._ids = ids
        self._shared: dict[Plan, Unnested] = {}
        self._loops: set[int] = set()

    def unnest(self, plan: Plan) -> Unnested:
        if not self._depends(plan):
            domain = self._fresh_domain()
            return Unnested(Join(JoinKind.INNER, plan, domain.plan), domain.domain)
        match plan:
            case Values():
                return self._values(plan)
            case Filter() | Expand():
                source, keys = self.unnest(plan.input)
                return Unnested(replace(self._bind(plan, keys), input=source), keys)
            case Project():
                source, keys = self.unnest(plan.input)
                return Unnested(
                    Project(source, plan.columns + keys, self._bind(plan, keys).exprs + keys), keys
                )
            case Join():
                return self._join(plan)
            case Aggregate(keys=()):
                return self._whole_aggregate(plan)
            case TopN() if not columns_in(*filter(None, (plan.limit, plan.offset))).isdisjoint(self._outer):
                return self._varying_limit(plan)
            case Aggregate() | TopN() | Window():
                return self.grouped(plan)
            case Union():
                keys = self._fresh_keys()
                return Unnested(Union(tuple(map(self._positional, plan.inputs)), plan.columns + keys), keys)
            case Recursive():
                keys = self._fresh_keys()
                base, step = self._positional(plan.base), self.recursive_step(plan)
                return Unnested(replace(plan, base=base, step=step, columns=plan.columns + keys), keys)
            case RecursiveInput():
                keys = self._fresh_keys()
                return Unnested(replace(plan, columns=plan.columns + keys), keys)
        if not isinstance(plan, Shared):
            construct = "a time window, temporal join, process table function or hint"
            raise unsupported(f"{construct} that reads an outer query's columns")
        if plan not in self._shared:
            source, keys = self.unnest(plan.input)
            self._shared[plan] = Unnested(Shared(source), keys)
        (shared, inner), keys = self._shared[plan], self._fresh_keys()
        return Unnested(Project(shared, plan.columns + keys, plan.columns + inner), keys)

    def recursive_step(self, plan: Recursive) -> Plan:
        """The domain's columns come last, in it and in the RecursiveInput that it reads."""
        self._loops.add(plan.id)
        return self._positional(plan.step)

    def _depends(self, plan: Plan) -> bool:
        if not self._free(plan).isdisjoint(self._outer) or (self._everywhere and can_fail(plan)):
            return True
        return bool(self._loops) and any(
            isinstance(node, RecursiveInput) and node.id in self._loops for node in nodes(plan)
        )

    def _fresh_keys(self) -> Columns:
        return tuple(map(self._ids.like, self._outer))

    def _fresh_domain(self) -> Unnested:
        keys = self._fresh_keys()
        return Unnested(Project(self._domain, keys, self._domain.columns), keys)

    def _bind(self, plan: Node, keys: Columns) -> Node:
        """The node, reading the domain where it read the outer row."""
        return rename(plan, dict(zip(self._outer, keys, strict=True)), deep=False)

    def _positional(self, plan: Plan) -> Plan:
        source, keys = self.unnest(plan)
        return project(source, plan.columns + keys)

    def _values(self, plan: Values) -> Unnested:
        branches = []
        for row in plan.rows:
            domain, keys = self._fresh_domain()
            columns = tuple(map(self._ids.like, plan.columns))
            branches.append(self._bind(Project(domain, columns + keys, row + keys), keys))
        keys = self._fresh_keys()
        return Unnested(Union(tuple(branches), plan.columns + keys), keys)

    def grouped(self, plan: Aggregate | TopN | Window) -> Unnested:
        """An Aggregate gives no row for an outer value whose input is empty, even if it had no keys."""
        if isinstance(plan, Window):
            bounds = (bound.offset for call in plan.calls for bound in (call.frame.start, call.frame.end))
            if columns_in(*filter(None, bounds)):
                raise unsupported("a window frame offset that refers to an outer query")
        source, keys = self.unnest(plan.input)
        return Unnested(regroup(self._bind(plan, keys), source, keys), keys)

    def _whole_aggregate(self, plan: Aggregate) -> Unnested:
        """Every outer value has its one row, in which a count of nothing is 0 and not null."""
        inner = {each.output: self._ids.like(each.output) for each in plan.accumulators}
        groups, keys = self.grouped(rename(plan, inner, deep=False))
        domain, all_keys = self._fresh_domain()
        padded = Join(JoinKind.LEFT, domain, groups, condition=connect(same_values(all_keys, keys)))
        values = [
            Coalesce(INT8, (inner[each.output], bigint(0))) if each.fold is Fold.COUNT else inner[each.output]
            for each in plan.accumulators
        ]
        return Unnested(project(padded, plan.columns + all_keys, [*values, *all_keys]), all_keys)

    def _varying_limit(self, plan: TopN) -> Unnested:
        number = plan.number or self._ids.new("row_number", INT8)
        numbered, keys = self.grouped(replace(plan, limit=None, offset=None, number=number))
        bound = self._bind(plan, keys)
        skipped: Expr = bigint(0)
        if bound.offset is not None:
            skipped = Coalesce(INT8, (Call(INT8, VALID_OFFSET, (bound.offset,)), skipped))
        predicates = [operate(">", number, skipped)]
        if bound.limit is not None:
            within = operate("<=", operate("-", number, skipped), Call(INT8, VALID_LIMIT, (bound.limit,)))
            predicates.append(Or(BOOL, (is_null(bound.limit), within)))
        return Unnested(filtered(numbered, predicates), keys)

    def _join(self, join: Join) -> Unnested:
        if join.kind is not JoinKind.FULL and not self._depends(join.right):
            left, keys = self.unnest(join.left)
            return Unnested(replace(self._bind(join, keys), left=left), keys)
        if join.kind is JoinKind.INNER and not self._depends(join.left):
            right, keys = self.unnest(join.right)
            return Unnested(replace(self._bind(join, keys), right=right), keys)
        (left, keys), (right, right_keys) = self.unnest(join.left), self.unnest(join.right)
        condition = connect([*same_values(keys, right_keys), *operands(self._bind(join, keys).condition)])
        joined = replace(join, left=left, right=right, condition=condition)
        if join.kind is not JoinKind.FULL:
            return Unnested(joined, keys)
        either: dict[Column, Expr] = {
            self._ids.like(one): Coalesce(one.type, (one, other))
            for one, other in zip(keys, right_keys, strict=True)
        }
        return Unnested(extend(joined, either), tuple(either))
