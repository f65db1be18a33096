"""CREATE TYPE ... AS ENUM and ALTER TYPE ... ADD VALUE."""

from __future__ import annotations

from ivm.catalog import Relation
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import AddEnumLabel, CreateEnum
from ivm.sql.names import find_type, new_place, range_var_of, split_name
from ivm.sql.parsing.tree import Node, strings
from ivm.sql.scope import Scope
from ivm.types import SqlType, describe


def create_enum(body: Node, scope: Scope) -> CreateEnum:
    return CreateEnum(
        new_place(scope.binder, range_var_of(strings(body["typeName"]))), tuple(strings(body.get("vals")))
    )


def _is_enum(type: SqlType) -> bool:
    return type.enum is not None and type.enum.oid == type.oid


def alter_enum(body: Node, scope: Scope) -> AddEnumLabel:
    if "oldVal" in body:
        raise unsupported("ALTER TYPE ... RENAME VALUE")
    type = find_type(scope.binder, {"names": body["typeName"]})
    if not _is_enum(type):
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f"{describe(type)} is not an enum")
    neighbour = body.get("newValNeighbor")
    before, after = (None, neighbour) if "newValIsAfter" in body else (neighbour, None)
    return AddEnumLabel(type, body.get("newVal", ""), before, after, "skipIfNewValExists" in body)


def find_enum(binder: Binder, type_name: Node, verb: str) -> SqlType:
    type = find_type(binder, {**type_name, "location": None})
    if _is_enum(type):
        return type
    owner = binder.namespace.type(*split_name(strings(type_name["names"])))
    if verb == "DROP" and isinstance(owner, Relation):
        message, hint = f"cannot drop type {owner.name} because", f"You can drop {owner.describe()} instead."
        raise SqlError(
            SqlState.DEPENDENT_OBJECTS_STILL_EXIST, f"{message} {owner.describe()} requires it", hint=hint
        )
    if verb == "DROP":
        message = f"cannot drop type {describe(type)} because it is required by the database system"
        raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message)
    raise unsupported(f"{verb} TYPE of {describe(type)}, which is not an enum,")
