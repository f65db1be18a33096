"""Statements that apply to any kind of object: DROP, RENAME, SET SCHEMA and COMMENT. And CREATE SCHEMA."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.catalog import SYSTEM_SCHEMAS, Member, Relation, RelationKind, SequenceGenerator
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import Comment, CreateSchema, Drop, Rename, SetSchema, Skip, Target
from ivm.sql.ddl.enums import find_enum
from ivm.sql.ddl.roles import role_name
from ivm.sql.ddl.routines import find_routine
from ivm.sql.names import find_member, find_schema, range_var_of
from ivm.sql.parsing.tree import Node, items, refuse_fields, strings
from ivm.sql.scope import Scope

_RELATIONS = (*RelationKind, "index", "sequence")
_MISSING = (
    SqlState.UNDEFINED_TABLE,
    SqlState.UNDEFINED_OBJECT,
    SqlState.UNDEFINED_FUNCTION,
    SqlState.INVALID_SCHEMA_NAME,
)
_PARTS = {"OBJECT_COLUMN": "column", "OBJECT_TABCONSTRAINT": "constraint"}


def object_kind(tag: str) -> str:
    words = tag.removeprefix("OBJECT_").replace("_", " ").lower()
    return "materialized view" if words == "matview" else words


def _one(kind: str) -> str:
    return f"an {kind}" if kind == "index" else f"a {kind}"


def kind_of(found: Member, name: str) -> str:
    if isinstance(found, Relation):
        return found.kind if found.name == name else "index"
    return "sequence"


def find_target(binder: Binder, range_var: Node, kind: str | None, *, dropping: bool = False) -> Target:
    """Something in the namespace of relations. With no `kind`, of any."""
    name = range_var["relname"]
    try:
        found = find_member(binder, range_var, positioned=False)
    except SqlError as error:
        if dropping and error.state is SqlState.UNDEFINED_TABLE:
            state = SqlState.UNDEFINED_OBJECT if kind == "index" else error.state
            raise SqlError(state, f'{kind} "{name}" does not exist') from None
        raise
    actual = kind_of(found, name)
    if kind is not None and kind != actual:
        hint = f"Use DROP {actual.upper()} to remove {_one(actual)}." if dropping else None
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{name}" is not {_one(kind)}', hint=hint)
    return Target(found.id, "index", name) if actual == "index" else Target(found.id)


def wrong_kind(message: str, found: Member, name: str) -> SqlError:
    kind = kind_of(found, name)
    detail = f"This operation is not supported for {'indexes' if kind == 'index' else f'{kind}s'}."
    return SqlError(SqlState.WRONG_OBJECT_TYPE, f'{message} relation "{name}"', detail=detail)


def skipped(tag: str, body: Node, range_var: Node | None, binder: Binder) -> Skip | None:
    """What ALTER ... IF EXISTS comes to if it does not."""
    if "missing_ok" not in body or range_var is None:
        return None
    if binder.namespace.relation(range_var.get("schemaname"), range_var["relname"]) is None:
        return Skip(tag, f'relation "{range_var["relname"]}" does not exist')
    return None


def _schema_entry(binder: Binder, name: str) -> Target:
    schema = find_schema(binder, name)
    if schema.id in SYSTEM_SCHEMAS or schema.temporary:
        message = f"cannot change schema {name} because it is required by the database system"
        raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message)
    return Target(schema.id)


def _object(kind: str, node: Node, binder: Binder, verb: str) -> Target:
    if kind in _RELATIONS:
        return find_target(binder, range_var_of(strings(items(node))), kind, dropping=verb == "DROP")
    if kind == "schema":
        return _schema_entry(binder, *strings([node]))
    if kind in ("function", "routine", "aggregate"):
        routine = find_routine(binder, node["ObjectWithArgs"])
        if kind == "aggregate" and not routine.is_aggregate:
            raise SqlError(SqlState.WRONG_OBJECT_TYPE, f"{routine.describe()} is not an aggregate")
        return Target(routine.id)
    if kind == "type":
        return Target(find_enum(binder, node.get("TypeName") or {"names": items(node)}, verb).oid)
    raise unsupported(f"{verb} {kind.upper()}")


def drop(body: Node, scope: Scope) -> Drop:
    kind, targets, missing = object_kind(body["removeType"]), [], []
    for each in body["objects"]:
        try:
            targets.append(_object(kind, each, scope.binder, "DROP"))
        except SqlError as error:
            if "missing_ok" not in body or error.state not in _MISSING:
                raise
            missing.append(error.message)
    return Drop(kind, tuple(targets), tuple(missing), body["behavior"] == "DROP_CASCADE")


def _altered(kind: str, body: Node, binder: Binder) -> Target:
    """As in PostgreSQL, ALTER TABLE does for any relation."""
    if "relation" in body:
        return find_target(binder, body["relation"], None if kind == "table" else kind)
    return _object(kind, body["object"], binder, "ALTER")


def _part(target: Target, part: str, name: str, binder: Binder) -> Target:
    entry = binder.catalog.entries[target.entry]
    if target.part is not None or isinstance(entry, SequenceGenerator):
        message = f'"{target.name or entry.name}" is not a table, view or materialized view'
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
    return Target(target.entry, part, name)


def rename(body: Node, scope: Scope) -> Rename | Skip:
    binder, part = scope.binder, _PARTS.get(body["renameType"])
    kind = object_kind(body["relationType"] if part == "column" else body["renameType"])
    kind = "table" if part == "constraint" else kind
    tag = f"ALTER {kind.upper()}"
    if kind not in (*_RELATIONS, "schema", "function", "routine", "aggregate", "type"):
        raise unsupported(tag)
    if skip := skipped(tag, body, body.get("relation"), binder):
        return skip
    if kind == "schema":
        return Rename(tag, _schema_entry(binder, body["subname"]), body["newname"])
    target = _altered("table" if kind == "index" else kind, body, binder)
    return Rename(tag, _part(target, part, body["subname"], binder) if part else target, body["newname"])


def set_schema(body: Node, scope: Scope) -> SetSchema | Skip:
    binder, kind = scope.binder, object_kind(body["objectType"])
    tag = f"ALTER {kind.upper()}"
    if skip := skipped(tag, body, body.get("relation"), binder):
        return skip
    target = _altered(kind, body, binder)
    if target.part is not None:
        hint = "Change the schema of the table instead."
        raise SqlError(
            SqlState.WRONG_OBJECT_TYPE, f'cannot change schema of index "{target.name}"', hint=hint
        )
    schema = find_schema(binder, body["newschema"])
    if schema.id in SYSTEM_SCHEMAS:
        raise unsupported(f'moving an object into schema "{schema.name}"')
    return SetSchema(tag, target.entry, schema.id)


def comment(body: Node, scope: Scope) -> Comment:
    binder, text = scope.binder, body.get("comment") or None
    if (part := _PARTS.get(body["objtype"])) is None:
        return Comment(_object(object_kind(body["objtype"]), body["object"], binder, "COMMENT ON"), text)
    names: Sequence[str] = strings(items(body["object"]))
    if len(names) < 2:
        raise SqlError(SqlState.SYNTAX_ERROR, "column name must be qualified")
    return Comment(_part(find_target(binder, range_var_of(names[:-1]), None), part, names[-1], binder), text)


def create_schema(body: Node, scope: Scope) -> CreateSchema:
    refuse_fields(body, {"schemaElts": "CREATE SCHEMA with statements in it"})
    owner = role_name(body["authrole"]) if "authrole" in body else None
    name = body.get("schemaname") or body["authrole"].get("rolename")
    return CreateSchema(name, owner, "if_not_exists" in body)
