"""Reads several runs as one: seeks in each, merges them in order, and sums the weights of equal rows.

Rows are read in place and copied out, so no result points into the memory map.
"""

cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport Buffer, append, compare, drop_gil, hash_bytes, take_gil
from storage.kernel.memory cimport Memory
from storage.kernel.rows cimport Row, Rows, ints_of, new_ints, packed_rows
from storage.kernel.segment cimport (
    FENCE_BYTES, MAX_HEADER, Run, Segment, Shape, filter_bits, filter_word, load_acquire, reading_epoch
)

cdef enum:
    PAGES_AHEAD = 64  # Located at once by a cursor that walks off the end of a page.

cdef struct Key:
    const uint8_t* data
    size_t size

cdef struct Cursor:
    Shape** shapes
    Py_ssize_t segments
    Py_ssize_t segment
    int sign
    bint on_row
    Row row
    uint32_t next_at  # The offset of the row after `row`.
    uint32_t fence  # No fence before this one is of use to a later seek.
    const uint8_t* window  # The bytes from window_at to window_end, all in one piece.
    uint32_t window_at, window_end
    Buffer scratch  # For a row that lies across pages.
    PyObject* errors

cdef struct Merge:
    Cursor* cursors
    Py_ssize_t count
    Cursor** queue  # Those that are on a wanted row, the greatest first.
    Py_ssize_t queued
    Key stop  # Wanted rows start with this,
    bint below_stop  # or else sort before it.


cdef void find_pages(Cursor* cursor, uint32_t page, uint32_t count) noexcept with gil:
    try:
        (<Segment>cursor.shapes[cursor.segment].segment).find_pages(page, count)
    except BaseException as error:
        (<list>cursor.errors).append(error)


cdef void give_up(Cursor* cursor) noexcept with gil:
    """Ends the cursor. The call raises its first error when its loop is done."""
    (<list>cursor.errors).append(MemoryError() if cursor.scratch.failed else ValueError("a segment is damaged"))
    cursor.segment, cursor.on_row = cursor.segments, False


cdef inline const uint8_t* locate(Cursor* cursor, uint32_t offset, uint32_t ahead) noexcept nogil:
    """The byte at this offset in the cursor's segment. NULL after an error."""
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef const uint8_t* start = load_acquire(&shape.base)
    if start != NULL:
        return start + offset
    cdef uint32_t page = offset // shape.page_size
    if load_acquire(shape.pages + page) == NULL:
        find_pages(cursor, page, ahead)
    start = load_acquire(shape.pages + page)
    if start == NULL:
        return NULL
    return start + (offset - page * shape.page_size)


cdef bint move_window(Cursor* cursor, uint32_t offset) noexcept nogil:
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef const uint8_t* start = locate(cursor, offset, PAGES_AHEAD if 0 < offset == cursor.window_end else 1)
    cursor.window, cursor.window_at, cursor.window_end = start, offset, shape.rows_end
    if load_acquire(&shape.base) == NULL:
        cursor.window_end = min(shape.rows_end, offset - offset % shape.page_size + shape.page_size)
    if start == NULL:
        cursor.window_end = 0
    return start != NULL


cdef inline const uint8_t* span(Cursor* cursor, uint32_t offset, uint32_t size) noexcept nogil:
    """These bytes in one piece, until the cursor next moves. NULL after an error."""
    cdef uint32_t part
    if cursor.window_at <= offset and offset + size <= cursor.window_end:
        return cursor.window + (offset - cursor.window_at)
    cursor.scratch.size = 0
    while size:
        if not cursor.window_at <= offset < cursor.window_end and not move_window(cursor, offset):
            return NULL
        part = min(size, cursor.window_end - offset)
        if part == size and not cursor.scratch.size:
            return cursor.window + (offset - cursor.window_at)
        append(&cursor.scratch, cursor.window + (offset - cursor.window_at), part)
        offset, size = offset + part, size - part
    return NULL if cursor.scratch.failed else cursor.scratch.data


