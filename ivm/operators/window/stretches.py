"""The rows that window functions are computed over: whole partitions, or their parts around changes."""

from functools import cached_property

import numpy as np

from ivm.batches.layout import Layout
from ivm.batches.zset import Ints, Mask, Vector, ZSet, spread
from ivm.operators.step import Step
from ivm.operators.window.loops import key_changes
from storage.kernel.rows import Rows
from storage.kinds import Kind


def running_totals(sizes: Ints | Mask) -> Ints:
    """Zero, then the total after each."""
    totals = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=totals[1:])
    return totals


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`size` consecutive numbers from each start."""
    totals = running_totals(sizes)
    numbers: Ints = (starts - totals[:-1]).repeat(sizes) + np.arange(totals[-1])
    return numbers


class Stretches:
    """Runs of neighbouring rows, each from one partition and in the window's order, laid end to end.

    A stretch that does not begin its partition begins with an *anchor*: an unchanged row, whose stored
    carries stand for it and all the rows before it.
    """

    def __init__(self, step: Step, rows: ZSet, bounds: Ints, anchors: Ints, order: Layout) -> None:
        """Stretch i is from bounds[i] up to bounds[i + 1]. `order` has the ORDER BY columns as its key."""
        self.step = step
        self.rows = rows
        self.anchors = anchors
        self._order = order
        self.place = np.arange(len(rows))
        # For each row: its stretch, and where that starts and stops.
        self.stretch = np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1])
        self.start: Ints = bounds[self.stretch]
        self.stop: Ints = bounds[1:][self.stretch]
        self.frames: dict[object, tuple[Ints, Ints]] = {}

    @cached_property
    def sort_keys(self) -> Rows:
        return self._order.encode_keys(self.rows)

    @cached_property
    def _leads_peers(self) -> Mask:
        leads: Mask = key_changes(self.sort_keys) | (self.place == self.start)
        return leads

    @cached_property
    def group(self) -> Ints:
        """Each row's group of peers. They are numbered across all stretches."""
        return running_totals(self._leads_peers)[1:] - 1

    @cached_property
    def group_bounds(self) -> Ints:
        return np.append(self._leads_peers.nonzero()[0], len(self.place))

    @property
    def first_peer(self) -> Ints:
        return self.group_bounds[self.group]

    @property
    def after_peers(self) -> Ints:
        return self.group_bounds[1:][self.group]

    def from_anchor(self, numbers: Ints, wanted: Ints, otherwise: int) -> Ints:
        """For each wanted row, the number of its stretch's anchor, if it has one."""
        at_starts = np.full(len(self.place), otherwise)
        at_starts[self.anchors] = numbers
        return at_starts[self.start[wanted]]

    def with_anchors(self, values: Vector, carried: Vector, kind: Kind) -> Vector:
        """The rows' values, but each anchor's replaced by what it carries."""
        return spread(carried, self.anchors, len(values), kind, values) if len(self.anchors) else values
