"""WITH RECURSIVE in a view.

Delta: the change to round n + 1 is the body's change for that of round n. Rounds are settled in order, and
       only those that something has touched. Rows on a cycle cannot keep each other alive, since a row is
       only ever derived from the round before its own.
State: the body's. With UNION, a row belongs to the first round that derives it, so also every derivation and
       the rows that were chosen. Past a limit, the unsettled changes wait in a trace and the view has an
       error; a later change that ends the recursion cancels them.
Cost:  the rows that enter, leave or move between rounds, and a little for each round in which any do.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from ivm.batches.layout import Key, keys_at, layout
from ivm.batches.pile import Pile, batches_of
from ivm.batches.zset import Ints, ZSet, as_ints, from_numbers
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Column
from ivm.operators.recursion.loop import Limits, Loop, in_round, size_of, too_large, too_many_rounds
from ivm.operators.recursion.walks import is_walk
from ivm.operators.step import NewTrace, Operator, Step, layout_of
from ivm.plan import nodes
from ivm.types import INT8, TEXT
from storage.kernel.rows import Rows
from storage.kinds import Kind

_ROUND = Column(INT8, 0, "round")
_ROUNDS = layout_of([_ROUND], 1)
_STOP = layout((INT8, TEXT))
_ALL_ROUNDS = -1


def _round_keys(numbers: Ints, weights: Ints) -> Rows:
    return _ROUNDS.encode(ZSet([from_numbers(numbers)], _ROUNDS.kinds, weights))


def _round_numbers(rows: Rows) -> Ints:
    return as_ints(_ROUNDS.decode(rows).columns[0])


def _by_round(rows: Rows, numbers: Ints) -> list[tuple[int, Rows]]:
    if len(rows) <= 1:
        return [(number, rows) for number in numbers.tolist()]
    order = numbers.argsort(kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return list(zip(distinct.tolist(), map(rows.take, np.split(order, starts[1:])), strict=True))


class _Agenda:
    """What has yet to be settled in each round."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._piles: dict[int, Pile] = {}
        self._numbers: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def add(self, number: int, rows: Rows) -> None:
        if number not in self._piles:
            self._piles[number] = self._step.pile()
            heapq.heappush(self._numbers, number)
        self._piles[number].add(rows)

    def pop(self) -> tuple[int, Pile]:
        number = heapq.heappop(self._numbers)
        return number, self._piles.pop(number)

    def save(self, trace: int) -> None:
        for number, pile in self._piles.items():
            key = _round_keys(np.array([number]), np.ones(1, np.int64))[0][0]
            for rows in pile:
                self._step.state.add(trace, rows.under(key))

    def restore(self, trace: int) -> None:
        for rows in _drained(self._step, trace):
            for number, entries in _by_round(rows.after_key(), _round_numbers(rows)):
                self.add(number, entries)


def _drained(step: Step, trace: int) -> Iterator[Rows]:
    for rows in batches_of(step.state[trace]):
        step.pace.spend(len(rows))
        step.state.add(trace, rows.negated())
        yield rows


def _report(step: Step, stop: Rows) -> None:
    _, message = _STOP.decode_values(stop)
    step.fail(_STOP.decode(stop, [0]), [_ROUND], {0: SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)})


class _Sizes:
    """The size of each round, and of all, as weights in a trace."""

    def __init__(self, step: Step, loop: Loop, trace: int) -> None:
        self._step = step
        self._loop = loop
        self._trace = trace
        self._gains = defaultdict[int, int](int)

    def count(self, number: int, rows: Rows) -> None:
        gain = size_of(rows)
        self._gains[number] += gain
        self._gains[_ALL_ROUNDS] += gain

    def fit(self, last: int) -> bool:
        """Whether the rounds up to this one are within the limit. Later ones may be about to be retracted."""
        if self._loop.allows(self._step, self._stored_total + self._gains[_ALL_ROUNDS]):
            return True
        numbers, sizes = self._stored
        gained = sum(gain for number, gain in self._gains.items() if 0 <= number <= last)
        return self._loop.allows(self._step, int(sizes[(numbers >= 0) & (numbers <= last)].sum()) + gained)

    def save(self) -> None:
        self._step.state.add(self._trace, self._rows(self._gains))

    @cached_property
    def _stored_total(self) -> int:
        return int(self._step.state[self._trace].weights_of(self._rows({_ALL_ROUNDS: 1}))[0])

    @cached_property
    def _stored(self) -> tuple[Ints, Ints]:
        rows = self._step.state[self._trace].rows()
        return _round_numbers(rows), rows.weights

    @staticmethod
    def _rows(sizes: dict[int, int]) -> Rows:
        return _round_keys(np.fromiter(sizes, np.int64), np.fromiter(sizes.values(), np.int64)).consolidate()


class _Work(NamedTuple):
    step: Step
    agenda: _Agenda
    sizes: _Sizes
    output: Pile


