"""INSERT ... ON CONFLICT, a batch at a time, with the outcome of taking the rows one by one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ivm.batches.zset import Ints, Mask, ZSet, is_true
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate import Evaluator, as_filter
from ivm.sql.bound.rows import OnConflict
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from ivm.writes.indexes import UniqueKey, first_rows
from ivm.writes.integrity import Links
from ivm.writes.table import Table
from storage.kernel.rows import Rows
from storage.workspace import Workspace


def stored_rows(edit: Edit, key: UniqueKey, keys: Rows) -> tuple[Rows, Ints]:
    found, starts = edit.current(key.index.id).lookup(keys, limit=1)
    if found:
        edit.yield_to_rivals(key.index.id, Mode.FIND, found.keys())
        edit.require_visible(key.index.id, found)
    return found, starts


class SkipConflicts:
    def __init__(self, table: Table, links: Links, clause: OnConflict) -> None:
        self._table = table
        self._links = links
        self._arbiters = [table.unique_keys[id] for id in clause.arbiters]

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        for batch in batches:
            self._table.check_values(edit, batch)
            # A row that only clashes with a skipped one must go in, so it is tried in a later round.
            while batch := batch.filter(self._are_free(edit, batch)):
                first = self._come_first(edit, batch)
                self._table.insert(edit, written := batch.filter(first))
                self._links.note(edit, None, written)
                yield written
                batch = batch.filter(~first)

    def _are_free(self, edit: Edit, batch: ZSet) -> Mask:
        free = np.ones(len(batch), np.bool_)
        for key in self._arbiters if batch else ():
            places, keys, groups = key.groups(edit, batch)
            _, starts = stored_rows(edit, key, keys)
            free[places] &= (starts[1:] == starts[:-1])[groups]
        return free

    def _come_first(self, edit: Edit, batch: ZSet) -> Mask:
        first = np.ones(len(batch), np.bool_)
        for key in self._arbiters if len(batch) > 1 else ():
            places, keys, groups = key.groups(edit, batch)
            first[places] &= places == first_rows(groups, len(keys), places)[groups]
        return first


class UpdateConflicts:
    def __init__(self, table: Table, links: Links, clause: OnConflict) -> None:
        assert clause.update is not None
        self._table = table
        self._links = links
        self._key = table.unique_keys[clause.arbiters[0]]  # Any others have the same columns.
        columns = clause.existing + clause.excluded
        self._update = Evaluator(clause.update, columns)
        self._condition = clause.condition and Evaluator([as_filter(clause.condition)], columns)

    def write(self, edit: Edit, batches: Iterable[ZSet]) -> Iterator[ZSet]:
        written = Workspace({}, edit.added.spill)  # The keys of the rows that earlier batches wrote.
        previous = None
        for batch in batches:
            if previous:
                written.add(0, self._key.groups(edit, previous)[1])
            self._table.check_values(edit, batch)
            if previous := self._write(edit, batch, written):
                yield previous

    def _write(self, edit: Edit, batch: ZSet, written: Workspace) -> ZSet:
        table, attributes = self._table, range(self._table.width)
        places, keys, groups = self._key.groups(edit, batch)
        found, starts = stored_rows(edit, self._key, keys)
        clashes = (starts[1:] != starts[:-1])[groups]
        updated = places[clashes]
        old = self._key.layout.decode(found, range(len(batch.columns))).take(starts[groups[clashes]])
        proposed = batch.take(updated).select(attributes)
        pairs = old.select(attributes).extend(proposed.columns, proposed.kinds)
        acts = np.ones(len(batch), np.bool_)
        if self._condition and pairs:
            holds = acts[updated] = is_true(self._condition(pairs, edit)[0])
            if spared := old.filter(~holds):
                edit.lock(table.first.id, Mode.UPDATE, table.first.layout.encode_keys(spared).keys())
            old, pairs, updated = old.filter(holds), pairs.filter(holds), updated[holds]
        if len(keys) < len(places):
            acting = acts[places]
            if (places > first_rows(groups[acting], len(keys), places[acting])[groups]).any():
                raise _affected_twice()
        if written[0].runs and written[0].weights_of(keys).any():
            raise _affected_twice()
        result = new = batch
        if old:
            new = ZSet([*self._update(pairs, edit), *old.columns[table.width :]], old.kinds, old.weights)
            new = table.regenerated(edit, new)
            table.delete(edit, old)
            sources = np.arange(len(batch))
            sources[updated] = np.arange(len(batch), len(batch) + len(new))
            result = new if len(new) == len(batch) else ZSet.concat([batch, new]).take(sources)
        if result := result.filter(acts):
            table.insert(edit, result)
        if self._links.exist:
            self._links.note(edit, None, batch.take(np.setdiff1d(np.arange(len(batch)), places[clashes])))
            if old:
                self._links.note(edit, old, new)
        return result


def _affected_twice() -> SqlError:
    return SqlError(
        SqlState.CARDINALITY_VIOLATION,
        "ON CONFLICT DO UPDATE command cannot affect row a second time",
        hint="Ensure that no rows proposed for insertion within the same command have duplicate "
        "constrained values.",
    )
