"""Everything that has an OID, found by it. The system's own objects are entries of a catalog too."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from ivm.batches.zset import ZSet
from ivm.catalog import (
    CATALOG_SCHEMA,
    FIRST_ID,
    Attribute,
    Catalog,
    Check,
    ForeignKey,
    Index,
    Member,
    Relation,
    RelationKind,
    Routine,
    SequenceGenerator,
    UserType,
)
from ivm.catalog.namespace import Namespace
from ivm.expr.nodes import Call, Expr
from ivm.expr.registry import display_name
from ivm.system import relations
from ivm.system.built_in import built_in_routines
from ivm.types import BOOL, INT8, SqlType, array_of, definitions, record_of

_KINDS = {RelationKind.TABLE: "r", RelationKind.VIEW: "v", RelationKind.MATERIALIZED_VIEW: "m"}
SEQUENCE_ATTRIBUTES = (
    Attribute("last_value", INT8, not_null=True),
    Attribute("log_cnt", INT8, not_null=True),
    Attribute("is_called", BOOL, not_null=True),
)


class Derived(IntEnum):
    """For objects with no id of their own: the OID is this plus their entry's id, or plus a count."""

    ROW_TYPE = 1 << 28
    RULE = 2 << 28
    KEY_CONSTRAINT = 3 << 28
    COUNTED = 4 << 28


def _computed(expr: Expr) -> Attribute:
    name = display_name(expr.function) if isinstance(expr, Call) else ""
    return Attribute(name if name.isidentifier() else "expr", expr.type)


class Class(NamedTuple):
    """What a row of pg_class stands for: a relation, a sequence, or the index of a relation."""

    member: Relation | SequenceGenerator
    part: Index | None = None

    @property
    def id(self) -> int:
        return (self.part or self.member).id

    @property
    def name(self) -> str:
        return (self.part and self.part.name) or self.member.name

    @property
    def kind(self) -> str:
        if isinstance(self.member, SequenceGenerator):
            return "S"
        return "i" if self.part else _KINDS[self.member.kind]

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        if isinstance(self.member, SequenceGenerator):
            return SEQUENCE_ATTRIBUTES
        if self.part is None:
            return self.member.attributes
        own, index = self.member.attributes, self.part
        return tuple(
            Attribute(own[at].name, own[at].type) if at >= 0 else _computed(index.exprs[~at])
            for at in (*(key.position for key in index.keys), *index.included)
        )


class Constraint(NamedTuple):
    table: Relation
    part: Index | Check | ForeignKey


class NamedType(NamedTuple):
    type: SqlType
    member: Relation | UserType | None = None  # None if it is built in.


class Objects:
    """Those of one catalog, by OID."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.batches: dict[int, ZSet] = {}  # The rows that they give each system relation.

    @cached_property
    def classes(self) -> dict[int, Class]:
        found = list(map(Class, self.catalog.sequences.values()))
        for relation in self.catalog.listed.values():
            found += [Class(relation), *(Class(relation, each) for each in relation.all_indexes if each.name)]
        return dict(sorted((each.id, each) for each in found))

    @cached_property
    def constraints(self) -> dict[int, Constraint]:
        tables = self.catalog.relations
        found = {id: Constraint(tables[key.table], key) for id, key in self.catalog.foreign_keys.items()}
        for table in tables.values():
            found |= {check.id: Constraint(table, check) for check in table.checks}
            for index in table.indexes:
                if index.constraint:
                    found[Derived.KEY_CONSTRAINT + index.id] = Constraint(table, index)
        return found

    @cached_property
    def types(self) -> dict[int, NamedType]:
        built_in = definitions() if self.catalog is system_catalog() else ()
        found = {form.oid: NamedType(SqlType(form.oid)) for form in built_in}
        for enum in self.catalog.of_type(UserType).values():
            found |= {type.oid: NamedType(type, enum) for type in (enum.type, array_of(enum.type))}
        for id, relation in self.catalog.listed.items():
            row = record_of((each.name, each.type) for each in relation.attributes)
            found[Derived.ROW_TYPE + id] = NamedType(row, relation)
        return found

    @cached_property
    def routines(self) -> dict[int, Routine]:
        return self.catalog.of_type(Routine)


@cache
def system_catalog() -> Catalog:
    return Catalog([*(each.relation for each in relations.all_declarations()), *built_in_routines()])


@cache
def system_objects() -> Objects:
    return Objects(system_catalog())


@lru_cache(maxsize=8)
def objects_of(catalog: Catalog) -> Objects:
    return Objects(catalog)


def holder(catalog: Catalog, oid: int) -> Objects:
    """Where to look for an OID."""
    return system_objects() if oid % Derived.ROW_TYPE < FIRST_ID else objects_of(catalog)


def searched(namespace: Namespace, schema: str | None) -> Iterator[int]:
    if schema is None:
        yield from namespace.path.searched
    elif found := namespace.schema(schema):
        yield found.id


def find_member(namespace: Namespace, space: str, schema: str | None, name: str) -> Member | None:
    """As the namespace would, but among the system's relations too. `space` is "relation" or "type"."""
    for id in searched(namespace, schema):
        found = namespace.catalog.named.get((space, id, name)) or relations.declared(id, name)
        if isinstance(found, Member):
            return found
    return None


def find_routines(namespace: Namespace, schema: str | None, name: str) -> list[Routine]:
    schemas = set(searched(namespace, schema))
    built_in = [each for each in system_catalog().routines_by_name.get(name, ()) if each.schema in schemas]
    return [*built_in, *namespace.routines(schema, name)]


def schema_of(named: NamedType) -> int:
    return named.member.schema if named.member else CATALOG_SCHEMA
