"""The physical kinds of value that the row codec knows. SQL types are built on these."""

from enum import IntEnum


class Kind(IntEnum):
    """The numbers are part of the kernel's interface. Each comment gives the Arrow and the Python form."""

    BOOL = 0  # bool; bool
    INT16 = 1  # int16; int
    INT32 = 2  # int32; int
    INT64 = 3  # int64; int
    FLOAT32 = 4  # float32; float
    FLOAT64 = 5  # float64; float
    TEXT = 6  # large_string, never holding NUL; str
    BYTES = 7  # large_binary; bytes
    # decimal64 ("scaled": any int64 but the least, scale 0 to 18) when every value of the array has one
    # scale and fits, otherwise large_string ("free"). In Python a str: "-12.50", "NaN", "Infinity".
    NUMERIC = 8
    INTERVAL = 9  # fixed_size_binary(16) in native order: int64 microseconds, int32 days, int32 months; bytes
