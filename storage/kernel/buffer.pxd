# A growing byte buffer, and the other small things that every kernel needs.

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcmp, memcpy

cdef extern from "Python.h" nogil:
    PyThreadState* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState*)

cdef extern from * nogil:
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t)
    bint likely(bint)
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef enum:
    SAMPLE_ROWS = 256

cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity
    bint failed  # Out of memory. Later writes do nothing, so a loop checks only once, at its end.


cdef inline bint reserve(Buffer* buffer, size_t more) noexcept nogil:
    cdef size_t wanted = buffer.size + more
    cdef uint8_t* grown
    if likely(wanted < buffer.capacity):
        return True
    wanted = max(wanted + 1, 2 * buffer.capacity, <size_t>64)
    grown = <uint8_t*>realloc(buffer.data, wanted)
    if grown == NULL:
        buffer.failed = True
        return False
    buffer.data, buffer.capacity = grown, wanted
    return True


cdef inline void reserve_by_sample(Buffer* buffer, size_t rows) noexcept nogil:
    """Guesses the whole from the first SAMPLE_ROWS, rather than grow and copy."""
    reserve(buffer, min(buffer.size * rows // (SAMPLE_ROWS - SAMPLE_ROWS // 16), <size_t>30 << 20))


cdef inline void append(Buffer* buffer, const void* data, size_t size) noexcept nogil:
    if size and reserve(buffer, size):
        memcpy(buffer.data + buffer.size, data, size)
        buffer.size += size


cdef inline void append_byte(Buffer* buffer, uint8_t byte) noexcept nogil:
    if reserve(buffer, 1):
        buffer.data[buffer.size] = byte
        buffer.size += 1


cdef inline uint64_t leading_word(const uint8_t* data, size_t size) noexcept nogil:
    """The first eight bytes as a number of the same order, padded with zeros."""
    cdef uint64_t word = 0
    cdef uint32_t head, tail
    if size >= 8:
        memcpy(&word, data, 8)
        return swap_bytes(word)
    if size >= 4:  # Two reads that overlap.
        memcpy(&head, data, 4)
        memcpy(&tail, data + size - 4, 4)
        return swap_bytes(head) | swap_bytes(tail) >> 8 * (size - 4)
    if size:
        word = <uint64_t>data[0] << 56 | <uint64_t>data[size >> 1] << 56 - 8 * (size >> 1)
        word |= <uint64_t>data[size - 1] << 64 - 8 * size
    return word


cdef inline int compare(const uint8_t* a, size_t a_size, const uint8_t* b, size_t b_size) noexcept nogil:
    cdef size_t shared = min(a_size, b_size)
    cdef uint64_t x = leading_word(a, shared), y = leading_word(b, shared)
    cdef int order = 0
    if x != y:
        return -1 if x < y else 1
    if shared > 16:
        order = memcmp(a + 8, b + 8, shared - 8)
    elif shared > 8:
        x, y = leading_word(a + shared - 8, 8), leading_word(b + shared - 8, 8)
        order = (x > y) - (x < y)
    return order if order else (a_size > b_size) - (a_size < b_size)


cdef inline uint64_t hash_bytes(const uint8_t* data, size_t size) noexcept nogil:
    """Stored filters depend on this function: it is part of the format."""
    cdef uint64_t state = size * 0x9E3779B97F4A7C15ULL
    cdef size_t at = 0
    while at < size:
        state = (state ^ leading_word(data + at, size - at)) * 0xD6E8FEB86659FD93ULL
        state ^= state >> 32
        at += 8
    state *= 0xD6E8FEB86659FD93ULL
    return state ^ (state >> 32)


cdef inline PyThreadState* drop_gil(int64_t rows) noexcept nogil:
    """Only for many rows: taking the GIL back can cost more than a short loop does."""
    return PyEval_SaveThread() if rows > 512 else NULL


cdef inline void take_gil(PyThreadState* state) noexcept nogil:
    if state != NULL:
        PyEval_RestoreThread(state)
