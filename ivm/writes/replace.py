"""Writing under a PRIMARY KEY that is NOT ENFORCED: the last row with each key replaces any other."""

from __future__ import annotations

import numpy as np

from ivm.batches.zset import Ints, ZSet
from ivm.operators.time.timeline import times_of
from ivm.writes.edit import Edit
from ivm.writes.indexes import RowError, UniqueKey
from ivm.writes.integrity import Links
from ivm.writes.table import Table
from ivm.writes.upsert import stored_rows


def replace_rows(table: Table, links: Links, key: UniqueKey, edit: Edit, batch: ZSet) -> None:
    table.check_values(edit, batch)
    places, keys, groups = key.groups(edit, batch)
    last = np.zeros(len(keys), np.int64)
    np.maximum.at(last, groups, places)
    found, starts = stored_rows(edit, key, keys)
    known, old = starts[1:] != starts[:-1], key.layout.decode(found)
    written = edit.added[key.id]
    if old:
        table.delete(edit, old)
    winners = np.sort(last)
    try:
        table.insert(edit, batch if len(winners) == len(batch) else batch.take(winners))
    except RowError as error:
        raise RowError.at(int(winners[error.row]), error) from None
    if table.relation.versions is not None and (len(winners) < len(batch) or (old and written.runs)):
        unseen = written.weights_of(found) > 0  # A temporal join has had the rows of earlier commits.
        rows, owners = ZSet.concat([old.filter(unseen), batch]), np.append(known.nonzero()[0][unseen], groups)
        edit.added.add(
            table.relation.versions, table.first.encode(edit, _earlier_versions(table, rows, owners))
        )
    if links.exist:
        links.note(edit, old, batch.take(last[known]))
        links.note(edit, None, batch.take(last[~known]))


def _earlier_versions(table: Table, rows: ZSet, keys: Ints) -> ZSet:
    """What a temporal join needs of the overwritten rows: the last for each key and time."""
    column = next((each.column for each in table.relation.watermarks if each.expr), None)
    if column is None:
        return rows.slice(0, 0)
    times, _ = times_of(rows.columns[column])
    order = np.lexsort((times, keys))
    ends_run = np.append((np.diff(keys[order]) != 0) | (times[order][1:] != times[order][:-1]), True)
    final = np.zeros(keys.max() + 1, np.int64)
    np.maximum.at(final, keys, np.arange(len(rows)))
    return rows.take(order[ends_run & (order != final[keys[order]])])
