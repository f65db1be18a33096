"""The thread that answers one view's questions. See `ivm.operators.questions`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ivm.catalog import Catalog
from ivm.environment import Environment
from ivm.operators.questions import Asker, Questions
from ivm.operators.remember import RememberLater
from ivm.operators.time.lookup_join import LookupJoin
from ivm.python.keys import callee_of
from ivm.views.view import View
from ivm.writes.edit import Edit
from server.connectors.lookups import LookupDesk
from server.connectors.options import Options
from server.connectors.runner import Runner, State, Superseded
from server.connectors.tables import Site
from server.models.desk import CallDesk, Unusable
from server.snapshot import Instant, Snapshot
from storage.kernel.rows import Rows
from storage.trace import EMPTY

if TYPE_CHECKING:
    from server.database import Database

Commit = Callable[
    [Rows, Sequence[Rows]], None
]  # Takes waiting rows and their answers, and makes them durable.


class Desk(Protocol):
    """Where one operator's questions go."""

    @property
    def is_full(self) -> bool:
        """It can take no more until it has an answer, and will then raise the alarm itself."""

    def serve(self, snapshot: Snapshot, commit: Commit) -> float | None:
        """A bounded amount of work. Returns the seconds until it has more, if it knows of any."""

    def close(self) -> None: ...


class _Flush(NamedTuple):
    """How far it has got with one FLUSH. An operator's results may be the next one's questions."""

    number: int
    place: int
    time: int  # The rows that came to that operator after this are not waited for.


class Answerer(Runner):
    def __init__(self, database: Database, site: Site, view: View, catalog: Catalog) -> None:
        self.view = view
        lookups = (each.lookup for each in view.askers if isinstance(each, LookupJoin))
        self.tables = {lookup.table: catalog.relations[lookup.table] for lookup in lookups}
        names = ", ".join(table.name for table in self.tables.values())
        title = f"the lookup in {names}" if names else f"the caller for {view.relation.describe()}"
        super().__init__(database, site, title, Options({}))
        calls = (each.node.call for each in view.askers if isinstance(each, RememberLater))
        models = tuple(catalog.models.get(callee_of(call.function).model) for call in calls)
        self.definition = view.maintenance, tuple(self.tables.values()), models
        self.asked = 0  # The loop counts this up,
        self.answered = 0  # and this follows once no row waits that did then.
        self._catalog = catalog
        self._desks: Sequence[Desk] = ()

    def has_rows(self) -> bool:
        traces = self.database.published.traces
        return any(traces.get(each.questions.waiting, EMPTY).runs for each in self.view.askers)

    def has_work(self) -> bool:
        return self.has_rows() and not (self._desks and all(desk.is_full for desk in self._desks))

    def attempt(self) -> None:
        self.on_loop(self.database.sync)  # An answer may still be on its way.
        with ExitStack() as opened:
            self._desks = [opened.enter_context(closing(self._desk(each))) for each in self.view.askers]
            flush = _Flush(self.answered, len(self._desks), 0)
            while not self.stopping:
                self.alarm.clear()
                waits = []
                for asker, desk in zip(self.view.askers, self._desks, strict=True):
                    if not self.stopping and not self._has_failed(snapshot := self.database.published):
                        waits.append(desk.serve(snapshot, partial(self._commit, asker.questions)))
                flush = self._followed(flush)
                if self.state is State.STARTING or not self.has_rows():
                    self.note_progress()
                if not self.stopping:
                    self.alarm.wait(min((each for each in waits if each is not None), default=None))

    def note_error(self, error: Exception, state: State) -> None:
        """FLUSH does not wait for what only an operator can mend."""
        super().note_error(error, State.PAUSED if isinstance(error, Unusable) else state)

    def _desk(self, asker: Asker) -> Desk:
        if isinstance(asker, RememberLater):
            return CallDesk(asker, self.database.connectors.callers, self._catalog, self.alarm.set)
        assert isinstance(asker, LookupJoin)
        return LookupDesk(asker, self.site, self._catalog)

    def _has_failed(self, snapshot: Snapshot) -> bool:
        return bool(snapshot.traces.get(self.view.maintenance.failure, EMPTY).runs)

    def _followed(self, flush: _Flush) -> _Flush:
        askers = self.view.askers
        while True:
            asked, snapshot = self.asked, self.database.published
            if flush.place == len(askers):
                self.answered = flush.number
                if asked == flush.number:
                    return flush
                flush = _Flush(asked, 0, snapshot.time)
            questions = askers[flush.place].questions
            oldest = questions.oldest(snapshot.traces.get(questions.waiting, EMPTY))
            if oldest is not None and oldest <= flush.time and not self._has_failed(snapshot):
                return flush
            flush = _Flush(flush.number, flush.place + 1, snapshot.time)

    def _commit(self, questions: Questions, waiting: Rows, answers: Sequence[Rows]) -> None:
        view, tables = self.view, self.tables

        def write(instant: Instant, edit: Edit) -> None:
            relations = instant.catalog.relations
            if (
                view.relation.id not in relations
                or relations[view.relation.id].maintenance != view.maintenance
                or any(relations[id] != table for id, table in tables.items())
            ):
                raise Superseded
            edit.pace.spend(len(waiting) + sum(map(len, answers)))
            questions.answer(edit.added, waiting, answers)

        async def commit() -> None:
            transaction = self.database.begin()
            invocation = self.invocation(Environment(view.maintenance.locale))
            try:
                await transaction.write(None, [*tables, view.relation.id], write, invocation)
            except BaseException:
                transaction.rollback()
                raise
            await (transaction.commit() or self.database.sync())

        self.on_loop(commit)
        self.note_progress()
