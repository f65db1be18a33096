"""Answers a view's lookup joins from the other system. See `ivm.operators.questions`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ivm.batches.layout import index_layout, keys_at, layout
from ivm.batches.zset import Sizes, ZSet, from_numbers, present
from ivm.catalog import Catalog
from ivm.errors import SqlError, SqlState
from ivm.operators.questions import first_rows
from ivm.operators.time.lookup_join import LookupJoin
from server.connectors import base
from server.connectors.intake import Intake
from server.connectors.tables import Linked, Site, explained
from server.snapshot import Snapshot
from storage.kernel.rows import Rows
from storage.kinds import Kind
from storage.trace import EMPTY

if TYPE_CHECKING:
    from server.connectors.answerer import Commit

_ASKED_AT_ONCE = 8192


class LookupDesk:
    is_full = False

    def __init__(self, join: LookupJoin, site: Site, catalog: Catalog) -> None:
        self._join = join
        self._intake = Intake(Linked(catalog.relations[join.lookup.table], site), catalog)
        self._keys = layout(types := join.questions.types, keys_at(range(len(types))))
        self._open: base.Lookup | None = None

    def serve(self, snapshot: Snapshot, commit: Commit) -> float | None:
        questions = self._join.questions
        rows = first_rows(
            snapshot.traces.get(questions.waiting, EMPTY), min(_ASKED_AT_ONCE, Sizes.batch_rows)
        )
        if rows is None:
            return None
        keys = questions.arguments(rows)
        try:
            found = self._find(keys.take(self._keys.encode_keys(keys).group()[2]))
        except Exception as error:
            raise explained(error, self._intake.linked.options) from None
        commit(rows, found)
        return 0.0

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def _find(self, keys: ZSet) -> list[Rows]:
        join, linked, table = self._join, self._intake.linked, self._intake.relation
        for at in range(len(keys.columns)):
            if keys and (given := present(keys.columns[at])) is not None:
                keys = keys.filter(given)
        if not keys:
            return []
        if self._open is None:
            self._open = linked.connector.open_lookup(linked.table())
        fields = list(map(linked.fields.index, join.lookup.attributes))
        found, count = [], 0
        for batch in self._open.find(fields, join.questions.types, keys):
            accepted, rejected = self._intake.accept(base.Rows(batch))
            if rejected:
                message = f'a row of "{table.name}" cannot be read: {rejected[0].problem}'
                raise SqlError(SqlState.DATA_EXCEPTION, message)
            batch, count = accepted.batch, count + len(batch)
            if table.numbered:
                batch = batch.extend([from_numbers(np.arange(count - len(batch), count))], [Kind.INT64])
            found.append(index_layout(table, table.indexes[0]).encode(batch))
        return found
