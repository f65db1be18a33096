"""Calls that may never give the same result again. A retraction takes back what was stored for its row.

A stored row is the input row, the result, and any error as its SQLSTATE and message. It has no key, so that
rows are found by their exact bytes: to a function, 1.0 is not 1.00. Input that is never retracted needs none.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ivm.batches.layout import Layout, layout
from ivm.batches.parts import copies_of
from ivm.batches.zset import Ints, Mask, Vector, ZSet, is_true, nulls, present
from ivm.errors import SqlError, SqlState, error_text
from ivm.expr.evaluate import Evaluator
from ivm.operators.questions import Asker, Questions, take_out
from ivm.operators.step import NewTrace, Operator, Step, layout_of, without_failed
from ivm.operators.time.timeline import read_range
from ivm.plan import nodes
from ivm.types import TEXT
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

Groups: TypeAlias = tuple[Rows, Ints, Ints]

_ASK_AGAIN = Rows.of([(b"\xff", 1, 1)]).consolidate()  # A mark that no waiting row can be.


def exactly_grouped(rows: Rows) -> Groups:
    """As `Rows.group`, with all of each row as its key."""
    return rows.under(b"").after_key().group()


def _under(step: Step, trace: Trace, keys: Rows) -> Iterator[tuple[Rows, Ints]]:
    """The rows that begin with each key, and that key's place."""
    done = 0
    while done < len(keys):
        rest = keys.slice(done, len(keys))
        rows, starts = trace.lookup(rest, whole_keys=False, max_rows=step.pace.rows_allowed())
        step.pace.spend(len(rows))
        if rows:
            yield rows, np.arange(done, done + len(starts) - 1).repeat(np.diff(starts))
        done += len(starts) - 1


class _Remember(Operator):
    def __init__(self, node: nodes.Remember, input: Operator, new_trace: NewTrace, insert_only: bool) -> None:
        self.node = node
        self._input = input
        self._insert_only = insert_only
        self._results = new_trace()
        self._width = len(node.input.columns)
        self._rows = layout_of(node.input.columns)
        self._stored = layout((*(each.type for each in node.columns), TEXT))
        self._outcome = self._stored.kinds[-2:]
        self._guard = None if node.guard is None else self._width - 1
        self._named_by = node.input.columns[: self._guard]

    def _split(self, batch: ZSet) -> tuple[ZSet, ZSet | None]:
        """The rows that reach the call, and the output for any others."""
        if self._guard is None or (reached := is_true(batch.columns[self._guard])).all():
            return batch, None
        others, kind = batch.filter(~reached), self._outcome[0]
        return batch.filter(reached), others.extend([nulls(len(others), kind)], [kind])

    def _emit(self, step: Step, stored: ZSet) -> Iterator[ZSet]:
        if output := without_failed(step, stored, self._width + 1, self._named_by):
            yield output


class Remember(_Remember):
    """Delta: each inserted copy of a row with a call's result, each retracted one with a stored result.

    State: each row with its result.
    """

    def __init__(
        self, node: nodes.Remember, input: Operator, new_trace: NewTrace, *, insert_only: bool
    ) -> None:
        super().__init__(node, input, new_trace, insert_only)
        self._call = Evaluator([node.call], node.input.columns)

    def changes(self, step: Step) -> Iterator[ZSet]:
        net = step.pile()  # A row that comes and goes within the step is never called for.
        for batch in self._input.changes(step):
            batch, passed = self._split(batch)
            if passed is not None:
                yield passed
            if batch and self._insert_only:
                yield from self._inserted(step, batch)
            elif batch:
                net.add(self._rows.encode(batch))
        for rows in net:
            if retracted := rows.signed(-1):
                yield from self._retracted(step, retracted)
            if inserted := rows.signed(+1):
                yield from self._inserted(step, self._rows.decode(inserted))

    def _inserted(self, step: Step, batch: ZSet) -> Iterator[ZSet]:
        for copies in copies_of(batch):
            step.pace.spend(len(copies))
            failures: dict[int, SqlError] = {}
            (results,) = self._call(copies, step, failures.__setitem__)
            stored = copies.extend([results, _error_column(failures, len(copies))], self._outcome)
            if not self._insert_only:
                step.state.add(self._results, self._stored.encode(stored))
            yield from self._emit(step, stored)

    def _retracted(self, step: Step, rows: Rows) -> Iterator[ZSet]:
        """Copies of a row may have different results. The first in order go."""
        keys, _, firsts = exactly_grouped(rows)
        wanted = -rows.weights[firsts]
        for found, places in _under(step, step.state[self._results], keys):
            before = found.weights.cumsum() - found.weights
            before -= before[places.searchsorted(places)]
            gone = found.with_weights(-(wanted[places] - before).clip(0, found.weights))
            step.state.add(self._results, gone)
            yield from self._emit(step, self._stored.decode(gone))


def _error_column(failures: Mapping[int, SqlError], count: int) -> Vector:
    if not failures:
        return nulls(count, Kind.TEXT)
    texts: list[str | None] = [None] * count
    for index, error in failures.items():
        if error.state in (SqlState.QUERY_CANCELED, SqlState.ADMIN_SHUTDOWN):
            raise error
        texts[index] = error_text(error)
    return texts


