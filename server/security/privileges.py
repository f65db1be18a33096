"""The one check that every statement passes before it starts. What is not listed here is for superusers."""

from __future__ import annotations

from collections.abc import Iterable

from ivm.catalog import Attribute, Catalog, UserType
from ivm.catalog.access import DATABASE, ObjectKind, Privilege
from ivm.catalog.namespace import UNMADE_SCHEMA
from ivm.catalog.securables import Securable, securable
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import columns_in
from ivm.sql.bound import control, statements, tables
from ivm.sql.bound import definitions as ddl
from ivm.sql.bound import rows as dml
from ivm.writes.integrity import tables_involved

_TO_DRAW_ON = {ObjectKind.TABLE: Privilege.SELECT, ObjectKind.FUNCTION: Privilege.EXECUTE}


def authorize(
    catalog: Catalog,
    role: int,
    statement: statements.Statement,
    reads: Iterable[int],
    locks: Iterable[int] = (),
) -> None:
    """`reads` are the relations whose rows the statement looks at, and the functions that it calls."""
    if catalog.access.roles:
        guard = Guard(catalog, role)
        guard.statement(statement)
        for table in locks:
            guard.require(table, Privilege.UPDATE)
        plain_view = isinstance(statement, ddl.CreateView) and not statement.materialized
        if not plain_view and not isinstance(statement, ddl.CreateFunction):  # Those are checked when used.
            guard.read(reads)


def conceal(error: SqlError, catalog: Catalog, role: int, statement: statements.Statement) -> None:
    """A broken constraint's detail quotes a row, which a role may be allowed to write and not to read."""
    match statement:
        case statements.Explain(subject=subject) if not isinstance(subject, int):
            conceal(error, catalog, role, subject)
        case dml.WritingWith(writes=writes, main=main):
            for each in (*(write.statement for write in writes), main):
                conceal(error, catalog, role, each)
        case dml.Insert() | dml.Update() | dml.Delete() | dml.CopyFrom() if error.state.startswith("23"):
            # A foreign key's action may have carried the write to the table that refused it.
            involved = tables_involved(catalog, statement.table, removes=True)
            named = (id for id in involved if catalog.relations[id].name == error.table)
            tables = (
                {statement.table}
                if error.state is SqlState.FOREIGN_KEY_VIOLATION
                else {statement.table, *named}
            )
            if not all(Guard(catalog, role).has(id, Privilege.SELECT) for id in tables):
                error.detail = None


def denied(message: str, detail: str | None = None) -> SqlError:
    return SqlError(SqlState.INSUFFICIENT_PRIVILEGE, message, detail=detail)


