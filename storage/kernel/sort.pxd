from libc.stdint cimport uint32_t

from storage.kernel.rows cimport Row

cdef bint sort_rows(const Row* rows, size_t count, uint32_t* order) noexcept nogil
