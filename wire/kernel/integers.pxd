"""Integers in network order."""

from libc.stdint cimport int32_t, uint8_t, uint32_t


cdef inline int read_uint16(const uint8_t* at) noexcept nogil:
    return at[0] << 8 | at[1]


cdef inline int32_t read_int32(const uint8_t* at) noexcept nogil:
    return <int32_t>(<uint32_t>at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3])


cdef inline uint8_t* write_int16(uint8_t* at, int value) noexcept nogil:
    at[0] = <uint8_t>(value >> 8)
    at[1] = <uint8_t>value
    return at + 2


cdef inline uint8_t* write_int32(uint8_t* at, int32_t value) noexcept nogil:
    return write_int16(write_int16(at, value >> 16), value)
