"""Random values of each kind, their order in SQL, and the shapes in which a column may arrive."""

import math
import struct
from decimal import Decimal

import pyarrow as pa

from storage.kernel.columns import ARROW_TYPES
from storage.kinds import Kind

INTERVAL = struct.Struct("=qii")
DAY = 86_400_000_000
BITS = {Kind.INT16: 16, Kind.INT32: 32, Kind.INT64: 64}
FLOATS = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, -math.nan]
NUMERICS = [
    "0",
    "0.00",
    "1",
    "1.0",
    "10",
    "100.001",
    "-0.1",
    "-0.10",
    "-0.101",
    "NaN",
    "Infinity",
    "-Infinity",
]


def integer(random, bits):
    edge = random.choice([100, 1 << random.randrange(bits)]) * random.choice([1, -1]) + random.randint(-1, 1)
    value = random.choice([edge, random.randint(-2, 2), random.getrandbits(bits) - (1 << bits - 1)])
    return max(min(value, (1 << bits - 1) - 1), -(1 << bits - 1))


def scaled_text(units, scale):
    return format(Decimal(f"{units}e{-scale}"), "f")


def value_of(kind, random, scale):
    match kind:
        case Kind.BOOL:
            return random.random() < 0.5
        case Kind.FLOAT32 | Kind.FLOAT64:
            form = struct.Struct("f" if kind is Kind.FLOAT32 else "d")
            return random.choice([random.choice(FLOATS), *form.unpack(random.randbytes(form.size))])
        case Kind.TEXT:
            return "".join(random.choices("\1ab\x7fé\U0010ffff", k=random.choice([0, 1, 2, 3, 30])))
        case Kind.BYTES:
            return bytes(random.choices(b"\0\1\xfe\xff", k=random.choice([0, 1, 2, 3, 30])))
        case Kind.NUMERIC if scale is not None:
            return scaled_text(max(integer(random, 64), 1 - (1 << 63)), scale)
        case Kind.NUMERIC:
            units = integer(random, random.choice([8, 64, 65, 400]))
            return random.choice(
                [random.choice(NUMERICS), scaled_text(units, random.choice([0, 1, 18, 19, 300]))]
            )
        case Kind.INTERVAL:
            near = (
                random.randint(-2, 2) * DAY + random.randint(0, 1),
                random.choice([0, 1, -30, 30]),
                random.randint(-1, 1),
            )
            far = integer(random, 64), integer(random, 32), integer(random, 32)
            return INTERVAL.pack(*random.choice([near, far]))
    return integer(random, BITS[kind])


def column_of(kind, random, count):
    scale, null_share = random.choice([None, None, 0, 2, 18]), random.choice([0, 0.2, 0.2, 0.95])
    return [None if random.random() < null_share else value_of(kind, random, scale) for _ in range(count)]


def sql_order(kind, value):
    """Equal for values that SQL holds equal. NaN is above all else."""
    if kind in (Kind.FLOAT32, Kind.FLOAT64, Kind.NUMERIC):
        number = Decimal(value)
        return (1, 0) if number.is_nan() else (0, number)
    if kind is Kind.INTERVAL:
        microseconds, days, months = INTERVAL.unpack(value)
        return microseconds + (days + 30 * months) * DAY
    return value


def exactly(values):
    """Comparable, with -0.0 apart from 0.0 and NaN equal to itself."""
    return list(map(repr, values))


def scaled_array(values):
    """None unless the numerics share a scale and fit."""
    present = [value for value in values if value is not None]
    scales = {len(value.partition(".")[2]) for value in present}
    if len(scales) > 1 or max(scales, default=0) > 18 or not all(value[-1].isdigit() for value in present):
        return None
    units = [value and int(value.replace(".", "")) for value in values]
    if any(unit and abs(unit) >= 1 << 63 for unit in units):
        return None
    return pa.array(units, pa.int64()).view(pa.decimal64(18, max(scales, default=0)))


def unaligned(array):
    buffers = [buffer and pa.py_buffer(b"x" + buffer.to_pybytes())[1:] for buffer in array.buffers()]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def arrays_of(kind, values):
    """The same column whole, as a slice, and at an odd address; a numeric one in both of its forms."""
    padding = (values[:1] or [None]) * 11
    for start, items in ((0, values), (len(padding), padding + values + padding)):
        for array in (
            pa.array(items, ARROW_TYPES[kind]),
            scaled_array(items) if kind is Kind.NUMERIC else None,
        ):
            if array is not None:
                yield array.slice(start, len(values))
                yield unaligned(array).slice(start, len(values))
