"""A Buffer that Python's reference counts own."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free

from storage.kernel.buffer cimport reserve

# By default glibc hands each batch's buffers back to the system, and faulting them in again costs more than
# filling them does. One arena lets every thread reuse what another freed.
cdef extern from *:
    """
    #ifdef __GLIBC__
    #include <malloc.h>
    static void keep_freed_memory(void) {
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
        mallopt(M_TRIM_THRESHOLD, 96 << 20);
    }
    static void trim_freed_memory(void) { malloc_trim(0); }
    #else
    static void keep_freed_memory(void) {}
    static void trim_freed_memory(void) {}
    #endif

    #ifdef __linux__
    #include <fcntl.h>
    #include <stdio.h>
    #include <unistd.h>
    static long long resident_bytes(int of_files) {
        char text[160] = {0};
        long long resident = 0, shared = 0;
        int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
        if (file < 0) return 0;
        if (read(file, text, sizeof text - 1) > 0) sscanf(text, "%*s %lld %lld", &resident, &shared);
        close(file);
        return (of_files ? shared : resident - shared) * sysconf(_SC_PAGESIZE);
    }
    #else
    static long long resident_bytes(int of_files) { return 0; }
    #endif
    """
    long long resident_bytes(bint of_files)
    void keep_freed_memory()
    void trim_freed_memory() nogil

keep_freed_memory()


def used():
    return resident_bytes(False)


def mapped():
    return resident_bytes(True)


def release_freed_memory():
    with nogil:
        trim_freed_memory()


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
