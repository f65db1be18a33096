"""Reads and builds columns, as Arrow arrays or as lists, one Value at a time."""

cimport cython
from cpython.bytes cimport PyBytes_AsStringAndSize, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MAX, uint64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport append, drop_gil, reserve, take_gil
from storage.kernel.memory cimport room

import pyarrow as pa

from storage.kinds import Kind

ARROW_TYPES = {
    Kind.BOOL: pa.bool_(),
    Kind.INT16: pa.int16(),
    Kind.INT32: pa.int32(),
    Kind.INT64: pa.int64(),
    Kind.FLOAT32: pa.float32(),
    Kind.FLOAT64: pa.float64(),
    Kind.TEXT: pa.large_string(),
    Kind.BYTES: pa.large_binary(),
    Kind.NUMERIC: pa.large_string(),
    Kind.INTERVAL: pa.binary(16),
}
cdef list SCALED_TYPES = [pa.decimal64(18, scale) for scale in range(MAX_SCALE + 1)]
cdef size_t[10] WIDTHS = [0, 2, 4, 8, 4, 8, 0, 0, 8, 16]


cdef void scale_if_possible(Value* value) noexcept nogil:
    cdef bint negative = value.size > 0 and value.data[0] == c'-'
    cdef int64_t digits = 0, digit
    cdef int scale = -1
    cdef size_t at
    value.scale = FREE
    for at in range(negative, value.size):
        digit = value.data[at] - <int64_t>c'0'
        if value.data[at] == c'.' and scale < 0:
            scale = 0
        elif digit < 0 or digit > 9 or digits > (INT64_MAX - digit) // 10 or scale == MAX_SCALE:
            return
        else:
            digits = digits * 10 + digit
            scale += scale >= 0
    value.integer = -digits if negative else digits
    value.scale = max(scale, 0)


cdef size_t print_scaled(const Value* value, uint8_t* text) noexcept nogil:
    cdef uint8_t[NUMERIC_ROOM] digits
    cdef uint64_t rest = -<uint64_t>value.integer if value.integer < 0 else <uint64_t>value.integer
    cdef int at = NUMERIC_ROOM, written = 0
    while rest or written <= value.scale:
        if written == value.scale and written:
            at -= 1
            digits[at] = c'.'
        at -= 1
        digits[at] = c'0' + rest % 10
        rest //= 10
        written += 1
    if value.integer < 0:
        at -= 1
        digits[at] = c'-'
    memcpy(text, &digits[at], NUMERIC_ROOM - at)
    return NUMERIC_ROOM - at


cdef int from_object(int kind, object item, Value* value) except -1:
    cdef Py_ssize_t size
    cdef char* data
    value.null = item is None
    if value.null:
        return 0
    if kind <= INT64:
        value.integer = item
    elif kind == FLOAT64:
        value.real = item
    elif kind == FLOAT32:
        value.real = <float>item
    elif kind == TEXT or kind == NUMERIC:
        value.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(item, &size)
        value.size = size
        if kind == NUMERIC:
            scale_if_possible(value)
    else:
        PyBytes_AsStringAndSize(item, &data, &size)
        if kind == INTERVAL and size != 16:
            raise ValueError("an interval has 16 bytes")
        value.data, value.size = <const uint8_t*>data, size
    return 0


cdef object as_object(int kind, const Value* value):
    cdef uint8_t[NUMERIC_ROOM] text
    if value.null:
        return None
    if kind == BOOL:
        return value.integer != 0
    if kind <= INT64:
        return value.integer
    if kind <= FLOAT64:
        return value.real
    if kind == NUMERIC and value.scale != FREE:
        return PyUnicode_DecodeUTF8(<char*>text, print_scaled(value, text), NULL)
    if kind == TEXT or kind == NUMERIC:
        return PyUnicode_DecodeUTF8(<const char*>value.data, value.size, NULL)
    return PyBytes_FromStringAndSize(<const char*>value.data, value.size)


@cython.no_gc
@cython.freelist(32)
cdef class Reader:
    pass


cdef const uint8_t* address(object buffer) except? NULL:
    if buffer is None:
        return NULL
    return <const uint8_t*><uintptr_t>buffer.address


cdef Reader reader(object vector, int kind):
    cdef Reader self = Reader.__new__(Reader)
    cdef Py_ssize_t at
    self.owner, self.count, self.source.kind = vector, len(vector), kind
    if type(vector) is list:
        self.converted = room(self.count * sizeof(Value))
        self.source.values = <Value*>self.converted.buffer.data
        for at in range(self.count):
            from_object(kind, (<list>vector)[at], <Value*>self.source.values + at)
        return self
    arrow_type = vector.type
    scaled = kind == NUMERIC and pa.types.is_decimal64(arrow_type) and 0 <= arrow_type.scale <= MAX_SCALE
    if not scaled and arrow_type != ARROW_TYPES[kind]:
        raise TypeError(f"an array of {arrow_type} is not of kind {Kind(kind).name}")
    buffers = vector.buffers()
    self.source.scale = arrow_type.scale if scaled else FREE
    self.source.offset = vector.offset
    self.source.validity = address(buffers[0])
    self.source.data = address(buffers[len(buffers) - 1])
    if len(buffers) == 3:
        self.source.offsets = <const unaligned_int64*>address(buffers[1])
    return self


cdef inline bint has_offsets(const Sink* sink) noexcept nogil:
    return sink.kind == TEXT or sink.kind == BYTES or sink.scale == FREE


