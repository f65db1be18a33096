"""The commonest input, a column at a time. A parser gives None for a column with anything else in it.

One pass here takes the place of several Arrow calls, whose fixed costs add up over the columns of a small COPY.
"""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport Buffer, drop_gil, reserve, take_gil
from storage.kernel.columns cimport INT32, NUMERIC, TEXT, Builder, Reader, Value, builder, read, reader, write
from storage.kernel.memory cimport Memory

cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
cdef int DAYS_TO_2000 = 730119  # From the first day of the year 1.


cdef inline int64_t digits(const uint8_t* text, size_t size) noexcept nogil:
    """Negative unless they are one or more digits whose value fits."""
    cdef int64_t number = 0, digit
    cdef size_t at
    for at in range(size):
        digit = text[at] - <int64_t>c'0'
        if not 0 <= digit <= 9 or (at > 17 and number > (INT64_MAX - digit) // 10):
            return -1
        number = number * 10 + digit
    return number if size else -1


cdef inline bint to_integer(Value* value, int64_t least, int64_t greatest) noexcept nogil:
    cdef bint negative = value.size > 0 and value.data[0] == c'-'
    cdef int64_t number = digits(value.data + negative, value.size - negative)
    value.integer = -number if negative else number
    return number >= 0 and least <= value.integer <= greatest


cdef inline bint to_date(Value* value) noexcept nogil:
    if value.size != 10 or value.data[4] != c'-' or value.data[7] != c'-':
        return False
    cdef int64_t year = digits(value.data, 4), month = digits(value.data + 5, 2), day = digits(value.data + 8, 2)
    cdef bint leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if year < 1 or not 1 <= month <= 12:
        return False
    if not 1 <= day <= DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (leap and month == 2):
        return False
    year -= 1
    day += DAYS_BEFORE[month - 1] + (leap and month > 2) - 1
    value.integer = 365 * year + year // 4 - year // 100 + year // 400 + day - DAYS_TO_2000
    return True


cdef parse(texts, int kind, bint dates, int64_t least, int64_t greatest):
    cdef Reader given = reader(texts, TEXT)
    cdef Builder parsed = builder(kind, given.count)
    cdef Value value
    cdef Py_ssize_t row
    cdef bint sound = True
    thread = drop_gil(given.count)
    for row in range(given.count):
        read(&given.source, row, &value)
        sound = value.null or (to_date(&value) if dates else to_integer(&value, least, greatest))
        if not sound:
            break
        write(&parsed.sink, &value)
    take_gil(thread)
    return parsed.array() if sound else None


def parse_integers(texts, int kind, int64_t least, int64_t greatest):
    return parse(texts, kind, False, least, greatest)


def parse_dates(texts):
    """YYYY-MM-DD, to days since 2000."""
    return parse(texts, INT32, True, 0, 0)


cdef inline size_t characters(const Value* text) noexcept nogil:
    cdef size_t at, count = 0
    for at in range(text.size):
        count += text.data[at] & 0xC0 != 0x80
    return count


def texts_fit(texts, size_t length):
    """Whether none has more characters than this."""
    cdef Reader given = reader(texts, TEXT)
    cdef Value value
    cdef Py_ssize_t row
    for row in range(given.count):
        read(&given.source, row, &value)
        if not value.null and value.size > length and characters(&value) > length:
            return False
    return True


def padded_texts(texts, size_t length):
    """With spaces, to at least so many characters."""
    cdef Reader given = reader(texts, TEXT)
    cdef Builder padded = builder(TEXT, given.count)
    cdef Memory memory = Memory.__new__(Memory)
    cdef Buffer* room = &memory.buffer
    cdef Value value
    cdef Py_ssize_t row
    cdef size_t count
    reserve(room, 4 * length)
    memory.check()
    thread = drop_gil(given.count)
    for row in range(given.count):
        read(&given.source, row, &value)
        count = length if value.null else characters(&value)
        if count < length and value.size <= 4 * count:
            memcpy(room.data, value.data, value.size)
            memset(room.data + value.size, c' ', length - count)
            value.data, value.size = room.data, value.size + length - count
        write(&padded.sink, &value)
    take_gil(thread)
    return padded.array()


def units_within(numerics, int64_t limit):
    """Whether no value of a scaled column is more than so many units from zero."""
    cdef Reader given = reader(numerics, NUMERIC)
    cdef Value value
    cdef Py_ssize_t row
    for row in range(given.count):
        read(&given.source, row, &value)
        if not value.null and not -limit <= value.integer <= limit:
            return False
    return True
