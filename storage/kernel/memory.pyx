"""A Buffer that Python's reference counts own."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uint8_t
from libc.stdlib cimport free

from storage.kernel.buffer cimport leading_zeros, reserve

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

    #ifdef __SANITIZE_ADDRESS__
    #define KEEPS_BLOCKS 0
    #else
    #define KEEPS_BLOCKS 1
    #endif
    """
    bint KEEPS_BLOCKS  # A sanitizer must see each buffer's true size and end.
    long long resident_bytes(bint of_files)
    void keep_freed_memory()
    void trim_freed_memory() nogil

keep_freed_memory()

# A one-row write goes through two hundred small buffers, and malloc would take a twentieth of its time.
cdef enum:
    LEAST_BITS = 6
    MOST_BITS = 11
    SHELF_BLOCKS = 32

cdef struct Shelf:
    int count
    uint8_t* blocks[SHELF_BLOCKS]

cdef Shelf[MOST_BITS + 1] shelves  # Each holds spare blocks of a power of two bytes. The GIL guards them.


def used():
    return resident_bytes(False)


def mapped():
    return resident_bytes(True)


def release_freed_memory():
    with nogil:
        trim_freed_memory()


@cython.freelist(64)
cdef class Memory:
    cdef int check(self) except -1:
        if self.buffer.failed or not reserve(&self.buffer, 0):
            raise MemoryError
        return 0

    def __getbuffer__(self, Py_buffer* view, int flags):
        self.check()
        PyBuffer_FillInfo(view, self, self.buffer.data, self.buffer.size, True, flags)

    def __dealloc__(self):
        cdef int bits = 63 - leading_zeros(self.buffer.capacity | 1)
        if KEEPS_BLOCKS and LEAST_BITS <= bits <= MOST_BITS and shelves[bits].count < SHELF_BLOCKS:
            shelves[bits].blocks[shelves[bits].count] = self.buffer.data
            shelves[bits].count += 1
        else:
            free(self.buffer.data)


cdef Memory room(size_t size):
    """Empty, with room for this many bytes."""
    cdef Memory memory = Memory.__new__(Memory)
    cdef int bits = max(64 - leading_zeros(size | 1), <int>LEAST_BITS)
    if KEEPS_BLOCKS and bits <= MOST_BITS:
        size = (1 << bits) - 1
        if shelves[bits].count:
            shelves[bits].count -= 1
            memory.buffer.data, memory.buffer.capacity = shelves[bits].blocks[shelves[bits].count], size + 1
    if not reserve(&memory.buffer, size):
        raise MemoryError
    return memory
