"""Puts checksums on what is stored: the pages of a segment, and the records that list segments."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memset

from storage.kernel.buffer cimport drop_gil, reserve, take_gil
from storage.kernel.memory cimport Memory

cdef enum:
    HEAD_BYTES = 24  # The owner, its checksum, and the body's.


def sealed_pages(const uint8_t[::1] data not None, size_t stored_size, uint64_t name):
    if stored_size <= TRAILER_BYTES:
        raise ValueError("a page must hold more than its trailer")
    cdef size_t size = stored_size - TRAILER_BYTES, total = data.shape[0], part
    cdef uint64_t number, sealed, count = (total + size - 1) // size
    cdef Memory memory = Memory.__new__(Memory)
    cdef uint8_t* page
    reserve(&memory.buffer, count * stored_size)
    memory.check()
    memory.buffer.size = count * stored_size
    thread = drop_gil(total >> 10)
    for number in range(count):
        page, part = memory.buffer.data + number * stored_size, min(size, total - number * size)
        memcpy(page, &data[number * size], part)
        memset(page + part, 0, size - part)
        memcpy(page + size, &number, 8)
        sealed = checksum(page, size + 8, name, page)
        memcpy(page + size + 8, &sealed, 8)
    take_gil(thread)
    view = memoryview(memory)
    return [view[number * stored_size:(number + 1) * stored_size] for number in range(count)]


cdef inline uint64_t record_checksum(bytes key, uint64_t owner, const uint8_t* body, size_t size):
    return checksum(body, size, checksum(key, len(key), owner, body), body)


def sealed_record(bytes key not None, uint64_t owner, bytes body not None):
    cdef bytes record = PyBytes_FromStringAndSize(NULL, HEAD_BYTES + len(body))
    cdef uint64_t[3] head = [owner, absorb(1, owner), record_checksum(key, owner, body, len(body))]
    memcpy(<char*>record, head, HEAD_BYTES)
    memcpy(<char*>record + HEAD_BYTES, <char*>body, len(body))
    return record


def opened_record(bytes key not None, bytes record not None):
    cdef const uint8_t* data = record
    if len(record) < HEAD_BYTES or word_at(data + 8) != absorb(1, word_at(data)):
        return None, None
    cdef uint64_t owner = word_at(data)
    if word_at(data + 16) != record_checksum(key, owner, data + HEAD_BYTES, len(record) - HEAD_BYTES):
        return owner, None
    return owner, record[HEAD_BYTES:]
