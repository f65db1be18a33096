"""A source's watermark: the least of those of its active partitions."""

from __future__ import annotations

import time
from collections.abc import Mapping

import numpy as np

from ivm.batches.zset import Ints, ZSet, as_array
from ivm.catalog import Watermark
from ivm.expr.evaluate import Evaluator
from ivm.types.calendar import INFINITY, MINUS_INFINITY
from server.connectors.base import Rows
from server.connectors.intake import Accepted, Intake
from server.connectors.tables import IDLE_TIMEOUT
from storage.kinds import Kind


class PartitionMarks:
    def __init__(self, intake: Intake, watermark: Watermark, stored: Mapping[int, int]) -> None:
        assert watermark.expr is not None
        self.watermark = watermark
        self.marks = dict(stored)
        self._intake = intake
        self._evaluator = Evaluator([watermark.expr], intake.relation.row)
        self._idle_after = intake.linked.options.flink_seconds(IDLE_TIMEOUT) or float("inf")
        self._active_at: dict[int, float] = {}

    def _marks_of(self, batch: ZSet, missing: int) -> Ints:
        (column,) = self._evaluator(batch, self._intake, lambda row, error: None)
        marks: Ints = as_array(column, Kind.INT64).fill_null(missing).to_numpy()
        return marks

    def observe(self, accepted: Accepted) -> None:
        if not accepted.batch:
            return
        times = self._marks_of(accepted.batch, MINUS_INFINITY)
        partitions = np.zeros(len(times), np.int64) if accepted.partitions is None else accepted.partitions
        # Messages come in long runs from one partition.
        starts = np.flatnonzero(np.diff(partitions, prepend=~partitions[0]))
        now = time.monotonic()
        latest = np.maximum.reduceat(times, starts)
        for partition, mark in zip(partitions[starts].tolist(), latest.tolist(), strict=True):
            self.marks[partition] = max(mark, self.marks.get(partition, MINUS_INFINITY))
            self._active_at[partition] = now

    def least(self, partitions: Mapping[int, bool], finished: bool) -> int:
        """If all are idle, none holds the others back, and so it is the greatest."""
        if finished:
            return INFINITY
        now, active = time.monotonic(), []
        for partition, unread in partitions.items():
            if unread or partition not in self._active_at:
                self._active_at[partition] = now
            if now - self._active_at[partition] < self._idle_after:
                active.append(self.marks.get(partition, MINUS_INFINITY))
        return min(active) if active else max(self.marks.values(), default=MINUS_INFINITY)

    def mark_of(self, rows: Rows) -> int:
        batch = self._intake.accept(rows)[0].batch
        return int(self._marks_of(batch, INFINITY).min()) if batch else INFINITY
