"""Qualified names of relations, types, functions and collations, and the names that result columns get."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ivm.catalog import SYSTEM_SCHEMAS, Member, Model, Relation, Routine, Schema, UserType
from ivm.catalog.namespace import TEMPORARY_ALIAS
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.overloads import plain
from ivm.sql.binder import Binder
from ivm.sql.bound.tables import Place
from ivm.sql.flink.types import ALIASES, constructed
from ivm.sql.parsing.tree import Node, error_at, strings, unwrap
from ivm.sql.parsing.type_names import type_modifier
from ivm.system import objects, relations
from ivm.types import UNKNOWN, SqlType, array_of, definition, describe, record_of, type_named
from ivm.types import find_type as find_builtin_type

SYSTEM_SCHEMA = "pg_catalog"
DATABASES = ("tidewell", "postgres")
_CODE_POINT_COLLATIONS = ("C", "POSIX", "default", "ucs_basic")


def split_name(parts: Sequence[str], location: int | None = None) -> tuple[str | None, str]:
    """The schema, if one is given, and the name."""
    if len(parts) > 3:
        message = f"improper qualified name (too many dotted names): {'.'.join(parts)}"
        raise error_at(location, SqlState.SYNTAX_ERROR, message)
    if len(parts) == 3 and parts[0] not in DATABASES:
        message = f"cross-database references are not implemented: {'.'.join(parts)}"
        raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, message)
    return parts[-2] if len(parts) > 1 else None, parts[-1]


def undefined_schema(schema: str, location: int | None = None) -> SqlError:
    return error_at(location, SqlState.INVALID_SCHEMA_NAME, f'schema "{schema}" does not exist')


def find_schema(binder: Binder, name: str, location: int | None = None) -> Schema:
    if (schema := binder.namespace.schema(name)) is None:
        raise undefined_schema(name, location)
    if schema.temporary and schema.id != binder.path.temporary:
        message = "cannot access temporary tables of other sessions"
        raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, message)
    return schema


def builtin_name(parts: Sequence[str], location: int | None = None) -> str:
    """The name of a function, operator or type. One outside pg_catalog keeps its schema, and is not found."""
    schema, name = split_name(parts, location)
    return name if schema is None or schema == SYSTEM_SCHEMA else f"{schema}.{name}"


def range_var_of(parts: Sequence[str]) -> Node:
    split_name(parts)
    return dict(zip(("relname", "schemaname", "catalogname"), reversed(parts), strict=False))


def _relation_name(range_var: Node) -> tuple[str | None, str]:
    parts = [range_var[part] for part in ("catalogname", "schemaname", "relname") if part in range_var]
    return split_name(parts, range_var.get("location"))


def find_member(binder: Binder, range_var: Node, *, positioned: bool = True, to_read: bool = False) -> Member:
    """PostgreSQL points at a missing relation in queries, but not in utility statements."""
    schema, name = _relation_name(range_var)
    location = range_var.get("location") if positioned else None
    found = objects.find_member(binder.namespace, "relation", schema, name)
    if schema is not None and (found or not positioned):
        find_schema(binder, schema, location)
    if found is not None:
        if found.schema in SYSTEM_SCHEMAS and not to_read:
            raise SqlError(
                SqlState.INSUFFICIENT_PRIVILEGE, f'permission denied: "{name}" is a system catalog'
            )
        return found
    spelled = f"{schema}.{name}" if schema else name
    if any(relations.is_missing(id, name) for id in objects.searched(binder.namespace, schema)):
        raise unsupported(f'the system relation "{spelled}"', position=location)
    raise error_at(location, SqlState.UNDEFINED_TABLE, f'relation "{spelled}" does not exist')


def find_relation(
    binder: Binder, range_var: Node, *, positioned: bool = True, to_read: bool = False
) -> Relation:
    found, name = find_member(binder, range_var, positioned=positioned, to_read=to_read), range_var["relname"]
    if isinstance(found, Relation) and found.name == name:
        return found
    kind = "an index" if isinstance(found, Relation) else "a sequence"
    raise error_at(
        range_var.get("location") if positioned else None, SqlState.WRONG_OBJECT_TYPE, f'"{name}" is {kind}'
    )


def is_temporary(binder: Binder, schema: int) -> bool:
    return schema == binder.path.temporary


def new_place(binder: Binder, range_var: Node) -> Place:
    (named, name), path = _relation_name(range_var), binder.path
    location, persistence = range_var.get("location"), range_var.get("relpersistence", "p")
    if persistence == "u":
        raise unsupported("UNLOGGED", position=location)
    if named == TEMPORARY_ALIAS or (named is None and persistence == "t"):
        return Place(path.temporary, name)
    if named is None and not path.listed:
        raise error_at(location, SqlState.INVALID_SCHEMA_NAME, "no schema has been selected to create in")
    schema = path.listed[0] if named is None else find_schema(binder, named, location).id
    if schema in SYSTEM_SCHEMAS:
        raise unsupported(f'creating an object in schema "{SYSTEM_SCHEMAS[schema].name}"', position=location)
    if persistence == "t" and not is_temporary(binder, schema):
        message = "cannot create temporary relation in non-temporary schema"
        raise error_at(location, SqlState.INVALID_TABLE_DEFINITION, message)
    return Place(schema, name)


def find_type(binder: Binder, type_name: Node) -> SqlType:
    location = type_name.get("location")
    if "setof" in type_name or "pct_type" in type_name:
        raise unsupported("SETOF" if "setof" in type_name else "%TYPE", position=location)
    name = builtin_name(strings(type_name["names"]), location)
    name = relations.DOMAINS.get(name, name)
    try:
        own = None if find_builtin_type(name) else _user_type(binder, strings(type_name["names"]))
        if own is not None:
            if "typmods" in type_name:
                raise SqlError(SqlState.SYNTAX_ERROR, f'type modifier is not allowed for type "{name}"')
            return array_of(own) if "arrayBounds" in type_name else own
        if own := constructed(name, type_name.get("typmods", ()), partial(find_type, binder)):
            return array_of(own) if "arrayBounds" in type_name else own
        name = ALIASES.get(name, name)
        modifiers = [type_modifier(node) for node in type_name.get("typmods", ())]
        return type_named(name, modifiers, "arrayBounds" in type_name)
    except SqlError as error:
        if error.position is None:
            error.position = location
        raise


def _user_type(binder: Binder, parts: Sequence[str]) -> SqlType | None:
    """An enum, or the record of a relation's columns."""
    schema, name = split_name(parts)
    if schema is not None:
        find_schema(binder, schema)
    if (found := binder.namespace.type(schema, name)) is not None:
        binder.dependencies[found.id] = None
    if isinstance(found, Relation):
        return record_of([(each.name, each.type) for each in found.attributes])
    return found.type if isinstance(found, UserType) else None


