"""A table here, the upstream table that it follows, and whether it still can."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ivm.batches.zset import ZSet
from ivm.identifiers import always_quoted, dotted_parts, quoted
from ivm.types import describe
from server.connectors.base import Fatal, Field, Rows, Table, Widened
from server.connectors.cdc.upstream import Column, Name, Upstream
from server.connectors.foreign_rows import name_among, texts_of, typed_rows
from server.connectors.options import Options
from wire.kernel.pgoutput import split_changes
from wire.replication import Layout

FOLLOWS_COLUMNS = "schema-change.enabled"


def upstream_name(options: Options) -> Name:
    if "schema-name" in options:
        return options.text("schema-name"), options.text("table-name")
    parts = dotted_parts(options.text("table-name"))
    if len(parts) > 2:
        raise options.invalid("table-name", "a name such as 'public.orders'")
    return parts[0] if len(parts) == 2 else "public", parts[-1]


class Shape(NamedTuple):
    """What is stored of an upstream table, to notice the changes that its stream does not carry."""

    contents: int  # A checksum of all that the stored rows' meaning depends on.
    file: int
    versions: int  # A checksum of the columns' versions. If both it and the file change, values may have too.


def _checksum(*facts: object) -> int:
    return zlib.crc32(repr(facts).encode())


class Target:
    def __init__(self, place: int, table: Table, shape: Sequence[int] | None) -> None:
        self.place = place
        self.id = table.id
        self.name = upstream_name(table.options)
        self.fields = table.fields
        self.shape = None if shape is None else Shape(*shape)  # None until its rows are copied (again).
        self.copied_at = 0  # The copy has all transactions that committed before this.
        self.defaults: dict[str, str | None] = {}  # Of added columns, for changes from before they were.
        self._key = table.key
        self._follows_columns = table.options.switch(FOLLOWS_COLUMNS)
        self._columns: list[Column] = []
        self.upstream: Upstream

    def review(self, tables: Mapping[Name, Upstream]) -> Widened | None:
        """Takes the upstream table as it is now, and forgets `shape` if the rows must be copied again."""
        if self.name not in tables:
            raise Fatal(f"table {'.'.join(map(quoted, self.name))} does not exist upstream")
        self.upstream = upstream = tables[self.name]
        if problem := upstream.problem():
            raise Fatal(problem)
        self._columns = [self._column_for(field) for field in self.fields]
        self._check_key()
        added = [each for each in upstream.columns if each not in self._columns and self._follows_columns]
        old, new = self.shape, self.present_shape()
        rewritten = old and old.file != new.file and (added or old.versions != new.versions)
        intact = old is not None and old.contents == new.contents and not rewritten
        intact = intact and not (added and upstream.partitioned)  # Each partition has its own missing value.
        fields = tuple(Field(each.name, each.mirrored_type()) for each in added)
        self.fields += fields
        self._columns += added
        self.defaults.update((each.name, each.missing) for each in added)
        self.shape = self.present_shape() if intact else None
        return Widened(fields, tuple(each.missing for each in added), self.place) if added else None

    def present_shape(self) -> Shape:
        upstream, columns = self.upstream, self._columns
        types = [(each.number, each.type, each.typmod) for each in columns]
        files = [leaf.file for leaf in upstream.leaves]  # Attaching or truncating a partition is not sent.
        contents = _checksum(upstream.oid, upstream.membership, files, types)
        return Shape(contents, upstream.file, _checksum([each.version for each in columns]))

    def _column_for(self, field: Field) -> Column:
        columns, title = {each.name: each for each in self.upstream.columns}, self.upstream.title
        if (name := name_among(field.name, columns)) is None:
            raise Fatal(f'table {title} has no column "{field.name}", or only a generated one')
        if self._follows_columns and (type := columns[name].mirrored_type()) != field.type:
            raise Fatal(
                f'column "{name}" of {title} is {describe(type)} there, and {describe(field.type)} here'
            )
        return columns[name]

    def _check_key(self) -> None:
        upstream, key = self.upstream, [self._columns[at] for at in self._key]
        numbers = {each.number for each in key}
        certain = {each.number for each in key if each.not_null}
        if key and (
            certain != numbers or not any(certain.issuperset(each.columns) for each in upstream.keys)
        ):
            names = ", ".join(quoted(each.name) for each in key)
            raise Fatal(f"({names}) is not a key of {upstream.title}: it must be unique and NOT NULL there")
        if upstream.identity != "f" and not (key and numbers.issubset(upstream.identity_key)):
            names = ", ".join(
                quoted(each.name) for each in upstream.columns if each.number in upstream.identity_key
            )
            raise Fatal(
                f"deletions from {upstream.title} say only ({names}):"
                f" make that the primary key here, or {upstream.remedy}"
            )

    @property
    def query(self) -> str:
        names = ", ".join(always_quoted(each.name) for each in self._columns)
        return f"SELECT {names} FROM {self.upstream.reference}"

    def typed(self, texts: Sequence[pa.Array]) -> ZSet:
        return typed_rows(texts, self.fields, self.upstream.title)

    def _places_in(self, layout: Layout) -> list[int | None] | None:
        sent = {each[:3]: at for at, each in enumerate(layout.columns)}
        places = [sent.get((each.name, each.type, each.typmod)) for each in self._columns]
        names = {each.name for each in layout.columns}
        if self._follows_columns and not names.issubset(each.name for each in self._columns):
            return None  # The stream can be ahead of what the catalog shows.
        for column, place in zip(self._columns, places, strict=True):
            if place is None and (column.name in names or column.name not in self.defaults):
                return None
        key = [places[at] for at in self._key]
        identified = key and all(at is not None and layout.columns[at].identifies for at in key)
        return places if layout.full or identified else None

    def decode(self, layout: Layout, messages: list[bytes]) -> Rows | None:
        """None if they were written while the table had a form that cannot be followed."""
        if (places := self._places_in(layout)) is None:
            return None
        key = {places[at] for at in self._key}
        changes = split_changes(messages, bytes(at in key for at in range(len(layout.columns))))
        count = changes.rows
        texts = [
            pa.repeat(pa.scalar(self.defaults[column.name], pa.large_string()), count)
            if at is None
            else texts_of(changes.columns[at], count)
            for column, at in zip(self._columns, places, strict=True)
        ]
        batch = self.typed(texts).with_weights(np.frombuffer(changes.weights, np.int8).astype(np.int64))
        if changes.unchanged is None:
            return Rows(batch, self.place)
        lacking = np.frombuffer(changes.unchanged, np.bool_).reshape(count, -1)
        former_keys = None
        if changes.moves:
            moves, rows = np.array(changes.moves), np.arange(count)
            kept = np.delete(rows, moves - 1)
            rows[moves] -= 1
            former_keys = batch.select(self._key).take(rows[kept])
            batch, lacking = batch.take(kept), lacking[kept]
        masks = {field: lacking[:, at] for field, at in enumerate(places) if at is not None}
        unchanged = {field: mask.copy() for field, mask in masks.items() if mask.any()}
        return Rows(batch, self.place, unchanged=unchanged, former_keys=former_keys)
