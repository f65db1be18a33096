"""GRANT and REVOKE on objects, default privileges, and ownership."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ivm.catalog.access import (
    DATABASE,
    PRIVILEGES,
    PUBLIC,
    SUPERUSER,
    Access,
    Acl,
    DefaultAcl,
    Grant,
    ObjectKind,
    Privilege,
)
from ivm.catalog.securables import Securable, securable, securables
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.access import (
    ChangeDefaults,
    ChangeGrants,
    Granting,
    ReassignOwned,
    RoleName,
    RoleNames,
    SetOwner,
)
from server.security.editor import Editor
from server.security.privileges import Guard, denied


def _merged(owner: int, grants: Iterable[Grant]) -> Acl:
    """With each grant once, grantable if any copy of it is."""
    kept: dict[tuple[int, int, Privilege], Grant] = {}
    for grant in grants:
        key = grant.grantee, grant.grantor, grant.privilege
        if grant.grantable or key not in kept:
            kept[key] = grant
    return Acl(owner, tuple(kept.values()))


def _store(editor: Editor, target: Securable, acl: Acl) -> None:
    editor.change(acls={**editor.access.acls, target.id: acl})


def _find(editor: Editor, id: int) -> Securable:
    found = securable(editor.catalog, id)
    if found is None:
        raise SqlError(SqlState.UNDEFINED_OBJECT, "the object was dropped by a concurrent transaction")
    return found


def _applied(
    editor: Editor, acl: Acl, granting: Granting, grantor: int, privileges: Collection[Privilege]
) -> Acl:
    grantees = [editor.grantee(name) for name in granting.grantees]
    if granting.grants:
        if granting.grantable and PUBLIC in grantees:
            raise SqlError(SqlState.INVALID_GRANT_OPERATION, "grant options can only be granted to roles")
        if granting.grantable and grantor != acl.owner:
            _refuse_circles(editor.access, acl, grantor, grantees, privileges)
        added = (
            Grant(grantee, grantor, each, granting.grantable) for grantee in grantees for each in privileges
        )
        return _merged(acl.owner, (*acl.grants, *added))
    grants = []
    for grant in acl.grants:
        if grant.grantor != grantor or grant.grantee not in grantees or grant.privilege not in privileges:
            grants.append(grant)
        elif granting.grantable:
            grants.append(Grant(grant.grantee, grantor, grant.privilege))
    pruned = _pruned(editor.access, Acl(acl.owner, tuple(grants)))
    if len(pruned.grants) < len(grants) and not granting.cascade:
        hint = "Use CASCADE to revoke them too."
        raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, "dependent privileges exist", hint=hint)
    return pruned


def _pruned(access: Access, acl: Acl) -> Acl:
    """Only the grants that a chain of grant options leads to from the owner."""
    founded: tuple[Grant, ...] = ()
    while True:
        known = Acl(acl.owner, founded)
        found = tuple(
            each for each in acl.grants if access.allows(each.grantor, each.privilege, known, to_grant=True)
        )
        if len(found) == len(founded):
            return known
        founded = found


def _refuse_circles(
    access: Access, acl: Acl, grantor: int, grantees: Collection[int], privileges: Iterable[Privilege]
) -> None:
    without = _pruned(
        access, Acl(acl.owner, tuple(each for each in acl.grants if each.grantee not in grantees))
    )
    if not all(access.allows(grantor, each, without, to_grant=True) for each in privileges):
        message = "grant options cannot be granted back to your own grantor"
        raise SqlError(SqlState.INVALID_GRANT_OPERATION, message)


def _best_grantor(editor: Editor, acl: Acl, wanted: Collection[Privilege]) -> tuple[int, list[Privilege]]:
    """Of the roles that the actor can act as, the one that may pass on the most, and what that is."""
    if editor.access.acts_as(editor.actor, acl.owner):
        return acl.owner, list(wanted)
    options = {(grant.grantee, grant.privilege) for grant in acl.grants if grant.grantable}
    roles = [editor.actor, *sorted(editor.access.groups(editor.actor, inherited=True))]
    held = ((role, [each for each in wanted if (role, each) in options]) for role in roles)
    return max(held, key=lambda candidate: len(candidate[1]))


def change_grants(editor: Editor, statement: ChangeGrants) -> None:
    granting = statement.granting
    if editor.role(statement.grantor).id != editor.actor:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "grantor must be current user")
    for name in granting.grantees:
        editor.grantee(name)
    acls = dict(editor.access.acls)
    for id in statement.objects:
        Guard(editor.catalog, editor.actor).use(id)
        target = _find(editor, id)
        acl, possible = target.acl(editor.catalog), PRIVILEGES[target.kind]
        wanted = [each for each in possible if each in (granting.privileges or possible)]
        if not set(granting.privileges or ()).issubset(possible):  # ON TABLE also names sequences.
            if target.kind is ObjectKind.TABLE:
                raise SqlError(SqlState.INVALID_GRANT_OPERATION, "invalid privilege type USAGE for table")
            message = f'sequence "{target.name}" only supports USAGE, SELECT, and UPDATE privileges'
            editor.warn(message, SqlState.INVALID_GRANT_OPERATION)
        grantor, privileges = _best_grantor(editor, acl, wanted)
        if not privileges and not any(editor.access.allows(editor.actor, each, acl) for each in possible):
            raise denied(f"permission denied for {target.kind} {target.name}")
        if not privileges or (granting.privileges and len(privileges) < len(wanted)):
            share = "not all" if privileges else "no"
            if granting.grants:
                editor.warn(
                    f'{share} privileges were granted for "{target.name}"', SqlState.PRIVILEGE_NOT_GRANTED
                )
            else:
                message = f'{share} privileges could be revoked for "{target.name}"'
                editor.warn(message, SqlState.PRIVILEGE_NOT_REVOKED)
        acls[id] = _applied(editor, acl, granting, grantor, privileges)
    editor.change(acls=acls)


# Default privileges


def _baseline(kind: ObjectKind, schema: int | None, owner: int) -> Acl:
    return Acl.initial(kind, owner) if schema is None else Acl(owner, ())


def _default(access: Access, kind: ObjectKind, schema: int | None, owner: int) -> Acl:
    found = (
        each.acl
        for each in access.defaults
        if (each.kind, each.schema, each.acl.owner) == (kind, schema, owner)
    )
    return next(found, _baseline(kind, schema, owner))


def change_defaults(editor: Editor, statement: ChangeDefaults) -> None:
    granting, kind = statement.granting, statement.granting.kind
    for owner in map(editor.role, statement.owners):
        editor.require_member(owner)
        for schema in statement.schemas:
            old = _default(editor.access, kind, schema, owner.id)
            new = _applied(editor, old, granting, owner.id, granting.privileges or PRIVILEGES[kind])
            defaults = [each for each in editor.access.defaults if each != DefaultAcl(kind, schema, old)]
            if set(new.grants) != set(_baseline(kind, schema, owner.id).grants):
                defaults.append(DefaultAcl(kind, schema, new))
            editor.change(defaults=tuple(defaults))


# Ownership


def adopt(editor: Editor, created: Iterable[int], named: RoleName | None) -> None:
    """They are the actor's, unless a role is named. A table's new sequence is its owner's."""
    if named is not None and not editor.is_superuser:
        editor.require_member(editor.role(named))
    for each in filter(None, (securable(editor.catalog, id) for id in sorted(created))):
        owner = editor.actor if named is None else editor.role(named).id
        if (table := editor.catalog.entries[each.id].part_of()) is not None:
            owner = _find(editor, table).acl(editor.catalog).owner
        defaults = (_default(editor.access, each.kind, schema, owner) for schema in (None, each.schema))
        _store(editor, each, _merged(owner, (grant for default in defaults for grant in default.grants)))


