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
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ivm.expr.nodes import Column
from ivm.layout import Key, keys_at, layout
from ivm.operators.recursion.loop import Limits, Loop, in_round, size_of, too_large, too_many_rounds
from ivm.operators.step import NewTrace, Operator, Step, layout_of
from ivm.pile import Pile, batches_of
from ivm.plan import nodes
from ivm.types import INT8
from ivm.zset import Ints, ZSet, as_ints, from_numbers
from storage.kernel.rows import Rows
from storage.kinds import Kind

_ROUND = Column(INT8, 0, "round")
_ROUNDS = layout_of([_ROUND], 1)
_ALL_ROUNDS = -1


def _round_keys(numbers: Ints, weights: Ints) -> Rows:
    return _ROUNDS.encode(ZSet([from_numbers(numbers)], _ROUNDS.kinds, weights))


def _round_numbers(rows: Rows) -> Ints:
    return as_ints(_ROUNDS.decode(rows).columns[0])


class _Agenda:
    """What has yet to be settled in each round."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._piles: dict[int, Pile] = {}
        self._numbers: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def pile(self, number: int) -> Pile:
        if number not in self._piles:
            self._piles[number] = self._step.pile()
            heapq.heappush(self._numbers, number)
        return self._piles[number]

    def add(self, rows: Rows, numbers: Ints) -> None:
        order = numbers.argsort(kind="stable")
        distinct, starts = np.unique(numbers[order], return_index=True)
        for number, places in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            self.pile(number).add(rows.take(places))

    def first(self) -> tuple[int, Pile]:
        return self._numbers[0], self._piles[self._numbers[0]]

    def drop_first(self) -> None:
        del self._piles[heapq.heappop(self._numbers)]

    def save(self, trace: int) -> None:
        for number, pile in self._piles.items():
            key = _round_keys(np.array([number]), np.ones(1, np.int64))[0][0]
            for rows in pile:
                self._step.state.add(trace, rows.under(key))

    def restore(self, trace: int) -> int | None:
        """Takes back all that was saved. Returns its first round, if there was any."""
        first = None
        for rows in _drained(self._step, trace):
            numbers = _round_numbers(rows)
            first = int(numbers[0]) if first is None else first
            self.add(rows.after_key(), numbers)
        return first


def _drained(step: Step, trace: int) -> Iterator[Rows]:
    for rows in batches_of(step.state[trace]):
        step.pace.spend(len(rows))
        step.state.add(trace, rows.negated())
        yield rows


class _Sizes:
    """The size of each round, and of all, as weights in a trace."""

    def __init__(self, step: Step, loop: Loop, trace: int) -> None:
        self._step = step
        self._loop = loop
        self._trace = trace
        self._total = int(step.state[trace].weights_of(self._rows({_ALL_ROUNDS: 1}))[0])
        self._gains = {_ALL_ROUNDS: 0}

    def admit(self, number: int, gain: int) -> bool:
        """Whether the rounds up to this one fit the limit. Later ones may be about to be retracted."""
        gained = self._gains[_ALL_ROUNDS] + gain
        if not self._loop.allows(self._step, self._total + gained):
            numbers, sizes = self._stored
            so_far = int(sizes[numbers.searchsorted(number, side="right")]) - self._total
            if not self._loop.allows(self._step, so_far + gained):
                return False
        self._gains[number], self._gains[_ALL_ROUNDS] = gain, gained
        return True

    def save(self) -> None:
        self._step.state.add(self._trace, self._rows(self._gains))

    @cached_property
    def _stored(self) -> tuple[Ints, Ints]:
        """The rounds, and the running sum of their sizes, which starts with that of all."""
        rows = self._step.state[self._trace].rows()
        return _round_numbers(rows), np.append(0, rows.weights.cumsum())

    @staticmethod
    def _rows(sizes: dict[int, int]) -> Rows:
        return _round_keys(np.fromiter(sizes, np.int64), np.fromiter(sizes.values(), np.int64)).consolidate()


class Recursion(Operator):
    """UNION ALL. The agenda holds the changes to each round's rows."""

    def __init__(self, node: nodes.Recursive, loop: Loop, new_trace: NewTrace) -> None:
        self._loop = loop
        self._width = len(node.columns)
        self._output_layout = layout_of(node.columns)
        self._layout = layout_of((*node.columns, _ROUND))
        self._sizes, self._unsettled, self._withheld = new_trace(), new_trace(), new_trace()

    def changes(self, step: Step) -> Iterator[ZSet]:
        agenda, output, width = _Agenda(step), step.pile(), self._width
        for batch in self._loop.base.changes(step):
            agenda.pile(0).add(self._derive(step, in_round(batch, width, 0)))
        for batch in self._loop.begin(step):
            numbers = as_ints(batch.columns[width]) + 1
            batch = batch.select(range(width)).extend([from_numbers(numbers)], [Kind.INT64])
            agenda.add(self._derive(step, batch), numbers)
        if not agenda:
            return
        if (stopped_at := agenda.restore(self._unsettled)) is not None:
            self._record_stop(step, stopped_at, -1)
        self._run(step, agenda, output)
        if agenda:
            self._record_stop(step, agenda.first()[0], 1)
            agenda.save(self._unsettled)
            for rows in output:  # Nothing downstream need work on rows that are all but sure to be retracted.
                step.state.add(self._withheld, rows)
            return
        for rows in _drained(step, self._withheld):
            output.add(rows)
        for rows in output:
            step.pace.spend(len(rows))
            yield self._output_layout.decode(rows)

    def _run(self, step: Step, agenda: _Agenda, output: Pile) -> None:
        """Until the agenda is empty, or its first round is past a limit."""
        loop, settled, sizes = self._loop, self._loop.settled(step), _Sizes(step, self._loop, self._sizes)
        while agenda:
            number, pending = agenda.first()
            change = self._settle(step, number, pending, agenda)
            gains = [size_of(rows) for rows in change]
            if gains and (number >= Limits.view_rounds or not sizes.admit(number, sum(gains))):
                break
            agenda.drop_first()
            for rows in change:
                self._accept(step, rows)
                previous = self._layout.decode(rows)
                output.add(self._output_layout.encode(previous))
                for batch in loop.run(settled, [previous]):
                    agenda.pile(number + 1).add(self._derive(step, in_round(batch, self._width, number + 1)))
        sizes.save()

    @staticmethod
    def _record_stop(step: Step, number: int, weight: int) -> None:
        error = too_many_rounds(Limits.view_rounds) if number >= Limits.view_rounds else too_large()
        step.fail(ZSet([[number]], _ROUNDS.kinds, np.array([weight])), [_ROUND], {0: error})

    def _derive(self, step: Step, batch: ZSet) -> Rows:
        """Takes in a change to what is derived for some rounds. Returns each row's entry for the agenda."""
        return self._layout.encode(batch)

    def _settle(self, step: Step, number: int, pending: Pile, agenda: _Agenda) -> Pile:
        """The change to a round, when all earlier ones are final."""
        return pending

    def _accept(self, step: Step, change: Rows) -> None:
        pass


