"""Sorts byte rows: a radix sort on eight bytes at a time, most significant bits first."""

from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport Buffer, append, compare, leading_word, leading_zeros

cdef enum:
    FEW = 24  # Sorted by insertion.
    MAX_BITS = 11

cdef struct Item:
    uint64_t word  # The row's eight bytes at the present depth.
    uint32_t index

cdef struct Span:
    size_t start
    size_t count
    size_t depth


cdef inline bint before(const Row* rows, Item a, Item b) noexcept nogil:
    if a.word != b.word:
        return a.word < b.word
    return compare(rows[a.index].data, rows[a.index].size, rows[b.index].data, rows[b.index].size) < 0


cdef void insertion_sort(const Row* rows, Item* items, size_t count) noexcept nogil:
    cdef size_t next_item, at
    cdef Item item
    for next_item in range(1, count):
        item, at = items[next_item], next_item
        while at and before(rows, item, items[at - 1]):
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


cdef bint load_words(const Row* rows, Item* items, size_t count, size_t depth) noexcept nogil:
    """False if every row ends before the depth."""
    cdef bint any_left = False
    cdef const Row* row
    cdef size_t at
    for at in range(count):
        row = rows + items[at].index
        items[at].word = leading_word(row.data + depth, row.size - depth) if row.size > depth else 0
        any_left |= row.size > depth
    return any_left


cdef void split(const Row* rows, Item* all_items, Item* spare, Span span, Buffer* pending) noexcept nogil:
    """Deals a span into buckets by the highest bits in which its words differ."""
    cdef Item* items = all_items + span.start
    cdef uint32_t[1 << MAX_BITS] ends
    cdef uint64_t differing = 0, mask
    cdef size_t at, start = 0, size
    cdef int bits, shift
    cdef Span part
    while True:
        for at in range(span.count):
            differing |= items[at].word ^ items[0].word
        if differing:
            break
        span.depth += 8
        if not load_words(rows, items, span.count, span.depth):
            insertion_sort(rows, items, span.count)  # They are equal, but for trailing zeros.
            return
    bits = min(<int>MAX_BITS, 64 - leading_zeros(span.count))
    shift = max(64 - leading_zeros(differing) - bits, 0)
    mask = (1 << bits) - 1
    memset(ends, 0, sizeof(uint32_t) << bits)
    for at in range(span.count):
        ends[items[at].word >> shift & mask] += 1
    for at in range(mask + 1):
        ends[at], start = start, start + ends[at]
    for at in range(span.count):
        spare[ends[items[at].word >> shift & mask]] = items[at]
        ends[items[at].word >> shift & mask] += 1
    memcpy(items, spare, span.count * sizeof(Item))
    start = 0
    for at in range(mask + 1):
        size = ends[at] - start
        if size > FEW:
            part = Span(span.start + start, size, span.depth)
            append(pending, &part, sizeof(Span))
        elif size > 1:
            insertion_sort(rows, items + start, size)
        start = ends[at]


cdef bint sort_rows(const Row* rows, size_t count, uint32_t* order) noexcept nogil:
    """Fills `order` with the rows' indices, equal rows in their given order. False if memory ran out."""
    cdef Buffer pending = Buffer(NULL, 0, 0, False)  # Not the call stack: the data decides the depth.
    cdef Span span = Span(0, count, 0)
    cdef size_t at
    cdef bint in_order = True
    for at in range(count):
        order[at] = at
        if in_order and at:
            in_order = compare(rows[at - 1].data, rows[at - 1].size, rows[at].data, rows[at].size) <= 0
    if in_order:
        return True
    cdef Item* items = <Item*>malloc(2 * count * sizeof(Item))
    if items == NULL:
        return False
    for at in range(count):
        items[at].index = at
    load_words(rows, items, count, 0)
    if count <= FEW:
        insertion_sort(rows, items, count)
    else:
        append(&pending, &span, sizeof(Span))
    while pending.size:
        pending.size -= sizeof(Span)
        split(rows, items, items + count, (<Span*>(pending.data + pending.size))[0], &pending)
    for at in range(count):
        order[at] = items[at].index
    free(items)
    free(pending.data)
    return not pending.failed
