"""The one check that every statement passes before it starts. What is not listed here is for superusers."""

from __future__ import annotations

from collections.abc import Iterable

from ivm.access import PUBLIC_SCHEMA, ObjectKind, Privilege
from ivm.catalog import Catalog, UserType
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import columns_in
from ivm.securables import Securable, securable
from ivm.sql import statements as sql

_TO_DRAW_ON = {ObjectKind.TABLE: Privilege.SELECT, ObjectKind.FUNCTION: Privilege.EXECUTE}


def authorize(catalog: Catalog, role: int, statement: sql.Statement, reads: Iterable[int]) -> None:
    """`reads` are the relations whose rows the statement looks at, and the functions that it calls."""
    if catalog.access.roles:
        guard = Guard(catalog, role)
        guard.statement(statement)
        plain_view = isinstance(statement, sql.CreateView) and not statement.materialized
        if not plain_view and not isinstance(statement, sql.CreateFunction):  # Those are checked when used.
            guard.read(reads)


def conceal(error: SqlError, catalog: Catalog, role: int, statement: sql.Statement) -> None:
    """A broken constraint's detail quotes a row, which a role may be allowed to write and not to read."""
    match statement:
        case sql.Insert() | sql.Update() | sql.Delete() | sql.CopyFrom() if error.state.startswith("23"):
            if not Guard(catalog, role).has(statement.table, Privilege.SELECT):
                error.detail = None


def denied(message: str, detail: str | None = None) -> SqlError:
    return SqlError(SqlState.INSUFFICIENT_PRIVILEGE, message, detail=detail)


class Guard:
    """Each method raises unless the role may do that."""

    def __init__(self, catalog: Catalog, role: int) -> None:
        self._catalog = catalog
        self._access = catalog.access
        self._role = role

    def statement(self, statement: sql.Statement) -> None:
        match statement:
            case sql.CopyTo(source=inner) | sql.Declare(source=inner):
                self.statement(inner)
            case sql.Explain(subject=subject):
                self.read([subject]) if isinstance(subject, int) else self.statement(subject)
            case sql.Insert(on_conflict=conflict):
                self._write(statement, Privilege.INSERT)
                if conflict is not None and conflict.update is not None:
                    self.use(statement.table, Privilege.UPDATE, Privilege.SELECT)
            case sql.Update():
                self._write(statement, Privilege.UPDATE)
            case sql.Delete():
                self._write(statement, Privilege.DELETE)
            case sql.CopyFrom(table=table):
                self.use(table, Privilege.INSERT)
            case sql.Truncate(tables=tables):
                for table in tables:
                    self.use(table, Privilege.TRUNCATE)
            case sql.Subscribe(subscription=int(id)) | sql.Acknowledge(subscription=id):
                self.own(id)
            case sql.CreateSubscription():
                pass  # Whoever may read the relation may keep a place in it.
            case _ if not isinstance(statement, sql.Select | sql.Subscribe | sql.Control):
                self._definition(statement)

    def _write(self, statement: sql.Insert | sql.Update | sql.Delete, privilege: Privilege) -> None:
        self.use(statement.table, privilege)
        if statement.returning is not None and columns_in(*statement.returning.exprs):
            self.use(statement.table, Privilege.SELECT)

    def _definition(self, statement: sql.Statement) -> None:
        catalog = self._catalog
        match statement:
            case sql.CreateTable(depends_on=uses):
                self.require(PUBLIC_SCHEMA, Privilege.CREATE)
                for id in uses:
                    if isinstance(catalog.entries.get(id), UserType):
                        self.use(id, Privilege.USAGE)
            case sql.CreateEnum():
                self.require(PUBLIC_SCHEMA, Privilege.CREATE)
            case sql.CreateFunction(routine=routine, replace=replace):
                self.require(PUBLIC_SCHEMA, Privilege.CREATE)
                if replace and routine.id:
                    self.own(routine.id)
            case sql.AddEnumLabel(type=enum):
                self.own(enum.oid)
            case sql.DropObjects(ids=ids):
                for id in ids:
                    self.own(id)
            case sql.CreateView(name=name, replace=replace):
                self.require(PUBLIC_SCHEMA, Privilege.CREATE)
                if replace and name in catalog.by_name:
                    self.own(catalog.by_name[name].id)
            case sql.CreateIndex(relation=relation):
                self.own(relation)
                self.require(PUBLIC_SCHEMA, Privilege.CREATE)
            case sql.Refresh(view=relation) | sql.SetOptions(relation=relation):
                self.own(relation)
            case sql.Drop(kind="table" | "view" | "materialized view" | "index", names=names):
                for name in names:
                    if name in catalog.by_name:
                        self.own(catalog.by_name[name].id)
                    elif name in catalog.indexes_by_name:
                        self.own(catalog.indexes_by_name[name][0].id)
            case _ if not self._access.is_superuser(self._role):
                raise denied("must be superuser to run this statement")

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

    def _draw_on(self, id: int) -> None:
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
