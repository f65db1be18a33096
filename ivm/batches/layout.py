"""How a batch's columns are laid out in a trace's byte rows: the key first, then what it does not hold."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ivm.batches.zset import Sizes, Vector, ZSet, as_list
from ivm.catalog import Index, Relation
from ivm.errors import SqlError, SqlState
from ivm.types import INT8, SqlType, definition
from storage.kernel.codec import Codec, RowTooLarge
from storage.kernel.rows import Rows
from storage.kinds import Kind

_FOLDED_KINDS = (Kind.FLOAT32, Kind.FLOAT64, Kind.NUMERIC, Kind.INTERVAL)


class Key(NamedTuple):
    position: int
    descending: bool = False
    nulls_first: bool = False


def has_equal_forms(type: SqlType) -> bool:
    """Whether two values can be equal but not identical, as 1.0 and 1.00 are."""
    form = definition(type)
    if form.kind is Kind.NUMERIC and type.typmod >= 0:
        return False
    return form.kind in _FOLDED_KINDS or form.sort_key is not None


def kinds_of(types: Sequence[SqlType]) -> tuple[Kind, ...]:
    return tuple(definition(type).kind for type in types)


class Layout:
    """Rows sort by `key`, then by `order`. Only `key` is what lookups and filters go by."""

    def __init__(
        self, types: tuple[SqlType, ...], key: tuple[Key, ...], order: tuple[Key, ...], widened: bool = False
    ) -> None:
        self.kinds = kinds_of(types)
        self.key = key
        self._types = types
        self._derived: list[int] = []  # Columns whose type makes its own sort keys.
        self._field_of: dict[int, int] = {}
        fields: list[tuple[int, Kind, bool, bool, bool]] = []
        for position, descending, nulls_first in key + order:
            kind = self.kinds[position]
            if definition(types[position]).sort_key is not None:
                fields.append((len(types) + len(self._derived), Kind.BYTES, descending, nulls_first, False))
                self._derived.append(position)
                continue
            if kind not in _FOLDED_KINDS:
                self._field_of[position] = len(fields)
            fields.append((position, kind, descending, nulls_first, kind in _FOLDED_KINDS))
        for position, kind in enumerate(self.kinds):
            if position not in self._field_of:
                self._field_of[position] = len(fields)
                fields.append((position, kind, False, False, False))
        self._all_fields = [self._field_of[position] for position in range(len(types))]
        self._selections: dict[tuple[int, ...], tuple[list[int], list[Kind]]] = {}  # Fields and kinds.
        self._codec = Codec(fields, len(key), widened)
        self._key_codec = Codec(fields[: len(key)], len(key))

    def encode(self, batch: ZSet) -> Rows:
        try:
            return self._codec.encode(
                self._with_sort_keys(batch) if self._derived else batch.columns, batch.weights
            )
        except RowTooLarge as error:
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, str(error)) from None

    def encode_keys(self, batch: ZSet) -> Rows:
        return self._key_codec.encode(
            self._with_sort_keys(batch) if self._derived else batch.columns, batch.weights
        )

    def decode(self, rows: Rows, positions: Sequence[int] | None = None) -> ZSet:
        as_lists = len(rows) <= Sizes.small
        if positions is None:
            return ZSet(self._codec.decode(rows, self._all_fields, as_lists), self.kinds, rows.weights)
        if (selected := self._selections.get(key := tuple(positions))) is None:
            selected = self._selections[key] = (
                [self._all_fields[at] for at in key],
                [self.kinds[at] for at in key],
            )
        return ZSet(self._codec.decode(rows, selected[0], as_lists), selected[1], rows.weights)

    def decode_values(self, row: Rows) -> list[Any]:
        """One row's physical values."""
        return [column[0] for column in self._codec.decode(row, self._all_fields, True)]

    def _with_sort_keys(self, batch: ZSet) -> Sequence[Vector]:
        columns = list(batch.columns[: len(self._types)])
        for position in self._derived:
            form, vector = definition(self._types[position]), columns[position]
            keys = None if isinstance(vector, list) else form.sort_key_column(vector)
            if keys is None:
                assert form.sort_key is not None
                keys = [
                    None if value is None else form.sort_key(value) for value in as_list(vector, form.kind)
                ]
            columns.append(keys)
        return columns


@lru_cache(maxsize=4096)
def layout(
    types: tuple[SqlType, ...], key: tuple[Key, ...] = (), order: tuple[Key, ...] = (), widened: bool = False
) -> Layout:
    return Layout(types, key, order, widened)


def keys_at(positions: Sequence[int]) -> tuple[Key, ...]:
    return tuple(map(Key, positions))


def stored_types(relation: Relation) -> tuple[SqlType, ...]:
    return tuple(attribute.type for attribute in relation.attributes) + ((INT8,) if relation.numbered else ())


def index_types(relation: Relation, index: Index) -> tuple[SqlType, ...]:
    return stored_types(relation) + tuple(expr.type for expr in index.exprs)


def index_layout(relation: Relation, index: Index) -> Layout:
    stored = len(relation.attributes) + relation.numbered
    positions = (key.position if key.position >= 0 else stored + ~key.position for key in index.keys)
    keys = (Key(at, key.descending, key.nulls_first) for at, key in zip(positions, index.keys, strict=True))
    # A view's changelog may have rows from before a replacement gave it more columns.
    return layout(index_types(relation, index), tuple(keys), (), relation.maintenance is not None)