def forget_dropped(editor: Editor) -> None:
    access, present = editor.access, securables(editor.catalog)
    editor.change(
        acls={id: acl for id, acl in access.acls.items() if id in present},
        defaults=tuple(each for each in access.defaults if each.schema is None or each.schema in present),
    )


def _hand_over(editor: Editor, target: Securable, owner: int) -> None:
    acl = target.acl(editor.catalog)
    renamed = {acl.owner: owner}
    grants = (
        Grant(
            renamed.get(each.grantee, each.grantee),
            renamed.get(each.grantor, each.grantor),
            each.privilege,
            each.grantable,
        )
        for each in acl.grants
    )
    _store(editor, target, _merged(owner, grants))


def set_owner(editor: Editor, statement: SetOwner) -> None:
    if statement.object is None:
        editor.notice("relation does not exist, skipping")
        return
    Guard(editor.catalog, editor.actor).own(statement.object)
    target, owner = _find(editor, statement.object), editor.role(statement.owner)
    if not editor.is_superuser and owner.id != target.acl(editor.catalog).owner:
        editor.require_member(owner)
        if target.schema is not None:
            Guard(editor.catalog, owner.id).require(target.schema, Privilege.CREATE)
        else:
            Guard(editor.catalog, editor.actor).require(DATABASE, Privilege.CREATE)
    for each in (
        target.id,
        *(id for id, sequence in editor.catalog.sequences.items() if sequence.table == target.id),
    ):
        _hand_over(editor, _find(editor, each), owner.id)


def owned_by(editor: Editor, names: RoleNames, verb: str) -> list[Securable]:
    roles = [editor.role(name).id for name in names]
    if not all(editor.access.acts_as(editor.actor, role) for role in roles):
        raise denied(f"permission denied to {verb}")
    if SUPERUSER in roles:
        message = f"cannot {verb} owned by the superuser because they are required by the database system"
        raise SqlError(SqlState.DEPENDENT_OBJECTS_STILL_EXIST, message)
    return [each for each in securables(editor.catalog).values() if each.acl(editor.catalog).owner in roles]


def reassign_owned(editor: Editor, statement: ReassignOwned) -> None:
    targets, owner = owned_by(editor, statement.roles, "reassign objects"), editor.role(statement.owner)
    if not editor.access.acts_as(editor.actor, owner.id):
        raise denied("permission denied to reassign objects")
    for target in targets:
        set_owner(editor, SetOwner(statement.tag, target.id, owner.name))


def strip_grants(editor: Editor, names: RoleNames) -> None:
    """Takes from the roles all that they were granted, and their default privileges."""
    roles, access = [editor.role(name).id for name in names], editor.access

    def stripped(acl: Acl) -> Acl:
        kept = (each for each in acl.grants if each.grantee not in roles or each.grantee == acl.owner)
        return _pruned(access, Acl(acl.owner, tuple(kept)))

    defaults = (
        DefaultAcl(each.kind, each.schema, stripped(each.acl))
        for each in access.defaults
        if each.acl.owner not in roles
    )
    editor.change(
        acls={id: stripped(acl) for id, acl in access.acls.items()},
        defaults=tuple(
            each for each in defaults if each.acl != _baseline(each.kind, each.schema, each.acl.owner)
        ),
    )