def find_model(binder: Binder, parts: Sequence[str], location: int | None = None) -> Model:
    schema, name = split_name(parts, location)
    if schema is not None:
        find_schema(binder, schema, location)
    if (model := binder.namespace.model(schema, name)) is None:
        raise error_at(location, SqlState.UNDEFINED_OBJECT, f'model "{".".join(parts)}" does not exist')
    return model


def find_routines(binder: Binder, parts: Sequence[str]) -> Sequence[Routine]:
    schema, name = split_name(parts)
    if schema is not None:
        find_schema(binder, schema)
    return binder.namespace.routines(schema, name)


def check_collation(names: Sequence[Node], type: SqlType, location: int | None) -> None:
    if type != UNKNOWN and definition(type).category not in ("S", "A"):
        message = f"collations are not supported by type {describe(plain(type))}"
        raise error_at(location, SqlState.DATATYPE_MISMATCH, message)
    name = builtin_name(strings(names), location)
    if name not in _CODE_POINT_COLLATIONS:
        raise unsupported(f'collation "{name}"', hint='Text sorts as under COLLATE "C".', position=location)


def value_function_name(body: Node) -> str:
    """ "current_timestamp" for CURRENT_TIMESTAMP(2)."""
    return str(body["op"]).removeprefix("SVFOP_").removesuffix("_N").lower()


_KEYWORD_NAMES = {
    "CoalesceExpr": "coalesce",
    "A_ArrayExpr": "array",
    "RowExpr": "row",
    "JsonParseExpr": "json",
    "JsonFuncExpr": "json_value",
    "GroupingFunc": "grouping",
}


def column_name(node: Node) -> str:
    """What PostgreSQL calls a result column that has no alias."""
    return _proper_name(node) or _fallback_name(node)


def _proper_name(node: Node) -> str | None:
    """A name that shows through casts and CASE."""
    kind, body = unwrap(node)
    match kind:
        case "ColumnRef" | "A_Indirection":
            fields = strings(part for part in body.get("fields") or body["indirection"] if "String" in part)
            if fields:
                return fields[-1]
            return _proper_name(body["arg"]) if "arg" in body else None
        case "FuncCall":
            return strings(body["funcname"])[-1]
        case "TypeCast" | "CollateClause":
            return _proper_name(body["arg"])
        case "CaseExpr":
            return _proper_name(body["defresult"]) if "defresult" in body else None
        case "A_Expr":
            return "nullif" if body["kind"] == "AEXPR_NULLIF" else None
        case "MinMaxExpr":
            return str(body["op"]).removeprefix("IS_").lower()
        case "SQLValueFunction":
            return value_function_name(body)
        case "SubLink":
            if body["subLinkType"] == "EXPR_SUBLINK":
                # Binding the subquery leaves its column's name here.
                return str(body.get("column_name", "?column?"))
            return {"EXISTS_SUBLINK": "exists", "ARRAY_SUBLINK": "array"}.get(body["subLinkType"])
    return _KEYWORD_NAMES.get(kind)


def _fallback_name(node: Node) -> str:
    kind, body = unwrap(node)
    if kind == "TypeCast":
        return strings(body["typeName"]["names"])[-1]
    if kind in ("CollateClause", "A_Indirection"):
        return _fallback_name(body["arg"])
    return "case" if kind == "CaseExpr" else "?column?"
