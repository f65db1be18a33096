"""The commonest steps on a column. On a few hundred rows, these are done before Arrow's own have started."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from storage.kernel.buffer cimport compare, drop_gil, take_gil
from storage.kernel.columns cimport (
    BOOL, FREE, INT64, NUMERIC, Builder, Reader, Value, builder, read, reader, write
)
from storage.kernel.rows cimport ints_of

cnp.import_array()

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef int64_t[19] POWERS_OF_TEN
POWERS_OF_TEN[0] = 1
for _exponent in range(1, 19):
    POWERS_OF_TEN[_exponent] = 10 * POWERS_OF_TEN[_exponent - 1]


def take_values(vector, int kind, cnp.ndarray indices, bint as_list):
    cdef Reader given = reader(vector, kind)
    cdef cnp.ndarray places = cnp.PyArray_FROM_OTF(indices, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)
    cdef const int64_t* index = ints_of(places)
    cdef Py_ssize_t at, count = len(places)
    cdef Builder taken = builder(kind, count)
    cdef Value value
    for at in range(count):
        if not 0 <= index[at] < given.count:
            raise IndexError("an index is out of range")
        read(&given.source, index[at], &value)
        write(&taken.sink, &value)
    return taken.values() if as_list else taken.array()


def has_nulls(columns, positions):
    for position in positions:
        vector = columns[position]
        if None in <list>vector if type(vector) is list else vector.null_count:
            return True
    return False


def picked(items, positions):
    return [items[position] for position in positions]


def true_values(vector):
    """Which booleans are true, as a numpy mask."""
    cdef Reader given = reader(vector, BOOL)
    cdef cnp.npy_intp at, count = given.count
    cdef cnp.ndarray mask = cnp.PyArray_EMPTY(1, &count, cnp.NPY_BOOL, 0)
    cdef uint8_t* flags = <uint8_t*>cnp.PyArray_DATA(mask)
    cdef Value value
    for at in range(count):
        read(&given.source, at, &value)
        flags[at] = not value.null and value.integer != 0
    return mask


cdef inline size_t unpadded_size(const Value* text) noexcept nogil:
    cdef size_t size = text.size
    while size and text.data[size - 1] == c' ':
        size -= 1
    return size


cdef inline int order_of(const Value* one, const Value* other, int kind, bint padded) noexcept nogil:
    cdef int128 left, right
    if kind <= INT64:
        return (one.integer > other.integer) - (one.integer < other.integer)
    if kind == NUMERIC:
        left = <int128>one.integer * POWERS_OF_TEN[other.scale]
        right = <int128>other.integer * POWERS_OF_TEN[one.scale]
        return (left > right) - (left < right)
    if padded:
        return compare(one.data, unpadded_size(one), other.data, unpadded_size(other))
    return compare(one.data, one.size, other.data, other.size)


def compare_values(left, int left_kind, right, int right_kind, tuple answers, bint padded):
    """For integers, strings and numerics. A list holds one value, which stands in every row.

    `answers` are for less, equal and greater. Gives None if a numeric is too long or not finite.
    """
    cdef Reader ones = reader(left, left_kind), others = reader(right, right_kind)
    cdef bint left_varies = type(left) is not list, right_varies = type(right) is not list, sound = True
    cdef Py_ssize_t at, count = ones.count if left_varies else others.count
    if ones.count != (count if left_varies else 1) or others.count != (count if right_varies else 1):
        raise ValueError("the columns differ in length")
    cdef bint less = answers[0], equal = answers[1], greater = answers[2]
    cdef Builder results = builder(BOOL, count)
    cdef Value one, other, result
    cdef int order, holds
    thread = drop_gil(count // 16)
    for at in range(count):
        if left_varies or not at:
            read(&ones.source, at, &one)
        if right_varies or not at:
            read(&others.source, at, &other)
        result.null = one.null or other.null
        if result.null:
            write(&results.sink, &result)
            continue
        if left_kind == NUMERIC and (one.scale == FREE or other.scale == FREE):
            sound = False
            break
        order = order_of(&one, &other, left_kind, padded)
        holds = (order < 0) & less | (order == 0) & equal | (order > 0) & greater
        results.sink.data.data[at >> 3] |= holds << (at & 7)
        results.sink.count += 1
    take_gil(thread)
    return results.array() if sound else None
