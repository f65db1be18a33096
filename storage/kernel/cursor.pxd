# A position in one run: it reads rows in place, steps, and seeks.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport Buffer, append, compare
from storage.kernel.checksum cimport is_intact
from storage.kernel.rows cimport Row
from storage.kernel.segment cimport (
    FENCE_BYTES, FENCE_ROWS, MAX_HEADER, Segment, Shape, filter_bits, filter_word, load_acquire, load_round,
    store_round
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
    uint32_t row_at, next_at  # The offsets of `row` and of the row after it.
    uint32_t behind[FENCE_ROWS]  # Those of the `listed` rows just before it.
    uint32_t listed
    uint32_t fence  # No fence before this one is of use to a later seek.
    const uint8_t* window  # The bytes from window_at to window_end, all in one piece.
    uint32_t window_at, window_end
    Buffer scratch  # For a row that lies across pages.
    bint thorough  # It checks even the pages that were found intact in this round,
    const uint8_t* checked[2]  # but for the last two that it checked, since a row may lie across them.
    PyObject* errors


cdef inline bint find_pages(Cursor* cursor, uint32_t page, uint32_t count) noexcept with gil:
    try:
        (<Segment>cursor.shapes[cursor.segment].segment).find_pages(page, count)
    except BaseException as error:
        (<list>cursor.errors).append(error)
        return False
    return True


cdef inline void note_damage(Cursor* cursor) noexcept with gil:
    try:
        (<list>cursor.errors).append((<Segment>cursor.shapes[cursor.segment].segment).damage())
    except BaseException as error:
        (<list>cursor.errors).append(error)


cdef inline bint check_page(Cursor* cursor, uint32_t page, uint32_t ahead) noexcept nogil:
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef uint32_t round = load_round(shape.round)  # First, since closing and revoking start a new one.
    if shape.closed[0] or shape.revoked or load_acquire(shape.pages + page) == NULL:
        if not find_pages(cursor, page, ahead):
            return False
    cdef const uint8_t* start = load_acquire(shape.pages + page)
    cdef const uint8_t* coming = NULL
    if ahead == PAGES_AHEAD and (page + 1) * shape.page_size < shape.rows_end:
        coming = load_acquire(shape.pages + page + 1)
    if not is_intact(start, shape.page_size, shape.name, page, coming if coming != NULL else start):
        store_round(shape.checked + page, 0)
        note_damage(cursor)
        return False
    cursor.checked[0], cursor.checked[1] = start, cursor.checked[0]
    store_round(shape.checked + page, round)
    return True


cdef inline void give_up(Cursor* cursor) noexcept with gil:
    """Ends the cursor. The call raises its first error when its loop is done."""
    error = MemoryError() if cursor.scratch.failed else ValueError("a segment is damaged")
    (<list>cursor.errors).append(error)
    cursor.segment, cursor.on_row = cursor.segments, False


cdef inline const uint8_t* locate(Cursor* cursor, uint32_t offset, uint32_t ahead) noexcept nogil:
    """The byte at this offset in the cursor's segment. NULL after an error."""
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef const uint8_t* start = load_acquire(&shape.base)
    if start != NULL:
        return start + offset
    cdef uint32_t page = offset // shape.page_size
    if load_round(shape.checked + page) != load_round(shape.round) or (
        cursor.thorough and load_acquire(shape.pages + page) not in (cursor.checked[0], cursor.checked[1])
    ):
        if not check_page(cursor, page, ahead):
            return NULL
    return load_acquire(shape.pages + page) + (offset - page * shape.page_size)


cdef inline bint move_window(Cursor* cursor, uint32_t offset) noexcept nogil:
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
    cursor.row_at, cursor.next_at = offset, offset + used + size
    return True


cdef inline void enter(Cursor* cursor, Py_ssize_t segment) noexcept nogil:
    cursor.segment, cursor.on_row = segment, False
    cursor.listed = cursor.fence = cursor.window_at = cursor.window_end = 0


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


cdef inline const uint8_t* fence_at(Cursor* cursor, uint32_t number) noexcept nogil:
    cdef uint32_t offset = cursor.shapes[cursor.segment].fences_at + FENCE_BYTES * number
    cdef const uint8_t* fence = locate(cursor, offset, 4)
    if fence == NULL:
        give_up(cursor)
    return fence


cdef inline bint seek_in_segment(Cursor* cursor, Key key) noexcept nogil:
    cdef Shape* shape = cursor.shapes[cursor.segment]
    cdef uint32_t low = cursor.fence, high = shape.fences, middle, offset
    cdef uint8_t[12] wanted
    cdef const uint8_t* fence
    cdef int order
    memset(wanted, 0, 12)
    memcpy(wanted, key.data, min(key.size, <size_t>12))
    while True:  # To the last fence whose row is before the key, or the first.
        middle = (low + high) // 2
        fence = fence_at(cursor, middle)
        if fence == NULL:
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


cdef inline void seek(Cursor* cursor, Key key) noexcept nogil:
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
        give_up(cursor)
        return False
    memcpy(&word, place, 8)
    # A last row that is cut short may hide that the key is in the next segment.
    return word & bits == bits or bound_order(shape.last, shape.last_size, key) == 0


cdef inline bint list_rows_before(Cursor* cursor, uint32_t end) noexcept nogil:
    """Rows can only be read forwards, so this reads from the last fence before the offset."""
    cdef uint32_t low = 0, high = cursor.shapes[cursor.segment].fences, middle, offset = 0, found
    cdef const uint8_t* fence
    while high - low > 1:
        middle = (low + high) // 2
        fence = fence_at(cursor, middle)
        if fence == NULL:
            return False
        memcpy(&found, fence + 12, 4)
        if found < end:
            low, offset = middle, found
        else:
            high = middle
    while offset < end and cursor.listed < FENCE_ROWS:
        if not read_row(cursor, offset):
            return False
        cursor.behind[cursor.listed], offset = offset, cursor.next_at
        cursor.listed += 1
    return True


cdef inline void retreat(Cursor* cursor) noexcept nogil:
    """Back one row, also from past the last. A cursor that has done so must `enter` before it seeks."""
    cdef uint32_t end = cursor.row_at if cursor.on_row else 0
    if not end:
        if not cursor.segment:
            cursor.on_row = False
            return
        enter(cursor, cursor.segment - 1)
        end = cursor.shapes[cursor.segment].rows_end
    if cursor.listed or list_rows_before(cursor, end):
        cursor.listed -= 1
        read_row(cursor, cursor.behind[cursor.listed])
