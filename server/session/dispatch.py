"""Where every statement starts: its privileges are checked, and it goes to whatever runs its kind."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any

from ivm.errors import unsupported
from ivm.expr.evaluate import evaluate_constant
from ivm.plan.nodes import Columns
from ivm.sql.bound.access import AccessChange
from ivm.sql.bound.control import Execute, LateCall
from ivm.sql.bound.definitions import Definition
from ivm.sql.bound.rows import CopyFrom, CopyTo
from server.copy.inbound import copy_from_client
from server.copy.outbound import copy_to_client
from server.security.privileges import authorize
from server.session.access import change_access, define
from server.session.control import run_control
from server.session.prepared import Plan
from server.session.session import Session
from server.statements.compile import compile_statement
from server.statements.execution import Outcome


def start(
    session: Session, plan: Plan, params: Sequence[Any], columns: Columns | None, is_last: bool = False
) -> Awaitable[Outcome]:
    """`columns` are those that the client was told to expect. After the last, an implicit block commits."""
    block, statement, role = session.block, plan.statement, session.settings.values.role
    if role not in plan.cleared:
        authorize(plan.catalog, role, statement, plan.reads, plan.locks)
        plan.cleared.add(role)
    if block.failed:
        return run_control(session, plan, params, columns)
    is_alone = is_last and block.transaction is None
    transaction = block.open(session.statement_time)
    if plan.direct:
        transaction.is_one_statement = is_alone
        return session.execute(plan, params)
    if isinstance(statement, Execute):
        return _execute_prepared(session, statement, columns)
    if isinstance(statement, LateCall):
        call = statement.bind(evaluate_constant(statement.name, params, session.invocation(()).environment))
        compiled = compile_statement(call, plan.catalog)
        plan = replace(plan, statement=call, compiled=compiled, direct=True, cleared=set())
        return start(session, plan, params, columns)
    if isinstance(statement, AccessChange):
        return change_access(session, transaction, statement)
    if isinstance(statement, Definition):
        return define(session, transaction, plan, params)
    if isinstance(statement, CopyFrom):
        assert plan.compiled is not None
        block.has_read = True
        return copy_from_client(
            session.channel, transaction, statement, plan.compiled, session.invocation(())
        )
    if isinstance(statement, CopyTo):
        assert plan.compiled is not None and plan.compiled.columns is not None
        source, invocation = session.execute(plan, params), session.invocation(())
        return copy_to_client(session.channel, source, plan.compiled.columns, statement.options, invocation)
    return run_control(session, plan, params, columns)


async def _execute_prepared(session: Session, statement: Execute, columns: Columns | None) -> Outcome:
    prepared = session.statement(statement.name.encode())
    if prepared is None:
        return Outcome("EXECUTE")
    if prepared.plan is not None and prepared.plan.columns != columns:
        raise unsupported("EXECUTE of a statement that was prepared after it was bound")
    plan = session.current_plan(prepared) or await session.replan(prepared)
    if isinstance(plan.statement, Execute):
        raise unsupported("EXECUTE of an EXECUTE")
    environment = session.invocation(()).environment
    params = [evaluate_constant(each, (), environment) for each in statement.arguments(plan.param_types)]
    return await start(session, plan, params, columns)
