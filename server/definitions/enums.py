"""CREATE TYPE ... AS ENUM and ALTER TYPE ... ADD VALUE."""

from ivm.catalog import UserType
from ivm.errors import SqlError, SqlState
from ivm.sql.statements import AddEnumLabel, CreateEnum
from ivm.types.enums import new_enum, retyped, uses, with_label
from server.definitions.draft import Draft


def create_enum(statement: CreateEnum, draft: Draft) -> str:
    name = statement.name
    if name in draft.catalog.types or name in draft.catalog.by_name:
        raise SqlError(SqlState.DUPLICATE_OBJECT, f'type "{name}" already exists')
    oid = draft.new_id()
    draft.put(UserType(oid, name, new_enum(oid, draft.new_id(), name, statement.labels)))
    return "CREATE TYPE"


def add_label(statement: AddEnumLabel, draft: Draft) -> str:
    """A type carries its labels, so each definition that mentions it gets the new ones. No row changes."""
    old, label = statement.type, statement.label
    if statement.if_not_exists and old.enum and label in old.enum.labels:
        draft.notice(f'enum label "{label}" already exists, skipping', SqlState.DUPLICATE_OBJECT)
    else:
        new = with_label(old, label, statement.before, statement.after)
        for entry in draft.original.entries.values():
            if uses(entry, old):
                draft.put(retyped(entry, new))
    return "ALTER TYPE"
