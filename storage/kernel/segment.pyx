"""Segments and runs: sorted, consolidated, immutable rows, in the form in which they are stored.

A segment's bytes are its rows (three varints: size, key size, weight; then the row), a fence for every few
rows to search by, and a Bloom filter of its keys. They are cut into pages with no regard for where rows end.
Fences and filter words are aligned so that none lies across two pages.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_Check, PyMemoryView_GET_BUFFER
from libc.string cimport memcpy, memset
from posix.mman cimport MADV_DONTNEED, madvise
from posix.unistd cimport _SC_PAGESIZE, sysconf

from storage.kernel.buffer cimport Buffer, append, compare, drop_gil, hash_bytes, reserve, take_gil
from storage.kernel.checksum cimport TRAILER_BYTES, is_intact
from storage.kernel.memory cimport room
from storage.kernel.rows cimport Row, Rows, new_rows, sum_of

cdef enum:
    FEW_ROWS = 64
    FENCE_SPAN = 1024
    FILTER_BITS_PER_KEY = 12

# Bytes that a segment has given up may still be in use by a loop that runs without the GIL. Each such loop
# holds the epoch in which it began, and an epoch holds what was given up during it, and the next epoch.
cdef list epoch = []


cdef object reading_epoch():
    return epoch


cdef int retire(object memory) except -1:
    global epoch
    cdef list following = []
    ending, epoch = epoch, following
    ending += [memory, following]
    return 0


cdef class Pages:
    def __init__(self, find, fault, uint32_t stored_size):
        if stored_size <= TRAILER_BYTES or stored_size % FENCE_BYTES:
            raise ValueError("a page must hold whole fences")
        self.find, self.fault, self.size, self.round = find, fault, stored_size - TRAILER_BYTES, 1

    def distrust(self):
        store_round(&self.round, self.round + 1)

    def release(self):
        cdef size_t low = self.low - self.low % sysconf(_SC_PAGESIZE), high = self.high
        if high and not self.closed:
            held = reading_epoch()
            with nogil:
                madvise(<void*>low, high - low, MADV_DONTNEED)
            del held

    def close(self, owner):
        self.closed = True
        self.distrust()
        retire(owner)


cdef inline void put_varint(Buffer* out, uint64_t number) noexcept nogil:
    while number >= 0x80:
        out.data[out.size] = <uint8_t>number | 0x80
        out.size += 1
        number >>= 7
    out.data[out.size] = number
    out.size += 1


cdef inline uint64_t take_varint(const uint8_t** place) noexcept nogil:
    cdef uint64_t number = 0, byte = 0x80
    cdef int shift = 0
    while byte & 0x80:
        byte = place[0][0]
        number |= (byte & 0x7F) << shift
        place[0] += 1
        shift += 7
    return number


cdef inline bint starts_key(const Row* rows, size_t at) noexcept nogil:
    return at == 0 or compare(rows[at - 1].data, rows[at - 1].key_size, rows[at].data, rows[at].key_size) != 0


cdef size_t write_rows(
    const Row* rows, size_t count, size_t limit, Buffer* out, Buffer* fences
) noexcept nogil:
    cdef uint8_t[FENCE_BYTES] fence
    cdef uint32_t fenced_at = 0
    cdef size_t at, fenced = 0
    for at in range(count):
        if out.size >= limit or not reserve(out, MAX_HEADER + rows[at].size):
            return at
        if at == 0 or at - fenced >= FENCE_ROWS or out.size - fenced_at >= FENCE_SPAN:
            fenced, fenced_at = at, out.size
            memset(fence, 0, FENCE_BYTES)
            memcpy(fence, rows[at].data, min(rows[at].size, 12))
            memcpy(&fence[12], &fenced_at, 4)
            append(fences, fence, FENCE_BYTES)
        put_varint(out, rows[at].size)
        put_varint(out, rows[at].key_size)
        put_varint(out, <uint64_t>rows[at].weight << 1 ^ <uint64_t>(rows[at].weight >> 63))
        append(out, rows[at].data, rows[at].size)
    return count


cdef bint read_rows(const Shape* shape, Row* rows, size_t count) noexcept nogil:
    cdef const uint8_t* place = shape.base
    cdef const uint8_t* end = place + shape.rows_end
    cdef uint64_t size, key_size, weight
    cdef size_t at
    for at in range(count):
        if place >= end:
            return False
        size = take_varint(&place)
        key_size = take_varint(&place)
        weight = take_varint(&place)
        if key_size > size or place > end or size > <uint64_t>(end - place):
            return False
        rows[at] = Row(place, size, key_size, <int64_t>(weight >> 1 ^ -(weight & 1)))
        place += size
    return True


cdef void append_zeros(Buffer* out, size_t size) noexcept nogil:
    if reserve(out, size):
        memset(out.data + out.size, 0, size)
        out.size += size


cdef uint32_t write_filter(const Row* rows, size_t count, Buffer* out) noexcept nogil:
    cdef size_t at, keys = 0, start = out.size
    cdef uint64_t hashed
    for at in range(count):
        keys += starts_key(rows, at)
    cdef uint32_t words = (keys * FILTER_BITS_PER_KEY + 63) // 64
    append_zeros(out, 8 * words)
    for at in range(0 if out.failed else count):
        hashed = hash_bytes(rows[at].data, rows[at].key_size)
        (<uint64_t*>(out.data + start))[filter_word(hashed, words)] |= filter_bits(hashed)
    return words


cdef class Segment:
    def __init__(self, tuple description, data):
        cdef const uint8_t[::1] view
        self.rows, self.retractions, self.first, self.last = description[:4]
        self.shape.rows_end, self.shape.fences, self.shape.filter_words, self.weight = description[4:]
        finish(self)
        if data is not None:
            view = data
            if view.shape[0] != self.size:
                raise ValueError("a segment's bytes do not match its description")
            self.data, self.shape.base = data, &view[0]

    @staticmethod
    def build(Rows rows not None, size_t limit):
        if not rows.consolidated or not rows.count or not limit:
            raise ValueError("a segment needs consolidated rows")
        cdef Segment self = Segment.__new__(Segment)
        cdef size_t at, expected = min(<size_t>rows.count * (rows.rows[0].size + 6), limit)
        cdef Memory data = room(expected + expected // 8 + MAX_HEADER + FENCE_BYTES), fences = room(0)
        cdef Buffer* out = &data.buffer
        thread = drop_gil(rows.count)
        cdef size_t count = write_rows(rows.rows, rows.count, limit, out, &fences.buffer)
        self.shape.rows_end = out.size
        append_zeros(out, -out.size % FENCE_BYTES)
        append(out, fences.buffer.data, fences.buffer.size)
        self.shape.filter_words = write_filter(rows.rows, count, out)
        for at in range(count):
            self.retractions += rows.rows[at].weight < 0
            self.weight = <uint64_t>self.weight + <uint64_t>rows.rows[at].weight
        take_gil(thread)
        data.check()
        fences.check()
        self.rows, self.shape.fences = count, fences.buffer.size // FENCE_BYTES
        self.first = rows.rows[0].data[:min(rows.rows[0].size, <uint32_t>BOUND_BYTES)]
        self.last = rows.rows[count - 1].data[:min(rows.rows[count - 1].size, <uint32_t>BOUND_BYTES)]
        self.data, self.shape.base = data, out.data
        finish(self)
        return self

    @property
    def skipped(self):
        return self.shape.skipped

    @property
    def damaged(self):
        return self.shape.damaged

    @property
    def description(self):
        cdef Shape* shape = &self.shape
        return (
            self.rows, self.retractions, self.first, self.last,
            shape.rows_end, shape.fences, shape.filter_words, self.weight,
        )

    def move_to(self, Pages pages not None, uint64_t name):
        cdef size_t count = (self.size + pages.size - 1) // pages.size
        if self.pages is not None:
            raise ValueError("a segment moves once")
        self.page_table = Memory()
        append_zeros(&self.page_table.buffer, count * (sizeof(uint8_t*) + sizeof(uint32_t)))
        self.page_table.check()
        self.pages, self.shape.name = pages, name
        self.shape.page_size, self.shape.closed, self.shape.round = pages.size, &pages.closed, &pages.round
        self.shape.pages = <const uint8_t**>self.page_table.buffer.data
        self.shape.checked = <uint32_t*>(self.shape.pages + count)
        store_release(&self.shape.base, NULL)
        retire(self.data)
        self.data = None

    def revoke(self):
        if self.pages is not None:
            self.shape.revoked = True
            self.pages.distrust()
        retire(self.home)
        self.home = None

    def copy(self):
        if self.pages is None:
            return Segment(self.description, bytes(self.data))
        cdef size_t size = self.pages.size, total = self.size, page, count = (total + size - 1) // size
        cdef bytes data = PyBytes_FromStringAndSize(NULL, total)
        cdef char* out = data
        cdef bint intact = True
        held = reading_epoch()
        self.find_pages(0, count)
        thread = drop_gil(total >> 10)
        for page in range(count):
            memcpy(out + page * size, self.shape.pages[page], min(size, total - page * size))
            intact &= is_intact(self.shape.pages[page], size, self.shape.name, page, self.shape.pages[page])
        take_gil(thread)
        del held
        if not intact:
            raise self.damage()
        return Segment(self.description, data)

    cdef object damage(self):
        self.shape.damaged = True
        return self.pages.fault(self, False)

    cdef int find_pages(self, uint32_t page, uint32_t count) except -1:
        cdef uint32_t stop = min(page + count, (self.size + self.pages.size - 1) // self.pages.size)
        cdef Py_ssize_t stored_size = self.pages.size + TRAILER_BYTES
        cdef size_t address
        cdef list wanted = [number for number in range(page, stop) if self.shape.pages[number] == NULL]
        if self.pages.closed:
            raise ValueError("the store is closed")
        if self.shape.revoked:
            raise self.pages.fault(self, True)
        for page, found in zip(wanted, self.pages.find(self.shape.name, wanted), strict=True):
            if not PyMemoryView_Check(found) or PyMemoryView_GET_BUFFER(found).len != stored_size:
                raise self.damage()
            address = <size_t>PyMemoryView_GET_BUFFER(found).buf
            store_release(self.shape.pages + page, <const uint8_t*>address)
            self.pages.low = min(self.pages.low or address, address)
            self.pages.high = max(self.pages.high, address + stored_size)
        return 0


cdef int finish(Segment self) except -1:
    cdef Shape* shape = &self.shape
    shape.fences_at = shape.rows_end + -shape.rows_end % FENCE_BYTES
    shape.filter_at = shape.fences_at + shape.fences * FENCE_BYTES
    shape.first, shape.first_size = self.first, len(self.first)
    shape.last, shape.last_size = self.last, len(self.last)
    shape.segment = <PyObject*>self
    self.size = shape.filter_at + 8 * shape.filter_words
    return 0


cdef class Run:
    def __init__(self, segments):
        cdef Segment segment
        cdef Shape* shape
        self.segments, self.table = tuple(segments), room(0)
        if not self.segments:
            raise ValueError("a run needs a segment")
        for segment in self.segments:
            shape = &segment.shape
            append(&self.table.buffer, &shape, sizeof(Shape*))
            self.rows += segment.rows
            self.retractions += segment.retractions
            self.weight = <uint64_t>self.weight + <uint64_t>segment.weight
            self.size += segment.size
        self.table.check()
        self.shapes, self.count = <Shape**>self.table.buffer.data, len(self.segments)
        self.first, self.last = (<Segment>self.segments[0]).first, segment.last

    @property
    def damaged(self):
        cdef Py_ssize_t at
        for at in range(self.count):
            if self.shapes[at].damaged:
                return True
        return False

    @staticmethod
    def of(Rows rows not None, size_t limit):
        cdef list segments = []
        while rows.count:
            segments.append(segment := Segment.build(rows, limit))
            if (<Segment>segment).rows == rows.count:
                break
            rows = rows.slice((<Segment>segment).rows, rows.count)
        return Run(segments)

    @staticmethod
    def after(tuple runs not None, Rows rows not None, Py_ssize_t tiny, size_t limit):
        cdef Py_ssize_t kept = len(runs)
        if kept and rows.count < FEW_ROWS and (<Run?>runs[kept - 1]).size < tiny:
            kept -= 1
            rows = sum_of((<Run>runs[kept]).in_place(), rows.consolidate(), 1)
        else:
            rows = rows.consolidate()
        return runs[:kept] + (Run.of(rows, limit),) if rows.count else runs[:kept]

    cpdef Rows in_place(self):
        cdef list owners = []
        cdef Rows rows = new_rows(self.rows, owners, True)
        cdef Segment segment
        cdef Row* row = rows.rows
        for segment in self.segments:
            if segment.data is None or not read_rows(&segment.shape, row, segment.rows):
                raise ValueError("a segment is not in memory, or does not match its description")
            owners.append(segment.data)
            row += segment.rows
        return rows
