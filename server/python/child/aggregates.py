"""Runs a user's aggregate: a class with `accumulate` and `result`, and perhaps `retract`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ivm.batches.zset import Vector
from ivm.errors import SqlError, SqlState
from ivm.python import state
from ivm.python.columns import Failures, from_python, to_python
from ivm.python.host import Stopped
from ivm.types import SqlType
from server.python.child.functions import Outcome, Types, named
from server.python.child.main import progress
from server.python.child.tracebacks import explained


class _Calls:
    """Makes the calls of one request, and counts them so that each has the whole timeout."""

    def __init__(self, user: type, name: str, types: Types, args: Sequence[Vector]) -> None:
        self._user, self._name = user, name
        self.unreadable: Failures = {}
        columns = [to_python(vector, type, self.unreadable) for vector, type in zip(args, types, strict=True)]
        self._rows = list(zip(*columns, strict=True))
        self.made = 0

    def new(self, stored: bytes | None = None) -> Any:
        """`__init__` runs either way, and stored attributes then replace those that it has set."""
        self.made += 1
        instance = self._user()
        if stored is not None:
            vars(instance).update(state.unpack(stored))
        return instance

    def apply(self, method: Any, index: int, copies: int = 1) -> None:
        if index in self.unreadable:
            raise self.unreadable[index]
        for _ in range(copies):
            self.made += 1
            method(*self._rows[index])

    def update(self, stored: bytes | None, rows: range, weights: list[int], failed: Failures) -> Any:
        """A row that fails may have left the instance half changed, so the others are then applied anew."""
        for is_last in (False, True):
            instance, known = self.new(stored), len(failed)
            for index in rows:
                if (weight := weights[index]) < 0:
                    self.apply(instance.retract, index, -weight)
                elif index not in failed:
                    try:
                        self.apply(instance.accumulate, index, weight)
                    except BaseException as error:
                        if is_last:
                            raise
                        failed[index] = explained(error, self._name)
            if len(failed) == known:
                break
        return instance


def collect(
    user: type,
    name: str,
    types: Types,
    result: SqlType,
    args: Sequence[Vector],
    groups: Sequence[Sequence[int]],
) -> Outcome:
    """From all of each group's rows. A group is given by the start and stop of each of its stretches."""
    calls, failures, values = _Calls(user, name, types, args), Failures(), list[Any]([None] * len(groups))
    with progress(lambda: calls.made):
        for place, bounds in enumerate(groups):
            rows = [index for span in map(range, bounds[::2], bounds[1::2]) for index in span]
            if not rows:
                continue
            try:
                instance = calls.new()
                for index in rows:
                    calls.apply(instance.accumulate, index)
                values[place] = instance.result()
            except BaseException as error:
                failures[place] = explained(error, name)
    return from_python(values, result, failures), named(failures, name)


def update(
    user: type,
    name: str,
    types: Types,
    result: SqlType,
    args: Sequence[Vector],
    weights: list[int],
    bounds: list[int],
    states: list[bytes | None],
    counts: list[int],
) -> tuple[Outcome, list[bytes | None], list[int], Failures]:
    """From each group's state and count of rows, and the changes between its bounds, retractions first.

    Besides the results it gives the new states and counts, and the rows that `accumulate` has refused.
    """
    calls, failures, refused = _Calls(user, name, types, args), Failures(), Failures()
    values: list[Any] = [None] * len(states)
    with progress(lambda: calls.made):
        for group, rows in enumerate(map(range, bounds, bounds[1:])):
            kept = counts[group] + sum(min(weights[index], 0) for index in rows)
            if not kept:  # Nothing is left, so no trace of what was there should be.
                states[group] = None
                rows = range(rows.start + sum(weights[index] < 0 for index in rows), rows.stop)
            counts[group] = kept + sum(max(weights[index], 0) for index in rows)
            if not counts[group]:
                continue
            failed: Failures = {}
            try:
                instance = calls.update(states[group], rows, weights, failed)
                counts[group] -= sum(weights[index] for index in failed)
                states[group] = state.pack(vars(instance)) if counts[group] else None
            except BaseException as error:
                raise _state_lost(explained(error, name), name) from None
            refused.update(failed)
            try:
                values[group] = instance.result() if counts[group] else None
            except BaseException as error:
                failures[group] = explained(error, name)
    return (from_python(values, result, failures), named(failures, name)), states, counts, refused


def _state_lost(error: SqlError, name: str) -> Stopped:
    message = f'aggregate "{name}" could not update its state: {error.message}'
    return Stopped(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message, hint=error.hint, context=error.context)
