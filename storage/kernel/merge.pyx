"""Reads several runs as one: seeks in each, merges them in order, and sums the weights of equal rows.

Rows are read in place and copied out, so no result points into the memory map.
"""

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from storage.kernel.buffer cimport Buffer, append, compare, drop_gil, hash_bytes, take_gil
from storage.kernel.cursor cimport Cursor, Key, advance, enter, may_hold, order_of, retreat, seek
from storage.kernel.memory cimport Memory, room
from storage.kernel.rows cimport Row, Rows, ints_of, new_ints, packed_rows, sum_of
from storage.kernel.segment cimport Run, count_one, reading_epoch

cdef enum:
    LONG_STRETCH = 32  # Of cancelled rows.
    FIRST_BYTES = 200
    FEW_BYTES = 16 << 10  # The store leaves such a segment in memory, so no other thread can move it.

cdef struct Effort:
    int64_t rows  # Read so far, cancelled ones too. A long one counts as several.
    PyThreadState* thread  # Set once the GIL has been dropped.

cdef struct Merge:
    Effort* effort
    Cursor* cursors
    Py_ssize_t count
    Cursor** queue  # Those that are on a wanted row, the greatest first.
    Py_ssize_t queued
    Key stop  # Wanted rows start with this,
    bint below_stop  # or else sort before it.
    bint subtracts  # Rows then cancel without being dead.


cdef inline void spend(Effort* effort, int64_t rows) noexcept nogil:
    if effort.thread == NULL:
        effort.rows += rows
        effort.thread = drop_gil(effort.rows)


cdef inline bint starts_with(Key row, Key prefix) noexcept nogil:
    return row.size >= prefix.size and compare(row.data, prefix.size, prefix.data, prefix.size) == 0


