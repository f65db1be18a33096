"""Splits COPY input into columns.

As in PostgreSQL, a line's end is found first and its fields after, since the two follow slightly different
rules. Fields are found row by row, those with quotes or escapes decoded into one buffer, and then dealt out
to their columns.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memchr, memcmp, memcpy, memset

from wire.kernel.integers cimport read_int32, read_uint16

cpdef enum Stop:
    OUT_OF_INPUT = 1
    END_MARKER
    STRAY_CARRIAGE_RETURN
    STRAY_NEWLINE
    CORRUPT_END_MARKER
    MISMATCHED_END_MARKER
    UNTERMINATED_QUOTE
    FIELD_COUNT
    FIELD_SIZE
    TRUNCATED_FIELD

cdef enum:
    GO_ON = 0  # In place of a Stop.
    LARGE = 1 << 16  # With less input, taking the GIL back costs more than the work.
    LF = 10
    CR = 13
    BACKSLASH = 92
    CRLF = 256  # With LF and CR, a newline style. It is 0 until the first line ends.
    FORCE_NOT_NULL = 1
    FORCE_NULL = 2

cdef struct Field:
    int32_t start  # In the input, or if negative, the complement of a place in what is decoded.
    int32_t length  # -1 is NULL.

cdef struct Column:
    Py_ssize_t size
    uint8_t* validity
    int64_t* offsets
    uint8_t* data


@cython.final
cdef class Split:
    cdef readonly Py_ssize_t count, used, fields
    cdef readonly list columns
    cdef readonly bytes places
    cdef readonly object stop


@cython.final
cdef class Splitter:
    cdef readonly int64_t line
    cdef int newline

    def rows(self, bytes data not None, dialect, Py_ssize_t width, bint final):
        return Scan(self, data, dialect, width, final).run(len(data))

    def header(self, bytes data not None, dialect not None, width, bint final):
        cdef Scan scan = Scan(self, data, dialect, width or 0, final)
        scan.skips_fields = width is None
        return scan.run(1)


@cython.final
cdef class Scan:
    """One pass over one piece of input."""

    cdef Splitter splitter
    cdef const uint8_t* data
    cdef Py_ssize_t size, width
    cdef bint final, binary, csv, skips_fields
    cdef uint8_t delimiter, quote, escape
    cdef bytes null_text, forced_flags
    cdef const uint8_t* null
    cdef Py_ssize_t null_size
    cdef const uint8_t* forced
    cdef uint8_t notable[256]  # The bytes that can decide where a line ends.

    cdef Py_ssize_t used, count
    cdef Py_ssize_t line_end, next_line  # Where the current line's content ends, and where its newline does.
    cdef int64_t line
    cdef Py_ssize_t fields  # In the current row.
    cdef uint8_t* decoded
    cdef uint8_t* out  # The end of what is decoded.
    cdef Field* found
    cdef Py_ssize_t next_return, next_special  # The next carriage return, and quote or escape.
    cdef int64_t* places

    def __cinit__(self, Splitter splitter, bytes data, dialect, Py_ssize_t width, bint final):
        self.splitter, self.data, self.size, self.width, self.final = splitter, data, len(data), width, final
        if width < 0 or self.size > INT32_MAX:
            raise ValueError("the width or the size is out of range")
        self.binary = dialect is None
        self.next_return = self.next_special = -1
        if not self.binary:
            self.adopt(dialect)
        # Every field but the last takes at least a byte of input, and every row at least `width` bytes.
        self.decoded = self.out = <uint8_t*>malloc(self.size + 1)
        self.found = <Field*>malloc(sizeof(Field) * (self.size + width + 1))
        self.places = <int64_t*>malloc(2 * sizeof(int64_t) * (self.size // max(width, 1) + 2))
        if self.decoded == NULL or self.found == NULL or self.places == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.decoded)
        free(self.found)
        free(self.places)

    cdef adopt(self, dialect):
        self.csv, self.delimiter = dialect.csv, dialect.delimiter
        self.quote, self.escape = dialect.quote, dialect.escape
        self.null_text = dialect.null
        self.null, self.null_size = self.null_text, len(self.null_text)
        self.forced_flags = bytes([
            FORCE_NOT_NULL * (place in dialect.force_not_null) | FORCE_NULL * (place in dialect.force_null)
            for place in range(self.width)
        ])
        self.forced = self.forced_flags
        self.notable[LF] = self.notable[CR] = self.notable[BACKSLASH] = True
        if self.csv:
            self.notable[self.quote] = self.notable[self.escape] = True

    cdef Split run(self, Py_ssize_t most_rows):
        cdef int stop
        cdef Split split = Split()
        if self.size < LARGE:
            stop = self.take_rows(most_rows)
        else:
            with nogil:
                stop = self.take_rows(most_rows)
        split.count, split.used, split.fields, split.stop = self.count, self.used, self.fields, Stop(stop)
        split.places = PyBytes_FromStringAndSize(<char*>self.places, 2 * sizeof(int64_t) * (self.count + 1))
        split.columns = self.gather_columns()
        return split

    cdef int take_rows(self, Py_ssize_t most_rows) noexcept nogil:
        cdef int stop = GO_ON
        cdef Py_ssize_t row
        while True:
            row = self.count
            self.fields = 0
            self.line = self.splitter.line + 1
            self.places[2 * row] = self.used
            if stop == GO_ON and (row == most_rows or self.used == self.size):
                stop = OUT_OF_INPUT
            if stop == GO_ON:
                stop = self.take_binary_row() if self.binary else self.take_line()
            self.places[2 * row + 1] = self.line
            if self.count == row:
                return stop
            self.splitter.line = self.line

    cdef inline void add_field(self, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
        if self.fields < self.width:
            self.found[self.count * self.width + self.fields] = Field(start, length)
        self.fields += 1

    # The binary format

    cdef int take_binary_row(self) noexcept nogil:
        cdef Py_ssize_t at = self.used + 2, length, claimed
        cdef int cut_short = TRUNCATED_FIELD if self.final else OUT_OF_INPUT
        if at > self.size:
            return OUT_OF_INPUT
        claimed = <int16_t>read_uint16(self.data + self.used)
        if claimed == -1:
            self.used = at
            return END_MARKER
        if claimed != self.width:
            self.fields = claimed
            return FIELD_COUNT
        while self.fields < self.width:
            if self.size - at < 4:
                return cut_short
            length = read_int32(self.data + at)
            at += 4
            if length < -1:
                return FIELD_SIZE
            if length > self.size - at:
                return cut_short
            self.add_field(at, length)
            at += max(length, 0)
        self.used = at
        self.count += 1
        return GO_ON

    # Lines

    cdef int take_line(self) noexcept nogil:
        cdef const uint8_t* start = self.data + self.used
        cdef bint plain = self.find_plain_line()
        cdef int stop = GO_ON if plain else self.find_line_end()
        if stop != GO_ON and stop != END_MARKER:
            return stop
        cdef const uint8_t* end = self.data + self.line_end
        self.used = self.next_line
        if stop == END_MARKER and start == end:
            return stop
        if not self.skips_fields and (self.width or start < end):
            if plain:
                self.take_plain_fields(start - self.data, self.line_end)
            elif not self.csv:
                self.take_text_fields(start, end)
            elif not self.take_csv_fields(start, end):
                return UNTERMINATED_QUOTE
            if self.fields != self.width:
                return FIELD_COUNT
        self.count += 1
        return stop

    cdef inline Py_ssize_t find(self, uint8_t byte, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef const uint8_t* found = <const uint8_t*>memchr(self.data + start, byte, end - start)
        return end if found == NULL else found - self.data

    cdef bint find_plain_line(self) noexcept nogil:
        """Whether this line is like most: with nothing to decode, and the same newline as those before."""
        cdef Py_ssize_t start = self.used, end
        cdef int newline = self.splitter.newline
        if (newline != LF and newline != CRLF) or self.data[start] == BACKSLASH:
            return False
        if self.next_return < start:
            self.next_return = self.find(CR, start, self.size)
        if self.next_special < start:
            self.next_special = self.find(self.quote if self.csv else BACKSLASH, start, self.size)
        end = self.find(LF, start, self.next_special)
        if end == self.next_special:
            return False
        if self.next_return < end if newline == LF else self.next_return != end - 1:
            return False
        self.line_end, self.next_line = end - (newline == CRLF), end + 1
        return True

    cdef int find_line_end(self) noexcept nogil:
        cdef const uint8_t* data = self.data
        cdef Py_ssize_t at = self.used, size = self.size
        cdef Py_ssize_t escaped = -1  # The place of the byte after the last CSV escape.
        cdef bint quoted = False
        cdef uint8_t byte
        cdef int stop
        while True:
            while at < size and not self.notable[data[at]]:
                at += 1
            if at >= size:
                self.line_end = self.next_line = size
                return GO_ON if self.final else OUT_OF_INPUT
            byte = data[at]
            if self.csv and at != escaped:
                if byte == self.quote:
                    quoted = not quoted
                elif quoted and byte == self.escape:
                    escaped = at + 1
            if byte == LF or byte == CR:
                if not quoted:
                    return self.end_line(at)
                self.line += byte == (LF if self.splitter.newline == LF else CR)
            elif byte == BACKSLASH and (not self.csv or at == self.used):
                if at + 1 < size and data[at + 1] == b".":
                    stop = self.end_input(at)
                    if stop != GO_ON:
                        return stop
                at += not self.csv
            at += 1

    cdef inline int peek(self, Py_ssize_t at) noexcept nogil:
        return self.data[at] if at < self.size else -1

    cdef int end_line(self, Py_ssize_t at) noexcept nogil:
        cdef int expected = self.splitter.newline, found = self.data[at]
        if found == CR and (expected == 0 or expected == CRLF):
            if at + 1 == self.size and not self.final:
                return OUT_OF_INPUT
            if self.peek(at + 1) == LF:
                found = CRLF
        if expected and found != expected:
            return STRAY_NEWLINE if found == LF else STRAY_CARRIAGE_RETURN
        self.splitter.newline = found
        self.line_end = at
        self.next_line = at + 1 + (found == CRLF)
        return GO_ON

    cdef int end_input(self, Py_ssize_t marker) noexcept nogil:
        """At a backslash and a dot. In CSV they are data unless a newline follows."""
        cdef int expected = self.splitter.newline
        cdef Py_ssize_t last = marker + 2 + (expected == CRLF)
        if last >= self.size and not self.final:
            return OUT_OF_INPUT
        if expected == CRLF and self.peek(marker + 2) != CR:
            if self.csv:
                return GO_ON
            return MISMATCHED_END_MARKER if self.peek(marker + 2) == LF else CORRUPT_END_MARKER
        if self.peek(last) != LF and self.peek(last) != CR:
            return GO_ON if self.csv else CORRUPT_END_MARKER
        if expected and self.peek(last) != (CR if expected == CR else LF):
            return MISMATCHED_END_MARKER
        self.line_end = marker
        self.next_line = last + 1
        return END_MARKER

    # Fields

    cdef inline bint is_null_text(self, const uint8_t* start, const uint8_t* end) noexcept nogil:
        return end - start == self.null_size and not memcmp(start, self.null, self.null_size)

    cdef inline uint8_t* end_field(self, uint8_t* out, bint is_null) noexcept nogil:
        self.add_field(~(self.out - self.decoded), -1 if is_null else out - self.out)
        if not is_null:
            self.out = out
        return self.out

    cdef inline uint8_t forced_now(self) noexcept nogil:
        return self.forced[self.fields] if self.fields < self.width else 0

    cdef void take_plain_fields(self, Py_ssize_t start, Py_ssize_t line_end) noexcept nogil:
        cdef Py_ssize_t end
        cdef bint is_null
        while start <= line_end:
            end = self.find(self.delimiter, start, line_end)
            is_null = self.is_null_text(self.data + start, self.data + end)
            self.add_field(start, -1 if is_null and not self.forced_now() & FORCE_NOT_NULL else end - start)
            start = end + 1

    cdef void take_text_fields(self, const uint8_t* at, const uint8_t* end) noexcept nogil:
        cdef uint8_t* out = self.out
        cdef const uint8_t* start
        cdef uint8_t delimiter = self.delimiter
        while True:
            start = at
            while at < end and at[0] != delimiter:
                if at[0] != BACKSLASH:
                    out[0] = at[0]
                    at += 1
                elif at + 1 < end:
                    at = unescape(at + 1, end, out)
                else:
                    end = at  # A backslash that ends the input is dropped.
                    break
                out += 1
            out = self.end_field(out, self.is_null_text(start, at))
            if at == end:
                return
            at += 1

    cdef bint take_csv_fields(self, const uint8_t* at, const uint8_t* end) noexcept nogil:
        """False if a quote is left open."""
        cdef uint8_t* out = self.out
        cdef uint8_t delimiter = self.delimiter, quote = self.quote, escape = self.escape, forced
        cdef bint saw_quote, is_null
        while True:
            saw_quote = False
            while at < end and at[0] != delimiter:
                if at[0] != quote:
                    out[0] = at[0]
                    out += 1
                    at += 1
                    continue
                saw_quote = True
                while True:
                    at += 1
                    if at == end:
                        return False
                    if at[0] == escape and at + 1 < end and (at[1] == escape or at[1] == quote):
                        at += 1
                    elif at[0] == quote:
                        break
                    out[0] = at[0]
                    out += 1
                at += 1
            is_null = self.is_null_text(self.out, out)
            if is_null:
                forced = self.forced_now()
                is_null = forced & FORCE_NULL if saw_quote else not forced & FORCE_NOT_NULL
            out = self.end_field(out, is_null)
            if at == end:
                return True
            at += 1

    # Columns

    cdef list gather_columns(self):
        cdef Column* columns = <Column*>calloc(self.width + 1, sizeof(Column))
        cdef Py_ssize_t row, place
        cdef list buffers = []
        if columns == NULL:
            raise MemoryError
        try:
            for row in range(self.count):
                for place in range(self.width):
                    columns[place].size += max(self.found[row * self.width + place].length, 0)
            for place in range(self.width):
                buffers.append(allocate(columns + place, self.count))
            if self.size < LARGE:
                self.deal(columns)
            else:
                with nogil:
                    self.deal(columns)
        finally:
            free(columns)
        return buffers

    cdef void deal(self, Column* columns) noexcept nogil:
        cdef const uint8_t* source
        cdef Field* field = self.found
        cdef Py_ssize_t row, place, length
        cdef Column* column
        for row in range(self.count):
            for place in range(self.width):
                column = columns + place
                length = field.length
                if length < 0:
                    length = 0
                else:
                    column.validity[row >> 3] |= 1 << (row & 7)
                    source = self.data + field.start if field.start >= 0 else self.decoded + ~field.start
                    memcpy(column.data + column.offsets[row], source, length)
                column.offsets[row + 1] = column.offsets[row] + length
                field += 1


cdef tuple allocate(Column* column, Py_ssize_t count):
    cdef bytes validity = PyBytes_FromStringAndSize(NULL, (count + 7) // 8)
    cdef bytes offsets = PyBytes_FromStringAndSize(NULL, sizeof(int64_t) * (count + 1))
    cdef bytes data = PyBytes_FromStringAndSize(NULL, column.size)
    column.validity = <uint8_t*>PyBytes_AS_STRING(validity)
    column.offsets = <int64_t*>PyBytes_AS_STRING(offsets)
    column.data = <uint8_t*>PyBytes_AS_STRING(data)
    memset(column.validity, 0, len(validity))
    column.offsets[0] = 0
    return validity, offsets, data


cdef inline int digit_value(uint8_t byte) noexcept nogil:
    """16 for anything but a hexadecimal digit."""
    if b"0" <= byte <= b"9":
        return byte - 48
    return (byte | 32) - 87 if b"a" <= (byte | 32) <= b"f" else 16


cdef const uint8_t* unescape(const uint8_t* at, const uint8_t* end, uint8_t* out) noexcept nogil:
    """Decodes the escape whose backslash is just before `at`, and returns its end."""
    cdef uint8_t letter = at[0]
    if digit_value(letter) < 8:
        return read_number(at, min(at + 3, end), 8, out)
    if letter == b"x" and at + 1 < end and digit_value(at[1]) < 16:
        return read_number(at + 1, min(at + 3, end), 16, out)
    if letter == b"b":
        letter = b"\b"
    elif letter == b"f":
        letter = b"\f"
    elif letter == b"n":
        letter = b"\n"
    elif letter == b"r":
        letter = b"\r"
    elif letter == b"t":
        letter = b"\t"
    elif letter == b"v":
        letter = b"\v"
    out[0] = letter
    return at + 1


cdef const uint8_t* read_number(const uint8_t* at, const uint8_t* end, int base, uint8_t* out) noexcept nogil:
    out[0] = 0
    while at < end and digit_value(at[0]) < base:
        out[0] = <uint8_t>(out[0] * base + digit_value(at[0]))
        at += 1
    return at