class RememberLater(_Remember, Asker):
    """Delta: a row whose arguments have a result at once, and any other in the tick that brings the result.

    State: each row, as pending, with its result, or with its error. Rows that have the same arguments are all
           in one of these, so an update that leaves the arguments alone asks nothing.
    Cost:  one question for each distinct set of arguments.
    """

    def __init__(
        self, node: nodes.Remember, input: Operator, new_trace: NewTrace, *, insert_only: bool
    ) -> None:
        super().__init__(node, input, new_trace, insert_only)
        self.failed, self.pending = new_trace(), new_trace()
        self.questions = Questions(node.arguments, node.arguments, new_trace)
        self._leading = range(len(node.arguments))
        self._arguments = layout_of(node.arguments)
        self._answers = layout((*self.questions.types, node.output.type, TEXT))

    def changes(self, step: Step) -> Iterator[ZSet]:
        if (marks := step.state[self.questions.marks]).runs:
            for asked, answers in self.questions.answered(step):
                yield from self._release(step, asked, answers)
            if marks.weights_of(_ASK_AGAIN)[0]:
                self._reopen_failed(step)
        # As they were, so that an update's insertion finds the result that its retraction has taken out.
        pending = step.state[self.pending]
        settled = () if self._insert_only else (step.state[self._results], step.state[self.failed])
        for batch in self._input.changes(step):
            batch, passed = self._split(batch)
            if passed is not None:
                yield passed
            keys = self._keys(batch)
            for trace in settled:
                if trace.runs and (found := self._recall(trace, self._stored, batch, keys)):
                    yield from self._settle(step, found[0])
                    keys = self._keys(batch := found[1])
            if batch:
                self._ask(step, pending, batch, keys)

    def _keys(self, batch: ZSet) -> Groups:
        return exactly_grouped(self._arguments.encode(batch.select(self._leading)))

    @staticmethod
    def _recall(trace: Trace, form: Layout, batch: ZSet, groups: Groups) -> tuple[ZSet, ZSet] | None:
        """The rows, if any, for whose arguments the trace has an outcome, each with that; and the others."""
        keys, places, _ = groups
        found, starts = trace.lookup(keys, limit=1, whole_keys=False)
        if not found:
            return None
        known = (starts[1:] > starts[:-1])[places]
        last = len(form.kinds) - 1
        outcomes = form.decode(found, (last - 1, last)).take(starts[places[known]])
        return batch.filter(known).extend(outcomes.columns, outcomes.kinds), batch.filter(~known)

    def _settle(self, step: Step, stored: ZSet) -> Iterator[ZSet]:
        has_failed = present(stored.columns[-1])
        if has_failed is None:
            has_failed = np.ones(len(stored), np.bool_)
        if has_failed.any():
            step.state.add(self.failed, self._stored.encode(stored.filter(has_failed)))
        if not self._insert_only and not has_failed.all():
            step.state.add(self._results, self._stored.encode(stored.filter(~has_failed)))
        yield from self._emit(step, stored)

    def _ask(self, step: Step, pending: Trace, batch: ZSet, groups: Groups) -> None:
        """Arguments that are pending already have a question."""
        step.state.add(self.pending, self._rows.encode(batch))
        keys, _, firsts = groups
        found, starts = pending.lookup(keys, limit=1, whole_keys=False)
        if new := batch.select(self._leading).take(firsts[starts[1:] == starts[:-1]] if found else firsts):
            self.questions.wait(step, ZSet.of(new.columns, new.kinds, len(new)))

    def _release(self, step: Step, asked: ZSet, answers: Trace) -> Iterator[ZSet]:
        if (found := self._recall(answers, self._answers, asked, self._keys(asked))) is None:
            return
        answered = found[0]
        keys, _, firsts = self._keys(answered)
        for rows, places in _under(step, step.state[self.pending], keys):
            take_out(step, self.pending, rows)
            outcomes = answered.select((-2, -1)).take(firsts[places])
            yield from self._settle(step, self._rows.decode(rows).extend(outcomes.columns, outcomes.kinds))

    def _reopen_failed(self, step: Step) -> None:
        pending = step.state[self.pending]
        for rows in read_range(step, self.failed, b"", None):
            stored = self._stored.decode(rows)
            without_failed(step, stored.with_weights(-stored.weights), self._width + 1, self._named_by)
            self._ask(step, pending, stored.select(range(self._width)), self._keys(stored))
        step.state.changed[self.failed] = EMPTY

    # For the server

    def still_wanted(self, traces: Mapping[int, Trace], arguments: ZSet) -> Mask:
        """Which of them some row waits for. The others' rows have gone since they asked."""
        keys, places, _ = self._keys(arguments)
        starts = traces.get(self.pending, EMPTY).lookup(keys, limit=1, whole_keys=False)[1]
        wanted: Mask = (starts[1:] > starts[:-1])[places]
        return wanted

    def answers(self, asked: Rows, outcomes: Sequence[Any]) -> Rows:
        """From each question's physical value, or its SqlError."""
        values = [None if isinstance(each, SqlError) else each for each in outcomes]
        errors = [error_text(each) if isinstance(each, SqlError) else None for each in outcomes]
        return self._answers.encode(self.questions.arguments(asked).extend([values, errors], self._outcome))

    def ask_again(self, changes: Workspace) -> None:
        """For the rows whose calls have failed."""
        self.questions.answer(changes, _ASK_AGAIN, ())
