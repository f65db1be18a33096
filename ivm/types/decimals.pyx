"""Loops over numerics of up to 37 digits, each with its own scale: Arrow's decimals share one a column."""

import numpy as np
from pyarrow import ArrowInvalid

from libc.math cimport fabs, isfinite
from libc.stdint cimport INT64_MAX, int8_t, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, free, malloc
from libc.string cimport memcpy

cdef extern from * nogil:
    ctypedef long long int128 "__int128"

cpdef enum Operation:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, DIVIDE_WHOLE, REMAINDER, COMPARE, ROUND, TRUNCATE, FLOOR, CEILING

cdef enum:
    DIGITS = 37
    MOST_SCALED_PLACES = 18
    QUOTIENT_DIGITS = 16
    IS_NULL = -1  # As a scale.
    ROOM = 44  # For one value's text or binary form.
    NEGATIVE = 0x4000

cdef struct Number:
    int128 units
    int scale

cdef int128 POWERS[DIGITS + 1]
POWERS[0] = 1
cdef int exponent
for exponent in range(DIGITS):
    POWERS[exponent + 1] = POWERS[exponent] * 10


cdef inline int128 size_of(int128 units) noexcept nogil:
    return -units if units < 0 else units


cdef inline bint is_small(int128 units) noexcept nogil:
    return -INT64_MAX <= units <= INT64_MAX


cdef inline int128 quotient(int128 dividend, int128 divisor) noexcept nogil:
    if is_small(dividend) and is_small(divisor):
        return <int64_t>dividend // <int64_t>divisor
    return dividend // divisor


cdef inline int digits_in(int128 size) noexcept nogil:
    cdef int count = 0
    while count < DIGITS and size >= POWERS[count]:
        count += 1
    return count


cdef inline bint widen(Number* number, int scale) noexcept nogil:
    """To a scale no smaller than its own. Like every step below, false if the result would not fit."""
    cdef int places = scale - number.scale
    if scale > DIGITS or places > DIGITS or size_of(number.units) >= POWERS[DIGITS - places]:
        return False
    number.units *= POWERS[places]
    number.scale = scale
    return True


cdef bint rescale(Number* number, int128 scale, Operation mode) noexcept nogil:
    if not -DIGITS <= scale <= DIGITS or number.scale - scale > DIGITS:
        return False
    if scale >= number.scale:
        return widen(number, scale)
    cdef int128 step = POWERS[number.scale - scale]
    cdef int128 whole = quotient(number.units, step)
    cdef int128 rest = number.units - whole * step
    if mode == ROUND:
        whole += (2 * rest >= step) - (-2 * rest >= step)
    else:
        whole += (mode == CEILING and rest > 0) - (mode == FLOOR and rest < 0)
    number.units, number.scale = whole, scale
    return scale >= 0 or widen(number, 0)


cdef int leading_group(Number number, int128* group) noexcept nogil:
    """The weight of the first base-10000 digit, from which PostgreSQL estimates a quotient's size."""
    cdef int128 size = size_of(number.units)
    cdef int weight = (digits_in(size) - 1 - number.scale) >> 2 if size else 0
    cdef int places = number.scale + 4 * weight
    group[0] = quotient(size, POWERS[places]) if places >= 0 else size * POWERS[-places]
    return weight


cdef bint divide(Number* number, Number divisor) noexcept nogil:
    cdef int128 group, divisor_group, digits, by = size_of(divisor.units)
    cdef int weight = leading_group(number[0], &group) - leading_group(divisor, &divisor_group)
    weight -= group <= divisor_group
    cdef int scale = max(QUOTIENT_DIGITS - 4 * weight, number.scale, divisor.scale)
    cdef int step, places = scale + divisor.scale - number.scale, stride = DIGITS - digits_in(by)
    if not by or not stride:
        return False
    cdef int128 whole = quotient(size_of(number.units), by)
    cdef int128 rest = size_of(number.units) - whole * by
    while places:
        step = min(places, stride)
        if whole >= POWERS[DIGITS - step]:
            return False
        digits = quotient(rest * POWERS[step], by)
        whole, rest, places = whole * POWERS[step] + digits, rest * POWERS[step] - digits * by, places - step
    whole += 2 * rest >= by
    number.units, number.scale = -whole if (number.units < 0) != (divisor.units < 0) else whole, scale
    return True


