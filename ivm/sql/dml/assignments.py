"""Values on their way into a table's columns: target lists, defaults, SET and RETURNING."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.catalog import Attribute, Identity, Relation, RelationKind, SequenceGenerator
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.containers import assign_subscript
from ivm.expr.nodes import Column, Const, Expr, columns_in
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext
from ivm.plan.nodes import Columns, Query
from ivm.plan.tree import map_columns
from ivm.sql import limits
from ivm.sql.binder import Binder, type_name
from ivm.sql.bound.rows import Returning
from ivm.sql.names import find_member, find_relation
from ivm.sql.parsing.tree import Node, bodies, error_at, placed_at, start_of
from ivm.sql.query.select import target_list
from ivm.sql.query.selection import Selection
from ivm.sql.scalars.containers import row_fields, subscripts
from ivm.sql.scalars.subquery import row_values, subquery
from ivm.sql.scope import Clause, Item, Scope, named_columns
from ivm.types import definition, describe

_RETURNING = Clause("RETURNING", computes=False)


def target_table(range_var: Node, scope: Scope, verb: str) -> Relation:
    if isinstance(find_member(scope.binder, range_var), SequenceGenerator):
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'cannot change sequence "{range_var["relname"]}"')
    relation = find_relation(scope.binder, range_var)
    if relation.kind is RelationKind.MATERIALIZED_VIEW:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'cannot change materialized view "{relation.name}"')
    if relation.kind is RelationKind.VIEW:
        raise unsupported(f'{verb} view "{relation.name}"')
    return relation


def target_item(range_var: Node, table: Relation, columns: Columns) -> Item:
    return Item(range_var.get("alias", {}).get("aliasname", table.name), named_columns(columns), table)


def attribute_position(table: Relation, name: str, location: int | None = None) -> int:
    for position, attribute in enumerate(table.attributes):
        if attribute.name == name:
            return position
    raise error_at(
        location, SqlState.UNDEFINED_COLUMN, f'column "{name}" of relation "{table.name}" does not exist'
    )


def target_position(table: Relation, target: Node) -> int:
    position = attribute_position(table, target["name"], target.get("location"))
    if "indirection" in target:
        raise unsupported("assignment to a part of a column", position=target.get("location"))
    return position


def duplicate_column(name: str, location: int | None = None) -> SqlError:
    return error_at(location, SqlState.DUPLICATE_COLUMN, f'column "{name}" specified more than once')


def check_attributes(attributes: Sequence[Attribute]) -> None:
    if len(attributes) > limits.MAX_TABLE_COLUMNS:
        raise SqlError(
            SqlState.TOO_MANY_COLUMNS, f"tables can have at most {limits.MAX_TABLE_COLUMNS} columns"
        )
    names = set()
    for attribute in attributes:
        if attribute.name in names:
            raise duplicate_column(attribute.name)
        names.add(attribute.name)
        if definition(attribute.type).category in ("P", "X") and attribute.type.fields is None:
            message = f'column "{attribute.name}" has pseudo-type {describe(attribute.type)}'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)


def default_of(attribute: Attribute) -> Expr:
    """A generated column gets its value as the row is written."""
    return (
        Const(attribute.type, None) if attribute.default is None or attribute.generated else attribute.default
    )


def refuse_own_value(attribute: Attribute, *, inserting: bool) -> None:
    """For a column that only takes DEFAULT."""
    if attribute.generated or attribute.identity is Identity.ALWAYS:
        column = f'column "{attribute.name}"'
        kind = (
            "a generated column" if attribute.generated else "an identity column defined as GENERATED ALWAYS"
        )
        raise SqlError(
            SqlState.GENERATED_ALWAYS,
            f"cannot insert a non-DEFAULT value into {column}"
            if inserting
            else f"{column} can only be updated to DEFAULT",
            detail=f'Column "{attribute.name}" is {kind}.',
            hint="Use OVERRIDING SYSTEM VALUE to override." if inserting and attribute.identity else None,
        )


def assign(binder: Binder, expr: Expr, attribute: Attribute, noun: str = "expression") -> Expr:
    value = binder.coerce(expr, attribute.type, CastContext.ASSIGNMENT)
    if value is None:
        raise error_at(
            binder.locate(expr) if noun == "expression" else None,
            SqlState.DATATYPE_MISMATCH,
            f'column "{attribute.name}" is of type {describe(plain(attribute.type))}'
            f" but {noun} is of type {type_name(expr)}",
            hint="You will need to rewrite or cast the expression.",
        )
    return value


def assigned_value(node: Node, attribute: Attribute, scope: Scope) -> Expr:
    return (
        default_of(attribute) if "SetToDefault" in node else assign(scope.binder, scope.expr(node), attribute)
    )


def bind_set(targets: Sequence[Node], table: Relation, old: Columns, scope: Scope) -> tuple[Expr, ...]:
    """Every attribute's new value."""
    values: dict[int, Expr] = {}
    whole: set[int] = set()
    row: Sequence[Expr | None] = ()
    for target in bodies(targets):
        part = target["val"].get("MultiAssignRef")
        if part is not None and part["colno"] == 1:
            row = _assigned_row(part["source"], part["ncolumns"], scope)
        if part is not None:
            value = row[part["colno"] - 1]
        else:
            value = None if "SetToDefault" in target["val"] else scope.expr(target["val"])
        position = attribute_position(table, target["name"], target.get("location"))
        attribute = table.attributes[position]
        if position in whole or (position in values and "indirection" not in target):
            raise SqlError(SqlState.SYNTAX_ERROR, f'multiple assignments to same column "{attribute.name}"')
        if "indirection" in target:
            value = _with_part(values.get(position, old[position]), target, value, scope)
        else:
            whole.add(position)
        if value is not None:
            refuse_own_value(attribute, inserting=False)
        values[position] = default_of(attribute) if value is None else assign(scope.binder, value, attribute)
    return tuple(values.get(position, column) for position, column in enumerate(old))


