"""CREATE FUNCTION."""

from msgspec.structs import replace

from ivm.catalog import Relation
from ivm.errors import SqlError, SqlState
from ivm.sql.statements import CreateFunction
from ivm.sql.table_statements import Place
from server.definitions.draft import Draft
from server.definitions.names import settled


def create_function(statement: CreateFunction, draft: Draft) -> str:
    routine = statement.routine
    old = draft.catalog.entries.get(routine.id) if routine.id else None
    if old is None:
        schema, _ = settled(draft, Place(routine.schema, routine.name))
        draft.put(replace(routine, id=draft.new_id(), schema=schema))
    elif not statement.replace:
        message = f'function "{routine.name}" already exists with same argument types'
        raise SqlError(SqlState.DUPLICATE_FUNCTION, message)
    elif routine != old:
        # They hold its old body, and a view's rows came from it.
        users = [each for each in draft.catalog.dependants.get(old.id, ()) if isinstance(each, Relation)]
        if users:
            raise SqlError(
                SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
                f"cannot change {old.describe()} because other objects depend on it",
                detail="\n".join(f"{each.describe()} depends on {old.describe()}" for each in users),
                hint="Give the new function another name, and replace the views with ones that call it.",
            )
        draft.put(routine)
    return "CREATE FUNCTION"
