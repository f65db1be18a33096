"""What is known of a plan's rows without running it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from ivm.batches.layout import has_equal_forms
from ivm.catalog import Catalog
from ivm.expr.nodes import Column, Const, Expr, columns_in
from ivm.plan.nodes import (
    Aggregate,
    Apply,
    Closing,
    Expand,
    Filter,
    Fold,
    Hold,
    Join,
    JoinKey,
    JoinKind,
    Lifetime,
    Passed,
    Plan,
    Process,
    Project,
    Punctual,
    Recursive,
    RecursiveInput,
    Remember,
    Scan,
    Shared,
    TemporalJoin,
    TopN,
    Union,
    Values,
    Window,
    Windows,
)
from ivm.plan.restrictions import AMONG, Restriction, restriction
from ivm.plan.scalars import (
    NOT_DISTINCT,
    bigint,
    comparable,
    equality_between,
    may_fail,
    operands,
    required_by,
)
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import PerNode, children, expressions, nodes

# There are no statistics. These guesses only have to rank plans of one query.
_TABLE_ROWS = 1000.0
_EQUALITY_SHARE = 0.1
_PREDICATE_SHARE = 0.4
_FAN_OUT = 10.0
_MAX_KEYS = 8


@dataclass(frozen=True, slots=True)
class Facts:
    rows: float = _TABLE_ROWS  # A guess.
    share: float = 1.0  # A guess at how much of the data beneath passes the filters.
    not_null: frozenset[Column] = frozenset()
    keys: tuple[frozenset[Column], ...] = ()  # No two rows agree on all of a key, taking nulls as equal.
    restrictions: tuple[Restriction, ...] = ()  # True of every row.

    @property
    def few(self) -> bool:
        return self.rows <= _TABLE_ROWS * _EQUALITY_SHARE

    def unique_on(self, columns: Collection[Column]) -> bool:
        return any(key.issubset(columns) for key in self.keys)


class Analysis(PerNode[Facts]):
    def __init__(self, catalog: Catalog, maintained: bool) -> None:
        super().__init__()
        self._catalog = catalog
        self._maintained = maintained

    def derive(self, plan: Plan) -> Facts:
        match plan:
            case Scan():
                return self._scan(plan)
            case Values():
                return Facts(len(plan.rows), keys=(frozenset(),) if len(plan.rows) <= 1 else ())
            case Filter():
                return _narrowed(self(plan.input), operands(plan.predicate))
            case Project():
                return _projected(self(plan.input), zip(plan.columns, plan.exprs, strict=True))
            case Expand():
                return replace(self(plan.input), rows=self(plan.input).rows * _FAN_OUT, keys=())
            case Join():
                return self._join(plan)
            case Aggregate():
                return self._aggregate(plan)
            case TopN():
                return self._top(plan)
            case Union():
                return Facts(sum(self(each).rows for each in plan.inputs))
            case Shared() | Window() | Lifetime() | Closing() | Hold() | Punctual() | Passed() | Remember():
                return self(plan.input)
            case Apply():
                return replace(self(plan.left), keys=())
        return Facts()

    def _scan(self, scan: Scan) -> Facts:
        relation = self._catalog.relations[scan.relation]
        at = dict(zip(scan.positions, scan.columns, strict=True))
        required = {
            place for place in at if place >= len(relation.attributes) or relation.attributes[place].not_null
        }
        # A key that retention has dropped may come again while views still count the first row.
        keys = [
            frozenset(at[key.position] for key in index.keys)
            for index in relation.indexes[: 1 if self._maintained else None]  # The others can be dropped.
            if index.unique
            and relation.retention is None
            and all(key.position in required for key in index.keys)
        ]
        return Facts(not_null=frozenset(at[place] for place in required), keys=tuple(keys))

    def _aggregate(self, plan: Aggregate) -> Facts:
        source = self(plan.input)
        kept = _projected(source, ((key, key) for key in plan.keys))
        counts = {each.output for each in plan.accumulators if each.fold is Fold.COUNT}
        return replace(
            kept,
            rows=source.rows / 2 if plan.keys else 1,
            not_null=kept.not_null | counts,
            keys=(frozenset(plan.keys), *kept.keys)[:_MAX_KEYS],
        )

    def _top(self, plan: TopN) -> Facts:
        source = self(plan.input)
        limit = plan.limit.stored if isinstance(plan.limit, Const) else None
        rows = source.rows / 2 if plan.partition or limit is None else min(source.rows, limit)
        own = (frozenset(plan.partition),) if limit == 1 else ()
        return replace(source, rows=rows, keys=(*own, *source.keys)[:_MAX_KEYS])

    def at_most_one_match(self, join: Join) -> tuple[bool, bool]:
        """Whether a row of the other side matches at most one left row; the same for right rows."""
        pairs = equated_columns(join)
        return (
            self(join.left).unique_on({pair.left for pair in pairs}),
            self(join.right).unique_on({pair.right for pair in pairs}),
        )

    def _join(self, join: Join) -> Facts:
        left, right = self(join.left), self(join.right)
        if join.kind is JoinKind.MARK:
            return left
        if join.kind in (JoinKind.SEMI, JoinKind.ANTI):
            return replace(left, rows=left.rows * _PREDICATE_SHARE, share=left.share * _PREDICATE_SHARE)
        if join.kind is JoinKind.FULL:
            return Facts(left.rows + right.rows)
        one_left, one_right = self.at_most_one_match(join)
        if join.kind is JoinKind.LEFT:
            return left if one_right else replace(left, rows=left.rows * _FAN_OUT, keys=())
        by_left, by_right = left.rows * right.share, right.rows * left.share
        keys = (left.keys if one_right else ()) + (right.keys if one_left else ())
        return Facts(
            by_left if one_right else by_right if one_left else max(by_left, by_right) * _FAN_OUT,
            left.share * right.share,
            left.not_null.union(right.not_null, *map(required_by, operands(join.condition))),
            keys[:_MAX_KEYS] or tuple(one | other for one in left.keys[:1] for other in right.keys[:1]),
            left.restrictions + right.restrictions,
        )


def equated_columns(join: Join) -> list[JoinKey]:
    """The join's keys, and the plain ones still in its condition."""
    pairs = list(join.keys)
    left, right = set(join.left.columns), set(join.right.columns)
    for expr in operands(join.condition):
        match equality_between(expr, left, right):
            case (operator, Column() as one, Column() as other) if comparable(one.type, other.type):
                pairs.append(JoinKey(one, other, operator == NOT_DISTINCT))
    return pairs


