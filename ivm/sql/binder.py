"""What all the parts of one statement share while it is bound."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ivm.catalog import FIRST_ID, Catalog, Routine
from ivm.catalog.namespace import DEFAULT_PATH, Namespace, SearchPath
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Call, Column, Const, Expr, Param, Relabel, columns_in, walk
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext, Resolver
from ivm.plan.ids import ColumnIds, instantiate
from ivm.plan.nodes import Columns, Expand, Plan, Query, SortKey
from ivm.plan.subqueries import Subqueries
from ivm.plan.tree import extend, free_columns, nodes
from ivm.sql import limits
from ivm.sql.parsing.tree import Node, error_at, start_of
from ivm.sql.query.origins import Origin
from ivm.system.directories import Classes, definition_within
from ivm.types import BOOL, REGCLASS, REGROLE, TEXT, UNKNOWN, SqlType, describe

if TYPE_CHECKING:
    from ivm.sql.bound.rows import WithWrite, Write
    from ivm.sql.query.selection import Selection
    from ivm.sql.scope import Scope


class Reference(NamedTuple):
    """One mention of a column."""

    column: Column
    scope: Scope  # Where it was found.
    label: str  # "table.column"
    location: int | None
    outer: bool  # Whether a subquery of that scope made it.


class Deferred(NamedTuple):
    """A value that an expression reads as a column, because a plan node has to compute it first."""

    expr: Expr
    outputs: Columns
    returns_set: bool
    depth: int  # One more than that of any deferred value within it.


class Invocation(NamedTuple):
    """A call of a LANGUAGE sql function, while its body is bound."""

    routine: Routine
    args: Sequence[Expr]


@dataclass(frozen=True, slots=True)
class Grammar:
    """Expressions and queries contain each other. Their modules meet here, and so need no import cycle."""

    expression: Callable[[Node, Scope], Expr]
    query: Callable[[Node, Scope], Selection]
    write: Callable[[Node, Scope], Write]


class Binder(Resolver):
    """A resolver that knows where each expression stands in the text, and says so in its errors."""

    def __init__(
        self,
        grammar: Grammar,
        catalog: Catalog,
        locale: Locale,
        param_types: list[SqlType | None],
        path: SearchPath = DEFAULT_PATH,
    ) -> None:
        super().__init__(locale, param_types)
        self.grammar = grammar
        self.catalog = catalog
        self.path = path
        self.keeps_views = False  # A view's query reads a plain view by a Scan: see `ivm.plan.views`.
        self.may_write: Node | None = None  # The statement whose WITH may hold writes,
        self.writes: list[WithWrite] = []  # and those that it does.
        self.locked: dict[int, None] = {}  # The tables of FOR UPDATE and its kin.
        self.allow_params = False
        self.uses_params = False
        self.ids = ColumnIds()
        self.subqueries = Subqueries(self.ids, self)
        self.references: list[Reference] = []  # Outside aggregates, in the order of binding.
        self.relations: dict[int, None] = {}  # The ids of those named, in order.
        self.dependencies: dict[int, None] = {}  # And of the functions and types too.
        self.mentioned: set[int] = set()  # As regclass values, which takes no privilege.
        self.origins: dict[int, Origin] = {}  # Of the columns of relations in FROM, by id.
        self.invocations: list[Invocation] = []  # The innermost last.
        self.deferred: dict[Column, Deferred] = {}
        self.merged: dict[Column, Expr] = {}  # What USING computes from the columns of its two sides.
        self.stores_query = False  # As a view or a subscription does.
        self.sorted_plans: dict[int, tuple[Plan, tuple[SortKey, ...]]] = {}  # In FROM, by `id`.
        self.untyped_params: list[Param] = []  # Used where nothing gives them a type.
        self.nesting = 0
        self.expressions = 0  # Bound so far.
        self.query_blocks = 0
        self._expansion = 0
        self._origins: dict[int, tuple[Expr, Node]] = {}

    @property
    def namespace(self) -> Namespace:
        return Namespace(self.catalog, self.path)

    def note_origin(self, expr: Expr, node: Node) -> None:
        self._origins[id(expr)] = expr, node  # Holding the expression keeps its id from being reused.

    def alike(self, original: Expr, substitute: Expr) -> Expr:
        """The substitute, which errors will place where the original stands."""
        if id(original) in self._origins and id(substitute) not in self._origins:
            self.note_origin(substitute, self._origins[id(original)][1])
        return substitute

    def locate(self, expr: Expr) -> int | None:
        origin = self._origins.get(id(expr))
        return start_of(origin[1]) if origin else None

    @contextmanager
    def deeper(self, levels: int = 1) -> Iterator[None]:
        self.nesting += levels
        if self.nesting > limits.MAX_NESTING:
            raise limits.too_deep()
        yield
        self.nesting -= levels

    def expand(self, size: int) -> None:
        """Accounts for copying, which nested constructs could otherwise make exponential."""
        self._expansion += size
        if self._expansion > limits.MAX_EXPANSION:
            raise limits.too_complex(f"It expands to more than {limits.MAX_EXPANSION} nodes.")

    def copy(self, query: Query) -> Query:
        """Under fresh ids, but for what it reads from the queries around it."""
        self.expand(sum(len(node.columns) + 1 for node in nodes(query.plan)))
        return instantiate(query, self.ids, free_columns(query.plan))

    def repeat(self, expr: Expr, times: int = 2) -> Expr:
        """The expression, for a caller that will use it several times."""
        if not isinstance(expr, Column | Const | Param):
            self.expand((times - 1) * sum(1 for _ in walk(expr)))
        return expr

    def argument_named(self, name: str, qualifier: str | None = None) -> Expr | None:
        """Within the body of a function, whose name may be the qualifier."""
        if not self.invocations or qualifier not in (None, self.invocations[-1].routine.name):
            return None
        routine, args = self.invocations[-1]
        return next(
            (arg for arg, each in zip(args, routine.parameters, strict=True) if each.name == name), None
        )

    def _convert(self, expr: Expr, target: SqlType, context: CastContext) -> Expr | None:
        try:
            return super()._convert(expr, target, context)
        except SqlError as error:
            if error.position is None:
                error.position = self.locate(expr)
            raise

    def _read(self, text: str, type: SqlType) -> Any:
        """A reg* literal is looked up now. What is being defined depends on the relation that one names."""
        value = definition_within(self.namespace, type).parse(text, self.locale)
        if type == REGCLASS and value.oid >= FIRST_ID and (found := Classes(self.namespace).get(value.oid)):
            self.dependencies[found.member.id] = None
            self.mentioned.add(found.member.id)
        return value

    def _literal(self, text: str | None, target: SqlType) -> Expr:
        if target == REGROLE:  # What the superuser is called depends on the session.
            return self.cast(Const(TEXT, text), target)
        return super()._literal(text, target)

    def unify(self, exprs: Sequence[Expr], construct: str) -> list[Expr]:
        try:
            return super().unify(exprs, construct)
        except SqlError as error:
            if error.position is None:
                error.position = self._first_misfit(exprs, construct)
            raise

    def _first_misfit(self, exprs: Sequence[Expr], construct: str) -> int | None:
        distinct = list({expr.type.oid: expr for expr in reversed(exprs)}.values())
        order = {id(expr): place for place, expr in enumerate(exprs)}
        distinct.sort(key=lambda expr: order[id(expr)])
        for count in range(2, len(distinct) + 1):
            if self.shared_type(distinct[:count]) is None:
                return self.locate(distinct[count - 1])
        common = self.common_type(exprs, construct)
        misfits = (expr for expr in distinct if self.coerce(expr, common, CastContext.IMPLICIT) is None)
        return next(map(self.locate, misfits), None)

    def shared_type(self, exprs: Sequence[Expr]) -> SqlType | None:
        try:
            return self.common_type(exprs, "")
        except SqlError:
            return None

    def require(self, expr: Expr, target: SqlType, construct: str) -> Expr:
        """As the argument of a clause that takes one type only."""
        coerced = expr if expr.type == target else self.coerce(expr, target, CastContext.ASSIGNMENT)
        if coerced is None:
            message = f"argument of {construct} must be type {describe(target)}, not type {type_name(expr)}"
            raise error_at(self.locate(expr), SqlState.DATATYPE_MISMATCH, message)
        return coerced

    def cast(self, expr: Expr, target: SqlType) -> Expr:
        result = self.coerce(expr, target, CastContext.EXPLICIT)
        if result is None:
            message = f"cannot cast type {type_name(expr)} to {describe(plain(target))}"
            raise SqlError(SqlState.CANNOT_COERCE, message)
        return result

    def keeping_modifier(self, result: Expr, type: SqlType) -> Expr:
        """For a call that returns one of its arguments, whose length or precision still holds."""
        return result if result.type == type else Relabel(type, (result,))

    def boolean(self, expr: Expr, construct: str) -> Expr:
        return self.require(expr, BOOL, construct)

    def typed(self, expr: Expr) -> Expr:
        """A literal or parameter that nothing gave a type is text."""
        return self.require(expr, TEXT, "a result") if expr.type == UNKNOWN else expr

    def defer(self, expr: Expr, outputs: Columns, *, returns_set: bool) -> None:
        depth = max((self.deferred[column].depth for column in self._deferred_in([expr])), default=0)
        self.deferred |= dict.fromkeys(outputs, Deferred(expr, outputs, returns_set, depth + 1))

    def needs_supply(self, expr: Expr) -> bool:
        return self.subqueries.pending(expr) or bool(self.deferred and self._deferred_in([expr]))

    def reads_through(self, column: Column) -> set[Column]:
        """What a deferred value or a subquery's column is computed from."""
        expr = self.deferred[column].expr if column in self.deferred else column
        read = (columns_in(expr) | self.subqueries.outer_columns(expr)) - {column}
        return read.union(*(self.reads_through(each) for each in read if each in self.deferred))

    def _deferred_in(self, exprs: Sequence[Expr]) -> set[Column]:
        used = columns_in(*exprs).union(*map(self.subqueries.outer_columns, exprs))
        return used & self.deferred.keys()

    def _needed(self, exprs: Sequence[Expr], ready: Iterable[Column]) -> list[Column]:
        """The deferred columns that the expressions depend on, innermost first."""
        known, needed = set(ready), list[Column]()
        while found := self._deferred_in(exprs) - known:
            known |= found
            needed += found
            exprs = [self.deferred[column].expr for column in found]
        return sorted(needed, key=lambda column: (self.deferred[column].depth, column.id))

    def supply_sets(self, plan: Plan, exprs: Sequence[Expr]) -> Plan:
        """Adds the deferred columns. Set-returning calls of one depth advance together, as in PostgreSQL."""
        if not self.deferred:
            return plan
        rounds: dict[tuple[int, bool], dict[Columns, Expr]] = {}
        for column in self._needed(exprs, plan.columns):
            expr, outputs, returns_set, depth = self.deferred[column]
            rounds.setdefault((depth, returns_set), {})[outputs] = expr
        for (_, returns_set), values in rounds.items():
            plan = self.subqueries.attach(plan, values.values())
            if returns_set:
                calls = tuple(call for call in values.values() if isinstance(call, Call))
                plan = Expand(plan, calls, tuple(values))
            else:
                plan = extend(plan, {column: expr for (column,), expr in values.items()})
        return plan

    def supply(self, plan: Plan, exprs: Sequence[Expr]) -> Plan:
        """The plan with all that the expressions read beyond its columns: deferred values and subqueries."""
        return self.subqueries.attach(self.supply_sets(plan, exprs), exprs)

    def extend(self, plan: Plan, values: Iterable[tuple[Column, Expr]]) -> Plan:
        """The plan with these columns added."""
        added = {column: expr for column, expr in values if column != expr}
        if not added:
            return plan
        return extend(self.supply(plan, list(added.values())), added)

    def materialize(self, plan: Plan, exprs: Sequence[Expr]) -> tuple[Plan, dict[Expr, Column]]:
        """The plan with a column for each expression."""
        plan = self.supply(plan, exprs)
        present = set(plan.columns)  # An outer query's column is not, and gets a copy.
        columns = {
            expr: expr if isinstance(expr, Column) and expr in present else self.ids.new("key", expr.type)
            for expr in dict.fromkeys(exprs)
        }
        return self.extend(plan, ((column, expr) for expr, column in columns.items())), columns


def type_name(expr: Expr) -> str:
    """As messages give it, without a length or precision."""
    return describe(plain(expr.type))
