"""Writing under a PRIMARY KEY that is NOT ENFORCED: the last row with each key takes the place of any other."""

from __future__ import annotations

import numpy as np

from ivm.writes.edit import Edit
from ivm.writes.indexes import RowError, UniqueKey
from ivm.writes.integrity import Links
from ivm.writes.table import Table
from ivm.writes.upsert import stored_rows
from ivm.zset import ZSet


def replace_rows(table: Table, links: Links, key: UniqueKey, edit: Edit, batch: ZSet) -> None:
    table.check_values(edit, batch)
    places, keys, groups = key.groups(edit, batch)
    last = np.zeros(len(keys), np.int64)
    np.maximum.at(last, groups, places)
    found, starts = stored_rows(edit, key, keys)
    known = starts[1:] != starts[:-1]
    if found:
        table.delete(edit, old := key.layout.decode(found))
    winners = np.sort(last)
    try:
        table.insert(edit, batch if len(winners) == len(batch) else batch.take(winners))
    except RowError as error:
        raise RowError.at(int(winners[error.row]), error) from None
    if links.exist and found:
        links.note(edit, old, batch.take(last[known]))
    if links.exist and not known.all():
        links.note(edit, None, batch.take(last[~known]))
