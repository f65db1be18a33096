"""CALL tidewell.restore(kind, name, state): what a dump has to say of an object beyond its definition."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from ivm.batches.layout import index_layout
from ivm.batches.zset import ZSet, from_numbers
from ivm.catalog import Entry, Job, Relation, Schema
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_arrays import physical_values
from ivm.identifiers import dotted_parts
from ivm.sql.bound.definitions import Restore
from ivm.types import definition
from server.connectors.records import Bookmark, bookmark_row
from server.definitions import links
from server.definitions.draft import Draft, Workshop
from storage.kernel.rows import Rows
from storage.trace import EMPTY

Owed: TypeAlias = tuple[int, tuple[str | None, ...]]  # A weight, and a row as text.
E = TypeVar("E", bound=Entry)
S = TypeVar("S")


class SourceState(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    bookmark: Bookmark | None = None


class JobState(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    follows_target: bool = False
    owed: list[Owed] | None = None  # It sends these, and not the result of the rows that are already stored.
    sources: dict[str, Bookmark] = {}  # Of its copies of temporary tables.


def restore(statement: Restore, draft: Draft) -> str:
    links.require_superuser(draft, "restore an object's state")
    catalog, name = draft.catalog, statement.name
    match statement.kind:
        case "mirror":
            draft.put(replace(_new(catalog.schemas_by_name.get(name), Schema, statement, draft), mirror=True))
        case "source":
            *schemas, last = dotted_parts(name)
            found = draft.namespace.relation(schemas[-1] if schemas else None, last)
            table = _new(
                found if isinstance(found, Relation) and found.link else None, Relation, statement, draft
            )
            _source(table, _decoded(statement, SourceState).bookmark, draft)
        case "job":
            job = _new(catalog.named.get(("job", name)), Job, statement, draft)
            _job(job, _decoded(statement, JobState), draft)
        case _:
            raise _invalid(f'the kind must be "source", "job" or "mirror", not "{statement.kind}"')
    return "CALL"


def _invalid(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message)


def _new(entry: object, kind: type[E], statement: Restore, draft: Draft) -> E:
    subject = f'{statement.kind} "{statement.name}"'
    if not isinstance(entry, kind):
        raise SqlError(SqlState.UNDEFINED_OBJECT, f"{subject} does not exist")
    if entry.id in draft.database.catalog.entries:
        message = f"{subject} can only be restored by the transaction that creates it"
        raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    return entry


def _decoded(statement: Restore, kind: type[S]) -> S:
    try:
        return msgspec.json.decode(statement.state, type=kind)
    except msgspec.DecodeError as error:
        raise _invalid(f"this is not the state of a {statement.kind}: {error}") from None


def _source(table: Relation, bookmark: Bookmark | None, draft: Draft) -> None:
    links.start_ingesting(draft, links.tables_to_start(draft.catalog, [table.id]))
    if bookmark is not None:
        draft.jobs.append(partial(_put, draft.catalog.linked[table.id].position or 0, bookmark_row(bookmark)))


def _job(job: Job, state: JobState, draft: Draft) -> None:
    if state.follows_target and not draft.catalog.relations[job.target].owner:
        draft.put(replace(job, named=False))
    for table in list(draft.catalog.relations.values()):
        if table.owner == job.id and table.link and table.link.position and table.name in state.sources:
            _source(table, state.sources[table.name], draft)
    if state.owed is not None:
        view = draft.catalog.relations[job.relation]
        draft.jobs.append(lambda shop: _put(view.indexes[0].id, _rows(job, view, state.owed or ()), shop))


def _rows(job: Job, view: Relation, owed: Sequence[Owed]) -> Rows:
    sent, layout = view.attributes[job.ordered :], index_layout(view, view.indexes[0])
    if any(len(row) != len(sent) or not 0 < abs(weight) < 2**62 for weight, row in owed):
        raise _invalid(f"each row of {job.describe()} needs a weight and {len(sent)} values")
    columns = [from_numbers(np.arange(-len(owed), 0))] * job.ordered  # Before any that arrive.
    for at, each in enumerate(sent):
        form, texts = definition(each.type), (row[at] for _, row in owed)
        columns.append(
            physical_values([x if x is None else form.parse(x, Locale()) for x in texts], each.type)
        )
    return layout.encode(ZSet(columns, layout.kinds, np.array([weight for weight, _ in owed], np.int64)))


def _put(trace: int, rows: Rows, shop: Workshop) -> None:
    """In place of whatever the transaction has put there."""
    built = shop.scratch()
    built.changed[trace] = EMPTY
    built.add(trace, rows)
    shop.keep(built)
