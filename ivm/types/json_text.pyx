"""Byte loops over JSON text: checking it, bringing it to jsonb's form, and finding its members.

Only `Reader` takes text that may be invalid. The other loops stay in bounds on any text.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, qsort, realloc
from libc.string cimport memcmp, memcpy, memset

import numpy as np

cdef enum:
    DEEPEST = 1000
    LONGEST = 268435455
    MOST_DIGITS = 131072
    LARGEST_SCALE = 16383

MOST_LEVELS, MOST_BYTES = DEEPEST, LONGEST

cdef struct Step:
    Bytes key  # NULL if the step does not apply to objects.
    int64_t size, index
    bint indexes


class BadJson(ValueError):
    """Its arguments are a reason, and the offset of the byte at fault."""


cdef int fail(const char* reason, int64_t at) except -1 with gil:
    raise BadJson(reason.decode("ascii"), at)


cdef class Buffer:
    def __dealloc__(self):
        free(self.data)

    cdef uint8_t* extend(self, int64_t count) except NULL nogil:
        cdef void* grown
        if self.size + count >= self.capacity:
            grown = realloc(self.data, 2 * (self.size + count) + 64)
            if grown == NULL:
                with gil:
                    raise MemoryError
            self.data, self.capacity = <uint8_t*>grown, 2 * (self.size + count) + 64
        self.size += count
        return self.data + self.size - count

    cdef int add(self, const void* source, int64_t count) except -1 nogil:
        if count:
            memcpy(self.extend(count), source, count)
        return 0

    cdef int put(self, uint8_t byte) except -1 nogil:
        self.extend(1)[0] = byte
        return 0

    cdef bytes content(self):
        return self.data[:self.size] if self.size else b""


cdef inline Bytes skip_digits(Bytes at, Bytes end) noexcept nogil:
    while at < end and c"0" <= at[0] <= c"9":
        at += 1
    return at


cdef inline Bytes skip_string(Bytes at, Bytes end) noexcept nogil:
    at += 1
    while at < end and at[0] != c'"':
        at += 2 if at[0] == c"\\" and at + 1 < end else 1
    return at + 1 if at < end else end


cdef Bytes skip_value(Bytes at, Bytes end) noexcept nogil:
    cdef int64_t depth = 0
    while at < end and (depth or at[0] not in b",]} \t\n\r"):
        if at[0] == c'"':
            at = skip_string(at, end)
        else:
            depth += (at[0] in b"[{") - (at[0] in b"]}")
            at += 1
    return at


cdef bint next_member(Span* rest, bint keyed, Span* key, Span* value) noexcept nogil:
    """`rest` starts at the bracket or comma before the member."""
    cdef Bytes at = rest.start, end = rest.end
    if at >= end or at[0] in b"]}":
        return False
    at = skip_space(at + 1, end)
    if at >= end or at[0] in b"]}":
        return False
    if keyed:
        key.start, key.end = at, skip_string(at, end)
        at = skip_space(key.end, end)
        at = skip_space(at + (at < end), end)
    value.start, value.end = at, skip_value(at, end)
    rest.start = skip_space(value.end, end)
    return True


cdef int hex_code(Bytes at, Bytes end) noexcept nogil:
    """Of the \\uXXXX at this place, or -1."""
    cdef int code = 0, place
    if end - at < 6 or at[0] != c"\\" or at[1] != c"u":
        return -1
    for place in range(2, 6):
        if not (c"0" <= at[place] <= c"9" or c"a" <= (at[place] | 32) <= c"f"):
            return -1
        code = 16 * code + (at[place] & 15) + 9 * (at[place] > c"9")
    return code


cdef Bytes LETTERS = b"btn.fr"  # The escapes of the bytes from 8 on.
cdef Bytes HEX_DIGITS = b"0123456789abcdef"
cdef Bytes WORDS = b"truenullfalse"


cdef int unescape(Span string, Buffer out) except -1 nogil:
    """Adds the content of a quoted string."""
    cdef Bytes at = string.start + 1, end = string.end - 1, run
    cdef int code, low, more
    while at < end:
        run = at
        while at < end and at[0] != c"\\":
            at += 1
        out.add(run, at - run)
        if at == end:
            break
        if at[1] != c"u":
            code = at[1]
            for more in range(6):
                if LETTERS[more] == at[1]:
                    code = 8 + more
            out.put(code)
            at += 2
            continue
        code, at = hex_code(at, end), at + 6
        if 0xD800 <= code < 0xE000:
            low, at = hex_code(at, end), at + 6
            if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                fail("surrogate", 0)
            code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF))
        if code <= 0:
            fail("nul", 0)
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        out.put((0xFF80 >> more | code >> 6 * more) & 0xFF if more else code)
        while more:
            more -= 1
            out.put(0x80 | (code >> 6 * more & 0x3F))
    return 0


cdef int escape(Bytes text, int64_t size, Buffer out) except -1 nogil:
    cdef uint8_t byte
    cdef int64_t place
    out.put(c'"')
    for place in range(size):
        byte = text[place]
        if byte in b'"\\\b\t\n\f\r':
            out.put(c"\\")
            out.put(LETTERS[byte - 8] if byte < 32 else byte)
        elif byte < 32:
            out.add(<const char*>b"\\u00", 4)
            out.put(HEX_DIGITS[byte >> 4])
            out.put(HEX_DIGITS[byte & 15])
        else:
            out.put(byte)
    return out.put(c'"')


cdef int compare_names(const Member* a, const Member* b) noexcept nogil:
    if a.name_size != b.name_size:
        return -1 if a.name_size < b.name_size else 1
    return memcmp(a.name, b.name, a.name_size) if a.name_size else 0


cdef int compare_members(const void* left, const void* right) noexcept nogil:
    cdef const Member* a = <const Member*>left
    cdef const Member* b = <const Member*>right
    return compare_names(a, b) or (a.at > b.at) - (a.at < b.at)


cdef class Reader:
    """Checks documents. If it `rewrites`, it also adds each to `out` as jsonb prints it."""

    def __cinit__(self, bint rewrites):
        self.out, self.names, self.members, self.scratch = Buffer(), Buffer(), Buffer(), Buffer()
        self.rewrites = rewrites

    cdef int document(self, Bytes start, int64_t size) except -1 nogil:
        self.start, self.at, self.end, self.limit = start, start, start + size, self.out.size + LONGEST
        self.value(0)
        self.at = skip_space(self.at, self.end)
        return self.require(self.at == self.end)

    cdef int value(self, int depth) except -1 nogil:
        cdef uint8_t first = self.peek()
        cdef int size = 4 + (first == c"f")
        cdef Bytes word = WORDS + 4 * (first == c"n") + 8 * (first == c"f")
        if self.out.size > self.limit:
            fail("size", 0)
        if first in b"[{":
            if depth == DEEPEST:
                fail("depth", 0)
            return self.container(first, depth + 1)
        if first == c'"':
            return self.string(False)
        if first not in b"tfn":
            return self.number()
        self.require(self.end - self.at >= size and memcmp(self.at, word, size) == 0)
        self.at += size
        return self.write(word, size)

    cdef int container(self, uint8_t opening, int depth) except -1 nogil:
        cdef uint8_t closing = opening + 2
        cdef int64_t members = self.members.size, names = self.names.size
        cdef Member member
        self.at += 1
        self.write(&opening, 1)
        if self.takes(closing):
            return self.write(&closing, 1)
        while True:
            if opening == c"{":
                member.at, member.name_at = self.out.size, self.names.size
                self.require(self.peek() == c'"')
                self.string(True)
                member.name_size = self.names.size - member.name_at
                self.require(self.takes(c":"))
                self.write(<const char*>b": ", 2)
            self.value(depth)
            if opening == c"{" and self.rewrites:
                member.size = self.out.size - member.at
                self.members.add(&member, sizeof(Member))
            if not self.takes(c","):
                break
            self.write(<const char*>b", ", 2)
        self.require(self.takes(closing))
        if self.members.size > members:
            self.sort(<Member*>(self.members.data + members), (self.members.size - members) // sizeof(Member))
            self.members.size, self.names.size = members, names
        return self.write(&closing, 1)

    cdef int sort(self, Member* members, int64_t count) except -1 nogil:
        """Rewrites the object just read: shorter keys first, and only the last member with each key."""
        cdef int64_t place, base = members[0].at
        cdef bint ordered = True
        for place in range(count):
            members[place].name = self.names.data + members[place].name_at
            ordered = ordered and (place == 0 or compare_names(members + place - 1, members + place) < 0)
        if ordered:
            return 0
        qsort(members, count, sizeof(Member), compare_members)
        self.scratch.size = 0
        self.scratch.add(self.out.data + base, self.out.size - base)
        self.out.size = base
        for place in range(count):
            if place + 1 == count or compare_names(members + place, members + place + 1):
                self.out.add(<const char*>b", ", 2 * (self.out.size > base))
                self.out.add(self.scratch.data + members[place].at - base, members[place].size)
        return 0

    cdef int string(self, bint is_key) except -1 nogil:
        """A key's content is left in `names`."""
        cdef Bytes start = self.at, at = start + 1, end = self.end
        cdef int64_t names = self.names.size
        cdef bint escaped = False
        while at < end and at[0] != c'"':
            if at[0] == c"\\":
                escaped = True
                at += 1
                self.require(at < end and (at[0] in b'"\\/bfnrt' or hex_code(at - 1, end) >= 0))
            self.require(at[0] >= 32)
            at += 1
        self.require(at < end)
        self.at = at + 1
        if not self.rewrites:
            return 0
        if escaped or is_key:
            unescape(Span(start, self.at), self.names)
        if escaped:
            escape(self.names.data + names, self.names.size - names, self.out)
        else:
            self.out.add(start, self.at - start)
        if not is_key:
            self.names.size = names
        return 0

    cdef int number(self) except -1 nogil:
        cdef bint negative = self.peek() == c"-"
        cdef Bytes whole = self.at + negative, end = self.end
        cdef Bytes point = skip_digits(whole, end), at = point, last, digit
        cdef int64_t exponent = 0, sign = 1
        self.require(point > whole and (whole[0] != c"0" or point == whole + 1))
        if at < end and at[0] == c".":
            at = skip_digits(at + 1, end)
            self.require(at > point + 1)
        last = at
        if at < end and at[0] in b"eE":
            at += 1
            if at < end and at[0] in b"+-":
                sign, at = -1 if at[0] == c"-" else 1, at + 1
            digit, at = at, skip_digits(at, end)
            self.require(at > digit)
            while digit < at:
                exponent, digit = min(10 * exponent + digit[0] - c"0", 1 << 30), digit + 1
        self.at = at
        if not self.rewrites:
            return 0
        self.scratch.size = 0
        self.scratch.add(whole, point - whole)
        if last > point:
            self.scratch.add(point + 1, last - point - 1)
        return self.decimal(negative, point - whole + sign * exponent)

    cdef int decimal(self, bint negative, int64_t point) except -1 nogil:
        """Writes the digits in `scratch` as numeric prints them, with the point after so many."""
        cdef Bytes digits = self.scratch.data
        cdef int64_t size = self.scratch.size, scale = size - point
        while size and digits[0] == c"0":
            digits, size, point = digits + 1, size - 1, point - 1
        if scale > LARGEST_SCALE or point > (MOST_DIGITS if size else 1 << 29):
            fail("number", 0)
        self.out.add(<const char*>b"-", negative and size > 0)
        if size and point > 0:
            self.out.add(digits, min(point, size))
            if point > size:
                memset(self.out.extend(point - size), c"0", point - size)
        else:
            self.out.put(c"0")
        if scale > 0:
            self.out.put(c".")
            if point < 0:
                memset(self.out.extend(-point), c"0", -point)
            self.out.add(digits + max(point, 0), size - max(point, 0))
        return 0


