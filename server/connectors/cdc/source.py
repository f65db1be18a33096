"""Copies upstream tables, and then follows their changes.

A table is copied when it is new, and again after any change that the stream does not carry. A copy is of one
instant, from which its changes apply. The transaction here stays open until the other tables' changes have
reached that instant too, so every tick shows a state that the upstream database really had.
"""

from __future__ import annotations

import secrets
import time
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import TypeAlias

from ivm.batches.zset import Sizes
from ivm.types.calendar import UNIX_EPOCH
from server.connectors.addresses import POSTGRES, address_of
from server.connectors.base import Delivery, Fatal, Part, Position, Rows, Source, Table, Truncated
from server.connectors.cdc.slots import Slot, check_server, slot_name
from server.connectors.cdc.targets import Target
from server.connectors.cdc.upstream import definitions_stamp, describe_tables
from server.connectors.postgres_client import PostgresClient
from wire import replication
from wire.kernel.pgoutput import Inbox, Run

ON_LOSS = "slot.on-loss"
_REVIEW_SECONDS = 5.0  # Between looks at the upstream catalog, and between commits of an idle position.
_ASK_SECONDS = 0.05  # Between questions for the sender's position, while something waits for it.
# We may stop reading for as long as ticks take, so only TCP is to decide that we are gone.
_SENDER_SETTINGS = {"wal_sender_timeout": "0", "tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10"}

Steps: TypeAlias = Generator[Delivery | None, None, None]


def _unfinished(*parts: Part) -> Delivery:
    return Delivery(parts, None, whole=False)


class CdcPreview(Source):
    def __init__(self, table: Table) -> None:
        self._client = PostgresClient(address_of(table.options, [POSTGRES]), row_security="off")
        self._steps = self._run(Target(0, table, None))

    def _run(self, target: Target) -> Steps:
        width = len(target.fields)
        target.review(describe_tables(self._client, [target.name]))
        for texts in self._client.copy_out(target.query, len(target.fields)):
            yield _unfinished(Rows(target.typed(texts).select(range(width)))) if texts else None
        self.finished = True
        yield Delivery((), None)

    def read(self, timeout: float) -> Delivery | None:
        return next(self._steps)

    def catch_up(self) -> Callable[[], bool]:
        return lambda: self.finished

    def close(self) -> None:
        self._client.close()


