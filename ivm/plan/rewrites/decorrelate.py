"""Decorrelation: every Apply becomes joins, the innermost first."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ivm.expr.evaluate import fold_constants
from ivm.expr.nodes import Case, Column, Const, Expr, Or, columns_in
from ivm.plan.nodes import (
    Accumulator,
    Aggregate,
    Apply,
    Expand,
    Filter,
    Fold,
    Join,
    JoinKind,
    Plan,
    Project,
    Shared,
    TopN,
    Values,
)
from ivm.plan.properties import can_fail, exactly_one_row
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.domain import Unnester, exact_form, same_values
from ivm.plan.rewrites.hoist import Hoister
from ivm.plan.scalars import (
    FALSE,
    NOT_DISTINCT,
    TRUE,
    UNKNOWN_TRUTH,
    bigint,
    comparison,
    comparison_between,
    connect,
    equality_between,
    filtered,
    is_movable,
    is_null,
    may_fail,
    null,
    operands,
    operate,
    substitute,
)
from ivm.plan.tree import (
    FreeColumns,
    children,
    expressions,
    extend,
    project,
    rename,
    transform,
    with_children,
)
from ivm.types import BOOL


class _Detached(NamedTuple):
    """Two independent plans. A left row's subquery gives the right rows that pass the links."""

    left: Plan
    right: Plan
    links: list[Expr]


def decorrelate(plan: Plan, context: Context) -> Plan:
    decorrelator = _Decorrelator(context)
    return transform(plan, lambda node: decorrelator.lower(node) if isinstance(node, Apply) else node)


def _share_source(plan: Plan, wanted: set[Column]) -> tuple[Plan, Plan]:
    """The plan, and the Shared part of it that gives the wanted columns of all its rows.

    That lies beneath the subqueries already joined to it, so many subqueries share one narrow input.
    """
    below: Plan | None = None
    match plan:
        case Shared():
            return plan, plan
        case Project():
            below = plan.input
        case Join(kind=JoinKind.LEFT | JoinKind.MARK):
            below = plan.left
        case Join(kind=JoinKind.INNER, condition=None) if exactly_one_row(plan.right):
            below = plan.left
    if below is None or not wanted.issubset(below.columns):
        return (shared := Shared(plan)), shared
    rebuilt, source = _share_source(below, wanted)
    return with_children(plan, [rebuilt, *children(plan)[1:]]), source


