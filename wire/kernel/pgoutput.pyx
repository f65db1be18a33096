"""Sorts a logical replication stream by table, and deals its tuples out to columns."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from wire.kernel.integers cimport read_int32, read_uint16

from collections import namedtuple

from wire.errors import CUT_SHORT, TRAILING_BYTES, WireError

Run = namedtuple("Run", "tag oid messages commits")
Changes = namedtuple("Changes", "rows columns weights unchanged moves")

cdef enum:
    KEEPALIVE_SIZE = 18
    DATA_HEADER = 25  # Its tag, two positions and a time.
    TABLE_HEADER = 5  # A change's tag and its table's OID.
    NULL_FIELD = -1
    UNCHANGED = -2

cdef struct Field:
    const uint8_t* start
    Py_ssize_t length


cdef inline uint64_t read_position(const uint8_t* at) noexcept:
    return <uint64_t><uint32_t>read_int32(at) << 32 | <uint32_t>read_int32(at + 4)


cdef inline int need(Py_ssize_t size, Py_ssize_t least) except -1:
    if size < least:
        raise WireError(CUT_SHORT)
    return 0


def gather(read, list pieces not None, Py_ssize_t most, Py_ssize_t most_bytes):
    cdef Py_ssize_t size = 1
    while len(pieces) < most and most_bytes > 0:
        size, piece = read()
        if size <= 0:
            break
        pieces.append(bytes(piece))  # The garbage collector would walk all the memoryviews.
        most_bytes -= size
    return size


@cython.final
cdef class Inbox:
    cdef readonly uint64_t position, server_end
    cdef readonly Py_ssize_t whole, size
    cdef public bint reply_wanted
    cdef list messages, commits
    cdef object commit  # Of the transaction that is arriving, or None.

    def __init__(self, uint64_t position):
        self.position = self.server_end = position
        self.messages, self.commits = [], []

    def __len__(self):
        return len(self.messages)

    def add(self, list messages not None):
        cdef bytes message
        cdef const uint8_t* data
        cdef Py_ssize_t size
        for message in messages:
            size = len(message)
            data = <const uint8_t*>PyBytes_AS_STRING(message)
            if data[0] == b"k":
                need(size, KEEPALIVE_SIZE)
                self.server_end = max(self.server_end, read_position(data + 1))
                self.reply_wanted |= data[KEEPALIVE_SIZE - 1] != 0
                if self.commit is None:
                    self.position = max(self.position, read_position(data + 1))
            elif data[0] == b"w":
                need(size, DATA_HEADER + TABLE_HEADER)
                self.add_output(data + DATA_HEADER, size - DATA_HEADER)
            else:
                raise WireError("unexpected message in the replication stream")

    cdef int add_output(self, const uint8_t* data, Py_ssize_t size) except -1:
        cdef uint8_t tag = data[0]
        if tag == b"B":
            need(size, 21)
            self.commit = read_position(data + 1)
        elif tag == b"C":
            need(size, 26)
            self.position = max(self.position, read_position(data + 10))
            self.commit, self.whole = None, len(self.messages)
        elif tag in b"IUDRT" and self.commit is not None:
            self.messages.append(PyBytes_FromStringAndSize(<const char*>data, size))
            self.commits.append(self.commit)
            self.size += size
        elif tag not in b"OY":  # An origin, or the name of a type.
            raise WireError(f"unexpected pgoutput message {chr(tag)!r}")
        return 0

    def take(self, Py_ssize_t count):
        cdef list runs = []
        cdef dict growing = {}
        cdef bytes message
        cdef const uint8_t* data
        cdef Py_ssize_t at
        count = min(max(count, 0), len(self.messages))
        for at in range(count):
            message, commit = self.messages[at], self.commits[at]
            data = <const uint8_t*>PyBytes_AS_STRING(message)
            oid = <uint32_t>read_int32(data + 1)
            self.size -= len(message)
            if data[0] == b"T":
                growing.clear()
                runs.append(Run("T", 0, [message], [commit]))
            elif data[0] == b"R":
                growing.pop(oid, None)
                runs.append(Run("R", oid, [message], [commit]))
            elif (lists := growing.get(oid)) is None:
                growing[oid] = lists = [message], [commit]
                runs.append(Run("", oid, *lists))
            else:
                (<list>(<tuple>lists)[0]).append(message)
                (<list>(<tuple>lists)[1]).append(commit)
        del self.messages[:count], self.commits[:count]
        self.whole = max(self.whole - count, 0)
        return runs


cdef const uint8_t* read_tuple(const uint8_t* at, const uint8_t* end, Field* row, Py_ssize_t width) except NULL:
    """From the byte that says which tuple it is."""
    cdef Py_ssize_t column, length
    need(end - at, 3)
    if read_uint16(at + 1) != width:
        raise WireError("a replicated row has the wrong number of columns")
    at += 3
    for column in range(width):
        need(end - at, 1)
        if at[0] == b"t":
            need(end - at, 5)
            length = <uint32_t>read_int32(at + 1)
            need(end - at - 5, length)
            row[column] = Field(at + 5, length)
            at += 5 + length
        elif at[0] in b"nu":
            row[column] = Field(at, NULL_FIELD if at[0] == b"n" else UNCHANGED)
            at += 1
        else:
            raise WireError(TRAILING_BYTES)
    return at


cdef bint merge(Field* old, Field* new, const uint8_t* key, Py_ssize_t width) noexcept:
    """Fills in what the old row knows of unchanged values. Returns whether the key is the same."""
    cdef Py_ssize_t column, length
    cdef bint same = True
    for column in range(width):
        if new[column].length == UNCHANGED and old[column].length >= 0:
            new[column] = old[column]
        elif key[column]:
            length = new[column].length
            same &= length == old[column].length and (
                length <= 0 or memcmp(old[column].start, new[column].start, length) == 0
            )
    return same


cdef tuple deal(const Field* fields, Py_ssize_t count, Py_ssize_t width):
    cdef Py_ssize_t row, length, size = 0
    for row in range(count):
        size += max(fields[row * width].length, 0)
    cdef bytes validity = PyBytes_FromStringAndSize(NULL, count // 8 + 2)
    cdef bytes offsets = PyBytes_FromStringAndSize(NULL, 8 * count + 8)
    cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* bits = <uint8_t*>PyBytes_AS_STRING(validity)
    cdef int64_t* ends = <int64_t*>PyBytes_AS_STRING(offsets)
    cdef char* target = PyBytes_AS_STRING(data)
    memset(bits, 0, len(validity))
    ends[0] = size = 0
    for row in range(count):
        length = fields[row * width].length
        if length >= 0:
            bits[row >> 3] |= 1 << (row & 7)
            memcpy(target + size, fields[row * width].start, length)
            size += length
        ends[row + 1] = size
    return validity, offsets, data


def split_changes(list messages not None, bytes key not None):
    cdef Py_ssize_t width = len(key), count = 0, at, column
    cdef bint keyed = 1 in key, paired, lacking = False
    cdef bytes message
    cdef const uint8_t* data
    cdef const uint8_t* end
    cdef uint8_t tag
    cdef Field* row
    cdef list moves = []
    cdef bytearray weights = bytearray(), unchanged
    cdef Field* fields = <Field*>malloc((2 * len(messages) * width + 1) * sizeof(Field))
    if fields == NULL:
        raise MemoryError
    try:
        for message in messages:
            need(len(message), TABLE_HEADER + 1)
            data = <const uint8_t*>PyBytes_AS_STRING(message)
            tag, end, data = data[0], data + len(message), data + TABLE_HEADER
            row, paired = fields + count * width, False
            if tag != b"I" and data[0] in b"KO":
                data = read_tuple(data, end, row, width)
                paired = True
            if tag != b"D":
                if data == end or data[0] != b"N":
                    raise WireError(TRAILING_BYTES)
                data = read_tuple(data, end, row + paired * width, width)
                if paired and merge(row, row + width, key, width) and keyed:
                    memcpy(row, row + width, width * sizeof(Field))
                    paired = False
            if data != end:
                raise WireError(TRAILING_BYTES)
            if paired:
                weights.append(255)
                count += 1
            if tag != b"D":
                weights.append(1)
                for column in range(width):
                    if fields[count * width + column].length == UNCHANGED:
                        lacking = True
                        if paired:
                            moves.append(count)
                        break
                count += 1
        unchanged = bytearray(count * width if lacking else 0)
        for at in range(len(unchanged)):
            if fields[at].length == UNCHANGED:
                unchanged[at] = 1
        columns = [deal(fields + column, count, width) for column in range(width)]
        return Changes(count, columns, bytes(weights), bytes(unchanged) if lacking else None, moves)
    finally:
        free(fields)
