"""A Buffer that Python's reference counts own."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free

from storage.kernel.buffer cimport reserve


@cython.freelist(32)
cdef class Memory:
    cdef int check(self) except -1:
        if self.buffer.failed or not reserve(&self.buffer, 0):
            raise MemoryError
        return 0

    def __getbuffer__(self, Py_buffer* view, int flags):
        self.check()
        PyBuffer_FillInfo(view, self, self.buffer.data, self.buffer.size, True, flags)

    def __dealloc__(self):
        free(self.buffer.data)
