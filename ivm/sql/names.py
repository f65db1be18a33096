"""Qualified names of relations, types, functions and collations, and the names that result columns get."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.catalog import Catalog, Relation, Routine
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.overloads import plain
from ivm.sql.binder import Binder
from ivm.sql.tree import Node, bare_name, error_at, integer_of, literal_text, strings, unwrap
from ivm.types import UNKNOWN, SqlType, array_of, definition, describe, record_of, type_named
from ivm.types import find_type as find_builtin_type

USER_SCHEMA = "public"
SYSTEM_SCHEMA = "pg_catalog"
DATABASES = ("tidewell", "postgres")
_SYSTEM_SCHEMAS = (SYSTEM_SCHEMA, "information_schema", "tidewell")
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


def builtin_name(parts: Sequence[str], location: int | None = None) -> str:
    """The name of a function, operator or type. One outside pg_catalog keeps its schema, and is not found."""
    schema, name = split_name(parts, location)
    if schema is None or schema == SYSTEM_SCHEMA:
        return name
    if schema != USER_SCHEMA and schema not in _SYSTEM_SCHEMAS:
        raise undefined_schema(schema, location)
    return f"{schema}.{name}"


def _relation_name(range_var: Node) -> tuple[str | None, str]:
    parts = [range_var[part] for part in ("catalogname", "schemaname", "relname") if part in range_var]
    return split_name(parts, range_var.get("location"))


def find_relation(catalog: Catalog, range_var: Node, *, positioned: bool = True) -> Relation:
    """PostgreSQL points at a missing relation in queries, but not in utility statements."""
    schema, name = _relation_name(range_var)
    location = range_var.get("location") if positioned else None
    if schema is None or schema == USER_SCHEMA:
        relation = catalog.by_name.get(name)
        if relation is not None:
            return relation
        if name in catalog.indexes_by_name:
            raise error_at(location, SqlState.WRONG_OBJECT_TYPE, f'"{name}" is an index')
    spelled = f"{schema}.{name}" if schema else name
    if schema in _SYSTEM_SCHEMAS:
        raise unsupported(f'the system relation "{spelled}"', position=location)
    if schema not in (None, USER_SCHEMA) and not positioned:
        raise undefined_schema(str(schema))
    raise error_at(location, SqlState.UNDEFINED_TABLE, f'relation "{spelled}" does not exist')


def new_relation_name(range_var: Node) -> str:
    schema, name = _relation_name(range_var)
    persistence = range_var.get("relpersistence", "p")
    if persistence != "p":
        raise unsupported(
            "UNLOGGED" if persistence == "u" else "TEMPORARY", position=range_var.get("location")
        )
    if schema in _SYSTEM_SCHEMAS:
        raise unsupported(f'creating a relation in schema "{schema}"', position=range_var.get("location"))
    if schema is not None and schema != USER_SCHEMA:
        raise undefined_schema(schema, range_var.get("location"))
    return name


def find_type(binder: Binder, type_name: Node) -> SqlType:
    location = type_name.get("location")
    if "setof" in type_name or "pct_type" in type_name:
        raise unsupported("SETOF" if "setof" in type_name else "%TYPE", position=location)
    name = builtin_name(strings(type_name["names"]), location)
    try:
        own = None if find_builtin_type(name) else _user_type(binder, name.removeprefix(f"{USER_SCHEMA}."))
        if own is not None:
            if "typmods" in type_name:
                raise SqlError(SqlState.SYNTAX_ERROR, f'type modifier is not allowed for type "{name}"')
            return array_of(own) if "arrayBounds" in type_name else own
        modifiers = [_type_modifier(node) for node in type_name.get("typmods", ())]
        return type_named(name, modifiers, "arrayBounds" in type_name)
    except SqlError as error:
        error.position = location
        raise


def _user_type(binder: Binder, name: str) -> SqlType | None:
    """An enum, or the record of a relation's columns."""
    if enum := binder.catalog.types.get(name):
        binder.dependencies[enum.oid] = None
        return enum
    if relation := binder.catalog.by_name.get(name):
        binder.dependencies[relation.id] = None
        return record_of([(each.name, each.type) for each in relation.attributes])
    return None


def find_routines(catalog: Catalog, parts: Sequence[str]) -> Sequence[Routine]:
    schema, name = split_name(parts)
    return catalog.routines_by_name.get(name, ()) if schema in (None, USER_SCHEMA) else ()


def new_object_name(parts: Sequence[str]) -> str:
    """Of a function or type."""
    return new_relation_name(
        dict(zip(("relname", "schemaname", "catalogname"), reversed(parts), strict=False))
    )


def _type_modifier(node: Node) -> int:
    value = integer_of(node)
    if value is not None:
        return value
    text = literal_text(node["A_Const"]) if "A_Const" in node else bare_name(node)
    if text is None:
        raise SqlError(SqlState.SYNTAX_ERROR, "type modifiers must be simple constants or identifiers")
    if not text.isdecimal() or len(text) > 9:
        raise SqlError(
            SqlState.INVALID_TEXT_REPRESENTATION, f'invalid input syntax for type integer: "{text}"'
        )
    return int(text)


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
