"""The catalog on disk: a trace with one row for each entry."""

import struct
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from ivm.batches.pile import batches_of
from ivm.catalog import FIRST_ENTRIES, Catalog, Edits, Entry, Relation
from ivm.plan.nodes import Query
from ivm.plan.stored import packed, unpacked
from storage.kernel.rows import Rows
from storage.trace import Trace

CATALOG_TRACE = 1
_ID = struct.Struct(">Q")
_decode = msgspec.msgpack.Decoder(Entry).decode


def load_catalog(trace: Trace) -> Catalog:
    if not trace.runs:
        return Catalog()
    entries = (_decode(rows[at][0][_ID.size :]) for rows in batches_of(trace) for at in range(len(rows)))
    return Catalog(_with_queries(entry, unpacked) for entry in entries)


def catalog_changes(trace: Trace, edits: Edits) -> Rows:
    if not trace.runs:
        edits = {**{entry.id: entry for entry in FIRST_ENTRIES}, **edits}
    old, _ = trace.lookup(Rows.of((_ID.pack(id), _ID.size, 1) for id in edits).consolidate())
    new = (
        (_ID.pack(id) + msgspec.msgpack.encode(_with_queries(entry, packed)), _ID.size, 1)
        for id, entry in edits.items()
        if entry
    )
    return Rows.concat([old.negated(), Rows.of(new)])


def _with_queries(entry: Entry, change: Callable[[Query], Query]) -> Entry:
    if not isinstance(entry, Relation):
        return entry
    maintenance = entry.maintenance and replace(entry.maintenance, query=change(entry.maintenance.query))
    return replace(entry, query=entry.query and change(entry.query), maintenance=maintenance)
