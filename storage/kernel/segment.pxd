from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from storage.kernel.memory cimport Memory
from storage.kernel.rows cimport Rows

cdef extern from * nogil:
    """
    #define load_acquire(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define store_release(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    #define count_one(place) __atomic_fetch_add(place, 1, __ATOMIC_RELAXED)
    """
    const uint8_t* load_acquire(const uint8_t** place)
    void store_release(const uint8_t** place, const uint8_t* value)
    uint32_t load_round "load_acquire"(const uint32_t* place)
    void store_round "store_release"(uint32_t* place, uint32_t value)
    void count_one(uint64_t* place)

cdef enum:
    BOUND_BYTES = 96  # Of the first and last rows, kept for telling what a segment may hold.
    FENCE_BYTES = 16  # The first 12 bytes of a row, and its offset.
    FENCE_ROWS = 16  # The most from one fence to the next.
    MAX_HEADER = 20

cdef struct Shape:
    const uint8_t* base  # All the bytes while they are in memory; then NULL, and `pages` has them.
    const uint8_t** pages  # Each is NULL until first used.
    uint32_t* checked  # For each page, the round in which it was last found intact.
    const uint32_t* round
    const bint* closed
    bint revoked, damaged
    uint64_t name
    uint32_t page_size
    uint32_t rows_end
    uint32_t fences_at, fences
    uint32_t filter_at, filter_words
    const uint8_t* first
    const uint8_t* last
    uint32_t first_size, last_size
    uint64_t skipped
    PyObject* segment


cdef class Pages:
    cdef object find, fault
    cdef bint closed
    cdef uint32_t round
    cdef size_t low, high  # All the pages that were found lie between these addresses.
    cdef readonly uint32_t size


cdef class Segment:
    cdef Shape shape
    cdef Memory page_table
    cdef readonly object data
    cdef Pages pages
    cdef object __weakref__
    cdef public object home
    cdef readonly Py_ssize_t rows, retractions, size
    cdef readonly int64_t weight
    cdef readonly bytes first, last
    cdef int find_pages(self, uint32_t page, uint32_t count) except -1
    cdef object damage(self)


cdef class Run:
    cdef Memory table
    cdef Shape** shapes
    cdef Py_ssize_t count
    cdef readonly tuple segments
    cdef readonly int64_t weight
    cdef readonly Py_ssize_t rows, retractions, size
    cdef readonly bytes first, last
    cpdef Rows in_place(self)


cdef object reading_epoch()


cdef inline uint64_t filter_bits(uint64_t hashed) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int at
    for at in range(5):
        bits |= 1ULL << (hashed >> 6 * at & 63)
    return bits


cdef inline uint32_t filter_word(uint64_t hashed, uint32_t words) noexcept nogil:
    return (hashed >> 32) * words >> 32