cdef inline uint64_t get_varint(const uint8_t* data, uint32_t* at, uint32_t size) noexcept nogil:
    cdef uint64_t number = 0
    cdef int shift = 0
    while at[0] < size and shift < 64:
        number |= <uint64_t>(data[at[0]] & 0x7F) << shift
        at[0] += 1
        if data[at[0] - 1] < 0x80:
            break
        shift += 7
    return number


cdef inline bint read_row(Cursor* cursor, uint32_t offset) noexcept nogil:
    cdef uint32_t end = cursor.shapes[cursor.segment].rows_end
    cdef uint32_t room = min(<uint32_t>MAX_HEADER, end - offset), used = 0
    cdef const uint8_t* header = span(cursor, offset, room) if offset < end else NULL
    cdef uint64_t size = 0, key_size = 0, weight = 0
    cursor.row.data = NULL
    if header != NULL:
        size, key_size = get_varint(header, &used, room), get_varint(header, &used, room)
        weight = get_varint(header, &used, room)
        if key_size <= size <= end - offset - used:
            cursor.row.data = span(cursor, offset + used, size) if size else header
    cursor.on_row = cursor.row.data != NULL
    if not cursor.on_row:
        give_up(cursor)
        return False
    cursor.row.size, cursor.row.key_size = size, key_size
    cursor.row.weight = (<int64_t>(weight >> 1) ^ -<int64_t>(weight & 1)) * cursor.sign
    cursor.next_at = offset + used + size
    return True


cdef inline void enter(Cursor* cursor, Py_ssize_t segment) noexcept nogil:
    cursor.segment, cursor.on_row = segment, False
    cursor.fence = cursor.window_at = cursor.window_end = 0


cdef inline void advance(Cursor* cursor) noexcept nogil:
    if cursor.next_at < cursor.shapes[cursor.segment].rows_end:
        read_row(cursor, cursor.next_at)
    else:
        enter(cursor, cursor.segment + 1)
        if cursor.segment < cursor.segments:
            read_row(cursor, 0)


cdef inline int order_of(const Cursor* cursor, Key key) noexcept nogil:
    return compare(cursor.row.data, cursor.row.size, key.data, key.size)


cdef inline int bound_order(const uint8_t* bound, size_t size, Key key) noexcept nogil:
    """Zero unless the bytes that both have settle it, since a bound may be cut short."""
    return compare(bound, min(size, key.size), key.data, min(size, key.size))


cdef inline void skip_segments_before(Cursor* cursor, Key key) noexcept nogil:
    cdef Py_ssize_t low = cursor.segment, high = cursor.segments, middle = low
    while low < high:
        if bound_order(cursor.shapes[middle].last, cursor.shapes[middle].last_size, key) < 0:
            low = middle + 1
        else:
            high = middle
        middle = (low + high) // 2
    if low != cursor.segment:
        enter(cursor, low)


cdef bint seek_in_segment(Cursor* cursor, Key key) noexcept nogil:
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef uint32_t low = cursor.fence, high = shape.fences, middle, offset
    cdef uint8_t[12] wanted
    cdef const uint8_t* fence
    cdef int order
    memset(wanted, 0, 12)
    memcpy(wanted, key.data, min(key.size, <size_t>12))
    while True:  # To the last fence whose row is before the key, or the first.
        middle = (low + high) // 2
        fence = locate(cursor, shape.fences_at + FENCE_BYTES * middle, 4)
        if fence == NULL:
            give_up(cursor)
            return False
        memcpy(&offset, fence + 12, 4)
        if middle == low:
            break
        order = compare(fence, 12, wanted, 12)
        if order == 0:
            if not read_row(cursor, offset):
                return False
            order = order_of(cursor, key)
        low, high = (middle, high) if order < 0 else (low, middle)
    cursor.fence = low
    while read_row(cursor, offset):
        if order_of(cursor, key) >= 0:
            return True
        offset = cursor.next_at
        if offset >= shape.rows_end:
            enter(cursor, cursor.segment + 1)
            break
    return False


