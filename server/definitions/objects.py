"""CREATE SCHEMA, and what any object can have changed: its name, its schema and its comment."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.catalog import (
    Check,
    Commented,
    Entry,
    ForeignKey,
    Index,
    Member,
    Relation,
    Routine,
    Schema,
    UserType,
)
from ivm.errors import SqlError, SqlState
from ivm.plan.tree import map_columns
from ivm.sql.bound.definitions import Comment, CreateSchema, Rename, SetSchema, Skip
from ivm.sql.bound.tables import Place
from ivm.sql.dml.assignments import attribute_position
from server.definitions.columns import column_of
from server.definitions.draft import Draft
from server.definitions.enums import redefine_enum
from server.definitions.indexes import put_index
from server.definitions.mentions import with_expressions
from server.definitions.names import claim, claim_constraint, claim_type, refuse_duplicate


def skip(statement: Skip, draft: Draft) -> str:
    draft.notice(f"{statement.reason}, skipping")
    return statement.tag


def create_schema(statement: CreateSchema, draft: Draft) -> str:
    session = draft.environment.session
    assert session is not None
    if claim_schema(draft, name := statement.name or session.user, statement.if_not_exists):
        draft.put(Schema(draft.new_id(), name))
    return "CREATE SCHEMA"


def claim_schema(draft: Draft, name: str, if_not_exists: bool = False) -> bool:
    if name.startswith("pg_"):
        detail = 'The prefix "pg_" is reserved for system schemas.'
        raise SqlError(SqlState.RESERVED_NAME, f'unacceptable schema name "{name}"', detail=detail)
    if taken := name in draft.catalog.schemas_by_name:
        refuse_duplicate(draft, SqlState.DUPLICATE_SCHEMA, f'schema "{name}"', if_not_exists)
    return not taken


def rename(statement: Rename, draft: Draft) -> str:
    (id, part, old), name = statement.target, statement.name
    entry = draft.catalog.entries[id]
    if not isinstance(entry, Relation) or part is None:
        _rename_entry(draft, entry, name)
    elif part == "column":
        _rename_column(draft, entry, old, name)
    else:
        found = entry.index_named(old) if part == "index" else _constraint(draft, entry, old)
        if isinstance(found, Index):
            claim(draft, Place(entry.schema, name))
        if not isinstance(found, Index) or found.constraint:
            claim_constraint(draft, entry, name)
        assert found is not None
        _put_part(draft, entry, replace(found, name=name))
    return statement.tag


def _rename_entry(draft: Draft, entry: Entry, name: str) -> None:
    if isinstance(entry, Schema):
        claim_schema(draft, name)
    elif isinstance(entry, Routine):
        _require_free(draft, replace(entry, name=name))
    elif isinstance(entry, UserType):
        claim_type(draft, Place(entry.schema, name))
        assert entry.type.enum is not None
        redefine_enum(draft, replace(entry.type, enum=replace(entry.type.enum, name=name)))
    elif isinstance(entry, Member):
        claim(draft, Place(entry.schema, name), has_rows=isinstance(entry, Relation))
    draft.put(replace(draft.catalog.entries[entry.id], name=name))


def _rename_column(draft: Draft, relation: Relation, old: str, name: str) -> None:
    names = [attribute.name for attribute in relation.attributes]
    if old not in names:
        raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{old}" does not exist')
    if name in names:
        refuse_duplicate(draft, SqlState.DUPLICATE_COLUMN, column_of(relation, name))
    relation = relation.with_attribute(names.index(old), name=name)
    row = relation.row
    draft.put(with_expressions(relation, lambda expr: map_columns(expr, lambda column: row[column.id])))


def _constraint(draft: Draft, table: Relation, name: str) -> Index | Check | ForeignKey:
    if (found := draft.catalog.constraint(table, name)) is None:
        raise SqlError(
            SqlState.UNDEFINED_OBJECT, f'constraint "{name}" for table "{table.name}" does not exist'
        )
    return found


def _put_part(draft: Draft, table: Relation, part: Index | Check | ForeignKey) -> None:
    if isinstance(part, Index):
        put_index(draft, table, part)
    else:
        draft.put(table.with_check(part) if isinstance(part, Check) else part)


def _require_free(draft: Draft, member: Member) -> None:
    """Under its new name or schema."""
    for key in member.names():
        if (other := draft.catalog.named.get(key)) is not None and isinstance(key, tuple):
            what = other.describe() if isinstance(other, Routine) else f'{key[0]} "{key[2]}"'
            states = {"relation": SqlState.DUPLICATE_TABLE, "function": SqlState.DUPLICATE_FUNCTION}
            message = f'{what} already exists in schema "{draft.catalog.schemas[member.schema].name}"'
            raise SqlError(states.get(key[0], SqlState.DUPLICATE_OBJECT), message)


def set_schema(statement: SetSchema, draft: Draft) -> str:
    catalog = draft.catalog
    entry = catalog.entries[statement.entry]
    assert isinstance(entry, Member)
    if (table := entry.part_of()) is not None:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED,
            "cannot move an owned sequence into another schema",
            detail=f'Sequence "{entry.name}" is linked to table "{catalog.entries[table].name}".',
        )
    if catalog.is_temporary(entry) or catalog.schemas[statement.schema].temporary:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas")
    if entry.schema != statement.schema:
        for each in (
            entry,
            *(sequence for sequence in catalog.sequences.values() if sequence.table == entry.id),
        ):
            _require_free(draft, moved := replace(each, schema=statement.schema))
            draft.put(moved)
    return statement.tag


def comment(statement: Comment, draft: Draft) -> str:
    (id, part, name), text = statement.target, statement.text
    entry = draft.catalog.entries[id]
    if not isinstance(entry, Relation) or part is None:
        assert isinstance(entry, Commented)
        draft.put(replace(entry, comment=text))
    elif part == "column":
        draft.put(entry.with_attribute(attribute_position(entry, name), comment=text))
    elif part == "index" and (index := entry.index_named(name)):
        put_index(draft, entry, replace(index, comment=text))
    elif isinstance(found := _constraint(draft, entry, name), Index):
        put_index(draft, entry, replace(found, constraint_comment=text))
    else:
        _put_part(draft, entry, replace(found, comment=text))
    return "COMMENT"