class DistinctRecursion(Recursion):
    """UNION. The agenda holds the rows that may have entered or left each round."""

    def __init__(self, node: nodes.Recursive, loop: Loop, new_trace: NewTrace) -> None:
        super().__init__(node, loop, new_trace)
        types = (*(column.type for column in node.columns), INT8)
        self._layout = layout(types, keys_at(range(self._width)), (Key(self._width),))
        self._derived, self._chosen = new_trace(), new_trace()

    def _derive(self, step: Step, batch: ZSet) -> Rows:
        step.state.add(self._derived, self._layout.encode(batch))
        return self._layout.encode_keys(ZSet.of(batch.columns, batch.kinds, len(batch)))

    def _settle(self, step: Step, number: int, pending: Pile, agenda: _Agenda) -> Pile:
        change = step.pile()
        for keys in pending:
            step.pace.spend(len(keys))
            earliest, _ = step.state[self._derived].lookup(keys, limit=1)
            chosen, _ = step.state[self._chosen].lookup(keys)
            moves = Rows.concat([earliest, chosen.negated()]).consolidate()
            numbers = as_ints(self._layout.decode(moves, [self._width]).columns[0])
            # A later round's derivations may yet be retracted, so the row is looked at again there.
            if len(later := (numbers > number).nonzero()[0]):
                row_keys, groups, _ = moves.take(later).group()
                agenda.add(row_keys.take(groups), numbers[later])
                moves = moves.take((numbers == number).nonzero()[0])
            change.add(moves)
        return change

    def _accept(self, step: Step, change: Rows) -> None:
        step.state.add(self._chosen, change)