cdef void seek(Cursor* cursor, Key key) noexcept nogil:
    """Forward to the first row at or after the key."""
    cdef int step
    for step in range(4):  # Keys come in order, so the row is often near.
        if not cursor.on_row:
            break
        if order_of(cursor, key) >= 0:
            return
        advance(cursor)
    skip_segments_before(cursor, key)
    while cursor.segment < cursor.segments and not seek_in_segment(cursor, key):
        pass


cdef inline bint may_hold(Cursor* cursor, Key key, uint64_t hashed, bint filtered) noexcept nogil:
    cdef Shape* shape
    cdef const uint8_t* place
    cdef uint64_t word, bits = filter_bits(hashed)
    skip_segments_before(cursor, key)
    if cursor.segment == cursor.segments:
        return False
    shape = cursor.shapes[cursor.segment]
    if bound_order(shape.first, shape.first_size, key) > 0:
        return False
    if not filtered:
        return True
    place = locate(cursor, shape.filter_at + 8 * filter_word(hashed, shape.filter_words), 4)
    if place == NULL:
        return False
    memcpy(&word, place, 8)
    # A last row that is cut short may hide that the key is in the next segment.
    return word & bits == bits or bound_order(shape.last, shape.last_size, key) == 0


cdef inline void enqueue(Merge* merge, Cursor* cursor) noexcept nogil:
    cdef Py_ssize_t at = merge.queued
    cdef Key row = Key(cursor.row.data, cursor.row.size)
    if not cursor.on_row:
        return
    if merge.below_stop:
        if order_of(cursor, merge.stop) >= 0:
            return
    elif row.size < merge.stop.size or compare(row.data, merge.stop.size, merge.stop.data, merge.stop.size):
        return
    while at and order_of(merge.queue[at - 1], row) < 0:
        merge.queue[at] = merge.queue[at - 1]
        at -= 1
    merge.queue[at] = cursor
    merge.queued += 1


cdef inline bint next_row(Merge* merge, Buffer* out, Row* row) noexcept nogil:
    """Appends the bytes of the next row whose weights do not cancel."""
    cdef Cursor* cursor
    cdef Key copy
    while merge.queued and not out.failed:
        row[0] = merge.queue[merge.queued - 1].row
        row.weight = 0
        append(out, row.data, row.size)
        if out.failed:
            break
        copy = Key(out.data + out.size - row.size, row.size)
        while True:
            merge.queued -= 1
            cursor = merge.queue[merge.queued]
            row.weight += cursor.row.weight
            advance(cursor)
            enqueue(merge, cursor)
            if not merge.queued or merge.queue[merge.queued - 1] == cursor:
                break
            if order_of(merge.queue[merge.queued - 1], copy) != 0:
                break
        if row.weight:
            return True
        out.size -= row.size
    return False


cdef inline void open_prefix(Merge* merge, Key prefix, size_t key_size, bint filtered) noexcept nogil:
    cdef uint64_t hashed = hash_bytes(prefix.data, key_size) if filtered else 0
    cdef Py_ssize_t at
    merge.stop, merge.below_stop, merge.queued = prefix, False, 0
    for at in range(merge.count):
        if may_hold(merge.cursors + at, prefix, hashed, filtered):
            seek(merge.cursors + at, prefix)
            enqueue(merge, merge.cursors + at)


