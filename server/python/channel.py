"""Messages between the server and a child. Arrow arrays in them travel as record batches, uncopied."""

from __future__ import annotations

import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from ivm.errors import SqlError

_COUNT = struct.Struct("=q")


def _array(type: pa.DataType, data: Any) -> pa.Array:
    return pa.ipc.read_record_batch(pa.py_buffer(data), pa.schema([("", type)])).column(0)


def _error(kind: type[SqlError], fields: dict[str, Any]) -> SqlError:
    return kind(**fields)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pa.Array):  # Its own pickle holds all of the array that it is a slice of.
            return _array, (value.type, pickle.PickleBuffer(pa.record_batch([value], [""]).serialize()))
        if isinstance(value, SqlError):
            return _error, (type(value), vars(value))
        return NotImplemented


def encoded(message: Any) -> list[memoryview]:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(stream, 5, buffer_callback=buffers.append).dump(message)
    first, rest = stream.getvalue(), [each.raw() for each in buffers]
    sizes = struct.pack(f"={len(rest) + 2}q", len(rest) + 1, len(first), *map(len, rest))
    return [memoryview(sizes + first), *rest]


class Channel:
    """If its socket has a timeout, `waiting` is called each time that passes, and may raise."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send(self, parts: list[memoryview], waiting: Callable[[], None] = lambda: None) -> None:
        for part in parts:
            while part:
                try:
                    part = part[self.socket.send(part) :]
                except TimeoutError:
                    waiting()

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Any:
        (count,) = _COUNT.unpack(self._read(_COUNT.size, waiting))
        sizes = struct.unpack(f"={count}q", self._read(count * _COUNT.size, waiting))
        first, *buffers = [self._read(size, waiting) for size in sizes]
        return pickle.loads(first, buffers=buffers)

    def _read(self, size: int, waiting: Callable[[], None]) -> memoryview:
        rest = whole = memoryview(pa.allocate_buffer(size) if size > 4096 else bytearray(size)).cast("B")
        while rest:
            try:
                count = self.socket.recv_into(rest)
            except TimeoutError:
                waiting()
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
        return whole
