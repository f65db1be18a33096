"""Walking and rebuilding plans, whatever their nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import is_
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ivm.expr.nodes import Column, Const, Expr, Param, columns_in
from ivm.plan.nodes import (
    Aggregate,
    Apply,
    Expand,
    Filter,
    IntervalJoin,
    Join,
    Plan,
    Process,
    Project,
    Recursive,
    RecursiveInput,
    Remember,
    Repeated,
    Scan,
    Shared,
    TemporalJoin,
    TopN,
    Union,
    Values,
    Window,
    Windows,
)
from ivm.types import SqlType

T = TypeVar("T")


def children(plan: Plan) -> tuple[Plan, ...]:
    match plan:
        case Project() | Filter():  # The commonest first.
            return (plan.input,)
        case Scan() | Values() | RecursiveInput() | Repeated():
            return ()
        case Join() | Apply() | TemporalJoin() | IntervalJoin():
            return plan.left, plan.right
        case Union() | Process():
            return plan.inputs
        case Recursive():
            return plan.base, plan.step
    return (plan.input,)


def with_children(plan: Plan, inputs: Sequence[Plan]) -> Plan:
    match plan:
        case Scan() | Values() | RecursiveInput() | Repeated():
            return plan
        case Join() | Apply() | TemporalJoin() | IntervalJoin():
            return replace(plan, left=inputs[0], right=inputs[1])
        case Union() | Process():
            return replace(plan, inputs=tuple(inputs))
        case Recursive():
            return replace(plan, base=inputs[0], step=inputs[1])
    return replace(plan, input=inputs[0])


def map_children(plan: Plan, change: Callable[[Plan], Plan]) -> Plan:
    before = children(plan)
    after = list(map(change, before))
    return plan if all(map(is_, before, after)) else with_children(plan, after)


def transform(plan: Plan, rule: Callable[[Plan], Plan]) -> Plan:
    """Applies the rule to every node, inputs first. A shared subplan is rewritten once."""
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if not isinstance(node, Shared):
            return rule(map_children(node, visit))
        if node not in done:
            done[node] = rule(map_children(node, visit))
        return done[node]

    return visit(plan)


def nodes(plan: Plan) -> Iterator[Plan]:
    """Every node, each before its inputs, and a shared subplan's only once."""
    pending, seen = [plan], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Shared):
            if node in seen:
                continue
            seen.add(node)
        yield node
        pending.extend(reversed(children(node)))


def expressions(plan: Plan) -> Iterable[Expr]:
    """What this node evaluates, the columns that it reads by name included."""
    found: list[Expr | None] = []
    match plan:
        case Values():
            return (expr for row in plan.rows for expr in row if not isinstance(expr, Const))
        case Filter():
            return (plan.predicate,)
        case Project():
            return plan.exprs
        case Expand():
            return plan.calls
        case Remember():
            found = [plan.call, plan.guard, *plan.arguments]
        case Join() | IntervalJoin():
            found = [*(column for key in plan.keys for column in (key.left, key.right)), plan.condition]
        case TemporalJoin():
            found = [column for key in plan.keys for column in (key.left, key.right)]
            found += [plan.condition, plan.time, plan.version]
        case Windows():
            found = [plan.time, *plan.partition]
        case Process():
            found = [*plan.scalars]
            for table in plan.tables:
                found += [*table.columns, *table.keys, table.time, table.arrival]
        case Apply():
            found = [plan.guard, plan.condition]
        case Aggregate():
            found += plan.keys
            for each in plan.accumulators:
                found += [*each.args, each.filter, *(key.column for key in each.order)]
        case TopN():
            found = [*plan.partition, *(key.column for key in plan.order), plan.limit, plan.offset]
        case Window():
            found = [*plan.partition, *(key.column for key in plan.order)]
            for call in plan.calls:
                found += [*call.args, call.filter, call.frame.start.offset, call.frame.end.offset]
    return [expr for expr in found if expr is not None]


class PerNode(Generic[T]):
    """Remembers something derived from each node. By identity, since hashing a plan walks all of it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Plan, T]] = {}

    def __call__(self, plan: Plan) -> T:
        if id(plan) not in self._known:
            self._known[id(plan)] = plan, self.derive(plan)
        return self._known[id(plan)][1]

    def derive(self, plan: Plan) -> T:
        raise NotImplementedError


class FreeColumns(PerNode[set[Column]]):
    def derive(self, plan: Plan) -> set[Column]:
        inputs = children(plan)
        own = columns_in(*expressions(plan)).difference(*(child.columns for child in inputs))
        if isinstance(plan, Apply):
            return own | self(plan.left) | self(plan.right).difference(plan.left.columns)
        return own.union(*map(self, inputs))


def free_columns(plan: Plan) -> set[Column]:
    """The columns that a subquery takes from the queries around it."""
    return FreeColumns()(plan)


def map_columns(value: T, change: Callable[[Column], Expr], *, deep: bool = True) -> T:
    """A copy of a plan, query or expression with every mention of a column changed.

    Unless `deep`, a node's inputs are left as they are.
    """
    done: dict[Plan, Plan] = {}

    def copy(struct: Any) -> Any:
        return type(struct)(*[visit(getattr(struct, field)) for field in struct.__struct_fields__])

    def visit(part: Any) -> Any:
        if isinstance(part, Column):
            return change(part)
        if type(part) is tuple:
            return tuple(map(visit, part))
        if not isinstance(part, Struct) or isinstance(part, Const | Param | SqlType):
            return part
        if not deep and part is not value and isinstance(part, Plan):
            return part
        if not isinstance(part, Shared):
            return copy(part)
        if part not in done:
            done[part] = copy(part)
        return done[part]

    copied: T = visit(value)
    return copied


def rename(value: T, names: Mapping[Column, Column], *, deep: bool = True) -> T:
    return map_columns(value, lambda column: names.get(column, column), deep=deep) if names else value


def project(plan: Plan, columns: Sequence[Column], sources: Sequence[Expr] | None = None) -> Plan:
    """Exactly these columns: computed from `sources`, or else passed on."""
    columns = tuple(columns)
    exprs = columns if sources is None else tuple(sources)
    return plan if exprs == columns == plan.columns else Project(plan, columns, exprs)


def extend(plan: Plan, added: Mapping[Column, Expr]) -> Plan:
    kept = plan.columns
    return Project(plan, (*kept, *added), (*kept, *added.values())) if added else plan


def layers(values: Iterable[tuple[Column, Expr]]) -> list[dict[Column, Expr]]:
    """Splits columns that may read earlier ones into rounds, each of which one projection can add."""
    rounds: list[dict[Column, Expr]] = []
    depths: dict[Column, int] = {}
    for column, expr in values:
        depth = depths[column] = max((depths.get(each, -1) for each in columns_in(expr)), default=-1) + 1
        if depth == len(rounds):
            rounds.append({})
        rounds[depth][column] = expr
    return rounds
