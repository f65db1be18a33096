"""The loops over groups and pairs that Arrow lacks."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isinf, ldexp
from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from storage.kernel.buffer cimport compare, drop_gil, take_gil
from storage.kernel.columns cimport (
    BYTES, FLOAT64, FREE, INT64, NUMERIC, Builder, Reader, Value, builder, read, reader, write
)
from storage.kernel.rows cimport Row, Rows, ints_of, new_ints

cnp.import_array()

cdef extern from * nogil:
    ctypedef long long int128 "__int128"
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*)
    bint multiply_overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)


cdef const int64_t* groups_of(cnp.ndarray groups, Py_ssize_t length, int64_t count) except NULL:
    cdef const int64_t* group = ints_of(groups)
    cdef Py_ssize_t at
    if len(groups) != length:
        raise ValueError("one group is needed for each value")
    for at in range(length):
        if not 0 <= group[at] < count:
            raise IndexError(group[at])
    return group


cdef Reader values_for(vector, int kind, cnp.ndarray beside):
    cdef Reader values = reader(vector, kind)
    if values.count != len(beside):
        raise ValueError("the vectors differ in length")
    return values


cdef cnp.ndarray filled_ints(Py_ssize_t count, int byte):
    cdef cnp.ndarray ints = new_ints(count)
    memset(ints_of(ints), byte, count * 8)
    return ints


def add_weights(cnp.ndarray totals, cnp.ndarray groups, cnp.ndarray weights):
    count_values(totals, groups, weights, (), ())


def count_values(cnp.ndarray totals, cnp.ndarray groups, cnp.ndarray weights, columns, kinds):
    cdef Py_ssize_t at, count = len(weights)
    cdef int64_t* total = ints_of(totals)
    cdef const int64_t* group = groups_of(groups, count, len(totals))
    cdef int64_t* weight = ints_of(weights)
    cdef Reader values
    cdef Value value
    for place in range(len(columns)):
        values, kept = values_for(columns[place], kinds[place], weights), new_ints(count)
        earlier, weight = weight, ints_of(kept)
        for at in range(count):
            read(&values.source, at, &value)
            weight[at] = 0 if value.null else earlier[at]
        weights = kept
    for at in range(count):
        total[group[at]] += weight[at]


def new_counts(
    Py_ssize_t count, old, cnp.ndarray old_groups, cnp.ndarray groups, cnp.ndarray weights, columns, kinds
):
    cdef cnp.ndarray totals = filled_ints(count, 0)
    cdef int64_t* total = ints_of(totals)
    cdef Reader earlier = reader(old, INT64)
    cdef const int64_t* group = groups_of(old_groups, earlier.count, count)
    cdef Value value
    cdef Py_ssize_t at
    for at in range(earlier.count):
        read(&earlier.source, at, &value)
        total[group[at]] = 0 if value.null else value.integer
    count_values(totals, groups, weights, columns, kinds)
    return totals


def keys_found(cnp.ndarray starts):
    cdef const int64_t* start = ints_of(starts)
    cdef Py_ssize_t at, count = 0
    for at in range(len(starts) - 1):
        count += start[at] != start[at + 1]
    cdef cnp.ndarray places = new_ints(count)
    cdef int64_t* place = ints_of(places)
    for at in range(len(starts) - 1):
        if start[at] != start[at + 1]:
            place[0] = at
            place += 1
    return places


cdef cnp.ndarray packed_ints(cnp.ndarray numbers):
    if cnp.PyArray_TYPE(numbers) == cnp.NPY_INT64 and cnp.PyArray_IS_C_CONTIGUOUS(numbers):
        return numbers
    return cnp.PyArray_FROM_OTF(numbers, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY)


def products(cnp.ndarray left not None, cnp.ndarray right not None):
    if len(left) != len(right):
        raise ValueError("the vectors differ in length")
    left, right = packed_ints(left), packed_ints(right)
    cdef cnp.ndarray result = new_ints(len(left))
    cdef const int64_t* a = ints_of(left)
    cdef const int64_t* b = ints_of(right)
    cdef int64_t* product = ints_of(result)
    cdef Py_ssize_t at
    for at in range(len(result)):
        product[at] = a[at] * b[at]
    return result


def count_copies(cnp.ndarray weights not None):
    cdef cnp.ndarray packed = packed_ints(weights)
    cdef const int64_t* weight = ints_of(packed)
    cdef uint64_t total = 0
    cdef Py_ssize_t at
    for at in range(len(packed)):
        total += -<uint64_t>weight[at] if weight[at] < 0 else <uint64_t>weight[at]
    return total


def counted(list tally not None, place, batch):
    tally[place] += count_copies(batch.weights)
    return batch


def has_zero(cnp.ndarray numbers):
    cdef const int64_t* number = ints_of(numbers)
    cdef Py_ssize_t at
    for at in range(len(numbers)):
        if not number[at]:
            return True
    return False


def pair_up(cnp.ndarray groups, int64_t first_key, cnp.ndarray starts, int64_t limit):
    cdef const int64_t* group = ints_of(groups)
    cdef const int64_t* start = ints_of(starts)
    cdef int64_t keys = len(starts) - 1, left = 0, row, key, done = 0, size, at
    cdef int64_t* mine
    cdef int64_t* theirs
    for row in range(len(groups)):
        key = group[row] - first_key
        left += start[key + 1] - start[key] if 0 <= key < keys else 0
    row = 0
    while left:
        size, at = min(left, max(limit, 1)), 0
        pair = new_ints(size), new_ints(size)
        mine, theirs = ints_of(pair[0]), ints_of(pair[1])
        while at < size:
            key = group[row] - first_key
            if 0 <= key < keys and start[key] + done < start[key + 1]:
                mine[at], theirs[at] = row, start[key] + done
                at, done = at + 1, done + 1
            else:
                row, done = row + 1, 0
        left -= size
        yield pair


def first_values(Rows rows not None, cnp.ndarray groups, Py_ssize_t count):
    cdef const int64_t* group = groups_of(groups, rows.count, count)
    cdef cnp.ndarray winners = filled_ints(count, 0xFF)
    cdef int64_t* winner = ints_of(winners)
    cdef const Row* row = rows.rows
    cdef Py_ssize_t at, best
    thread = drop_gil(rows.count)
    for at in range(rows.count):
        best = winner[group[at]]
        if best < 0 or compare(row[at].data, row[at].size, row[best].data, row[best].size) <= 0:
            winner[group[at]] = at
    take_gil(thread)
    return winners


cdef bint add_units(
    Reader values, const int64_t* weight, const int64_t* group, int64_t* total, int64_t* scale
) noexcept:
    """False if a group's scales differ, or its total does not fit."""
    cdef Value value
    cdef int64_t term
    cdef Py_ssize_t at
    for at in range(values.count):
        read(&values.source, at, &value)
        if value.null:
            continue
        if values.source.kind != NUMERIC:
            value.scale = 0
        if value.scale == FREE or (scale[group[at]] >= 0 and scale[group[at]] != value.scale):
            return False
        scale[group[at]] = value.scale
        if multiply_overflows(value.integer, 1 if weight == NULL else weight[at], &term):
            return False
        if add_overflows(total[group[at]], term, total + group[at]) or total[group[at]] == INT64_MIN:
            return False
    return True


