"""COPY TO STDOUT."""

from contextlib import closing

from ivm.sql.statements import CopyOptions
from server.channel import Channel
from server.compile import Compiled
from server.copy.dialect import dialect_of
from server.execution import Invocation, Outcome
from server.results import RowEncoder, RowReader, send_rows
from server.transaction import Transaction
from wire.copy_output import CopyOutput


async def copy_to_client(
    channel: Channel, transaction: Transaction, options: CopyOptions, source: Compiled, invocation: Invocation
) -> Outcome:
    outcome = await transaction.execute(source, invocation)
    assert source.columns is not None and outcome.rows is not None
    output = CopyOutput(dialect_of(options))
    binary = [options.format == "binary"] * len(source.columns)
    with closing(RowReader(outcome.rows)) as rows:
        encoder = RowEncoder(source.columns, binary, invocation.environment.locale, output.rows)
        channel.send(output.start([column.name for column in source.columns], options.header != "none"))
        count = await send_rows(channel, rows, encoder, invocation.interrupt)
    channel.send(output.end())
    return Outcome(f"COPY {count}")
