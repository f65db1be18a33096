"""Whether LMDB can safely use one of its own branch or leaf pages. It trusts them, and has no checksums."""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from storage.kernel.buffer cimport compare

cdef enum:
    HEADER = 16
    NODE_HEADER = 8
    BRANCH = 1
    LEAF = 2
    BIG_DATA = 1


def is_sound(bytes page not None, uint64_t number, bint is_leaf, uint64_t pages, int flags, bint ordered):
    cdef const uint8_t* data = page
    cdef const uint8_t* key
    cdef const uint8_t* last_key = NULL
    cdef size_t size = len(page), at, taken = 0, length, last_size = 0
    cdef uint64_t target, value_size
    cdef uint16_t[4] head, node  # Nothing, the kind, and the ends of the gap; a number, flags, the key's size.
    cdef uint16_t place
    if size < HEADER:
        return False
    memcpy(&target, data, 8)
    memcpy(head, data + 8, 8)
    if target != number or head[1] != (LEAF if is_leaf else BRANCH):
        return False
    if not HEADER < head[2] <= head[3] <= size or (head[2] | head[3]) & 1:
        return False
    for at in range(HEADER, head[2], 2):
        memcpy(&place, data + at, 2)
        if place < head[3] or place & 1 or <size_t>place + NODE_HEADER > size:
            return False
        memcpy(node, data + place, NODE_HEADER)
        key, value_size = data + place + NODE_HEADER, node[0] | <uint64_t>node[1] << 16
        length = NODE_HEADER + node[3] + (0 if not is_leaf else 8 if node[2] == BIG_DATA else value_size)
        taken += length
        if place + length > size or taken > size - head[3]:
            return False
        if is_leaf and node[2] == BIG_DATA:
            memcpy(&target, key + node[3], 8)
            if not 2 <= target < pages or HEADER + value_size > (pages - target) * size:
                return False
        elif is_leaf and node[2] != flags:
            return False
        if ordered and last_key != NULL and compare(last_key, last_size, key, node[3]) >= 0:
            return False
        if is_leaf or at > HEADER:  # A branch's first key is never read.
            last_key, last_size = key, node[3]
    return True