def add_scaled(
    vector, int kind, cnp.ndarray weights, cnp.ndarray groups,
    old_totals, int total_kind, cnp.ndarray old_groups, cnp.ndarray counts, bint as_list,
):
    cdef Py_ssize_t at, count = len(counts)
    cdef Reader values = values_for(vector, kind, weights), old = reader(old_totals, total_kind)
    cdef cnp.ndarray totals = filled_ints(count, 0), scales = filled_ints(count, 0xFF)
    cdef int64_t* total = ints_of(totals)
    cdef int64_t* scale = ints_of(scales)
    cdef const int64_t* counted = ints_of(counts)
    if not add_units(old, NULL, groups_of(old_groups, old.count, count), total, scale):
        return None
    if not add_units(values, ints_of(weights), groups_of(groups, values.count, count), total, scale):
        return None
    cdef Builder result = builder(total_kind, count)
    cdef Value value
    for at in range(count):
        value.null = not counted[at] and not total[at]
        value.integer, value.scale = total[at], max(scale[at], 0)
        write(&result.sink, &value)
    return result.values() if as_list else result.array()


# A float sum is an integer in units of the least double, in 32-bit limbs. It is stored as its Tally, then the
# limbs of its magnitude from the lowest to the highest that is not zero.

cdef enum:
    LIMBS = 70

cdef struct Tally:
    int64_t values, nans, infinities, minus_infinities, minus_zeros
    int lowest, negative

cdef struct ExactSum:
    Tally tally
    int128[LIMBS] limbs


