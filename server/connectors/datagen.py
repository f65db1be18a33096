"""The connector `datagen`. A value is a function of the seed, its column and its row's number."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ivm import types
from ivm.batches.zset import Sizes, ZSet, as_array, as_list
from ivm.errors import SqlError, SqlState, unsupported
from ivm.types import definition, describe, parts
from ivm.types.array_columns import Elements
from ivm.types.calendar import DAY, UNIX_EPOCH
from ivm.types.zones import session_zone
from server.connectors.base import Connector, Delivery, Field, Position, Rows, Source, Table
from server.connectors.formats.cells import Cells, fitted
from storage.kernel.columns import ARROW_TYPES
from storage.kinds import Kind

Noise = NDArray[np.uint64]

MAX_LENGTH = 1 << 20
_INTEGER_BITS = {types.INT2.oid: 16, types.INT4.oid: 32, types.INT8.oid: 64}
_FLOATS = (types.FLOAT4.oid, types.FLOAT8.oid)
_STRINGS = (types.TEXT.oid, types.VARCHAR.oid, types.BPCHAR.oid, types.BYTEA.oid)
_TIMES = (types.TIMESTAMP.oid, types.TIMESTAMPTZ.oid, types.DATE.oid, types.TIME.oid)
_SETTINGS = ("kind", "min", "max", "start", "end", "length", "var-len", "max-past", "null-rate")
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mixed(values: Noise) -> Noise:
    """The finaliser of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _fractions(noise: Noise) -> NDArray[np.float64]:
    return (noise >> np.uint64(11)) / float(1 << 53)


def _between(noise: Noise, least: int, most: int) -> NDArray[np.int64]:
    span = most - least + 1
    return (noise % np.uint64(span) if span < 1 << 64 else noise).view(np.int64) + least