cdef inline void enqueue(Merge* merge, Cursor* cursor) noexcept nogil:
    cdef Py_ssize_t at = merge.queued
    cdef Key row = Key(cursor.row.data, cursor.row.size)
    if not cursor.on_row:
        return
    if merge.below_stop:
        if order_of(cursor, merge.stop) >= 0:
            return
    elif not starts_with(row, merge.stop):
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
    cdef int64_t cancelled = 0
    while merge.queued and not out.failed:
        row[0] = merge.queue[merge.queued - 1].row
        row.weight = 0
        spend(merge.effort, 1 + row.size // 256)
        append(out, row.data, row.size)
        if out.failed:
            break
        copy = Key(out.data + out.size - row.size, row.size)
        while True:
            merge.queued -= 1
            cursor = merge.queue[merge.queued]
            row.weight += cursor.row.weight
            if cancelled > LONG_STRETCH and not merge.subtracts:
                count_one(&cursor.shapes[cursor.segment].skipped)
            advance(cursor)
            enqueue(merge, cursor)
            if not merge.queued or merge.queue[merge.queued - 1] == cursor:
                break
            if order_of(merge.queue[merge.queued - 1], copy) != 0:
                break
        if row.weight:
            return True
        out.size -= row.size
        cancelled += 1
    return False


cdef void open_range(Merge* merge, Key start, Key stop, bint below_stop) noexcept nogil:
    cdef Py_ssize_t at
    merge.stop, merge.below_stop, merge.queued = stop, below_stop, 0
    for at in range(merge.count):
        seek(merge.cursors + at, start)
        enqueue(merge, merge.cursors + at)


cdef inline void open_prefix(Merge* merge, Key prefix, size_t key_size, bint filtered) noexcept nogil:
    cdef uint64_t hashed = hash_bytes(prefix.data, key_size) if filtered else 0
    cdef Py_ssize_t at
    merge.stop, merge.below_stop, merge.queued = prefix, False, 0
    for at in range(merge.count):
        if may_hold(merge.cursors + at, prefix, hashed, filtered):
            seek(merge.cursors + at, prefix)
            enqueue(merge, merge.cursors + at)


@cython.no_gc
@cython.freelist(8)
cdef class Reading:
    """The cursors of one call, and what it has copied out."""

    cdef Merge merge
    cdef Effort effort
    cdef list errors
    cdef object held
    cdef Memory cursors, table, data

    def __cinit__(self, tuple runs not None, tuple negated not None):
        cdef Cursor* cursor
        cdef Run run
        cdef Py_ssize_t count = len(runs) + len(negated)
        self.errors, self.held = [], (runs, negated, reading_epoch())
        self.table, self.data = room(FIRST_BYTES), room(FIRST_BYTES)
        self.cursors = room(count * (sizeof(Cursor) + sizeof(Cursor*)))
        self.merge.cursors = <Cursor*>memset(self.cursors.buffer.data, 0, count * sizeof(Cursor))
        self.merge.effort, self.merge.subtracts = &self.effort, len(negated) > 0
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
    cdef Row row
    cdef Py_ssize_t at
    for at in range(merge.count):  # A merge is a scan, and would put a new checksum on whatever it read.
        merge.cursors[at].thorough = True
    open_range(merge, first, Key(first.data, 0) if stop is None else Key(stop, len(stop)), stop is not None)
    while count < max_rows and out.size < max_bytes and next_row(merge, out, &row):
        append(&reading.table.buffer, &row, sizeof(Row))
        count += 1
    take_gil(reading.effort.thread)
    return reading.rows(), merge.queued > 0


cdef bint is_one_tiny_run(tuple runs):
    cdef Run run = runs[0] if len(runs) == 1 else None
    return run is not None and run.count == 1 and run.size < FEW_BYTES and run.shapes[0].base != NULL


def small_difference(tuple later not None, tuple earlier not None, Py_ssize_t max_bytes, Py_ssize_t max_rows):
    cdef tuple gained = tuple([each for each in later if each not in earlier])
    cdef tuple lost = tuple([each for each in earlier if each not in later])
    cdef Py_ssize_t segments = 0, size = 0
    cdef Run run
    cdef Rows rows
    for run in gained:
        segments += run.count
        size += run.size
    max_bytes -= size
    for run in lost:
        max_bytes -= run.size
    if max_bytes < 0:
        return None
    if is_one_tiny_run(gained) and is_one_tiny_run(lost):
        rows = sum_of((<Run>gained[0]).in_place(), (<Run>lost[0]).in_place(), -1)
    else:
        rows = scan(gained, lost, b"", None, max_rows + 1, INT64_MAX)[0]
    return None if rows.count > max_rows else ([rows[at] for at in range(rows.count)], segments, size)


def lookup(
    tuple runs, Rows keys not None, bint whole_keys, limit, int64_t max_rows,
    size_t max_bytes=INT64_MAX, bint in_part=False
):
    if not keys.consolidated:
        raise ValueError("keys must be in order")
    cdef Reading reading = Reading.__new__(Reading, runs, ())
    cdef cnp.ndarray starts = new_ints(keys.count + 1)
    cdef int64_t* start = ints_of(starts)
    cdef bint limited = limit is not None
    cdef int64_t most = limit if limited else INT64_MAX, left, count = 0
    cdef Py_ssize_t at = 0
    cdef Row row
    cdef Key key
    cdef bint full = False
    spend(&reading.effort, keys.count)
    while at < keys.count and count < max_rows and not full:
        start[at], left = count, most
        key = Key(keys.rows[at].data, keys.rows[at].size)
        open_prefix(&reading.merge, key, key.size, whole_keys)
        while left > 0 and not full and next_row(&reading.merge, &reading.data.buffer, &row):
            if limited:
                row.weight = max(min(row.weight, left), -left)
                left -= row.weight if row.weight > 0 else -row.weight
            append(&reading.table.buffer, &row, sizeof(Row))
            count += 1
            if in_part:
                full = count >= max_rows or reading.data.buffer.size >= max_bytes
            else:  # A single row is always allowed.
                full = count > 1 and reading.data.buffer.size + reading.table.buffer.size > max_bytes
        at += 1
    take_gil(reading.effort.thread)
    if full and not in_part:
        raise MemoryError("the rows under the keys that one step touches")
    start[at] = count
    return reading.rows(), starts if at == keys.count else starts[:at + 1]


def weights_of(tuple runs, Rows rows not None):
    if not rows.consolidated:
        raise ValueError("rows must be in order")
    cdef Reading reading = Reading.__new__(Reading, runs, ())
    cdef cnp.ndarray weights = new_ints(rows.count)
    cdef int64_t* weight = ints_of(weights)
    cdef Py_ssize_t at, queued
    spend(&reading.effort, rows.count)
    for at in range(rows.count):
        open_prefix(&reading.merge, Key(rows.rows[at].data, rows.rows[at].size), rows.rows[at].key_size, True)
        weight[at] = 0
        for queued in range(reading.merge.queued):
            if reading.merge.queue[queued].row.size == rows.rows[at].size:
                weight[at] += reading.merge.queue[queued].row.weight
    take_gil(reading.effort.thread)
    reading.rows()
    return weights


cdef Key walk_back(
    Merge* merge, Key point, Key partition, Key floor, int64_t count, Buffer* copies
) noexcept nogil:
    """The earliest of the `count` rows before the point, within the partition and after any `floor`.

    The point itself if there are none. The result lives in one of the two buffers.
    """
    cdef Key earliest = point, row
    cdef Cursor* cursor
    cdef Py_ssize_t at
    cdef int64_t weight
    cdef int spare = 0
    for at in range(merge.count if count > 0 else 0):
        cursor = merge.cursors + at
        enter(cursor, cursor.segment)
        seek(cursor, point)
        retreat(cursor)
    while count > 0:
        row = Key(NULL, 0)
        for at in range(merge.count):
            cursor = merge.cursors + at
            if cursor.on_row and (row.data == NULL or order_of(cursor, row) > 0):
                row = Key(cursor.row.data, cursor.row.size)
        if row.data == NULL or not starts_with(row, partition):
            break
        if floor.data != NULL and compare(row.data, row.size, floor.data, floor.size) <= 0:
            break
        spend(merge.effort, 1 + row.size // 256)
        copies[spare].size = 0
        append(copies + spare, row.data, row.size)
        if copies[spare].failed:
            break
        row.data, weight = copies[spare].data, 0
        for at in range(merge.count):
            cursor = merge.cursors + at
            if cursor.on_row and order_of(cursor, row) == 0:
                weight += cursor.row.weight
                retreat(cursor)
        if weight:
            earliest, spare, count = row, 1 - spare, count - 1
    return earliest


cdef int64_t copy_rows(Merge* merge, int64_t most, Buffer* table, Buffer* data) noexcept nogil:
    """Returns how many rows the table then has."""
    cdef Row row
    while most > 0 and next_row(merge, data, &row):
        append(table, &row, sizeof(Row))
        most -= 1
    return table.size // sizeof(Row)


def around(tuple runs, Rows points not None, cnp.ndarray before, cnp.ndarray after, int64_t max_rows):
    cdef const int64_t* back = ints_of(before)
    cdef const int64_t* ahead = ints_of(after)
    if not points.consolidated or len(before) != points.count or len(after) != points.count:
        raise ValueError("points must be in order, with two counts each")
    cdef Reading reading = Reading.__new__(Reading, runs, ()), backward = Reading.__new__(Reading, runs, ())
    cdef Merge* merge = &reading.merge
    cdef Buffer* table = &reading.table.buffer
    cdef Buffer* data = &reading.data.buffer
    cdef Buffer[2] copies = [Buffer(NULL, 0, 0, False), Buffer(NULL, 0, 0, False)]
    cdef cnp.ndarray bounds = new_ints(3 * points.count + 1)
    cdef int64_t* bound = ints_of(bounds)
    cdef Key point, partition = Key(NULL, 0), following = partition, floor = partition
    cdef Py_ssize_t at = 0
    cdef int64_t count = 0
    backward.merge.effort = &reading.effort
    spend(&reading.effort, points.count)
    while at < points.count:
        point = Key(points.rows[at].data, points.rows[at].size)
        if at and count >= max_rows and not (
            points.rows[at].key_size == partition.size and starts_with(point, partition)
        ):
            break
        partition = Key(point.data, points.rows[at].key_size)
        if count:
            floor.size = (<Row*>table.data)[count - 1].size
            floor.data = data.data + data.size - floor.size
        bound[3 * at] = count
        open_range(merge, walk_back(&backward.merge, point, partition, floor, back[at], copies), point, True)
        bound[3 * at + 1] = copy_rows(merge, INT64_MAX, table, data)
        open_range(merge, point, point, False)
        bound[3 * at + 2] = copy_rows(merge, INT64_MAX, table, data)
        if at + 1 < points.count:
            following = Key(points.rows[at + 1].data, points.rows[at + 1].size)
        if at + 1 < points.count and starts_with(following, partition):
            open_range(merge, point, following, True)
        else:
            open_range(merge, point, partition, False)
        count = copy_rows(merge, ahead[at], table, data)
        at += 1
    take_gil(reading.effort.thread)
    bound[3 * at] = count
    data.failed |= copies[0].failed or copies[1].failed
    free(copies[0].data)
    free(copies[1].data)
    backward.rows()
    return reading.rows(), bounds[:3 * at + 1]
