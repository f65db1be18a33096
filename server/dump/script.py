"""The order of a dump.

It restores in two transactions. The first has the tables, their rows and their watermarks. The second has
what is computed from those, so that it all starts from committed rows, as it would on any server.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from ivm.catalog import FIRST_ENTRIES, Catalog, Job, Member, Relation, RelationKind, Schema
from ivm.catalog.access import PUBLIC_SCHEMA
from ivm.environment import Locale
from ivm.identifiers import quoted, quoted_text
from ivm.system.rows import Row
from ivm.types import definition
from ivm.types.calendar import MINUS_INFINITY
from ivm.watermarks import watermark_in
from server.database import Database
from server.dump import access, members
from server.dump.progress import Progress
from server.dump.steps import (
    USUAL_SETTINGS,
    Caveat,
    Copy,
    Speller,
    Step,
    interval,
    restore_call,
    with_options,
)
from storage.trace import EMPTY, Trace

if TYPE_CHECKING:
    from server.session.session import Session

_SETTINGS = {"client_encoding": "'UTF8'", "check_function_bodies": "off", "client_min_messages": "warning"}


def rows(session: Session) -> Iterator[Row]:
    assert session.block.transaction is not None
    instant = session.block.transaction.instant()
    for place, step in enumerate(Script(session.shared.database, instant.catalog, instant.traces).steps(), 1):
        match step:
            case Copy(statement, source):
                yield {"place": place, "statement": statement, "source": source}
            case Caveat(text):
                yield {"place": place, "warning": text}
            case _:
                yield {"place": place, "statement": step}


class Script:
    def __init__(self, database: Database, catalog: Catalog, traces: Mapping[int, Trace]) -> None:
        self._database, self._catalog, self._traces = database, catalog, traces
        self._speller = speller = Speller(catalog)
        self._progress = Progress(database, speller, traces)
        everything = catalog.of_type(Member).values()
        lasting = (
            each for each in everything if each.schema in catalog.entries and not catalog.is_temporary(each)
        )
        self._members = {each.id: each for each in sorted(lasting, key=speller.signature)}
        relations = (each for each in self._members.values() if isinstance(each, Relation))
        self._tables = [each for each in relations if each.kind is RelationKind.TABLE]
        self._made: set[int] = set()

    def steps(self) -> Iterator[Step]:
        catalog, speller = self._catalog, self._speller
        yield from (f"SET {name} = {value}" for name, value in (_SETTINGS | USUAL_SETTINGS).items())
        yield "BEGIN"
        yield from access.roles(catalog.access)
        yield from self._schemas()
        yield from self._create(
            id for id in self._members if id not in catalog.relations and self._is_early(id)
        )
        yield from self._create(table.id for table in self._tables)
        for table in self._tables:
            yield from self._contents(table)
        yield from self._sequence_values()
        yield from self._create(id for table in self._tables for id in table.needs())
        for table in self._tables:
            yield from members.constraints(table, speller)
            yield from self._progress.source(table)
        keys = (each for each in catalog.foreign_keys.values() if each.table in self._members)
        yield from sorted(members.add_constraint(catalog.relations[key.table], key, speller) for key in keys)
        yield from ("COMMIT", "BEGIN")
        yield from self._create(self._members)
        yield from self._consumers()
        for member in self._members.values():
            yield from members.comments(member, speller)
        yield from access.privileges(speller)
        for table in self._tables:
            if table.link and table.link.position and not table.link.stopped:
                yield f"START JOB {speller.name(table)}"
        yield "COMMIT"

    def _schemas(self) -> Iterator[str]:
        first = next(each for each in FIRST_ENTRIES if isinstance(each, Schema))
        if (public := self._catalog.schemas.get(PUBLIC_SCHEMA)) is None:
            yield "DROP SCHEMA public"
        elif public.name != first.name:
            yield f"ALTER SCHEMA public RENAME TO {quoted(public.name)}"
        lasting = (each for each in self._catalog.of_type(Schema).values() if not each.temporary)
        for schema in sorted(lasting, key=lambda each: each.name):
            if schema is not public:
                yield f"CREATE SCHEMA {quoted(schema.name)}"
            if schema.comment != (first.comment if schema is public else None):
                yield f"COMMENT ON SCHEMA {quoted(schema.name)} IS {quoted_text(schema.comment or '')}"
            if schema.mirror:
                yield restore_call("mirror", schema.name, "{}")

    def _is_early(self, id: int) -> bool:
        """Whether it needs no relation."""
        needed = (each for each in self._members[id].needs() if each in self._members and each != id)
        return id not in self._catalog.relations and all(map(self._is_early, needed))

    def _create(self, ids: Iterable[int]) -> Iterator[Step]:
        """Each after what it needs, and otherwise by name."""
        pending = [(id, False) for id in reversed(self._sorted(ids))]
        while pending:
            id, is_ready = pending.pop()
            member = self._members[id]
            if is_ready:
                yield from members.create(member, self._speller)
            elif id not in self._made:
                self._made.add(id)
                if isinstance(member, Relation) and member.kind is RelationKind.TABLE:
                    needs = [
                        each
                        for column in member.attributes
                        for each in column.type_needs + column.default_needs
                    ]
                else:
                    needs = list(member.needs())
                pending += [(id, True), *((each, False) for each in reversed(self._sorted(needs)))]

    def _sorted(self, ids: Iterable[int]) -> list[int]:
        return sorted(
            filter(self._members.__contains__, ids), key=lambda id: self._speller.signature(self._members[id])
        )

    def _contents(self, table: Relation) -> Iterator[Step]:
        if table.link and self._progress.bookmark(table) is None:
            return
        name, stored = (
            self._speller.name(table),
            [x for x in table.attributes if x.computed or not x.generated],
        )
        columns = ", ".join(quoted(each.name) for each in stored)
        target = f"{name} ({columns})" if columns else name
        is_special = table.link or any(each.computed for each in stored)
        source = f"COPY (SELECT {columns} FROM {name}) TO STDOUT"
        yield Copy(f"COPY {target} FROM stdin{' WITH (RESTORE)' * bool(is_special)}", source)
        for watermark in table.watermarks:
            if (
                watermark.expr
                and (time := watermark_in(self._traces.get(watermark.trace, EMPTY))) > MINUS_INFINITY
            ):
                text = definition(table.attributes[watermark.column].type).format(time, Locale())
                yield f"CALL tidewell.advance_watermark({quoted_text(name)}, {quoted_text(text)})"

    def _sequence_values(self) -> Iterator[str]:
        """They are not part of any snapshot, but can only be further on than the rows."""
        for id in self._sorted(self._catalog.sequences):
            sequence = self._catalog.sequences[id]
            name, (value, called) = self._speller.name(sequence), self._database.sequences.state(sequence)
            if called or value != sequence.start:
                yield f"SELECT pg_catalog.setval({quoted_text(name)}, {value}, {str(called).lower()})"
            if sequence.table is not None and sequence.column is not None and not sequence.identity:
                table = self._catalog.relations[sequence.table]
                column = quoted(table.attributes[sequence.column].name)
                yield f"ALTER SEQUENCE {name} OWNED BY {self._speller.name(table)}.{column}"

    def _consumers(self) -> Iterator[Step]:
        for each in sorted(
            self._catalog.subscriptions.values(), key=lambda each: (each.name, each.describe())
        ):
            if not access.is_lasting(each.id, self._speller):
                continue
            if not isinstance(each, Job):
                relation = self._speller.name(self._catalog.relations[each.relation])
                options = with_options({"max_lag": interval(each.max_lag)})
                yield f"CREATE SUBSCRIPTION {quoted(each.name)} FROM {relation}{options}"
            elif each.once:
                yield Caveat(
                    f'rows that were inserted into "{each.name}", and are not yet delivered, are left out'
                )
            else:
                yield from self._progress.job(each)
