"""Cuts a client's bytes into messages, and a Bind message into values."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from wire.kernel.integers cimport read_int32, read_uint16

cdef enum:
    HEADER = 5
    COPY_DATA = 100  # d


cdef inline Py_ssize_t body_size(const uint8_t* data, Py_ssize_t at, Py_ssize_t size) noexcept:
    """Negative unless a whole message starts here."""
    if size - at < HEADER:
        return -1
    cdef Py_ssize_t body = <Py_ssize_t>read_int32(data + at + 1) - 4
    return body if body <= size - at - HEADER else -1


def split_messages(bytes data not None):
    cdef const uint8_t* source = <const uint8_t*>PyBytes_AS_STRING(data)
    cdef Py_ssize_t size = len(data), at = 0, end, body, total
    cdef uint8_t kind
    cdef char* target
    cdef list messages = []
    while True:
        total = body_size(source, at, size)
        if total < 0:
            return messages, at
        kind = source[at]
        end = at + HEADER + total
        while kind == COPY_DATA:
            body = body_size(source, end, size)
            if body < 0 or source[end] != COPY_DATA:
                break
            total += body
            end += HEADER + body
        joined = PyBytes_FromStringAndSize(NULL, total)
        target = PyBytes_AS_STRING(joined)
        while at < end:
            body = body_size(source, at, size)
            memcpy(target, source + at + HEADER, body)
            target += body
            at += HEADER + body
        messages.append((kind, joined))


def read_values(bytes body not None, Py_ssize_t start):
    cdef const uint8_t* source = <const uint8_t*>PyBytes_AS_STRING(body)
    cdef Py_ssize_t size = len(body), at = start + 2, length
    cdef list values = []
    if start < 0 or start > size - 2:
        raise ValueError("the count is cut short")
    for _ in range(read_uint16(source + start)):
        if size - at < 4:
            raise ValueError("a length is cut short")
        length = read_int32(source + at)
        at += 4
        if length == -1:
            values.append(None)
        elif 0 <= length <= size - at:
            values.append(PyBytes_FromStringAndSize(<const char*>source + at, length))
            at += length
        else:
            raise ValueError("a value is cut short")
    return values, at