def read(bytes text, bint rewrites):
    cdef Reader reader = Reader(rewrites)
    cdef Bytes start = text
    reader.document(start, len(text))
    return reader.out.content()


def read_column(const int64_t[::1] offsets, const uint8_t[::1] data, bint rewrites):
    cdef Reader reader = Reader(rewrites)
    cdef int64_t row
    result = np.zeros(len(offsets), np.int64)
    cdef int64_t[::1] ends = result
    with nogil:
        for row in range(offsets.shape[0] - 1):
            reader.document(&data[offsets[row]], offsets[row + 1] - offsets[row])
            ends[row + 1] = reader.out.size
    return result, reader.out.content()


def members(bytes text):
    """The texts of an array's elements, or of an object's keys and values in turn."""
    cdef Bytes start = text
    cdef Span rest = Span(skip_space(start, start + len(text)), start + len(text))
    cdef Span key = rest, value = rest
    cdef bint keyed = rest.start[0] == c"{"
    found = []
    while next_member(&rest, keyed, &key, &value):
        if keyed:
            found.append(key.start[:key.end - key.start].decode("utf-8"))
        found.append(value.start[:value.end - value.start].decode("utf-8"))
    return found


cdef class Path:
    """Finds the value at a path. Each step is a key and an index, of which one may be None."""

    cdef Buffer steps
    cdef object keys
    cdef bint is_jsonb, as_text

    def __cinit__(self, steps, bint is_jsonb, bint as_text):
        cdef Step step
        self.steps, self.keys, self.is_jsonb, self.as_text = Buffer(), tuple(steps), is_jsonb, as_text
        for key, index in self.keys:
            step.key, step.size = NULL, 0
            if key is not None:
                step.key, step.size = <bytes?>key, len(key)
            step.indexes, step.index = index is not None, index or 0
            self.steps.add(&step, sizeof(Step))

    cdef int field(self, Span* found, Step* step, Buffer spare) except -1 nogil:
        cdef Span rest = found[0], key, value
        cdef int64_t mark = spare.size
        cdef bint matched = False
        while not (matched and self.is_jsonb) and next_member(&rest, True, &key, &value):
            if key.end - key.start - 2 < step.size:
                continue
            unescape(key, spare)
            if spare.size - mark == step.size and not (step.size and memcmp(spare.data + mark, step.key, step.size)):
                found[0], matched = value, True
            spare.size = mark
        return matched

    cdef bint element(self, Span* found, int64_t index) noexcept nogil:
        cdef Span rest = found[0], key
        if index < 0:
            while next_member(&rest, False, &key, &key):
                index += 1
            rest = found[0]
        while index >= 0 and next_member(&rest, False, &key, found):
            if index == 0:
                return True
            index -= 1
        return False

    cdef int extract(self, Bytes start, int64_t size, Buffer out) except -1 nogil:
        cdef Span found = Span(skip_space(start, start + size), start + size)
        cdef Step* step
        cdef int64_t place
        if self.steps.size == 0:
            found.end = skip_value(found.start, found.end)
        for place in range(self.steps.size // <int64_t>sizeof(Step)):
            step = <Step*>self.steps.data + place
            if found.start == found.end:
                return False
            if found.start[0] == c"{":
                if step.key == NULL or not self.field(&found, step, out):
                    return False
            elif found.start[0] == c"[":
                if not (step.indexes and self.element(&found, step.index)):
                    return False
            elif not (self.is_jsonb and step.key == NULL and -1 <= step.index <= 0):
                return False  # To `jsonb -> integer`, a scalar is an array of one element.
        if found.start == found.end or (self.as_text and found.start[0] == c"n"):
            return False
        if self.as_text and found.start[0] == c'"':
            unescape(found, out)
        else:
            out.add(found.start, found.end - found.start)
        return True

    def find(self, bytes text):
        cdef Buffer out = Buffer()
        return out.content().decode("utf-8") if self.extract(text, len(text), out) else None

    def find_column(self, const int64_t[::1] offsets, const uint8_t[::1] data):
        """The offsets and bytes of what each row gives, and whether it gives anything."""
        cdef Buffer out = Buffer()
        cdef int64_t row
        result, present = np.zeros(len(offsets), np.int64), np.zeros(len(offsets) - 1, np.uint8)
        cdef int64_t[::1] ends = result
        cdef uint8_t[::1] found = present
        with nogil:
            for row in range(found.shape[0]):
                found[row] = self.extract(&data[offsets[row]], offsets[row + 1] - offsets[row], out)
                ends[row + 1] = out.size
        return result, out.content(), present
