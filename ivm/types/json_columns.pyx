"""Splits a column of JSON documents into a column for each member, checking them in the same pass."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memset

from storage.kernel.buffer cimport drop_gil, hash_bytes, take_gil
from storage.kernel.columns cimport BYTES, Builder, Sink, Source, Value, builder, read, reader, write
from storage.kernel.columns cimport Reader as Column

from ivm.types.json_text cimport Buffer, Bytes, Reader, Span, fail, unescape

import numpy as np

from ivm.types.json_text import BadJson

cdef enum:
    SLOTS = 4096  # Of the table of keys, which is filled to a half at most.
    LONGEST_PROBE = 16

cdef struct Key:
    int64_t at, size  # In `spellings`, with its quotes. An empty slot has no size.
    int column

cdef struct Cell:
    Bytes start  # NULL if the member is missing.
    int64_t size
    int64_t unescaped  # Its offset in the reader's scratch buffer, or -1.
    bint null


cdef inline int take_value(Reader text, Cell* cell, bint verbatim) except -1 nogil:
    cdef uint8_t first = text.peek()
    cdef Bytes start = text.at
    text.value(1)
    cell[0] = Cell(start, text.at - start, -1, first == c"n")
    if first == c'"' and not verbatim:
        cell.start, cell.size = start + 1, cell.size - 2
        if memchr(cell.start, c"\\", cell.size):
            cell.unescaped = text.scratch.size
            unescape(Span(start, text.at), text.scratch)
            cell.size = text.scratch.size - cell.unescaped
    return 0


cdef inline void store(Sink* sink, const Cell* cell, Bytes scratch) noexcept nogil:
    cdef Value value
    value.null = cell.start == NULL or cell.null
    value.data, value.size = cell.start if cell.unescaped < 0 else scratch + cell.unescaped, cell.size
    write(sink, &value)


cdef inline bint enter(Reader text, const Value* document, uint8_t opening) except -1 nogil:
    """Whether a first member follows."""
    text.start, text.at, text.end = document.data, document.data, document.data + document.size
    text.scratch.size = 0
    if not text.takes(opening):
        text.document(document.data, document.size)
        fail("shape", 0)
    return not text.takes(opening + 2)


cdef inline bint advance(Reader text, uint8_t closing) except -1 nogil:
    """Whether another member follows."""
    if text.takes(c","):
        return True
    text.require(text.takes(closing))
    return False


cdef inline int leave(Reader text) except -1 nogil:
    text.peek()
    return text.require(text.at == text.end)


cdef class Objects:
    cdef Reader text
    cdef Buffer spellings, cells, sinks
    cdef Key[SLOTS] keys
    cdef int known, width
    cdef object column_of
    cdef bytes verbatim
    cdef Bytes is_verbatim
    cdef bint requires_all
    cdef Py_ssize_t row

    def __cinit__(self, column_of, verbatim, bint requires_all):
        self.text, self.spellings, self.cells, self.sinks = Reader(False), Buffer(), Buffer(), Buffer()
        self.column_of, self.requires_all = column_of, requires_all
        self.verbatim, self.width = bytes(verbatim), len(verbatim)
        self.is_verbatim = self.verbatim
        self.cells.extend(self.width * sizeof(Cell))
        self.sinks.extend(self.width * sizeof(Sink*))

    cdef int ask(self, Bytes key, int64_t size) except -2 with gil:
        cdef int column = self.column_of(key[:size])
        if not -1 <= column < self.width:
            raise IndexError(column)
        return column

    cdef inline int find(self, Bytes key, int64_t size) except -2 nogil:
        cdef uint64_t first = hash_bytes(key, size)
        cdef int probe
        cdef Key* slot
        for probe in range(LONGEST_PROBE):
            slot = &self.keys[(first + probe) % SLOTS]
            if slot.size == size and memcmp(self.spellings.data + slot.at, key, size) == 0:
                return slot.column
            if slot.size == 0:
                if self.known == SLOTS // 2 or size > 256:
                    break
                slot.column, slot.at = self.ask(key, size), self.spellings.size
                self.spellings.add(key, size)
                slot.size, self.known = size, self.known + 1
                return slot.column
        return self.ask(key, size)

    cdef int members(self, Reader text, const Value* document) except -1 nogil:
        cdef Cell* cells = <Cell*>self.cells.data
        cdef bint more = enter(text, document, c"{")
        cdef Bytes key
        cdef int column
        while more:
            text.require(text.peek() == c'"')
            key = text.at
            text.string(False)
            column = self.find(key, text.at - key)
            text.require(text.takes(c":"))
            if column < 0:
                text.value(1)
            else:
                take_value(text, cells + column, self.is_verbatim[column])
            more = advance(text, c"}")
        leave(text)
        for column in range(self.width if self.requires_all else 0):
            if cells[column].start == NULL:
                fail("missing", column)
        return 0

    cdef inline void end_row(self, bint keeps) noexcept nogil:
        cdef int column
        if not keeps:
            memset(self.cells.data, 0, self.cells.size)
        for column in range(self.width):
            store((<Sink**>self.sinks.data)[column], <Cell*>self.cells.data + column, self.text.scratch.data)
        memset(self.cells.data, 0, self.cells.size)
        self.row += 1

    cdef int rows(self, const Source* documents, Py_ssize_t count) except -1 nogil:
        cdef Value document
        while self.row < count:
            read(documents, self.row, &document)
            if not document.null:
                self.members(self.text, &document)
            self.end_row(not document.null)
        return 0

    def split(self, documents):
        cdef Column given = reader(documents, BYTES)
        cdef int column
        built = [builder(BYTES, given.count) for column in range(self.width)]
        for column in range(self.width):
            (<Sink**>self.sinks.data)[column] = &(<Builder>built[column]).sink
        memset(self.cells.data, 0, self.cells.size)
        self.row, faults = 0, {}
        while self.row < given.count:
            try:
                if given.count - self.row > 512:
                    with nogil:
                        self.rows(&given.source, given.count)
                else:
                    self.rows(&given.source, given.count)
            except BadJson as fault:
                faults[self.row] = fault
                self.end_row(False)
        return [(<Builder>each).array() for each in built], faults


cdef int elements(Reader text, const Value* document, Buffer cells, bint verbatim) except -1 nogil:
    cdef bint more = enter(text, document, c"[")
    while more:
        take_value(text, <Cell*>cells.extend(sizeof(Cell)), verbatim)
        more = advance(text, c"]")
    return leave(text)


def split_arrays(documents, bint verbatim):
    cdef Column given = reader(documents, BYTES)
    cdef Reader text = Reader(False)
    cdef Buffer cells = Buffer(), unescaped = Buffer()
    cdef Value document
    cdef Cell* cell
    cdef int64_t row, place
    offsets, faults = np.zeros(given.count + 1, np.int64), {}
    cdef int64_t[::1] ends = offsets
    for row in range(given.count):
        read(&given.source, row, &document)
        try:
            if not document.null:
                elements(text, &document, cells, verbatim)
        except BadJson as fault:
            faults[row], cells.size = fault, ends[row] * sizeof(Cell)
        ends[row + 1] = cells.size // sizeof(Cell)
        for place in range(ends[row], ends[row + 1]):
            cell = <Cell*>cells.data + place
            if cell.unescaped >= 0:
                unescaped.add(text.scratch.data + cell.unescaped, cell.size)
                cell.unescaped = unescaped.size - cell.size
    cdef int64_t count = ends[given.count]
    cdef Builder items = builder(BYTES, count)
    thread = drop_gil(count)
    for place in range(count):
        store(&items.sink, <Cell*>cells.data + place, unescaped.data)
    take_gil(thread)
    return offsets, items.array(), faults
