"""A table's own expressions: defaults, generated columns, checks, and those of indexes."""

from __future__ import annotations

from collections.abc import Callable

from ivm.catalog import Catalog, Relation
from ivm.errors import SqlError, SqlState
from ivm.expr.analysis import volatility
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import Expr, columns_in
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext
from ivm.plan.ids import ColumnIds
from ivm.sql import limits
from ivm.sql.binder import Binder
from ivm.sql.bound.tables import Formula, Late
from ivm.sql.dml.assignments import assign, attribute_position
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node
from ivm.sql.scope import DEFAULT, Clause, Item, Level, Scope, named_columns
from ivm.types import SqlType, describe


def over_row(table: Relation, binder: Binder, clause: str) -> Scope:
    binder.ids = ColumnIds(len(table.attributes))
    item = Item(table.name, named_columns(table.row), table)
    return Scope(binder, Level(0)).at(Clause(clause, subqueries=False, computes=False), [item])


def require_immutable(expr: Expr, message: str) -> Expr:
    if volatility(expr) is not Volatility.IMMUTABLE:
        raise SqlError(SqlState.INVALID_OBJECT_DEFINITION, message)
    return expr


class Formulas:
    """Makes the expressions of one statement, each to be bound when its table is ready."""

    def __init__(self, parsed: Parsed, binder: Binder) -> None:
        self.binder = binder
        self._parsed = parsed

    def default(self, node: Node, column: str) -> Late:
        def bind(table: Relation, scope: Scope) -> Expr:
            return _assigned(scope.at(DEFAULT, ()).expr(node), table, column, scope)

        return self._late(DEFAULT.name, bind)

    def generation(self, node: Node, column: str) -> Late:
        def bind(table: Relation, scope: Scope) -> Expr:
            value = scope.expr(node)
            for each in columns_in(value):
                if table.attributes[each.id].generated:
                    raise SqlError(
                        SqlState.INVALID_OBJECT_DEFINITION,
                        f'cannot use generated column "{each.name}" in column generation expression',
                        detail="A generated column cannot reference another generated column.",
                        position=scope.binder.locate(each),
                    )
            require_immutable(value, "generation expression is not immutable")
            return _assigned(value, table, column, scope)

        return self._late("column generation expressions", bind)

    def check(self, node: Node) -> Late:
        return self._late("check constraints", lambda _, scope: scope.condition(node, "CHECK"))

    def conversion(self, using: Node | None, column: str, type: SqlType) -> Late:
        def bind(table: Relation, scope: Scope) -> Expr:
            position = attribute_position(table, column)
            if using is not None and table.attributes[position].generated:
                message = "cannot specify USING when altering type of generated column"
                detail = f'Column "{column}" is a generated column.'
                raise SqlError(SqlState.INVALID_COLUMN_DEFINITION, message, detail=detail)
            value = table.row[position] if using is None else scope.expr(using)
            if (converted := scope.binder.coerce(value, type, CastContext.ASSIGNMENT)) is not None:
                return converted
            subject, hint = (
                f'column "{column}"',
                f'You might need to specify "USING {column}::{describe(type)}".',
            )
            if using is not None:
                subject, hint = (
                    f"result of USING clause for {subject}",
                    "You might need to add an explicit cast.",
                )
            message = f"{subject} cannot be cast automatically to type {describe(plain(type))}"
            raise SqlError(SqlState.DATATYPE_MISMATCH, message, hint=hint)

        return self._late("transform expressions", bind)

    def _late(self, clause: str, bind: Callable[[Relation, Scope], Expr]) -> Late:
        parsed, first = self._parsed, self.binder
        grammar, locale, path, clock = first.grammar, first.locale, first.path, first.clock

        def formula(catalog: Catalog, table: Relation) -> Formula:
            binder = Binder(grammar, catalog, locale, [], path)
            binder.clock = clock
            try:
                expr = bind(table, over_row(table, binder, clause))
            except RecursionError:
                raise limits.too_deep() from None
            except SqlError as error:
                if parsed.kind != "CreateStmt":  # As in PostgreSQL.
                    error.position = None
                raise parsed.placed(error) from None
            return Formula(expr, tuple(id for id in binder.dependencies if id != table.id))

        first.uses_clock = True  # The expression may turn out to hold 'now'.
        return formula


def _assigned(value: Expr, table: Relation, column: str, scope: Scope) -> Expr:
    attribute = table.attributes[attribute_position(table, column)]
    return assign(scope.binder, value, attribute, "default expression")
