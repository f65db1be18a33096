"""What is said about objects of any kind: what they depend on, and their comments."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ivm.catalog import (
    Catalog,
    ForeignKey,
    Index,
    Member,
    Relation,
    Routine,
    Schema,
    SequenceGenerator,
    UserType,
)
from ivm.system.objects import Derived, Objects
from ivm.system.relations import oid_of
from ivm.system.rows.classes import constrained
from ivm.system.rows.source import Row, rows_of

_TABLES = {
    Relation: "pg_class",
    SequenceGenerator: "pg_class",
    Routine: "pg_proc",
    UserType: "pg_type",
    Schema: "pg_namespace",
}


class Address(NamedTuple):
    table: str  # The system table that lists the object.
    oid: int
    column: int = 0


def _entries(catalog: Catalog, ids: Iterable[int]) -> Iterator[Address]:
    for entry in map(catalog.entries.get, ids):
        if entry is not None and type(entry) in _TABLES:
            yield Address(_TABLES[type(entry)], entry.id)


def _columns(table: int, positions: Iterable[int]) -> list[Address]:
    return [Address("pg_class", table, at + 1) for at in positions if at >= 0] or [Address("pg_class", table)]


def _links(objects: Objects) -> Iterator[tuple[Address, Iterable[Address], str]]:
    """An object, some that it depends on, and how: normally, automatically, or as an internal part."""
    catalog = objects.catalog
    for address in _entries(catalog, catalog.entries):
        if isinstance(member := catalog.entries[address.oid], Member):
            yield address, [Address("pg_namespace", member.schema)], "n"
    for id, relation in catalog.listed.items():
        whole, rule = Address("pg_class", id), Address("pg_rewrite", Derived.RULE + id)
        yield Address("pg_type", Derived.ROW_TYPE + id), [whole], "i"
        for number, attribute in enumerate(relation.attributes, 1):
            yield Address("pg_class", id, number), _entries(catalog, attribute.type_needs), "n"
        if relation.query is not None:
            yield rule, [whole], "i"
            yield rule, _entries(catalog, relation.depends_on), "n"
    for id, each in objects.classes.items():
        whole, member = Address("pg_class", id), each.member
        if each.part and each.part.constraint:
            yield whole, [Address("pg_constraint", Derived.KEY_CONSTRAINT + id)], "i"
        elif each.part:
            yield whole, _columns(member.id, constrained(each.part)), "a"
        elif isinstance(member, SequenceGenerator) and member.table is not None:
            yield whole, _columns(member.table, [member.column or 0]), "i" if member.identity else "a"
    for oid, (table, part) in objects.constraints.items():
        yield Address("pg_constraint", oid), _columns(table.id, constrained(part)), "a"
        if isinstance(part, ForeignKey):
            parents = [*_columns(part.parent, part.parent_columns), Address("pg_class", part.parent_index)]
            yield Address("pg_constraint", oid), parents, "n"
    for id, routine in objects.routines.items():
        yield Address("pg_proc", id), _entries(catalog, routine.depends_on), "n"


@rows_of("pg_depend")
def pg_depend(objects: Objects) -> Iterator[Row]:
    for (table, oid, column), needed, kind in _links(objects):
        for each in needed:
            yield {
                "classid": oid_of(table),
                "objid": oid,
                "objsubid": column,
                "refclassid": oid_of(each.table),
                "refobjid": each.oid,
                "refobjsubid": each.column,
                "deptype": kind,
            }


def comment_on(objects: Objects, address: Address) -> str | None:
    table, oid, column = address
    if table == "pg_class" and (found := objects.classes.get(oid)):
        if column:
            return found.attributes[column - 1].comment if 0 < column <= len(found.attributes) else None
        return (found.part or found.member).comment
    if table == "pg_constraint" and (constraint := objects.constraints.get(oid)):
        part = constraint.part
        return part.constraint_comment if isinstance(part, Index) else part.comment
    entry = objects.catalog.schemas.get(oid) or objects.catalog.entries.get(oid)
    return entry.comment if isinstance(entry, Member | Schema) and _TABLES.get(type(entry)) == table else None


@rows_of("pg_description")
def pg_description(objects: Objects) -> Iterator[Row]:
    catalog = objects.catalog
    addresses = [
        *(Address("pg_namespace", id) for id in catalog.schemas),
        *_entries(catalog, (*objects.routines, *catalog.of_type(UserType))),
        *(Address("pg_constraint", oid) for oid in objects.constraints),
    ]
    for id, each in objects.classes.items():
        addresses += (Address("pg_class", id, column) for column in range(len(each.attributes) + 1))
    for address in addresses:
        if (comment := comment_on(objects, address)) is not None:
            table, oid, column = address
            yield {"objoid": oid, "classoid": oid_of(table), "objsubid": column, "description": comment}
