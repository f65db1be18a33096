"""INSERT, with ON CONFLICT."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ivm.catalog import Attribute, Relation
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import And, Expr
from ivm.plan.nodes import Query, Values
from ivm.plan.tree import rename
from ivm.sql.bound.rows import Insert, OnConflict
from ivm.sql.dml.assignments import (
    assign,
    assigned_value,
    bind_returning,
    bind_set,
    carry_returning,
    default_of,
    duplicate_column,
    refuse_own_value,
    target_item,
    target_position,
    target_table,
)
from ivm.sql.parsing.parser import parse_rows
from ivm.sql.parsing.tree import Node, bodies, error_at
from ivm.sql.query.ctes import bind_with
from ivm.sql.query.selection import Output, Selection
from ivm.sql.query.sources import attribute_columns
from ivm.sql.query.values import VALUES, rows_plan, value_rows
from ivm.sql.scalars.literals import literal_values, spelled_values
from ivm.sql.scope import Clause, Item, Scope, named_columns

_ONE_ROW_VALUES = Clause("VALUES", sets=True)
_CONFLICT_SET = Clause("UPDATE", subqueries=False, computes=False, within="ON CONFLICT")
_CONFLICT_WHERE = Clause("WHERE", subqueries=False, computes=False, within="ON CONFLICT")
_QUERY_CLAUSES = {"sortClause", "limitCount", "limitOffset", "withClause", "lockingClause"}


def bind_insert(body: Node, outer: Scope) -> Insert:
    scope = bind_with(body, outer)
    table = target_table(body["relation"], scope, "INSERT into")
    select = body.get("selectStmt", {}).get("SelectStmt")
    literals = None
    if select is not None and "literalRows" in select:
        literals = _literal_rows(select, body, table, scope)
        select = select if literals else parse_rows(select["literalRows"])
    if literals is not None:
        source = _from_query(literals, body, table, scope)
    elif select is None:
        source = _from_values([[]], [], body, table, scope)
    elif "valuesLists" in select and not select.keys() & _QUERY_CLAUSES:
        rows = value_rows(select["valuesLists"])
        positions = _positions(body, table, len(rows[0]), lambda place: rows[0][place])
        source = _from_values(rows, positions, body, table, scope)
    else:
        source = _from_query(scope.query(select), body, table, scope)
    if "onConflictClause" not in body and "returningClause" not in body:
        return Insert(table.id, source)
    row = attribute_columns(scope.binder, table)
    item = target_item(body["relation"], table, row)
    scope.level.items.append(item)
    on_conflict = (
        _on_conflict(body["onConflictClause"], table, item, scope) if "onConflictClause" in body else None
    )
    returning = bind_returning(body, row, [item], scope)
    if on_conflict and returning and returning.in_source:
        raise unsupported("a subquery in RETURNING, together with ON CONFLICT,")
    source, returning = carry_returning(scope.binder, table, source, source.columns, returning)
    return Insert(table.id, source, on_conflict, returning)


def _positions(
    body: Node, table: Relation, width: int, locate: Callable[[int], Node | int | None]
) -> Sequence[int]:
    """The attribute that each of so many values goes to."""
    targets = bodies(body.get("cols"))
    positions: dict[int, None] = {}
    for target in targets:
        position = target_position(table, target)
        if position in positions:
            raise duplicate_column(target["name"], target.get("location"))
        positions[position] = None
    given = list(positions) or [
        at
        for at, each in enumerate(table.attributes)
        if not (each.virtual or (each.computed and each.generated))
    ]
    available = len(given)
    if width > available:
        raise error_at(
            locate(available), SqlState.SYNTAX_ERROR, "INSERT has more expressions than target columns"
        )
    if width < len(targets):
        raise error_at(
            targets[width], SqlState.SYNTAX_ERROR, "INSERT has more target columns than expressions"
        )
    return given[:width]


def _literal_rows(select: Node, body: Node, table: Relation, scope: Scope) -> Selection | None:
    """None if any literal needs a cast or is refused, which the general route then sees to."""
    binder, (first,), written = scope.binder, value_rows(select["valuesLists"]), select["literalRows"].columns
    attributes = [table.attributes[at] for at in _positions(body, table, len(first), first.__getitem__)]
    values = []
    for attribute, spellings in zip(attributes, written, strict=True):
        values.append(spelled_values(spellings, attribute.type, binder.locale))
        if not values[-1]:
            return None
    columns = tuple(binder.ids.new(each.name, each.type) for each in attributes)
    return Selection.of(Values(columns, tuple(zip(*values, strict=True))), columns)


def _takes(body: Node, attribute: Attribute, nodes: Sequence[Node] | None = None) -> bool:
    """Whether the column gets the values that are given for it, and not its default."""
    overriding = body.get("override")
    if attribute.identity and overriding in ("OVERRIDING_USER_VALUE", "OVERRIDING_SYSTEM_VALUE"):
        return bool(overriding == "OVERRIDING_SYSTEM_VALUE")
    if nodes is None or not all("SetToDefault" in node for node in nodes):
        refuse_own_value(attribute, inserting=True)
    return True


def _from_values(
    rows: Sequence[Sequence[Node]], positions: Sequence[int], body: Node, table: Relation, outer: Scope
) -> Query:
    binder, scope = outer.binder, outer.at(_ONE_ROW_VALUES if len(rows) == 1 else VALUES)
    given = dict(zip(positions, zip(*rows, strict=True), strict=True))
    values = [
        _column_values(given[position], attribute, scope)
        if position in given and _takes(body, attribute, given[position])
        else [default_of(attribute)] * len(rows)
        for position, attribute in enumerate(table.attributes)
    ]
    columns = attribute_columns(binder, table)
    return Query(rows_plan(binder, columns, list(zip(*values, strict=True)) or [()] * len(rows)), columns)


def _column_values(nodes: Sequence[Node], attribute: Attribute, scope: Scope) -> list[Expr]:
    literals = literal_values(nodes, attribute.type, scope.binder.locale)
    return [
        assigned_value(node, attribute, scope) if value is None else value
        for node, value in zip(nodes, literals, strict=True)
    ]


def _from_query(selection: Selection, body: Node, table: Relation, scope: Scope) -> Query:
    binder, exprs = scope.binder, selection.exprs
    positions = _positions(body, table, len(exprs), lambda place: binder.locate(exprs[place]))
    given = dict(zip(positions, exprs, strict=True))
    outputs = [
        Output(
            attribute.name,
            assign(binder, given[position], attribute)
            if position in given and _takes(body, attribute)
            else default_of(attribute),
        )
        for position, attribute in enumerate(table.attributes)
    ]
    return Selection(selection.plan, outputs, selection.order).finish(binder)


def _on_conflict(clause: Node, table: Relation, item: Item, scope: Scope) -> OnConflict:
    updates = clause["action"] == "ONCONFLICT_UPDATE"
    if "infer" in clause:
        arbiters = _arbiters(clause["infer"], table, scope.at(_CONFLICT_WHERE, [item]))
    elif updates:
        raise error_at(
            clause.get("location"),
            SqlState.SYNTAX_ERROR,
            "ON CONFLICT DO UPDATE requires inference specification or constraint name",
            hint="For example, ON CONFLICT (column_name).",
        )
    else:
        arbiters = tuple(index.id for index in table.all_indexes if index.unique and index.name is not None)
    if not updates:
        return OnConflict(arbiters)
    existing, excluded = tuple(column for _, column in item.columns), attribute_columns(scope.binder, table)
    items = [item, Item("excluded", named_columns(excluded))]
    update = bind_set(clause["targetList"], table, existing, scope.at(_CONFLICT_SET, items))
    condition = None
    if "whereClause" in clause:
        condition = scope.at(_CONFLICT_WHERE, items).condition(clause["whereClause"], "WHERE")
    return OnConflict(arbiters, existing, excluded, update, condition)


def _arbiters(target: Node, table: Relation, scope: Scope) -> tuple[int, ...]:
    if "conname" in target:
        name = target["conname"]
        found = tuple(index.id for index in table.indexes if index.constraint and index.name == name)
        if not found:
            raise SqlError(
                SqlState.UNDEFINED_OBJECT, f'constraint "{name}" for table "{table.name}" does not exist'
            )
        return found
    location, wanted, row = target.get("location"), set(), table.row
    own = dict(zip((column for _, column in scope.items[0].columns), row, strict=True))

    def over_row(expr: Expr) -> Expr:
        return rename(expr, own)

    for element in bodies(target["indexElems"]):
        for field, default, words in _KEY_ORDER:
            if element[field] != default:
                message = f"{words} is not allowed in ON CONFLICT clause"
                raise error_at(location, SqlState.INVALID_COLUMN_REFERENCE, message)
        if "collation" in element or "opclass" in element:
            raise unsupported("a collation or operator class in ON CONFLICT", position=location)
        name = element.get("name", "")
        value = scope.find_column(name, location) if name else scope.expr(element["expr"])
        if value is None:
            raise scope.undefined_column(name, location)
        wanted.add(over_row(value))
    given = (
        {over_row(each) for each in _conjuncts(scope.condition(target["whereClause"], "WHERE"))}
        if "whereClause" in target
        else set()
    )
    found = tuple(
        index.id
        for index in table.all_indexes
        if index.unique
        and index.name
        and {row[at] if at >= 0 else index.exprs[~at] for at in (key.position for key in index.keys)}
        == wanted
        and given.issuperset(_conjuncts(index.predicate))
    )
    if not found:
        message = "there is no unique or exclusion constraint matching the ON CONFLICT specification"
        raise SqlError(SqlState.INVALID_COLUMN_REFERENCE, message)
    return found


def _conjuncts(predicate: Expr | None) -> Sequence[Expr]:
    return () if predicate is None else predicate.args if isinstance(predicate, And) else (predicate,)


_KEY_ORDER = (
    ("ordering", "SORTBY_DEFAULT", "ASC/DESC"),
    ("nulls_ordering", "SORTBY_NULLS_DEFAULT", "NULLS FIRST/LAST"),
)