class _Column:
    """Making one checks its options."""

    def __init__(self, table: Table, field: Field) -> None:
        self.names = {field.name.lower()}  # With those of its parts.
        prefixes = (name.rpartition(".")[0] for name in table.options.names())
        prefix = next((each for each in prefixes if each.lower() == f"fields.{field.name.lower()}"), None)
        options = self._options = table.options.within(f"{prefix or 'fields.' + field.name}.")
        self._type, self._kind, self._locale = field.type, definition(field.type).kind, table.locale
        self.rows: float = math.inf
        self.width = 8
        element = definition(field.type).element
        inner = (
            [("element", element)]
            if element
            else [(each.name, each.type) for each in field.type.fields or ()]
        )
        self._parts = [_Column(table, Field(f"{field.name}.{name}", type)) for name, type in inner]
        for part in self._parts:
            self.names |= part.names
            if part._start is not None:
                raise unsupported("a datagen sequence within an array or a row")
        self._null_rate = options.number("null-rate", 0)
        if not 0 <= self._null_rate <= 1:
            raise options.invalid("null-rate", "from 0 to 1")
        is_sequence = options.choice("kind", ("random", "sequence"), "random") == "sequence"
        self._start: int | None = self._sequence() if is_sequence else None
        self.values(0, np.zeros(1, np.uint64))

    def _range(self, low: str, high: str, least: int, most: int, required: bool = False) -> tuple[int, int]:
        first = self._options.integer(low, None if required else least, least=least, most=most)
        return first, self._options.integer(high, None if required else most, least=first, most=most)

    def _sequence(self) -> int:
        if self._type.oid not in (*_INTEGER_BITS, *_FLOATS, types.NUMERIC.oid, *_STRINGS):
            raise unsupported(f"a datagen sequence of type {describe(self._type)}")
        limit = 1 << (_INTEGER_BITS.get(self._type.oid, 64) - 1)
        start, end = self._range("start", "end", -limit, limit - 1, required=True)
        self.rows = end - start + 1
        return start

    def values(self, first: int, noise: Noise) -> pa.Array:
        if self._start is None:
            values = self._random(noise)
        else:
            values = pa.array(np.arange(len(noise)) + (self._start + first))
            values = values.cast(pa.large_string()) if self._kind is Kind.BYTES else values
        values = values.cast(ARROW_TYPES[self._kind], safe=False)
        if self._null_rate:
            values = values.take(
                pa.array(np.arange(len(noise)), mask=_fractions(_mixed(~noise)) < self._null_rate)
            )
        return values

    def _random(self, noise: Noise) -> pa.Array:
        oid = self._type.oid
        if self._parts:
            return self._arrays(noise) if definition(self._type).element else self._records(noise)
        if oid in _INTEGER_BITS:
            limit = 1 << (_INTEGER_BITS[oid] - 1)
            return pa.array(_between(noise, *self._range("min", "max", -limit, limit - 1)))
        if oid in _FLOATS or oid == types.NUMERIC.oid:
            return self._numbers(noise)
        if oid in _STRINGS:
            return self._strings(noise)
        if oid in _TIMES:
            return self._times(noise)
        if oid == types.BOOL.oid:
            return pa.array(noise % np.uint64(2) == 1)
        raise unsupported(f"a datagen column of type {describe(self._type)}", hint="Compute it from others.")

    def _as_part(self, noise: Noise) -> pa.Array:
        """The runtime fits only whole columns to their types' modifiers."""
        cells, typmod = Cells(self.values(0, noise), {}), self._type.typmod
        return (fitted(cells, definition(self._type), typmod) if typmod >= 0 else cells).values

    def _records(self, noise: Noise) -> pa.Array:
        columns = [
            as_list(part._as_part(_mixed(noise + np.uint64(place))), part._kind)
            for place, part in enumerate(self._parts, 1)
        ]
        self.width = sum(part.width for part in self._parts)
        return as_array(list(map(parts.encode, zip(*columns, strict=True))), Kind.BYTES)

    def _arrays(self, noise: Noise) -> pa.Array:
        (element,) = self._parts
        length = self._options.integer("length", 3, least=1, most=max(MAX_LENGTH // element.width, 3))
        self.width = length * element.width
        seeds = noise[:, None] + np.arange(1, length + 1, dtype=np.uint64) * _GOLDEN
        items = element._as_part(_mixed(seeds).ravel())
        return Elements(np.arange(len(noise) + 1) * length, items, pa.array(noise)).arrays(element._kind)

    def _numbers(self, noise: Noise) -> pa.Array:
        modifier = self._type.typmod - 4
        precision, scale = (modifier >> 16, modifier & 0x7FF) if modifier >= 0 else (11, 2)
        scale = min(scale, 9)
        least = self._options.number("min", 0)
        most = self._options.number("max", 10.0 ** min(precision - scale, 15 - scale) - 10.0**-scale)
        if not least <= most or max(-least, most) * 10**scale >= 1e18:
            raise self._options.invalid("max", f"no less than min, and both of them within 1e{18 - scale}")
        if self._kind is not Kind.NUMERIC:
            return pa.array(least + _fractions(noise) * (most - least))
        low, high = (int(Decimal(repr(each)).scaleb(scale)) for each in (least, most))
        return pa.array(_between(noise, low, high)).view(pa.decimal64(18, scale))

    def _strings(self, noise: Noise) -> pa.Array:
        longest = self._type.typmod - 4 if self._type.typmod >= 0 else None
        length = self._options.integer(
            "length", min(longest or 100, MAX_LENGTH), least=1, most=longest or MAX_LENGTH
        )
        self.width, words = length, -(-length // 8)
        seeds = noise[:, None] + np.arange(1, words + 1, dtype=np.uint64) * _GOLDEN
        letters = _DIGITS[_mixed(seeds).view(np.uint8)[:, :length] & 15]
        lengths = np.full(len(noise), length)
        if self._options.switch("var-len"):
            lengths = _between(noise, 1, length)
            letters = letters[np.arange(length) < lengths[:, None]]
        buffers = [None, pa.py_buffer(np.append(0, lengths.cumsum())), pa.py_buffer(letters.tobytes())]
        return pa.Array.from_buffers(pa.large_string(), len(noise), buffers)

    def _times(self, noise: Noise) -> pa.Array:
        now, oid = time.time_ns() // 1_000_000 * 1000 + UNIX_EPOCH, self._type.oid
        if oid != types.TIMESTAMPTZ.oid:
            now = int(session_zone(self._locale).to_local(now))
        times = now - _between(noise, 0, int((self._options.flink_seconds("max-past") or 0) * 1000)) * 1000
        return pa.array(
            times // DAY if oid == types.DATE.oid else times % DAY if oid == types.TIME.oid else times
        )


class _Generator(Source):
    def __init__(self, table: Table, position: Position, preview: bool) -> None:
        options = table.options
        self._table = table
        self._columns = [_Column(table, field) for field in table.fields]
        self._rate = options.integer("rows-per-second", 10_000, least=1)
        limit = options.integer("number-of-rows") if "number-of-rows" in options else math.inf
        self._total = min([limit, *(column.rows for column in self._columns)])
        seed = options.integer("seed", secrets.randbits(62), least=-(1 << 63))
        self._seed: int = position[0] if position else seed
        self._count: int = position[1] if position else 0
        if preview:  # An endless one shows its first second.
            self._total, self._rate = (
                min(self._total, self._rate) if self._total == math.inf else self._total,
                1 << 62,
            )
        self._first, self._began = self._count, time.monotonic()

    def _due(self) -> int:
        return int(min(self._first + 1 + (time.monotonic() - self._began) * self._rate, self._total))

    def read(self, timeout: float) -> Delivery | None:
        most = min(Sizes.batch_rows, 1 + Sizes.batch_bytes // (1 + sum(each.width for each in self._columns)))
        if self._due() < min(self._count + most, self._total):
            time.sleep(timeout)
        first, count = self._count, min(self._due() - self._count, most)
        self._count += count
        self.finished = self._count >= self._total
        if count <= 0:
            return None
        numbers = np.arange(first, first + count, dtype=np.uint64) * _GOLDEN
        salts = _mixed(
            np.arange(len(self._columns), dtype=np.uint64) * _GOLDEN + np.uint64(self._seed % (1 << 64))
        )
        columns = [
            each.values(first, _mixed(numbers + salt))
            for each, salt in zip(self._columns, salts, strict=True)
        ]
        return Delivery([Rows(ZSet.of(columns, self._table.kinds, count))], [self._seed, self._count])

    def catch_up(self) -> Callable[[], bool]:
        goal = self._due() if self._total == math.inf else self._total
        return lambda: self._count >= goal

    def lag(self) -> int:
        return max(self._due() - self._count, 0)

    def describe(self, position: Position) -> str:
        return f"row {position[1]}"


class Datagen(Connector):
    options = ("rows-per-second", "number-of-rows", "seed", *(f"fields.*.{each}" for each in _SETTINGS))
    reads = True

    def check(self, table: Table) -> None:
        names = {name for field in table.fields for name in _Column(table, field).names}
        for name in table.options.within("fields.").names():
            if (column := name.rpartition(".")[0]).lower() not in names:
                raise SqlError(
                    SqlState.UNDEFINED_COLUMN, f'column "{column}" named in an option does not exist'
                )
        _Generator(table, None, preview=False)

    def open_source(self, tables: Sequence[Table], positions: Sequence[Position], preview: bool) -> Source:
        return _Generator(tables[0], positions[0], preview)


CONNECTOR = Datagen()
