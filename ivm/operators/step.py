"""One step of a circuit: what has changed, where the state is, and where errors go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from ivm.batches.layout import Layout, keys_at, layout
from ivm.batches.pile import Pile
from ivm.batches.zset import Sizes, Vector, ZSet, as_list, present
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState, error_from, error_text
from ivm.expr.evaluate import Evaluator
from ivm.expr.evaluate_arrays import working_values
from ivm.expr.nodes import Column
from ivm.plan.time.frontiers import Clock
from ivm.python.host import Stopped
from ivm.types import TEXT, definition
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

# SQLSTATE, message, and the failing row as text. Retracting the row fails alike, which cancels the error.
ERRORS = layout((TEXT, TEXT, TEXT))
_INTERRUPTIONS = (SqlState.QUERY_CANCELED, SqlState.ADMIN_SHUTDOWN)
_NO_TIMES = Clock({}, {}, 0)
FAIR_PAIRS = 16
MAX_LATE_ROWS = 1000  # That a view lists.


class TooMuchWork(Exception):
    """The step is over its allowance. Nothing has changed, so it can be run again where it may take long."""


class Pace:
    """Told of the work that a step does, so that it can stop it."""

    __slots__ = ()

    def spend(self, rows: int) -> None:
        pass

    def expect_delay(self) -> None:
        pass

    def rows_allowed(self) -> int:
        """The most that is worth reading at once."""
        return Sizes.batch_rows

    def explode(self) -> None:
        """A join is multiplying its rows. Nobody could cancel this step, and every writer waits for it."""
        raise SqlError(
            SqlState.OUT_OF_MEMORY,
            "a join has exploded: too many rows on both sides match one another",
            detail=f"The limit is {Sizes.surplus_pairs:,} pairs, plus {FAIR_PAIRS} for each row read.",
            hint="Check its condition for a missing key. A larger --memory raises the limit.",
        )


class Allowance(Pace, Struct, eq=False, gc=False):
    _left: int  # Rows.

    def spend(self, rows: int) -> None:
        self._left -= rows
        if self._left < 0:
            raise TooMuchWork

    def expect_delay(self) -> None:
        raise TooMuchWork

    def explode(self) -> None:
        raise TooMuchWork

    def rows_allowed(self) -> int:
        return self._left + 1 if self._left < Sizes.batch_rows else Sizes.batch_rows


class Inputs(Struct, eq=False):
    """The relations' traces before and after a change. With no `before`, all that they hold is new."""

    after: Workspace
    before: Mapping[int, Trace] | None = None
    deltas: Mapping[int, Iterable[Rows]] | None = None  # Without them, the two versions are compared.

    def earlier(self, trace_id: int) -> Trace:
        return EMPTY if self.before is None else self.before.get(trace_id, EMPTY)

    def delta(self, trace_id: int, max_rows: int) -> Iterable[Rows]:
        if self.deltas is not None:
            return self.deltas.get(trace_id, ())
        return self.after[trace_id].since(
            self.earlier(trace_id), max_rows=max_rows, max_bytes=Sizes.batch_bytes
        )


