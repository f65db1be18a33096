"""A batch of weighted byte rows. Selecting and sorting move references, never the bytes."""

cimport cython
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport append, compare, drop_gil, hash_bytes, take_gil
from storage.kernel.memory cimport room
from storage.kernel.sort cimport sort_rows

cnp.import_array()


cdef cnp.ndarray new_ints(cnp.npy_intp count):
    return cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)


cdef int64_t* ints_of(cnp.ndarray array) except NULL:
    if array is None or array.ndim != 1 or cnp.PyArray_TYPE(array) != cnp.NPY_INT64:
        raise TypeError("expected a vector of int64")
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        raise TypeError("expected a contiguous vector")
    return <int64_t*>cnp.PyArray_DATA(array)


cdef Rows new_rows(Py_ssize_t capacity, object owner, bint consolidated):
    cdef Rows self = Rows.__new__(Rows)
    self.table = room(capacity * sizeof(Row))
    self.rows, self.count = <Row*>self.table.buffer.data, capacity
    self.owner, self.consolidated = owner, consolidated
    return self


cdef Rows packed_rows(Memory table, Memory data, bint consolidated):
    """From a table of Row whose bytes stand one after another in `data`, which may have moved as it grew."""
    cdef Rows self = Rows.__new__(Rows)
    cdef Py_ssize_t at
    table.check()
    data.check()
    cdef const uint8_t* start = data.buffer.data
    self.table, self.owner, self.consolidated = table, data, consolidated
    self.rows, self.count = <Row*>table.buffer.data, table.buffer.size // sizeof(Row)
    for at in range(self.count):
        self.rows[at].data = start
        start += self.rows[at].size
    return self


cdef Rows sum_of(Rows left, Rows right, int sign):
    """Both are consolidated, and so is left + sign * right."""
    cdef Rows total = new_rows(left.count + right.count, (left.owner, right.owner), True)
    cdef const Row* a = left.rows
    cdef const Row* b = right.rows
    cdef const Row* a_end = a + left.count
    cdef const Row* b_end = b + right.count
    cdef Row* out = total.rows
    cdef int order
    while a < a_end or b < b_end:
        order = 1 if a == a_end else -1 if b == b_end else compare(a.data, a.size, b.data, b.size)
        out[0] = a[0] if order <= 0 else Row(b.data, b.size, b.key_size, 0)
        if order >= 0:
            out.weight += sign * b.weight
            b += 1
        a += order <= 0
        out += out.weight != 0
    total.count = out - total.rows
    return total


cdef inline bint same_key(const Row* a, const Row* b) noexcept nogil:
    return a.key_size == b.key_size and compare(a.data, a.key_size, b.data, b.key_size) == 0