def _with_part(container: Expr, target: Node, value: Expr | None, scope: Scope) -> Expr:
    """SET a[1] = value"""
    location = target.get("location")
    if value is None:
        raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, "cannot set an array element to DEFAULT")
    if any("A_Indices" not in step for step in target["indirection"]):
        raise unsupported("assignment to a field of a column", position=location)
    with placed_at(location):
        return assign_subscript(scope.binder, container, subscripts(target["indirection"], scope), value)


def _assigned_row(source: Node, width: int, scope: Scope) -> Sequence[Expr | None]:
    """The right side of SET (a, b) = .... None stands for DEFAULT."""
    row: list[Expr | None] = []
    if "RowExpr" in source:
        for node in source["RowExpr"].get("args", ()):
            row += [None] if "SetToDefault" in node else row_fields({"args": [node]}, scope)
    elif source.get("SubLink", {}).get("subLinkType") == "EXPR_SUBLINK":
        row += row_values(scope.binder, subquery(source["SubLink"], scope))
    else:
        message = "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression"
        raise error_at(source, SqlState.FEATURE_NOT_SUPPORTED, message)
    if len(row) != width:
        raise error_at(source, SqlState.SYNTAX_ERROR, "number of columns does not match number of values")
    return row


def bind_returning(body: Node, row: Columns, items: Sequence[Item], outer: Scope) -> Returning | None:
    """`row` has the columns of the first item, which is the target table."""
    if "returningClause" not in body:
        return None
    clause, binder, scope = body["returningClause"], outer.binder, outer.at(_RETURNING, items)
    if "options" in clause:
        raise unsupported("RETURNING WITH", position=start_of(clause))
    targets = target_list(clause["exprs"], scope)
    exprs = tuple(binder.typed(target.bind(scope)) for target in targets)
    columns = (binder.ids.new(target.name, expr.type) for target, expr in zip(targets, exprs, strict=True))
    return Returning(row, tuple(columns), exprs, in_source=not columns_in(*exprs) <= set(row))


def carry_returning(
    binder: Binder, table: Relation, source: Query, written: Sequence[Column], returning: Returning | None
) -> tuple[Query, Returning | None]:
    """Adds to a statement's source the values of a RETURNING that reads more than the `written` columns."""
    if returning is None or not returning.in_source:
        return source, returning
    values = (
        map_columns(each.default, lambda column: written[column.id])
        if each.generated and each.default
        else given
        for each, given in zip(table.attributes, written, strict=True)
    )
    plan = binder.extend(source.plan, zip(returning.row, values, strict=True))
    plan = binder.extend(plan, zip(returning.columns, returning.exprs, strict=True))
    computed = Returning(returning.columns, returning.columns, returning.columns, in_source=True)
    selection = Selection.of(plan, (*source.columns, *returning.columns))
    selection.order = source.order
    return selection.finish(binder), computed
