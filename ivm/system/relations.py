"""The relations of the system schemas. They are read from their declarations when first needed.

Each schema's TOML file declares its `tables` and `views`. A column is `name type`, or `name type=text` to
give the value that it has where a row does not say. Otherwise that is null, or zero for a table's columns of
fixed size.

    query    the SQL of a view, whose outputs are matched to its columns by name
    live     the rows come from the session, and not from `ivm.system.rows`
    secret   only superusers may read it
    missing  patterns for PostgreSQL's other relations in that schema
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from ivm.catalog import CATALOG_SCHEMA, SYSTEM_SCHEMAS, Attribute, Relation, RelationKind
from ivm.environment import Locale
from ivm.errors import SqlError, unsupported
from ivm.expr.nodes import Const
from ivm.types import definition, type_named

READ = "system_relation(text)"  # The key of the function that gives one's rows.
READ_SEQUENCE = "sequence_state(oid)"
# The types that information_schema's own stand for.
DOMAINS = {
    "information_schema.sql_identifier": "name",
    "information_schema.character_data": "varchar",
    "information_schema.yes_or_no": "varchar",
    "information_schema.cardinal_number": "int4",
    "information_schema.time_stamp": "timestamptz",
}
_COLUMN = re.compile(r"(\w+) (\w+)(?:=([^\s,]+))?")


class Declaration(NamedTuple):
    relation: Relation
    live: bool
    secret: bool


@cache
def _file(schema: int) -> dict[str, Any]:
    if schema not in SYSTEM_SCHEMAS:
        return {}
    return tomllib.loads(files(__package__).joinpath(f"{SYSTEM_SCHEMAS[schema].name}.toml").read_text())


def _attributes(columns: str, kind: RelationKind) -> Iterator[Attribute]:
    for name, type_name, text in _COLUMN.findall(columns):
        type = type_named(type_name)
        form = definition(type)
        required = kind is RelationKind.TABLE and form.size > 0 and form.category != "D"
        zero = "" if form.category in "SZ" else "0"
        value = form.parse(text or zero, Locale()) if text or required else None
        yield Attribute(name, type, required, Const.of(value, type))


@cache
def declarations(schema: int) -> dict[str, Declaration]:
    found = {}
    for kind in (RelationKind.TABLE, RelationKind.VIEW):
        for name, entry in _file(schema).get(f"{kind}s", {}).items():
            attributes, sql = tuple(_attributes(entry["columns"], kind)), entry.get("query")
            relation = Relation(entry["oid"], name, kind, attributes, sql=sql and sql.strip(), schema=schema)
            found[name] = Declaration(relation, entry.get("live", False), entry.get("secret", False))
    return found


def all_declarations() -> Iterator[Declaration]:
    for schema in SYSTEM_SCHEMAS:
        yield from declarations(schema).values()


def declared(schema: int, name: str) -> Relation | None:
    if schema not in SYSTEM_SCHEMAS or (schema == CATALOG_SCHEMA and not name.startswith("pg_")):
        return None
    found = declarations(schema).get(name)
    return found.relation if found else None


def is_missing(schema: int, name: str) -> bool:
    """Whether PostgreSQL has a relation of that name."""
    return schema in SYSTEM_SCHEMAS and any(
        re.fullmatch(pattern, name) for pattern in _file(schema).get("missing", "").split()
    )


def oid_of(table: str) -> int:
    return declarations(CATALOG_SCHEMA)[table].relation.id


def full_name(relation: Relation) -> str:
    return f"{SYSTEM_SCHEMAS[relation.schema].name}.{relation.name}"


def by_full_name(name: str) -> Declaration:
    schema, _, relation = name.partition(".")
    return next(declarations(id)[relation] for id, each in SYSTEM_SCHEMAS.items() if each.name == schema)


def unfollowable(name: str) -> SqlError:
    return unsupported(
        f"reading the system relation {name} in a materialized view or subscription",
        hint="Its rows are computed when they are read, and have no changes to follow. Use a plain view.",
    )
