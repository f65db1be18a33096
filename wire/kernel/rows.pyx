"""Assembles row messages from columns of encoded values."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from wire.kernel.integers cimport write_int16, write_int32

cdef enum:
    HEADER = 5
    LARGE = 1 << 16  # With fewer bytes to write, taking the GIL back costs more than the work.
    BACKSLASH = 92

cdef struct Value:
    const uint8_t* data
    Py_ssize_t size  # -1 is NULL.


@cython.final
cdef class Table:
    """Points at every value, row by row. The columns must outlive it."""

    cdef Value* values
    cdef Py_ssize_t width, count, total_size
    cdef list digits

    def __cinit__(self, list columns not None, Py_ssize_t count):
        cdef Py_ssize_t place
        self.width = len(columns)
        self.count = count
        self.digits = []
        self.values = <Value*>malloc(sizeof(Value) * (self.width * count + 1)) if count >= 0 else NULL
        if self.values == NULL:
            raise MemoryError
        for place in range(self.width):
            if type(columns[place]) is tuple:
                validity, offsets, data, first = columns[place]
                self.point_at_buffers(self.values + place, validity, offsets, data, first)
            else:
                self.point_at_list(self.values + place, columns[place])

    def __dealloc__(self):
        free(self.values)

    cdef int point_at_list(self, Value* value, list column) except -1:
        if len(column) != self.count:
            raise ValueError("a column has the wrong number of rows")
        for item in column:
            if item is None:
                value.size = -1
            else:
                if type(item) is int:
                    item = str(item)
                    self.digits.append(item)
                if isinstance(item, str):
                    value.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(item, &value.size)
                else:
                    value.size = len(<bytes?>item)
                    value.data = <const uint8_t*>PyBytes_AS_STRING(item)
                self.total_size += value.size
            value += self.width
        return 0

    cdef int point_at_buffers(self, Value* value, validity, offsets, data, Py_ssize_t first) except -1:
        cdef const uint8_t[::1] valid = None if validity is None else memoryview(validity).cast("B")
        cdef const uint8_t[::1] bounds = memoryview(offsets).cast("B")
        cdef const uint8_t[::1] content = memoryview(b"" if data is None else data).cast("B")
        cdef Py_ssize_t row, stop = first + self.count
        cdef int64_t span[2]
        if first < 0 or bounds.shape[0] < 8 * (stop + 1) or (valid is not None and 8 * valid.shape[0] < stop):
            raise ValueError("a column has too few rows")
        for row in range(first, stop):
            if valid is not None and not valid[row >> 3] >> (row & 7) & 1:
                value.size = -1
            else:
                memcpy(span, &bounds[8 * row], sizeof(span))
                if not 0 <= span[0] <= span[1] <= content.shape[0]:
                    raise ValueError("an offset lies outside the data")
                value.data = &content[span[0]]
                value.size = span[1] - span[0]
                self.total_size += value.size
            value += self.width
        return 0


cdef inline int end_message(uint8_t* start, uint8_t kind, uint8_t* end) except -1 nogil:
    if end - start > INT32_MAX:
        with gil:
            raise OverflowError("a row does not fit in one message")
    start[0] = kind
    write_int32(start + 1, end - start - 1)
    return 0


def data_rows(list columns, Py_ssize_t count):
    return counted_rows(Table(columns, count), b"D")


def binary_copy_rows(list columns, Py_ssize_t count):
    return counted_rows(Table(columns, count), b"d")


cdef bytes counted_rows(Table table, uint8_t kind):
    cdef Py_ssize_t size = table.total_size + table.count * (HEADER + 2 + 4 * table.width)
    cdef bytes messages = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(messages)
    if size < LARGE:
        write_counted_rows(table, kind, out)
    else:
        with nogil:
            write_counted_rows(table, kind, out)
    return messages


cdef int write_counted_rows(Table table, uint8_t kind, uint8_t* out) except -1 nogil:
    cdef Value* value = table.values
    cdef uint8_t* start
    cdef Py_ssize_t row, place
    for row in range(table.count):
        start = out
        out = write_int16(out + HEADER, table.width)
        for place in range(table.width):
            out = write_int32(out, value.size)
            if value.size > 0:
                memcpy(out, value.data, value.size)
                out += value.size
            value += 1
        end_message(start, kind, out)
    return 0


@cython.final
cdef class LineWriter:
    cdef bint csv
    cdef uint8_t delimiter, quote, escape
    cdef bytes null_text, forced_flags
    cdef Value null
    cdef const uint8_t* forced
    # Text: the letter that follows a backslash in place of each byte. CSV: whether the byte needs quotes.
    cdef uint8_t special[256]

    def __cinit__(self, dialect, Py_ssize_t width):
        self.csv, self.delimiter = dialect.csv, dialect.delimiter
        self.quote, self.escape = dialect.quote, dialect.escape
        self.null_text = dialect.null
        self.null = Value(self.null_text, len(self.null_text))
        self.forced_flags = bytes([place in dialect.force_quote for place in range(width)])
        self.forced = self.forced_flags
        memset(self.special, 0, sizeof(self.special))
        self.special[self.delimiter] = self.delimiter
        if self.csv:
            self.special[self.quote] = self.special[10] = self.special[13] = 1
        else:
            for byte, letter in zip(b"\b\f\n\r\t\v\\", b"bfnrtv\\"):
                self.special[byte] = letter

    cdef uint8_t* write_rows(self, Table table, uint8_t* out) except NULL nogil:
        cdef Value* value = table.values
        cdef uint8_t* start
        cdef Py_ssize_t row, place
        for row in range(table.count):
            start = out
            out += HEADER
            for place in range(table.width):
                if place:
                    out[0] = self.delimiter
                    out += 1
                if value.size < 0:
                    out = write_plain(self.null, out)
                elif not self.csv:
                    out = self.write_escaped(value[0], out)
                elif self.forced[place] or self.needs_quotes(value[0], table.width == 1):
                    out = self.write_quoted(value[0], out)
                else:
                    out = write_plain(value[0], out)
                value += 1
            out[0] = b"\n"
            out += 1
            end_message(start, b"d", out)
        return out

    cdef uint8_t* write_escaped(self, Value value, uint8_t* out) noexcept nogil:
        cdef Py_ssize_t at
        cdef uint8_t byte
        for at in range(value.size):
            byte = value.data[at]
            if self.special[byte]:
                out[0] = BACKSLASH
                out += 1
                byte = self.special[byte]
            out[0] = byte
            out += 1
        return out

    cdef bint needs_quotes(self, Value value, bint alone) noexcept nogil:
        cdef Py_ssize_t at
        if value.size == self.null.size:
            if value.size == 0 or not memcmp(value.data, self.null.data, value.size):
                return True
        if alone and value.size == 2 and value.data[0] == BACKSLASH and value.data[1] == b".":
            return True
        for at in range(value.size):
            if self.special[value.data[at]]:
                return True
        return False

    cdef uint8_t* write_quoted(self, Value value, uint8_t* out) noexcept nogil:
        cdef Py_ssize_t at
        cdef uint8_t byte
        out[0] = self.quote
        out += 1
        for at in range(value.size):
            byte = value.data[at]
            if byte == self.quote or byte == self.escape:
                out[0] = self.escape
                out += 1
            out[0] = byte
            out += 1
        out[0] = self.quote
        return out + 1


cdef inline uint8_t* write_plain(Value value, uint8_t* out) noexcept nogil:
    if value.size:
        memcpy(out, value.data, value.size)
    return out + value.size


def text_copy_rows(list columns, Py_ssize_t count, dialect):
    cdef Table table = Table(columns, count)
    cdef LineWriter writer = LineWriter(dialect, table.width)
    # At worst every byte is escaped, and each value has two quotes or is NULL, and has a delimiter.
    cdef Py_ssize_t room = 2 * table.total_size + count * (HEADER + 1 + table.width * (3 + writer.null.size))
    cdef bytes scratch = PyBytes_FromStringAndSize(NULL, room)
    cdef uint8_t* start = <uint8_t*>PyBytes_AS_STRING(scratch)
    cdef uint8_t* end
    if room < LARGE:
        end = writer.write_rows(table, start)
    else:
        with nogil:
            end = writer.write_rows(table, start)
    return scratch[: end - start]
