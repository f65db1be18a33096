"""CREATE, ALTER and DROP ROLE, GRANT and REVOKE, and changes of owner."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ivm.catalog.access import DATABASE, PRIVILEGES, ObjectKind, Privilege
from ivm.catalog.securables import securables
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.bound.access import (
    AccessChange,
    AlterRole,
    ChangeDefaults,
    ChangeGrants,
    ChangeMembers,
    CreateRole,
    DropOwned,
    DropRoles,
    Granting,
    Keyword,
    ReassignOwned,
    RoleName,
    RoleNames,
    SetForRole,
    SetOwner,
)
from ivm.sql.bound.control import Set
from ivm.sql.ddl.routines import find_routine
from ivm.sql.names import DATABASES, find_member, find_type, undefined_schema
from ivm.sql.parsing.tree import Node, bodies, error_at, items, refuse_fields, strings
from ivm.sql.scope import Scope
from ivm.sql.utility.control import CONTROL
from ivm.types import TIMESTAMPTZ, definition, describe

_FLAGS = {
    "superuser": "superuser",
    "inherit": "inherit",
    "createrole": "create_role",
    "createdb": "create_db",
    "canlogin": "login",
    "isreplication": "replication",
    "bypassrls": "bypass_rls",
}
_PRIVILEGES = {privilege.name.lower(): privilege for privilege in Privilege} | {"temp": Privilege.TEMPORARY}
_KINDS = {f"OBJECT_{kind.name}": kind for kind in ObjectKind} | {"OBJECT_ROUTINE": ObjectKind.FUNCTION}
_RELATION_NOUNS = {
    "OBJECT_VIEW": "view",
    "OBJECT_MATVIEW": "materialized view",
    "OBJECT_SEQUENCE": "sequence",
}


def bind_access(kind: str, body: Node, scope: Scope) -> AccessChange | None:
    """None if the statement is about something else."""
    return _BINDERS[kind](body, scope) if kind in _BINDERS else None


def role_name(spec: Node) -> RoleName:
    word = spec["roletype"].removeprefix("ROLESPEC_").replace("CURRENT_ROLE", "CURRENT_USER")
    return str(spec["rolename"]) if word == "CSTRING" else Keyword[word]


def _names(nodes: Iterable[Node]) -> RoleNames:
    return tuple(map(role_name, bodies(nodes)))


def _options(nodes: Iterable[Node] | None) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for option in bodies(nodes):
        if option["defname"] in given:
            raise error_at(option.get("location"), SqlState.SYNTAX_ERROR, "conflicting or redundant options")
        given[option["defname"]] = option.get("arg", {})
    return given


def _listed(options: dict[str, Node], name: str) -> list[Node]:
    return items(options[name]) if name in options else []


def _fields(options: dict[str, Node], scope: Scope) -> dict[str, Any]:
    fields: dict[str, Any] = {
        field: bool(options[name]["Boolean"].get("boolval"))
        for name, field in _FLAGS.items()
        if name in options
    }
    if "password" in options:
        fields["password"] = strings([options["password"]])[0] if options["password"] else None
    if "connectionlimit" in options:
        limit = fields["connection_limit"] = options["connectionlimit"]["Integer"].get("ival", 0)
        if limit < -1:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f"invalid connection limit: {limit}")
    if "validUntil" in options:
        (text,) = strings([options["validUntil"]])
        fields["valid_until"] = definition(TIMESTAMPTZ).parse(text, scope.binder.locale)
    refuse_fields(options, {"sysid": "SYSID"})
    return fields


def _create_role(body: Node, scope: Scope) -> CreateRole:
    options = _options(body.get("options"))
    fields = {"login": body["stmt_type"] == "ROLESTMT_USER", **_fields(options, scope)}
    related = (_names(_listed(options, name)) for name in ("addroleto", "rolemembers", "adminmembers"))
    return CreateRole("CREATE ROLE", body["role"], fields, *related)


def _alter_role(body: Node, scope: Scope) -> AccessChange:
    options, role = _options(body.get("options")), role_name(body["role"])
    if members := _listed(options, "rolemembers"):
        if len(options) > 1:
            raise unsupported("ALTER ROLE with both members and attributes")
        return ChangeMembers("ALTER ROLE", body["action"] > 0, (role,), _names(members), admin=False)
    return AlterRole("ALTER ROLE", role, _fields(options, scope))


def _rename(body: Node, scope: Scope) -> AlterRole | None:
    if body["renameType"] != "OBJECT_ROLE":
        return None
    return AlterRole("ALTER ROLE", body["subname"], {"name": body["newname"]})


def _set_for_role(body: Node, scope: Scope) -> SetForRole:
    if "role" not in body:
        raise unsupported("ALTER ROLE ALL")
    if "database" in body:
        _database(body["database"])
    setting = CONTROL["VariableSetStmt"](body["setstmt"])
    if not isinstance(setting, Set):
        raise unsupported("ALTER ROLE ... SET TRANSACTION")
    return SetForRole("ALTER ROLE", role_name(body["role"]), setting.name, setting.value)


def _drop_roles(body: Node, scope: Scope) -> DropRoles:
    names = _names(body["roles"])
    if any(isinstance(name, Keyword) for name in names):
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "cannot use special role specifier in DROP ROLE")
    return DropRoles("DROP ROLE", tuple(map(str, names)), "missing_ok" in body)


def _grantor(body: Node) -> RoleName:
    return role_name(body["grantor"]) if "grantor" in body else Keyword.CURRENT_USER


def _grant_role(body: Node, scope: Scope) -> ChangeMembers:
    grants, options, groups = "is_grant" in body, _options(body.get("opt")), bodies(body["granted_roles"])
    refuse_fields(options, {"inherit": "the INHERIT option of a role", "set": "the SET option of a role"})
    if any("cols" in group for group in groups):
        raise SqlError(
            SqlState.INVALID_GRANT_OPERATION, "column names cannot be included in GRANT/REVOKE ROLE"
        )
    admin = "admin" in options and bool(options["admin"]["Boolean"].get("boolval") or not grants)
    names, members = tuple(group["priv_name"] for group in groups), _names(body["grantee_roles"])
    return ChangeMembers(
        "GRANT ROLE" if grants else "REVOKE ROLE", grants, names, members, admin, _grantor(body)
    )


def _granting(body: Node) -> Granting:
    kind = _KINDS.get(body["objtype"])
    if kind is None:
        raise unsupported(
            f"a privilege on a {body['objtype'].removeprefix('OBJECT_').replace('_', ' ').lower()}"
        )
    privileges = (
        tuple(
            _privilege(each, kind, body["targtype"] == "ACL_TARGET_OBJECT")
            for each in bodies(body.get("privileges"))
        )
        or None
    )
    flags = "grant_option" in body, body["behavior"] == "DROP_CASCADE"
    return Granting("is_grant" in body, kind, privileges, _names(body["grantees"]), *flags)


def _privilege(node: Node, kind: ObjectKind, by_name: bool) -> Privilege:
    if "cols" in node:
        raise unsupported("a privilege on a column", hint="Grant a view of those columns instead.")
    name = node["priv_name"]
    if name not in _PRIVILEGES and name not in ("set", "alter system"):
        raise SqlError(SqlState.SYNTAX_ERROR, f'unrecognized privilege type "{name}"')
    may_be_sequence = by_name and kind is ObjectKind.TABLE and name == "usage"
    if _PRIVILEGES.get(name) not in PRIVILEGES[kind] and not may_be_sequence:
        noun = "relation" if kind is ObjectKind.TABLE else kind
        word = "TEMP" if name == "temporary" else name.upper()
        raise SqlError(SqlState.INVALID_GRANT_OPERATION, f"invalid privilege type {word} for {noun}")
    return _PRIVILEGES[name]


def _database(name: str) -> int:
    if name not in DATABASES:
        raise SqlError(SqlState.INVALID_CATALOG_NAME, f'database "{name}" does not exist')
    return DATABASE


def _schema(name: str, scope: Scope) -> int:
    for each in securables(scope.binder.catalog).values():
        if each.kind is ObjectKind.SCHEMA and each.name == name:
            return each.id
    raise undefined_schema(name)


def _relation(range_var: Node, tag: str, scope: Scope) -> int:
    catalog = scope.binder.catalog
    relation = find_member(scope.binder, range_var, positioned=False)
    found = securables(catalog).get(relation.id)
    if found is None:
        raise unsupported(f'changing access to the system relation "{relation.name}"')
    if _RELATION_NOUNS.get(tag, found.noun) != found.noun:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{found.name}" is not a {_RELATION_NOUNS[tag]}')
    return found.id


def _object(kind: ObjectKind, node: Node, scope: Scope) -> int:
    """Anything but a relation."""
    if kind is ObjectKind.FUNCTION:
        return find_routine(scope.binder, node["ObjectWithArgs"]).id
    if kind is ObjectKind.TYPE:
        found = find_type(scope.binder, {"names": items(node)})
        if found.oid not in scope.binder.catalog.entries:
            raise unsupported(f"changing access to the type {describe(found)}")
        return found.oid
    (name,) = strings([node])
    if kind is ObjectKind.SUBSCRIPTION:
        if (subscription := scope.binder.catalog.named.get(("subscription", name))) is None:
            raise SqlError(SqlState.UNDEFINED_OBJECT, f'subscription "{name}" does not exist')
        return subscription.id
    return _schema(name, scope) if kind is ObjectKind.SCHEMA else _database(name)


def _grant(body: Node, scope: Scope) -> ChangeGrants:
    granting, targets = _granting(body), body["objects"]
    if body["targtype"] == "ACL_TARGET_ALL_IN_SCHEMA":
        schemas = [_schema(name, scope) for name in strings(targets)]
        everything = securables(scope.binder.catalog).values()
        objects = [each.id for each in everything if each.kind is granting.kind and each.schema in schemas]
    elif granting.kind not in (ObjectKind.TABLE, ObjectKind.SEQUENCE):
        objects = [_object(granting.kind, each, scope) for each in targets]
    else:
        objects = [_relation(each, body["objtype"], scope) for each in bodies(targets)]
    return ChangeGrants("GRANT" if granting.grants else "REVOKE", granting, tuple(objects), _grantor(body))


def _defaults(body: Node, scope: Scope) -> ChangeDefaults:
    options, granting = _options(body.get("options")), _granting(body["action"])
    schemas = tuple(_schema(name, scope) for name in strings(_listed(options, "schemas")))
    if schemas and granting.kind is ObjectKind.SCHEMA:
        message = "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS"
        raise SqlError(SqlState.INVALID_GRANT_OPERATION, message)
    owners = _names(_listed(options, "roles")) or (Keyword.CURRENT_USER,)
    return ChangeDefaults("ALTER DEFAULT PRIVILEGES", granting, owners, schemas or (None,))


def _relation_owner(body: Node, scope: Scope) -> SetOwner | None:
    first, *more = bodies(body["cmds"])
    if more or first["subtype"] != "AT_ChangeOwner":
        return None
    try:
        relation = _relation(body["relation"], body["objtype"], scope)
    except SqlError as error:
        if "missing_ok" not in body or error.state is not SqlState.UNDEFINED_TABLE:
            raise
        relation = None
    noun = _RELATION_NOUNS.get(body["objtype"], "table")
    return SetOwner(f"ALTER {noun.upper()}", relation, role_name(first["newowner"]))


def _other_owner(body: Node, scope: Scope) -> SetOwner | None:
    kind = _KINDS.get(body["objectType"])
    if kind is None:
        return None
    found = _object(kind, body["object"], scope)
    return SetOwner(f"ALTER {kind.name}", found, role_name(body["newowner"]))


_BINDERS: dict[str, Callable[[Node, Scope], AccessChange | None]] = {
    "CreateRoleStmt": _create_role,
    "AlterRoleStmt": _alter_role,
    "AlterRoleSetStmt": _set_for_role,
    "RenameStmt": _rename,
    "DropRoleStmt": _drop_roles,
    "GrantRoleStmt": _grant_role,
    "GrantStmt": _grant,
    "AlterDefaultPrivilegesStmt": _defaults,
    "AlterTableStmt": _relation_owner,
    "AlterOwnerStmt": _other_owner,
    "ReassignOwnedStmt": lambda body, _: ReassignOwned(
        "REASSIGN OWNED", _names(body["roles"]), role_name(body["newrole"])
    ),
    "DropOwnedStmt": lambda body, _: DropOwned(
        "DROP OWNED", _names(body["roles"]), body["behavior"] == "DROP_CASCADE"
    ),
}
