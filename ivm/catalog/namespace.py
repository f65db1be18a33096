"""What names mean to one session: a catalog, seen along its search path."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ivm.catalog import (
    CATALOG_SCHEMA,
    SYSTEM_SCHEMAS,
    Catalog,
    Entry,
    ForeignKey,
    Member,
    Model,
    Relation,
    Routine,
    Schema,
    UserType,
)
from ivm.catalog.access import PUBLIC_SCHEMA, ObjectKind, Privilege
from ivm.identifiers import quoted

UNMADE_SCHEMA = 0  # Stands for a session's temporary schema until it first needs one.
TEMPORARY_ALIAS = "pg_temp"


def temporary_schema_name(backend_pid: int) -> str:
    return f"{TEMPORARY_ALIAS}_{backend_pid}"


class SearchPath(Struct, frozen=True):
    """By id, so that sessions whose settings come to the same share their plans."""

    listed: tuple[int, ...] = (PUBLIC_SCHEMA,)  # Those of the setting that exist and may be used.
    temporary: int = UNMADE_SCHEMA

    @staticmethod
    def resolve(catalog: Catalog, names: Iterable[str], role: int, user: str, backend_pid: int) -> SearchPath:
        own = catalog.schemas_by_name.get(temporary_schema_name(backend_pid))
        temporary, access, listed = own.id if own else UNMADE_SCHEMA, catalog.access, []
        for name in names:
            schema = catalog.schemas_by_name.get(user if name == "$user" else name)
            if name == TEMPORARY_ALIAS or (own and schema is own):
                listed.append(temporary)
            elif schema is None or schema.temporary:
                continue
            elif schema.id in SYSTEM_SCHEMAS:
                if name != "$user":  # The superuser has the name of a system schema.
                    listed.append(schema.id)
            elif access.allows(role, Privilege.USAGE, access.acl(ObjectKind.SCHEMA, schema.id)):
                listed.append(schema.id)
        return SearchPath(tuple(dict.fromkeys(listed)), temporary)

    @property
    def searched(self) -> tuple[int, ...]:
        implicit = (id for id in (self.temporary, CATALOG_SCHEMA) if id not in self.listed)
        return tuple(id for id in (*implicit, *self.listed) if id != UNMADE_SCHEMA)


DEFAULT_PATH = SearchPath()
NO_PATH = SearchPath(())


class Namespace:
    """Where a method takes a schema, None stands for the path."""

    __slots__ = ("catalog", "path")

    def __init__(self, catalog: Catalog, path: SearchPath = DEFAULT_PATH) -> None:
        self.catalog = catalog
        self.path = path

    def schema(self, name: str) -> Schema | None:
        if name == TEMPORARY_ALIAS:
            return self.catalog.schemas.get(self.path.temporary)
        return self.catalog.schemas_by_name.get(name)

    def relation(self, schema: str | None, name: str) -> Member | None:
        """A relation, sequence or subscription. The name of an index gives the relation that has it."""
        return self._find("relation", schema, name)

    def type(self, schema: str | None, name: str) -> Member | None:
        """An enum, or a relation for its rows."""
        return self._find("type", schema, name)

    def model(self, schema: str | None, name: str) -> Model | None:
        found = self._find("model", schema, name)
        return found if isinstance(found, Model) else None

    def routines(self, schema: str | None, name: str) -> Sequence[Routine]:
        """One hides those of its signature further along the path. A temporary one has to be qualified."""
        named, found = self.catalog.routines_by_name.get(name, ()), dict[object, Routine]()
        for id in self._schemas(schema) if named else ():
            for each in named:
                if each.schema == id and (schema or id != self.path.temporary):
                    found.setdefault(tuple(parameter.type.oid for parameter in each.parameters), each)
        return list(found.values())

    def is_visible(self, member: Member, name: str | None = None) -> bool:
        """Whether its name, or that of one of its indexes, finds it without a schema."""
        if isinstance(member, Routine):
            return any(each.id == member.id for each in self.routines(None, member.name))
        if isinstance(member, Model):
            return self.model(None, member.name) == member
        found = (self.type if isinstance(member, UserType) else self.relation)(None, name or member.name)
        return found is not None and found.id == member.id

    def qualified(self, member: Member, name: str | None = None) -> str:
        """As SQL would have to spell it."""
        spelled = quoted(name or member.name)
        if self.is_visible(member, name):
            return spelled
        return f"{quoted(self.catalog.schemas[member.schema].name)}.{spelled}"

    def describe(self, entry: Entry) -> str:
        if isinstance(entry, Relation) and entry.owner:
            return entry.describe()
        if isinstance(entry, ForeignKey):
            return f"{entry.describe()} on {self.describe(self.catalog.relations[entry.table])}"
        return (replace(entry, name=self.qualified(entry)) if isinstance(entry, Member) else entry).describe()

    def _schemas(self, name: str | None) -> Sequence[int]:
        if name is None:
            return self.path.searched
        return (schema.id,) if (schema := self.schema(name)) else ()

    def _find(self, space: str, schema: str | None, name: str) -> Member | None:
        for id in self._schemas(schema):
            if isinstance(found := self.catalog.named.get((space, id, name)), Member):
                return found
        return None