def _narrowed(source: Facts, predicates: list[Expr]) -> Facts:
    found = tuple(filter(None, map(restriction, predicates)))
    fixed = {each.column for each in found if each.operator == "="}
    keys = tuple(key - fixed for key in source.keys)
    listed = fixed | {each.column for each in found if each.operator == AMONG}
    others = sum(1 for each in predicates if not columns_in(each) <= listed)
    share = _EQUALITY_SHARE ** len(listed) * _PREDICATE_SHARE**others
    if not all(keys):
        share = min(share, 1 / max(source.rows, 1))
    not_null = source.not_null.union(*map(required_by, predicates))
    return Facts(source.rows * share, source.share * share, not_null, keys, source.restrictions + found)


def _projected(source: Facts, outputs: Iterable[tuple[Column, Expr]]) -> Facts:
    names: dict[Column, Column] = {}
    not_null = set()
    for column, expr in outputs:
        if isinstance(expr, Column):
            names.setdefault(expr, column)
        if expr.stored is not None if isinstance(expr, Const) else expr in source.not_null:
            not_null.add(column)
    return Facts(
        source.rows,
        source.share,
        frozenset(not_null),
        tuple(frozenset(names[column] for column in key) for key in source.keys if names.keys() >= key),
        tuple(
            each._replace(column=names[each.column]) for each in source.restrictions if each.column in names
        ),
    )


def can_fail(plan: Plan) -> bool:
    return any(may_fail(expr) for node in nodes(plan) for expr in expressions(node))


def exactly_one_row(plan: Plan) -> bool:
    match plan:
        case Values():
            return len(plan.rows) == 1
        case Aggregate():
            return not plan.keys
        case Project() | Window():
            return exactly_one_row(plan.input)
        case Apply(kind=JoinKind.MARK):
            return exactly_one_row(plan.left)
        case Apply(kind=JoinKind.LEFT):
            return exactly_one_row(plan.left) and exactly_one_row(plan.right)
    return False


def never_changes(plan: Plan) -> bool:
    """A view's join need not keep its left side for a right one like this."""
    if isinstance(plan, Project | Filter | Expand | Union):
        return all(map(never_changes, children(plan)))
    return isinstance(plan, Values)


def changed_only_by(plan: Plan, catalog: Catalog) -> frozenset[int] | None:
    """The first indexes of the relations that it reads, if nothing but their changes can give it work."""
    found = set()
    for node in nodes(plan):
        if isinstance(node, Scan) and not (node.seek or node.overwritten or node.restating):
            found.add(catalog.relations[node.relation].indexes[0].id)
        elif not isinstance(node, Project | Filter | Join | Aggregate | Union):
            return None
    return frozenset(found)


def is_distinct(plan: TopN) -> bool:
    only_one = plan.limit == bigint(1) and not (plan.offset or plan.number)
    return only_one and set(plan.partition) == set(plan.columns)


class _InsertOnly(PerNode[bool]):
    def __init__(self, catalog: Catalog, maintained: bool) -> None:
        super().__init__()
        self._catalog = catalog
        self._maintained = maintained

    def derive(self, plan: Plan) -> bool:
        match plan:
            case Scan():
                return not self._maintained or self._catalog.relations[plan.relation].append_only
            case Closing(final=True) | Hold() | Process():
                return True
            case TemporalJoin():
                return self(plan.left)
            case Passed():
                return False
            case Windows() if plan.shape.kind is WindowKind.SESSION:
                return plan.final or not self._maintained
            case Join(kind=JoinKind.FULL):
                return False
            case Aggregate(keys=(_, *_), accumulators=()) if self._maintained:
                pass
            case TopN() if self._maintained and is_distinct(plan):
                # Otherwise a new row may take the place of an equal one.
                return self(plan.input) and not any(has_equal_forms(each.type) for each in plan.columns)
            case Aggregate() | TopN() | Window() | Recursive() | RecursiveInput():
                return not self._maintained
            case Join(kind=JoinKind.LEFT | JoinKind.ANTI | JoinKind.MARK) if self._maintained:
                return never_changes(plan.right) and self(plan.left)
        return all(map(self, children(plan)))


def insert_only(plan: Plan, catalog: Catalog, *, maintained: bool) -> bool:
    """Whether the plan never emits a negative weight.

    In a one-shot query only a FULL join does, when it takes back a padded row that later finds a match.
    """
    return _InsertOnly(catalog, maintained)(plan)