cdef inline bint apply(Operation operation, Number* number, Number other) noexcept nogil:
    if operation >= ROUND:
        return rescale(number, other.units, operation)
    if operation == DIVIDE:
        return divide(number, other)
    if operation == MULTIPLY:
        if not (is_small(number.units) and is_small(other.units)):
            if fabs(<double>number.units * <double>other.units) > 1e38:
                return False
        number.units *= other.units
        number.scale += other.scale
        return True
    if not (widen(number, other.scale) if number.scale < other.scale else widen(&other, number.scale)):
        return False
    if operation == ADD:
        number.units += other.units
    elif operation == SUBTRACT:
        number.units -= other.units
    elif operation == COMPARE:
        number.units, number.scale = (number.units > other.units) - (number.units < other.units), 0
    elif not other.units:
        return False
    elif operation == DIVIDE_WHOLE:
        number.units, number.scale = quotient(number.units, other.units), 0
    else:
        number.units -= quotient(number.units, other.units) * other.units
    return True


cdef inline bint read_text(const uint8_t* text, int64_t length, Number* number) noexcept nogil:
    """Digits, with an optional sign and point."""
    cdef bint has_sign = length and (text[0] == c'-' or text[0] == c'+')
    cdef int64_t at, point = -1
    cdef int128 units = 0
    if length > ROOM:
        return False
    for at in range(has_sign, length):
        if c'0' <= text[at] <= c'9' and units < POWERS[DIGITS - 1]:
            units = units * 10 + (text[at] - c'0')
        elif text[at] == c'.' and point < 0:
            point = at
        else:
            return False
    number.units = -units if has_sign and text[0] == c'-' else units
    number.scale = length - point - 1 if point >= 0 else 0
    return length > has_sign + (point >= 0)


cdef inline int word_at(const uint8_t* data, int index) noexcept nogil:
    return data[2 * index] << 8 | data[2 * index + 1]


