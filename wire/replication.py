"""The rare messages of logical replication. `wire.kernel.pgoutput` reads those that come for each row."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wire.errors import WireError

_IS_KEY = 1


class SentColumn(NamedTuple):
    name: str
    type: int
    typmod: int
    identifies: bool  # Old rows come with it.


class Layout(NamedTuple):
    """How a table's rows are sent, from its Relation message on."""

    full: bool  # REPLICA IDENTITY FULL
    columns: tuple[SentColumn, ...]


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, struct.error):
        raise WireError(f"invalid {kind} message in the replication stream") from None


@_refusing_damage("Relation")
def decode_relation(message: bytes) -> Layout:
    at = message.index(0, message.index(0, 5) + 1) + 1  # Past its OID, schema and name.
    identity, count = struct.unpack_from("!cH", message, at)
    at += 3
    columns = []
    for _ in range(count):
        end = message.index(0, at + 1)
        type, typmod = struct.unpack_from("!Ii", message, end + 1)
        columns.append(SentColumn(message[at + 1 : end].decode(), type, typmod, bool(message[at] & _IS_KEY)))
        at = end + 9
    return Layout(identity == b"f", tuple(columns))


@_refusing_damage("Truncate")
def decode_truncate(message: bytes) -> tuple[int, ...]:
    """The tables' OIDs."""
    return struct.unpack_from(f"!{int.from_bytes(message[1:5])}I", message, 6)


def status_update(flushed: int, now: int, wants_reply: bool) -> bytes:
    """The sender may forget all before `flushed`. `now` is a timestamptz."""
    return struct.pack("!cQQQq?", b"r", flushed, flushed, flushed, now, wants_reply)


def position_text(position: int) -> str:
    return f"{position >> 32:X}/{position & 0xFFFFFFFF:X}"


def parse_position(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
