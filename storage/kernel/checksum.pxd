# What tells stored bytes from damaged ones. It is part of the format.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    TRAILER_BYTES = 16  # After a page's share of a segment: its number, and the checksum.


cdef inline uint64_t word_at(const uint8_t* data) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, data, 8)
    return word


cdef inline uint64_t absorb(uint64_t state, uint64_t word) noexcept nogil:
    """One to one in either argument, so no change within a single word goes unseen."""
    state += word * 0xD6E8FEB86659FD93ULL
    return (state << 29 | state >> 35) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t checksum(const uint8_t* data, size_t size, uint64_t seed, const uint8_t* coming) noexcept nogil:
    """Four independent lanes keep the multiplier busy. Meanwhile as many bytes are fetched from `coming`."""
    cdef uint64_t a = absorb(1, seed), b = absorb(2, size), c = 3, d = 4, tail = 0
    cdef const uint8_t* end = data + size
    while end - data >= 32:
        a, b = absorb(a, word_at(data)), absorb(b, word_at(data + 8))
        c, d = absorb(c, word_at(data + 16)), absorb(d, word_at(data + 24))
        prefetch(coming)
        data += 32
        coming += 32
    a = absorb(absorb(absorb(a, b), c), d)
    while end - data >= 8:
        a = absorb(a, word_at(data))
        data += 8
    memcpy(&tail, data, end - data)
    return absorb(a, tail)


cdef inline bint is_intact(
    const uint8_t* page, size_t size, uint64_t name, uint64_t number, const uint8_t* coming
) noexcept nogil:
    """A sound page in another's place is not."""
    return checksum(page, size + 8, name, coming) == word_at(page + size + 8) and word_at(page + size) == number
