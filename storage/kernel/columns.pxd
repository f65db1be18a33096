from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from storage.kernel.buffer cimport Buffer
from storage.kernel.memory cimport Memory

# An Arrow buffer may start at any address.
cdef extern from *:
    """
    #include <stdint.h>
    typedef int16_t unaligned_int16 __attribute__((aligned(1)));
    typedef int32_t unaligned_int32 __attribute__((aligned(1)));
    typedef int64_t unaligned_int64 __attribute__((aligned(1)));
    typedef float unaligned_float __attribute__((aligned(1)));
    typedef double unaligned_double __attribute__((aligned(1)));
    """
    ctypedef int16_t unaligned_int16
    ctypedef int32_t unaligned_int32
    ctypedef int64_t unaligned_int64
    ctypedef float unaligned_float
    ctypedef double unaligned_double

cdef enum:  # As storage.kinds.Kind.
    BOOL, INT16, INT32, INT64, FLOAT32, FLOAT64, TEXT, BYTES, NUMERIC, INTERVAL

cdef enum:
    FREE = -1  # The scale of a numeric that is held as text.
    NO_SCALE = -2  # Of a builder that has seen only nulls.
    MAX_SCALE = 18
    NUMERIC_ROOM = 24  # The longest text of a scaled numeric.

cdef struct Value:
    bint null
    int scale
    int64_t integer
    double real
    const uint8_t* data
    size_t size

cdef struct Source:
    int kind
    int scale
    const Value* values  # A list, converted beforehand. Otherwise the rest are Arrow's buffers.
    size_t offset
    const uint8_t* validity
    const uint8_t* data
    const unaligned_int64* offsets

cdef struct Sink:
    int kind
    int scale
    size_t count
    size_t nulls
    Buffer* validity
    Buffer* data
    Buffer* offsets


cdef class Reader:
    cdef Source source
    cdef Py_ssize_t count
    cdef object owner
    cdef Memory converted


cdef class Builder:
    cdef Sink sink
    cdef Memory validity, data, offsets
    cdef object array(self)
    cdef list values(self)


cdef object as_object(int kind, const Value* value)
cdef Reader reader(object vector, int kind)
cdef Builder builder(int kind, size_t capacity)
cdef void write(Sink* sink, const Value* value) noexcept nogil
cdef void scale_if_possible(Value* value) noexcept nogil
cdef size_t print_scaled(const Value* value, uint8_t* text) noexcept nogil


cdef inline void read(const Source* source, size_t index, Value* value) noexcept nogil:
    """A numeric comes out scaled whenever it can be, whichever form its column has."""
    cdef int kind = source.kind
    if source.values != NULL:
        value[0] = source.values[index]
        return
    index += source.offset
    value.null = source.validity != NULL and not source.validity[index >> 3] >> (index & 7) & 1
    if value.null:
        return
    if source.offsets != NULL:
        value.data = source.data + source.offsets[index]
        value.size = source.offsets[index + 1] - source.offsets[index]
        if kind == NUMERIC:
            scale_if_possible(value)
    elif kind == INT64 or kind == NUMERIC:
        value.integer = (<const unaligned_int64*>source.data)[index]
        value.scale = source.scale
    elif kind == INT32:
        value.integer = (<const unaligned_int32*>source.data)[index]
    elif kind == INT16:
        value.integer = (<const unaligned_int16*>source.data)[index]
    elif kind == FLOAT64:
        value.real = (<const unaligned_double*>source.data)[index]
    elif kind == FLOAT32:
        value.real = (<const unaligned_float*>source.data)[index]
    elif kind == BOOL:
        value.integer = source.data[index >> 3] >> (index & 7) & 1
    else:
        value.data = source.data + 16 * index
        value.size = 16
