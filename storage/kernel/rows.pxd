cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t

from storage.kernel.memory cimport Memory

cdef struct Row:
    const uint8_t* data
    uint32_t size
    uint32_t key_size
    int64_t weight


@cython.final
cdef class Rows:
    cdef Row* rows
    cdef Py_ssize_t count
    cdef Memory table
    cdef object owner  # Whatever keeps the rows' bytes alive.
    cdef readonly bint consolidated
    cpdef Rows consolidate(self)


cdef Rows new_rows(Py_ssize_t capacity, object owner, bint consolidated)
cdef Rows packed_rows(Memory table, Memory data, bint consolidated)
cdef Rows sum_of(Rows left, Rows right, int sign)
cdef cnp.ndarray new_ints(cnp.npy_intp count)
cdef int64_t* ints_of(cnp.ndarray array) except NULL
