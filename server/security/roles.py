"""Making, changing and dropping roles, and their memberships."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from ivm.catalog.access import SUPERUSER, Acl, Membership, Role
from ivm.catalog.securables import securables
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.bound.access import (
    AlterRole,
    ChangeMembers,
    CreateRole,
    DropRoles,
    Keyword,
    RoleNames,
    SetForRole,
)
from server.security.editor import Editor
from server.security.passwords import MAX_PASSWORD_BYTES, Verifier
from server.security.privileges import denied

_POWERS = {"superuser": "superusers", "replication": "replication users", "bypass_rls": "bypassrls users"}


def _manages_roles(editor: Editor) -> bool:
    actor = editor.role(Keyword.CURRENT_USER)
    return actor.superuser or actor.create_role


def _store(editor: Editor, role: Role, fields: Mapping[str, Any]) -> None:
    if fields.get("password") is not None:
        fields = {**fields, "password": _verifier(editor, fields["password"])}
    editor.change(roles={**editor.access.roles, role.id: replace(role, **fields)})


def _verifier(editor: Editor, password: str) -> str | None:
    if not password:
        editor.notice("empty string is not a valid password, clearing password")
        return None
    if len(password.encode()) > MAX_PASSWORD_BYTES:
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"password is longer than {MAX_PASSWORD_BYTES} bytes")
    if re.fullmatch("md5[0-9a-f]{32}", password):
        raise unsupported("an MD5 password")
    return str(Verifier.parse(password) or Verifier.of(password))


def _check_new_name(editor: Editor, name: str) -> None:
    if name.startswith("pg_"):
        detail = 'Role names starting with "pg_" are reserved.'
        raise SqlError(SqlState.RESERVED_NAME, f'role name "{name}" is reserved', detail=detail)
    if editor.access.role_named(name) is not None:
        raise SqlError(SqlState.DUPLICATE_OBJECT, f'role "{name}" already exists')


def create_role(editor: Editor, statement: CreateRole) -> None:
    for power, noun in _POWERS.items():
        if statement.fields.get(power) and not editor.is_superuser:
            raise denied(f"must be superuser to create {noun}")
    if not _manages_roles(editor):
        raise denied("permission denied to create role")
    _check_new_name(editor, statement.name)
    _store(editor, Role(editor.new_id(), statement.name), statement.fields)

    def join(groups: RoleNames, members: RoleNames, admin: bool = False) -> None:
        if members:
            change_members(editor, ChangeMembers(statement.tag, True, groups, members, admin))

    join(statement.groups, (statement.name,))
    join((statement.name,), statement.admins, admin=True)
    join((statement.name,), statement.members)


def _check_alter(editor: Editor, role: Role, fields: Mapping[str, Any]) -> None:
    if editor.is_superuser:
        return
    if role.superuser or role.replication or fields.keys() & _POWERS.keys():
        raise denied("must be superuser to alter superuser roles or change superuser attribute")
    if not _manages_roles(editor) and (
        role.id != editor.actor or not fields.keys() <= {"password", "settings"}
    ):
        raise denied("permission denied to rename role" if "name" in fields else "permission denied")


def alter_role(editor: Editor, statement: AlterRole) -> None:
    role, fields = editor.role(statement.role), statement.fields
    if "name" in fields:
        if role.id in (editor.actor, editor.session_roles[0]):
            which = "session" if role.id == editor.session_roles[0] else "current"
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, f"{which} user cannot be renamed")
        _check_new_name(editor, fields["name"])
    _check_alter(editor, role, fields)
    if role.id == SUPERUSER and replace(role, **fields) != role:
        hint = "It can always log in, and its password is the value of TIDEWELL_PASSWORD."
        raise unsupported(f'altering the role "{role.name}"', hint=hint)
    _store(editor, role, fields)


def set_for_role(editor: Editor, statement: SetForRole) -> None:
    role = editor.role(statement.role)
    settings = {name: value for name, value in role.settings if statement.name not in (None, name)}
    if statement.name is not None and statement.value is not None:
        settings[statement.name] = statement.value
    fields = {"settings": tuple(settings.items())}
    _check_alter(editor, role, fields)
    _store(editor, role, fields)


def drop_roles(editor: Editor, statement: DropRoles) -> None:
    if not _manages_roles(editor):
        raise denied("permission denied to drop role")
    for name in statement.names:
        if statement.if_exists and editor.access.role_named(name) is None:
            editor.notice(f'role "{name}" does not exist, skipping')
            continue
        role = editor.role(name)
        if role.id == editor.actor or role.id in editor.session_roles:
            which = "current" if role.id == editor.actor else "session"
            raise SqlError(SqlState.OBJECT_IN_USE, f"{which} user cannot be dropped")
        if role.superuser and not editor.is_superuser:
            raise denied("must be superuser to drop superusers")
        if role.id == SUPERUSER:
            message = f"cannot drop role {name} because it is required by the database system"
            raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message)
        if detail := "\n".join(_dependents(editor, role.id)):
            message = f'role "{name}" cannot be dropped because some objects depend on it'
            raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message, detail=detail)
        access = editor.access
        editor.change(
            roles={id: each for id, each in access.roles.items() if id != role.id},
            memberships=tuple(each for each in access.memberships if role.id not in (each.role, each.member)),
        )


def _dependents(editor: Editor, role: int) -> Iterator[str]:
    described: list[tuple[str, Acl]] = [
        *((str(each), each.acl(editor.catalog)) for each in securables(editor.catalog).values()),
        *((f"default privileges on new {each.kind}s", each.acl) for each in editor.access.defaults),
    ]
    for description, acl in described:
        if acl.owner == role:
            yield f"owner of {description}"
        elif any(role in (grant.grantee, grant.grantor) for grant in acl.grants):
            yield f"privileges for {description}"


def change_members(editor: Editor, statement: ChangeMembers) -> None:
    members, grantor = [editor.role(name) for name in statement.members], editor.role(statement.grantor)
    for group in map(editor.role, statement.groups):
        _check_admin(editor, group)
        if grantor.id != editor.actor and not editor.is_superuser:
            raise denied("must be superuser to set grantor")
        for member in members:
            memberships = {(each.role, each.member): each for each in editor.access.memberships}
            old = memberships.get((group.id, member.id))
            if statement.grants:
                if member.id in editor.access.groups(group.id, inherited=False):
                    message = f'role "{group.name}" is a member of role "{member.name}"'
                    raise SqlError(SqlState.INVALID_GRANT_OPERATION, message)
                if old is not None and (old.admin or not statement.admin):
                    editor.notice(f'role "{member.name}" is already a member of role "{group.name}"')
                else:
                    memberships[group.id, member.id] = Membership(
                        group.id, member.id, grantor.id, statement.admin
                    )
            elif old is None:
                editor.warn(f'role "{member.name}" is not a member of role "{group.name}"')
            elif statement.admin:
                memberships[group.id, member.id] = replace(old, admin=False)
            else:
                del memberships[group.id, member.id]
            editor.change(memberships=tuple(memberships.values()))


def _check_admin(editor: Editor, group: Role) -> None:
    if group.superuser and not editor.is_superuser:
        raise denied("must be superuser to alter superusers")
    own = editor.access.groups(editor.actor, inherited=False)
    if not _manages_roles(editor) and not any(
        each.admin and each.role == group.id and each.member in own for each in editor.access.memberships
    ):
        raise denied(f'must have admin option on role "{group.name}"')
