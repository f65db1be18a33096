"""A column's *frontier* is the least value that changes still to come should have in it.

It is a function of the tables' watermarks, so a view stores none of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from msgspec import Struct

from ivm.plan.time.shapes import Shape, WindowKind
from ivm.types.calendar import FIRST_TIMESTAMP, INFINITY, LAST_TIMESTAMP, MINUS_INFINITY

Watermarks: TypeAlias = Mapping[int, int]  # By the id of each one's trace. A missing one is -infinity.


class _Frontier(Struct, frozen=True, tag=True, tag_field="frontier"):
    pass


class Source(_Frontier, frozen=True):
    watermark: int


class Shifted(_Frontier, frozen=True):
    base: Frontier
    by: int


class Least(_Frontier, frozen=True):
    parts: tuple[Frontier, ...]


class OpenWindow(_Frontier, frozen=True):
    """The end, or the start, of the first window that the base has not closed."""

    base: Frontier
    shape: Shape
    start: bool


Frontier: TypeAlias = Source | Shifted | Least | OpenWindow
NEVER = Least(())  # The column comes from one with a watermark, but any of its rows may still change.


class Progress(Struct, frozen=True):
    frontier: Frontier
    # A table takes rows that are behind its watermark. Past an operator that drops late rows there are none.
    strict: bool


def least(*frontiers: Frontier) -> Frontier:
    if NEVER in frontiers:
        return NEVER
    parts = dict.fromkeys(
        part for each in frontiers for part in (each.parts if isinstance(each, Least) else (each,))
    )
    return Least(tuple(sorted(parts, key=repr))) if len(parts) > 1 else frontiers[0]


def shifted(frontier: Frontier, by: int) -> Frontier:
    if isinstance(frontier, Shifted):
        return shifted(frontier.base, frontier.by + by)
    return Shifted(frontier, by) if by and frontier != NEVER else frontier


def plus(time: int, amount: int) -> int:
    """What lies outside the range of timestamps is infinite."""
    if time in (INFINITY, MINUS_INFINITY):
        return time
    time += amount
    return MINUS_INFINITY if time < FIRST_TIMESTAMP else INFINITY if time > LAST_TIMESTAMP else time


def value_of(frontier: Frontier, watermarks: Watermarks) -> int:
    match frontier:
        case Source():
            return watermarks.get(frontier.watermark, MINUS_INFINITY)
        case Shifted():
            return plus(value_of(frontier.base, watermarks), frontier.by)
        case Least():
            return min((value_of(part, watermarks) for part in frontier.parts), default=MINUS_INFINITY)
    shape, base = frontier.shape, value_of(frontier.base, watermarks)
    if base in (INFINITY, MINUS_INFINITY):
        return base
    if shape.kind is WindowKind.SESSION:
        return base + 1
    end = shape.first_end(shape.local(base))
    return int(shape.absolute(shape.start_of(end) if frontier.start else end))


def sources(frontier: Frontier) -> Iterator[int]:
    if isinstance(frontier, Source):
        yield frontier.watermark
    else:
        for part in frontier.parts if isinstance(frontier, Least) else (frontier.base,):
            yield from sources(part)


class Clock(Struct, frozen=True):
    """The times of one step: the watermarks on either side of it, and microseconds since 1970."""

    before: Watermarks
    after: Watermarks
    now: int

    def span(self, frontier: Frontier) -> tuple[int, int]:
        return value_of(frontier, self.before), value_of(frontier, self.after)
