"""CREATE FUNCTION."""

from functools import partial

from msgspec.structs import replace

from ivm.catalog import Job, Relation, Routine
from ivm.catalog.wording import Wording
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.session import session_of
from ivm.sql.bound.definitions import CreateFunction
from ivm.sql.bound.tables import Place
from ivm.sql.parsing.respelling import body_text
from server.definitions.draft import Draft, run_draft
from server.definitions.names import settled
from server.definitions.wording import wording_of
from server.python.creation import examined
from server.statements.execution import Invocation, Outcome
from server.transactions.transaction import Compiled, Transaction


class CompiledFunction(Compiled):
    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        statement, database = self.statement, transaction.database
        assert isinstance(statement, CreateFunction)
        routine = statement.routine
        if (
            statement.fault
            and session_of(invocation.environment).get_setting("check_function_bodies") == "on"
        ):
            raise statement.fault
        if routine.code is not None:
            transaction.check_writable("CREATE FUNCTION")
            database.python.reload_for(routine.code, replaces=statement.replace and routine.id != 0)
            routine = await database.workers.run(
                lambda pace, spill: examined(statement.routine, pace.expect_delay), invocation.interrupt
            )
        return await run_draft(transaction, self, partial(_create, routine, statement.replace), invocation)


def _create(routine: Routine, replaces: bool, draft: Draft) -> str:
    old = draft.catalog.entries.get(routine.id) if routine.id else None
    for other in draft.catalog.routines_by_name.get(routine.name, ()):
        if other.schema == routine.schema and other.is_aggregate != routine.is_aggregate:
            if other is not old:
                raise unsupported("an aggregate and another kind of function under one name")
            if replaces:
                raise SqlError(SqlState.WRONG_OBJECT_TYPE, "cannot change routine kind")
    if routine.standard_body:
        routine = replace(routine, wording=Wording(wording_of(routine.depends_on, draft).named))
    if not isinstance(old, Routine):
        schema, _ = settled(draft, Place(routine.schema, routine.name))
        draft.put(replace(routine, id=draft.new_id(), schema=schema))
    elif not replaces:
        message = f'function "{routine.name}" already exists with same argument types'
        raise SqlError(SqlState.DUPLICATE_FUNCTION, message)
    elif routine != replace(old, body=body_text(old, draft.namespace), wording=routine.wording):
        # They hold its old body, and a view's rows came from it.
        dependants = draft.catalog.dependants.get(old.id, ())
        users = [each for each in dependants if isinstance(each, Relation | Job)]
        if users:
            raise SqlError(
                SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
                f"cannot change {old.describe()} because other objects depend on it",
                detail="\n".join(f"{each.describe()} depends on {old.describe()}" for each in users),
                hint="Give the new function another name, and replace the views with ones that call it.",
            )
        draft.put(routine)
    return "CREATE FUNCTION"