cdef bint read_binary(const uint8_t* data, int64_t length, Number* number) noexcept nogil:
    """Four words (digit count, first digit's weight, sign, scale), then base-10000 digits."""
    cdef int at
    if not 8 <= length <= 8 + 2 * (DIGITS // 4) or length != 8 + 2 * word_at(data, 0):
        return False
    number.units, number.scale = 0, 4 * (word_at(data, 0) - 1 - <short>word_at(data, 1))
    for at in range(4, length // 2):
        if word_at(data, at) > 9999:
            return False
        number.units = number.units * 10000 + word_at(data, at)
    if word_at(data, 2) == NEGATIVE:
        number.units = -number.units
    return not word_at(data, 2) & ~NEGATIVE and rescale(number, word_at(data, 3), TRUNCATE)


cdef bint read_float(double value, int digits, Number* number) noexcept nogil:
    cdef char[ROOM] text
    cdef int at = 0
    cdef int64_t units = 0
    if not isfinite(value):
        return False
    snprintf(text, ROOM, "%.*e", digits - 1, fabs(value))
    while text[at] != c'e':
        if c'0' <= text[at] <= c'9':
            units = units * 10 + (text[at] - c'0')
        at += 1
    number.scale = digits - 1 - atoi(&text[at + 1])
    while number.scale > 0 and units % 10 == 0:
        units, number.scale = units // 10, number.scale - 1
    number.units = -units if value < 0 else units
    return number.scale >= 0 or widen(number, 0)


cdef int write_digits(int128 size, int least, uint8_t* end) noexcept nogil:
    """Backwards from `end`, with zeros in front up to the least count. Returns the count."""
    cdef int count = 0
    cdef uint64_t part
    if not is_small(size):
        count = write_digits(size % POWERS[18], 18, end)
        size //= POWERS[18]
    part = size
    while part or count < least:
        count += 1
        end[-count], part = c'0' + part % 10, part // 10
    return count


cdef int write_text(Number number, uint8_t* text) noexcept nogil:
    cdef uint8_t[ROOM] digits
    cdef int count = write_digits(size_of(number.units), number.scale + 1, &digits[0] + ROOM)
    cdef int at = number.units < 0, whole = count - number.scale
    text[0] = c'-'
    memcpy(text + at, &digits[ROOM - count], whole)
    text[at + whole] = c'.'
    memcpy(text + at + whole + 1, &digits[0] + ROOM - number.scale, number.scale)
    return at + count + (number.scale > 0)


cdef inline void write_word(uint8_t* data, int index, int word) noexcept nogil:
    data[2 * index], data[2 * index + 1] = word >> 8, word


cdef int write_binary(Number number, uint8_t* data) noexcept nogil:
    cdef uint8_t[ROOM] digits
    cdef int count = write_digits(size_of(number.units), 0, &digits[0] + ROOM)
    cdef int at, power, word = 0, words = 0, kept = 0
    for at in range(count):
        power = count - 1 - at - number.scale
        word += (digits[ROOM - count + at] - c'0') * <int>POWERS[power & 3]
        if power & 3 == 0 or at == count - 1:
            write_word(data, 4 + words, word)
            words += 1
            kept, word = words if word else kept, 0
    write_word(data, 0, kept)
    write_word(data, 1, (count - 1 - number.scale) >> 2 if count else 0)
    write_word(data, 2, NEGATIVE if number.units < 0 else 0)
    write_word(data, 3, number.scale)
    return 8 + 2 * kept


cdef class Decimals:
    cdef Py_ssize_t count
    cdef int128* units
    cdef int8_t* scales

    def __cinit__(self, Py_ssize_t count):
        self.count = count
        self.units = <int128*>malloc(count * (sizeof(int128) + 1) + 1)
        if self.units == NULL:
            raise MemoryError
        self.scales = <int8_t*>(self.units + count)

    def __dealloc__(self):
        free(self.units)

    cdef inline Number get(self, Py_ssize_t at) noexcept nogil:
        cdef Number number
        number.units, number.scale = self.units[at], self.scales[at]
        return number

    cdef inline bint put(self, Py_ssize_t at, Number number) noexcept nogil:
        self.units[at], self.scales[at] = number.units, number.scale
        return number.scale <= DIGITS and size_of(number.units) < POWERS[DIGITS]

    cdef inline bint skip(self, Py_ssize_t at, bint null) noexcept nogil:
        self.scales[at] = IS_NULL
        return null

    cdef Decimals checked(self, bint fits):
        if not fits:
            raise ArrowInvalid("beyond the whole-column form")
        return self

    @staticmethod
    def from_bytes(
        const int64_t[::1] offsets, const uint8_t[::1] content, const uint8_t[::1] nulls, bint binary
    ):
        cdef Decimals result = Decimals(len(offsets) - 1)
        cdef Py_ssize_t at
        cdef Number number
        cdef bint fits = True
        cdef const uint8_t* data
        cdef int64_t length
        with nogil:
            for at in range(result.count):
                if fits and not result.skip(at, nulls is not None and nulls[at]):
                    data, length = &content[0] + offsets[at], offsets[at + 1] - offsets[at]
                    fits = read_binary(data, length, &number) if binary else read_text(data, length, &number)
                    fits = fits and result.put(at, number)
        return result.checked(fits)

    @staticmethod
    def from_units(const int64_t[::1] units, const uint8_t[::1] nulls, int scale):
        cdef Decimals result = Decimals(len(units))
        cdef Py_ssize_t at
        for at in range(result.count):
            result.units[at] = units[at]
            result.scales[at] = IS_NULL if nulls is not None and nulls[at] else scale
        return result

    @staticmethod
    def from_floats(const double[::1] values, const uint8_t[::1] nulls, int digits):
        cdef Decimals result = Decimals(len(values))
        cdef Py_ssize_t at
        cdef Number number
        cdef bint fits = True
        with nogil:
            for at in range(result.count):
                if fits and not result.skip(at, nulls is not None and nulls[at]):
                    fits = read_float(values[at], digits, &number) and result.put(at, number)
        return result.checked(fits)

    def combine(self, Operation operation, Decimals other not None):
        cdef Decimals result = Decimals(other.count if self.count == 1 else self.count)
        cdef Py_ssize_t at, left_step = self.count != 1, right_step = other.count != 1
        cdef Number left, right
        cdef bint fits = True
        if right_step and other.count != result.count:
            raise ValueError("the operands differ in length")
        with nogil:
            for at in range(result.count):
                left, right = self.get(at * left_step), other.get(at * right_step)
                if fits and not result.skip(at, left.scale == IS_NULL or right.scale == IS_NULL):
                    fits = apply(operation, &left, right) and result.put(at, left)
        return result.checked(fits)

    def to_units(self):
        result = np.zeros(self.count, np.int64)
        cdef int64_t[::1] units = result
        cdef Py_ssize_t at
        cdef int scale = IS_NULL
        for at in range(self.count):
            if self.scales[at] != IS_NULL:
                if scale not in (IS_NULL, self.scales[at]) or not is_small(self.units[at]):
                    return None
                units[at], scale = self.units[at], self.scales[at]
        return (result, max(scale, 0)) if scale <= MOST_SCALED_PLACES else None

    def to_bytes(self, bint binary):
        ends, room = np.zeros(self.count + 1, np.int64), np.empty(self.count * ROOM + 1, np.uint8)
        cdef int64_t[::1] offsets = ends
        cdef uint8_t[::1] content = room
        cdef Py_ssize_t at, size = 0
        with nogil:
            for at in range(self.count):
                if self.scales[at] != IS_NULL:
                    size += (write_binary if binary else write_text)(self.get(at), &content[size])
                offsets[at + 1] = size
        return ends, room[:size].copy()
