"""Statements that wait for sources and jobs: FLUSH, and those that have just started or ended one."""

from __future__ import annotations

import time as clock
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from ivm.errors import SqlError, SqlState
from server.connectors.answerer import Answerer
from server.connectors.delivery import Deliverer, changelog_of
from server.connectors.ingestion import Ingestion
from server.connectors.runner import Runner, State
from server.connectors.runtime import reaches_outside
from server.feeds import entries
from server.statements.execution import Invocation
from server.waiting import Signal

if TYPE_CHECKING:
    from server.database import Database

_POLL_SECONDS = 0.004
_ENDING_SECONDS = 10.0


async def _until(condition: Callable[[], bool], invocation: Invocation) -> None:
    while not condition():
        await Signal().wait(invocation.interrupt, _POLL_SECONDS)


def _trouble(runner: Runner, state: SqlState, hint: str | None = None) -> SqlError:
    assert runner.error is not None
    message = f"{runner.title} {'has' if runner.state is State.FAILED else 'is'} {runner.state}"
    return SqlError(state, f"{message}: {runner.error.message}", detail=runner.error.detail, hint=hint)


class _Flush:
    def __init__(self, database: Database, invocation: Invocation) -> None:
        self._database = database
        self._invocation = invocation
        self._goals: dict[Runner, tuple[int, int]] = {}  # What each was asked, and its failures before.
        self._warned: set[Runner] = set()

    async def run(self) -> None:
        """A job may feed another, also through a topic, so it goes on while jobs find something new."""
        database, flushed = self._database, 0
        for _ in range(len(database.catalog.jobs) + 1):
            jobs = self._jobs()  # An INSERT's job may end, and be gone, while the sources are waited for.
            await database.sync()
            await self._wait(Ingestion)
            await database.sync()
            for _ in range(len(database.connectors.answerers)):  # One's results may be another's questions.
                await self._wait(Answerer)
            jobs += self._jobs()
            await self._wait(Deliverer)
            if all(each.position <= flushed for each in jobs):
                return
            flushed = max(each.position for each in jobs)

    def _jobs(self) -> list[Deliverer]:
        return [each for each in self._database.connectors.runners.values() if isinstance(each, Deliverer)]

    async def _wait(self, kind: type[Runner]) -> None:
        self._goals = {}
        runtime = self._database.connectors

        def is_done() -> bool:
            runners = (each for each in runtime.runners.values() if isinstance(each, kind))
            return not [each for each in runners if not self._has_reached(each)]

        await _until(is_done, self._invocation)

    def _has_reached(self, runner: Runner) -> bool:
        if runner not in self._goals:
            self._goals[runner] = self._ask(runner), runner.failures
            runner.hurry()
        goal, failures = self._goals[runner]
        if runner.state is State.FAILED or (runner.state is State.PAUSED and runner.failures > failures):
            raise _trouble(runner, SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE)
        if runner.state is State.RETRYING and runner.failures > failures and runner not in self._warned:
            self._warned.add(runner)
            self._invocation.notify("WARNING", _trouble(runner, SqlState.WARNING, "FLUSH goes on waiting."))
        if isinstance(runner, Deliverer):
            return runner.reached >= goal and not runner.job.once
        assert isinstance(runner, Ingestion | Answerer)
        return runner.answered >= goal or runner.state is State.FINISHED

    def _ask(self, runner: Runner) -> int:
        if isinstance(runner, Deliverer):
            runner.wanted = self._database.published.time
            return runner.wanted
        assert isinstance(runner, Ingestion | Answerer)
        runner.asked += 1
        return runner.asked


async def flush(database: Database, invocation: Invocation) -> None:
    if database.connectors.paused and reaches_outside(database.catalog):
        invocation.notify("WARNING", SqlError(SqlState.WARNING, "the server was started with --paused"))
    await _Flush(database, invocation).run()


def _has_ended(runner: Runner) -> bool:
    """A clean-up that has failed goes on trying by itself."""
    return not runner.alive or (runner.error is not None and not runner.stopping)


async def settle(database: Database, ids: Collection[int], invocation: Invocation) -> None:
    """After the commit that made, changed or dropped these entries, which nothing here can undo.

    New jobs pass on the rows that were already stored, and what has stopped is closed and cleaned up.
    """
    runtime, time = database.connectors, database.published.time
    if not runtime.runners and not runtime.leaving:
        return
    runtime.retry(ids)
    ending = [runner for runner, former in runtime.leaving.items() if not set(former).isdisjoint(ids)]
    jobs = [
        id
        for id, job in database.catalog.jobs.items()
        if id in ids
        and not job.stopped
        and not runtime.paused
        and database.changelogs.acknowledged(job) is None
        and entries.first_time(changelog_of(job, database.published), 0) is not None
    ]

    def has_passed(id: int) -> bool:
        job = database.catalog.jobs.get(id)
        if job is None or job.stopped:
            return True
        if isinstance(runner := runtime.runners.get(id), Deliverer):
            if runner.wanted < time:
                runner.wanted = time
                runner.alarm.set()
            return runner.error is not None or (runner.reached >= time and not job.once)
        return any(each.error and each.title == job.describe() for each in runtime.runners.values())

    deadline = clock.monotonic() + _ENDING_SECONDS
    try:
        await _until(lambda: clock.monotonic() > deadline or all(map(_has_ended, ending)), invocation)
        await _until(lambda: all(map(has_passed, jobs)), invocation)
    except SqlError as error:
        invocation.notify("WARNING", SqlError(SqlState.WARNING, f"committed, and then: {error.message}"))
    for runner in [
        *filter(None, map(runtime.runners.get, jobs)),
        *(each for each in ending if not each.stopping),
    ]:
        if runner.error is not None:
            invocation.notify("WARNING", _trouble(runner, SqlState.WARNING))
