"""Bound statements about roles and privileges. Roles go by name, and are looked up when these run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from ivm.catalog.access import ObjectKind, Privilege


class Keyword(Enum):
    PUBLIC = "public"
    CURRENT_USER = "current_user"
    SESSION_USER = "session_user"


RoleName: TypeAlias = str | Keyword
RoleNames: TypeAlias = tuple[RoleName, ...]


@dataclass(frozen=True, slots=True)
class AccessChange:
    tag: str


@dataclass(frozen=True, slots=True)
class CreateRole(AccessChange):
    name: str
    fields: Mapping[str, Any]  # Of a Role. The password is as the user gave it.
    groups: RoleNames
    members: RoleNames
    admins: RoleNames


@dataclass(frozen=True, slots=True)
class AlterRole(AccessChange):
    role: RoleName
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class SetForRole(AccessChange):
    role: RoleName
    name: str | None  # None is RESET ALL.
    value: str | None  # None is RESET.


@dataclass(frozen=True, slots=True)
class DropRoles(AccessChange):
    names: tuple[str, ...]
    if_exists: bool


@dataclass(frozen=True, slots=True)
class ChangeMembers(AccessChange):
    grants: bool  # Otherwise it revokes.
    groups: RoleNames
    members: RoleNames
    admin: bool  # With the admin option; when revoking, only that.
    grantor: RoleName = Keyword.CURRENT_USER


@dataclass(frozen=True, slots=True)
class Granting:
    grants: bool
    kind: ObjectKind
    privileges: tuple[Privilege, ...] | None  # None is ALL.
    grantees: RoleNames
    grantable: bool  # With the grant option; when revoking, only that.
    cascade: bool


@dataclass(frozen=True, slots=True)
class ChangeGrants(AccessChange):
    granting: Granting
    objects: tuple[int, ...]
    grantor: RoleName


@dataclass(frozen=True, slots=True)
class ChangeDefaults(AccessChange):
    granting: Granting
    owners: RoleNames
    schemas: tuple[int | None, ...]  # None is everywhere.


@dataclass(frozen=True, slots=True)
class SetOwner(AccessChange):
    object: int | None  # None if IF EXISTS found nothing.
    owner: RoleName


@dataclass(frozen=True, slots=True)
class ReassignOwned(AccessChange):
    roles: RoleNames
    owner: RoleName


@dataclass(frozen=True, slots=True)
class DropOwned(AccessChange):
    roles: RoleNames
    cascade: bool
