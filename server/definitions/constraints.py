"""Adding a table's constraints, and proving that the rows that it already has keep them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ivm.batches.zset import present
from ivm.catalog import PRIMARY_KEY, UNIQUE, Action, Check, ForeignKey, Index, IndexKey, OnCommit, Relation
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import columns_in
from ivm.plan.tree import map_columns
from ivm.sql.bound import tables as sql
from ivm.sql.dml.assignments import attribute_position
from ivm.types import describe
from ivm.writes.integrity import ACTIVE
from ivm.writes.references import Reference, as_key_of
from ivm.writes.table import breach_of, first_true
from server.definitions.draft import Draft, Workshop
from server.definitions.indexes import add_index, drop_index, put_index
from server.definitions.mentions import with_expressions, with_positions
from server.definitions.names import (
    claim,
    claim_constraint,
    free_constraint_name,
    free_name,
    refuse_duplicate,
)


def set_not_null(draft: Draft, table: Relation, position: int) -> Relation:
    if not table.attributes[position].not_null:
        table = table.with_attribute(position, not_null=True)
        draft.put(table)
        require_values(draft, table, position)
    return table


def require_values(draft: Draft, table: Relation, position: int) -> None:
    def examine(shop: Workshop) -> None:
        if any(present(batch.columns[0]) is not None for batch in shop.batches(table, positions=[position])):
            name = table.attributes[position].name
            message = f'column "{name}" of relation "{table.name}" contains null values'
            raise SqlError(SqlState.NOT_NULL_VIOLATION, message, table=table.name, column=name)

    draft.examine(table, examine)


def _positions(table: Relation, names: Sequence[str], role: str) -> tuple[int, ...]:
    places = {attribute.name: position for position, attribute in enumerate(table.attributes)}
    for name in names:
        if name not in places:
            raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{name}" {role} does not exist')
    return tuple(places[name] for name in names)


def add_key(key: sql.AddKey, table: Relation, draft: Draft) -> None:
    if key.index is not None:
        _adopt_index(key, key.index, table, draft)
        return
    role = f'of relation "{table.name}"' if key.primary else "named in key"
    keys = tuple(map(IndexKey, _positions(table, key.columns, role)))
    included = _positions(table, key.included, "named in key")
    kind = PRIMARY_KEY if key.primary else UNIQUE
    index = Index(0, key.name, keys, True, kind, key.nulls_equal, included, replaces=key.replaces)
    _add_named(draft, table, index)


def _add_named(draft: Draft, table: Relation, index: Index) -> None:
    positions = (*(key.position for key in index.keys), *index.included)
    columns = [table.attributes[at].name if at >= 0 else "expr" for at in positions]
    primary = index.constraint == PRIMARY_KEY
    label = "pkey" if primary else "key" if index.constraint else "idx"
    name = index.name or free_name(draft, table, [] if primary else columns, label)
    claim(draft, sql.Place(table.schema, name))
    if index.constraint:
        claim_constraint(draft, table, name)
    for key in index.keys if primary else ():
        table = set_not_null(draft, table, key.position)
    add_index(draft, table, replace(index, id=draft.new_id(), name=name))


def _adopt_index(key: sql.AddKey, name: str, table: Relation, draft: Draft) -> None:
    if (index := table.index_named(name)) is None:
        raise SqlError(SqlState.UNDEFINED_OBJECT, f'index "{name}" does not exist')
    if index.constraint:
        message = f'index "{name}" is already associated with a constraint'
        raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    if not index.unique or index not in table.indexes:
        fault = (
            "is not a unique index"
            if not index.unique
            else "contains expressions"
            if index.exprs
            else "is a partial index"
        )
        detail = "Cannot create a primary key or unique constraint using such an index."
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{name}" {fault}', detail=detail)
    if key.name not in (None, name):
        claim(draft, sql.Place(table.schema, key.name))
        draft.notice(f'ALTER TABLE / ADD CONSTRAINT USING INDEX will rename index "{name}" to "{key.name}"')
    name = claim_constraint(draft, table, key.name or name)
    if not key.primary:
        put_index(draft, table, replace(index, name=name, constraint=UNIQUE))
        return
    drop_index(draft, table, index)
    _add_named(draft, draft.catalog.relations[table.id], replace(index, name=name, constraint=PRIMARY_KEY))
    for each in draft.catalog.foreign_keys.values():
        if each.parent_index == index.id:
            draft.put(replace(each, parent_index=table.indexes[0].id))


def add_check(check: sql.AddCheck, table: Relation, draft: Draft) -> None:
    condition, needs = check.condition(draft.catalog, table)
    columns = [column.name for column in columns_in(condition)]
    name = check.name or free_constraint_name(draft, table, columns if len(columns) == 1 else [], "check")
    _put_check(draft, table, Check(0, name, condition, needs, check.validated))


def _put_check(draft: Draft, table: Relation, check: Check) -> None:
    if draft.is_new(table) and any(each.name == check.name for each in table.checks):
        refuse_duplicate(draft, SqlState.DUPLICATE_OBJECT, f'check constraint "{check.name}"')
    claim_constraint(draft, table, check.name)
    draft.put(replace(table, checks=(*table.checks, replace(check, id=draft.new_id()))))
    require_check(draft, table, check)


def require_check(draft: Draft, table: Relation, check: Check) -> None:
    def examine(shop: Workshop) -> None:
        breach = breach_of(check.condition, table)
        if any(first_true(breach(batch, shop)[0]) is not None for batch in shop.batches(table)):
            message = f'check constraint "{check.name}" of relation "{table.name}" is violated by some row'
            raise SqlError(SqlState.CHECK_VIOLATION, message, table=table.name, constraint=check.name)

    if check.validated:
        draft.examine(table, examine)


def copy_parts(parts: sql.CopyParts, table: Relation, draft: Draft) -> None:
    def moved(position: int) -> int:
        return attribute_position(table, parts.source.attributes[position].name)

    model = replace(parts.source, checks=parts.checks, indexes=parts.indexes, computed_indexes=())
    model = with_expressions(
        model, lambda expr: map_columns(expr, lambda column: table.row[moved(column.id)])
    )
    for check in model.checks:
        _put_check(draft, draft.catalog.relations[table.id], replace(check, validated=True))
    for index in model.indexes:
        _add_named(draft, draft.catalog.relations[table.id], replace(with_positions(index, moved), name=None))


def add_foreign_key(given: sql.AddForeignKey, table: Relation, draft: Draft) -> None:
    parent = table if given.parent is None else draft.catalog.relations[given.parent]
    name = claim_constraint(
        draft, table, given.name or free_constraint_name(draft, table, given.columns, "fkey")
    )
    _check_pairing(draft, table, parent, given)
    role = "referenced in foreign key constraint"
    columns, cleared = _positions(table, given.columns, role), _positions(table, given.cleared, role)
    for column in set(given.cleared).difference(given.columns):
        message = f'column "{column}" referenced in ON DELETE SET action must be part of foreign key'
        raise SqlError(SqlState.INVALID_COLUMN_REFERENCE, message)
    index, parent_columns = _referenced_index(parent, _positions(parent, given.parent_columns, role))
    if len(columns) != len(parent_columns):
        message = "number of referencing and referenced columns for foreign key disagree"
        raise SqlError(SqlState.INVALID_FOREIGN_KEY, message)
    if any(table.attributes[at].generated for at in columns):
        for clause, action in ("UPDATE", given.on_update), ("DELETE", given.on_delete):
            if action in ACTIVE and (clause, action) != ("DELETE", Action.CASCADE):
                message = f"invalid ON {clause} action for foreign key constraint containing generated column"
                raise SqlError(SqlState.SYNTAX_ERROR, message)
    key = ForeignKey(
        *(draft.new_id(), name, table.id, columns, parent.id, parent_columns, index.id),
        *(given.on_delete, given.on_update, cleared, given.match_full),
        *(given.deferrable, given.deferred, given.validated),
    )
    put_foreign_key(draft, key)
    require_parents(draft, key)


def put_foreign_key(draft: Draft, key: ForeignKey) -> None:
    draft.put(key)
    draft.touch(key.needs())


def _check_pairing(draft: Draft, table: Relation, parent: Relation, given: sql.AddForeignKey) -> None:
    if (temporary := draft.catalog.is_temporary(table)) != draft.catalog.is_temporary(parent):
        kind = "temporary" if temporary else "permanent"
        message = f"constraints on {kind} tables may reference only {kind} tables"
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    if parent.on_commit is OnCommit.DELETE_ROWS and table.on_commit is None:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "unsupported ON COMMIT and foreign key combination")
    if parent.retention is not None:
        raise unsupported("a foreign key to a table that has a retention", hint="Its rows leave unchecked.")
    if table.append_only and (given.on_delete in ACTIVE or given.on_update in ACTIVE):
        raise unsupported("a foreign key whose action would change an append-only table")


def _referenced_index(parent: Relation, columns: tuple[int, ...]) -> tuple[Index, tuple[int, ...]]:
    if not columns:
        if parent.numbered:
            message = f'there is no primary key for referenced table "{parent.name}"'
            raise SqlError(SqlState.UNDEFINED_OBJECT, message)
        return parent.indexes[0], tuple(key.position for key in parent.indexes[0].keys)
    if len(set(columns)) < len(columns):
        message = "foreign key referenced-columns list must not contain duplicates"
        raise SqlError(SqlState.INVALID_FOREIGN_KEY, message)
    for index in parent.indexes:
        if index.unique and index.name and sorted(key.position for key in index.keys) == sorted(columns):
            return index, columns
    message = f'there is no unique constraint matching given keys for referenced table "{parent.name}"'
    raise SqlError(SqlState.INVALID_FOREIGN_KEY, message)


def require_parents(draft: Draft, key: ForeignKey) -> None:
    child, parent = draft.catalog.relations[key.table], draft.catalog.relations[key.parent]
    for at, parent_at in zip(key.columns, key.parent_columns, strict=True):
        column, referred = child.row[at], parent.row[parent_at]
        if as_key_of(column, referred.type) is None:
            raise SqlError(
                SqlState.DATATYPE_MISMATCH,
                f'foreign key constraint "{key.name}" cannot be implemented',
                detail=f'Key columns "{column.name}" and "{referred.name}" are of incompatible types:'
                f" {describe(column.type)} and {describe(referred.type)}.",
            )
    if key.validated:
        draft.examine(child, partial(_check_parents, Reference(key, child, parent)))


def _check_parents(reference: Reference, shop: Workshop) -> None:
    parents, side = shop.read([reference.parent.id])[reference.key.parent_index], reference.referring
    for batch in shop.batches(reference.child):
        missing, _ = reference.unmatched(parents, reference.binding(reference.values_of(shop, batch)), side)
        if missing:
            raise reference.violation(missing, 0, side, shop.environment.locale)


def no_such_constraint(table: Relation, name: str) -> SqlError:
    return SqlError(
        SqlState.UNDEFINED_OBJECT, f'constraint "{name}" of relation "{table.name}" does not exist'
    )


def _of_another_kind(draft: Draft, table: Relation, name: str, kind: str) -> SqlError:
    if draft.catalog.constraint(table, name) is None:
        return no_such_constraint(table, name)
    message = f'constraint "{name}" of relation "{table.name}" is not a {kind} constraint'
    return SqlError(SqlState.WRONG_OBJECT_TYPE, message)


def validate(alteration: sql.ValidateConstraint, table: Relation, draft: Draft) -> None:
    match draft.catalog.constraint(table, alteration.name):
        case Check() as check:
            draft.put(table.with_check(check := replace(check, validated=True)))
            require_check(draft, table, check)
        case ForeignKey() as key:
            put_foreign_key(draft, key := replace(key, validated=True))
            require_parents(draft, key)
        case _:
            raise _of_another_kind(draft, table, alteration.name, "foreign key or check")


def set_deferral(alteration: sql.SetDeferral, table: Relation, draft: Draft) -> None:
    if not isinstance(key := draft.catalog.constraint(table, alteration.name), ForeignKey):
        raise _of_another_kind(draft, table, alteration.name, "foreign key")
    put_foreign_key(draft, replace(key, deferrable=alteration.deferrable, deferred=alteration.deferred))
