"""Cuts a client's bytes into messages, and a Bind message into its fields."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from wire.kernel.integers cimport read_int32, read_uint16

from wire.errors import CUT_SHORT, TRAILING_BYTES, UNENDED_STRING, WireError

cdef enum:
    HEADER = 5
    COPY_DATA = 100  # d
    MOST_DIGITS = 19  # That cannot overflow 64 bits.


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


@cython.final
cdef class Fields:
    """Reads a message's body from left to right."""

    cdef const char* at
    cdef Py_ssize_t left

    cdef const uint8_t* skip(self, Py_ssize_t size) except NULL:
        if not 0 <= size <= self.left:
            raise WireError(CUT_SHORT)
        self.at += size
        self.left -= size
        return <const uint8_t*>self.at - size

    cdef bytes take(self, Py_ssize_t size):
        return PyBytes_FromStringAndSize(<const char*>self.skip(size), size)

    cdef bytes string(self):
        cdef const char* end = <const char*>memchr(self.at, 0, self.left)
        if end == NULL:
            raise WireError(UNENDED_STRING)
        cdef bytes text = self.take(end - self.at)
        self.skip(1)
        return text

    cdef bytes format_codes(self):
        return self.take(2 * read_uint16(self.skip(2)))


def plain_numbers(list values not None, tuple bounds not None):
    if len(values) != len(bounds):
        raise ValueError("one bound is needed for each value")
    cdef list numbers = [None] * len(values)
    cdef const char* digits
    cdef Py_ssize_t place, at
    cdef uint64_t number
    for place in range(len(values)):
        if values[place] is None or not 0 < len(<bytes?>values[place]) <= MOST_DIGITS:
            continue
        digits, number = PyBytes_AS_STRING(values[place]), 0
        for at in range(len(<bytes>values[place])):
            if not c'0' <= digits[at] <= c'9':
                break
            number = 10 * number + (digits[at] - c'0')
        else:
            if number < <uint64_t>bounds[place]:
                numbers[place] = number
    return numbers


def decode_bind(bytes body not None):
    cdef Fields fields = Fields.__new__(Fields)
    cdef Py_ssize_t length
    cdef list values = []
    fields.at, fields.left = PyBytes_AS_STRING(body), len(body)
    portal = fields.string()
    statement = fields.string()
    param_formats = fields.format_codes()
    for _ in range(read_uint16(fields.skip(2))):
        length = read_int32(fields.skip(4))
        values.append(None if length == -1 else fields.take(length))
    result_formats = fields.format_codes()
    if fields.left:
        raise WireError(TRAILING_BYTES)
    return portal, statement, param_formats, values, result_formats