class Step(Struct, eq=False):
    inputs: Inputs
    state: Workspace
    pace: Pace
    environment: Environment
    params: Sequence[Any] = ()
    errors_stand: bool = False  # No row will be retracted, so the first error can be raised.
    clock: Clock = _NO_TIMES  # Only a materialized view's steps have times.
    late: list[tuple[str, str]] | None = None  # Where such a view gathers why each row was late, and the row.
    tally: list[int] | None = None  # Where gauges count, if anyone wants to know.
    stopwatch: Callable[[], int] | None = None  # With a tally.
    errors: Pile | None = None
    surplus_pairs: int = 0
    shared: dict[Operator, Pile] = {}
    rounds: Mapping[int, Sequence[ZSet]] = {}  # In a round of a recursion: its input, by its id.

    @property
    def first(self) -> bool:
        return self.inputs.before is None

    def expect_delay(self) -> None:
        self.pace.expect_delay()

    def note_surplus(self, pairs: int) -> None:
        """A join forms these beyond FAIR_PAIRS for each row that it has read."""
        self.surplus_pairs += pairs
        if self.surplus_pairs > Sizes.surplus_pairs:
            self.pace.explode()

    def pile(self) -> Pile:
        return Pile(self.state.spill)

    def evaluate(
        self, evaluator: Evaluator, batch: ZSet, columns: Sequence[Column]
    ) -> tuple[list[Vector], dict[int, SqlError]]:
        """Also returns the rows that failed, which it has recorded and given nulls."""
        failures: dict[int, SqlError] = {}
        results = evaluator(batch, self, None if self.errors_stand else failures.__setitem__)
        if failures:
            self.fail(batch, columns, failures)
        return results, failures

    def fail(self, batch: ZSet, columns: Sequence[Column], failures: Mapping[int, SqlError]) -> None:
        for error in failures.values():
            if self.errors_stand or error.state in _INTERRUPTIONS or isinstance(error, Stopped):
                raise error
        failed = batch.take(np.fromiter(failures, np.int64))
        texts = self._row_texts(failed, columns)
        states = [str(error.state) for error in failures.values()]
        messages = [error_text(error)[5:] for error in failures.values()]
        self.errors = self.errors or self.pile()
        self.errors.add(ERRORS.encode(ZSet([states, messages, texts], ERRORS.kinds, failed.weights)))

    def reject(self, batch: ZSet, columns: Sequence[Column], reason: str) -> None:
        """Lists rows that an operator has left out because of their times."""
        if self.late is not None and batch and (room := MAX_LATE_ROWS - len(self.late)):
            copies = np.arange(len(batch)).repeat(batch.weights.clip(0, room))[:room]
            self.late += [(reason, text) for text in self._row_texts(batch.take(copies), columns)]

    def _row_texts(self, batch: ZSet, columns: Sequence[Column]) -> list[str]:
        fields = [self._texts(vector, column) for vector, column in zip(batch.columns, columns, strict=True)]
        return [", ".join(field[index] for field in fields) for index in range(len(batch))]

    def _texts(self, vector: Vector, column: Column) -> list[str]:
        form, locale = definition(column.type), self.environment.locale
        values = working_values(vector, column.type)
        return [f"{column.name} = {'null' if each is None else form.format(each, locale)}" for each in values]


def failure_mark(error: SqlError) -> Rows:
    """The error of a whole view, not of one row."""
    return ERRORS.encode(ZSet.of([[str(error.state)], [error_text(error)[5:4000]], [None]], ERRORS.kinds, 1))


def raise_first(errors: Iterable[Rows], view: str | None = None) -> None:
    """Raises the first of some recorded errors, if there is one."""
    for rows in errors:
        if standing := rows.signed(+1):
            state, message, row = ERRORS.decode_values(standing.slice(0, 1))
            error = error_from(state + message)
            if view is not None and row is None:
                error.message = f'materialized view "{view}" has failed: {error.message}'
                error.hint = "REFRESH MATERIALIZED VIEW rebuilds it."
            elif view is not None:
                error.detail = f'Materialized view "{view}" cannot compute a row from ({row[:1000]}).'
                error.hint = "Fix or delete the row, or set the view's on_error option to 'skip'."
            error.args = (error.message,)
            raise error


def without(batch: ZSet, failures: Mapping[int, SqlError]) -> ZSet:
    kept = np.ones(len(batch), np.bool_)
    kept[list(failures)] = False
    return batch.filter(kept)


def without_failed(step: Step, batch: ZSet, width: int, named_by: Sequence[Column]) -> ZSet:
    """Each column past `width` is null, or a SQLSTATE and message, which makes its row an error.

    `named_by` are the first columns, by which the error shows its row.
    """
    if len(batch.columns) == width:
        return batch
    failures = {
        index: error_from(text)
        for vector in batch.columns[width:]
        if (failed := present(vector)) is None or failed.any()
        for index, text in enumerate(as_list(vector, Kind.TEXT))
        if text is not None
    }
    batch = batch.select(range(width))
    if not failures:
        return batch
    step.fail(batch.select(range(len(named_by))), named_by, failures)
    return without(batch, failures)


class Operator:
    """All its state is in the step's traces, so one circuit serves any number of steps."""

    def changes(self, step: Step) -> Iterator[ZSet]:
        """The change to its output, in bounded batches, none empty. Later ones may cancel earlier ones."""
        raise NotImplementedError


class Timed(Operator):
    """An operator that the passing of time alone can give work to."""

    def is_due(self, step: Step) -> bool:
        raise NotImplementedError


NewTrace = Callable[[], int]


def positions_of(wanted: Iterable[Column], columns: Sequence[Column]) -> list[int]:
    places = {column.id: position for position, column in enumerate(columns)}
    return [places[column.id] for column in wanted]


def layout_of(columns: Sequence[Column], key_count: int = 0) -> Layout:
    """Keyed by the first columns."""
    return layout(tuple(column.type for column in columns), keys_at(range(key_count)))
