"""CREATE TYPE ... AS ENUM, ALTER TYPE ... ADD VALUE and DROP TYPE."""

from __future__ import annotations

from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.names import find_type, new_object_name
from ivm.sql.scope import Scope
from ivm.sql.statements import AddEnumLabel, CreateEnum, DropObjects
from ivm.sql.tree import Node, bodies, strings
from ivm.types import SqlType, describe


def create_enum(body: Node, scope: Scope) -> CreateEnum:
    return CreateEnum(new_object_name(strings(body["typeName"])), tuple(strings(body.get("vals"))))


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


def drop_types(body: Node, scope: Scope) -> DropObjects:
    ids, missing = [], []
    for each in bodies(body["objects"]):
        try:
            type = find_type(scope.binder, {**each, "location": None})
        except SqlError as error:
            if "missing_ok" not in body:
                raise
            missing.append(error.message)
            continue
        if not _is_enum(type):
            message = f"cannot drop type {describe(type)} because it is required by the database system"
            raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message)
        ids.append(type.oid)
    return DropObjects("type", tuple(ids), tuple(missing), body["behavior"] == "DROP_CASCADE")