class Guard:
    """Each method raises unless the role may do that."""

    def __init__(self, catalog: Catalog, role: int) -> None:
        self._catalog = catalog
        self._access = catalog.access
        self._role = role

    def statement(self, statement: statements.Statement) -> None:
        match statement:
            case dml.CopyTo(source=inner) | control.Declare(source=inner):
                self.statement(inner)
            case dml.WritingWith(writes=writes, main=main):
                for each in (*(write.statement for write in writes), main):
                    self.statement(each)
            case statements.Explain(subject=subject):
                self.read([subject]) if isinstance(subject, int) else self.statement(subject)
            case dml.Insert(on_conflict=conflict):
                self._write(statement, Privilege.INSERT)
                if conflict is not None and conflict.update is not None:
                    self.use(statement.table, Privilege.UPDATE, Privilege.SELECT)
            case dml.Update():
                self._write(statement, Privilege.UPDATE)
            case dml.Delete():
                self._write(statement, Privilege.DELETE)
            case dml.CopyFrom(table=table):
                self.use(table, Privilege.INSERT)
            case dml.Truncate(tables=ids, restart_identity=restarts):
                for table in ids:
                    self.use(table, Privilege.TRUNCATE)
                for sequence in self._catalog.sequences.values() if restarts else ():
                    if sequence.table in ids:
                        self.own(sequence.id)
            case control.LockTables(tables=ids, exclusive=exclusive):
                enough = (
                    Privilege.UPDATE,
                    Privilege.DELETE,
                    Privilege.TRUNCATE,
                    *(() if exclusive else (Privilege.SELECT, Privilege.INSERT)),
                )
                for table in ids:
                    self.use(table, *(() if any(self.has(table, each) for each in enough) else enough))
            case dml.Subscribe(subscription=int(id)) | dml.Acknowledge(subscription=id):
                self.own(id)
            case control.Flush() | dml.Backup() | ddl.Drop(kind="job" | "source" | "sink" | "model"):
                if not self._access.is_superuser(self._role):
                    raise denied("must be superuser to run this statement")
            case dml.AdvanceWatermark():
                self.use(statement.table, Privilege.INSERT)
            case ddl.CreateSubscription():
                pass  # Whoever may read the relation may keep a place in it.
            case _ if not isinstance(statement, dml.Select | dml.Subscribe | control.Control):
                self._definition(statement)

    def _write(self, statement: dml.Insert | dml.Update | dml.Delete, privilege: Privilege) -> None:
        self.use(statement.table, privilege)
        if statement.returning is not None and columns_in(*statement.returning.exprs):
            self.use(statement.table, Privilege.SELECT)

    def _definition(self, statement: statements.Statement) -> None:
        catalog = self._catalog
        match statement:
            case tables.CreateTable(place=place, columns=columns, constraints=constraints):
                self._create(place.schema)
                self._alterations((*columns, *constraints))
            case tables.AlterTable(table=table, alterations=alterations):
                self.own(table)
                self._alterations(alterations)
            case tables.CreateSequence(options=options) | tables.AlterSequence(options=options):
                self.own(statement.sequence) if isinstance(statement, tables.AlterSequence) else self._create(
                    statement.place.schema
                )
                if owner := options.get("owner"):
                    self.own(owner[0])
            case ddl.CreateSchema():
                self.require(DATABASE, Privilege.CREATE)
            case ddl.CreateEnum(place=place):
                self._create(place.schema)
            case ddl.CreateFunction(routine=routine, replace=replace):
                if routine.code and not self._access.is_superuser(self._role):
                    raise denied("permission denied for language python", "Only superusers may use it.")
                self._create(routine.schema)
                if replace and routine.id:
                    self.own(routine.id)
            case ddl.AddEnumLabel(type=enum):
                self.own(enum.oid)
            case ddl.CreateView(place=place, replace=replace):
                self._create(place.schema)
                if replace and (old := catalog.named.get(("relation", *place))):
                    self.own(old.id)
            case ddl.CreateIndex(relation=relation):
                self.own(relation)
                self._create(catalog.relations[relation].schema)
            case ddl.Refresh(view=id) | ddl.Comment(target=ddl.Target(entry=id)):
                self.own(id)
            case ddl.Rename(target=target):
                self.own(target.entry)
                schema = self._find(target.entry).schema
                if target.part is None:
                    self.require(DATABASE, Privilege.CREATE) if schema is None else self._create(schema)
            case ddl.SetSchema(entry=id, schema=schema):
                self.own(id)
                self._create(schema)
            case ddl.Drop(targets=targets):
                for target in targets:
                    self._drop(target.entry)
            case _ if not isinstance(statement, ddl.Skip) and not self._access.is_superuser(self._role):
                raise denied("must be superuser to run this statement")

    def _create(self, schema: int) -> None:
        if schema == UNMADE_SCHEMA or self._catalog.schemas[schema].temporary:
            if not self.has(DATABASE, Privilege.TEMPORARY):
                raise denied(
                    f'permission denied to create temporary tables in database "{self._find(DATABASE).name}"'
                )
        else:
            self.require(schema, Privilege.CREATE)

    def _alterations(self, alterations: Iterable[tables.Alteration]) -> None:
        for each in alterations:
            match each:
                case (
                    tables.AddColumn(attribute=Attribute(type_needs=needs)) | tables.SetType(type_needs=needs)
                ):
                    for id in needs:
                        if isinstance(self._catalog.entries.get(id), UserType):
                            self.use(id, Privilege.USAGE)
                    self._alterations(each.constraints if isinstance(each, tables.AddColumn) else ())
                case tables.AddForeignKey(parent=int(parent)):
                    self.use(parent, Privilege.REFERENCES)

    def _drop(self, id: int) -> None:
        """The owner of its schema may, too."""
        schema = securable(self._catalog, self._find(id).schema or UNMADE_SCHEMA)
        if schema is None or not self._access.acts_as(self._role, schema.acl(self._catalog).owner):
            self.own(id)

    def read(self, ids: Iterable[int]) -> None:
        """A view, materialized or not, shows its inputs only for as long as its owner may read them."""
        pending, seen = list(ids), set()
        for id in pending:
            self.use(id)
            self._draw_on(id)
        while pending:
            view = self._catalog.relations.get(pending.pop())
            if view is not None and view.query is not None and view.id not in seen:
                seen.add(view.id)
                owner = Guard(self._catalog, self._find(view.id).acl(self._catalog).owner)
                for id in view.depends_on:
                    owner._draw_on(id)
                pending += view.depends_on

    def may_read(self, id: int) -> bool:
        try:
            self.read([id] if self._access.roles else ())
        except SqlError:
            return False
        return True

    def _draw_on(self, id: int) -> None:
        if id in self._catalog.models and not self._access.is_superuser(self._role):
            detail = "Only superusers may call a model. Others may be granted a view that does."
            raise denied(f"permission denied for {self._catalog.models[id].describe()}", detail)
        found = securable(self._catalog, id)
        if found is not None and found.kind in _TO_DRAW_ON:
            self.require(id, _TO_DRAW_ON[found.kind])

    def use(self, id: int, *privileges: Privilege) -> None:
        """An object that the statement names, and so must be able to find in its schema."""
        found = securable(self._catalog, id)
        if found is not None and found.schema is not None:
            self.require(found.schema, Privilege.USAGE)
        for privilege in privileges:
            self.require(id, privilege)

    def require(self, id: int, privilege: Privilege) -> None:
        if not self.has(id, privilege):
            raise denied(f"permission denied for {self._find(id)}")

    def has(self, id: int, privilege: Privilege) -> bool:
        found = securable(self._catalog, id)
        if found is None:
            return privilege in (Privilege.SELECT, Privilege.USAGE) or self._access.is_superuser(self._role)
        return self._access.allows(self._role, privilege, found.acl(self._catalog))

    def own(self, id: int) -> None:
        self.use(id)
        found = self._find(id)
        if not self._access.acts_as(self._role, found.acl(self._catalog).owner):
            raise denied(f"must be owner of {found}")

    def _find(self, id: int) -> Securable:
        found = securable(self._catalog, id)
        if found is None:
            raise denied("permission denied for a system object")
        return found
