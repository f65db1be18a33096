"""Which names an expression can see, and what it may contain where it stands."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from ivm.catalog import Relation
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.aggregates import Grouping
from ivm.expr.nodes import Column, Expr
from ivm.plan.nodes import Columns, Plan, SortKey
from ivm.plan.scalars import is_volatile
from ivm.sql.binder import Binder, Reference
from ivm.sql.names import split_name
from ivm.sql.parsing.tree import Node, error_at

if TYPE_CHECKING:
    from ivm.sql.flink.windows import GroupWindow
    from ivm.sql.query.ctes import WithQuery
    from ivm.sql.query.grouping import GroupKeys
    from ivm.sql.query.selection import Selection
    from ivm.sql.scalars.windows import WindowWork


class Clause(NamedTuple):
    name: str  # As in "aggregate functions are not allowed in WHERE".
    aggregates: bool = False  # Then it is evaluated once for each group.
    windows: bool = False
    sets: bool = False
    subqueries: bool = True
    columns: bool = True
    computes: bool = True  # Whether plan nodes may be added to compute a part of it.
    within: str | None = None  # The larger clause that takes no subquery, where this one elsewhere would.


_ANYWHERE = Clause("this clause")
DEFAULT = Clause("DEFAULT expressions", subqueries=False, columns=False, computes=False)


@dataclass(slots=True)
class Item:
    """Something in FROM."""

    name: str | None
    columns: Sequence[tuple[str, Column]]
    relation: Relation | None = None
    exposed: bool = True  # False inside a join, whose own item answers for unqualified names and `*`.
    key: Columns = ()  # Of a table's first index, under FOR UPDATE.
    is_subquery: bool = False
    forbidden: str | None = None  # Why this part of the query may not refer to it.
    scalar: bool = False  # A function of one column, for which the bare name stands.
    present: Column | None = None  # Null just where an outer join found no row of it. See `from_clause`.
    unlisted: Sequence[tuple[str, Column]] = ()  # Columns that have to be named: `*` leaves them out.
    _by_name: dict[str, list[Column]] | None = None

    def named(self, name: str) -> Sequence[Column]:
        if self._by_name is None:
            self._by_name = {}
            for each, column in (*self.columns, *self.unlisted):
                self._by_name.setdefault(each, []).append(column)
        return self._by_name.get(name, ())

    def hidden(self) -> Item:
        return replace(self, exposed=False)


@dataclass(slots=True)
class Level:
    """One SELECT, with what its clauses have asked it to compute."""

    depth: int
    statement: Node | None = None
    row_names: set[str] | None = None  # Those that the statement may use for a whole row. Found when needed.
    items: list[Item] = field(default_factory=list)  # All so far, visible or not.
    recursive: bool = False  # Its FROM names the recursive query that it is part of.
    input: Plan | None = None  # The rows of FROM,
    arrival: tuple[SortKey, ...] | None = None  # and their order, once an aggregate has asked for it.
    keys: GroupKeys | None = None
    group_window: GroupWindow | None = None
    grouping: Grouping | None = None
    aggregate_calls: list[int] = field(default_factory=list)  # Their locations.
    set_calls: list[int] = field(default_factory=list)
    set_values: dict[Expr, Expr] = field(default_factory=dict)
    # Keys and outputs that hold subqueries or sets. Written again, one is the same value, not a second.
    written: list[tuple[Node, Expr]] = field(default_factory=list)
    window_calls: list[int] = field(default_factory=list)
    window_definitions: dict[str, Node] = field(default_factory=dict)
    windows: WindowWork | None = None


@dataclass(slots=True)
class Scope:
    binder: Binder
    level: Level
    parent: Scope | None = None
    with_queries: Mapping[str, WithQuery] = field(default_factory=dict)
    items: Sequence[Item] = ()
    clause: Clause = _ANYWHERE
    in_aggregate: bool = False

    def at(self, clause: Clause, items: Sequence[Item] | None = None, *, in_aggregate: bool = False) -> Scope:
        visible = self.items if items is None else items
        return Scope(self.binder, self.level, self.parent, self.with_queries, visible, clause, in_aggregate)

    def nested(self, statement: Node) -> Scope:
        return Scope(self.binder, Level(self.level.depth + 1, statement), self, self.with_queries)

    def expr(self, node: Node) -> Expr:
        return self.binder.grammar.expression(node, self)

    def exprs(self, nodes: Sequence[Node] | None) -> list[Expr]:
        return [self.expr(node) for node in nodes or ()]

    def condition(self, node: Node, construct: str) -> Expr:
        return self.binder.boolean(self.expr(node), construct)

    def constant(self, node: Node, construct: str) -> Expr:
        """An expression that may not read this query's own columns."""
        first = len(self.binder.references)
        expr = self.expr(node)
        for each in self.binder.references[first:]:
            if each.scope.level is self.level:
                message = f"argument of {construct} must not contain variables"
                raise error_at(each.location, SqlState.INVALID_COLUMN_REFERENCE, message)
        return expr

    def query(self, node: Node) -> Selection:
        """A SelectStmt's body, as a query within this one."""
        return self.binder.grammar.query(node, self)

    @property
    def group_keys(self) -> GroupKeys | None:
        """Those of GROUP BY, where an expression sees groups and not rows."""
        return self.level.keys if self.clause.aggregates and not self.in_aggregate else None

    def over_groups(self, expr: Expr) -> Expr:
        keys = self.group_keys
        return self.binder.alike(expr, keys.substitute(expr)) if keys else expr

    def evaluated_once(self, expr: Expr, uses: int) -> Expr:
        """An expression to use several times, and yet all uses must see the same `random()`."""
        if not (self.clause.computes and uses > 1 and is_volatile(expr)):
            return self.binder.repeat(expr, uses)
        column = self.binder.ids.new("value", expr.type)
        self.binder.defer(self.over_groups(expr), (column,), returns_set=False)
        return column

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def owner_of_aggregate(self, first: int) -> Scope:
        """The innermost query among the references since `first`, which are then no longer its loose ones."""
        references = self.binder.references
        levels = {id(each.scope.level) for each in references[first:]}
        owner = next((each for each in self.outward() if id(each.level) in levels), self)
        references[first:] = [each for each in references[first:] if each.scope.level is not owner.level]
        return owner

    def mention(self, owner: Scope, item: Item, name: str, column: Column, location: int | None) -> Column:
        """Records a use of one of the owner's columns. Each gets its own object, for errors to trace."""
        if item.forbidden is not None:
            message = f'invalid reference to FROM-clause entry for table "{item.name}"'
            raise error_at(location, SqlState.INVALID_COLUMN_REFERENCE, message, detail=item.forbidden)
        copy = Column(column.type, column.id, column.name)
        label = f"{item.name or owner._table_of(column)}.{name}"
        self.binder.references.append(Reference(copy, owner, label, location, owner.level is not self.level))
        return copy

    def _table_of(self, column: Column) -> str:
        owners = (item.name for item in self.items if item.name and column in item.named(column.name))
        return next(owners, "unnamed_join")

    def find_column(self, name: str, location: int | None) -> Column | None:
        for scope in self.outward():
            found = [(item, column) for item in scope.items if item.exposed for column in item.named(name)]
            if len(found) > 1:
                raise _ambiguous(name, location)
            if found:
                return self.mention(scope, found[0][0], name, found[0][1], location)
        return None

    def has_column(self, name: str) -> bool:
        """At this level only."""
        return any(item.exposed and item.named(name) for item in self.items)

    def find_item(self, qualifier: Sequence[str], location: int | None) -> tuple[Scope, Item] | None:
        schema, name = split_name(qualifier, location)
        for scope in self.outward():
            found = [item for item in scope.items if item.name == name]
            if schema is not None:
                named = self.binder.namespace.schema(schema)
                found = [
                    item
                    for item in found
                    if named
                    and item.relation
                    and (item.relation.schema, item.relation.name) == (named.id, name)
                ]
            if len(found) > 1:
                raise error_at(location, SqlState.AMBIGUOUS_ALIAS, f'table reference "{name}" is ambiguous')
            if found:
                return scope, found[0]
        return None

    def item(self, qualifier: Sequence[str], location: int | None) -> tuple[Scope, Item]:
        found = self.find_item(qualifier, location)
        if found is None:
            raise self._missing_item(qualifier[-1], location)
        return found

    def qualified_column(self, qualifier: Sequence[str], name: str, location: int | None) -> Column:
        scope, item = self.item(qualifier, location)
        found = item.named(name)
        if len(found) > 1:
            raise _ambiguous(name, location)
        if not found and name in _SYSTEM_COLUMNS:
            raise self.undefined_column(name, location)
        if not found:
            message = f"column {qualifier[-1]}.{name} does not exist"
            raise error_at(location, SqlState.UNDEFINED_COLUMN, message, hint=_suggestion(name, [item]))
        return self.mention(scope, item, name, found[0], location)

    def star(self, qualifier: Sequence[str], location: int | None) -> list[tuple[Scope, Item]]:
        """What `*` or `name.*` covers."""
        if qualifier:
            return [self.item(qualifier, location)]
        if not self.items:
            raise error_at(location, SqlState.SYNTAX_ERROR, "SELECT * with no tables specified is not valid")
        return [(self, item) for item in self.items if item.exposed]

    def undefined_column(self, name: str, location: int | None) -> SqlError:
        if name in _SYSTEM_COLUMNS:
            return unsupported(f'the system column "{name}"', position=location)
        known = [item for scope in self.outward() for item in scope.level.items if item.name]
        hidden = next((item for item in known if item.named(name)), None)
        if hidden is None:
            hint = _suggestion(name, known)
        else:
            hint = f'There is a column named "{name}" in table "{hidden.name}", {_OUT_OF_REACH}'
        return error_at(location, SqlState.UNDEFINED_COLUMN, f'column "{name}" does not exist', hint=hint)

    def _missing_item(self, name: str, location: int | None) -> SqlError:
        for scope in self.outward():
            for item in scope.level.items:
                if item.name == name:
                    hint = f'There is an entry for table "{name}", {_OUT_OF_REACH}'
                elif item.relation is not None and item.relation.name == name:
                    hint = f'Perhaps you meant to reference the table alias "{item.name}".'
                else:
                    continue
                message = f'invalid reference to FROM-clause entry for table "{name}"'
                return error_at(location, SqlState.UNDEFINED_TABLE, message, hint=hint)
        return error_at(location, SqlState.UNDEFINED_TABLE, f'missing FROM-clause entry for table "{name}"')


_SYSTEM_COLUMNS = ("ctid", "xmin", "xmax", "cmin", "cmax", "tableoid")
_OUT_OF_REACH = "but it cannot be referenced from this part of the query."


def _ambiguous(name: str, location: int | None) -> SqlError:
    return error_at(location, SqlState.AMBIGUOUS_COLUMN, f'column reference "{name}" is ambiguous')


def _suggestion(name: str, items: Sequence[Item]) -> str | None:
    owners = {each: item.name for item in reversed(items) for each, _ in item.columns}
    close = difflib.get_close_matches(name, owners, n=1)
    return f'Perhaps you meant to reference the column "{owners[close[0]]}.{close[0]}".' if close else None


def named_columns(columns: Columns) -> list[tuple[str, Column]]:
    return [(column.name, column) for column in columns]
