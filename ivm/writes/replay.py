"""Makes a table follow a stream of changes that were decided elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import batches_of
from ivm.batches.zset import Mask, ZSet, concat, take
from ivm.catalog import Catalog, Relation
from ivm.writes.edit import Edit
from ivm.writes.integrity import Links
from ivm.writes.replace import replace_rows
from ivm.writes.table import Table
from ivm.writes.upsert import stored_rows
from storage.kernel.rows import Rows


def identifying(relation: Relation) -> list[int]:
    """The attributes that a retraction repeats."""
    return [at for at, each in enumerate(relation.attributes) if not each.generated and not each.metadata]


class Replay:
    """Its batches have every attribute, and weights of +1 and -1 that apply in order.

    With a primary key the last row under each key wins. Without, a retraction takes away one equal row.
    Deleting what is not there does nothing.
    """

    def __init__(self, catalog: Catalog, table: int) -> None:
        self.relation = relation = catalog.relations[table]
        self.table = Table(relation)
        self._links = Links(catalog, table)
        self._compared = identifying(relation)
        self._key = [key.position for key in relation.indexes[0].keys]

    def apply(self, edit: Edit, batch: ZSet) -> None:
        if not batch:
            return
        edit.pace.spend(len(batch))
        if not self.relation.numbered:
            self._upsert(edit, batch)
        elif batch.weights.min() > 0:
            self.table.insert(edit, stored := self.table.numbered(edit, batch))
            self._links.note(edit, None, stored)
        else:
            self.apply(edit, batch.filter(batch.weights > 0))
            self._retract(edit, batch.filter(batch.weights < 0))

    def _delete(self, edit: Edit, stored: ZSet) -> None:
        self.table.delete(edit, stored)
        self._links.note(edit, stored, None)

    def _upsert(self, edit: Edit, batch: ZSet) -> None:
        key = self.table.unique_keys[self.table.first.id]
        if batch.weights.min() < 0:
            keys, groups, _ = key.layout.encode_keys(batch).group()
            last = np.zeros(len(keys), np.int64)
            np.maximum.at(last, groups, np.arange(len(groups)))
            stays = batch.weights[last] > 0
            if found := stored_rows(edit, key, keys.take(np.flatnonzero(~stays)))[0]:
                self._delete(edit, key.layout.decode(found))
            batch = batch.filter(stays[groups] & (batch.weights > 0))
        if batch:
            replace_rows(self.table, self._links, key, edit, batch)

    def _retract(self, edit: Edit, batch: ZSet) -> None:
        wanted = self._identities(batch)
        owed = np.bincount(wanted.group()[1])
        wanted = wanted.keys()
        for stored in self._candidates(edit, batch):
            keys, groups, _ = Rows.concat([wanted, self._identities(stored)]).group()
            own, theirs = groups[: len(wanted)], groups[len(wanted) :]
            left = np.zeros(len(keys), np.int64)
            left[own] = owed
            order = np.argsort(theirs, kind="stable")
            ranks = np.arange(len(order)) - np.searchsorted(theirs[order], theirs[order])
            chosen = order[ranks < left[theirs[order]]]
            if len(chosen):
                self._delete(edit, stored.take(chosen))
            if not (owed := owed - np.bincount(theirs[chosen], minlength=len(keys))[own]).any():
                return

    def _identities(self, batch: ZSet) -> Rows:
        """Rows that are all key, and equal only where the values are identical."""
        whole = layout(tuple(self.relation.attributes[at].type for at in self._compared))
        return whole.encode(batch.select(self._compared)).under(b"\0").after_key()

    def _candidates(self, edit: Edit, batch: ZSet) -> Iterator[ZSet]:
        """By the index with the most columns, or else the whole table."""
        usable = [
            each
            for each in self.table.indexes[1 : len(self.relation.indexes)]
            if all(key.position in self._compared for key in each.index.keys)
        ]
        index = max(usable, key=lambda each: len(each.index.keys), default=self.table.first)
        trace = edit.current(index.id)
        if usable:
            numbered = batch.extend([[0] * len(batch)], index.layout.kinds[-1:])
            parts = iter([trace.lookup(index.layout.encode_keys(numbered).keys())[0]])
        else:
            parts = batches_of(trace)
        for rows in filter(None, parts):
            edit.pace.spend(len(rows))
            yield index.layout.decode(rows)

    def restored(self, edit: Edit, batch: ZSet, unchanged: Mapping[int, Mask], former: ZSet | None) -> ZSet:
        """With the values that some rows keep: those under their key, or their former one, at their turn."""
        first, count = self.table.first, len(batch)
        sought = own = first.layout.encode_keys(batch)
        if former is not None:
            types = tuple(self.relation.attributes[at].type for at in self._key)
            sought = layout(types, keys_at(range(len(types)))).encode_keys(former)
        keys, grouped, _ = Rows.concat([own, sought]).group()
        found, starts = edit.current(first.id).lookup(keys, limit=1)
        stored, columns = first.layout.decode(found), list(batch.columns)
        groups, inserts = grouped.tolist(), (batch.weights > 0).tolist()
        for at, mask in unchanged.items():
            holders = (count + np.where(starts[1:] > starts[:-1], starts[:-1], len(found))).tolist()
            sources = []
            for row, keeps in enumerate(mask.tolist()):
                sources.append(holders[groups[count + row]] if keeps else row)
                if inserts[row]:
                    holders[groups[row]] = sources[-1]
            pool = concat([columns[at], stored.columns[at], [None]], batch.kinds[at])
            columns[at] = take(pool, np.array(sources, np.int64), batch.kinds[at])
        return ZSet(columns, batch.kinds, batch.weights)

    def moved(self, batch: ZSet, former: ZSet) -> ZSet:
        """With the deletion of each row's former key before it."""
        columns, count = list(batch.columns), len(batch)
        for at, column in zip(self._key, former.columns, strict=True):
            columns[at] = column
        both = ZSet.concat([ZSet(columns, batch.kinds, np.full(count, -1)), batch])
        return both.take(np.arange(2 * count).reshape(2, count).T.ravel())