cdef class Reading:
    """The cursors of one call, and what it has copied out."""

    cdef Merge merge
    cdef list errors
    cdef object held
    cdef Memory table, data

    def __cinit__(self, tuple runs not None, tuple negated not None):
        cdef Cursor* cursor
        cdef Run run
        cdef Py_ssize_t count = len(runs) + len(negated)
        self.errors, self.held = [], (runs, negated, reading_epoch())
        self.table, self.data = Memory.__new__(Memory), Memory.__new__(Memory)
        self.data.check()
        self.merge.cursors = <Cursor*>calloc(count + 1, sizeof(Cursor) + sizeof(Cursor*))
        if self.merge.cursors == NULL:
            raise MemoryError
        self.merge.queue = <Cursor**>(self.merge.cursors + count)
        for run in runs + negated:
            cursor = self.merge.cursors + self.merge.count
            cursor.shapes, cursor.segments, cursor.errors = run.shapes, run.count, <PyObject*>self.errors
            cursor.sign = 1 if self.merge.count < len(runs) else -1
            self.merge.count += 1

    def __dealloc__(self):
        cdef Py_ssize_t at
        for at in range(self.merge.count):
            free(self.merge.cursors[at].scratch.data)
        free(self.merge.cursors)

    cdef Rows rows(self):
        if self.errors:
            raise self.errors[0]
        return packed_rows(self.table, self.data, True)


def scan(tuple runs, tuple negated, bytes start not None, bytes stop, int64_t max_rows, size_t max_bytes):
    cdef Reading reading = Reading.__new__(Reading, runs, negated)
    cdef Merge* merge = &reading.merge
    cdef Buffer* out = &reading.data.buffer
    cdef Key first = Key(start, len(start))
    cdef int64_t count = 0
    cdef Py_ssize_t at
    cdef Row row
    cdef PyThreadState* thread = NULL
    merge.below_stop = stop is not None
    merge.stop = Key(first.data, 0) if stop is None else Key(stop, len(stop))
    for at in range(merge.count):
        seek(merge.cursors + at, first)
        enqueue(merge, merge.cursors + at)
    while count < max_rows and out.size < max_bytes and next_row(merge, out, &row):
        append(&reading.table.buffer, &row, sizeof(Row))
        count += 1
        if thread == NULL:
            thread = drop_gil(count)
    take_gil(thread)
    return reading.rows(), merge.queued > 0


def lookup(tuple runs, Rows keys not None, bint whole_keys, limit, int64_t max_rows):
    if not keys.consolidated:
        raise ValueError("keys must be in order")
    cdef Reading reading = Reading.__new__(Reading, runs, ())
    cdef cnp.ndarray starts = new_ints(keys.count + 1)
    cdef int64_t* start = ints_of(starts)
    cdef bint limited = limit is not None
    cdef int64_t most = limit if limited else INT64_MAX, left, count = 0
    cdef Py_ssize_t at = 0
    cdef Row row
    cdef PyThreadState* thread = drop_gil(keys.count)
    while at < keys.count and count < max_rows:
        start[at], left = count, most
        open_prefix(&reading.merge, Key(keys.rows[at].data, keys.rows[at].size), keys.rows[at].size, whole_keys)
        while left > 0 and next_row(&reading.merge, &reading.data.buffer, &row):
            if limited:
                row.weight = max(min(row.weight, left), -left)
                left -= row.weight if row.weight > 0 else -row.weight
            append(&reading.table.buffer, &row, sizeof(Row))
            count += 1
            if thread == NULL:
                thread = drop_gil(count)
        at += 1
    take_gil(thread)
    start[at] = count
    return reading.rows(), starts if at == keys.count else starts[:at + 1]


def weights_of(tuple runs, Rows rows not None):
    if not rows.consolidated:
        raise ValueError("rows must be in order")
    cdef Reading reading = Reading.__new__(Reading, runs, ())
    cdef cnp.ndarray weights = new_ints(rows.count)
    cdef int64_t* weight = ints_of(weights)
    cdef Py_ssize_t at, queued
    thread = drop_gil(rows.count)
    for at in range(rows.count):
        open_prefix(&reading.merge, Key(rows.rows[at].data, rows.rows[at].size), rows.rows[at].key_size, True)
        weight[at] = 0
        for queued in range(reading.merge.queued):
            if reading.merge.queue[queued].row.size == rows.rows[at].size:
                weight[at] += reading.merge.queue[queued].row.weight
    take_gil(thread)
    reading.rows()
    return weights
