"""The database, its schemas and its roles."""

from collections.abc import Iterator

from ivm.catalog.access import DATABASE, ObjectKind, Role
from ivm.system.acls import LETTERS, items, ownership
from ivm.system.objects import Derived, Objects
from ivm.system.rows.source import Row, rows_of
from ivm.types.arrays import Array


def database_row(objects: Objects, name: str) -> Row:
    """There is one database, and each session knows it by the name that it connected to."""
    access = objects.catalog.access
    owner, acl = ownership(access, ObjectKind.DATABASE, DATABASE)
    return {
        "oid": DATABASE,
        "datname": name,
        "datdba": owner,
        "datacl": acl if DATABASE in access.acls else None,
    }


@rows_of("pg_tablespace")
def pg_tablespace(objects: Objects) -> Iterator[Row]:
    yield {"oid": 1663, "spcname": "pg_default"}


@rows_of("pg_namespace")
def pg_namespace(objects: Objects) -> Iterator[Row]:
    for id, schema in objects.catalog.schemas.items():
        owner, acl = ownership(objects.catalog.access, ObjectKind.SCHEMA, id)
        yield {"oid": id, "nspname": schema.name, "nspowner": owner, "nspacl": acl}


def _public_facts(role: Role) -> dict[str, object]:
    return {
        "oid": role.id,
        "rolname": role.name,
        "rolsuper": role.superuser,
        "rolinherit": role.inherit,
        "rolcreaterole": role.create_role,
        "rolcreatedb": role.create_db,
        "rolcanlogin": role.login,
        "rolreplication": role.replication,
        "rolbypassrls": role.bypass_rls,
        "rolconnlimit": role.connection_limit,
        "rolvaliduntil": role.valid_until,
    }


def _settings(role: Role) -> Array | None:
    return Array.of(f"{name}={value}" for name, value in role.settings) if role.settings else None


@rows_of("pg_authid")
def pg_authid(objects: Objects) -> Iterator[Row]:
    return (
        _public_facts(role) | {"rolpassword": role.password} for role in objects.catalog.access.all_roles()
    )


@rows_of("pg_roles")
def pg_roles(objects: Objects) -> Iterator[Row]:
    return (
        _public_facts(role) | {"rolconfig": _settings(role)} for role in objects.catalog.access.all_roles()
    )


@rows_of("pg_db_role_setting")
def pg_db_role_setting(objects: Objects) -> Iterator[Row]:
    roles = objects.catalog.access.all_roles()
    return ({"setrole": role.id, "setconfig": _settings(role)} for role in roles if role.settings)


@rows_of("pg_auth_members")
def pg_auth_members(objects: Objects) -> Iterator[Row]:
    for each in objects.catalog.access.memberships:
        yield {
            "roleid": each.role,
            "member": each.member,
            "grantor": each.grantor,
            "admin_option": each.admin,
        }


@rows_of("pg_default_acl")
def pg_default_acl(objects: Objects) -> Iterator[Row]:
    access = objects.catalog.access
    for oid, each in enumerate(access.defaults, Derived.COUNTED):
        yield {
            "oid": oid,
            "defaclrole": each.acl.owner,
            "defaclnamespace": each.schema or 0,
            "defaclobjtype": LETTERS[each.kind],
            "defaclacl": items(access, each.acl),
        }
