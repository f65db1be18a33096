"""Turns columns into byte rows whose order is SQL's, and back.

A null is one byte, 0x00 or 0xFF. Any other value starts with a byte between those, ends by itself, and has
all its bits inverted if it sorts descending. Floats, numerics and intervals have values that are equal but
not identical: a FOLDED field gives those the same bytes, and cannot be decoded.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from storage.kernel.buffer cimport (
    SAMPLE_ROWS, Buffer, append, append_byte, drop_gil, leading_word, leading_zeros, reserve,
    reserve_by_sample, swap_bytes, take_gil,
)
from storage.kernel.columns cimport (
    BYTES, FLOAT64, FREE, INT64, MAX_SCALE, NUMERIC, NUMERIC_ROOM, TEXT,
    Builder, Reader, Sink, Source, Value, as_object, builder, print_scaled, read, reader, write,
)
from storage.kernel.memory cimport Memory, room
from storage.kernel.rows cimport Row, Rows, ints_of, packed_rows

cdef enum:
    SMALL_INT = 0x80  # 0 to 99 are this byte and those after it.
    SMALL_INTS = 100
    LARGE_INT = 0xF0  # Plus the number of bytes that follow.
    NEGATIVE_INT = 0x10  # Minus the number of bytes that follow.
    PRESENT = 0x01
    FIRST_BYTES = 200
    MAX_ROW_BYTES = 1 << 30

cdef enum:  # The first byte of a folded numeric.
    MINUS_INFINITY = 2, NEGATIVE, ZERO, POSITIVE, PLUS_INFINITY, NOT_A_NUMBER

cdef int64_t DAY = 86_400_000_000
cdef uint64_t SIGN = 1ULL << 63

cdef struct Field:
    int column
    int kind
    uint8_t invert
    uint8_t null
    bint folded

cdef struct Input:
    const uint8_t* at
    const uint8_t* end
    uint8_t invert
    bint broken


class RowTooLarge(Exception):
    pass


cdef inline void invert_from(Buffer* out, size_t start) noexcept nogil:
    cdef size_t at
    for at in range(start, out.size):
        out.data[at] ^= 0xFF


cdef inline void put_int(Buffer* out, int64_t number) noexcept nogil:
    cdef int size = (71 - leading_zeros((~number if number < 0 else number) | 1)) >> 3
    cdef uint64_t word = swap_bytes(<uint64_t>number << (64 - 8 * size))
    if not reserve(out, 9):
        return
    if 0 <= number < SMALL_INTS:
        out.data[out.size] = SMALL_INT + number
        out.size += 1
    else:
        out.data[out.size] = NEGATIVE_INT - size if number < 0 else LARGE_INT + size
        memcpy(out.data + out.size + 1, &word, 8)
        out.size += 1 + size


cdef inline void put_float(Buffer* out, double real, bint folded) noexcept nogil:
    cdef uint64_t bits = 0x7FF8ULL << 48  # The one NaN, above infinity.
    if folded and real == 0:
        bits = 0
    elif real == real:
        memcpy(&bits, &real, 8)
    bits = swap_bytes(~bits if bits & SIGN else bits | SIGN)
    append_byte(out, PRESENT)
    append(out, &bits, 8)


cdef inline void put_text(Buffer* out, const Value* value) noexcept nogil:
    if reserve(out, value.size + 2):
        out.data[out.size] = PRESENT
        if value.size:
            memcpy(out.data + out.size + 1, value.data, value.size)
        out.size += value.size + 2
        out.data[out.size - 1] = 0


cdef void put_bytes(Buffer* out, const Value* value) noexcept nogil:
    """A zero byte becomes 00 FF, and 00 01 ends the value."""
    cdef size_t at
    append_byte(out, PRESENT)
    for at in range(value.size):
        append_byte(out, value.data[at])
        if value.data[at] == 0:
            append_byte(out, 0xFF)
    append_byte(out, 0)
    append_byte(out, 1)


cdef void put_folded_numeric(Buffer* out, const Value* value) noexcept nogil:
    """The sign, the place of the first significant digit, then the significant digits in pairs."""
    cdef uint8_t[NUMERIC_ROOM] printed
    cdef const uint8_t* text = value.data if value.scale == FREE else printed
    cdef int64_t size = value.size if value.scale == FREE else print_scaled(value, printed)
    cdef int64_t at, point = size, first = -1, last = -1
    cdef bint negative = size > 0 and text[0] == c'-'
    cdef uint8_t infinity = MINUS_INFINITY if negative else PLUS_INFINITY
    cdef int pair = -1
    for at in range(size):
        if text[at] == c'N' or text[at] == c'I':
            append_byte(out, NOT_A_NUMBER if text[at] == c'N' else infinity)
            return
        if text[at] == c'.':
            point = at
        elif c'1' <= text[at] <= c'9':
            first, last = at if first < 0 else first, at
    append_byte(out, ZERO if first < 0 else NEGATIVE if negative else POSITIVE)
    if first < 0:
        return
    cdef size_t start = out.size
    put_int(out, point - first + (first > point))
    for at in range(first, last + 1):
        if at != point and pair < 0:
            pair = 10 * (text[at] - c'0')
        elif at != point:
            append_byte(out, 1 + pair + text[at] - c'0')
            pair = -1
    if pair >= 0:
        append_byte(out, 1 + pair)
    append_byte(out, 0)
    if negative:
        invert_from(out, start)


cdef void put_folded_interval(Buffer* out, const Value* value) noexcept nogil:
    """Whole days, at 30 to a month, then the microseconds that remain."""
    cdef int64_t microseconds
    cdef int32_t days, months
    memcpy(&microseconds, value.data, 8)
    memcpy(&days, value.data + 8, 4)
    memcpy(&months, value.data + 12, 4)
    cdef int64_t rest = microseconds % DAY
    put_int(out, 30 * <int64_t>months + days + microseconds // DAY - (rest < 0))
    put_int(out, rest + DAY if rest < 0 else rest)


cdef inline bint put_field(Buffer* out, const Field* field, const Value* value) noexcept nogil:
    """False for text that holds a NUL."""
    cdef size_t start = out.size
    if value.null:
        append_byte(out, field.null)
        return True
    if field.kind <= INT64:
        put_int(out, value.integer)
    elif field.kind == TEXT:
        if value.size and memchr(value.data, 0, value.size) != NULL:
            return False
        put_text(out, value)
    elif field.kind <= FLOAT64:
        put_float(out, value.real, field.folded)
    elif field.kind == BYTES:
        put_bytes(out, value)
    elif field.kind == NUMERIC and field.folded:
        put_folded_numeric(out, value)
    elif field.kind == NUMERIC:
        put_int(out, MAX_SCALE + 1 if value.scale == FREE else value.scale)
        if value.scale == FREE:
            put_text(out, value)
        else:
            put_int(out, value.integer)
    elif field.folded:
        put_folded_interval(out, value)
    else:
        append_byte(out, PRESENT)
        append(out, value.data, 16)
    if field.invert:
        invert_from(out, start)
    return True


cdef inline uint8_t get_byte(Input* source) noexcept nogil:
    if source.at >= source.end:
        source.broken = True
        return 0
    cdef uint8_t byte = source.at[0]
    source.at += 1
    return byte ^ source.invert


cdef inline int64_t get_int(Input* source) noexcept nogil:
    cdef int tag = get_byte(source)
    if SMALL_INT <= tag < LARGE_INT:
        return tag - SMALL_INT
    cdef int size = tag - LARGE_INT if tag >= LARGE_INT else NEGATIVE_INT - tag
    if size < 1 or size > 8 or size > source.end - source.at:
        source.broken = True
        return 0
    cdef uint64_t word = leading_word(source.at, source.end - source.at)
    source.at += size
    if (source.invert != 0) != (tag < SMALL_INT):
        word = ~word
    word >>= 64 - 8 * size
    return ~word if tag < SMALL_INT else word


cdef inline void get_span(Input* source, size_t size, Value* value, Buffer* scratch) noexcept nogil:
    if size > <size_t>(source.end - source.at):
        source.broken = True
        return
    value.data, value.size = source.at, size
    source.at += size
    if source.invert:
        scratch.size = 0
        append(scratch, value.data, size)
        invert_from(scratch, 0)
        value.data, source.broken = scratch.data, source.broken or scratch.failed


cdef inline void get_until_zero(Input* source, Value* value, Buffer* scratch) noexcept nogil:
    cdef const uint8_t* stop = <const uint8_t*>memchr(source.at, source.invert, source.end - source.at)
    get_span(source, (source.end if stop == NULL else stop) - source.at, value, scratch)
    get_byte(source)


cdef void get_bytes(Input* source, Value* value, Buffer* scratch) noexcept nogil:
    cdef uint8_t byte
    scratch.size = 0
    while not source.broken:
        byte = get_byte(source)
        if byte == 0 and get_byte(source) != 0xFF:
            break
        append_byte(scratch, byte)
    value.data, value.size = scratch.data, scratch.size


cdef void skip_folded_numeric(Input* source, Value* value, Buffer* scratch) noexcept nogil:
    cdef uint8_t sign = get_byte(source)
    if sign == NEGATIVE:
        source.invert ^= 0xFF
    if sign == NEGATIVE or sign == POSITIVE:
        get_int(source)
        get_until_zero(source, value, scratch)


cdef inline void get_field(Input* source, const Field* field, Value* value, Buffer* scratch) noexcept nogil:
    cdef uint64_t bits
    cdef int64_t scale
    source.invert = field.invert
    value.null = source.at < source.end and source.at[0] == field.null
    if value.null:
        source.at += 1
    elif field.kind <= INT64:
        value.integer = get_int(source)
    elif field.kind == TEXT:
        get_byte(source)
        get_until_zero(source, value, scratch)
    elif field.kind <= FLOAT64:
        get_byte(source)
        get_span(source, 8, value, scratch)
        if not source.broken:
            bits = leading_word(value.data, 8)
            bits = bits ^ SIGN if bits & SIGN else ~bits
            memcpy(&value.real, &bits, 8)
    elif field.kind == BYTES:
        get_byte(source)
        get_bytes(source, value, scratch)
    elif field.kind == NUMERIC and field.folded:
        skip_folded_numeric(source, value, scratch)
    elif field.kind == NUMERIC:
        scale = get_int(source)
        value.scale = scale if 0 <= scale <= MAX_SCALE else FREE
        if value.scale == FREE:
            get_byte(source)
            get_until_zero(source, value, scratch)
        else:
            value.integer = get_int(source)
    elif field.folded:
        get_int(source)
        get_int(source)
    else:
        get_byte(source)
        get_span(source, 16, value, scratch)


@cython.final
cdef class Codec:
    cdef Memory table
    cdef const Field* fields
    cdef int count, key_count
    cdef bint widened

    def __init__(self, fields, int key_count, bint widened=False):
        cdef Field field
        self.table = Memory()
        for column, kind, descending, nulls_first, folded in fields:
            field = Field(column, kind, 0xFF if descending else 0, 0 if nulls_first else 0xFF, folded)
            append(&self.table.buffer, &field, sizeof(Field))
        self.table.check()
        self.fields = <Field*>self.table.buffer.data
        self.count, self.key_count, self.widened = len(fields), key_count, widened

    def encode(self, columns, cnp.ndarray weights):
        cdef const int64_t* weight = ints_of(weights)
        cdef Py_ssize_t count = len(weights), index
        cdef Memory sources = room(self.count * sizeof(Source))
        cdef Memory table = room(count * sizeof(Row)), data = room(FIRST_BYTES)
        cdef list readers = []
        cdef Reader column
        cdef int at
        for at in range(self.count):
            column = reader(columns[self.fields[at].column], self.fields[at].kind)
            if column.count != count:
                raise ValueError("the columns and the weights differ in length")
            readers.append(column)
            append(&sources.buffer, &column.source, sizeof(Source))
        cdef Buffer* out = &data.buffer
        cdef size_t start = 0
        cdef bint has_nul = False, too_large = False
        cdef Value value
        cdef Row row
        thread = drop_gil(count)
        for index in range(count):
            row = Row(NULL, 0, 0, weight[index])
            for at in range(self.count):
                read(<Source*>sources.buffer.data + at, index, &value)
                has_nul |= not put_field(out, self.fields + at, &value)
                if at < self.key_count:
                    row.key_size = out.size - start
            too_large |= out.size - start > MAX_ROW_BYTES
            row.size, start = out.size - start, out.size
            append(&table.buffer, &row, sizeof(Row))
            if index + 1 == SAMPLE_ROWS:
                reserve_by_sample(out, count - SAMPLE_ROWS)
        take_gil(thread)
        if has_nul:
            raise ValueError("text cannot hold NUL")
        if too_large:
            raise RowTooLarge(f"a row may take at most {MAX_ROW_BYTES} bytes")
        return packed_rows(table, data, False)

    def decode(self, Rows rows not None, wanted, bint as_lists):
        cdef list columns = [None] * self.count
        cdef int at, needed = 0
        for at in wanted:
            if not 0 <= at < self.count or self.fields[at].folded:
                raise ValueError(f"field {at} cannot be decoded")
            columns[at] = [] if as_lists else builder(self.fields[at].kind, rows.count)
            needed = max(needed, at + 1)
        cdef Memory scratch = room(0)
        if as_lists:
            broken = self.fill_lists(rows, columns, needed, &scratch.buffer)
        else:
            broken = self.fill_builders(rows, columns, needed, &scratch.buffer)
        scratch.check()
        if broken:
            raise ValueError("a stored row does not match its layout")
        return [columns[at] if as_lists else (<Builder>columns[at]).array() for at in wanted]

    cdef inline void get(self, Input* source, int at, Value* value, Buffer* scratch) noexcept nogil:
        if self.widened and source.at == source.end:
            value.null = True
        else:
            get_field(source, self.fields + at, value, scratch)

    cdef bint fill_lists(self, Rows rows, list lists, int needed, Buffer* scratch) except -1:
        """Returns whether a row is broken, as `fill_builders` does."""
        cdef Input source = Input(NULL, NULL, 0, False)
        cdef Py_ssize_t index
        cdef Value value
        cdef int at
        for index in range(rows.count):
            source.at = rows.rows[index].data
            source.end = source.at + rows.rows[index].size
            for at in range(needed):
                self.get(&source, at, &value, scratch)
                if lists[at] is not None and not source.broken:
                    (<list>lists[at]).append(as_object(self.fields[at].kind, &value))
        return source.broken

    cdef bint fill_builders(self, Rows rows, list builders, int needed, Buffer* scratch) except -1:
        cdef Memory sinks = room(needed * sizeof(Sink*))
        cdef Sink* sink
        cdef Py_ssize_t index
        cdef Value value
        cdef int at
        for at in range(needed):
            (<Sink**>sinks.buffer.data)[at] = NULL if builders[at] is None else &(<Builder>builders[at]).sink
        cdef Input source = Input(NULL, NULL, 0, False)
        thread = drop_gil(rows.count)
        for index in range(rows.count):
            source.at = rows.rows[index].data
            source.end = source.at + rows.rows[index].size
            for at in range(needed):
                self.get(&source, at, &value, scratch)
                sink = (<Sink**>sinks.buffer.data)[at]
                if sink != NULL and not source.broken:
                    write(sink, &value)
                    if index + 1 == SAMPLE_ROWS and sink.offsets.size:
                        reserve_by_sample(sink.data, rows.count - SAMPLE_ROWS)
        take_gil(thread)
        return source.broken
