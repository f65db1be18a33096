"""The objects of a catalog that have an owner and privileges, all in one shape."""

from typing import NamedTuple

from ivm.catalog import Catalog, Job, Relation, Routine, Schema, SequenceGenerator, Subscription, UserType
from ivm.catalog.access import DATABASE, Acl, ObjectKind


class Securable(NamedTuple):
    id: int
    kind: ObjectKind
    noun: str  # In messages: "materialized view".
    name: str
    schema: int | None = None

    def __str__(self) -> str:
        return f"{self.noun} {self.name}"

    def acl(self, catalog: Catalog) -> Acl:
        return catalog.access.acl(self.kind, self.id)


def securable(catalog: Catalog, id: int) -> Securable | None:
    """None for a system object."""
    match catalog.entries.get(id):
        case Job() | Relation(owner=int()):
            return None
        case Relation(kind=kind, name=name, schema=schema):
            return Securable(id, ObjectKind.TABLE, kind, name, schema)
        case SequenceGenerator(name=name, schema=schema):
            return Securable(id, ObjectKind.SEQUENCE, "sequence", name, schema)
        case Routine(name=name, schema=schema):
            return Securable(id, ObjectKind.FUNCTION, "function", name, schema)
        case Subscription(name=name):
            return Securable(id, ObjectKind.SUBSCRIPTION, "subscription", name)
        case UserType(name=name, schema=schema):
            return Securable(id, ObjectKind.TYPE, "type", name, schema)
        case Schema(name=name, temporary=False):
            return Securable(id, ObjectKind.SCHEMA, "schema", name)
    return Securable(id, ObjectKind.DATABASE, "database", "tidewell") if id == DATABASE else None


def securables(catalog: Catalog) -> dict[int, Securable]:
    found = (securable(catalog, id) for id in (DATABASE, *catalog.entries))
    return {each.id: each for each in found if each is not None}
