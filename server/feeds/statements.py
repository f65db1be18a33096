"""SUBSCRIBE and ACKNOWLEDGE."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ivm.catalog import Catalog, Subscription
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.evaluate import evaluate_constant
from ivm.expr.nodes import Expr
from ivm.sql.bound.rows import Acknowledge, Subscribe
from ivm.views.dataflow import dataflow_of
from server.feeds import entries
from server.feeds.feed import Feed
from server.feeds.routing import Reader
from server.feeds.subscription import Subscriber, too_far_behind
from server.statements.execution import Invocation, Outcome
from server.transactions.transaction import Compiled, StalePlan, Transaction
from storage.trace import EMPTY
from storage.workspace import Workspace

if TYPE_CHECKING:
    from server.database import Database


def _time(expr: Expr | None, clause: str, invocation: Invocation) -> int | None:
    if expr is None:
        return None
    time: int | None = evaluate_constant(expr, invocation.params, invocation.environment)
    if time is None:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, f"the time after {clause} must not be null")
    return time


def _not_yet(time: int) -> SqlError:
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, f"time {time} has not been reached yet")


class CompiledSubscribe(Compiled):
    statement: Subscribe

    def __init__(self, statement: Subscribe, catalog: Catalog) -> None:
        super().__init__(statement, catalog)
        self._feed = Feed(statement, catalog)
        self.columns = self._feed.envelope.columns
        self._named = (
            None if statement.subscription is None else catalog.subscriptions[statement.subscription]
        )

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        statement, database, feed = self.statement, transaction.database, self._feed
        logs = {relation.id: relation.changelog or 0 for relation in feed.relations}
        needs = {*statement.depends_on, *logs}
        if not needs.isdisjoint(transaction.changes.entries):
            raise unsupported(
                "SUBSCRIBE to something that this transaction has defined", hint="Commit first."
            )
        after, up_to = (
            _time(statement.after, "AFTER", invocation),
            _time(statement.up_to, "UP TO", invocation),
        )
        if after is not None:
            feed.check_resumable()
        max_lag = self._named.max_lag if self._named else statement.max_lag
        reader = Reader(logs, needs, feed.fits, feed.route(invocation), max_lag)
        subscriber = Subscriber(database, feed, reader, invocation, statement.progress, up_to)
        database.changelogs.attach(reader)
        try:
            await database.sync()
            snapshot = database.published
            if reader.ending is not None or not needs.issubset(snapshot.catalog.entries):
                raise StalePlan if transaction.catalog is not self.catalog else _gone()
            dataflow_of(snapshot.catalog).sources(logs).check(Workspace(snapshot.traces))
            send_snapshot = statement.snapshot and after is None
            if after is None and self._named is not None:
                after = self._position(database, self._named)
                send_snapshot &= database.changelogs.acknowledged(self._named) is None
            elif after is None and up_to is not None and up_to < snapshot.time:
                after = up_to  # The rows as of then are the present ones, less the changes since.
                self._check_kept(database, after, "Give UP TO a later time.")
            elif after is not None:
                self._check_kept(database, after, "Leave out AFTER, to start from a snapshot.")
            subscriber.begin(snapshot, snapshot.time if after is None else after, send_snapshot)
        except BaseException:
            subscriber.close()
            raise
        if feed.has_windows:
            message = "windows never close in a subscription to a query, so late rows count, as in a SELECT"
            hint = "To have the watermark close them, subscribe to a materialized view of it."
            invocation.notify("NOTICE", SqlError(SqlState.SUCCESSFUL_COMPLETION, message, hint=hint))
        return Outcome("SUBSCRIBE", subscriber)

    def _position(self, database: Database, subscription: Subscription) -> int:
        position = database.changelogs.position(subscription)
        if self._lost(database, position):
            raise too_far_behind()
        return position

    def _lost(self, database: Database, after: int) -> str | None:
        """The first relation that no longer has all its changes after this time."""
        snapshot, changelogs = database.published, database.changelogs
        for id in (relation.id for relation in self._feed.relations):
            relation = snapshot.catalog.relations[id]
            log = relation.changelog or 0
            first = entries.first_time(snapshot.traces.get(log, EMPTY), after)
            if after < (changelogs.start_of(log) or 0) or (
                first is not None and first <= changelogs.horizon(relation, snapshot.catalog, database.now())
            ):
                return relation.describe()
        return None

    def _check_kept(self, database: Database, after: int, advice: str) -> None:
        if after > database.published.time:
            raise _not_yet(after)
        if (relation := self._lost(database, after)) is not None:
            raise SqlError(
                SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE,
                f"the changes to {relation} after time {after} are no longer kept",
                hint=f"{advice} The history option keeps changes longer.",
            )


def _gone() -> SqlError:
    return SqlError(SqlState.UNDEFINED_TABLE, "what the subscription reads was dropped or altered")


class CompiledAcknowledge(Compiled):
    statement: Acknowledge

    async def run(self, transaction: Transaction, invocation: Invocation) -> Outcome:
        """It takes effect at once, since the transaction that holds the subscriber's cursor may never end."""
        database = transaction.database
        subscription = self.catalog.subscriptions[self.statement.subscription]
        time = _time(self.statement.time, "UP TO", invocation)
        assert time is not None
        if time > database.published.time:
            raise _not_yet(time)
        database.changelogs.acknowledge(subscription, time)
        await database.sync()
        return Outcome("ACKNOWLEDGE")
