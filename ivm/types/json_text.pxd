from libc.stdint cimport int64_t, uint8_t

ctypedef const uint8_t* Bytes

cdef struct Span:
    Bytes start
    Bytes end

cdef struct Member:  # Offsets into a Reader's buffers. `name` is only set for sorting.
    Bytes name
    int64_t name_at, name_size, at, size


cdef class Buffer:
    cdef uint8_t* data
    cdef int64_t size, capacity
    cdef uint8_t* extend(self, int64_t count) except NULL nogil
    cdef int add(self, const void* source, int64_t count) except -1 nogil
    cdef int put(self, uint8_t byte) except -1 nogil
    cdef bytes content(self)


cdef class Reader:
    cdef Buffer out, names, members, scratch
    cdef Bytes start, at, end
    cdef int64_t limit
    cdef bint rewrites
    cdef int document(self, Bytes start, int64_t size) except -1 nogil
    cdef int value(self, int depth) except -1 nogil
    cdef int container(self, uint8_t opening, int depth) except -1 nogil
    cdef int sort(self, Member* members, int64_t count) except -1 nogil
    cdef int string(self, bint is_key) except -1 nogil
    cdef int number(self) except -1 nogil
    cdef int decimal(self, bint negative, int64_t point) except -1 nogil

    cdef inline int require(self, bint holds) except -1 nogil:
        return 0 if holds else fail("syntax", self.at - self.start)

    cdef inline int write(self, const void* source, int64_t count) except -1 nogil:
        return self.out.add(source, count) if self.rewrites else 0

    cdef inline uint8_t peek(self) noexcept nogil:
        self.at = skip_space(self.at, self.end)
        return self.at[0] if self.at < self.end else 0

    cdef inline bint takes(self, uint8_t byte) noexcept nogil:
        cdef bint found = self.peek() == byte
        self.at += found
        return found


cdef int fail(const char* reason, int64_t at) except -1 with gil
cdef int unescape(Span string, Buffer out) except -1 nogil


cdef inline Bytes skip_space(Bytes at, Bytes end) noexcept nogil:
    while at < end and at[0] in b" \t\n\r":
        at += 1
    return at
