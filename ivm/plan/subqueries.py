"""Subqueries in expressions, as Apply nodes beneath the node that evaluates the expression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ivm.expr.aggregates import Grouping
from ivm.expr.functions.row_counts import SINGLE_ROW
from ivm.expr.nodes import And, Call, Case, Coalesce, Column, Const, Expr, Or, Param, columns_in, walk
from ivm.expr.resolve import Resolver
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Accumulator, Aggregate, Apply, Fold, JoinKind, Plan, Project, Query, TopN, Window
from ivm.plan.properties import exactly_one_row
from ivm.plan.scalars import (
    TRUE,
    cast,
    connect,
    is_movable,
    is_null,
    is_volatile,
    negate,
    not_true,
    null,
    operands,
)
from ivm.plan.tree import free_columns, project
from ivm.types import BOOL, INT8, UNKNOWN, array_of, definition


@dataclass(frozen=True, slots=True, eq=False)
class _Subquery:
    plan: Plan
    mark: Column | None = None
    test: Expr | None = None


class Subqueries:
    """Each builder gives an expression over columns that `attach` then adds to the enclosing query's rows."""

    def __init__(self, ids: ColumnIds, resolver: Resolver) -> None:
        self._ids = ids
        self._resolver = resolver
        self._providers: dict[Column, _Subquery] = {}

    def scalar(self, query: Query) -> Expr:
        plan, [column] = query.plan, query.columns
        if exactly_one_row(plan):
            return self._only_row(plan, column)
        if isinstance(plan, TopN) and not plan.partition and plan.limit == Const(INT8, 1):
            self._add(_Subquery(project(plan, [column])))
            return column
        count, value = self._ids.new("count", INT8), self._ids.like(column)
        folds = Accumulator(Fold.COUNT, count, ()), Accumulator(Fold.MIN, value, (column,))
        self._add(_Subquery(Aggregate(plan, (), folds)))
        return Case(value.type, (Call(BOOL, SINGLE_ROW, (count,)), value, null(value.type)))

    def _only_row(self, plan: Plan, column: Column) -> Expr:
        """What can fail in the select list is left to the enclosing query, which may never ask for it."""
        source = plan
        expr: Expr = column
        while isinstance(source, Project) and isinstance(expr, Column) and expr in source.columns:
            expr = source.exprs[source.columns.index(expr)]
            source = source.input
        inner = set(source.columns)
        parts: dict[Expr, Column] = {}

        def outside(node: Expr) -> Expr:
            read = columns_in(node)
            if is_volatile(node) or (read and read <= inner and is_movable(node)):
                return parts.setdefault(node, self._ids.new(column.name, node.type))
            if isinstance(node, Column | Const | Param):
                return node
            return replace(node, args=tuple(map(outside, node.args)))

        result = outside(expr)
        self._add(_Subquery(project(source, list(parts.values()), list(parts))))
        return result

    def exists(self, query: Query) -> Expr:
        return self._mark(project(_without_output(query.plan), ()), None)

    def any(self, query: Query, test: Expr) -> Expr:
        """`test` reads the enclosing row and the subquery's columns. IN is ANY with an equality."""
        return self._mark(query.plan, test)

    def all(self, query: Query, test: Expr) -> Expr:
        return negate(self.any(query, negate(test)))

    def array(self, query: Query) -> Expr:
        [column] = query.columns
        grouping = Grouping(self._ids, self._resolver)
        order = [(key.column, key.descending, key.nulls_first) for key in query.order]
        value = grouping.call("array_agg", [column], distinct=False, filter=None, order=order)
        self._add(_Subquery(grouping.build(query.plan, [])))
        type = column.type if definition(column.type).category == "A" else array_of(column.type)
        return Coalesce(type, (value, cast(Const(UNKNOWN, "{}"), type)))

    def _mark(self, plan: Plan, test: Expr | None) -> Column:
        mark = self._ids.new("exists" if test is None else "any", BOOL)
        self._add(_Subquery(plan, mark, test))
        return mark

    def _add(self, subquery: _Subquery) -> None:
        for column in (subquery.mark,) if subquery.mark else subquery.plan.columns:
            self._providers[column] = subquery

    def provides(self, column: Column) -> bool:
        return column in self._providers

    def pending(self, expr: Expr) -> bool:
        return bool(self._providers) and not self._providers.keys().isdisjoint(columns_in(expr))

    def outer_columns(self, expr: Expr) -> set[Column]:
        """What the expression's subqueries read from the queries around them."""
        found: set[Column] = set()
        for subquery in {self._providers[each] for each in columns_in(expr) if self.provides(each)}:
            found |= free_columns(subquery.plan)
            if subquery.test is not None:
                found |= columns_in(subquery.test).difference(subquery.plan.columns)
                found |= self.outer_columns(subquery.test)
        return {column for column in found if not self.provides(column)}

    def attach(self, input: Plan, exprs: Iterable[Expr]) -> Plan:
        """The input, with the columns of every subquery that the expressions use."""
        if not self._providers:
            return input
        guards: dict[_Subquery, Expr | None] = {}
        present = set(input.columns)
        for expr in exprs:
            for conjunct in operands(expr) if self.pending(expr) else ():
                for column, conditions in self._uses(conjunct, ()):
                    if column not in present:
                        subquery, guard = self._providers[column], connect(conditions)
                        guards[subquery] = guard if guards.get(subquery, guard) == guard else None
        for subquery, guard in guards.items():
            kind = JoinKind.MARK if subquery.mark else JoinKind.LEFT
            input = Apply(
                kind, input, subquery.plan, subquery.test, subquery.mark, subquery.test is not None, guard
            )
        return input

    def _uses(self, expr: Expr, conditions: tuple[Expr, ...]) -> Iterator[tuple[Column, tuple[Expr, ...]]]:
        """Subquery columns in the order of evaluation, each with what holds whenever it is reached."""
        if isinstance(expr, Column) and self.provides(expr):
            test = self._providers[expr].test
            if test is not None:
                yield from self._uses(test, conditions)
            yield expr, conditions
        elif not isinstance(expr, Column | Const | Param):
            for place, arg in enumerate(expr.args):
                if any(isinstance(node, Column) and self.provides(node) for node in walk(arg)):
                    reached = [each for each in _reached_when(expr, place) if not is_volatile(each)]
                    yield from self._uses(arg, (*conditions, *reached))


def _reached_when(expr: Expr, place: int) -> list[Expr]:
    """What is true whenever a lazy expression evaluates its argument at this place."""
    match expr:
        case And():
            return [Coalesce(BOOL, (arg, TRUE)) for arg in expr.args[:place]]
        case Or():
            return [not_true(arg) for arg in expr.args[:place]]
        case Coalesce():
            return [is_null(arg) for arg in expr.args[:place]]
        case Case():
            passed = [not_true(arg) for arg in expr.args[: place - place % 2 : 2]]
            return [*passed, expr.args[place - 1]] if place % 2 else passed
    return []


def _without_output(plan: Plan) -> Plan:
    """Drops the top nodes that cannot change whether there is a row."""
    match plan:
        case Project() | Window() | Aggregate(keys=(_, *_)):
            return _without_output(plan.input)
        case TopN(limit=Const(stored=int(limit)), offset=None) if limit > 0:
            return _without_output(plan.input)
    return plan
