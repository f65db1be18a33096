"""Runs a recursion's step once for each round, all within one step of the circuit.

The planner has given the step's rows a last column, the number of the round that they come from, and every
operator that reads them works on each round by itself. So rounds share the operators and their state.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy

import numpy as np

from ivm.batches.zset import ZSet, repeat
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Inputs, Operator, Step
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import Trace


class Limits:
    """What tells an endless recursion. Read at each use, so that tests can shrink them."""

    view_rounds = 1 << 17
    walk_rounds = 1 << 12  # For a view's walk, plus one for each row of the relations that it reads.
    query_rounds = 1 << 20
    size = 256 << 20  # Of all the rounds' rows,
    size_per_stored_byte = 16  # plus this much for the relations that the recursion reads.


_ROW_OVERHEAD = 32
_ROUND_AS_ROWS = 16  # What a round costs, however few rows it has.


def size_of(rows: Rows) -> int:
    """Every copy counts, and a retraction takes back what its row counted for."""
    return int(np.dot(rows.sizes + _ROW_OVERHEAD, rows.weights))


def too_many_rounds(limit: int) -> SqlError:
    return SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"recursive query has not ended after {limit} rounds")


def too_large() -> SqlError:
    return SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, "recursive query has produced more rows than it may")


def in_round(batch: ZSet, width: int, number: int) -> ZSet:
    """The first `width` columns, and the round."""
    columns = [*batch.columns[:width], repeat(number, len(batch), Kind.INT64)]
    return ZSet(columns, [*batch.kinds[:width], Kind.INT64], batch.weights)


class PreviousRound(Operator):
    def __init__(self, loop_id: int) -> None:
        self._loop_id = loop_id

    def changes(self, step: Step) -> Iterator[ZSet]:
        return iter(step.rounds.get(self._loop_id, ()))


class _Settled(Inputs):
    """The relations as a loop's body sees them once it has taken in their changes."""

    loop_id: int = 0

    def earlier(self, trace_id: int) -> Trace:
        return self.after[trace_id]


class Invariant(Operator):
    """A part of the body that does not read the recursion, so that its change comes only once."""

    def __init__(self, loop_id: int, input: Operator) -> None:
        self._loop_id = loop_id
        self._input = input

    def changes(self, step: Step) -> Iterator[ZSet]:
        if isinstance(step.inputs, _Settled) and step.inputs.loop_id == self._loop_id:
            return iter(())
        return self._input.changes(step)


class Loop:
    def __init__(self, loop_id: int, base: Operator, body: Operator, relation_traces: Iterable[int]) -> None:
        self._id = loop_id
        self.base = base
        self._body = body
        self._relation_traces = frozenset(relation_traces)

    def begin(self, step: Step, previous: Sequence[ZSet] = ()) -> Iterator[ZSet]:
        """What the body makes of the relations' changes, together with these rows."""
        return self._body.changes(self._copy(step, {**step.rounds, self._id: previous}))

    def settled(self, step: Step) -> Step:
        """The step to run the body in after `begin`."""
        inner = self._copy(step, {})
        inner.inputs = _Settled(step.inputs.after, {}, {}, self._id)
        return inner

    def run(self, settled: Step, previous: Sequence[ZSet]) -> Iterator[ZSet]:
        """What the body makes of these rows. It must be read to its end before the next call."""
        settled.pace.spend(_ROUND_AS_ROWS + sum(map(len, previous)))
        settled.rounds, settled.shared = {self._id: previous}, {}
        return self._body.changes(settled)

    @staticmethod
    def _copy(step: Step, rounds: Mapping[int, Sequence[ZSet]]) -> Step:
        step.errors = step.errors or step.pile()  # So that both record them in one place.
        inner = copy(step)
        inner.rounds = rounds
        return inner

    def relations(self, step: Step) -> Iterator[Trace]:
        return (step.inputs.after[trace] for trace in self._relation_traces)

    def allows(self, step: Step, size: int) -> bool:
        if size <= Limits.size:
            return True
        stored = sum(trace.size for trace in self.relations(step))
        return size <= Limits.size + Limits.size_per_stored_byte * stored
