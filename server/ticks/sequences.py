"""Where each sequence has got to. No transaction undoes that.

What is stored runs a little ahead, so a crash may skip some values but never repeats one.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass

from ivm.catalog import Catalog, SequenceGenerator
from ivm.errors import SqlError, SqlState
from server.ticks.counters import Counters

_AHEAD = 32
_PREFIX = "sequence."


@dataclass(slots=True)
class _Place:
    value: int
    called: bool  # The value has been given out.
    reserved: int = 0  # How far the stored value lies beyond it. It has the sign of the increment.


class Sequences:
    """Any thread may use them."""

    def __init__(self, counters: Counters, catalog: Catalog) -> None:
        self._counters = counters
        self._places: dict[int, _Place] = {}
        self._guard = threading.Lock()
        live = {str(sequence.counter) for sequence in catalog.sequences.values()}
        for name in counters.copy()[1]:
            if name.startswith(_PREFIX) and name.split(".")[1] not in live:
                counters.set(name, None)

    def state(self, sequence: SequenceGenerator) -> tuple[int, bool]:
        """Its last value, and whether that has been given out."""
        with self._guard:
            place = self._place(sequence)
            return place.value, place.called

    def take(self, sequence: SequenceGenerator, most: int) -> range:
        """At least one value, and as many as there are before the sequence ends or starts again."""
        step, low, high = sequence.increment, sequence.minimum, sequence.maximum
        start, end = (low, high) if step > 0 else (high, low)
        with self._guard:
            place = self._place(sequence)
            first = place.value + step * place.called
            if not low <= first <= high:
                if not sequence.cycle:
                    limit = (
                        f'{"maximum" if step > 0 else "minimum"} value of sequence "{sequence.name}" ({end})'
                    )
                    raise SqlError(SqlState.SEQUENCE_GENERATOR_LIMIT_EXCEEDED, f"nextval: reached {limit}")
                first, place.reserved = start, 0
            available = (end - first) // step + 1
            count = min(most, available)
            place.value, place.called = first + (count - 1) * step, True
            if place.reserved // step >= count:
                place.reserved -= count * step
            else:
                place.reserved = min(_AHEAD, available - count) * step
                self._store(sequence.counter, place.value + place.reserved, True)
            return range(first, first + count * step, step)

    def set(self, sequence: SequenceGenerator, value: int, called: bool) -> None:
        with self._guard:
            self._places[sequence.counter] = _Place(value, called)
            self._store(sequence.counter, value, called)

    def forget_dropped(self, before: Catalog, after: Catalog) -> None:
        live = {sequence.counter for sequence in after.sequences.values()}
        with self._guard:
            for counter in {sequence.counter for sequence in before.sequences.values()} - live:
                self._places.pop(counter, None)
                self._store(counter, None, True)

    def close(self) -> None:
        """Gives back what was reserved, so that a restart leaves no gap."""
        for counter, place in self._places.items():
            self._store(counter, place.value, place.called)

    def _place(self, sequence: SequenceGenerator) -> _Place:
        if (place := self._places.get(sequence.counter)) is None:
            last, next = (self._counters.get(_name(sequence.counter, called)) for called in (True, False))
            place = (
                _Place(sequence.first if next is None else next, False)
                if last is None
                else _Place(last, True)
            )
            self._places[sequence.counter] = place
        return place

    def _store(self, counter: int, value: int | None, called: bool) -> None:
        self._counters.set(_name(counter, called), value)
        self._counters.set(_name(counter, not called), None)


def _name(counter: int, called: bool) -> str:
    return f"{_PREFIX}{counter}.{'last' if called else 'next'}"
