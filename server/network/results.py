"""Rows on their way to a client: read in measured amounts, encoded, and sent at the client's pace."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ivm.batches.zset import Sizes, Vector, ZSet, as_list
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.plan.nodes import Columns
from ivm.sql.query.origins import COMPUTED, Origin
from ivm.types import INT2, INT4, INT8, TEXT, VARCHAR, SqlType, definition
from server.network.channel import Channel
from server.statements.execution import Interrupt, RowStream
from server.workers import INLINE_ROWS
from wire import backend
from wire.frontend import format_codes
from wire.kernel.rows import data_rows

if TYPE_CHECKING:
    from wire.kernel.rows import Fields

FLUSH_BYTES = 32 << 10
FEED_ROWS_AT_ONCE = 2048
_TEXTS, _INTEGERS = (TEXT.oid, VARCHAR.oid), (INT2.oid, INT4.oid, INT8.oid)


class ColumnEncoder:
    def __init__(self, type: SqlType, binary: bool, locale: Locale) -> None:
        self._form = definition(type)
        self._binary = binary
        self._locale = locale
        # The kernel writes such values as they are.
        self.is_plain = type.oid in _TEXTS or (type.oid in _INTEGERS and not binary)

    def encode(self, vector: Vector) -> Fields:
        form = self._form
        if not isinstance(vector, list):
            if len(vector) > Sizes.small:
                encoded = (
                    form.send_column(vector) if self._binary else form.format_column(vector, self._locale)
                )
                if encoded is not None:
                    return _buffers(encoded)
            vector = as_list(vector, form.kind)
        if self.is_plain:
            return vector
        fields: list[bytes | str | None] = []
        for value in vector:
            if value is not None:
                if form.unpack is not None:
                    value = form.unpack(value)
                value = form.send(value) if self._binary else form.format(value, self._locale)
            fields.append(value)
        return fields


def _buffers(strings: pa.Array) -> tuple[Any, Any, Any, int]:
    strings = strings.cast(pa.large_binary())
    validity, offsets, data = strings.buffers()
    return validity, offsets, data, strings.offset


class RowEncoder:
    """Turns batches into messages. `assemble` is one of the kernels of `wire.kernel.rows`."""

    def __init__(
        self,
        columns: Columns,
        binary: Sequence[bool],
        locale: Locale,
        assemble: Callable[[list[Fields], int], bytes] = data_rows,
        origins: Sequence[Origin] = (),
    ) -> None:
        formats = list(zip(columns, binary, strict=True))
        encoders = [ColumnEncoder(column.type, flag, locale) for column, flag in formats]
        self._encoders = [(each.encode, each.is_plain) for each in encoders]
        self._assemble = assemble
        self.description = backend.row_description(
            [
                backend.Field(
                    column.name,
                    column.type.oid,
                    definition(column.type).size,
                    column.type.typmod,
                    flag,
                    origin,
                )
                for (column, flag), origin in zip(formats, origins or [COMPUTED] * len(formats), strict=True)
            ]
        )

    def encode(self, batch: ZSet, count: int) -> bytes:
        columns = list(batch.columns)
        for at, (encode, is_plain) in enumerate(self._encoders):
            if not is_plain or type(columns[at]) is not list:
                columns[at] = encode(columns[at])
        return self._assemble(columns, count)


@lru_cache(maxsize=1024)
def row_encoder(
    columns: Columns, packed_formats: bytes, locale: Locale, origins: tuple[Origin, ...] = ()
) -> RowEncoder:
    mismatch = "bind message has {} result formats but query has {} columns"
    return RowEncoder(columns, binary_flags(packed_formats, len(columns), mismatch), locale, origins=origins)


@lru_cache(maxsize=256)
def binary_flags(packed_formats: bytes, count: int, mismatch: str) -> tuple[bool, ...]:
    """No format code means text, and a single one applies to every value."""
    codes = format_codes(packed_formats) or (0,)
    if len(codes) == 1:
        codes *= count
    if len(codes) != count:
        raise SqlError(SqlState.PROTOCOL_VIOLATION, mismatch.format(len(codes), count))
    for code in codes:
        if code not in (0, 1):
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f"unsupported format code: {code}")
    return tuple(map(bool, codes))


class RowReader:
    """Hands out a stream's rows in amounts of the reader's choosing."""

    __slots__ = ("_rest", "_stream", "endless")

    def __init__(self, stream: RowStream | None) -> None:
        self._stream = stream
        self._rest: ZSet | None = None
        self.endless = stream is not None and stream.endless

    async def read(self, interrupt: Interrupt, most: int | None, timeout: float | None = None) -> ZSet | None:
        batch, self._rest = self._rest, None
        if batch is None:
            if self._stream is None:
                return None
            batch = await self._stream.next(interrupt, timeout)
            if batch is None:
                self.close()
                return None
        if most is not None and len(batch) > most:
            batch, self._rest = batch.slice(0, most), batch.slice(most, len(batch))
        return batch

    async def read_ahead(self, interrupt: Interrupt) -> None:
        self._rest = await self.read(interrupt, None)

    def close(self) -> None:
        stream, self._stream, self._rest = self._stream, None, None
        if stream is not None:
            stream.close()


EXHAUSTED = RowReader(None)


async def send_rows(
    channel: Channel, rows: RowReader, encoder: RowEncoder, interrupt: Interrupt, limit: int | None = None
) -> int:
    """Returns how many were sent. A query makes one batch, encodes another and sends a third at once."""
    sent = unflushed = 0
    most = FEED_ROWS_AT_ONCE if rows.endless else sys.maxsize
    while sent != limit:
        if rows.endless or unflushed > FLUSH_BYTES:
            channel.flush()
            unflushed = 0
        if rows.endless and channel.congested:  # It may be so for days, and should hold little meanwhile.
            await channel.give_way(interrupt)
        batch = await rows.read(interrupt, most if limit is None else min(most, limit - sent))
        if batch is None:
            break
        count = len(batch.weights)
        if count > INLINE_ROWS:
            encoding = asyncio.get_running_loop().run_in_executor(None, encoder.encode, batch, count)
            try:
                if limit is None and not rows.endless:
                    await rows.read_ahead(interrupt)
                messages = await encoding
            finally:
                encoding.cancel()
            del encoding
        else:
            messages = encoder.encode(batch, count)
        if sent and channel.step():
            await channel.give_way(interrupt)
            interrupt.check()
        channel.send(messages)
        sent += count
        unflushed += len(messages)
        del batch, messages
    return sent
