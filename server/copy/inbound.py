"""COPY FROM STDIN, in three overlapping stages: receiving input, decoding it, and storing its rows."""

from __future__ import annotations

import asyncio

from ivm.errors import SqlError, SqlState
from ivm.sql.bound.rows import CopyFrom
from ivm.writes.indexes import RowError
from server.copy.decoder import CopyDecoder, Decoded
from server.network.channel import Channel
from server.statements.compile import Compiled
from server.statements.execution import Interrupt, Invocation, Outcome
from server.transactions.constraints import check_constraints
from server.transactions.transaction import Transaction
from wire import backend, frontend
from wire.text import decode_text

BATCH_BYTES = 4 << 20
INLINE_BYTES = 128 << 10  # So little input is decoded on the event loop.


async def copy_from_client(
    channel: Channel,
    transaction: Transaction,
    statement: CopyFrom,
    compiled: Compiled,
    invocation: Invocation,
) -> Outcome:
    await transaction.execute(compiled, invocation)  # Locks the table.
    decoder = CopyDecoder(
        statement, transaction.catalog.relations[statement.table].name, invocation.environment
    )
    channel.send(backend.copy_in_response(len(statement.columns), statement.options.format == "binary"))
    channel.flush()

    async def store(decoded: Decoded) -> int:
        invocation.interrupt.check()
        if decoded.batch is not None and decoded.rows is not None:
            try:
                await transaction.copy_in(compiled, decoded.batch, invocation)
            except RowError as error:
                raise decoder.locate(error, decoded.rows) from None
        if decoded.error is not None:
            raise decoded.error
        return 0 if decoded.batch is None else len(decoded.batch)

    async def finish(count: int) -> Outcome:
        await check_constraints(transaction, invocation)
        return Outcome(f"COPY {count}")

    loop = asyncio.get_running_loop()
    pieces, final = await _gather(channel, invocation.interrupt)
    if final and sum(map(len, pieces)) <= INLINE_BYTES:
        return await finish(await store(decoder.decode(pieces, final)))
    count = 0
    decoding = loop.run_in_executor(None, decoder.decode, pieces, final)
    while not final:
        pieces, final = await _gather(channel, invocation.interrupt)
        decoded = await decoding
        if decoded.error is None:
            decoding = loop.run_in_executor(None, decoder.decode, pieces, final)
        count += await store(decoded)
    count += await store(await decoding)
    return await finish(count)


async def _gather(channel: Channel, interrupt: Interrupt) -> tuple[list[bytes], bool]:
    """About a batch of input, and whether it is the last."""
    messages = channel.reader.ready
    pieces: list[bytes] = []
    size = 0
    while size < BATCH_BYTES:
        if not messages:
            await channel.receive(interrupt)
        kind, body = messages.popleft()
        if kind == frontend.COPY_DATA:
            pieces.append(body)
            size += len(body) or 1
        elif kind == frontend.COPY_DONE:
            return pieces, True
        elif kind == frontend.COPY_FAIL:
            reason = decode_text(frontend.decode_string(body))
            raise SqlError(SqlState.QUERY_CANCELED, f"COPY from stdin failed: {reason}")
        elif kind not in (frontend.FLUSH, frontend.SYNC):  # Sent by clients that did not foresee a COPY.
            message = f"unexpected message type 0x{kind:02X} during COPY from stdin"
            raise SqlError(SqlState.PROTOCOL_VIOLATION, message)
    return pieces, False
