"""CREATE TYPE ... AS ENUM and ALTER TYPE ... ADD VALUE."""

from ivm.catalog import UserType
from ivm.errors import SqlState
from ivm.sql.bound.definitions import AddEnumLabel, CreateEnum
from ivm.types import SqlType
from ivm.types.enums import new_enum, retyped, uses, with_label
from server.definitions.draft import Draft
from server.definitions.names import claim_type, settled


def create_enum(statement: CreateEnum, draft: Draft) -> str:
    schema, name = place = settled(draft, statement.place)
    claim_type(draft, place)
    oid = draft.new_id()
    draft.put(UserType(oid, name, new_enum(oid, draft.new_id(), name, statement.labels), schema=schema))
    return "CREATE TYPE"


def add_label(statement: AddEnumLabel, draft: Draft) -> str:
    old, label = statement.type, statement.label
    if statement.if_not_exists and old.enum and label in old.enum.labels:
        draft.notice(f'enum label "{label}" already exists, skipping', SqlState.DUPLICATE_OBJECT)
    else:
        redefine_enum(draft, with_label(old, label, statement.before, statement.after))
    return "ALTER TYPE"


def redefine_enum(draft: Draft, type: SqlType) -> None:
    """A type carries its name and labels, so each definition that mentions it changes. No row does."""
    for entry in draft.original.entries.values():
        if uses(entry, type):
            draft.put(retyped(entry, type))
