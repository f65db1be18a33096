"""The loops over ordered rows that numpy lacks."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from storage.kernel.buffer cimport compare, drop_gil, take_gil
from storage.kernel.rows cimport Row, Rows, ints_of, new_ints

cnp.import_array()


cdef int check_ranges(cnp.ndarray starts, cnp.ndarray stops, Py_ssize_t count, Py_ssize_t within) except -1:
    cdef const int64_t* start = ints_of(starts)
    cdef const int64_t* stop = ints_of(stops)
    cdef Py_ssize_t at
    if len(starts) != count or len(stops) != count:
        raise ValueError("the vectors differ in length")
    for at in range(count):
        if not 0 <= start[at] <= stop[at] <= within:
            raise IndexError((start[at], stop[at]))
    return 0


def key_changes(Rows rows not None):
    cdef cnp.npy_intp at, count = rows.count
    cdef cnp.ndarray changes = cnp.PyArray_EMPTY(1, &count, cnp.NPY_BOOL, 0)
    cdef uint8_t* changed = <uint8_t*>cnp.PyArray_DATA(changes)
    cdef const Row* row = rows.rows
    for at in range(count):
        changed[at] = not at or compare(row[at - 1].data, row[at - 1].key_size, row[at].data, row[at].key_size) != 0
    return changes


def search(Rows rows not None, Rows targets not None, cnp.ndarray starts, cnp.ndarray stops, bint past_equal):
    check_ranges(starts, stops, targets.count, rows.count)
    cdef cnp.ndarray places = new_ints(targets.count)
    cdef int64_t* place = ints_of(places)
    cdef const int64_t* start = ints_of(starts)
    cdef const int64_t* stop = ints_of(stops)
    cdef const Row* row = rows.rows
    cdef const Row* target = targets.rows
    cdef int64_t at, low, high, middle
    cdef int order
    thread = drop_gil(targets.count)
    for at in range(targets.count):
        low, high = start[at], stop[at]
        while low < high:
            middle = (low + high) // 2
            order = compare(row[middle].data, row[middle].size, target[at].data, target[at].size)
            low, high = (middle + 1, high) if order < 0 or (order == 0 and past_equal) else (low, middle)
        place[at] = low
    take_gil(thread)
    return places


def add_in_order(const double[::1] terms, cnp.ndarray starts, cnp.ndarray stops, double[::1] totals, int64_t budget):
    cdef Py_ssize_t at = 0, count = totals.shape[0]
    check_ranges(starts, stops, count, terms.shape[0])
    cdef const int64_t* start = ints_of(starts)
    cdef const int64_t* stop = ints_of(stops)
    cdef int64_t reached = 0
    cdef double given = 0, total = 0
    thread = drop_gil(count)
    while at < count and budget > 0:
        # A range that extends the one before it carries on from that one's total.
        if not at or start[at] != start[at - 1] or stop[at] < reached or totals[at] != given:
            reached, given, total = start[at], totals[at], totals[at]
        if at:
            budget -= stop[at] - reached
        while reached < stop[at]:
            total += terms[reached]
            reached += 1
        totals[at] = total
        at += 1
    take_gil(thread)
    return at


def differing(Rows left not None, Rows right not None):
    cdef cnp.npy_intp at, count = min(left.count, right.count)
    cdef cnp.ndarray mask = cnp.PyArray_EMPTY(1, &count, cnp.NPY_BOOL, 0)
    cdef uint8_t* differs = <uint8_t*>cnp.PyArray_DATA(mask)
    for at in range(count):
        differs[at] = compare(left.rows[at].data, left.rows[at].size, right.rows[at].data, right.rows[at].size) != 0
    return mask
