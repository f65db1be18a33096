"""GROUP BY: its keys and grouping sets, and the rule that later clauses read rows only through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, combinations, product
from math import prod

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState
from ivm.expr.aggregates import Grouping
from ivm.expr.nodes import Call, Case, Coalesce, Column, Const, Expr, Param, Relabel, columns_in
from ivm.plan.nodes import Aggregate, Expand, Fold, Join, JoinKind, Plan, Project, Query, Values
from ivm.plan.tree import rename
from ivm.sql import limits
from ivm.sql.binder import Reference
from ivm.sql.parsing.tree import Node, error_at
from ivm.sql.query.selection import any_of
from ivm.sql.scope import Scope
from ivm.types import INT4, INT8

GroupingSet = tuple[Expr, ...]


def grouping_sets(nodes: Sequence[Node], distinct: bool, bind: Callable[[Node], Expr]) -> list[GroupingSet]:
    """Every set that the clause stands for: just one, unless it has ROLLUP, CUBE or GROUPING SETS."""

    def members(node: Node) -> GroupingSet:
        if node.get("RowExpr", {}).get("row_format") == "COERCE_IMPLICIT_CAST":
            return _joined([members(each) for each in node["RowExpr"]["args"]])
        return (bind(node),)

    def alternatives(node: Node) -> list[GroupingSet]:
        if "GroupingSet" not in node:
            return [members(node)]
        body = node["GroupingSet"]
        if body["kind"] == "GROUPING_SET_SETS":
            sets: list[GroupingSet] = []
            for each in body["content"]:
                sets += alternatives(each)
                _check_count(len(sets), nodes)
            return sets
        parts = [members(each) for each in body.get("content", ())]
        _check_count(len(parts), nodes)
        sizes = range(len(parts), -1, -1)
        if body["kind"] != "GROUPING_SET_CUBE":
            return [_joined(parts[:size]) for size in sizes]
        if len(parts) > limits.MAX_CUBE_ELEMENTS:
            message = f"CUBE is limited to {limits.MAX_CUBE_ELEMENTS} elements"
            raise error_at(body.get("location"), SqlState.TOO_MANY_COLUMNS, message)
        return [_joined(chosen) for size in sizes for chosen in combinations(parts, size)]

    factors = [alternatives(node) for node in nodes]
    _check_count(prod(map(len, factors)), nodes)
    sets = [_joined(chosen) for chosen in product(*factors)]
    return list({frozenset(each): each for each in sets}.values()) if distinct else sets


def _joined(parts: Sequence[GroupingSet]) -> GroupingSet:
    return tuple(dict.fromkeys(chain.from_iterable(parts)))


def _check_count(count: int, nodes: Sequence[Node]) -> None:
    if count > limits.MAX_GROUPING_SETS:
        message = f"too many grouping sets present (maximum {limits.MAX_GROUPING_SETS})"
        raise error_at(list(nodes), SqlState.STATEMENT_TOO_COMPLEX, message)


def ungrouped(reference: Reference, *, in_subquery: bool) -> SqlError:
    if in_subquery:
        message = f'subquery uses ungrouped column "{reference.label}" from outer query'
    else:
        message = (
            f'column "{reference.label}" must appear in the GROUP BY clause'
            " or be used in an aggregate function"
        )
    return error_at(reference.location, SqlState.GROUPING_ERROR, message)


class GroupKeys:
    """With several grouping sets, each row is repeated for each set, with nulls for the keys outside it."""

    def __init__(self, scope: Scope, input: Plan, sets: Sequence[GroupingSet]) -> None:
        binder = self._binder = scope.binder
        self._level = scope.level
        self._inputs = set(input.columns)
        self._sets = [frozenset(each) for each in sets]
        binder.expand(sum(map(len, sets)))
        self._set_number = binder.ids.new("grouping_set", INT4) if len(sets) > 1 else None
        self._keys: dict[Expr, Column] = {}
        for expr in _joined(sets):
            keeps_id = isinstance(expr, Column) and expr in self._inputs and self._always(expr)
            self._keys[expr] = (
                expr if isinstance(expr, Column) and keeps_id else binder.ids.new("key", expr.type)
            )
        self._declared = set(self._keys)
        # A cast of such a key back to the type it had leaves no trace of the key.
        self._relabelled = {
            key.args[0]: column for key, column in self._keys.items() if isinstance(key, Relabel)
        }

    def _always(self, expr: Expr) -> bool:
        return all(expr in each for each in self._sets)

    def _in_sets(self, number: Column, expr: Expr) -> Expr:
        places = (place for place, each in enumerate(self._sets) if expr in each)
        return any_of([self._binder.operator("=", [number, Const(INT4, place)]) for place in places])

    def column_for(self, key: Expr) -> Column:
        return self._keys[key]

    def substitute(self, expr: Expr) -> Expr:
        """The expression over the keys. It fails if it reads a column in any other way."""
        if isinstance(expr, Const):  # It only stands for a key where GROUP BY names its output.
            return expr
        if expr in self._keys:
            return self._keys[expr]
        if expr in self._relabelled:
            return Relabel(expr.type, (self._relabelled[expr],))
        if isinstance(expr, Param):
            return expr
        if not isinstance(expr, Column):
            return replace(expr, args=tuple(map(self.substitute, expr.args)))
        if expr in self._inputs and not self._adopt(expr):
            merged = self._binder.merged.get(expr)
            if merged is not None and columns_in(merged) <= self._keys.keys():
                return self.substitute(merged)
            raise ungrouped(self._reference_to(expr), in_subquery=False)
        if expr not in self._inputs:  # It may have been bound before there were keys.
            for column in self._binder.reads_through(expr) & self._inputs:
                if self._keys.get(column) != column and (column in self._keys or not self._adopt(column)):
                    reference = self._reference_to(column)
                    raise ungrouped(reference, in_subquery=reference.outer)
        return expr

    def _reference_to(self, column: Column) -> Reference:
        references = [each for each in self._binder.references if each.column == column]
        return next((each for each in references if each.column is column), references[-1])

    def substitute_in_subquery(self, query: Query, references: Sequence[Reference]) -> Query:
        names = {}
        for each in references:
            if each.scope.level is self._level:
                if each.column not in self._keys and not self._adopt(each.column):
                    raise ungrouped(each, in_subquery=True)
                if self._keys[each.column] != each.column:
                    names[each.column] = self._keys[each.column]
        return rename(query, names)

    def _adopt(self, column: Column) -> bool:
        """Makes the column a key, if grouping by its table's primary key has settled it anyway."""
        for item in self._level.items:
            columns = [each for _, each in item.columns]
            if item.relation is None or column not in columns:
                continue
            for index in item.relation.indexes:
                if index.constraint == "PRIMARY KEY" and all(
                    self._always(columns[key.position]) for key in index.keys
                ):
                    self._keys[column] = column
                    return True
        return False

    def absent(self, expr: Expr, weight: int) -> Expr | None:
        """The weight, in groups whose set lacks this key, and otherwise 0. None if it is no key."""
        if expr not in self._declared:
            return None
        if self._set_number is None or self._always(expr):
            return Const(INT4, 0)
        return Case(INT4, (self._in_sets(self._set_number, expr), Const(INT4, 0), Const(INT4, weight)))

    def build(self, input: Plan, grouping: Grouping) -> Plan:
        binder, number = self._binder, self._set_number
        input = binder.supply(input, [*grouping.inputs, *self._keys])
        if number is None:
            return grouping.build(input, [(column, expr) for expr, column in self._keys.items()])
        series = binder.function("generate_series", [Const(INT4, 0), Const(INT4, len(self._sets) - 1)])
        assert isinstance(series, Call)
        keys: list[tuple[Column, Expr]] = [(number, number)]
        for expr, column in self._keys.items():
            if expr in self._declared and not self._always(expr):
                expr = Case(expr.type, (self._in_sets(number, expr), expr, Const(expr.type, None)))
            keys.append((column, expr))
        groups = grouping.build(Expand(input, (series,), ((number,),)), keys)
        assert isinstance(groups, Aggregate)
        return groups if all(self._sets) else self._with_totals(groups, number)

    def _with_totals(self, groups: Aggregate, number: Column) -> Plan:
        """An empty grouping set has its row even when there is no input, so a full join supplies it."""
        binder = self._binder
        counts = [each.output for each in groups.accumulators if each.fold is Fold.COUNT]
        inner = {column: binder.ids.like(column) for column in (number, *counts)}
        total = binder.ids.like(number)
        totals = Values(
            (total,), tuple((Const(INT4, place),) for place, each in enumerate(self._sets) if not each)
        )
        same_set = binder.operator("=", [inner[number], total])
        joined = Join(JoinKind.FULL, rename(groups, inner), totals, condition=same_set)
        filled: dict[Column, Expr] = {
            column: Coalesce(INT8, (inner[column], Const(INT8, 0))) for column in counts
        }
        filled[number] = Coalesce(INT4, (inner[number], total))
        return Project(joined, groups.columns, tuple(filled.get(column, column) for column in groups.columns))


def grouping_mask(body: Node, scope: Scope) -> Expr:
    """grouping(a, b): a bit for each argument that the row's grouping set lacks."""
    binder = scope.binder
    if len(body["args"]) > 31:
        raise SqlError(SqlState.TOO_MANY_ARGUMENTS, "GROUPING must have fewer than 32 arguments")
    first = len(binder.references)
    args = scope.at(scope.clause, in_aggregate=True).exprs(body["args"])
    owner = scope.owner_of_aggregate(first)
    if not owner.clause.aggregates:
        raise SqlError(SqlState.GROUPING_ERROR, f"grouping operations are not allowed in {owner.clause.name}")
    owner.level.aggregate_calls.append(body["location"])
    mask: Expr = Const(INT4, 0)
    for place, arg in enumerate(reversed(args)):
        bit = owner.level.keys.absent(arg, 1 << place) if owner.level.keys else None
        if bit is None:
            message = "arguments to GROUPING must be grouping expressions of the associated query level"
            raise error_at(binder.locate(arg), SqlState.GROUPING_ERROR, message)
        mask = binder.operator("+", [mask, bit]) if place else bit
    return mask