class _Decorrelator:
    def __init__(self, context: Context) -> None:
        self._ids = context.ids
        self._facts = context.facts
        self._maintained = context.maintained
        self._free = FreeColumns()

    def lower(self, apply: Apply) -> Plan:
        if apply.guard is not None and not (can_fail(apply.right) or may_fail(apply.condition or TRUE)):
            apply = replace(apply, guard=None)
        if apply.kind is JoinKind.LEFT and apply.condition is None and exactly_one_row(apply.right):
            apply = replace(apply, kind=JoinKind.INNER)
        lowered = None
        if apply.kind is JoinKind.INNER and (self._outer(apply) or apply.guard is not None):
            lowered = self._whole_aggregate(apply) or self._row_by_row(apply)
        return project(lowered or self._join(apply), apply.columns)

    def _outer(self, apply: Apply) -> list[Column]:
        free = self._free(apply.right)
        return [column for column in apply.left.columns if column in free]

    def _row_by_row(self, apply: Apply) -> Plan | None:
        """A subquery's projection, filter or set-returning call can run on the joined rows instead."""
        if apply.guard is not None:
            return None
        lifted: Plan
        match right := apply.right:
            case Values(rows=(row,)):
                lifted = extend(apply.left, dict(zip(right.columns, row, strict=True)))
            case Project() | Filter() | Expand():
                if not isinstance(right, Expand) and self._hoister(apply).hoist(right):
                    return None
                below = self.lower(Apply(JoinKind.INNER, apply.left, right.input))
                if isinstance(right, Project):
                    lifted = Project(below, apply.columns, apply.left.columns + right.exprs)
                else:
                    lifted = replace(right, input=below)
            case _:
                return None
        return filtered(lifted, operands(apply.condition))

    def _whole_aggregate(self, apply: Apply) -> Plan | None:
        """An aggregate with no GROUP BY: an outer join to its groups, and its value for no rows otherwise."""
        aggregate = apply.right
        values: dict[Column, Expr] = {column: column for column in aggregate.columns}
        if isinstance(aggregate, Project):
            values = dict(zip(aggregate.columns, aggregate.exprs, strict=True))
            aggregate = aggregate.input
        if not isinstance(aggregate, Aggregate) or aggregate.keys:
            return None
        empty: dict[Column, Expr] = {
            each.output: bigint(0) if each.fold is Fold.COUNT else null(each.output.type)
            for each in aggregate.accumulators
        }
        defaults = [fold_constants(substitute(expr, empty)) for expr in values.values()]
        local = columns_in(*values.values()) <= empty.keys() and all(map(is_movable, values.values()))
        if not local or not all(isinstance(each, Const) for each in defaults):
            return None

        renamed = {output: self._ids.like(output) for output in empty}
        aggregate = rename(aggregate, renamed, deep=False)
        left, groups, links = self._detach(replace(apply, right=aggregate), grouped=True)
        found = self._ids.new("found", BOOL)
        computed = {self._ids.like(column): substitute(expr, renamed) for column, expr in values.items()}
        joined = Join(
            JoinKind.LEFT, left, extend(groups, {**computed, found: TRUE}), condition=connect(links)
        )
        results = [
            column if default == null(default.type) else Case(column.type, (found, column, default))
            for column, default in zip(computed, defaults, strict=True)
        ]
        return filtered(
            project(joined, apply.columns, [*apply.left.columns, *results]), operands(apply.condition)
        )

    def _hoister(self, apply: Apply) -> Hoister:
        regroups = self._maintained or not self._facts(apply.left).few
        return Hoister(set(self._outer(apply)), self._free, self._ids, regroups=regroups)

    def _detach(self, apply: Apply, *, grouped: bool = False) -> _Detached:
        """With `grouped`, the right side is an Aggregate that need give no row for an empty input."""
        right = apply.right
        groups = right if grouped and isinstance(right, Aggregate) else None
        if apply.guard is None and (
            groups is None or not columns_in(*expressions(groups)) & self._free(groups)
        ):
            hoister = self._hoister(apply)
            if hoisted := hoister.through_groups(groups) if groups else hoister.hoist(right):
                return _Detached(apply.left, *hoisted)

        outer = self._outer(apply)
        exact = {
            self._ids.new("exact", form.type): form for form in map(exact_form, outer) if form is not None
        }
        left, source = _share_source(apply.left, columns_in(*outer, *operands(apply.guard)))
        keys = (*outer, *exact)
        distinct = Aggregate(extend(filtered(source, operands(apply.guard)), exact), keys, ())
        domain = distinct if keys else TopN(project(distinct.input, ()), (), (), bigint(1))
        unnester = Unnester(domain, keys, self._free, self._ids, everywhere=apply.guard is not None)
        unnested, inner = unnester.grouped(groups) if groups else unnester.unnest(right)
        return _Detached(extend(left, exact), unnested, same_values(keys, inner))

    def _join(self, apply: Apply) -> Plan:
        detached = self._detach(apply)
        left, right, links = detached
        test = apply.condition
        if test is not None and apply.guard is not None:
            test = Case(BOOL, (apply.guard, test, FALSE))
        if apply.mark and apply.three_valued and test is not None and self._can_be_null(test, detached):
            return self._three_valued(detached, test, apply.mark)
        # A row that fails its guard has no subquery rows to join, yet must stay.
        kind = JoinKind.LEFT if apply.kind is JoinKind.INNER and apply.guard is not None else apply.kind
        return Join(kind, left, right, condition=connect([*links, *operands(test)]), mark=apply.mark)

    def _can_be_null(self, test: Expr, sides: _Detached) -> bool:
        not_null = self._facts(sides.left).not_null | self._facts(sides.right).not_null
        found = comparison(test)
        return found is None or not not_null.issuperset((found.left, found.right))

    def _three_valued(self, sides: _Detached, test: Expr, mark: Column) -> Plan:
        """ANY is true if a row matches, or else null if the test is null for some row, or else false."""
        left, right, links = sides
        shared = Shared(right)
        matched = self._ids.new("matched", BOOL)
        joined: Plan = Join(JoinKind.MARK, left, shared, condition=connect([*links, test]), mark=matched)

        joined, unknown = self._doubts(joined, shared, links, test)
        return extend(joined, {mark: Case(BOOL, (matched, TRUE, unknown, UNKNOWN_TRUTH, FALSE))})

    def _copy(self, right: Shared, exprs: list[Expr]) -> tuple[Plan, list[Expr]]:
        names = {column: self._ids.like(column) for column in right.columns}
        return Project(right, tuple(names.values()), right.columns), [rename(each, names) for each in exprs]

    def _doubts(self, left: Plan, right: Shared, given: list[Expr], asked: Expr) -> tuple[Plan, Expr]:
        """The left rows, and whether the test is null for any of their right rows."""
        again, (test, *links) = self._copy(right, [asked, *given])
        on_left, on_right, doubt = set(left.columns), set(again.columns), self._ids.new("doubt", BOOL)
        parts = [
            found
            for each in operands(test)
            if (found := comparison_between(each, on_left, on_right))
            and found.operator != NOT_DISTINCT
            and is_movable(found.right)
        ]
        keys = [
            found.right
            for link in links
            if (found := equality_between(link, on_left, on_right)) and isinstance(found.right, Column)
        ]
        are_plain = len(parts) == len(operands(test))
        if are_plain and len(parts) == 1 and len(keys) == len(links):
            # One summary row stands for the subquery: none if it is empty, true if it holds a null.
            missing = self._ids.new("is_null", BOOL)
            folds = (Accumulator(Fold.MAX, doubt, (missing,)),)
            summary = Aggregate(
                extend(again, {missing: is_null(parts[0].right)}), tuple(dict.fromkeys(keys)), folds
            )
            unknown = Case(BOOL, (is_null(doubt), FALSE, Or(BOOL, (doubt, is_null(parts[0].left)))))
            return Join(JoinKind.LEFT, left, summary, condition=connect(links)), unknown
        if not are_plain or not all(is_movable(each.left) for each in parts):
            return Join(
                JoinKind.MARK, left, again, condition=connect([*links, is_null(test)]), mark=doubt
            ), doubt
        # Only pairs with a null are tried: the right rows that have one, then by a key the left rows that do.
        in_left = Or(BOOL, tuple(is_null(each.left) for each in parts))
        in_right = Or(BOOL, tuple(is_null(each.right) for each in parts))
        left = Join(
            JoinKind.MARK,
            left,
            Filter(again, in_right),
            condition=connect([*links, is_null(test)]),
            mark=doubt,
        )
        again, (test, *links) = self._copy(right, [asked, *given])
        has_null, yes, other = (self._ids.new(name, BOOL) for name in ("has_null", "yes", "doubt"))
        condition = connect([*links, operate("=", has_null, yes), is_null(test)])
        sides = extend(left, {has_null: in_left}), extend(again, {yes: TRUE})
        return Join(JoinKind.MARK, *sides, condition=condition, mark=other), Or(BOOL, (doubt, other))