cdef size_t number_keys(
    const Row* rows, size_t count, uint32_t* slots, size_t mask, int64_t* numbers, Row* keys
) noexcept nogil:
    """Numbers the distinct keys as they first appear. Each key's weight is its first row's index."""
    cdef size_t at, slot, found = 0
    memset(slots, 0, (mask + 1) * sizeof(uint32_t))
    for at in range(count):
        slot = hash_bytes(rows[at].data, rows[at].key_size) & mask
        while slots[slot] and not same_key(keys + slots[slot] - 1, rows + at):
            slot = (slot + 1) & mask
        if not slots[slot]:
            keys[found] = Row(rows[at].data, rows[at].key_size, rows[at].key_size, at)
            found += 1
            slots[slot] = found
        numbers[at] = slots[slot] - 1
    return found


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Rows:
    @staticmethod
    def of(items):
        cdef list held = list(items)
        cdef Rows self = new_rows(len(held), held, False)
        cdef bytes data
        cdef Py_ssize_t at
        for at in range(self.count):
            data, key_size, weight = held[at]
            self.rows[at] = Row(data, len(data), min(key_size, len(data)), weight)
        return self

    @staticmethod
    def concat(parts):
        cdef Rows part, self
        cdef Py_ssize_t count = 0
        if len(parts) == 1:
            return parts[0]
        for part in parts:
            count += part.count
        self, count = new_rows(count, [(<Rows>each).owner for each in parts], False), 0
        for part in parts:
            memcpy(self.rows + count, part.rows, part.count * sizeof(Row))
            count += part.count
        return self

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t index):
        if not 0 <= index < self.count:
            raise IndexError(index)
        cdef Row row = self.rows[index]
        return row.data[:row.size], row.key_size, row.weight

    @property
    def size(self):
        cdef size_t total = 0
        cdef Py_ssize_t at
        for at in range(self.count):
            total += self.rows[at].size
        return total

    @property
    def sizes(self):
        cdef cnp.ndarray sizes = new_ints(self.count)
        cdef int64_t* out = ints_of(sizes)
        cdef Py_ssize_t at
        for at in range(self.count):
            out[at] = self.rows[at].size
        return sizes

    @property
    def weights(self):
        cdef cnp.ndarray weights = new_ints(self.count)
        cdef int64_t* out = ints_of(weights)
        cdef Py_ssize_t at
        for at in range(self.count):
            out[at] = self.rows[at].weight
        return weights

    def with_weights(self, cnp.ndarray weights):
        cdef const int64_t* given = ints_of(weights)
        cdef Rows result = new_rows(self.count, self.owner, self.consolidated)
        cdef Py_ssize_t at
        if len(weights) != self.count:
            raise ValueError("one weight is needed for each row")
        result.count = 0
        for at in range(self.count):
            result.rows[result.count] = self.rows[at]
            result.rows[result.count].weight = given[at]
            result.count += given[at] != 0
        return result

    def negated(self):
        cdef Rows result = new_rows(self.count, self.owner, self.consolidated)
        cdef Py_ssize_t at
        for at in range(self.count):
            result.rows[at] = self.rows[at]
            result.rows[at].weight = -self.rows[at].weight
        return result

    def signed(self, int sign):
        cdef Rows result = new_rows(self.count, self.owner, self.consolidated)
        cdef Py_ssize_t at
        result.count = 0
        for at in range(self.count):
            result.rows[result.count] = self.rows[at]
            result.count += self.rows[at].weight > 0 if sign > 0 else self.rows[at].weight < 0
        return result

    def take(self, cnp.ndarray indices):
        cdef const int64_t* wanted = ints_of(indices)
        cdef Rows result = new_rows(len(indices), self.owner, self.consolidated)
        cdef Py_ssize_t at
        for at in range(result.count):
            if not 0 <= wanted[at] < self.count:
                raise IndexError(wanted[at])
            result.rows[at] = self.rows[wanted[at]]
            if at and wanted[at] <= wanted[at - 1]:
                result.consolidated = False
        return result

    def slice(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Rows result = Rows.__new__(Rows)
        stop = max(min(stop, self.count), 0)
        start = max(min(start, stop), 0)
        result.table, result.owner, result.consolidated = self.table, self.owner, self.consolidated
        result.rows, result.count = self.rows + start, stop - start
        return result

    cpdef Rows consolidate(self):
        if self.consolidated:
            return self
        cdef Rows result = new_rows(self.count, self.owner, True)
        cdef Memory order_room = room(self.count * sizeof(uint32_t))
        cdef uint32_t* order = <uint32_t*>order_room.buffer.data
        cdef Py_ssize_t at = 0, kept = 0
        cdef const Row* other
        cdef Row row
        thread = drop_gil(self.count)
        cdef bint sorted_ = sort_rows(self.rows, self.count, order)
        while sorted_ and at < self.count:
            row = self.rows[order[at]]
            at += 1
            while at < self.count:
                other = self.rows + order[at]
                if other.size != row.size or compare(other.data, other.size, row.data, row.size):
                    break
                row.weight += other.weight
                at += 1
            result.rows[kept] = row
            kept += row.weight != 0
        take_gil(thread)
        if not sorted_:
            raise MemoryError
        result.count = kept
        return result

    def group(self):
        cdef size_t capacity = 4, found, at
        while capacity < 2 * <size_t>self.count:
            capacity *= 2
        cdef Memory slots = room(capacity * sizeof(uint32_t))
        cdef Rows unsorted = new_rows(self.count, None, False)
        cdef cnp.ndarray groups = new_ints(self.count)
        cdef int64_t* numbers = ints_of(groups)
        cdef uint32_t* order = <uint32_t*>slots.buffer.data
        thread = drop_gil(self.count)
        found = number_keys(self.rows, self.count, order, capacity - 1, numbers, unsorted.rows)
        cdef bint sorted_ = sort_rows(unsorted.rows, found, order)
        take_gil(thread)
        if not sorted_:
            raise MemoryError
        cdef Rows keys = new_rows(found, self.owner, True)
        cdef cnp.ndarray firsts = new_ints(found)
        cdef int64_t* first = ints_of(firsts)
        cdef uint32_t* rank = order + found
        for at in range(found):
            keys.rows[at] = unsorted.rows[order[at]]
            first[at], keys.rows[at].weight = keys.rows[at].weight, 1
            rank[order[at]] = at
        for at in range(<size_t>self.count):
            numbers[at] = rank[numbers[at]]
        return keys, groups, firsts

    def keys(self):
        cdef Rows result = new_rows(self.count, self.owner, False)
        cdef Py_ssize_t at, kept = 0
        for at in range(self.count):
            if not at or not same_key(self.rows + at - 1, self.rows + at):
                result.rows[kept] = Row(self.rows[at].data, self.rows[at].key_size, self.rows[at].key_size, 1)
                kept += 1
        result.count, result.consolidated = kept, self.consolidated
        return result if self.consolidated else result.group()[0]

    def detached(self):
        if type(self.owner) is not Memory or (<Memory>self.owner).buffer.size < max(2 * self.size, 1 << 16):
            return self
        cdef Memory table = Memory.__new__(Memory), data = Memory.__new__(Memory)
        cdef Py_ssize_t at
        append(&table.buffer, self.rows, self.count * sizeof(Row))
        for at in range(self.count):
            append(&data.buffer, self.rows[at].data, self.rows[at].size)
        return packed_rows(table, data, self.consolidated)

    def under(self, bytes key):
        cdef Memory table = Memory.__new__(Memory), data = Memory.__new__(Memory)
        cdef Py_ssize_t at
        cdef Row row
        for at in range(self.count):
            row = Row(NULL, len(key) + self.rows[at].size, len(key), self.rows[at].weight)
            append(&data.buffer, <const uint8_t*>key, len(key))
            append(&data.buffer, self.rows[at].data, self.rows[at].size)
            append(&table.buffer, &row, sizeof(Row))
        return packed_rows(table, data, self.consolidated)

    def after_key(self):
        cdef Rows result = new_rows(self.count, self.owner, False)
        cdef Py_ssize_t at
        cdef Row row
        for at in range(self.count):
            row = self.rows[at]
            row.data += row.key_size
            row.size = row.key_size = row.size - row.key_size
            result.rows[at] = row
        return result
