"""Roles, and who may do what. An immutable value within the catalog, so it changes with transactions."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

PUBLIC = 0  # As a grantee: every role.
SUPERUSER = 10  # The role that always exists. PostgreSQL gives its own this OID.
SUPERUSER_NAME = "tidewell"
DATABASE = 5  # The ids of two objects that always exist, again as in PostgreSQL.
PUBLIC_SCHEMA = 2200


class Privilege(StrEnum):
    """Each has its letter in an ACL's text, and they stand in that text's order."""

    INSERT = "a"
    SELECT = "r"
    UPDATE = "w"
    DELETE = "d"
    TRUNCATE = "D"
    REFERENCES = "x"
    TRIGGER = "t"
    EXECUTE = "X"
    USAGE = "U"
    CREATE = "C"
    TEMPORARY = "T"
    CONNECT = "c"


class ObjectKind(StrEnum):
    TABLE = "table"  # Views too.
    SEQUENCE = "sequence"
    FUNCTION = "function"
    TYPE = "type"
    SCHEMA = "schema"
    DATABASE = "database"
    SUBSCRIPTION = "subscription"


PRIVILEGES = {
    ObjectKind.TABLE: tuple(map(Privilege, "arwdDxt")),
    ObjectKind.SEQUENCE: tuple(map(Privilege, "rwU")),
    ObjectKind.FUNCTION: (Privilege.EXECUTE,),
    ObjectKind.TYPE: (Privilege.USAGE,),
    ObjectKind.SCHEMA: tuple(map(Privilege, "UC")),
    ObjectKind.DATABASE: tuple(map(Privilege, "CTc")),
    ObjectKind.SUBSCRIPTION: (),
}


class Role(Struct, frozen=True, omit_defaults=True):
    id: int
    name: str
    superuser: bool = False
    inherit: bool = True
    create_role: bool = False
    create_db: bool = False
    login: bool = False
    replication: bool = False
    bypass_rls: bool = False
    connection_limit: int = -1
    password: str | None = None  # A SCRAM-SHA-256 verifier, in PostgreSQL's notation.
    valid_until: int | None = None  # A timestamptz.
    settings: tuple[tuple[str, str], ...] = ()  # Each of its sessions starts with these.


class Membership(Struct, frozen=True, omit_defaults=True):
    role: int
    member: int
    grantor: int
    admin: bool = False


class Grant(Struct, frozen=True, omit_defaults=True):
    grantee: int
    grantor: int
    privilege: Privilege
    grantable: bool = False


class Acl(Struct, frozen=True):
    """An object's owner and grants, the owner's own included."""

    owner: int
    grants: tuple[Grant, ...]

    @staticmethod
    def initial(kind: ObjectKind, owner: int) -> Acl:
        grantees = (PUBLIC, owner) if kind in (ObjectKind.FUNCTION, ObjectKind.TYPE) else (owner,)
        return Acl(
            owner, tuple(Grant(each, owner, privilege) for each in grantees for privilege in PRIVILEGES[kind])
        )


class DefaultAcl(Struct, frozen=True):
    """For what `acl.owner` will create. One for a schema adds to the one for everywhere."""

    kind: ObjectKind
    schema: int | None
    acl: Acl


def _open_to_all(kind: ObjectKind, *privileges: Privilege) -> Acl:
    everyone = (Grant(PUBLIC, SUPERUSER, privilege) for privilege in privileges)
    return Acl(SUPERUSER, (*everyone, *Acl.initial(kind, SUPERUSER).grants))


_BUILT_IN = {
    DATABASE: _open_to_all(ObjectKind.DATABASE, Privilege.TEMPORARY, Privilege.CONNECT),
    PUBLIC_SCHEMA: _open_to_all(ObjectKind.SCHEMA, Privilege.USAGE),
}
_SUPERUSER = Role(SUPERUSER, SUPERUSER_NAME, True, True, True, True, True, True, True)


class Access(Struct, frozen=True, omit_defaults=True):
    """Its dicts are never changed."""

    roles: dict[int, Role] = {}
    memberships: tuple[Membership, ...] = ()
    acls: dict[int, Acl] = {}
    defaults: tuple[DefaultAcl, ...] = ()

    def all_roles(self) -> Iterator[Role]:
        return iter({SUPERUSER: _SUPERUSER, **self.roles}.values())

    def role(self, id: int) -> Role | None:
        return self.roles.get(id, _SUPERUSER if id == SUPERUSER else None)

    def role_named(self, name: str) -> Role | None:
        return next((role for role in self.all_roles() if role.name == name), None)

    def acl(self, kind: ObjectKind, id: int) -> Acl:
        """An object with no entry is the superuser's alone."""
        return self.acls.get(id) or _BUILT_IN.get(id) or Acl.initial(kind, SUPERUSER)

    def is_superuser(self, id: int) -> bool:
        role = self.role(id)
        return role is not None and role.superuser

    def groups(self, id: int, *, inherited: bool) -> set[int]:
        """The role and all that it is a member of; if `inherited`, only those whose privileges it has."""
        found, pending = {id}, [id]
        while pending:
            member = self.role(pending.pop())
            if member is not None and (member.inherit or not inherited):
                more = {each.role for each in self.memberships if each.member == member.id} - found
                found |= more
                pending += more
        return found

    def is_member(self, id: int, group: int) -> bool:
        return self.is_superuser(id) or group in self.groups(id, inherited=False)

    def acts_as(self, id: int, group: int) -> bool:
        return self.is_superuser(id) or group in self.groups(id, inherited=True)

    def allows(self, id: int, privilege: Privilege, acl: Acl, *, to_grant: bool = False) -> bool:
        holders = self.groups(id, inherited=True) | {PUBLIC}
        if self.is_superuser(id) or (to_grant and acl.owner in holders):
            return True
        return any(
            grant.privilege is privilege and grant.grantee in holders and (grant.grantable or not to_grant)
            for grant in acl.grants
        )
