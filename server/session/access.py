"""Runs the statements that change roles and privileges, and gives new objects their owner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ivm.catalog import PRIVILEGES_ID, FirstAcl, Privileges
from ivm.catalog.access import SUPERUSER
from ivm.catalog.securables import Securable
from ivm.sql.bound import access as sql
from ivm.sql.bound.definitions import CreateSchema, Drop, Target
from server.definitions.draft import Draft, run_draft
from server.security import grants, roles
from server.security.editor import Editor
from server.session.prepared import Plan
from server.session.session import Session
from server.statements.compile import compile_statement
from server.statements.execution import Outcome
from server.transactions.transaction import Transaction

_EDITS: dict[type, Callable[[Editor, Any], None]] = {
    sql.CreateRole: roles.create_role,
    sql.AlterRole: roles.alter_role,
    sql.SetForRole: roles.set_for_role,
    sql.DropRoles: roles.drop_roles,
    sql.ChangeMembers: roles.change_members,
    sql.ChangeGrants: grants.change_grants,
    sql.ChangeDefaults: grants.change_defaults,
    sql.SetOwner: grants.set_owner,
    sql.ReassignOwned: grants.reassign_owned,
    sql.DropOwned: lambda editor, statement: grants.strip_grants(editor, statement.roles),
}


def _editor(session: Session, draft: Draft) -> Editor:
    values = session.settings.values
    session_roles = values.session_role, session.login.role
    return Editor(draft.catalog, values.role, session_roles, draft.new_id, draft.notices)


async def _edit(session: Session, transaction: Transaction, step: Callable[[Editor], None]) -> None:
    def edit(draft: Draft) -> str:
        editor, before = _editor(session, draft), draft.catalog.access
        grants.forget_dropped(editor)
        step(editor)
        if editor.access != before:
            draft.locks[PRIVILEGES_ID] = True
            draft.locks.update(
                (("role", id), True) for id in before.roles.keys() - editor.access.roles.keys()
            )
            draft.put(Privileges(PRIVILEGES_ID, "", editor.access))
        return "a change of privileges"

    await run_draft(transaction, None, edit, session.invocation(()))


def _adopt(session: Session, created: Sequence[int], named: sql.RoleName | None, draft: Draft) -> str:
    editor = _editor(session, draft)
    grants.adopt(editor, created, named)
    for id in created:
        if (acl := editor.access.acls.get(id)) is not None:
            draft.put(FirstAcl(draft.new_id(), "", id, acl))
            roles = (acl.owner, *(grant.grantee for grant in acl.grants))
            draft.locks.update(
                (("role", role), False) for role in roles
            )  # DROP ROLE has to wait, and see it.
    return "a change of privileges"


async def define(session: Session, transaction: Transaction, plan: Plan, params: Sequence[Any]) -> Outcome:
    role = session.settings.values.role
    outcome = await session.execute(plan, params)
    named = plan.statement.owner if isinstance(plan.statement, CreateSchema) else None
    if named is not None or role != SUPERUSER or transaction.catalog.access.defaults:
        created = [
            id
            for id, entry in transaction.changes.entries.items()
            if entry and id not in plan.catalog.entries
        ]
        if created:
            await run_draft(
                transaction, None, partial(_adopt, session, created, named), session.invocation(())
            )
    return outcome


async def change_access(session: Session, transaction: Transaction, statement: sql.AccessChange) -> Outcome:
    transaction.check_writable(statement.tag)
    if isinstance(statement, sql.SetForRole) and statement.name and statement.value is not None:
        statement = replace(statement, value=session.settings.checked(statement.name, statement.value))
    if isinstance(statement, sql.DropOwned):
        await _drop_owned(session, transaction, statement)
    await _edit(session, transaction, lambda editor: _EDITS[type(statement)](editor, statement))
    return Outcome(statement.tag)


async def _drop_owned(session: Session, transaction: Transaction, statement: sql.DropOwned) -> None:
    """The newest first, since an object depends only on older ones."""
    owned: list[Securable] = []
    await _edit(
        session,
        transaction,
        lambda editor: owned.extend(grants.owned_by(editor, statement.roles, "drop objects")),
    )
    for each in sorted(owned, reverse=True):
        if each.id in transaction.catalog.entries:
            drop = Drop(each.noun, (Target(each.id),), (), statement.cascade)
            compiled = compile_statement(drop, transaction.catalog)
            await transaction.execute(compiled, session.invocation(()))
