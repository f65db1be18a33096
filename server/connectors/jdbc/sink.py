"""Writes ticks to another database, with the time of the last one in the same transaction."""

from __future__ import annotations

import numpy as np

from ivm.batches.zset import ZSet
from server.connectors.base import Mode, Sink, Table
from server.connectors.jdbc.remote import Remote, Unfit


def job_name(table: Table) -> str:
    """It needs no escapes."""
    return f"{table.server}-{table.id}"


class JdbcSink(Sink):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._table = remote.table
        self._job = job_name(remote.table)
        self._upserts = remote.table.mode is Mode.UPSERT
        self._time = 0
        self._begun = False

    def delivered(self) -> int | None:
        remote = self._remote
        remote.describe()
        key = [remote.names[at] for at in self._table.key]
        if self._upserts and set(key) not in remote.unique_keys():
            raise Unfit(f"upserts need a primary key or unique index on ({', '.join(key)}) of {remote.title}")
        remote.prepare_progress(self._job)
        # The lock waits for a commit that an earlier connection had already sent.
        self._time = remote.value(f"SELECT tick FROM {remote.progress} WHERE job = '{self._job}' FOR UPDATE")
        return self._time or None

    def write(self, batch: ZSet, time: int) -> None:
        self._begin()
        if not self._upserts:
            self._remote.insert(batch, replace=False)
            return
        if (deleted := np.flatnonzero(batch.weights < 0)).size:
            self._remote.delete(batch.select(self._table.key).take(deleted))
        if kept := batch.filter(batch.weights > 0):
            self._remote.insert(kept, replace=True)

    def commit(self, time: int) -> None:
        self._begin()
        remote, unmoved = self._remote, f"job = '{self._job}' AND tick = {self._time}"
        if remote.execute(f"UPDATE {remote.progress} SET tick = {time} WHERE {unmoved}") != 1:
            raise ConnectionError(f"something else has changed this job's row in {remote.progress}")
        remote.execute("COMMIT")
        self._time, self._begun = time, False

    def close(self) -> None:
        self._remote.close()

    def _begin(self) -> None:
        if not self._begun:
            self._remote.execute("BEGIN")
            self._begun = True