class CdcSource(Source):
    def __init__(self, tables: Sequence[Table], positions: Sequence[Position]) -> None:
        self._address = address_of(tables[0].options, [POSTGRES])
        self._recovers = all(each.options.text(ON_LOSS, "fail").lower() == "snapshot" for each in tables)
        known = [position for position in positions if position]
        self._stored = self._delivered = max((each["lsn"] for each in known), default=0)
        # A table that was stopped while the others went on has missed changes.
        self._targets = [
            Target(
                place, table, at["tables"].get(str(table.id)) if at and at["lsn"] == self._stored else None
            )
            for place, (table, at) in enumerate(zip(tables, positions, strict=True))
        ]
        self._control = PostgresClient(self._address, synchronous_commit="local")
        self._connections = ExitStack()
        self._connections.callback(self._control.close)
        self._slot = Slot(self._control, slot_name(tables[0]))
        self._sender: PostgresClient | None = None
        self._inbox = Inbox(self._stored)
        self._layouts: dict[int, replication.Layout] = {}
        self._stamp: object = None  # Of the definitions, from before the last review.
        self._horizon = 0  # No delivery is whole before the stream is here.
        self._wanted = 0  # By `catch_up`.
        self._open = False  # The last delivery was not whole.
        self._review_time = self._delivery_time = self._ask_time = -_REVIEW_SECONDS
        self._timeout = 0.0
        self._steps = self._run()

    def read(self, timeout: float) -> Delivery | None:
        self._timeout = timeout
        if (delivery := next(self._steps)) is not None:
            self._open = not delivery.whole
        return delivery

    def catch_up(self) -> Callable[[], bool]:
        self._wanted = wanted = self._present_end()
        self._review_time = -_REVIEW_SECONDS
        return lambda: self._delivered >= wanted and self._review_time >= 0 and not self._open

    def stored(self, position: Position) -> None:
        self._stored = position["lsn"]
        self._report(wants_reply=False)

    def lag(self) -> int:
        return max(self._inbox.server_end - self._stored, 0)

    def describe(self, position: Position) -> str:
        return replication.position_text(position["lsn"])

    def close(self) -> None:
        self._steps.close()
        self._connections.close()

    def _run(self) -> Steps:
        check_server(self._control)
        self._slot.await_release()
        if self._stored and (loss := self._slot.loss(self._stored)):
            if not self._recovers:
                raise Fatal(
                    f"{loss}, so changes were missed; with '{ON_LOSS}' = 'snapshot' tables are copied again"
                )
            self._stored = self._delivered = 0
        if not self._stored:
            self._slot.drop()  # Of an attempt that stored nothing.
            for target in self._targets:
                target.shape = None
        yield from self._review()
        self._inbox = Inbox(self._stored or self._horizon)
        sender = PostgresClient(self._address, replication=True, **_SENDER_SETTINGS)
        self._connections.callback(sender.close)
        name, start = self._slot.name, replication.position_text(self._inbox.position)
        yield from sender.start(
            f"START_REPLICATION SLOT {name} LOGICAL {start} (proto_version '1', publication_names '{name}')"
        )
        self._sender = sender
        while True:
            if time.monotonic() - self._review_time >= _REVIEW_SECONDS:
                yield from self._review()
            yield from self._follow(sender)

    def _present_end(self) -> int:
        """A commit of our own flushes all before it, also what was committed asynchronously."""
        ((end,),) = self._control.query("SELECT pg_logical_emit_message(true, 'tidewell', '')::text")
        return replication.parse_position(end)

    # The catalog

    def _review(self) -> Steps:
        """Brings the tables in line with the upstream catalog."""
        self._review_time = time.monotonic()
        names = sorted({target.name for target in self._targets})
        parts: list[Part] = []
        while True:
            tables = describe_tables(self._control, names, self._slot.name)
            parts += filter(None, [target.review(tables) for target in self._targets])
            if not self._slot.publish(tables.values()):
                break
        if parts:
            self._horizon = self._present_end()
            yield _unfinished(*parts)
        if stale := [target for target in self._targets if target.shape is None]:
            yield from self._copy(stale)

    def _copy(self, targets: Sequence[Target]) -> Steps:
        lasting = not self._stored and self._sender is None
        slot = self._slot.name if lasting else f"tidewell_copy_{secrets.token_hex(8)} TEMPORARY"
        # Making a slot waits for the transactions that are open.
        client = PostgresClient(self._address, replication=True, row_security="off", lock_timeout="0")
        with closing(client):
            client.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
            made = yield from client.start(f"CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput USE_SNAPSHOT")
            self._horizon = replication.parse_position((made.get_value(0, 1) or b"").decode())
            names = ", ".join(target.upstream.reference for target in targets)
            yield from client.start(f"LOCK TABLE {names} IN ACCESS SHARE MODE")
            # An older snapshot sees a table that has been rewritten as empty.
            tables = describe_tables(self._control, [target.name for target in targets], self._slot.name)
            for target in targets:
                if tables.get(target.name) != target.upstream:
                    raise ConnectionError(f"table {target.upstream.title} was altered as its copy began")
            for target in targets:
                yield _unfinished(Truncated(target.place))
                for texts in client.copy_out(target.query, len(target.fields)):
                    yield _unfinished(Rows(target.typed(texts), target.place)) if texts else None
                target.shape, target.copied_at = target.present_shape(), self._horizon

    # The stream

    def _follow(self, sender: PostgresClient) -> Steps:
        inbox, messages = self._inbox, list[bytes]()
        ended = sender.receive(messages, self._timeout)
        inbox.add(messages)
        if ended:
            raise sender.why_ended()
        now = time.monotonic()
        if inbox.position < max(self._wanted, self._horizon) and now - self._ask_time >= _ASK_SECONDS:
            self._ask_time = now
            self._report(wants_reply=True)
        # While an upstream transaction is partly delivered, the position stands still.
        moved = inbox.position > self._delivered
        awaited = self._open or inbox.reply_wanted or self._delivered < self._wanted <= inbox.position
        if moved and (inbox.whole or awaited or now - self._delivery_time >= _REVIEW_SECONDS):
            yield from self._deliver(inbox.take(inbox.whole), at_commit=True)
        elif len(inbox) >= Sizes.batch_rows or inbox.size >= Sizes.batch_bytes:
            yield from self._deliver(inbox.take(len(inbox)), at_commit=False)
        else:
            yield None

    def _deliver(self, runs: Sequence[Run], *, at_commit: bool) -> Steps:
        # The stream says nothing of an ALTER that no change to that table has followed yet.
        stamp, tables = self._stamp, (target.upstream for target in self._targets)
        if runs:
            self._stamp = definitions_stamp(self._control, tables)
        if self._stamp != stamp or any(run.tag == "R" for run in runs):
            yield from self._review()
        parts = [part for run in runs for part in self._parts(run)]
        if any(target.shape is None for target in self._targets):
            yield _unfinished(*parts)
            parts = []
            yield from self._review()
        self._delivered = position = self._inbox.position
        self._delivery_time, self._inbox.reply_wanted = time.monotonic(), False
        if not at_commit or position < self._horizon:
            yield _unfinished(*parts)
            return
        for target in self._targets:
            target.defaults.clear()
        yield Delivery(
            parts, {"lsn": position, "tables": {str(each.id): each.shape for each in self._targets}}
        )

    def _parts(self, run: Run) -> Iterator[Part]:
        if run.tag == "R":
            self._layouts[run.oid] = replication.decode_relation(run.messages[0])
            return
        oids = replication.decode_truncate(run.messages[0]) if run.tag == "T" else (run.oid,)
        for target in self._targets:
            if target.upstream.oid not in oids or target.shape is None or run.commits[-1] < target.copied_at:
                continue
            messages = run.messages[bisect_left(run.commits, target.copied_at) :]
            if run.tag == "T":
                yield Truncated(target.place)
            elif (rows := target.decode(self._layouts[run.oid], messages)) is not None:
                yield rows
            else:
                target.shape = None

    def _report(self, *, wants_reply: bool) -> None:
        if self._sender is not None:
            now = time.time_ns() // 1000 + UNIX_EPOCH
            self._sender.send(replication.status_update(self._stored, now, wants_reply))