cdef void add_float(ExactSum* total, double real, int64_t weight) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &real, 8)
    cdef int exponent = bits >> 52 & 0x7FF, at
    cdef int128 units = bits & ((1ULL << 52) - 1) | <uint64_t>(exponent > 0) << 52
    total.tally.values += weight
    total.tally.minus_zeros += weight * (bits == 1ULL << 63)
    if exponent == 0x7FF:
        total.tally.nans += weight * (real != real)
        total.tally.infinities += weight * (real > 0)
        total.tally.minus_infinities += weight * (real < 0)
        return
    exponent = max(exponent - 1, 0)
    units <<= exponent % 32
    weight = -weight if bits >> 63 else weight
    for at in range(3):
        total.limbs[exponent // 32 + at] += (units >> 32 * at & 0xFFFFFFFFULL) * weight


cdef bint add_stored(ExactSum* total, const Value* stored, int64_t weight) noexcept nogil:
    cdef uint32_t limb
    cdef Tally tally
    cdef int at, count = (stored.size - sizeof(Tally)) // 4
    if stored.size < sizeof(Tally):
        return False
    memcpy(&tally, stored.data, sizeof(Tally))
    if not 0 <= tally.lowest <= LIMBS - count:
        return False
    total.tally.values += weight * tally.values
    total.tally.nans += weight * tally.nans
    total.tally.infinities += weight * tally.infinities
    total.tally.minus_infinities += weight * tally.minus_infinities
    total.tally.minus_zeros += weight * tally.minus_zeros
    for at in range(count):
        memcpy(&limb, stored.data + sizeof(Tally) + 4 * at, 4)
        total.limbs[tally.lowest + at] += <int128>limb * (-weight if tally.negative else weight)
    return True


cdef size_t store_sum(ExactSum* total, uint8_t* out, double* magnitude) noexcept nogil:
    """Carries, and rounds to the nearest double, ties to even."""
    cdef uint32_t[LIMBS] limbs
    cdef int128 carry = 0
    cdef int at, sign, low = 0, high = LIMBS - 1
    for at in range(LIMBS):
        carry = (carry + total.limbs[at]) >> 32
    sign, carry = -1 if carry < 0 else 1, 0
    for at in range(LIMBS):
        carry += sign * total.limbs[at]
        limbs[at], carry = <uint32_t>carry, carry >> 32
    while high >= 0 and not limbs[high]:
        high -= 1
    while low < high and not limbs[low]:
        low += 1
    total.tally.lowest, total.tally.negative = low, sign < 0
    memcpy(out, &total.tally, sizeof(Tally))
    memcpy(out + sizeof(Tally), &limbs[low], 4 * (high + 1 - low))
    cdef int128 top = 0
    for at in range(high, max(high - 3, -1), -1):
        top = top << 32 | limbs[at]
    # Whatever lies below these 65 bits or more can only break a tie.
    magnitude[0] = ldexp(<double>(top | (low < high - 2)), 32 * max(high - 2, 0) - 1074)
    return sizeof(Tally) + 4 * (high + 1 - low)


def exact_total(bytes stored):
    """What `add_floats` keeps, as (n, e) for n * 2 ** e, or as a float if it is not finite."""
    cdef Tally tally
    if <size_t>len(stored) < sizeof(Tally):
        raise ValueError("a stored sum is damaged")
    memcpy(&tally, <const char*>stored, sizeof(Tally))
    if tally.nans or (tally.infinities and tally.minus_infinities):
        return NAN
    if tally.infinities or tally.minus_infinities:
        return INFINITY if tally.infinities else -INFINITY
    units = int.from_bytes(stored[sizeof(Tally):], "little")
    return -units if tally.negative else units, 32 * tally.lowest - 1074


def add_floats(
    vector, cnp.ndarray weights, cnp.ndarray groups, old_sums, cnp.ndarray old_groups,
    Py_ssize_t count, bint as_lists, bint of_sums=False,
):
    cdef Reader values = values_for(vector, BYTES if of_sums else FLOAT64, weights)
    cdef Reader old = reader(old_sums, BYTES)
    cdef const int64_t* group = groups_of(groups, values.count, count)
    cdef const int64_t* old_group = groups_of(old_groups, old.count, count)
    cdef const int64_t* weight = ints_of(weights)
    cdef cnp.ndarray heads = filled_ints(count, 0xFF), links = new_ints(values.count)
    cdef int64_t* head = ints_of(heads)  # Each group's rows, as a linked list.
    cdef int64_t* link = ints_of(links)
    cdef Builder rounded = builder(FLOAT64, count), exact = builder(BYTES, count)
    cdef uint8_t[64 + 4 * LIMBS] stored
    cdef ExactSum total
    cdef Value value
    cdef Py_ssize_t at, row, next_old = 0
    cdef double real
    cdef list overflowed = []
    for row in range(values.count):
        link[row], head[group[row]] = head[group[row]], row
    for at in range(count):
        memset(&total, 0, sizeof(ExactSum))
        if next_old < old.count and old_group[next_old] == at:
            read(&old.source, next_old, &value)
            next_old += 1
            if not value.null and not add_stored(&total, &value, 1):
                raise ValueError("a stored sum is damaged")
        row = head[at]
        while row >= 0:
            read(&values.source, row, &value)
            if not value.null and not of_sums:
                add_float(&total, value.real, weight[row])
            elif not value.null and not add_stored(&total, &value, weight[row]):
                raise ValueError("a stored sum is damaged")
            row = link[row]
        value.data, value.size = stored, store_sum(&total, stored, &real)
        value.null = value.size == sizeof(Tally) and not (
            total.tally.values or total.tally.nans or total.tally.infinities
            or total.tally.minus_infinities or total.tally.minus_zeros
        )
        write(&exact.sink, &value)
        if total.tally.nans or (total.tally.infinities and total.tally.minus_infinities):
            real = NAN
        elif total.tally.infinities or total.tally.minus_infinities:
            real = INFINITY if total.tally.infinities else -INFINITY
        elif isinf(real):
            overflowed.append(at)
        elif total.tally.negative or total.tally.minus_zeros == total.tally.values:
            real = -real
        value.null, value.real = not total.tally.values, real
        write(&rounded.sink, &value)
    if as_lists:
        return rounded.values(), exact.values(), overflowed
    return rounded.array(), exact.array(), overflowed
