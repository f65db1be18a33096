"""One statement's changes to roles and privileges, as made by one role."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ivm.catalog import PRIVILEGES_ID, Catalog, Privileges
from ivm.catalog.access import PUBLIC, Access, Role
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.access import Keyword, RoleName


@dataclass(slots=True)
class Editor:
    catalog: Catalog
    actor: int
    session_roles: tuple[int, int]  # The session's user, and the role that logged in.
    new_id: Callable[[], int]
    notices: list[tuple[str, SqlError]]  # Each with its severity.

    @property
    def access(self) -> Access:
        return self.catalog.access

    @property
    def is_superuser(self) -> bool:
        return self.access.is_superuser(self.actor)

    def change(self, **fields: Any) -> None:
        entry = Privileges(PRIVILEGES_ID, "", replace(self.access, **fields))
        self.catalog = self.catalog.edited({entry.id: entry})

    def role(self, name: RoleName) -> Role:
        if isinstance(name, str):
            role = self.access.role_named(name)
        else:
            ids = {Keyword.CURRENT_USER: self.actor, Keyword.SESSION_USER: self.session_roles[0]}
            role, name = self.access.role(ids.get(name, PUBLIC)), name.value
        if role is None:
            raise SqlError(SqlState.UNDEFINED_OBJECT, f'role "{name}" does not exist')
        return role

    def grantee(self, name: RoleName) -> int:
        return PUBLIC if name is Keyword.PUBLIC else self.role(name).id

    def require_member(self, role: Role) -> None:
        if not self.access.is_member(self.actor, role.id):
            raise SqlError(SqlState.INSUFFICIENT_PRIVILEGE, f'must be member of role "{role.name}"')

    def notice(self, message: str) -> None:
        self.notices.append(("NOTICE", SqlError(SqlState.SUCCESSFUL_COMPLETION, message)))

    def warn(self, message: str, state: SqlState = SqlState.WARNING) -> None:
        self.notices.append(("WARNING", SqlError(state, message)))