class Recursion(Operator):
    """UNION ALL. The agenda holds the changes to each round's rows, which count as soon as they are on it."""

    def __init__(self, node: nodes.Recursive, loop: Loop, new_trace: NewTrace) -> None:
        self._loop = loop
        self._width = len(node.columns)
        self._output_layout = layout_of(node.columns)
        self._layout = layout_of((*node.columns, _ROUND))
        self._is_walk = is_walk(node)
        self._sizes = new_trace()
        # Empty unless a limit has stopped it: where and why, the agenda, and the output so far.
        self._stop, self._unsettled, self._withheld = new_trace(), new_trace(), new_trace()

    def changes(self, step: Step) -> Iterator[ZSet]:
        agenda, output, width = _Agenda(step), step.pile(), self._width
        work = _Work(step, agenda, _Sizes(step, self._loop, self._sizes), output)
        for batch in self._loop.base.changes(step):
            self._derive(work, [(0, self._layout.encode(in_round(batch, width, 0)))])
        for batch in self._loop.begin(step):
            numbers = as_ints(batch.columns[width]) + 1
            batch = batch.select(range(width)).extend([from_numbers(numbers)], [Kind.INT64])
            self._derive(work, _by_round(self._layout.encode(batch), numbers))
        if not agenda:
            return
        for rows in _drained(step, self._stop):
            _report(step, rows.negated())
            agenda.restore(self._unsettled)
        stop = self._run(work)
        work.sizes.save()
        if stop is not None:
            _report(step, stop)
            step.state.add(self._stop, stop)
            agenda.save(self._unsettled)
            for rows in output:  # Nothing downstream need work on rows that are all but sure to be retracted.
                step.state.add(self._withheld, rows)
            return
        for rows in _drained(step, self._withheld):
            output.add(rows)
        for rows in output:
            step.pace.spend(len(rows))
            yield self._output_layout.decode(rows)

    def _run(self, work: _Work) -> Rows | None:
        """Works through the agenda. If a limit stops it, returns the round and the error's message."""
        settled, most_rounds = self._loop.settled(work.step), Limits.view_rounds
        if self._is_walk:
            stored_rows = sum(trace.stored_rows for trace in self._loop.relations(work.step))
            most_rounds = min(most_rounds, Limits.walk_rounds + stored_rows)
        while work.agenda:
            number, pending = work.agenda.pop()
            change = self._settle(work, number, pending)
            # Retractions go first, so that no size is ever reached that the finished rounds would not have.
            for rows in change:
                if retractions := rows.signed(-1):
                    self._advance(work, settled, number, retractions)
            insertions = filter(None, (rows.signed(+1) for rows in change))
            for rows in insertions:
                if number >= most_rounds or not work.sizes.fit(number + 1):
                    for rest in chain([rows], insertions):
                        work.agenda.add(number, self._entries(rest))
                    error = too_many_rounds(number) if number >= most_rounds else too_large()
                    return _STOP.encode(ZSet.of([[number], [error.message]], _STOP.kinds, 1))
                self._advance(work, settled, number, rows)
        return None

    def _advance(self, work: _Work, settled: Step, number: int, change: Rows) -> None:
        self._accept(work, number, change)
        previous, following = self._layout.decode(change), number + 1
        work.output.add(self._output_layout.encode(previous))
        for batch in self._loop.run(settled, [previous]):
            self._derive(work, [(following, self._layout.encode(in_round(batch, self._width, following)))])

    def _derive(self, work: _Work, rounds: list[tuple[int, Rows]]) -> None:
        """Takes in changes to what is derived for some rounds."""
        for number, rows in rounds:
            work.sizes.count(number, rows)
            work.agenda.add(number, rows)

    def _entries(self, rows: Rows) -> Rows:
        """What stands for these rows on the agenda."""
        return rows

    def _settle(self, work: _Work, number: int, pending: Pile) -> Pile:
        """The change to a round, when all earlier ones are final."""
        return pending

    def _accept(self, work: _Work, number: int, change: Rows) -> None:
        pass


class DistinctRecursion(Recursion):
    """UNION. The agenda holds the keys of rows that may have entered or left each round."""

    def __init__(self, node: nodes.Recursive, loop: Loop, new_trace: NewTrace) -> None:
        super().__init__(node, loop, new_trace)
        types = (*(column.type for column in node.columns), INT8)
        self._layout = layout(types, keys_at(range(self._width)), (Key(self._width),))
        self._derived, self._chosen = new_trace(), new_trace()

    def _derive(self, work: _Work, rounds: list[tuple[int, Rows]]) -> None:
        work.step.state.add(self._derived, Rows.concat([rows for _, rows in rounds]))
        for number, rows in rounds:
            work.agenda.add(number, self._entries(rows))

    def _entries(self, rows: Rows) -> Rows:
        return rows.keys()

    def _settle(self, work: _Work, number: int, pending: Pile) -> Pile:
        step, change = work.step, work.step.pile()
        for keys in pending:
            step.pace.spend(len(keys))
            earliest, _ = step.state[self._derived].lookup(keys, limit=1)
            chosen, _ = step.state[self._chosen].lookup(keys)
            moves = Rows.concat([earliest, chosen.negated()]).consolidate()
            numbers = as_ints(self._layout.decode(moves, [self._width]).columns[0])
            for due, rows in _by_round(moves, numbers):
                if due == number:
                    change.add(rows)
                else:  # A later round's derivations may yet be retracted, so it is looked at again there.
                    work.agenda.add(due, self._entries(rows))
        return change

    def _accept(self, work: _Work, number: int, change: Rows) -> None:
        work.step.state.add(self._chosen, change)
        work.sizes.count(number, change)
