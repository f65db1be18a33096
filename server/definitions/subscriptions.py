"""CREATE SUBSCRIPTION. Its position is kept by `server.feeds.changelog`, from the tick that commits it."""

from ivm.catalog import Subscription
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.definitions import CreateSubscription
from server.definitions.draft import Draft


def create_subscription(statement: CreateSubscription, draft: Draft) -> str:
    name = statement.name
    if any(relation.name == name for relation in draft.catalog.listed.values()):
        hint = "SUBSCRIBE takes either, so a subscription needs a name of its own."
        raise SqlError(SqlState.DUPLICATE_TABLE, f'relation "{name}" already exists', hint=hint)
    if ("subscription", name) not in draft.catalog.named:
        draft.put(Subscription(draft.new_id(), name, statement.relation, statement.max_lag))
    elif statement.if_not_exists:
        draft.notice(f'subscription "{name}" already exists, skipping', SqlState.DUPLICATE_OBJECT)
    else:
        raise SqlError(SqlState.DUPLICATE_OBJECT, f'subscription "{name}" already exists')
    return "CREATE SUBSCRIPTION"
