"""COPY TO STDOUT."""

from collections.abc import Awaitable
from contextlib import closing

from ivm.plan.nodes import Columns
from ivm.sql.bound.rows import CopyOptions
from server.copy.dialect import dialect_of
from server.network.channel import Channel
from server.network.results import RowEncoder, RowReader, send_rows
from server.statements.execution import Invocation, Outcome
from wire.copy_output import CopyOutput


async def copy_to_client(
    channel: Channel,
    source: Awaitable[Outcome],
    columns: Columns,
    options: CopyOptions,
    invocation: Invocation,
) -> Outcome:
    outcome = await source
    assert outcome.rows is not None
    output = CopyOutput(dialect_of(options))
    binary = [options.format == "binary"] * len(columns)
    with closing(RowReader(outcome.rows)) as rows:
        encoder = RowEncoder(columns, binary, invocation.environment.locale, output.rows)
        channel.send(output.start([column.name for column in columns], options.header != "none"))
        count = await send_rows(channel, rows, encoder, invocation.interrupt)
    channel.send(output.end())
    return Outcome(f"COPY {count}")