cdef inline void end_string(Sink* sink) noexcept nogil:
    cdef int64_t end = sink.data.size
    append(sink.offsets, &end, 8)


cdef void append_numeric_text(Buffer* buffer, const Value* value) noexcept nogil:
    if value.scale == FREE:
        append(buffer, value.data, value.size)
    elif reserve(buffer, NUMERIC_ROOM):
        buffer.size += print_scaled(value, buffer.data + buffer.size)


cdef void become_free(Sink* sink) noexcept nogil:
    """Rewrites the scaled numerics so far as text."""
    cdef Buffer scaled = sink.data[0]
    cdef Value value
    cdef size_t at
    memset(sink.data, 0, sizeof(Buffer))
    value.scale = sink.scale
    end_string(sink)
    for at in range(sink.count):
        if sink.validity.data[at >> 3] >> (at & 7) & 1:
            value.integer = (<int64_t*>scaled.data)[at]
            append_numeric_text(sink.data, &value)
        end_string(sink)
    free(scaled.data)
    sink.scale = FREE


cdef void write(Sink* sink, const Value* value) noexcept nogil:
    """The builder's capacity must not be passed."""
    cdef size_t at = sink.count
    cdef int kind = sink.kind
    if kind == NUMERIC and not value.null and sink.scale != value.scale and sink.scale != FREE:
        if sink.scale == NO_SCALE and value.scale != FREE:
            sink.scale = value.scale
        else:
            become_free(sink)
    sink.count += 1
    if value.null:
        sink.nulls += 1
        sink.validity.data[at >> 3] &= ~(1 << (at & 7))
        if has_offsets(sink):
            end_string(sink)
    elif has_offsets(sink):
        if kind == NUMERIC:
            append_numeric_text(sink.data, value)
        else:
            append(sink.data, value.data, value.size)
        end_string(sink)
    elif kind == INT64 or kind == NUMERIC:
        (<int64_t*>sink.data.data)[at] = value.integer
    elif kind == INT32:
        (<int32_t*>sink.data.data)[at] = <int32_t>value.integer
    elif kind == INT16:
        (<int16_t*>sink.data.data)[at] = <int16_t>value.integer
    elif kind == FLOAT64:
        (<double*>sink.data.data)[at] = value.real
    elif kind == FLOAT32:
        (<float*>sink.data.data)[at] = <float>value.real
    elif kind == BOOL:
        sink.data.data[at >> 3] |= (value.integer != 0) << (at & 7)
    else:
        memcpy(sink.data.data + 16 * at, value.data, 16)


cdef Memory filled(size_t size, int byte):
    cdef Memory memory = room(size)
    memset(memory.buffer.data, byte, size)
    memory.buffer.size = size
    return memory


cdef Builder builder(int kind, size_t capacity):
    cdef Builder self = Builder.__new__(Builder)
    self.validity = filled((capacity + 7) // 8, 0xFF)
    self.data = filled((capacity + 7) // 8 if kind == BOOL else capacity * WIDTHS[kind], 0)
    self.offsets = room(0)
    self.sink = Sink(kind, NO_SCALE, 0, 0, &self.validity.buffer, &self.data.buffer, &self.offsets.buffer)
    if has_offsets(&self.sink):
        reserve(self.sink.offsets, 8 * (capacity + 1))
        end_string(&self.sink)
    return self


@cython.no_gc
@cython.freelist(32)
cdef class Builder:
    cdef object array(self):
        buffers = [pa.py_buffer(self.validity) if self.sink.nulls else None]
        arrow_type = ARROW_TYPES[self.sink.kind]
        if has_offsets(&self.sink):
            buffers.append(pa.py_buffer(self.offsets))
        elif self.sink.kind == NUMERIC:
            arrow_type = SCALED_TYPES[max(self.sink.scale, 0)]
        buffers.append(pa.py_buffer(self.data))
        return pa.Array.from_buffers(arrow_type, self.sink.count, buffers, self.sink.nulls)

    cdef list values(self):
        self.data.check()
        self.offsets.check()
        cdef const int64_t* offsets = <int64_t*>self.sink.offsets.data if has_offsets(&self.sink) else NULL
        cdef Source source = Source(
            self.sink.kind, self.sink.scale, NULL, 0, self.sink.validity.data, self.sink.data.data, offsets
        )
        return listed(&source, self.sink.count)


cdef list listed(const Source* source, size_t count):
    cdef Value value
    cdef size_t at
    cdef list items = []
    for at in range(count):
        read(source, at, &value)
        items.append(as_object(source.kind, &value))
    return items


cdef object copied(Reader source, bint as_text):
    cdef Builder target = builder(source.source.kind, source.count)
    cdef Value value
    cdef Py_ssize_t at
    if as_text:
        become_free(&target.sink)
    thread = drop_gil(source.count)
    for at in range(source.count):
        read(&source.source, at, &value)
        write(&target.sink, &value)
    take_gil(thread)
    return target.array()


def to_list(array, int kind):
    cdef Reader source = reader(array, kind)
    return listed(&source.source, source.count)


def to_array(list values, int kind):
    return copied(reader(values, kind), False)


def numeric_as_text(array):
    return copied(reader(array, NUMERIC), True) if pa.types.is_decimal64(array.type) else array


def numeric_as_scaled(array):
    return array if pa.types.is_decimal64(array.type) else copied(reader(array, NUMERIC), False)
