from storage.kernel.buffer cimport Buffer


cdef class Memory:
    cdef Buffer buffer
    cdef int check(self) except -1


cdef Memory room(size_t size)
